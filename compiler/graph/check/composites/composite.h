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

Rule rule_like_x, rule_broadcasts, rule_along_axis, rule_arg_extreme, rule_variance, rule_triangle,
    rule_groupnorm;
Expand expand_cast, expand_trunc, expand_sign, expand_isinf, expand_leaky_relu, expand_selu,
    expand_hardsigmoid, expand_hardswish, expand_remainder, expand_floor_div, expand_softmax_along,
    expand_log_softmax, expand_arg_extreme, expand_variance, expand_cumsum, expand_triangle,
    expand_groupnorm;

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

static inline Tensor *step_result(const Expansion *e, DataType type)
{
    return compose_virtual(&e->composer, type);
}

/* The "axis" of a node whose rule has passed. It is the last by default. */
int expansion_axis(const Expansion *e);

#endif
