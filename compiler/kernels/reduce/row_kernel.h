/* Writing the members that templates/reduce/rows.hip needs. */
#ifndef HGC_KERNELS_REDUCE_ROW_KERNEL_H
#define HGC_KERNELS_REDUCE_ROW_KERNEL_H

#include "codegen/body.h"
#include "kernels/reduce/schedule.h"

/* The signatures of K::load() and of K::pass(), which takes the pass's number. */
#define ROW_LOAD "load(Index row, Index at)"
#define ROW_PASS                                                                                   \
    "void pass(Constant<%d>, Index row, Index at, Inputs &in, Totals &totals, "                    \
    "ColumnSums &columns)"

typedef struct {
    Emitter *emitter;
    Kernel *kernel;
    const RowSchedule *s;
    const char *slot; /* the index of an element's row among the thread's rows, as text */
} RowKernel;

/* Adds the constants and the types of the totals. `part` is as for kernel_begin. */
RowKernel row_kernel_begin(Emitter *emitter, const RowSchedule *s, const char *part);
/* Adds load(), and a pass() for each pass. */
void row_kernel_passes(const RowKernel *r);
/* Each adds finish(). The first stores the rows' results. The second saves their states for a merge
 * kernel. */
void row_kernel_store_results(const RowKernel *r);
void row_kernel_save_states(const RowKernel *r);
/* Adds finish_columns(), which saves the workgroup's column sums for a merge kernel. */
void row_kernel_save_column_sums(const RowKernel *r);
void row_kernel_finish(const RowKernel *r);

/* In merge.c: the kernel that merges the states that an earlier one saved for the emitter's group.
 */
void emit_row_merge(Emitter *emitter);

#endif
