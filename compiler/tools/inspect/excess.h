/* Kernels that do far more work than their floor. */
#ifndef HGC_TOOLS_INSPECT_EXCESS_H
#define HGC_TOOLS_INSPECT_EXCESS_H

#include "tools/inspect/report.h"

/* Says so, with the cause, if the disassembled kernel is one; else returns NULL. */
const char *excess_work(Arena *arena, const Target *target, const KernelReport *kernel);

#endif
