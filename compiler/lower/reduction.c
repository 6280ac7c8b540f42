/* Reductions and softmax. */
#include "ir/rows.h"
#include "lower/lower.h"

#include <math.h>

/* Each mode is a function of the elements, a reducer, and a function of the result. */
static const struct {
    PointwiseMode before;
    Reducer reducer;
    PointwiseMode after;
} modes[] = {
    [REDUCE_ADD] = {PW_IDENTITY, REDUCER_SUM, PW_IDENTITY},
    [REDUCE_MUL] = {PW_IDENTITY, REDUCER_PRODUCT, PW_IDENTITY},
    [REDUCE_MIN] = {PW_IDENTITY, REDUCER_MIN, PW_IDENTITY},
    [REDUCE_MAX] = {PW_IDENTITY, REDUCER_MAX, PW_IDENTITY},
    [REDUCE_AMAX] = {PW_ABS, REDUCER_MAX, PW_IDENTITY},
    [REDUCE_AVG] = {PW_IDENTITY, REDUCER_SUM, PW_DIV},
    [REDUCE_NORM1] = {PW_ABS, REDUCER_SUM, PW_IDENTITY},
    [REDUCE_NORM2] = {PW_MUL, REDUCER_SUM, PW_SQRT},
    [REDUCE_MUL_NO_ZEROS] = {PW_BINARY_SELECT, REDUCER_PRODUCT, PW_IDENTITY},
};

void lower_reduction(Ir *ir)
{
    const ReductionAttributes *options = &ir->node->reduction;
    PointwiseMode before = modes[options->mode].before, after = modes[options->mode].after;
    Value *x = ir_operand(ir, ROLE_IN);
    Value *length = ir_extent(ir, row_length(x, options->axes));
    if (before == PW_BINARY_SELECT)
        x = ir_map(ir, before, x, ir_number(ir, 1), x);
    else
        x = ir_map(ir, before, x, before == PW_MUL ? x : NULL, NULL);
    Reduce reduce = {.reducer = modes[options->mode].reducer, .axes = options->axes};
    /* Terms of one sign overflow in every order or in none. */
    if (reduce.reducer == REDUCER_SUM && before == PW_IDENTITY &&
        sum_may_overflow(ir, x, reduce.axes))
        reduce.reducer = REDUCER_SAFE_SUM;
    if (options->mode == REDUCE_AMAX)
        x = ir_never_empty(ir, x, reduce.axes, 0);
    x = ir_reduce(ir, reduce, x, NULL);
    ir_define(ir, ROLE_OUT, ir_map(ir, after, x, after == PW_DIV ? length : NULL, NULL));
}

void lower_softmax(Ir *ir)
{
    Value *x = ir_operand(ir, ROLE_P);
    Reduce reduce = {.reducer = REDUCER_SOFTMAX, .axes = UINT64_C(1) << (x->rank - 1)};
    const SoftmaxTerms terms = ir_softmax_terms(ir, x, ir_reduce(ir, reduce, x, NULL));
    reduce.field = 1;
    Value *total = ir_reduce(ir, reduce, x, NULL);
    /* A row of -infinity gives 0, not NaN. */
    Value *share = ir_map(ir, PW_RECIPROCAL, total, NULL, NULL);
    share = ir_map(ir, PW_BINARY_SELECT, ir_number(ir, 0), share, terms.empty);
    ir_define(ir, ROLE_S, ir_map(ir, PW_MUL, terms.weights, share, NULL));

    Value *stats = ir_map(ir, PW_ADD, terms.shift, ir_map(ir, PW_LOG, total, NULL, NULL), NULL);
    if (ir->node->softmax.stats_use_log2)
        stats = ir_map(ir, PW_MUL, stats, ir_number(ir, M_LOG2E), NULL);
    ir_define(ir, ROLE_STATS, stats);
}
