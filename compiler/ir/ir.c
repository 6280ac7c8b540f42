/* Making values: the bare ones, maps and reductions. */
#include "ir/ir.h"

#include "graph/number.h"
#include "ir/function.h"
#include "ir/intern.h"

#include <math.h>

Ir *ir_new(IndexPool *pool, const Graph *graph, const PlanOptions *options, Diag *diag)
{
    Arena *arena = index_pool_arena(pool);
    Ir ir = {.arena = arena,
             .pool = pool,
             .graph = graph,
             .options = options,
             .diag = diag,
             .values = arena_list(arena),
             .concatenations = arena_list(arena),
             .of_tensor = ARENA_NEW(arena, Value *, graph->tensor_count),
             .known = intern_table(arena, options->no_fuse)};
    return ARENA_COPY(arena, Ir, &ir, 1);
}

Value *ir_value(Ir *ir, Op op, DataType type, int rank, const Extent *dims, int arg_count,
                Value *const *args)
{
    int *order = ARENA_NEW(ir->arena, int, rank);
    for (int i = 0; i < rank; i++)
        order[i] = i;
    Value *value = ARENA_NEW(ir->arena, Value, 1);
    value->id = (int)ir->values->len;
    value->op = op;
    value->type = value->exact = type;
    value->arithmetic = type_arithmetic(type);
    value->rank = rank;
    bool same_dims = arg_count && args[0]->dims == dims;
    value->dims = same_dims ? dims : ARENA_COPY(ir->arena, Extent, dims, rank);
    value->order = order;
    value->spread = extent_product(dims, rank).typical;
    value->arg_count = arg_count;
    value->args = ARENA_COPY(ir->arena, Value *, args, arg_count);
    value->node = ir->node;
    g_ptr_array_add(ir->values, value);
    return value;
}

Value *ir_result(Ir *ir, Value *anchor, int result, DataType type, int rank, const Extent *dims)
{
    Value *value = ir_value(ir, OP_RESULT, type, rank, dims, 1, &anchor);
    value->result = result;
    return value;
}

DataType ir_arithmetic(const Ir *ir)
{
    return type_arithmetic(ir->node->compute);
}

Value *ir_constant(Ir *ir, DataType type, Number number)
{
    Extent one = extent_of(1);
    Value *value = ir_value(ir, OP_CONSTANT, type, 1, &one, 0, NULL);
    value->number = number_rounded(number, type);
    value->spread = 0;
    value->node = NULL;
    return ir_intern(ir, value);
}

Value *ir_number(Ir *ir, double number)
{
    return ir_constant(ir, ir_arithmetic(ir), number_of(number));
}

Value *ir_index(Ir *ir, const Index *index, int rank, const Extent *dims)
{
    bool wide = index->high > INT32_MAX || index->low < INT32_MIN;
    Value *value = ir_value(ir, OP_INDEX, wide ? TYPE_I64 : TYPE_I32, rank, dims, 0, NULL);
    value->index = index;
    value->spread = 0;
    return ir_intern(ir, value);
}

/* A map follows the layout of its largest operand. */
static void map_inherit(Value *map)
{
    const Value *main = map->args[0];
    for (int i = 1; i < map->arg_count; i++)
        if (map->args[i]->spread > main->spread)
            main = map->args[i];
    if (!map->buffer) {
        map->order = main->order;
        map->spread = main->spread;
    }
    bool converts = map->function == FN_CAST || map->function == PW_IDENTITY;
    if (converts && type_holds(map->type, main->exact))
        map->exact = main->exact;
}

/* The operands have one shape. */
static Value *make_map(Ir *ir, DataType type, int function, int count, Value *const *operands)
{
    Value *value =
        ir_value(ir, OP_MAP, type, operands[0]->rank, operands[0]->dims, count, operands);
    value->function = function;
    map_inherit(value);
    return ir_intern(ir, value);
}

Value *ir_named(Ir *ir, Value *value, DataType type, const char *name)
{
    Value *named = ir_value(ir, OP_MAP, type, value->rank, value->dims, 1, &value);
    named->function = ir_needs_no_cast(value, type) ? PW_IDENTITY : FN_CAST;
    named->name = name;
    map_inherit(named);
    return named;
}

