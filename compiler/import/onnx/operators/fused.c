/* ONNX Runtime's fused activations and norms. */
#include "import/onnx/operators/operators.h"

#define USUAL_EPSILON 1e-12F

static Value *biased_input(const Call *c, int bias)
{
    return op_add(c, op_widen(c, real_input(c, 0)), optional_input(c, bias));
}

static void biased_gelu(Call *c)
{
    set_output(
        c, 0,
        op_map_to(c, (PointwiseMode)c->row->variant, biased_input(c, 1), NULL, input(c, 0)->type));
}

static void split_gelu(Call *c)
{
    Value *x = biased_input(c, 1);
    Value *gate = op_unary(c, PW_GELU_FWD, op_part(c, x, x->rank - 1, 1, 2));
    set_output(c, 0,
               op_map_to(c, PW_MUL, op_part(c, x, x->rank - 1, 0, 2), gate, input(c, 0)->type));
}

static void bias_add(Call *c)
{
    set_output(c, 0, op_map_to(c, PW_ADD, biased_input(c, 1), input(c, 2), input(c, 0)->type));
}

static Value *normalise_rows(const Call *c, NodeKind kind, Value *x, Value *scale, Value *bias,
                             Value **statistics)
{
    require(c, x->rank, "a scalar cannot be normalised");
    return normalise(c, kind, x, 1U << (x->rank - 1), scale, bias,
                     attribute_real(c, "epsilon", USUAL_EPSILON), scale->type, statistics);
}

static void skip_norm(Call *c)
{
    const NodeKind kind = (NodeKind)c->row->variant;
    const bool centres = kind == NODE_LAYERNORM;
    Value *statistics[2] = {0};
    Value *sum = op_map_to(c, PW_ADD, biased_input(c, 3 + centres), input(c, 1), input(c, 0)->type);
    set_output(c, 0,
               normalise_rows(c, kind, sum, input(c, 2), centres ? optional_input(c, 3) : NULL,
                              wants_output(c, 1) || wants_output(c, 2) ? statistics : NULL));
    set_output(c, 1, statistics[0]);
    set_output(c, 2, statistics[1]);
    set_output(c, 3, sum);
}

static void embed_norm(Call *c)
{
    Value *words = input_of_rank(c, 0, 2, 2), *mask = optional_input(c, 7);
    Value *sum = op_widen(c, op_gather(c, real_input(c, 2), 0, words));
    sum = op_add(c, sum,
                 optional_input(c, 8) ? op_gather(c, input(c, 3), 0, input(c, 8))
                                      : op_slice(c, input(c, 3), 0, extent_of(0), words->dims[1]));
    if (optional_input(c, 1))
        sum = op_add(c, sum, op_gather(c, input(c, 4), 0, input(c, 1)));
    set_output(c, 0, normalise_rows(c, NODE_LAYERNORM, sum, input(c, 5), input(c, 6), NULL));
    mask = mask ? op_convert(c, op_scalar(c, PW_CMP_EQ, input_of_rank(c, 7, 2, 2), 1), TYPE_I32)
                : op_fill(c, TYPE_I32, 0, value_shape(words));
    set_output(c, 1, op_squeeze(c, op_reduce(c, REDUCE_ADD, mask, 2), 2));
    set_output(c, 2, op_convert(c, sum, input(c, 2)->type));
}

static void fused_group_norm(Call *c)
{
    Value *x = input_of_rank(c, 0, 4, 4);
    const int channels = attribute_integer(c, "channels_last", 1) ? 3 : 1;
    Value *y = group_norm(c, op_move_axis(c, x, channels, 1), attribute_count(c, "groups", 0),
                          input(c, 1), input(c, 2));
    y = attribute_integer(c, "activation", 0) ? op_unary(c, PW_SWISH_FWD, y) : y;
    set_output(c, 0, op_move_axis(c, y, 1, channels));
}

static void channels_last_conv(Call *c)
{
    Value *x = real_input(c, 0), *w = input(c, 1);
    Value *y = convolve(c, op_move_axis(c, x, x->rank - 1, 1), op_move_axis(c, w, w->rank - 1, 1),
                        type_arithmetic(x->type));
    y = op_add(c, op_move_axis(c, y, 1, y->rank - 1), optional_input(c, 2));
    set_output(c, 0, op_convert(c, y, x->type));
}

const Operator fused_operators[] = {
    {"com.microsoft.Gelu", biased_gelu, 1, 1, "", PW_GELU_FWD, ""},
    {"com.microsoft.BiasGelu", biased_gelu, 2, 2, "", PW_GELU_FWD, ""},
    {"com.microsoft.FastGelu", biased_gelu, 1, 2, "", PW_GELU_APPROX_TANH_FWD, ""},
    {"com.microsoft.BiasSplitGelu", split_gelu, 2, 2, "", 0, ""},
    {"com.microsoft.BiasAdd", bias_add, 3, 3, "", 0, ""},
    {"com.microsoft.SkipLayerNormalization", skip_norm, 3, 5, "epsilon", NODE_LAYERNORM, ""},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm, 3, 4, "epsilon", NODE_RMSNORM,
     ""},
    {"com.microsoft.EmbedLayerNormalization", embed_norm, 7, 9, "epsilon mask_index_type", 0, ""},
    {"com.microsoft.GroupNorm", fused_group_norm, 3, 3, "activation channels_last epsilon groups",
     0, ""},
    {"com.microsoft.NhwcConv", channels_last_conv, 2, 3, CONV_ATTRIBUTES, 0, ""},
    {0}};
