#include "ir/size.h"

#include "base/variable.h"

static int64_t combine(SizeKind kind, int64_t a, int64_t b)
{
    switch (kind) {
    case SIZE_ADD:
        return saturating_add(a, b);
    case SIZE_MUL:
        return saturating_mul(a, b);
    case SIZE_CEIL_DIV:
        return ceil_div(a, MAX(b, 1));
    case SIZE_LEAST:
        return MIN(a, b);
    default:
        return MAX(a, b);
    }
}

/* Each operator is at its extremes at the corners of its operands' bounds. */
static Bounds combine_bounds(SizeKind kind, Bounds a, Bounds b)
{
    Bounds result = {INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = combine(kind, corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low);
        result = (Bounds){MIN(result.low, value), MAX(result.high, value)};
    }
    return result;
}

static const Size *keep(Arena *arena, Size size)
{
    return ARENA_COPY(arena, Size, &size, 1);
}

static bool is_constant(const Size *size, int64_t value)
{
    return size->kind == SIZE_CONSTANT && size->value == value;
}

const Size *size_constant(Arena *arena, int64_t value)
{
    return keep(arena, (Size){.value = value, .typical = value, .min = value, .max = value});
}

static const Size *size_of_quotient(Arena *arena, const Variable *quotient)
{
    const Extent divisor = quotient->operands[1];
    const Extent dividend = extent_sub(extent_plus(quotient->operands[0], 1), divisor);
    return size_apply(arena, SIZE_CEIL_DIV, size_of(arena, dividend), size_of(arena, divisor));
}

static const Size *size_of_variable(Arena *arena, const Variable *variable)
{
    static const SizeKind kinds[] = {[VARIABLE_SUM] = SIZE_ADD,
                                     [VARIABLE_LEAST] = SIZE_LEAST,
                                     [VARIABLE_GREATEST] = SIZE_GREATEST};
    const Bounds bounds = variable->bounds;
    if (variable->kind == VARIABLE_SYMBOL)
        return keep(arena, (Size){SIZE_SYMBOL, variable->number, .typical = variable->typical,
                                  .min = bounds.low, .max = bounds.high});
    if (variable->kind == VARIABLE_EMPTY)
        return size_constant(arena, 0);
    const bool divides = variable->kind == VARIABLE_QUOTIENT;
    const Size *size =
        divides ? size_of_quotient(arena, variable) : size_of(arena, variable->operands[0]);
    for (int i = 1; !divides && i < variable->count; i++)
        size =
            size_apply(arena, kinds[variable->kind], size, size_of(arena, variable->operands[i]));
    /* These change no value. They carry bounds that the formula's own would be too wide for. */
    if (size->min < bounds.low)
        size = size_with(arena, SIZE_GREATEST, size, bounds.low);
    return size->max > bounds.high ? size_with(arena, SIZE_LEAST, size, bounds.high) : size;
}

const Size *size_of(Arena *arena, Extent extent)
{
    if (extent_is_empty(extent))
        return size_constant(arena, 0);
    const Size *size = size_constant(arena, extent.factor);
    for (int i = 0; i < extent_variable_count(extent); i++)
        size = size_apply(arena, SIZE_MUL, size, size_of_variable(arena, variable_at(extent, i)));
    return size;
}

/* Whether the operator gives `other` when `size` is its other operand. */
static bool is_neutral(SizeKind kind, const Size *size, const Size *other)
{
    return kind != SIZE_LEAST && is_constant(size, kind == SIZE_MUL || kind == SIZE_CEIL_DIV) &&
           (kind != SIZE_GREATEST || other->min >= 0);
}

const Size *size_apply(Arena *arena, SizeKind kind, const Size *a, const Size *b)
{
    if (a->kind == SIZE_CONSTANT && b->kind == SIZE_CONSTANT)
        return size_constant(arena, combine(kind, a->value, b->value));
    if (is_neutral(kind, b, a))
        return a;
    if (kind != SIZE_CEIL_DIV && is_neutral(kind, a, b))
        return b;
    const Bounds bounds = combine_bounds(kind, (Bounds){a->min, a->max}, (Bounds){b->min, b->max});
    return keep(arena, (Size){kind, 0, a, b, combine(kind, a->typical, b->typical), bounds.low,
                              bounds.high});
}

