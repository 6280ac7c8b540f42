/* Normalisations. */
#include "import/onnx/operators/operators.h"

#define USUAL_EPSILON 1e-5F

static void draft_epsilon(Draft *draft, double epsilon)
{
    draft_input(draft, ROLE_EPSILON, known_number(draft->call, draft->composer.compute, epsilon));
}

Value *normalise(const Call *c, NodeKind kind, Value *x, Axes axes, Value *scale, Value *bias,
                 double epsilon, DataType type, Value **statistics)
{
    const bool centres = kind == NODE_LAYERNORM;
    Draft draft = draft_node(c, kind, x->type);
    compose_axes(&draft.composer, draft.node, axes);
    draft_input(&draft, ROLE_X, x);
    draft_input(&draft, ROLE_SCALE, scale ? scale : known_number(c, x->type, 1));
    draft_input(&draft, ROLE_BIAS, bias || !centres ? bias : known_number(c, x->type, 0));
    draft_epsilon(&draft, epsilon);
    if (statistics) {
        statistics[0] = centres ? draft_output(&draft, ROLE_MEAN, TYPE_F32) : NULL;
        statistics[1] = draft_output(&draft, centres ? ROLE_INV_VARIANCE : ROLE_INV_RMS, TYPE_F32);
    }
    return draft_result(&draft, ROLE_Y, type);
}

static void layer_norm(Call *c)
{
    const NodeKind kind = (NodeKind)c->row->variant;
    Value *x = real_input(c, 0), *scale = real_input(c, 1), *statistics[2] = {0};
    set_output(c, 0,
               normalise(c, kind, x, axes_from(attribute_axis(c, -1, x->rank), x->rank), scale,
                         optional_input(c, 2), attribute_real(c, "epsilon", USUAL_EPSILON),
                         kind == NODE_RMSNORM ? scale->type : x->type,
                         wants_output(c, 1) || wants_output(c, 2) ? statistics : NULL));
    set_output(c, 1, statistics[kind == NODE_RMSNORM]);
    set_output(c, 2, statistics[1]);
}

static void instance_norm(Call *c)
{
    Value *x = input_of_rank(c, 0, 3, MAX_RANK);
    set_output(c, 0,
               normalise(c, NODE_LAYERNORM, x, axes_from(2, x->rank),
                         op_along(c, input(c, 1), 1, x->rank), op_along(c, input(c, 2), 1, x->rank),
                         attribute_real(c, "epsilon", USUAL_EPSILON), x->type, NULL));
}

Value *group_norm(const Call *c, Value *x, int64_t groups, Value *scale, Value *bias)
{
    Draft draft = draft_node(c, NODE_GROUPNORM, x->type);
    draft_integer(&draft, OPT_GROUPS, groups);
    draft_input(&draft, ROLE_X, x);
    draft_input(&draft, ROLE_SCALE, scale);
    draft_input(&draft, ROLE_BIAS, bias);
    draft_epsilon(&draft, attribute_real(c, "epsilon", USUAL_EPSILON));
    return draft_result(&draft, ROLE_Y, x->type);
}

static void group_norm_node(Call *c)
{
    Value *x = input_of_rank(c, 0, 2, MAX_RANK), *terms[] = {input(c, 1), input(c, 2)};
    const Extent groups = extent_of(attribute_count(c, "num_groups", 0));
    /* Before opset 21 there was one scale and one bias for each group. */
    for (int i = 0; c->opset < 21 && i < 2; i++) {
        const Shape each = SHAPE(groups, exact_quotient(c, x->dims[1], groups, "the channels"));
        terms[i] = op_flatten(c, op_expand(c, op_along(c, terms[i], 0, 2), each), 0, 2);
    }
    set_output(c, 0, group_norm(c, x, groups.factor, terms[0], terms[1]));
}

/* Returns the variance, and sets the mean. */
static Value *moments(const Call *c, Value *x, Axes axes, Value **mean)
{
    x = op_widen(c, x);
    Value *centred = op_sub(c, x, *mean = op_reduce(c, REDUCE_AVG, x, axes));
    return op_reduce(c, REDUCE_AVG, op_mul(c, centred, centred), axes);
}

