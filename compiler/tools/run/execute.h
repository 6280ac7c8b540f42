/* Running a model through the real loader, on the GPU or in the simulator. */
#ifndef HGC_TOOLS_RUN_EXECUTE_H
#define HGC_TOOLS_RUN_EXECUTE_H

#include "codegen/toolchain/toolchain.h"
#include "tensors/host.h"
#include "tools/run/devices.h"
#include "tools/sim/report.h"

/* Zeroed, it gives the defaults. */
typedef struct {
    const ToolchainOptions *tools; /* may be NULL */
    /* The simulator watches every LDS access: a race fails the run, and bank conflicts are counted.
     * It is several times slower. */
    bool watch_lds;
} ExecuteOptions;

typedef struct Executor Executor;

/* Loads the model, which must have come from model_read and must outlive the executor. `options`
 * may be NULL. NULL after reporting why. One thread at a time may use an executor. */
Executor *executor_open(const Model *model, Placement placement, const ExecuteOptions *options,
                        Diag *diag);
void executor_free(Executor *executor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Executor, executor_free)

/* For people: "gfx942 in the simulator" or "sm_90 on the GPU (NVIDIA H100 80GB HBM3)". */
const char *executor_device(const Executor *executor);

/* Runs the graph on the set's inputs, at its symbols, and gives its outputs their data. The set may
 * hold other tensors too. State counts as an input, and its next value as an output. Outputs and
 * the workspace start as NaN. A write outside them is an error, as is an index out of range, or any
 * fault that the simulator finds. The simulator reverses its order after each run. */
bool executor_run(Executor *executor, TensorSet *set, Diag *diag);

/* Whether the last run failed only for an index out of range. Its outputs are then complete. */
bool executor_found_bad_index(const Executor *executor);

/* After a run with `watch_lds`: what the simulator saw of the target's plan->codes[code]. */
LdsReport executor_lds_report(const Executor *executor, int code);

enum { DEFAULT_RUNS = 40 };

/* Zeroed, it gives the defaults. */
typedef struct {
    int runs;
    const bool *launches; /* if set, times only those of the plan's launches that it marks */
} TimeOptions;

typedef struct {
    double median_us, min_us, max_us;
    int runs; /* 0 if every marked launch is skipped at these dimensions */
} Timing;

/* Times the graph on a GPU, on the buffers that the last executor_run left. Each run is one replay
 * of a captured graph, timed by events, after the caches are flushed by reading the chip family's
 * cache_flush_bytes. */
bool executor_time(Executor *executor, TimeOptions options, Timing *timing, Diag *diag);

#endif
