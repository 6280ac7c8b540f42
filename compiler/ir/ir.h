/* The IR: every node lowers to a few operations on whole tensors, called values.
 *
 * Maps and views cost nothing by themselves: they are evaluated inside whichever kernel needs them.
 * The other operations are anchors, and each belongs to one kernel family.
 *
 * An Ir exists in two forms. The lowered one (lower/lower.h) says what is computed, and is the same
 * for every chip. The selected one (kernels/select.h) is built from it for one chip, and also says
 * in which types and layouts; fusion and all later stages see only that. */
#ifndef HGC_IR_IR_H
#define HGC_IR_IR_H

#include "graph/graph.h"
#include "ir/index.h"
#include "ir/options.h"
#include "target/target.h"

/* Views add axes to a tensor's own: taps, groups, labels. */
enum { MAX_IR_RANK = 4 * MAX_RANK };

/* Where a value lies in memory. */
struct Buffer {
    const char *name;
    const Tensor *tensor; /* NULL in the workspace */
    DataType type;
    int rank;
    const Extent *dims, *strides;
    int alignment; /* bytes */
    const Buffer *ragged_offsets;
    const struct Scattering *scattering; /* if its elements are scattered over another buffer */
    /* A slice of another buffer has that one's memory and strides, from element `start` on. */
    const Buffer *whole;
    Extent start;
};

/* The keys of tuning format 1 depend on these numbers: only append. */
typedef enum {
    OP_INPUT,     /* `buffer` holds it from the start */
    OP_CONSTANT,  /* `number` everywhere */
    OP_SCALAR,    /* `tensor`, passed at launch */
    OP_INDEX,     /* `index`, over the value's own axes */
    OP_MAP,       /* `function` of the args, which all have the value's shape */
    OP_VIEW,      /* args[0] through `view`; further args are what its lookups read */
    OP_REDUCE,    /* anchor: `reduce` */
    OP_CONTRACT,  /* anchor: `contract`; only once selected */
    OP_ATTENTION, /* anchor: `attention`; it has no elements, only results */
    OP_CUSTOM,    /* anchor: the user's kernel for `node`; it has only results */
    OP_RESULT,    /* result number `result` of args[0] */
    OP_EINSUM,    /* anchor: `einsum`. Select makes it an OP_CONTRACT, or maps and a reduction */
    OP_CONV,      /* anchor: `conv`. The same */
    OP_SCAN,      /* anchor: `along` args[0]. Any args[1] is not 0 where a segment starts */
    OP_SORT,      /* anchor: `along` args[0]. Its results are the elements and their places */
    OP_NMS,       /* anchor: the places of the boxes that are kept. See NmsArgument */
    OP_STORE,     /* writes args[0] into the buffer of args[1]; further args are what it looks up */
    OP_STORED,    /* what `buffer` holds after its args are stored: an OP_STORE, or slices of it */
    OP_COUNT
} Op;

/* The pointwise modes, then what only lowering makes. */
typedef enum {
    FN_CAST = PW_COUNT, /* rounds to the value's type */
    FN_CAST_UP,         /* rounds a magnitude upward, and saturates */
    FN_EXP2,
    FN_DECAY, /* exp of what is not positive, quickly: subnormal results are 0 */
    FN_CODE,  /* the bits of its operand in that operand's type, as an integer */
    FN_SHIFT_LEFT,
    FN_SHIFT_RIGHT,
    FN_BIT_OR,
    FN_BIT_AND,
    FN_HIGH_PART, /* a float cut to bfloat16, but never to 0 */
    FN_COUNT
} Function;

/* Holds when 0 <= index < limit. */
typedef struct {
    const Index *index;
    Extent limit;
} Guard;

typedef struct {
    Coords map;     /* the source's coordinates, over the view's own axes */
    Coords inverse; /* if it only rearranges: its own coordinates, over the source's axes */
    int guard_count;
    const Guard *guards; /* over its own axes; where one fails, the element is `fill` */
    double fill;
} View;

/* Where an OP_STORE's elements go. One at which a guard fails is not stored. */
typedef struct Scattering {
    const Buffer *target;
    View view;
} Scattering;

typedef enum {
    REDUCER_SUM,
    REDUCER_SAFE_SUM,   /* overflows only if the total does, in whatever order it is added */
    REDUCER_SCALED_SUM, /* the sum over 2^SUM_SCALE_BITS, which that many terms cannot overflow */
    REDUCER_PRODUCT,
    REDUCER_MIN,
    REDUCER_MAX,
    REDUCER_MOMENTS, /* field 0 is the mean, field 1 the biased variance */
    REDUCER_ARG_MAX, /* field 0 is the first largest of args[0], field 1 is args[1] there */
    REDUCER_SOFTMAX, /* field 0 is the largest, field 1 the sum of exp(x - largest) */
    REDUCER_COUNT
} Reducer;

