/* Which products have one row that the matvec kernel takes, and the norms that it evaluates. */
#include "kernels/contract/matvec/matvec.h"

#include "ir/rows.h"

enum {
    SHORTEST_K = 256,
    LONGEST_RUN = 32,
    MOST_TEAM = 1024,
    MOST_DEPTH = 16,  /* of the expression between a reduction and the product */
    MOST_VISITS = 200 /* of a search in it */
};

static bool is_evaluated(const Value *value)
{
    return !value->buffer && (value->op == OP_MAP || value->op == OP_VIEW);
}

/* The largest tensor that `value` reads, and its coordinates there. */
static const Value *main_source(const Value *value, Coords *at)
{
    while (is_evaluated(value)) {
        const Value *main = value->args[0];
        for (int i = 1; value->op == OP_MAP && i < value->arg_count; i++)
            main = value->args[i]->spread > main->spread ? value->args[i] : main;
        if (value->op == OP_VIEW)
            *at = coords_at(value->view.map, main->rank, *at);
        value = main;
    }
    return value;
}

int matvec_run(const Draft *draft, const Einsum *sum, int matrix)
{
    Ir *ir = draft->ir;
    const Extent k = sum->dims[sum->kept];
    if (draft->contract->sum != TYPE_F32 || sum->count != sum->kept + 1 || !extent_is_fixed(k) ||
        k.max < SHORTEST_K)
        return 0;
    const Value *operand = sum->operands[matrix];
    for (int run = LONGEST_RUN; run >= 4; run /= 2) {
        const Index *lane = index_variable(ir->pool, "e", extent_of(run));
        const Index **labels = coords_axes(ir->pool, sum->count, sum->dims);
        labels[sum->kept] = index_add(
            index_times(index_variable(ir->pool, "run", extent_of(k.max / run)), run), lane);
        Coords at = coords_at(sum->maps[matrix], operand->rank, labels);
        const Buffer *buffer = main_source(operand, &at)->buffer;
        if (!buffer || k.max % run || type_bytes(buffer->type, run) > VECTOR_BYTES)
            continue;
        const Access access = {buffer, .offset = buffer_offset(ir->pool, buffer, at)};
        if (access_run(&access, lane) == RUN_CONTIGUOUS && access_alignment(&access, lane) >= 8)
            return k.max <= MOST_TEAM * MIN(MOST_HELD_TERMS, MOST_HELD_RUNS * run) ? run : 0;
    }
    return 0;
}

/* The inlined copy is another value, so that any other reader still gets the stored result. */
typedef struct {
    Ir *ir;
    Extent k;
    const Node *node; /* whose reductions are inlined */
    int visits;
} Inliner;

static bool can_inline(const Inliner *inliner, const Value *value)
{
    if (value->op != OP_REDUCE || value->buffer || value->arithmetic != TYPE_F32)
        return false;
    const Reducer reducer = value->reduce.reducer;
    const Rows rows = rows_of(value);
    return (reducer == REDUCER_SUM || reducer == REDUCER_SCALED_SUM || reducer == REDUCER_MAX) &&
           extent_is(rows.count, 1) && extent_equal(rows.length, inliner->k);
}

static int operand_count(const Value *value)
{
    return value->op == OP_MAP ? value->arg_count : 1;
}

/* The latest reduction that can be inlined, or NULL. */
static const Value *find_reduction(Inliner *inliner, const Value *value, int depth)
{
    if (can_inline(inliner, value))
        return value;
    const Value *latest = NULL;
    for (int i = 0; is_evaluated(value) && depth < MOST_DEPTH && i < operand_count(value); i++) {
        /* The last operand is usually the shallower, such as a norm's inverse deviation. */
        const Value *arg = value->args[operand_count(value) - 1 - i];
        if (--inliner->visits < 0 || (latest && arg->id < latest->id))
            continue;
        const Value *found = find_reduction(inliner, arg, depth + 1);
        latest = found && (!latest || found->id > latest->id) ? found : latest;
    }
    return latest;
}

/* `value` itself if none of the node's reductions leads to it. */
static Value *inline_in(Inliner *inliner, Value *value)
{
    const bool is_reduction = value->node == inliner->node && can_inline(inliner, value);
    if (value->inlined_node == inliner->node)
        return value->inlined_copy;
    if (!(is_reduction || is_evaluated(value)) || !value->node ||
        value->node->number < inliner->node->number || --inliner->visits < 0)
        return value;
    Value **args = ARENA_COPY(inliner->ir->arena, Value *, value->args, value->arg_count);
    bool changed = is_reduction;
    for (int i = 0; i < operand_count(value); i++) {
        args[i] = inline_in(inliner, args[i]);
        changed |= args[i] != value->args[i];
    }
    if (!changed)
        return value;
    Value model = *value;
    if (is_reduction)
        model.reduce.inlined = true;
    value->inlined_node = inliner->node;
    return value->inlined_copy = ir_rebuild(inliner->ir, &model, args);
}

Value *matvec_inline_reductions(Ir *ir, Value *row, Extent k)
{
    Inliner inliner = {ir, k, .visits = MOST_VISITS};
    const Value *reduction = ir->options->no_fuse ? NULL : find_reduction(&inliner, row, 0);
    if (!reduction)
        return NULL;
    inliner.node = reduction->node;
    inliner.visits = MOST_VISITS;
    Value *copy = inline_in(&inliner, row);
    return copy == row ? NULL : copy;
}
