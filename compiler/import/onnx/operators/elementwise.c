/* Arithmetic, comparisons, logic and bit operations. */
#include "import/onnx/operators/operators.h"

static Value *input_like_first(const Call *c, int i)
{
    Value *value = input(c, i);
    require(c, value->type == input(c, 0)->type, "the inputs are %s and %s; need one type",
            type_info[input(c, 0)->type].json, type_info[value->type].json);
    return value;
}

/* ONNX's integers wrap, where a node's result would saturate. */
static Value *wrapping(const Call *c, PointwiseMode mode, Value *a, Value *b)
{
    if (type_is_float(a->type) || type_info[a->type].bits == 64)
        return op_map(c, mode, a, b);
    return op_cast(c, op_map_to(c, mode, a, b, type_arithmetic(a->type)), a->type);
}

static void unary(Call *c)
{
    set_output(c, 0, wrapping(c, (PointwiseMode)c->row->variant, input(c, 0), NULL));
}

static void real_function(Call *c)
{
    Value *x = input(c, 0), *real = type_is_float(x->type) ? x : op_convert(c, x, TYPE_F64);
    set_output(c, 0, op_cast(c, op_unary(c, (PointwiseMode)c->row->variant, real), x->type));
}

static void binary(Call *c)
{
    set_output(c, 0,
               wrapping(c, (PointwiseMode)c->row->variant, input(c, 0), input_like_first(c, 1)));
}

/* For what cannot leave its operands' range. */
static void each_with_next(Call *c)
{
    Value *result = input(c, 0);
    if (c->row->most_inputs == 1)
        result = op_unary(c, (PointwiseMode)c->row->variant, result);
    for (int i = 1; i < c->input_count; i++)
        result = op_map(c, (PointwiseMode)c->row->variant, result, input_like_first(c, i));
    set_output(c, 0, result);
}

static void sum_or_mean(Call *c)
{
    Value *sum = op_widen(c, input(c, 0));
    for (int i = 1; i < c->input_count; i++)
        sum = op_add(c, sum, input_like_first(c, i));
    sum = op_scalar(c, PW_DIV, sum, c->row->variant ? c->input_count : 1);
    set_output(c, 0, op_cast(c, sum, input(c, 0)->type));
}

static void power(Call *c)
{
    Value *x = input(c, 0), *exponent = input(c, 1);
    const bool is_one_number = exponent->rank <= x->rank && extent_is(value_count(exponent), 1);
    if (is_one_number && is_known_to_be(exponent, 2)) {
        set_output(c, 0, wrapping(c, PW_MUL, x, x));
    } else if (is_one_number && is_known_to_be(exponent, 3)) {
        set_output(c, 0, wrapping(c, PW_MUL, wrapping(c, PW_MUL, x, x), x));
    } else if (!type_is_float(x->type) && !type_is_float(exponent->type)) {
        set_output(c, 0, wrapping(c, PW_POW, x, op_cast(c, exponent, type_arithmetic(x->type))));
    } else {
        const DataType real = type_is_float(x->type) ? type_arithmetic(x->type) : TYPE_F64;
        Value *y = op_map(c, PW_POW, op_convert(c, x, real), op_convert(c, exponent, real));
        set_output(c, 0, op_cast(c, y, x->type));
    }
}

static void modulo(Call *c)
{
    Value *a = input(c, 0), *b = input_like_first(c, 1);
    Value *rest = op_map(c, PW_MOD, a, b);
    /* Of sizes, the remainder stays a size only if neither is negative. */
    if (attribute_integer(c, "fmod", 0) || type_info[a->type].lowest == 0 || a->type == TYPE_U64 ||
        rest->places || value_is_empty(rest)) {
        set_output(c, 0, rest);
        return;
    }
    Draft draft = draft_node(c, NODE_REMAINDER, a->type);
    draft_input(&draft, ROLE_A, a);
    draft_input(&draft, ROLE_B, b);
    set_output(c, 0, op_reshape(c, draft_result(&draft, ROLE_Y, a->type), value_shape(rest)));
}

static void shift(Call *c)
{
    require(c, attribute(c, "direction"), "need the attribute \"direction\"");
    const bool left = attribute_choice(c, "direction", "RIGHT LEFT");
    set_output(
        c, 0,
        wrapping(c, left ? PW_SHIFT_LEFT : PW_SHIFT_RIGHT, input(c, 0), input_like_first(c, 1)));
}

static void where(Call *c)
{
    require(c, input(c, 1)->type == input(c, 2)->type, "the two choices need one type");
    set_output(c, 0, op_select(c, input(c, 0), input(c, 1), input(c, 2)));
}

