/* Each path of the map, reduce and window families, at a size that selects it. */
#include "support/trial.h"

#include <string.h>

static void assert_source_has(const Trial *t, int launch, const char *text)
{
    cr_assert_not_null(strstr(t->plan->launches[launch]->code->source, text), "no \"%s\"", text);
}

Test(map, an_odd_count_is_vectors_and_a_tail)
{
    g_autoptr(Trial) t =
        trial_new(JSON({
        "io_data_type": "half",
        "tensors": [{"name": "x", "dims": [37, 101]}, {"name": "b", "dims": [101]}, {"name": "y"}],
        "nodes": [{"type": "add", "in_0": "x", "in_1": "b", "out_0": "y"}]}),
                                                           .schedule = "unroll=3");
    assert_source_has(t, 0, "load<8, 16>(x_ptr");
    assert_source_has(t, 0, "tail = 1;");
    trial_verify(t);
}

Test(map, a_layout_change_has_vectors_on_both_sides)
{
    g_autoptr(Trial) t =
        trial_new(JSON({
        "io_data_type": "half",
        "tensors": [{"name": "x", "dims": [2, 24, 6, 12]}, {"name": "y", "layout": "nhwc"}],
        "nodes": [{"type": "identity", "in_0": "x", "out_0": "y"}]}),
                                    .arch = "gfx1201");
    assert_source_has(t, 0, "load<8, 16>(x_ptr");
    assert_source_has(t, 0, "store<16>(y_ptr");
    trial_verify(t);
}

static const char *swapping(const char *type, const char *dims)
{
    return textf(JSON({
        "io_data_type": "%s",
        "tensors": [{"name": "x", "dims": %s}, {"name": "y", "layout": "row_major"}],
        "nodes": [{"type": "transpose", "x": "x", "y": "t", "permutation": [0, 2, 1]},
                  {"type": "neg", "in_0": "t", "out_0": "y"}]}),
                                            type, dims);
}

Test(map, a_layout_change_of_odd_sizes_passes_through_lds)
{
    static const struct {
        const char *type, *dims, *arch, *schedule;
    } cases[] = {{"half", "[2, 37, 301]", "gfx942", "unroll=16"},
                 {"float", "[3, 67, 72]", "gfx1100", NULL},
                 {"int8", "[5, 80, 49]", "gfx942", "unroll=2"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Trial) t =
            trial_new(swapping(cases[i].type, cases[i].dims), .arch = cases[i].arch,
                      .schedule = cases[i].schedule, .watch_lds = true);
        assert_source_has(t, 0, "staged = true;");
        trial_verify(t);
    }
}

Test(map, a_layout_change_of_three_channels_moves_whole_vectors)
{
    g_autoptr(Trial) out = trial_new(swapping("half", "[3, 120, 3]"));
    assert_source_has(out, 0, "load<24, 16>(x_ptr");
    trial_verify(out);
    g_autoptr(Trial) back = trial_new(swapping("half", "[3, 3, 120]"));
    assert_source_has(back, 0, "store<16>(y_ptr");
    trial_verify(back);
}

Test(map, small_patches_of_a_channels_first_image_are_stored_as_vectors)
{
    ON_AMD_FAMILIES(arch)
    {
        g_autoptr(Trial) t = trial_new(JSON({
            "io_data_type": "half",
            "tensors": [{"name": "x", "dims": [3, 6, 4, 10, 4]}, {"name": "y", "layout": "row_major"}],
            "nodes": [{"type": "transpose", "x": "x", "permutation": [1, 3, 2, 4, 0], "y": "y"}]}),
                         .arch = arch);
        assert_source_has(t, 0, "map_flat(");
        trial_verify_without_scratch(t);
    }
}

Test(map, a_layout_change_with_a_second_operand_stays_in_registers)
{
    g_autoptr(Trial) t =
        trial_new(JSON({
        "io_data_type": "half",
        "tensors": [{"name": "x", "dims": [37, 301]}, {"name": "z", "dims": [37, 301], "strides": [1, 37]},
                    {"name": "y", "strides": [1, 37]}],
        "nodes": [{"type": "add", "in_0": "x", "in_1": "z", "out_0": "y"}]}));
    assert_source_has(t, 0, "staged = false;");
    trial_verify(t);
}

