/* Concatenation in place. The kernels that make the parts write them straight into one buffer, so
 * nothing is copied. Shorter concatenations of the same parts, such as a DenseNet's, are slices of
 * that buffer too. */
#ifndef HGC_KERNELS_CONCATENATION_H
#define HGC_KERNELS_CONCATENATION_H

#include "ir/ir.h"

typedef struct Homes Homes;

/* Decides where the parts of the lowered concatenations go. The result is in the arena of `ir`. */
Homes *homes_new(Ir *ir, const Ir *lowered);
/* Returns the value that stands for `lowered`, given the one that was selected for it. */
Value *homes_settle(Homes *homes, const Value *lowered, Value *selected);

#endif
