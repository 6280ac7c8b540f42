#include "plan/overwrite.h"

/* Each shape bucket has its own copy of the graph, so tensors are compared by number. */
static bool holds(const Buffer *buffer, const Tensor *tensor)
{
    return buffer && buffer->tensor && buffer->tensor->number == tensor->number;
}

typedef struct {
    const Fusion *fusion;
    const Group *group;
    const Tensor *old;
    GHashTable *seen[2];
} Search;

/* Whether the group, to compute `value`, reads the old tensor other than as an epilogue's operand:
 * for an anchor, or as indices. `indirect` says that `value` itself is needed in such a way. */
static bool reads_indirectly(Search *search, const Value *value, bool indirect)
{
    if (!g_hash_table_add(search->seen[indirect], (void *)value))
        return false;
    if (group_loads_value(search->fusion, search->group, value))
        return indirect && holds(value->buffer, search->old);
    for (int i = 0; i < value->arg_count; i++) {
        bool operand = value->op == OP_MAP || (value->op == OP_VIEW && i == 0) ||
                       (value->op == OP_STORE && i <= 1);
        if (reads_indirectly(search, value->args[i], indirect || !operand))
            return true;
    }
    return false;
}

static bool group_reads_indirectly(const Fusion *fusion, const Group *group, const Tensor *old)
{
    g_autoptr(GHashTable) direct = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) indirect = g_hash_table_new(NULL, NULL);
    Search search = {fusion, group, old, {direct, indirect}};
    bool found = false;
    for (guint i = 0; i < group->stores->len; i++)
        found |= reads_indirectly(
            &search, ((const Store *)g_ptr_array_index(group->stores, i))->value, false);
    for (guint i = 0; group->family == FAMILY_REDUCE && group->column_sums &&
                      i < group->column_sums->anchors->len;
         i++)
        found |= reads_indirectly(
            &search, ((const Value *)g_ptr_array_index(group->column_sums->anchors, i))->args[0],
            true);
    return found;
}

static bool is_in_same_function(const Store *store, const Store *update)
{
    /* Where indices repeat, the threads that do not store read the same element as the one that
     * does. What they make of it must not be kept. */
    if (update->value->op == OP_STORE)
        return store == update;
    return store->root == update->root && store->pass == update->pass &&
           store->per_row == update->per_row;
}

bool reads_only_its_own(const Fusion *fusion, const Group *group, const Store *update,
                        const Tensor *old)
{
    const Buffer *target = update->value->buffer;
    const Index *offset = buffer_offset(fusion->ir->pool, target, update->at);
    for (guint i = 0; i < group->stores->len; i++) {
        const Store *store = g_ptr_array_index(group->stores, i);
        if (store != update && holds(store->value->buffer, old))
            return false;
        const GArray *loads = group_loads(fusion, group, store->value, store->at);
        for (guint l = 0; l < loads->len; l++) {
            const Access *load = &g_array_index(loads, Access, l);
            if (holds(load->buffer, old) &&
                !(is_in_same_function(store, update) && load->offset == offset &&
                  type_info[old->type].bits == type_info[target->type].bits))
                return false;
        }
    }
    return !group_reads_indirectly(fusion, group, old);
}
