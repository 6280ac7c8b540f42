/* The reference against results that PyTorch computed, and the judging of results. */
#include "reference/compare.h"
#include "support/random_graph.h"
#include "support/runner.h"
#include "support/trial.h"

#include <glob.h>

Test(reference, agrees_with_every_conformance_case)
{
    glob_t found;
    cr_assert_eq(glob(textf("%s/*/*/", shared_path("cases")), GLOB_ONLYDIR, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        g_autoptr(GString) log = g_string_new(NULL);
        bool passed = case_passes(found.gl_pathv[i], NULL, false, &(Diag){.log = log});
        cr_expect(passed, "%s\n%s", found.gl_pathv[i], log->str);
    }
    globfree(&found);
}

Test(reference, random_graphs_are_valid_and_their_results_finite)
{
    for (int seed = 0; seed < 300; seed++) {
        g_autofree char *text = random_graph(seed, false);
        g_autoptr(Trial) t = trial_new(text, .unplanned = true);
        trial_evaluate(t);
        for (int i = 0; i < t->tensors->count; i++) {
            const HostTensor *tensor = t->tensors->tensors[i];
            int64_t count = host_count(tensor), finite = 0;
            for (int64_t j = 0; j < count; j++)
                finite += isfinite(host_get(tensor, j)) != 0;
            cr_expect_eq(finite, count, "seed %d: %s", seed, tensor->name);
        }
    }
}
