/* Each node type's options, as they stand after checking: defaults filled in, spellings that mean
 * the same reduced to one. Later stages never see how a file put them. A real one is rounded to
 * float if the node computes in that. */
#ifndef HGC_GRAPH_ATTRIBUTES_H
#define HGC_GRAPH_ATTRIBUTES_H

#include "base/extent.h"

#include <stddef.h>

enum { MAX_SPATIAL = 3 };

/* X(constant, JSON name, operands). hipDNN's 47 modes, then cuDNN's and cuTENSOR's others, then
 * hgc's own. The numbers are stored in .hgc files: only append. */
/* clang-format off */
#define POINTWISE_MODES(X)                                                                         \
    X(IDENTITY, "identity", 1) X(ABS, "abs", 1) X(NEG, "neg", 1) X(CEIL, "ceil", 1)                \
    X(FLOOR, "floor", 1) X(EXP, "exp", 1) X(LOG, "log", 1) X(SQRT, "sqrt", 1) X(ERF, "erf", 1)     \
    X(SIN, "sin", 1) X(TAN, "tan", 1) X(RECIPROCAL, "reciprocal", 1) X(RSQRT, "rsqrt", 1)          \
    X(ADD, "add", 2) X(SUB, "sub", 2) X(MUL, "mul", 2) X(DIV, "div", 2)                            \
    X(ADD_SQUARE, "add_square", 2) X(MAX, "max_op", 2) X(MIN, "min_op", 2)                         \
    X(CMP_EQ, "cmp_eq", 2) X(CMP_NEQ, "cmp_neq", 2) X(CMP_GT, "cmp_gt", 2) X(CMP_GE, "cmp_ge", 2)  \
    X(CMP_LT, "cmp_lt", 2) X(CMP_LE, "cmp_le", 2) X(LOGICAL_AND, "logical_and", 2)                 \
    X(LOGICAL_OR, "logical_or", 2) X(LOGICAL_NOT, "logical_not", 1)                                \
    X(BINARY_SELECT, "binary_select", 3) X(GEN_INDEX, "gen_index", 1)                              \
    X(RELU_FWD, "relu_fwd", 1) X(RELU_BWD, "relu_bwd", 2)                                          \
    X(SIGMOID_FWD, "sigmoid_fwd", 1) X(SIGMOID_BWD, "sigmoid_bwd", 2)                              \
    X(TANH_FWD, "tanh_fwd", 1) X(TANH_BWD, "tanh_bwd", 2)                                          \
    X(ELU_FWD, "elu_fwd", 1) X(ELU_BWD, "elu_bwd", 2)                                              \
    X(GELU_FWD, "gelu_fwd", 1) X(GELU_BWD, "gelu_bwd", 2)                                          \
    X(GELU_APPROX_TANH_FWD, "gelu_approx_tanh_fwd", 1)                                             \
    X(GELU_APPROX_TANH_BWD, "gelu_approx_tanh_bwd", 2)                                             \
    X(SOFTPLUS_FWD, "softplus_fwd", 1) X(SOFTPLUS_BWD, "softplus_bwd", 2)                          \
    X(SWISH_FWD, "swish_fwd", 1) X(SWISH_BWD, "swish_bwd", 2)                                      \
    X(POW, "pow", 2) X(MOD, "mod", 2) X(COS, "cos", 1) X(SINH, "sinh", 1) X(COSH, "cosh", 1)       \
    X(ASIN, "asin", 1) X(ACOS, "acos", 1) X(ATAN, "atan", 1) X(ASINH, "asinh", 1)                  \
    X(ACOSH, "acosh", 1) X(ATANH, "atanh", 1) X(MISH, "mish", 1) X(SOFT_SIGN, "soft_sign", 1)  \
    X(ROUND, "round", 1) X(EXP2, "exp2", 1) X(EXPM1, "expm1", 1) X(LOG2, "log2", 1)                \
    X(LOG10, "log10", 1) X(LOG1P, "log1p", 1) X(ERFC, "erfc", 1) X(ERFINV, "erfinv", 1)            \
    X(LGAMMA, "lgamma", 1) X(ATAN2, "atan2", 2) X(HYPOT, "hypot", 2) X(COPYSIGN, "copysign", 2)    \
    X(NEXTAFTER, "nextafter", 2) X(BIT_AND, "bit_and", 2) X(BIT_OR, "bit_or", 2)                   \
    X(BIT_XOR, "bit_xor", 2) X(BIT_NOT, "bit_not", 1) X(SHIFT_LEFT, "shift_left", 2)               \
    X(SHIFT_RIGHT, "shift_right", 2) X(BITCAST, "bitcast", 1)
/* clang-format on */

#define POINTWISE_CONSTANT(constant, json, operands) PW_##constant,
typedef enum { POINTWISE_MODES(POINTWISE_CONSTANT) PW_COUNT } PointwiseMode;

/* These take integers, and keep the low bits of a result that its type cannot hold. */
static inline bool is_bit_operation(PointwiseMode mode)
{
    return mode >= PW_BIT_AND && mode <= PW_SHIFT_RIGHT;
}

typedef struct {
    PointwiseMode mode;
    double lower_clip, upper_clip, slope; /* relu; no upper clip is +infinity */
    double elu_alpha, softplus_beta, swish_beta;
    int axis; /* gen_index; from 0 */
} PointwiseAttributes;

