#include "plan/size.h"

static int64_t combine(SizeKind kind, int64_t a, int64_t b)
{
    switch (kind) {
    case SIZE_ADD:
        return saturating_add(a, b);
    case SIZE_MUL:
        return saturating_mul(a, b);
    case SIZE_CEIL_DIV:
        return ceil_div(a, b);
    case SIZE_LEAST:
        return MIN(a, b);
    default:
        return MAX(a, b);
    }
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
    return keep(arena, (Size){.value = value, .typical = value, .max = value});
}

const Size *size_of(Arena *arena, Extent extent, const Symbol *symbols)
{
    const Size *size = size_constant(arena, extent.factor);
    for (int s = 0; s < MAX_SYMBOLS; s++) {
        for (int i = 0; i < extent_power(extent, s); i++) {
            Size symbol = {SIZE_SYMBOL, s, .typical = symbols[s].typical, .max = symbols[s].max};
            size = size_apply(arena, SIZE_MUL, size, keep(arena, symbol));
        }
    }
    return size;
}

const Size *size_apply(Arena *arena, SizeKind kind, const Size *a, const Size *b)
{
    if (a->kind == SIZE_CONSTANT && b->kind == SIZE_CONSTANT)
        return size_constant(arena, combine(kind, a->value, b->value));
    int64_t neutral = kind == SIZE_MUL || kind == SIZE_CEIL_DIV;
    if (kind != SIZE_LEAST && is_constant(b, neutral))
        return a;
    if (kind != SIZE_LEAST && kind != SIZE_CEIL_DIV && is_constant(a, neutral))
        return b;
    return keep(arena, (Size){kind, 0, a, b, combine(kind, a->typical, b->typical),
                              combine(kind, a->max, b->max)});
}

const Size *size_with(Arena *arena, SizeKind kind, const Size *a, int64_t b)
{
    return size_apply(arena, kind, a, size_constant(arena, b));
}

static int64_t evaluate(const Size *size, const int64_t *values, GHashTable *known)
{
    if (!size->a)
        return size->kind == SIZE_SYMBOL ? values[size->value] : size->value;
    int64_t *value = g_hash_table_lookup(known, size);
    if (!value) {
        value = g_new(int64_t, 1);
        *value =
            combine(size->kind, evaluate(size->a, values, known), evaluate(size->b, values, known));
        g_hash_table_insert(known, (void *)size, value);
    }
    return *value;
}

int64_t size_value(const Size *size, const int64_t *values)
{
    g_autoptr(GHashTable) known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return evaluate(size, values, known);
}
