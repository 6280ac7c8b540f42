#include "codegen/traffic.h"

#include "ir/attention.h"

/* How many of a value's elements the group needs. */
typedef struct {
    const Value *value;
    int64_t elements;
} Demand;

static int readers_first(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return ((const Value *)b)->id - ((const Value *)a)->id;
}

static int64_t element_count(const Value *value)
{
    return extent_product(value->dims, value->rank).typical;
}

/* Different readers are taken to need different elements, as the parts of a split do. */
static void add_demand(GTree *pending, const Value *value, int64_t elements)
{
    Demand *demand = g_tree_lookup(pending, value);
    if (!demand) {
        demand = g_memdup2(&(Demand){value, 0}, sizeof *demand);
        g_tree_insert(pending, (void *)value, demand);
    }
    demand->elements = MIN(saturating_add(demand->elements, elements), element_count(value));
}

/* An axis that the map does not use only repeats the same elements. */
static int64_t view_reach(IndexPool *pool, const Value *view)
{
    int64_t elements = 1;
    for (int axis = 0; axis < view->rank; axis++) {
        const Index *own = index_axis(pool, axis, view->dims[axis]);
        bool used = false;
        for (int i = 0; i < view->args[0]->rank && !extent_is(view->dims[axis], 1); i++)
            used |= index_uses(view->view.map[i], own);
        if (used)
            elements = saturating_mul(elements, view->dims[axis].typical);
    }
    return elements;
}

/* Of a pool of pages, each batch entry reads only as many rows as it has keys. */
static int64_t attention_reach(const Attention *attention, const Value *operand)
{
    Value *const *operands = attention->operands;
    if (!(operand == operands[OPERAND_K] && operands[OPERAND_PAGES_K]) &&
        !(operand == operands[OPERAND_V] && operands[OPERAND_PAGES_V]))
        return INT64_MAX;
    const Extent dims[] = {attention->batch, operand->dims[ATTENTION_HEAD], attention->keys,
                           operand->dims[ATTENTION_COLUMN]};
    return extent_product(dims, ATTENTION_RANK).typical;
}

static int64_t argument_demand(IndexPool *pool, Demand demand, int arg)
{
    const Value *value = demand.value;
    switch (value->op) {
    case OP_MAP:
        return demand.elements;
    case OP_VIEW:
        return arg ? demand.elements : MIN(demand.elements, view_reach(pool, value));
    case OP_STORE:
        return demand.elements;
    case OP_ATTENTION:
        return attention_reach(value->attention, value->args[arg]);
    default:
        return INT64_MAX;
    }
}

/* From the stores down to the loads: the bytes of `buffers` that they leave untouched. An indexed
 * store's demand on the old value of its target is for the elements that it writes. */
static int64_t untouched_bytes(const Fusion *fusion, const Group *group, GHashTable *buffers)
{
    int64_t bytes = 0;
    g_autoptr(GTree) pending = g_tree_new_full(readers_first, NULL, NULL, g_free);
    for (guint i = 0; i < group->stores->len; i++)
        add_demand(pending, ((const Store *)group->stores->pdata[i])->value, INT64_MAX);
    for (GTreeNode *next; (next = g_tree_node_first(pending));) {
        Demand demand = *(Demand *)g_tree_node_value(next);
        const Value *value = demand.value;
        g_tree_remove(pending, value);
        if (!group_loads_value(fusion, group, value))
            for (int i = 0; i < value->arg_count; i++)
                add_demand(pending, value->args[i], argument_demand(fusion->ir->pool, demand, i));
        else if (g_hash_table_remove(buffers, value->buffer))
            bytes += type_bytes(value->buffer->type, element_count(value) - demand.elements);
    }
    return bytes;
}

double traffic_bytes(const Fusion *fusion, const Group *group, GHashTable *buffers)
{
    int64_t bytes = 0;
    g_autoptr(GList) all = g_hash_table_get_keys(buffers);
    for (const GList *item = all; item; item = item->next) {
        const Buffer *buffer = item->data;
        int64_t elements = extent_product(buffer->dims, buffer->rank).typical;
        bytes = saturating_add(bytes, type_bytes(buffer->type, elements));
    }
    bytes -= untouched_bytes(fusion, group, buffers);
    for (guint i = 0; group->kept && i < group->kept->len; i++)
        g_hash_table_remove(buffers, ((const Value *)group->kept->pdata[i])->buffer);
    for (guint i = 0; group->riders && i < group->riders->len; i++)
        bytes -= untouched_bytes(fusion, group->riders->pdata[i], buffers);
    return (double)bytes;
}
