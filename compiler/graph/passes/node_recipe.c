/* Recipes that run a node in the reference. */
#include "base/memory.h"
#include "graph/passes/passes.h"
#include "reference/evaluate.h"

/* A copy of the node, whose tensors outlast the changes that passes make to the graph's. */
typedef struct {
    Recipe recipe;
    Node node;
    const Recipe **operands; /* by port; NULL for a constant or a result */
    /* By port and axis: the result's axis that it runs along, or -1 if all of it is needed. */
    int (*follows)[MAX_RANK];
} NodeRecipe;

static const Tensor *result_of(const Node *node)
{
    const Port *port = node->ports;
    while (!port->is_output)
        port++;
    return port->tensor;
}

static const Recipe *recipe_of_constant(Arena *arena, const Tensor *tensor)
{
    HostTensor host = host_describe(tensor, NULL);
    host.data = ARENA_NEW(arena, uint64_t, 1);
    if (type_is_integer64(tensor->type))
        host_set_integer(&host, 0, tensor->value.integer);
    else
        host_set(&host, 0, tensor->value.real);
    Hash key = hash_of(weights_input_key("", 0, tensor->type), host.data, sizeof(uint64_t));
    Recipe *recipe = recipe_of_memory(arena, key, 8 * type_host_bytes(tensor->type), host.dims,
                                      host.rank, &(Strided){.data = host.data});
    recipe->source = 0;
    return recipe;
}

static NodeRecipe *copy_node(Arena *arena, const Node *node)
{
    NodeRecipe *own = ARENA_NEW(arena, NodeRecipe, 1);
    memcpy(&own->node, node, sizeof *node);
    own->node.ports = ARENA_COPY(arena, Port, node->ports, node->port_count);
    own->operands = ARENA_NEW(arena, const Recipe *, node->port_count);
    own->follows = arena_alloc(arena, (size_t)node->port_count, sizeof *own->follows);
    for (int p = 0; p < node->port_count; p++) {
        Port *port = &own->node.ports[p];
        port->tensor = ARENA_COPY(arena, Tensor, port->tensor, 1);
        if (!port->is_output && port->tensor->kind == TENSOR_WEIGHTS)
            own->operands[p] = weights_recipe(arena, port->tensor);
    }
    return own;
}

/* The common part of the recipe of the result at port number `result`. */
static Recipe describe_result(Arena *arena, const NodeRecipe *own, int result)
{
    const Node *node = &own->node;
    g_autoptr(GByteArray) text = g_byte_array_new();
    append_operation(text, node);
    /* Keys are stored, and should not change when some other node gets more attributes. */
    while (text->len && !text->data[text->len - 1])
        g_byte_array_set_size(text, text->len - 1);
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        int fields[] = {(int)port->role, (int)port->tensor->type, port == &node->ports[result]};
        g_byte_array_append(text, (const guint8 *)fields, sizeof fields);
    }
    HostTensor host = host_describe(node->ports[result].tensor, NULL);
    Hash key = hash_of((Hash){0}, host.dims, sizeof(int64_t) * (size_t)host.rank);
    Recipe recipe = recipe_start(hash_of(key, text->data, text->len), type_host_bytes(host.type),
                                 host.dims, host.rank);
    for (int p = 0; p < node->port_count; p++)
        if (!node->ports[p].is_output)
            recipe_add_operand(&recipe, own->operands[p]
                                            ? own->operands[p]
                                            : recipe_of_constant(arena, node->ports[p].tensor));
    return recipe;
}

/* Runs the node on one box of each port's tensor. Returns the results as evaluate_graph does, by
 * port. */
