/* State is updated in place, after every kernel that needs its old value. */
#include "support/trial.h"

static const char *with_cache(const char *tensors, const char *nodes)
{
    return textf(JSON({
                     "io_data_type" : "float",
                     "tensors" : [
                         {"name" : "cache", "dims" : [ 64, 16 ], "state" : true},
                         {"name" : "next", "updates" : "cache"},
                         {"name" : "at", "data_type" : "int32", "dims" : [3]},
                         {"name" : "x", "dims" : [ 3, 16 ]} %s
                     ],
                     "nodes" : [%s]
                 }), tensors, nodes);
}

#define STORE(from, updates, to)                                                                   \
    "{\"type\": \"index_copy\", \"indices\": \"at\", \"x\": " #from ", \"updates\": " #updates     \
    ", \"y\": " #to "}"

static const char *decoding_step(int length)
{
    return textf(
        JSON({
            "io_data_type" : "half",
            "symbols" : {"n" : {"min" : 1, "max" : 8}},
            "tensors" : [
                {"name" : "cache", "dims" : [ 4, %d, 16 ], "state" : true},
                {"name" : "next", "updates" : "cache"},
                {"name" : "at", "data_type" : "int64", "dims" : ["n"]},
                {"name" : "x", "dims" : [ "n", 32 ]}, {"name" : "w", "dims" : [ 32, 64 ]}
            ],
            "nodes" : [
                {"type" : "matmul", "a" : "x", "b" : "w", "c" : "k"},
                {"type" : "reshape", "x" : "k", "dim" : [ "n", 4, 16 ], "y" : "heads"},
                {"type" : "transpose", "x" : "heads", "permutation" : [ 1, 0, 2 ], "y" : "t"},
                {"type" : "index_copy", "axis" : 1, "x" : "cache", "indices" : "at", "updates" : "t", "y" : "next"}
            ]
        }),
                                                    length);
}

Test(state, a_product_stores_into_the_cache_itself_and_moves_no_more_for_a_longer_one)
{
    g_autoptr(Trial) t = trial_new(decoding_step(32));
    g_autoptr(Trial) longer = trial_new(decoding_step(32768));
    double bytes[2] = {0};
    for (int which = 0; which < 2; which++) {
        const Plan *plan = (which ? longer : t)->plan;
        for (int i = 0; i < plan->launch_count; i++) {
            cr_expect_str_neq(plan->launches[i]->family, "map");
            bytes[which] += plan->launches[i]->bytes;
        }
    }
    cr_assert_eq(bytes[0], bytes[1]);
    trial_verify(t);
    trial_resize(t, "n=1");
    trial_verify(t);
}

Test(state, a_reader_of_the_old_value_gets_it_wherever_it_stands)
{
    static const struct {
        const char *tensors, *nodes;
        int launches;
    } cases[] = {
        /* Each thread reads only what it overwrites. */
        {"", JSON({"type" : "neg", "in_0" : "cache", "out_0" : "next"}), 1},
         /* Threads read one another's elements. */
         {"",
          JSON({"type" : "slice", "x" : "cache", "slices" : [[3, 64], null], "y" : "rest"},
              {"type" : "concatenate", "inputs" : [ "rest", "x" ], "axis" : 0, "y" : "next"}), 2},
                /* A later node reads the old value. */
                {", {\"name\": \"sums\"}",
                 STORE("cache", "x", "next") "," JSON(
             {"type" : "reduction", "mode" : "add", "in" : "cache", "axes" : [1], "out" : "sums"}), 3},
                 /* The updates are other rows of the cache. */
                 {"", JSON({"type" : "slice", "x" : "cache", "slices" : [[0, 3], null], "y" : "top"}, ) STORE("cache", "top", "next"), 3},
                           /* Both versions are results. */
                           {", {\"name\": \"seen\"}",
                            STORE("cache", "x", "first") "," STORE("first", 1, "next") "," JSON(
             {"type" : "sub", "in_0" : "next", "in_1" : "first", "out_0" : "seen"}), -1},
                            /* Two states trade places. */
                            {JSON(, {"name" : "other", "dims" : [ 64, 16 ], "state" : true},
              {"name" : "later", "updates" : "other"}),
                                    JSON({"type" : "identity", "in_0" : "other", "out_0" : "next"},
              {"type" : "identity", "in_0" : "cache", "out_0" : "later"}), -1},
                                   };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Trial) t = trial_new(with_cache(cases[i].tensors, cases[i].nodes));
        cr_expect(cases[i].launches < 0 || t->plan->launch_count == cases[i].launches,
                  "case %zu has %d launches", i, t->plan->launch_count);
        if (i >= 2 && i <= 4)
            TRIAL_SET(t, "at", 2, 0, 2);
        trial_verify(t);
    }
}

Test(state, a_count_is_added_to_in_place_through_reshapes)
{
    g_autoptr(Trial) t = trial_new(
        with_cache("", JSON({"type" : "reshape", "x" : "cache", "dim" : [1024], "y" : "flat"},
                 {"type" : "scatter", "mode" : "add", "x" : "flat", "indices" : "at", "updates" : 1, "y" : "counted"},
                 {"type" : "reshape", "x" : "counted", "dim" : [ 64, 16 ], "y" : "next"})));
    for (int i = 0; i < t->plan->launch_count; i++)
        cr_expect_lt(t->plan->launches[i]->bytes, 1024);
    TRIAL_SET(t, "at", 1000, 7, 1000);
    trial_verify(t);
}

Test(state, a_position_that_is_state_moves_on_after_the_store)
{
    verify_graph(JSON({
            "io_data_type" : "float",
            "tensors" : [
                {"name" : "cache", "dims" : [ 8, 4 ], "state" : true},
                {"name" : "next", "updates" : "cache"},
                {"name" : "at", "data_type" : "int32", "dims" : [1], "state" : true},
                {"name" : "after", "updates" : "at"}, {"name" : "x", "dims" : [ 1, 4 ]}
            ],
            "nodes" : [
                {"type" : "add", "in_0" : "at", "in_1" : 1, "out_0" : "after"},
                {"type" : "index_copy", "x" : "cache", "indices" : "at", "updates" : "x", "y" : "next"}
            ]
        }),
                                       "gfx942");
}
