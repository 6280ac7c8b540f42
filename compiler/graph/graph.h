/* A tensor graph, whichever format it was read from. */
#ifndef HGC_GRAPH_GRAPH_H
#define HGC_GRAPH_GRAPH_H

#include "base/arena.h"
#include "base/diag.h"
#include "base/dtype.h"
#include "graph/attributes.h"

enum { MAX_NODES = 100000 };

/* No tensor spans more bytes, or has more elements, than this. */
#define MAX_TENSOR_SIZE (INT64_C(1) << 60)

typedef struct Node Node;
typedef struct Option Option; /* graph/node_table.h */

/* Only readers and checks see anything but CHECKED. */
typedef enum { UNCHECKED, CHECKED, FAULTY } CheckState;

/* A dim order by name, for a tensor whose strides are left out. */
typedef enum {
    LAYOUT_UNSET,
    LAYOUT_ROW_MAJOR,
    LAYOUT_COLUMN_MAJOR, /* the last two dims swapped */
    LAYOUT_CHANNELS_LAST,
    LAYOUT_TOKEN_MAJOR /* dims 1 and 2 swapped: BSHD */
} Layout;

typedef enum {
    TENSOR_DEVICE,   /* in device memory, or virtual */
    TENSOR_CONSTANT, /* one element, known now: `value` */
    TENSOR_SCALAR,   /* one element, passed from the host at launch */
    TENSOR_WEIGHTS   /* any shape, known now: `data` */
} TensorKind;

/* A constant, already rounded to its tensor's type. Integer types set both members. */
typedef struct {
    double real;
    int64_t integer;
} Number;

/* cuDNN's F8_128x4: the last two dims lie in 512-byte tiles and their strides mean nothing. Tiles
 * span 4 along the axis that counts blocks, and 128 along the other. Batches are packed. */
typedef enum { TILING_NONE, TILING_BLOCKS_LAST, TILING_BLOCKS_SECOND_LAST } Tiling;

typedef struct Tensor {
    int number; /* its place in Graph.tensors */
    int64_t uid;
    const char *name; /* valid UTF-8; may be empty, repeated or hostile */
    TensorKind kind;
    DataType type;
    int rank; /* at least 1 */
    Extent *dims, *strides;
    Tiling tiling;
    int alignment; /* of the base pointer, in bytes */
    bool is_virtual;
    Number value;
    const void *data;            /* of weights: as they will lie in device memory, by `strides` */
    const struct Recipe *recipe; /* of weights that have no `data`: how to work them out */
    bool is_state;               /* an input that lasts between launches */
    struct Tensor *updates;      /* of an output: the state that it is the next value of, or NULL */
    struct Tensor *ragged_offsets;
    int64_t ragged_multiplier;
    Node *producer; /* NULL for an input */
    const Place *place;
    Layout layout; /* where `strides` came from; later stages go by the strides alone */
    CheckState state;
    bool is_untyped;  /* a constant that awaits its node's compute type */
    double magnitude; /* of an integer result: no element's is larger; 0 if only its type tells */
} Tensor;

typedef enum {
    NODE_POINTWISE,
    NODE_REDUCTION,
    NODE_MATMUL,
    NODE_CONV,
    NODE_CONV_DGRAD,
    NODE_CONV_WGRAD,
    NODE_BATCHNORM,
    NODE_BATCHNORM_INFERENCE,
    NODE_BATCHNORM_INFERENCE_VARIANCE,
    NODE_BATCHNORM_BWD,
    NODE_LAYERNORM,
    NODE_LAYERNORM_BWD,
    NODE_RMSNORM,
    NODE_RMSNORM_BWD,
    NODE_RESAMPLE,
    NODE_RESAMPLE_BWD,
    NODE_QUANTIZE,
    NODE_DEQUANTIZE,
    NODE_SDPA,
    NODE_SDPA_BWD,
    NODE_CUSTOM,
    NODE_CONTRACTION,
    NODE_SOFTMAX,
    NODE_GATHER,
    NODE_ROPE,
    NODE_RESHAPE,
    NODE_TRANSPOSE,
    NODE_SLICE,
    NODE_CONCATENATE,
    NODE_PAD,
    NODE_SIZE,
    NODE_SCATTER,
    NODE_INDEX_COPY,
    NODE_SCAN,
    NODE_SORT,
    NODE_NMS,
    /* No checked graph holds these: see graph/check/composites/. */
    NODE_FIRST_COMPOSITE,
    NODE_CAST = NODE_FIRST_COMPOSITE,
    NODE_TRUNC,
    NODE_SIGN,
    NODE_ISINF,
    NODE_LEAKY_RELU,
    NODE_SELU,
    NODE_HARDSIGMOID,
    NODE_HARDSWISH,
    NODE_REMAINDER,
    NODE_FLOOR_DIV,
    NODE_SOFTMAX_ALONG,
    NODE_LOG_SOFTMAX,
    NODE_CUMSUM,
    NODE_ARGMAX,
    NODE_ARGMIN,
    NODE_VARIANCE,
    NODE_TRIU,
    NODE_TRIL,
    NODE_GROUPNORM,
    NODE_RESIZE,
    NODE_GRID_SAMPLE,
    NODE_ROI_ALIGN,
    NODE_RNN,
    NODE_GRU,
    NODE_LSTM,
    NODE_GROUPED_MATMUL,
    NODE_KIND_COUNT
} NodeKind;

