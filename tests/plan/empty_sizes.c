/* Sizes that are 0 at launch, as an empty cache's is, and graphs with many symbols. */
#include "model/model.h"
#include "support/trial.h"

Test(empty_sizes, a_cache_that_starts_empty_is_joined_summed_and_attended_to)
{
    g_autoptr(Trial) t = trial_new(JSON({
        "io_data_type" : "half",
        "symbols" : {"past" : {"min" : 0, "max" : 40}, "length" : {"min" : 0, "max" : 5}},
        "tensors" : [
            {"name" : "cache", "dims" : [ 1, 2, "past", 16 ]},
            {"name" : "q", "dims" : [ 1, 2, "length", 16 ]},
            {"name" : "keys", "dims" : [ 1, 2, "past + length", 16 ]},
            {"name" : "o"}, {"name" : "largest"}, {"name" : "gram"}
        ],
        "nodes" : [
            {"type" : "concatenate", "inputs" : [ "cache", "q" ], "axis" : 2, "y" : "keys"},
            {"type" : "sdpa", "q" : "q", "k" : "keys", "v" : "keys", "attn_scale_value" : 0.25, "o" : "o"},
            {"type" : "reduction", "mode" : "amax", "axes" : [2], "in" : "cache", "out" : "largest"},
            {"type" : "transpose", "x" : "cache", "permutation" : [ 0, 1, 3, 2 ], "y" : "turned"},
            {"type" : "matmul", "a" : "turned", "b" : "cache", "c" : "gram"}
        ]
    }));
    static const char *const sizes[] = {"past=0 length=3", "past=37 length=0", "past=0 length=0",
                                        "past=40 length=5"};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        trial_resize(t, sizes[i]);
        trial_verify(t);
    }
    trial_resize(t, sizes[0]);
    trial_run(t);
    TRIAL_EXPECT(t, "gram", 0, 0);
}

static const char convolution[] =
    JSON({
    "io_data_type" : "half",
    "symbols" : {
        "batch" : {"max" : 16}, "frames" : {"max" : 8},
        "height" : {"min" : 8, "max" : 512}, "width" : {"min" : 8, "max" : 512}
    },
    "tensors" : [
        {"name" : "x", "dims" : [ "batch*frames", 64, "height", "width" ], "layout" : "nhwc"},
        {"name" : "w", "dims" : [ 128, 64, 3, 3 ], "layout" : "nhwc"}, {"name" : "y"}
    ],
    "nodes" : [ {"type" : "conv", "x" : "x", "w" : "w", "padding" : 1, "stride" : 2, "y" : "y"} ]
});

Test(many_symbols, four_still_get_kernels_for_small_and_for_large_sizes)
{
    g_autoptr(Trial) t = trial_new(convolution, .arch = "sm_90");
    const int64_t sizes[2][MAX_SYMBOLS] = {{1, 1, 8, 8}, {8, 8, 255, 255}};
    const Launch *used[2] = {0};
    for (int i = 0; i < t->plan->launch_count; i++)
        for (int which = 0; which < 2; which++)
            if (launch_happens(t->plan->launches[i], sizes[which]))
                used[which] = t->plan->launches[i];
    cr_assert_str_neq(used[0]->schedule, used[1]->schedule);
    cr_assert_str_eq(used[1]->implementation, "Hopper");
}
