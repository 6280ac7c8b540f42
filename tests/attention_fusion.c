/* Attention among other nodes: written out as separate ones, fed by views, and with an epilogue. */
#include "support/trial.h"

#include <math.h>

#define SOFTMAX JSON({"type": "softmax", "p": "x", "s": "p"})
#define SPELLED_OUT                                                                                \
    JSON({"type": "reduction", "mode": "max", "axes": [3], "in": "x", "out": "top"},               \
         {"type": "sub", "in_0": "x", "in_1": "top", "out_0": "lowered"},                          \
         {"type": "exp", "in_0": "lowered", "out_0": "e"},                                         \
         {"type": "reduction", "mode": "add", "axes": [3], "in": "e", "out": "sum"},               \
         {"type": "div", "in_0": "e", "in_1": "sum", "out_0": "p"})
#define SCALE_AND_BIAS                                                                             \
    JSON({"type": "mul", "in_0": 0.25, "in_1": "s", "out_0": "scaled"},                            \
         {"type": "add", "in_0": "scaled", "in_1": "mask", "out_0": "x"})

/* `changes` lead from "s" to "x", and `softmax` from there to "p". */
static const char *separate(const char *changes, const char *softmax, const char *more_tensors)
{
    return textf(JSON({"io_data_type": "half", "intermediate_data_type": "float",
        "tensors": [{"name": "q", "dims": [2, 3, 20, 16]}, {"name": "k", "dims": [2, 3, 16, 36]},
                    {"name": "v", "dims": [2, 1, 36, 24]}, {"name": "mask", "dims": [2, 1, 20, 36]},
                    {"name": "o"}%s],
        "nodes": [{"type": "matmul", "a": "q", "b": "k", "c": "s"}, %s, %s,
                  {"type": "matmul", "a": "p", "b": "v", "c": "o"}]}),
                                      more_tensors, changes, softmax);
}

static bool is_one_attention(const Trial *t)
{
    return t->plan->launch_count == 1 && g_str_equal(t->plan->launches[0]->family, "attention");
}

static bool has_attention(const Trial *t)
{
    bool found = false;
    for (int i = 0; i < t->plan->launch_count; i++)
        found = found || g_str_equal(t->plan->launches[i]->family, "attention");
    return found;
}

Test(attention_fusion, separate_nodes_get_the_attention_kernel)
{
    g_autoptr(Trial) t = trial_new(separate(SCALE_AND_BIAS, SOFTMAX, ""));
    cr_assert(is_one_attention(t));
    cr_assert_eq(t->plan->workspace_bytes->max, 0);
    trial_verify(t);
}

Test(attention_fusion, a_spelled_out_softmax_keeps_its_nan_for_an_empty_row)
{
    g_autoptr(Trial) t = trial_new(separate(SCALE_AND_BIAS, SPELLED_OUT, ""), .arch = "gfx1100");
    cr_assert(is_one_attention(t));
    double mask[3 * 36] = {0};
    for (int j = 0; j < 36; j++)
        mask[j] = -INFINITY;
    trial_set(t, "mask", mask, G_N_ELEMENTS(mask));
    trial_verify(t);
    cr_assert(isnan(host_get(trial_tensor(t, "o"), 0)));
}

Test(attention_fusion, a_mask_may_select_by_index)
{
    const char *changes =
        JSON({"type": "sub", "in_0": "mask", "in_1": "s", "out_0": "moved"},
        {"type": "gen_index", "axis": 2, "in_0": "s", "out_0": "i"},
        {"type": "gen_index", "axis": 3, "in_0": "s", "out_0": "j"},
        {"type": "cmp_gt", "in_0": "j", "in_1": "i", "out_0": "future"},
        {"type": "binary_select", "in_0": -1e9, "in_1": "moved", "in_2": "future", "out_0": "kept"},
        {"type": "div", "in_0": "kept", "in_1": 4, "out_0": "x"});
    g_autoptr(Trial) t = trial_new(separate(changes, SOFTMAX, ""), .arch = "gfx1201");
    cr_assert(is_one_attention(t));
    trial_verify(t);
}

