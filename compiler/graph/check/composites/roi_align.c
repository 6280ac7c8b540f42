/* ROI align: each box is cut into bins, and a bin joins evenly spaced bilinear samples. */
#include "graph/check/composites/composite.h"

bool rule_roi_align(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X), *boxes = tensor_in(check, ROLE_BOXES);
    const Option *size = need_option(check, OPT_OUTPUT_SIZE);
    if (!size || !need_spatial_count(check, OPT_OUTPUT_SIZE, 2) ||
        !need_rank(check, ROLE_X, 4, 4) ||
        !need_shape(check, ROLE_BOXES, SHAPE(boxes->dims[0], extent_of(4)), NULL) ||
        !need_shape(check, ROLE_INDICES, SHAPE(boxes->dims[0]), NULL))
        return false;
    if (!x->dims[2].min || !x->dims[3].min)
        return role_error(check, ROLE_X, "an image cannot be empty, so it needs least sizes of 1");
    if (option_integer(check, OPT_ROI_MODE, REDUCE_AVG) == REDUCE_MAX &&
        !option_integer(check, OPT_SAMPLING_RATIO, 0))
        return option_error(check, OPT_ROI_MODE, "max needs a \"sampling_ratio\" above 0");
    return need_shape(check, ROLE_Y,
                      SHAPE(boxes->dims[0], x->dims[1], extent_of(size->integers[0]),
                            extent_of(size->integers[size->is_list])),
                      x);
}

/* Along one axis, in pixels: where each bin starts, as [boxes, bins, 1], and its size. */
typedef struct {
    Tensor *start, *size;
} Bins;

static Bins bins_along(const Expansion *e, int axis)
{
    const bool aligned = expansion_integer(e, OPT_ALIGNED, false);
    const Extent one = extent_of(1);
    Tensor *ends[2];
    for (int i = 0; i < 2; i++) {
        const int column = 2 * i + (axis == 2);
        ends[i] = step_slice(e, node_tensor(e->node, ROLE_BOXES), 1, extent_of(column),
                             extent_of(column + 1));
        ends[i] = step(e, PW_MUL, step_reshape(e, ends[i], SHAPE(e->y->dims[0], one, one)),
                       step_number(e, expansion_real(e, OPT_SPATIAL_SCALE, 1)), e->real);
        ends[i] = step_by(e, PW_SUB, ends[i], aligned ? 0.5 : 0);
    }
    Tensor *length = step(e, PW_SUB, ends[1], ends[0], e->real);
    Tensor *size = step_by(e, PW_DIV, aligned ? length : step_by(e, PW_MAX, length, 1),
                           (double)e->y->dims[axis].max);
    Tensor *bin = step(e, PW_IDENTITY, step_positions(e, e->y->dims[axis], 1), NULL, e->real);
    return (Bins){step(e, PW_ADD, ends[0], step(e, PW_MUL, bin, size, e->real), e->real), size};
}

/* Where sample `number` of `count` lies, moved into the image. `*counts` is whether it was within a
 * pixel of that. */
static Tensor *sample_at(const Expansion *e, int axis, Bins bins, Tensor *number, Tensor *count,
                         Tensor **counts)
{
    Tensor *into =
        step(e, PW_DIV, step(e, PW_MUL, step_by(e, PW_ADD, number, 0.5), bins.size, e->real), count,
             e->real);
    Tensor *position = step(e, PW_ADD, bins.start, into, e->real);
    *counts = step(e, PW_LOGICAL_AND, step_by(e, PW_CMP_GE, position, -1),
                   step(e, PW_CMP_LE, position, step_real_size(e, e->x->dims[axis]), TYPE_BOOL),
                   TYPE_BOOL);
    return step_clamp(e, position, step_real_size(e, extent_plus(e->x->dims[axis], -1)));
}

