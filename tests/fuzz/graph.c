/* Any text gives either diagnostics or a graph that keeps the promises of graph/graph.h. */
#include "check/check.h"
#include "graph/layout.h"
#include "optimize/optimize.h"
#include "read/read.h"

#include <stdlib.h>
#include <string.h>

static void require(bool holds)
{
    if (!holds)
        abort();
}

static void require_checked(const Graph *graph)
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new("");
    Diag diag = {.file = "graph.json", .log = text};
    g_autoptr(Graph) graph = graph_read((const char *)data, size, NULL, &diag);
    require(!graph == (diag.errors > 0));
    if (graph) {
        require_checked(graph);
        graph_describe(graph, text);
        require(graph_optimize(graph, &(OptimizeOptions){0}, &diag));
        require_checked(graph);
    }
    require(g_utf8_validate_len(text->str, text->len, NULL) && !strpbrk(text->str, "\033\r\b"));
    return 0;
}
