/* What resizing and sampling share: filters, and weighted sums of gathered taps. */
#include "graph/check/composites/composite.h"

/* Up to this many taps are added by maps, which fuse with their neighbours. */
enum { FEW_TAPS = 4 };

Tensor *step_blend(const Expansion *e, Tensor *x, int axis, Taps taps, ReductionMode mode)
{
    if (x->state != CHECKED)
        return x;
    const Extent count = taps.shape.dims[0];
    Shape spread = taps.shape, result = {0};
    for (int i = 0; i < x->rank; i++) {
        if (i > axis)
            spread.dims[spread.rank++] = extent_of(1);
        if (i != axis)
            result.dims[result.rank++] = x->dims[i];
        for (int j = 1; i == axis && j < taps.shape.rank; j++)
            result.dims[result.rank++] = taps.shape.dims[j];
    }
    const DataType index = x->dims[axis].max > INT32_MAX ? TYPE_I64 : TYPE_I32;
    Tensor *values = step_gather(e, x, axis, step_broadcast(e, taps.places, index, taps.shape));
    Tensor *weights = step_reshape(e, step_broadcast(e, taps.weights, e->real, taps.shape), spread);
    /* A tap of no weight is left out, or an infinity beside the sample would make it NaN. */
    Tensor *terms = step_where(e, weights, step(e, PW_MUL, values, weights, e->real)),
           *total = NULL;
    if (!extent_is_fixed(count) || count.factor > FEW_TAPS)
        return step_reshape(e, step_reduce(e, mode, terms, 1U << axis, step_result(e, e->real)),
                            result);
    for (int64_t i = 0; i < count.factor; i++) {
        Tensor *term = step_slice(e, terms, axis, extent_of(i), extent_of(i + 1));
        total = total ? step(e, mode == REDUCE_MAX ? PW_MAX : PW_ADD, total, term, e->real) : term;
    }
    return step_reshape(e, total, result);
}

/* Keys's cubic, factored so that it is exactly 0 at distances of 1 and 2. */
Tensor *step_filter(const Expansion *e, Interpolation mode, Tensor *distance)
{
    Tensor *d = step(e, PW_ABS, distance, NULL, e->real), *past_one = step_by(e, PW_SUB, d, 1);
    if (mode == INTERPOLATE_LINEAR)
        return step_by(e, PW_MAX, step(e, PW_SUB, step_number(e, 1), d, e->real), 0);
    const double a = expansion_real(e, OPT_CUBIC_COEFFICIENT, -0.75);
    Tensor *near = step(e, PW_MUL, step_by(e, PW_SUB, step_by(e, PW_MUL, d, a + 2), 1), d, e->real);
    Tensor *to_two = step_by(e, PW_MIN, step_by(e, PW_SUB, d, 2), 0);
    Tensor *far = step_by(e, PW_MUL, step(e, PW_MUL, to_two, to_two, e->real), a);
    Tensor *factor = step_select(e, step_by(e, PW_CMP_LT, d, 1), step_by(e, PW_SUB, near, 1), far,
                                 step_result(e, e->real));
    return step(e, PW_MUL, factor, past_one, e->real);
}

Tensor *step_pixel_rows(const Expansion *e)
{
    const Tensor *x = e->x;
    const Extent pixels = extent_mul(x->dims[0], extent_product(x->dims + 2, x->rank - 2));
    return step_reshape(e, step_move_axis(e, e->x, 1, x->rank - 1), SHAPE(pixels, x->dims[1]));
}

Tensor *step_next_axis(const Expansion *e, Tensor *places, Extent size, Tensor *pixel)
{
    return step(e, PW_ADD, step(e, PW_MUL, places, step_size(e, size), TYPE_I64),
                step(e, PW_IDENTITY, pixel, NULL, TYPE_I64), TYPE_I64);
}
