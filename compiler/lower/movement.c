/* Nodes that move data: they are views, or a few maps of views. */
#include "lower/lookup.h"
#include "lower/lower.h"

#include <math.h>

void lower_reshape(Ir *ir)
{
    const Tensor *y = node_tensor(ir->node, ROLE_Y);
    ir_define(ir, ROLE_Y, ir_reshape(ir, ir_operand(ir, ROLE_X), y->rank, y->dims));
}

void lower_transpose(Ir *ir)
{
    ir_define(ir, ROLE_Y,
              ir_transpose(ir, ir_operand(ir, ROLE_X), ir->node->transpose.permutation));
}

void lower_slice(Ir *ir)
{
    const Tensor *y = node_tensor(ir->node, ROLE_Y);
    const SliceAttributes *slice = &ir->node->slice;
    const Index **map = coords_axes(ir->pool, y->rank, y->dims);
    for (int i = 0; i < y->rank; i++)
        map[i] = index_add(index_times(map[i], slice->step[i]),
                           index_signed_extent(ir->pool, slice->start[i]));
    ir_define(ir, ROLE_Y, ir_view(ir, ir_operand(ir, ROLE_X), y->rank, y->dims, map));
}

/* `source` in a box of `dims` that starts at `start` in it, with 0 outside it. */
static Value *window_on(Ir *ir, Value *source, const Extent *dims, const Extent *start)
{
    const Index **map = coords_axes(ir->pool, source->rank, dims);
    Guard inside[MAX_RANK];
    int count = 0;
    for (int i = 0; i < source->rank; i++) {
        map[i] = index_add(map[i], index_signed_extent(ir->pool, start[i]));
        if (!extent_is(start[i], 0) || !extent_equal(dims[i], source->dims[i]))
            inside[count++] = (Guard){map[i], source->dims[i]};
    }
    return ir_padded_view(ir, source, source->rank, dims, map, count, inside, 0);
}

Value *in_registers_of(Ir *ir, Value *value, DataType type)
{
    return value->arithmetic == type_arithmetic(type) ? value : ir_cast(ir, value, type);
}

void lower_pad(Ir *ir)
{
    const Tensor *y = node_tensor(ir->node, ROLE_Y), *given = node_tensor(ir->node, ROLE_VALUE);
    const Extent *start = ir->node->slice.start;
    Value *x = in_registers_of(ir, ir_operand(ir, ROLE_X), y->type);
    Value *padded = window_on(ir, x, y->dims, start);
    if (given &&
        (given->kind != TENSOR_CONSTANT || given->value.real != 0 || signbit(given->value.real))) {
        Value *ones = ir_broadcast(ir, ir_integer(ir, 1), x->rank, x->dims);
        Value *value = ir_reshape(ir, ir_tensor(ir, given), 1, (Extent[]){extent_of(1)});
        padded =
            ir_map_in(ir, x->arithmetic, PW_BINARY_SELECT, padded,
                      in_registers_of(ir, value, y->type), window_on(ir, ones, y->dims, start));
    }
    ir_define(ir, ROLE_Y, padded);
}

/* `part`, placed at `start` along `axis` of a value that is `length` long there. */
static Value *place(Ir *ir, Value *part, int axis, Extent start, Extent length)
{
    Extent dims[MAX_RANK], starts[MAX_RANK];
    for (int i = 0; i < part->rank; i++) {
        dims[i] = i == axis ? length : part->dims[i];
        starts[i] = i == axis ? extent_scale(start, -1) : extent_of(0);
    }
    return window_on(ir, part, dims, starts);
}

/* Joins halves, so that many parts make a shallow expression. `length` is that of the whole, whose
 * form may differ from that of a sum in another order. */
static Value *concatenate(Ir *ir, Value **parts, int count, int axis, Extent length)
{
    if (count == 1)
        return place(ir, parts[0], axis, extent_of(0), length);
    Extent halves[2] = {0};
    for (int i = 0; i < count; i++)
        halves[i >= count / 2] = extent_add(halves[i >= count / 2], parts[i]->dims[axis]);
    const Extent middle = halves[0];
    Value *first = concatenate(ir, parts, count / 2, axis, middle);
    Value *second = concatenate(ir, parts + count / 2, count - count / 2, axis, halves[1]);
    first = place(ir, first, axis, extent_of(0), length);
    second = place(ir, second, axis, middle, length);
    const Index *along = index_axis(ir->pool, axis, length);
    const Index *past = extent_is_fixed(middle)
                            ? index_div(along, middle)
                            : index_plus(index_sub(along, index_extent(ir->pool, middle)), 1);
    return ir_map_in(ir, first->arithmetic, PW_BINARY_SELECT, second, first,
                     ir_index(ir, index_clamp(past, extent_of(2)), first->rank, first->dims));
}

void lower_size(Ir *ir)
{
    const SizeAttributes *size = &ir->node->size;
    const Tensor *y = node_tensor(ir->node, ROLE_Y);
    const Extent one = extent_of(1);
    Value *parts[MAX_RANK] = {0};
    for (int i = 0; i < size->count; i++)
        parts[i] = in_registers_of(
            ir, ir_index(ir, index_signed_extent(ir->pool, size->sizes[i]), 1, &one), y->type);
    ir_define(ir, ROLE_Y, concatenate(ir, parts, size->count, 0, extent_of(size->count)));
}

