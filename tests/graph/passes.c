/* The whole-graph passes: what they leave, and that it still gives the original's results. */
/* clang-format off */
#include "graph/passes/optimize.h"
#include "reference/evaluate.h"
#include "support/reading.h"
#include "tensors/file.h"

#include <math.h>

TestSuite(optimize, .init = enter_scratch, .fini = leave_scratch);

/* Every input gets values between `least` and `least` + 1. Those whose names start with "w" are
 * written to w.safetensors. */
static TensorSet *fill_inputs(const Graph *graph, double least)
{
    Diag diag = {0};
    TensorSet *set = tensor_set_of_graph(graph, NULL);
    g_autoptr(TensorSet) weights = tensor_set_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int t = 0; t < set->count; t++) {
        HostTensor *tensor = set->tensors[t];
        cr_assert(host_allocate(set, tensor, &diag));
        for (int64_t i = 0; i < host_count(tensor); i++)
            host_set(tensor, i, least + g_rand_double(random));
        if (tensor->name[0] == 'w')
            tensor_set_add(weights, tensor)->data = tensor->data;
    }
    cr_assert(tensor_set_write(weights, false, "w.safetensors", &diag));
    return set;
}

static Graph *optimized_with(const char *json, double least, bool no_fuse)
{
    Diag diag = {0};
    Graph *before = read_clean(json), *after = read_clean(json);
    g_autoptr(TensorSet) set = fill_inputs(before, least);
    cr_assert(graph_bind_weight_paths(after, (const char *[]){"w.safetensors", NULL}, &diag));
    cr_assert(graph_optimize(after, &(OptimizeOptions){.no_fuse = no_fuse}, &diag));
    g_autoptr(GPtrArray) expected = evaluate_graph(before, set, 0, &diag);
    g_autoptr(GPtrArray) got = evaluate_graph(after, set, 0, &diag);
    for (int t = 0; t < before->tensor_count; t++) {
        const Tensor *tensor = before->tensors[t];
        if (tensor_is_bound(tensor) && tensor->name[0] != 'w')
            cr_assert_eq(tensor_named(after, tensor->name)->uid, tensor->uid);
        if (!tensor_is_output(tensor))
            continue;
        const Array *a = expected->pdata[t], *b = got->pdata[tensor_named(after, tensor->name)->number];
        double worst = 0;
        for (int64_t i = 0; i < a->count; i++)
            worst = max_with_nan(worst, fabs(a->real[i] - b->real[i]));
        cr_assert_leq(worst, 2e-3 * array_rms(a), "%s", tensor->name);
    }
    return after;
}

static Graph *optimized(const char *tensors, const char *nodes)
{
    return optimized_with(graph_of(tensors, nodes), 0.25, false);
}

Test(optimize, dead_and_repeated_nodes_go_but_the_interface_stays)
{
    Graph *g = optimized(
        JSON({"name": "x", "dims": [4, 4]}, {"name": "unread", "dims": [4]}, {"name": "y"}, {"name": "z"}),
        JSON({"type": "exp", "in_0": "unread", "out_0": "dead"},
             {"type": "mul", "in_0": "x", "in_1": 2, "out_0": "a"}, {"type": "mul", "in_0": "x", "in_1": 2, "out_0": "b"},
             {"type": "matmul", "a": "a", "b": "x", "c": "y"}, {"type": "matmul", "a": "b", "b": "x", "c": "z"}));
    cr_expect_str_eq(node_types(g), "mul matmul reshape");
}

Test(optimize, nodes_that_differ_in_anything_stay)
{
    Graph *g = optimized(
        JSON({"name": "x", "dims": [4]}, {"name": "y"}, {"name": "d", "virtual": true, "data_type": "int8"}),
        JSON({"type": "mul", "in_0": "x", "in_1": 2, "out_0": "a"}, {"type": "mul", "in_0": "x", "in_1": 3, "out_0": "b"},
             {"type": "mul", "in_0": "x", "in_1": 3, "out_0": "d"},
             {"type": "swish", "in_0": "x", "out_0": "e"}, {"type": "swish", "in_0": "x", "swish_beta": 2, "out_0": "f"},
             {"type": "concatenate", "inputs": ["a", "b", "d", "e", "f"], "y": "y"}));
    cr_expect_eq(g->node_count, 6);
}

