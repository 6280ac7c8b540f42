/* What templates/contract/statistics.hip needs to know: see fuse/statistics.c. */
#ifndef HGC_KERNELS_CONTRACT_STATISTICS_H
#define HGC_KERNELS_CONTRACT_STATISTICS_H

#include "codegen/kernel.h"
#include "kernels/contract/product.h"

/* The rows that go into one state: all of them, or an image's. 0 if the product has no statistics.
 */
int64_t statistics_length(const Product *product);

/* Adds the members, if the product has statistics. Each state comes in that many `parts`. If waves
 * `carry` them, each wave has a part of its own, which it adds every tile to. */
void statistics_emit(Kernel *kernel, const Product *product, int64_t parts, bool carry);

#endif
