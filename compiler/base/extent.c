/* Extents as products, and the interning of what they are made of. */
#include "base/variable.h"

#include <string.h>

int64_t saturating_mul(int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? INT64_MAX : -INT64_MAX;
    return product;
}

int64_t saturating_add(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        return a < 0 ? -INT64_MAX : INT64_MAX;
    return sum;
}

int64_t gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

Bounds bounds_mul(Bounds a, Bounds b)
{
    Bounds product = {INT64_MAX, -INT64_MAX};
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = saturating_mul(corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low);
        product = (Bounds){MIN(product.low, value), MAX(product.high, value)};
    }
    return product;
}

static GMutex lock;
static GHashTable *all_variables, *all_monomials;

static guint hash_variable(const void *key)
{
    const Variable *variable = key;
    guint hash = (variable->kind * 31 + (guint)variable->number) * 31 + (guint)variable->typical;
    hash = (hash * 31 + (guint)variable->bounds.high) * 31 + g_direct_hash(variable->name);
    for (int i = 0; i < variable->count; i++)
        hash = (hash * 31 + (guint)variable->operands[i].factor) * 31 +
               g_direct_hash(variable->operands[i].variables);
    return hash;
}

static gboolean same_variable(const void *left, const void *right)
{
    const Variable *a = left, *b = right;
    return a->kind == b->kind && a->number == b->number && a->name == b->name &&
           a->bounds.low == b->bounds.low && a->bounds.high == b->bounds.high &&
           a->typical == b->typical && a->count == b->count &&
           extents_equal(a->operands, b->operands, a->count);
}

static guint hash_monomial(const void *key)
{
    const Monomial *monomial = key;
    guint hash = 0;
    for (int i = 0; i < monomial->count; i++)
        hash = hash * 31 + g_direct_hash(monomial->variables[i]);
    return hash;
}

static gboolean same_monomial(const void *left, const void *right)
{
    const Monomial *a = left, *b = right;
    return a->count == b->count && memcmp((const void *)a->variables, (const void *)b->variables,
                                          (size_t)a->count * sizeof(Variable *)) == 0;
}

/* NULL for a product of nothing. */
static const Monomial *intern_monomial(const Variable **variables, int count)
{
    if (!count)
        return NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!all_monomials)
        all_monomials = g_hash_table_new(hash_monomial, same_monomial);
    Monomial draft = {count, variables, {1, 1}, 1};
    Monomial *known = g_hash_table_lookup(all_monomials, &draft);
    if (known)
        return known;
    for (int i = 0; i < count; i++) {
        draft.bounds = bounds_mul(draft.bounds, variables[i]->bounds);
        draft.typical = saturating_mul(draft.typical, MAX(variables[i]->typical, 1));
    }
    draft.variables = (const Variable **)g_memdup2((void *)variables, count * sizeof(Variable *));
    g_hash_table_add(all_monomials, known = g_memdup2(&draft, sizeof draft));
    return known;
}

static Extent times(int64_t factor, const Monomial *monomial)
{
    if (!monomial || !factor)
        return extent_of(factor);
    return (Extent){factor, saturating_mul(factor, MAX(monomial->bounds.low, 0)),
                    saturating_mul(factor, monomial->typical),
                    saturating_mul(factor, MAX(monomial->bounds.high, monomial->typical)),
                    monomial};
}

static const Variable *intern_variable(const Variable *variable)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!all_variables)
        all_variables = g_hash_table_new(hash_variable, same_variable);
    Variable *known = g_hash_table_lookup(all_variables, variable);
    if (!known) {
        known = g_memdup2(variable, sizeof *variable);
        known->operands = g_memdup2(variable->operands, variable->count * sizeof(Extent));
        g_hash_table_add(all_variables, known);
    }
    return known;
}

Extent extent_of_variable(const Variable *variable)
{
    variable = intern_variable(variable);
    return times(1, intern_monomial(&variable, 1));
}

Extent extent_symbol(int number, const Symbol *symbol)
{
    Variable variable = {.kind = VARIABLE_SYMBOL,
                         .number = number,
                         .name = g_intern_string(symbol->name),
                         .bounds = {symbol->min, symbol->max},
                         .typical = symbol->typical,
                         .symbols = 1U << number,
                         .length = 1,
                         .is_increasing = true};
    variable.linear.slopes[number] = 1;
    variable.ranges[number] = variable.bounds;
    return extent_of_variable(&variable);
}

Extent extent_empty(void)
{
    return extent_of_variable(
        &(Variable){.kind = VARIABLE_EMPTY, .length = 1, .is_increasing = true});
}

