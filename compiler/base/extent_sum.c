/* Sums, quotients and extremes of extents, in their canonical form. Two sizes match only if they
 * have one form, so the two branches of a residual block must arrive at the same. */
#include "base/variable.h"

/* A quotient's divisor stays below this, so that nothing that a reader accepts overflows. */
#define MOST_DIVISOR (INT64_C(1) << 40)

/* The place of the only sum among the extent's variables; or -1. */
static int only_sum(Extent e)
{
    /* Sums come last in a product. */
    const int last = extent_variable_count(e) - 1;
    if (last < 0 || variable_at(e, last)->kind != VARIABLE_SUM)
        return -1;
    return last && variable_at(e, last - 1)->kind == VARIABLE_SUM ? -1 : last;
}

/* Multiplies out one sum. A product of several stays whole, as an image's area should. */
static void append_terms(GArray *terms, Extent e)
{
    const int place = only_sum(e);
    if (extent_is(e, 0) || extent_is_empty(e))
        return;
    if (place < 0) {
        g_array_append_val(terms, e);
        return;
    }
    const Variable *sum = variable_at(e, place);
    const Extent others = extent_div(e, extent_variable(e, place));
    for (int i = 0; i < sum->count; i++)
        append_terms(terms, extent_mul(others, sum->operands[i]));
}

static int constant_last(const void *left, const void *right)
{
    const Extent *a = left, *b = right;
    if (extent_is_fixed(*a) != extent_is_fixed(*b))
        return extent_is_fixed(*a) ? 1 : -1;
    return extent_compare_variables(*a, *b);
}

static Extent with_factor(Extent e, int64_t factor)
{
    return extent_scale(extent_div(e, extent_of(e.factor)), factor);
}

/* Adds the terms that are alike, and drops those that cancel. */
static void collect(GArray *list)
{
    g_array_sort(list, constant_last);
    Extent *terms = (Extent *)(void *)list->data;
    guint kept = 0;
    for (guint i = 0; i < list->len; i++) {
        if (kept && terms[kept - 1].variables == terms[i].variables)
            terms[kept - 1] =
                with_factor(terms[i], saturating_add(terms[kept - 1].factor, terms[i].factor));
        else
            terms[kept++] = terms[i];
        kept -= terms[kept - 1].factor == 0;
    }
    g_array_set_size(list, kept);
}

static Extent sum_of(GArray *list)
{
    collect(list);
    const Extent *terms = (const Extent *)(void *)list->data;
    if (list->len <= 1)
        return list->len ? terms[0] : extent_of(0);
    Extent common = terms[0];
    for (guint i = 1; i < list->len; i++)
        common = extent_gcd(common, terms[i]);
    if (extent_is(common, 1))
        return extent_derive(VARIABLE_SUM, terms, (int)list->len);
    g_autoptr(GArray) rest = g_array_new(FALSE, FALSE, sizeof(Extent));
    for (guint i = 0; i < list->len; i++)
        append_terms(rest, extent_div(terms[i], common));
    return extent_mul(common, sum_of(rest));
}

Extent extent_add(Extent a, Extent b)
{
    if (extent_is_fixed(a) && extent_is_fixed(b))
        return extent_of(saturating_add(a.factor, b.factor));
    if (extent_is(a, 0) || extent_is(b, 0)) {
        const Extent other = extent_is(a, 0) ? b : a;
        return extent_is_empty(other) ? extent_of(0) : other;
    }
    /* What they share stays outside, so that it is not multiplied out. */
    const Extent common = extent_gcd(a, b);
    if (extent_is_empty(common))
        return extent_of(0);
    g_autoptr(GArray) terms = g_array_new(FALSE, FALSE, sizeof(Extent));
    append_terms(terms, extent_div(a, common));
    append_terms(terms, extent_div(b, common));
    return extent_mul(common, sum_of(terms));
}

Extent extent_sub(Extent a, Extent b)
{
    return extent_add(a, extent_scale(b, -1));
}

Extent extent_plus(Extent a, int64_t b)
{
    return extent_add(a, extent_of(b));
}

