/* Random graphs of 2 to 12 mixed nodes, with odd sizes and layouts, and shared intermediates. */
#ifndef HGC_TESTS_SUPPORT_RANDOM_GRAPH_H
#define HGC_TESTS_SUPPORT_RANDOM_GRAPH_H

#include "execute/execute.h"

/* Short-form text for the caller to free. `large` gives tensors of up to a million elements. */
char *random_graph(int seed, bool large);

/* Whether that graph's fused and unfused kernels both agree with the reference. An odd seed
 * also gets a build with most of the inputs as weights. */
bool random_graph_agrees(int seed, bool large, Placement placement, Diag *diag);

#endif
