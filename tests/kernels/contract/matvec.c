/* Products with one row, and what fuses into them when a token is decoded. */
#include "support/trial.h"

static void expect_matvecs(const Trial *t, int count)
{
    cr_expect_eq(t->plan->launch_count, count);
    for (int i = 0; i < t->plan->launch_count; i++)
        cr_expect_str_eq(t->plan->launches[i]->implementation, "matvec");
}

Test(matvec, agrees_with_the_reference_for_any_type_length_and_side)
{
    static const struct {
        const char *type, *a, *b, *arch, *schedule;
    } cases[] = {
        {"half", "[1, 576]", "[576, 77], \"layout\": \"column_major\"", "gfx942", NULL},
        {"float", "[3, 1, 1028]", "[3, 1028, 40], \"layout\": \"column_major\"", "gfx1100",
         "runs=3"},
        {"bfloat16", "[50, 4104]", "[4104, 1]", "gfx950", "columns=4"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Trial) t = trial_new(textf(JSON({
                      "io_data_type" : "%s",
                      "tensors" : [ {"name" : "a", "dims" : %s}, {"name" : "b", "dims" : %s}, {"name" : "c"} ],
                      "nodes" : [ {"type" : "matmul", "a" : "a", "b" : "b", "c" : "c"} ]
                  }),
                                              cases[i].type, cases[i].a, cases[i].b),
                                            .arch = cases[i].arch, .schedule = cases[i].schedule,
                                            .watch_lds = true);
        expect_matvecs(t, 1);
        trial_verify(t);
    }
}

Test(matvec, a_workgroup_that_stays_takes_its_columns_in_steps)
{
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type" : "half",
              "tensors" : [ {"name" : "a", "dims" : [ 1, 256 ]}, {"name" : "b", "dims" : [ 256, 1001 ], "layout" : "column_major"}, {"name" : "c"} ],
              "nodes" : [ {"type" : "matmul", "a" : "a", "b" : "b", "c" : "c"} ]}),
                      .arch = "gfx1103", .schedule = "columns=2,resident=2", .watch_lds = true);
    if (!testing_on_gpu()) /* a real card has room for every workgroup at once */
        cr_assert_null(strstr(t->plan->codes[0]->source, "int steps = 1;"));
    trial_verify(t);
}

Test(matvec, takes_narrow_codes_with_zero_points_from_the_experts_that_are_chosen)
{
    static const struct {
        const char *type, *codes, *source;
        bool packed;
    } cases[] = {{"half", "int4", "shifted", true},       {"bfloat16", "int4", "codes", true},
                 {"bfloat16", "fp4_e2m1", "codes", true}, {"half", "fp4_e2m1", "codes", true},
                 {"half", "fp8_e4m3", "codes", true},     {"bfloat16", "fp8_e4m3", "codes", true},
                 {"bfloat16", "int8", "codes", true},     {"bfloat16", "int4", "shifted", true},
                 {"float", "int4", "shifted", false},     {"half", "int8", "codes", true}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Trial) t = trial_new(textf(JSON({
                "io_data_type" : "%s",
                "intermediate_data_type" : "%s",
                "tensors" : [
                    {"name" : "x", "dims" : [ 1, 1, 320 ]},
                    {"name" : "codes", "dims" : [ 3, 30, 5, 64 ], "data_type" : "%s"},
                    {"name" : "zeros", "dims" : [ 3, 30, 5, 1 ], "data_type" : "int4"},
                    {"name" : "scales", "dims" : [ 3, 30, 5, 1 ]},
                    {"name" : "shifted", "data_type" : "int8", "virtual" : true},
                    {"name" : "chosen", "dims" : [2], "data_type" : "int32"}, {"name" : "y"}
                ],
                "nodes" : [
                    {"type" : "sub", "in_0" : "codes", "in_1" : "zeros", "out_0" : "shifted"},
                    {"type" : "dequantize", "x" : "%s", "scale" : "scales", "block_size" : [64], "y" : "w"},
                    {"type" : "reshape", "x" : "w", "dim" : [ 3, 30, 320 ], "y" : "flat"},
                    {"type" : "gather", "x" : "flat", "indices" : "chosen", "y" : "experts"},
                    {"type" : "transpose", "x" : "experts", "permutation" : [ 0, 2, 1 ], "y" : "b"},
                    {"type" : "matmul", "a" : "x", "b" : "b", "c" : "y"}
                ]
            }),
                                   cases[i].type, cases[i].type, cases[i].codes, cases[i].source),
                                  .arch = i % 2 ? "gfx1100" : "gfx942");
        expect_matvecs(t, 1);
        cr_expect_eq(strstr(t->plan->codes[0]->source, "bool packed = true") != NULL,
                     cases[i].packed, "case %zu", i);
        trial_verify(t);
    }
}

