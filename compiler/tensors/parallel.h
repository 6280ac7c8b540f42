/* A loop spread over the host's cores. */
#ifndef HGC_TENSORS_PARALLEL_H
#define HGC_TENSORS_PARALLEL_H

#include <stdint.h>

typedef void RangeFunction(void *context, int64_t begin, int64_t end);

/* Covers [0, count) with calls that may run at once. `cost` is about how many arithmetic operations
 * one item takes: a cheap loop stays on the calling thread. */
void parallel_for(int64_t count, double cost, RangeFunction *function, void *context);

#endif