/* Each sample takes two taps along each axis. */
static Tensor *by_taps(const Expansion *e, int64_t ratio)
{
    const bool averages = expansion_integer(e, OPT_ROI_MODE, REDUCE_AVG) == REDUCE_AVG;
    const Extent one = extent_of(1), boxes = e->y->dims[0], count = extent_of(4 * ratio * ratio);
    Taps taps = {SHAPE(count, boxes, e->y->dims[2], e->y->dims[3]),
                 step_reshape(e, node_tensor(e->node, ROLE_INDICES), SHAPE(boxes, one, one)),
                 step_number(e, averages ? 1.0 / (double)(ratio * ratio) : 1)};
    Tensor *digits = step_positions(e, count, 3);
    for (int axis = 2; axis < 4; axis++) {
        Bins bins = bins_along(e, axis);
        if (axis == 3)
            bins.start = step_move_axis(e, bins.start, 1, 2);
        Tensor *side = step(e, PW_IDENTITY, step_by(e, PW_MOD, digits, 2), NULL, e->real), *counts;
        Tensor *number = step_by(e, PW_MOD, step_by(e, PW_DIV, digits, 2), (double)ratio);
        Tensor *position = sample_at(e, axis, bins, step(e, PW_IDENTITY, number, NULL, e->real),
                                     step_number(e, (double)ratio), &counts);
        Tensor *pixel = step(e, PW_ADD, step(e, PW_FLOOR, position, NULL, e->real), side, e->real);
        Tensor *weight =
            step_filter(e, INTERPOLATE_LINEAR, step(e, PW_SUB, pixel, position, e->real));
        taps.weights = step(e, PW_MUL, step_where(e, counts, weight), taps.weights, e->real);
        pixel = step_clamp(e, pixel, step_real_size(e, extent_plus(e->x->dims[axis], -1)));
        taps.places = step_next_axis(e, taps.places, e->x->dims[axis], pixel);
        digits = step_by(e, PW_DIV, digits, 2 * (double)ratio);
    }
    return step_move_axis(
        e, step_blend(e, step_pixel_rows(e), 0, taps, averages ? REDUCE_ADD : REDUCE_MAX), 3, 1);
}

/* [boxes, bins, pixels]: each pixel's share of a bin's mean, with a sample for each pixel that the
 * bin spans. Samples are then over half a pixel apart, so only a few reach any one pixel. */
static Tensor *shares_along(const Expansion *e, int axis)
{
    enum { CANDIDATES = 6 };
    const Bins bins = bins_along(e, axis);
    Tensor *count = step(e, PW_CEIL, bins.size, NULL, e->real), *counts;
    Tensor *pixel = step(e, PW_IDENTITY, step_positions(e, e->x->dims[axis], 0), NULL, e->real);
    Tensor *ahead = step(e, PW_SUB, step_by(e, PW_SUB, pixel, 1), bins.start, e->real);
    Tensor *first = step(e, PW_DIV, step(e, PW_MUL, ahead, count, e->real), bins.size, e->real);
    first = step_by(e, PW_MAX, step(e, PW_FLOOR, step_by(e, PW_SUB, first, 0.5), NULL, e->real), 0);
    Tensor *number = step(
        e, PW_ADD, first,
        step(e, PW_IDENTITY, step_positions(e, extent_of(CANDIDATES), 3), NULL, e->real), e->real);
    Tensor *position = sample_at(e, axis, bins, number, count, &counts);
    counts =
        step(e, PW_LOGICAL_AND, counts, step(e, PW_CMP_LT, number, count, TYPE_BOOL), TYPE_BOOL);
    Tensor *weight = step_filter(e, INTERPOLATE_LINEAR, step(e, PW_SUB, pixel, position, e->real));
    weight = step_where(e, counts, step(e, PW_DIV, weight, count, e->real));
    return step_reshape(e, step_reduce(e, REDUCE_ADD, weight, 1, step_result(e, e->real)),
                        SHAPE(e->y->dims[0], e->y->dims[axis], e->x->dims[axis]));
}

/* The number of samples depends on the box, so each axis is a product with the whole image. */
static Tensor *by_products(const Expansion *e)
{
    const Extent *in = e->x->dims, *out = e->y->dims, one = extent_of(1);
    Tensor *images = step_positions(e, in[0], 0);
    Tensor *own = step_gather(
        e, images, 0,
        step_reshape(e, node_tensor(e->node, ROLE_INDICES), SHAPE(out[0], one, one, one)));
    Tensor *rows =
        step_where(e, step(e, PW_CMP_EQ, own, step_positions(e, in[0], 1), TYPE_BOOL),
                   step_reshape(e, shares_along(e, 2), SHAPE(out[0], out[2], one, in[2])));
    const Extent all_rows = extent_mul(in[0], in[2]);
    Tensor *y = step_matmul(
        e, step_reshape(e, rows, SHAPE(extent_mul(out[0], out[2]), all_rows)),
        step_reshape(e, step_move_axis(e, e->x, 1, 2), SHAPE(all_rows, extent_mul(in[1], in[3]))));
    y = step_matmul(e, step_reshape(e, y, SHAPE(out[0], extent_mul(out[2], in[1]), in[3])),
                    step_move_axis(e, shares_along(e, 3), 1, 2));
    return step_move_axis(e, step_reshape(e, y, SHAPE(out[0], out[2], in[1], out[3])), 2, 1);
}

void expand_roi_align(const Expansion *e)
{
    const int64_t ratio = expansion_integer(e, OPT_SAMPLING_RATIO, 0);
    step_into(e, PW_IDENTITY, ratio ? by_taps(e, ratio) : by_products(e), NULL, e->y);
}