/* Select may have the parts written where they belong: see kernels/concatenation.h. */
static void note_concatenation(Ir *ir, const Value *value, Value *const *parts, int count, int axis)
{
    enum { MOST_PARTS = 128, LOOK_BACK = 16 };
    Concatenation own = {value, axis, arena_list(ir->arena)};
    const GPtrArray *earlier = ir->concatenations;
    for (int i = 0; i < count && own.parts->len <= MOST_PARTS; i++) {
        const Concatenation *inner = NULL;
        for (guint back = 1; !inner && back <= MIN(earlier->len, LOOK_BACK); back++) {
            const Concatenation *other = earlier->pdata[earlier->len - back];
            inner = other->value == parts[i] && other->axis == axis ? other : NULL;
        }
        if (inner)
            g_ptr_array_extend(own.parts, inner->parts, NULL, NULL);
        else
            g_ptr_array_add(own.parts, parts[i]);
    }
    if (count > 1 && own.parts->len <= MOST_PARTS)
        g_ptr_array_add(ir->concatenations, ARENA_COPY(ir->arena, Concatenation, &own, 1));
}

void lower_concatenate(Ir *ir)
{
    const Node *node = ir->node;
    const Tensor *y = node_tensor(node, ROLE_Y);
    const int axis = node->along.axis;
    Value **parts = ARENA_NEW(ir->arena, Value *, node->port_count);
    int count = 0;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (!port->is_output && !extent_is_empty(port->tensor->dims[axis]))
            parts[count++] = in_registers_of(ir, ir_tensor(ir, port->tensor), y->type);
    ir_define(ir, ROLE_Y,
              count ? concatenate(ir, parts, count, axis, y->dims[axis]) : ir_number(ir, 0));
    note_concatenation(ir, ir_tensor(ir, y), parts, count, axis);
}

void lower_gather(Ir *ir)
{
    const Tensor *y = node_tensor(ir->node, ROLE_Y);
    int axis = ir->node->along.axis;
    Value *x = ir_operand(ir, ROLE_X), *indices = lookup_operand(ir, ROLE_INDICES);
    Extent limit = x->dims[axis];
    double fill = lookup_fill(y->type);
    if (!isnan(fill) != !isnan(lookup_fill(x->type)))
        x = ir_cast(ir, x, y->type);

    Coords own = coords_axes(ir->pool, y->rank, y->dims);
    Guard valid = lookup_check(ir, ROLE_INDICES, indices, 0, limit)->guards[0];
    valid.index = index_at(valid.index, own + axis);
    Access access;
    access_of(ir->pool, indices, own + axis, &access);
    const Index *map[MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        map[i] = own[i <= axis ? i : i + indices->rank - 1];
    map[axis] = index_lookup(access.buffer, access.offset, limit);
    ir_define(ir, ROLE_Y,
              ir_make_view(ir, y->rank, y->dims, (View){map, NULL, 1, &valid, fill}, 2,
                           (Value *[]){x, indices}));
}

/* `source` with `last` for its last coordinate and `length` for its last extent. */
static Value *along_last(Ir *ir, Value *source, Extent length, const Index *last)
{
    Extent *dims = ARENA_COPY(ir->arena, Extent, source->dims, source->rank);
    dims[source->rank - 1] = length;
    const Index **map = coords_axes(ir->pool, source->rank, dims);
    map[source->rank - 1] = last;
    return ir_view(ir, source, source->rank, dims, map);
}

void lower_rope(Ir *ir)
{
    const RopeAttributes *rope = &ir->node->rope;
    Value *x = ir_operand(ir, ROLE_X);
    Extent length = x->dims[x->rank - 1], rotated = extent_of(rope->dim);
    Extent half = extent_of(rope->dim / 2);

    /* Outside the rotated part these indices wrap, and what they give is not selected. */
    const Index *from_start = index_plus(index_axis(ir->pool, x->rank - 1, length), -rope->offset);
    const Index *opposite = index_mod(index_plus(from_start, half.factor), rotated);
    Value *partner = along_last(ir, x, length, index_plus(opposite, rope->offset));
    Value *freqs = ir_operand(ir, ROLE_FREQS);
    const Index *own = index_plus(index_axis(ir->pool, freqs->rank - 1, length), -rope->offset);

    /* Angles are usually shared by heads and batches: their sines are then worked out once. */
    Value *trig[2];
    for (int i = 0; i < 2; i++) {
        trig[i] = ir_map(ir, i ? PW_SIN : PW_COS, freqs, NULL, NULL);
        trig[i]->worth_storing |= x->spread >= 1 << 20 && x->spread >= 16 * freqs->spread;
        trig[i] = along_last(ir, trig[i], length, index_mod(own, rotated));
    }
    const Index *sign =
        index_plus(index_times(index_div(index_mod(from_start, rotated), half), 2), -1);
    partner = ir_map(ir, PW_MUL, partner, ir_index(ir, sign, x->rank, x->dims), NULL);
    Value *y = ir_map(ir, PW_ADD, ir_map(ir, PW_MUL, x, trig[0], NULL),
                      ir_map(ir, PW_MUL, partner, trig[1], NULL), NULL);
    if (!extent_equal(rotated, length)) {
        Value *outside = ir_index(ir, index_div(from_start, rotated), x->rank, x->dims);
        y = ir_map(ir, PW_BINARY_SELECT, x, y, outside);
    }
    if (rope->output_scale != 1)
        y = ir_map(ir, PW_MUL, y, ir_number(ir, rope->output_scale), NULL);
    ir_define(ir, ROLE_Y, y);
}