Value *ir_rebuild(Ir *ir, const Value *model, Value *const *args)
{
    Value *value = ARENA_COPY(ir->arena, Value, model, 1);
    value->id = (int)ir->values->len;
    value->args = ARENA_COPY(ir->arena, Value *, args, model->arg_count);
    g_ptr_array_add(ir->values, value);
    if (value->op == OP_MAP)
        map_inherit(value);
    else if (value->op == OP_VIEW)
        view_inherit(ir, value);
    else if (value->op == OP_REDUCE || value->op == OP_SCAN)
        value->order = args[0]->order;
    return model->interned ? ir_intern(ir, value) : value;
}

Value *ir_cast(Ir *ir, Value *value, DataType type)
{
    return value->type == type ? value : make_map(ir, type, FN_CAST, 1, &value);
}

static Value *convert(Ir *ir, Value *value, DataType arithmetic)
{
    if (value->arithmetic == arithmetic)
        return value;
    if (value->op == OP_CONSTANT && type_is_float(arithmetic) && !type_is_integer64(value->type))
        return ir_constant(ir, arithmetic, value->number);
    return ir_cast(ir, value, arithmetic);
}

Value *ir_apply(Ir *ir, DataType arithmetic, int function, int count, Value *const *operands)
{
    enum { MOST = 5 };
    g_assert(count >= 1 && count <= MOST);
    int rank = 0;
    for (int i = 0; i < count; i++)
        rank = MAX(rank, operands[i]->rank);
    Extent dims[MAX_IR_RANK];
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = extent_of(1);
        for (int i = 0; i < count; i++) {
            int own = axis - rank + operands[i]->rank;
            if (own >= 0 && !extent_is(operands[i]->dims[own], 1))
                dims[axis] = operands[i]->dims[own];
        }
    }

    bool direct = type_is_float(arithmetic) || function_info[function].on_integers != NULL;
    /* These round, or read bits, from whatever type their operand has. */
    bool as_is = function == FN_CAST_UP || function == FN_CODE || function == PW_BITCAST;
    Value *args[MOST] = {0};
    for (int i = 0; i < count; i++) {
        Value *arg = as_is ? operands[i] : convert(ir, operands[i], direct ? arithmetic : TYPE_F64);
        args[i] = ir_broadcast(ir, arg, rank, dims);
    }
    if (function == PW_IDENTITY)
        return args[0];
    Value *result = make_map(ir, direct ? arithmetic : TYPE_F64, function, count, args);
    return direct ? result : convert(ir, result, arithmetic);
}

Value *ir_map_in(Ir *ir, DataType arithmetic, int function, Value *a, Value *b, Value *c)
{
    return ir_apply(ir, arithmetic, function, c ? 3 : b ? 2 : 1, (Value *[]){a, b, c});
}

Value *ir_map(Ir *ir, int function, Value *a, Value *b, Value *c)
{
    return ir_map_in(ir, ir_arithmetic(ir), function, a, b, c);
}

double reducer_identity(Reducer reducer)
{
    static const double identities[REDUCER_COUNT] = {[REDUCER_PRODUCT] = 1,
                                                     [REDUCER_MIN] = INFINITY,
                                                     [REDUCER_MAX] = -INFINITY,
                                                     [REDUCER_ARG_MAX] = -INFINITY,
                                                     [REDUCER_SOFTMAX] = -INFINITY};
    return identities[reducer];
}

Value *ir_reduce(Ir *ir, Reduce reduce, Value *a, Value *b)
{
    const DataType type = ir_arithmetic(ir);
    a = ir_never_empty(ir, convert(ir, a, type), reduce.axes, reducer_identity(reduce.reducer));
    Extent dims[MAX_IR_RANK];
    for (int i = 0; i < a->rank; i++) {
        if (extent_is(a->dims[i], 1))
            reduce.axes &= ~(UINT64_C(1) << i);
        dims[i] = reduce.axes >> i & 1 ? extent_of(1) : a->dims[i];
    }
    if (!reduce.axes && reduce.field == 0)
        return a;
    if (b)
        b = ir_broadcast(ir, convert(ir, b, TYPE_I32), a->rank, a->dims);
    Value *value = ir_value(ir, OP_REDUCE, b && reduce.field ? TYPE_I32 : type, a->rank, dims,
                            b ? 2 : 1, (Value *[]){a, b});
    value->reduce = reduce;
    value->order = a->order;
    return ir_intern(ir, value);
}

Value *ir_integer(Ir *ir, int64_t number)
{
    return ir_constant(ir, TYPE_I32, (Number){(double)number, number});
}

Value *ir_integer_map(Ir *ir, int function, Value *a, Value *b, Value *c)
{
    return ir_map_in(ir, TYPE_I32, function, a, b, c);
}
