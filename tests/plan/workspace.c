/* Placing regions in the workspace. */
#include "plan/workspace.h"
#include "model/tables.h"

#include <criterion/criterion.h>

/* Regions of `rows` times a few KB, one coming to life at each launch. */
static Region **random_regions(Arena *arena, int count, int longest_life, uint32_t seed)
{
    static const Symbol rows = {"rows", 1, 100, 7};
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    Region **regions = ARENA_NEW(arena, Region *, count);
    for (int i = 0; i < count; i++) {
        Extent bytes = extent_of(g_rand_int_range(random, 1, 5000));
        if (g_rand_boolean(random))
            bytes = extent_mul(bytes, extent_symbol(0, &rows));
        Region region = {.bytes = size_of(arena, bytes),
                         .first_launch = i,
                         .last_launch = i + g_rand_int_range(random, 0, longest_life)};
        regions[i] = ARENA_COPY(arena, Region, &region, 1);
    }
    return regions;
}

/* Returns the most bytes that are alive at once, at the typical or the largest sizes. */
static int64_t check_apart(Region **regions, int count, const Size *total, bool largest)
{
#define AT(size) (largest ? (size)->max : (size)->typical)
    int64_t most = 0;
    int overlaps = 0;
    for (int i = 0; i < count; i++) {
        const int64_t start = AT(regions[i]->offset), end = start + AT(regions[i]->bytes);
        cr_assert(start % WORKSPACE_ALIGNMENT == 0 && end <= AT(total));
        int64_t alive = end - start;
        for (int j = 0; j < i; j++) {
            if (regions[j]->last_launch < i)
                continue;
            const int64_t other = AT(regions[j]->offset);
            overlaps += other < end && start < other + AT(regions[j]->bytes);
            alive += AT(regions[j]->bytes);
        }
        most = MAX(most, alive);
    }
    cr_assert_eq(overlaps, 0);
    return most;
#undef AT
}

Test(workspace, regions_that_are_alive_together_never_overlap_and_waste_little)
{
    /* The last has too many alive at once for the search. */
    static const int cases[][2] = {{40, 4}, {200, 30}, {2000, 1500}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Arena) arena = arena_new();
        const int count = cases[i][0];
        Region **regions = random_regions(arena, count, cases[i][1], (uint32_t)i);
        const Size *total = workspace_arrange(arena, regions, (guint)count);
        check_apart(regions, count, total, true);
        cr_assert_leq(total->typical, check_apart(regions, count, total, false) * 6 / 5);
    }
}

Test(workspace, a_deep_backward_pass_is_placed_quickly_and_exactly, .timeout = 20)
{
    enum { COUNT = 50000 };
    g_autoptr(Arena) arena = arena_new();
    Region **regions = ARENA_NEW(arena, Region *, COUNT);
    for (int i = 0; i < COUNT; i++) {
        Region region = {
            .bytes = size_constant(arena, 512), .first_launch = i, .last_launch = 2 * COUNT - i};
        regions[i] = ARENA_COPY(arena, Region, &region, 1);
    }
    cr_assert_eq(workspace_arrange(arena, regions, COUNT)->max, INT64_C(512) * COUNT);
}

Test(workspace, like_layers_share_their_formulas_however_many_there_are)
{
    static const Symbol symbols[] = {{"batch", 1, 64, 8}, {"length", 1, 2048, 512}};
    static const int widths[] = {512, 1536, 512, 2048, 8}, lives[] = {5, 1, 2, 1, 3};
    enum { PER_LAYER = G_N_ELEMENTS(widths) };
    const Extent tokens = extent_mul(extent_symbol(0, &symbols[0]), extent_symbol(1, &symbols[1]));
    g_autoptr(Arena) arena = arena_new();
    Tables *tables = tables_new(arena, symbols, NULL);
    /* As if for several targets, whose plans have one table. */
    for (int count = 100 * PER_LAYER; count <= 1600 * PER_LAYER; count *= 2) {
        Region **regions = ARENA_NEW(arena, Region *, count);
        for (int i = 0; i < count; i++) {
            Region region = {.bytes = size_of(arena, extent_scale(tokens, widths[i % PER_LAYER])),
                             .first_launch = i,
                             .last_launch = i + lives[i % PER_LAYER]};
            regions[i] = ARENA_COPY(arena, Region, &region, 1);
        }
        tables_size(tables, workspace_arrange(arena, regions, (guint)count));
        for (int i = 0; i < count; i++)
            tables_size(tables, regions[i]->offset);
    }
    cr_assert_lt(tables_count(tables, TABLE_FORMULAS), 100, "%u",
                 tables_count(tables, TABLE_FORMULAS));
}