/* What a tensor is to a node: hipDNN's key, less "_tensor_uid". Views read X and write Y. A custom
 * node has lists of INPUT and OUTPUT; concatenate has a list of INPUT, and Y. */
/* clang-format off */
#define ROLES(ROW)                                                                                 \
    ROW(IN_0, "in_0") ROW(IN_1, "in_1") ROW(IN_2, "in_2") ROW(OUT_0, "out_0") ROW(IN, "in")        \
    ROW(OUT, "out") ROW(A, "a") ROW(B, "b") ROW(C, "c") ROW(D, "d") ROW(ALPHA, "alpha")            \
    ROW(BETA, "beta") ROW(X, "x") ROW(W, "w") ROW(Y, "y") ROW(DX, "dx") ROW(DW, "dw")              \
    ROW(DY, "dy") ROW(SCALE, "scale") ROW(BIAS, "bias") ROW(DSCALE, "dscale") ROW(DBIAS, "dbias")  \
    ROW(MEAN, "mean") ROW(VARIANCE, "variance") ROW(INV_VARIANCE, "inv_variance")                  \
    ROW(INV_RMS, "inv_rms") ROW(EPSILON, "epsilon") ROW(MOMENTUM, "momentum")                      \
    ROW(PREV_RUNNING_MEAN, "prev_running_mean")                                                    \
    ROW(PREV_RUNNING_VARIANCE, "prev_running_variance")                                            \
    ROW(NEXT_RUNNING_MEAN, "next_running_mean")                                                    \
    ROW(NEXT_RUNNING_VARIANCE, "next_running_variance") ROW(INDEX, "index")                        \
    ROW(INDICES, "indices") ROW(FREQS, "freqs") ROW(P, "p") ROW(S, "s") ROW(Q, "q") ROW(K, "k")    \
    ROW(V, "v") ROW(O, "o") ROW(DQ, "dq") ROW(DK, "dk") ROW(DV, "dv") ROW(DO, "do")                \
    ROW(STATS, "stats") ROW(MAX, "max") ROW(SUM_EXP, "sum_exp") ROW(ATTN_MASK, "attn_mask")        \
    ROW(SEQ_LEN_Q, "seq_len_q") ROW(SEQ_LEN_KV, "seq_len_kv") ROW(CU_SEQ_LEN_Q, "cu_seq_len_q")    \
    ROW(CU_SEQ_LEN_KV, "cu_seq_len_kv") ROW(SEED, "seed") ROW(OFFSET, "offset")                    \
    ROW(RNG_DUMP, "rng_dump") ROW(DROPOUT_MASK, "dropout_mask")                                    \
    ROW(DROPOUT_SCALE, "dropout_scale") ROW(DROPOUT_SCALE_INV, "dropout_scale_inv")                \
    ROW(PAGE_TABLE_K, "page_table_k") ROW(PAGE_TABLE_V, "page_table_v")                            \
    ROW(BLOCK_MASK, "block_mask") ROW(SINK_TOKEN, "sink_token") ROW(DSINK_TOKEN, "dsink_token")    \
    ROW(DESCALE_Q, "descale_q") ROW(DESCALE_K, "descale_k") ROW(DESCALE_V, "descale_v")            \
    ROW(DESCALE_S, "descale_s") ROW(SCALE_S, "scale_s") ROW(SCALE_O, "scale_o")                    \
    ROW(AMAX_S, "amax_s") ROW(AMAX_O, "amax_o") ROW(INPUT, "input") ROW(OUTPUT, "output")      \
    ROW(CORRECTION, "correction") ROW(DIAGONAL, "diagonal") ROW(VALUE, "value")                    \
    ROW(UPDATES, "updates") ROW(BOXES, "boxes") ROW(SCORES, "scores")                              \
    ROW(IOU_THRESHOLD, "iou_threshold") ROW(SCORE_THRESHOLD, "score_threshold") ROW(GRID, "grid")  \
    ROW(R, "r") ROW(RECURRENT_BIAS, "recurrent_bias") ROW(PEEPHOLES, "peepholes")                  \
    ROW(LENGTHS, "lengths") ROW(INITIAL_H, "initial_h") ROW(INITIAL_C, "initial_c")                \
    ROW(FINAL_H, "final_h") ROW(FINAL_C, "final_c")
