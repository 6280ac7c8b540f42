/* Nodes of the graph, made from Values. */
#include "import/onnx/build.h"

/* A node with its ports, options and tensors takes about this many bytes. */
enum { NODE_BYTES = 2000 };

Draft draft_node(const Call *c, NodeKind kind, DataType type)
{
    Draft draft = {
        c, {&c->importer->check, c->name, c->place, type_arithmetic(type)}, .node = NULL};
    draft.node = ARENA_NEW(c->arena, Node, 1);
    draft.node->kind = kind;
    return draft;
}

void draft_input(Draft *draft, Role role, Value *value)
{
    if (!value)
        return;
    spend(draft->call, sizeof(Port));
    compose_port(&draft->composer, draft->node, role, value_tensor(draft->call, value));
}

static void check_range(const Draft *draft, OptionKey key, int64_t integer)
{
    const OptionInfo *info = &option_info[key];
    require(draft->call, info->min == info->max || (integer >= info->min && integer <= info->max),
            "found %" PRId64 " for the %s; need %" PRId64 " to %" PRId64, integer, info->key,
            info->min, info->max);
}

void draft_integer(Draft *draft, OptionKey key, int64_t integer)
{
    check_range(draft, key, integer);
    compose_integer(&draft->composer, draft->node, key, integer);
}

void draft_integers(Draft *draft, OptionKey key, const int64_t *integers, int count)
{
    for (int i = 0; i < count; i++)
        check_range(draft, key, integers[i]);
    if (option_info[key].kind == VALUE_INTEGERS) {
        compose_integers(&draft->composer, draft->node, key, integers, count);
        return;
    }
    Fraction *fractions = ARENA_NEW(draft->call->arena, Fraction, count);
    for (int i = 0; i < count; i++)
        fractions[i] = (Fraction){integers[i], 1};
    draft_option(draft, key, count)->fractions = fractions;
}

Option *draft_option(Draft *draft, OptionKey key, int count)
{
    Option *option =
        node_add_option(draft->call->importer->graph, draft->node, (int)key, draft->call->place);
    option->count = count;
    option->is_list = true;
    return option;
}

void draft_dims(Draft *draft, OptionKey key, Shape shape)
{
    draft_option(draft, key, shape.rank)->extents =
        ARENA_COPY(draft->call->arena, Extent, shape.dims, shape.rank);
}

Value *draft_output(Draft *draft, Role role, DataType type)
{
    Value *value = value_new(draft->call, type, (Shape){0});
    value->tensor = compose_virtual(&draft->composer, type);
    compose_port(&draft->composer, draft->node, role, value->tensor);
    g_assert(draft->result_count < (int)G_N_ELEMENTS(draft->results));
    return draft->results[draft->result_count++] = value;
}

Value *draft_shaped_output(Draft *draft, Role role, DataType type, Shape shape)
{
    const Call *c = draft->call;
    require(c, !value_is_empty(value_new(c, type, shape)), "the result would have no elements");
    Value *value = draft_output(draft, role, type);
    value->tensor->rank = shape.rank;
    value->tensor->dims = ARENA_COPY(c->arena, Extent, shape.dims, shape.rank);
    return value;
}

/* The node enters the graph only now, so that it follows those that made its operands. */
void draft_commit(Draft *draft)
{
    const Call *c = draft->call;
    Importer *importer = c->importer;
    Node *node = compose_node(&draft->composer, draft->node->kind);
    node->ports = draft->node->ports;
    node->port_count = draft->node->port_count;
    node->options = draft->node->options;
    node->option_count = draft->node->option_count;
    const bool good = check_node(&importer->check, node);
    spend(c, (int64_t)(importer->graph->node_count - node->number) * NODE_BYTES);
    if (!good)
        abandon(c);
    fold_new_nodes(c, node->number);
    for (int i = 0; i < draft->result_count; i++) {
        Value *value = draft->results[i];
        Tensor *tensor = value->tensor;
        *value = *value_new(c, tensor->type, shape_of(tensor));
        value->tensor = tensor;
        value->data = tensor->data;
    }
}

Value *draft_result(Draft *draft, Role role, DataType type)
{
    Value *result = draft_output(draft, role, type);
    draft_commit(draft);
    return result;
}
