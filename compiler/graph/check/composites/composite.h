/* Composites: node types that are not worth a kernel of their own. Checking one expands it into
 * other nodes, so the passes, the reference and the lowering never see it.
 *
 * Each has a rule, which gives its results their dims, and an expansion, made of the steps below.
 * A step returns `into`, or if that is NULL a new tensor of the given type. */
#ifndef HGC_GRAPH_CHECK_COMPOSITES_COMPOSITE_H
#define HGC_GRAPH_CHECK_COMPOSITES_COMPOSITE_H

#include "graph/check/compose.h"
#include "graph/check/rules.h"

typedef struct {
    Composer composer;
    const Node *node;
    Tensor *x, *y; /* the tensors in those roles, or NULL */
    /* What real values are kept in between steps: float, or double if a tensor or the node's
     * compute type is. */
    DataType real;
} Expansion;

typedef void Expand(const Expansion *e);

/* The rule of `check->node`'s type. */
Rule rule_composite;
/* Appends the nodes that stand for `check->node`, whose ports have been checked. */
bool expand_composite(Check *check);
bool expand_with(Check *check, Expand *expand);

/* Whether a node that is no composite would be wrong if it took its uint64 tensors for int64. */
bool depends_on_uint64_sign(const Node *node);
/* Expands or refuses such a node. */
bool expand_uint64(Check *check);

Rule rule_like_x, rule_broadcasts, rule_along_axis, rule_arg_extreme, rule_variance, rule_triangle,
    rule_groupnorm, rule_resize, rule_grid_sample, rule_roi_align, rule_recurrent,
    rule_grouped_matmul;
Expand expand_cast, expand_trunc, expand_sign, expand_isinf, expand_leaky_relu, expand_selu,
    expand_hardsigmoid, expand_hardswish, expand_remainder, expand_floor_div, expand_softmax_along,
    expand_log_softmax, expand_arg_extreme, expand_variance, expand_cumsum, expand_triangle,
    expand_groupnorm, expand_resize, expand_grid_sample, expand_roi_align, expand_recurrent,
    expand_grouped_matmul;

Tensor *step_number(const Expansion *e, double value);
/* The tensor in an optional role, or else that number. */
Tensor *step_operand(const Expansion *e, Role role, double otherwise);
/* A virtual tensor with dims, for a result that is larger than its operands. */
Tensor *step_tensor(const Expansion *e, DataType type, Shape shape);

/* Absent operands are NULL. */
Tensor *step(const Expansion *e, PointwiseMode mode, Tensor *a, Tensor *b, DataType type);
Tensor *step_into(const Expansion *e, PointwiseMode mode, Tensor *a, Tensor *b, Tensor *into);
Tensor *step_select(const Expansion *e, Tensor *condition, Tensor *a, Tensor *b, Tensor *into);
Tensor *step_reduce(const Expansion *e, ReductionMode mode, Tensor *x, Axes axes, Tensor *into);
/* 0, 1, 2 and so on in int64, along an axis that has `later_axes` after it. */
Tensor *step_positions(const Expansion *e, Extent size, int later_axes);
/* Toward zero, in x's type. */
Tensor *step_truncate(const Expansion *e, Tensor *x, Tensor *into);

/* With a number. The result has a's type, or is boolean. */
Tensor *step_by(const Expansion *e, PointwiseMode mode, Tensor *a, double b);
/* A number or an int64; and the same as a real. */
Tensor *step_size(const Expansion *e, Extent size);
Tensor *step_real_size(const Expansion *e, Extent size);
/* Between 0 and `last`. */
Tensor *step_clamp(const Expansion *e, Tensor *x, Tensor *last);
/* x where the condition holds, and else 0. */
Tensor *step_where(const Expansion *e, Tensor *condition, Tensor *x);

/* views.c */

Tensor *step_reshape(const Expansion *e, Tensor *x, Shape shape);
Tensor *step_broadcast(const Expansion *e, Tensor *x, DataType type, Shape shape);
Tensor *step_move_axis(const Expansion *e, Tensor *x, int from, int to);
Tensor *step_slice(const Expansion *e, Tensor *x, int axis, Extent start, Extent end);
Tensor *step_gather(const Expansion *e, Tensor *x, int axis, Tensor *indices);
/* Zeros after the end of the first axis. */
Tensor *step_pad(const Expansion *e, Tensor *x, Extent rows);
Tensor *step_matmul(const Expansion *e, Tensor *a, Tensor *b);

/* interpolate.c */

/* Where a result takes its values from along one axis. The first dim of `shape` counts the taps,
 * and `places` and `weights` broadcast to it. */
typedef struct {
    Shape shape;
    Tensor *places, *weights;
} Taps;

/* Joins the weighted taps by a sum or a maximum. The other dims of the taps replace the axis. */
Tensor *step_blend(const Expansion *e, Tensor *x, int axis, Taps taps, ReductionMode mode);
/* The image x as [batch * pixels, channels], and a place among those rows, an axis at a time. */
Tensor *step_pixel_rows(const Expansion *e);
Tensor *step_next_axis(const Expansion *e, Tensor *places, Extent size, Tensor *pixel);
/* A linear or cubic filter's weight at that distance. */
Tensor *step_filter(const Expansion *e, Interpolation mode, Tensor *distance);

static inline Tensor *step_result(const Expansion *e, DataType type)
{
    return compose_virtual(&e->composer, type);
}

/* Options of the node that is being expanded. */
int64_t expansion_integer(const Expansion *e, OptionKey key, int64_t otherwise);
double expansion_real(const Expansion *e, OptionKey key, double otherwise);
/* The "axis" of a node whose rule has passed. It is the last by default. */
int expansion_axis(const Expansion *e);

#endif
