/* The steps that compute. */
#include "import/onnx/build.h"

Shape broadcast_shapes(const Call *c, Shape a, Shape b)
{
    const Check *check = &c->importer->check;
    Shape shape = a.rank >= b.rank ? a : b;
    const Shape *other = a.rank >= b.rank ? &b : &a;
    for (int i = 0; i < other->rank; i++) {
        Extent *size = &shape.dims[shape.rank - other->rank + i];
        if (extent_is(*size, 1))
            *size = other->dims[i];
        require(c, extent_is(other->dims[i], 1) || extent_equal(*size, other->dims[i]),
                "%s and %s do not broadcast%s", shape_text(check, a), shape_text(check, b),
                extent_is_fixed(*size) && extent_is_fixed(other->dims[i])
                    ? ""
                    : " at every value of the symbols; with --dim, narrow them, fix them or define "
                      "one by others");
    }
    return shape;
}

/* The registers that hold both. */
static DataType common_type(DataType a, DataType b)
{
    a = type_arithmetic(a);
    b = type_arithmetic(b);
    if (type_is_float(a) != type_is_float(b))
        return type_is_float(a) ? a : b;
    return type_info[a].bits >= type_info[b].bits ? a : b;
}

static Draft draft_pointwise(const Call *c, PointwiseMode mode, Value *a, Value *b, DataType type)
{
    type = common_type(type, b ? common_type(a->type, b->type) : a->type);
    Draft draft = draft_node(c, NODE_POINTWISE, type);
    draft_integer(&draft, OPT_OPERATION, mode);
    draft_input(&draft, ROLE_IN_0, a);
    draft_input(&draft, ROLE_IN_1, b);
    return draft;
}

Value *op_map_to(const Call *c, PointwiseMode mode, Value *a, Value *b, DataType type)
{
    const Shape shape = b ? broadcast_shapes(c, value_shape(a), value_shape(b)) : value_shape(a);
    if (value_is_empty(a) || (b && value_is_empty(b)))
        return value_new(c, type, shape);
    Value *sizes = map_sizes(c, mode, a, b, type);
    if (sizes)
        return sizes;
    Draft draft = draft_pointwise(c, mode, a, b, type);
    return follow_ratios(c, mode, a, b,
                         op_reshape(c, draft_result(&draft, ROLE_OUT_0, type), shape));
}

Value *op_map(const Call *c, PointwiseMode mode, Value *a, Value *b)
{
    const bool is_test = mode >= PW_CMP_EQ && mode <= PW_LOGICAL_NOT;
    return op_map_to(c, mode, a, b, is_test ? TYPE_BOOL : a->type);
}

Value *op_unary(const Call *c, PointwiseMode mode, Value *a)
{
    return op_map(c, mode, a, NULL);
}

Value *op_scalar(const Call *c, PointwiseMode mode, Value *a, double b)
{
    const DataType type = a->type == TYPE_U64 ? TYPE_U64 : type_arithmetic(a->type);
    if (b == 1 && (mode == PW_MUL || mode == PW_DIV))
        return a;
    return op_map(c, mode, a, known_number(c, type, b));
}

Value *op_activation(const Call *c, PointwiseMode mode, Value *x, OptionKey key, double option)
{
    require(c, isfinite(option), "found %g for a parameter; need a finite number", option);
    if (value_is_empty(x))
        return x;
    Draft draft = draft_pointwise(c, mode, x, NULL, x->type);
    draft_option(&draft, key, 0)->real = option;
    return op_reshape(c, draft_result(&draft, ROLE_OUT_0, x->type), value_shape(x));
}

Value *op_select(const Call *c, Value *condition, Value *a, Value *b)
{
    const Shape shape = broadcast_shapes(c, value_shape(condition),
                                         broadcast_shapes(c, value_shape(a), value_shape(b)));
    if (value_is_empty(condition) || value_is_empty(a) || value_is_empty(b))
        return value_new(c, a->type, shape);
    if (is_known_to_be(condition, 1) || is_known_to_be(condition, 0))
        return op_expand(c, real_at(condition, 0) ? a : op_convert(c, b, a->type), shape);
    if ((a->places || b->places) && has_sizes(condition) && condition->data && has_sizes(a) &&
        has_sizes(b))
        return sizes_at_places(c, op_select(c, condition, places_of(c, a), places_of(c, b)),
                               a->type);
    Draft draft = draft_pointwise(c, PW_BINARY_SELECT, a, b, a->type);
    draft_input(&draft, ROLE_IN_2, condition);
    return op_reshape(c, draft_result(&draft, ROLE_OUT_0, a->type), shape);
}

Value *op_keep(const Call *c, Value *condition, Value *a, double otherwise)
{
    return op_select(c, condition, a, known_number(c, a->type, otherwise));
}

Value *op_add(const Call *c, Value *a, Value *b)
{
    return b ? op_map(c, PW_ADD, a, b) : a;
}

Value *op_mul(const Call *c, Value *a, Value *b)
{
    return b ? op_map(c, PW_MUL, a, b) : a;
}

Value *op_sub(const Call *c, Value *a, Value *b)
{
    return b ? op_map(c, PW_SUB, a, b) : a;
}

