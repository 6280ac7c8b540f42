/* Running kernels on the host: what the simulator of the commands and libhgc-sim.so share. */
#ifndef HGC_TOOLS_SIM_ENGINE_H
#define HGC_TOOLS_SIM_ENGINE_H

#include "codegen/toolchain/toolchain.h"
#include "driver.h"
#include "ir/plan.h"
#include "tools/sim/memory.h"
#include "tools/sim/report.h"

enum { MAX_WORKERS = 16 };

typedef struct {
    const Target *target;
    Code code;
    double cost;   /* a rough count of the host instructions that its launches will take */
    GBytes *image; /* its source compiled for the host, or NULL; the owner releases it */
    LdsReport report;
} HostKernel;

/* Zeroed but for `memory`, it is ready. One thread at a time may use it. */
typedef struct {
    Memory *memory;
    const ToolchainOptions *tools; /* may be NULL */
    bool watch_lds, swap_orders, missed_an_order;
    struct Machine *machines[MAX_WORKERS];
} Engine;

/* Frees what it holds, its memory too. */
void engine_clear(Engine *engine);

/* Compiles, in one batch, those of the kernels that have no image. None may be listed twice. */
bool engine_compile(const Engine *engine, HostKernel *const *kernels, int count, Diag *diag);

/* Runs a compiled kernel. It gives HGC_DEVICE_ERROR if the kernel did something wrong. */
hgc_status engine_run(Engine *engine, HostKernel *kernel, const DeviceLaunch *launch,
                      hgc_error *why);

#endif
