#include "lower/lower.h"

#include "graph/names.h"

#include <math.h>

static Value *relu(Ir *ir, const PointwiseAttributes *options, Value *x)
{
    Value *low = ir_number(ir, options->lower_clip), *high = ir_number(ir, options->upper_clip);
    if (options->slope != 0 || options->lower_clip > options->upper_clip)
        return ir_apply(ir, ir_arithmetic(ir), PW_RELU_FWD, 4,
                        (Value *[]){x, low, high, ir_number(ir, options->slope)});
    x = ir_map(ir, PW_MAX, x, low, NULL);
    return options->upper_clip == INFINITY ? x : ir_map(ir, PW_MIN, x, high, NULL);
}

/* An activation's parameters follow its operands. Returns how many it has. */
static int parameters_of(const PointwiseAttributes *options, float *parameters)
{
    switch (options->mode) {
    case PW_RELU_BWD:
        parameters[0] = options->lower_clip;
        parameters[1] = options->upper_clip;
        parameters[2] = options->slope;
        return 3;
    case PW_ELU_FWD:
    case PW_ELU_BWD:
        parameters[0] = options->elu_alpha;
        return 1;
    case PW_SOFTPLUS_FWD:
    case PW_SOFTPLUS_BWD:
        parameters[0] = options->softplus_beta;
        return 1;
    case PW_SWISH_FWD:
    case PW_SWISH_BWD:
        parameters[0] = options->swish_beta;
        return 1;
    default:
        return 0;
    }
}

static Value *pointwise(Ir *ir, const PointwiseAttributes *options)
{
    if (options->mode == PW_GEN_INDEX) {
        const Tensor *out = node_tensor(ir->node, ROLE_OUT_0);
        const Index *along = index_axis(ir->pool, options->axis, out->dims[options->axis]);
        return ir_index(ir, along, out->rank, out->dims);
    }
    Value *args[5] = {ir_operand(ir, ROLE_IN_0), ir_operand(ir, ROLE_IN_1),
                      ir_operand(ir, ROLE_IN_2)};
    if (options->mode == PW_RELU_FWD)
        return relu(ir, options, args[0]);

    float parameters[3];
    int count = pointwise_operands[options->mode], extra = parameters_of(options, parameters);
    for (int i = 0; i < extra; i++)
        args[count++] = ir_constant(ir, TYPE_F32, (Number){.real = parameters[i]});
    return ir_apply(ir, ir_arithmetic(ir), options->mode, count, args);
}

void lower_pointwise(Ir *ir)
{
    ir_define(ir, ROLE_OUT_0, pointwise(ir, &ir->node->pointwise));
}