#define CONV_TENSORS JSON({"name": "x", "dims": [2, 4, 5, 5]}, {"name": "w", "dims": [6, 2, 3, 3]},        \
    {"name": "w_mean", "dims": [1, 6, 1, 1]}, {"name": "w_var", "dims": [1, 6, 1, 1]},                     \
    {"name": "w_scale", "dims": [1, 6, 1, 1]}, {"name": "w_bias", "dims": [1, 6, 1, 1]}, {"name": "y"})
#define CONV JSON({"type": "conv", "x": "x", "w": "w", "padding": 1, "y": "c"},)
#define NORM(x, spread) "{\"type\": \"batchnorm_inference\", \"x\": \"" x "\", \"" spread "\": \"w_var\", " \
    JSON("mean": "w_mean", "scale": "w_scale", "bias": "w_bias", "y": "y") "}"

Test(optimize, a_batch_norm_after_a_convolution_keeps_one_factor_and_the_filters)
{
    Graph *g = optimized(CONV_TENSORS, CONV NORM("c", "variance"));
    cr_expect_str_eq(node_types(g), "conv batchnorm_inference");
    cr_expect_eq(g->nodes[1]->port_count, 5, "x, mean, factor, bias and y");
    cr_expect_str_eq(tensor_text(g, "w"), "half [6, 2, 3, 3] [18, 1, 6, 2]");
    cr_expect_eq(tensor_named(g, "w")->uid, 1);
    cr_expect_geq(tensor_named(g, "w_scale")->uid, 9, "weights with new values have a new uid");

    g = optimized(CONV_TENSORS, CONV JSON({"type": "add", "in_0": "w_var", "in_1": "c", "out_0": "d"},) NORM("d", "inv_variance"));
    cr_expect_str_eq(node_types(g), "conv add batchnorm_inference");
    cr_expect_eq(g->nodes[2]->port_count, 5);
    cr_expect_eq(optimized_with(graph_of(CONV_TENSORS, CONV NORM("c", "inv_variance")), 0.25, true)->nodes[1]->port_count, 6);
}

/* Channel 0 overflows before its norm. Channel 1's filter times its factor is 0 in half. */
Test(optimize, a_folded_batch_norm_keeps_overflows_and_faint_channels)
{
    const char *json = graph_of(
        JSON({"name": "x", "dims": [1, 1, 1, 1]}, {"name": "w", "dims": [2, 1, 1, 1]}, {"name": "w_mean", "dims": [1, 2, 1, 1]},
             {"name": "w_var", "dims": [1, 2, 1, 1]}, {"name": "w_scale", "dims": [1, 2, 1, 1]},
             {"name": "w_bias", "dims": [1, 2, 1, 1]}, {"name": "y"}),
        JSON({"type": "conv", "x": "x", "w": "w", "y": "c"},) NORM("c", "inv_variance"));
    const double values[][2] = {{0x1p15}, {4, 0x1p-13}, {0, 0}, {0.25, 0x1p-13}, {1, 1}, {0, 0}};
    Diag diag = {0};
    g_autoptr(TensorSet) set = fill_inputs(read_clean(json), 0);
    g_autoptr(TensorSet) weights = tensor_set_new();
    for (int t = 0; t < 6; t++) {
        for (int i = 0; i < host_count(set->tensors[t]); i++)
            host_set(set->tensors[t], i, values[t][i]);
        if (t)
            tensor_set_add(weights, set->tensors[t])->data = set->tensors[t]->data;
    }
    cr_assert(tensor_set_write(weights, false, "w.safetensors", &diag));
    Graph *graph = read_clean(json);
    cr_assert(graph_bind_weight_paths(graph, (const char *[]){"w.safetensors", NULL}, &diag));
    cr_assert(graph_optimize(graph, &(OptimizeOptions){0}, &diag));
    g_autoptr(GPtrArray) got = evaluate_graph(graph, set, 0, &diag);
    const Array *y = got->pdata[tensor_named(graph, "y")->number];
    cr_expect_eq(y->real[0], INFINITY);
    cr_expect_eq(y->real[1], 0x1p-11);
}

#define PROJECTION(name, w, bias) "{\"type\": \"matmul\", \"a\": \"x\", \"b\": \"" w "\", \"c\": \"" name "0\"}," \
    "{\"type\": \"add\", \"in_0\": \"" name "0\", \"in_1\": \"" bias "\", \"out_0\": \"" name "\"},"
