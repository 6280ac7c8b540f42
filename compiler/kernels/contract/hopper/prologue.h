/* An operand that is a map of one large tensor and a few small ones, such as a norm and an
 * activation. TMA loads the large one as if it were the operand, and the consumers evaluate the map
 * in LDS before they multiply. */
#ifndef HGC_KERNELS_CONTRACT_HOPPER_PROLOGUE_H
#define HGC_KERNELS_CONTRACT_HOPPER_PROLOGUE_H

#include "codegen/kernel.h"
#include "kernels/contract/product.h"

/* The large tensor, or NULL if the operand is not like that. */
const Value *prologue_source(const Product *product, const Operand *operand);
/* Its element for that point of the operand. */
Access prologue_access(const Product *product, const Operand *operand, const Value *source,
                       const Point *point);
/* Adds the functions that evaluate it. `name` is the struct that describes the operand. */
void prologue_emit(Kernel *kernel, const Product *product, const Operand *operand,
                   const Value *source, const char *name);

#endif
