/* Concatenation in place, bundles of small maps, and kernels that would walk memory badly. */
/* clang-format off */
#include "support/trial.h"

/* Each layer reads all that came before. "all" is an output if `tensors` says so. */
static const char *dense_block(const char *first, const char *images, const char *tensors)
{
    return textf(JSON({"io_data_type": "half", "tensors": [%s
                       {"name": "x", "dims": [%s, 16, 7, 6], "layout": "channels_last"}, {"name": "w1", "dims": [32, 16, 3, 3]},
                       {"name": "w2", "dims": [16, 48, 3, 3]}, {"name": "w3", "dims": [8, 64, 1, 1]}, {"name": "y"}],
                       "nodes": [{"type": "resample", "mode": "maxpool", "x": "x", "window": [3, 3], "padding": [1, 1], "stride": [1, 1], "y": "pooled"},
                                 {"type": "conv", "x": "%s", "w": "w1", "padding": [1, 1], "y": "a"},
                                 {"type": "concatenate", "inputs": ["%s", "a"], "axis": 1, "y": "two"},
                                 {"type": "conv", "x": "two", "w": "w2", "padding": [1, 1], "y": "b"},
                                 {"type": "concatenate", "inputs": ["two", "b"], "axis": 1, "y": "all"},
                                 {"type": "conv", "x": "all", "w": "w3", "y": "y"}]}), tensors, images, first, first);
}

Test(fewer_copies, a_dense_blocks_layers_write_into_one_buffer)
{
    static const char *const outputs[] = {"", JSON({"name": "all", "layout": "channels_last"},), JSON({"name": "all", "layout": "row_major"},)};
    int turn = 0;
    ON_AMD_FAMILIES(arch) {
        g_autoptr(Trial) t = trial_new(dense_block("pooled", "2", outputs[turn % 3]), .arch = arch);
        cr_assert_eq(t->plan->launch_count, 4);
        cr_assert_eq(t->plan->workspace_bytes->max, turn++ % 3 ? 0 : 2 * 64 * 7 * 6 * 2);
        trial_verify_without_scratch(t);
    }
}

Test(fewer_copies, a_part_that_lies_elsewhere_is_copied_in_once)
{
    g_autoptr(Trial) t = trial_new(dense_block("x", "\"n\"", JSON({"name": "b"},)), .dims = "n=1:3");
    trial_verify(t);
    g_autoptr(Trial) copied = trial_new(dense_block("x", "\"n\"", JSON({"name": "two"},)), .dims = "n=1:3");
    trial_resize(copied, "n=2");
    trial_verify(copied);
    g_autoptr(Trial) once = trial_new(dense_block("x", "2", ""));
    cr_assert_eq(trial_launches(once, "map"), 1);
    trial_verify(once);
}

Test(fewer_copies, small_maps_share_a_launch_unless_one_needs_the_other)
{
    const char *graph = JSON({"io_data_type": "float",
        "tensors": [{"name": "a", "dims": [3, 700]}, {"name": "b", "dims": [5], "data_type": "half"}, {"name": "c", "dims": [9, 4, 8]},
                    {"name": "ya", "data_type": "bfloat16"}, {"name": "yb"}, {"name": "yc"}, {"name": "later"}],
        "nodes": [{"type": "identity", "in_0": "a", "out_0": "ya"}, {"type": "exp", "in_0": "b", "out_0": "yb"},
                  {"type": "transpose", "x": "c", "permutation": [2, 0, 1], "y": "yc"},
                  {"type": "slice", "x": "yb", "slices": [[1, 4]], "y": "later"}]});
    ON_AMD_FAMILIES(arch) {
        g_autoptr(Trial) t = trial_new(graph, .arch = arch);
        cr_assert_eq(t->plan->launch_count, 2);
        trial_verify_without_scratch(t);
    }
}

/* The large mean would show if the two stages took it from a sum of squares. */
Test(fewer_copies, a_channels_last_group_norm_reduces_its_pixels_first)
{
    const char *graph = JSON({"io_data_type": "float",
        "tensors": [{"name": "x", "dims": [2, 24, 41, 35], "layout": "channels_last"}, {"name": "y", "layout": "channels_last"}],
        "nodes": [{"type": "add", "in_0": "x", "in_1": 100, "out_0": "shifted"},
                  {"type": "groupnorm", "x": "shifted", "groups": 4, "epsilon": 1e-5, "y": "y"}]});
    ON_AMD_FAMILIES(arch) {
        g_autoptr(Trial) t = trial_new(graph, .arch = arch, .compute_units = 2);
        cr_assert_not_null(strstr(t->plan->launches[0]->code->source, "interleaved = true"));
        trial_verify_without_scratch(t);
    }
}

Test(fewer_copies, a_window_whose_result_lies_the_other_way_takes_runs_of_channels)
{
    const char *graph = JSON({"io_data_type": "half",
        "tensors": [{"name": "x", "dims": [2, 48, 9, 12], "layout": "channels_last"}, {"name": "y", "layout": "row_major"}],
        "nodes": [{"type": "resample", "mode": "avgpool_exclude_padding", "x": "x", "window": [3, 3], "padding": [1, 1],
                   "stride": [1, 1], "y": "y"}]});
    ON_AMD_FAMILIES(arch) {
        g_autoptr(Trial) t = trial_new(graph, .arch = arch);
        trial_verify_without_scratch(t);
    }
}