#define PROJECTION_TENSORS JSON({"name": "x", "dims": [2, 3, 8]}, {"name": "wq", "dims": [1, 8, 6]},       \
    {"name": "wk", "dims": [1, 8, 2]}, {"name": "wv", "dims": [1, 8, 2], "layout": "column_major"},         \
    {"name": "wbq", "dims": [6]}, {"name": "wbk", "dims": [1, 1, 2]}, {"name": "wbv", "dims": [2]}, {"name": "y"})
#define PROJECTIONS PROJECTION("q", "wq", "wbq") PROJECTION("k", "wk", "wbk") PROJECTION("v", "wv", "wbv")

Test(optimize, products_of_one_input_merge)
{
    Graph *g = optimized(PROJECTION_TENSORS, PROJECTIONS JSON({"type": "concatenate", "inputs": ["v", "q", "k"], "axis": 2, "y": "y"}));
    cr_expect_str_eq(node_types(g), "matmul add slice slice slice concatenate");
    cr_expect_str_eq(tensor_text(g, "wq+2"), "half [1, 8, 10] [80, 1, 8]");
}

Test(optimize, a_product_with_no_bias_or_with_a_factor_merges_too)
{
    Graph *g = optimized(PROJECTION_TENSORS, PROJECTION("q", "wq", "wbq") PROJECTION("v", "wv", "wbv")
        JSON({"type": "matmul", "a": "x", "b": "wk", "c": "k"}, {"type": "neg", "in_0": "wbk", "out_0": "unused"},
             {"type": "mul", "in_0": 0.3, "in_1": "q", "out_0": "scaled"},
             {"type": "concatenate", "inputs": ["v", "scaled", "k"], "axis": 2, "y": "y"}));
    cr_expect_str_eq(node_types(g), "matmul add mul slice slice slice concatenate");
}

/* A residual block, of which `more` may read more than the one row. */
static Graph *block_with_one_row_read(const char *tensors, const char *more)
{
    return optimized(
        textf(JSON({"name": "x", "dims": [2, 9, 8]}, {"name": "w", "dims": [1, 8, 8]}, {"name": "w2", "dims": [1, 8, 8]},
                   {"name": "w_gain", "dims": [8]}, {"name": "y"} %s), tensors),
        textf(JSON({"type": "matmul", "a": "x", "b": "w", "c": "first"},
                   {"type": "layernorm", "x": "first", "scale": "w_gain", "bias": "w_gain", "epsilon": 1e-5, "y": "normal"},
                   {"type": "matmul", "a": "normal", "b": "w2", "c": "second"},
                   {"type": "add", "in_0": "second", "in_1": "first", "out_0": "sum"},
                   {"type": "slice", "x": "sum", "slices": [null, [7, 8], null], "y": "y"} %s), more));
}

static int rows_multiplied(const Graph *graph)
{
    int rows = 0;
    for (int n = 0; n < graph->node_count; n++)
        if (graph->nodes[n]->kind == NODE_MATMUL)
            rows += (int)node_tensor(graph->nodes[n], ROLE_C)->dims[1].max;
    return rows;
}

Test(optimize, only_the_rows_that_are_read_are_computed)
{
    cr_expect_eq(rows_multiplied(block_with_one_row_read("", "")), 1 + 1);
    const char *z = JSON(, {"name": "z"});
    cr_expect_eq(rows_multiplied(block_with_one_row_read(z, JSON(, {"type": "neg", "in_0": "first", "out_0": "z"}))), 9 + 1);
    cr_expect_eq(rows_multiplied(block_with_one_row_read(
                     z, JSON(, {"type": "slice", "x": "sum", "slices": [null, [0, 1], null], "y": "z"}))), 9 + 9);
}

/* The tensors, or the nodes, of x times int4 weights [512, width] in groups with zero points. */
static const char *quantised_tensors(const char *name, int width, int block)
{
    return textf(JSON({"name": "w%s", "dims": [4, 128, %d], "data_type": "int4"}, {"name": "w%s_zeros", "dims": [4, 1, %d], "data_type": "int4"},
                      {"name": "w%s_scales", "dims": [4, %d, %d]}, {"name": "%s_shifted", "data_type": "int16", "virtual": true},),
                 name, width, name, width, name, 128 / block, width, name);
}

static const char *quantised_nodes(const char *name, int block)
{
    g_autoptr(GString) nodes = g_string_new(textf(JSON(
        {"type": "sub", "in_0": "w@", "in_1": "w@_zeros", "out_0": "@_shifted"},
        {"type": "dequantize", "x": "@_shifted", "scale": "w@_scales", "block_size": [%d, 1], "y": "@_groups"},
        {"type": "reshape", "x": "@_groups", "dim": [512, -1], "y": "@_b"}, {"type": "matmul", "a": "x", "b": "@_b", "c": "@"},), block));
    g_string_replace(nodes, "@", name, 0);
    return textf("%s", nodes->str);
}

