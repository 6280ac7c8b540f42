/* One pass over the lowered values, in order. Maps and views are rebuilt as they are, but take
 * their layouts anew from their operands, so that a layout which an anchor prefers spreads
 * downstream. */
#include "kernels/select.h"

#include "kernels/concatenation.h"

static Value *select_result(Ir *ir, const Value *lowered, Value *const *args)
{
    return args[0]->op == OP_ATTENTION ? select_attention_result(ir, lowered, args)
                                       : ir_rebuild(ir, lowered, args);
}

static Value *select_map(Ir *ir, const Value *lowered, Value *const *args)
{
    Value *value = ir_rebuild(ir, lowered, args);
    if ((lowered->worth_storing && !ir->workspace_limited) ||
        (lowered->name && ir->options->no_fuse))
        ir_materialize(ir, value);
    return value;
}

/* Any other operation is rebuilt unchanged. */
static Selector *const selectors[OP_COUNT] = {
    [OP_MAP] = select_map,   [OP_REDUCE] = select_reduction,    [OP_EINSUM] = select_einsum,
    [OP_CONV] = select_conv, [OP_ATTENTION] = select_attention, [OP_RESULT] = select_result,
};

/* By id: whether more than one node, besides its own, reads the value. The caller frees it. */
static bool *find_many_readers(const Ir *lowered)
{
    g_autofree const Node **first = g_new0(const Node *, lowered->values->len);
    bool *many = g_new0(bool, lowered->values->len);
    for (guint id = 0; id < lowered->values->len; id++) {
        const Value *value = g_ptr_array_index(lowered->values, id);
        for (int i = 0; value->op != OP_VIEW && i < value->arg_count; i++) {
            const Value *base = ir_base(value->args[i]);
            if (base->node == value->node)
                continue;
            many[base->id] |= first[base->id] && first[base->id] != value->node;
            first[base->id] = value->node;
        }
    }
    return many;
}

/* Whether the map's result is about as accurate as its operands. */
static bool is_smooth(const Value *value)
{
    static const bool smooth[FN_COUNT] = {[PW_IDENTITY] = true,
                                          [FN_CAST] = true,
                                          [PW_ADD] = true,
                                          [PW_MUL] = true,
                                          [PW_DIV] = true,
                                          [PW_MAX] = true,
                                          [PW_MIN] = true,
                                          [PW_RELU_FWD] = true,
                                          [PW_SWISH_FWD] = true,
                                          [PW_GELU_FWD] = true,
                                          [PW_GELU_APPROX_TANH_FWD] = true};
    return value->op == OP_VIEW ||
           (value->op == OP_MAP && smooth[value->function] && type_is_float(value->type));
}

/* By id: the most bits of the value's mantissa that anything sees. The caller frees it. */
static int *find_seen_bits(const Ir *lowered)
{
    int *seen = g_new0(int, lowered->values->len);
    for (guint id = lowered->values->len; id-- > 0;) {
        const Value *value = g_ptr_array_index(lowered->values, id);
        const int own = type_is_float(value->type) ? type_info[value->type].mantissa_bits : INT_MAX;
        seen[id] = value->buffer ? own : MIN(seen[id], own);
        for (int i = 0; i < value->arg_count; i++) {
            int *arg = &seen[value->args[i]->id];
            *arg = is_smooth(value) ? MAX(*arg, seen[id]) : INT_MAX;
        }
    }
    return seen;
}

Ir *select_ir(const Ir *lowered, const Target *target, bool workspace_limited)
{
    Ir *ir = ir_new(lowered->pool, lowered->graph, lowered->options, lowered->diag);
    ir->target = target;
    ir->workspace_limited = workspace_limited;

    g_autofree Value **selected = g_new(Value *, lowered->values->len); /* by lowered id */
    g_autoptr(GPtrArray) args = g_ptr_array_new();
    g_autofree bool *has_many_readers = find_many_readers(lowered);
    g_autofree int *seen_bits = find_seen_bits(lowered);
    Homes *homes = homes_new(ir, lowered);
    for (guint id = 0; id < lowered->values->len; id++) {
        const Value *value = g_ptr_array_index(lowered->values, id);
        g_ptr_array_set_size(args, 0);
        for (int i = 0; i < value->arg_count; i++)
            g_ptr_array_add(args, selected[value->args[i]->id]);
        Selector *selector = selectors[value->op] ? selectors[value->op] : ir_rebuild;
        ir->node = value->node;
        ir->seen_bits = seen_bits[id];
        selected[id] = homes_settle(homes, value, selector(ir, value, (Value *const *)args->pdata));
        selected[id]->has_many_readers |= has_many_readers[id];
    }
    ir->node = NULL;
    for (int i = 0; i < ir->graph->tensor_count; i++)
        if (lowered->of_tensor[i])
            ir->of_tensor[i] = selected[lowered->of_tensor[i]->id];

    /* Last, because a later anchor may have changed the layout of a reduction's operand. */
    for (guint id = 0; id < ir->values->len; id++) {
        Value *value = g_ptr_array_index(ir->values, id);
        if (value->op == OP_REDUCE)
            select_row_method(ir, value);
    }
    return ir;
}
