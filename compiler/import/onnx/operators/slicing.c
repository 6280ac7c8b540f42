/* Operators that cut, join and pad along axes. */
#include "import/onnx/operators/operators.h"

static void concatenate(Call *c)
{
    require(c, attribute(c, "axis"), "need the attribute \"axis\"");
    for (int i = 0; i < c->input_count; i++)
        input(c, i);
    set_output(c, 0,
               op_concat(c, c->inputs, c->input_count, attribute_axis(c, 0, input(c, 0)->rank)));
}

static void split(Call *c)
{
    Value *x = input(c, 0), *sizes = attribute_or_input(c, "split", 13, 1);
    const int axis = attribute_axis(c, 0, x->rank), count = c->output_count;
    require(c, count && attribute_integer(c, "num_outputs", count) == count,
            "num_outputs must be the number of outputs");
    sizes = sizes && !value_is_empty(sizes) ? sizes : NULL;
    if (sizes && !sizes->places)
        need_known(c, sizes, "the split");
    require(c, !sizes || extent_is(value_count(sizes), count), "need a size for each output");
    const Extent whole = x->dims[axis], usual = extent_ceil_div(whole, extent_of(count));
    Extent start = extent_of(0);
    for (int i = 0; i < count; i++) {
        const Extent size =
            sizes ? size_at(c, sizes, i) : extent_least(usual, extent_sub(whole, start));
        set_output(c, i, op_slice(c, x, axis, start, size));
        start = extent_add(start, size);
    }
    require(c, extent_equal(start, whole), "the parts do not add up to dim %d of %s", axis,
            shown_dims(c, x));
}

/* A start or an end as a position from `least` to size + `slack`. */
static Extent position_in(const Call *c, Extent index, Extent size, int least, int slack)
{
    if (extent_is_fixed(index))
        index = extent_of(CLAMP(index.factor, -size.max - 2, size.max + 2));
    const Bounds bounds = extent_bounds(index);
    require(c, bounds.low >= 0 || bounds.high < 0,
            "a start or an end is %s, whose sign depends on the symbols; narrow their ranges",
            size_text(&c->importer->check, index));
    if (bounds.high < 0)
        index = extent_add(index, size);
    return extent_least(extent_greatest(index, extent_of(least)), extent_plus(size, slack));
}

static Value *slice_axis(const Call *c, Value *x, int axis, Extent start, Extent end, int64_t step)
{
    const Extent size = x->dims[axis];
    require(c, step, "a step is 0");
    step = CLAMP(step, -size.max - 1, size.max + 1);
    start = position_in(c, start, size, 0, step > 0 ? 0 : -1);
    end = step > 0 ? position_in(c, end, size, 0, 0) : position_in(c, end, size, -1, -1);
    const Extent span = step > 0 ? extent_sub(end, start) : extent_sub(start, end);
    const Extent count =
        extent_ceil_div(extent_greatest(span, extent_of(0)), extent_of(step > 0 ? step : -step));
    return op_stride(c, x, axis, start, count, step);
}

static void slice(Call *c)
{
    Value *x = input(c, 0);
    const Shape starts = need_shape_of(c, attribute_or_input(c, "starts", 10, 1), "the starts");
    const Shape ends = need_shape_of(c, attribute_or_input(c, "ends", 10, 2), "the ends");
    const Integers axes = need_integers(c, attribute_or_input(c, "axes", 10, 3), "the axes");
    const Integers steps = need_integers(c, optional_input(c, 4), "the steps");
    require(c,
            ends.rank == starts.rank && (!axes.count || axes.count == starts.rank) &&
                (!steps.count || steps.count == starts.rank),
            "the starts, ends, axes and steps need one length");
    axes_within(c, axes, x->rank);
    for (int i = 0; i < starts.rank; i++)
        x = slice_axis(c, x, axis_within(c, axes.count ? axes.at[i] : i, x->rank), starts.dims[i],
                       ends.dims[i], steps.count ? steps.at[i] : 1);
    set_output(c, 0, x);
}

enum { PAD_CONSTANT, PAD_REFLECT, PAD_NEAREST, PAD_WRAP };

