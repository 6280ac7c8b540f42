/* Random graphs of mixed nodes, with odd sizes and layouts, and shared intermediates. */
#ifndef HGC_TESTS_SUPPORT_RANDOM_GRAPH_H
#define HGC_TESTS_SUPPORT_RANDOM_GRAPH_H

#include "tools/run/execute.h"

/* Short-form text for the caller to free. `large` gives tensors of about a million elements. */
char *random_graph(int seed, bool large);
/* What that gives from this seed on: networks with state, over images of any size. */
enum { FIRST_IMAGE_SEED = 1000000 };
char *random_image_graph(int seed, bool large);

/* Its inputs, some with infinities, NaN or an index out of range. NULL after reporting why. */
TensorSet *random_inputs(const Graph *graph, int seed, Diag *diag);

/* Whether that graph agrees with the reference: fused, unfused, and either with most of its inputs
 * as weights or under other schedules. */
bool random_graph_agrees(int seed, bool large, Placement placement, Diag *diag);

#endif
