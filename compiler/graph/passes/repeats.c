/* Nodes that do what an earlier one did. */
#include "graph/passes/passes.h"

#include <string.h>

#define APPEND(key, value) g_byte_array_append(key, (const guint8 *)&(value), sizeof(value))

/* Equal constants are one input. A result is known by its type and shape. */
static void append_port(GByteArray *key, const Port *port)
{
    const Tensor *tensor = port->tensor;
    bool is_constant = tensor->kind == TENSOR_CONSTANT;
    int fields[] = {(int)port->role, (int)tensor->type, tensor->rank,
                    port->is_output || is_constant ? -1 : tensor->number};
    APPEND(key, fields);
    if (is_constant)
        APPEND(key, tensor->value);
    for (int i = 0; port->is_output && i < tensor->rank; i++)
        APPEND(key, tensor->dims[i]);
}

/* Nodes start zeroed and are filled in member by member, so their padding compares equal. */
void append_operation(GByteArray *key, const Node *node)
{
    Node bare;
    memcpy(&bare, node, sizeof bare);
    if (node->kind == NODE_CONTRACTION)
        bare.contraction.label_extents = NULL; /* the tensors' dims say the same */
    APPEND(key, node->kind);
    APPEND(key, node->compute);
    g_byte_array_append(key, (const guint8 *)&bare + offsetof(Node, pointwise),
                        offsetof(Node, place) - offsetof(Node, pointwise));
}

static GBytes *key_of(const Node *node)
{
    GByteArray *key = g_byte_array_new();
    append_operation(key, node);
    for (int i = 0; i < node->port_count; i++)
        append_port(key, &node->ports[i]);
    return g_byte_array_free_to_bytes(key);
}

/* A custom op may keep state, and relies on its inputs' strides. A ragged or tiled result lacks
 * elements that a reader may want. */
static bool may_merge(const Optimizer *optimizer, const Node *node)
{
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (port->is_output && (port->tensor->ragged_offsets || port->tensor->tiling ||
                                optimizer->readers[port->tensor->number].custom))
            return false;
    return node->kind != NODE_CUSTOM;
}

/* An output still has to be written, so it becomes a copy. */
static void redirect(Optimizer *optimizer, const Node *repeat, const Node *first, Tensor **same)
{
    Composer composer = composer_for(optimizer, repeat);
    for (int i = 0; i < repeat->port_count; i++) {
        Tensor *result = repeat->ports[i].tensor, *earlier = first->ports[i].tensor;
        if (!repeat->ports[i].is_output)
            continue;
        same[result->number] = earlier;
        if (result->is_virtual)
            continue;
        result->producer = NULL;
        compose_reshape(&composer, earlier, earlier->dims, earlier->rank, result);
    }
}

void merge_repeated_nodes(Optimizer *optimizer)
{
    Graph *graph = optimizer->graph;
    g_autofree Tensor **same = g_new0(Tensor *, graph->tensor_count);
    g_autoptr(GHashTable) seen =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    for (int n = 0, count = graph->node_count; n < count; n++) {
        Node *node = graph->nodes[n];
        for (Port *port = node->ports; port < node->ports + node->port_count; port++)
            if (!port->is_output && same[port->tensor->number])
                port->tensor = same[port->tensor->number];
        if (!may_merge(optimizer, node))
            continue;
        g_autoptr(GBytes) key = key_of(node);
        const Node *first = g_hash_table_lookup(seen, key);
        if (first)
            redirect(optimizer, node, first, same);
        else
            g_hash_table_insert(seen, g_steal_pointer(&key), node);
    }
}