Test(optimize, quantised_products_merge_if_their_groups_agree_and_are_contiguous_along_the_sum)
{
    Graph *g = optimized(
        textf(JSON(%s %s %s {"name": "x", "dims": [1, 512]}, {"name": "y"}),
              quantised_tensors("q", 120, 128), quantised_tensors("k", 100, 128), quantised_tensors("v", 100, 64)),
        textf(JSON(%s %s %s {"type": "concatenate", "inputs": ["v", "k", "q"], "axis": 1, "y": "y"}),
              quantised_nodes("q", 128), quantised_nodes("k", 128), quantised_nodes("v", 64)));
    cr_expect_str_eq(tensor_text(g, "wq+1"), "int4 [4, 128, 220] [128, 1, 512]");
    cr_expect_str_eq(tensor_text(g, "wq_scales+1"), "half [4, 1, 220] [1, 1, 4]");
    cr_expect_str_eq(tensor_text(g, "wv"), "int4 [4, 128, 100] [128, 1, 512]");
}

Test(optimize, experts_are_contiguous_along_the_sum)
{
    Graph *g = optimized(
        JSON({"name": "x", "dims": [2, 8]}, {"name": "w", "dims": [3, 8, 5]}, {"name": "experts", "dims": [2]}, {"name": "y"}),
        JSON({"type": "grouped_matmul", "x": "x", "w": "w", "indices": "experts", "y": "y"}));
    cr_expect_str_eq(tensor_text(g, "w"), "half [3, 8, 5] [40, 1, 8]");
}

Test(optimize, products_with_epilogues_of_their_own_stay_apart)
{
    Graph *g = optimized(PROJECTION_TENSORS, PROJECTIONS JSON({"type": "mul", "in_0": "k", "in_1": "v", "out_0": "y"}));
    cr_expect_str_eq(node_types(g), "matmul add matmul add mul");
    cr_expect_str_eq(tensor_text(g, "wk"), "half [1, 8, 2] [16, 1, 8]");
}

Test(optimize, nodes_of_weights_are_evaluated_unless_that_grows_them)
{
    Graph *g = optimized(
        JSON({"name": "x", "dims": [300, 4]}, {"name": "w", "dims": [2, 150, 4]}, {"name": "w_row", "dims": [300]},
             {"name": "w_gain", "is_runtime_pass_by_value": true}, {"name": "y"},
             {"name": "square", "dims": [300, 300], "virtual": true}),
        JSON({"type": "mul", "in_0": "w", "in_1": "w_gain", "out_0": "scaled"},
             {"type": "reshape", "x": "scaled", "dim": [300, 4], "y": "flat"},
             {"type": "transpose", "x": "flat", "permutation": [1, 0], "y": "b"},
             {"type": "matmul", "a": "x", "b": "b", "c": "c"},
             {"type": "identity", "in_0": "w_row", "out_0": "square"},
             {"type": "sub", "in_0": "c", "in_1": "square", "out_0": "y"}));
    cr_expect_str_eq(node_types(g), "matmul identity sub");
    cr_expect_eq(tensor_named(g, "b")->kind, TENSOR_WEIGHTS);
}

Test(optimize, folded_weights_reach_the_kernels)
{
    const char *json = graph_of(CONV_TENSORS, CONV NORM("c", "variance"));
    g_autoptr(TensorSet) set = fill_inputs(read_clean(json), 0.25);
    put_file("g.json", json);
    shell_ok("hgc verify g.json --weights w.safetensors --arch gfx942 --device sim");
}

Test(optimize, weights_must_fit_their_tensors)
{
    const char *nodes = JSON({"type": "abs", "in_0": "w", "out_0": "y"});
    g_autoptr(TensorSet) set = fill_inputs(read_clean(graph_of(JSON({"name": "w", "dims": [4]}, {"name": "y"}), nodes)), 0);
    put_file("five.json", graph_of(JSON({"name": "w", "dims": [5]}, {"name": "y"}), nodes));
    put_file("any.json", graph_of(JSON({"name": "w", "dims": ["n"]}, {"name": "y"}), nodes));
    shell_fails(1, "has shape [4]", "hgc check five.json --weights w.safetensors");
    shell_fails(1, "has a symbolic size", "hgc check any.json --dim n=1:4 --weights w.safetensors");
}

