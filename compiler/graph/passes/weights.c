/* Weights: from a file into the graph. */
#include "graph/number.h"
#include "graph/passes/optimize.h"
#include "graph/passes/passes.h"
#include "tensors/keys.h"
#include "tensors/layout.h"

/* What the loader's allocation gives. */
enum { WEIGHTS_ALIGNMENT = 256 };

/* The recipe's own memory, if that is already what the device should get. */
static const void *memory_as_it_is(const HostTensor *layout, const Recipe *recipe)
{
    const Strided *memory = recipe_memory(recipe);
    if (!memory || layout->tiling || type_info[layout->type].bits < 8 ||
        layout_bytes(layout) != host_count(layout) * recipe->bytes)
        return NULL;
    for (int d = 0; d < layout->rank; d++)
        if (layout->dims[d] != 1 && layout->strides[d] != memory->strides[d])
            return NULL;
    return memory->data;
}

static void hold_in_memory(Graph *graph, Tensor *tensor, size_t size)
{
    g_autoptr(GByteArray) buffer = g_byte_array_new();
    g_autoptr(GBytes) bytes = sink_collect(weights_produce, &(WeightsSource){tensor, buffer}, size);
    const Recipe *lazy = g_steal_pointer(&tensor->recipe);
    tensor->data = arena_copy(graph->arena, g_bytes_get_data(bytes, NULL), size, 1);
    Recipe *held = (Recipe *)weights_recipe(graph->arena, tensor);
    recipe_take_identity(held, lazy);
    tensor->recipe = held;
}

void weights_adopt(Graph *graph, Tensor *tensor, const Recipe *recipe, int64_t *held_bytes)
{
    HostTensor layout = host_describe(tensor, NULL);
    tensor->recipe = recipe;
    tensor->data = memory_as_it_is(&layout, recipe);
    int64_t bytes = layout_bytes(&layout);
    if (!tensor->data && bytes <= SMALL_BYTES && *held_bytes < MOST_HELD_BYTES) {
        hold_in_memory(graph, tensor, (size_t)bytes);
        *held_bytes += bytes;
    }
    tensor->kind = TENSOR_WEIGHTS;
    tensor->is_virtual = false;
    tensor->producer = NULL;
    tensor->alignment = WEIGHTS_ALIGNMENT;
}

static const char *why_not_weights(const Tensor *tensor, GHashTable *offsets)
{
    if (tensor->ragged_offsets || g_hash_table_contains(offsets, tensor))
        return "is ragged, or holds ragged offsets";
    for (int i = 0; i < tensor->rank; i++)
        if (!extent_is_fixed(tensor->dims[i]) || !extent_is_fixed(tensor->strides[i]))
            return "has a symbolic size";
    return NULL;
}

static bool may_be_weights(const Graph *graph, const WeightFiles *files, Diag *diag)
{
    g_autoptr(GHashTable) offsets = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < graph->tensor_count; i++)
        g_hash_table_add(offsets, graph->tensors[i]->ragged_offsets);
    bool good = true;
    for (int i = 0; i < graph->tensor_count; i++) {
        const Tensor *tensor = graph->tensors[i];
        const char *why = why_not_weights(tensor, offsets);
        if (why && tensor_is_bound(tensor) && !tensor->producer &&
            weight_files_find(files, tensor->uid, tensor->name))
            good = diag_error(diag, tensor->place, "tensor %s %s, so it cannot come from --weights",
                              tensor_label(graph->arena, tensor), why);
    }
    return good;
}

static void bind_scalar(Tensor *tensor, const Recipe *recipe, GArray *built_in)
{
    Box all = recipe_whole(recipe);
    HostTensor host = host_describe(tensor, NULL);
    g_autofree void *code = host.data = recipe_load(recipe, &all);
    tensor->kind = TENSOR_CONSTANT;
    tensor->value = number_of(host_get(&host, 0));
    if (!type_is_float(tensor->type))
        tensor->value.integer = host_get_integer(&host, 0);
    BuiltInValue value = {hash_of(recipe->key, code, (size_t)recipe->bytes), tensor->name};
    if (built_in)
        g_array_append_val(built_in, value);
}

/* Records in `recipes` one for each of the set's inputs that the file has a key for. */
static bool match_keys(Graph *graph, TensorSet *set, const TensorFile *file, WeightFiles *files,
                       GHashTable *recipes, Diag *diag)
{
    bool good = true;
    for (HostTensor *entry = file->tensors; entry < file->tensors + file->count; entry++) {
        HostTensor *input = key_find(set, false, entry->name);
        if (!input)
            continue;
        g_hash_table_add(files->used, entry);
        const Recipe *recipe = tensor_file_recipe(graph->arena, file, entry, set, input, diag);
        good &= recipe && (g_hash_table_insert(recipes, input, (void *)recipe) ||
                           tensor_file_repeats(file, input, diag));
    }
    return good;
}

bool graph_bind_weights(Graph *graph, WeightFiles *files, GArray *built_in, Diag *diag)
{
    if (!may_be_weights(graph, files, diag))
        return false;
    g_autoptr(TensorSet) set = tensor_set_of_graph(graph, NULL);
    g_autoptr(GHashTable) recipes = g_hash_table_new(NULL, NULL);
    bool good = true;
    for (guint f = 0; f < files->files->len; f++)
        good &= match_keys(graph, set, files->files->pdata[f], files, recipes, diag);
    int64_t held_bytes = 0;
    for (int i = 0; good && i < graph->tensor_count; i++) {
        Tensor *tensor = graph->tensors[i];
        const HostTensor *input = tensor_set_find(set, tensor->uid);
        const Recipe *recipe = g_hash_table_lookup(recipes, input);
        if (!recipe)
            continue;
        if (tensor->is_state) {
            tensor->recipe = recipe;
        } else if (tensor->kind == TENSOR_SCALAR) {
            bind_scalar(tensor, recipe, built_in);
        } else {
            if (layout_may_overlap(input))
                tensor_pack(graph, tensor, tensor_order(tensor));
            weights_adopt(graph, tensor, recipe, &held_bytes);
        }
    }
    return good;
}

bool graph_bind_weight_paths(Graph *graph, const char *const *paths, Diag *diag)
{
    WeightFiles *files = weight_files_open(graph->arena, paths, diag);
    if (!files || !graph_bind_weights(graph, files, NULL, diag))
        return false;
    weight_files_report_unused(files, diag);
    return true;
}
