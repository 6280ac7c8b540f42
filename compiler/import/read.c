#include "import/read.h"

#include "import/cudnn/cudnn.h"
#include "import/json/write.h"
#include "import/onnx/onnx.h"

/* clang-format off */
const char *const graph_keys[] = {
    "name", "tensors", "nodes", "symbols", "requires", "io_data_type", "intermediate_data_type",
    "compute_data_type", "io_type", "intermediate_type", "compute_type", "preferred_engine_id",
    "min_required_engine_api_version", "is_override_shape_enabled", "id", NULL};
/* clang-format on */

/* g_int64_hash ignores the high 32 bits, and some files' uids differ only there. */
static guint hash_uid(const void *uid)
{
    return (guint)(*(const uint64_t *)uid * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

bool need_nodes(Reader *reader, const Json *root)
{
    const Json *nodes = json_get(root, "nodes");
    if (!nodes || (nodes->kind == JSON_ARRAY && !nodes->count))
        return diag_error(reader->diag, nodes ? &nodes->place : &root->place,
                          "the graph has no \"nodes\"; need at least one");
    return need_list(reader, nodes, MAX_NODES, "on nodes");
}

static bool read_default_type(Reader *reader, const Json *root, const char *key,
                              const char *older_key, DataType *type)
{
    const Json *usual = json_get(root, key), *older = json_get(root, older_key);
    DataType other = TYPE_UNSET;
    if (!read_type(reader, usual, type) || !read_type(reader, older, usual ? &other : type))
        return false;
    return !usual || !older || other == *type ||
           diag_error(reader->diag, &older->place, "disagrees with \"%s\"; keep one", key);
}

static void read_hipdnn(Reader *reader, const Json *root)
{
    Check *check = &reader->check;
    const Json *tensors = json_get(root, "tensors");
    bool keys_are_known = check_keys(reader, root, graph_keys);
    read_text(reader, json_get(root, "name"), &reader->graph->name);
    /* After an error, assume float and read on, to report the other errors too. */
    if (!read_default_type(reader, root, "io_data_type", "io_type", &check->io) ||
        (!keys_are_known && !check->io))
        check->io = TYPE_F32;
    read_default_type(reader, root, "intermediate_data_type", "intermediate_type",
                      &check->intermediate);
    read_default_type(reader, root, "compute_data_type", "compute_type", &check->compute);
    if (!need_nodes(reader, root))
        return;
    if (!tensors) {
        diag_error(reader->diag, &root->place,
                   "the graph has no \"tensors\"; declare its inputs and outputs");
    } else if (need_kind(reader, tensors, JSON_ARRAY)) {
        read_tensors(reader, tensors);
        JSON_EACH (node, json_get(root, "nodes"))
            read_node(reader, node);
        for (int i = 0; i < reader->graph->node_count; i++)
            take_epsilon(reader, reader->graph->nodes[i]);
        read_requirements(reader, json_get(root, "requires"));
    }
}

static Graph *read_json(const char *text, size_t size, const ReadOptions *options, GString *plain,
                        Diag *diag)
{
    g_autoptr(Graph) graph = graph_new();
    g_autoptr(GHashTable) by_uid = g_hash_table_new(hash_uid, g_int64_equal);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) constants_read = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) epsilons = g_hash_table_new(g_str_hash, g_str_equal);
    Reader reader = {.graph = graph,
                     .arena = graph->arena,
                     .diag = diag,
                     .check = {.graph = graph,
                               .diag = diag,
                               .earlier_sdpa = options->earlier_sdpa,
                               .cudnn_sdpa = options->cudnn_sdpa,
                               .from_format_1 = options->from_format_1},
                     .by_uid = by_uid,
                     .by_name = by_name,
                     .symbols = symbols_new(graph, diag),
                     .constants_read = constants_read,
                     .epsilons = epsilons};
    int errors = diag->errors;
    const Json *root = json_parse(graph->arena, text, size, NULL, diag);
    if (!root ||
        (root->kind != JSON_OBJECT &&
         !wrong_value(&reader, root, "a graph: an object with \"tensors\" and \"nodes\"")) ||
        !declare_symbols(&reader, json_get(root, "symbols"), options->dims))
        return NULL;
    (is_cudnn(root) ? read_cudnn : read_hipdnn)(&reader, root);
    assign_uids(&reader);
    check_graph(&reader.check);
    assign_uids(&reader); /* to the tensors that composites have added */
    if (diag->errors == errors && symbols_settle_typical(reader.symbols))
        symbols_check_overrides(reader.symbols, options->dims_used);
    if (diag->errors == errors && plain)
        write_plain(&reader, root, plain);
    return diag->errors == errors ? g_steal_pointer(&graph) : NULL;
}

Graph *graph_read(const char *text, size_t size, const ReadOptions *options, Diag *diag)
{
    return graph_read_plain(text, size, options, NULL, diag);
}

Graph *graph_read_plain(const char *text, size_t size, const ReadOptions *options, GString *plain,
                        Diag *diag)
{
    static const ReadOptions defaults;
    options = options ? options : &defaults;
    if (!onnx_is_model(text, size))
        return read_json(text, size, options, plain, diag);
    g_autoptr(Graph) graph = onnx_read(text, size, options, diag);
    return graph && (!plain || graph_write_json(graph, plain, diag)) ? g_steal_pointer(&graph)
                                                                     : NULL;
}
