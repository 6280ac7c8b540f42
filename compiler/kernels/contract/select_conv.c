/* Forward convolution and the weight gradient, as products with the im2col matrix of x. */
#include "kernels/contract/select_conv.h"

#include "kernels/contract/prologue.h"
#include "kernels/contract/split_float.h"
#include "kernels/window/select.h"

/* With fewer channels than this, a tap is too short a run to copy. A multiple of it is also what
 * the weight gradient's tiles need. */
enum { FEW_CHANNELS = 16 };
/* With long sums a copy pays sooner, as workgroups would wait for narrow loads in every step. */
enum { LONG_SUM = 256, LARGE_TERMS_OF_LONG_SUMS = 1 << 26 };
/* See merge_groups(). */
enum { MERGED_CHANNELS = 64 };

/* A copy in which each group is a channels-last image of its own. */
static Value *groups_apart(Ir *ir, Value *image, DataType type, Extent channels)
{
    Extent dims[3 + MAX_SPATIAL] = {image->dims[0], extent_div(image->dims[1], channels), channels};
    int order[3 + MAX_SPATIAL] = {0, 1};
    for (int i = 2; i < image->rank; i++) {
        dims[i + 1] = image->dims[i];
        order[i] = i + 1;
    }
    order[image->rank] = 2;
    Value *copy = ir_copy(ir, ir_reshape(ir, image, image->rank + 1, dims), type, order);
    return ir_reshape(ir, copy, image->rank, image->dims);
}

Value *conv_channels_last(const Draft *draft, const Conv *conv, int operand, Value *image,
                          Extent *channels, int multiple)
{
    Ir *ir = draft->ir;
    const DataType type = draft->contract->types[operand];
    if (!draft_may_repack(draft, image))
        return image;
    /* A group would use little of each cache line that it touches. */
    if (conv->options.groups > 1 && !draft->claimed_by && !conv_is_pointwise(conv) &&
        type_bytes(type, channels->max) <= 2 * VECTOR_BYTES)
        return groups_apart(ir, image, type, *channels);
    /* Without plain strides, as after upsampling, each tap would work out its addresses anew. */
    Extent strides[2 + MAX_SPATIAL], start;
    if ((lies_in_vectors(ir, image, type, 1, 1) &&
         (conv_is_pointwise(conv) || access_strides(ir->pool, image, strides, &start))) ||
        (conv_is_pointwise(conv) && lies_in_vectors(ir, image, type, 2, conv->options.spatial)))
        return image;
    Extent dims[2 + MAX_SPATIAL];
    int order[2 + MAX_SPATIAL];
    for (int i = 0; i < image->rank; i++)
        dims[i] = image->dims[i];
    if (conv->options.groups == 1 && extent_is_fixed(dims[1]))
        *channels = dims[1] = extent_of(round_up(dims[1].max, multiple));
    Coords at = coords_axes(ir->pool, image->rank, dims);
    order_channels_last(image->rank, order);
    Guard real = {at[1], image->dims[1]};
    return ir_copy(ir, ir_padded_view(ir, image, image->rank, dims, at, 1, &real, 0), type, order);
}

bool conv_splits_floats(Draft *draft, const Conv *conv, Value **a, Value **b, int a_axis,
                        int b_axis)
{
    if (conv->options.groups > 1 || MIN(conv->inputs.max, conv->outputs.max) < FEW_CHANNELS ||
        !draft_splits_floats(draft, *a, *b, conv->terms))
        return false;
    *a = float_segments_joined(draft->ir, 0, *a, a_axis);
    *b = float_segments_joined(draft->ir, 1, *b, b_axis);
    return true;
}

/* Adds the axes [image, position...] to a part. */
static void pixel_axes(Ir *ir, Piece *piece, Part part, const Conv *conv, ConvTerm *term)
{
    term->n = piece_axis(ir, piece, part, conv->images);
    for (int i = 0; i < conv->options.spatial; i++)
        term->o[i] = piece_axis(ir, piece, part, conv->out[i]);
}

void conv_operand(Ir *ir, Piece *piece, int operand, Value *source, ConvElement element)
{
    /* The other operand may have had channels added. */
    element.guards[element.guard_count++] = (Guard){element.at[0], source->dims[0]};
    element.guards[element.guard_count++] = (Guard){element.at[1], source->dims[1]};
    piece_operand(ir, piece, operand, source, element.at, element.guard_count, element.guards);
}

