/* The operators, a family to a file. Each list ends with a row that has no name. */
#ifndef HGC_IMPORT_ONNX_OPERATORS_OPERATORS_H
#define HGC_IMPORT_ONNX_OPERATORS_OPERATORS_H

#include "import/onnx/build.h"

extern const Operator elementwise_operators[], activation_operators[], cast_operators[],
    constant_operators[], shape_operators[], slicing_operators[], indexing_operators[],
    reduction_operators[], product_operators[], conv_operators[], pool_operators[],
    norm_operators[], image_operators[], detection_operators[], attention_operators[],
    quantize_operators[], quantized_product_operators[], recurrent_operators[], loss_operators[],
    signal_operators[], control_operators[], sequence_operators[], fused_operators[],
    fused_attention_operators[];

/* What one family lends to others. */

/* activation.c */

/* The "activation" of one of ONNX Runtime's fused nodes, if it has one. */
Value *fused_activation(const Call *c, Value *x);

/* cast.c */

/* To an element type, as Cast does it. */
Value *cast_to(const Call *c, Value *x, const ElementType *element);
/* Rounds and saturates to one. An 8-bit float overflows if the node's "saturate" is 0. */
Value *saturate_to(const Call *c, Value *x, const ElementType *element);
const ElementType *element_type_of(const Call *c, const Value *value);

/* indexing.c */

/* GatherElements, for indices that are not negative. */
Value *take_along(const Call *c, Value *x, int axis, Value *indices);
/* `kind` is NODE_SCATTER or NODE_INDEX_COPY. */
Value *op_scatter(const Call *c, NodeKind kind, Value *x, int axis, Value *indices, Value *updates,
                  CombineMode mode);

/* reduction.c */

Axes axes_from(int first, int rank);

/* window.c */

/* Where a filter or a pooling window lies, along each spatial axis. */
typedef struct {
    int spatial;
    int64_t size[MAX_RANK], stride[MAX_RANK], dilation[MAX_RANK];
    Extent pre[MAX_RANK], post[MAX_RANK];
} Window;

enum { AUTO_PAD_NONE, AUTO_PAD_VALID, AUTO_PAD_UPPER, AUTO_PAD_LOWER };
int attribute_auto_pad(const Call *c);
/* `count` integers of at least `least`, which is also their default. */
void attribute_list(const Call *c, const char *name, int count, int64_t least, int64_t *values);
/* From the attributes alone. `filter` gives the sizes, or if that is NULL, kernel_shape. */
Window window_attributes(const Call *c, int spatial, const Value *filter);
/* The same, with auto_pad applied to x. */
Window window_over(const Call *c, const Value *x, const Value *filter);
int64_t window_reach(const Window *window, int i);
void window_share_padding(Window *window, int i, Extent total, bool more_after);
/* How many windows fit along spatial axis `i` of that size. */
Extent window_count(const Call *c, const Window *window, int i, Extent size);
/* [count, window size]: where each tap lies along the padded axis. */
Value *tap_places(const Call *c, const Window *window, int i, Extent count);
/* Gives a conv or resample node its stride and padding. Returns x, padded if a node cannot. */
Value *draft_window(Draft *draft, Window window, Value *x, double fill);

/* conv.c */

#define CONV_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"

Value *convolve(const Call *c, Value *x, Value *w, DataType type);

/* norm.c */

/* `kind` is NODE_LAYERNORM or NODE_RMSNORM. `statistics`, unless NULL, gets the mean and the
 * inverse deviation. `scale` and `bias` may be NULL. */
Value *normalise(const Call *c, NodeKind kind, Value *x, Axes axes, Value *scale, Value *bias,
                 double epsilon, DataType type, Value **statistics);
Value *group_norm(const Call *c, Value *x, int64_t groups, Value *scale, Value *bias);

/* attention.c */

typedef struct {
    Value *q, *k, *v; /* [batch, heads, length, size] */
    Value *bias;      /* is added to the scores; may be NULL */
    double scale;     /* 0 for one over the root of the size */
    double softcap;
    bool caps_first; /* the cap applies before the bias */
    bool causal;
    Extent past;    /* with `causal`, query i sees keys up to past + i */
    Value **stages; /* unless NULL, gets the scores: scaled, biased, capped, and as weights */
} Attend;

Value *attend(const Call *c, Attend a);
/* Puts those before the keys and values, unless they are NULL. */
void attend_to_past(const Call *c, Attend *a, Value *past_keys, Value *past_values);
/* Adds 0 where `visible` holds and `hidden` elsewhere to a bias, which may be NULL. */
Value *with_mask(const Call *c, Value *bias, Value *visible, double hidden);
/* Between [batch, length, heads * size] and [batch, heads, length, size]. */
Value *split_heads(const Call *c, Value *x, int64_t heads);
Value *merge_heads(const Call *c, Value *x);
/* Rotates the first elements of x's last axis: twice as many as `cosines` has there. */
Value *rotate(const Call *c, Value *x, Value *cosines, Value *sines, bool interleaved);

/* quantize.c */

/* (x - zero) * scale, with one scale, one for each place along `axis`, or one for each `block`
 * there. `zero` may be NULL. Known codes stay narrow. */
Value *dequantise(const Call *c, Value *x, Value *scale, Value *zero, int axis, int64_t block,
                  DataType type);
/* `scale` and `zero` broadcast to x. */
Value *quantise(const Call *c, Value *x, Value *scale, Value *zero, const ElementType *element);
/* DynamicQuantizeLinear's three results. */
void quantise_dynamically(const Call *c, Value *x, Value **results);

#endif
