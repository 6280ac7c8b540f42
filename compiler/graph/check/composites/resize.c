/* Resizing, an axis at a time. Where a pixel comes from is worked out in integers, so that a tie
 * between two neighbours falls the same way on every chip. */
#include "graph/check/composites/composite.h"

#include <math.h>

/* Pixel o of the result lies at (slope * o + offset) / unit. The image grows by `to` / `from`. */
typedef struct {
    Extent slope, offset, unit, from, to;
} Mapping;

static Fraction fraction_of(const Node *node, OptionKey key, int axis, Fraction otherwise)
{
    const Option *option = node_option(node, key);
    return option ? option->fractions[axis] : otherwise;
}

static Coordinates coordinates_of(const Node *node)
{
    const Option *option = node_option(node, OPT_COORDINATES);
    return option ? (Coordinates)option->integer : COORDINATES_HALF_PIXEL;
}

static bool crops(const Node *node)
{
    return node_option(node, OPT_CROP_START) || node_option(node, OPT_CROP_END);
}

/* The first and last pixels lie at the crop's ends, and a single one in its middle. */
static void map_crop(const Node *node, int axis, Extent in, Extent out, Mapping *m)
{
    const Fraction start = fraction_of(node, OPT_CROP_START, axis, (Fraction){0, 1});
    const Fraction end = fraction_of(node, OPT_CROP_END, axis, (Fraction){1, 1});
    const int64_t first = start.numerator * end.denominator,
                  last = end.numerator * start.denominator;
    const Extent span = extent_plus(in, -1), steps = extent_plus(out, -1);
    m->slope = extent_scale(span, last - first);
    m->offset = extent_is(out, 1) ? extent_scale(span, first + last)
                                  : extent_scale(extent_mul(span, steps), first);
    m->unit =
        extent_scale(extent_is(out, 1) ? extent_of(2) : steps, start.denominator * end.denominator);
}

static Mapping mapping_of(const Node *node, int axis)
{
    const Extent in = node_tensor(node, ROLE_X)->dims[axis],
                 out = node_tensor(node, ROLE_Y)->dims[axis];
    const Fraction scale = fraction_of(node, OPT_SCALES, axis, (Fraction){0, 0});
    const Extent one = extent_of(1), common = extent_gcd(in, out);
    Mapping m = {.offset = extent_of(0),
                 .from = scale.numerator ? extent_of(scale.denominator) : extent_div(in, common),
                 .to = scale.numerator ? extent_of(scale.numerator) : extent_div(out, common)};
    m.slope = extent_scale(m.from, 2);
    m.unit = extent_scale(m.to, 2);
    const Coordinates coordinates = coordinates_of(node);
    if (crops(node)) {
        map_crop(node, axis, in, out, &m);
    } else if (coordinates == COORDINATES_ALIGN_CORNERS) {
        m.slope = extent_plus(in, -1);
        m.unit = extent_greatest(extent_plus(out, -1), one);
    } else if (coordinates == COORDINATES_HALF_PIXEL_SYMMETRIC) {
        m.offset = extent_sub(extent_mul(extent_plus(in, -1), m.to),
                              extent_mul(extent_plus(out, -1), m.from));
    } else if (coordinates != COORDINATES_ASYMMETRIC) {
        m.offset = extent_sub(m.from, m.to);
        if (coordinates == COORDINATES_PYTORCH_HALF_PIXEL)
            m.offset = extent_mul(m.offset, extent_least(extent_plus(out, -1), one));
    }
    return m;
}

static double magnitude_of(Extent e)
{
    const Bounds bounds = extent_bounds(e);
    return MAX(fabs((double)bounds.low), fabs((double)bounds.high));
}

static bool check_keys(Check *check, int rank)
{
    const Node *node = check->node;
    const int64_t mode = option_integer(check, OPT_INTERPOLATION, 0);
    const bool is_aligned = crops(node) || coordinates_of(node) == COORDINATES_ALIGN_CORNERS;
    const struct {
        OptionKey key;
        bool applies;
    } keys[] = {{OPT_SCALES, !is_aligned},
                {OPT_COORDINATES, !crops(node)},
                {OPT_CROP_START, true},
                {OPT_CROP_END, true},
                {OPT_NEAREST_MODE, mode == INTERPOLATE_NEAREST},
                {OPT_CUBIC_COEFFICIENT, mode == INTERPOLATE_CUBIC},
                {OPT_ANTIALIAS, mode != INTERPOLATE_NEAREST},
                {OPT_EXCLUDE_OUTSIDE, mode != INTERPOLATE_NEAREST}};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const Option *option = node_option(node, keys[i].key);
        if (option && !keys[i].applies)
            return option_error(check, keys[i].key,
                                "\"%s\" would have no effect beside the other keys",
                                option_info[keys[i].key].key);
        if (option && option_info[keys[i].key].kind == VALUE_FRACTIONS && option->count != rank)
            return option_error(check, keys[i].key,
                                "found %d entries; need one for each of x's %d dims", option->count,
                                rank);
    }
    return !tensor_in(check, ROLE_VALUE) || crops(node) ||
           role_error(check, ROLE_VALUE, "it is only for a node that crops");
}

