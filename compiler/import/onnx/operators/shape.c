/* Operators that read a shape, or give the same elements another. */
#include "import/onnx/operators/operators.h"

static void identity(Call *c)
{
    set_output(c, 0, c->inputs[0] ? c->inputs[0] : value_none(c));
}

static int clamped_axis(const Call *c, const char *name, int otherwise, int rank)
{
    const int64_t axis = attribute_integer(c, name, otherwise);
    return (int)CLAMP(axis < 0 ? axis + rank : axis, 0, rank);
}

static void shape(Call *c)
{
    const Value *x = input(c, 0);
    const Shape dims = value_dims(x, clamped_axis(c, "start", 0, x->rank),
                                  clamped_axis(c, "end", x->rank, x->rank));
    set_output(c, 0, sizes_value(c, dims.dims, SHAPE(extent_of(dims.rank))));
}

static void size(Call *c)
{
    set_output(c, 0, size_scalar(c, value_count(input(c, 0))));
}

static void reshape(Call *c)
{
    Value *x = input(c, 0);
    Shape dims = need_shape_of(c, input(c, 1), "the shape");
    int open = -1;
    for (int i = 0; i < dims.rank; i++) {
        if (extent_is(dims.dims[i], 0) && !attribute_integer(c, "allowzero", 0)) {
            require(c, i < x->rank, "size %d is 0, which copies a dim that %s lacks", i,
                    shown_dims(c, x));
            dims.dims[i] = x->dims[i];
        } else if (extent_is(dims.dims[i], -1) && open < 0) {
            dims.dims[open = i] = ONE;
        }
    }
    if (open >= 0)
        dims.dims[open] =
            exact_quotient(c, value_count(x), value_count(value_new(c, x->type, dims)),
                           "cannot work out the size that is -1");
    set_output(c, 0, op_reshape(c, x, dims));
}

static void flatten(Call *c)
{
    Value *x = input(c, 0);
    const int axis =
        attribute_integer(c, "axis", 1) == x->rank ? x->rank : attribute_axis(c, 1, x->rank);
    set_output(c, 0, op_flatten(c, op_flatten(c, x, axis, x->rank), 0, axis));
}

static void squeeze(Call *c)
{
    Value *x = input(c, 0);
    const Integers list = need_integers(c, attribute_or_input(c, "axes", 13, 1), "the axes");
    Axes axes = axes_within(c, list, x->rank);
    for (int i = 0; !list.count && i < x->rank; i++) {
        require(c, extent_is_fixed(x->dims[i]) || x->dims[i].min > 1,
                "without axes, the rank of the result depends on whether dim %d of %s is 1", i,
                shown_dims(c, x));
        axes |= (Axes)extent_is(x->dims[i], 1) << i;
    }
    set_output(c, 0, op_squeeze(c, x, axes));
}

static void unsqueeze(Call *c)
{
    Value *x = input(c, 0);
    const Integers list = need_integers(c, attribute_or_input(c, "axes", 13, 1), "the axes");
    Shape dims = {.rank = x->rank + list.count};
    require(c, dims.rank <= MAX_RANK, "the result would have over %d dims", MAX_RANK);
    const Axes axes = axes_within(c, list, dims.rank);
    for (int i = 0, next = 0; i < dims.rank; i++)
        dims.dims[i] = axes >> i & 1 ? ONE : x->dims[next++];
    set_output(c, 0, op_reshape(c, x, dims));
}

static void transpose(Call *c)
{
    Value *x = input(c, 0);
    const Integers given = attribute_integers(c, "perm");
    require(c, !given.count || given.count == x->rank, "perm has %d entries, and the input is %s",
            given.count, shown_dims(c, x));
    axes_within(c, given, x->rank);
    int permutation[MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        permutation[i] = given.count ? axis_within(c, given.at[i], x->rank) : x->rank - 1 - i;
    set_output(c, 0, op_transpose(c, x, permutation));
}

static void expand(Call *c)
{
    set_output(c, 0, op_expand(c, input(c, 0), need_shape_of(c, input(c, 1), "the shape")));
}

static void tile(Call *c)
{
    Value *x = input(c, 0);
    const Shape repeats = need_shape_of(c, input(c, 1), "the repeats");
    require(c, repeats.rank == x->rank, "need a repeat for each dim of %s", shown_dims(c, x));
    for (int i = 0; i < repeats.rank; i++) {
        if (extent_is(repeats.dims[i], 1))
            continue;
        x = op_unsqueeze(c, x, i);
        Shape dims = value_shape(x);
        dims.dims[i] = repeats.dims[i];
        x = op_flatten(c, op_expand(c, x, dims), i, i + 2);
    }
    set_output(c, 0, x);
}

static void depth_to_space(Call *c)
{
    static const int by_depth[] = {0, 3, 4, 1, 5, 2}, by_column[] = {0, 1, 4, 2, 5, 3};
    Value *x = input_of_rank(c, 0, 4, 4);
    const Extent b = extent_of(attribute_count(c, "blocksize", 0));
    const Extent depth = exact_quotient(c, x->dims[1], extent_mul(b, b), "the channels");
    const bool columns = attribute_choice(c, "mode", "DCR CRD");
    x = op_regroup(c, x, 1, 2, columns ? SHAPE(depth, b, b) : SHAPE(b, b, depth));
    x = op_transpose(c, x, columns ? by_column : by_depth);
    set_output(c, 0, op_flatten(c, op_flatten(c, x, 4, 6), 2, 4));
}

static void space_to_depth(Call *c)
{
    static const int order[] = {0, 3, 5, 1, 2, 4};
    Value *x = input_of_rank(c, 0, 4, 4);
    const Extent b = extent_of(attribute_count(c, "blocksize", 0));
    x = op_regroup(c, x, 2, 4,
                   SHAPE(exact_quotient(c, x->dims[2], b, "the height"), b,
                         exact_quotient(c, x->dims[3], b, "the width"), b));
    set_output(c, 0, op_flatten(c, op_transpose(c, x, order), 1, 4));
}

const Operator shape_operators[] = {{"Identity", identity, 1, 1, "", 0, ""},
                                    {"Shape", shape, 1, 1, "end start", 0, ""},
                                    {"Size", size, 1, 1, "", 0, ""},
                                    {"Reshape", reshape, 2, 2, "allowzero", 0, "Known shape"},
                                    {"Flatten", flatten, 1, 1, "axis", 0, ""},
                                    {"Squeeze", squeeze, 1, 2, "axes", 0, "Known axes"},
                                    {"Unsqueeze", unsqueeze, 1, 2, "axes", 0, "Known axes"},
                                    {"Transpose", transpose, 1, 1, "perm", 0, ""},
                                    {"Expand", expand, 2, 2, "", 0, "Known shape"},
                                    {"Tile", tile, 2, 2, "", 0, "Known repeats"},
                                    {"DepthToSpace", depth_to_space, 1, 1, "blocksize mode", 0, ""},
                                    {"SpaceToDepth", space_to_depth, 1, 1, "blocksize", 0, ""},
                                    {0}};
