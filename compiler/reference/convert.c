#include "reference/convert.h"

#include "graph/node_table.h"
#include "tensors/parallel.h"

#include <float.h>

bool node_only_moves(const Node *node)
{
    switch (node->kind) {
    case NODE_RESHAPE:
    case NODE_TRANSPOSE:
    case NODE_SLICE:
    case NODE_CONCATENATE:
    case NODE_GATHER:
    case NODE_PAD:
    case NODE_SIZE:
        return true;
    case NODE_SCATTER:
    case NODE_INDEX_COPY:
        return node->along.mode == COMBINE_REPLACE;
    case NODE_POINTWISE:
        return node->pointwise.mode == PW_IDENTITY || node->pointwise.mode == PW_BINARY_SELECT ||
               node->pointwise.mode == PW_GEN_INDEX;
    case NODE_RESAMPLE:
        return node->resample.mode == RESAMPLE_MAXPOOL || node->resample.mode == RESAMPLE_NEAREST;
    default:
        return false;
    }
}

const Tensor *moved_result(const Node *node)
{
    return node_tensor(node, node->kind == NODE_POINTWISE ? ROLE_OUT_0 : ROLE_Y);
}

DataType arithmetic_of(const Node *node)
{
    return type_arithmetic(node->compute);
}

bool port_holds_data(const Node *node, const Port *port)
{
    DataType demanded = port_info(node->kind, port->role)->type;
    return port->role != ROLE_IN_2 && (!demanded || type_is_float(demanded));
}

static bool is_bitcast(const Node *node)
{
    return node->kind == NODE_POINTWISE && node->pointwise.mode == PW_BITCAST;
}

DataType operand_type(const Node *node, const Port *input)
{
    /* Pooling and sorting compare their elements as they are. */
    if (!port_holds_data(node, input) || is_bitcast(node) || node->kind == NODE_SORT ||
        (node_only_moves(node) && node->kind == NODE_RESAMPLE))
        return input->tensor->type;
    if (node_only_moves(node))
        return moved_result(node)->type;
    return arithmetic_of(node);
}

DataType unrounded_type(const Node *node, const Port *output)
{
    bool direct = node_only_moves(node) || is_bitcast(node) || !port_holds_data(node, output) ||
                  node->kind == NODE_QUANTIZE || node->kind == NODE_SORT;
    return direct ? output->tensor->type : arithmetic_of(node);
}

/* The last bit is set if any was lost, so that rounding the result again rounds only once. */
static double rounded_to_odd(int64_t value)
{
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    uint64_t unit = size >> DBL_MANT_DIG ? UINT64_C(1) << (64 - DBL_MANT_DIG) : 1;
    size = size % unit ? (size - size % unit) | unit : size;
    return value < 0 ? -(double)size : (double)size;
}

typedef struct {
    Array *array;
    DataType type;
} Conversion;

static void convert_range(void *context, int64_t begin, int64_t end)
{
    const Conversion *c = context;
    double *values = c->array->real;
    const int64_t *whole = c->array->whole;
    for (int64_t i = begin; i < end; i++)
        values[i] = value_as(c->type, whole ? rounded_to_odd(whole[i]) : values[i]);
}

void array_convert(Array *array, DataType type)
{
    if (type_is_integer64(type) && !array->whole) {
        array_keep_whole(array);
        for (int64_t i = 0; i < array->count; i++)
            array_set_whole(array, i, (int64_t)type_encode(TYPE_I64, array->real[i]));
    }
    if (!type_is_integer64(type) && type != TYPE_F64)
        parallel_for(array->count, 20, convert_range, &(Conversion){array, type});
    if (!type_is_integer64(type))
        g_clear_pointer(&array->whole, g_free);
}
