/* What `hgc inspect` says about fusion. */
#include "fuse/fuser.h"

#include "ir/plan.h"

static const char *reason_for(const Fuser *fuser, const Group *from, const Group *to)
{
    static const char *const needs[FAMILY_COUNT] = {
        [FAMILY_CONTRACT] = "a product reads each element many times, so it needs them in memory",
        [FAMILY_ATTENTION] = "attention reads each element many times, so it needs them in memory",
        [FAMILY_WINDOW] = "a window reads elements that other threads compute",
        [FAMILY_CUSTOM] = "a custom op reads its inputs from memory",
        [FAMILY_SCAN] = "a scan needs the elements of a row in order",
        [FAMILY_SORT] = "a sort needs whole rows",
        [FAMILY_NMS] = "suppression reads each box many times, so it needs them in memory",
    };
    if (fuser->ir->options->no_fuse)
        return "--no-fuse was given";
    if (!from)
        return "it reads what an indexed store has written, perhaps in another thread";
    if (((const Store *)g_ptr_array_index(to->stores, 0))->value->late)
        return "it overwrites state, whose old value other kernels need first";
    if (from->family == FAMILY_CUSTOM)
        return "a custom op writes its results to memory";
    if (needs[to->family])
        return needs[to->family];
    if (from->family == FAMILY_REDUCE && from->rows.split)
        return "the reduction is shared among workgroups, so it ends in a kernel of its own";
    if (to->family == FAMILY_REDUCE)
        return "a reduction needs whole rows, which the earlier kernel's workgroups do not hold";
    if (*cost_of(fuser, from) > MOST_VALUES / 2 - STORE_COST)
        return "the earlier kernel is at its size limit";
    return "it reads other elements than the ones that a thread of the earlier kernel holds, or "
           "also needs a later kernel's result";
}

typedef struct {
    Fuser *fuser;
    Group *group;
    GHashTable *nodes, *producers;
} Walk;

static void walk_value(Walk *walk, const Value *value, const Node *consumer)
{
    Fuser *fuser = walk->fuser;
    ValueState *state = state_of(fuser, value);
    if (state->visit == fuser->visit)
        return;
    state->visit = fuser->visit;
    if (group_loads_value(fuser->fusion, walk->group, value)) {
        if (value->node && consumer && value->node != consumer &&
            g_hash_table_add(walk->producers, (void *)value->node)) {
            Boundary boundary = {value->node, consumer,
                                 reason_for(fuser, state->owner, walk->group)};
            g_ptr_array_add(fuser->fusion->boundaries,
                            ARENA_COPY(fuser->ir->arena, Boundary, &boundary, 1));
        }
        return;
    }
    g_ptr_array_add(walk->group->values, (void *)value);
    /* Equal broadcasts of a constant are shared, and belong to no node in particular. */
    if (value->node && (value->spread || value->name) &&
        g_hash_table_add(walk->nodes, (void *)value->node))
        g_ptr_array_add(walk->group->nodes, (void *)value->node);
    for (int i = 0; i < value->arg_count; i++)
        walk_value(walk, value->args[i], value->node ? value->node : consumer);
}

static int compare_nodes(const void *a, const void *b)
{
    return (*(const Node *const *)a)->number - (*(const Node *const *)b)->number;
}

void explain_groups(Fuser *fuser)
{
    for (guint n = 0; n < fuser->fusion->groups->len; n++) {
        g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
        g_autoptr(GHashTable) producers = g_hash_table_new(NULL, NULL);
        Walk walk = {fuser, group_at(fuser, (int)n), nodes, producers};
        fuser->visit++;
        for (guint i = 0; i < walk.group->stores->len; i++)
            walk_value(&walk, ((const Store *)g_ptr_array_index(walk.group->stores, i))->value,
                       NULL);
        g_ptr_array_sort(walk.group->nodes, compare_nodes);
    }
}
