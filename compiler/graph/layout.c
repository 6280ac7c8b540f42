#include "graph/layout.h"

DimOrder layout_order(Layout layout, int rank)
{
    DimOrder order = {0};
    for (int i = 0; i < rank; i++)
        order.axes[i] = i;
    if (layout == LAYOUT_CHANNELS_LAST && rank > 2) {
        for (int i = 1; i < rank - 1; i++)
            order.axes[i] = i + 1;
        order.axes[rank - 1] = 1;
    } else if (layout == LAYOUT_COLUMN_MAJOR && rank > 1) {
        order.axes[rank - 2] = rank - 1;
        order.axes[rank - 1] = rank - 2;
    } else if (layout == LAYOUT_TOKEN_MAJOR && rank > 2) {
        order.axes[1] = 2;
        order.axes[2] = 1;
    }
    return order;
}

DimOrder tensor_order(const Tensor *tensor)
{
    int sorted[MAX_RANK] = {0}, count = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (extent_is(tensor->dims[axis], 1))
            continue;
        int at = count++;
        for (; at > 0 && tensor->strides[sorted[at - 1]].max < tensor->strides[axis].max; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = axis;
    }
    DimOrder order = {0};
    for (int i = 0, next = 0; i < tensor->rank; i++)
        order.axes[i] = extent_is(tensor->dims[i], 1) ? i : sorted[next++];
    return order;
}

void tensor_pack(Graph *graph, Tensor *tensor, DimOrder order)
{
    tensor->strides = ARENA_NEW(graph->arena, Extent, tensor->rank);
    Extent stride = extent_of(1);
    for (int i = tensor->rank - 1; i >= 0; i--) {
        tensor->strides[order.axes[i]] = stride;
        stride = extent_mul(stride, tensor->dims[order.axes[i]]);
    }
}

bool tensor_is_packed(const Tensor *tensor, DimOrder order)
{
    Extent stride = extent_of(1);
    for (int i = tensor->rank - 1; i >= 0; i--) {
        int axis = order.axes[i];
        if (!extent_is(tensor->dims[axis], 1) && !extent_equal(tensor->strides[axis], stride))
            return false;
        stride = extent_mul(stride, tensor->dims[axis]);
    }
    return true;
}
