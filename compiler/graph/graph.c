#include "graph/graph.h"

#include "graph/node_table.h"

#include <string.h>

enum { DEFAULT_ALIGNMENT = 16, FIRST_CAPACITY = 4 };

Graph *graph_new(void)
{
    Arena *arena = arena_new();
    Graph *graph = ARENA_NEW(arena, Graph, 1);
    graph->arena = arena;
    graph->name = "";
    return graph;
}

void graph_free(Graph *graph)
{
    if (graph)
        arena_free(graph->arena);
}

/* Capacities are powers of two, so the count alone says when an array is full. */
static void *with_room(Arena *arena, void *array, int count, size_t size)
{
    if (count == 0)
        return arena_alloc(arena, FIRST_CAPACITY, size);
    if (count < FIRST_CAPACITY || (count & (count - 1)))
        return array;
    return memcpy(arena_alloc(arena, 2 * (size_t)count, size), array, (size_t)count * size);
}

Tensor *graph_add_tensor(Graph *graph, const char *name, const Place *place)
{
    Tensor *tensor = ARENA_NEW(graph->arena, Tensor, 1);
    *tensor = (Tensor){.number = graph->tensor_count,
                       .name = name,
                       .alignment = DEFAULT_ALIGNMENT,
                       .ragged_multiplier = 1,
                       .place = place};
    graph->tensors = (Tensor **)with_room(graph->arena, (void *)graph->tensors, graph->tensor_count,
                                          sizeof(Tensor *));
    graph->tensors[graph->tensor_count++] = tensor;
    return tensor;
}

Node *graph_add_node(Graph *graph, NodeKind kind, const Place *place)
{
    Node *node = ARENA_NEW(graph->arena, Node, 1);
    node->number = graph->node_count;
    node->kind = kind;
    node->name = "";
    node->place = place;
    graph->nodes =
        (Node **)with_room(graph->arena, (void *)graph->nodes, graph->node_count, sizeof(Node *));
    graph->nodes[graph->node_count++] = node;
    return node;
}

void node_add_port(Graph *graph, Node *node, Port port)
{
    node->ports = with_room(graph->arena, node->ports, node->port_count, sizeof(Port));
    node->ports[node->port_count++] = port;
}

Option *node_add_option(Graph *graph, Node *node, int key, const Place *place)
{
    node->options = with_room(graph->arena, node->options, node->option_count, sizeof(Option));
    Option *option = &node->options[node->option_count++];
    *option = (Option){.key = (OptionKey)key, .place = place};
    return option;
}

Port *node_port(const Node *node, Role role)
{
    for (int i = 0; i < node->port_count; i++)
        if (node->ports[i].role == role)
            return &node->ports[i];
    return NULL;
}

Tensor *node_tensor(const Node *node, Role role)
{
    const Port *port = node_port(node, role);
    return port ? port->tensor : NULL;
}

Extent *node_extents(Node *node, int *count)
{
    if (node->kind == NODE_CONTRACTION) {
        *count = node->contraction.label_count;
        return (Extent *)node->contraction.label_extents;
    }
    if (node->kind == NODE_SLICE || node->kind == NODE_PAD) {
        *count = node_tensor(node, ROLE_X)->rank;
        return node->slice.start;
    }
    if (node->kind == NODE_SIZE) {
        *count = node->size.count;
        return node->size.sizes;
    }
    *count = node->kind == NODE_SDPA || node->kind == NODE_SDPA_BWD;
    return *count ? &node->sdpa.keys : NULL;
}

static void copy_node(Graph *copy, const Node *from)
{
    Node *node = graph_add_node(copy, from->kind, from->place);
    *node = *from;
    node->port_count = 0;
    for (int i = 0; i < from->port_count; i++) {
        Port port = from->ports[i];
        port.tensor = copy->tensors[port.tensor->number];
        if (port.is_output)
            port.tensor->producer = node;
        node_add_port(copy, node, port);
    }
    if (node->kind == NODE_CONTRACTION)
        node->contraction.label_extents = ARENA_COPY(
            copy->arena, Extent, from->contraction.label_extents, from->contraction.label_count);
}

Graph *graph_copy(const Graph *graph)
{
    Graph *copy = graph_new();
    copy->name = graph->name;
    copy->symbol_count = graph->symbol_count;
    copy->work_symbols = graph->work_symbols;
    memcpy(copy->symbols, graph->symbols, sizeof copy->symbols);
    for (int i = 0; i < graph->tensor_count; i++) {
        const Tensor *from = graph->tensors[i];
        Tensor *tensor = graph_add_tensor(copy, "", NULL);
        *tensor = *from;
        tensor->dims = ARENA_COPY(copy->arena, Extent, from->dims, from->rank);
        tensor->strides = ARENA_COPY(copy->arena, Extent, from->strides, from->rank);
    }
    for (int i = 0; i < copy->tensor_count; i++) {
        Tensor *tensor = copy->tensors[i];
        if (tensor->ragged_offsets)
            tensor->ragged_offsets = copy->tensors[tensor->ragged_offsets->number];
        if (tensor->updates)
            tensor->updates = copy->tensors[tensor->updates->number];
    }
    copy->requirement_count = graph->requirement_count;
    copy->requirements =
        ARENA_COPY(copy->arena, Requirement, graph->requirements, graph->requirement_count);
    for (int i = 0; i < graph->node_count; i++)
        copy_node(copy, graph->nodes[i]);
    return copy;
}
