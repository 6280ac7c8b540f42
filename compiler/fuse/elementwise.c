/* Placing maps and views: in an epilogue, in a map kernel, or nowhere. */
#include "fuse/fuser.h"

static bool may_join(const Fuser *fuser, const Group *group, const Value *value, int cost)
{
    if (group->family == FAMILY_CUSTOM || *cost_of(fuser, group) + cost > MOST_VALUES)
        return false;
    const Value *first = group->anchors->len ? g_ptr_array_index(group->anchors, 0) : group->domain;
    return !fuser->ir->options->no_fuse || first->node == value->node;
}

/* A map joins the group that owns its operands, if one thread holds all of them. */
static bool join_map(Fuser *fuser, Group *group, const Value *value)
{
    Store store = {.per_row = true};
    int cost = value->buffer ? STORE_COST : 1;
    for (int i = 0; i < value->arg_count; i++) {
        const ValueState *arg = state_of(fuser, value->args[i]);
        if (arg->latest < group->number) {
            cost += arg->cost;
            continue;
        }
        /* What an indexed store looks up, and what it writes over, must be in memory already. */
        if (value->op == OP_STORE && i > 0)
            return false;
        if (!arg->owner || (store.at && (store.root != arg->store.root ||
                                         !same_coords(store.at, arg->store.at, value->rank))))
            return false;
        store.root = arg->store.root;
        store.at = arg->store.at;
        store.pass = MAX(store.pass, arg->store.pass);
        store.per_row &= arg->store.per_row;
    }
    if (!may_join(fuser, group, value, cost))
        return false;
    state_of(fuser, value)->store = store;
    adopt(fuser, group, value, store.root, store.at);
    return true;
}

/* A view joins its source's group if it only rearranges the source, or broadcasts a row's result
 * along that row. */
static bool join_view(Fuser *fuser, Group *group, const Value *value)
{
    const ValueState *source = state_of(fuser, value->args[0]);
    if (source->owner != group || value->arg_count > 1 || value->view.guard_count ||
        !may_join(fuser, group, value, 1))
        return false;
    Store store = source->store;
    if (value->view.inverse) {
        store.at = coords_at(value->view.inverse, value->rank, store.at);
    } else if (group->family == FAMILY_REDUCE && !group->rows.split && store.per_row &&
               same_dims(value, group->domain) &&
               same_coords(value->view.map, store.at, value->args[0]->rank)) {
        store.at = NULL;
        store.per_row = false;
    } else {
        return false;
    }
    state_of(fuser, value)->store = store;
    adopt(fuser, group, value, store.root, store.at);
    return true;
}

static bool join_epilogue(Fuser *fuser, const Value *value)
{
    const ValueState *state = state_of(fuser, value);
    if (state->latest < 0 || state->nesting > MOST_NESTING)
        return false;
    Group *group = group_at(fuser, state->latest);
    return value->op == OP_VIEW ? join_view(fuser, group, value) : join_map(fuser, group, value);
}

/* Counts shared operands once, but not across views, which may read them at other elements. */
static int count_values(Fuser *fuser, const Value *value)
{
    int count = 1;
    for (int i = 0; i < value->arg_count; i++) {
        const Value *arg = value->args[i];
        ValueState *state = state_of(fuser, arg);
        if (state->visit == fuser->visit)
            continue;
        state->visit = fuser->visit;
        count += arg->op == OP_MAP && !state->owner ? count_values(fuser, arg) : state->cost;
    }
    return count;
}

static bool divides(const Value *value)
{
    for (int i = 0; value->op == OP_VIEW && i < value->args[0]->rank; i++)
        for (int t = 0; t < value->view.map[i]->count; t++)
            if (value->view.map[i]->terms[t].atom->inner)
                return true;
    return false;
}

