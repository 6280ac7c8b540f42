/* A tensor graph, whichever format it was read from. */
#ifndef HGC_GRAPH_GRAPH_H
#define HGC_GRAPH_GRAPH_H

#include "base/arena.h"
#include "base/diag.h"
#include "base/dtype.h"
#include "graph/attributes.h"

typedef struct Node Node;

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
    const void *data; /* as it will lie in device memory, by `strides` */
    struct Tensor *ragged_offsets;
    int64_t ragged_multiplier;
    Node *producer; /* NULL for an input */
    const Place *place;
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
    NODE_KIND_COUNT
} NodeKind;

/* What a tensor is to a node: hipDNN's key, less "_tensor_uid". Views read X and write Y. A custom
 * node has lists of INPUT and OUTPUT; concatenate has a list of INPUT, and Y. */
/* clang-format off */
#define ROLES(X)                                                                                   \
    X(IN_0, "in_0") X(IN_1, "in_1") X(IN_2, "in_2") X(OUT_0, "out_0") X(IN, "in") X(OUT, "out")    \
    X(A, "a") X(B, "b") X(C, "c") X(D, "d") X(ALPHA, "alpha") X(BETA, "beta")                      \
    X(X, "x") X(W, "w") X(Y, "y") X(DX, "dx") X(DW, "dw") X(DY, "dy")                              \
    X(SCALE, "scale") X(BIAS, "bias") X(DSCALE, "dscale") X(DBIAS, "dbias")                        \
    X(MEAN, "mean") X(VARIANCE, "variance") X(INV_VARIANCE, "inv_variance") X(INV_RMS, "inv_rms")  \
    X(EPSILON, "epsilon") X(MOMENTUM, "momentum")                                                  \
    X(PREV_RUNNING_MEAN, "prev_running_mean") X(PREV_RUNNING_VARIANCE, "prev_running_variance")    \
    X(NEXT_RUNNING_MEAN, "next_running_mean") X(NEXT_RUNNING_VARIANCE, "next_running_variance")    \
    X(INDEX, "index") X(INDICES, "indices") X(FREQS, "freqs") X(P, "p") X(S, "s")                  \
    X(Q, "q") X(K, "k") X(V, "v") X(O, "o") X(DQ, "dq") X(DK, "dk") X(DV, "dv") X(DO, "do")        \
    X(STATS, "stats") X(MAX, "max") X(SUM_EXP, "sum_exp") X(ATTN_MASK, "attn_mask")                \
    X(SEQ_LEN_Q, "seq_len_q") X(SEQ_LEN_KV, "seq_len_kv")                                          \
    X(CU_SEQ_LEN_Q, "cu_seq_len_q") X(CU_SEQ_LEN_KV, "cu_seq_len_kv")                              \
    X(SEED, "seed") X(OFFSET, "offset") X(RNG_DUMP, "rng_dump") X(DROPOUT_MASK, "dropout_mask")    \
    X(DROPOUT_SCALE, "dropout_scale") X(DROPOUT_SCALE_INV, "dropout_scale_inv")                    \
    X(PAGE_TABLE_K, "page_table_k") X(PAGE_TABLE_V, "page_table_v") X(BLOCK_MASK, "block_mask")    \
    X(SINK_TOKEN, "sink_token") X(DSINK_TOKEN, "dsink_token")                                      \
    X(DESCALE_Q, "descale_q") X(DESCALE_K, "descale_k") X(DESCALE_V, "descale_v")                  \
    X(DESCALE_S, "descale_s") X(SCALE_S, "scale_s") X(SCALE_O, "scale_o")                          \
    X(AMAX_S, "amax_s") X(AMAX_O, "amax_o") X(INPUT, "input") X(OUTPUT, "output")
/* clang-format on */

#define ROLE_CONSTANT(constant, json) ROLE_##constant,
typedef enum { ROLES(ROLE_CONSTANT) ROLE_COUNT } Role;

typedef struct {
    Role role;
    bool is_output;
    Tensor *tensor;
    const Place *place;
} Port;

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
        CustomAttributes custom;
    };
    const Place *place;
};

/* Once checked, every tensor has a uid, a type, dims and strides, every node has a compute type,
 * and producers come before their consumers. */
typedef struct {
    Arena *arena; /* owns all of it */
    const char *name;
    int tensor_count, node_count, symbol_count;
    Tensor **tensors;
    Node **nodes;
    Symbol symbols[MAX_SYMBOLS];
} Graph;

void graph_free(Graph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Graph, graph_free)

/* The first tensor in that role, or NULL. */
Tensor *node_tensor(const Node *node, Role role);

static inline bool tensor_is_output(const Tensor *tensor)
{
    return tensor->producer && !tensor->is_virtual;
}

/* Whether the caller supplies it at launch: a device buffer or a host scalar. */
static inline bool tensor_is_bound(const Tensor *tensor)
{
    return !tensor->is_virtual && (tensor->kind == TENSOR_DEVICE || tensor->kind == TENSOR_SCALAR);
}

#endif
