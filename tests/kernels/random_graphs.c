/* A few random graphs on each run of the tests. `make random` takes as many as you like. */
#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "support/trial.h"

static void check_seed(int seed, const char *arch)
{
    g_autoptr(GString) log = g_string_new(NULL);
    Diag diag = {.file = "graph", .log = log};
    Placement placement = {target_find(arch), true};
    bool agrees =
        (!testing_on_gpu() || placement_choose(&placement, NULL, NULL, DEVICE_GPU, &diag)) &&
        random_graph_agrees(seed, false, placement, &diag);
    g_autofree char *text = random_graph(seed, false);
    cr_assert(agrees, "%s%s", log->str, text);
}

Test(random_graphs, fused_unfused_and_reference_agree_on_cdna)
{
    check_seed(0, "gfx942");
    check_seed(1, "gfx950");
}

Test(random_graphs, fused_unfused_and_reference_agree_on_rdna)
{
    check_seed(2, "gfx1100");
    check_seed(3, "gfx1201");
}

Test(random_graphs, networks_with_state_agree_at_any_image_size)
{
    check_seed(FIRST_IMAGE_SEED, "gfx942");
    for (int seed = FIRST_IMAGE_SEED; seed < FIRST_IMAGE_SEED + 60; seed++) {
        g_autofree char *text = random_graph(seed, seed % 4 == 0);
        g_autoptr(Trial) t = trial_new(text, .arch = targets[seed % target_count].arch);
        cr_assert_gt(t->plan->launch_count, 0);
    }
}

Test(random_graphs, hundreds_can_be_planned_for_every_kind_of_chip)
{
    for (int seed = 0; seed < 300; seed++) {
        g_autofree char *text = random_graph(seed, seed % 4 == 0);
        g_autoptr(Trial) t = trial_new(text, .arch = targets[seed % target_count].arch);
        cr_assert_gt(t->plan->launch_count, 0);
    }
}

static bool holds_beyond(const TensorSet *set, bool of_floats, double bound)
{
    for (int i = 0; i < set->count; i++) {
        const HostTensor *tensor = set->tensors[i];
        if (tensor->is_output || type_is_float(tensor->type) != of_floats)
            continue;
        for (int64_t j = 0; j < host_count(tensor); j++)
            if (fabs(host_get(tensor, j)) > bound)
                return true;
    }
    return false;
}

/* A result that is all NaN or infinite would agree with most wrong kernels. */
Test(random_graphs, inputs_reach_the_extremes_and_most_results_stay_finite)
{
    int infinities = 0, wide_integers = 0, outputs = 0, mostly_finite = 0;
    for (int seed = 0; seed < 200; seed++) {
        g_autoptr(GString) log = g_string_new(NULL);
        Diag diag = {.log = log};
        g_autofree char *text = random_graph(seed, false);
        g_autoptr(Trial) t = trial_new(text, .unplanned = true);
        g_autoptr(TensorSet) set = random_inputs(t->graph, seed, &diag);
        g_autoptr(GPtrArray) results = set ? evaluate_graph(t->graph, set, NULL, &diag) : NULL;
        cr_assert_not_null(results, "seed %d: %s", seed, log->str);
        infinities += holds_beyond(set, true, type_info[TYPE_F64].largest);
        wide_integers += holds_beyond(set, false, 0x1p53);
        for (guint i = 0; i < results->len; i++) {
            const Array *result = results->pdata[i];
            int64_t finite = 0;
            for (int64_t j = 0; result && j < result->count; j++)
                finite += isfinite(result->real[j]) != 0;
            outputs += result != NULL;
            mostly_finite += result && 2 * finite > result->count;
        }
    }
    cr_expect_geq(infinities, 10);
    cr_expect_geq(wide_integers, 5);
    cr_expect_gt(mostly_finite, 0.9 * outputs, "%d of %d", mostly_finite, outputs);
}