static void measure_inlining(Fuser *fuser, const Value *value)
{
    ValueState *state = state_of(fuser, value);
    state->cost = value->op == OP_CONSTANT ? 0 : 1;
    for (int i = 0; i < value->arg_count; i++) {
        const ValueState *arg = state_of(fuser, value->args[i]);
        state->cost += arg->cost;
        if (value->args[i]->buffer)
            continue;
        state->nesting = MAX(state->nesting, arg->nesting);
        state->irregular |= arg->irregular;
        state->reduces |= arg->reduces;
    }
    state->reduces |= value->op == OP_REDUCE;
    state->nesting += divides(value);
    state->irregular |= value->op == OP_VIEW && (value->view.guard_count || value->arg_count > 1);
    if (value->op == OP_VIEW && !state_of(fuser, value->args[0])->cost)
        state->cost = value->view.guard_count > 0;
    if (state->cost > MOST_VALUES / 2) {
        fuser->visit++;
        state->cost = count_values(fuser, value);
    }
}

/* A stored value that is no one's epilogue shares a map kernel with others of its shape. */
static void place_stored(Fuser *fuser, const Value *value)
{
    const ValueState *state = state_of(fuser, value);
    int count = (int)fuser->fusion->groups->len;
    Group *group = NULL;
    for (int n = count - 1; !group && n > state->latest && n >= count - LOOK_BACK; n--) {
        Group *other = group_at(fuser, n);
        if (other->family == FAMILY_MAP && same_dims(other->domain, value) &&
            may_join(fuser, other, value, state->cost + STORE_COST))
            group = other;
    }
    if (!group)
        group = group_new(fuser, FAMILY_MAP, value);
    adopt(fuser, group, value, group->domain, NULL);
}

/* Whether the view only repeats its source, as NumPy's broadcasting does. */
static bool is_broadcast(const Fuser *fuser, const Value *value)
{
    const Value *source = value->args[0];
    const int added = value->rank - source->rank;
    if (added < 0 || value->view.guard_count)
        return false;
    for (int i = 0; i < source->rank; i++)
        if (!extent_is(source->dims[i], 1) &&
            value->view.map[i] != index_axis(fuser->ir->pool, added + i, value->dims[added + i]))
            return false;
    return true;
}

/* Whether only maps and broadcasts lead from `value` to the next of the graph's tensors. */
static bool stays_elementwise(const Fuser *fuser, const Value *value)
{
    if (value->op != OP_MAP && !(value->op == OP_VIEW && is_broadcast(fuser, value)))
        return false;
    const GPtrArray *users = state_of(fuser, value)->users;
    for (guint i = 0; !value->name && users && i < users->len; i++)
        if (!stays_elementwise(fuser, g_ptr_array_index(users, i)))
            return false;
    return true;
}

/* A concatenation or a gather that several kernels need, such as a network's first residual: in
 * memory, each can load it in whole tiles. */
static bool is_worth_storing(const Fuser *fuser, const Value *value)
{
    const ValueState *state = state_of(fuser, value);
    if (!state->irregular || !value->name || !state->users || fuser->ir->workspace_limited)
        return false;
    const Node *first = ((const Value *)g_ptr_array_index(state->users, 0))->node;
    bool several = false, elementwise = true;
    for (guint i = 0; i < state->users->len; i++) {
        const Value *user = g_ptr_array_index(state->users, i);
        several |= user->node != first;
        elementwise = elementwise && stays_elementwise(fuser, user);
    }
    return several && !elementwise;
}

void place_elementwise(Fuser *fuser, Value *value)
{
    ValueState *state = state_of(fuser, value);
    measure_inlining(fuser, value);
    /* Only the product that it was made for can evaluate it. */
    if (state->reduces)
        return;
    if (value->late) {
        if (fuser->first_late < 0)
            fuser->first_late = (int)fuser->fusion->groups->len;
        state->latest = MAX(state->latest, fuser->first_late - 1);
    } else if (value->arg_count && join_epilogue(fuser, value)) {
        return;
    }
    /* A view that broadcasts or pads is larger than its source: the next map is stored instead. */
    bool compact = value->op == OP_MAP || (value->op == OP_VIEW && value->view.inverse);
    if (compact && (state->cost > MOST_VALUES / 2 || state->nesting > MOST_NESTING ||
                    is_worth_storing(fuser, value)))
        ir_materialize(fuser->ir, value);
    if (value->buffer)
        place_stored(fuser, value);
}
