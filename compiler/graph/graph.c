#include "graph/graph.h"

void graph_free(Graph *graph)
{
    if (graph)
        arena_free(graph->arena);
}

Tensor *node_tensor(const Node *node, Role role)
{
    for (int i = 0; i < node->port_count; i++)
        if (node->ports[i].role == role)
            return node->ports[i].tensor;
    return NULL;
}
