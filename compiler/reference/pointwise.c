#include "reference/rounding.h"

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double relu(const PointwiseAttributes *at, double x)
{
    double low = at->lower_clip;
    if (x <= low)
        return at->slope == 0 ? low : low + at->slope * (x - low);
    return x >= at->upper_clip ? at->upper_clip : x;
}

static double relu_slope(const PointwiseAttributes *at, double x)
{
    if (x <= at->lower_clip)
        return at->slope;
    return x > at->upper_clip ? 0 : 1;
}

static double normal_cdf(double x)
{
    return erfc(-x / G_SQRT2) / 2;
}

/* (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel. */
static double gelu_gate(double x)
{
    return sigmoid(2 * sqrt(2 / G_PI) * (x + 0.044715 * x * x * x));
}

static double gelu_tanh_slope(double x)
{
    double gate = gelu_gate(x);
    return gate + 2 * x * gate * gelu_gate(-x) * sqrt(2 / G_PI) * (1 + 0.134145 * x * x);
}

static double activation(const PointwiseAttributes *at, double a, double b)
{
    switch (at->mode) {
    case PW_RELU_FWD:
        return relu(at, a);
    case PW_RELU_BWD:
        return a * relu_slope(at, b);
    case PW_SIGMOID_BWD:
        return a * sigmoid(b) * sigmoid(-b);
    case PW_TANH_BWD:
        return a / (cosh(b) * cosh(b));
    case PW_ELU_FWD:
        return a > 0 ? a : at->elu_alpha * expm1(a);
    case PW_ELU_BWD:
        return b > 0 ? a : a * at->elu_alpha * exp(b);
    case PW_GELU_FWD:
        return a * normal_cdf(a);
    case PW_GELU_BWD:
        return a * (normal_cdf(b) + b * exp(-b * b / 2) / sqrt(2 * G_PI));
    case PW_GELU_APPROX_TANH_FWD:
        return a * gelu_gate(a);
    case PW_GELU_APPROX_TANH_BWD:
        return a * gelu_tanh_slope(b);
    case PW_SOFTPLUS_FWD:
        return softplus(at->softplus_beta * a) / at->softplus_beta;
    case PW_SOFTPLUS_BWD:
        return a * sigmoid(at->softplus_beta * b);
    case PW_SWISH_FWD:
        return a * sigmoid(at->swish_beta * a);
    case PW_SWISH_BWD:
        b *= at->swish_beta;
        return a * sigmoid(b) * (1 + b * sigmoid(-b));
    case PW_MISH:
        return a * tanh(softplus(a));
    case PW_SOFT_SIGN:
        return a / (1 + fabs(a));
    default:
        g_assert_not_reached();
    }
}

/* By bisection. erfc keeps the digits that erf loses near 1. */
static double inverse_erf(double y)
{
    const double size = fabs(y);
    if (!(size < 1))
        return size == 1 ? y * INFINITY : NAN;
    double low = size / 2, high = 6 * size;
    for (int step = 0; step < 64; step++) {
        const double x = (low + high) / 2;
        *((size < 0.5 ? erf(x) < size : erfc(x) > 1 - size) ? &low : &high) = x;
    }
    return copysign(high, y);
}

/* lgamma() writes a global. */
static double log_gamma(double x)
{
    return lgamma_r(x, &(int){0});
}

static double (*const functions[PW_COUNT])(double) = {
    [PW_ABS] = fabs,         [PW_CEIL] = ceil,   [PW_FLOOR] = floor,   [PW_EXP] = exp,
    [PW_LOG] = log,          [PW_SQRT] = sqrt,   [PW_ERF] = erf,       [PW_SIN] = sin,
    [PW_COS] = cos,          [PW_TAN] = tan,     [PW_SINH] = sinh,     [PW_COSH] = cosh,
    [PW_ASIN] = asin,        [PW_ACOS] = acos,   [PW_ATAN] = atan,     [PW_ASINH] = asinh,
    [PW_ACOSH] = acosh,      [PW_ATANH] = atanh, [PW_TANH_FWD] = tanh, [PW_SIGMOID_FWD] = sigmoid,
    [PW_ROUND] = nearbyint,  [PW_EXP2] = exp2,   [PW_EXPM1] = expm1,   [PW_LOG2] = log2,
    [PW_LOG10] = log10,      [PW_LOG1P] = log1p, [PW_ERFC] = erfc,     [PW_ERFINV] = inverse_erf,
    [PW_LGAMMA] = log_gamma,
};

