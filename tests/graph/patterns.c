/* Layer norms and GELUs that are spelt out, and what only looks like them. */
/* clang-format off */
#include "graph/passes/optimize.h"
#include "support/reading.h"

static const char *graph_with(const char *type, const char *nodes)
{
    return textf(JSON({"io_data_type": "%s", "tensors": [{"name": "x", "dims": [8, 8]}, {"name": "g", "dims": [8]}, {"name": "y"}],
                       "nodes": [%s]}), type, nodes);
}

static const char *types_after_passes(const char *json)
{
    Graph *graph = read_clean(json);
    cr_assert(graph_optimize(graph, &(OptimizeOptions){0}, &(Diag){0}));
    return node_types(graph);
}

static const char *layer_norm(const char *type, int mean_axis)
{
    return graph_with(type, textf(JSON(
        {"type": "reduction", "mode": "avg", "axes": %d, "in": "x", "out": "mean"},
        {"type": "sub", "in_0": "x", "in_1": "mean", "out_0": "d"}, {"type": "pow", "in_0": "d", "in_1": 2, "out_0": "squares"},
        {"type": "reduction", "mode": "avg", "axes": 1, "in": "squares", "out": "variance"},
        {"type": "add", "in_0": "variance", "in_1": 1e-5, "out_0": "sum"}, {"type": "sqrt", "in_0": "sum", "out_0": "root"},
        {"type": "div", "in_0": "d", "in_1": "root", "out_0": "unit"}, {"type": "mul", "in_0": "g", "in_1": "unit", "out_0": "scaled"},
        {"type": "add", "in_0": "scaled", "in_1": "g", "out_0": "y"}), mean_axis));
}

static const char *gelu(const char *type, double cubic)
{
    return graph_with(type, textf(JSON(
        {"type": "mul", "in_0": "x", "in_1": 0.5, "out_0": "h"}, {"type": "pow", "in_0": "x", "in_1": 3, "out_0": "cube"},
        {"type": "mul", "in_0": %g, "in_1": "cube", "out_0": "term"}, {"type": "add", "in_0": "x", "in_1": "term", "out_0": "sum"},
        {"type": "mul", "in_0": "sum", "in_1": 0.7978845608, "out_0": "u"}, {"type": "tanh", "in_0": "u", "out_0": "t"},
        {"type": "add", "in_0": 1, "in_1": "t", "out_0": "gate"}, {"type": "mul", "in_0": "h", "in_1": "gate", "out_0": "v"},
        {"type": "add", "in_0": "v", "in_1": "g", "out_0": "y"}), cubic));
}

Test(patterns, a_layer_norm_becomes_one_node)
{
    cr_assert_str_eq(types_after_passes(layer_norm("float", 1)), "layernorm");
    cr_assert_str_eq(types_after_passes(layer_norm("float", 0)), "reduction sub rmsnorm add");
    cr_assert_not(strstr(types_after_passes(layer_norm("half", 1)), "norm"));
    verify_graph(layer_norm("float", 1), "gfx942");
}

Test(patterns, a_gelu_becomes_one_node)
{
    cr_assert_str_eq(types_after_passes(gelu("float", 0.044715)), "gelu_approx_tanh_fwd add");
    cr_assert_not(strstr(types_after_passes(gelu("float", 0.0447)), "gelu"));
    cr_assert_not(strstr(types_after_passes(gelu("half", 0.044715)), "gelu"));
    verify_graph(gelu("float", 0.044715), "gfx942");
}
