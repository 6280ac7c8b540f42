/* Memory accesses: where an element lies, and how neighbouring ones do. */
#ifndef HGC_IR_ACCESS_H
#define HGC_IR_ACCESS_H

#include "ir/ir.h"

typedef struct {
    const Buffer *buffer;
    const Index *offset; /* in elements; covers ragged offsets and tiled scales */
    int guard_count;
    const Guard *guards; /* where one fails, `offset` means nothing and the element is `fill` */
    double fill;
} Access;

const Index *buffer_offset(IndexPool *pool, const Buffer *buffer, Coords at);

/* The offset of its last element, at the sizes of the launch; 0 if it is empty. */
const Index *buffer_last(IndexPool *pool, const Buffer *buffer);

/* Whether the buffer is ragged. If so, `guard` holds for the rows that exist; the others read as 0.
 */
bool ragged_guard(const Buffer *buffer, Coords at, Guard *guard);

/* One element of a buffer, reached through views whose guards are in `context`. It keeps those only
 * if it could otherwise leave the buffer, or would read an index for padding. */
Access element_access(IndexPool *pool, const Buffer *buffer, Coords at, const Access *context);

/* Extends a list with those of the view's guards, at element `at`, that can fail. */
void guards_add(Arena *arena, int *count, const Guard **guards, const View *view, Coords at);

/* Whether `value` is only views of something in memory. If so, describes its element `at`. */
bool access_of(IndexPool *pool, const Value *value, Coords at, Access *access);

/* Whether that is `strides` (0 where it broadcasts) from `*start`, with no guard or lookup. */
bool access_strides(IndexPool *pool, const Value *value, Extent *strides, Extent *start);

/* Whether the guard can hold for some values of the variable `lane`, and fail for others. */
bool guard_varies(const Guard *guard, const Index *lane);

/* index_replace on its offset and its guards. */
Access access_replace(const Access *access, const Index *variable, const Index *with);

typedef enum { RUN_SAME, RUN_CONTIGUOUS, RUN_SCATTERED } Run;

/* What the access does as the variable `lane` counts up. A contiguous run shares its guards. */
Run access_run(const Access *access, const Index *lane);
/* The alignment in bytes, at most 16, of a contiguous run's first element. */
int access_alignment(const Access *access, const Index *lane);

#endif
