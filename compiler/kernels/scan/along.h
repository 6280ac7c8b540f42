/* What the kernels that work along one axis share: scan, sort and nms. */
#ifndef HGC_KERNELS_SCAN_ALONG_H
#define HGC_KERNELS_SCAN_ALONG_H

#include "codegen/body.h"
#include "kernels/implementation.h"

static inline const Value *along_anchor(const Group *group)
{
    return g_ptr_array_index(group->anchors, 0);
}

/* The coordinates of place `at` in row number `row`. There is room for one more. */
const Index **along_coords(const Group *group, const Index *row, const Index *at);

/* `path` names its template. */
Kernel *along_kernel_begin(Emitter *emitter, const char *part, const char *path, int threads);

#endif
