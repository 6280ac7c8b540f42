/* A convolution's data gradient, as products that multiply no zeros.
 *
 * Along a dimension, only every `period`-th tap reaches any one input position. The first of them
 * is that position's phase, and the positions of one phase lie `stride` apart. Each phase is then a
 * plain convolution of dy. Phases with equally many taps make one piece, as its batches; the
 * positions that no tap reaches make another. */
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

static void add_piece(Ir *ir, const Conv *conv, Contract *contract, const Phases *phases, Value *dy,
                      Value *w)
{
    const ConvAttributes *options = &conv->options;
    Piece *piece = piece_new(ir, contract);
    const Index *phase[MAX_SPATIAL], *place[MAX_SPATIAL];
    ConvTerm term = {.g = piece_axis(ir, piece, PART_BATCH, extent_of(options->groups))};
    for (int i = 0; i < options->spatial; i++)
        phase[i] = index_plus(piece_axis(ir, piece, PART_BATCH, extent_of(phases[i].count)),
                              phases[i].first);
    term.n = piece_axis(ir, piece, PART_M, conv->images);
    for (int i = 0; i < options->spatial; i++)
        place[i] = piece_axis(ir, piece, PART_M,
                              extent_ceil_div(conv->in[i], extent_of(options->stride[i])));
    term.c = piece_axis(ir, piece, PART_N, conv->inputs);
    piece->result[0] = term.n;
    piece->result[1] = index_add(index_mul(term.g, conv->inputs), term.c);

    Im2col im2col = {0, dy, PART_M, .spatial = options->spatial};
    bool same_im2col = true;
    for (int i = 0; i < options->spatial; i++) {
        /* Taps count backward, so that dy is read forward. */
        const Index *tap = piece_axis(ir, piece, PART_K, extent_of(phases[i].taps));
        const Index *back = index_plus(index_times(tap, -1), phases[i].taps - 1);
        const Index *reach =
            index_plus(index_times(phase[i], options->dilation[i]), -options->pre[i]);
        Extent stride = extent_of(options->stride[i]);
        im2col.stride[i] = 1;
        im2col.dilation[i] = phases[i].period * options->dilation[i] / stride.max;
        const Index *lower = index_plus(index_times(index_div(reach, stride), -1),
                                        (1 - phases[i].taps) * im2col.dilation[i]);
        same_im2col = index_is_constant(lower, &im2col.lower[i]) && same_im2col;

        term.r[i] = index_add(phase[i], index_times(back, phases[i].period));
        term.o[i] = index_add(index_add(place[i], lower), index_times(tap, im2col.dilation[i]));
        piece->result[2 + i] = index_add(index_mul(place[i], stride), index_mod(reach, stride));
        if (!index_within(piece->result[2 + i], conv->in[i]))
            piece->guards[piece->guard_count++] = (Guard){piece->result[2 + i], conv->in[i]};
    }
    term.k = piece_axis(ir, piece, PART_K, conv->outputs);
    piece->im2col = same_im2col ? ARENA_COPY(ir->arena, Im2col, &im2col, 1) : NULL;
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
            add_piece(ir, &conv, draft.contract, phases, dy, w);
    }
    add_empty_piece(ir, &conv, draft.contract);
    return conv_finish(&draft, lowered->rank, lowered->dims);
}
