/* Copying a block of elements between two layouts. */
#ifndef HGC_TENSORS_STRIDED_H
#define HGC_TENSORS_STRIDED_H

#include "base/extent.h"

/* Where a block's elements lie. The strides count elements, and may be negative. */
typedef struct {
    char *data; /* the first element; it need not be aligned */
    int64_t strides[MAX_RANK];
} Strided;

Strided strided_row_major(void *data, const int64_t *dims, int rank);

/* Elements have 1, 2, 4 or 8 bytes. */
void strided_copy(const Strided *to, const Strided *from, const int64_t *dims, int rank, int bytes);

#endif
