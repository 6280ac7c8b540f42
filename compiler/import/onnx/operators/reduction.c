/* Reductions, softmax, running sums and top-k. */
#include "import/onnx/operators/operators.h"

/* Besides the ReductionModes. */
enum { SUM_OF_SQUARES = REDUCE_MUL_NO_ZEROS + 1, LOG_OF_SUM, LOG_OF_SUM_OF_EXPONENTIALS };

Axes axes_from(int first, int rank)
{
    return ((1U << rank) - 1) >> first << first;
}

static Value *log_sum_exp(const Call *c, Value *x, Axes axes)
{
    Value *largest = op_reduce(c, REDUCE_MAX, x, axes);
    largest =
        op_keep(c, op_scalar(c, PW_CMP_LT, op_unary(c, PW_ABS, largest), INFINITY), largest, 0);
    Value *sum = op_reduce(c, REDUCE_ADD, op_unary(c, PW_EXP, op_sub(c, x, largest)), axes);
    return op_add(c, op_unary(c, PW_LOG, sum), largest);
}

static Value *reduced(const Call *c, int mode, Value *x, Axes axes)
{
    if (mode == REDUCE_MIN || mode == REDUCE_MAX ||
        (type_is_float(x->type) && mode < SUM_OF_SQUARES))
        return op_reduce(c, (ReductionMode)mode, x, axes);
    const bool is_real = mode == REDUCE_AVG || mode == REDUCE_NORM2 || mode > SUM_OF_SQUARES;
    Value *wide = is_real && !type_is_float(x->type) ? op_convert(c, x, TYPE_F64)
                                                     : op_cast(c, x, type_arithmetic(x->type));
    if (mode == SUM_OF_SQUARES)
        wide = op_reduce(c, REDUCE_ADD, op_mul(c, wide, wide), axes);
    else if (mode == LOG_OF_SUM)
        wide = op_unary(c, PW_LOG, op_reduce(c, REDUCE_ADD, wide, axes));
    else if (mode == LOG_OF_SUM_OF_EXPONENTIALS)
        wide = log_sum_exp(c, wide, axes);
    else
        wide = op_reduce(c, (ReductionMode)mode, wide, axes);
    return op_cast(c, wide, x->type);
}

static Value *kept_or_not(const Call *c, Value *y, Axes axes)
{
    return attribute_integer(c, "keepdims", 1) ? y : op_squeeze(c, y, axes);
}

static void reduce(Call *c)
{
    Value *x = input(c, 0);
    Value *given = attribute_or_input(c, "axes", c->row->variant == REDUCE_ADD ? 13 : 18, 1);
    Axes axes = axes_within(c, need_integers(c, given, "the axes"), x->rank);
    if (!axes && !attribute_integer(c, "noop_with_empty_axes", 0))
        axes = axes_from(0, x->rank);
    set_output(c, 0, kept_or_not(c, reduced(c, c->row->variant, x, axes), axes));
}

static Value *first_extreme(const Call *c, NodeKind kind, Value *x, int axis)
{
    Draft draft = draft_node(c, kind, x->type);
    draft_integer(&draft, OPT_AXIS, axis);
    draft_input(&draft, ROLE_X, x);
    return draft_result(&draft, ROLE_INDEX, TYPE_I64);
}

static void arg_extreme(Call *c)
{
    Value *x = input(c, 0), *index;
    const int axis = attribute_axis(c, 0, x->rank);
    const Extent last = extent_plus(x->dims[axis], -1);
    if (attribute_integer(c, "select_last_index", 0)) {
        x = op_stride(c, x, axis, last, x->dims[axis], -1);
        index = op_sub(c, size_scalar(c, last), first_extreme(c, c->row->variant, x, axis));
    } else {
        index = first_extreme(c, c->row->variant, x, axis);
    }
    set_output(c, 0, kept_or_not(c, index, 1U << axis));
}

/* Before opset 13 these worked on all the axes from `axis` on, as one. */
static void softmax(Call *c)
{
    Value *x = real_input(c, 0), *y;
    const int axis = attribute_axis(c, c->opset < 13 ? 1 : -1, x->rank);
    Value *rows = c->opset < 13 ? op_flatten(c, x, axis, x->rank) : x;
    if (c->row->variant == NODE_ARGMAX)
        y = op_map_to(c, PW_CMP_EQ, first_extreme(c, NODE_ARGMAX, rows, axis),
                      op_positions(c, rows->dims[axis], rows->rank - 1 - axis), TYPE_BOOL);
    else
        y = op_composite(c, c->row->variant, rows, axis, x->type);
    set_output(c, 0, op_reshape(c, op_convert(c, y, x->type), value_shape(x)));
}

