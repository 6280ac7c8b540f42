/* Running a model through the real loader, on the GPU or in the simulator. */
#ifndef HGC_EXECUTE_EXECUTE_H
#define HGC_EXECUTE_EXECUTE_H

#include "pack/model.h"
#include "sim/report.h"
#include "toolchain/toolchain.h"

typedef enum { DEVICE_AUTO, DEVICE_GPU, DEVICE_SIM } DeviceChoice;

/* Where a model runs. */
typedef struct {
    const Target *target;
    bool simulated;
} Placement;

/* Reads "auto", "gpu" or "sim"; NULL is "auto". Anything else is reported as bad usage. */
bool device_choice_parse(const char *text, DeviceChoice *choice, Diag *diag);

/* The GPU present, if it suits `wanted` and the model; else `wanted`, or the model's first AMD
 * target, in the simulator. `wanted` may be NULL. So may `model`, for a graph that is still to be
 * compiled: the simulator's default is then gfx942. */
bool placement_choose(Placement *placement, const Model *model, const Target *wanted,
                      DeviceChoice choice, Diag *diag);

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

/* A tensor in host memory, laid out as on the device. */
typedef struct {
    int64_t uid;
    void *data;
    size_t bytes; /* what the device gets, no more: a ragged tensor may be short */
} HostBuffer;

/* What outputs, the workspace and LDS hold before a run: a NaN in every float type from 16 bits up.
 * The FNUZ types get their own NaN, 0x80. */
enum { POISON_BYTE = 0xff };

typedef struct {
    const HostBuffer *buffers; /* every bound tensor of the model's graph: inputs, scalars, outputs */
    int buffer_count;
    const int64_t *symbols; /* a value for each of the graph's symbols; NULL: the typical ones */
    bool keep_outputs;      /* outputs start as their buffers are, and not as poison */
} Workload;

/* Runs the graph once and overwrites the outputs' buffers, gaps included. A fault in a kernel is
 * reported like any other error. */
bool executor_run(Executor *executor, const Workload *work, Diag *diag);

/* After a run with `watch_lds`: what the simulator saw of the target's plan->codes[code]. */
LdsReport executor_lds_report(const Executor *executor, int code);

typedef struct {
    double median_us, min_us, max_us;
    int runs;
} Timing;

/* GPU only. Each run is one replay of a captured graph, timed by events, after the L2 cache is
 * flushed by reading 256 MB. `runs` of 0 means 40. The outputs are fetched as by executor_run. */
bool executor_time(Executor *executor, const Workload *work, int runs, Timing *timing, Diag *diag);

#endif