static void batch_norm(Call *c)
{
    static const Role roles[] = {ROLE_X, ROLE_SCALE, ROLE_BIAS, ROLE_MEAN, ROLE_VARIANCE};
    require(c, attribute_integer(c, "spatial", 1), "spatial=0 is not supported");
    Value *x = real_input(c, 0), *operands[5] = {x->rank == 1 ? op_unsqueeze(c, x, 1) : x};
    const int rank = operands[0]->rank;
    for (int i = 1; i < 5; i++)
        operands[i] = op_along(c, input(c, i), 1, rank);
    if (attribute_integer(c, "training_mode", 0)) {
        const double kept = attribute_real(c, "momentum", 0.9F);
        operands[4] = moments(c, operands[0], axes_from(0, rank) & ~2U, &operands[3]);
        for (int i = 3; i < 5; i++) {
            Value *now = op_scalar(c, PW_MUL, op_flatten(c, operands[i], 0, rank), 1 - kept);
            Value *before = op_scalar(c, PW_MUL, op_widen(c, input(c, i)), kept);
            set_output(c, i - 2, op_map_to(c, PW_ADD, before, now, input(c, i)->type));
        }
    }
    Draft draft = draft_node(c, NODE_BATCHNORM_INFERENCE_VARIANCE, x->type);
    for (int i = 0; i < 5; i++)
        draft_input(&draft, roles[i], operands[i]);
    draft_epsilon(&draft, attribute_real(c, "epsilon", USUAL_EPSILON));
    set_output(c, 0, op_reshape(c, draft_result(&draft, ROLE_Y, x->type), value_shape(x)));
}

static void mean_variance_norm(Call *c)
{
    static const int64_t usual[] = {0, 2, 3};
    Value *x = real_input(c, 0), *mean;
    const Integers axes =
        attribute(c, "axes") ? attribute_integers(c, "axes") : (Integers){3, usual};
    Value *deviation = op_unary(c, PW_SQRT, moments(c, x, axes_within(c, axes, x->rank), &mean));
    set_output(c, 0,
               op_map_to(c, PW_DIV, op_sub(c, op_widen(c, x), mean),
                         op_scalar(c, PW_ADD, deviation, 1e-9), x->type));
}

static void lp_norm(Call *c)
{
    Value *x = real_input(c, 0);
    const int64_t p = attribute_integer(c, "p", 2);
    require(c, p == 1 || p == 2, "p must be 1 or 2");
    Value *norm = op_reduce(c, p == 1 ? REDUCE_NORM1 : REDUCE_NORM2, op_widen(c, x),
                            1U << attribute_axis(c, -1, x->rank));
    set_output(c, 0, op_keep(c, op_scalar(c, PW_CMP_NEQ, norm, 0), op_map(c, PW_DIV, x, norm), 0));
}

static void local_response_norm(Call *c)
{
    Value *x = input_of_rank(c, 0, 2, MAX_RANK), *wide = op_widen(c, real_input(c, 0));
    const int64_t size = attribute_count(c, "size", 0);
    Value *squares = op_pad(c, op_mul(c, wide, wide), 1, extent_of((size - 1) / 2),
                            extent_of(size / 2), known_number(c, wide->type, 0));
    const Window window = {1, {size}, {1}, {1}, {extent_of(0)}, {extent_of(0)}};
    squares = op_gather(c, squares, 1, tap_places(c, &window, 0, x->dims[1]));
    Value *sum = op_squeeze(c, op_reduce(c, REDUCE_ADD, squares, 1U << 2), 1U << 2);
    sum = op_scalar(c, PW_MUL, sum, attribute_real(c, "alpha", 1e-4F) / (double)size);
    sum = op_scalar(c, PW_ADD, sum, attribute_real(c, "bias", 1));
    set_output(c, 0,
               op_map(c, PW_DIV, x, op_scalar(c, PW_POW, sum, attribute_real(c, "beta", 0.75))));
}

const Operator norm_operators[] = {
    {"LayerNormalization", layer_norm, 2, 3, "axis epsilon stash_type", NODE_LAYERNORM, ""},
    {"RMSNormalization", layer_norm, 2, 2, "axis epsilon stash_type", NODE_RMSNORM, ""},
    {"SimplifiedLayerNormalization", layer_norm, 2, 2, "axis epsilon stash_type", NODE_RMSNORM,
     "ONNX Runtime's"},
    {"InstanceNormalization", instance_norm, 3, 3, "epsilon", 0, ""},
    {"GroupNormalization", group_norm_node, 3, 3, "epsilon num_groups stash_type", 0, ""},
    {"BatchNormalization", batch_norm, 5, 5, "epsilon momentum spatial training_mode", 0, ""},
    {"MeanVarianceNormalization", mean_variance_norm, 1, 1, "axes", 0, ""},
    {"LpNormalization", lp_norm, 1, 1, "axis p", 0, ""},
    {"LRN", local_response_norm, 1, 1, "alpha beta bias size", 0, ""},
    {0}};
