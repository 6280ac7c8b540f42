/* Folding weights that are too large for one box, held against the reference on the whole graph. */
#include "graph/passes/optimize.h"
#include "reference/evaluate.h"
#include "support/reading.h"
#include "support/weights.h"
#include "tensors/weights.h"

TestSuite(streamed_folding, .init = enter_scratch, .fini = leave_scratch);

/* The nodes make "v" from the weights, and the graph's output is x + v. */
static Graph *read_sum(const char *tensors, const char *nodes)
{
    return read_clean(textf("{\"io_data_type\": \"float\", \"tensors\": [%s, {\"name\": \"y\"},"
                            "{\"name\": \"x\", \"dims\": [1]}], \"nodes\": [%s,"
                            "{\"type\": \"add\", \"in_0\": \"x\", \"in_1\": \"v\", \"out_0\": "
                            "\"y\"}]}",
                            tensors, nodes));
}

static Graph *folded(const char *tensors, const char *nodes)
{
    Diag diag = {0};
    Graph *graph = read_sum(tensors, nodes);
    cr_assert(graph_bind_weight_paths(graph, (const char *[]){"w.safetensors", NULL}, &diag));
    cr_assert(graph_optimize(graph, &(OptimizeOptions){0}, &diag));
    return graph;
}

static void check_folding(const char *tensors, const char *nodes)
{
    Diag diag = {0};
    Graph *whole = read_sum(tensors, nodes), *graph = folded(tensors, nodes);
    cr_assert_str_eq(node_types(graph), "add");
    g_autoptr(TensorSet) set = tensor_set_of_graph(whole, NULL);
    g_autoptr(TensorFile) file = tensor_file_open("w.safetensors", &diag);
    cr_assert(tensor_set_read(set, file, &diag) &&
              host_allocate(set, tensor_set_find(set, tensor_named(whole, "x")->uid), &diag));
    g_autoptr(GPtrArray) results = evaluate_graph(whole, set, NULL, &diag);
    const Array *expected = results->pdata[tensor_named(whole, "y")->number];

    const Tensor *v = tensor_named(graph, "v");
    HostTensor got = host_describe(v, NULL);
    Box all = recipe_whole(v->recipe);
    g_autofree void *values = got.data = recipe_load(v->recipe, &all);
    int64_t wrong = host_count(&got) != expected->count;
    for (int64_t i = 0; i < expected->count; i++)
        wrong += host_get(&got, i) != expected->real[i];
    cr_assert_eq(wrong, 0);
}

/* clang-format off */
Test(streamed_folding, converts_broadcasts_and_moves)
{
    put_weights("w.safetensors", {"w", {1500, 1500}, 1, TYPE_BF16}, {"rows", {1500}, .seed = 2});
    check_folding(JSON({"name": "w", "dims": [1500, 1500], "data_type": "half"},
                       {"name": "rows", "dims": [1500, 1]},
                       {"name": "p", "data_type": "half", "virtual": true},
                       {"name": "t", "data_type": "int8", "virtual": true},
                       {"name": "v", "dims": [750, 3000], "data_type": "int8", "virtual": true}),
                  JSON({"type": "mul", "in_0": "w", "in_1": "rows", "out_0": "p"},
                       {"type": "transpose", "x": "p", "permutation": [1, 0], "y": "t"},
                       {"type": "reshape", "x": "t", "y": "v"}));
}

Test(streamed_folding, multiplies_and_reduces)
{
    put_weights("w.safetensors", {"a", {2, 3, 1200}, .seed = 1}, {"b", {1200, 1800}, .seed = 2});
    const char *tensors = JSON({"name": "a", "dims": [2, 3, 1200]}, {"name": "b", "dims": [1, 1200, 1800]});
    check_folding(tensors, JSON({"type": "matmul", "a": "a", "b": "b", "c": "v"}));
    put_weights("w.safetensors", {"b", {1200, 1800}, .seed = 2});
    check_folding(JSON({"name": "b", "dims": [1, 1200, 1800]}),
                  JSON({"type": "reduction", "mode": "avg", "in": "b", "axes": [1], "out": "v"}));
}

Test(streamed_folding, leaves_a_large_node_that_cannot_be_cut_to_a_kernel)
{
    put_weights("w.safetensors", {"w", {3000, 3000}, 0, TYPE_I8});
    const char *tensors = JSON({"name": "w", "dims": [3000, 3000]});
    cr_assert_str_eq(node_types(folded(tensors, JSON({"type": "scan", "mode": "add", "x": "w", "axis": 1, "y": "v"}))),
                     "scan add");
}

Test(streamed_folding, takes_linear_time_where_each_result_is_read_twice)
{
    put_weights("w.safetensors", {"v0", {200, 100}, .seed = 1});
    GString *nodes = g_string_new("");
    for (int i = 0; i < 60; i++)
        g_string_append_printf(nodes, JSON({"type": "neg", "in_0": "v%d", "out_0": "n%d"},
            {"type": "max_op", "in_0": "v%d", "in_1": "n%d", "out_0": "v%d"},), i, i, i, i, i + 1);
    g_string_append(nodes, JSON({"type": "neg", "in_0": "v60", "out_0": "v"}));
    Graph *graph = folded(JSON({"name": "v0", "dims": [200, 100]}), nodes->str);
    for (int t = 0; t < graph->tensor_count; t++)
        cr_assert(!graph->tensors[t]->recipe || graph->tensors[t]->recipe->steps <= 32);
    g_string_free(nodes, true);
}
/* clang-format on */

Test(streamed_folding, names_an_inexact_value_in_a_later_part)
{
    g_autoptr(TensorSet) set = tensor_set_new();
    HostTensor *w = tensor_set_add(
        set, &(HostTensor){.name = "w", .type = TYPE_F32, .rank = 1, .dims = {3000000}});
    Diag diag = {0};
    cr_assert(host_allocate(set, w, &diag));
    host_set(w, 2999998, 1);
    host_set(w, 2999999, 1 + 0x1p-20);
    cr_assert(tensor_set_write(set, false, "w.safetensors", &diag));
    put_file("g.json", graph_of("{\"name\": \"w\", \"dims\": [3000000]}, {\"name\": \"y\"}",
                                "{\"type\": \"neg\", \"in_0\": \"w\", \"out_0\": \"y\"}"));
    shell_fails(1, "cannot hold element 2999999 (1.00000095)",
                "hgc check g.json --weights w.safetensors");
}

Test(streamed_folding, never_widens_quantised_codes)
{
    put_weights("w.safetensors", {"codes", {8, 32}, 0, TYPE_I4}, {"zeros", {8}, 0, TYPE_I4},
                {"scale", {8}, .seed = 1});
    /* clang-format off */
    Graph *graph = folded(JSON({"name": "codes", "dims": [8, 32], "data_type": "int4"},
                               {"name": "zeros", "dims": [8, 1], "data_type": "int4"},
                               {"name": "scale", "dims": [8, 1]},
                               {"name": "centred", "data_type": "int8", "virtual": true}),
                          JSON({"type": "sub", "in_0": "codes", "in_1": "zeros", "out_0": "centred"},
                               {"type": "dequantize", "x": "centred", "scale": "scale", "block_size": [1, 32], "y": "v"}));
    /* clang-format on */
    cr_assert_str_eq(node_types(graph), "sub dequantize add");
}
