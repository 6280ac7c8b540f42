/* One pass over the values in order. Anchors open groups, and groups run in the order in which they
 * were opened; a value joins a group only if all else that it needs is earlier, so there are never
 * cycles. */
#include "fuse/fuser.h"

Group *group_new(Fuser *fuser, Family family, const Value *domain)
{
    Arena *arena = fuser->ir->arena;
    Group *group = ARENA_NEW(arena, Group, 1);
    *group = (Group){.number = (int)fuser->fusion->groups->len,
                     .family = family,
                     .anchors = arena_list(arena),
                     .stores = arena_list(arena),
                     .values = arena_list(arena),
                     .nodes = arena_list(arena),
                     .domain = domain};
    g_ptr_array_add(fuser->fusion->groups, group);
    g_array_set_size(fuser->costs, fuser->fusion->groups->len);
    return group;
}

void adopt(Fuser *fuser, Group *group, const Value *value, const Value *root, Coords at)
{
    ValueState *state = state_of(fuser, value);
    state->owner = group;
    state->latest = group->number;
    state->store.value = value;
    state->store.root = root;
    state->store.at = at ? at : coords_axes(fuser->ir->pool, value->rank, value->dims);
    *cost_of(fuser, group) += value->buffer ? STORE_COST : 1;
    for (int i = 0; i < value->arg_count; i++)
        if (state_of(fuser, value->args[i])->owner != group)
            *cost_of(fuser, group) += state_of(fuser, value->args[i])->cost;
    state->cost = 1;
}

bool same_dims(const Value *a, const Value *b)
{
    return a->rank == b->rank && extents_equal(a->dims, b->dims, a->rank);
}

bool same_coords(Coords a, Coords b, int rank)
{
    for (int i = 0; i < rank; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

/* Only what an output needs is computed. */
static void mark_live(Fuser *fuser)
{
    for (guint id = fuser->ir->values->len; id-- > 0;) {
        Value *value = g_ptr_array_index(fuser->ir->values, id);
        ValueState *state = &fuser->states[id];
        state->live |= value->op != OP_INPUT && value->buffer && value->buffer->tensor;
        for (int i = 0; state->live && i < value->arg_count; i++) {
            ValueState *arg = state_of(fuser, value->args[i]);
            arg->live = true;
            if (!arg->users)
                arg->users = arena_list(fuser->ir->arena);
            g_ptr_array_add(arg->users, value);
        }
    }
}

static void place_along(Fuser *fuser, Value *value, Family family)
{
    Group *group = group_new(fuser, family, value->args[0]);
    group->axes = UINT64_C(1) << value->along.axis;
    group->rows = rows_along(group->domain, group->axes);
    g_ptr_array_add(group->anchors, value);
    adopt(fuser, group, value, value, NULL);
}

static void place(Fuser *fuser, Value *value)
{
    ValueState *state = state_of(fuser, value);
    state->latest = -1;
    for (int i = 0; i < value->arg_count; i++)
        state->latest = MAX(state->latest, state_of(fuser, value->args[i])->latest);

    switch (value->op) {
    case OP_INPUT:
    case OP_STORED:
        state->cost = 1;
        break;
    case OP_REDUCE:
        (value->reduce.inlined ? place_elementwise : place_reduction)(fuser, value);
        break;
    case OP_CONTRACT:
        place_contract(fuser, value);
        break;
    case OP_ATTENTION:
    case OP_CUSTOM: {
        Group *group =
            group_new(fuser, value->op == OP_CUSTOM ? FAMILY_CUSTOM : FAMILY_ATTENTION, NULL);
        g_ptr_array_add(group->anchors, value);
        adopt(fuser, group, value, value, NULL);
        *cost_of(fuser, group) = 0;
        break;
    }
    case OP_SCAN:
        place_along(fuser, value, FAMILY_SCAN);
        break;
    case OP_SORT:
        place_along(fuser, value, FAMILY_SORT);
        break;
    case OP_NMS:
        place_along(fuser, value, FAMILY_NMS);
        break;
    case OP_RESULT:
        /* One thread holds an element of both results of a sort. */
        adopt(fuser, state_of(fuser, value->args[0])->owner, value,
              value->args[0]->op == OP_SORT ? value->args[0] : value, NULL);
        break;
    default:
        place_elementwise(fuser, value);
    }
}

Fusion *fuse(Ir *ir)
{
    Fusion *fusion = ARENA_NEW(ir->arena, Fusion, 1);
    *fusion =
        (Fusion){.ir = ir, .groups = arena_list(ir->arena), .boundaries = arena_list(ir->arena)};
    g_autofree ValueState *states = g_new0(ValueState, ir->values->len);
    g_autoptr(GArray) costs = g_array_new(FALSE, TRUE, sizeof(int));
    Fuser fuser = {ir, fusion, states, costs, 0, -1};

    mark_live(&fuser);
    for (guint id = 0; id < ir->values->len; id++)
        if (states[id].live)
            place(&fuser, g_ptr_array_index(ir->values, id));
    choose_stores(&fuser);
    explain_groups(&fuser);
    choose_riders(&fuser);
    choose_statistics(&fuser);
    bundle_small_maps(&fuser);
    return fusion;
}