bool extent_is_empty(Extent e)
{
    for (int i = 0; i < extent_variable_count(e); i++)
        if (variable_at(e, i)->kind == VARIABLE_EMPTY)
            return true;
    return false;
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_variables(const Variable *a, const Variable *b)
{
    if (a == b)
        return 0;
    int order = a->kind != b->kind       ? compare_numbers(a->kind, b->kind)
                : a->number != b->number ? compare_numbers(a->number, b->number)
                                         : compare_numbers(a->count, b->count);
    for (int i = 0; !order && i < a->count; i++) {
        order = extent_compare_variables(a->operands[i], b->operands[i]);
        order = order ? order : compare_numbers(a->operands[i].factor, b->operands[i].factor);
    }
    return order;
}

int extent_compare_variables(Extent a, Extent b)
{
    int i = extent_variable_count(a), j = extent_variable_count(b), order = 0;
    while (!order && i && j && a.variables != b.variables)
        order = compare_variables(variable_at(a, --i), variable_at(b, --j));
    return order ? order : compare_numbers(i, j);
}

/* How often a variable is kept that is in only the first product, only the second, or both. */
typedef struct {
    int first, second, both;
} Keep;

static const Monomial *merge(Extent a, Extent b, Keep keep)
{
    const int a_count = extent_variable_count(a), b_count = extent_variable_count(b);
    const Variable *merged[a_count + b_count + 1];
    int count = 0;
    for (int i = 0, j = 0; i < a_count || j < b_count;) {
        const int order = i == a_count   ? 1
                          : j == b_count ? -1
                                         : compare_variables(variable_at(a, i), variable_at(b, j));
        const Variable *variable = order > 0 ? variable_at(b, j) : variable_at(a, i);
        for (int n = order < 0 ? keep.first : order > 0 ? keep.second : keep.both; n; n--)
            merged[count++] = variable;
        i += order <= 0;
        j += order >= 0;
    }
    return intern_monomial(merged, count);
}

Extent extent_mul(Extent a, Extent b)
{
    const Monomial *product = !a.variables   ? b.variables
                              : !b.variables ? a.variables
                                             : merge(a, b, (Keep){1, 1, 2});
    return times(saturating_mul(a.factor, b.factor), product);
}

Extent extent_scale(Extent a, int64_t by)
{
    return extent_mul(a, extent_of(by));
}

Extent extent_product(const Extent *dims, int rank)
{
    Extent product = extent_of(1);
    for (int i = 0; i < rank; i++)
        product = extent_mul(product, dims[i]);
    return product;
}

bool extents_equal(const Extent *a, const Extent *b, int count)
{
    for (int i = 0; i < count; i++)
        if (!extent_equal(a[i], b[i]))
            return false;
    return true;
}

bool extent_divides(Extent divisor, Extent e)
{
    if (divisor.factor == 0 || e.factor % divisor.factor)
        return false;
    int found = 0;
    for (int i = 0; found < extent_variable_count(divisor) && i < extent_variable_count(e); i++)
        found += variable_at(e, i) == variable_at(divisor, found);
    return e.factor == 0 || found == extent_variable_count(divisor);
}

Extent extent_div(Extent e, Extent divisor)
{
    return times(e.factor / divisor.factor,
                 divisor.variables ? merge(e, divisor, (Keep){1, 0, 0}) : e.variables);
}

Extent extent_gcd(Extent a, Extent b)
{
    return times(gcd(a.factor, b.factor), merge(a, b, (Keep){0, 0, 1}));
}

int extent_variable_count(Extent e)
{
    return e.variables ? e.variables->count : 0;
}

Extent extent_variable(Extent e, int i)
{
    return times(1, intern_monomial(&e.variables->variables[i], 1));
}

int extent_only_symbol(Extent e)
{
    const Variable *symbol = lone_variable(e, VARIABLE_SYMBOL);
    return symbol ? symbol->number : -1;
}

SymbolSet extent_symbols(Extent e)
{
    SymbolSet symbols = 0;
    for (int i = 0; i < extent_variable_count(e); i++)
        symbols |= variable_at(e, i)->symbols;
    return symbols;
}

int64_t extent_length(Extent e)
{
    int64_t length = 1;
    for (int i = 0; i < extent_variable_count(e); i++)
        length = saturating_add(length, variable_at(e, i)->length);
    return length;
}

int64_t variable_value(const Variable *variable, const int64_t *values)
{
    if (variable->kind == VARIABLE_SYMBOL)
        return values[variable->number];
    int64_t result = variable->count ? extent_value(variable->operands[0], values) : 0;
    for (int i = 1; i < variable->count; i++) {
        const int64_t next = extent_value(variable->operands[i], values);
        result = variable->kind == VARIABLE_SUM        ? saturating_add(result, next)
                 : variable->kind == VARIABLE_QUOTIENT ? floor_div(result, MAX(next, 1))
                 : variable->kind == VARIABLE_LEAST    ? MIN(result, next)
                                                       : MAX(result, next);
    }
    return result;
}

int64_t extent_value(Extent e, const int64_t *values)
{
    int64_t value = e.factor;
    for (int i = 0; i < extent_variable_count(e); i++)
        value = saturating_mul(value, variable_value(variable_at(e, i), values));
    return value;
}
