/* Whole-graph passes, between reading a graph and planning it. */
#ifndef HGC_GRAPH_PASSES_OPTIMIZE_H
#define HGC_GRAPH_PASSES_OPTIMIZE_H

#include "graph/graph.h"
#include "tensors/weight_files.h"

/* Zeroed, it gives the defaults. */
typedef struct {
    bool no_fuse; /* leave each convolution and product as it was written */
} OptimizeOptions;

/* Rewrites a checked graph in place, and leaves it checked. What a caller binds stays as it was.
 * Returns false after reporting why. */
bool graph_optimize(Graph *graph, const OptimizeOptions *options, Diag *diag);

/* Before that: the inputs that the files have keys for become weights, or for state its initial
 * value. The files must outlive the graph. A BuiltInValue is appended to `built_in`, unless that is
 * NULL, for each scalar among them. */
bool graph_bind_weights(Graph *graph, WeightFiles *files, GArray *built_in, Diag *diag);

/* The same for the only graph that uses the files at `paths`. */
bool graph_bind_weight_paths(Graph *graph, const char *const *paths, Diag *diag);

#endif