static void clip(Call *c)
{
    Value *x = input(c, 0);
    Value *low = op_convert(c, attribute_or_input(c, "min", 11, 1), x->type);
    Value *high = op_convert(c, attribute_or_input(c, "max", 11, 2), x->type);
    set_output(c, 0, op_reshape(c, op_clamp(c, x, low, high), value_shape(x)));
}

static void sign(Call *c)
{
    Value *x = input(c, 0), *y = op_composite(c, NODE_SIGN, x, -1, x->type);
    set_output(c, 0, type_is_float(x->type) ? op_select(c, op_map(c, PW_CMP_EQ, x, x), y, x) : y);
}

static void is_nan(Call *c)
{
    set_output(c, 0, op_map(c, PW_CMP_NEQ, input(c, 0), input(c, 0)));
}

static void is_infinite(Call *c)
{
    Value *x = op_widen(c, real_input(c, 0));
    const bool above = attribute_integer(c, "detect_positive", 1);
    const bool below = attribute_integer(c, "detect_negative", 1);
    x = above && below ? op_unary(c, PW_ABS, x) : x;
    set_output(c, 0, op_scalar(c, PW_CMP_EQ, x, above ? INFINITY : below ? -INFINITY : NAN));
}

/* clang-format off */
#define FUNCTION(name, mode) {name, real_function, 1, 1, "", PW_##mode, ""}
#define UNARY(name, mode) {name, unary, 1, 1, "", PW_##mode, ""}
#define BINARY(name, mode) {name, binary, 2, 2, "", PW_##mode, ""}
#define CLOSED(name, least, most, mode) {name, each_with_next, least, most, "", PW_##mode, ""}

const Operator elementwise_operators[] = {
    FUNCTION("Acos", ACOS), FUNCTION("Acosh", ACOSH), FUNCTION("Asin", ASIN),
    FUNCTION("Asinh", ASINH), FUNCTION("Atan", ATAN), FUNCTION("Atanh", ATANH),
    FUNCTION("Cos", COS), FUNCTION("Cosh", COSH), FUNCTION("Erf", ERF), FUNCTION("Exp", EXP),
    FUNCTION("Log", LOG), FUNCTION("Reciprocal", RECIPROCAL), FUNCTION("Sin", SIN),
    FUNCTION("Sinh", SINH), FUNCTION("Sqrt", SQRT), FUNCTION("Tan", TAN),
    UNARY("Abs", ABS), UNARY("Neg", NEG), UNARY("BitwiseNot", BIT_NOT),
    BINARY("Add", ADD), BINARY("Sub", SUB), BINARY("Mul", MUL), BINARY("Div", DIV),
    CLOSED("Ceil", 1, 1, CEIL), CLOSED("Floor", 1, 1, FLOOR), CLOSED("Round", 1, 1, ROUND),
    CLOSED("Not", 1, 1, LOGICAL_NOT), CLOSED("And", 2, 2, LOGICAL_AND),
    CLOSED("Or", 2, 2, LOGICAL_OR), CLOSED("Xor", 2, 2, CMP_NEQ), CLOSED("Equal", 2, 2, CMP_EQ),
    CLOSED("Greater", 2, 2, CMP_GT), CLOSED("GreaterOrEqual", 2, 2, CMP_GE),
    CLOSED("Less", 2, 2, CMP_LT), CLOSED("LessOrEqual", 2, 2, CMP_LE),
    CLOSED("BitwiseAnd", 2, 2, BIT_AND), CLOSED("BitwiseOr", 2, 2, BIT_OR),
    CLOSED("BitwiseXor", 2, 2, BIT_XOR), CLOSED("Max", 1, MANY, MAX), CLOSED("Min", 1, MANY, MIN),
    {"Sum", sum_or_mean, 1, MANY, "", false, ""},
    {"Mean", sum_or_mean, 1, MANY, "", true, ""},
    {"Pow", power, 2, 2, "", 0, ""},
    {"Mod", modulo, 2, 2, "fmod", 0, ""},
    {"BitShift", shift, 2, 2, "direction", 0, ""},
    {"Where", where, 3, 3, "", 0, ""},
    {"Clip", clip, 1, 3, "max min", 0, ""},
    {"Sign", sign, 1, 1, "", 0, ""},
    {"IsNaN", is_nan, 1, 1, "", 0, ""},
    {"IsInf", is_infinite, 1, 1, "detect_negative detect_positive", 0, ""},
    {0}};
/* clang-format on */
