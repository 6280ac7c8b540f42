/* Activations, which fused operators name too. */
#include "import/onnx/operators/operators.h"

/* `x` is wide, and `p` holds the parameters. */
typedef Value *Activate(const Call *c, Value *x, const double *p);

static Value *scaled_below_zero(const Call *c, Value *x, Value *slope)
{
    return op_select(c, op_scalar(c, PW_CMP_LT, x, 0), op_mul(c, x, slope), x);
}

static Value *leaky_relu(const Call *c, Value *x, const double *p)
{
    return scaled_below_zero(c, x, known_number(c, x->type, p[0]));
}

static Value *elu(const Call *c, Value *x, const double *p)
{
    return op_activation(c, PW_ELU_FWD, x, OPT_ELU_ALPHA, p[0]);
}

static Value *selu(const Call *c, Value *x, const double *p)
{
    return op_scalar(c, PW_MUL, elu(c, x, p), p[1]);
}

static Value *celu(const Call *c, Value *x, const double *p)
{
    Value *below = op_scalar(c, PW_MUL, op_unary(c, PW_EXPM1, op_scalar(c, PW_DIV, x, p[0])), p[0]);
    return op_select(c, op_scalar(c, PW_CMP_GT, x, 0), x, below);
}

static Value *clip(const Call *c, Value *x, const double *p)
{
    return op_scalar(c, PW_MIN, op_scalar(c, PW_MAX, x, p[0]), p[1]);
}

static Value *hard_sigmoid(const Call *c, Value *x, const double *p)
{
    return clip(c, op_scalar(c, PW_ADD, op_scalar(c, PW_MUL, x, p[0]), p[1]), (double[]){0, 1});
}

static Value *hard_swish(const Call *c, Value *x, const double *p)
{
    return op_mul(c, x, hard_sigmoid(c, x, p));
}

static Value *thresholded_relu(const Call *c, Value *x, const double *p)
{
    return op_keep(c, op_scalar(c, PW_CMP_GT, x, p[0]), x, 0);
}

static Value *swish(const Call *c, Value *x, const double *p)
{
    return op_activation(c, PW_SWISH_FWD, x, OPT_SWISH_BETA, p[0]);
}

static Value *shrink(const Call *c, Value *x, const double *p)
{
    Value *above = op_keep(c, op_scalar(c, PW_CMP_GT, x, p[1]), op_scalar(c, PW_SUB, x, p[0]), 0);
    return op_select(c, op_scalar(c, PW_CMP_LT, x, -p[1]), op_scalar(c, PW_ADD, x, p[0]), above);
}

typedef struct {
    const char *name;
    PointwiseMode mode; /* if there is no function */
    Activate *activate;
    const char *keys[2];
    double defaults[2];
} Activation;

/* clang-format off */
static const Activation activations[] = {
    {"Relu", .mode = PW_RELU_FWD}, {"Sigmoid", .mode = PW_SIGMOID_FWD},
    {"Tanh", .mode = PW_TANH_FWD}, {"Softplus", .mode = PW_SOFTPLUS_FWD},
    {"Softsign", .mode = PW_SOFT_SIGN}, {"Mish", .mode = PW_MISH},
    {"LeakyRelu", 0, leaky_relu, {"alpha"}, {0.01F}},
    {"Elu", 0, elu, {"alpha"}, {1}},
    {"Selu", 0, selu, {"alpha", "gamma"}, {1.67326319217681884765625, 1.05070102214813232421875}},
    {"Celu", 0, celu, {"alpha"}, {1}},
    {"Clip", 0, clip, {"min", "max"}, {-INFINITY, INFINITY}},
    {"HardSigmoid", 0, hard_sigmoid, {"alpha", "beta"}, {0.2F, 0.5}},
    {"HardSwish", 0, hard_swish, {NULL}, {1.0 / 6, 0.5}},
    {"ThresholdedRelu", 0, thresholded_relu, {"alpha"}, {1}},
    {"Swish", 0, swish, {"alpha"}, {1}},
    {"QuickGelu", 0, swish, {"alpha"}, {1.702F}},
    {"Shrink", 0, shrink, {"bias", "lambd"}, {0, 0.5}}};
