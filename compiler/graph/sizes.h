/* What a graph knows of its sizes, beyond their ranges. */
#ifndef HGC_GRAPH_SIZES_H
#define HGC_GRAPH_SIZES_H

#include "graph/graph.h"

/* Whether a <= b at every launch: by the ranges, or by one of the graph's requirements. */
bool graph_proves_at_most(const Graph *graph, Extent a, Extent b);

/* Lowers some of `values` until they meet the requirements. Returns one that they still break, or
 * NULL. */
const Requirement *graph_meet_requirements(const Graph *graph, int64_t *values);

/* Gives the symbols other ranges and typical values, in every size of the graph. */
void graph_set_symbols(Graph *graph, const Symbol *symbols);

/* The symbols of its products, or all if those have none. A cache's length, which only attention
 * sees, then has no say in how the products are tiled. Their product fits in 62 bits. */
SymbolSet graph_work_symbols(const Graph *graph);

#endif
