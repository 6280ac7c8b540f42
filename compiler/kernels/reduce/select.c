/* Selection for reductions: how a kernel passes over the rows, and the reducers that suit that. */
#include "kernels/select.h"

#include "ir/rows.h"

enum {
    LONGEST_HELD = 32768,           /* 32 elements for each of 1024 threads */
    LONGEST_HELD_INTERLEAVED = 128, /* the same when a workgroup covers many rows at once */
    SHORTEST_SPLIT = 32768,         /* below this, a second launch costs more than it saves */
    SHORTEST_SPLIT_INTERLEAVED = 512,
    ROWS_INTERLEAVED = 64,   /* about how many interleaved rows a workgroup covers */
    LONG_INTERLEAVED = 4096, /* from this length, it pays to cover four times as many */
    MOST_TAPS = 64           /* a larger window is shared among threads, like any reduction */
};

static RowMethod method_for(const Ir *ir, const Rows *rows)
{
    int64_t rows_per_workgroup = 1, shortest_split = SHORTEST_SPLIT, longest_held = LONGEST_HELD;
    if (rows->interleaved) {
        rows_per_workgroup = ROWS_INTERLEAVED * (rows->length.typical < LONG_INTERLEAVED ? 1 : 4);
        shortest_split = SHORTEST_SPLIT_INTERLEAVED;
        longest_held = LONGEST_HELD_INTERLEAVED;
    } else if (extent_is_fixed(rows->length) && rows->length.max % 2) {
        /* Each element takes a register, and a second workgroup must fit to hide the first's waits.
         */
        longest_held /= 2;
    }
    const int64_t workgroups = ceil_div(rows->count.typical, rows_per_workgroup);
    if (!ir->workspace_limited && workgroups < 2 * (int64_t)ir->target->compute_units &&
        rows->length.typical > shortest_split)
        return ROWS_SPLIT;
    return rows->length.max <= longest_held ? ROWS_HELD : ROWS_STREAMED;
}

void select_row_method(const Ir *ir, Value *reduction)
{
    const Rows rows = rows_of(reduction);
    reduction->reduce.method = method_for(ir, &rows);
    reduction->reduce.window &= extent_is_fixed(rows.length) && rows.length.max <= MOST_TAPS;
}

/* It is finite if the elements are. */
static Value *held_mean(Ir *ir, Value *x, uint64_t axes)
{
    _Static_assert(LONGEST_HELD <= 1 << SUM_SCALE_BITS, "the scaled sum could overflow");
    if (!sum_may_overflow(ir, x, axes))
        return ir_mean(ir, x, axes);
    Value *length = ir_extent(ir, row_length(x, axes));
    length = ir_map(ir, PW_MUL, length, ir_number(ir, 1.0 / (1 << SUM_SCALE_BITS)), NULL);
    Value *sum = ir_reduce(ir, (Reduce){.reducer = REDUCER_SCALED_SUM, .axes = axes}, x, NULL);
    return ir_map(ir, PW_DIV, sum, length, NULL);
}

/* Like Welford's update it subtracts no large sums, so a large mean costs no accuracy. */
static Value *moment_in_two_passes(Ir *ir, Value *x, const Reduce *reduce)
{
    Value *mean = held_mean(ir, x, reduce->axes);
    if (reduce->field == 0)
        return mean;
    Value *centred = ir_map(ir, PW_SUB, x, mean, NULL);
    return ir_mean(ir, ir_map(ir, PW_MUL, centred, centred, NULL), reduce->axes);
}

static Value *softmax_in_two_passes(Ir *ir, Value *x, const Reduce *reduce)
{
    Value *largest = ir_reduce(ir, (Reduce){.reducer = REDUCER_MAX, .axes = reduce->axes}, x, NULL);
    if (reduce->field == 0)
        return largest;
    return ir_sum(ir, ir_softmax_terms(ir, x, largest).weights, reduce->axes);
}

/* A row that lies in many short runs, as a group of a channels-last image does, would use little of
 * each cache line. Returns the axes of one run, or 0 if the row is not like that. */
static uint64_t short_run(const Ir *ir, const Value *x, uint64_t axes)
{
    enum { LONGEST_RUN = 8, LEAST_RUNS = 256, LEAST_ELEMENTS_PER_UNIT = 1 << 15 };
    uint64_t run = 0;
    for (int i = x->rank - 1;
         i >= 0 && (axes >> x->order[i] & 1 || extent_is(x->dims[x->order[i]], 1)); i--)
        run |= axes & UINT64_C(1) << x->order[i];
    const bool pays = row_length(x, run).max <= LONGEST_RUN &&
                      row_length(x, axes & ~run).typical >= LEAST_RUNS &&
                      x->spread >= LEAST_ELEMENTS_PER_UNIT * (int64_t)ir->target->compute_units &&
                      !ir->workspace_limited;
    return pays ? run : 0;
}

static Value *reduce_over(Ir *ir, Reduce reduce, uint64_t axes, int field, Value *x)
{
    const Reduce part = {.reducer = reduce.reducer, .field = field, .axes = axes};
    Value draft = {.op = OP_REDUCE, .reduce = part, .args = &x};
    const Rows rows = rows_of(&draft);
    return part.reducer == REDUCER_MOMENTS && method_for(ir, &rows) == ROWS_HELD
               ? moment_in_two_passes(ir, x, &part)
               : ir_reduce(ir, part, x, NULL);
}

/* First across the runs, with each place in a run as a row of its own, and then along one. */
static Value *in_two_stages(Ir *ir, Value *x, Reduce reduce, uint64_t run)
{
    const uint64_t across = reduce.axes & ~run;
    Value *first = reduce_over(ir, reduce, across, 0, x);
    Value *variances = reduce.field ? reduce_over(ir, reduce, across, 1, x) : NULL;
    Value *result = reduce_over(ir, reduce, run, reduce.field, first);
    return variances ? ir_map(ir, PW_ADD, result, ir_mean(ir, variances, run), NULL) : result;
}

/* The moments and the softmax give both their fields from one read of the row. A row that is held
 * in registers is cheaper to pass over twice, with plain reducers. */
Value *select_reduction(Ir *ir, const Value *lowered, Value *const *args)
{
    const Reducer reducer = lowered->reduce.reducer;
    Value *base = ir_base(args[0]);
    base->is_reduced |= base->name && !lowered->reduce.window;
    const bool has_stages = reducer == REDUCER_MOMENTS || reducer == REDUCER_SUM ||
                            reducer == REDUCER_MIN || reducer == REDUCER_MAX;
    const uint64_t run =
        has_stages && !lowered->reduce.window ? short_run(ir, args[0], lowered->reduce.axes) : 0;
    if (run)
        return in_two_stages(ir, args[0], lowered->reduce, run);

    Value draft = *lowered;
    draft.args = (Value **)args;
    const Rows rows = rows_of(&draft);
    const bool held = method_for(ir, &rows) == ROWS_HELD;
    if (held && reducer == REDUCER_MOMENTS)
        return moment_in_two_passes(ir, args[0], &lowered->reduce);
    if (held && reducer == REDUCER_SOFTMAX)
        return softmax_in_two_passes(ir, args[0], &lowered->reduce);
    return ir_rebuild(ir, lowered, args);
}
