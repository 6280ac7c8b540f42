/* Convolutions of an image with at most four channels. */
#include "support/products.h"

static void check(const char *graph, const char *arch, const char *schedule)
{
    g_autoptr(Trial) t =
        trial_new(graph, .arch = arch, .schedule = textf("stem=1 %s", schedule ? schedule : ""),
                  .watch_lds = true, .compute_units = 2);
    cr_assert(t->plan->launch_count == 1 && product_has(t, "contract_stem"), "%s", graph);
    trial_verify_without_scratch(t);
}

Test(stem, takes_a_network_s_first_layer_in_one_kernel_on_each_family)
{
    const char *graph =
        CONV(.n = 2, .c = 3, .k = 64, SAME(37, 7), .stride = {2, 2}, .epilogue = "br");
    static const char *const archs[] = {"gfx942", "gfx950", "gfx1100", "gfx1201"};
    for (size_t i = 0; i < G_N_ELEMENTS(archs); i++)
        check(graph, archs[i], NULL);
}

Test(stem, reads_and_writes_channels_first_images_as_they_lie)
{
    check(CONV(.n = 2, .c = 3, .k = 40, SAME(40, 3), .stride = {2, 2}, .channels_first = true,
               .epilogue = "b+"),
          "gfx942", NULL);
    check(CONV(.c = 4, .k = 72, SAME(18, 3), .channels_first = true, .type = "bfloat16"), "gfx1100",
          "tile_y=12");
}

Test(stem, even_filters_a_flip_and_uneven_padding)
{
    check(CONV(.c = 1, .k = 44, .size = {50, 70}, .taps = {5, 6}, .stride = {2, 2}, .pre = {4, 1},
               .post = {0, 3}, .flip = true),
          "gfx950", NULL);
    check(CONV(.c = 3, .k = 48, SAME(24, 3), .epilogue = "b+"), "gfx942", NULL);
    check(CONV(.c = 3, .k = 48, SAME(24, 3)), "gfx1100", NULL);
    check(CONV(.c = 2, .k = 133, .size = {20, 50}, .taps = {2, 4}, .stride = {1, 2},
               .out_type = "float"),
          "gfx1201", "tile_y=4");
}

Test(stem, the_batch_may_be_chosen_at_launch)
{
    g_autoptr(Trial) t =
        trial_new(CONV(.images = "n", .c = 3, .k = 16, SAME(33, 3), .stride = {2, 2}),
                  .dims = "n=1:9:9", .schedule = "stem=1", .compute_units = 2);
    cr_assert(product_has(t, "contract_stem"));
    for (int n = 1; n <= 9; n += 8) {
        trial_resize(t, textf("n=%d", n));
        trial_verify(t);
    }
}

/* Pixel 3 shares 16 bytes of LDS with the last pixel of the first window. */
Test(stem, an_infinity_stays_in_its_windows)
{
    enum { IN = 65, OUT = 32, CHANNELS = 64 };
    g_autoptr(Trial) t = trial_new(
        JSON({
        "io_data_type": "half",
        "tensors": [{"name": "x", "dims": [1, 1, 65, 65]}, {"name": "w", "dims": [64, 1, 3, 3]}, {"name": "y"}],
        "nodes": [{"type": "conv", "x": "x", "w": "w", "y": "y", "stride": [2, 2]}]}),
                                                 .schedule = "stem=1");
    cr_assert(product_has(t, "contract_stem"));
    static double x[IN * IN], y[CHANNELS * OUT * OUT];
    for (int i = 0; i < IN * IN; i++)
        x[i] = i == 3 ? INFINITY : 1;
    for (int i = 0; i < CHANNELS * OUT * OUT; i++)
        y[i] = i % (OUT * OUT) == 1 ? INFINITY : 9;
    trial_set(t, "x", x, G_N_ELEMENTS(x));
    TRIAL_SET(t, "w", 1);
    trial_run(t);
    trial_expect(t, "y", 0, y, G_N_ELEMENTS(y));
}
