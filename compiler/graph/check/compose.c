#include "graph/check/compose.h"

#include "graph/number.h"

Tensor *compose_virtual(const Composer *composer, DataType type)
{
    Graph *graph = composer->check->graph;
    const char *name = arena_printf(graph->arena, "%s:%d", composer->name, graph->tensor_count);
    Tensor *tensor = graph_add_tensor(graph, name, composer->place);
    tensor->is_virtual = true;
    tensor->type = type;
    return tensor;
}

Tensor *graph_add_constant(Graph *graph, Number value, const Place *place)
{
    Tensor *tensor = graph_add_tensor(graph, arena_printf(graph->arena, "%g", value.real), place);
    tensor->kind = TENSOR_CONSTANT;
    tensor->value = value;
    tensor->rank = 1;
    tensor->dims = ARENA_NEW(graph->arena, Extent, 1);
    tensor->dims[0] = extent_of(1);
    return tensor;
}

Tensor *compose_constant(const Composer *composer, double value)
{
    return graph_add_constant(composer->check->graph, number_of(value), composer->place);
}

Node *compose_node(const Composer *composer, NodeKind kind)
{
    Node *node = graph_add_node(composer->check->graph, kind, composer->place);
    node->name = composer->name;
    node->compute = composer->compute;
    return node;
}

void compose_port(const Composer *composer, Node *node, Role role, Tensor *tensor)
{
    bool is_output = port_info(node->kind, role)->flags & PORT_OUTPUT;
    if (tensor)
        node_add_port(composer->check->graph, node,
                      (Port){role, is_output, tensor, composer->place});
}

static Option *add_option(const Composer *composer, Node *node, OptionKey key, int count)
{
    Option *option = node_add_option(composer->check->graph, node, (int)key, composer->place);
    option->count = count;
    option->is_list = true;
    return option;
}

void compose_integer(const Composer *composer, Node *node, OptionKey key, int64_t value)
{
    add_option(composer, node, key, 0)->integer = value;
}

void compose_integers(const Composer *composer, Node *node, OptionKey key, const int64_t *values,
                      int count)
{
    add_option(composer, node, key, count)->integers =
        ARENA_COPY(composer->check->graph->arena, int64_t, values, count);
}

void compose_extents(const Composer *composer, Node *node, OptionKey key, const Extent *values,
                     int count)
{
    add_option(composer, node, key, count)->extents =
        ARENA_COPY(composer->check->graph->arena, Extent, values, count);
}

void compose_axes(const Composer *composer, Node *node, Axes axes)
{
    int64_t list[MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes >> axis & 1)
            list[count++] = axis;
    compose_integers(composer, node, OPT_AXES, list, count);
}

static Tensor *finish(const Composer *composer, Node *node, Role role, Tensor *into, DataType type)
{
    Tensor *result = into ? into : compose_virtual(composer, type);
    compose_port(composer, node, role, result);
    check_node(composer->check, node);
    return result;
}

static Node *start_pointwise(const Composer *composer, PointwiseMode mode, Tensor *a, Tensor *b)
{
    Node *node = compose_node(composer, NODE_POINTWISE);
    compose_integer(composer, node, OPT_OPERATION, mode);
    compose_port(composer, node, ROLE_IN_0, a);
    compose_port(composer, node, ROLE_IN_1, b);
    return node;
}

Tensor *compose_pointwise(const Composer *composer, PointwiseMode mode, Tensor *a, Tensor *b,
                          Tensor *into)
{
    return finish(composer, start_pointwise(composer, mode, a, b), ROLE_OUT_0, into,
                  composer->compute);
}

Tensor *compose_select(const Composer *composer, Tensor *condition, Tensor *a, Tensor *b,
                       Tensor *into)
{
    Node *node = start_pointwise(composer, PW_BINARY_SELECT, a, b);
    compose_port(composer, node, ROLE_IN_2, condition);
    return finish(composer, node, ROLE_OUT_0, into, a->type);
}

Tensor *compose_index(const Composer *composer, int axis, Tensor *into)
{
    Node *node = start_pointwise(composer, PW_GEN_INDEX, compose_constant(composer, 0), NULL);
    compose_integer(composer, node, OPT_INDEX_AXIS, axis);
    return finish(composer, node, ROLE_OUT_0, into, TYPE_UNSET);
}

Tensor *compose_size(const Composer *composer, Extent size)
{
    Node *node = compose_node(composer, NODE_SIZE);
    compose_extents(composer, node, OPT_SIZES, &size, 1);
    return finish(composer, node, ROLE_Y, NULL, TYPE_I64);
}

Tensor *compose_reduction(const Composer *composer, ReductionMode mode, Tensor *in, Axes axes,
                          Tensor *into)
{
    Node *node = compose_node(composer, NODE_REDUCTION);
    compose_integer(composer, node, OPT_REDUCTION_MODE, mode);
    compose_axes(composer, node, axes);
    compose_port(composer, node, ROLE_IN, in);
    return finish(composer, node, ROLE_OUT, into, composer->compute);
}

Tensor *compose_matmul(const Composer *composer, Tensor *a, Tensor *b, Tensor *into)
{
    Node *node = compose_node(composer, NODE_MATMUL);
    compose_port(composer, node, ROLE_A, a);
    compose_port(composer, node, ROLE_B, b);
    return finish(composer, node, ROLE_C, into, composer->compute);
}

static Tensor *finish_view(const Composer *composer, Node *node, Tensor *x, Tensor *into)
{
    compose_port(composer, node, ROLE_X, x);
    return finish(composer, node, ROLE_Y, into, x->type);
}

Tensor *compose_reshape(const Composer *composer, Tensor *x, const Extent *dims, int rank,
                        Tensor *into)
{
    Node *node = compose_node(composer, NODE_RESHAPE);
    compose_extents(composer, node, OPT_DIM, dims, rank);
    return finish_view(composer, node, x, into);
}

Tensor *compose_transpose(const Composer *composer, Tensor *x, const int *permutation, int rank,
                          Tensor *into)
{
    Node *node = compose_node(composer, NODE_TRANSPOSE);
    int64_t list[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        list[i] = permutation[i];
    compose_integers(composer, node, OPT_PERMUTATION, list, rank);
    return finish_view(composer, node, x, into);
}

Tensor *compose_slice(const Composer *composer, Tensor *x, const Extent *ranges, Tensor *into)
{
    Node *node = compose_node(composer, NODE_SLICE);
    add_option(composer, node, OPT_SLICES, x->rank)->extents =
        ARENA_COPY(composer->check->graph->arena, Extent, ranges, 2 * x->rank);
    return finish_view(composer, node, x, into);
}

Tensor *compose_columns(const Composer *composer, Tensor *x, int64_t start, int64_t end,
                        Tensor *into)
{
    Extent ranges[2 * MAX_RANK], *range = ranges;
    for (int i = 0; i < x->rank; i++) {
        *range++ = extent_of(i == x->rank - 1 ? start : 0);
        *range++ = extent_of(i == x->rank - 1 ? end : -1);
    }
    return compose_slice(composer, x, ranges, into);
}

Tensor *compose_concatenate(const Composer *composer, Tensor *const *parts, int count, int axis,
                            Tensor *into)
{
    Node *node = compose_node(composer, NODE_CONCATENATE);
    compose_integer(composer, node, OPT_AXIS, axis);
    for (int i = 0; i < count; i++)
        compose_port(composer, node, ROLE_INPUT, parts[i]);
    return finish(composer, node, ROLE_Y, into, node->ports[0].tensor->type);
}
