/* The index simplifier, against plain integer arithmetic. */
#include "ir/index.h"

#include <criterion/criterion.h>

enum { VARIABLES = 3, POINTS = 24 };

static const Symbol batch = {"batch", 1, 5, 3};

typedef struct {
    int64_t variables[VARIABLES];
    int64_t batch[MAX_SYMBOLS];
} Point;

static int64_t value_at(const Index *index, const Point *point)
{
    int64_t sum = 0;
    for (int i = 0; i < index->count; i++) {
        const Atom *atom = index->terms[i].atom;
        int64_t inner = atom->inner ? value_at(atom->inner, point) : 0, value = 1;
        int64_t limit = extent_value(atom->limit, point->batch);
        if (atom->kind == ATOM_DIV || atom->kind == ATOM_MOD) {
            cr_assert_geq(inner, 0, "generated code divides unsigned numbers");
            value = atom->kind == ATOM_DIV ? inner / limit : inner % limit;
        } else if (atom->kind == ATOM_CLAMP) {
            value = CLAMP(inner, 0, limit - 1);
        } else if (atom->kind == ATOM_AXIS) {
            value = point->variables[atom->axis];
        }
        sum += extent_value(index->terms[i].times, point->batch) * value;
    }
    return sum;
}

/* An index, and what it should come to at each point. */
typedef struct {
    const Index *index;
    int64_t values[POINTS];
} Sample;

static Extent random_extent(GRand *random)
{
    static const int64_t factors[] = {1, 2, 3, 4, 6, 8, 12, 7, 24};
    Extent factor = extent_of(factors[g_rand_int_range(random, 0, G_N_ELEMENTS(factors))]);
    return g_rand_int_range(random, 0, 5) ? factor : extent_mul(factor, extent_symbol(0, &batch));
}

static Sample combine(GRand *random, const Sample *a, const Sample *b, const Point *points)
{
    Extent by = random_extent(random), outer = random_extent(random);
    const Index *digit = index_mod(index_div(a->index, by), outer);
    int64_t offset = g_rand_int_range(random, -9, 10);
    int operation = g_rand_int_range(random, 0, 8);
    const Index *results[] = {
        index_add(index_mul(a->index, by), b->index),
        index_sub(a->index, b->index),
        index_plus(a->index, offset),
        index_div(a->index, by),
        index_mod(a->index, by),
        index_clamp(a->index, by),
        index_add(index_mul(index_div(a->index, by), by), index_mod(b->index, by)),
        index_add(index_mul(digit, by), index_mod(a->index, by))};
    Sample made = {.index = results[operation]};
    for (int p = 0; p < POINTS; p++) {
        int64_t x = a->values[p], y = b->values[p], n = extent_value(by, points[p].batch);
        int64_t both = n * extent_value(outer, points[p].batch);
        const int64_t values[] = {x * n + y,
                                  x - y,
                                  x + offset,
                                  floor_div(x, n),
                                  x - floor_div(x, n) * n,
                                  CLAMP(x, 0, n - 1),
                                  floor_div(x, n) * n + y - floor_div(y, n) * n,
                                  x - floor_div(x, both) * both};
        made.values[p] = values[operation];
    }
    return made;
}

Test(index, random_expressions_keep_their_value_and_range)
{
    enum { STEPS = 10 };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int trial = 0; trial < 3000; trial++) {
        g_autoptr(Arena) arena = arena_new();
        IndexPool *pool = index_pool_new(arena);
        Point points[POINTS];
        Sample samples[VARIABLES + STEPS];
        for (int p = 0; p < POINTS; p++)
            points[p].batch[0] = g_rand_int_range(random, 1, 6);
        for (int v = 0; v < VARIABLES; v++) {
            Extent limit = extent_scale(random_extent(random), v ? 1 : 6);
            samples[v].index = index_axis(pool, v, limit);
            for (int p = 0; p < POINTS; p++)
                samples[v].values[p] = points[p].variables[v] =
                    g_rand_int_range(random, 0, (int)extent_value(limit, points[p].batch));
        }
        for (int s = VARIABLES; s < VARIABLES + STEPS; s++) {
            samples[s] = combine(random, &samples[g_rand_int_range(random, s - VARIABLES, s)],
                                 &samples[g_rand_int_range(random, 0, s)], points);
            const Index *index = samples[s].index;
            for (int p = 0; p < POINTS; p++) {
                int64_t value = samples[s].values[p];
                if (value_at(index, &points[p]) != value || value < index->low ||
                    value > index->high)
                    cr_assert_fail("trial %d, step %d", trial, s);
            }
        }
    }
}

Test(index, a_packed_shape_needs_no_division)
{
    g_autoptr(Arena) arena = arena_new();
    IndexPool *pool = index_pool_new(arena);
    const Extent dims[] = {extent_symbol(0, &batch), extent_of(7), extent_of(1), extent_of(3),
                           extent_of(16)};
    const Index *vector = index_variable(pool, "i", extent_scale(dims[0], 42));
    const Index *lane = index_variable(pool, "e", extent_of(8));
    const Index *flat = index_add(index_times(vector, 8), lane), *at[5];
    coords_unflatten(flat, NULL, 5, dims, at);
    cr_assert_eq(coords_flatten(pool, at, 5, dims), flat);
    for (int i = 0; i < 5; i++) {
        cr_assert(index_within(at[i], dims[i]));
        cr_assert_eq(index_uses(at[i], lane), i == 4);
    }
}

/* Such as a channel's 28 x 28 planes, walked eight elements at a time. */
Test(index, vectors_stay_contiguous_across_rows_that_they_do_not_divide)
{
    for (int width = 2; width <= 30; width++) {
        g_autoptr(Arena) arena = arena_new();
        IndexPool *pool = index_pool_new(arena);
        const Extent dims[] = {extent_of(5), extent_of(8), extent_of(3), extent_of(width)};
        const Index *vector = index_variable(pool, "i", extent_of(15 * width));
        const Index *lane = index_variable(pool, "e", extent_of(8)), *at[4];
        coords_unflatten(index_add(index_times(vector, 8), lane), NULL, 4, dims, at);
        const Index *offset = index_times(at[0], 8000);
        offset = index_add(offset, coords_flatten(pool, at + 1, 3, dims + 1));
        Extent stride;
        cr_assert(index_stride(offset, lane, &stride) && extent_is(stride, 1), "width %d", width);
        cr_assert_eq(index_multiple(index_rest(offset, lane)) % 8, 0);
    }
}
