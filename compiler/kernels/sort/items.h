/* The items that sorts and nms order, and where their kernels get and put them: see
 * templates/sort/items.hip. */
#ifndef HGC_KERNELS_SORT_ITEMS_H
#define HGC_KERNELS_SORT_ITEMS_H

#include "kernels/scan/along.h"

extern const ScheduleParameter held_items_parameter;

int key_bits(const Group *group);
int item_bytes(const Group *group);
/* The places of each row that the result has. */
Extent kept_places(const Group *group);

/* Workspace for `length` items in each row. */
const Buffer *items_scratch(Emitter *emitter, Extent length);

/* Adds the members Items, rows and length. `source` is what items_scratch() gave, or NULL for the
 * group's own elements. */
Kernel *items_kernel_begin(Emitter *emitter, const char *part, const char *path, int threads,
                           const Buffer *source);
/* Adds put(), into such a buffer, or with NULL, through the epilogue of a sort. */
void items_kernel_put(Kernel *kernel, const Buffer *target);

/* The coordinates for the variables `row` and `at`, which is below `length`. */
const Index **item_coords(const Emitter *emitter, Extent length);

#endif
