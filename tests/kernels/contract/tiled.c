/* Each path through the tiled product, at a size or schedule that selects it. */
#include "support/products.h"

/* `mark` is text of the schedule or of the generated source that shows the path was taken. */
static int check(const char *graph, const char *arch, const char *schedule, const char *mark)
{
    g_autoptr(Trial) t =
        trial_new(graph, .arch = arch, .schedule = testing_on_gpu() ? "bulk=0" : schedule,
                  .watch_lds = schedule != NULL);
    cr_assert(testing_on_gpu() || product_has(t, mark), "no \"%s\" for %s", mark, graph);
    trial_verify(t);
    return t->plan->launch_count;
}

Test(products, the_largest_tiles_with_ragged_edges)
{
    const char *graph = MATMUL(.m = 270, .n = 264, .k = 200, .epilogue = "b+r");
    check(graph, "gfx942", "tile_m=256 tile_n=256", "stages=1");
    check(graph, "gfx950", "tile_m=256 tile_n=256", "stages=2");
    check(graph, "gfx1100", "tile_m=128 tile_n=128", "tile_k=32");
}

Test(products, operands_along_their_lines_are_transposed_in_registers_or_as_they_are_read)
{
    check(MATMUL(.m = 136, .n = 72, .k = 150, .layouts = "tnn"), "gfx90a", "tile_m=128 tile_n=64",
          "transpose_k = 4;");
    check(MATMUL(.m = 72, .n = 72, .k = 328, .layouts = "nnn", .type = "bfloat16"), "gfx950",
          "tile_m=64 tile_n=64 stages=4", "along_lines = true");
    check(MATMUL(.m = 48, .n = 80, .k = 144, .layouts = "tnt", .type = "int8", .out_type = "int32",
                 .compute = "int32"),
          "gfx1201", NULL, "Mma<i8, i8>");
}

Test(products, types_without_an_instruction_are_widened_or_multiplied_plainly)
{
    check(MATMUL(.m = 20, .n = 24, .k = 40, .type = "fp8_e4m3", .b_type = "half",
                 .out_type = "float"),
          "gfx1100", NULL, "Mma<f16, f16>");
    check(MATMUL(.m = 20, .n = 24, .k = 40, .type = "uint8", .b_type = "int8", .out_type = "int32",
                 .compute = "int32"),
          "gfx942", NULL, "PlainMma<i32>");
    g_autoptr(Trial) t =
        trial_new(MATMUL(.m = 64, .n = 64, .k = 64, .type = "half", .b_type = "bfloat16"));
    cr_assert(product_has(t, "Mma<float"), "neither 16-bit type holds the other");
}

Test(products, a_split_sum_is_merged_before_the_epilogue)
{
    int launches = check(MATMUL(.m = 9, .n = 40, .k = 1500, .epilogue = "bor"), "gfx942",
                         "split=11", "split=11");
    cr_assert(testing_on_gpu() || launches == 2);
}

Test(products, two_products_of_one_operand_are_one_kernel)
{
    cr_assert_eq(check(MATMUL(.m = 70, .n = 72, .k = 96, .epilogue = "gs"), "gfx1201",
                       "tile_m=64 tile_n=64", "products = 2"),
                 1);
}

Test(products, rows_and_depth_may_be_chosen_at_launch)
{
    g_autoptr(Trial) t =
        trial_new(MATMUL(.rows = "rows", .depth = "depth", .n = 40, .epilogue = "b"),
                  .dims = "rows=1:300:64 depth=1:400:400", .schedule = "split=3");
    const char *sizes[] = {"rows=1 depth=1", "rows=131 depth=77", "rows=300 depth=400"};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        trial_resize(t, sizes[i]);
        trial_verify(t);
    }
}

Test(products, a_strided_data_gradient_multiplies_no_zeros)
{
    g_autoptr(Trial) t = trial_new(
        CONV(.kind = "conv_dgrad", .n = 2, .c = 16, .k = 8, SAME(12, 3), .stride = {2, 2}));
    double operations = 0;
    for (int i = 0; i < t->plan->launch_count; i++)
        operations += t->plan->launches[i]->operations;
    cr_assert_eq(operations, 2.0 * 2 * 16 * 8 * 6 * 6 * 3 * 3,
                 "as many as the forward convolution");

    /* Phases as batches, positions between dilated taps, and an epilogue on what no tap reaches. */
    verify_graph(CONV(.kind = "conv_dgrad", .c = 8, .k = 8, .size = {23, 17}, .taps = {2, 4},
                      .stride = {6, 2}, .dilation = {4, 1}, .pre = {3, 1}, .flip = true,
                      .epilogue = "b"),
                 "gfx942");
}

Test(products, a_transposed_convolution_takes_its_phases_as_columns_or_as_batches)
{
    static const struct {
        int c, side, taps, pad, cols;
    } cases[] = {{24, 14, 2, 0, 96}, {8, 63, 4, 1, 32}, {8, 10, 4, 1, 8}, {72, 9, 2, 1, 72}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const int side = cases[i].side, taps = cases[i].taps, pad = cases[i].pad;
        g_autoptr(Trial) t =
            trial_new(CONV(.kind = "conv_dgrad", .n = 2, .c = cases[i].c, .k = 16,
                           .size = {side, side}, .taps = {taps, taps}, .stride = {2, 2},
                           .pre = {pad, pad}, .post = {pad, pad}, .epilogue = "br"));
        cr_expect(product_has(t, textf(" cols = %d;", cases[i].cols)), "case %zu", i);
        trial_verify(t);
    }
}

