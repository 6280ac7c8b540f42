/* The first step of the pipeline: reading the graph of each entry, and naming it. */
#ifndef HGC_PLAN_ENTRIES_H
#define HGC_PLAN_ENTRIES_H

#include "plan/pipeline.h"

/* One with no graph yet. */
Compiled *entry_new(const char *label);

/* Each has its graph, and in `entry` that graph's text and what it was read with. NULL after
 * reporting why. */
Compiled *entries_read(const GraphSource *sources, int count, const CompileOptions *options,
                       Diag *diag);

#endif