/* As in templates/reduce/reducers.hip. */
enum { SUM_SCALE_BITS = 16 };

/* How a kernel passes over the rows of a reduction: see ir/rows.h. */
typedef enum {
    ROWS_STREAMED, /* a row is read from memory in each pass */
    ROWS_HELD,     /* a row fits in a workgroup's registers, so it is read once */
    ROWS_SPLIT     /* rows are few, so workgroups share each, and another kernel merges */
} RowMethod;

/* The result keeps the reduced axes, with extent 1. */
typedef struct {
    Reducer reducer;
    int field;
    uint64_t axes;
    /* Each result has a few neighbouring taps, which one thread loops over. Select clears it if
     * they are too many. */
    bool window;
    RowMethod method; /* select chooses it */
    /* It has one row, which each workgroup of a one-row product reduces for itself. It is then no
     * anchor, but a part of that product's prologue. */
    bool inlined;
} Reduce;

/* The anchors that depend on the order of the elements along one axis. */
typedef struct {
    int axis;
    Reducer reducer; /* of a scan */
    bool descending;
    int key_bits; /* if not 0, a sort's elements are integers from 0 to below 2^key_bits */
} Along;

typedef struct Value Value;
struct Value {
    int id; /* args have lower ids */
    Op op;
    DataType type;       /* every element is a number of this type, in registers as in memory */
    DataType arithmetic; /* what registers hold: f64, f32, i64 or i32 */
    DataType exact;      /* the narrowest type known to lose nothing against `type` */
    int rank;
    const Extent *dims;
    const int *order;   /* its axes from slowest to fastest, should it get a buffer */
    int64_t spread;     /* about how many different elements it reads: few, if it broadcasts */
    bool dequantized;   /* narrow elements times their block scales: smaller if never stored */
    bool worth_storing; /* costly and read many times: select stores it, workspace permitting */
    bool interned;      /* it stands for every equal value: see ir/intern.h */
    bool late;          /* it overwrites state, in a kernel after all those that are not late */
    /* Select sets these two, for a value that is no view. Either means that it reaches memory. */
    bool has_many_readers; /* more than one node reads it */
    bool is_reduced;       /* it is a tensor that a reduction reads whole */
    int arg_count;
    Value **args;
    const Node *node; /* the one it was lowered from; NULL for an input */
    const char *name; /* of the graph's tensor, if it stands for one; may be hostile */
    Buffer *buffer;   /* set if it is written to memory, or comes from there */
    /* A copy in which the reductions of that node are inlined, once a product has asked for it. */
    Value *inlined_copy;
    const Node *inlined_node;
    Value *padded;       /* the same elements in rows of whole vectors, once a product has asked */
    int64_t real_length; /* of such rows, before their zeros; else 0 */
    union {
        Number number;
        const Tensor *tensor;
        const Index *index;
        int function; /* a PointwiseMode or a Function */
        View view;
        Reduce reduce;
        Along along;
        const struct Einsum *einsum;       /* ir/einsum.h */
        const struct Conv *conv;           /* ir/conv.h */
        const struct Contract *contract;   /* ir/contract.h */
        const struct Attention *attention; /* ir/attention.h */
        int result;
    };
};

/* What a concatenation's maps and views amount to. */
typedef struct {
    const Value *value;
    int axis;
    GPtrArray
        *parts; /* Value. A part that is one itself, on that axis, is listed as its own parts */
} Concatenation;

typedef struct {
    Arena *arena;
    IndexPool *pool;
    const Graph *graph;
    const PlanOptions *options;
    Diag *diag;
    const Node *node;          /* the one whose values are being made */
    GPtrArray *values;         /* by id */
    Value **of_tensor;         /* by Tensor.number */
    GHashTable *known;         /* equal maps, views and reductions are made once */
    struct Stores *stores;     /* only while it is lowered: see lower/stores.h */
    GPtrArray *concatenations; /* Concatenation; only in the lowered form */
    /* Only once selected: */
    const Target *target;
    int seen_bits; /* of mantissa: the most that anything sees of the value being selected */
    bool workspace_limited; /* the limit binds: make no copy or split that is only for speed */
} Ir;

/* An Ir with no values. `pool` also gives its arena. */
Ir *ir_new(IndexPool *pool, const Graph *graph, const PlanOptions *options, Diag *diag);

/* A bare value of the current node, row-major. For anchors: the caller fills in the rest. */
Value *ir_value(Ir *ir, Op op, DataType type, int rank, const Extent *dims, int arg_count,
                Value *const *args);
Value *ir_result(Ir *ir, Value *anchor, int result, DataType type, int rank, const Extent *dims);

/* The type that the current node computes in. */
DataType ir_arithmetic(const Ir *ir);

