/* Which values lie in memory, and in what layout. */
#include "ir/ir.h"

void order_channels_last(int rank, int *order)
{
    for (int i = 0; i < rank; i++)
        order[i] = i == 0 ? 0 : i == rank - 1 ? 1 : i + 1;
}

const int *order_by_strides(Arena *arena, int rank, const Extent *dims, const Extent *strides)
{
    int *order = ARENA_NEW(arena, int, rank);
    int64_t step[MAX_IR_RANK];
    for (int i = 0; i < rank; i++) {
        step[i] = extent_is(dims[i], 1) || !strides[i].max ? INT64_MAX : ABS(strides[i].max);
        int place = i;
        for (; place && step[order[place - 1]] < step[i]; place--)
            order[place] = order[place - 1];
        order[place] = i;
    }
    return order;
}

/* Packed elements could not be written by one thread each, so the workspace gives them a byte. */
static DataType storage_type(DataType type)
{
    static const DataType of_class[] = {
        [CLASS_FLOAT] = TYPE_E4M3, [CLASS_INTEGER] = TYPE_I8, [CLASS_BOOLEAN] = TYPE_BOOL};
    return type_info[type].bits < 8 ? of_class[type_info[type].kind] : type;
}

Buffer *buffer_new(Arena *arena, const char *name, DataType type, int rank, const Extent *dims,
                   const int *order)
{
    Extent *strides = ARENA_NEW(arena, Extent, rank), stride = extent_of(1);
    for (int i = rank; i-- > 0;) {
        int axis = order ? order[i] : i;
        strides[axis] = stride;
        stride = extent_mul(stride, dims[axis]);
    }
    Buffer buffer = {.name = name,
                     .type = storage_type(type),
                     .rank = rank,
                     .dims = ARENA_COPY(arena, Extent, dims, rank),
                     .strides = strides,
                     .alignment = 256};
    return ARENA_COPY(arena, Buffer, &buffer, 1);
}

Buffer *buffer_slice(Arena *arena, const Buffer *whole, int axis, int64_t first, const Extent *dims)
{
    Buffer *slice = ARENA_COPY(arena, Buffer, whole, 1);
    slice->dims = dims;
    slice->whole = whole;
    slice->start = extent_scale(whole->strides[axis], first);
    return slice;
}

int64_t buffer_span(const Buffer *buffer)
{
    int64_t span = buffer->whole ? buffer->start.max + 1 : 1;
    for (int i = 0; i < buffer->rank; i++)
        span =
            saturating_add(span, saturating_mul(buffer->dims[i].max - 1, buffer->strides[i].max));
    return span;
}

Value *ir_base(Value *value)
{
    while (value->op == OP_VIEW && !value->buffer)
        value = value->args[0];
    return value;
}

void ir_materialize(Ir *ir, Value *value)
{
    if (value->buffer)
        return;
    const char *name = value->name ? value->name : value->node ? value->node->name : "";
    value->buffer =
        buffer_new(ir->arena, name, value->type, value->rank, value->dims, value->order);
}

Value *ir_in_memory(Ir *ir, Value *value)
{
    Value *base = ir_base(value);
    if (base->op != OP_CONSTANT && base->op != OP_SCALAR)
        ir_materialize(ir, base);
    return value;
}

void ir_prefer_fastest(Ir *ir, Value *value, int axis)
{
    Value *base = ir_base(value);
    if (base->buffer)
        return;
    Coords at = coords_axes(ir->pool, value->rank, value->dims);
    const Index *moving = at[axis];
    for (; value != base; value = value->args[0])
        at = coords_at(value->view.map, value->args[0]->rank, at);

    /* The base's axes that move with `axis` go last, in row-major order. */
    int *order = ARENA_NEW(ir->arena, int, base->rank), count = 0;
    for (int i = 0; i < base->rank; i++)
        if (!index_uses(at[base->order[i]], moving))
            order[count++] = base->order[i];
    for (int i = 0; i < base->rank; i++)
        if (index_uses(at[i], moving))
            order[count++] = i;
    base->order = order;
}

Value *ir_copy(Ir *ir, Value *value, DataType type, const int *order)
{
    if (type_must_round(type) || type_arithmetic(type) != value->arithmetic)
        value = ir_cast(ir, value, type);
    Value *copy = ir_value(ir, OP_MAP, type, value->rank, value->dims, 1, &value);
    copy->function = PW_IDENTITY;
    copy->name = ir_base(value)->name;
    if (type_holds(type, value->exact))
        copy->exact = value->exact;
    if (order)
        copy->order = ARENA_COPY(ir->arena, int, order, value->rank);
    ir_materialize(ir, copy);
    return copy;
}
