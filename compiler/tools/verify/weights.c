#include "tools/verify/weights.h"

#include "plan/weighted_graphs.h"
#include "tensors/layout.h"
#include "tensors/weight_files.h"

#include <string.h>

/* Takes a weight from the model, which has it unless it was folded into another. */
static bool recover_weight(const Tensor *stored, TensorSet *set, HostTensor *tensor, Diag *diag)
{
    HostTensor layout = stored ? host_describe(stored, set->symbols) : (HostTensor){0};
    if (!stored || (stored->kind == TENSOR_WEIGHTS && !stored->data) ||
        layout.type != tensor->type || memcmp(layout.dims, tensor->dims, sizeof layout.dims) != 0) {
        g_autofree char *label = host_label(tensor);
        return diag_fail(diag, STATUS_BAD_INPUT,
                         "the weight %s was folded into others when the model was built; give the "
                         "same --weights again, or its ONNX model as --weights",
                         label);
    }
    if (!host_allocate(set, tensor, diag))
        return false;
    layout.data = tensor->data;
    if (stored->kind == TENSOR_WEIGHTS)
        layout_gather(&layout, stored->data);
    else if (type_is_float(tensor->type))
        host_set(tensor, 0, stored->value.real);
    else
        host_set_integer(tensor, 0, stored->value.integer);
    return true;
}

static bool supply_from(const Graph *graph, TensorSet *set, Diag *diag)
{
    for (int t = 0; t < graph->tensor_count; t++) {
        const Tensor *own = graph->tensors[t];
        HostTensor *tensor = own->kind == TENSOR_WEIGHTS ? tensor_set_find(set, own->uid) : NULL;
        if (tensor && !tensor->data && !recover_weight(own, set, tensor, diag))
            return false;
    }
    return true;
}

bool weights_supply_own(const Model *entry, const GArray *graphs, TensorSet *set, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    Graph *graph;
    return weighted_graphs_match(arena, graphs, entry, &graph, diag) &&
           (!graph || supply_from(graph, set, diag));
}

bool weights_supply(const Model *model, const char *const *paths, TensorSet *set, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    const WeightFiles *files = weight_files_open(arena, paths, diag);
    if (!files)
        return false;
    g_autoptr(GHashTable) by_uid = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (int t = 0; t < model->graph->tensor_count; t++)
        g_hash_table_insert(by_uid, &model->graph->tensors[t]->uid, model->graph->tensors[t]);
    for (int i = 0; i < set->count; i++) {
        HostTensor *tensor = set->tensors[i];
        const Tensor *stored = g_hash_table_lookup(by_uid, &tensor->uid);
        const TensorFile *file = weight_files_find(files, tensor->uid, tensor->name);
        const HostTensor *entry = file ? tensor_file_find(file, tensor->uid, tensor->name) : NULL;
        bool is_weight = !(stored && tensor_is_bound(stored));
        if (tensor->is_output || tensor->data || (stored && stored->is_state))
            continue;
        if (entry ? !tensor_file_take(file, entry, set, tensor, diag)
                  : is_weight && !recover_weight(stored, set, tensor, diag))
            return false;
    }
    return true;
}
