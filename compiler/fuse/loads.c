/* The memory accesses of a group, from which schedules are chosen. */
#include "fuse/fuse.h"

typedef struct {
    const Fusion *fusion;
    const Group *group;
    GHashTable *seen;
    GArray *accesses;
    bool keeps_guards;
} Search;

bool group_needs(const Group *group, const Value *root)
{
    for (guint i = 0; i < group->stores->len; i++)
        if (((const Store *)g_ptr_array_index(group->stores, i))->root == root)
            return true;
    return false;
}

char *element_key(const Value *value, Coords at, const Access *context)
{
    GString *key = g_string_new("");
    g_string_printf(key, "%d", value->id);
    for (int i = 0; i < value->rank; i++)
        g_string_append_printf(key, " %d", at[i]->id);
    for (int i = 0; i < context->guard_count; i++)
        g_string_append_printf(key, " %d<%" G_GINT64_FORMAT, context->guards[i].index->id,
                               context->guards[i].limit.max);
    return g_string_free(key, FALSE);
}

/* `context` has the guards of the views above. */
static void find_loads(Search *search, const Value *value, Coords at, Access context)
{
    const Ir *ir = search->fusion->ir;
    if (!g_hash_table_add(search->seen, element_key(value, at, &context)))
        return;
    if (group_loads_value(search->fusion, search->group, value)) {
        Access access = element_access(ir->pool, value->buffer, at, &context);
        if (search->keeps_guards) {
            access.guard_count = context.guard_count;
            access.guards = context.guards;
        }
        g_array_append_val(search->accesses, access);
    } else if (value->op == OP_VIEW) {
        guards_add(ir->arena, &context.guard_count, &context.guards, &value->view, at);
        find_loads(search, value->args[0], coords_at(value->view.map, value->args[0]->rank, at),
                   context);
    } else if (value->op == OP_STORE) {
        find_loads(search, value->args[0], at, context);
    } else if (value->op == OP_MAP) {
        for (int i = 0; i < value->arg_count; i++)
            find_loads(search, value->args[i], at, context);
    }
}

static Search search_new(const Fusion *fusion, const Group *group)
{
    Arena *arena = fusion->ir->arena;
    return (Search){fusion, group, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                    arena_array(arena, sizeof(Access)), false};
}

static GArray *loads_of(Search search, const Value *value, Coords at)
{
    find_loads(&search, value, at, (Access){0});
    g_hash_table_unref(search.seen);
    return search.accesses;
}

GArray *group_loads(const Fusion *fusion, const Group *group, const Value *value, Coords at)
{
    return loads_of(search_new(fusion, group), value, at);
}

GArray *group_guarded_loads(const Fusion *fusion, const Group *group, const Value *value, Coords at)
{
    Search search = search_new(fusion, group);
    search.keeps_guards = true;
    return loads_of(search, value, at);
}

GArray *group_epilogue(const Fusion *fusion, const Group *group, const Value *root, Coords at)
{
    Search search = search_new(fusion, group);
    for (int loads = 0; loads < 2; loads++) {
        for (guint i = 0; i < group->stores->len; i++) {
            const Store *store = g_ptr_array_index(group->stores, i);
            if (store->root != root)
                continue;
            Coords own = coords_at(store->at, store->value->rank, at);
            if (loads) {
                find_loads(&search, store->value, own, (Access){0});
                continue;
            }
            Access access =
                element_access(fusion->ir->pool, store->value->buffer, own, &(Access){0});
            g_array_append_val(search.accesses, access);
        }
    }
    g_hash_table_unref(search.seen);
    return search.accesses;
}
