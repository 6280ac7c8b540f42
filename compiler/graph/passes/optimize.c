#include "graph/passes/optimize.h"

#include "graph/passes/passes.h"

/* Marks what the outputs need. New nodes are not in order yet, so it follows the producers. */
static void mark_needed(const Graph *graph, bool *needed)
{
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    for (int i = 0; i < graph->tensor_count; i++)
        if (tensor_is_output(graph->tensors[i]))
            g_ptr_array_add(waiting, graph->tensors[i]->producer);
    while (waiting->len) {
        const Node *node = g_ptr_array_remove_index(waiting, waiting->len - 1);
        if (needed[node->number])
            continue;
        needed[node->number] = true;
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
            if (!port->is_output && port->tensor->producer)
                g_ptr_array_add(waiting, port->tensor->producer);
    }
}

static void drop_unneeded(Graph *graph)
{
    g_autofree bool *needed = g_new0(bool, graph->node_count);
    g_autofree bool *used = g_new0(bool, graph->tensor_count);
    mark_needed(graph, needed);
    int nodes = 0, tensors = 0;
    for (int i = 0; i < graph->node_count; i++) {
        Node *node = graph->nodes[i];
        if (!needed[i])
            continue;
        for (int p = 0; p < node->port_count; p++)
            used[node->ports[p].tensor->number] = true;
        node->number = nodes;
        graph->nodes[nodes++] = node;
    }
    for (int i = 0; i < graph->tensor_count; i++) {
        Tensor *tensor = graph->tensors[i];
        if (!used[i] && !tensor_is_bound(tensor))
            continue;
        tensor->number = tensors;
        graph->tensors[tensors++] = tensor;
    }
    graph->node_count = nodes;
    graph->tensor_count = tensors;
}

void sweep(Optimizer *optimizer)
{
    Graph *graph = optimizer->graph;
    drop_unneeded(graph);
    check_graph(&optimizer->check);
    g_free(optimizer->readers);
    optimizer->readers = g_new0(Readers, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
            Readers *readers = &optimizer->readers[port->tensor->number];
            if (!port->is_output)
                *readers = (Readers){readers->count + 1, node, port->role,
                                     readers->pointwise || node->kind == NODE_POINTWISE,
                                     readers->custom || node->kind == NODE_CUSTOM};
        }
    }
}

const Node *only_reader(const Optimizer *optimizer, const Tensor *tensor)
{
    const Readers *readers = &optimizer->readers[tensor->number];
    return tensor->is_virtual && readers->count == 1 ? readers->last : NULL;
}

Tensor *bias_added(const Node *node, const Tensor *tensor, int axis)
{
    if (!node || node->kind != NODE_POINTWISE || node->pointwise.mode != PW_ADD)
        return NULL;
    Tensor *bias =
        node_tensor(node, node_tensor(node, ROLE_IN_0) == tensor ? ROLE_IN_1 : ROLE_IN_0);
    const Tensor *sum = node_tensor(node, ROLE_OUT_0);
    int own_axis = axis - (tensor->rank - bias->rank);
    bool fits = bias->kind == TENSOR_WEIGHTS && sum->rank == tensor->rank && own_axis >= 0 &&
                extent_equal(tensor_elements(sum), tensor_elements(tensor)) &&
                extent_equal(bias->dims[own_axis], tensor->dims[axis]) &&
                extent_equal(tensor_elements(bias), tensor->dims[axis]);
    return fits ? bias : NULL;
}

/* New tensors avoid the uids of dropped ones too, which a caller may still know. */
static void assign_new_uids(Graph *graph, Tensor *const *original, int original_count)
{
    g_autoptr(GHashTable) is_original = g_hash_table_new(NULL, NULL);
    int64_t limit = original_count + graph->tensor_count, next = 0;
    g_autofree bool *taken = g_new0(bool, limit);
    for (int i = 0; i < original_count; i++) {
        g_hash_table_add(is_original, original[i]);
        if (original[i]->uid >= 0 && original[i]->uid < limit)
            taken[original[i]->uid] = true;
    }
    for (int i = 0; i < graph->tensor_count; i++) {
        if (g_hash_table_contains(is_original, graph->tensors[i]))
            continue;
        while (taken[next])
            next++;
        graph->tensors[i]->uid = next++;
    }
}

static bool has_weights(const Graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i]->kind == TENSOR_WEIGHTS)
            return true;
    return false;
}

bool graph_optimize(Graph *graph, const OptimizeOptions *options, Diag *diag)
{
    static const struct {
        void (*run)(Optimizer *optimizer);
        bool needs_weights, fuses;
    } passes[] = {
        {recognise_norms, false, true},     {recognise_gelus, false, true},
        {drop_repeated_heads, false, true}, {merge_repeated_nodes, false, false},
        {fold_constant_nodes, true, false}, {fold_batch_norms, true, true},
        {narrow_to_slices, true, true},     {merge_products, true, true},
        {lay_out_weights, true, false},
    };
    int errors = diag->errors, count = graph->tensor_count;
    /* A recipe's key has the tensor's name, which a pass or --strip may change. */
    for (int i = 0; i < count; i++)
        if (graph->tensors[i]->kind == TENSOR_WEIGHTS)
            graph->tensors[i]->recipe = weights_recipe(graph->arena, graph->tensors[i]);
    g_autofree Tensor **original =
        (Tensor **)g_memdup2((void *)graph->tensors, count * sizeof(Tensor *));
    Optimizer optimizer = {.graph = graph, .check = {.graph = graph, .diag = diag}};
    sweep(&optimizer);
    for (size_t i = 0; i < G_N_ELEMENTS(passes) && diag->errors == errors; i++) {
        if ((passes[i].needs_weights && !has_weights(graph)) ||
            (passes[i].fuses && options->no_fuse))
            continue;
        passes[i].run(&optimizer);
        sweep(&optimizer);
    }
    g_free(optimizer.readers);
    assign_new_uids(graph, original, count);
    return diag->errors == errors;
}