Value *conv_finish(const Draft *draft, int rank, const Extent *dims)
{
    int order[2 + MAX_SPATIAL];
    order_channels_last(rank, order);
    return draft_finish(draft, rank, dims, order);
}

static bool has_channels_last(const Value *value)
{
    return value->order[value->rank - 1] == 1;
}

/* Adds the axes of taps and channels, with the channels first or `last`. */
static void tap_axes(Ir *ir, Piece *piece, Part part, const Conv *conv, bool last, ConvTerm *term)
{
    if (!last)
        term->c = piece_axis(ir, piece, part, conv->inputs);
    for (int i = 0; i < conv->options.spatial; i++)
        term->r[i] = piece_axis(ir, piece, part, conv->taps[i]);
    if (last)
        term->c = piece_axis(ir, piece, part, conv->inputs);
}

static const Im2col *im2col_of(Ir *ir, const Conv *conv, int operand, Part pixels, Value *x)
{
    Im2col *im2col = ARENA_NEW(ir->arena, Im2col, 1);
    *im2col = (Im2col){operand, x, pixels, .spatial = conv->options.spatial};
    for (int i = 0; i < im2col->spatial; i++) {
        im2col->lower[i] = -conv->options.pre[i];
        im2col->stride[i] = conv->options.stride[i];
        im2col->dilation[i] = conv->options.dilation[i];
    }
    return im2col;
}

/* How a convolution with few input channels, such as a network's stem, is sped up. */
typedef enum {
    STEM_NONE,
    STEM_PATCHES, /* im2col do not overlap: a copy of them all is no larger than x */
    STEM_FOLDED   /* see fold() */
} Stem;

static Stem stem_of(const Draft *draft, const Conv *conv, Value *x)
{
    const ConvAttributes *options = &conv->options;
    int last = options->spatial - 1;
    bool overlap = false,
         fixed = extent_is_fixed(conv->inputs) && extent_is_fixed(conv->taps[last]);
    for (int i = 0; i <= last; i++)
        overlap = overlap || conv->taps[i].max > options->stride[i];
    if (!draft_may_repack(draft, x) || options->groups > 1 || !fixed || draft->claimed_by ||
        conv->inputs.max >= FEW_CHANNELS)
        return STEM_NONE;
    if (!overlap)
        return STEM_PATCHES;
    return options->dilation[last] == 1 && conv->taps[last].max > 1 ? STEM_FOLDED : STEM_NONE;
}

/* In a channels-last copy of x with its rows padded, a whole row of a window is contiguous. So
 * those taps can count as channels of one tap. Pixels get `*pitch` channels, which aligns each
 * window; the folded channels are rounded up to a `multiple`. Changes `conv`, and returns that x.
 */
static Value *fold(Ir *ir, Conv *conv, DataType type, Value *x, int multiple, int64_t *pitch)
{
    ConvAttributes *options = &conv->options;
    int last = options->spatial - 1, rank = x->rank, order[2 + MAX_SPATIAL];
    int64_t vector = vector_elements(type), stride = options->stride[last];
    *pitch = round_up(conv->inputs.max, vector / gcd(vector, stride));
    int64_t channels = round_up(conv->taps[last].max * *pitch, multiple);

    Extent dims[2 + MAX_SPATIAL];
    for (int i = 0; i < rank; i++)
        dims[i] = x->dims[i];
    dims[1] = extent_of(*pitch);
    dims[rank - 1] = extent_scale(
        extent_plus(conv->out[last], ceil_div(ceil_div(channels, *pitch), stride) - 1), stride);
    const Index **at = coords_axes(ir->pool, rank, dims);
    at[rank - 1] = index_plus(at[rank - 1], -options->pre[last]);
    Guard real[] = {{at[1], x->dims[1]}, {at[rank - 1], x->dims[rank - 1]}};
    order_channels_last(rank, order);
    Value *copy = ir_copy(ir, ir_padded_view(ir, x, rank, dims, at, 2, real, 0), type, order);

    conv->inputs = dims[1] = extent_of(channels);
    conv->in[last] = dims[rank - 1] = conv->out[last];
    conv->taps[last] = extent_of(1);
    options->stride[last] = 1;
    options->pre[last] = options->post[last] = 0;
    at = coords_axes(ir->pool, rank, dims);
    at[rank - 1] =
        index_add(index_times(at[rank - 1], stride), index_div(at[1], extent_of(*pitch)));
    at[1] = index_mod(at[1], extent_of(*pitch));
    return ir_view(ir, copy, rank, dims, at);
}

