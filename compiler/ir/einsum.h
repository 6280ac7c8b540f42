/* A matmul or a contraction, as lowering leaves it:
 *
 *     result[kept labels] = sum over the other labels of args[0][maps[0]] * args[1][maps[1]]
 */
#ifndef HGC_IR_EINSUM_H
#define HGC_IR_EINSUM_H

#include "ir/ir.h"

/* A label is an axis of the space of all terms. The first `kept` are the result's axes. */
typedef struct Einsum {
    int count, kept;
    bool is_linear; /* a matmul of all the first operand's rows with one matrix */
    Extent dims[MAX_IR_RANK];
    Value *operands[2];
    const Index *maps[2][MAX_RANK + 1]; /* each operand's coordinates, over the labels */
} Einsum;

bool einsum_has_label(const Ir *ir, const Einsum *sum, int operand, int label);
/* A view of the operand with an axis for each label. */
Value *einsum_operand(Ir *ir, const Einsum *sum, int operand);
/* The summed labels, as a set of axes. */
uint64_t einsum_summed(const Einsum *sum);
/* Reduces `terms`, which has an axis for each label, to the result's shape. */
Value *einsum_reduce(Ir *ir, const Einsum *sum, Reducer reducer, Value *terms);

#endif