bool rule_resize(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X), *y = tensor_in(check, ROLE_Y);
    const Option *dims = y->dims ? node_option(check->node, OPT_DIM) : need_option(check, OPT_DIM);
    if ((!dims && !y->dims) || !need_option(check, OPT_INTERPOLATION) ||
        !need_rank(check, ROLE_X, 1, MAX_RANK - 1) || !check_keys(check, x->rank))
        return false;
    if (dims && dims->count != x->rank)
        return option_error(check, OPT_DIM, "found %d sizes; need %d", dims->count, x->rank);
    Shape shape = shape_of(x);
    for (int i = 0; i < x->rank && (dims || i < y->rank); i++)
        shape.dims[i] = !dims                             ? y->dims[i]
                        : extent_is(dims->extents[i], -1) ? x->dims[i]
                                                          : dims->extents[i];
    if (!need_shape(check, ROLE_Y, shape, x))
        return false;
    for (int i = 0; i < x->rank; i++) {
        const bool stays = extent_equal(x->dims[i], y->dims[i]);
        if (!stays && (!x->dims[i].min || extent_bounds(y->dims[i]).low < 1))
            return role_error(check, ROLE_Y, "a resized dim needs a least size of 1, in x too");
        if (crops(check->node) && y->dims[i].min <= 1 && !stays &&
            !need_fixed(check, ROLE_Y, i, "a crop that may have one pixel"))
            return false;
        const Mapping m = mapping_of(check->node, i);
        if (magnitude_of(m.slope) * (double)y->dims[i].max + magnitude_of(m.offset) +
                magnitude_of(m.unit) >
            0x1p60)
            return role_error(check, ROLE_Y,
                              "the positions along dim %d overflow; use simpler fractions", i);
    }
    return true;
}

/* For each pixel of the result: the pixel at or before its position, and the rest in units. */
typedef struct {
    Tensor *scaled, *whole, *rest;
} Positions;

static Positions positions_of(const Expansion *e, const Mapping *m, Extent count)
{
    Tensor *unit = step_size(e, m->unit);
    Tensor *scaled = step(e, PW_MUL, step_positions(e, count, 0), step_size(e, m->slope), TYPE_I64);
    Positions p = {.scaled = step(e, PW_ADD, scaled, step_size(e, m->offset), TYPE_I64)};
    Tensor *is_rounded_up = step_by(e, PW_CMP_LT, step(e, PW_MOD, p.scaled, unit, TYPE_I64), 0);
    p.whole = step(e, PW_SUB, step(e, PW_DIV, p.scaled, unit, TYPE_I64), is_rounded_up, TYPE_I64);
    p.rest = step(e, PW_SUB, p.scaled, step(e, PW_MUL, p.whole, unit, TYPE_I64), TYPE_I64);
    return p;
}

static NearestMode rounding_of(const Expansion *e)
{
    return (NearestMode)expansion_integer(e, OPT_NEAREST_MODE, NEAREST_PREFER_FLOOR);
}

static Tensor *nearest(const Expansion *e, Tensor *x, int axis, const Mapping *m,
                       const Positions *p)
{
    const NearestMode rounding = rounding_of(e);
    Tensor *place = p->whole;
    if (rounding != NEAREST_FLOOR) {
        Tensor *goes_up =
            step(e, rounding == NEAREST_PREFER_CEIL ? PW_CMP_GE : PW_CMP_GT,
                 step_by(e, PW_MUL, p->rest, 2),
                 step_size(e, rounding == NEAREST_CEIL ? extent_of(0) : m->unit), TYPE_BOOL);
        place = step(e, PW_ADD, place, goes_up, TYPE_I64);
    }
    return step_gather(e, x, axis,
                       step_clamp(e, place, step_size(e, extent_plus(e->x->dims[axis], -1))));
}

