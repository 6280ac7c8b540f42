/* Pooling and interpolation. The input is viewed as [N, C, outputs..., taps...], and the taps are
 * reduced. */
#include "lower/lower.h"

#include <float.h>
#include <math.h>

/* One spatial axis, with its fractions over one denominator. */
typedef struct {
    int64_t window, stride, pre, unit;
    Extent in, out;
} Axis;

typedef struct {
    Ir *ir;
    const ResampleAttributes *options;
    int spatial, rank; /* `rank` counts the taps' axes too */
    Axis axes[MAX_SPATIAL];
    Extent dims[2 + 2 * MAX_SPATIAL];
    Coords at;
    Reduce reduce;
} Stencil;

static Axis axis_of(const ResampleAttributes *options, int i, Extent in, Extent out)
{
    const Fraction parts[] = {options->window[i], options->stride[i], options->pre[i]};
    int64_t unit = 1, scaled[3];
    for (int p = 0; p < 3; p++)
        unit = saturating_mul(unit / gcd(unit, parts[p].denominator), parts[p].denominator);
    for (int p = 0; p < 3; p++)
        scaled[p] = saturating_mul(parts[p].numerator, unit / parts[p].denominator);
    return (Axis){scaled[0], scaled[1], scaled[2], unit, in, out};
}

/* `result` is what the stencil computes an element of; `taps` says how many each axis has. */
static Stencil stencil_new(Ir *ir, Role in, Role out, Role result, int64_t (*taps)(const Axis *))
{
    const Tensor *x = node_tensor(ir->node, in), *y = node_tensor(ir->node, out);
    const ResampleAttributes *options = &ir->node->resample;
    Stencil s = {ir, options, options->spatial, 2 + 2 * options->spatial, .reduce.window = true};
    for (int i = 0; i < x->rank; i++)
        s.dims[i] = node_tensor(ir->node, result)->dims[i];
    for (int i = 0; i < s.spatial; i++) {
        s.axes[i] = axis_of(options, i, x->dims[2 + i], y->dims[2 + i]);
        s.dims[x->rank + i] = extent_of(taps(&s.axes[i]));
        s.reduce.axes |= UINT64_C(1) << (x->rank + i);
    }
    s.at = coords_axes(ir->pool, s.rank, s.dims);
    return s;
}

static const Index *tap(const Stencil *s, int i)
{
    return s->at[2 + s->spatial + i];
}

/* The first pixel that output `o` touches, and the one after its last. */
static const Index *window_start(const Axis *axis, const Index *o)
{
    return index_div(index_plus(index_times(o, axis->stride), -axis->pre), extent_of(axis->unit));
}

static const Index *window_end(const Axis *axis, const Index *o)
{
    int64_t reach = axis->window - axis->pre + axis->unit - 1;
    return index_div(index_plus(index_times(o, axis->stride), reach), extent_of(axis->unit));
}

static const Index *minus(const Index *a, const Index *b)
{
    return index_add(a, index_times(b, -1));
}

static int64_t window_taps(const Axis *axis)
{
    /* A window can start as late as this within a pixel. */
    int64_t step = gcd(axis->stride, axis->unit), phase = (-axis->pre % step + step) % step;
    return ceil_div(axis->unit - step + phase + axis->window, axis->unit);
}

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
        pixel[i] = index_add(window_start(&s->axes[i], s->at[2 + i]), tap(s, i));
        const Index *left = index_plus(minus(window_end(&s->axes[i], s->at[2 + i]), pixel[i]), -1);
        used[i] = (Guard){left, extent_of(MAX(left->high, 0) + 1)};
    }
    Value *taps = pixels(s, x, pixel, padding, fill);
    return ir_padded_view(s->ir, taps, s->rank, s->dims, s->at, s->spatial, used, spare);
}

/* Reduces the taps, and drops their axes. */
static Value *reduce_taps(const Stencil *s, Reducer reducer, int field, Value *taps, Value *keys)
{
    Reduce reduce = {reducer, field, s->reduce.axes, true};
    return ir_reshape(s->ir, ir_reduce(s->ir, reduce, taps, keys), 2 + s->spatial, s->dims);
}

/* For each output: how many positions its window has, or how many of them are real. */
static Value *window_sizes(const Stencil *s, const Tensor *y, bool real)
{
    Value *size = NULL;
    for (int i = 0; i < s->spatial; i++) {
        const Axis *axis = &s->axes[i];
        const Index *o = index_axis(s->ir->pool, 2 + i, axis->out);
        const Index *start = window_start(axis, o), *end = window_end(axis, o);
        Extent edge = extent_of(axis->in.factor + 1);
        const Index *count =
            real ? minus(index_clamp(end, edge), index_clamp(start, edge)) : minus(end, start);
        Value *along = ir_index(s->ir, count, y->rank, y->dims);
        size = size ? ir_map(s->ir, PW_MUL, size, along, NULL) : along;
    }
    return size;
}

