#include "kernels/contract/prologue.h"

#include "ir/rows.h"

enum {
    MOST_VALUES = 24, /* in an expression that a product evaluates itself */
    MOST_LINES = 128,
    /* An operand of the expression is light if each element is used this often. */
    LIGHT_REUSE = 16,
    /* A window is quicker in a kernel of its own. Taking it in pays only for the launch that it
     * saves, so the product must be short: one step, with few elements for each compute unit. */
    MOST_TAPS = 9,
    MOST_WINDOW_CHANNELS = 64,
    MOST_WINDOW_ELEMENTS_PER_UNIT = 4096
};

/* Whether it is a short expression of what is in memory. */
static bool is_short(const Value *value, int *budget)
{
    if (value->buffer)
        return true;
    if (--*budget < 0 || value->op > OP_VIEW)
        return false;
    for (int i = 0; i < value->arg_count; i++)
        if (!is_short(value->args[i], budget))
            return false;
    return true;
}

/* An operand that is evaluated takes no direct path to LDS, and is evaluated once for each tile. */
bool is_usual_prologue(const Draft *draft, const Value *base)
{
    int budget = MOST_VALUES;
    if (!base->node || base->dequantized)
        return true;
    return !draft->may_copy && is_short(base, &budget);
}

/* What an operand's expression reads. */
typedef struct {
    const Value *root;
    int budget, heavy;
    const Value *window; /* a depthwise convolution or a pooling, if it ends in one */
} Reads;

static bool is_few_taps(const Value *value)
{
    const Rows rows = rows_of(value);
    return value->reduce.window && value->reduce.reducer == REDUCER_SUM &&
           extent_is_fixed(rows.length) && rows.length.max <= MOST_TAPS;
}

/* False unless all that it reads is in memory for other reasons, or is light, or is one window. */
static bool find_reads(Reads *reads, const Value *value)
{
    if (value->spread * LIGHT_REUSE <= reads->root->spread)
        return true;
    if (value->buffer || value->has_many_readers || value->is_reduced) {
        reads->heavy++;
        return value != reads->root &&
               extent_equal(value->dims[value->order[value->rank - 1]],
                            reads->root->dims[reads->root->order[reads->root->rank - 1]]);
    }
    if (value->op == OP_REDUCE && is_few_taps(value) &&
        (!reads->window || reads->window == value)) {
        reads->window = value;
        return true;
    }
    if (--reads->budget < 0 ||
        !(value->op == OP_MAP || (value->op == OP_VIEW && value->view.inverse)))
        return false;
    for (int i = 0; i < value->arg_count; i++)
        if (!find_reads(reads, value->args[i]))
            return false;
    return true;
}

/* The window's sum as maps, in the order in which its own kernel would add. */
static Value *unrolled(Ir *ir, const Value *window)
{
    const Rows rows = rows_of(window);
    Value *terms = window->args[0], *sum = NULL;
    const bool multiplies = terms->op == OP_MAP && terms->function == PW_MUL && !terms->buffer;
    const Node *product = ir->node;
    ir->node = window->node;
    for (int64_t tap = 0; tap < rows.length.max; tap++) {
        const Index **at = coords_axes(ir->pool, window->rank, window->dims);
        coords_unflatten(index_constant(ir->pool, tap), rows.reduced, rows.reduced_count,
                         terms->dims, at);
        Value *term =
            ir_view(ir, multiplies ? terms->args[0] : terms, window->rank, window->dims, at);
        if (multiplies)
            term = ir_map(ir, PW_MUL, term,
                          ir_view(ir, terms->args[1], window->rank, window->dims, at), NULL);
        sum = sum ? ir_map(ir, PW_ADD, sum, term, NULL) : term;
    }
    ir->node = product;
    return sum;
}

/* The same expression, with `other` in place of `old`. */
static Value *replaced(Ir *ir, Value *value, const Value *old, Value *other)
{
    if (value == old)
        return other;
    if (value->id < old->id || value->buffer || (value->op != OP_MAP && value->op != OP_VIEW))
        return value;
    Value **args = ARENA_COPY(ir->arena, Value *, value->args, value->arg_count);
    bool changed = false;
    for (int i = 0; i < value->arg_count; i++) {
        args[i] = replaced(ir, args[i], old, other);
        changed |= args[i] != value->args[i];
    }
    return changed ? ir_rebuild(ir, value, args) : value;
}

Value *narrow_product_prologue(const Draft *draft, int operand, Value *value, int axis,
                               Extent lines)
{
    Ir *ir = draft->ir;
    const DataType type = draft->contract->types[operand];
    const Value *base = ir_base(value);
    const int most_lines = target_has(ir->target, FEATURE_TMA) ? 2 * MOST_LINES : MOST_LINES;
    Reads reads = {base, .budget = MOST_VALUES};
    if (ir->options->no_fuse || base->buffer || base->dequantized || lines.max > most_lines ||
        type_info[type].bits != 16 || value->order[value->rank - 1] != axis ||
        value->dims[axis].factor % vector_elements(type) ||
        base->spread < LIGHT_REUSE * value->dims[axis].typical || !find_reads(&reads, base) ||
        reads.heavy + !!reads.window != 1)
        return NULL;
    if (!reads.window)
        return value;
    const bool is_short_product =
        value->dims[axis].max <= MOST_WINDOW_CHANNELS && lines.max <= MOST_WINDOW_CHANNELS &&
        base->spread <= MOST_WINDOW_ELEMENTS_PER_UNIT * (int64_t)ir->target->compute_units;
    return is_short_product ? replaced(ir, value, reads.window, unrolled(ir, reads.window)) : NULL;
}
