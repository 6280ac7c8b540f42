/* From a checked graph to JSON, for a graph that came in another format. */
#ifndef HGC_IMPORT_JSON_WRITE_H
#define HGC_IMPORT_JSON_WRITE_H

#include "graph/graph.h"

/* Appends the short form, with the same uids. Weights become inputs. It is for graphs whose nodes
 * still have the options that they were checked with, and that have no state, requirements, launch
 * scalars, or ragged or tiled tensors. Fails if the text would be too long to read back. */
bool graph_write_json(const Graph *graph, GString *out, Diag *diag);

void json_put_string(GString *out, const char *text);

#endif