static Value *average_of(const Stencil *s, const Tensor *y, Value *sum)
{
    Ir *ir = s->ir;
    Value *size = window_sizes(s, y, s->options->mode == RESAMPLE_AVGPOOL_EXCLUDE_PADDING);
    size = ir_map(ir, PW_MAX, size, ir_number(ir, 1), NULL);
    if (!type_is_float(ir_arithmetic(ir)))
        return ir_map(ir, PW_DIV, sum, size, NULL);
    return ir_map(ir, PW_MUL, sum, ir_map(ir, PW_RECIPROCAL, size, NULL, NULL), NULL);
}

static Value *whole(Ir *ir, int function, Value *a, Value *b, Value *c)
{
    return ir_map_in(ir, TYPE_I32, function, a, b, c);
}

static Value *integer(Ir *ir, int64_t number)
{
    return ir_constant(ir, TYPE_I32, (Number){(double)number, number});
}

/* The winning tap's number becomes the index that the node's format wants. */
static Value *index_of_tap(const Stencil *s, const Tensor *y, Value *winner)
{
    Ir *ir = s->ir;
    bool in_window = s->options->index_in_window;
    Value *index = integer(ir, 0), *real = whole(ir, PW_CMP_GE, winner, index, NULL);
    int64_t below = extent_product(s->dims + y->rank, s->spatial).factor;
    for (int i = 0; i < s->spatial; i++) {
        const Axis *axis = &s->axes[i];
        const Index *start = window_start(axis, s->at[2 + i]);
        below /= s->dims[y->rank + i].factor;
        Value *place = whole(ir, PW_DIV, winner, integer(ir, below), NULL);
        winner = whole(ir, PW_SUB, winner, whole(ir, PW_MUL, place, integer(ir, below), NULL), NULL);
        const Index *size = in_window ? minus(window_end(axis, s->at[2 + i]), start)
                                      : index_extent(ir->pool, axis->in);
        if (!in_window) {
            Value *pixel = whole(ir, PW_ADD, place, ir_index(ir, start, y->rank, y->dims), NULL);
            place = whole(ir, PW_MAX, pixel, integer(ir, 0), NULL);
            place = whole(ir, PW_MIN, place, integer(ir, axis->in.factor - 1), NULL);
            if (s->options->padding != PAD_EDGE)
                real = whole(ir, PW_BINARY_SELECT, real, integer(ir, 0),
                             whole(ir, PW_CMP_EQ, place, pixel, NULL));
        }
        index = whole(ir, PW_MUL, index, ir_index(ir, size, y->rank, y->dims), NULL);
        index = whole(ir, PW_ADD, index, place, NULL);
    }
    return whole(ir, PW_BINARY_SELECT, index, integer(ir, in_window ? 0 : -1), real);
}

static bool may_be_empty(const Stencil *s)
{
    for (int i = 0; i < s->spatial; i++)
        if (window_end(&s->axes[i], s->at[2 + i])->low <= 0 ||
            window_start(&s->axes[i], s->at[2 + i])->high >= s->axes[i].in.factor)
            return true;
    return false;
}

static Value *max_pool(const Stencil *s, const Tensor *y, Value *x)
{
    Ir *ir = s->ir;
    PaddingMode padding = s->options->padding;
    Value *counts = ir_broadcast(ir, integer(ir, 1), x->rank, x->dims);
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
        Value *keys = whole(ir, PW_BINARY_SELECT, ir_index(ir, number, s->rank, s->dims),
                            integer(ir, -1), windows(s, counts, padding, padding == PAD_ZERO, 0));
        largest = reduce_taps(s, REDUCER_ARG_MAX, 0, taps, keys);
        ir_define(ir, ROLE_INDEX, index_of_tap(s, y, reduce_taps(s, REDUCER_ARG_MAX, 1, taps, keys)));
    } else {
        largest = reduce_taps(s, REDUCER_MAX, 0, taps, NULL);
    }
    if (padding == PAD_NEG_INF && !s->options->index_in_window && may_be_empty(s))
        return ir_map(ir, PW_BINARY_SELECT, largest, ir_number(ir, -FLT_MAX),
                      window_sizes(s, y, true));
    return largest;
}

static int64_t two_taps(const Axis *axis)
{
    (void)axis;
    return 2;
}

/* Output o samples at (o + 1/2) * stride - pre, here in halves of the axis's unit. */
static const Index *sample_point(const Axis *axis, const Index *o)
{
    return index_plus(index_times(o, 2 * axis->stride), axis->stride - 2 * axis->pre);
}

