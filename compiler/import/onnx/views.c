/* The steps that only move elements. */
#include "import/onnx/build.h"

/* Up to this many elements, a slice of sizes stays sizes. */
enum { FEW = 4096 };

/* `result` holds elements of `x`. */
static Value *moved(Value *result, const Value *x)
{
    result->held = x->held;
    return result;
}

static Value *finish_view(Draft *draft, Value *x)
{
    draft_input(draft, ROLE_X, x);
    return moved(draft_result(draft, ROLE_Y, x->type), x);
}

Value *op_reshape(const Call *c, Value *x, Shape shape)
{
    if (shape_equal(value_shape(x), shape))
        return x;
    Value *y = moved(value_new(c, x->type, shape), x);
    require(c, extent_equal(value_count(y), value_count(x)), "cannot reshape %s to %s",
            shown_dims(c, x), shown_dims(c, y));
    y->name = x->data ? x->name : NULL;
    y->data = x->data;
    y->places = x->places ? op_reshape(c, x->places, shape) : NULL;
    if (y->data || y->places || value_is_empty(y))
        return y;
    if (x->rank + y->rank == 1) {
        y->tensor = x->tensor;
        return y;
    }
    Draft draft = draft_node(c, NODE_RESHAPE, x->type);
    draft_dims(&draft, OPT_DIM, shape.rank ? shape : SHAPE(ONE));
    return op_reshape(c, finish_view(&draft, x), shape);
}

static bool is_few(const Value *value)
{
    const Extent count = value_count(value);
    return extent_is_fixed(count) && count.factor <= FEW;
}

Value *op_expand(const Call *c, Value *x, Shape shape)
{
    shape = broadcast_shapes(c, value_shape(x), shape);
    Value *y = moved(value_new(c, x->type, shape), x);
    if (value_is_empty(y))
        return y;
    if (extent_equal(value_count(y), value_count(x)))
        return op_reshape(c, x, shape);
    if (x->places && is_few(y))
        return sizes_at_places(c, op_expand(c, x->places, shape), x->type);
    Draft draft = draft_node(c, NODE_POINTWISE, x->type);
    draft_integer(&draft, OPT_OPERATION, PW_IDENTITY);
    draft_input(&draft, ROLE_IN_0, x);
    y = draft_shaped_output(&draft, ROLE_OUT_0, x->type, shape);
    draft_commit(&draft);
    return moved(y, x);
}

Value *op_transpose(const Call *c, Value *x, const int *permutation)
{
    Shape shape = {.rank = x->rank};
    int64_t order[MAX_RANK];
    bool moves = false;
    for (int i = 0; i < x->rank; i++) {
        shape.dims[i] = x->dims[order[i] = permutation[i]];
        moves |= permutation[i] != i;
    }
    if (!moves || value_is_empty(x))
        return op_reshape(c, x, shape);
    if (x->places)
        return sizes_at_places(c, op_transpose(c, x->places, permutation), x->type);
    Draft draft = draft_node(c, NODE_TRANSPOSE, x->type);
    draft_integers(&draft, OPT_PERMUTATION, order, x->rank);
    return finish_view(&draft, x);
}

static void check_axis(const Call *c, const Value *x, int axis)
{
    require(c, axis >= 0 && axis < x->rank, "an operand is %s, which has too few dims",
            shown_dims(c, x));
}

Value *op_move_axis(const Call *c, Value *x, int from, int to)
{
    check_axis(c, x, from);
    check_axis(c, x, to);
    int permutation[MAX_RANK];
    for (int i = 0, next = 0; i < x->rank; i++) {
        next += next == from;
        permutation[i] = i == to ? from : next++;
    }
    return op_transpose(c, x, permutation);
}

Value *op_squeeze(const Call *c, Value *x, Axes axes)
{
    Shape shape = {0};
    for (int i = 0; i < x->rank; i++)
        if (axes >> i & 1)
            require(c, extent_is(x->dims[i], 1), "dim %d of %s is not 1", i, shown_dims(c, x));
        else
            shape.dims[shape.rank++] = x->dims[i];
    return op_reshape(c, x, shape);
}

Value *op_regroup(const Call *c, Value *x, int first, int end, Shape dims)
{
    require(c, first >= 0 && end <= x->rank, "an operand is %s, which has too few dims",
            shown_dims(c, x));
    Shape shape = value_dims(x, 0, first);
    for (int i = 0; i < dims.rank; i++)
        shape_append(c, &shape, dims.dims[i]);
    for (int i = end; i < x->rank; i++)
        shape_append(c, &shape, x->dims[i]);
    return op_reshape(c, x, shape);
}