#define SPELT_NORM(squares) JSON({"type": "mul", "in_0": "x", "in_1": "x", "out_0":) "\"" squares "\"},"       \
    JSON({"type": "reduction", "mode": "avg", "axes": [-1], "out": "mean", "in":) "\"" squares "\"},"          \
    JSON({"type": "add", "in_0": 1e-6, "in_1": "mean", "out_0": "sum"}, {"type": "rsqrt", "in_0": "sum", "out_0": "factor"}, \
         {"type": "mul", "in_0": "factor", "in_1": "x", "out_0": "unit"}, {"type": "mul", "in_0": "g", "in_1": "unit", "out_0": "y"})

static const char *spelt_norm(const char *type, const char *weight_dims, const char *more_tensors)
{
    return textf("{\"io_data_type\": \"%s\", \"tensors\": [" JSON({"name": "x", "dims": [4, 4]}, {"name": "g", "dims": [%s]}, {"name": "y"} %s)
                 "], \"nodes\": [" SPELT_NORM("squares") "]}", type, weight_dims, more_tensors);
}

Test(optimize, a_spelt_out_rms_norm_becomes_one_node_only_where_that_has_the_same_values)
{
    const char *const spelt = "mul reduction add rsqrt mul mul";
    cr_expect_str_eq(node_types(optimized_with(spelt_norm("float", "4", ""), 1, false)), "rmsnorm");
    cr_expect_str_eq(node_types(optimized_with(spelt_norm("double", "4, 1", ""), 1, false)), "rmsnorm mul");
    cr_expect_str_eq(node_types(optimized_with(spelt_norm("float", "4", JSON(, {"name": "unit"})), 1, false)), "rmsnorm mul");
    cr_expect_str_eq(node_types(optimized_with(spelt_norm("float", "4", ""), 1, true)), spelt);
    cr_expect_str_eq(node_types(optimized_with(spelt_norm("half", "4", ""), 1, false)), spelt);
    cr_expect_str_eq(node_types(optimized_with(spelt_norm("float", "4", JSON(, {"name": "mean"})), 1, false)), spelt);
}

Test(optimize, a_recognised_rms_norm_overflows_as_its_parts_do)
{
    for (int apart = 0; apart < 2; apart++) {
        g_autoptr(Trial) t = trial_new(spelt_norm("float", "4", ""), .options.no_fuse = apart);
        TRIAL_SET(t, "g", 1);
        TRIAL_SET(t, "x", 1e30, 1, 1, 1, INFINITY, 1, 1, 1, 2, 2, -2, 2, 0, 0, 0, 0);
        trial_run(t);
        TRIAL_EXPECT(t, "y", 1e-6, 0, 0, 0, 0, NAN, 0, 0, 0, 1, 1, -1, 1, 0, 0, 0, 0);
    }
}

static Graph *with_repeated_heads(const char *narrow, const char *nodes)
{
    return optimized(
        textf(JSON({"name": "q", "dims": [1, 6, 4, 4]}, {"name": "kv", "dims": [%s]},
                   {"name": "wide", "dims": [1, 2, 3, 4, 4], "virtual": true}, {"name": "y"}), narrow),
        textf(JSON({"type": "identity", "in_0": "kv", "out_0": "wide"},
                   {"type": "reshape", "x": "wide", "dim": [1, 6, 4, 4], "y": "k"}, %s), nodes));
}

Test(optimize, repeated_heads_are_read_before_the_copy)
{
    const char *sdpa = JSON({"type": "sdpa", "q": "q", "k": "k", "v": "k", "attn_scale_value": 1, "o": "y"});
    const char *scores = JSON({"type": "transpose", "x": "k", "permutation": [0, 1, 3, 2], "y": "kt"},
                              {"type": "matmul", "a": "q", "b": "kt", "c": "y"});
    cr_expect_str_eq(node_types(with_repeated_heads("1, 2, 1, 4, 4", sdpa)), "reshape sdpa");
    cr_expect_str_eq(node_types(with_repeated_heads("1, 2, 1, 4, 4", scores)), "reshape transpose matmul");
    /* Here it is not neighbouring heads that are the same. */
    cr_expect_str_eq(node_types(with_repeated_heads("1, 1, 3, 4, 4", sdpa)), "identity reshape sdpa");
}
