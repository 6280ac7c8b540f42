#include "plan/weighted_graphs.h"

#include "base/file.h"
#include "graph/names.h"

#include <string.h>

GArray *weighted_graphs_take(Arena *arena, const char *const **paths, Diag *diag)
{
    GArray *graphs = arena_array(arena, sizeof(WeightedGraph));
    GPtrArray *rest = arena_list(arena);
    for (const char *const *path = *paths; path && *path; path++) {
        if (!path_has_suffix(*path, ".onnx")) {
            g_ptr_array_add(rest, (void *)*path);
            continue;
        }
        WeightedGraph graph = {file_read(*path, GRAPH_MAX_BYTES, diag), *path};
        if (!graph.bytes)
            return NULL;
        arena_own(arena, graph.bytes, (GDestroyNotify)g_bytes_unref);
        g_array_append_val(graphs, graph);
    }
    g_ptr_array_add(rest, NULL);
    *paths = rest->len > 1 ? (const char *const *)rest->pdata : NULL;
    return graphs;
}

/* NULL unless it reads as the entry's graph. */
static Graph *read_if_same(Arena *arena, const WeightedGraph *file, const Model *entry, Diag *diag)
{
    g_autoptr(GString) log = g_string_new("");
    g_autoptr(GString) plain = g_string_new("");
    ReadOptions options = entry->read_options;
    options.path = file_if_regular(file->path);
    g_autoptr(Graph) graph =
        graph_read_plain(g_bytes_get_data(file->bytes, NULL), g_bytes_get_size(file->bytes),
                         &options, plain, &(Diag){.log = log, .inputs = diag->inputs});
    if (!graph || strcmp(plain->str, entry->graph_text) != 0)
        return NULL;
    return arena_own(arena, g_steal_pointer(&graph), (GDestroyNotify)graph_free);
}

bool weighted_graphs_match(Arena *arena, const GArray *graphs, const Model *entry, Graph **graph,
                           Diag *diag)
{
    int count = 0;
    *graph = NULL;
    for (guint i = 0; i < graphs->len; i++) {
        const WeightedGraph *file = &g_array_index(graphs, WeightedGraph, i);
        Graph *same = read_if_same(arena, file, entry, diag);
        if (!same)
            continue;
        *graph = same;
        count++;
        g_autofree char *stem = file_stem(file->path);
        if (strcmp(stem, entry->graph->name) == 0)
            return true;
    }
    return count < 2 || diag_fail(diag, STATUS_BAD_INPUT,
                                  "%d of the ONNX models have the graph of the entry \"%s\"; call "
                                  "its file by that name",
                                  count, text_shown(arena, entry->graph->name));
}
