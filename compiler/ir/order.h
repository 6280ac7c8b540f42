/* Making scans, sorts and non-maximum suppressions. */
#ifndef HGC_IR_ORDER_H
#define HGC_IR_ORDER_H

#include "ir/ir.h"

/* The running total in the type that the current node computes in. It starts again wherever
 * `starts`, which may be NULL, is not 0. */
Value *ir_scan(Ir *ir, Value *x, int axis, CombineMode mode, Value *starts);
/* What a scan makes of no elements. */
double combine_identity(CombineMode mode);
/* The pointwise mode that joins two elements. */
PointwiseMode combine_function(CombineMode mode);

typedef enum { SORTED_ELEMENTS, SORTED_PLACES, SORTED_COUNT } SortResult;

/* Sets `results` to the first `kept` of each sorted row. */
void ir_sort(Ir *ir, Value *x, Along along, Extent kept, Value *results[SORTED_COUNT]);

/* An OP_NMS's args. The boxes have the dims of the scores and then 4, and the overlap is one
 * element. The last is 0 for the scores that do not pass their threshold. */
typedef enum { NMS_SCORES, NMS_BOXES, NMS_OVERLAP, NMS_ADMITTED, NMS_ARGUMENTS } NmsArgument;

#endif