Test(attention_fusion, weights_that_are_wanted_stay_separate)
{
    g_autoptr(Trial) written = trial_new(separate(SCALE_AND_BIAS, SOFTMAX, "," JSON({"name": "p"})));
    cr_assert_not(has_attention(written));
    g_autoptr(Trial) read =
        trial_new(separate(SCALE_AND_BIAS "," JSON({"type": "neg", "in_0": "scaled", "out_0": "y"}),
                                                   SOFTMAX, "," JSON({"name": "y"})));
    cr_assert_not(has_attention(read));
    g_autoptr(Trial) unfused =
        trial_new(separate(SCALE_AND_BIAS, SOFTMAX, ""), .options.no_fuse = true);
    cr_assert_not(has_attention(unfused));
}

/* As a transformer has it: q, k and v are slices of one projection, and the heads are joined again.
 */
static const char encoder[] = JSON({"io_data_type": "half",
    "symbols": {"batch": {"min": 1, "max": 64, "typical": 8}, "length": {"min": 1, "max": 512, "typical": 128}},
    "tensors": [{"name": "x", "dims": ["batch", "length", 6, 32]},
                {"name": "mask", "dims": ["batch", 1, 1, "length"]},
                {"name": "gate", "dims": ["batch", "length", 64]}, {"name": "y"}],
    "nodes": [{"type": "transpose", "x": "x", "y": "heads", "permutation": [0, 2, 1, 3]},
        {"type": "slice", "x": "heads", "y": "q", "slices": [[0, "batch"], [0, 2], [0, "length"], [0, 32]]},
        {"type": "slice", "x": "heads", "y": "k", "slices": [[0, "batch"], [2, 4], [0, "length"], [0, 32]]},
        {"type": "slice", "x": "heads", "y": "v", "slices": [[0, "batch"], [4, 6], [0, "length"], [0, 32]]},
        {"type": "sdpa", "q": "q", "k": "k", "v": "v", "attn_mask": "mask", "o": "o", "attn_scale_value": 0.2},
        {"type": "transpose", "x": "o", "y": "tokens", "permutation": [0, 2, 1, 3]},
        {"type": "reshape", "x": "tokens", "y": "joined", "dim": ["batch", "length", 64]},
        {"type": "mul", "in_0": "joined", "in_1": "gate", "out_0": "y"}]});

Test(attention_fusion, views_and_an_epilogue_join_at_any_size)
{
    g_autoptr(Trial) t = trial_new(encoder, .arch = "gfx90a");
    for (int i = 0; i < t->plan->launch_count; i++) /* one for each band of sizes */
        cr_assert_str_eq(t->plan->launches[i]->family, "attention");
    cr_assert_eq(t->plan->workspace_bytes->max, 0);
    const char *const sizes[] = {"batch=1 length=1", "batch=3 length=77", "batch=5 length=130"};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        trial_resize(t, sizes[i]);
        trial_verify(t);
    }
}

Test(attention_fusion, any_number_of_batch_axes_may_broadcast)
{
    g_autoptr(Trial) t =
        trial_new(JSON({"io_data_type": "half",
        "tensors": [{"name": "q", "dims": [2, 2, 3, 7, 16]}, {"name": "k", "dims": [2, 2, 1, 16, 33]},
                    {"name": "v", "dims": [1, 2, 1, 33, 8]}, {"name": "o"}],
        "nodes": [{"type": "matmul", "a": "q", "b": "k", "c": "x"}, {"type": "softmax", "p": "x", "s": "p"},
                  {"type": "matmul", "a": "p", "b": "v", "c": "o"}]}));
    cr_assert(is_one_attention(t));
    trial_verify(t);
}
