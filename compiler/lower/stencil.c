#include "lower/stencil.h"

static StencilAxis axis_of(const ResampleAttributes *options, int i, Extent in, Extent out)
{
    const Fraction parts[] = {options->window[i], options->stride[i], options->pre[i]};
    int64_t unit = 1, scaled[3];
    for (int p = 0; p < 3; p++)
        unit = saturating_mul(unit / gcd(unit, parts[p].denominator), parts[p].denominator);
    for (int p = 0; p < 3; p++)
        scaled[p] = saturating_mul(parts[p].numerator, unit / parts[p].denominator);
    int64_t stride = scaled[1], pre = scaled[2];

    /* Interpolation samples at (o + 1/2) * stride - pre, which takes steps half as long. */
    if (options->mode == RESAMPLE_NEAREST)
        return (StencilAxis){1, 2 * stride, 2 * pre - stride - unit, 2 * unit, in, out};
    if (options->mode == RESAMPLE_BILINEAR)
        return (StencilAxis){2 * unit + 1, 2 * stride, 2 * pre - stride, 2 * unit, in, out};
    return (StencilAxis){scaled[0], stride, pre, unit, in, out};
}

static int64_t pixels_in_window(const StencilAxis *axis)
{
    /* A window can start as late as this within a pixel. */
    int64_t step = gcd(axis->stride, axis->unit), phase = (-axis->pre % step + step) % step;
    return ceil_div(axis->unit - step + phase + axis->window, axis->unit);
}

int64_t window_overrun(const StencilAxis *axis, int64_t steps)
{
    const Extent last = extent_scale(extent_plus(axis->out, -1), axis->stride);
    return extent_bounds(extent_sub(last, extent_scale(axis->in, axis->unit))).high - axis->pre +
           steps;
}

static int64_t windows_on_pixel(const StencilAxis *axis, bool clamps)
{
    int64_t reach = axis->window + axis->unit - 1;
    if (clamps)
        reach += MAX(axis->pre, 0) + MAX(window_overrun(axis, axis->window), 0);
    return ceil_div(reach, axis->stride);
}

bool stencil_clamps(const Stencil *s)
{
    return s->options->padding == PAD_EDGE && s->options->mode != RESAMPLE_AVGPOOL_EXCLUDE_PADDING;
}

Stencil stencil_new(Ir *ir, bool backward)
{
    const Tensor *x = node_tensor(ir->node, backward ? ROLE_DX : ROLE_X);
    const Tensor *y = node_tensor(ir->node, backward ? ROLE_DY : ROLE_Y);
    const ResampleAttributes *options = &ir->node->resample;
    Stencil s = {ir, options, options->spatial, .rank = 2 + 2 * options->spatial};
    for (int i = 0; i < x->rank; i++)
        s.dims[i] = (backward ? x : y)->dims[i];
    for (int i = 0; i < s.spatial; i++) {
        s.axes[i] = axis_of(options, i, x->dims[2 + i], y->dims[2 + i]);
        s.dims[x->rank + i] = extent_of(backward ? windows_on_pixel(&s.axes[i], stencil_clamps(&s))
                                                 : pixels_in_window(&s.axes[i]));
    }
    s.at = coords_axes(ir->pool, s.rank, s.dims);
    return s;
}

static const Index *window_origin(const StencilAxis *axis, const Index *o)
{
    return index_plus(index_times(o, axis->stride), -axis->pre);
}

const Index *window_start(const StencilAxis *axis, const Index *o)
{
    return index_div(window_origin(axis, o), extent_of(axis->unit));
}

const Index *window_end(const StencilAxis *axis, const Index *o)
{
    return index_div(index_plus(window_origin(axis, o), axis->window + axis->unit - 1),
                     extent_of(axis->unit));
}

/* A pixel weighs the sample point's distance from the other one. */
Value *stencil_weight(const Stencil *s, int axis, const Index *o, const Index *second)
{
    Ir *ir = s->ir;
    Extent unit = extent_of(s->axes[axis].unit);
    const Index *distance = index_add(index_mod(window_origin(&s->axes[axis], o), unit),
                                      index_mul(index_plus(second, -1), unit));
    DataType type = ir_arithmetic(ir) == TYPE_F32 ? TYPE_F32 : TYPE_F64;
    Value *steps =
        ir_map_in(ir, type, PW_ABS, ir_index(ir, distance, s->rank, s->dims), NULL, NULL);
    Value *step = ir_constant(ir, type, (Number){.real = 1 / (double)unit.factor});
    return ir_map_in(ir, type, PW_MUL, steps, step, NULL);
}

static Value *sizes_from(const Stencil *s, const Tensor *y, bool real, int least)
{
    Value *size = NULL;
    for (int i = 0; i < s->spatial; i++) {
        const StencilAxis *axis = &s->axes[i];
        const Index *o = index_axis(s->ir->pool, 2 + i, axis->out);
        const Index *start = window_start(axis, o), *end = window_end(axis, o);
        Extent edge = extent_plus(axis->in, 1);
        const Index *count = real ? index_sub(index_clamp(end, edge), index_clamp(start, edge))
                                  : index_sub(end, start);
        Value *along = ir_index(s->ir, count, y->rank, y->dims);
        /* In integers: a float's maximum is assembly on NVIDIA, which hides from the toolchain that
         * a thread's outputs share one divisor. */
        if (least > 0 && count->low < least)
            along = ir_integer_map(s->ir, PW_MAX, along, ir_integer(s->ir, least), NULL);
        size = size ? ir_map(s->ir, PW_MUL, size, along, NULL) : along;
    }
    return size;
}

Value *stencil_sizes(const Stencil *s, const Tensor *y, bool real)
{
    return sizes_from(s, y, real, 0);
}

Value *stencil_average(const Stencil *s, const Tensor *y, Value *sum)
{
    Ir *ir = s->ir;
    Value *size = sizes_from(s, y, s->options->mode == RESAMPLE_AVGPOOL_EXCLUDE_PADDING, 1);
    if (!type_is_float(ir_arithmetic(ir)))
        return ir_map(ir, PW_DIV, sum, size, NULL);
    return ir_map(ir, PW_MUL, sum, ir_map(ir, PW_RECIPROCAL, size, NULL, NULL), NULL);
}

Value *stencil_reduce(const Stencil *s, Reducer reducer, int field, Value *taps, Value *keys)
{
    uint64_t axes = ((UINT64_C(1) << s->spatial) - 1) << (2 + s->spatial);
    Reduce reduce = {.reducer = reducer, .field = field, .axes = axes, .window = true};
    Value *result = ir_reduce(s->ir, reduce, taps, keys);
    return ir_reshape(s->ir, result, 2 + s->spatial, s->dims);
}
