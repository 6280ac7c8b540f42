/* What pooling, interpolation and their gradient share. The input is viewed as
 * [N, C, positions..., taps...], and the taps are reduced. */
#ifndef HGC_LOWER_STENCIL_H
#define HGC_LOWER_STENCIL_H

#include "lower/lower.h"

/* One spatial axis. In pixels of `unit` steps, output o covers `window` steps from
 * o * stride - pre. For interpolation, that is where it samples. */
typedef struct {
    int64_t window, stride, pre, unit;
    Extent in, out;
} StencilAxis;

typedef struct {
    Ir *ir;
    const ResampleAttributes *options;
    int spatial, rank; /* `rank` counts the taps' axes too */
    StencilAxis axes[MAX_SPATIAL];
    Extent dims[2 + 2 * MAX_SPATIAL];
    Coords at;
} Stencil;

/* Forward, it has an output at each position and a tap for each pixel of a window. Backward, it has
 * a pixel at each position and a tap for each window that touches it. */
Stencil stencil_new(Ir *ir, bool backward);

static inline const Index *stencil_tap(const Stencil *s, int axis)
{
    return s->at[2 + s->spatial + axis];
}

/* Whether positions outside the input stand for the nearest pixel. */
bool stencil_clamps(const Stencil *s);

/* The first pixel that output `o` touches, and the one after its last. */
const Index *window_start(const StencilAxis *axis, const Index *o);
const Index *window_end(const StencilAxis *axis, const Index *o);
/* The most that the point `steps` into the last window lies past the input's end, in steps. */
int64_t window_overrun(const StencilAxis *axis, int64_t steps);
/* The bilinear weight of output `o` on its first pixel, if `second` is 0, or else on its second. */
Value *stencil_weight(const Stencil *s, int axis, const Index *o, const Index *second);

/* For each output: how many positions its window has, or how many of them are real. */
Value *stencil_sizes(const Stencil *s, const Tensor *y, bool real);
/* `sum` over the divisor of the node's average. */
Value *stencil_average(const Stencil *s, const Tensor *y, Value *sum);
/* Reduces the taps, and drops their axes. */
Value *stencil_reduce(const Stencil *s, Reducer reducer, int field, Value *taps, Value *keys);

#endif
