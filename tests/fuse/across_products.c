/* Fusion into a product's operand, and of one product into the next. */
/* clang-format off */
#include "support/trial.h"

#define BATCH_NORM(x, y) "{\"type\": \"batchnorm_inference\", \"x\": \"" x "\", \"mean\": \"mean\", \"inv_variance\": \"factor\"," \
    "\"scale\": \"factor\", \"bias\": \"mean\", \"y\": \"" y "\"},"

/* `nodes` make "in" from x, which a pointwise convolution then takes to `outputs` channels. */
static const char *before_pointwise_conv(int images, int outputs, const char *tensors, const char *nodes)
{
    return textf(JSON({"io_data_type": "half", "tensors": [%s
                       {"name": "x", "dims": [%d, 56, 13, 10], "layout": "channels_last"},
                       {"name": "w", "dims": [%d, 56, 1, 1]}, {"name": "y", "layout": "channels_last"}],
                       "nodes": [%s {"type": "conv", "x": "in", "w": "w", "y": "y"}]}), tensors, images, outputs, nodes);
}

static const char *normalised(int images, int outputs)
{
    return before_pointwise_conv(images, outputs,
        JSON({"name": "mean", "dims": [1, 56, 1, 1]}, {"name": "factor", "dims": [1, 56, 1, 1]},),
        BATCH_NORM("x", "normal") JSON({"type": "relu", "in_0": "normal", "out_0": "in"},));
}

Test(across_products, a_large_product_takes_in_a_norm_only_if_one_tile_has_all_its_columns)
{
    g_autoptr(Trial) narrow = trial_new(normalised(2048, 128));
    g_autoptr(Trial) wide = trial_new(normalised(2048, 264));
    cr_assert(narrow->plan->launch_count == 1 && wide->plan->launch_count == 2);
}

Test(across_products, a_gate_from_the_images_mean_is_applied_as_the_product_loads)
{
    const char *graph = before_pointwise_conv(3, 24, "",
        JSON({"type": "reduction", "mode": "avg", "in": "x", "axes": [2, 3], "out": "mean"},
             {"type": "sigmoid", "in_0": "mean", "out_0": "gate"}, {"type": "mul", "in_0": "x", "in_1": "gate", "out_0": "in"},));
    ON_AMD_FAMILIES(arch) {
        g_autoptr(Trial) t = trial_new(graph, .arch = arch);
        cr_assert_eq(t->plan->launch_count, 2);
        trial_verify_without_scratch(t);
    }
}

static const char *separable(int stride, const char *tensors)
{
    return before_pointwise_conv(2, 40, textf(JSON(%s {"name": "taps", "dims": [56, 1, 3, 3]},), tensors),
        textf(JSON({"type": "conv", "x": "x", "w": "taps", "padding": [1, 1], "stride": [%d, %d], "y": "spread"},
                   {"type": "relu", "in_0": "spread", "out_0": "in"},), stride, stride));
}

Test(across_products, a_depthwise_convolution_runs_in_the_pointwise_one)
{
    int stride = 1;
    ON_AMD_FAMILIES(arch) {
        g_autoptr(Trial) t = trial_new(separable(stride = 3 - stride, ""), .arch = arch);
        cr_assert_eq(t->plan->launch_count, 1);
        trial_verify_without_scratch(t);
    }
    cr_assert_eq(verify_graph(separable(1, JSON({"name": "spread"},)), "gfx942"), 2);
    g_autoptr(Trial) large = trial_new(separable(1, ""), .compute_units = 2);
    cr_assert_eq(large->plan->launch_count, 2);
}

static const char *mlp(const char *type, const char *rows, int width, int hidden, const char *tensors)
{
    return textf(JSON({"io_data_type": "%s", "tensors": [%s
                       {"name": "x", "dims": [1, %s, %d]}, {"name": "up", "dims": [1, %d, %d], "layout": "column_major"},
                       {"name": "bias", "dims": [%d]}, {"name": "down", "dims": [1, %d, %d]}, {"name": "y"}],
                       "nodes": [{"type": "matmul", "a": "x", "b": "up", "c": "raw"},
                                 {"type": "add", "in_0": "raw", "in_1": "bias", "out_0": "biased"},
                                 {"type": "gelu", "in_0": "biased", "out_0": "hidden"},
                                 {"type": "matmul", "a": "hidden", "b": "down", "c": "out"},
                                 {"type": "add", "in_0": "out", "in_1": "x", "out_0": "y"}]}),
                 type, tensors, rows, width, width, hidden, hidden, hidden, width);
}

Test(across_products, a_narrow_mlp_keeps_its_hidden_layer_on_chip)
{
    int turn = 0;
    ON_AMD_FAMILIES(arch) {
        const bool odd = turn++ % 2;
        g_autoptr(Trial) t = trial_new(mlp(odd ? "bfloat16" : "half", "517", odd ? 40 : 96, 144, ""), .arch = arch, .compute_units = 2);
        const bool apart = !target_multiplies(t->plan->target, TYPE_F16) || target_flushes(t->plan->target, TYPE_F16);
        cr_assert_eq(trial_launches(t, "attention"), !apart, "on %s", arch);
        cr_assert(apart || t->plan->workspace_bytes->max == 0);
        trial_verify_without_scratch(t);
    }
}