static Tensor *filtered(const Expansion *e, Tensor *x, int axis, const Mapping *m,
                        const Positions *p)
{
    const Interpolation mode = (Interpolation)expansion_integer(e, OPT_INTERPOLATION, 0);
    const bool widens =
        expansion_integer(e, OPT_ANTIALIAS, false) && !extent_at_most(m->from, m->to);
    const Extent from = widens ? extent_greatest(m->from, m->to) : m->to;
    const Extent radius =
        extent_ceil_div(extent_scale(from, mode == INTERPOLATE_CUBIC ? 2 : 1), m->to);
    Taps taps = {.shape = SHAPE(extent_scale(radius, 2), e->y->dims[axis])};
    Tensor *offset = step(e, PW_SUB, step_positions(e, taps.shape.dims[0], 1),
                          step_size(e, extent_plus(radius, -1)), TYPE_I64);
    Tensor *place = step(e, PW_ADD, p->whole, offset, TYPE_I64);
    taps.places = step_clamp(e, place, step_size(e, extent_plus(e->x->dims[axis], -1)));

    Tensor *fraction = step(e, PW_DIV, step(e, PW_IDENTITY, p->rest, NULL, e->real),
                            step_real_size(e, m->unit), e->real);
    Tensor *distance =
        step(e, PW_SUB, step(e, PW_IDENTITY, offset, NULL, e->real), fraction, e->real);
    if (widens)
        distance = step(e, PW_MUL, distance,
                        step(e, PW_DIV, step_real_size(e, m->to), step_real_size(e, from), e->real),
                        e->real);
    taps.weights = step_filter(e, mode, distance);
    const bool excludes = expansion_integer(e, OPT_EXCLUDE_OUTSIDE, false);
    if (excludes)
        taps.weights =
            step_where(e, step(e, PW_CMP_EQ, place, taps.places, TYPE_BOOL), taps.weights);
    if (excludes || widens)
        taps.weights =
            step(e, PW_DIV, taps.weights,
                 step_reduce(e, REDUCE_ADD, taps.weights, 1, step_result(e, e->real)), e->real);
    return step_blend(e, x, axis, taps, REDUCE_ADD);
}

/* Whether each pixel is repeated `to` times, which needs no indices. */
static bool only_repeats(const Expansion *e, int axis, const Mapping *m)
{
    const bool is_centred = extent_equal(m->offset, extent_sub(m->from, m->to));
    return extent_is(m->from, 1) && extent_is(m->slope, 2) &&
           extent_equal(m->unit, extent_scale(m->to, 2)) &&
           extent_equal(extent_mul(e->x->dims[axis], m->to), e->y->dims[axis]) &&
           (rounding_of(e) == NEAREST_FLOOR ? extent_is(m->offset, 0)
                                            : rounding_of(e) != NEAREST_CEIL && is_centred);
}

static Tensor *repeated(const Expansion *e, Tensor *x, int axis, Extent times)
{
    Shape apart = {.rank = x->rank + 1}, joined = shape_of(x);
    for (int i = 0; i < apart.rank; i++)
        apart.dims[i] = i == axis + 1 ? extent_of(1) : x->dims[i - (i > axis)];
    x = step_reshape(e, x, apart);
    apart.dims[axis + 1] = times;
    joined.dims[axis] = e->y->dims[axis];
    return step_reshape(e, step_broadcast(e, x, x->type, apart), joined);
}

/* Whether the pixels that a crop takes along this axis lie in the image. */
static Tensor *is_inside(const Expansion *e, int axis, const Mapping *m, const Positions *p)
{
    Tensor *last = step_size(e, extent_mul(extent_plus(e->x->dims[axis], -1), m->unit));
    Tensor *inside = step(e, PW_CMP_EQ, p->scaled, step_clamp(e, p->scaled, last), TYPE_BOOL);
    return step_reshape(e, inside, shape_reduced(shape_of(e->y), ~(1U << axis)));
}

void expand_resize(const Expansion *e)
{
    const bool picks = expansion_integer(e, OPT_INTERPOLATION, 0) == INTERPOLATE_NEAREST;
    Tensor *x = e->x, *inside = NULL;
    for (int axis = x->rank - 1; axis >= 0 && x->state == CHECKED; axis--) {
        const Mapping m = mapping_of(e->node, axis);
        const bool has_unit_steps = extent_equal(m.slope, m.unit) || e->y->dims[axis].max == 1 ||
                                    coordinates_of(e->node) == COORDINATES_ALIGN_CORNERS;
        if (extent_equal(e->x->dims[axis], e->y->dims[axis]) && has_unit_steps &&
            extent_is(m.offset, 0))
            continue;
        if (picks && only_repeats(e, axis, &m)) {
            x = repeated(e, x, axis, m.to);
            continue;
        }
        const Positions p = positions_of(e, &m, e->y->dims[axis]);
        x = (picks ? nearest : filtered)(e, x, axis, &m, &p);
        if (crops(e->node)) {
            Tensor *own = is_inside(e, axis, &m, &p);
            inside = inside ? step(e, PW_LOGICAL_AND, inside, own, TYPE_BOOL) : own;
        }
    }
    if (inside)
        step_select(e, inside, x, step_operand(e, ROLE_VALUE, 0), e->y);
    else
        step_into(e, PW_IDENTITY, x, NULL, e->y);
}