/* The modes that read the same for doubles and for integers. */
/* clang-format off */
#define COMMON_CASES                                                                               \
    case PW_IDENTITY: return a;                                                                    \
    case PW_CMP_EQ: return a == b;                                                                 \
    case PW_CMP_NEQ: return a != b;                                                                \
    case PW_CMP_GT: return a > b;                                                                  \
    case PW_CMP_GE: return a >= b;                                                                 \
    case PW_CMP_LT: return a < b;                                                                  \
    case PW_CMP_LE: return a <= b;                                                                 \
    case PW_LOGICAL_AND: return a != 0 && b != 0;                                                  \
    case PW_LOGICAL_OR: return a != 0 || b != 0;                                                   \
    case PW_LOGICAL_NOT: return a == 0;                                                            \
    case PW_BINARY_SELECT: return c != 0 ? a : b

double pointwise_value(const PointwiseAttributes *attributes, double a, double b, double c)
{
    if (functions[attributes->mode])
        return functions[attributes->mode](a);
    switch (attributes->mode) {
    COMMON_CASES;
    case PW_NEG: return -a;
    case PW_RECIPROCAL: return 1 / a;
    case PW_RSQRT: return 1 / sqrt(a);
    case PW_ADD: return a + b;
    case PW_SUB: return a - b;
    case PW_MUL: return a * b;
    case PW_DIV: return a / b;
    case PW_ADD_SQUARE: return a + b * b;
    case PW_MAX: return max_with_nan(a, b);
    case PW_MIN: return min_with_nan(a, b);
    case PW_POW: return pow(a, b);
    case PW_MOD: return fmod(a, b);
    case PW_ATAN2: return atan2(a, b);
    case PW_HYPOT: return hypot(a, b);
    case PW_COPYSIGN: return copysign(a, b);
    case PW_NEXTAFTER: return nextafter(a, b);
    default: return activation(attributes, a, b);
    }
}

/* With a negative exponent the power is a fraction, which is truncated. */
static uint64_t whole_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t power = 1, square = (uint64_t)base;
    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, square *= square)
        power *= rest & 1 ? square : 1;
    return power;
}

/* Arithmetic wraps, and division by zero gives 0. */
int64_t pointwise_whole(const PointwiseAttributes *attributes, DataType arithmetic, int64_t a,
                        int64_t b, int64_t c)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (attributes->mode) {
    COMMON_CASES;
    case PW_CEIL: case PW_FLOOR: case PW_ROUND: return a;
    case PW_ABS: return wrap_to(arithmetic, a < 0 ? -x : x);
    case PW_NEG: return wrap_to(arithmetic, -x);
    case PW_ADD: return wrap_to(arithmetic, x + y);
    case PW_SUB: return wrap_to(arithmetic, x - y);
    case PW_MUL: return wrap_to(arithmetic, x * y);
    case PW_DIV: return b == 0 || b == -1 ? wrap_to(arithmetic, x * y) : a / b;
    case PW_MOD: return b == 0 || b == -1 ? 0 : a % b;
    case PW_POW: return wrap_to(arithmetic, whole_power(a, b));
    case PW_ADD_SQUARE: return wrap_to(arithmetic, x + y * y);
    case PW_MAX: return MAX(a, b);
    case PW_MIN: return MIN(a, b);
    case PW_BIT_AND: return a & b;
    case PW_BIT_OR: return a | b;
    case PW_BIT_XOR: return a ^ b;
    case PW_BIT_NOT: return ~a;
    case PW_SHIFT_LEFT: return y < 64 ? wrap_to(arithmetic, x << y) : 0;
    case PW_SHIFT_RIGHT: return a >> MIN(y, 63);
    default: break;
    }
    double value = pointwise_value(attributes, (double)a, (double)b, (double)c);
    bool is_relu = attributes->mode == PW_RELU_FWD || attributes->mode == PW_RELU_BWD;
    if (is_relu && value == (double)a)
        return a;
    return wrap_to(arithmetic, type_encode(arithmetic, value));
}
/* clang-format on */

