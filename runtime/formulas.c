/* Sizes that depend on the symbolic dimensions: their values, and bounds on them. */
#include "format.h"

static bool apply(uint32_t op, int64_t a, int64_t b, int64_t *result)
{
    switch (op) {
    case OP_ADD:
        return !__builtin_add_overflow(a, b, result);
    case OP_MUL:
        return !__builtin_mul_overflow(a, b, result);
    case OP_CEIL_DIV:
        *result = b > 0 ? a / b + (a % b > 0) : 0;
        return b > 0;
    default:
        *result = (a < b) == (op == OP_LEAST) ? a : b;
        return true;
    }
}

bool hgc_file_evaluate(const ModelFile *file, const int64_t *symbols, int64_t *results)
{
    for (uint64_t i = 0; i < file->count[TABLE_FORMULAS]; i++) {
        const FileFormula *formula = &file->formulas[i];
        if (formula->op == OP_SYMBOL)
            results[i] = symbols[formula->a];
        else if (!apply(formula->op, file_size(file, results, formula->a),
                        file_size(file, results, formula->b), &results[i]))
            return false;
    }
    return true;
}

Interval hgc_formula_bounds(uint32_t op, Interval a, Interval b)
{
    /* Each operator is monotonic in one operand while the other is held, so the extremes lie at the
     * corners. */
    Interval bounds = {INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t left = corner & 1 ? a.high : a.low, right = corner & 2 ? b.high : b.low, value;
        if (op == OP_CEIL_DIV && right < 1)
            right = 1;
        if (!apply(op, left, right, &value))
            value = (op == OP_MUL ? (left < 0) != (right < 0) : left < 0) ? INT64_MIN : INT64_MAX;
        bounds.low = value < bounds.low ? value : bounds.low;
        bounds.high = value > bounds.high ? value : bounds.high;
    }
    return bounds;
}

static Interval bounds_of(const ModelFile *file, const int64_t *lows, const int64_t *highs,
                          SizeRef size)
{
    return (Interval){file_size(file, lows, size), file_size(file, highs, size)};
}

void hgc_file_bounds(const ModelFile *file, int64_t *lows, int64_t *highs)
{
    for (uint64_t i = 0; i < file->count[TABLE_FORMULAS]; i++) {
        const FileFormula *formula = &file->formulas[i];
        Interval bounds =
            formula->op == OP_SYMBOL
                ? (Interval){file->symbols[formula->a].min, file->symbols[formula->a].max}
                : hgc_formula_bounds(formula->op, bounds_of(file, lows, highs, formula->a),
                                     bounds_of(file, lows, highs, formula->b));
        lows[i] = bounds.low;
        highs[i] = bounds.high;
    }
}
