/* Where the graph's tensors meet the IR's values. */
#include "lower/stores.h"

const int *declared_order(Ir *ir, const Tensor *tensor)
{
    return order_by_strides(ir->arena, tensor->rank, tensor->dims, tensor->strides);
}

Buffer *buffer_of_tensor(Ir *ir, const Tensor *tensor)
{
    Buffer buffer = {.name = tensor->name,
                     .tensor = tensor,
                     .type = tensor->type,
                     .rank = tensor->rank,
                     .dims = tensor->dims,
                     .strides = tensor->strides,
                     .alignment = tensor->alignment};
    if (tensor->ragged_offsets)
        buffer.ragged_offsets = ir_tensor(ir, tensor->ragged_offsets)->buffer;
    return ARENA_COPY(ir->arena, Buffer, &buffer, 1);
}

Value *ir_tensor(Ir *ir, const Tensor *tensor)
{
    Value **value = &ir->of_tensor[tensor->number];
    if (*value)
        return *value;
    if (tensor->kind == TENSOR_CONSTANT) {
        Value *constant = ir_constant(ir, tensor->type, tensor->value);
        return *value = ir_reshape(ir, constant, tensor->rank, tensor->dims);
    }
    Buffer *buffer = tensor->kind == TENSOR_SCALAR ? NULL : buffer_of_tensor(ir, tensor);
    Value *input = ir_value(ir, buffer ? OP_INPUT : OP_SCALAR, tensor->type, tensor->rank,
                            tensor->dims, 0, NULL);
    input->node = NULL;
    input->name = tensor->name;
    input->tensor = tensor;
    input->buffer = buffer;
    input->order = declared_order(ir, tensor);
    return *value = input;
}

Value *ir_operand(Ir *ir, Role role)
{
    for (int i = 0; i < ir->node->port_count; i++) {
        const Port *port = &ir->node->ports[i];
        if (port->role == role && !port->is_output)
            return ir_tensor(ir, port->tensor);
    }
    return NULL;
}

/* An output of packed elements is written as bytes, so that no two threads share one. */
static void write_packed(Ir *ir, const Tensor *tensor, Value *value)
{
    int bits = type_info[tensor->type].bits;
    Extent count = extent_product(tensor->dims, tensor->rank);
    Extent bytes = extent_of(type_bytes(tensor->type, count.max));
    const int *order = declared_order(ir, tensor);
    Value *stream = ir_reshape(ir, ir_transpose(ir, value, order), 1, &count);
    const Index *first_bit = index_times(index_axis(ir->pool, 0, bytes), 8);

    Value *word = ir_integer(ir, 0);
    for (int i = 0; i * bits < 8; i++) {
        Guard inside = {index_plus(index_div(first_bit, extent_of(bits)), i), count};
        Value *element = ir_padded_view(ir, stream, 1, &bytes, &inside.index, 1, &inside, 0);
        Value *code = ir_integer_map(ir, FN_CODE, element, NULL, NULL);
        code = ir_integer_map(ir, FN_SHIFT_LEFT, code, ir_integer(ir, (int64_t)i * bits), NULL);
        word = i ? ir_integer_map(ir, FN_BIT_OR, word, code, NULL) : code;
    }
    Value *skipped = ir_index(ir, index_mod(first_bit, extent_of(bits)), 1, &bytes);
    word = ir_integer_map(ir, FN_SHIFT_RIGHT, word, skipped, NULL);
    word = ir_integer_map(ir, FN_BIT_AND, word, ir_integer(ir, 0xff), NULL);

    Value *packed = ir_copy(ir, word, TYPE_U8, NULL);
    packed->buffer->name = packed->name = tensor->name;
    packed->buffer->tensor = tensor;
    packed->buffer->alignment = tensor->alignment;
}

/* Whether `value` only rearranges or widens another tensor, and so needs no value of its own. A
 * long chain of views gets one all the same, as every later walk would go down the whole chain. */
static bool is_alias(const Ir *ir, const Tensor *tensor, const Value *value)
{
    enum { LONGEST_CHAIN = 64 };
    const Value *base = value;
    for (int views = 0; base->op == OP_VIEW && !base->buffer; base = base->args[0])
        if (++views > LONGEST_CHAIN)
            return false;
    return tensor->is_virtual && !ir->options->no_fuse && base->name &&
           ir_needs_no_cast(value, tensor->type);
}

static void define(Ir *ir, const Tensor *tensor, Value *value)
{
    value = ir_broadcast(ir, value, tensor->rank, tensor->dims);
    if (!is_alias(ir, tensor, value))
        value = ir_named(ir, value, tensor->type, tensor->name);
    ir->of_tensor[tensor->number] = value;

    if (tensor->is_virtual)
        return;
    if (tensor->updates) {
        state_update(ir, tensor, value);
    } else if (type_info[tensor->type].bits >= 8) {
        value->buffer = buffer_of_tensor(ir, tensor);
        value->order = declared_order(ir, tensor);
        value->spread = extent_product(value->dims, value->rank).typical;
    } else {
        write_packed(ir, tensor, value);
    }
}

void ir_define(Ir *ir, Role role, Value *value)
{
    for (int i = 0; i < ir->node->port_count; i++)
        if (ir->node->ports[i].role == role && ir->node->ports[i].is_output)
            define(ir, ir->node->ports[i].tensor, value);
}
