/* Operators that make a tensor from attributes and sizes. */
#include "import/onnx/operators/operators.h"

static void constant(Call *c)
{
    require(c, c->attribute_count == 1 && c->attributes[0], "need one attribute");
    const char *key = c->node->attribute[0]->name;
    if (!strcmp(key, "value"))
        set_output(c, 0, read_tensor_proto(c, c->attributes[0]->t));
    else if (!strcmp(key, "sparse_value"))
        set_output(c, 0, read_sparse_tensor(c, c->attributes[0]->sparse_tensor));
    else
        set_output(c, 0, attribute_or_input(c, key, NEWEST_OPSET + 1, 0));
}

static void constant_of_shape(Call *c)
{
    const Onnx__AttributeProto *given = attribute(c, "value");
    Value *value = given ? read_tensor_proto(c, given->t) : known_number(c, TYPE_F32, 0);
    set_output(
        c, 0,
        op_expand(c, op_reshape(c, value, (Shape){0}), need_shape_of(c, input(c, 0), "the shape")));
}

static Extent range_length(const Call *c, Value *start, Value *limit, Value *delta)
{
    const double step = need_real(c, delta, "the step");
    require(c, step != 0 && fabs(step) < 0x1p60, "found a step of %g", step);
    if (type_is_float(start->type) && !start->places && !limit->places) {
        const double span = need_real(c, limit, "the limit") - need_real(c, start, "the start");
        require(c, span / step < 0x1p60, "the range is too long");
        return extent_of((int64_t)MAX(ceil(span / step), 0));
    }
    require(c, has_sizes(delta), "a range with a symbolic end needs a whole step");
    Value *span = step > 0 ? op_sub(c, limit, start) : op_sub(c, start, limit);
    const Extent size = extent_greatest(need_size(c, span, "the range's length"), extent_of(0));
    return extent_ceil_div(size, extent_of((int64_t)fabs(step)));
}

static void range(Call *c)
{
    Value *start = op_reshape(c, input(c, 0), (Shape){0});
    Value *delta = op_reshape(c, input(c, 2), (Shape){0});
    Value *steps = op_positions(c, range_length(c, start, input(c, 1), delta), 0);
    steps = op_convert(c, steps, type_arithmetic(start->type));
    steps = is_known_to_be(delta, 1) ? steps : op_mul(c, steps, delta);
    steps = is_known_to_be(start, 0) ? steps : op_add(c, steps, start);
    set_output(c, 0, op_convert(c, steps, start->type));
}

/* Column less row, for each element of the last two axes. */
static Value *diagonals(const Call *c, const Value *x)
{
    return op_sub(c, op_positions(c, x->dims[x->rank - 1], 0),
                  op_positions(c, x->dims[x->rank - 2], 1));
}

static void eye_like(Call *c)
{
    const Value *x = input_of_rank(c, 0, 2, 2);
    const int64_t dtype = attribute_integer(c, "dtype", 0);
    Value *ones =
        op_map(c, PW_CMP_EQ, diagonals(c, x), known_integer(c, attribute_integer(c, "k", 0)));
    set_output(c, 0, cast_to(c, ones, dtype ? element_type(c, dtype) : element_type_of(c, x)));
}

static void triangle(Call *c)
{
    Value *x = input_of_rank(c, 0, 2, MAX_RANK), *k = optional_input(c, 1);
    k = k ? op_reshape(c, k, (Shape){0}) : known_integer(c, 0);
    const PointwiseMode test = attribute_integer(c, "upper", 1) ? PW_CMP_GE : PW_CMP_LE;
    set_output(c, 0, op_keep(c, op_map(c, test, diagonals(c, x), k), x, 0));
}

static void one_hot(Call *c)
{
    Value *indices = op_cast(c, input(c, 0), TYPE_I64), *values = input_of_rank(c, 2, 1, 1);
    const Extent depth = need_size(c, op_cast(c, input(c, 1), TYPE_I64), "the depth");
    const int axis = attribute_axis(c, -1, indices->rank + 1);
    if (c->opset >= 11)
        indices = op_wrap_indices(c, indices, depth);
    Value *is_hot = op_map(c, PW_CMP_EQ, op_unsqueeze(c, indices, axis),
                           op_positions(c, depth, indices->rank - axis));
    set_output(c, 0, op_select(c, is_hot, op_pick(c, values, 0, 1), op_pick(c, values, 0, 0)));
}

const Operator constant_operators[] = {
    {"Constant", constant, 0, 0, "sparse_value value value_float value_floats value_int value_ints",
     0, ""},
    {"ConstantOfShape", constant_of_shape, 1, 1, "value", 0, "Known shape"},
    {"Range", range, 3, 3, "", 0, "Known length"},
    {"EyeLike", eye_like, 1, 1, "dtype k", 0, ""},
    {"Trilu", triangle, 1, 2, "upper", 0, ""},
    {"com.microsoft.Trilu", triangle, 1, 2, "upper", 0, ""},
    {"OneHot", one_hot, 3, 3, "axis", 0, "Known depth"},
    {0}};
