/* What the parts of the ONNX reader share.
 *
 * The reader interprets the model: each operator takes Values and gives Values, and adds nodes to
 * the graph for whatever it cannot work out now. Whatever cannot go on calls reject(), which jumps
 * back to the loop over the nodes. So nothing here returns a failure, and memory comes only from
 * the graph's arena. */
#ifndef HGC_IMPORT_ONNX_IMPORTER_H
#define HGC_IMPORT_ONNX_IMPORTER_H

#include "graph/check/compose.h"
#include "graph/check/rules.h"
#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"
#include "import/symbols.h"

#include <math.h>
#include <setjmp.h>
#include <string.h>

enum { OLDEST_OPSET = 7, NEWEST_OPSET = 26 };

typedef enum {
    FORM_TENSOR,
    FORM_SEQUENCE,
    FORM_NONE,  /* an optional that holds nothing */
    FORM_FAILED /* the result of a node that was refused */
} Form;

/* One of ONNX's element types. */
typedef struct {
    const char *name;
    DataType type; /* TYPE_UNSET if it is not supported */
    int bits;      /* in a file. If `type` has more, it only holds the values */
    int lowest;    /* of such a held type */
} ElementType;

/* Values do not change once they are made, but for filling in `tensor` and `data`. */
typedef struct Value {
    Form form;
    const char *name;
    DataType type;
    const ElementType *held; /* if `type` stands for a narrower one, such as uint4 */
    int rank;                /* may be 0, and the tensor is then [1] */
    const Extent *dims;      /* may be 0, and there is then no tensor */
    Tensor *tensor;          /* made when a node first needs it */
    const void *data;        /* if it is known: packed, in row-major order */
    /* Integers that depend on symbols alone, such as a shape: a known tensor of their places in
     * Importer.sizes. Moving the places moves the sizes. */
    struct Value *places;
    /* Of real numbers that are such sizes over a fixed number: those, as int64, and that number. */
    struct Value *numerators;
    int64_t denominator;
    struct Value *centred; /* of known uint4 or uint2 values: each less 8, as int4 */
    bool is_padded;        /* it has more rows than ONNX gives it, so no node may read it */
    int count;             /* of a sequence's items */
    struct Value **items;
} Value;

typedef struct {
    Graph *graph;
    Arena *arena;
    Diag *diag;
    Check check;
    const ReadOptions *options;
    const Onnx__ModelProto *model;
    GHashTable *operators, *functions; /* by domain and name */
    GHashTable *unsupported;           /* by message: the nodes that it is for */
    GPtrArray *unsupported_order;
    GHashTable *files;     /* of external data, by path */
    GHashTable *constants; /* TensorProto -> Value */
    GHashTable *variable;  /* the tensors that depend on an input or a symbol */
    GHashTable *surveyed;  /* the nodes that survey_node() has seen */
    GPtrArray *interface;  /* the graph's inputs and outputs, in the model's order */
    SymbolTable *symbols;
    GHashTable *dim_texts; /* by symbol's name: how the model spells it */
    GArray *sizes;         /* of Extent */
    int depth;             /* of functions and subgraphs */
    int calls;             /* of operators, each trip of a loop counted */
    int64_t work;          /* see spend() */
    bool gave_up;          /* a limit was passed, so no more nodes are tried */
    jmp_buf *escape;
} Importer;

typedef struct Call Call;

/* One that the model defines. */
typedef struct Function {
    const Onnx__FunctionProto *proto;
    GPtrArray *defaults; /* of its attributes */
} Function;

/* The names of a graph, a subgraph or a function's body. */
typedef struct Scope {
    const struct Scope *outer;
    GHashTable *values;
    int opset;
    const Call *caller;       /* within a function: the node that called it */
    const Function *function; /* likewise */
} Scope;

typedef void Translate(Call *c);

/* A row of the table of operators. */
typedef struct {
    const char *name; /* "Conv", or "com.microsoft.Gelu" */
    Translate *translate;
    int least_inputs, most_inputs;
    const char *attributes; /* all that it knows, between spaces; any other is refused */
    int variant;            /* for a function that serves several rows */
    const char *note;       /* for the manual */
} Operator;

enum { MANY = MAX_NODES };

/* One node of the model, while it is translated. */
struct Call {
    Importer *importer;
    Arena *arena;
    const Scope *scope;
    const Onnx__NodeProto *node;
    const Operator *row;
    int opset;
    const char *name;
    const Place *place;
    int input_count, output_count, attribute_count;
    Value **inputs, **outputs; /* NULL where one is left out */
    const Onnx__AttributeProto **attributes;
};

typedef struct {
    int count;
    const int64_t *at;
} Integers;

/* call.c */

