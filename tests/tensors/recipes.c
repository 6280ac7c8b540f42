/* Recipes, held against plain indexing. */
#include "support/probe.h"
#include "tensors/layout.h"
#include "tensors/staging.h"
#include "tensors/weights.h"

#include <criterion/criterion.h>

/* A recipe of 32-bit elements, and its values in row-major order. */
typedef struct {
    const Recipe *recipe;
    const uint32_t *values;
} Pair;

static int64_t count_of(const int64_t *dims, int rank)
{
    return rank ? dims[0] * count_of(dims + 1, rank - 1) : 1;
}

/* Element i of the result is values[first + the sum of its coordinates times the strides]. */
static uint32_t *pick(const uint32_t *values, int64_t first, const int64_t *dims,
                      const int64_t *strides, int rank)
{
    int64_t count = count_of(dims, rank);
    uint32_t *picked = ARENA_NEW(test_arena(), uint32_t, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t at = first;
        for (int64_t d = rank - 1, rest = i; d >= 0; rest /= dims[d--])
            at += rest % dims[d] * strides[d];
        picked[i] = values[at];
    }
    return picked;
}

static Pair counting(const int64_t *dims, int rank, uint32_t first)
{
    uint32_t *values = ARENA_NEW(test_arena(), uint32_t, count_of(dims, rank));
    for (int64_t i = count_of(dims, rank); i-- > 0;)
        values[i] = first + (uint32_t)i;
    Strided from = strided_row_major(values, dims, rank);
    return (Pair){recipe_of_memory(test_arena(), (Hash){{first}}, 32, dims, rank, &from), values};
}

static Pair transposed(Pair x, GRand *random)
{
    int rank = x.recipe->rank, order[MAX_RANK] = {0};
    for (int d = 0; d < rank; d++) {
        int other = g_rand_int_range(random, 0, d + 1);
        order[d] = order[other];
        order[other] = d;
    }
    Strided packed = strided_row_major(NULL, x.recipe->dims, rank), moved;
    for (int d = 0; d < rank; d++)
        moved.strides[d] = packed.strides[order[d]];
    const Recipe *y = recipe_transpose(test_arena(), x.recipe, order);
    return (Pair){y, pick(x.values, 0, y->dims, moved.strides, rank)};
}

static Pair reshaped(Pair x, GRand *random)
{
    int rank = g_rand_int_range(random, 1, 5);
    int64_t dims[MAX_RANK] = {1, 1, 1, 1}, rest = count_of(x.recipe->dims, x.recipe->rank);
    for (int64_t factor = 2; rest > 1; factor++)
        for (; rest % factor == 0; rest /= factor)
            dims[g_rand_int_range(random, 0, rank)] *= factor;
    return (Pair){recipe_reshape(test_arena(), x.recipe, dims, rank), x.values};
}

static Pair sliced(Pair x, GRand *random)
{
    static const int steps[] = {1, 1, 1, 1, 2, -1, -3};
    int rank = x.recipe->rank;
    int64_t dims[MAX_RANK], start[MAX_RANK], step[MAX_RANK], first = 0;
    Strided place = strided_row_major(NULL, x.recipe->dims, rank);
    for (int d = 0; d < rank; d++) {
        int64_t size = x.recipe->dims[d];
        int64_t skipped = g_rand_int_range(random, 0, (int)MIN(size, 3));
        step[d] = steps[g_rand_int_range(random, 0, G_N_ELEMENTS(steps))];
        start[d] = step[d] > 0 ? skipped : size - 1 - skipped;
        dims[d] = ceil_div(size - skipped, ABS(step[d]));
        first += start[d] * place.strides[d];
        place.strides[d] *= step[d];
    }
    return (Pair){recipe_slice(test_arena(), x.recipe, dims, start, step),
                  pick(x.values, first, dims, place.strides, rank)};
}

