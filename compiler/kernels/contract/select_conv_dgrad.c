/* A convolution's data gradient, as products that multiply no zeros.
 *
 * Along a dimension, only every `period`-th tap reaches any one input position. The first of them
 * is that position's phase, and the positions of one phase lie `stride` apart. Each phase is then a
 * plain convolution of dy. Phases with equally many taps make one piece, as its batches or as more
 * columns; the positions that no tap reaches make another. */
#include "kernels/contract/select_conv.h"
#include "kernels/window/select.h"

typedef struct {
    int64_t period, first, count, taps;
} Phases;

/* The phases with one tap more than the others, or the others. There may be none. */
static Phases phases_of(const Conv *conv, int i, bool longer)
{
    int64_t stride = conv->options.stride[i], taps = conv->taps[i].max;
    int64_t period = stride / gcd(stride, conv->options.dilation[i]), extra = taps % period;
    if (longer)
        return (Phases){period, 0, extra, taps / period + 1};
    return (Phases){period, extra, taps < period ? 0 : period - extra, taps / period};
}

/* A phase's first position lies so many strides into the input. */
static int64_t phase_start(const Conv *conv, int i, int64_t phase)
{
    const ConvAttributes *options = &conv->options;
    const int64_t reach = phase * options->dilation[i] - options->pre[i];
    return reach < 0 ? -ceil_div(-reach, options->stride[i]) : reach / options->stride[i];
}

/* The first phase's window of dy starts so many pixels after the last one's. */
static int64_t phase_spread(const Conv *conv, const Phases *phases, int i)
{
    return phase_start(conv, i, phases[i].first + phases[i].count - 1) -
           phase_start(conv, i, phases[i].first);
}

static Extent places_of(const Conv *conv, int i)
{
    return extent_ceil_div(conv->in[i], extent_of(conv->options.stride[i]));
}

/* As columns, the phases share each window of dy, and fill wider tiles. If their windows start at
 * different pixels that takes a border of further rows, which only few channels make up for. */
static bool phases_are_columns(const Draft *draft, const Conv *conv, const Phases *phases)
{
    enum { FEW_CHANNELS = 64 };
    double rows = 1;
    int64_t count = 1;
    for (int i = 0; i < conv->options.spatial; i++) {
        rows *=
            1 + (double)phase_spread(conv, phases, i) / (double)MAX(places_of(conv, i).typical, 1);
        count *= phases[i].count;
    }
    return count > 1 && !draft->claimed_by && rows <= (conv->inputs.max <= FEW_CHANNELS ? 1.15 : 1);
}

static void phase_axes(Ir *ir, Piece *piece, Part part, const Conv *conv, const Phases *phases,
                       const Index **phase)
{
    for (int i = 0; i < conv->options.spatial; i++)
        phase[i] =
            index_plus(piece_axis(ir, piece, part, extent_of(phases[i].count)), phases[i].first);
}

static void add_piece(const Draft *draft, const Conv *conv, const Phases *phases, Value *dy,
                      Value *w)
{
    Ir *ir = draft->ir;
    const ConvAttributes *options = &conv->options;
    const bool as_columns = phases_are_columns(draft, conv, phases);
    Piece *piece = piece_new(ir, draft->contract);
    const Index *phase[MAX_SPATIAL], *place[MAX_SPATIAL];
    ConvTerm term = {.g = piece_axis(ir, piece, PART_BATCH, extent_of(options->groups))};
    if (!as_columns)
        phase_axes(ir, piece, PART_BATCH, conv, phases, phase);
    term.n = piece_axis(ir, piece, PART_M, conv->images);
    for (int i = 0; i < options->spatial; i++)
        place[i] = piece_axis(
            ir, piece, PART_M,
            extent_plus(places_of(conv, i), as_columns ? phase_spread(conv, phases, i) : 0));
    if (as_columns)
        phase_axes(ir, piece, PART_N, conv, phases, phase);
    term.c = piece_axis(ir, piece, PART_N, conv->inputs);
    piece->result[0] = term.n;
    piece->result[1] = index_add(index_mul(term.g, conv->inputs), term.c);

    Im2col im2col = {0, dy, PART_M, .spatial = options->spatial};
    for (int i = 0; i < options->spatial; i++) {
        /* Taps count backward, so that dy is read forward. */
        const Index *tap = piece_axis(ir, piece, PART_K, extent_of(phases[i].taps));
        const Index *back = index_plus(index_times(tap, -1), phases[i].taps - 1);
        const Extent stride = extent_of(options->stride[i]);
        const int64_t last = phase_start(conv, i, phases[i].first + phases[i].count - 1);
        const Index *reach = index_plus(index_times(phase[i], options->dilation[i]),
                                        -options->pre[i] - last * stride.max);
        const Index *shift =
            as_columns ? index_constant(ir->pool, 0) : index_times(index_div(reach, stride), -1);
        im2col.stride[i] = 1;
        im2col.dilation[i] = phases[i].period * options->dilation[i] / stride.max;
        im2col.lower[i] = (1 - phases[i].taps) * im2col.dilation[i] - last;
        im2col.shift[i] = shift->high ? shift : NULL;

        term.r[i] = index_add(phase[i], index_times(back, phases[i].period));
        term.o[i] = index_add(index_add(place[i], index_plus(shift, im2col.lower[i])),
                              index_times(tap, im2col.dilation[i]));
        piece->result[2 + i] =
            index_add(index_mul(place[i], stride), as_columns ? reach : index_mod(reach, stride));
        if (!index_within(piece->result[2 + i], conv->in[i]))
            piece->guards[piece->guard_count++] = (Guard){piece->result[2 + i], conv->in[i]};
    }
    term.k = piece_axis(ir, piece, PART_K, conv->outputs);
    piece->im2col = ARENA_COPY(ir->arena, Im2col, &im2col, 1);
    conv_operand(ir, piece, 0, dy, conv_y(conv, &term));
    conv_operand(ir, piece, 1, w, conv_w(conv, &term));
}

