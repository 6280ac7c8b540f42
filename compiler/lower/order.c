/* Scan, sort and non-maximum suppression. */
#include "ir/order.h"
#include "lower/lower.h"

static Value *reversed(Ir *ir, Value *x, int axis)
{
    const Index **map = coords_axes(ir->pool, x->rank, x->dims);
    map[axis] = index_sub(index_plus(index_extent(ir->pool, x->dims[axis]), -1), map[axis]);
    return ir_make_view(ir, x->rank, x->dims, (View){.map = map, .inverse = map}, 1, &x);
}

Value *shifted(Ir *ir, Value *x, int axis, int by, double fill)
{
    const Index **map = coords_axes(ir->pool, x->rank, x->dims);
    map[axis] = index_plus(map[axis], -by);
    return ir_padded_view(ir, x, x->rank, x->dims, map, 1, &(Guard){map[axis], x->dims[axis]},
                          fill);
}

void lower_scan(Ir *ir)
{
    const AxisAttributes *along = &ir->node->along;
    Value *x = ir_cast(ir, ir_operand(ir, ROLE_X), ir_arithmetic(ir));
    if (along->reverse)
        x = reversed(ir, x, along->axis);
    if (along->exclusive)
        x = shifted(ir, x, along->axis, 1, combine_identity(along->mode));
    x = ir_scan(ir, x, along->axis, along->mode, NULL);
    ir_define(ir, ROLE_Y, along->reverse ? reversed(ir, x, along->axis) : x);
}

/* The first largest element, as when a token is chosen, takes only a reduction. */
static void lower_largest(Ir *ir, Value *x, int axis)
{
    x = ir_map(ir, PW_IDENTITY, x, NULL, NULL);
    Value *places = ir_index(ir, index_axis(ir->pool, axis, x->dims[axis]), x->rank, x->dims);
    Reduce reduce = {.reducer = REDUCER_ARG_MAX, .axes = UINT64_C(1) << axis};
    ir_define(ir, ROLE_Y, ir_reduce(ir, reduce, x, places));
    reduce.field = 1;
    ir_define(ir, ROLE_INDEX, ir_reduce(ir, reduce, x, places));
}

void lower_sort(Ir *ir)
{
    const AxisAttributes *along = &ir->node->along;
    const Tensor *y = node_tensor(ir->node, ROLE_Y);
    const Extent kept = (y ? y : node_tensor(ir->node, ROLE_INDEX))->dims[along->axis];
    Value *x = ir_operand(ir, ROLE_X), *sorted[SORTED_COUNT];
    const Extent length = x->dims[along->axis];
    if (extent_is(kept, 1) && along->reverse && type_is_float(x->type) && length.min > 1 &&
        length.max < INT32_MAX) {
        lower_largest(ir, x, along->axis);
        return;
    }
    ir_sort(ir, x, (Along){.axis = along->axis, .descending = along->reverse}, kept, sorted);
    ir_define(ir, ROLE_Y, sorted[SORTED_ELEMENTS]);
    ir_define(ir, ROLE_INDEX, sorted[SORTED_PLACES]);
}

static Value *one_element(Ir *ir, Value *value)
{
    return ir_map(ir, PW_IDENTITY, ir_reshape(ir, value, 1, (Extent[]){extent_of(1)}), NULL, NULL);
}

void lower_nms(Ir *ir)
{
    const Tensor *index = node_tensor(ir->node, ROLE_INDEX);
    Value *scores = ir_operand(ir, ROLE_SCORES), *least = ir_operand(ir, ROLE_SCORE_THRESHOLD);
    Extent dims[MAX_RANK];
    for (int i = 0; i <= scores->rank; i++)
        dims[i] = i < scores->rank ? scores->dims[i] : extent_of(4);
    Value *boxes = ir_map(ir, PW_IDENTITY, ir_operand(ir, ROLE_BOXES), NULL, NULL);

    Value *args[NMS_ARGUMENTS] = {[NMS_SCORES] = scores};
    args[NMS_BOXES] = ir_broadcast(ir, boxes, scores->rank + 1, dims);
    args[NMS_OVERLAP] = one_element(ir, ir_operand(ir, ROLE_IOU_THRESHOLD));
    args[NMS_ADMITTED] = least ? ir_map(ir, PW_CMP_GT, scores, one_element(ir, least), NULL)
                               : ir_broadcast(ir, ir_integer(ir, 1), scores->rank, scores->dims);
    Value *kept = ir_value(ir, OP_NMS, TYPE_I32, index->rank, index->dims, NMS_ARGUMENTS, args);
    kept->along = (Along){.axis = scores->rank - 1, .descending = true};
    ir_define(ir, ROLE_INDEX, kept);
}
