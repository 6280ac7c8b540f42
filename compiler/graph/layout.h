/* Dim orders, and the strides that pack a tensor in one. */
#ifndef HGC_GRAPH_LAYOUT_H
#define HGC_GRAPH_LAYOUT_H

#include "graph/graph.h"

/* A tensor's dims from the outermost in memory to the innermost. */
typedef struct {
    int axes[MAX_RANK];
} DimOrder;

DimOrder layout_order(Layout layout, int rank);

/* By strides. Dims of size 1, whose strides mean nothing, keep their logical places. */
DimOrder tensor_order(const Tensor *tensor);

/* Gives the tensor new strides, with no gaps. */
void tensor_pack(Graph *graph, Tensor *tensor, DimOrder order);
bool tensor_is_packed(const Tensor *tensor, DimOrder order);

static inline Extent tensor_elements(const Tensor *tensor)
{
    return extent_product(tensor->dims, tensor->rank);
}

#endif