/* clang-format on */

static const Activation *find_activation(const Call *c, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(activations); i++)
        if (!strcmp(activations[i].name, name))
            return &activations[i];
    reject(c, "the activation \"%s\" is not supported", shown(c, name));
}

static Value *activate(const Call *c, const Activation *activation, Value *x, const double *p)
{
    if (!activation->activate)
        return op_unary(c, activation->mode, x);
    Value *wide = type_is_float(x->type) ? op_widen(c, x) : op_convert(c, x, TYPE_F64);
    return op_cast(c, activation->activate(c, wide, p), x->type);
}

static void activation_node(Call *c)
{
    const Activation *activation = find_activation(c, c->node->op_type);
    double p[2];
    for (int i = 0; i < 2; i++)
        p[i] = activation->keys[i] ? attribute_real(c, activation->keys[i], activation->defaults[i])
                                   : activation->defaults[i];
    set_output(c, 0, activate(c, activation, input(c, 0), p));
}

Value *fused_activation(const Call *c, Value *x)
{
    static const char *const keys[] = {"activation_alpha", "activation_beta"};
    const char *name = attribute_text(c, "activation", "");
    if (!*name)
        return x;
    const Activation *activation = find_activation(c, name);
    const Onnx__AttributeProto *list = attribute(c, "activation_params");
    double p[2];
    for (size_t i = 0; i < 2; i++)
        p[i] = list && i < list->n_floats ? list->floats[i]
                                          : attribute_real(c, keys[i], activation->defaults[i]);
    return activate(c, activation, x, p);
}

static void gelu(Call *c)
{
    const bool approximates = attribute_choice(c, "approximate", "none tanh");
    set_output(c, 0,
               op_unary(c, approximates ? PW_GELU_APPROX_TANH_FWD : PW_GELU_FWD, real_input(c, 0)));
}

static void parametric_relu(Call *c)
{
    set_output(c, 0, scaled_below_zero(c, input(c, 0), input(c, 1)));
}

static void dropout(Call *c)
{
    Value *x = input(c, 0), *ratio = optional_input(c, 1), *training = optional_input(c, 2);
    require(c,
            !training || !need_integer(c, training, "training_mode") ||
                (ratio && need_real(c, ratio, "the ratio") == 0),
            "dropout in training mode is not supported");
    set_output(c, 0, x);
    if (wants_output(c, 1))
        set_output(c, 1, op_fill(c, c->opset < 10 ? x->type : TYPE_BOOL, 1, value_shape(x)));
}

/* clang-format off */
#define ACTIVATION(name, attributes) {name, activation_node, 1, 1, attributes, 0, ""}

const Operator activation_operators[] = {
    ACTIVATION("Relu", ""), ACTIVATION("Sigmoid", ""), ACTIVATION("Tanh", ""),
    ACTIVATION("Softplus", ""), ACTIVATION("Softsign", ""), ACTIVATION("Mish", ""),
    ACTIVATION("LeakyRelu", "alpha"), ACTIVATION("Elu", "alpha"), ACTIVATION("Selu", "alpha gamma"),
    ACTIVATION("Celu", "alpha"), ACTIVATION("HardSigmoid", "alpha beta"),
    ACTIVATION("HardSwish", ""), ACTIVATION("ThresholdedRelu", "alpha"),
    ACTIVATION("Swish", "alpha"), ACTIVATION("Shrink", "bias lambd"),
    ACTIVATION("com.microsoft.QuickGelu", "alpha"),
    {"Gelu", gelu, 1, 1, "approximate", 0, ""},
    {"PRelu", parametric_relu, 2, 2, "", 0, ""},
    {"Dropout", dropout, 1, 3, "ratio seed", 0, "Not in training mode"},
    {0}};
/* clang-format on */
