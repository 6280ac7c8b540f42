/* Resizing, sampling and recurrent layers. The expected values are PyTorch's and torchvision's;
 * tests/onnx has every mode. */
/* clang-format off */
#include "support/reading.h"

Test(sampling, resizing_follows_a_symbolic_size)
{
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "float",
        "tensors": [{"name": "x", "dims": ["n"]}, {"name": "corners"}, {"name": "near"}, {"name": "smooth"}],
        "nodes": [{"type": "resize", "x": "x", "y": "corners", "mode": "cubic", "coordinates": "align_corners", "dim": ["n - 2"]},
                  {"type": "resize", "x": "x", "y": "near", "mode": "nearest", "coordinates": "asymmetric", "nearest_mode": "floor", "dim": ["n + 1"]},
                  {"type": "resize", "x": "x", "y": "smooth", "mode": "linear", "antialias": true, "exclude_outside": true, "dim": [2]}]}),
        .dims = "n=3:9");
    trial_resize(t, "n=6");
    TRIAL_SET(t, "x", 1, 4, 2, 8, 5, 7);
    BY_REFERENCE_AND_KERNELS(t) {
        TRIAL_EXPECT(t, "corners", 1e-5, 1, 2.1296296, 7.6111111, 7);
        TRIAL_EXPECT(t, "near", 0, 1, 1, 4, 2, 8, 5, 7);
        TRIAL_EXPECT(t, "smooth", 1e-5, 3.25, 5.875);
    }
}

Test(sampling, grids_and_boxes)
{
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "float",
        "tensors": [{"name": "x", "dims": [1, 1, 2, 3]}, {"name": "grid", "dims": [1, 1, 2, 2]}, {"name": "boxes", "dims": [1, 4]},
                    {"name": "images", "dims": [1]}, {"name": "warped"}, {"name": "bins"}],
        "nodes": [{"type": "grid_sample", "x": "x", "grid": "grid", "y": "warped"},
                  {"type": "roi_align", "x": "x", "boxes": "boxes", "indices": "images", "y": "bins", "output_size": [1, 2], "aligned": true}]}));
    TRIAL_SET(t, "x", 1, 4, 2, 8, 5, 7);
    TRIAL_SET(t, "grid", 0.25, -0.125, 1, 0.75);
    TRIAL_SET(t, "boxes", 0.25, 0, 3, 1.5);
    TRIAL_SET(t, "images", 0);
    BY_REFERENCE_AND_KERNELS(t) {
        TRIAL_EXPECT(t, "warped", 1e-5, 4.1875, 2.625);
        TRIAL_EXPECT(t, "bins", 1e-5, 3.6796875, 3.7617188);
    }
}

Test(sampling, recurrent_layers_have_pytorchs_gates)
{
    static const struct { const char *type; int gates; double y[2]; } cells[] = {
        {"rnn", 1, {0.46211716, -0.64631348}}, {"gru", 3, {0.70476063, 0.33867234}}, {"lstm", 4, {0.30194383, 0.081183782}}};
    for (size_t i = 0; i < G_N_ELEMENTS(cells); i++) {
        g_autoptr(Trial) t = trial_new(textf(JSON({"io_data_type": "float",
            "tensors": [{"name": "x", "dims": [2, 1, 1]}, {"name": "w", "dims": [%d, 1]}, {"name": "y"}],
            "nodes": [{"type": "%s", "x": "x", "w": "w", "r": "w", "y": "y"}]}), cells[i].gates, cells[i].type));
        TRIAL_SET(t, "x", 1, -2);
        trial_set(t, "w", (double[]){0.5, -1, 2, 0.25}, (size_t)cells[i].gates);
        trial_evaluate(t);
        trial_expect(t, "y", 1e-6, cells[i].y, 2);
    }
}

Test(sampling, errors_name_the_key)
{
    static const char *const cases[][2] = {
        {JSON("type": "resize", "mode": "linear"), "needs \"dim\""},
        {JSON("type": "resize", "mode": "linear", "dim": [2, 3]), "found 2 sizes; need 3"},
        {JSON("type": "resize", "mode": "linear", "dim": [2, 3, 0]), "least size of 1"},
        {JSON("type": "resize", "mode": "nearest", "dim": [2, 3, 8], "antialias": true), "would have no effect"},
        {JSON("type": "grid_sample", "grid": "x"), "1 coordinates last"},
        {JSON("type": "lstm", "w": "x", "r": "x"), "need 2 dims"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(graph_of(JSON({"name": "x", "dims": [2, 3, 4]}, {"name": "y"}), textf(JSON({"x": "x", "y": "y", %s}), cases[i][0])), cases[i][1]);
}