static const char *batch_norm(const char *dims, const char *layout)
{
    return textf(JSON({
        "io_data_type": "float",
        "tensors": [{"name": "x", "dims": %s, "layout": "%s"}, {"name": "g", "dims": [1, 4, 1, 1]},
                    {"name": "b", "dims": [1, 4, 1, 1]}, {"name": "y"}, {"name": "r"}],
        "nodes": [{"type": "batchnorm", "x": "x", "scale": "g", "bias": "b", "epsilon": 1e-5, "y": "y",
                   "inv_variance": "r"}]}),
                                     dims, layout);
}

Test(reduce, split_statistics_stay_accurate_under_a_large_mean)
{
    const char *graphs[] = {batch_norm("[3, 4, 20, 20]", "nhwc"),
                            batch_norm("[9, 4, 64, 60]", "nchw")};
    for (int i = 0; i < 2; i++) {
        g_autoptr(Trial) t = trial_new(graphs[i], .arch = i ? "gfx1100" : "gfx942");
        cr_assert_eq(t->plan->launch_count, 3);
        TRIAL_SET(t, "x", 9998, 9998, 9998, 9998, 10002, 10002, 10002, 10002);
        trial_run(t);
        TRIAL_EXPECT(t, "r", 1e-5, 0.5);
    }
}

Test(reduce, layer_norm_backward_reads_its_inputs_once)
{
    static const char graph[] = JSON({
        "io_data_type": "half",
        "tensors": [{"name": "x", "dims": [601, 72]}, {"name": "dy", "dims": [601, 72]},
                    {"name": "g", "dims": [1, 72]}, {"name": "dx"}, {"name": "dg"}, {"name": "db"},
                    {"name": "m", "dims": [601, 1], "data_type": "float"},
                    {"name": "r", "dims": [601, 1], "data_type": "float"}],
        "nodes": [{"type": "layernorm_bwd", "x": "x", "dy": "dy", "scale": "g", "dx": "dx",
                   "dscale": "dg", "dbias": "db", "mean": "m", "inv_variance": "r"}]});
    const char *schedules[] = {"workgroups=3", "along=64 across=2 lanes=1 workgroups=7"};
    for (int i = 0; i < 2; i++) {
        g_autoptr(Trial) t = trial_new(graph, .arch = "gfx1100", .schedule = schedules[i]);
        cr_assert_eq(t->plan->launch_count, 2);
        cr_assert_null(strstr(t->plan->launches[1]->code->source, "dy_ptr"));
        trial_verify(t);
    }
}

Test(reduce, a_norm_tests_for_the_last_row_only_if_a_workgroup_has_fewer)
{
    int rows = 1280;
    ON_AMD_FAMILIES(arch)
    {
        g_autoptr(Trial) t = trial_new(textf(JSON({
            "io_data_type": "half", "tensors": [{"name": "x", "dims": [%d, 96]}, {"name": "s", "dims": [1, 96]}, {"name": "b", "dims": [1, 96]}, {"name": "y"}],
            "nodes": [{"type": "layernorm", "x": "x", "scale": "s", "bias": "b", "epsilon": 1e-5, "y": "y"}]}),
                                                 rows),
                                                .arch = arch);
        assert_source_has(t, 0, rows % 2 ? "whole_tiles = false" : "whole_tiles = true");
        trial_verify_without_scratch(t);
        rows ^= 1;
    }
}

Test(reduce, a_norm_computes_a_costly_input_once)
{
    const char *graph =
        JSON({
        "io_data_type": "half",
        "tensors": [{"name": "x", "dims": [37, 200]}, {"name": "r", "dims": [37, 200]}, {"name": "s", "dims": [1, 200]}, {"name": "b", "dims": [1, 200]}, {"name": "y"}],
        "nodes": [{"type": "add", "in_0": "x", "in_1": "r", "out_0": "sum"}, {"type": "tanh_fwd", "in_0": "sum", "out_0": "t"},
                  {"type": "layernorm", "x": "t", "scale": "s", "bias": "b", "epsilon": 1e-5, "y": "y"}]});
    ON_AMD_FAMILIES(arch)
    {
        g_autoptr(Trial) t = trial_new(graph, .arch = arch);
        const char *first =
            strstr(strstr(t->plan->launches[0]->code->source, "struct Fused {"), "tanh(");
        cr_assert(first && !strstr(first + 1, "tanh("));
        trial_verify_without_scratch(t);
    }
}

