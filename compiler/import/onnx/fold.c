/* Evaluates nodes while the model is read, as shapes and conditions may depend on them. Large
 * constants are left to the graph passes, which weigh what folding them would cost. */
#include "graph/passes/passes.h"
#include "import/onnx/build.h"
#include "tensors/layout.h"

/* In elements of one tensor: what is evaluated at once, and what only if it is needed. */
enum { SMALL = 4096, LARGEST_ON_DEMAND = 1 << 20 };

static bool tensors_are_within(const Node *node, int64_t most)
{
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (tensor_elements(port->tensor).max > most)
            return false;
    return true;
}

static bool inputs_are_known(const Node *node)
{
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (!port->is_output && port->tensor->kind == TENSOR_DEVICE)
            return false;
    return true;
}

/* A constant keeps `data` too, for the Value that it belongs to. */
static void make_known(const Call *c, Tensor *tensor, const Recipe *recipe)
{
    tensor_pack(c->importer->graph, tensor, layout_order(LAYOUT_ROW_MAJOR, tensor->rank));
    HostTensor host = host_describe(tensor, NULL);
    const Box whole = recipe_whole(recipe);
    g_autofree void *codes = host.data = recipe_load(recipe, &whole);
    void *packed = arena_alloc(c->arena, (size_t)layout_bytes(&host), 1);
    layout_scatter(&host, packed);
    tensor->data = packed;
    tensor->kind = host_count(&host) == 1 ? TENSOR_CONSTANT : TENSOR_WEIGHTS;
    tensor->value = (Number){host_get(&host, 0), host_get_integer(&host, 0)};
    tensor->layout = LAYOUT_UNSET;
    tensor->is_virtual = false;
    tensor->producer = NULL;
    tensor->magnitude = 0;
}

static bool evaluate_node(const Call *c, const Node *node)
{
    Diag *diag = c->importer->diag;
    const int errors = diag->errors;
    g_autoptr(Arena) scratch = arena_new();
    const Recipe **results = ARENA_NEW(scratch, const Recipe *, node->port_count);
    if (!node_evaluate(scratch, node, results, diag))
        return false;
    for (int i = 0; i < node->port_count; i++)
        if (node->ports[i].is_output)
            make_known(c, node->ports[i].tensor, results[i]);
    return diag->errors == errors;
}

static void fold_node(const Call *c, const Node *node)
{
    int64_t largest = 0;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        largest = MAX(largest, tensor_elements(port->tensor).max);
    /* A product takes longer than its tensors are large. */
    const bool is_product = node->kind == NODE_MATMUL || node->kind == NODE_CONTRACTION ||
                            node->kind == NODE_CONV || node->kind == NODE_CONV_DGRAD ||
                            node->kind == NODE_SDPA || node->kind == NODE_RESAMPLE;
    spend(c, 2000 + largest * (is_product ? largest / 8 + 8 : 8));
    if (!evaluate_node(c, node))
        abandon(c);
}

static bool is_variable(const Call *c, const Node *node)
{
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (g_hash_table_contains(c->importer->variable, port->tensor) ||
            !extent_is_fixed(tensor_elements(port->tensor)))
            return true;
    int count;
    const Extent *extents = node_extents((Node *)node, &count);
    for (int i = 0; i < count; i++)
        if (!extent_is_fixed(extents[i]))
            return true;
    return false;
}

void fold_new_nodes(const Call *c, int first)
{
    const Graph *graph = c->importer->graph;
    for (int n = first; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        if (node->is_expanded)
            continue;
        if (is_variable(c, node)) {
            for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
                if (port->is_output)
                    g_hash_table_add(c->importer->variable, port->tensor);
        } else if (node->kind != NODE_DEQUANTIZE && inputs_are_known(node) &&
                   tensors_are_within(node, SMALL)) {
            fold_node(c, node);
        }
    }
}

static Node *awaited_producer(const Node *node)
{
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (!port->is_output && port->tensor->producer)
            return port->tensor->producer;
    return NULL;
}

void fold_on_demand(const Call *c, Tensor *tensor)
{
    if (!tensor->producer || g_hash_table_contains(c->importer->variable, tensor))
        return;
    GPtrArray *path = arena_list(c->arena);
    g_ptr_array_add(path, tensor->producer);
    while (path->len) {
        const Node *node = path->pdata[path->len - 1];
        spend(c, node->port_count * (int64_t)sizeof(Port));
        if (!tensors_are_within(node, LARGEST_ON_DEMAND))
            return;
        Node *awaited = awaited_producer(node);
        if (awaited) {
            g_ptr_array_add(path, awaited);
        } else {
            fold_node(c, node);
            g_ptr_array_remove_index(path, path->len - 1);
        }
    }
}
