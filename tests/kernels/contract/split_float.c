/* Float products as six bfloat16 ones. With two compute units, that pays for small ones. */
#include "support/products.h"

#include <float.h>

#define FLOATS .type = "float"

static bool splits(const Trial *trial)
{
    return product_launch(trial)->matrix_type == TYPE_BF16;
}

Test(split_float, is_used_where_it_is_faster_and_the_workspace_allows)
{
    const char *large = MATMUL(.m = 8192, .n = 8192, .k = 8192, FLOATS);
    g_autoptr(Trial) t = trial_new(large, .arch = "gfx950");
    g_autoptr(Trial) thin =
        trial_new(MATMUL(.m = 8192, .n = 64, .k = 8192, FLOATS), .arch = "gfx950");
    g_autoptr(Trial) limited = trial_new(large, .arch = "gfx950", .options.limit_workspace = true);
    cr_assert(splits(t) && !splits(thin) && !splits(limited));
    g_autoptr(Trial) flushing = trial_new(large, .arch = "gfx90a");
    cr_assert(testing_on_gpu() || !splits(flushing));
}

Test(split_float, agrees_with_the_reference_in_any_layout_and_direction)
{
    const char *graphs[] = {
        MATMUL(.m = 200, .n = 184, .k = 160, FLOATS, .layouts = "ntn", .epilogue = "br"),
        MATMUL(.m = 171, .n = 190, .k = 177, FLOATS, .layouts = "tnt"),
        CONV(.n = 2, .c = 40, .k = 64, SAME(11, 3), FLOATS, .epilogue = "b+"),
        CONV(.kind = "conv_dgrad", .n = 2, .c = 48, .k = 56, SAME(11, 3), FLOATS,
             .channels_first = true),
        CONV(.kind = "conv_wgrad", .n = 2, .c = 48, .k = 56, SAME(11, 3), FLOATS)};
    for (size_t i = 0; i < G_N_ELEMENTS(graphs); i++) {
        g_autoptr(Trial) t = trial_new(graphs[i], .arch = "gfx950", .compute_units = 2);
        cr_assert(splits(t), "graph %zu", i);
        trial_verify_without_scratch(t);
    }
}

Test(split_float, keeps_all_of_floats_bits_and_range)
{
    enum { SIDE = 176 };
    static const struct {
        float a, b;
        double relative_error;
    } terms[] = {{1 + FLT_EPSILON, 1, 0},
                 {0.7F, -0.3F, FLT_EPSILON},
                 {FLT_MAX, 1, 0},
                 {0x1.fffffep-126F, 0x1p90F, 0},
                 {0x1p100F, 0x1.0004p-133F, 0},
                 {INFINITY, -0x1p-149F, 0},
                 {1.001F, INFINITY, 0},
                 {INFINITY, 0, 0}};
    g_autoptr(Trial) t = trial_new(textf(JSON({"io_data_type": "float",
                    "tensors": [{"name": "a", "dims": [%d, %d]}, {"name": "b", "dims": [%d, %d]}, {"name": "c"}],
                    "nodes": [{"type": "matmul", "a": "a", "b": "b", "c": "c"}]}),
                                             SIDE, SIDE, SIDE, SIDE),
                                            .arch = "gfx950", .compute_units = 2);
    cr_assert(splits(t));
    TRIAL_SET(t, "a", 0);
    TRIAL_SET(t, "b", 0);
    for (size_t i = 0; i < G_N_ELEMENTS(terms); i++) {
        host_set(trial_tensor(t, "a"), (int64_t)i * (SIDE + 1), terms[i].a);
        host_set(trial_tensor(t, "b"), (int64_t)i * (SIDE + 1), terms[i].b);
    }
    trial_run(t);
    for (size_t i = 0; i < G_N_ELEMENTS(terms); i++) {
        const double got = host_get(trial_tensor(t, "c"), (int64_t)i * (SIDE + 1));
        const double wanted = (double)terms[i].a * terms[i].b;
        cr_expect(got == wanted || (isnan(got) && isnan(wanted)) ||
                      fabs(got - wanted) <= terms[i].relative_error * fabs(wanted),
                  "%a times %a gave %a", terms[i].a, terms[i].b, got);
    }
}
