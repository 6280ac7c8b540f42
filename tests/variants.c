/* Kernels for different parts of a symbolic dimension's range. */
#include "support/trial.h"

static const char column_sums[] =
    JSON({
    "io_data_type": "float",
    "tensors": [{"name": "x", "dims": ["rows", 64]}, {"name": "y"}],
    "nodes": [{"type": "reduction", "mode": "add", "in": "x", "out": "y", "axes": [0]}]});

Test(variants, every_size_runs_exactly_one_band)
{
    g_autoptr(Trial) t = trial_new(column_sums, .dims = "rows=1:16384:100");
    const Plan *plan = t->plan;
    int64_t next = 16384;
    for (int i = 0; i < plan->launch_count; i++) {
        const Condition *when = &plan->launches[i]->when;
        cr_assert_not_null(when->value);
        if (i && when->max == plan->launches[i - 1]->when.max)
            continue;
        cr_assert_eq(when->max, next);
        next = when->min - 1;
    }
    cr_assert_eq(next, -1);

    const int sizes[] = {1, 1024, 1025, 4097};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        trial_resize(t, textf("rows=%d", sizes[i]));
        TRIAL_SET(t, "x", 1);
        trial_run(t);
        TRIAL_EXPECT(t, "y", 0, sizes[i]);
    }
}

Test(variants, a_small_range_has_one_set_of_kernels)
{
    g_autoptr(Trial) t = trial_new(column_sums, .dims = "rows=1:100");
    cr_assert_eq(t->plan->launch_count, 1);
    cr_assert_null(t->plan->launches[0]->when.value);
}
