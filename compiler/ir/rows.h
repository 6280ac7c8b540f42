/* Reductions. A "row" is all the elements that go into one result, whichever way they lie. */
#ifndef HGC_IR_ROWS_H
#define HGC_IR_ROWS_H

#include "ir/ir.h"

typedef struct {
    int kept_count, reduced_count;
    int kept[MAX_IR_RANK], reduced[MAX_IR_RANK]; /* axes, slowest first, less those of extent 1 */
    Extent count, length;                        /* of the rows, and of each */
    bool interleaved;                            /* neighbours in memory belong to different rows */
    bool held, split;                            /* whether the method is ROWS_HELD or ROWS_SPLIT */
} Rows;

Rows rows_along(const Value *value, uint64_t axes);
/* The rows that an OP_REDUCE reads. */
Rows rows_of(const Value *reduction);
/* The elements of `value` along `axes`. */
Extent row_length(const Value *value, uint64_t axes);

/* Shorthands for building reductions. */
Value *ir_sum(Ir *ir, Value *value, uint64_t axes);
Value *ir_mean(Ir *ir, Value *value, uint64_t axes);
/* Whether finite elements of `value` can add up to more than the node's compute type holds. */
bool sum_may_overflow(const Ir *ir, const Value *value, uint64_t axes);
/* One element that holds `extent`. */
Value *ir_extent(Ir *ir, Extent extent);

/* The terms of a softmax's sum. */
typedef struct {
    Value *empty;   /* whether the whole row is -infinity */
    Value *shift;   /* the row's largest element, or 0 if it is empty */
    Value *weights; /* exp(x - shift) */
} SoftmaxTerms;

SoftmaxTerms ir_softmax_terms(Ir *ir, Value *x, Value *largest);

#endif
