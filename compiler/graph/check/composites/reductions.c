/* Composites that work along axes. */
#include "graph/check/composites/composite.h"

bool rule_along_axis(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X);
    int axis;
    return option_axis(check, OPT_AXIS, x->rank, -1, &axis) && rule_like_x(check);
}

/* x less its maximum along the axis, the exponentials of that, and their sum. */
typedef struct {
    Tensor *shifted, *weights, *total;
} Exponentials;

static Exponentials exponentials(const Expansion *e)
{
    const Axes axes = 1U << expansion_axis(e);
    Tensor *largest = step_reduce(e, REDUCE_MAX, e->x, axes, step_result(e, e->x->type));
    Exponentials out = {.shifted = step(e, PW_SUB, e->x, largest, e->real)};
    out.weights = step(e, PW_EXP, out.shifted, NULL, e->real);
    out.total = step_reduce(e, REDUCE_ADD, out.weights, axes, step_result(e, e->real));
    return out;
}

void expand_softmax_along(const Expansion *e)
{
    const Exponentials row = exponentials(e);
    step_into(e, PW_DIV, row.weights, row.total, e->y);
}

void expand_log_softmax(const Expansion *e)
{
    const Exponentials row = exponentials(e);
    step_into(e, PW_SUB, row.shifted, step(e, PW_LOG, row.total, NULL, e->real), e->y);
}

void expand_cumsum(const Expansion *e)
{
    Composer composer = e->composer;
    const bool is_real = type_is_float(e->x->type) || type_is_float(e->y->type);
    composer.compute = is_real ? e->real : type_arithmetic(e->y->type);
    Node *scan = compose_node(&composer, NODE_SCAN);
    compose_integer(&composer, scan, OPT_AXIS, expansion_axis(e));
    compose_port(&composer, scan, ROLE_X, e->x);
    compose_port(&composer, scan, ROLE_Y, e->y);
    check_node(composer.check, scan);
}

bool rule_arg_extreme(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X);
    int axis;
    if (!option_axis(check, OPT_AXIS, x->rank, -1, &axis))
        return false;
    const Shape shape = shape_reduced(shape_of(x), 1U << axis);
    const DataType index = tensor_in(check, ROLE_INDEX)->type;
    if (index && (double)(x->dims[axis].max - 1) > type_info[index].largest)
        return role_error(check, ROLE_INDEX, "%s cannot hold an index up to %" PRId64,
                          type_info[index].json, x->dims[axis].max - 1);
    return need_shape(check, ROLE_INDEX, shape, x) && need_shape(check, ROLE_Y, shape, x);
}

void expand_arg_extreme(const Expansion *e)
{
    Tensor *x = e->x;
    const int axis = expansion_axis(e);
    Tensor *best = step_reduce(e, e->node->kind == NODE_ARGMAX ? REDUCE_MAX : REDUCE_MIN, x,
                               1U << axis, step_result(e, x->type));
    Tensor *is_equal = step(e, PW_CMP_EQ, x, best, TYPE_BOOL);
    Tensor *is_best =
        step(e, PW_LOGICAL_OR, is_equal, step(e, PW_CMP_NEQ, x, x, TYPE_BOOL), TYPE_BOOL);
    Tensor *places = step_positions(e, x->dims[axis], x->rank - 1 - axis);
    Tensor *candidates = step_select(e, is_best, places, step_number(e, (double)x->dims[axis].max),
                                     step_result(e, TYPE_I64));
    step_reduce(e, REDUCE_MIN, candidates, 1U << axis, node_tensor(e->node, ROLE_INDEX));
    if (e->y)
        step_into(e, PW_IDENTITY, best, NULL, e->y);
}

bool rule_variance(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X);
    Axes *axes = &check->node->reduction.axes;
    if (!need_option(check, OPT_AXES) || !option_axes(check, x->rank, axes))
        return false;
    const Shape shape = shape_reduced(shape_of(x), *axes);
    return need_shape(check, ROLE_Y, shape, x) && need_shape(check, ROLE_MEAN, shape, x);
}

static Tensor *count_along(const Expansion *e, Axes axes)
{
    Extent count = extent_of(1);
    for (int axis = 0; axis < e->x->rank; axis++)
        if (axes >> axis & 1)
            count = extent_mul(count, e->x->dims[axis]);
    if (extent_is_fixed(count))
        return step_number(e, (double)count.factor);
    Composer composer = e->composer;
    composer.compute = TYPE_I64;
    return compose_size(&composer, count);
}

void expand_variance(const Expansion *e)
{
    const Axes axes = e->node->reduction.axes;
    Tensor *mean = step_reduce(e, REDUCE_AVG, e->x, axes, step_result(e, e->real));
    Tensor *centred = step(e, PW_SUB, e->x, mean, e->real);
    Tensor *squares = step(e, PW_MUL, centred, centred, e->real);
    Tensor *sum = step_reduce(e, REDUCE_ADD, squares, axes, step_result(e, e->real));
    Tensor *count = count_along(e, axes);
    Tensor *freedom = step(e, PW_SUB, count, step_operand(e, ROLE_CORRECTION, 0), e->real);
    step_into(e, PW_DIV, sum, step(e, PW_MAX, freedom, step_number(e, 0), e->real), e->y);
    if (node_tensor(e->node, ROLE_MEAN))
        step_into(e, PW_IDENTITY, mean, NULL, node_tensor(e->node, ROLE_MEAN));
}