/* The filter for a folded convolution, of which `plain` is the original. */
static Value *folded_filter(Ir *ir, const Conv *plain, const Conv *conv, Value *w, int64_t pitch)
{
    Extent dims[2 + MAX_SPATIAL] = {w->dims[0], conv->inputs};
    for (int i = 2; i < w->rank; i++)
        dims[i] = conv->taps[i - 2];
    const Index **at = coords_axes(ir->pool, w->rank, dims);
    at[w->rank - 1] = conv_filter_tap(plain, w->rank - 3, index_div(at[1], extent_of(pitch)));
    at[1] = index_mod(at[1], extent_of(pitch));
    const Guard real[] = {{at[1], w->dims[1]}, {at[w->rank - 1], w->dims[w->rank - 1]}};
    return ir_padded_view(ir, w, w->rank, dims, at, 2, real, 0);
}

static Value *select_forward(Ir *ir, const Value *lowered, Value *const *args)
{
    Conv plain = *lowered->conv;
    Value *x = args[0], *w = args[1];
    const Extent sum_length = extent_product(&w->dims[1], w->rank - 1);
    Draft draft = draft_new(ir, x, w, plain.terms, sum_length);
    if (plain.terms >= LARGE_TERMS_OF_LONG_SUMS && sum_length.typical >= LONG_SUM)
        draft.may_copy = !ir->workspace_limited;
    draft_offer_conv(&draft, &plain, x);
    if (conv_is_narrow(&plain) && !draft.claimed_by)
        return narrow_conv(ir, &plain, x, w);
    Contract *contract = draft.contract;
    contract->avoids_split_k = true;
    if (conv_splits_floats(&draft, &plain, &x, &w, 1, 1))
        plain.inputs = w->dims[1];
    Value *prologue = conv_is_pointwise(&plain) && plain.options.groups == 1
                          ? narrow_product_prologue(&draft, 0, x, 1, plain.outputs)
                          : NULL;
    x = prologue ? prologue : draft_place(&draft, 0, x, 1);
    w = draft_place(&draft, 1, w, 1);

    Conv conv = plain;
    Stem stem = stem_of(&draft, &conv, x);
    const bool reads_any_layout = draft.claimed_by && draft.claimed_by->needs->reads_any_layout;
    if (stem == STEM_FOLDED) {
        int64_t pitch;
        x = fold(ir, &conv, contract->types[0], x, 1, &pitch);
        w = folded_filter(ir, &plain, &conv, w, pitch);
    } else if (stem == STEM_NONE && !reads_any_layout) {
        x = conv_channels_last(&draft, &conv, 0, x, &conv.inputs,
                               vector_elements(contract->types[0]));
    }

    Piece *piece = piece_new(ir, contract);
    ConvTerm term = {.g = piece_axis(ir, piece, PART_BATCH, extent_of(conv.options.groups))};
    pixel_axes(ir, piece, PART_M, &conv, &term);
    term.k = piece_axis(ir, piece, PART_N, conv.outputs);
    const bool last =
        reads_any_layout || has_channels_last(w) || (stem != STEM_PATCHES && has_channels_last(x));
    tap_axes(ir, piece, PART_K, &conv, last, &term);
    if (last && stem != STEM_PATCHES)
        piece->im2col = im2col_of(ir, &conv, 0, PART_M, x);
    draft.patches[0] = stem == STEM_PATCHES;
    conv_operand(ir, piece, 0, x, conv_x(&conv, &term));
    conv_operand(ir, piece, 1, w, conv_w(&conv, &term));
    ConvElement y = conv_y(&conv, &term);
    for (int i = 0; i < x->rank; i++)
        piece->result[i] = y.at[i];
    return conv_finish(&draft, lowered->rank, lowered->dims);
}

/* Narrow groups waste most of a matrix instruction and of a cache line. Several can be taken as
 * one: the gradients between their channels come for free, and are dropped. */
