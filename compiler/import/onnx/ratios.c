/* Sizes that pass through real numbers, as in floor(height * 0.5) or ceil(length / 3). They are
 * followed only where the model's floats round to the same whole number as the exact ratio. */
#include "import/onnx/build.h"

enum { LARGEST_DENOMINATOR = 1 << 10 };

typedef struct {
    Value *numerators; /* NULL if it is no ratio */
    int64_t denominator;
} Ratio;

static Ratio ratio_of(const Call *c, Value *x)
{
    if (x->numerators)
        return (Ratio){x->numerators, x->denominator};
    if (x->places)
        return (Ratio){sizes_at_places(c, x->places, TYPE_I64), 1};
    for (int64_t scale = 1; x->data && extent_is(value_count(x), 1) && scale <= LARGEST_DENOMINATOR;
         scale *= 2) {
        const double scaled = real_at(x, 0) * (double)scale;
        if (scaled == floor(scaled) && fabs(scaled) <= INT32_MAX)
            return (Ratio){known_integer(c, (int64_t)scaled), scale};
    }
    return (Ratio){0};
}

static Value *times(const Call *c, Value *numerators, int64_t factor)
{
    return op_scalar(c, PW_MUL, numerators, (double)factor);
}

/* A quotient such as a third is rounded, so only adding a whole number to it is safe. */
static Ratio combined(const Call *c, PointwiseMode mode, Ratio a, Ratio b)
{
    const bool is_exact = is_power_of_two(a.denominator) && is_power_of_two(b.denominator);
    if ((mode == PW_ADD || mode == PW_SUB) && (is_exact || MIN(a.denominator, b.denominator) == 1))
        return (Ratio){op_map(c, mode, times(c, a.numerators, b.denominator),
                              times(c, b.numerators, a.denominator)),
                       a.denominator * b.denominator};
    if (mode == PW_MUL && is_exact)
        return (Ratio){op_mul(c, a.numerators, b.numerators), a.denominator * b.denominator};
    if (mode == PW_DIV && is_exact && b.numerators->data &&
        extent_is(value_count(b.numerators), 1) && integer_at(b.numerators, 0) > 0 &&
        integer_at(b.numerators, 0) <= INT32_MAX)
        return (Ratio){times(c, a.numerators, b.denominator),
                       a.denominator * integer_at(b.numerators, 0)};
    return (Ratio){0};
}

static bool is_held_exactly(const Call *c, Ratio ratio, DataType type)
{
    if (!ratio.numerators || !ratio.numerators->places || ratio.denominator > LARGEST_DENOMINATOR)
        return false;
    for (int i = 0; i < value_count(ratio.numerators).max; i++) {
        const Bounds bounds = extent_bounds(size_at(c, ratio.numerators, i));
        if (bounds.low < 0 || bounds.high >> (type_info[type].mantissa_bits - 1))
            return false;
    }
    return true;
}

Value *follow_ratios(const Call *c, PointwiseMode mode, Value *a, Value *b, Value *result)
{
    const bool has_symbols = a->places || a->numerators || (b && (b->places || b->numerators));
    if (!has_symbols || type_must_round(a->type) || type_must_round(result->type))
        return result;
    Ratio ratio = ratio_of(c, a);
    const Ratio other = b ? ratio_of(c, b) : ratio;
    if (!ratio.numerators || !other.numerators)
        return result;
    if (mode == PW_FLOOR || mode == PW_CEIL) {
        Value *raised = op_scalar(c, PW_ADD, ratio.numerators,
                                  mode == PW_CEIL ? (double)ratio.denominator - 1 : 0);
        return op_convert(c, op_scalar(c, PW_DIV, raised, (double)ratio.denominator), result->type);
    }
    ratio = mode == PW_IDENTITY ? ratio : combined(c, mode, ratio, other);
    if (!is_held_exactly(c, ratio, result->type))
        return result;
    result = value_copy(c, result);
    result->numerators =
        op_reshape(c, op_expand(c, ratio.numerators, value_shape(result)), value_shape(result));
    result->denominator = ratio.denominator;
    return result;
}