Test(reduce, a_norm_over_channels_that_become_last_has_vectors_on_both_sides)
{
    int channels = 96; /* held, and then streamed */
    ON_AMD_FAMILIES(arch)
    {
        for (int i = 0; i < 2; i++, channels ^= 96 ^ 200) {
            g_autoptr(Trial) t = trial_new(textf(JSON({
                "io_data_type": "half",
                "tensors": [{"name": "x", "dims": [3, %d, 6, 10]}, {"name": "s", "dims": [%d]}, {"name": "y", "layout": "row_major"}],
                "nodes": [{"type": "transpose", "x": "x", "permutation": [0, 2, 3, 1], "y": "t"},
                          {"type": "layernorm", "x": "t", "scale": "s", "bias": "s", "epsilon": 1e-5, "normalized_dim_count": 1, "y": "y"}]}),
                                       channels, channels),
                              .arch = arch, .schedule = "lanes=4");
            assert_source_has(t, 0, "load<4, 8>(x_ptr");
            assert_source_has(t, 0, "store<16>(y_ptr");
            trial_verify_without_scratch(t);
        }
    }
}

Test(reduce, what_is_left_of_a_short_row_is_loaded_at_once)
{
    static const struct {
        int length, left;
    } cases[] = {{169, 6}, {256, 0}, {257, 1}, {511, 8}};
    ON_AMD_FAMILIES(arch)
    {
        for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
            g_autoptr(Trial) t = trial_new(textf(
                JSON({
                "io_data_type": "float", "tensors": [{"name": "x", "dims": [9, %d]}, {"name": "y", "dims": [9, 1]}],
                "nodes": [{"type": "reduction", "mode": "add", "in": "x", "out": "y"}]}),
                                   cases[i].length),
                                  .arch = arch, .schedule = "lanes=1 along=32 unroll=8");
            assert_source_has(t, 0, textf("last_vectors = %d;", cases[i].left));
            trial_verify_without_scratch(t);
        }
    }
}

Test(reduce, a_row_too_long_to_hold_is_streamed)
{
    g_autoptr(Trial) t =
        trial_new(JSON({
        "io_data_type": "float",
        "tensors": [{"name": "x", "dims": [2, 33001]}, {"name": "y"}, {"name": "stats"}],
        "nodes": [{"type": "softmax", "p": "x", "s": "y", "stats": "stats"}]}),
                                                           .options.limit_workspace = true);
    cr_assert_eq(t->plan->launch_count, 1);
    assert_source_has(t, 0, "held_vectors = 0;");
    trial_verify(t);
}

Test(reduce, a_depthwise_weight_gradient_loads_dy_once_for_a_row_of_taps)
{
    g_autoptr(Trial) t = trial_new(
        JSON({
        "io_data_type": "half",
        "tensors": [{"name": "x", "dims": [3, 24, 15, 13], "layout": "nhwc"},
                    {"name": "dy", "dims": [3, 24, 15, 13], "layout": "nhwc"},
                    {"name": "dw", "dims": [24, 1, 3, 5]}],
        "nodes": [{"type": "conv_wgrad", "x": "x", "dy": "dy", "dw": "dw", "padding": [1, 2]}]}));
    assert_source_has(t, 0, "Vec<Vec<f16, 8>, 5> x_in;");
    assert_source_has(t, 0, " Vec<f16, 8> dy_in;");
    trial_verify(t);
}

Test(reduce, many_short_rows_take_few_workgroups)
{
    g_autoptr(Trial) t = trial_new(
        JSON({
        "io_data_type": "half",
        "tensors": [{"name": "p", "dims": [1000000, 7]}, {"name": "s"}],
        "nodes": [{"type": "softmax", "p": "p", "s": "s"}]}));
    cr_assert_leq(t->plan->launches[0]->grid[0]->max, 7000000 / 1024);
}

Test(window, a_strip_of_outputs_shares_its_loads_and_its_filter)
{
    g_autoptr(Trial) t = trial_new(JSON({
        "io_data_type": "half",
        "tensors": [{"name": "x", "dims": [2, 16, 5, 8], "layout": "nhwc"},
                    {"name": "w", "dims": [16, 1, 3, 3]}, {"name": "y"}],
        "nodes": [{"type": "conv", "x": "x", "w": "w", "y": "y", "padding": [1, 1],
                   "conv_mode": "convolution"}]}),
                                            .schedule = "strip=4 lanes=8");
    cr_assert_str_eq(t->plan->launches[0]->family, "window");
    assert_source_has(t, 0, "load<72, 16>(w_ptr");
    trial_verify(t);
}

