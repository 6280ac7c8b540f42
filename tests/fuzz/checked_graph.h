/* The promises of graph/graph.h, for the fuzzers of its readers. */
#ifndef HGC_TESTS_FUZZ_CHECKED_GRAPH_H
#define HGC_TESTS_FUZZ_CHECKED_GRAPH_H

#include "graph/layout.h"

#include <stdlib.h>

static inline void require(bool holds)
{
    if (!holds)
        abort();
}

static inline void require_checked(const Graph *graph)
{
    g_autoptr(GHashTable) uids = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (int i = 0; i < graph->tensor_count; i++) {
        Tensor *tensor = graph->tensors[i];
        require(tensor->number == i && tensor->state == CHECKED && tensor->type && tensor->rank);
        require(tensor->producer || !tensor->is_virtual);
        require(g_hash_table_add(uids, &tensor->uid) && g_utf8_validate(tensor->name, -1, NULL));
        require(tensor_elements(tensor).max <= MAX_TENSOR_SIZE);
        for (int axis = 0; axis < tensor->rank; axis++)
            require(tensor->dims[axis].factor > 0 && tensor->strides[axis].factor > 0);
    }
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        require(node->number == i && node->state == CHECKED && node->compute && *node->name);
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
            const Node *writer = port->tensor->producer;
            require(port->is_output ? writer == node : !writer || writer->number < i);
        }
    }
}

#endif
