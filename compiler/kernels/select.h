/* Select: the stage between lowering and fusion. It builds the IR again for one chip, and decides
 * how each anchor runs there: the types that the matrix instructions multiply, which operands are
 * stored or repacked first, and how sums are split. It comes before fusion because a repacked copy
 * is a map, which fuses into the kernel that produces the operand. */
#ifndef HGC_KERNELS_SELECT_H
#define HGC_KERNELS_SELECT_H

#include "ir/ir.h"

/* The result shares the arena and the index pool of `lowered`, whose values it leaves as they are.
 * With `workspace_limited` it makes no copy or split that is only for speed. */
Ir *select_ir(const Ir *lowered, const Target *target, bool workspace_limited);

/* The families' parts, in FAMILY/select*.c. Each appends to `ir` what computes the value `lowered`,
 * given the values that stand for its args, and returns the one that stands for it. */
typedef Value *Selector(Ir *ir, const Value *lowered, Value *const *args);
Selector select_reduction, select_einsum, select_conv, select_attention, select_attention_result;

/* The einsum and the linear layer before it as one kernel, or NULL: see attention/chained.c. */
Value *select_chained_products(Ir *ir, const struct Einsum *second);

/* Sets the method of an OP_REDUCE, and whether it is a window. */
void select_row_method(const Ir *ir, Value *reduction);

#endif
