/* The table of composites, and the steps that they are made of. */
#include "graph/check/composites/composite.h"

#include "graph/number.h"

static const struct {
    Rule *rule;
    Expand *expand;
} composites[NODE_KIND_COUNT] = {
    [NODE_CAST] = {rule_like_x, expand_cast},
    [NODE_TRUNC] = {rule_like_x, expand_trunc},
    [NODE_SIGN] = {rule_like_x, expand_sign},
    [NODE_ISINF] = {rule_like_x, expand_isinf},
    [NODE_LEAKY_RELU] = {rule_like_x, expand_leaky_relu},
    [NODE_SELU] = {rule_like_x, expand_selu},
    [NODE_HARDSIGMOID] = {rule_like_x, expand_hardsigmoid},
    [NODE_HARDSWISH] = {rule_like_x, expand_hardswish},
    [NODE_REMAINDER] = {rule_broadcasts, expand_remainder},
    [NODE_FLOOR_DIV] = {rule_broadcasts, expand_floor_div},
    [NODE_SOFTMAX_ALONG] = {rule_along_axis, expand_softmax_along},
    [NODE_LOG_SOFTMAX] = {rule_along_axis, expand_log_softmax},
    [NODE_CUMSUM] = {rule_along_axis, expand_cumsum},
    [NODE_ARGMAX] = {rule_arg_extreme, expand_arg_extreme},
    [NODE_ARGMIN] = {rule_arg_extreme, expand_arg_extreme},
    [NODE_VARIANCE] = {rule_variance, expand_variance},
    [NODE_TRIU] = {rule_triangle, expand_triangle},
    [NODE_TRIL] = {rule_triangle, expand_triangle},
    [NODE_GROUPNORM] = {rule_groupnorm, expand_groupnorm},
    [NODE_RESIZE] = {rule_resize, expand_resize},
    [NODE_GRID_SAMPLE] = {rule_grid_sample, expand_grid_sample},
    [NODE_ROI_ALIGN] = {rule_roi_align, expand_roi_align},
    [NODE_RNN] = {rule_recurrent, expand_recurrent},
    [NODE_GRU] = {rule_recurrent, expand_recurrent},
    [NODE_LSTM] = {rule_recurrent, expand_recurrent},
    [NODE_GROUPED_MATMUL] = {rule_grouped_matmul, expand_grouped_matmul},
};

bool rule_composite(Check *check)
{
    const Node *node = check->node;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (node->compute && !type_is_float(node->compute) && !port->is_output &&
            port->tensor->kind != TENSOR_CONSTANT && type_is_float(port->tensor->type))
            return port_error(check, port, "its type is %s; need a floating-point compute type",
                              type_info[port->tensor->type].json);
    return composites[node->kind].rule(check);
}

static bool is_double(const Tensor *tensor)
{
    return tensor->type == TYPE_F64 && !tensor->is_untyped;
}

bool expand_with(Check *check, Expand *expand)
{
    Node *node = check->node;
    Expansion e = {{check, node->name, node->place, TYPE_UNSET},
                   node,
                   node_tensor(node, ROLE_X),
                   node_tensor(node, ROLE_Y),
                   node->compute == TYPE_F64 ? TYPE_F64 : TYPE_F32};
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        if (is_double(port->tensor) && !(port_info(node->kind, port->role)->flags & PORT_SCALAR))
            e.real = TYPE_F64;
        if (port->is_output)
            port->tensor->producer = NULL;
    }
    const int errors = check->diag->errors;
    expand(&e);
    check->node = node;
    node->is_expanded = true;
    return check->diag->errors == errors;
}

bool expand_composite(Check *check)
{
    return expand_with(check, composites[check->node->kind].expand);
}

Tensor *step_number(const Expansion *e, double value)
{
    return compose_constant(&e->composer, value);
}

Tensor *step_operand(const Expansion *e, Role role, double otherwise)
{
    Tensor *tensor = node_tensor(e->node, role);
    return tensor ? tensor : step_number(e, otherwise);
}

Tensor *step_tensor(const Expansion *e, DataType type, Shape shape)
{
    Tensor *tensor = step_result(e, type);
    tensor->rank = shape.rank;
    tensor->dims = ARENA_COPY(e->composer.check->graph->arena, Extent, shape.dims, shape.rank);
    return tensor;
}

