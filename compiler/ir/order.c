#include "ir/order.h"

#include "ir/rows.h"

static const struct {
    Reducer reducer;
    PointwiseMode function;
} modes[] = {
    [COMBINE_ADD] = {REDUCER_SUM, PW_ADD},
    [COMBINE_MUL] = {REDUCER_PRODUCT, PW_MUL},
    [COMBINE_MIN] = {REDUCER_MIN, PW_MIN},
    [COMBINE_MAX] = {REDUCER_MAX, PW_MAX},
};

double combine_identity(CombineMode mode)
{
    return reducer_identity(modes[mode].reducer);
}

PointwiseMode combine_function(CombineMode mode)
{
    return modes[mode].function;
}

Value *ir_scan(Ir *ir, Value *x, int axis, CombineMode mode, Value *starts)
{
    x = ir_map(ir, PW_IDENTITY, x, NULL, NULL);
    if (extent_is(x->dims[axis], 1))
        return x;
    if (starts)
        starts = ir_broadcast(ir, starts, x->rank, x->dims);
    Value *scan = ir_value(ir, OP_SCAN, ir_arithmetic(ir), x->rank, x->dims, starts ? 2 : 1,
                           (Value *[]){x, starts});
    scan->along = (Along){.axis = axis, .reducer = modes[mode].reducer};
    if (mode == COMBINE_ADD && sum_may_overflow(ir, x, UINT64_C(1) << axis))
        scan->along.reducer = REDUCER_SAFE_SUM;
    scan->order = x->order;
    return scan;
}

void ir_sort(Ir *ir, Value *x, Along along, Extent kept, Value *results[SORTED_COUNT])
{
    Extent *dims = ARENA_COPY(ir->arena, Extent, x->dims, x->rank);
    dims[along.axis] = kept;
    Value *sort = ir_value(ir, OP_SORT, x->type, x->rank, dims, 1, &x);
    sort->along = along;
    results[SORTED_ELEMENTS] = ir_result(ir, sort, SORTED_ELEMENTS, x->type, x->rank, dims);
    results[SORTED_ELEMENTS]->arithmetic = x->arithmetic;
    results[SORTED_ELEMENTS]->exact = x->exact;
    results[SORTED_PLACES] = ir_result(ir, sort, SORTED_PLACES, TYPE_I32, x->rank, dims);
}
