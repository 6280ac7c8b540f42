/* The loop over a graph's nodes, and the names that they read and write. */
#include "import/onnx/build.h"

enum { MAX_NESTING = 64, MAX_CALLS = 200000, CALL_BYTES = 1000 };

static Value failed = {.form = FORM_FAILED};

Scope *scope_new(const Call *c, const Scope *outer)
{
    spend(c, CALL_BYTES);
    Scope *scope = outer ? ARENA_COPY(c->arena, Scope, outer, 1) : ARENA_NEW(c->arena, Scope, 1);
    scope->outer = outer;
    scope->values = arena_table(c->arena, g_str_hash, g_str_equal);
    return scope;
}

void scope_bind(const Call *c, const Scope *scope, const char *name, Value *value)
{
    if (!name || !*name)
        return;
    spend(c, (int64_t)strlen(name) + 32);
    require(c, g_hash_table_insert(scope->values, (void *)name, value ? value : &failed),
            "\"%s\" is written twice", shown(c, name));
    if (!value || value->name)
        return;
    value->name = valid_text(c->arena, name);
    if (value->tensor && (value->tensor->is_virtual || value->tensor->kind == TENSOR_WEIGHTS))
        value->tensor->name = value->name;
}

void scope_fail(const Scope *scope, const char *name)
{
    if (*name)
        g_hash_table_insert(scope->values, (void *)name, &failed);
}

static Value *lookup(const Scope *scope, const char *name)
{
    Value *value = NULL;
    for (; scope && name && !value; scope = scope->outer)
        value = g_hash_table_lookup(scope->values, name);
    return value;
}

Value *scope_find(const Call *c, const Scope *scope, const char *name)
{
    Value *value = lookup(scope, name);
    require(c, value, "\"%s\" is no input, no initializer and no earlier node's result",
            shown(c, name));
    spend(c, (int64_t)strlen(name) + 8);
    if (value->form == FORM_FAILED)
        abandon(c);
    return value;
}

void descend(const Call *c)
{
    c->importer->gave_up |= ++c->importer->depth > MAX_NESTING;
    require(c, c->importer->depth <= MAX_NESTING,
            "functions and subgraphs nest deeper than the limit of %d", MAX_NESTING);
}

static void translate_node(Call *c)
{
    spend(c, CALL_BYTES + (int64_t)sizeof(Value *) * (c->input_count + c->output_count));
    c->importer->gave_up = ++c->importer->calls > MAX_CALLS;
    require(c, !c->importer->gave_up,
            "with its loops unrolled and its functions inlined, the model is too large: the limit "
            "is %d nodes",
            MAX_CALLS);
    resolve_attributes(c);
    for (int i = 0; i < c->input_count; i++) {
        if (lookup(c->scope, c->node->input[i]) == &failed) {
            survey_node(c);
            abandon(c);
        }
    }
    const Function *function = function_for(c);
    if (!function && !(c->row = operator_for(c)))
        abandon(c);
    c->inputs = ARENA_NEW(c->arena, Value *, c->input_count);
    c->outputs = ARENA_NEW(c->arena, Value *, c->output_count);
    for (int i = 0; i < c->input_count; i++) {
        Value *value = *c->node->input[i] ? scope_find(c, c->scope, c->node->input[i]) : NULL;
        c->inputs[i] = value && value->form == FORM_NONE ? NULL : value;
    }
    if (function) {
        inline_function(c, function);
    } else {
        require(c, c->input_count >= c->row->least_inputs && c->input_count <= c->row->most_inputs,
                "found %d inputs; need %d to %d", c->input_count, c->row->least_inputs,
                c->row->most_inputs);
        c->row->translate(c);
    }
    for (int i = 0; i < c->output_count; i++)
        require(c, c->outputs[i] || !wants_output(c, i), "output %d, \"%s\", is not supported", i,
                shown(c, c->node->output[i]));
    for (int i = 0; i < c->output_count; i++)
        scope_bind(c, c->scope, c->node->output[i], c->outputs[i]);
}

Call call_of_node(const Call *outer, const Scope *scope, const Onnx__NodeProto *node)
{
    const char *name = node->name && *node->name ? node->name
                       : node->n_output          ? node->output[0]
                                                 : "";
    const char *what = arena_printf(outer->arena, "%s node", shown(outer, node->op_type));
    spend(outer, (int64_t)strlen(name));
    Call c = call_outside(outer->importer, what, name);
    c.scope = scope;
    c.node = node;
    c.opset = scope->opset;
    c.input_count = (int)node->n_input;
    c.output_count = (int)node->n_output;
    return c;
}

void translate_nodes(Call *c, const Scope *scope, Onnx__NodeProto *const *nodes, size_t count)
{
    for (size_t n = 0; n < count; n++) {
        Call call = call_of_node(c, scope, nodes[n]);
        if (attempt(&call, translate_node))
            continue;
        for (size_t i = 0; i < nodes[n]->n_output; i++)
            scope_fail(scope, nodes[n]->output[i]);
    }
}

/* A Call that reads one initializer. */
typedef struct {
    Call call;
    const Onnx__TensorProto *dense;
    const Onnx__SparseTensorProto *sparse;
    Value *value;
} Initializer;

static void read_initializer(Call *c)
{
    Initializer *it = (Initializer *)c;
    it->value = it->sparse ? read_sparse_tensor(c, it->sparse) : read_tensor_proto(c, it->dense);
}

void bind_initializers(Call *c, const Scope *scope, const Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_initializer + graph->n_sparse_initializer; i++) {
        Initializer it = {.value = NULL};
        it.sparse =
            i < graph->n_initializer ? NULL : graph->sparse_initializer[i - graph->n_initializer];
        it.dense = it.sparse ? it.sparse->values : graph->initializer[i];
        const char *name = it.dense && it.dense->name ? it.dense->name : "";
        /* A subgraph's argument takes the place of its default. */
        if (scope->outer && g_hash_table_contains(scope->values, name))
            continue;
        it.call = call_outside(c->importer, "initializer", name);
        attempt(&it.call, read_initializer);
        scope_bind(c, scope, name, it.value);
    }
}

const Onnx__GraphProto *attribute_graph(const Call *c, const char *name)
{
    const Onnx__AttributeProto *found = attribute(c, name);
    require(c, found && found->g, "need a graph in the attribute \"%s\"", name);
    return found->g;
}

Value **run_subgraph(Call *c, const char *name, Value *const *arguments, int count)
{
    const Onnx__GraphProto *graph = attribute_graph(c, name);
    require(c, graph->n_input == (size_t)count, "the %s takes %zu inputs; need %d", name,
            graph->n_input, count);
    const Scope *scope = scope_new(c, attribute_scope(c, name));
    for (int i = 0; i < count; i++)
        scope_bind(c, scope, graph->input[i]->name, arguments[i] ? arguments[i] : value_none(c));
    descend(c);
    bind_initializers(c, scope, graph);
    translate_nodes(c, scope, graph->node, graph->n_node);
    c->importer->depth--;
    Value **results = ARENA_NEW(c->arena, Value *, graph->n_output);
    for (size_t i = 0; i < graph->n_output; i++)
        results[i] = scope_find(c, scope, graph->output[i]->name);
    return results;
}

Value *value_none(const Call *c)
{
    Value *none = value_new(c, TYPE_UNSET, (Shape){0});
    none->form = FORM_NONE;
    return none;
}