/* A number takes the type of the node that reads it, so each step needs a copy of its own. */
static Tensor *own(const Expansion *e, Tensor *tensor)
{
    if (!tensor || !tensor->is_untyped)
        return tensor;
    return graph_add_constant(e->composer.check->graph, tensor->value, tensor->place);
}

/* The graph's default compute type must not apply, so every step states one. Checking widens an
 * integer type where the values need it. */
static Composer composer_for_step(const Expansion *e, const Tensor *a, const Tensor *b,
                                  const Tensor *result)
{
    Composer composer = e->composer;
    const Tensor *const tensors[] = {a, b, result};
    composer.compute = TYPE_I32;
    for (size_t i = 0; i < G_N_ELEMENTS(tensors); i++) {
        const Tensor *tensor = tensors[i];
        if (!tensor || type_is_float(composer.compute))
            continue;
        if (tensor->kind == TENSOR_CONSTANT && number_is_integer(tensor->value) &&
            (tensor->is_untyped || !tensor->type)) {
            if (tensor->value.integer != (int32_t)tensor->value.integer)
                composer.compute = TYPE_I64;
        } else if (!tensor->type || type_is_float(tensor->type)) {
            composer.compute = e->real;
        } else if (type_arithmetic(tensor->type) == TYPE_I64) {
            composer.compute = TYPE_I64;
        }
    }
    return composer;
}

Tensor *step_into(const Expansion *e, PointwiseMode mode, Tensor *a, Tensor *b, Tensor *into)
{
    const Composer composer = composer_for_step(e, a, b, into);
    return compose_pointwise(&composer, mode, own(e, a), own(e, b), into);
}

Tensor *step(const Expansion *e, PointwiseMode mode, Tensor *a, Tensor *b, DataType type)
{
    return step_into(e, mode, a, b, step_result(e, type));
}

Tensor *step_select(const Expansion *e, Tensor *condition, Tensor *a, Tensor *b, Tensor *into)
{
    const Composer composer = composer_for_step(e, a, b, into);
    return compose_select(&composer, own(e, condition), own(e, a), own(e, b), into);
}

Tensor *step_reduce(const Expansion *e, ReductionMode mode, Tensor *x, Axes axes, Tensor *into)
{
    const Composer composer = composer_for_step(e, x, NULL, into);
    return compose_reduction(&composer, mode, own(e, x), axes, into);
}

Tensor *step_positions(const Expansion *e, Extent size, int later_axes)
{
    Shape shape = {.rank = later_axes + 1};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i ? extent_of(1) : size;
    Composer composer = e->composer;
    composer.compute = TYPE_I64;
    return compose_index(&composer, 0, step_tensor(e, TYPE_I64, shape));
}

Tensor *step_by(const Expansion *e, PointwiseMode mode, Tensor *a, double b)
{
    const bool is_test = mode >= PW_CMP_EQ && mode <= PW_CMP_LE;
    return step(e, mode, a, step_number(e, b), is_test ? TYPE_BOOL : a->type);
}

Tensor *step_size(const Expansion *e, Extent size)
{
    if (extent_is_fixed(size))
        return graph_add_constant(e->composer.check->graph,
                                  (Number){(double)size.factor, size.factor}, e->composer.place);
    Composer composer = e->composer;
    composer.compute = TYPE_I64;
    return compose_size(&composer, size);
}

Tensor *step_real_size(const Expansion *e, Extent size)
{
    return step(e, PW_IDENTITY, step_size(e, size), NULL, e->real);
}

Tensor *step_clamp(const Expansion *e, Tensor *x, Tensor *last)
{
    return step(e, PW_MIN, step_by(e, PW_MAX, x, 0), last, x->type);
}

Tensor *step_where(const Expansion *e, Tensor *condition, Tensor *x)
{
    return step_select(e, condition, x, step_number(e, 0), step_result(e, x->type));
}

int64_t expansion_integer(const Expansion *e, OptionKey key, int64_t otherwise)
{
    const Option *option = node_option(e->node, key);
    return option ? option->integer : otherwise;
}

double expansion_real(const Expansion *e, OptionKey key, double otherwise)
{
    const Option *option = node_option(e->node, key);
    return option ? option->real : otherwise;
}

int expansion_axis(const Expansion *e)
{
    const Option *axis = node_option(e->node, OPT_AXIS);
    return (int)((axis ? axis->integer : -1) + e->x->rank) % e->x->rank;
}
