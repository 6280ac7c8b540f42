/* Reading a model from start to finish. */
#include "graph/passes/passes.h"
#include "import/onnx/importer.h"

/* The tags of ir_version and producer_name. Writers put fields in the order of their numbers. */
bool onnx_is_model(const void *bytes, size_t size)
{
    return size && (*(const uint8_t *)bytes == 0x08 || *(const uint8_t *)bytes == 0x12);
}

static void translate_model(Call *c)
{
    const Onnx__ModelProto *model = c->importer->model;
    require(c, model->graph && model->graph->n_output && model->n_opset_import,
            "it lacks a graph, outputs or an opset, so the file may be cut short");
    Scope *scope = scope_new(c, NULL);
    scope->opset = default_opset(c, model->opset_import, model->n_opset_import, NEWEST_OPSET);
    c->importer->graph->name = valid_text(c->arena, model->graph->name);
    index_operators(c->importer);
    index_functions(c);
    bind_initializers(c, scope, model->graph);
    declare_inputs(c, scope);
    translate_nodes(c, scope, model->graph->node, model->graph->n_node);
    declare_outputs(c, scope);
}

/* The inputs come first and then the outputs, each in the model's order. */
static void put_interface_first(Graph *graph, const GPtrArray *interface)
{
    int next = graph->tensor_count;
    for (int i = graph->tensor_count - 1; i >= 0; i--)
        if (!tensor_is_bound(graph->tensors[i]))
            graph->tensors[--next] = graph->tensors[i];
    g_assert(next == (int)interface->len);
    memcpy((void *)graph->tensors, interface->pdata, next * sizeof(Tensor *));
    for (int i = 0; i < graph->tensor_count; i++)
        graph->tensors[i]->number = i;
}

/* Files know a weight by its name, so no two may share one. */
static void settle_tensors(Graph *graph)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < graph->tensor_count; i++) {
        Tensor *tensor = graph->tensors[i];
        tensor->uid = i;
        if (tensor->kind == TENSOR_CONSTANT)
            tensor->data = NULL;
        if (tensor->kind == TENSOR_WEIGHTS)
            while (g_hash_table_contains(names, tensor->name))
                tensor->name = arena_printf(graph->arena, "%s#%d", tensor->name, i);
        if (tensor->kind == TENSOR_WEIGHTS || tensor_is_bound(tensor))
            g_hash_table_add(names, (void *)tensor->name);
    }
}

/* ONNX leaves the precision between nodes to the runtime, so patterns are matched loosely. That
 * happens here and not with the other passes, so that `hgc verify` has the same graph to go by. */
static void finish_graph(Importer *importer)
{
    static void (*const passes[])(Optimizer *) = {
        merge_repeated_nodes, recognise_norms, recognise_gelus, widen_attention, move_transposes};
    Graph *graph = importer->graph;
    Optimizer optimizer = {.graph = graph, .check = importer->check, .loose = true};
    put_interface_first(graph, importer->interface);
    sweep(&optimizer);
    for (size_t i = 0; i < G_N_ELEMENTS(passes); i++) {
        passes[i](&optimizer);
        sweep(&optimizer);
    }
    g_free(optimizer.readers);
    settle_tensors(graph);
    if (!graph->node_count)
        diag_error(importer->diag, NULL, "the model's outputs hold no tensor");
    if (graph->node_count > MAX_NODES)
        diag_error(importer->diag, NULL, "the model makes %d nodes; the limit is %d",
                   graph->node_count, MAX_NODES);
    symbols_check_overrides(importer->symbols, importer->options->dims_used);
}

Graph *onnx_read(const void *bytes, size_t size, const ReadOptions *options, Diag *diag)
{
    g_autoptr(Graph) graph = graph_new();
    Arena *arena = graph->arena;
    const int errors = diag->errors;
    const char *why;
    Importer importer = {
        .graph = graph,
        .arena = arena,
        .diag = diag,
        .check = {.graph = graph, .diag = diag},
        .options = options,
        .model = proto_unpack(arena, &onnx__model_proto__descriptor, (Span){bytes, size}, &why),
        .operators = arena_table(arena, g_str_hash, g_str_equal),
        .functions = arena_table(arena, g_str_hash, g_str_equal),
        .unsupported = arena_table(arena, g_str_hash, g_str_equal),
        .unsupported_order = arena_list(arena),
        .files = arena_table(arena, g_str_hash, g_str_equal),
        .constants = arena_table(arena, NULL, NULL),
        .variable = arena_table(arena, NULL, NULL),
        .surveyed = arena_table(arena, NULL, NULL),
        .interface = arena_list(arena),
        .symbols = symbols_new(graph, diag),
        .dim_texts = arena_table(arena, g_str_hash, g_str_equal),
        .sizes = arena_array(arena, sizeof(Extent))};
    if (!importer.model) {
        diag_error(diag, NULL, "cannot read the ONNX model: %s", why);
    } else if (symbols_override(importer.symbols, options->dims)) {
        Call call = call_outside(&importer, "the ONNX model", NULL);
        attempt(&call, translate_model);
        report_unsupported(&importer);
    }
    if (diag->errors == errors)
        finish_graph(&importer);
    return diag->errors == errors ? g_steal_pointer(&graph) : NULL;
}
