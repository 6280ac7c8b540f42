/* Stores through indices. Those into state are in tests/plan/state.c. */
#include "support/trial.h"

static const char *store_of(const char *node, const char *mode, int axis, const char *x,
                            const char *indices, const char *updates)
{
    return textf(JSON({
                     "io_data_type" : "float",
                     "symbols" : {"m" : {"min" : 0, "max" : 20000, "typical" : 9000}},
                     "tensors" : [
                         {"name" : "x", "dims" : [%s]},
                         {"name" : "i", "data_type" : "int64", "dims" : [%s]},
                         {"name" : "u", "dims" : [%s]}, {"name" : "y"}
                     ],
                     "nodes" : [ {
                         "type" : "%s",
                         "mode" : "%s",
                         "axis" : %d,
                         "x" : "x",
                         "indices" : "i",
                         "updates" : "u",
                         "y" : "y"
                     } ]
                 }),
                                                x, indices, updates, node, mode, axis);
}

Test(scatter, repeated_indices_give_known_values_in_every_mode)
{
    static const struct {
        const char *mode;
        double y[4];
    } cases[] = {{"replace", {-2, 20, 3, 40}},
                 {"add", {8, 20, 45, 40}},
                 {"mul", {-20, 20, 3150, 40}},
                 {"min", {-2, 20, 3, 40}},
                 {"max", {10, 20, 30, 40}}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Trial) t = trial_new(store_of("scatter", cases[i].mode, 0, "4", "4", "4"));
        TRIAL_SET(t, "x", 10, 20, 30, 40);
        TRIAL_SET(t, "i", 2, 0, 2, 2);
        TRIAL_SET(t, "u", 5, -2, 7, 3);
        BY_REFERENCE_AND_KERNELS(t)
        trial_expect(t, "y", 0, cases[i].y, 4);
    }
}

Test(scatter, agrees_with_the_reference_along_any_axis)
{
    static const struct {
        const char *node, *mode;
        int axis;
        const char *x, *indices, *updates;
    } cases[] = {
        {"scatter", "replace", 1, "4, 9, 6", "3, 20, 5", "3, 20, 5"},
        {"scatter", "add", 0, "7, 12", "40, 12", "1"},
        {"index_copy", "replace", 1, "2, 30, 8", "3, 5", "2, 3, 5, 8"},
        {"index_copy", "add", 0, "11, 8", "2, 50", "2, 50, 8"},
        {"index_copy", "max", 1, "3, 10", "1", "3, 1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        verify_graph(store_of(cases[i].node, cases[i].mode, cases[i].axis, cases[i].x,
                              cases[i].indices, cases[i].updates),
                     i % 2 ? "gfx1100" : "gfx942");
}

Test(scatter, many_indices_are_sorted_and_none_is_no_fault)
{
    g_autoptr(Trial) t =
        trial_new(store_of("index_copy", "replace", 0, "200, 2", "\"m\"", "\"m\", 2"));
    cr_assert_str_eq(t->plan->launches[0]->family, "sort");
    static const char *const sizes[] = {"m=0", "m=1", "m=5000"};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        trial_resize(t, sizes[i]);
        trial_verify(t);
    }
}
