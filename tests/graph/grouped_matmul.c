/* Grouped matmul, against sums that are worked out here. */
/* clang-format off */
#include "support/reading.h"

enum { DEPTH = 256, WIDTH = 24 };

static Trial *grouped(const char *rows, int groups, const char *arch)
{
    return trial_new(textf(JSON({"io_data_type": "half", %s
        "tensors": [{"name": "x", "dims": [%s, %d]}, {"name": "w", "dims": [%d, %d, %d], "layout": "column_major"},
                    {"name": "experts", "dims": [%s], "data_type": "int64"}, {"name": "y"}],
        "nodes": [{"type": "grouped_matmul", "x": "x", "w": "w", "indices": "experts", "y": "y"}]}),
        rows[0] == '"' ? JSON("symbols": {"n": {"max": 90}},) : "", rows, DEPTH, groups, DEPTH, WIDTH, rows), .arch = arch);
}

/* Small whole numbers, so that every sum is exact. A row's group is `stride` times its number. */
static void expect_products(Trial *t, int groups, int stride)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    HostTensor *x = trial_tensor(t, "x"), *w = trial_tensor(t, "w"), *experts = trial_tensor(t, "experts");
    for (int64_t i = 0; i < host_count(x); i++)
        host_set(x, i, g_rand_int_range(random, -2, 3));
    for (int64_t i = 0; i < host_count(w); i++)
        host_set(w, i, g_rand_int_range(random, -2, 3));
    const int64_t rows = host_count(experts);
    g_autofree double *expected = g_new0(double, rows * WIDTH);
    for (int64_t r = 0; r < rows; r++) {
        const int64_t group = (groups - 1 + r * stride) % groups;
        host_set(experts, r, (double)group);
        for (int64_t i = 0; i < (int64_t)DEPTH * WIDTH; i++)
            expected[r * WIDTH + i % WIDTH] += host_get(x, r * DEPTH + i / WIDTH) * host_get(w, group * DEPTH * WIDTH + i);
    }
    BY_REFERENCE_AND_KERNELS(t)
        trial_expect(t, "y", 0, expected, (size_t)rows * WIDTH);
}

Test(grouped_matmul, few_rows_take_one_kernel)
{
    g_autoptr(Trial) t = grouped("3", 5, "gfx1100");
    cr_assert_eq(t->plan->launch_count, 1);
    cr_expect_str_eq(t->plan->launches[0]->implementation, "matvec");
    expect_products(t, 5, 2);
}

Test(grouped_matmul, many_rows_are_routed_however_they_are_spread)
{
    static const struct { const char *rows; int stride; } cases[] = {{"n=1", 1}, {"n=5", 1}, {"n=90", 0}, {"n=51", 2}, {"n=90", 5}};
    g_autoptr(Trial) t = grouped("\"n\"", 6, "gfx942");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        trial_resize(t, cases[i].rows);
        expect_products(t, 6, cases[i].stride);
    }
}

Test(grouped_matmul, copies_no_matrix)
{
    static const char *const archs[] = {"gfx942", "gfx1100", "sm_90"};
    for (size_t i = 0; i < G_N_ELEMENTS(archs); i++) {
        g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "bfloat16",
            "tensors": [{"name": "x", "dims": [256, 8192]}, {"name": "w", "dims": [8, 8192, 8192], "layout": "column_major"},
                        {"name": "experts", "dims": [256]}, {"name": "y"}],
            "nodes": [{"type": "grouped_matmul", "x": "x", "w": "w", "indices": "experts", "y": "y"}]}), .arch = archs[i]);
        cr_expect_lt(t->plan->workspace_bytes->typical, 8192 * 8192 * 2, "%s", archs[i]);
    }
}