const Size *size_with(Arena *arena, SizeKind kind, const Size *a, int64_t b)
{
    return size_apply(arena, kind, a, size_constant(arena, b));
}

static guint size_hash(const void *key)
{
    const Size *size = key;
    return ((g_direct_hash(size->a) * 31 + g_direct_hash(size->b)) * 31 + size->kind) * 31 +
           g_int64_hash(&size->value);
}

static gboolean same_operation(const void *left, const void *right)
{
    const Size *a = left, *b = right;
    return a->kind == b->kind && a->value == b->value && a->a == b->a && a->b == b->b;
}

GHashTable *size_pool_new(Arena *arena)
{
    return arena_table(arena, size_hash, same_operation);
}

const Size *size_intern(Arena *arena, GHashTable *pool, const Size *size)
{
    const Size *known = g_hash_table_lookup(pool, size);
    if (known)
        return known;
    Size own = *size;
    if (size->a) {
        own.a = size_intern(arena, pool, size->a);
        own.b = size_intern(arena, pool, size->b);
    }
    if (!(known = g_hash_table_lookup(pool, &own)))
        g_hash_table_add(pool, (void *)(known = keep(arena, own)));
    return known;
}

/* An order that depends only on the expressions, which are of one pool. */
static int compare_sizes(const Size *a, const Size *b)
{
    if (a == b)
        return 0;
    const int64_t keys[][2] = {
        {a->max, b->max}, {a->typical, b->typical}, {a->kind, b->kind}, {a->value, b->value}};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return a->a != b->a ? compare_sizes(a->a, b->a) : compare_sizes(a->b, b->b);
}

static int smaller_first(const void *a, const void *b)
{
    return compare_sizes(*(const Size *const *)a, *(const Size *const *)b);
}

const Size *size_greatest(Arena *arena, GHashTable *pool, GPtrArray *sizes)
{
    g_ptr_array_sort(sizes, smaller_first);
    const Size *greatest = size_constant(arena, 0);
    for (guint i = 0; i < sizes->len; i++)
        if (!i || sizes->pdata[i] != sizes->pdata[i - 1])
            greatest = size_intern(arena, pool,
                                   size_apply(arena, SIZE_GREATEST, greatest, sizes->pdata[i]));
    return greatest;
}

static Bounds evaluate(const Size *size, const Bounds *ranges, GHashTable *known)
{
    if (!size->a)
        return size->kind == SIZE_SYMBOL ? ranges[size->value] : (Bounds){size->value, size->value};
    Bounds *bounds = g_hash_table_lookup(known, size);
    if (!bounds) {
        bounds = g_new(Bounds, 1);
        *bounds = combine_bounds(size->kind, evaluate(size->a, ranges, known),
                                 evaluate(size->b, ranges, known));
        g_hash_table_insert(known, (void *)size, bounds);
    }
    return *bounds;
}

int64_t size_bound(const Size *size, const Bounds *ranges)
{
    g_autoptr(GHashTable) known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return evaluate(size, ranges, known).high;
}

static int64_t value_of(const Size *size, const int64_t *values, GHashTable *known)
{
    if (!size->a)
        return size->kind == SIZE_SYMBOL ? values[size->value] : size->value;
    int64_t *value = g_hash_table_lookup(known, size);
    if (!value) {
        value = g_new(int64_t, 1);
        *value =
            combine(size->kind, value_of(size->a, values, known), value_of(size->b, values, known));
        g_hash_table_insert(known, (void *)size, value);
    }
    return *value;
}

int64_t size_value(const Size *size, const int64_t *values)
{
    g_autoptr(GHashTable) known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return value_of(size, values, known);
}
