/* What is known of an extent's values. */
#include "base/variable.h"

#include <math.h>

Bounds extent_bounds(Extent e)
{
    const Bounds factor = {e.factor, e.factor};
    return e.variables ? bounds_mul(factor, e.variables->bounds) : factor;
}

static Linear linear_within(Bounds bounds)
{
    return (Linear){.low = bounds.low, .high = bounds.high};
}

static void linear_add(Linear *sum, const Linear *term, long double times)
{
    for (int s = 0; s < MAX_SYMBOLS; s++)
        sum->slopes[s] += times * term->slopes[s];
    sum->low += times * (times < 0 ? term->high : term->low);
    sum->high += times * (times < 0 ? term->low : term->high);
}

static Linear linear_of(Extent e)
{
    if (extent_variable_count(e) != 1)
        return linear_within(extent_bounds(e));
    Linear linear = {0};
    linear_add(&linear, &variable_at(e, 0)->linear, e.factor);
    return linear;
}

/* Rounds toward the inside of a range, but only after moving out by more than any rounding error of
 * the sums that led to `value`, whose terms were at most `size`. */
static int64_t whole_bound(long double value, long double size, int outward)
{
    value += outward * (1e-6L + size * 1e-15L);
    value = outward > 0 ? floorl(value) : ceill(value);
    return (int64_t)CLAMP(value, -(long double)INT64_MAX, (long double)INT64_MAX);
}

static void tighten_by_linear(Variable *variable)
{
    const Linear *linear = &variable->linear;
    long double low = linear->low, high = linear->high, size = fabsl(low) + fabsl(high);
    for (int s = 0; s < MAX_SYMBOLS; s++) {
        const Bounds range = variable->ranges[s];
        low += linear->slopes[s] * (linear->slopes[s] < 0 ? range.high : range.low);
        high += linear->slopes[s] * (linear->slopes[s] < 0 ? range.low : range.high);
        size += fabsl(linear->slopes[s]) * range.high;
    }
    variable->bounds.low = MAX(variable->bounds.low, whole_bound(low, size, -1));
    variable->bounds.high = MIN(variable->bounds.high, whole_bound(high, size, 1));
}

static void bound_sum(Variable *sum)
{
    /* A bound that has saturated stays so, whatever is added to it. */
    for (int i = 0; i < sum->count; i++) {
        const Bounds term = extent_bounds(sum->operands[i]);
        const Linear linear = linear_of(sum->operands[i]);
        Bounds *all = &sum->bounds;
        all->low =
            MIN(all->low, term.low) == -INT64_MAX ? -INT64_MAX : saturating_add(all->low, term.low);
        all->high = MAX(all->high, term.high) == INT64_MAX ? INT64_MAX
                                                           : saturating_add(all->high, term.high);
        linear_add(&sum->linear, &linear, 1);
    }
}

static void bound_quotient(Variable *quotient)
{
    const Extent divisor = quotient->operands[1];
    const Bounds a = extent_bounds(quotient->operands[0]);
    const int64_t least = MAX(divisor.min, 1), most = MAX(divisor.max, 1);
    quotient->bounds = (Bounds){floor_div(a.low, a.low < 0 ? least : most),
                                floor_div(a.high, a.high < 0 ? most : least)};
    if (!extent_is_fixed(divisor)) {
        quotient->linear = linear_within(quotient->bounds);
        quotient->is_increasing = false;
        return;
    }
    Linear dividend = linear_of(quotient->operands[0]);
    dividend.low -= least - 1;
    linear_add(&quotient->linear, &dividend, 1.0L / least);
}

/* It is its first operand, moved by as much as the second may pass that. */
static void bound_extreme(Variable *extreme)
{
    const Extent *operands = extreme->operands;
    const Bounds a = extent_bounds(operands[0]), b = extent_bounds(operands[1]);
    const Bounds lead = {saturating_add(b.low, -a.high), saturating_add(b.high, -a.low)};
    const bool least = extreme->kind == VARIABLE_LEAST;
    extreme->bounds = least ? (Bounds){MIN(a.low, b.low), MIN(a.high, b.high)}
                            : (Bounds){MAX(a.low, b.low), MAX(a.high, b.high)};
    extreme->linear = linear_of(operands[0]);
    extreme->linear.low += least ? MIN(lead.low, 0) : MAX(lead.low, 0);
    extreme->linear.high += least ? MIN(lead.high, 0) : MAX(lead.high, 0);
}

/* Sets values[s] for each symbol that `e` has. */
static void find_typical_values(Extent e, int64_t *values)
{
    for (int i = 0; i < extent_variable_count(e); i++) {
        const Variable *variable = variable_at(e, i);
        if (variable->kind == VARIABLE_SYMBOL)
            values[variable->number] = variable->typical;
        for (int j = 0; j < variable->count; j++)
            find_typical_values(variable->operands[j], values);
    }
}

static void inherit(Variable *variable, Extent operand)
{
    for (int i = 0; i < extent_variable_count(operand); i++)
        for (int s = 0; s < MAX_SYMBOLS; s++)
            if (variable_at(operand, i)->symbols >> s & 1)
                variable->ranges[s] = variable_at(operand, i)->ranges[s];
    variable->symbols |= extent_symbols(operand);
    variable->length = saturating_add(variable->length, extent_length(operand));
    variable->is_increasing &= extent_is_increasing(operand);
}