static Value *interpolate(Ir *ir, Value *x)
{
    Stencil s = stencil_new(ir, ROLE_X, ROLE_Y, ROLE_Y, two_taps);
    PaddingMode padding = s.options->padding;
    double fill = padding == PAD_NEG_INF ? -INFINITY : 0;
    bool nearest = s.options->mode == RESAMPLE_NEAREST;
    const Index *pixel[MAX_SPATIAL];
    Value *weight = NULL;
    for (int i = 0; i < s.spatial; i++) {
        Extent pixel_size = extent_of(2 * s.axes[i].unit);
        const Index *point = sample_point(&s.axes[i], s.at[2 + i]);
        if (nearest) {
            pixel[i] = index_div(index_plus(point, s.axes[i].unit), pixel_size);
            continue;
        }
        pixel[i] = index_add(index_div(point, pixel_size), tap(&s, i));
        /* A pixel weighs the point's distance from the other one. */
        const Index *other = index_mul(index_plus(tap(&s, i), -1), pixel_size);
        Value *distance = ir_index(ir, index_add(index_mod(point, pixel_size), other), s.rank, s.dims);
        distance = ir_map(ir, PW_MUL, ir_map(ir, PW_ABS, distance, NULL, NULL),
                          ir_number(ir, 1 / (double)pixel_size.factor), NULL);
        weight = weight ? ir_map(ir, PW_MUL, weight, distance, NULL) : distance;
    }
    if (nearest) {
        s.rank = 2 + s.spatial;
        return pixels(&s, x, pixel, padding, fill);
    }
    Value *taps = ir_map(ir, PW_MUL, pixels(&s, x, pixel, padding, fill), weight, NULL);
    return reduce_taps(&s, REDUCER_SUM, 0, taps, NULL);
}

void lower_resample(Ir *ir)
{
    const Tensor *y = node_tensor(ir->node, ROLE_Y);
    Value *x = ir_map(ir, PW_IDENTITY, ir_operand(ir, ROLE_X), NULL, NULL);
    ResampleMode mode = ir->node->resample.mode;
    if (mode == RESAMPLE_NEAREST || mode == RESAMPLE_BILINEAR) {
        ir_define(ir, ROLE_Y, interpolate(ir, x));
        return;
    }
    Stencil s = stencil_new(ir, ROLE_X, ROLE_Y, ROLE_Y, window_taps);
    if (mode == RESAMPLE_MAXPOOL) {
        ir_define(ir, ROLE_Y, max_pool(&s, y, x));
        return;
    }
    Value *sum = reduce_taps(&s, REDUCER_SUM, 0, windows(&s, x, PAD_ZERO, 0, 0), NULL);
    ir_define(ir, ROLE_Y, average_of(&s, y, sum));
}

/* How many windows can touch one pixel. */
static int64_t covering_taps(const Axis *axis)
{
    return ceil_div(axis->window + axis->unit - 1, axis->stride);
}

/* Each pixel gathers from the windows that touch it, so nothing is scattered or added atomically. */
void lower_resample_bwd(Ir *ir)
{
    Stencil s = stencil_new(ir, ROLE_DX, ROLE_DY, ROLE_DX, covering_taps);
    const Index *map[2 + MAX_SPATIAL] = {s.at[0], s.at[1]};
    Guard guards[2 * MAX_SPATIAL];
    for (int i = 0; i < s.spatial; i++) {
        const Axis *axis = &s.axes[i];
        const Index *reach = index_plus(index_times(s.at[2 + i], axis->unit), axis->unit + axis->pre - 1);
        map[2 + i] = minus(index_div(reach, extent_of(axis->stride)), tap(&s, i));
        const Index *left = index_plus(minus(window_end(axis, map[2 + i]), s.at[2 + i]), -1);
        guards[i] = (Guard){map[2 + i], axis->out};
        guards[s.spatial + i] = (Guard){left, extent_of(MAX(left->high, 0) + 1)};
    }

    Value *dy = ir_operand(ir, ROLE_DY);
    bool max = s.options->mode == RESAMPLE_MAXPOOL;
    if (!max)
        dy = average_of(&s, node_tensor(ir->node, ROLE_DY), dy);
    Value *taps = ir_padded_view(ir, dy, s.rank, s.dims, map, 2 * s.spatial, guards, 0);
    if (max) {
        Value *index = ir_padded_view(ir, ir_operand(ir, ROLE_INDEX), s.rank, s.dims, map,
                                      2 * s.spatial, guards, 0);
        const Index *own = coords_flatten(ir->pool, s.at + 2, s.spatial, s.dims + 2);
        Value *won = whole(ir, PW_CMP_EQ, index, ir_index(ir, own, s.rank, s.dims), NULL);
        taps = ir_map(ir, PW_BINARY_SELECT, taps, ir_number(ir, 0), won);
    }
    ir_define(ir, ROLE_DX, reduce_taps(&s, REDUCER_SUM, 0, taps, NULL));
}
