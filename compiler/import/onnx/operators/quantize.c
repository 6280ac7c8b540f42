/* QuantizeLinear and DequantizeLinear, and the operators that are one of each around another. */
#include "import/onnx/operators/operators.h"

enum { ELEMENT_UINT8 = 2 };

/* A scale or a zero point with the rank of x, and one entry for each block. */
static Value *by_block(const Call *c, Value *parameter, const Value *x, int axis, int64_t block)
{
    if (!parameter || block)
        return parameter;
    return op_along(c, parameter, extent_is(value_count(parameter), 1) ? 0 : axis, x->rank);
}

/* The same with an entry for each element, where it does not broadcast. */
static Value *by_element(const Call *c, Value *parameter, const Value *x, int axis, int64_t block)
{
    parameter = by_block(c, parameter, x, axis, block);
    if (!parameter || !block)
        return parameter;
    require(
        c,
        parameter->rank == x->rank &&
            extent_equal(parameter->dims[axis], extent_ceil_div(x->dims[axis], extent_of(block))),
        "%s does not have an entry for each block of %s", shown_dims(c, parameter),
        shown_dims(c, x));
    parameter = op_unsqueeze(c, parameter, axis + 1);
    Shape shape = value_shape(parameter);
    shape.dims[axis + 1] = extent_of(block);
    parameter = op_flatten(c, op_expand(c, parameter, shape), axis, axis + 2);
    return op_slice(c, parameter, axis, extent_of(0), x->dims[axis]);
}

/* Known unsigned codes and their zero points move to the signed type of the same width. With the
 * usual zero point, half their range, there is then nothing to subtract. */
static void centre(const Call *c, Value **x, Value **zero)
{
    int offset = 8;
    Value *codes = (*x)->centred;
    if (!codes && (*x)->data && (*x)->type == TYPE_U8 && *zero && is_known_to_be(*zero, 128)) {
        codes = op_recode(c, (*x)->data, 8, offset = 128, value_shape(*x));
        codes->name = (*x)->name;
    }
    if (!codes)
        return;
    *x = codes;
    if (*zero && (*zero)->centred)
        *zero = (*zero)->centred;
    else if (*zero && is_known_to_be(*zero, offset))
        *zero = NULL;
    else
        *zero =
            op_scalar(c, PW_SUB, *zero ? op_widen(c, *zero) : known_number(c, TYPE_I32, 0), offset);
}

