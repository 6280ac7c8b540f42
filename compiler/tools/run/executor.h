/* The inside of an executor. */
#ifndef HGC_TOOLS_RUN_EXECUTOR_H
#define HGC_TOOLS_RUN_EXECUTOR_H

#include "tools/run/execute.h"
#include "tools/run/platform.h"
#include "tools/sim/sim.h"

struct Executor {
    /* A copy of the device's driver, whose `launch` skips the launches that `only` does not mark.
     * It must be the first member: `launch` casts the driver's address to find the executor. */
    Driver filter;
    const bool *only;
    bool has_launched;

    const Model *model;
    const Plan *plan;
    ToolchainOptions tools;
    char *description;
    Device device;
    PlatformApi api; /* on a GPU */
    Simulator *sim;  /* in the simulator */
    hgc_graph *loaded;
    const hgc_graph *graph; /* the entry that runs */

    /* The last run's. */
    struct Buffers *buffers;
    hgc_launch_args args;
    bool found_bad_index;
};

#endif