Value *op_clamp(const Call *c, Value *x, Value *low, Value *high)
{
    x = low ? op_map(c, PW_MAX, x, low) : x;
    return high ? op_map(c, PW_MIN, x, high) : x;
}

Value *op_convert(const Call *c, Value *x, DataType type)
{
    return !x || x->type == type ? x : op_map_to(c, PW_IDENTITY, x, NULL, type);
}

Value *op_widen(const Call *c, Value *x)
{
    return x && x->type != TYPE_U64 ? op_convert(c, x, type_arithmetic(x->type)) : x;
}

Value *op_composite(const Call *c, NodeKind kind, Value *x, int axis, DataType type)
{
    if (value_is_empty(x))
        return value_new(c, type, value_shape(x));
    Draft draft = draft_node(c, kind, common_type(x->type, type));
    draft_input(&draft, ROLE_X, x);
    if (axis >= 0)
        draft_integer(&draft, OPT_AXIS, axis);
    return op_reshape(c, draft_result(&draft, ROLE_Y, type), value_shape(x));
}

Value *op_cast(const Call *c, Value *x, DataType type)
{
    if (!x || x->type == type)
        return x;
    if (x->numerators && type_info[type].kind != CLASS_BOOLEAN)
        x = type_is_float(type) ? op_convert(c, x, type) : op_unary(c, PW_FLOOR, x);
    Value *sizes = x->type == type ? x : map_sizes(c, PW_IDENTITY, x, NULL, type);
    return sizes ? sizes : op_composite(c, NODE_CAST, x, -1, type);
}

/* What a reduction over no elements gives. */
static double neutral_element(ReductionMode mode, DataType type)
{
    if (mode == REDUCE_MAX)
        return type == TYPE_BOOL ? 0 : -INFINITY;
    return mode == REDUCE_MIN ? INFINITY : mode == REDUCE_AVG ? NAN : mode == REDUCE_MUL;
}

static Value *reduction_node(const Call *c, ReductionMode mode, Value *x, Axes axes, DataType type)
{
    Draft draft = draft_node(c, NODE_REDUCTION, type);
    draft_integer(&draft, OPT_REDUCTION_MODE, mode);
    compose_axes(&draft.composer, draft.node, axes);
    draft_input(&draft, ROLE_IN, x);
    return draft_result(&draft, ROLE_OUT, type);
}

Value *op_sum(const Call *c, Value *x, Axes axes, DataType type)
{
    return reduction_node(c, REDUCE_ADD, x, axes, type);
}

Value *op_reduce(const Call *c, ReductionMode mode, Value *x, Axes axes)
{
    if (!axes)
        return mode == REDUCE_NORM1 || mode == REDUCE_NORM2 ? op_unary(c, PW_ABS, x) : x;
    if (value_is_empty(x))
        return op_fill(c, x->type, neutral_element(mode, x->type),
                       shape_reduced(value_shape(x), axes));
    Value *sizes = reduce_sizes(c, mode, x);
    return sizes ? sizes : reduction_node(c, mode, x, axes, x->type);
}

Value *op_matmul(const Call *c, Value *a, Value *b, DataType type)
{
    require(c, a->rank && b->rank, "a scalar cannot be multiplied as a matrix");
    if (a->rank == 1) {
        Value *row = op_matmul(c, op_unsqueeze(c, a, 0), b, type);
        return op_squeeze(c, row, 1U << (b->rank == 1 ? 0 : row->rank - 2));
    }
    if (b->rank == 1)
        return op_squeeze(c, op_matmul(c, a, op_unsqueeze(c, b, 1), type), 1U << (a->rank - 1));
    require(c, extent_equal(a->dims[a->rank - 1], b->dims[b->rank - 2]), "cannot multiply %s by %s",
            shown_dims(c, a), shown_dims(c, b));
    Shape shape = broadcast_shapes(c, value_dims(a, 0, a->rank - 2), value_dims(b, 0, b->rank - 2));
    shape_append(c, &shape, a->dims[a->rank - 2]);
    shape_append(c, &shape, b->dims[b->rank - 1]);
    if (value_is_empty(a) || value_is_empty(b))
        return op_fill(c, type, 0, shape);
    Draft draft = draft_node(c, NODE_MATMUL, type);
    draft_input(&draft, ROLE_A, op_raise(c, a, shape.rank));
    draft_input(&draft, ROLE_B, op_raise(c, b, shape.rank));
    return draft_result(&draft, ROLE_C, type);
}

Value *op_positions(const Call *c, Extent size, int later_axes)
{
    Shape shape = SHAPE(size);
    for (int i = 0; i < later_axes; i++)
        shape_append(c, &shape, ONE);
    if (extent_is(size, 0))
        return value_new(c, TYPE_I64, shape);
    Draft draft = draft_pointwise(c, PW_GEN_INDEX, known_integer(c, 0), NULL, TYPE_I64);
    draft_integer(&draft, OPT_INDEX_AXIS, 0);
    Value *positions = draft_shaped_output(&draft, ROLE_OUT_0, TYPE_I64, shape);
    draft_commit(&draft);
    return positions;
}

Value *op_fill(const Call *c, DataType type, double number, Shape shape)
{
    return op_expand(c, known_number(c, type, number), shape);
}