Value *dequantise(const Call *c, Value *x, Value *scale, Value *zero, int axis, int64_t block,
                  DataType type)
{
    centre(c, &x, &zero);
    const bool is_narrow = type_info[x->type].bits <= 8;
    if (zero && !is_known_to_be(zero, 0)) {
        const bool are_integers = !type_is_float(x->type) && !type_is_float(zero->type);
        const DataType integer = x->type == TYPE_I4 ? TYPE_I8 : is_narrow ? TYPE_I16 : TYPE_I64;
        const DataType difference = are_integers ? integer : TYPE_F32;
        const bool has_blocks = block && !extent_is(value_count(zero), 1);
        x = op_map_to(c, PW_SUB, x, by_element(c, zero, x, axis, has_blocks ? block : 0),
                      difference);
    }
    if (!x->rank || !is_narrow || !extent_is_fixed(value_count(x)) || value_is_empty(x) ||
        value_count(x).max > INT32_MAX)
        return op_map_to(c, PW_MUL, op_convert(c, x, type_arithmetic(type)),
                         by_element(c, scale, x, axis, block), type);
    scale = by_block(c, scale, x, axis, block);
    int64_t blocks[MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        blocks[i] = block                          ? i == axis ? block : 1
                    : extent_is(scale->dims[i], 1) ? x->dims[i].max
                                                   : 1;
    Draft draft = draft_node(c, NODE_DEQUANTIZE, TYPE_F32);
    draft_input(&draft, ROLE_X, x);
    draft_input(&draft, ROLE_SCALE, scale);
    draft_integers(&draft, OPT_BLOCK_SIZE, blocks, x->rank);
    return draft_result(&draft, ROLE_Y, type);
}

Value *quantise(const Call *c, Value *x, Value *scale, Value *zero, const ElementType *element)
{
    /* The quotient is rounded to the scale's type, or to the one that "precision" names. */
    const int64_t precision = attribute_integer(c, "precision", 0);
    DataType type = precision ? element_type(c, precision)->type : scale->type;
    type = type_must_round(type) ? TYPE_F32 : type;
    Value *y =
        op_widen(c, op_map_to(c, PW_DIV, op_convert(c, x, type_arithmetic(type)), scale, type));
    if (!type_is_float(element->type))
        y = op_unary(c, PW_ROUND, y);
    return saturate_to(c, zero && !is_known_to_be(zero, 0) ? op_add(c, y, zero) : y, element);
}

/* Sets `*block`, which is 0 without blocks. */
static int quantised_axis(const Call *c, const Value *x, const Value *scale, int64_t *block)
{
    *block = attribute_integer(c, "block_size", 0) ? attribute_count(c, "block_size", 0) : 0;
    return *block || !extent_is(value_count(scale), 1) ? attribute_axis(c, 1, x->rank) : 0;
}

static void dequantize_linear(Call *c)
{
    Value *x = input(c, 0), *scale = real_input(c, 1);
    const int64_t dtype = attribute_integer(c, "output_dtype", 0);
    int64_t block;
    const int axis = quantised_axis(c, x, scale, &block);
    set_output(c, 0,
               dequantise(c, x, scale, optional_input(c, 2), axis, block,
                          dtype ? element_type(c, dtype)->type : scale->type));
}

static void quantize_linear(Call *c)
{
    Value *x = input(c, 0), *scale = input(c, 1), *zero = optional_input(c, 2);
    const int64_t dtype = attribute_integer(c, "output_dtype", 0);
    int64_t block;
    const int axis = quantised_axis(c, x, scale, &block);
    set_output(
        c, 0,
        quantise(c, x, by_element(c, scale, x, axis, block), by_element(c, zero, x, axis, block),
                 zero ? element_type_of(c, zero) : element_type(c, dtype ? dtype : ELEMENT_UINT8)));
}

void quantise_dynamically(const Call *c, Value *x, Value **results)
{
    Value *ends[2];
    for (int i = 0; i < 2; i++) {
        ends[i] = op_reduce(c, i ? REDUCE_MAX : REDUCE_MIN, op_widen(c, x), axes_from(0, x->rank));
        ends[i] = op_scalar(c, i ? PW_MAX : PW_MIN, op_reshape(c, ends[i], (Shape){0}), 0);
    }
    Value *scale = op_scalar(c, PW_DIV, op_sub(c, ends[1], ends[0]), UINT8_MAX);
    results[1] = scale = op_keep(c, op_scalar(c, PW_CMP_NEQ, scale, 0), scale, 1);
    results[2] = op_map_to(c, PW_DIV, op_unary(c, PW_NEG, ends[0]), scale, TYPE_U8);
    results[0] = quantise(c, x, scale, results[2], element_type(c, ELEMENT_UINT8));
}

static void dynamic_quantize_linear(Call *c)
{
    Value *results[3];
    quantise_dynamically(c, real_input(c, 0), results);
    for (int i = 0; i < 3; i++)
        set_output(c, i, results[i]);
}

/* Inputs `i` to `i + 2` are codes, their scale and their zero point. */
static Value *real_operand(const Call *c, int i)
{
    return dequantise(c, input(c, i), real_input(c, i + 1), optional_input(c, i + 2), 0, 0,
                      TYPE_F32);
}

/* Each operand takes three inputs, and the result's scale and zero point follow. */
static void quantised_function(Call *c)
{
    const PointwiseMode mode = (PointwiseMode)c->row->variant;
    const int after = 3 * pointwise_operands[mode];
    Value *y = op_map(c, mode, real_operand(c, 0), after > 3 ? real_operand(c, 3) : NULL);
    set_output(c, 0,
               quantise(c, y, input(c, after), optional_input(c, after + 1),
                        element_type_of(c, input(c, 0))));
}

static void quantised_global_average(Call *c)
{
    Value *x = input_of_rank(c, 0, 3, MAX_RANK);
    const Axes axes = axes_from(2, x->rank) >> (attribute_integer(c, "channels_last", 0) != 0);
    set_output(c, 0,
               quantise(c, op_reduce(c, REDUCE_AVG, real_operand(c, 0), axes), input(c, 3),
                        optional_input(c, 4), element_type_of(c, x)));
}

const Operator quantize_operators[] = {
    {"QuantizeLinear", quantize_linear, 2, 3, "axis block_size output_dtype precision saturate", 0,
     "To float8e5m2 it must saturate"},
    {"DequantizeLinear", dequantize_linear, 2, 3, "axis block_size output_dtype", 0, ""},
    {"DynamicQuantizeLinear", dynamic_quantize_linear, 1, 1, "", 0, ""},
    {"com.microsoft.QuantizeLinear", quantize_linear, 2, 3, "axis", 0, ""},
    {"com.microsoft.DequantizeLinear", dequantize_linear, 2, 3, "axis", 0, ""},
    {"com.microsoft.QLinearAdd", quantised_function, 7, 8, "", PW_ADD, ""},
    {"com.microsoft.QLinearMul", quantised_function, 7, 8, "", PW_MUL, ""},
    {"com.microsoft.QLinearSigmoid", quantised_function, 4, 5, "", PW_SIGMOID_FWD, ""},
    {"com.microsoft.QLinearGlobalAveragePool", quantised_global_average, 5, 5, "channels_last", 0,
     ""},
    {0}};