static Value *op_scan(const Call *c, CombineMode mode, Value *x, int axis)
{
    if (value_is_empty(x))
        return x;
    const DataType type = type_is_float(x->type) ? x->type : type_arithmetic(x->type);
    Draft draft = draft_node(c, NODE_SCAN, type);
    draft_integer(&draft, OPT_AXIS, axis);
    draft_integer(&draft, OPT_SCAN_MODE, mode);
    draft_integer(&draft, OPT_REVERSE, attribute_integer(c, "reverse", 0) != 0);
    draft_integer(&draft, OPT_EXCLUSIVE, attribute_integer(c, "exclusive", 0) != 0);
    draft_input(&draft, ROLE_X, op_cast(c, x, type));
    return op_cast(c, draft_result(&draft, ROLE_Y, type), x->type);
}

static void running(Call *c)
{
    Value *x = input(c, 0);
    const int axis = axis_within(c, need_integer(c, input(c, 1), "the axis"), x->rank);
    set_output(c, 0, op_scan(c, (CombineMode)c->row->variant, x, axis));
}

static void top_k(Call *c)
{
    Value *x = input(c, 0);
    const int axis = attribute_axis(c, -1, x->rank);
    Shape shape = value_shape(x);
    shape.dims[axis] = need_size(c, attribute_or_input(c, "k", 10, 1), "k");
    set_output(c, 0, value_new(c, x->type, shape));
    set_output(c, 1, value_new(c, TYPE_I64, shape));
    if (value_is_empty(value_new(c, x->type, shape)))
        return;
    /* With its top bit flipped, a uint64 sorts as an int64 does. */
    Value *flip = x->type == TYPE_U64 ? known_integer(c, INT64_MIN) : NULL;
    Value *keys = flip ? op_map(c, PW_BIT_XOR, op_cast(c, x, TYPE_I64), flip) : x;
    Draft draft = draft_node(c, NODE_SORT, keys->type);
    draft_integer(&draft, OPT_AXIS, axis);
    draft_integer(&draft, OPT_DESCENDING, attribute_integer(c, "largest", 1) != 0);
    draft_dims(&draft, OPT_KEPT_COUNT, SHAPE(shape.dims[axis]));
    draft_input(&draft, ROLE_X, keys);
    Value *values = draft_output(&draft, ROLE_Y, keys->type);
    set_output(c, 1, draft_result(&draft, ROLE_INDEX, TYPE_I64));
    set_output(c, 0, flip ? op_cast(c, op_map(c, PW_BIT_XOR, values, flip), x->type) : values);
}

/* clang-format off */
#define REDUCE(name, mode) {name, reduce, 1, 2, "axes keepdims noop_with_empty_axes", mode, "Known axes"}

const Operator reduction_operators[] = {
    REDUCE("ReduceSum", REDUCE_ADD), REDUCE("ReduceProd", REDUCE_MUL),
    REDUCE("ReduceMin", REDUCE_MIN), REDUCE("ReduceMax", REDUCE_MAX),
    REDUCE("ReduceMean", REDUCE_AVG), REDUCE("ReduceL1", REDUCE_NORM1),
    REDUCE("ReduceL2", REDUCE_NORM2), REDUCE("ReduceSumSquare", SUM_OF_SQUARES),
    REDUCE("ReduceLogSum", LOG_OF_SUM), REDUCE("ReduceLogSumExp", LOG_OF_SUM_OF_EXPONENTIALS),
    {"ArgMax", arg_extreme, 1, 1, "axis keepdims select_last_index", NODE_ARGMAX, ""},
    {"ArgMin", arg_extreme, 1, 1, "axis keepdims select_last_index", NODE_ARGMIN, ""},
    {"Softmax", softmax, 1, 1, "axis", NODE_SOFTMAX_ALONG, ""},
    {"LogSoftmax", softmax, 1, 1, "axis", NODE_LOG_SOFTMAX, ""},
    {"Hardmax", softmax, 1, 1, "axis", NODE_ARGMAX, ""},
    {"CumSum", running, 2, 2, "exclusive reverse", COMBINE_ADD, "Known axis"},
    {"CumProd", running, 2, 2, "exclusive reverse", COMBINE_MUL, "Known axis"},
    {"TopK", top_k, 1, 2, "axis k largest sorted", 0, "Known k"},
    {0}};
/* clang-format on */
