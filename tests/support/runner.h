/* From a graph's text to its outputs. Both the tests and the sweeps use this, so it reports to a
 * Diag and knows nothing of Criterion. */
#ifndef HGC_TESTS_SUPPORT_RUNNER_H
#define HGC_TESTS_SUPPORT_RUNNER_H

#include "plan/pipeline.h"
#include "tensors/host.h"
#include "tools/run/execute.h"

typedef struct Runner {
    Compiled *compiled;
    Model *model;
    Executor *executor;
} Runner;

/* Compiles for the placement's target, whatever targets `options` names, and loads the result.
 * NULL after reporting why. */
Runner *runner_new(const char *text, CompileOptions options, Placement placement, bool watch_lds,
                   Diag *diag);
void runner_free(Runner *runner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Runner, runner_free)

/* Reports each of the set's outputs that disagrees with the reference. */
bool agrees_with_reference(const Graph *graph, const TensorSet *set, const PlanOptions *options,
                           Diag *diag);

/* Compiles, runs on inputs from `seed`, and compares. `symbols` may be NULL. */
bool verify_text(const char *text, CompileOptions options, Placement placement,
                 const int64_t *symbols, uint64_t seed, Diag *diag);

/* Runs the conformance case in `folder`. With no placement, the reference takes the kernels' part.
 */
bool case_passes(const char *folder, const Placement *placement, bool watch_lds, Diag *diag);

#endif
