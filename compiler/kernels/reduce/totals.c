#include "kernels/reduce/totals.h"

static const struct {
    const char *type, *member;
    int words;
    const char *results[2];
} reducers[REDUCER_COUNT] = {
    [REDUCER_SUM] = {"Sum", "sum", 1, {"value"}},
    [REDUCER_SAFE_SUM] = {"SafeSum", "sum", 2, {"total()"}},
    [REDUCER_SCALED_SUM] = {"ScaledSum", "sum", 1, {"value"}},
    [REDUCER_PRODUCT] = {"Product", "product", 2, {"total()"}},
    [REDUCER_MIN] = {"Min", "min", 1, {"value"}},
    [REDUCER_MAX] = {"Max", "max", 1, {"value"}},
    [REDUCER_MOMENTS] = {"Moments", "moments", 3, {"mean()", "variance()"}},
    [REDUCER_ARG_MAX] = {"ArgMax", "arg_max", 2, {"value", "key()"}},
    [REDUCER_SOFTMAX] = {"OnlineSoftmax", "softmax", 2, {"largest", "sum()"}},
};

static bool same_state(const Value *a, const Value *b)
{
    return a->reduce.reducer == b->reduce.reducer && a->args[0] == b->args[0] &&
           a->args[a->arg_count - 1] == b->args[b->arg_count - 1];
}

bool owns_state(const GPtrArray *anchors, guint i)
{
    for (guint earlier = 0; earlier < i; earlier++)
        if (same_state(g_ptr_array_index(anchors, earlier), g_ptr_array_index(anchors, i)))
            return false;
    return true;
}

const char *reducer_type(Reducer reducer)
{
    return reducers[reducer].type;
}

int reducer_words(Reducer reducer)
{
    return reducers[reducer].words;
}

int state_words(const Value *anchor)
{
    return reducers[anchor->reduce.reducer].words;
}

int state_bytes(const Group *group)
{
    int bytes = 0, widest = 0;
    for (guint i = 0; i < group->anchors->len; i++) {
        const Value *anchor = g_ptr_array_index(group->anchors, i);
        widest = MAX(widest, type_info[anchor->args[0]->arithmetic].bits / 8);
        bytes += owns_state(group->anchors, i) ? state_words(anchor) : 0;
    }
    return bytes * widest;
}

static const Value *anchor_at(const Group *group, guint i)
{
    return g_ptr_array_index(group->anchors, i);
}

static bool starts_state(const Emitter *emitter, const Group *group, guint i, int round)
{
    return emitter->fusion->pass[anchor_at(group, i)->id] == round && owns_state(group->anchors, i);
}

const char *totals_member(const Emitter *emitter, const Group *group, guint i)
{
    const Value *anchor = anchor_at(group, i);
    guint first = 0;
    while (!same_state(anchor_at(group, first), anchor))
        first++;
    return arena_printf(emitter->arena, "%s%u", reducers[anchor->reduce.reducer].member, first);
}

void totals_declare(Kernel *kernel, const Group *group, int round, const char *type, int rows)
{
    const Emitter *emitter = kernel->emitter;
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    kernel_open_struct(kernel, type);
    for (guint i = 0; i < group->anchors->len; i++) {
        if (!starts_state(emitter, group, i, round))
            continue;
        const Value *anchor = anchor_at(group, i);
        const char *member = totals_member(emitter, group, i);
        kernel_line(kernel, "Vec<%s<%s>, %d> %s;", reducers[anchor->reduce.reducer].type,
                    type_info[anchor->args[0]->arithmetic].hip, rows, member);
        g_ptr_array_add(members, (void *)member);
    }
    kernel_line(kernel, "HGC_FN void merge(const %s &other)", type);
    kernel_line(kernel, "{");
    for (guint i = 0; i < members->len; i++) {
        const char *member = g_ptr_array_index(members, i);
        kernel_line(kernel, "merge_each(%s, other.%s);", member, member);
    }
    kernel_close_function(kernel);
    kernel_close_struct(kernel);
}

void totals_add(Body *body, const Emitter *emitter, const Group *group, int round, Coords at,
                const char *totals, const char *slot)
{
    for (guint i = 0; i < group->anchors->len; i++) {
        if (!starts_state(emitter, group, i, round))
            continue;
        const Value *anchor = anchor_at(group, i);
        const char *factors =
            anchor->reduce.reducer == REDUCER_SUM ? body_factors(body, anchor->args[0], at) : NULL;
        const char *first = factors ? factors : body_value(body, anchor->args[0], at);
        const char *second = anchor->arg_count > 1 ? body_value(body, anchor->args[1], at) : NULL;
        body_line(body, "%s.%s[%s].%s(%s%s%s);", totals, totals_member(emitter, group, i), slot,
                  factors ? "add_product" : "add", first, second ? ", " : "", second ? second : "");
    }
}

void totals_bind(Body *body, const Emitter *emitter, int round, const char *totals,
                 const char *slot)
{
    const Group *group = emitter->group;
    for (guint i = 0; i < group->anchors->len; i++) {
        const Value *anchor = anchor_at(group, i);
        if (emitter->fusion->pass[anchor->id] != round)
            continue;
        body_bind(body, anchor,
                  arena_printf(emitter->arena, "%s.%s[%s].%s", totals,
                               totals_member(emitter, group, i), slot,
                               reducers[anchor->reduce.reducer].results[anchor->reduce.field]));
    }
}