Test(matvec, each_weight_is_rounded_to_bfloat16_whatever_its_scale)
{
    enum { COLUMNS = 1536 };
    static const char *const types[] = {"int4", "int8", "fp8_e4m3"};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        g_autoptr(Trial) t = trial_new(textf(
            JSON({"io_data_type": "bfloat16", "intermediate_data_type": "bfloat16",
            "tensors": [{"name": "x", "dims": [1, 256]}, {"name": "codes", "dims": [%d, 256], "data_type": "%s"},
                        {"name": "scales", "dims": [%d, 1]}, {"name": "y", "data_type": "float"}],
            "nodes": [{"type": "dequantize", "x": "codes", "scale": "scales", "block_size": [256], "y": "w"},
                      {"type": "transpose", "x": "w", "permutation": [1, 0], "y": "b"},
                      {"type": "matmul", "a": "x", "b": "b", "c": "y"}]}),
                                          COLUMNS, types[i], COLUMNS));
        cr_assert(strstr(t->plan->codes[0]->source, "bool packed = true"));
        double row[256] = {[77] = 1}, scales[COLUMNS], weights[COLUMNS];
        for (int c = 0; c < COLUMNS; c++)
            scales[c] = ldexp((128 + c % 128) * (c % 5 ? 1 : -1), c % 261 - 140);
        trial_set(t, "x", row, G_N_ELEMENTS(row));
        trial_set(t, "scales", scales, COLUMNS);
        trial_evaluate(t);
        for (int c = 0; c < COLUMNS; c++)
            weights[c] = host_get(trial_tensor(t, "y"), c);
        trial_run(t);
        trial_expect(t, "y", 0, weights, COLUMNS);
    }
}

Test(matvec, a_norm_a_gate_and_a_residual_need_no_kernel_of_their_own)
{
    static const char *const norms[] = {"rmsnorm", "layernorm"};
    for (size_t i = 0; i < G_N_ELEMENTS(norms); i++) {
        g_autoptr(Trial) t = trial_new(textf(JSON({
                "io_data_type" : "bfloat16",
                "tensors" : [
                    {"name" : "x", "dims" : [ 1, 1040 ]}, {"name" : "gain", "dims" : [ 1, 1040 ]},
                    {"name" : "gate", "dims" : [ 1040, 256 ], "layout" : "column_major"},
                    {"name" : "up", "dims" : [ 1040, 256 ], "layout" : "column_major"},
                    {"name" : "down", "dims" : [ 256, 1040 ], "layout" : "column_major"},
                    {"name" : "y"}
                ],
                "nodes" : [
                    {"type" : "%s", "x" : "x", "scale" : "gain", "bias" : "gain", "epsilon" : 1e-5, "y" : "n"},
                    {"type" : "matmul", "a" : "n", "b" : "gate", "c" : "g"},
                    {"type" : "matmul", "a" : "n", "b" : "up", "c" : "u"},
                    {"type" : "swish_fwd", "in_0" : "g", "out_0" : "s"},
                    {"type" : "mul", "in_0" : "s", "in_1" : "u", "out_0" : "h"},
                    {"type" : "matmul", "a" : "h", "b" : "down", "c" : "d"},
                    {"type" : "add", "in_0" : "d", "in_1" : "x", "out_0" : "y"}
                ]
            }),
                                          norms[i]),
                                        .arch = i ? "gfx1201" : "gfx942", .watch_lds = true);
        expect_matvecs(t, 2);
        trial_verify(t);
    }
}

Test(matvec, rope_and_the_stores_into_a_cache_ride_in_the_projection)
{
    g_autoptr(Trial) t = trial_new(
        JSON({
            "io_data_type" : "half",
            "tensors" : [
                {"name" : "x", "dims" : [ 1, 256 ]},
                {"name" : "w", "dims" : [ 256, 192 ], "layout" : "column_major"},
                {"name" : "angles", "dims" : [ 1, 1, 1, 24 ], "data_type" : "float"},
                {"name" : "at", "dims" : [1], "data_type" : "int32"},
                {"name" : "keys", "dims" : [ 1, 2, 9, 24 ], "state" : true},
                {"name" : "values", "dims" : [ 1, 2, 9, 24 ], "state" : true},
                {"name" : "next_keys", "updates" : "keys"},
                {"name" : "next_values", "updates" : "values"}, {"name" : "query"}
            ],
            "nodes" : [
                {"type" : "matmul", "a" : "x", "b" : "w", "c" : "wide"},
                {"type" : "reshape", "x" : "wide", "dim" : [ 1, 8, 1, 24 ], "y" : "heads"},
                {"type" : "slice", "x" : "heads", "slices" : [ null, [ 0, 4 ], null, null ], "y" : "q"},
                {"type" : "slice", "x" : "heads", "slices" : [ null, [ 4, 6 ], null, null ], "y" : "k"},
                {"type" : "slice", "x" : "heads", "slices" : [ null, [ 6, 8 ], null, null ], "y" : "v"},
                {"type" : "rope", "x" : "q", "freqs" : "angles", "y" : "query"},
                {"type" : "rope", "x" : "k", "freqs" : "angles", "y" : "key"},
                {"type" : "index_copy", "axis" : 2, "x" : "keys", "indices" : "at", "updates" : "key", "y" : "next_keys"},
                {"type" : "index_copy", "axis" : 2, "x" : "values", "indices" : "at", "updates" : "v", "y" : "next_values"}
            ]
        }),
                                                                      .watch_lds = true);
    expect_matvecs(t, 1);
    trial_verify(t);
}
