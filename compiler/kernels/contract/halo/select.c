/* Which convolutions templates/contract/halo.hip takes. */
#include "kernels/contract/select.h"
#include "kernels/contract/halo/schedule.h"

/* Its limits: an image's side, the distance from a filter's first tap to its last, and the longest
 * sum whose weights a lane can hold in registers. */
enum { HALO_SIDE = 1 << 20, HALO_REACH = 4, HALO_K = 200 };

static bool is_halo_group_size(Extent channels)
{
    return extent_is(channels, 4) || extent_is(channels, 8) || extent_is(channels, 16);
}

static bool claims_conv(const Draft *draft, const Conv *conv, const Value *image)
{
    const ConvAttributes *options = &conv->options;
    /* The channels of a group that the kernel reads, and those that it writes. */
    const bool backward = conv->direction == CONV_DATA_GRADIENT;
    const Extent inputs = backward ? conv->outputs : conv->inputs;
    const Extent outputs = backward ? conv->inputs : conv->outputs;
    bool suits = target_has(draft->ir->target, FEATURE_MATRIX_CORES) && options->spatial == 2 &&
                 options->groups > 1 && is_halo_group_size(inputs) && is_halo_group_size(outputs) &&
                 outputs.max <= 2 * inputs.max && options->groups * outputs.max % 16 == 0 &&
                 type_info[draft->contract->types[0]].bits == 16 && !conv_is_pointwise(conv) &&
                 (image->order[image->rank - 1] == 1 || draft->may_copy);
    for (int i = 0; suits && i < 2; i++)
        suits = conv->in[i].min && conv->out[i].min && extent_is_fixed(conv->taps[i]) &&
                MAX(conv->in[i].max, conv->out[i].max) <= HALO_SIDE && options->stride[i] <= 2 &&
                ABS(options->pre[i]) <= HALO_SIDE && options->dilation[i] <= HALO_REACH &&
                (conv->taps[i].max - 1) * options->dilation[i] <= HALO_REACH;
    return suits && conv->taps[0].max * conv->taps[1].max * MAX(inputs.max, 8) <= HALO_K;
}

/* Its batches must be just the groups. A strided gradient's piece may have its phases there too. */
static bool claims_piece(const Piece *piece)
{
    return piece->im2col && extent_equal(piece_extent(piece, PART_BATCH), piece->dims[0]);
}

const OperandNeeds halo_needs = {.claims_conv = claims_conv, .claims_piece = claims_piece};