static void merge_groups(Conv *conv)
{
    while (conv->options.groups % 2 == 0 &&
           2 * MAX(conv->inputs.max, conv->outputs.max) <= MERGED_CHANNELS) {
        conv->options.groups /= 2;
        conv->inputs = extent_scale(conv->inputs, 2);
        conv->outputs = extent_scale(conv->outputs, 2);
    }
}

/* The part of a gradient with merged groups, or added or folded channels, that is the filter's. */
static Value *real_filter(Ir *ir, const Value *dw, int64_t merged, Value *all, int64_t pitch)
{
    const Conv *plain = dw->conv;
    const Index **at = coords_axes(ir->pool, dw->rank, dw->dims);
    const Index *group = index_mod(index_div(at[0], plain->outputs), extent_of(merged));
    at[1] = index_add(index_mul(group, plain->inputs), at[1]);
    if (pitch) {
        at[1] = index_add(
            index_times(conv_filter_tap(plain, dw->rank - 3, at[dw->rank - 1]), pitch), at[1]);
        at[dw->rank - 1] = index_constant(ir->pool, 0);
    }
    return ir_view(ir, all, dw->rank, dw->dims, at);
}

static Value *select_wgrad(Ir *ir, const Value *dw, Value *const *args)
{
    Conv plain = *dw->conv;
    Value *x = args[0], *dy = args[1];
    if (conv_is_narrow(&plain))
        return narrow_conv_wgrad(ir, &plain, x, dy);
    Extent pixels = extent_mul(plain.images, extent_product(plain.out, plain.options.spatial));
    Draft draft = draft_new(ir, dy, x, plain.terms, pixels);
    Contract *contract = draft.contract;
    if (conv_splits_floats(&draft, &plain, &dy, &x, 0, 0))
        plain.images = x->dims[0];
    dy = draft_place(&draft, 0, dy, 1);
    x = draft_place(&draft, 1, x, 1);

    Conv conv = plain;
    Stem stem = stem_of(&draft, &conv, x);
    int64_t pitch = 0;
    if (draft_may_repack(&draft, x))
        merge_groups(&conv);
    dy = conv_channels_last(&draft, &conv, 0, dy, &conv.outputs, FEW_CHANNELS);
    if (stem == STEM_FOLDED)
        x = fold(ir, &conv, contract->types[1], x, FEW_CHANNELS, &pitch);
    else if (stem == STEM_NONE)
        x = conv_channels_last(&draft, &conv, 1, x, &conv.inputs, FEW_CHANNELS);

    Piece *piece = piece_new(ir, contract);
    ConvTerm term = {.g = piece_axis(ir, piece, PART_BATCH, extent_of(conv.options.groups))};
    term.k = piece_axis(ir, piece, PART_M, conv.outputs);
    const bool last = has_channels_last(dw) || has_channels_last(x);
    tap_axes(ir, piece, PART_N, &conv, last, &term);
    if (last && stem != STEM_PATCHES)
        piece->im2col = im2col_of(ir, &conv, 1, PART_K, x);
    pixel_axes(ir, piece, PART_K, &conv, &term);
    conv_operand(ir, piece, 0, dy, conv_y(&conv, &term));
    draft.patches[1] = stem == STEM_PATCHES;
    conv_operand(ir, piece, 1, x, conv_x(&conv, &term));

    Extent dims[2 + MAX_SPATIAL] = {extent_scale(conv.outputs, conv.options.groups), conv.inputs};
    ConvElement w = conv_w(&conv, &term);
    for (int i = 0; i < dw->rank; i++) {
        dims[i] = i < 2 ? dims[i] : conv.taps[i - 2];
        piece->result[i] = w.at[i];
    }
    Value *all = conv_finish(&draft, dw->rank, dims);
    return real_filter(ir, dw, plain.options.groups / conv.options.groups, all, pitch);
}

Value *select_conv(Ir *ir, const Value *lowered, Value *const *args)
{
    static Selector *const directions[] = {[CONV_FORWARD] = select_forward,
                                           [CONV_DATA_GRADIENT] = select_conv_dgrad,
                                           [CONV_WEIGHT_GRADIENT] = select_wgrad};
    return directions[lowered->conv->direction](ir, lowered, args);
}