enum { OPERANDS = 3 };

typedef struct {
    const Step *step;
    const PointwiseAttributes *attributes;
    const Array *in[OPERANDS]; /* an absent operand repeats the first */
    Array *out;
} Map;

static double real_value(const Map *map, double a, double b, double c)
{
    if (map->attributes->mode == PW_NEXTAFTER && arithmetic_of(map->step->node) == TYPE_F32)
        return nextafterf((float)a, (float)b);
    double value = pointwise_value(map->attributes, a, b, c);
    /* GELU's normal distribution may be a fit, whose error is small beside 1 but not beside its
     * tail. */
    if (map->attributes->mode == PW_GELU_FWD || map->attributes->mode == PW_GELU_BWD)
        return round_sum_in_node(map->step, value, fabs(a) / 4);
    return value;
}

static void map_range(void *context, int64_t begin, int64_t end)
{
    const Map *map = context;
    DataType arithmetic = arithmetic_of(map->step->node);
    Cursor at[OPERANDS];
    for (int k = 0; k < OPERANDS; k++) {
        at[k] = cursor_over(map->out, ALL_AXES, map->in[k]);
        cursor_skip(&at[k], begin);
    }
    for (int64_t i = begin; i < end; i++) {
        const Array *a = map->in[0], *b = map->in[1];
        double c = map->in[2]->real[at[2].offset];
        if (map->out->whole)
            array_set_whole(map->out, i,
                            pointwise_whole(map->attributes, arithmetic,
                                            array_whole(a, at[0].offset),
                                            array_whole(b, at[1].offset), c != 0));
        else
            map->out->real[i] = real_value(map, a->real[at[0].offset], b->real[at[1].offset], c);
        for (int k = 0; k < OPERANDS; k++)
            cursor_next(&at[k]);
    }
}

/* The value of `type` whose code is the low bits of `code`. */
static void set_code(Array *array, int64_t i, DataType type, uint64_t code)
{
    if (type_is_integer64(type))
        array_set_whole(array, i, (int64_t)code);
    else if (array->whole)
        array_set_whole(array, i, (int64_t)type_decode(type, type == TYPE_BOOL ? code & 1 : code));
    else
        array->real[i] = type_decode(type, code);
}

static void reinterpret(const Map *map, DataType from, DataType to)
{
    Cursor at = cursor_over(map->out, ALL_AXES, map->in[0]);
    for (int64_t i = 0; i < map->out->count; i++, cursor_next(&at))
        set_code(map->out, i, to,
                 type_is_integer64(from) ? (uint64_t)array_whole(map->in[0], at.offset)
                                         : type_encode(from, map->in[0]->real[at.offset]));
}

bool evaluate_pointwise(Step *step)
{
    const Node *node = step->node;
    Map map = {.step = step, .attributes = &node->pointwise, .out = step->role[ROLE_OUT_0]};
    if (node->pointwise.mode == PW_GEN_INDEX) {
        int64_t stride = array_stride(map.out, node->pointwise.axis);
        for (int64_t i = 0; i < map.out->count; i++) {
            int64_t index = i / stride % map.out->dims[node->pointwise.axis];
            map.out->real[i] = (double)index;
        }
        return true;
    }

    for (int k = 0; k < OPERANDS; k++)
        map.in[k] = step->role[step->role[ROLE_IN_0 + k] ? ROLE_IN_0 + k : ROLE_IN_0];
    if (!type_is_float(unrounded_type(node, node_port(node, ROLE_OUT_0))))
        array_keep_whole(map.out);
    const DataType type = node_tensor(node, ROLE_OUT_0)->type;
    if (node->pointwise.mode == PW_BITCAST)
        reinterpret(&map, node_tensor(node, ROLE_IN_0)->type, type);
    else
        parallel_for(map.out->count, 30, map_range, &map);
    for (int64_t i = 0; is_bit_operation(node->pointwise.mode) && i < map.out->count; i++)
        set_code(map.out, i, type, (uint64_t)map.out->whole[i]);
    return true;
}
