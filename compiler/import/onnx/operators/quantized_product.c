/* Products of integer codes, and products and lookups with weights of a few bits. */
#include "import/onnx/operators/operators.h"

/* Codes as int8, which the matrix instructions take, and their zero point to match: NULL for 0. */
static Value *as_signed(const Call *c, Value *x, Value **zero)
{
    require(c, x->type == TYPE_I8 || x->type == TYPE_U8, "an operand is %s; need int8 or uint8",
            type_info[x->type].json);
    *zero = *zero ? op_widen(c, *zero) : known_number(c, TYPE_I32, 0);
    if (x->type == TYPE_U8) {
        const char *name = x->name;
        *zero = op_scalar(c, PW_SUB, *zero, 128);
        x = x->data ? op_recode(c, x->data, 8, 128, value_shape(x))
                    : op_map_to(c, PW_SUB, x, known_number(c, TYPE_I32, 128), TYPE_I8);
        x->name = name;
    }
    *zero = is_known_to_be(*zero, 0) ? NULL : *zero;
    return x;
}

/* A vector of scales or zero points has one for each row of a product's left operand. */
static Value *by_row(const Call *c, Value *parameter)
{
    if (parameter && extent_is(value_count(parameter), 1))
        return op_reshape(c, parameter, (Shape){0});
    return parameter && parameter->rank == 1 ? op_unsqueeze(c, parameter, 1) : parameter;
}

/* The sum of (a - za)(b - zb) is that of ab, less zb times that of a - za, less za times that of b.
 */
static Value *integer_product(const Call *c, Value *a, Value *a_zero, Value *b, Value *b_zero)
{
    require(c, a->rank && b->rank, "a scalar cannot be multiplied as a matrix");
    const bool is_row = a->rank == 1, is_column = b->rank == 1;
    a_zero = by_row(c, a_zero);
    a = as_signed(c, is_row ? op_unsqueeze(c, a, 0) : a, &a_zero);
    b = as_signed(c, is_column ? op_unsqueeze(c, b, 1) : b, &b_zero);
    Value *y = op_matmul(c, a, b, TYPE_I32);
    if (a_zero)
        y = op_sub(c, y, op_mul(c, op_sum(c, b, 1U << (b->rank - 2), TYPE_I32), a_zero));
    if (b_zero) {
        Value *rows = op_sum(c, op_sub(c, op_widen(c, a), a_zero), 1U << (a->rank - 1), TYPE_I32);
        y = op_sub(c, y, op_mul(c, rows, b_zero));
    }
    return op_squeeze(c, y, (Axes)is_row << (y->rank - 2) | (Axes)is_column << (y->rank - 1));
}

static Value *scaled(const Call *c, Value *sum, Value *a_scale, Value *b_scale)
{
    return op_mul(c, op_convert(c, sum, TYPE_F32),
                  op_mul(c, op_widen(c, by_row(c, a_scale)), b_scale));
}

static void matmul_integer(Call *c)
{
    set_output(
        c, 0,
        integer_product(c, input(c, 0), optional_input(c, 2), input(c, 1), optional_input(c, 3)));
}

static void matmul_integer_to_float(Call *c)
{
    Value *y =
        integer_product(c, input(c, 0), optional_input(c, 4), input(c, 1), optional_input(c, 5));
    y = op_add(c, scaled(c, y, real_input(c, 2), input(c, 3)), optional_input(c, 6));
    set_output(c, 0, op_convert(c, y, input(c, 2)->type));
}

static void dynamic_quantize_matmul(Call *c)
{
    Value *a[3];
    quantise_dynamically(c, real_input(c, 0), a);
    Value *y = integer_product(c, a[0], a[2], input(c, 1), optional_input(c, 3));
    set_output(c, 0, op_add(c, scaled(c, y, a[1], input(c, 2)), optional_input(c, 4)));
}

/* Input `i` is the result's scale, and the next its zero point. */
static void set_requantised(const Call *c, Value *y, int i)
{
    set_output(c, 0,
               quantise(c, y, op_widen(c, by_row(c, input(c, i))), by_row(c, input(c, i + 1)),
                        element_type_of(c, input(c, i + 1))));
}

static void quantised_matmul(Call *c)
{
    require(c, input(c, 7)->type != TYPE_I8,
            "an int8 result is not supported, as it wraps in ONNX's tests and saturates in ONNX "
            "Runtime; quantise the model in the QDQ format");
    Value *sum = integer_product(c, input(c, 0), input(c, 2), input(c, 3), input(c, 5));
    set_requantised(c, scaled(c, sum, input(c, 1), input(c, 4)), 6);
}

static void quantised_gemm(Call *c)
{
    Value *a = input_of_rank(c, 0, 2, 2), *b = input_of_rank(c, 3, 2, 2);
    a = op_move_axis(c, a, attribute_integer(c, "transA", 0) != 0, 0);
    b = op_move_axis(c, b, attribute_integer(c, "transB", 0) != 0, 0);
    Value *y = op_add(c, integer_product(c, a, input(c, 2), b, input(c, 5)), optional_input(c, 6));
    y = op_scalar(c, PW_MUL, scaled(c, y, input(c, 1), input(c, 4)), attribute_real(c, "alpha", 1));
    if (optional_input(c, 7))
        set_requantised(c, y, 7);
    else
        set_output(c, 0, y);
}

/* Padding stands for the zero point, so that is subtracted first. */
static Value *integer_conv(const Call *c, Value *x, Value *x_zero, Value *w, Value *w_zero)
{
    x = as_signed(c, x, &x_zero);
    w = as_signed(c, w, &w_zero);
    if (x_zero)
        x = op_map_to(c, PW_SUB, x, by_row(c, x_zero), TYPE_I16);
    if (w_zero)
        w = op_map_to(c, PW_SUB, w, op_along(c, w_zero, 0, w->rank), TYPE_I16);
    return convolve(c, x, w, TYPE_I32);
}

