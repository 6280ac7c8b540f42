/* Choosing which owned values reach memory. */
#include "fuse/fuser.h"

enum { MOST_REDONE = 6 };

static bool is_elementwise(const Value *value)
{
    return value->op == OP_MAP || value->op == OP_VIEW;
}

/* Views are free, so a consumer applies them itself. So it does a node's inner steps, which are
 * wider than the tensor that they start from; but a row's result is best finished once. */
static bool passes_down(const Home *home, const Value *value)
{
    if (value->buffer)
        return false;
    return value->op == OP_VIEW || (value->op == OP_MAP && !value->name && !home->store.per_row);
}

/* Whether a few steps lead to `value` from what its owner stores anyway. */
static bool can_redo(const Fuser *fuser, const Value *value, const Group *owner, int *steps)
{
    if (value->buffer || home_of(fuser, value)->owner != owner)
        return true;
    if (!is_elementwise(value) || --*steps < 0)
        return false;
    for (int i = 0; i < value->arg_count; i++)
        if (!can_redo(fuser, value->args[i], owner, steps))
            return false;
    return true;
}

static void mark_wanted(Fuser *fuser)
{
    for (guint id = fuser->ir->values->len; id-- > 0;) {
        const Value *value = g_ptr_array_index(fuser->ir->values, id);
        Home *home = &fuser->homes[id];
        bool passes = home->wanted && passes_down(home, value);
        home->wanted &= !passes;
        for (int i = 0; home->live && i < value->arg_count; i++) {
            Home *arg = home_of(fuser, value->args[i]);
            arg->wanted |= arg->owner && (arg->owner != home->owner || passes);
        }
    }
}

void choose_stores(Fuser *fuser)
{
    Ir *ir = fuser->ir;
    const Group **writer = ARENA_NEW(ir->arena, const Group *, ir->values->len);
    int *pass = ARENA_NEW(ir->arena, int, ir->values->len);
    mark_wanted(fuser);
    for (guint id = 0; id < ir->values->len; id++) {
        Value *value = g_ptr_array_index(ir->values, id);
        const Home *home = &fuser->homes[id];
        int steps = home->store.per_row ? 1 : MOST_REDONE;
        if (home->wanted && !can_redo(fuser, value, home->owner, &steps))
            ir_spill(ir, value);
        if (home->owner && value->buffer) {
            writer[id] = home->owner;
            g_ptr_array_add(home->owner->stores, ARENA_COPY(ir->arena, Store, &home->store, 1));
        }
        pass[id] = home->store.pass - 1;
    }
    fuser->fusion->writer = writer;
    fuser->fusion->pass = pass;
}
