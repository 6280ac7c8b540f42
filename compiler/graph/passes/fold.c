/* Nodes whose inputs are all known are evaluated at build time, by the reference, which rounds each
 * tensor as a kernel does. `hgc verify` runs them as kernels to check that. An index out of range
 * is an error. */
#include "graph/passes/passes.h"
#include "tensors/layout.h"

/* A result that is read twice is worked out twice, so a long chain of recipes could take
 * exponential time. */
enum { MOST_STEPS = 32 };
/* What a node that cannot be cut into boxes may read and write. The reference holds it in doubles.
 */
enum { MOST_ELEMENTS_AT_ONCE = 16 << 20 };

/* Gives a view the strides that it has in the memory of its source, so that it needs no copy. */
static void follow_memory(Graph *graph, Tensor *tensor, const Recipe *recipe)
{
    const Strided *memory = recipe_memory(recipe);
    HostTensor layout = host_describe(tensor, NULL);
    if (!memory || type_info[tensor->type].bits < 8)
        return;
    memcpy(layout.strides, memory->strides, sizeof layout.strides);
    if (layout_may_overlap(&layout))
        return;
    tensor->strides = ARENA_NEW(graph->arena, Extent, tensor->rank);
    for (int d = 0; d < tensor->rank; d++)
        tensor->strides[d] = extent_of(layout.strides[d]);
}

static void fold_at_once(Optimizer *optimizer, const Node *node)
{
    int64_t elements = 0, bytes = 0;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        int64_t count = tensor_elements(port->tensor).max;
        elements = saturating_add(elements, count);
        if (elements > MOST_ELEMENTS_AT_ONCE)
            return;
        bytes += port->is_output ? count * type_host_bytes(port->tensor->type) : 0;
    }
    g_autofree const Recipe **results = g_new0(const Recipe *, node->port_count);
    if (optimizer->held_bytes + bytes > 2 * MOST_HELD_BYTES ||
        !node_evaluate(optimizer->graph->arena, node, results, optimizer->check.diag))
        return;
    optimizer->held_bytes += bytes;
    for (int i = 0; i < node->port_count; i++)
        if (node->ports[i].is_output)
            weights_adopt(optimizer->graph, node->ports[i].tensor, results[i],
                          &optimizer->held_bytes);
}

/* A slice of fixed size may still start at a place that is chosen at launch. */
static bool depends_on_symbols(const Node *node)
{
    int count;
    const Extent *extents = node_extents((Node *)node, &count);
    for (int i = 0; i < count; i++)
        if (!extent_is_fixed(extents[i]))
            return true;
    return false;
}

Tensor *fold(Optimizer *optimizer, Tensor *tensor)
{
    const Node *node = tensor->producer;
    if (!node || node->state != CHECKED || depends_on_symbols(node))
        return tensor;
    for (int i = 0; i < node->port_count; i++)
        if (!node->ports[i].is_output && !is_known(node->ports[i].tensor))
            return tensor;
    const Recipe *recipe = node_recipe(optimizer->graph->arena, node);
    if (!recipe || recipe->steps > MOST_STEPS) {
        fold_at_once(optimizer, node);
        return tensor;
    }
    follow_memory(optimizer->graph, tensor, recipe);
    weights_adopt(optimizer->graph, tensor, recipe, &optimizer->held_bytes);
    return tensor;
}

/* Folding must not make the file much larger, as it would after a broadcast or a dequantisation,
 * or where the input has other readers and stays. */
static bool worth_folding(const Optimizer *optimizer, const Node *node)
{
    int64_t growth = 0, most_growth = SMALL_BYTES;
    bool reads_weights = false;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        const Tensor *tensor = port->tensor;
        const Readers *readers = &optimizer->readers[tensor->number];
        Extent elements = tensor_elements(tensor);
        int64_t bytes = type_bytes(tensor->type, elements.max);
        if (port->is_output ? !tensor->is_virtual || !extent_is_fixed(elements) || readers->custom
                            : !is_known(tensor))
            return false;
        /* Quantised codes keep their width even if they are few, as kernels depend on it. */
        if (port->is_output && readers->last && readers->last->kind == NODE_DEQUANTIZE)
            most_growth = 0;
        reads_weights |= tensor->kind == TENSOR_WEIGHTS;
        growth = saturating_add(growth, port->is_output ? bytes : readers->count == 1 ? -bytes : 0);
    }
    return reads_weights && node->kind != NODE_CUSTOM && node->kind != NODE_DEQUANTIZE &&
           growth <= most_growth;
}

void fold_constant_nodes(Optimizer *optimizer)
{
    for (int n = 0; n < optimizer->graph->node_count; n++) {
        const Node *node = optimizer->graph->nodes[n];
        if (!worth_folding(optimizer, node))
            continue;
        for (int i = 0; i < node->port_count; i++) {
            if (node->ports[i].is_output) {
                fold(optimizer, node->ports[i].tensor);
                break;
            }
        }
    }
}
