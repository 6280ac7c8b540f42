/* Sums and quotients of sizes, against plain integer arithmetic. */
#include "base/extent.h"

#include <criterion/criterion.h>

enum { SYMBOLS = 3, POINTS = 20, POOL = 12 };

static const Symbol symbols[SYMBOLS] = {
    {"past", 0, 40, 7}, {"length", 1, 9, 4}, {"side", 32, 99, 50}};

/* An extent, and what it should come to at each point. */
typedef struct {
    Extent extent;
    int64_t values[POINTS];
} Sample;

static Sample combine(GRand *random, const Sample *a, const Sample *b)
{
    const int operation = g_rand_int_range(random, 0, 8), number = g_rand_int_range(random, 1, 9);
    const Extent x = a->extent, y = b->extent, n = extent_of(number);
    Sample made = {
        ((Extent[]){extent_add(x, y), extent_sub(x, y), extent_plus(x, number - 4),
                    extent_floor_div(x, n), extent_ceil_div(x, n), extent_mod(x, n),
                    extent_least(x, y), extent_greatest(extent_scale(x, number), y)})[operation],
        {0}};
    for (int p = 0; p < POINTS; p++) {
        const int64_t u = a->values[p], v = b->values[p], down = floor_div(u, number);
        made.values[p] = ((int64_t[]){u + v, u - v, u + number - 4, down, ceil_div(u, number),
                                      u - down * number, MIN(u, v), MAX(u * number, v)})[operation];
    }
    return made;
}

static void check(const Sample *made, const Sample *other, int64_t points[POINTS][MAX_SYMBOLS])
{
    g_autoptr(GString) text = g_string_new("");
    extent_print(text, made->extent);
    const Bounds bounds = extent_bounds(made->extent);
    const bool at_most = extent_at_most(made->extent, other->extent);
    for (int p = 0; p < POINTS; p++) {
        const int64_t value = made->values[p];
        cr_assert_eq(extent_value(made->extent, points[p]), value, "%s", text->str);
        cr_assert(bounds.low <= value && value <= bounds.high, "%s", text->str);
        cr_assert(!at_most || value <= other->values[p], "%s", text->str);
    }
}

Test(extents, values_bounds_and_proofs_hold_for_random_formulas)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 300; round++) {
        int64_t points[POINTS][MAX_SYMBOLS] = {0};
        Sample pool[POOL];
        for (int s = 0; s < SYMBOLS; s++) {
            pool[s].extent = extent_symbol(s, &symbols[s]);
            for (int p = 0; p < POINTS; p++)
                pool[s].values[p] = points[p][s] =
                    p < 8 ? (p >> s & 1 ? symbols[s].max : symbols[s].min)
                          : g_rand_int_range(random, (int)symbols[s].min, (int)symbols[s].max);
        }
        for (int i = SYMBOLS; i < POOL; i++) {
            const Sample *a = &pool[g_rand_int_range(random, 0, i)];
            pool[i] = combine(random, a, &pool[g_rand_int_range(random, 0, i)]);
            check(&pool[i], &pool[g_rand_int_range(random, 0, i)], points);
        }
    }
}

static Extent halved(Extent side)
{
    return extent_ceil_div(side, extent_of(2));
}

/* A residual branch and its shortcut must be found to have one size. */
Test(extents, equal_sizes_have_one_form)
{
    const Extent past = extent_symbol(0, &symbols[0]), length = extent_symbol(1, &symbols[1]);
    const Extent side = extent_symbol(2, &symbols[2]);
    cr_expect(extent_equal(extent_sub(extent_add(past, length), past), length));
    cr_expect(extent_equal(halved(side),
                           extent_plus(extent_floor_div(extent_plus(side, -1), extent_of(2)), 1)));
    cr_expect(extent_equal(halved(halved(side)), extent_ceil_div(side, extent_of(4))));
    cr_expect(extent_equal(halved(extent_scale(side, 2)), side));
    cr_expect(extent_equal(extent_least(length, side), length));
    cr_expect_not(extent_equal(extent_scale(halved(side), 2), side));
}
