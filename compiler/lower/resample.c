/* Pooling and interpolation. */
#include "ir/rows.h"
#include "lower/lower.h"
#include "lower/stencil.h"

#include <float.h>
#include <math.h>

/* The pixels of `x` at `pixel`, with the node's padding around it. */
static Value *pixels(const Stencil *s, Value *x, Coords pixel, PaddingMode padding, double fill)
{
    const Index *map[2 + MAX_SPATIAL] = {s->at[0], s->at[1]};
    Guard guards[MAX_SPATIAL];
    for (int i = 0; i < s->spatial; i++) {
        map[2 + i] = padding == PAD_EDGE ? index_clamp(pixel[i], x->dims[2 + i]) : pixel[i];
        guards[i] = (Guard){map[2 + i], x->dims[2 + i]};
    }
    return ir_padded_view(s->ir, x, s->rank, s->dims, map, s->spatial, guards, fill);
}

/* The taps of each pooling window. Fractional windows differ in size: spare taps get `spare`. */
static Value *windows(const Stencil *s, Value *x, PaddingMode padding, double fill, double spare)
{
    const Index *pixel[MAX_SPATIAL];
    Guard used[MAX_SPATIAL];
    for (int i = 0; i < s->spatial; i++) {
        pixel[i] = index_add(window_start(&s->axes[i], s->at[2 + i]), stencil_tap(s, i));
        const Index *left =
            index_plus(index_sub(window_end(&s->axes[i], s->at[2 + i]), pixel[i]), -1);
        used[i] = (Guard){left, extent_of(MAX(left->high, 0) + 1)};
    }
    Value *taps = pixels(s, x, pixel, padding, fill);
    return ir_padded_view(s->ir, taps, s->rank, s->dims, s->at, s->spatial, used, spare);
}

/* The winning tap's number becomes the index that the node's format wants. */
static Value *index_of_tap(const Stencil *s, const Tensor *y, Value *winner)
{
    Ir *ir = s->ir;
    bool in_window = s->options->index_in_window;
    Value *index = ir_integer(ir, 0), *real = ir_integer_map(ir, PW_CMP_GE, winner, index, NULL);
    int64_t below = extent_product(s->dims + y->rank, s->spatial).factor;
    for (int i = 0; i < s->spatial; i++) {
        const StencilAxis *axis = &s->axes[i];
        const Index *start = window_start(axis, s->at[2 + i]);
        below /= s->dims[y->rank + i].factor;
        Value *place = ir_integer_map(ir, PW_DIV, winner, ir_integer(ir, below), NULL);
        winner =
            ir_integer_map(ir, PW_SUB, winner,
                           ir_integer_map(ir, PW_MUL, place, ir_integer(ir, below), NULL), NULL);
        const Index *size = in_window ? index_sub(window_end(axis, s->at[2 + i]), start)
                                      : index_extent(ir->pool, axis->in);
        if (!in_window) {
            Value *pixel =
                ir_integer_map(ir, PW_ADD, place, ir_index(ir, start, y->rank, y->dims), NULL);
            place = ir_integer_map(ir, PW_MAX, pixel, ir_integer(ir, 0), NULL);
            const Extent last = extent_plus(axis->in, -1);
            place = ir_integer_map(
                ir, PW_MIN, place,
                extent_is_fixed(last) ? ir_integer(ir, last.factor) : ir_extent(ir, last), NULL);
            if (s->options->padding != PAD_EDGE)
                real = ir_integer_map(ir, PW_BINARY_SELECT, real, ir_integer(ir, 0),
                                      ir_integer_map(ir, PW_CMP_EQ, place, pixel, NULL));
        }
        index = ir_integer_map(ir, PW_MUL, index, ir_index(ir, size, y->rank, y->dims), NULL);
        index = ir_integer_map(ir, PW_ADD, index, place, NULL);
    }
    return ir_integer_map(ir, PW_BINARY_SELECT, index, ir_integer(ir, in_window ? 0 : -1), real);
}