/* The x below `modulus` for which a * x leaves 1. They have no common factor. */
static int64_t inverse_modulo(int64_t a, int64_t modulus)
{
    int64_t x = 1, next_x = 0;
    for (int64_t b = modulus; b;) {
        int64_t quotient = a / b, remainder = a % b, after = x - quotient * next_x;
        a = b, b = remainder;
        x = next_x, next_x = after;
    }
    return (x % modulus + modulus) % modulus;
}

/* 1 if no tap reaches `position` along dimension i, else 0. */
static const Index *unreached(const Conv *conv, int i, const Index *position)
{
    int64_t stride = conv->options.stride[i], dilation = conv->options.dilation[i];
    Extent common = extent_of(gcd(stride, dilation)), period = extent_of(stride / common.max);
    const Index *padded = index_plus(position, conv->options.pre[i]);
    /* Its phase, or a number from `period` up if it lies between the dilated taps. */
    int64_t inverse = inverse_modulo(dilation / common.max, period.max);
    const Index *phase = index_mod(index_times(index_div(padded, common), inverse), period);
    phase = index_add(phase, index_mul(index_mod(padded, common), period));
    return index_div(index_plus(phase, stride - MIN(conv->taps[i].max, period.max)),
                     extent_of(stride));
}

static void add_empty_piece(Ir *ir, const Conv *conv, Contract *contract)
{
    Piece piece = {0};
    const Index *misses = index_constant(ir->pool, -1);
    piece.result[0] = piece_axis(ir, &piece, PART_M, conv->images);
    for (int i = 0; i < conv->options.spatial; i++) {
        piece.result[2 + i] = piece_axis(ir, &piece, PART_M, conv->in[i]);
        misses = index_add(misses, unreached(conv, i, piece.result[2 + i]));
    }
    piece.result[1] =
        piece_axis(ir, &piece, PART_N, extent_scale(conv->inputs, conv->options.groups));
    piece.guards[piece.guard_count++] = (Guard){misses, extent_of(MAX_SPATIAL)};
    if (misses->high >= 0)
        *piece_new(ir, contract) = piece;
}

Value *select_conv_dgrad(Ir *ir, const Value *lowered, Value *const *args)
{
    Conv conv = *lowered->conv;
    Value *dy = args[0], *w = args[1];
    const int spatial = conv.options.spatial;
    const Extent taps = extent_product(conv.taps, spatial);
    Draft draft = draft_new(ir, dy, w, conv.terms, extent_mul(conv.outputs, taps));
    draft_offer_conv(&draft, &conv, dy);
    if ((conv_is_narrow(&conv) && !draft.claimed_by) || !extent_is_fixed(taps))
        return narrow_conv_dgrad(ir, &conv, dy, w);
    if (conv_splits_floats(&draft, &conv, &dy, &w, 1, 0))
        conv.outputs = dy->dims[1];
    dy = draft_place(&draft, 0, dy, 1);
    w = draft_place(&draft, 1, w, 1);
    dy = conv_channels_last(&draft, &conv, 0, dy, &conv.outputs,
                            vector_elements(draft.contract->types[0]));

    for (int longer = (1 << spatial) - 1; longer >= 0; longer--) {
        Phases phases[MAX_SPATIAL];
        bool any = true;
        for (int i = 0; i < spatial; i++) {
            phases[i] = phases_of(&conv, i, longer >> i & 1);
            any = any && phases[i].count;
        }
        if (any)
            add_piece(&draft, &conv, phases, dy, w);
    }
    add_empty_piece(ir, &conv, draft.contract);
    return conv_finish(&draft, lowered->rank, lowered->dims);
}