Test(across_products, such_an_mlp_may_have_any_rows_and_keeps_infinities_in_theirs)
{
    g_autoptr(Trial) t = trial_new(mlp("half", "\"rows\"", 16, 144, ""), .dims = "rows=1:600", .compute_units = 2);
    cr_assert_geq(trial_launches(t, "attention"), 1);
    trial_resize(t, "rows=3");
    trial_verify(t);
    trial_resize(t, "rows=2");
    TRIAL_SET(t, "up", 1);
    TRIAL_SET(t, "down", 1);
    TRIAL_SET(t, "bias", 0);
    TRIAL_SET(t, "x", 1);
    host_set(trial_tensor(t, "x"), 0, 65504);
    host_set(trial_tensor(t, "x"), 1, 65504);
    trial_run(t);
    cr_assert(isinf(host_get(trial_tensor(t, "y"), 15)));
    cr_assert_eq(host_get(trial_tensor(t, "y"), 16), 16 * 144); /* the 1 is lost to rounding */
}

Test(across_products, an_mlp_stays_apart_if_it_is_wide_or_its_hidden_layer_is_wanted)
{
    const char *graphs[] = {mlp("half", "600", 256, 512, ""), mlp("half", "600", 32, 128, JSON({"name": "biased"},)),
                            mlp("half", "600", 32, 128, JSON({"name": "hidden", "data_type": "float", "virtual": true},))};
    for (size_t i = 0; i < G_N_ELEMENTS(graphs); i++) {
        g_autoptr(Trial) t = trial_new(graphs[i], .compute_units = 2);
        cr_assert_eq(trial_launches(t, "attention"), 0);
    }
}

/* Swin's: a mask for each window is added in a shape of its own. */
Test(across_products, attention_is_found_through_a_reshape_of_its_scores)
{
    const char *graph = JSON({"io_data_type": "half",
        "tensors": [{"name": "q", "dims": [6, 2, 49, 32]}, {"name": "k", "dims": [6, 2, 32, 49], "layout": "column_major"},
                    {"name": "v", "dims": [6, 2, 49, 32]}, {"name": "mask", "dims": [1, 3, 1, 49, 49]}, {"name": "o"}],
        "nodes": [{"type": "matmul", "a": "q", "b": "k", "c": "s"}, {"type": "reshape", "x": "s", "dim": [2, 3, 2, 49, 49], "y": "windows"},
                  {"type": "add", "in_0": "windows", "in_1": "mask", "out_0": "masked"},
                  {"type": "reshape", "x": "masked", "dim": [6, 2, 49, 49], "y": "scores"},
                  {"type": "softmax", "p": "scores", "s": "weights"}, {"type": "matmul", "a": "weights", "b": "v", "c": "o"}]});
    ON_AMD_FAMILIES(arch) {
        g_autoptr(Trial) t = trial_new(graph, .arch = arch);
        cr_assert_eq(t->plan->launch_count, 1);
        trial_verify_without_scratch(t);
    }
}

static const char *conv_then(const char *type, int images, int height, const char *tensors, const char *nodes)
{
    return textf(JSON({"io_data_type": "%s", "tensors": [%s {"name": "x", "dims": [%d, 16, %d, 16], "layout": "channels_last"},
                       {"name": "w", "dims": [40, 16, 3, 3]}, {"name": "g", "dims": [1, 40, 1, 1]}, {"name": "y", "layout": "channels_last"}],
                       "nodes": [{"type": "conv", "x": "x", "w": "w", "padding": [1, 1], "y": "raw"},
                                 {"type": "add", "in_0": "raw", "in_1": "g", "out_0": "c"}, %s]}), type, tensors, images, height, nodes);
}

Test(across_products, a_convolution_gathers_the_statistics_of_what_follows)
{
    const char *norm = JSON({"type": "batchnorm", "x": "c", "scale": "g", "bias": "g", "epsilon": 1e-5, "y": "y"});
    const char *graphs[] = {
        conv_then("half", 3, 21, "", norm),
        conv_then("bfloat16", 2, 64, "", JSON({"type": "groupnorm", "x": "c", "groups": 5, "epsilon": 1e-5, "y": "y"})),
        conv_then("float", 3, 21, "", norm),
        conv_then("half", 2, 64, JSON({"name": "c", "layout": "channels_last"},),
                  JSON({"type": "reduction", "mode": "avg", "in": "c", "axes": [2, 3], "out": "y"}))};
    size_t turn = 0;
    ON_AMD_FAMILIES(arch) {
        for (size_t i = 0; i < (testing_on_gpu() ? G_N_ELEMENTS(graphs) : 1); i++) {
            g_autoptr(Trial) t = trial_new(graphs[turn++ % G_N_ELEMENTS(graphs)], .arch = arch, .compute_units = 2, .watch_lds = true);
            cr_assert(trial_launches(t, "merge") == 1 && trial_launches(t, "partial") == 0, "graph %zu", turn);
            trial_verify_without_scratch(t);
        }
    }
}