static void conv_integer(Call *c)
{
    set_output(
        c, 0,
        integer_conv(c, input(c, 0), optional_input(c, 2), input(c, 1), optional_input(c, 3)));
}

static void quantised_conv(Call *c)
{
    Value *y = integer_conv(c, input(c, 0), input(c, 2), input(c, 3), input(c, 5));
    y = op_add(c, y, op_along(c, optional_input(c, 8), 1, y->rank));
    set_requantised(c, scaled(c, y, input(c, 1), op_along(c, input(c, 4), 1, y->rank)), 6);
}

/* Known bytes as rows of `width` codes of that many bits. Below 8 bits, each is less 8. */
static Value *unpacked(const Call *c, Value *bytes, int bits, Shape rows, Extent width,
                       const char *what)
{
    Shape shape = rows;
    shape_append(c, &shape, extent_of(round_up(width.max * bits, 8) / bits));
    const Extent count = value_count(value_new(c, TYPE_U8, shape));
    require(c,
            need_known(c, bytes, what)->type == TYPE_U8 &&
                extent_is(value_count(bytes), count.max * bits / 8),
            "%s is %s %s, which does not suit the attributes", what, type_info[bytes->type].json,
            shown_dims(c, bytes));
    Value *codes = op_recode(c, bytes->data, bits, bits == 8 ? 128 : 8, shape);
    codes->name = bytes->name;
    return op_slice(c, codes, rows.rank, extent_of(0), width);
}

static int attribute_bits(const Call *c)
{
    const int64_t bits = attribute_integer(c, "bits", 4);
    require(c, bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8");
    return (int)bits;
}

/* Zero points to go with unpacked() codes. By default they are half the codes' range. */
static Value *unpacked_zeros(const Call *c, Value *zeros, int bits, const Value *scales)
{
    const int offset = bits == 8 ? 128 : 8, last = scales->rank - 1;
    if (!zeros)
        return known_number(c, TYPE_I8, (1 << (bits - 1)) - offset);
    if (type_is_float(zeros->type))
        return op_scalar(c, PW_SUB, op_widen(c, op_reshape(c, zeros, value_shape(scales))), offset);
    return unpacked(c, zeros, bits, value_dims(scales, 0, last), scales->dims[last],
                    "the zero points");
}

static void matmul_n_bits(Call *c)
{
    Value *a = real_input(c, 0);
    const int bits = attribute_bits(c);
    const int64_t k = attribute_count(c, "K", 0), block = attribute_count(c, "block_size", 0);
    const Extent n = extent_of(attribute_count(c, "N", 0));
    require(c, !optional_input(c, 4), "g_idx is not supported");
    Value *scales = op_reshape(c, real_input(c, 2), SHAPE(n, extent_of(ceil_div(k, block))));
    Value *w = unpacked(c, input(c, 1), bits, SHAPE(n), extent_of(round_up(k, block)), "B");
    w = dequantise(c, w, scales, unpacked_zeros(c, optional_input(c, 3), bits, scales), 1, block,
                   a->type);
    w = op_move_axis(c, op_slice(c, w, 1, extent_of(0), extent_of(k)), 1, 0);
    Value *y = op_matmul(c, a, w, optional_input(c, 5) ? type_arithmetic(a->type) : a->type);
    set_output(c, 0, op_convert(c, op_add(c, y, optional_input(c, 5)), a->type));
}

static void gather_block_quantized(Call *c)
{
    Value *x = input_of_rank(c, 0, 1, MAX_RANK), *zeros = optional_input(c, 3);
    Value *scales = input_of_rank(c, 2, x->rank, x->rank);
    const int axis = axis_within(c, attribute_integer(c, "gather_axis", 0), x->rank);
    const int blocked = axis_within(c, attribute_integer(c, "quantize_axis", 1), x->rank);
    if (x->type == TYPE_U8 && !x->held) {
        const int bits = attribute_bits(c), last = x->rank - 1;
        x = unpacked(c, x, bits, value_dims(x, 0, last), extent_scale(x->dims[last], 8 / bits),
                     "the data");
        zeros = unpacked_zeros(c, zeros, bits, scales);
    }
    x = dequantise(c, x, scales, zeros, blocked, attribute_count(c, "block_size", 128),
                   real_input(c, 2)->type);
    set_output(c, 0, op_gather(c, x, axis, op_wrap_indices(c, input(c, 1), x->dims[axis])));
}

const Operator quantized_product_operators[] = {
    {"MatMulInteger", matmul_integer, 2, 4, "", 0, ""},
    {"QLinearMatMul", quantised_matmul, 8, 8, "", 0, "The result must be uint8"},
    {"ConvInteger", conv_integer, 2, 4, CONV_ATTRIBUTES, 0, ""},
    {"QLinearConv", quantised_conv, 8, 9, CONV_ATTRIBUTES, 0, ""},
    {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float, 4, 7, "", 0, ""},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul, 3, 5, "", 0, ""},
    {"com.microsoft.QGemm", quantised_gemm, 6, 9, "alpha transA transB", 0, ""},
    {"com.microsoft.MatMulNBits", matmul_n_bits, 3, 6, "K N accuracy_level bits block_size", 0,
     "Known weights of 2, 4 or 8 bits. No g_idx. A is not rounded, whatever accuracy_level allows"},
    {"com.microsoft.GatherBlockQuantized", gather_block_quantized, 3, 4,
     "bits block_size gather_axis quantize_axis", 0, ""},
    {0}};
