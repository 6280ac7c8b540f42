/* Sort, top-k and non-maximum suppression. */
#include "support/trial.h"

static const char *sort_of(const char *type, const char *dims, const char *options)
{
    return textf(
        JSON({
                     "symbols" : {"n" : {"min" : 0, "max" : 6000}},
                     "tensors" : [ {"name" : "x", "data_type" : "%s", "dims" : [%s]}, {"name" : "y"}, {"name" : "i"} ],
                     "nodes" : [ {"type" : "sort", "x" : "x", "y" : "y", "index" : "i" %s} ]
                 }),
                                     type, dims, options);
}

Test(sort, every_method_is_stable_and_puts_nan_last)
{
    static const char *const methods[] = {"bitonic=1", "bitonic=0", "top=1"};
    for (size_t m = 0; m < G_N_ELEMENTS(methods); m++) {
        g_autoptr(Trial) t = trial_new(sort_of("half", "9", ""), .schedule = methods[m]);
        TRIAL_SET(t, "x", NAN, 0, -0.0, 2, -INFINITY, -NAN, 2, 0, INFINITY);
        BY_REFERENCE_AND_KERNELS(t)
        {
            TRIAL_EXPECT(t, "y", 0, -INFINITY, 0, 0, 0, 2, 2, INFINITY, NAN, NAN);
            TRIAL_EXPECT(t, "i", 0, 4, 1, 2, 7, 3, 6, 8, 0, 5);
        }
    }
}

Test(sort, a_zero_keeps_its_sign)
{
    g_autoptr(Trial) t =
        trial_new(JSON({
        "io_data_type" : "float",
        "tensors" : [ {"name" : "x", "dims" : [4]}, {"name" : "y"} ],
        "nodes" : [
            {"type" : "sort", "x" : "x", "y" : "s", "descending" : true},
            {"type" : "reciprocal", "in_0" : "s", "out_0" : "y"}
        ]
    }));
    cr_assert_eq(t->plan->launch_count, 1);
    TRIAL_SET(t, "x", -0.0, -2, 0, 4);
    trial_run(t);
    TRIAL_EXPECT(t, "y", 0, 0.25, -INFINITY, INFINITY, -0.5);
}

Test(sort, agrees_with_the_reference_for_every_method_and_size_of_item)
{
    static const struct {
        const char *type, *dims, *options, *arch, *schedule, *implementation;
    } cases[] = {
        {"float", "21, 50", "", "gfx942", NULL, "bitonic"},
        {"int64", "2, 700", ", \"descending\": true", "gfx1100", NULL, "bitonic"},
        {"bfloat16", "3, 20, 5", ", \"axis\": 1, \"count\": 7", "gfx942", NULL, "bitonic"},
        {"double", "2, 3000", ", \"count\": 40", "gfx942", NULL, "top"},
        {"float", "9000", ", \"count\": 5, \"descending\": true", "gfx1100", "splits=3", "top"},
        {"int8", "2, 2500", ", \"count\": 2000", "gfx1100", "bitonic=0", "radix"},
        {"float", "4200", ", \"descending\": true", "gfx942", NULL, "radix"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Trial) t =
            trial_new(sort_of(cases[i].type, cases[i].dims, cases[i].options),
                      .arch = cases[i].arch, .schedule = cases[i].schedule, .watch_lds = true);
        cr_expect_str_eq(t->plan->launches[0]->implementation, cases[i].implementation, "case %zu",
                         i);
        trial_verify(t);
    }
}

Test(sort, the_largest_alone_is_the_first_of_its_equals_or_the_first_nan)
{
    static const char *const types[] = {"half", "float", "double"};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        g_autoptr(Trial) t =
            trial_new(sort_of(types[i], "5, 3", ", \"count\": 1, \"descending\": true"));
        cr_expect_str_neq(t->plan->launches[0]->implementation, "bitonic");
        TRIAL_SET(t, "x", 1, 7, 7, INFINITY, NAN, NAN, -INFINITY, -INFINITY, -INFINITY, -0.0, 0, -1,
                  NAN, 3, NAN);
        BY_REFERENCE_AND_KERNELS(t)
        {
            TRIAL_EXPECT(t, "y", 0, 7, NAN, -INFINITY, 0, NAN);
            TRIAL_EXPECT(t, "i", 0, 1, 1, 0, 0, 0);
        }
    }
    verify_graph(sort_of("bfloat16", "2, 130001", ", \"count\": 1, \"descending\": true"),
                 "gfx1100");
    verify_graph(sort_of("half", "3, 700, 5", ", \"axis\": 1, \"count\": 1, \"descending\": true"),
                 "gfx942");
}

Test(sort, takes_any_length_at_launch)
{
    static const char *const options[] = {"", ", \"count\": \"min(n, 10)\""};
    static const char *const sizes[] = {"n=0", "n=3", "n=1500"};
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        g_autoptr(Trial) t =
            trial_new(sort_of("uint8", "2, \"n\"", options[i]), .schedule = i ? NULL : "bitonic=0");
        for (size_t s = 0; s < G_N_ELEMENTS(sizes); s++) {
            trial_resize(t, sizes[s]);
            trial_verify(t);
        }
    }
}

static const char *nms_of(const char *boxes, const char *scores, const char *options)
{
    return textf(
        JSON({
            "io_data_type" : "float",
            "tensors" : [ {"name" : "boxes", "dims" : [%s]}, {"name" : "scores", "dims" : [%s]}, {"name" : "i"} ],
            "nodes" : [ {"type" : "nms", "boxes" : "boxes", "scores" : "scores", "index" : "i", %s} ]
        }),
                                                  boxes, scores, options);
}

/* The boxes and scores of ONNX's NonMaxSuppression tests, one with its corners flipped. */
Test(nms, keeps_the_best_of_each_cluster)
{
    g_autoptr(Trial) t =
        trial_new(nms_of("6, 4", "6", "\"iou_threshold\": 0.5, \"score_threshold\": 0.4"));
    TRIAL_SET(t, "boxes", 1, 1, 0, 0, 0, 0.1, 1, 1.1, 0, -0.1, 1, 0.9, 0, 10, 1, 11, 0, 10.1, 1,
              11.1, 0, 100, 1, 101);
    TRIAL_SET(t, "scores", 0.9, 0.75, 0.6, 0.95, 0.5, 0.3);
    BY_REFERENCE_AND_KERNELS(t)
    TRIAL_EXPECT(t, "i", 0, 3, 0, -1, -1, -1, -1);
}

Test(nms, agrees_with_the_reference_where_classes_share_boxes)
{
    verify_graph(nms_of("2, 1, 300, 4", "2, 3, 300", "\"iou_threshold\": 0.1, \"count\": 25"),
                 "gfx1100");
}