typedef enum {
    REDUCE_ADD,
    REDUCE_MUL,
    REDUCE_MIN,
    REDUCE_MAX,
    REDUCE_AMAX,
    REDUCE_AVG,
    REDUCE_NORM1,
    REDUCE_NORM2,
    REDUCE_MUL_NO_ZEROS
} ReductionMode;

/* Bit i of a set of axes stands for dimension i. */
typedef uint32_t Axes;

typedef struct {
    ReductionMode mode;
    Axes axes;
} ReductionAttributes;

typedef struct {
    int spatial; /* how many entries the arrays have */
    int64_t pre[MAX_SPATIAL], post[MAX_SPATIAL], stride[MAX_SPATIAL], dilation[MAX_SPATIAL];
    int64_t groups;
    bool flip; /* conv_mode CONVOLUTION */
} ConvAttributes;

/* Every norm, both ways. Scale, bias and their gradients broadcast to x from the right. The
 * statistics hold the elements of x's shape with `axes` set to 1, at any rank. */
typedef struct {
    Axes axes;
} NormAttributes;

/* In lowest terms, with a positive denominator. */
typedef struct {
    int64_t numerator, denominator;
} Fraction;

typedef enum {
    RESAMPLE_MAXPOOL,
    RESAMPLE_AVGPOOL_INCLUDE_PADDING,
    RESAMPLE_AVGPOOL_EXCLUDE_PADDING,
    RESAMPLE_NEAREST,
    RESAMPLE_BILINEAR
} ResampleMode;

typedef enum { PAD_ZERO, PAD_NEG_INF, PAD_EDGE } PaddingMode;

typedef struct {
    int spatial;
    Fraction window[MAX_SPATIAL], stride[MAX_SPATIAL], pre[MAX_SPATIAL], post[MAX_SPATIAL];
    ResampleMode mode;
    PaddingMode padding;
    bool nan_propagation;
    /* cuDNN's max pooling: the index counts positions in the window, padding included, and an
     * empty window gives -infinity and 0. hipDNN's counts in the input plane, and gives the lowest
     * finite float and -1. */
    bool index_in_window;
} ResampleAttributes;

/* The options of resize and grid_sample, which are composites and so have no attributes. */
typedef enum { INTERPOLATE_NEAREST, INTERPOLATE_LINEAR, INTERPOLATE_CUBIC } Interpolation;

typedef enum {
    COORDINATES_HALF_PIXEL,
    COORDINATES_HALF_PIXEL_SYMMETRIC,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_ASYMMETRIC
} Coordinates;

typedef enum { NEAREST_PREFER_FLOOR, NEAREST_PREFER_CEIL, NEAREST_FLOOR, NEAREST_CEIL } NearestMode;

typedef enum { GRID_ZEROS, GRID_BORDER, GRID_REFLECTION } GridPadding;

/* Quantise and dequantise. */
typedef struct {
    int64_t block[MAX_RANK]; /* one per dimension of x */
    bool negative_scale;
} BlockScaleAttributes;

typedef struct {
    bool has_scale_value; /* false when the scale is a tensor */
    double scale_value;
    int64_t left_bound;  /* keys kept, counting the diagonal; -1 for no bound */
    int64_t right_bound; /* keys kept past the diagonal; -1 for no bound */
    bool bottom_right, alibi;
    double dropout_probability;
    Extent keys; /* Skv, also when K and V are paged */
} SdpaAttributes;

/* A label is a number below `label_count`. C has D's labels. */
typedef struct {
    int label_count;
    const Extent *label_extents;
    uint8_t a[MAX_RANK], b[MAX_RANK], d[MAX_RANK]; /* the label of each dimension */
    int a_count, b_count, d_count;                 /* 0 for a scalar, whose tensor has dims of 1 */
    PointwiseMode op_a, op_b, op_c;
    ReductionMode reduce;
} ContractionAttributes;

typedef struct {
    bool stats_use_log2;
} SoftmaxAttributes;

/* How a scatter joins an update to what is there, and a scan an element to those before it. */
typedef enum { COMBINE_REPLACE, COMBINE_ADD, COMBINE_MUL, COMBINE_MIN, COMBINE_MAX } CombineMode;

/* The nodes that work along one axis. A sort's result has the dims that it keeps. */
typedef struct {
    int axis;
    CombineMode mode; /* scatter, index_copy and scan */
    bool reverse;     /* a scan starts at the end, and a sort with the largest */
    bool exclusive;   /* a scan leaves each element out of its own result */
} AxisAttributes;

typedef struct {
    double output_scale;
    int64_t dim, offset;
} RopeAttributes;

typedef struct {
    int permutation[MAX_RANK]; /* y.dims[i] = x.dims[permutation[i]] */
} TransposeAttributes;

/* The result's dims say where each slice ends. Padding is a slice that starts before 0, or ends
 * past the end. */
typedef struct {
    Extent start[MAX_RANK];
    int64_t step[MAX_RANK];
} SliceAttributes;

typedef struct {
    int count;
    Extent sizes[MAX_RANK];
} SizeAttributes;

typedef struct {
    const char *id;
    const uint8_t *data;
    size_t data_size;
} CustomAttributes;

#endif
