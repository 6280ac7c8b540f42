/* Float products on the bfloat16 matrix cores. Each float is the sum of three bfloat16 parts, and
 * the six largest of the nine partial products give float's accuracy. The operands are written with
 * six segments along the sum, so the product is an ordinary one with six times the terms. */
#ifndef HGC_KERNELS_CONTRACT_SPLIT_FLOAT_H
#define HGC_KERNELS_CONTRACT_SPLIT_FLOAT_H

#include "kernels/contract/select.h"

enum { SEGMENTS = 6 };

/* If that is faster for `terms` multiply-adds, changes the draft's types and returns true. */
bool draft_splits_floats(Draft *draft, const Value *a, const Value *b, double terms);
/* Operand 0 or 1, with an axis of segments before `axis`. */
Value *float_segments(Ir *ir, int operand, Value *value, int axis);
/* The same, with those two axes as one. */
Value *float_segments_joined(Ir *ir, int operand, Value *value, int axis);

#endif
