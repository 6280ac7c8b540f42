/* Gives weights the layouts that the kernels read fastest. A product wants the summed axis
 * contiguous, also where it reads its weights through views, a gather or a dequantisation. */
#include "graph/passes/passes.h"

/* How far inside each axis of a tensor should lie. Of equals, the later one is further. */
typedef struct {
    bool is_set;
    int depths[MAX_RANK];
} Wish;

static bool carries_weights(const Port *port)
{
    return !port->is_output && port->role != ROLE_INDICES;
}

/* By tensor number, whether its elements are weights that were at most moved and decoded. */
static bool *find_weights(const Graph *graph)
{
    bool *found = g_new(bool, graph->tensor_count);
    for (int i = 0; i < graph->tensor_count; i++)
        found[i] = is_known(graph->tensors[i]);
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        const NodeKind kind = node->kind;
        bool passes = kind == NODE_TRANSPOSE || kind == NODE_RESHAPE || kind == NODE_GATHER ||
                      kind == NODE_DEQUANTIZE || kind == NODE_POINTWISE;
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
            passes &= !carries_weights(port) || found[port->tensor->number];
        if (passes)
            found[node_tensor(node, kind == NODE_POINTWISE ? ROLE_OUT_0 : ROLE_Y)->number] = true;
    }
    return found;
}

static int64_t elements_after(const Tensor *tensor, int axis)
{
    return extent_product(tensor->dims + axis + 1, tensor->rank - axis - 1).max;
}

/* The depth of an axis of an operand of the node that writes `result`. */
static int depth_of(const Tensor *result, const Wish *wish, const Tensor *operand, int axis)
{
    const Node *node = result->producer;
    int own = axis + result->rank - operand->rank;
    if (node->kind == NODE_GATHER && axis == node->along.axis)
        return -1;
    if (node->kind == NODE_GATHER && axis < node->along.axis)
        own = axis;
    if (node->kind == NODE_TRANSPOSE)
        for (own = 0; node->transpose.permutation[own] != axis;)
            own++;
    if (node->kind == NODE_RESHAPE)
        for (own = 0; elements_after(result, own) > MAX(elements_after(operand, axis), 1);)
            own++;
    return wish->depths[own];
}

static Wish wish_of_product(const Port *port)
{
    const int rank = port->tensor->rank;
    Wish wish = {.is_set = true};
    wish.depths[rank - 2] = port->role == ROLE_B ? 2 : 1;
    wish.depths[rank - 1] = port->role == ROLE_B ? 1 : 2;
    return wish;
}

/* By tensor number. Where readers disagree, the last one's holds. */
static Wish *find_wishes(const Graph *graph)
{
    g_autofree bool *is_weights = find_weights(graph);
    Wish *wishes = g_new0(Wish, graph->tensor_count);
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const Node *node = graph->nodes[n];
        const Tensor *result =
            node_tensor(node, node->kind == NODE_POINTWISE ? ROLE_OUT_0 : ROLE_Y);
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
            Wish *wish = &wishes[port->tensor->number];
            if (!carries_weights(port) || !is_weights[port->tensor->number] || wish->is_set)
                continue;
            if (node->kind == NODE_MATMUL) {
                *wish = wish_of_product(port);
            } else if (result && wishes[result->number].is_set) {
                wish->is_set = true;
                for (int d = 0; d < port->tensor->rank; d++)
                    wish->depths[d] = depth_of(result, &wishes[result->number], port->tensor, d);
            }
        }
    }
    return wishes;
}

static DimOrder wished_order(const Wish *wish, int rank)
{
    DimOrder order = {0};
    for (int axis = 0; axis < rank; axis++) {
        int place = 0;
        for (int other = 0; other < rank; other++)
            place += wish->depths[other] < wish->depths[axis] + (other < axis);
        order.axes[place] = axis;
    }
    return order;
}

/* For what no product reads. A depthwise convolution sums over no channels, and is vectorised
 * across its outputs. */
static DimOrder preferred_order(const Tensor *tensor, const Readers *readers)
{
    NodeKind kind = readers->last->kind;
    if (kind == NODE_GATHER && readers->role == ROLE_X)
        return layout_order(LAYOUT_ROW_MAJOR, tensor->rank);
    if ((kind != NODE_CONV && kind != NODE_CONV_DGRAD) || readers->role != ROLE_W)
        return tensor_order(tensor);
    DimOrder order = layout_order(LAYOUT_CHANNELS_LAST, tensor->rank);
    if (extent_is(tensor->dims[1], 1) && readers->last->conv.groups > 1)
        for (int i = 0; i < tensor->rank; i++)
            order.axes[i] = (i + 1) % tensor->rank;
    return order;
}

void lay_out_weights(Optimizer *optimizer)
{
    Graph *graph = optimizer->graph;
    g_autofree Wish *wishes = find_wishes(graph);
    for (int i = 0; i < graph->tensor_count; i++) {
        Tensor *tensor = graph->tensors[i];
        const Readers *readers = &optimizer->readers[i];
        if (tensor->kind != TENSOR_WEIGHTS || tensor->tiling || readers->custom)
            continue;
        DimOrder order = wishes[i].is_set ? wished_order(&wishes[i], tensor->rank)
                                          : preferred_order(tensor, readers);
        if (tensor_is_packed(tensor, order))
            continue;
        const Recipe *recipe = weights_recipe(graph->arena, tensor);
        tensor_pack(graph, tensor, order);
        weights_adopt(graph, tensor, recipe, &optimizer->held_bytes);
    }
}
