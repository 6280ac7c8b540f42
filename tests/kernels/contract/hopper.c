/* Hopper's main loop. Without a GPU, these check only that each path is chosen. */
#include "support/products.h"

static void check_with(bool tf32, const char *graph, const char *schedule, const char *mark)
{
    g_autoptr(Trial) t =
        trial_new(graph, .arch = "sm_90", .schedule = schedule, .options.allow_tf32 = tf32);
    cr_assert(product_has(t, "bulk=1") && product_has(t, mark), "no \"%s\" in %s for %s", mark,
              product_launch(t)->schedule, graph);
    if (testing_on_gpu())
        trial_verify(t);
}

static void check(const char *graph, const char *schedule, const char *mark)
{
    check_with(false, graph, schedule, mark);
}

static void check_tf32(const char *graph, const char *schedule, const char *mark)
{
    check_with(true, graph, schedule, mark);
}

Test(hopper, crews_and_clusters_over_many_ragged_tiles)
{
    const char *graph = MATMUL(.m = 2200, .n = 2104, .k = 200, .epilogue = "b+r");
    check(graph, "tile_m=128 tile_n=256 groups=2 cluster_m=2 cluster_n=1 slots=2",
          "has_addend = true");
    check(graph, "tile_m=64 tile_n=96 teams=2 cluster_m=1 cluster_n=2 slots=1",
          "has_addend = true");
    check(graph, "tile_m=192 tile_n=80 groups=3", "has_addend = true");
}

Test(hopper, transposed_operands_and_results)
{
    check(MATMUL(.batch = 3, .m = 200, .n = 136, .k = 100, .layouts = "tnn"), "tile_n=96",
          "transposed = true");
    check(
        MATMUL(.m = 200, .n = 136, .k = 24, .layouts = "nnt", .type = "bfloat16", .epilogue = "b"),
        "bulk=1", "extras_by_row = true");
}

Test(hopper, epilogues_that_store_for_themselves)
{
    check(MATMUL(.m = 300, .n = 131, .k = 128, .epilogue = "bog"), NULL, "slots=0");
    check(MATMUL(.m = 300, .n = 200, .k = 272, .type = "int8", .out_type = "int32",
                 .compute = "int32"),
          NULL, "Mma<i8, i8>");
}

Test(hopper, splits_within_a_cluster_and_through_the_workspace)
{
    const char *graph = MATMUL(.m = 5, .n = 200, .k = 2000, .epilogue = "b+");
    check(graph, "split=5 gather=1", "box = 5;");
    check(graph, "split=13 gather=0", "split=13");
}

Test(hopper, two_products_share_one_instruction)
{
    check(MATMUL(.m = 300, .n = 200, .k = 136, .epilogue = "gs"), "tile_m=128 cluster_m=2",
          "products = 2");
    check(MATMUL(.m = 16, .n = 200, .k = 1024, .layouts = "nnn", .epilogue = "s"),
          "split=4 gather=1", "products = 2");
}

Test(hopper, windows_in_all_three_directions)
{
    check(CONV(.n = 3, .c = 72, .k = 40, SAME(15, 3), .stride = {2, 1}, .dilation = {1, 2},
               .epilogue = "br"),
          NULL, "im2col = true");
    check(CONV(.n = 2, .c = 64, .k = 48, .groups = 2, .size = {5, 6, 7}, .taps = {2, 3, 3},
               .pre = {1, 0, 1}, .flip = true),
          NULL, "im2col = true");
    check(CONV(.kind = "conv_dgrad", .n = 3, .c = 40, .k = 72, SAME(15, 3), .stride = {2, 2}), NULL,
          "im2col = true");
    for (int c = 32; c <= 128; c *= 4)
        check(CONV(.kind = "conv_dgrad", .n = 2, .c = c, .k = 64, .size = {64, 60}, .taps = {4, 4},
                   .stride = {2, 2}, .pre = {1, 1}, .post = {1, 1}, .epilogue = "b"),
              NULL, "im2col = true");
    check(CONV(.kind = "conv_wgrad", .n = 3, .c = 48, .k = 72, SAME(15, 3), .stride = {2, 2}), NULL,
          "im2col = true");
}

Test(hopper, large_products_are_repacked_for_it)
{
    check(CONV(.n = 16, .c = 60, .k = 96, SAME(28, 3), .channels_first = true, .epilogue = "br"),
          NULL, "im2col = true");
    check(CONV(.n = 20, .c = 3, .k = 64, SAME(224, 7), .stride = {4, 4}, .epilogue = "br"), NULL,
          "tile_k=32");
    check(CONV(.kind = "conv_wgrad", .n = 5, .c = 3, .k = 64, SAME(224, 7), .stride = {2, 2},
               .flip = true),
          NULL, "im2col = true");
    check(CONV(.n = 5, .c = 3, .k = 768, .size = {224, 224}, .taps = {16, 16}, .stride = {16, 16}),
          NULL, "im2col = false");
    check(MATMUL(.m = 1024, .n = 1024, .k = 512, .type = "fp8_e4m3", .out_type = "float"), NULL,
          "Mma<f16, f16>");
}

Test(hopper, images_are_batches_where_their_pixels_are_contiguous)
{
    check(CONV(.n = 3, .c = 80, .k = 96, SAME(28, 1), .channels_first = true, .epilogue = "b+"),
          NULL, "batches = 3");
}