static GPtrArray *evaluate_boxes(const NodeRecipe *own, const Box *boxes, Diag *diag)
{
    g_autoptr(Graph) graph = graph_new();
    g_autoptr(TensorSet) set = tensor_set_new();
    Node *node = graph_add_node(graph, own->node.kind, own->node.place);
    *node = own->node;
    node->number = node->port_count = 0;
    for (int p = 0; p < own->node.port_count; p++) {
        Port port = own->node.ports[p];
        Tensor *tensor = graph_add_tensor(graph, "", NULL);
        *tensor = *port.tensor;
        tensor->number = p;
        tensor->is_virtual = false;
        tensor->producer = port.is_output ? node : NULL;
        tensor->dims = ARENA_NEW(graph->arena, Extent, tensor->rank);
        for (int d = 0; d < tensor->rank; d++)
            tensor->dims[d] = extent_of(boxes[p].count[d]);
        if (own->operands[p]) {
            /* A tensor that a pass made has no uid yet. */
            while (tensor_set_find(set, tensor->uid))
                tensor->uid = tensor->uid == INT64_MAX ? 0 : tensor->uid + 1;
            tensor->kind = TENSOR_DEVICE;
            HostTensor host = host_describe(tensor, NULL);
            host.data = arena_own(set->arena, recipe_load(own->operands[p], &boxes[p]), g_free);
            tensor_set_add(set, &host);
        }
        port.tensor = tensor;
        node_add_port(graph, node, port);
    }
    return evaluate_graph(graph, set, NULL, diag);
}

static Box whole_tensor(const Tensor *tensor)
{
    Box box = {0};
    for (int d = 0; d < tensor->rank; d++)
        box.count[d] = tensor->dims[d].max;
    return box;
}

/* For g_free, in row-major order. */
static void *encoded(const Array *values, DataType type)
{
    HostTensor host = {.type = type};
    host.data = g_malloc_n((size_t)values->count + 1, (size_t)type_host_bytes(type));
    array_store(values, &host);
    return host.data;
}

bool node_evaluate(Arena *arena, const Node *node, const Recipe **results, Diag *diag)
{
    const NodeRecipe *own = copy_node(arena, node);
    g_autofree Box *boxes = g_new(Box, node->port_count);
    for (int p = 0; p < node->port_count; p++)
        boxes[p] = whole_tensor(node->ports[p].tensor);
    g_autoptr(GPtrArray) arrays = evaluate_boxes(own, boxes, diag);
    for (int p = 0; arrays && p < node->port_count; p++) {
        if (!node->ports[p].is_output)
            continue;
        Recipe like = describe_result(arena, own, p);
        void *values = encoded(arrays->pdata[p], node->ports[p].tensor->type);
        Strided from = strided_row_major(arena_own(arena, values, g_free), like.dims, like.rank);
        Recipe *held =
            recipe_of_memory(arena, like.key, 8 * like.bytes, like.dims, like.rank, &from);
        recipe_take_identity(held, &like);
        results[p] = held;
    }
    return arrays != NULL;
}

static Box port_box(const NodeRecipe *own, int port, const Box *result)
{
    const Tensor *tensor = own->node.ports[port].tensor;
    Box box = whole_tensor(tensor);
    for (int d = 0; d < tensor->rank; d++) {
        int axis = own->follows[port][d];
        if (axis >= 0) {
            box.start[d] = result->start[axis];
            box.count[d] = result->count[axis];
        }
    }
    return box;
}

static int64_t node_needs(const Recipe *recipe, const Box *box)
{
    const NodeRecipe *own = (const NodeRecipe *)recipe;
    int64_t elements = 0;
    for (int p = 0; p < own->node.port_count; p++) {
        Box part = port_box(own, p, box);
        elements = saturating_add(elements, box_elements(&part, own->node.ports[p].tensor->rank));
    }
    return elements;
}

/* These kinds of node have no input that the reference could refuse, so only memory can fail. */
static void read_node(const Recipe *recipe, const Box *box, const Strided *to)
{
    const NodeRecipe *own = (const NodeRecipe *)recipe;
    g_autofree Box *boxes = g_new(Box, own->node.port_count);
    int result = 0;
    for (int p = 0; p < own->node.port_count; p++) {
        boxes[p] = port_box(own, p, box);
        result = own->node.ports[p].is_output ? p : result;
    }
    g_autoptr(GString) log = g_string_new("");
    g_autoptr(GPtrArray) arrays = evaluate_boxes(own, boxes, &(Diag){.log = log});
    if (!arrays)
        memory_give_up();
    g_autofree void *values = encoded(arrays->pdata[result], own->node.ports[result].tensor->type);
    Strided from = strided_row_major(values, box->count, recipe->rank);
    strided_copy(to, &from, box->count, recipe->rank, recipe->bytes);
}

static bool is_summed(const Node *node, const Port *port, int axis)
{
    if (node->kind == NODE_MATMUL)
        return !port->is_output && axis == port->tensor->rank - (port->role == ROLE_A ? 1 : 2);
    return node->kind == NODE_REDUCTION && !port->is_output && node->reduction.axes >> axis & 1;
}

