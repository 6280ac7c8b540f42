/* Scans, against the reference and against known values. */
#include "support/trial.h"

static const char *scan_of(const char *type, const char *dims, const char *options)
{
    return textf(JSON({
                     "io_data_type" : "%s",
                     "symbols" : {"n" : {"min" : 0, "max" : 70000, "typical" : 40000}},
                     "tensors" : [ {"name" : "x", "dims" : [%s]}, {"name" : "y"} ],
                     "nodes" : [ {"type" : "scan", "x" : "x", "y" : "y" %s} ]
                 }),
                                              type, dims, options);
}

Test(scan, gives_known_totals_in_every_mode_and_direction)
{
    static const struct {
        const char *options;
        double y[5];
    } cases[] = {
        {"", {3, 2, 6, 7, 2}},
        {", \"reverse\": true, \"exclusive\": true", {-1, 0, -4, -5, 0}},
        {", \"mode\": \"mul\"", {3, -3, -12, -12, 60}},
        {", \"mode\": \"min\", \"exclusive\": true", {INFINITY, 3, -1, -1, -1}},
        {", \"mode\": \"max\", \"reverse\": true", {4, 4, 4, 1, -5}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Trial) t = trial_new(scan_of("float", "2, 5", cases[i].options));
        TRIAL_SET(t, "x", 3, -1, 4, 1, -5);
        BY_REFERENCE_AND_KERNELS(t)
        trial_expect(t, "y", 0, cases[i].y, 5);
    }
}

Test(scan, agrees_with_the_reference_on_rows_of_every_kind)
{
    static const struct {
        const char *type, *dims, *options, *arch, *schedule;
        int launches;
    } cases[] = {
        {"half", "37, 200", "", "gfx942", NULL, 1},
        {"int64", "3, 1001", ", \"mode\": \"max\"", "gfx1100", "along=128,unroll=2", 1},
        {"int8", "9, 33", ", \"mode\": \"min\", \"exclusive\": true", "gfx942", NULL, 1},
        {"float", "2, 70, 12", ", \"axis\": 1, \"reverse\": true", "gfx942", NULL, 1},
        /* More tiles than one batch of records. */
        {"int32", "3, 700", "", "gfx1100", "lanes=1,along=8,unroll=1,split=1", 2},
        {"double", "300, 6", ", \"axis\": 0", "gfx942", "along=2,unroll=3,split=1", 2},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Trial) t =
            trial_new(scan_of(cases[i].type, cases[i].dims, cases[i].options),
                      .arch = cases[i].arch, .schedule = cases[i].schedule, .watch_lds = true);
        cr_expect_eq(t->plan->launch_count, cases[i].launches, "case %zu", i);
        trial_verify(t);
    }
}

Test(scan, a_long_row_is_read_once_at_any_length)
{
    g_autoptr(Trial) t = trial_new(scan_of("int32", "\"n\"", ""));
    const Launch *last = t->plan->launches[t->plan->launch_count - 1];
    cr_assert_lt(last->bytes, 2.1 * 4 * 40000);
    static const char *const sizes[] = {"n=0", "n=1", "n=4097", "n=69999"};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        trial_resize(t, sizes[i]);
        trial_verify(t);
    }
}

Test(scan, a_partial_total_that_overflows_does_not_reach_the_result)
{
    g_autoptr(Trial) sums = trial_new(scan_of("float", "4", ""), .schedule = "lanes=1");
    TRIAL_SET(sums, "x", -0x1p127, 0x1p127, 0x1p127, -0x1p127);
    trial_run(sums);
    TRIAL_EXPECT(sums, "y", 0, -0x1p127, 0, 0x1p127, 0);

    g_autoptr(Trial) products =
        trial_new(scan_of("float", "4", ", \"mode\": \"mul\""), .schedule = "lanes=1");
    TRIAL_SET(products, "x", 0, 0x1p100, 0x1p100, 2);
    trial_run(products);
    TRIAL_EXPECT(products, "y", 0, 0);
}

Test(scan, takes_in_the_nodes_before_and_after_it)
{
    cr_assert_eq(verify_graph(
        JSON({
                                  "io_data_type" : "float",
                                  "tensors" : [ {"name" : "x", "dims" : [ 5, 96 ]}, {"name" : "y"} ],
                                  "nodes" : [
                                      {"type" : "abs", "in_0" : "x", "out_0" : "a"},
                                      {"type" : "scan", "x" : "a", "y" : "s"},
                                      {"type" : "sub", "in_0" : "s", "in_1" : "x", "out_0" : "y"}
                                  ]
                              }),
                                                          "gfx950"),
                                                 1);
}
