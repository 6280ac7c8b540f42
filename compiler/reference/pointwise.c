#include "reference/step.h"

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

static double (*const functions[PW_COUNT])(double) = {
    [PW_ABS] = fabs,    [PW_CEIL] = ceil,   [PW_FLOOR] = floor,   [PW_EXP] = exp,
    [PW_LOG] = log,     [PW_SQRT] = sqrt,   [PW_ERF] = erf,       [PW_SIN] = sin,
    [PW_COS] = cos,     [PW_TAN] = tan,     [PW_SINH] = sinh,     [PW_COSH] = cosh,
    [PW_ASIN] = asin,   [PW_ACOS] = acos,   [PW_ATAN] = atan,     [PW_ASINH] = asinh,
    [PW_ACOSH] = acosh, [PW_ATANH] = atanh, [PW_TANH_FWD] = tanh, [PW_SIGMOID_FWD] = sigmoid,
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
    default: return activation(attributes, a, b);
    }
}

/* Arithmetic wraps, and division by zero gives 0. */
static int64_t whole_value(const PointwiseAttributes *attributes, int64_t a, int64_t b, int64_t c)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (attributes->mode) {
    COMMON_CASES;
    case PW_CEIL: case PW_FLOOR: return a;
    case PW_ABS: return (int64_t)(a < 0 ? -x : x);
    case PW_NEG: return (int64_t)-x;
    case PW_ADD: return (int64_t)(x + y);
    case PW_SUB: return (int64_t)(x - y);
    case PW_MUL: return (int64_t)(x * y);
    case PW_DIV: return b == 0 || b == -1 ? (int64_t)(x * y) : a / b;
    case PW_MOD: return b == 0 || b == -1 ? 0 : a % b;
    case PW_ADD_SQUARE: return (int64_t)(x + y * y);
    case PW_MAX: return MAX(a, b);
    case PW_MIN: return MIN(a, b);
    default: break;
    }
    double value = pointwise_value(attributes, (double)a, (double)b, (double)c);
    return value == (double)a ? a : (int64_t)type_encode(TYPE_I64, value);
}
/* clang-format on */

enum { OPERANDS = 3 };

typedef struct {
    const Step *step;
    const Array *in[OPERANDS]; /* an absent operand repeats the first */
    Array *out;
    DataType arithmetic;
    bool is_whole;
    bool narrows[OPERANDS]; /* whether taking the compute type may change an integer operand */
} Map;

static double real_operand(const Map *map, int k, int64_t at)
{
    double value = map->in[k]->real[at];
    return map->narrows[k] ? type_round(map->arithmetic, value) : value;
}

static int64_t whole_operand(const Map *map, int k, int64_t at)
{
    int64_t value = array_whole(map->in[k], at);
    return map->arithmetic == TYPE_I32 ? CLAMP(value, INT32_MIN, INT32_MAX) : value;
}

static void map_range(void *context, int64_t begin, int64_t end)
{
    const Map *map = context;
    const PointwiseAttributes *attributes = &map->step->node->pointwise;
    Cursor at[OPERANDS];
    for (int k = 0; k < OPERANDS; k++) {
        at[k] = cursor_over(map->out, ALL_AXES, map->in[k]);
        cursor_skip(&at[k], begin);
    }
    for (int64_t i = begin; i < end; i++) {
        if (map->is_whole) {
            int64_t value = whole_value(attributes, whole_operand(map, 0, at[0].offset),
                                        whole_operand(map, 1, at[1].offset),
                                        map->in[2]->real[at[2].offset] != 0);
            array_set_whole(map->out, i, map->arithmetic == TYPE_I32 ? (int32_t)value : value);
        } else {
            map->out->real[i] =
                pointwise_value(attributes, real_operand(map, 0, at[0].offset),
                                real_operand(map, 1, at[1].offset), map->in[2]->real[at[2].offset]);
        }
        for (int k = 0; k < OPERANDS; k++)
            cursor_next(&at[k]);
    }
}

bool evaluate_pointwise(Step *step)
{
    const Node *node = step->node;
    Map map = {.step = step, .out = step->role[ROLE_OUT_0], .is_whole = step_is_integer(step)};
    if (node->pointwise.mode == PW_GEN_INDEX) {
        int64_t stride = array_stride(map.out, node->pointwise.axis);
        for (int64_t i = 0; i < map.out->count; i++) {
            int64_t index = i / stride % map.out->dims[node->pointwise.axis];
            map.out->real[i] = (double)index;
        }
        return true;
    }

    /* A boolean compute type leaves the operands in their own types. */
    bool own_types = type_info[node->compute].kind == CLASS_BOOLEAN, all_integers = true;
    map.arithmetic = own_types ? TYPE_I64 : type_arithmetic(node->compute);
    for (int k = 0; k < OPERANDS; k++) {
        Role role = step->role[ROLE_IN_0 + k] ? ROLE_IN_0 + k : ROLE_IN_0;
        bool integer = !type_is_float(node_tensor(node, role)->type);
        map.in[k] = step->role[role];
        map.narrows[k] = integer && !own_types;
        all_integers &= integer;
    }
    map.is_whole |= own_types && all_integers;
    if (map.is_whole)
        array_keep_whole(map.out);
    parallel_for(map.out->count, 30, map_range, &map);
    return true;
}