/* Tensors line up from their last axes. False if some axis is neither the result's, nor broadcast,
 * nor summed. */
static bool match_axes(NodeRecipe *own)
{
    const Node *node = &own->node;
    const Tensor *result = result_of(node);
    for (int p = 0; p < node->port_count; p++) {
        const Tensor *tensor = node->ports[p].tensor;
        if (node->kind == NODE_REDUCTION && tensor->rank != result->rank)
            return false;
        for (int d = 0; d < tensor->rank; d++) {
            int axis = d + result->rank - tensor->rank;
            bool whole = is_summed(node, &node->ports[p], d) || extent_is(tensor->dims[d], 1);
            if (!whole && (axis < 0 || !extent_equal(tensor->dims[d], result->dims[axis])))
                return false;
            own->follows[p][d] = whole ? -1 : axis;
        }
    }
    return true;
}

static const Recipe *cut_into_boxes(Arena *arena, NodeRecipe *own)
{
    int result = 0;
    while (!own->node.ports[result].is_output)
        result++;
    own->recipe = describe_result(arena, own, result);
    own->recipe.needs = node_needs;
    own->recipe.read = read_node;
    Box least = {0};
    for (int d = 0; d < own->recipe.rank; d++)
        least.count[d] = 1;
    if (!match_axes(own) || node_needs(&own->recipe, &least) > RECIPE_ELEMENTS)
        return NULL;
    int64_t most = 0;
    for (int p = 0; p < own->node.port_count; p++) {
        int64_t count = tensor_elements(own->node.ports[p].tensor).max;
        int axis = own->operands[p] ? own->follows[p][own->operands[p]->outer] : -1;
        if (axis >= 0 && count > most) {
            most = count;
            own->recipe.outer = axis;
        }
    }
    return &own->recipe;
}

/* A view's input in the type of its result. A reshape that changes no dim converts it as the view
 * would. */
static const Recipe *moved_operand(Arena *arena, const Node *view, const Port *input)
{
    Tensor *x = input->tensor, y = *x;
    y.type = result_of(view)->type;
    y.kind = TENSOR_DEVICE;
    if (x->type == y.type)
        return x->kind == TENSOR_WEIGHTS ? weights_recipe(arena, x) : recipe_of_constant(arena, x);
    Port ports[] = {{.role = ROLE_X, .tensor = x}, {ROLE_Y, true, .tensor = &y}};
    Node reshape;
    memset(&reshape, 0, sizeof reshape);
    reshape.kind = NODE_RESHAPE;
    reshape.name = view->name;
    reshape.compute = view->compute;
    reshape.port_count = G_N_ELEMENTS(ports);
    reshape.ports = ports;
    return cut_into_boxes(arena, copy_node(arena, &reshape));
}

static const Recipe *view_recipe(Arena *arena, const Node *node)
{
    const Recipe **inputs = ARENA_NEW(arena, const Recipe *, node->port_count);
    int count = 0;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (!port->is_output)
            inputs[count++] = moved_operand(arena, node, port);
    HostTensor y = host_describe(result_of(node), NULL);
    if (node->kind == NODE_CONCATENATE)
        return recipe_concatenate(arena, inputs, count, node->along.axis);
    if (node->kind == NODE_TRANSPOSE)
        return recipe_transpose(arena, inputs[0], node->transpose.permutation);
    if (node->kind == NODE_RESHAPE)
        return recipe_reshape(arena, inputs[0], y.dims, y.rank);
    int64_t start[MAX_RANK];
    for (int d = 0; d < y.rank; d++)
        start[d] = node->slice.start[d].factor;
    return recipe_slice(arena, inputs[0], y.dims, start, node->slice.step);
}

const Recipe *node_recipe(Arena *arena, const Node *node)
{
    NodeKind kind = node->kind;
    if (kind == NODE_TRANSPOSE || kind == NODE_RESHAPE || kind == NODE_SLICE ||
        kind == NODE_CONCATENATE)
        return view_recipe(arena, node);
    /* An element's index is not its place in a box. */
    if (kind == NODE_POINTWISE ? node->pointwise.mode == PW_GEN_INDEX
                               : kind != NODE_MATMUL && kind != NODE_REDUCTION)
        return NULL;
    return cut_into_boxes(arena, copy_node(arena, node));
}
