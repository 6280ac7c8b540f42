/* The bytes that a tensor spans, as a formula of the symbolic dimensions. */
#include "model/model.h"

static const Size *tiled_elements(Arena *arena, const Tensor *tensor)
{
    int blocks_axis = tensor->rank - (tensor->tiling == TILING_BLOCKS_LAST ? 1 : 2);
    const Size *elements = size_constant(arena, 512);
    for (int d = 0; d < tensor->rank; d++) {
        int tile = d == blocks_axis ? 4 : d >= tensor->rank - 2 ? 128 : 1;
        const Size *dim = size_of(arena, tensor->dims[d]);
        elements =
            size_apply(arena, SIZE_MUL, elements, size_with(arena, SIZE_CEIL_DIV, dim, tile));
    }
    return elements;
}

/* Whether the strides are those of some order of the dims with no gaps. */
static bool is_dense(const Tensor *tensor)
{
    bool used[MAX_RANK] = {false};
    Extent next = extent_of(1);
    for (int placed = 0; placed < tensor->rank; placed++) {
        int d = 0;
        while (d < tensor->rank && (used[d] || !(extent_is(tensor->dims[d], 1) ||
                                                 extent_equal(tensor->strides[d], next))))
            d++;
        if (d == tensor->rank)
            return false;
        used[d] = true;
        next = extent_mul(next, tensor->dims[d]);
    }
    return true;
}

static const Size *span_elements(Arena *arena, const Tensor *tensor)
{
    if (tensor->tiling != TILING_NONE)
        return tiled_elements(arena, tensor);
    if (is_dense(tensor))
        return size_of(arena, extent_product(tensor->dims, tensor->rank));
    const Size *elements = size_constant(arena, 1);
    for (int d = 0; d < tensor->rank; d++) {
        const Size *last = size_with(arena, SIZE_ADD, size_of(arena, tensor->dims[d]), -1);
        const Size *stride = size_of(arena, tensor->strides[d]);
        elements = size_apply(arena, SIZE_ADD, elements, size_apply(arena, SIZE_MUL, last, stride));
    }
    const Extent count = extent_product(tensor->dims, tensor->rank);
    if (count.min)
        return elements;
    return size_apply(arena, SIZE_MUL, size_with(arena, SIZE_GREATEST, elements, 0),
                      size_with(arena, SIZE_LEAST, size_of(arena, count), 1));
}

const Size *tensor_size(Arena *arena, const Tensor *tensor)
{
    const Size *elements = span_elements(arena, tensor);
    int64_t bits = type_info[tensor->type].bits, common = gcd(bits, 8);
    return size_with(arena, SIZE_CEIL_DIV, size_with(arena, SIZE_MUL, elements, bits / common),
                     8 / common);
}
