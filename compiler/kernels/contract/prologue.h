/* Which operands a product evaluates on their way to LDS, so that they never reach memory. */
#ifndef HGC_KERNELS_CONTRACT_PROLOGUE_H
#define HGC_KERNELS_CONTRACT_PROLOGUE_H

#include "kernels/contract/select.h"

/* Whether that is so of any product, or of any small one. `base` is no view. */
bool is_usual_prologue(const Draft *draft, const Value *base);

/* For a large product with so few `lines` on its other side that one tile has them all. Memory
 * bounds it, and it evaluates each element once. Returns the operand as it should do that, or NULL.
 * The sum runs along `axis`. */
Value *narrow_product_prologue(const Draft *draft, int operand, Value *value, int axis,
                               Extent lines);

#endif
