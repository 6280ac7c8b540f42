#include "plan/replay.h"

#include "graph/passes/optimize.h"
#include "model/state.h"
#include "plan/weighted_graphs.h"

typedef struct {
    Arena *arena;
    WeightFiles *files;
    const GArray *weighted;
    Pieces *made; /* all that the passes give, which may be more than the model stores */
    GArray *built_in;
    Diag *diag;
} Replay;

static bool refuse(const Replay *replay, const char *name, int64_t uid, const char *problem)
{
    g_autofree char *label = host_label(&(HostTensor){.uid = uid, .name = name});
    return diag_fail(replay->diag, STATUS_BAD_INPUT, "%s: %s %s", replay->diag->file, label,
                     problem);
}

/* The files must give values to exactly those inputs that had them before. */
static bool binds_the_same(const Replay *replay, const Graph *graph, const Graph *built)
{
    g_autoptr(GHashTable) bound = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (int t = 0; t < built->tensor_count; t++)
        if (tensor_is_bound(built->tensors[t]))
            g_hash_table_add(bound, &built->tensors[t]->uid);
    for (int t = 0; t < graph->tensor_count; t++) {
        const Tensor *tensor = graph->tensors[t];
        if (tensor_is_bound(tensor) != (bool)g_hash_table_contains(bound, &tensor->uid))
            return refuse(replay, tensor->name, tensor->uid,
                          tensor_is_bound(tensor)
                              ? "is among its weights, but --weights has no key for it"
                              : "is bound at launch; to make it a weight, compile the graph again");
    }
    return true;
}

/* A pass may recognise a pattern by the value of a weight. */
static bool has_same_nodes(const Graph *graph, const Graph *built)
{
    bool same = graph->node_count == built->node_count;
    for (int n = 0; same && n < graph->node_count; n++)
        same = graph->nodes[n]->kind == built->nodes[n]->kind;
    return same;
}

static Graph *graph_of(const Replay *replay, const Model *entry)
{
    Graph *graph;
    if (!weighted_graphs_match(replay->arena, replay->weighted, entry, &graph, replay->diag))
        return NULL;
    if (graph)
        return graph;
    if (replay->weighted->len && !replay->files->files->len) {
        diag_fail(replay->diag, STATUS_BAD_INPUT,
                  "%s: no ONNX model that is given has its graph; they may differ in a value that "
                  "is built in, so compile the new one",
                  replay->diag->file);
        return NULL;
    }
    Diag quiet = {.file = replay->diag->file, .log = arena_text(replay->arena)};
    graph = graph_read(entry->graph_text, strlen(entry->graph_text), &entry->read_options, &quiet);
    if (!graph)
        diag_fail(replay->diag, STATUS_BAD_INPUT, "the model's graph is not valid:\n%s",
                  quiet.log->str);
    return graph ? arena_own(replay->arena, graph, (GDestroyNotify)graph_free) : NULL;
}

static Graph *replay_entry(const Replay *replay, const Model *entry)
{
    Graph *graph = graph_of(replay, entry);
    if (!graph)
        return NULL;
    graph->name = entry->graph->name;
    OptimizeOptions options = {.no_fuse = model_built_with(entry, "--no-fuse")};
    if (!graph_bind_weights(graph, replay->files, replay->built_in, replay->diag) ||
        !binds_the_same(replay, graph, entry->graph) ||
        !graph_optimize(graph, &options, replay->diag))
        return NULL;
    for (int t = 0; t < graph->tensor_count; t++)
        if (graph->tensors[t]->kind == TENSOR_WEIGHTS)
            pieces_add(replay->made, graph->tensors[t]);
    return graph;
}

static bool add_values(const Replay *replay, const GPtrArray *graphs)
{
    const States *states = states_gather(replay->arena, graphs, replay->diag);
    for (guint s = 0; states && s < states->list->len; s++) {
        const SharedState *state = states->list->pdata[s];
        /* Zeros also serve a model that has room for an initial value. */
        if (state_starts_as_zeros(state))
            pieces_add_value(replay->made, state_zeros(state));
        if (state->tensor->recipe)
            pieces_add(replay->made, state->tensor);
    }
    for (guint i = 0; i < replay->built_in->len; i++)
        pieces_add_value(replay->made, g_array_index(replay->built_in, BuiltInValue, i));
    return states != NULL;
}

static bool take_pieces(const Replay *replay, const ModelFile *records, Pieces *pieces)
{
    for (uint64_t i = 0; i < records->count[TABLE_PIECES]; i++) {
        const FilePiece *wanted = &records->pieces[i];
        const WeightPiece *made = pieces_find(replay->made, wanted);
        g_autofree char *name = name_label(records->text + wanted->name);
        if (!made || made->record.place.size != wanted->place.size)
            return diag_fail(replay->diag, STATUS_BAD_INPUT,
                             wanted->place.size
                                 ? "%s: these weights do not give %s as it was folded; compile the "
                                   "graph again"
                                 : "%s: the value of %s is built into it, and these weights change "
                                   "that; compile the graph again",
                             replay->diag->file, name);
        pieces_add_copy(pieces, made);
    }
    return true;
}

bool replay_weights(const Model *model, WeightFiles *files, const GArray *weighted, Pieces *pieces,
                    Diag *diag)
{
    const ModelFile *records = model->records;
    if (!model->graph_text)
        return diag_fail(
            diag, STATUS_BAD_INPUT,
            "%s was built with --strip, so it has no graph to make weights by; use the "
            "same model built without --strip, whose weights fit both",
            diag->file);
    if (!records->count[TABLE_PIECES])
        return diag_fail(diag, STATUS_BAD_INPUT, "%s %s", diag->file,
                         records->weight_bytes
                             ? "is too old to take other weights; compile it again"
                             : "has no weights");
    Arena *arena = pieces->arena;
    Replay replay = {
        arena, files, weighted, pieces_new(arena), arena_array(arena, sizeof(BuiltInValue)), diag};
    GPtrArray *graphs = arena_list(arena);
    bool same_nodes = true;
    for (const Model *entry = model; entry; entry = entry->next) {
        Graph *graph = replay_entry(&replay, entry);
        if (!graph)
            return false;
        same_nodes &= has_same_nodes(graph, entry->graph);
        g_ptr_array_add(graphs, graph);
    }
    return add_values(&replay, graphs) && take_pieces(&replay, records, pieces) &&
           (same_nodes || diag_fail(diag, STATUS_BAD_INPUT,
                                    "%s: these weights, or this release of hgc, fold its graph in "
                                    "another way; compile the graph again",
                                    diag->file));
}
