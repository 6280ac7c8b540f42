#include "model/state.h"

#include "graph/names.h"

static bool has_initial_value(const Tensor *tensor)
{
    return tensor->data || tensor->recipe;
}

static const char *difference(const Tensor *a, const Tensor *b)
{
    if (a->type != b->type)
        return "data type";
    if (!tensor_dims_equal(a, b))
        return "dims";
    for (int d = 0; d < a->rank; d++)
        if (!extent_is(a->dims[d], 1) && !extent_equal(a->strides[d], b->strides[d]))
            return "strides";
    return a->tiling != b->tiling ? "tiling" : NULL;
}

static bool may_share(Arena *arena, const SharedState *state, const Graph *graph,
                      const Tensor *tensor, Diag *diag)
{
    const char *name = text_shown(arena, tensor->name), *entry = text_shown(arena, graph->name);
    const char *differs = difference(state->tensor, tensor);
    if (state->graph == graph)
        return diag_fail(diag, STATUS_BAD_INPUT,
                         "the entry \"%s\" has two state tensors named \"%s\"; entries share state "
                         "by name, so each needs its own",
                         entry, name);
    if (!tensor->is_state)
        return diag_fail(diag, STATUS_BAD_INPUT,
                         "\"%s\" is state in the entry \"%s\", but %s in \"%s\"; make it state in "
                         "both, or rename one",
                         name, text_shown(arena, state->graph->name),
                         tensor->kind == TENSOR_WEIGHTS ? "weights" : "a plain input", entry);
    return !differs ||
           diag_fail(
               diag, STATUS_BAD_INPUT,
               "the entries \"%s\" and \"%s\" share the state \"%s\", so they must give it the "
               "same %s",
               text_shown(arena, state->graph->name), entry, name, differs);
}

static bool add_state(Arena *arena, States *states, GHashTable *by_name, const Graph *graph,
                      const Tensor *tensor, Diag *diag)
{
    SharedState *state = by_name ? g_hash_table_lookup(by_name, tensor->name) : NULL;
    if (state && !may_share(arena, state, graph, tensor, diag))
        return false;
    if (!state) {
        state = ARENA_NEW(arena, SharedState, 1);
        *state = (SharedState){tensor, .number = (int)states->list->len, .initial = UINT64_MAX};
        g_ptr_array_add(states->list, state);
    }
    if (by_name && *tensor->name)
        g_hash_table_insert(by_name, (void *)tensor->name, state);
    if (!has_initial_value(state->tensor) && has_initial_value(tensor))
        state->tensor = tensor;
    state->graph = graph;
    state->alignment = MAX(state->alignment, tensor->alignment);
    g_hash_table_insert(states->by_tensor, (void *)tensor, state);
    return true;
}

States *states_gather(Arena *arena, const GPtrArray *graphs, Diag *diag)
{
    States states = {arena_list(arena), arena_table(arena, NULL, NULL)};
    GHashTable *by_name = graphs->len > 1 ? arena_table(arena, g_str_hash, g_str_equal) : NULL;
    bool good = true;
    for (guint g = 0; g < graphs->len; g++) {
        const Graph *graph = graphs->pdata[g];
        for (int t = 0; t < graph->tensor_count; t++)
            if (graph->tensors[t]->is_state)
                good &= add_state(arena, &states, by_name, graph, graph->tensors[t], diag);
    }
    for (guint g = 0; good && by_name && g < graphs->len; g++) {
        const Graph *graph = graphs->pdata[g];
        for (int t = 0; t < graph->tensor_count; t++) {
            const Tensor *tensor = graph->tensors[t];
            const SharedState *state = g_hash_table_lookup(by_name, tensor->name);
            bool is_input = !tensor->producer && tensor->kind != TENSOR_CONSTANT;
            if (state && is_input && !tensor->is_state && state->graph != graph)
                good &= may_share(arena, state, graph, tensor, diag);
        }
    }
    return good ? ARENA_COPY(arena, States, &states, 1) : NULL;
}

bool state_starts_as_zeros(const SharedState *state)
{
    return !has_initial_value(state->tensor) || weights_are_zero(state->tensor);
}

BuiltInValue state_zeros(const SharedState *state)
{
    const Tensor *tensor = state->tensor;
    Hash key = weights_input_key(*tensor->name ? tensor->name : NULL, tensor->uid, tensor->type);
    return (BuiltInValue){hash_of(key, "zeros", strlen("zeros")), tensor->name};
}