/* Python's remainder, for `x` of at least -`reach`. */
static Value *periodic(const Call *c, Value *x, Extent period, Extent reach)
{
    Value *raised = op_add(c, x, size_scalar(c, extent_mul(period, extent_of(MAX(reach.max, 0)))));
    return op_map(c, PW_MOD, raised, size_scalar(c, period));
}

static Value *pad_from_itself(const Call *c, Value *x, int axis, const Extent *sides, int mode)
{
    const Extent zero = extent_of(0), before = extent_greatest(sides[0], zero);
    const Extent after = extent_greatest(sides[1], zero);
    x = op_pad(c, x, axis, extent_least(sides[0], zero), extent_least(sides[1], zero),
               known_number(c, x->type, 0));
    if (extent_is(before, 0) && extent_is(after, 0))
        return x;
    const Extent size = x->dims[axis], last = extent_plus(size, -1);
    Value *place = op_sub(c, op_positions(c, extent_add(size, extent_add(before, after)), 0),
                          size_scalar(c, before));
    if (mode == PAD_WRAP) {
        place = periodic(c, place, size, before);
    } else if (mode == PAD_REFLECT) {
        const Extent period = extent_greatest(extent_scale(last, 2), ONE);
        place = periodic(c, place, period, before);
        place = op_map(c, PW_MIN, place, op_sub(c, size_scalar(c, period), place));
    } else {
        place = op_clamp(c, place, known_integer(c, 0), size_scalar(c, last));
    }
    return op_gather(c, x, axis, place);
}

static void pad(Call *c)
{
    Value *x = input(c, 0), *pads = attribute_or_input(c, "pads", 11, 1);
    Value *fill = attribute_or_input(c, "value", 11, 2);
    const Integers axes = need_integers(c, optional_input(c, 3), "the axes");
    const int mode = attribute_choice(c, "mode", "constant reflect edge wrap");
    const int count = optional_input(c, 3) ? axes.count : x->rank;
    if (!pads || !pads->places)
        need_known(c, pads, "the padding");
    require(c, extent_is(value_count(pads), 2 * (int64_t)count), "need %d pads", 2 * count);
    axes_within(c, axes, x->rank);
    fill = fill && !value_is_empty(fill) ? fill : known_number(c, x->type, 0);
    for (int i = 0; i < count; i++) {
        const int axis = axes.count ? axis_within(c, axes.at[i], x->rank) : i;
        const Extent sides[] = {size_at(c, pads, i), size_at(c, pads, count + i)};
        for (int side = 0; side < 2; side++)
            require(c, sides[side].max <= INT32_MAX && sides[side].max >= -INT32_MAX,
                    "a pad is too large");
        x = mode == PAD_CONSTANT ? op_pad(c, x, axis, sides[0], sides[1], fill)
                                 : pad_from_itself(c, x, axis, sides, mode);
    }
    set_output(c, 0, x);
}

static void center_crop_pad(Call *c)
{
    Value *x = input(c, 0);
    const Shape sizes =
        value_shape(value_new(c, x->type, need_shape_of(c, input(c, 1), "the shape")));
    const Integers axes = attribute_integers(c, "axes");
    require(c, sizes.rank == (axes.count ? axes.count : x->rank), "need a size for each axis");
    for (int i = 0; i < sizes.rank; i++) {
        const int axis = axes.count ? axis_within(c, axes.at[i], x->rank) : i;
        const Extent kept = extent_least(sizes.dims[i], x->dims[axis]), two = extent_of(2);
        const Extent added = extent_sub(sizes.dims[i], kept), before = extent_floor_div(added, two);
        x = op_slice(c, x, axis, extent_floor_div(extent_sub(x->dims[axis], kept), two), kept);
        x = op_pad(c, x, axis, before, extent_sub(added, before), known_number(c, x->type, 0));
    }
    set_output(c, 0, x);
}

const Operator slicing_operators[] = {
    {"Concat", concatenate, 1, MANY, "axis", 0, ""},
    {"Split", split, 1, 2, "axis num_outputs split", 0, "Known sizes"},
    {"Slice", slice, 1, 5, "axes ends starts", 0, "Known starts, ends, axes and steps"},
    {"Pad", pad, 1, 4, "mode pads value", 0, "Known pads and axes"},
    {"CenterCropPad", center_crop_pad, 2, 2, "axes", 0, "Known shape"},
    {0}};
