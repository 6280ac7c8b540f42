/* Float products under --allow-tf32. */
#include "support/products.h"

#define TF32 .options.allow_tf32 = true

Test(tf32, is_used_only_where_it_is_allowed_and_the_chip_has_it)
{
    const char *graph = MATMUL(.m = 64, .n = 64, .k = 64, .type = "float");
    g_autoptr(Trial) exact = trial_new(graph);
    g_autoptr(Trial) allowed = trial_new(graph, TF32);
    cr_assert(!product_has(exact, "= Tf32Mma") && product_has(allowed, "= Tf32Mma"));
    g_autoptr(Trial) lacking = trial_new(graph, .arch = "gfx950", TF32);
    cr_assert(testing_on_gpu() || !product_has(lacking, "= Tf32Mma"));
}

Test(tf32, agrees_with_the_reference_in_any_layout_and_direction)
{
    const char *graphs[] = {
        MATMUL(.m = 200, .n = 136, .k = 100, .type = "float", .layouts = "ntn", .epilogue = "br"),
        MATMUL(.m = 131, .n = 72, .k = 77, .type = "float", .layouts = "tnt", .epilogue = "s"),
        CONV(.n = 2, .c = 40, .k = 48, SAME(11, 3), .type = "float", .epilogue = "b+"),
        CONV(.kind = "conv_dgrad", .c = 24, .k = 32, SAME(12, 3), .stride = {2, 2},
             .type = "float"),
        CONV(.kind = "conv_wgrad", .n = 2, .c = 24, .k = 32, SAME(12, 3), .type = "float")};
    for (size_t i = 0; i < G_N_ELEMENTS(graphs); i++) {
        g_autoptr(Trial) t = trial_new(graphs[i], TF32, .watch_lds = true);
        cr_assert(product_has(t, "= Tf32Mma"));
        trial_verify(t);
    }
}

/* Truncated operands would make a sum of positive terms 7e-4 too small. */
Test(tf32, has_no_bias_and_keeps_what_it_holds)
{
    enum { TERMS = 1024 };
    static const char *const schedules[] = {NULL, "bulk=0"};
    for (int i = 0; i <= testing_on_gpu(); i++) {
        g_autoptr(Trial) t = trial_new(
            JSON({"io_data_type": "float",
            "tensors": [{"name": "a", "dims": [32, 1024]}, {"name": "b", "dims": [32, 1024]}, {"name": "c"}],
            "nodes": [{"type": "transpose", "x": "b", "permutation": [1, 0], "y": "t"},
                      {"type": "matmul", "a": "a", "b": "t", "c": "c"}]}),
                                        TF32, .schedule = schedules[i]);
        double terms[TERMS], sum = 0;
        for (int k = 0; k < TERMS; k++) {
            terms[k] = (float)exp2((double)k / TERMS);
            sum += terms[k] * terms[k];
        }
        trial_set(t, "a", terms, TERMS);
        trial_set(t, "b", terms, TERMS);
        trial_run(t);
        TRIAL_EXPECT(t, "c", 1e-4 * sum, sum);
        TRIAL_SET(t, "a", 2047, -1025);
        TRIAL_SET(t, "b", 3);
        trial_run(t);
        TRIAL_EXPECT(t, "c", 0, 3 * (2047 - 1025) * TERMS / 2.0);
    }
}
