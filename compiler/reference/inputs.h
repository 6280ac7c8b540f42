/* Random inputs that are valid for the roles that they play. */
#ifndef HGC_REFERENCE_INPUTS_H
#define HGC_REFERENCE_INPUTS_H

#include "tensors/host.h"

typedef enum {
    INPUTS_CONSISTENT, /* saved statistics come from a forward pass over the other inputs */
    INPUTS_QUICK       /* they are merely plausible, which is enough for timing */
} InputEffort;

/* Fills each input of `set` that has no data yet. The same seed gives the same values. The graph
 * may have tensors only and no nodes, as that of a stripped model does. */
bool inputs_generate(const Graph *graph, TensorSet *set, uint64_t seed, InputEffort effort,
                     Diag *diag);

#endif