Extent extent_derive(VariableKind kind, const Extent *operands, int count)
{
    Variable variable = {
        .kind = kind, .count = count, .operands = operands, .length = 1, .is_increasing = true};
    int64_t typical[MAX_SYMBOLS] = {0};
    bool overflows = false;
    for (int i = 0; i < count; i++) {
        const Bounds bounds = extent_bounds(operands[i]);
        overflows |= bounds.low <= -INT64_MAX || bounds.high == INT64_MAX;
        inherit(&variable, operands[i]);
        find_typical_values(operands[i], typical);
    }
    (kind == VARIABLE_SUM        ? bound_sum
     : kind == VARIABLE_QUOTIENT ? bound_quotient
                                 : bound_extreme)(&variable);
    tighten_by_linear(&variable);
    /* The loader could not compute it. These bounds make the checks refuse it. */
    if (overflows)
        variable.linear = linear_within(variable.bounds = (Bounds){-INT64_MAX, INT64_MAX});
    variable.typical = variable_value(&variable, typical);
    return extent_of_variable(&variable);
}

bool extent_is_increasing(Extent e)
{
    const int count = extent_variable_count(e);
    for (int i = 0; i < count; i++)
        if (!variable_at(e, i)->is_increasing || (count > 1 && variable_at(e, i)->bounds.low < 0))
            return false;
    return !count || e.factor > 0;
}

static bool has_only_symbols(Extent e)
{
    const int count = extent_variable_count(e);
    return !count || variable_at(e, count - 1)->kind == VARIABLE_SYMBOL;
}

/* Whether any operand of `extreme`, or else each, is on that side of `other`. */
static bool operands_within(Extent extreme, Extent other, bool are_below, bool any)
{
    const Variable *variable = variable_at(extreme, 0);
    for (int i = 0; i < variable->count; i++) {
        const Extent operand = extent_scale(variable->operands[i], extreme.factor);
        if ((are_below ? extent_at_most(operand, other) : extent_at_most(other, operand)) == any)
            return any;
    }
    return !any;
}

static bool is_extreme(Extent e, VariableKind kind)
{
    enum { LONGEST = 40 }; /* the proofs below try each operand against each */
    return e.factor > 0 && lone_variable(e, kind) && extent_length(e) <= LONGEST;
}

bool extent_at_most(Extent a, Extent b)
{
    const Bounds lesser = extent_bounds(a);
    if (extent_equal(a, b) || lesser.high <= extent_bounds(b).low)
        return true;
    if (has_only_symbols(a) && has_only_symbols(b) && a.factor > 0 && b.factor > 0) {
        const Extent variables = extent_div(a, extent_of(a.factor));
        return extent_divides(variables, b) && extent_div(b, variables).min >= a.factor;
    }
    return extent_bounds(extent_sub(b, a)).low >= 0 ||
           (is_extreme(a, VARIABLE_LEAST) && operands_within(a, b, true, true)) ||
           (is_extreme(a, VARIABLE_GREATEST) && operands_within(a, b, true, false)) ||
           (is_extreme(b, VARIABLE_GREATEST) && operands_within(b, a, false, true)) ||
           (is_extreme(b, VARIABLE_LEAST) && operands_within(b, a, false, false));
}

Extent extent_over(Extent e, const Symbol *symbols)
{
    Extent result = extent_of(e.factor);
    for (int i = 0; i < extent_variable_count(e); i++) {
        const Variable *variable = variable_at(e, i);
        Extent operands[variable->count + 1], own = extent_variable(e, i);
        for (int j = 0; j < variable->count; j++)
            operands[j] = extent_over(variable->operands[j], symbols);
        if (variable->kind == VARIABLE_SYMBOL)
            own = extent_symbol(variable->number, &symbols[variable->number]);
        else if (variable->count)
            own = extent_derive(variable->kind, operands, variable->count);
        result = extent_mul(result, own);
    }
    return result;
}

/* The most that the variable is, as a multiple of the product of its symbols. */
static long double share_of_symbols(const Variable *variable)
{
    long double least = 1, at_least = fmaxl(variable->linear.high, 0);
    for (int s = 0; s < MAX_SYMBOLS; s++) {
        least *= MAX(variable->ranges[s].low, 1);
        at_least += fmaxl(variable->linear.slopes[s], 0) * MAX(variable->ranges[s].low, 1);
    }
    return at_least / least;
}

int64_t extent_largest(Extent e, const int64_t *largest, SymbolSet counted, int64_t volume)
{
    int64_t each_alone = e.factor;
    long double together = e.factor;
    int powers[MAX_SYMBOLS] = {0}, volumes = 0;
    for (int i = 0; i < extent_variable_count(e); i++) {
        const Variable *variable = variable_at(e, i);
        const int64_t most = MAX(
            variable->is_increasing ? variable_value(variable, largest) : variable->bounds.high, 1);
        each_alone = saturating_mul(each_alone, most);
        if (!variable->symbols || variable->symbols & ~counted) {
            together *= most;
            continue;
        }
        together *= share_of_symbols(variable);
        for (int s = 0; s < MAX_SYMBOLS; s++) {
            powers[s] += (int)(variable->symbols >> s & 1);
            volumes = MAX(volumes, powers[s]);
        }
    }
    together *= powl(volume, volumes);
    return MIN(each_alone, MAX(whole_bound(together, together, 1), e.factor));
}
