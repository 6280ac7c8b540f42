#include "tools/cli/feed.h"

#include "tensors/image.h"
#include "tensors/symbols.h"

static bool read_dim(Invocation *call, const Graph *graph, const char *given, int64_t *values)
{
    const char *equals = strrchr(given, '=');
    gint64 value;
    if (!equals || !g_ascii_string_to_signed(equals + 1, 10, 0, INT64_MAX, &value, NULL))
        return command_misused(call, "--dim is \"%s\"; need one size, such as batch=8", given);
    const char *name = arena_printf(call->arena, "%.*s", (int)(equals - given), given);
    GString *known = arena_text(call->arena);
    for (int s = 0; s < graph->symbol_count; s++) {
        if (strcmp(graph->symbols[s].name, name) == 0) {
            if (values[s] != SYMBOL_UNKNOWN)
                return command_misused(call, "--dim gives \"%s\" twice", name);
            values[s] = value;
            return true;
        }
        g_string_append_printf(known, "%s%s", s ? ", " : "", graph->symbols[s].name);
    }
    return diag_fail(call->diag, STATUS_BAD_INPUT,
                     "--dim names \"%s\"; the model's symbolic dimensions are: %s", name,
                     known->len ? known->str : "none");
}

TensorSet *feed_tensors(Invocation *call, const Graph *graph, const char *const *dims,
                        char *const *files)
{
    int64_t values[MAX_SYMBOLS];
    for (int s = 0; s < MAX_SYMBOLS; s++)
        values[s] = SYMBOL_UNKNOWN;
    for (; dims && *dims; dims++)
        if (!read_dim(call, graph, *dims, values))
            return NULL;

    g_autoptr(GPtrArray) opened =
        g_ptr_array_new_null_terminated(1, (GDestroyNotify)tensor_file_free, true);
    for (; files && *files; files++) {
        TensorFile *file = tensor_file_open(*files, call->diag);
        if (!file)
            return NULL;
        g_ptr_array_add(opened, file);
    }
    if (!symbols_resolve(graph, (TensorFile *const *)opened->pdata, values, call->diag))
        return NULL;

    TensorSet *set = tensor_set_of_graph(graph, values);
    arena_own(call->arena, set, (GDestroyNotify)tensor_set_free);
    bool ok = true;
    for (guint i = 0; i < opened->len; i++)
        ok &= tensor_set_read(set, opened->pdata[i], call->diag);
    for (int t = 0; ok && t < set->count; t++)
        ok = image_holds_all(set->tensors[t], call->diag);
    return ok ? set : NULL;
}

bool feed_has_dim(const Graph *graph, const char *given)
{
    for (int s = 0; s < graph->symbol_count; s++)
        if (g_str_has_prefix(given, graph->symbols[s].name) &&
            given[strlen(graph->symbols[s].name)] == '=')
            return true;
    return false;
}

bool feed_initial_value(const Tensor *state, TensorSet *set, Diag *diag)
{
    HostTensor *tensor = tensor_set_find(set, state->uid);
    if (!tensor || tensor->data)
        return true;
    if (!host_allocate(set, tensor, diag))
        return false;
    if (state->data)
        layout_gather(tensor, state->data);
    return true;
}

bool feed_state(const Graph *graph, TensorSet *set, Diag *diag)
{
    for (int t = 0; t < graph->tensor_count; t++)
        if (graph->tensors[t]->is_state && !feed_initial_value(graph->tensors[t], set, diag))
            return false;
    return true;
}