Test(products, a_large_stem_folds_a_row_of_taps_into_channels)
{
    g_autoptr(Trial) t = trial_new(CONV(.n = 2, .c = 3, .k = 256, SAME(172, 7), .stride = {2, 2},
                                        .flip = true, .channels_first = true, .epilogue = "br"),
                                   .schedule = "stem=0");
    cr_assert_eq(t->plan->launch_count, 3, "x and w are repacked");
    cr_assert(testing_on_gpu() ||
              (product_has(t, "        static constexpr int vector_width = 4;") &&
               !product_has(t, "along_lines = true")));
    trial_verify(t);
}

Test(products, a_convolution_with_long_sums_repacks_sooner)
{
    g_autoptr(Trial) deep =
        trial_new(CONV(.c = 256, .k = 128, SAME(17, 3), .channels_first = true));
    cr_assert_gt(deep->plan->launch_count, 1);
    trial_verify_without_scratch(deep);
    g_autoptr(Trial) shallow =
        trial_new(CONV(.c = 24, .k = 128, SAME(57, 3), .channels_first = true));
    cr_assert_eq(shallow->plan->launch_count, 1);
}

Test(products, only_large_products_repack_and_only_with_room)
{
    const char *large = CONV(.n = 32, .c = 100, .k = 128, SAME(28, 3), .channels_first = true);
    g_autoptr(Trial) roomy = trial_new(large);
    cr_assert_gt(roomy->plan->launch_count, 1);
    g_autoptr(Trial) frugal = trial_new(large, .options.limit_workspace = true);
    cr_assert_eq(frugal->plan->launch_count, 1);
    g_autoptr(Trial) small =
        trial_new(CONV(.n = 8, .c = 64, .k = 64, SAME(14, 3), .channels_first = true));
    cr_assert_eq(small->plan->launch_count, 1);
}

Test(products, narrow_groups_of_a_large_convolution)
{
    g_autoptr(Trial) forward =
        trial_new(CONV(.n = 40, .c = 256, .k = 384, .groups = 32, SAME(28, 3)));
    cr_assert_eq(forward->plan->launch_count, 2, "each group's channels are put together");
    g_autoptr(Trial) weights = trial_new(
        CONV(.kind = "conv_wgrad", .n = 40, .c = 256, .k = 256, .groups = 32, SAME(28, 3)));
    cr_assert(product_has(weights, "batches = 4;"), "eight groups are taken as one");
    if (testing_on_gpu()) {
        trial_verify(forward);
        trial_verify(weights);
    }
}

Test(products, a_large_depthwise_filter_has_its_channels_put_together)
{
    g_autoptr(Trial) t =
        trial_new(CONV(.c = 72, .k = 72, .groups = 72, SAME(124, 5), .stride = {2, 2}));
    cr_assert_eq(t->plan->launch_count, 2);
    trial_verify(t);
}

Test(products, an_odd_depth_is_padded_to_whole_vectors)
{
    g_autoptr(Trial) t = trial_new(MATMUL(.m = 1024, .n = 1024, .k = 515, .layouts = "nnn"));
    cr_assert_eq(t->plan->launch_count, 2);
    cr_assert(testing_on_gpu() || !product_has(t, "vector_width = 1;"));
    trial_verify(t);
}

/* As the gradient of a language model's logits is. */
Test(products, a_computed_operand_with_odd_rows_is_written_once_for_all_its_readers)
{
    static const char *const archs[] = {"gfx942", "gfx950"};
    for (size_t i = 0; i < G_N_ELEMENTS(archs); i++) {
        g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "half", "intermediate_data_type": "half",
            "tensors": [{"name": "x", "dims": [1024, 1027]}, {"name": "h", "dims": [1024, 512]}, {"name": "w", "dims": [1027, 512]}, {"name": "dw"}, {"name": "dh"}, {"name": "g", "dims": [512, 1024]}, {"name": "dv"}],
            "nodes": [{"type": "tanh_fwd", "in_0": "x", "out_0": "d"}, {"type": "transpose", "x": "d", "permutation": [1, 0], "y": "t"},
                      {"type": "matmul", "a": "t", "b": "h", "c": "dw"}, {"type": "matmul", "a": "d", "b": "w", "c": "dh"},
                      {"type": "matmul", "a": "g", "b": "d", "c": "dv"}]}),
                                         .arch = archs[i], .schedule = "split=1");
        cr_assert_eq(t->plan->launch_count, 4);
        for (int n = 1; n < 4 && !testing_on_gpu(); n++)
            cr_assert_null(strstr(t->plan->codes[n]->source,
                                  "vector_width = 1;      // elements in one load"));
        trial_verify(t);
    }
}

Test(products, float_intermediates_are_narrowed_only_on_request)
{
    const char *graph = JSON({"io_data_type": "half", "intermediate_data_type": "float",
        "tensors": [{"name": "x", "dims": [40, 64]}, {"name": "w", "dims": [64, 48]}, {"name": "y"}],
        "nodes": [{"type": "tanh_fwd", "in_0": "x", "out_0": "t"}, {"type": "matmul", "a": "t", "b": "w", "c": "y"}]});
    g_autoptr(Trial) exact = trial_new(graph);
    cr_assert(product_has(exact, "Mma<float"));
    cr_assert_not_null(product_launch(exact)->hint);
    g_autoptr(Trial) narrowed = trial_new(graph, .options.allow_narrowing = true);
    cr_assert(product_has(narrowed, "Mma<f16, f16>"));
    cr_assert_eq(narrowed->plan->launch_count, 1);
    trial_verify(narrowed);
}
