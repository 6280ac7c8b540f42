#include "tensors/host.h"

#include "tensors/keys.h"

#include <inttypes.h>

TensorSet *tensor_set_new(void)
{
    Arena *arena = arena_new();
    TensorSet *set = ARENA_NEW(arena, TensorSet, 1);
    set->arena = arena;
    set->by_uid = arena_table(arena, g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < G_N_ELEMENTS(set->by_key); i++)
        set->by_key[i] = arena_table(arena, g_str_hash, g_str_equal);
    return set;
}

HostTensor *tensor_set_add(TensorSet *set, const HostTensor *description)
{
    HostTensor *tensor = ARENA_COPY(set->arena, HostTensor, description, 1);
    tensor->name = arena_printf(set->arena, "%s", description->name ? description->name : "");
    set->tensors = g_renew(HostTensor *, set->tensors, set->count + 1);
    set->tensors[set->count++] = tensor;
    g_hash_table_insert(set->by_uid, &tensor->uid, tensor);
    keys_add(set, tensor);
    return tensor;
}

TensorSet *tensor_set_of_graph(const Graph *graph, const int64_t *symbols)
{
    TensorSet *set = tensor_set_new();
    for (int s = 0; s < graph->symbol_count; s++)
        set->symbols[s] = symbols ? symbols[s] : graph->symbols[s].typical;
    for (int i = 0; i < graph->tensor_count; i++) {
        if (tensor_is_bound(graph->tensors[i])) {
            HostTensor description = host_describe(graph->tensors[i], set->symbols);
            tensor_set_add(set, &description);
        }
    }
    for (int i = 0; i < graph->tensor_count; i++) {
        const Tensor *tensor = graph->tensors[i];
        if (tensor_is_bound(tensor) && tensor->ragged_offsets)
            tensor_set_find(set, tensor->uid)->ragged_offsets =
                tensor_set_find(set, tensor->ragged_offsets->uid);
    }
    return set;
}

void tensor_set_free(TensorSet *set)
{
    if (set) {
        g_free((void *)set->tensors);
        arena_free(set->arena);
    }
}

HostTensor *tensor_set_find(const TensorSet *set, int64_t uid)
{
    return g_hash_table_lookup(set->by_uid, &uid);
}

HostTensor host_describe(const Tensor *tensor, const int64_t *symbols)
{
    HostTensor host = {.uid = tensor->uid,
                       .name = tensor->name,
                       .is_output = tensor_is_output(tensor),
                       .is_scalar = tensor->kind == TENSOR_SCALAR,
                       .type = tensor->type,
                       .rank = tensor->rank,
                       .tiling = tensor->tiling,
                       .ragged_multiplier = MAX(tensor->ragged_multiplier, 1)};
    for (int d = 0; d < tensor->rank; d++) {
        host.dims[d] = extent_value(tensor->dims[d], symbols);
        host.strides[d] = extent_value(tensor->strides[d], symbols);
    }
    return host;
}

int64_t host_count(const HostTensor *tensor)
{
    int64_t count = 1;
    for (int d = 0; d < tensor->rank; d++)
        count = saturating_mul(count, tensor->dims[d]);
    return count;
}

bool host_allocate(TensorSet *set, HostTensor *tensor, Diag *diag)
{
    if (tensor->data)
        return true;
    int64_t count = host_count(tensor);
    tensor->data = g_try_malloc0_n((size_t)MAX(count, 1), (size_t)type_host_bytes(tensor->type));
    if (tensor->data)
        return arena_own(set->arena, tensor->data, g_free) != NULL;
    g_autofree char *label = host_label(tensor);
    return diag_fail(diag, STATUS_ENVIRONMENT, "out of memory for the %" PRId64 " elements of %s",
                     count, label);
}

char *name_label(const char *name)
{
    GString *label = g_string_new("\"");
    for (const char *c = name; *c; c++) {
        if (g_ascii_iscntrl(*c))
            g_string_append_printf(label, "\\x%02x", *c);
        else
            g_string_append_c(label, *c);
    }
    return g_string_free(g_string_append_c(label, '"'), false);
}

char *host_label(const HostTensor *tensor)
{
    if (!tensor->name || !*tensor->name)
        return g_strdup_printf("uid %" PRId64, tensor->uid);
    g_autofree char *name = name_label(tensor->name);
    return g_strdup_printf("%s (uid %" PRId64 ")", name, tensor->uid);
}

double host_get(const HostTensor *tensor, int64_t i)
{
    return type_decode(tensor->type, code_load(tensor->data, type_host_bytes(tensor->type), i));
}

int64_t host_get_integer(const HostTensor *tensor, int64_t i)
{
    if (type_is_integer64(tensor->type))
        return (int64_t)code_load(tensor->data, 8, i);
    return (int64_t)type_encode(TYPE_I64, host_get(tensor, i));
}

void host_set(HostTensor *tensor, int64_t i, double value)
{
    code_store(tensor->data, type_host_bytes(tensor->type), i, type_encode(tensor->type, value));
}

void host_set_integer(HostTensor *tensor, int64_t i, int64_t value)
{
    if (type_is_integer64(tensor->type))
        code_store(tensor->data, 8, i, (uint64_t)value);
    else
        host_set(tensor, i, (double)value);
}
