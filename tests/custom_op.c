#include "emit/emit.h"
#include "read/read.h"
#include "support/trial.h"

#include <math.h>
#include <string.h>

static char *example(const char *name)
{
    char *text = NULL;
    cr_assert(g_file_get_contents(textf("%s/examples/custom_op/%s", SOURCE_DIR, name), &text, NULL,
                                  NULL));
    return text;
}

Test(custom_op, the_example_runs_between_two_other_kernels)
{
    g_autofree char *graph = example("soft_cap.json"), *source = example("soft_cap.hip");
    g_autoptr(GHashTable) ops = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(ops, "soft_cap", source);
    const char *archs[] = {"gfx942", "gfx1201"};
    for (int i = 0; i < 2; i++) {
        g_autoptr(Trial) t = trial_new(graph, .arch = archs[i], .options.custom_ops = ops);
        cr_assert_eq(t->plan->launch_count, 3);
        /* Each row's norm is 10, and the cap is 5. */
        TRIAL_SET(t, "x", 1, -1);
        trial_run(t);
        TRIAL_EXPECT(t, "y", 3e-4, -tanh(2) / 2);
    }
}

Test(custom_op, a_missing_kernel_or_a_bad_launch_line_is_named)
{
    static const struct {
        const char *source, *message;
    } cases[] = {
        {NULL, "give one with --custom-op soft_cap=FILE.hip"},
        {"", "states no launch size"},
        {"// hgc launch: threads = 64", "need both threads and workgroups"},
        {"// hgc launch: threads = 64, workgroups = input1.count", "a tensor that the node has"},
        {"// hgc launch: threads = 64, workgroups = output0.dim2", "one of the tensor's axes"},
        {"// hgc launch: threads = 64, workgroups = 1 / 0", "a positive number"},
        {"// hgc launch: threads = 2 * (1000 + 24), workgroups = 1", "asks for 2048 threads"},
    };
    g_autofree char *text = example("soft_cap.json");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) log = g_string_new("");
        g_autoptr(GHashTable) ops = g_hash_table_new(g_str_hash, g_str_equal);
        if (cases[i].source)
            g_hash_table_insert(ops, "soft_cap", (void *)cases[i].source);
        Diag diag = {.log = log};
        g_autoptr(Graph) graph = graph_read(text, strlen(text), NULL, &diag);
        cr_assert_null(
            plan_graph(graph, target_find("gfx942"), &(PlanOptions){.custom_ops = ops}, &diag));
        cr_assert_not_null(strstr(log->str, cases[i].message), "%s", log->str);
    }
}