static Pair concatenated(Pair x, GRand *random)
{
    int rank = x.recipe->rank, axis = g_rand_int_range(random, 0, rank);
    Box more = recipe_whole(x.recipe);
    more.count[axis] = g_rand_int_range(random, 1, 3);
    Pair parts[] = {counting(more.count, rank, 1U << 30), x};
    const Recipe *y =
        recipe_concatenate(test_arena(), (const Recipe *[]){parts[0].recipe, x.recipe}, 2, axis);
    uint32_t *values = ARENA_NEW(test_arena(), uint32_t, count_of(y->dims, rank)), *next = values;
    for (int64_t outer = 0; outer < count_of(y->dims, axis); outer++) {
        for (int p = 0; p < 2; p++) {
            int64_t run = count_of(parts[p].recipe->dims + axis, rank - axis);
            next = mempcpy(next, parts[p].values + outer * run, (size_t)run * sizeof *next);
        }
    }
    return (Pair){y, values};
}

/* Reads a box into memory whose first axis is the densest. */
static bool box_is_right(Pair x, GRand *random, bool whole)
{
    int rank = x.recipe->rank;
    Box box = recipe_whole(x.recipe);
    Strided packed = strided_row_major(NULL, x.recipe->dims, rank), to = {0};
    int64_t first = 0, count = 1;
    for (int d = 0; d < rank; d++) {
        box.start[d] = whole ? 0 : g_rand_int_range(random, 0, (int)box.count[d]);
        box.count[d] -= box.start[d];
        box.count[d] -= whole ? 0 : g_rand_int_range(random, 0, (int)box.count[d]);
        first += box.start[d] * packed.strides[d];
        to.strides[d] = count;
        count *= box.count[d];
    }
    g_autofree uint32_t *got = g_new0(uint32_t, count);
    to.data = (char *)got;
    recipe_read(x.recipe, &box, &to);
    return memcmp(pick(got, 0, box.count, to.strides, rank),
                  pick(x.values, first, box.count, packed.strides, rank),
                  (size_t)count * sizeof *got) == 0;
}

Test(recipes, any_box_of_any_chain_of_views_is_right)
{
    Pair (*const views[])(Pair, GRand *) = {transposed, reshaped, sliced, concatenated};
    for (guint32 seed = 0; seed < 300; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        int64_t dims[] = {g_rand_int_range(random, 1, 80), g_rand_int_range(random, 1, 4),
                          g_rand_int_range(random, 1, 80)};
        Pair x = counting(dims, 3, 0);
        for (int step = 0; step < 4; step++) {
            x = views[g_rand_int_range(random, 0, G_N_ELEMENTS(views))](x, random);
            cr_assert(box_is_right(x, random, step == 3), "seed %u, step %d", seed, step);
        }
    }
}

static bool go_on(Sink *sink, const void *data G_GNUC_UNUSED, size_t size G_GNUC_UNUSED)
{
    return sink->size-- > 0;
}

Test(recipes, a_scratch_file_gives_the_same_values)
{
    g_setenv("TMPDIR", g_get_tmp_dir(), true);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint32_t buffer[100];
    Pair x = counting((int64_t[]){1, 37, 3, 7}, 4, 0), y = x;
    const int64_t columns[] = {1, 1, 37, 111}, rows[] = {1, 21, 7, 1};
#define STAGED(strides, polls)                                                                     \
    recipe_staged(test_arena(), x.recipe, strides, buffer, sizeof buffer,                          \
                  &(Sink){.put = go_on, .size = (polls)})
    cr_assert_neq(y.recipe = STAGED(columns, 99), x.recipe);
    for (int i = 0; i < 20; i++)
        cr_assert(box_is_right(y, random, i == 0));
    cr_assert_eq(STAGED(rows, 99), x.recipe);
    cr_assert_null(STAGED(columns, 3));
    g_setenv("TMPDIR", "/absent", true);
    cr_assert_eq(STAGED(columns, 99), x.recipe);
}

