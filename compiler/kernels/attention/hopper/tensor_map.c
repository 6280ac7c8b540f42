/* Which of attention's matrices TMA can load, and their tensor maps. */
#include "kernels/attention/hopper/hopper.h"

#include <inttypes.h>

/* In elements. A stride of 0 stands for an axis that broadcasts. */
typedef struct {
    Extent strides[ATTENTION_RANK], start;
} Strided;

static bool tma_loads(const Pass *pass, AttentionOperand matrix, Strided *out)
{
    const int64_t largest_stride = (int64_t)1 << 38;
    const Attention *attention = pass->attention;
    const Value *value = attention->operands[matrix];
    const bool of_keys = matrix == OPERAND_K || matrix == OPERAND_V;
    const bool resident = of_keys == pass->info->resident_keys;

    /* TMA would load the padding past a sequence's length, which may hold NaN. That is harmless in
     * resident rows, and in streamed ones that only make scores, which are masked. */
    const Stream *scores = &pass->info->streams[0];
    const bool padded = attention->operands[of_keys ? OPERAND_KEY_LENGTH : OPERAND_QUERY_LENGTH] &&
                        (matrix != scores->streamed || scores->accumulates);
    if ((resident ? pass->packed_heads > 1 : padded) || matrix_page_table(attention, matrix) ||
        !access_strides(pass->ir->pool, value, out->strides, &out->start) ||
        !extent_is_fixed(out->start))
        return false;
    for (int i = 0; i < ATTENTION_COLUMN; i++) {
        Extent *stride = &out->strides[i];
        if (extent_is(value->dims[i], 1) || (i < ATTENTION_ROW && stride->factor == 0))
            *stride = extent_of(0);
        else if (stride->factor <= 0 || stride->max > largest_stride ||
                 value->dims[i].max > INT32_MAX)
            return false;
    }
    return true;
}

bool hopper_maps_all(const Pass *pass)
{
    Strided strided;
    for (AttentionOperand matrix = 0; matrix < MATRIX_COUNT; matrix++)
        if (pass->attention->operands[matrix] && !tma_loads(pass, matrix, &strided))
            return false;
    return true;
}

/* For tiles of 64 columns, in LdsTile's layout. Its axes run from the fastest to the slowest. */
static TensorMap tensor_map_of(const Emitter *emitter, const Extent *dims, const Strided *strided,
                               int tile_rows)
{
    TensorMap map = {.element_bytes = 2,
                     .rank = ATTENTION_RANK,
                     .byte_offset = 2 * strided->start.factor,
                     .box = {64, tile_rows, 1, 1},
                     .element_strides = {1, 1, 1, 1},
                     .swizzle_bytes = 128,
                     .l2_promotion_bytes = 128};
    for (int i = 0; i < ATTENTION_RANK; i++) {
        const int axis = ATTENTION_COLUMN - i;
        const Extent stride = strided->strides[axis];
        const bool broadcasts = stride.factor == 0;
        map.dims[i] = size_of(emitter->arena, broadcasts ? extent_of(1) : dims[axis]);
        map.byte_strides[i] =
            size_of(emitter->arena, broadcasts ? extent_of(16) : extent_scale(stride, 2));
    }
    return map;
}

void hopper_emit_map(AttentionKernel to, const Pass *pass, AttentionOperand matrix,
                     const Buffer *buffer, int tile_rows)
{
    Strided strided;
    if (!tma_loads(pass, matrix, &strided))
        return;
    Arena *arena = to.kernel->emitter->arena;
    const char *tag = matrix_tags[matrix];
    const TensorMap map = tensor_map_of(to.kernel->emitter, to.attention->operands[matrix]->dims,
                                        &strided, tile_rows);
    kernel_function(to.kernel, arena_printf(arena, "const TensorMap *map(attention::%s)", tag),
                    "%s", kernel_tensor_map(to.kernel, buffer, &map, false));

    const int64_t group = attention_group(to.attention, matrix);
    const char *head = group == 1 ? "i32(h)" : arena_printf(arena, "i32(h / %" PRId64 ")", group);
    kernel_function(
        to.kernel,
        arena_printf(arena, "Corner<4> corner(attention::%s, Index b, Index h, i32 i, i32 j)", tag),
        "{{j, i, %s, %s}}", strided.strides[ATTENTION_HEAD].factor == 0 ? "0" : head,
        strided.strides[ATTENTION_BATCH].factor == 0 ? "0" : "i32(b)");
}