static bool may_be_empty(const Stencil *s)
{
    for (int i = 0; i < s->spatial; i++)
        if (window_end(&s->axes[i], s->at[2 + i])->low <= 0 || window_overrun(&s->axes[i], 0) >= 0)
            return true;
    return false;
}

static Value *max_pool(const Stencil *s, const Tensor *y, Value *x)
{
    Ir *ir = s->ir;
    PaddingMode padding = s->options->padding;
    Value *counts = ir_broadcast(ir, ir_integer(ir, 1), x->rank, x->dims);
    if (!s->options->nan_propagation) {
        counts = ir_cast(ir, ir_map(ir, PW_CMP_EQ, x, x, NULL), TYPE_I32);
        x = ir_map(ir, PW_BINARY_SELECT, x, ir_number(ir, -INFINITY), counts);
    }
    Value *taps = windows(s, x, padding, padding == PAD_ZERO ? 0 : -INFINITY, -INFINITY);
    Value *largest;
    if (node_tensor(ir->node, ROLE_INDEX)) {
        /* A tap that does not compete has the key -1. */
        const Index *number =
            coords_flatten(ir->pool, s->at + y->rank, s->spatial, s->dims + y->rank);
        Value *keys =
            ir_integer_map(ir, PW_BINARY_SELECT, ir_index(ir, number, s->rank, s->dims),
                           ir_integer(ir, -1), windows(s, counts, padding, padding == PAD_ZERO, 0));
        largest = stencil_reduce(s, REDUCER_ARG_MAX, 0, taps, keys);
        ir_define(ir, ROLE_INDEX,
                  index_of_tap(s, y, stencil_reduce(s, REDUCER_ARG_MAX, 1, taps, keys)));
    } else {
        largest = stencil_reduce(s, REDUCER_MAX, 0, taps, NULL);
    }
    if (padding == PAD_NEG_INF && !s->options->index_in_window && may_be_empty(s))
        return ir_map(ir, PW_BINARY_SELECT, largest, ir_number(ir, -FLT_MAX),
                      stencil_sizes(s, y, true));
    return largest;
}

static Value *interpolate(const Stencil *s, Value *x)
{
    Ir *ir = s->ir;
    const Index *pixel[MAX_SPATIAL];
    for (int i = 0; i < s->spatial; i++)
        pixel[i] = index_add(window_start(&s->axes[i], s->at[2 + i]), stencil_tap(s, i));
    PaddingMode padding = s->options->padding;
    Value *taps = pixels(s, x, pixel, padding, padding == PAD_NEG_INF ? -INFINITY : 0);
    if (s->options->mode == RESAMPLE_BILINEAR) {
        Value *weight = stencil_weight(s, 0, s->at[2], stencil_tap(s, 0));
        for (int i = 1; i < s->spatial; i++)
            weight = ir_map(ir, PW_MUL, weight,
                            stencil_weight(s, i, s->at[2 + i], stencil_tap(s, i)), NULL);
        taps = ir_map(ir, PW_MUL, taps, weight, NULL);
    }
    return stencil_reduce(s, REDUCER_SUM, 0, taps, NULL);
}

void lower_resample(Ir *ir)
{
    const Tensor *y = node_tensor(ir->node, ROLE_Y);
    Value *x = ir_map(ir, PW_IDENTITY, ir_operand(ir, ROLE_X), NULL, NULL);
    Stencil s = stencil_new(ir, false);
    if (s.options->mode == RESAMPLE_NEAREST || s.options->mode == RESAMPLE_BILINEAR) {
        ir_define(ir, ROLE_Y, interpolate(&s, x));
    } else if (s.options->mode == RESAMPLE_MAXPOOL) {
        ir_define(ir, ROLE_Y, max_pool(&s, y, x));
    } else {
        Value *taps = windows(&s, x, stencil_clamps(&s) ? PAD_EDGE : PAD_ZERO, 0, 0);
        ir_define(ir, ROLE_Y,
                  stencil_average(&s, y, stencil_reduce(&s, REDUCER_SUM, 0, taps, NULL)));
    }
}
