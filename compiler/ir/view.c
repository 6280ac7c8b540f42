/* Making views. */
#include "ir/intern.h"
#include "ir/lookup.h"

#include <math.h>

static bool same_shape(const Value *value, int rank, const Extent *dims)
{
    return value->rank == rank && extents_equal(value->dims, dims, rank);
}

/* How far one step along each axis moves in the source, were that packed in its own order. */
static void find_steps(Ir *ir, const Value *view, Extent *steps)
{
    const Value *source = view->args[0];
    const Index *position = index_constant(ir->pool, 0);
    for (int i = 0; i < source->rank; i++) {
        int axis = source->order[i];
        position = index_add(index_mul(position, source->dims[axis]), view->view.map[axis]);
    }
    for (int i = 0; i < view->rank; i++) {
        const Index *part = index_part(position, index_axis(ir->pool, i, view->dims[i]));
        steps[i] = extent_of(0);
        for (int t = 0; t < part->count; t++) {
            const Atom *atom = part->terms[t].atom;
            Extent inner = extent_of(1), step;
            /* A remainder or a clamp moves as its operand does; a quotient moves last. */
            if (atom->kind == ATOM_MOD)
                index_stride(atom->inner, index_axis(ir->pool, i, view->dims[i]), &inner);
            step = extent_mul(part->terms[t].times, inner.factor ? inner : extent_of(1));
            if (!steps[i].max || ABS(step.max) < ABS(steps[i].max))
                steps[i] = step;
        }
    }
}

void view_inherit(Ir *ir, Value *view)
{
    const Value *source = view->args[0];
    view->spread = MIN(extent_product(view->dims, view->rank).typical, source->spread);
    if (view->view.fill == 0 || (isnan(view->view.fill) && isnan(lookup_fill(source->exact))))
        view->exact = source->exact;
    Extent steps[MAX_IR_RANK];
    find_steps(ir, view, steps);
    view->order = order_by_strides(ir->arena, view->rank, view->dims, steps);
}

Value *ir_make_view(Ir *ir, int rank, const Extent *dims, View view, int arg_count,
                    Value *const *args)
{
    Value *source = args[0];
    Guard *guards = ARENA_NEW(ir->arena, Guard, view.guard_count);
    int guard_count = 0;
    for (int i = 0; i < view.guard_count; i++)
        if (!index_within(view.guards[i].index, view.guards[i].limit))
            guards[guard_count++] = view.guards[i];
    bool identity = !guard_count && same_shape(source, rank, dims);
    for (int i = 0; identity && i < rank; i++)
        identity = view.map[i] == index_axis(ir->pool, i, dims[i]);
    if (identity)
        return source;

    Value *value = ir_value(ir, OP_VIEW, source->type, rank, dims, arg_count, args);
    value->view = (View){ARENA_COPY(ir->arena, const Index *, view.map, source->rank), view.inverse,
                         guard_count, guards, guard_count ? view.fill : 0};
    value->arithmetic = source->arithmetic;
    view_inherit(ir, value);
    return ir_intern(ir, value);
}

Value *ir_view(Ir *ir, Value *source, int rank, const Extent *dims, Coords map)
{
    return ir_make_view(ir, rank, dims, (View){.map = map}, 1, &source);
}

Value *ir_padded_view(Ir *ir, Value *source, int rank, const Extent *dims, Coords map,
                      int guard_count, const Guard *guards, double fill)
{
    return ir_make_view(ir, rank, dims, (View){map, NULL, guard_count, guards, fill}, 1, &source);
}

Value *ir_never_empty(Ir *ir, Value *source, uint64_t axes, double fill)
{
    Extent dims[MAX_IR_RANK];
    Guard guards[MAX_IR_RANK];
    int count = 0;
    for (int i = 0; i < source->rank; i++) {
        dims[i] = axes >> i & 1 ? extent_never_zero(source->dims[i]) : source->dims[i];
        if (!extent_equal(dims[i], source->dims[i]))
            guards[count++] = (Guard){index_axis(ir->pool, i, dims[i]), source->dims[i]};
    }
    return !count ? source
                  : ir_padded_view(ir, source, source->rank, dims,
                                   coords_axes(ir->pool, source->rank, dims), count, guards, fill);
}

Value *ir_reshape(Ir *ir, Value *source, int rank, const Extent *dims)
{
    if (same_shape(source, rank, dims))
        return source;
    /* An empty tensor's dims need not multiply to the same product. */
    if (extent_is_empty(extent_product(dims, rank))) {
        Value *zero = ir_constant(ir, source->type, (Number){0});
        return ir_view(ir, zero, rank, dims, coords_axes(ir->pool, 1, zero->dims));
    }
    const Index *map[MAX_IR_RANK], **inverse = ARENA_NEW(ir->arena, const Index *, rank);
    Coords own = coords_axes(ir->pool, rank, dims);
    Coords theirs = coords_axes(ir->pool, source->rank, source->dims);
    coords_unflatten(coords_flatten(ir->pool, own, rank, dims), NULL, source->rank, source->dims,
                     map);
    coords_unflatten(coords_flatten(ir->pool, theirs, source->rank, source->dims), NULL, rank, dims,
                     inverse);
    return ir_make_view(ir, rank, dims, (View){.map = map, .inverse = inverse}, 1, &source);
}

Value *ir_broadcast(Ir *ir, Value *source, int rank, const Extent *dims)
{
    if (extent_equal(extent_product(source->dims, source->rank), extent_product(dims, rank)))
        return ir_reshape(ir, source, rank, dims);
    const Index *map[MAX_IR_RANK];
    for (int i = 0; i < source->rank; i++) {
        int axis = i + rank - source->rank;
        map[i] = extent_is(source->dims[i], 1) ? index_constant(ir->pool, 0)
                                               : index_axis(ir->pool, axis, dims[axis]);
    }
    return ir_view(ir, source, rank, dims, map);
}

Value *ir_transpose(Ir *ir, Value *source, const int *permutation)
{
    Extent dims[MAX_IR_RANK];
    const Index *map[MAX_IR_RANK], **inverse = ARENA_NEW(ir->arena, const Index *, source->rank);
    for (int i = 0; i < source->rank; i++) {
        dims[i] = source->dims[permutation[i]];
        map[permutation[i]] = index_axis(ir->pool, i, dims[i]);
        inverse[i] = index_axis(ir->pool, permutation[i], dims[i]);
    }
    return ir_make_view(ir, source->rank, dims, (View){.map = map, .inverse = inverse}, 1, &source);
}