Test(hopper, sizes_chosen_at_launch)
{
    needs_gpu();
    g_autoptr(Trial) t = trial_new(
        CONV(.images = "n", .c = 64, .k = 64, SAME(14, 3), .epilogue = "b+"), .dims = "n=1:200:8");
    g_autoptr(Trial) u =
        trial_new(CONV(.kind = "conv_wgrad", .images = "n", .c = 64, .k = 64, SAME(7, 3)),
                  .dims = "n=1:200:64");
    for (int n = 1; n <= 200; n = 13 * n + 2) {
        trial_resize(t, textf("n=%d", n));
        trial_verify(t);
        trial_resize(u, textf("n=%d", n));
        trial_verify(u);
    }
}

Test(hopper, sums_of_fp8_are_promoted_as_often_as_their_rounding_needs)
{
    check(MATMUL(.m = 300, .n = 264, .k = 1200, .type = "fp8_e4m3", .out_type = "bfloat16",
                 .layouts = "ntn", .epilogue = "br"),
          "tile_m=256 tile_n=128 groups=2", "promoted_terms = 64;");
    check(MATMUL(.m = 1024, .n = 1024, .k = 512, .type = "fp8_e4m3", .b_type = "fp8_e5m2",
                 .out_type = "half"),
          NULL, "promoted_terms = 32;");
}

Test(hopper, a_prologue_runs_in_lds_on_either_side)
{
    static const char *const schedules[] = {"tile_m=192 tile_n=48 groups=3", "tile_m=64 teams=2",
                                            "tile_m=128 groups=2 cluster_m=2", "split=2 gather=1"};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(schedules); i++)
        check(
            textf(JSON({"io_data_type": "half",
                          "tensors": [{"name": "x", "dims": [1, 1003, 200]}, {"name": "g", "dims": [200]},
                                      {"name": "r", "dims": [1003, 1]}, {"name": "w", "dims": [1, 200, 72]},
                                      {"name": "y", "dims": [1, 1003, 72], "strides": [%s]}],
                          "nodes": [{"type": "add", "in_0": "x", "in_1": "g", "out_0": "t"},
                                    {"type": "mul", "in_0": "t", "in_1": "r", "out_0": "a"},
                                    {"type": "matmul", "a": "a", "b": "w", "c": "y"}]}),
                                                 i % 2 ? "72216, 1, 1003" : "72216, 72, 1"),
                                        schedules[i / 2], "evaluated = true");
}

Test(hopper, a_last_box_with_fewer_lines_has_a_map_of_its_own)
{
    const char *graph =
        MATMUL(.batch = 2, .m = 404, .n = 280, .k = 200, .layouts = "ntn", .epilogue = "b");
    check(graph, "tile_m=64 tile_n=96 cluster_m=2", "edge = 20;");
    check(graph, "tile_m=128 tile_n=128 cluster_n=2", "edge = 24;");
    check(graph, "tile_m=384 tile_n=64 groups=3", "edge = 20;");
    check(graph, "tile_m=64 tile_n=64 split=2 gather=1", "edge_map(B)");
    check(CONV(.n = 3, .c = 64, .k = 80, SAME(7, 3)), "tile_m=128 tile_n=64 cluster_n=2",
          "edge = 19;");
}

Test(hopper, floats_are_transposed_in_lds)
{
    const char *image = CONV(.n = 3, .c = 72, .k = 80, SAME(14, 1), .channels_first = true,
                             .type = "float", .epilogue = "b+");
    check_tf32(image, "tile_m=64 tile_n=160 teams=2", "transposed = true");
    check_tf32(image, "tile_m=128 tile_n=64 groups=2 cluster_m=2", "transposed = true");
    check_tf32(
        MATMUL(.m = 200, .n = 136, .k = 100, .type = "float", .layouts = "tnn", .epilogue = "s"),
        "tile_m=128 tile_n=96", "transposed = true");
}

Test(hopper, float_results_leave_by_tma_too)
{
    const char *graph = MATMUL(.m = 2200, .n = 2104, .k = 100, .type = "float", .layouts = "ntn",
                               .epilogue = "b+r");
    check_tf32(graph, "tile_m=128 tile_n=256 groups=2 slots=2", "has_addend = true");
    check_tf32(graph, "tile_m=64 tile_n=48 teams=2", "has_addend = true");
    check(MATMUL(.m = 300, .n = 200, .k = 136, .out_type = "float", .epilogue = "b"), "tile_n=64",
          "struct Out");
}

Test(hopper, a_small_operand_stays_in_lds_from_tile_to_tile)
{
    const char *tall = MATMUL(.m = 20011, .n = 136, .k = 200, .layouts = "ntn", .epilogue = "b+");
    check(tall, NULL, "stationary=2");
    check(tall, "tile_m=64 tile_n=48 teams=2 stationary=2 stages=3", "stationary_steps = 4;");
    check(MATMUL(.m = 20011, .n = 136, .k = 72, .layouts = "nnn", .epilogue = "gs"),
          "tile_m=128 tile_n=80 groups=2 stationary=2", "products = 2");
    check(CONV(.n = 9, .c = 40, .k = 200, SAME(56, 1), .channels_first = true),
          "tile_m=128 tile_n=64 teams=2 stationary=1", "transposed = true");
    check(CONV(.n = 9, .c = 64, .k = 64, SAME(56, 3)), "stationary=2", "im2col = true");
}

Test(hopper, an_operand_that_differs_between_batches_never_stays)
{
    check(MATMUL(.batch = 300, .m = 200, .n = 64, .k = 128), NULL, "stationary=0");
}