Test(window, a_small_pooling_is_spread_over_more_threads)
{
    const char *graph = JSON({
        "io_data_type": "half", "tensors": [{"name": "x", "dims": [1, 64, 30, 30], "layout": "nhwc"}, {"name": "y", "layout": "nhwc"}],
        "nodes": [{"type": "resample", "mode": "maxpool", "x": "x", "window": [3, 3], "padding": [1, 1], "stride": [2, 2], "y": "y"}]});
    g_autoptr(Trial) busy = trial_new(graph, .compute_units = 2);
    cr_assert_not_null(strstr(busy->plan->launches[0]->schedule, "stack=3 lanes=4"));
    ON_AMD_FAMILIES(arch)
    {
        g_autoptr(Trial) t = trial_new(graph, .arch = arch);
        cr_assert_not_null(strstr(t->plan->launches[0]->schedule, "lanes=2"));
        trial_verify_without_scratch(t);
    }
}

static const char *average(const char *mode, int padding)
{
    return textf(JSON({
        "io_data_type": "half", "tensors": [{"name": "x", "dims": [2, 16, 7, 7], "layout": "nhwc"}, {"name": "y", "layout": "nhwc"}],
        "nodes": [{"type": "resample", "mode": "%s", "x": "x", "window": [3, 3], "padding": [%d, 1], "stride": [1, 1], "y": "y"}]}),
                               mode, padding);
}

Test(window, an_average_bounds_its_divisor_in_integers_and_only_if_a_window_may_be_empty)
{
    g_autoptr(Trial) whole = trial_new(average("avgpool_include_padding", 1));
    cr_assert_null(
        strstr(strstr(whole->plan->launches[0]->code->source, "struct Fused {"), "max("));
    trial_verify(whole);
    g_autoptr(Trial) empty = trial_new(average("avgpool_exclude_padding", 3));
    trial_verify(empty);
}

static const char *depthwise(int images)
{
    return textf(JSON({
        "io_data_type": "half",
        "tensors": [{"name": "x", "dims": [%d, 24, 6, 12], "layout": "nhwc"},
                    {"name": "w", "dims": [24, 1, 5, 5]}, {"name": "y"}],
        "nodes": [{"type": "conv", "x": "x", "w": "w", "y": "y", "padding": [2, 2]}]}), images);
}

Test(window, a_large_depthwise_convolution_stacks_two_strips)
{
    g_autoptr(Trial) large = trial_new(depthwise(4096), .seed = 1);
    const Launch *last = large->plan->launches[large->plan->launch_count - 1];
    cr_assert_not_null(strstr(last->schedule, "strip=2 stack=2"), "%s", last->schedule);
    g_autoptr(Trial) small = trial_new(depthwise(2), .schedule = last->schedule);
    trial_verify(small);
}

Test(window, channels_last_blocks_are_squares_or_columns)
{
    static const struct {
        int side, stride;
        const char *block;
    } cases[] = {{28, 1, "strip=2 stack=4 lanes=4"},
                 {30, 1, "strip=2 stack=2 lanes=4"},
                 {35, 1, "strip=1 stack=7 lanes=4"},
                 {56, 2, "strip=1 stack=2 lanes=4"}};
    ON_AMD_FAMILIES(arch)
    {
        for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
            g_autoptr(Trial) t = trial_new(textf(JSON({
                "io_data_type": "half", "tensors": [{"name": "x", "dims": [2, 32, %d, %d], "layout": "nhwc"}, {"name": "y", "layout": "nhwc"}],
                "nodes": [{"type": "resample", "mode": "avgpool_exclude_padding", "x": "x", "window": [3, 3], "padding": [1, 1], "stride": [%d, %d], "y": "y"}]}),
                               cases[i].side, cases[i].side, cases[i].stride, cases[i].stride),
                     .arch = arch, .compute_units = 2);
            cr_assert_not_null(strstr(t->plan->launches[0]->schedule, cases[i].block), "%s",
                               t->plan->launches[0]->schedule);
            trial_verify_without_scratch(t);
        }
    }
}
