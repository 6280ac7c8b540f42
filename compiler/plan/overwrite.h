/* Whether a kernel may write over a tensor that it also reads. */
#ifndef HGC_PLAN_OVERWRITE_H
#define HGC_PLAN_OVERWRITE_H

#include "fuse/fuse.h"

/* Whether each element of `old` is read only by the thread that overwrites it through `update`, in
 * the same function. A function's loads come before its stores. */
bool reads_only_its_own(const Fusion *fusion, const Group *group, const Store *update,
                        const Tensor *old);

#endif
