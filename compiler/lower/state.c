/* Results that update state. They are written into the state's own buffer, where they are computed
 * or, if a later kernel still needs the old value, at the end: see UpdateOrder. */
#include "lower/stores.h"

/* Whether the node's result can take the place of its `x`. */
static bool can_work_in_place(const Node *node)
{
    return node &&
           (node->kind == NODE_SCATTER || node->kind == NODE_INDEX_COPY ||
            node->kind == NODE_RESHAPE) &&
           node_tensor(node, ROLE_X)->type == node_tensor(node, ROLE_Y)->type;
}

static void find_versions(Stores *stores, const Tensor *next)
{
    const Tensor *tensor = next;
    while ((tensor == next || tensor->is_virtual) && can_work_in_place(tensor->producer))
        tensor = node_tensor(tensor->producer, ROLE_X);
    if (tensor->number != next->updates->number)
        return;
    for (const Tensor *version = next; version != tensor;
         version = node_tensor(version->producer, ROLE_X))
        stores->version_of[version->number] = tensor;
}

Stores *stores_new(Ir *ir, const UpdateOrder *order)
{
    const Graph *graph = ir->graph;
    Arena *arena = ir->arena;
    Stores stores = {.order = order,
                     .version_of = ARENA_NEW(arena, const Tensor *, graph->tensor_count),
                     .latest = ARENA_NEW(arena, Value *, graph->tensor_count),
                     .scatters = arena_list(arena),
                     .updates = arena_list(arena),
                     .indexed = ARENA_NEW(arena, GPtrArray *, graph->tensor_count),
                     .targets = arena_table(arena, g_str_hash, g_str_equal)};
    for (int t = 0; t < graph->tensor_count; t++)
        if (graph->tensors[t]->updates)
            find_versions(&stores, graph->tensors[t]);
    for (int n = 0; n < graph->node_count; n++) {
        Node *node = graph->nodes[n];
        if (node->kind != NODE_SCATTER && node->kind != NODE_INDEX_COPY)
            continue;
        GPtrArray **users = &stores.indexed[node_tensor(node, ROLE_INDICES)->number];
        *users = *users ? *users : arena_list(arena);
        g_ptr_array_add(*users, node);
    }
    return ARENA_COPY(arena, Stores, &stores, 1);
}

static bool is_late(const Ir *ir, const Tensor *state)
{
    return ir->stores->order && ir->stores->order->late[state->number];
}

static Value *overwrite(Ir *ir, const Tensor *next, Value *value)
{
    const Value *old = ir_tensor(ir, next->updates);
    Value *store = ir_named(ir, value, next->type, next->name);
    store->buffer = old->buffer;
    store->order = old->order;
    store->spread = old->spread;
    return store;
}

void state_update(Ir *ir, const Tensor *tensor, Value *value)
{
    ir->of_tensor[tensor->number] = value;
    if (ir->stores->version_of[tensor->number])
        return;
    if (is_late(ir, tensor->updates))
        g_ptr_array_add(ir->stores->updates, (void *)tensor);
    else if (value->op == OP_RESULT && value->args[0]->op == OP_CUSTOM)
        overwrite(ir, tensor, value);
    else
        ir->of_tensor[tensor->number] = overwrite(ir, tensor, value);
}

static Value *store_in_place(Ir *ir, const Scatter *scatter, bool late)
{
    const Tensor *state = ir->stores->version_of[scatter->shape->number];
    Value **latest = &ir->stores->latest[state->number];
    return *latest = scatter_into(ir, scatter, *latest ? *latest : ir_tensor(ir, state), late);
}

Value *state_scatter(Ir *ir, const Scatter *scatter)
{
    const Tensor *y = scatter->shape, *state = ir->stores->version_of[y->number];
    if (state && !is_late(ir, state))
        return ir_reshape(ir, store_in_place(ir, scatter, false), y->rank, y->dims);
    if (state)
        g_ptr_array_add(ir->stores->scatters, ARENA_COPY(ir->arena, Scatter, scatter, 1));
    return NULL;
}

void state_finish(Ir *ir)
{
    const GPtrArray *scatters = ir->stores->scatters, *updates = ir->stores->updates;
    const bool from_copies = ir->stores->order && ir->stores->order->from_copies;
    Value **sources = ARENA_NEW(ir->arena, Value *, updates->len);
    for (guint i = 0; from_copies && i < scatters->len; i++) {
        Scatter *scatter = g_ptr_array_index(scatters, i);
        ir->node = scatter->node;
        scatter->updates = ir_copy(ir, scatter->updates, scatter->updates->type, NULL);
    }
    for (guint i = 0; i < updates->len; i++) {
        const Tensor *next = g_ptr_array_index(updates, i);
        ir->node = next->producer;
        sources[i] = ir_tensor(ir, next);
        if (from_copies)
            sources[i] = ir_copy(ir, sources[i], next->type, declared_order(ir, next));
    }

    /* Indexed stores go first, since a position that they read is often state itself. */
    for (guint i = 0; i < scatters->len; i++) {
        const Scatter *scatter = g_ptr_array_index(scatters, i);
        ir->node = scatter->node;
        store_in_place(ir, scatter, true);
    }
    for (guint i = 0; i < updates->len; i++) {
        const Tensor *next = g_ptr_array_index(updates, i);
        ir->node = next->producer;
        overwrite(ir, next, sources[i])->late = true;
    }
}
