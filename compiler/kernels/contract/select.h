/* What the selections of all products share: types, where operands come from, and repacking. */
#ifndef HGC_KERNELS_CONTRACT_SELECT_H
#define HGC_KERNELS_CONTRACT_SELECT_H

#include "ir/contract.h"
#include "ir/conv.h"
#include "kernels/implementation.h"
#include "kernels/select.h"

/* A product that is being selected. */
typedef struct {
    Ir *ir;
    Contract *contract;
    /* A kernel that repacks an operand would cost less than it saves, and the workspace allows it.
     */
    bool may_copy;
    bool patches[2]; /* the operand is an image cut into patches, with no Im2col to describe it */
    const Implementation *claimed_by; /* see OperandNeeds; NULL if none has */
} Draft;

/* An operand that lies in memory in aligned vectors, of the type that is multiplied. */
typedef struct {
    const Piece *piece;
    int operand;
    bool along_k; /* the vectors run along k; otherwise along m or n */
} VectorOperand;

/* What one implementation needs of a product's operands. Select asks every row of the table of
 * implementations. Each member may be NULL. */
typedef struct OperandNeeds {
    /* Whether it will run this convolution, whose image is operand 0. Select then puts the image
     * in channels-last order if that pays, and leaves to it each piece that `claims_piece` accepts,
     * with no further repacking. */
    bool (*claims_conv)(const Draft *draft, const Conv *conv, const Value *image);
    bool (*claims_piece)(const Piece *piece);
    bool reads_any_layout; /* the image of a convolution that it claims is left as it lies */
    /* Whether fp8 operands should be multiplied in a 16-bit type, though the chip has instructions
     * for them. Each element of the larger one takes part in `reuse` multiply-adds. */
    bool (*widens_fp8)(const Draft *draft, double reuse);
    /* Whether it wants a copy with k contiguous, although the operand lies in vectors already. */
    bool (*wants_copy)(const Draft *draft, const VectorOperand *operand);
    /* Whether it will run this piece with the codes and the scales of its dequantised operands
     * apart. If so it has put them in the piece, and select leaves that alone. */
    bool (*takes_scales)(const Draft *draft, Piece *piece);
} OperandNeeds;

/* A selection calls these in this order, and adds its pieces (ir/contract.h) before the last. */

/* Chooses the types for `terms` multiply-adds, `k` to a result. */
Draft draft_new(Ir *ir, const Value *a, const Value *b, double terms, Extent k);
/* Offers a convolution to the implementations. Sets draft->claimed_by. */
void draft_offer_conv(Draft *draft, const Conv *conv, const Value *image);
/* Puts operand 0 or 1 in memory, with axis `fastest` contiguous if that is free, unless the product
 * does better to evaluate it as a prologue. */
Value *draft_place(const Draft *draft, int operand, Value *value, int fastest);
/* Does that for a computed matrix whose rows are no whole number of vectors, by writing it once,
 * padded, for every product that reads it either way. Each element takes part in `reuse`
 * multiply-adds. Returns NULL for any other operand. */
Value *draft_place_padded(const Draft *draft, int operand, Value *value, Extent reuse);
/* Repacks the operands that need it. Returns the product, in the type that the node computes in. */
Value *draft_finish(const Draft *draft, int rank, const Extent *dims, const int *order);

/* Whether `value` is in memory as `type`, in aligned vectors along `count` axes from `first`. */
bool lies_in_vectors(const Ir *ir, const Value *value, DataType type, int first, int count);
/* Whether an operand that is not may be copied. */
bool draft_may_repack(const Draft *draft, Value *value);
/* Whether a dequantised operand is read often enough to be written out first. */
bool draft_converts_once(const Draft *draft, const Piece *piece, int operand);

/* The elements of that type in one vector. */
static inline int vector_elements(DataType type)
{
    return VECTOR_BYTES * 8 / type_info[type].bits;
}

#endif