static Extent quotient_variable(Extent a, Extent divisor)
{
    const Extent quotient = extent_derive(VARIABLE_QUOTIENT, (Extent[]){a, divisor}, 2);
    const Bounds bounds = extent_bounds(quotient);
    return bounds.low == bounds.high ? extent_of(bounds.low) : quotient;
}

/* (rest + remainder) / divisor, where the divisor divides no term of `rest`. */
static Extent reduced_quotient(Extent rest, int64_t remainder, int64_t divisor)
{
    if (extent_is(rest, 0))
        return extent_of(0);
    const int64_t common = gcd(rest.factor, divisor);
    if (common > 1)
        return extent_floor_div(
            extent_plus(extent_div(rest, extent_of(common)), remainder / common),
            extent_of(divisor / common));
    /* (p/q + r) / d is (p + q*r) / (q*d). */
    const Variable *inner = rest.factor == 1 ? lone_variable(rest, VARIABLE_QUOTIENT) : NULL;
    if (inner && extent_is_fixed(inner->operands[1]) &&
        inner->operands[1].factor <= MOST_DIVISOR / divisor)
        return extent_floor_div(
            extent_add(inner->operands[0], extent_scale(inner->operands[1], remainder)),
            extent_scale(inner->operands[1], divisor));
    return quotient_variable(extent_plus(rest, remainder), extent_of(divisor));
}

Extent extent_floor_div(Extent a, Extent divisor)
{
    if (extent_is_empty(a))
        return extent_of(0);
    if (extent_divides(divisor, a))
        return extent_div(a, divisor);
    const Extent common = extent_gcd(a, divisor);
    a = extent_div(a, common);
    divisor = extent_div(divisor, common);
    if (!extent_is_fixed(divisor))
        return quotient_variable(a, divisor);

    g_autoptr(GArray) terms = g_array_new(FALSE, FALSE, sizeof(Extent));
    append_terms(terms, a);
    Extent whole = extent_of(0), rest = extent_of(0);
    int64_t remainder = 0;
    for (guint i = 0; i < terms->len; i++) {
        const Extent term = g_array_index(terms, Extent, i);
        if (extent_is_fixed(term)) {
            whole = extent_plus(whole, floor_div(term.factor, divisor.factor));
            remainder = term.factor % divisor.factor;
            remainder += remainder < 0 ? divisor.factor : 0;
        } else if (extent_divides(divisor, term)) {
            whole = extent_add(whole, extent_div(term, divisor));
        } else {
            rest = extent_add(rest, term);
        }
    }
    return extent_add(whole, reduced_quotient(rest, remainder, divisor.factor));
}

Extent extent_ceil_div(Extent a, Extent divisor)
{
    if (extent_divides(divisor, a))
        return extent_floor_div(a, divisor);
    return extent_floor_div(extent_add(a, extent_plus(divisor, -1)), divisor);
}

Extent extent_mod(Extent a, Extent divisor)
{
    const Extent rest = extent_sub(a, extent_mul(extent_floor_div(a, divisor), divisor));
    /* Bounds cannot see through a symbolic divisor. */
    return extent_least(extent_greatest(rest, extent_of(0)), extent_plus(divisor, -1));
}

static Extent extreme(VariableKind kind, Extent a, Extent b)
{
    a = extent_plus(a, 0);
    b = extent_plus(b, 0);
    if (extent_at_most(a, b))
        return kind == VARIABLE_LEAST ? a : b;
    if (extent_at_most(b, a))
        return kind == VARIABLE_LEAST ? b : a;
    const int order = constant_last(&a, &b);
    const bool swaps = order ? order > 0 : a.factor > b.factor;
    return extent_derive(kind, (Extent[]){swaps ? b : a, swaps ? a : b}, 2);
}

Extent extent_least(Extent a, Extent b)
{
    return extreme(VARIABLE_LEAST, a, b);
}

Extent extent_greatest(Extent a, Extent b)
{
    return extreme(VARIABLE_GREATEST, a, b);
}

Extent extent_never_zero(Extent e)
{
    if (e.min || extent_is_fixed(e))
        return e;
    Extent result = extent_of(e.factor);
    for (int i = 0; i < extent_variable_count(e); i++)
        result = extent_mul(result, extent_greatest(extent_variable(e, i), extent_of(1)));
    return result;
}
