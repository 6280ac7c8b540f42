/* Graphs whose files have weights of their own, as ONNX models do. A compiled model stores such a
 * graph with those as inputs, and the file can give them their values again. */
#ifndef HGC_PLAN_WEIGHTED_GRAPHS_H
#define HGC_PLAN_WEIGHTED_GRAPHS_H

#include "model/model.h"

typedef struct {
    GBytes *bytes;
    const char *path;
} WeightedGraph;

/* Takes the ONNX models out of the NULL-terminated `*paths`, which leaves the tensor files, or NULL
 * if there are none. Returns an array of WeightedGraph, or NULL after reporting why. */
GArray *weighted_graphs_take(Arena *arena, const char *const **paths, Diag *diag);

/* Sets `*graph`, which the arena owns, to the one that is the entry's graph but for the values of
 * its weights, or to NULL. False after reporting that several are. */
bool weighted_graphs_match(Arena *arena, const GArray *graphs, const Model *entry, Graph **graph,
                           Diag *diag);

#endif
