#include "ir/rows.h"

#include <math.h>

Rows rows_along(const Value *value, uint64_t axes)
{
    Rows rows = {.count = extent_of(1), .length = extent_of(1)};
    for (int i = 0; i < value->rank; i++) {
        int axis = value->order[i];
        if (extent_is(value->dims[axis], 1))
            continue;
        rows.interleaved = !(axes >> axis & 1);
        if (rows.interleaved) {
            rows.kept[rows.kept_count++] = axis;
            rows.count = extent_mul(rows.count, value->dims[axis]);
        } else {
            rows.reduced[rows.reduced_count++] = axis;
            rows.length = extent_mul(rows.length, value->dims[axis]);
        }
    }
    return rows;
}

Rows rows_of(const Value *reduction)
{
    Rows rows = rows_along(reduction->args[0], reduction->reduce.axes);
    rows.held = reduction->reduce.method == ROWS_HELD;
    rows.split = reduction->reduce.method == ROWS_SPLIT;
    return rows;
}

Extent row_length(const Value *value, uint64_t axes)
{
    Extent length = extent_of(1);
    for (int axis = 0; axis < value->rank; axis++)
        if (axes >> axis & 1)
            length = extent_mul(length, value->dims[axis]);
    return length;
}

Value *ir_sum(Ir *ir, Value *value, uint64_t axes)
{
    return ir_reduce(ir, (Reduce){.reducer = REDUCER_SUM, .axes = axes}, value, NULL);
}

bool sum_may_overflow(const Ir *ir, const Value *value, uint64_t axes)
{
    DataType type = ir_arithmetic(ir);
    double length = (double)row_length(value, axes).max;
    return type_is_float(type) &&
           type_info[value->exact].largest > type_info[type].largest / length;
}

Value *ir_extent(Ir *ir, Extent extent)
{
    Extent one = extent_of(1);
    if (extent_is_fixed(extent))
        return ir_number(ir, (double)extent.factor);
    return ir_index(ir, index_extent(ir->pool, extent), 1, &one);
}

Value *ir_mean(Ir *ir, Value *value, uint64_t axes)
{
    Value *length = ir_extent(ir, row_length(value, axes));
    return ir_map(ir, PW_DIV, ir_sum(ir, value, axes), length, NULL);
}

SoftmaxTerms ir_softmax_terms(Ir *ir, Value *x, Value *largest)
{
    Value *empty = ir_map(ir, PW_CMP_EQ, largest, ir_number(ir, -INFINITY), NULL);
    Value *shift = ir_map(ir, PW_BINARY_SELECT, ir_number(ir, 0), largest, empty);
    Value *weights = ir_map(ir, FN_DECAY, ir_map(ir, PW_SUB, x, shift, NULL), NULL, NULL);
    return (SoftmaxTerms){empty, shift, weights};
}
