/* What the main loop of templates/contract/hopper.hip needs of its operands. */
#include "kernels/contract/select.h"
#include "kernels/contract/hopper/schedule.h"

/* From this many multiply-adds for each element, a copy in a 16-bit type pays. */
enum { WIDENING_REUSE = 256 };

/* The warpgroup instructions for fp8 sum in 14 bits, which only a result's own rounding can hide.
 */
static bool widens_fp8(const Draft *draft, double reuse)
{
    return target_has(draft->ir->target, FEATURE_TMA) && draft->may_copy &&
           reuse >= WIDENING_REUSE && !wgmma_takes(draft->contract, TYPE_E4M3);
}

static bool wants_copy(const Draft *draft, const VectorOperand *vectors)
{
    if (!target_has(draft->ir->target, FEATURE_TMA))
        return false;
    /* A tensor map cannot describe the uneven strides between an image's patches. */
    if (draft->patches[vectors->operand])
        return true;
    const Piece *piece = vectors->piece;
    const bool is_filter = piece->im2col && piece->im2col->pixels == PART_M && vectors->operand;
    if (vectors->along_k || (piece->im2col && !is_filter))
        return false;
    /* The warpgroup instructions transpose only 16-bit operands. */
    const DataType type = draft->contract->types[vectors->operand];
    if (type_info[type].bits != 16 && wgmma_takes(draft->contract, type))
        return true;
    /* Where a transposed convolution's phases are columns, the filter has them in short runs. */
    const Extent channels = piece->dims[piece->first[PART_K] - 1];
    return is_filter && channels.factor % 32 &&
           !extent_equal(channels, piece_extent(piece, PART_N));
}

const OperandNeeds hopper_needs = {.widens_fp8 = widens_fp8, .wants_copy = wants_copy};
