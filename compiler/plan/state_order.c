#include "plan/state_order.h"

#include "plan/overwrite.h"

typedef struct {
    const Fusion *fusion;
    const Value **current; /* by a state's number: the store that wrote it last, or NULL */
    bool *unsafe;          /* by the same */
} Walk;

static const Tensor *state_in(const Buffer *buffer)
{
    return buffer && buffer->tensor && buffer->tensor->is_state ? buffer->tensor : NULL;
}

/* `version` is the store whose result is wanted, or NULL for what the launch began with. */
static void note_read(Walk *walk, const Buffer *buffer, const Value *version)
{
    const Tensor *state = state_in(buffer);
    if (state && walk->current[state->number] != version)
        walk->unsafe[state->number] = true;
}

static void note_loads(Walk *walk, const Group *group)
{
    for (guint v = 0; v < group->values->len; v++) {
        const Value *reader = g_ptr_array_index(group->values, v);
        for (int i = 0; i < reader->arg_count; i++) {
            const Value *arg = reader->args[i];
            if (group_loads_value(walk->fusion, group, arg))
                note_read(walk, arg->buffer,
                          arg->op == OP_INPUT    ? NULL
                          : arg->op == OP_STORED ? arg->args[0]
                                                 : arg);
        }
    }
}

/* The other families may store an element before a neighbour's thread has read it, or twice. */
static bool may_overwrite(const Fusion *fusion, const Group *group, const Store *store)
{
    const Tensor *state = state_in(store->value->buffer);
    if (!reads_only_its_own(fusion, group, store, state))
        return false;
    if (group->family != FAMILY_WINDOW && group->family != FAMILY_ATTENTION)
        return true;
    const GArray *loads =
        group_epilogue(fusion, group, store->root,
                       coords_axes(fusion->ir->pool, store->root->rank, store->root->dims));
    int uses = 0;
    for (guint i = 0; i < loads->len; i++)
        uses += state_in(g_array_index(loads, Access, i).buffer) == state;
    return uses == 1;
}

static void note_stores(Walk *walk, const Group *group)
{
    for (guint i = 0; i < group->stores->len; i++) {
        const Store *store = g_ptr_array_index(group->stores, i);
        const Tensor *state = state_in(store->value->buffer);
        if (!state)
            continue;
        walk->unsafe[state->number] |= !may_overwrite(walk->fusion, group, store);
        walk->current[state->number] = store->value;
    }
}

bool state_order_holds(const Fusion *fusion, UpdateOrder *order)
{
    const Graph *graph = fusion->ir->graph;
    g_autofree const Value **current = g_new0(const Value *, graph->tensor_count);
    g_autofree bool *unsafe = g_new0(bool, graph->tensor_count);
    Walk walk = {fusion, current, unsafe};
    for (guint n = 0; n < fusion->groups->len; n++) {
        note_loads(&walk, g_ptr_array_index(fusion->groups, n));
        note_stores(&walk, g_ptr_array_index(fusion->groups, n));
    }
    /* Offsets are read with every element of a ragged tensor, and are no value's argument. */
    for (int t = 0; t < graph->tensor_count; t++) {
        const Tensor *offsets = graph->tensors[t]->ragged_offsets;
        if (offsets && current[offsets->number])
            unsafe[offsets->number] |= !order->late[offsets->number] || !order->from_copies;
    }

    bool holds = true, delays = false;
    for (int t = 0; t < graph->tensor_count; t++) {
        holds &= !unsafe[t];
        delays |= unsafe[t] && !order->late[t];
        order->late[t] |= unsafe[t];
    }
    if (!holds && !delays) {
        g_assert(!order->from_copies);
        order->from_copies = true;
    }
    return holds;
}