G_NORETURN void reject(const Call *c, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* After the cause was reported. */
G_NORETURN void abandon(const Call *c);
#define require(c, condition, ...) ((condition) ? (void)0 : reject(c, __VA_ARGS__))
/* Runs `body`. Returns false if that was refused. */
bool attempt(Call *c, Translate *body);
/* Counts bytes of memory, or time that is worth as much, against the limit for one model. */
void spend(const Call *c, int64_t bytes);
/* A file's text, as valid UTF-8; and the same made safe for a message. NULL gives "". */
const char *valid_text(Arena *arena, const char *text);
const char *shown(const Call *c, const char *text);
const char *shown_dims(const Call *c, const Value *value);
/* For what belongs to no node. `what` starts each message. */
Call call_outside(Importer *importer, const char *what, const char *name);

/* A tensor that must be there, and one that need not be. */
Value *input(const Call *c, int i);
Value *optional_input(const Call *c, int i);
Value *real_input(const Call *c, int i);
/* Refuses one of another rank. */
Value *input_of_rank(const Call *c, int i, int least, int most);
bool wants_output(const Call *c, int i);
void set_output(const Call *c, int i, Value *value);

const Onnx__AttributeProto *attribute(const Call *c, const char *name);
int64_t attribute_integer(const Call *c, const char *name, int64_t otherwise);
/* From 1 to 2^31 - 1. An `otherwise` of 0 demands it. */
int64_t attribute_count(const Call *c, const char *name, int64_t otherwise);
double attribute_real(const Call *c, const char *name, double otherwise);
/* Empty if it is left out. */
Integers attribute_integers(const Call *c, const char *name);
const char *bytes_text(const Call *c, ProtobufCBinaryData bytes);
const char *attribute_text(const Call *c, const char *name, const char *otherwise);
/* Its place among the words of `choices`, of which the first is the default. */
int attribute_choice(const Call *c, const char *name, const char *choices);
/* The place of a word in a list with spaces between, or -1. */
int word_place(const char *words, const char *word);
/* What was an attribute until opset `since`, and is input `i` from then on. May be NULL. */
Value *attribute_or_input(const Call *c, const char *name, int since, int i);

/* A negative axis counts from the end. */
int axis_within(const Call *c, int64_t axis, int rank);
int attribute_axis(const Call *c, int otherwise, int rank);
Axes axes_within(const Call *c, Integers axes, int rank);
int64_t fixed_size(const Call *c, Extent size, const char *what);

/* tensors.c */

const ElementType *element_type(const Call *c, int64_t number);
Value *read_tensor_proto(const Call *c, const Onnx__TensorProto *proto);
Value *read_sparse_tensor(const Call *c, const Onnx__SparseTensorProto *proto);

/* external.c */

Span external_data(const Call *c, const Onnx__TensorProto *proto, int64_t size);

/* scope.c */

Scope *scope_new(const Call *c, const Scope *outer);
/* A NULL value has failed. Finding such a one abandons the node. */
void scope_bind(const Call *c, const Scope *scope, const char *name, Value *value);
void scope_fail(const Scope *scope, const char *name);
Value *scope_find(const Call *c, const Scope *scope, const char *name);
Value *value_none(const Call *c);
Call call_of_node(const Call *outer, const Scope *scope, const Onnx__NodeProto *node);
/* These go on after a refusal, and bind what it was for to FORM_FAILED. */
void bind_initializers(Call *c, const Scope *scope, const Onnx__GraphProto *graph);
void translate_nodes(Call *c, const Scope *scope, Onnx__NodeProto *const *nodes, size_t count);
/* The subgraph in that attribute, and its results for `count` arguments. */
const Onnx__GraphProto *attribute_graph(const Call *c, const char *name);
Value **run_subgraph(Call *c, const char *name, Value *const *arguments, int count);
/* Counts one more level of functions and subgraphs, until the node is done. */
void descend(const Call *c);

/* functions.c */

/* "Conv" for the default domain, and else "com.microsoft.Gelu". */
const char *qualified_name(Arena *arena, const char *domain, const char *name);
/* The default domain's version among those, or `otherwise`. */
int default_opset(const Call *c, Onnx__OperatorSetIdProto *const *sets, size_t count,
                  int otherwise);
void index_functions(const Call *c);
/* NULL if the model defines none for the node, or if it is an operator here too. */
const Function *function_for(const Call *c);
void inline_function(Call *c, const Function *function);
/* Fills in the call's attributes, with references to a function's own resolved. */
void resolve_attributes(Call *c);
/* The scope in which a subgraph attribute was written: a caller's, if it came by reference. */
const Scope *attribute_scope(const Call *c, const char *name);

/* unsupported.c */

void index_operators(Importer *importer);
/* NULL after noting that the operator, or one of the node's attributes, is not supported. */
const Operator *operator_for(const Call *c);
/* The same for a node that cannot be translated as its inputs failed, and for those within it. */
void survey_node(Call *c);
void report_unsupported(Importer *importer);

/* interface.c */

void declare_inputs(Call *c, const Scope *scope);
void declare_outputs(Call *c, const Scope *scope);

#endif