Value *op_unsqueeze(const Call *c, Value *x, int axis)
{
    return op_regroup(c, x, axis, axis, SHAPE(ONE));
}

Value *op_raise(const Call *c, Value *x, int rank)
{
    Shape ones = {0};
    for (int i = x->rank; i < rank; i++)
        shape_append(c, &ones, ONE);
    return op_regroup(c, x, 0, 0, ones);
}

Value *op_along(const Call *c, Value *vector, int axis, int rank)
{
    if (!vector)
        return NULL;
    Shape shape = {0};
    for (int i = 0; i < rank; i++)
        shape_append(c, &shape, i == axis ? value_count(vector) : ONE);
    return op_reshape(c, vector, shape);
}

Value *op_stride(const Call *c, Value *x, int axis, Extent start, Extent count, int64_t step)
{
    check_axis(c, x, axis);
    Shape shape = value_shape(x);
    shape.dims[axis] = count;
    Value *y = moved(value_new(c, x->type, shape), x);
    if (value_is_empty(y))
        return y;
    if (extent_is(count, 1))
        step = 1;
    if (step == 1 && extent_is(start, 0) && extent_equal(count, x->dims[axis]))
        return x;
    if (x->places && is_few(y) && extent_is_fixed(start))
        return sizes_at_places(c, op_stride(c, x->places, axis, start, count, step), x->type);
    if (step < 0) {
        Value *steps = op_mul(c, op_positions(c, count, 0), known_integer(c, step));
        return op_gather(c, x, axis, op_add(c, steps, size_scalar(c, start)));
    }
    Extent *ranges = ARENA_NEW(c->arena, Extent, 2 * x->rank);
    int64_t steps[MAX_RANK];
    for (ptrdiff_t i = 0; i < x->rank; i++) {
        ranges[2 * i] = i == axis ? start : extent_of(0);
        ranges[2 * i + 1] = extent_of(-1);
        steps[i] = i == axis ? step : 1;
    }
    ranges[2 * axis + 1] = extent_add(start, extent_plus(extent_scale(count, step), 1 - step));
    Draft draft = draft_node(c, NODE_SLICE, x->type);
    draft_option(&draft, OPT_SLICES, x->rank)->extents = ranges;
    if (step > 1)
        draft_integers(&draft, OPT_SLICE_STRIDES, steps, x->rank);
    return finish_view(&draft, x);
}

Value *op_slice(const Call *c, Value *x, int axis, Extent start, Extent count)
{
    return op_stride(c, x, axis, start, count, 1);
}

Value *op_part(const Call *c, Value *x, int axis, int64_t i, int64_t parts)
{
    check_axis(c, x, axis);
    const Extent size = exact_quotient(c, x->dims[axis], extent_of(parts), "cannot split evenly");
    return op_slice(c, x, axis, extent_scale(size, i), size);
}

Value *op_pick(const Call *c, Value *x, int axis, int64_t position)
{
    return op_squeeze(c, op_slice(c, x, axis, extent_of(position), ONE), 1U << axis);
}

Value *op_concat(const Call *c, Value *const *parts, int count, int axis)
{
    check_axis(c, parts[0], axis);
    spend(c, count * (int64_t)sizeof(Value *));
    Value **kept = ARENA_NEW(c->arena, Value *, count);
    int kept_count = 0;
    bool all_sizes = true, any_places = false;
    for (int i = 0; i < count; i++) {
        require(c, parts[i]->type == parts[0]->type && parts[i]->rank == parts[0]->rank,
                "cannot join %s %s and %s %s", type_info[parts[0]->type].json,
                shown_dims(c, parts[0]), type_info[parts[i]->type].json, shown_dims(c, parts[i]));
        if (!value_is_empty(parts[i]))
            kept[kept_count++] = parts[i];
        all_sizes = all_sizes && has_sizes(parts[i]);
        any_places = any_places || parts[i]->places;
    }
    if (!kept_count) {
        Shape shape = value_shape(parts[0]);
        for (int i = 1; i < count; i++)
            shape.dims[axis] = extent_add(shape.dims[axis], parts[i]->dims[axis]);
        return value_new(c, parts[0]->type, shape);
    }
    if (kept_count == 1)
        return kept[0];
    if (all_sizes && any_places) {
        for (int i = 0; i < kept_count; i++)
            kept[i] = places_of(c, kept[i]);
        return sizes_at_places(c, op_concat(c, kept, kept_count, axis), parts[0]->type);
    }
    Draft draft = draft_node(c, NODE_CONCATENATE, parts[0]->type);
    draft_integer(&draft, OPT_AXIS, axis);
    for (int i = 0; i < kept_count; i++)
        draft_input(&draft, ROLE_INPUT, kept[i]);
    return moved(draft_result(&draft, ROLE_Y, parts[0]->type), parts[0]);
}

