/* evaluate MODEL.onnx INPUTS OUTPUTS [NAME=RANGE...]
 *
 * Runs an imported model in the float64 reference, which needs no toolchain and is much quicker
 * than the simulator. It also checks that the JSON which a model would store gives the same graph.
 */
#include "reference/evaluate.h"
#include "base/file.h"
#include "import/read.h"
#include "tensors/symbols.h"

#include <stdio.h>

static bool reads_back(const Graph *graph, const GString *json, Diag *diag)
{
    g_autoptr(Graph) again = graph_read(json->str, json->len, NULL, diag);
    bool same = again && again->node_count == graph->node_count;
    for (int i = 0; same && i < graph->tensor_count; i++) {
        const Tensor *a = graph->tensors[i], *b = again->tensors[i];
        same =
            a->uid == b->uid && a->type == b->type && tensor_dims_equal(a, b) &&
            (a->kind != TENSOR_CONSTANT || a->value.real == b->value.real || isnan(a->value.real));
    }
    for (int i = 0; same && i < graph->node_count; i++)
        same = graph->nodes[i]->compute == again->nodes[i]->compute;
    if (!same)
        (void)fprintf(stderr, "%s\nthe stored JSON gives another graph\n", json->str);
    return same;
}

static void evaluate(const Graph *graph, const char *inputs, const char *outputs, Diag *diag)
{
    g_autoptr(TensorFile) file = tensor_file_open(inputs, diag);
    int64_t symbols[MAX_SYMBOLS];
    for (int s = 0; s < MAX_SYMBOLS; s++)
        symbols[s] = SYMBOL_UNKNOWN;
    if (!file || !symbols_resolve(graph, (TensorFile *[]){file, NULL}, symbols, diag))
        return;
    g_autoptr(TensorSet) set = tensor_set_of_graph(graph, symbols);
    if (!tensor_set_read(set, file, diag) || !tensor_set_complete(set, diag))
        return;
    g_autoptr(GPtrArray) results = evaluate_graph(graph, set, NULL, diag);
    for (int i = 0; results && i < graph->tensor_count; i++) {
        HostTensor *host = tensor_set_find(set, graph->tensors[i]->uid);
        if (results->pdata[i] && host_allocate(set, host, diag))
            array_store(results->pdata[i], host);
    }
    if (results)
        tensor_set_write(set, true, outputs, diag);
}

int main(int argc, char **argv)
{
    enum { STATUS_OTHER_GRAPH = 4 };
    if (argc < 4)
        return STATUS_USAGE;
    Diag diag = {.file = argv[1]};
    g_autoptr(GBytes) bytes = file_read(argv[1], GRAPH_MAX_BYTES, &diag);
    g_autoptr(GString) json = g_string_new("");
    const ReadOptions options = {.dims = (const char *const *)argv + 4, .path = argv[1]};
    g_autoptr(Graph) graph = bytes
                                 ? graph_read_plain(g_bytes_get_data(bytes, NULL),
                                                    g_bytes_get_size(bytes), &options, json, &diag)
                                 : NULL;
    if (graph && !reads_back(graph, json, &diag))
        return STATUS_OTHER_GRAPH;
    if (graph)
        evaluate(graph, argv[2], argv[3], &diag);
    return (int)diag.status;
}