/* clang-format on */

#define ROLE_CONSTANT(constant, json) ROLE_##constant,
typedef enum { ROLES(ROLE_CONSTANT) ROLE_COUNT } Role;

typedef struct {
    Role role;
    bool is_output;
    Tensor *tensor;
    const Place *place;
} Port;

/* The form in which a file wrote a node. A few keys' meanings depend on it. */
typedef enum { DIALECT_SHORT, DIALECT_HIPDNN, DIALECT_CUDNN } Dialect;

struct Node {
    int number; /* its place in Graph.nodes */
    NodeKind kind;
    const char *name; /* valid UTF-8; may be repeated or hostile; after checking, never empty */
    DataType compute;
    int port_count;
    Port *ports;
    union {
        PointwiseAttributes pointwise;
        ReductionAttributes reduction;
        ConvAttributes conv;
        NormAttributes norm;
        ResampleAttributes resample;
        BlockScaleAttributes block_scale;
        SdpaAttributes sdpa;
        ContractionAttributes contraction;
        SoftmaxAttributes softmax;
        AxisAttributes along;
        RopeAttributes rope;
        TransposeAttributes transpose;
        SliceAttributes slice;
        SizeAttributes size;
        CustomAttributes custom;
    };
    const Place *place;
    Dialect dialect;
    int option_count;
    Option *options; /* as the file put them; the checks turn them into the attributes above */
    CheckState state;
    bool is_expanded; /* checking has put other nodes in its place */
};

/* What the symbols' values must satisfy at launch, beyond their ranges. */
typedef struct {
    Extent lesser, greater;
    const char *text; /* such as "past + length <= 4096" */
} Requirement;

/* Once checked, every tensor has a uid, a type, dims and strides, every node has a compute type,
 * and producers come before their consumers. Virtual tensors are packed. */
typedef struct {
    Arena *arena; /* owns all of it */
    const char *name;
    int tensor_count, node_count, symbol_count;
    Tensor **tensors;
    Node **nodes;
    Symbol symbols[MAX_SYMBOLS];
    SymbolSet work_symbols; /* those that its time depends on most: see graph/sizes.h */
    int requirement_count;
    Requirement *requirements;
} Graph;

Graph *graph_new(void);
void graph_free(Graph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Graph, graph_free)

/* These append an unchecked part. Do not mix them with arrays allocated some other way. */
Tensor *graph_add_tensor(Graph *graph, const char *name, const Place *place);
Node *graph_add_node(Graph *graph, NodeKind kind, const Place *place);
void node_add_port(Graph *graph, Node *node, Port port);
Option *node_add_option(Graph *graph, Node *node, int key, const Place *place);

/* A copy whose tensors and nodes may be changed. It shares names, places, options and data with
 * `graph`, which must outlive it. */
Graph *graph_copy(const Graph *graph);

/* The first port in that role, or NULL. */
Port *node_port(const Node *node, Role role);

/* The first tensor in that role, or NULL. */
Tensor *node_tensor(const Node *node, Role role);

/* The extents among the node's attributes, for a caller that changes the symbols' ranges in a
 * graph_copy(). Sets `*count`, which may be 0. */
Extent *node_extents(Node *node, int *count);

static inline bool tensor_is_output(const Tensor *tensor)
{
    return tensor->producer && !tensor->is_virtual;
}

/* Whether the caller supplies it at launch: a device buffer or a host scalar. */
static inline bool tensor_is_bound(const Tensor *tensor)
{
    return !tensor->is_virtual && (tensor->kind == TENSOR_DEVICE || tensor->kind == TENSOR_SCALAR);
}

static inline bool tensor_dims_equal(const Tensor *a, const Tensor *b)
{
    return a->rank == b->rank && extents_equal(a->dims, b->dims, a->rank);
}

#endif
