/* A kernel's source, compiled for the host and loaded. */
#ifndef HGC_SIM_MODULE_H
#define HGC_SIM_MODULE_H

#include "../../templates/sim/link.h"
#include "plan/plan.h"
#include "toolchain/toolchain.h"

/* LDS and the link are the module's globals, so each thread that runs a kernel loads its own. */
typedef struct {
    void *library;
    int fd;
    SimLink *link;
    void (*entry)(const char *arguments);
    size_t argument_bytes;
    char *lds;
    size_t lds_bytes;
    size_t lds_slack; /* from the end of LDS to its guard */
} Module;

/* A rough count of the host instructions that one run of the launch takes. */
double launch_cost(const Launch *launch);

/* Sets images[c] to a shared library for each of the plan's codes, or reports why not. */
bool modules_compile(const Plan *plan, bool watch_lds, const ToolchainOptions *tools,
                     GBytes **images, Diag *diag);

/* NULL after setting `*error`, which the caller frees. */
Module *module_load(GBytes *image, char **error);
void module_free(Module *module);

#endif
