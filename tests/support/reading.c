#include "support/reading.h"

#include "graph/node_table.h"

#include <string.h>

Reading read_bytes(const char *text, size_t size, const ReadOptions *options)
{
    static Arena *kept;
    kept = kept ? kept : arena_new();
    Diag diag = {.file = "g.json", .log = arena_text(kept)};
    Graph *graph = graph_read(text, size, options, &diag);
    if (graph)
        arena_own(kept, graph->arena, (GDestroyNotify)arena_free);
    cr_assert_eq(!graph, diag.errors > 0, "%s", diag.log->str);
    return (Reading){graph, diag.log->str, diag.errors, diag.warnings, diag.status};
}

Reading read_json(const char *json)
{
    return read_bytes(json, strlen(json), NULL);
}

Graph *read_clean(const char *json)
{
    Reading reading = read_json(json);
    cr_assert_str_empty(reading.messages, "%s\n%.2000s", reading.messages, json);
    return reading.graph;
}

void assert_refused(const char *json, const char *message)
{
    Reading reading = read_json(json);
    cr_expect(reading.errors == 1 && strstr(reading.messages, message),
              "expected one error with \"%s\", but got:\n%s%.600s", message, reading.messages,
              json);
}

const char *graph_of(const char *tensors, const char *nodes)
{
    return textf("{\"io_data_type\": \"half\", \"tensors\": [%s],\n\"nodes\": [%s]}", tensors,
                 nodes);
}

Tensor *tensor_named(const Graph *graph, const char *name)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (!strcmp(graph->tensors[i]->name, name))
            return graph->tensors[i];
    cr_assert_fail("no tensor is called %s", name);
    return NULL;
}

const char *tensor_text(const Graph *graph, const char *name)
{
    const Tensor *tensor = tensor_named(graph, name);
    return textf("%s %s %s", type_info[tensor->type].json,
                 extents_text(graph, tensor->dims, tensor->rank),
                 extents_text(graph, tensor->strides, tensor->rank));
}

const char *node_types(const Graph *graph)
{
    GString *text = arena_text(graph->arena);
    for (int i = 0; i < graph->node_count; i++)
        g_string_append_printf(text, "%s%s", i ? " " : "", node_type_name(graph->nodes[i]));
    return text->str;
}