/* Weights with one key and source are stored once. */
Test(recipes, equal_keys_mean_equal_values)
{
    Pair (*const views[])(Pair, GRand *) = {transposed, reshaped, sliced};
    Pair square = counting((int64_t[]){3, 3}, 2, 0);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    int repeats = 0;
    for (guint32 seed = 0; seed < 3000; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        Pair x = square;
        if (seed < 2) {
            int64_t dims[] = {seed ? 3 : 1, seed ? 1 : 3};
            x.recipe =
                recipe_slice(test_arena(), x.recipe, dims, (int64_t[]){0, 0}, (int64_t[]){1, 1});
            x.values = pick(x.values, 0, dims, (int64_t[]){3, 1}, 2);
        }
        for (guint32 step = 0; seed >= 2 && step <= seed % 3; step++)
            x = views[g_rand_int_range(random, 0, G_N_ELEMENTS(views))](x, random);
        Strided packed = strided_row_major(NULL, x.recipe->dims, x.recipe->rank);
        Extent dims[MAX_RANK], strides[MAX_RANK];
        for (int d = 0; d < x.recipe->rank; d++) {
            dims[d] = extent_of(x.recipe->dims[d]);
            strides[d] = extent_of(packed.strides[d]);
        }
        Tensor tensor = {
            .type = TYPE_I32, .rank = x.recipe->rank, .dims = dims, .strides = strides};
        Hash key = weights_key(&tensor, x.recipe);
        const uint32_t *earlier = g_hash_table_lookup(seen, &key);
        cr_assert(!earlier || !memcmp(earlier, x.values, (size_t)weights_bytes(&tensor)), "seed %u",
                  seed);
        repeats += earlier != NULL;
        g_hash_table_insert(seen, ARENA_COPY(test_arena(), Hash, &key, 1), (void *)x.values);
    }
    cr_assert_gt(repeats, 100);
}

static bool writes_as_scatter_does(HostTensor layout)
{
    int64_t count = host_count(&layout), size = layout_bytes(&layout);
    int bits = type_info[layout.type].bits, bytes = type_host_bytes(layout.type);
    uint8_t *values = layout.data = arena_alloc(test_arena(), (size_t)count, (size_t)bytes);
    for (int64_t i = 0; i < count * bytes; i++)
        values[i] = (uint8_t)((i * 37 + i / 251) % (1 << MIN(bits, 8)));
    g_autofree uint8_t *expected = g_malloc0((size_t)size);
    layout_scatter(&layout, expected);

    Extent dims[3], strides[3];
    for (int d = 0; d < 3; d++) {
        dims[d] = extent_of(layout.dims[d]);
        strides[d] = extent_of(layout.strides[d]);
    }
    Strided from = strided_row_major(values, layout.dims, 3);
    Tensor tensor = {
        .type = layout.type,
        .rank = 3,
        .dims = dims,
        .strides = strides,
        .tiling = layout.tiling,
        .recipe = recipe_of_memory(test_arena(), (Hash){{0}}, 8 * bytes, layout.dims, 3, &from)};
    g_autoptr(GByteArray) buffer = g_byte_array_new();
    g_autoptr(GBytes) got =
        sink_collect(weights_produce, &(WeightsSource){&tensor, buffer}, (size_t)size);
    return memcmp(g_bytes_get_data(got, NULL), expected, (size_t)size) == 0;
}

Test(recipes, are_written_in_any_layout)
{
    static const HostTensor layouts[] = {
        {.type = TYPE_F16, .dims = {3, 70, 130}, .strides = {1, 3, 210}},
        {.type = TYPE_F64, .dims = {3, 5, 7}, .strides = {100, 1, 6}},
        {.type = TYPE_E2M3, .dims = {3, 5, 7}, .strides = {35, 1, 5}},
        {.type = TYPE_BIT, .dims = {1, 5, 7}, .strides = {35, 7, 1}},
        {.type = TYPE_E8M0,
         .dims = {2, 259, 5},
         .strides = {1295, 5, 1},
         .tiling = TILING_BLOCKS_LAST},
        {.type = TYPE_E8M0,
         .dims = {2, 9, 130},
         .strides = {1170, 130, 1},
         .tiling = TILING_BLOCKS_SECOND_LAST},
        /* Its gaps make it larger than one chunk. */
        {.type = TYPE_F32, .dims = {4, 2, 3}, .strides = {1, 18 << 20, 8 << 20}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        HostTensor layout = layouts[i];
        layout.rank = 3;
        cr_expect(writes_as_scatter_does(layout), "layout %zu", i);
    }
}
