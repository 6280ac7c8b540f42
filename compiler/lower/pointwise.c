#include "lower/lower.h"

#include "graph/names.h"
#include "graph/number.h"

#include <math.h>

/* A node that computes in integers evaluates its activation in double. */
static Value *parameter(Ir *ir, double value)
{
    DataType type = ir_arithmetic(ir);
    return ir_constant(ir, type_is_float(type) ? type : TYPE_F64, number_of(value));
}

static Value *clamp(Ir *ir, const PointwiseAttributes *options, Value *x)
{
    x = ir_map(ir, PW_MAX, x, ir_number(ir, options->lower_clip), NULL);
    return options->upper_clip == INFINITY
               ? x
               : ir_map(ir, PW_MIN, x, ir_number(ir, options->upper_clip), NULL);
}

/* Between its clips relu passes its first operand on, which a double may be too narrow for. */
static Value *relu_of_int64(Ir *ir, const PointwiseAttributes *options, Value *const *args,
                            Value *in_double)
{
    Value *x = args[options->mode == PW_RELU_BWD];
    Value *passes = ir_map(ir, PW_CMP_GT, x, ir_number(ir, floor(options->lower_clip)), NULL);
    Value *below = ir_map(ir, PW_CMP_LE, x, ir_number(ir, floor(options->upper_clip)), NULL);
    passes = ir_map(ir, PW_LOGICAL_AND, passes, below, NULL);
    return ir_map(ir, PW_BINARY_SELECT, args[0], in_double, passes);
}

/* It only chooses, so its operands go straight to the result's type. */
static Value *choice(Ir *ir, Value *const *args)
{
    DataType type = node_tensor(ir->node, ROLE_OUT_0)->type, arithmetic = type_arithmetic(type);
    Value *sides[2], *condition = args[2];
    for (int i = 0; i < 2; i++)
        sides[i] = args[i]->arithmetic == arithmetic ? args[i] : ir_cast(ir, args[i], type);
    if (type_is_float(condition->type) && condition->arithmetic != arithmetic)
        condition = ir_cast(ir, condition, TYPE_BOOL);
    return ir_map_in(ir, arithmetic, PW_BINARY_SELECT, sides[0], sides[1], condition);
}

/* An activation's parameters follow its operands. Returns how many it has. */
static int parameters_of(const PointwiseAttributes *options, double *parameters)
{
    switch (options->mode) {
    case PW_RELU_FWD:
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

static Value *function_of(Ir *ir, const PointwiseAttributes *options, Value **args)
{
    double parameters[3];
    int count = pointwise_operands[options->mode], extra = parameters_of(options, parameters);
    for (int i = 0; i < extra; i++)
        args[count++] = parameter(ir, parameters[i]);
    return ir_apply(ir, ir_arithmetic(ir), options->mode, count, args);
}

/* The low bits of an integer, as the result's type takes them. */
static Value *wrapped(Ir *ir, Value *value)
{
    const TypeInfo *type = &type_info[node_tensor(ir->node, ROLE_OUT_0)->type];
    if (type->bits >= type_info[value->arithmetic].bits)
        return value;
    Value *lowest = ir_number(ir, type->lowest);
    value = ir_map(ir, PW_SUB, value, lowest, NULL);
    value = ir_map(ir, PW_BIT_AND, value, ir_number(ir, type->largest - type->lowest), NULL);
    return ir_map(ir, PW_ADD, value, lowest, NULL);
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
    if (options->mode == PW_IDENTITY)
        return args[0];
    if (options->mode == PW_BINARY_SELECT)
        return choice(ir, args);
    if (options->mode == PW_BITCAST)
        return ir_map_in(ir, node_tensor(ir->node, ROLE_OUT_0)->type, PW_BITCAST,
                         ir_cast(ir, args[0], node_tensor(ir->node, ROLE_IN_0)->type), NULL, NULL);
    if (is_bit_operation(options->mode))
        return wrapped(ir, function_of(ir, options, args));
    if (options->mode == PW_RELU_FWD && options->slope == 0 &&
        options->lower_clip <= options->upper_clip)
        return clamp(ir, options, args[0]);
    Value *result = function_of(ir, options, args);
    bool is_relu = options->mode == PW_RELU_FWD || options->mode == PW_RELU_BWD;
    return is_relu && ir_arithmetic(ir) == TYPE_I64 ? relu_of_int64(ir, options, args, result)
                                                    : result;
}

void lower_pointwise(Ir *ir)
{
    ir_define(ir, ROLE_OUT_0, pointwise(ir, &ir->node->pointwise));
}
