/* A whole graph, evaluated in float64. */
#ifndef HGC_REFERENCE_EVALUATE_H
#define HGC_REFERENCE_EVALUATE_H

#include "reference/array.h"

/* Returns an Array for each output, by tensor number, with NULL for other tensors. As in the
 * conformance cases, only integers, booleans and types of 8 bits or fewer are rounded, unless
 * `variant` (see reference/rounding.h) is above 0. NULL after reporting why there is no result. */
GPtrArray *evaluate_graph(const Graph *graph, const TensorSet *set, int variant, Diag *diag);

/* Overwrites the inputs that backward nodes take from their forward nodes, with what those would
 * have saved. Only inputs whose tensor number is true in `replaceable` change. */
bool evaluate_saved_inputs(const Graph *graph, TensorSet *set, const bool *replaceable, Diag *diag);

#endif
