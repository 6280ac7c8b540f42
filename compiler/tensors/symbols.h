/* Finding the values of a graph's symbolic dimensions for one run. */
#ifndef HGC_TENSORS_SYMBOLS_H
#define HGC_TENSORS_SYMBOLS_H

#include "tensors/file.h"

enum { SYMBOL_UNKNOWN = -1 };

/* Sets each values[s] that is unknown: from the shapes of the inputs in `files` (NULL-terminated;
 * may be NULL) where one tells it, else to the typical value. Fails if a value is out of range. */
bool symbols_resolve(const Graph *graph, TensorFile *const *files, int64_t *values, Diag *diag);

#endif
