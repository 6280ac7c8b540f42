/* A custom node's kernel sees each tensor in memory, in the layout that the graph declares. */
#include "lower/stores.h"

static Value *operand(Ir *ir, const Tensor *tensor)
{
    Value *value = ir_tensor(ir, tensor);
    if (value->buffer && value->buffer->tensor == tensor)
        return value;
    return ir_copy(ir, value, tensor->type, declared_order(ir, tensor));
}

static bool can_lower(Ir *ir)
{
    const Node *node = ir->node;
    GHashTable *sources = ir->options->custom_ops;
    if (!sources || !g_hash_table_contains(sources, node->custom.id)) {
        g_autofree char *id = g_strescape(node->custom.id, NULL);
        return diag_error(ir->diag, node->place,
                          "custom op \"%s\" has no kernel; give one with --custom-op %s=FILE.hip",
                          id, id);
    }
    for (int i = 0; i < node->port_count; i++) {
        const Tensor *tensor = node->ports[i].tensor;
        if (tensor->ragged_offsets || tensor->tiling || type_info[tensor->type].bits < 8)
            return diag_error(ir->diag, node->ports[i].place,
                              "a custom op cannot take a ragged, tiled or packed tensor; "
                              "use strides and a type of 8 bits or more");
    }
    return true;
}

void lower_custom(Ir *ir)
{
    const Node *node = ir->node;
    if (!can_lower(ir))
        return;
    Value **args = ARENA_NEW(ir->arena, Value *, node->port_count);
    int arg_count = 0, result_count = 0;
    for (int i = 0; i < node->port_count; i++)
        if (!node->ports[i].is_output)
            args[arg_count++] = operand(ir, node->ports[i].tensor);
    Value *anchor = ir_value(ir, OP_CUSTOM, TYPE_F32, 0, NULL, arg_count, args);

    for (int i = 0; i < node->port_count; i++) {
        const Tensor *tensor = node->ports[i].tensor;
        if (!node->ports[i].is_output)
            continue;
        Value *result =
            ir_result(ir, anchor, result_count++, tensor->type, tensor->rank, tensor->dims);
        result->name = tensor->name;
        result->order = declared_order(ir, tensor);
        if (tensor->is_virtual || tensor->updates)
            ir_materialize(ir, result);
        else
            result->buffer = buffer_of_tensor(ir, tensor);
        ir->of_tensor[tensor->number] = result;
        if (tensor->updates)
            state_update(ir, tensor, result);
    }
}