Value *op_join(const Call *c, Value *first, Value *second, int axis)
{
    return op_concat(c, (Value *[]){first, second}, 2, axis);
}

Value *op_stack(const Call *c, Value *const *parts, int count, int axis)
{
    Value **raised = ARENA_NEW(c->arena, Value *, count);
    for (int i = 0; i < count; i++)
        raised[i] = op_unsqueeze(c, parts[i], axis);
    return op_concat(c, raised, count, axis);
}

Value *op_pad(const Call *c, Value *x, int axis, Extent before, Extent after, Value *fill)
{
    check_axis(c, x, axis);
    if (extent_is(before, 0) && extent_is(after, 0))
        return x;
    Shape sides[2] = {value_shape(x), value_shape(x)}, shape = value_shape(x);
    shape.dims[axis] = extent_add(x->dims[axis], extent_add(before, after));
    fill = op_reshape(c, op_convert(c, fill, x->type), (Shape){0});
    if (value_is_empty(x) || value_is_empty(value_new(c, x->type, shape)))
        return op_expand(c, fill, shape);
    for (int i = 0; i < x->rank; i++) {
        sides[0].dims[i] = i == axis ? before : extent_of(0);
        sides[1].dims[i] = i == axis ? after : extent_of(0);
    }
    Draft draft = draft_node(c, NODE_PAD, x->type);
    draft_dims(&draft, OPT_PAD_PRE, sides[0]);
    draft_dims(&draft, OPT_PAD_POST, sides[1]);
    draft_input(&draft, ROLE_VALUE, fill);
    return finish_view(&draft, x);
}

Value *op_gather(const Call *c, Value *x, int axis, Value *indices)
{
    check_axis(c, x, axis);
    require(c, type_info[indices->type].kind == CLASS_INTEGER, "the indices are %s; need integers",
            type_info[indices->type].json);
    Shape shape = value_dims(x, 0, axis);
    for (int i = 0; i < indices->rank; i++)
        shape_append(c, &shape, indices->dims[i]);
    for (int i = axis + 1; i < x->rank; i++)
        shape_append(c, &shape, x->dims[i]);
    Value *y = moved(value_new(c, x->type, shape), x);
    if (value_is_empty(y))
        return y;
    if (has_sizes(indices) && extent_is(value_count(indices), 1)) {
        const Extent position = size_at(c, indices, 0);
        if (extent_bounds(position).low >= 0 &&
            extent_at_most(extent_plus(position, 1), x->dims[axis]))
            return op_reshape(c, op_slice(c, x, axis, position, ONE), shape);
    }
    if (x->places && indices->data && is_few(y))
        return sizes_at_places(c, op_gather(c, x->places, axis, indices), x->type);
    Draft draft = draft_node(c, NODE_GATHER, x->type);
    draft_integer(&draft, OPT_AXIS, axis);
    draft_input(&draft, ROLE_INDICES, indices);
    return op_reshape(c, finish_view(&draft, x), shape);
}

Value *op_wrap_indices(const Call *c, Value *indices, Extent size)
{
    require(c, type_info[indices->type].kind == CLASS_INTEGER, "the indices are %s; need integers",
            type_info[indices->type].json);
    Value *wide = op_convert(c, indices, TYPE_I64);
    Value *is_negative = op_scalar(c, PW_CMP_LT, wide, 0);
    if (is_known_to_be(is_negative, 0))
        return indices;
    Value *wrapped = op_select(c, is_negative, op_add(c, wide, size_scalar(c, size)), wide);
    /* A fault then names what the model's author knows. */
    if (indices->name && wrapped->tensor && wrapped->tensor->is_virtual)
        wrapped->tensor->name = indices->name;
    return wrapped;
}

Value *op_flatten(const Call *c, Value *x, int first, int end)
{
    require(c, first >= 0 && end <= x->rank, "an operand is %s, which has too few dims",
            shown_dims(c, x));
    const Extent size = value_count(value_new(c, x->type, value_dims(x, first, end)));
    return op_regroup(c, x, first, end, SHAPE(size));
}