/* Elementwise. Operands broadcast as in NumPy, and are converted to the type that the current node
 * computes in. `b` and `c` may be NULL. */
Value *ir_map(Ir *ir, int function, Value *a, Value *b, Value *c);
/* The same, computed in `arithmetic`. */
Value *ir_map_in(Ir *ir, DataType arithmetic, int function, Value *a, Value *b, Value *c);
/* The same for any number of operands. */
Value *ir_apply(Ir *ir, DataType arithmetic, int function, int count, Value *const *operands);
Value *ir_cast(Ir *ir, Value *value, DataType type);
/* A new value that stands for one of the graph's tensors. It is rounded here, and not only where it
 * is stored, so that readers in this kernel see what readers in later ones load. */
Value *ir_named(Ir *ir, Value *value, DataType type, const char *name);
/* Whether `value` has the same number in the same kind of register once it is a `type`. */
static inline bool ir_needs_no_cast(const Value *value, DataType type)
{
    return type_holds(type, value->type) && type_arithmetic(type) == value->arithmetic;
}
/* One element, of the type that the current node computes in. */
Value *ir_number(Ir *ir, double number);
Value *ir_constant(Ir *ir, DataType type, Number number);
Value *ir_index(Ir *ir, const Index *index, int rank, const Extent *dims);
/* A constant and a map in int32, for positions and bit patterns. */
Value *ir_integer(Ir *ir, int64_t number);
Value *ir_integer_map(Ir *ir, int function, Value *a, Value *b, Value *c);

/* Views. `map` and `guards` are over coords_axes(ir->pool, rank, dims). */
Value *ir_view(Ir *ir, Value *source, int rank, const Extent *dims, Coords map);
Value *ir_padded_view(Ir *ir, Value *source, int rank, const Extent *dims, Coords map,
                      int guard_count, const Guard *guards, double fill);
/* The general form. `args` are the source, then whatever lookups read. */
Value *ir_make_view(Ir *ir, int rank, const Extent *dims, View view, int arg_count,
                    Value *const *args);
/* Where one of those axes is empty, it gets one element of `fill`, so that a loop can run. */
Value *ir_never_empty(Ir *ir, Value *source, uint64_t axes, double fill);
Value *ir_broadcast(Ir *ir, Value *source, int rank, const Extent *dims);
/* These two are invertible, so an epilogue can continue past them. */
Value *ir_reshape(Ir *ir, Value *source, int rank, const Extent *dims);
Value *ir_transpose(Ir *ir, Value *source, const int *permutation);

/* What it makes of no elements. */
double reducer_identity(Reducer reducer);
/* In the type that the current node computes in. `b` is for REDUCER_ARG_MAX. */
Value *ir_reduce(Ir *ir, Reduce reduce, Value *a, Value *b);

/* The same operation as `model`, a value of another Ir with the same pool, on `args`. It keeps the
 * model's buffer if that has one, and otherwise takes its layout from `args`. */
Value *ir_rebuild(Ir *ir, const Value *model, Value *const *args);

/* What `value` is a view of, through any number of views; itself if it is none. */
Value *ir_base(Value *value);
/* Puts ir_base(value) in memory, in its own type and order, unless it is there already or is a
 * constant or a launch scalar. After that, access_of() describes `value`. Returns `value`. */
Value *ir_in_memory(Ir *ir, Value *value);
/* Asks that `axis` of `value` be contiguous. It has effect while ir_base(value) has no buffer. */
void ir_prefer_fastest(Ir *ir, Value *value, int axis);
/* A packed copy in the workspace. `order` lists the axes from slowest to fastest, or is NULL for
 * row-major. It fuses into the producer like any map. */
Value *ir_copy(Ir *ir, Value *value, DataType type, const int *order);

/* Gives `value` a buffer in the workspace, unless it has one. */
void ir_materialize(Ir *ir, Value *value);
/* The axes from slowest to fastest. Those with a stride of 0 or an extent of 1 come first. */
const int *order_by_strides(Arena *arena, int rank, const Extent *dims, const Extent *strides);
/* The same for an image whose channels, axis 1, are the fastest. */
void order_channels_last(int rank, int *order);

/* A packed buffer in the workspace. */
Buffer *buffer_new(Arena *arena, const char *name, DataType type, int rank, const Extent *dims,
                   const int *order);
/* The part of `whole` that has `dims`, from `first` along `axis`. */
Buffer *buffer_slice(Arena *arena, const Buffer *whole, int axis, int64_t first,
                     const Extent *dims);
/* The buffer whose memory it has. */
static inline const Buffer *buffer_whole(const Buffer *buffer)
{
    return buffer->whole ? buffer->whole : buffer;
}
/* Elements from the start of that memory to its own last, at the symbols' largest values. */
int64_t buffer_span(const Buffer *buffer);

#endif
