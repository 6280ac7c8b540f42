/* One value, one meaning: every reader of a tensor sees the same number, fused or not, and no data
 * passes through a type that cannot hold it. The expected values are PyTorch's. */
/* clang-format off */
#include "support/shell.h"
#include "support/trial.h"

#include <float.h>
#include <string.h>

/* Runs the block that follows on a fused and on an unfused plan. */
#define FUSED_AND_NOT(trial, json)                                                                 \
    for (int apart = 0; apart < 2; apart++)                                                        \
        for (Trial *(trial) = trial_new(json, .options.no_fuse = apart); (trial); trial_free(trial), (trial) = NULL)

#define SET_INTEGERS(trial, name, ...) set_integers(trial, name, (const int64_t[]){__VA_ARGS__})
#define EXPECT_INTEGERS(trial, name, ...) expect_integers(trial, name, (const int64_t[]){__VA_ARGS__})

static void set_integers(Trial *trial, const char *name, const int64_t *values)
{
    HostTensor *tensor = trial_tensor(trial, name);
    for (int64_t i = 0; i < host_count(tensor); i++)
        host_set_integer(tensor, i, values[i]);
}

static void expect_integers(Trial *trial, const char *name, const int64_t *values)
{
    const HostTensor *tensor = trial_tensor(trial, name);
    for (int64_t i = 0; i < host_count(tensor); i++)
        cr_expect_eq(host_get_integer(tensor, i), values[i], "%s[%ld] is %ld", name, (long)i, (long)host_get_integer(tensor, i));
}

Test(values, a_maximum_equals_the_element_that_it_came_from)
{
    /* argmax as the exporter spells it. The row is too long for one kernel. */
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "bfloat16",
        "tensors": [{"name": "x", "dims": [1, 32769]}, {"name": "same", "virtual": true, "data_type": "boolean"},
                    {"name": "at", "virtual": true, "data_type": "int32"}, {"name": "hits", "virtual": true, "data_type": "int32"},
                    {"name": "y", "data_type": "int64"}],
        "nodes": [{"type": "mul", "in_0": "x", "in_1": 1.1, "out_0": "scaled"},
                  {"type": "reduction", "mode": "max", "axes": [1], "in": "scaled", "out": "top"},
                  {"type": "cmp_eq", "in_0": "scaled", "in_1": "top", "out_0": "same"},
                  {"type": "gen_index", "axis": 1, "in_0": "x", "out_0": "at"},
                  {"type": "binary_select", "in_0": "at", "in_1": 32769, "in_2": "same", "out_0": "hits"},
                  {"type": "reduction", "mode": "min", "axes": [1], "in": "hits", "out": "y"}]}));
    TRIAL_SET(t, "x", 0);
    host_set(trial_tensor(t, "x"), 1, 1);
    trial_run(t);
    TRIAL_EXPECT(t, "y", 0, 1);
}

Test(values, a_sum_of_products_wraps_to_a_byte)
{
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "uint8", "intermediate_data_type": "int32", "compute_data_type": "int32",
        "tensors": [{"name": "a", "dims": [8, 8]}, {"name": "b", "dims": [8, 1]}, {"name": "y"}],
        "nodes": [{"type": "matmul", "a": "a", "b": "b", "c": "sum"}, {"type": "cast", "x": "sum", "y": "y"}]}));
    TRIAL_SET(t, "a", 201);
    TRIAL_SET(t, "b", 3);
    trial_run(t);
    TRIAL_EXPECT(t, "y", 0, 201 * 3 * 8 % 256);
}

Test(values, outputs_intermediates_and_casts_round_for_their_readers)
{
    FUSED_AND_NOT(t, JSON({"io_data_type": "half",
        "tensors": [{"name": "x", "dims": [2]}, {"name": "square"}, {"name": "is_inf", "data_type": "boolean"}, {"name": "back"},
                    {"name": "f", "dims": [2], "data_type": "float"}, {"name": "lost", "data_type": "float"}],
        "nodes": [{"type": "mul", "in_0": "x", "in_1": "x", "out_0": "square"},
                  {"type": "cmp_gt", "in_0": "square", "in_1": 1e30, "out_0": "is_inf"},
                  {"type": "mul", "in_0": "x", "in_1": 256, "out_0": "large"},
                  {"type": "div", "in_0": "large", "in_1": 256, "out_0": "back"},
                  {"type": "identity", "in_0": "f", "out_0": "narrow"},
                  {"type": "sub", "in_0": "f", "in_1": "narrow", "out_0": "lost"}]})) {
        TRIAL_SET(t, "x", 300, 3);
        TRIAL_SET(t, "f", 1.0001, 1);
        trial_run(t);
        TRIAL_EXPECT(t, "square", 0, INFINITY, 9);
        TRIAL_EXPECT(t, "is_inf", 0, 1, 0);
        TRIAL_EXPECT(t, "back", 0, INFINITY, 3);
        TRIAL_EXPECT(t, "lost", 0, 1.0001F - 1, 0);
    }
}

Test(values, a_product_rounds_before_its_epilogue_and_after_its_prologue)
{
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "half",
        "tensors": [{"name": "a", "dims": [16, 16], "data_type": "float"}, {"name": "b", "dims": [16, 16], "data_type": "float"},
                    {"name": "y", "data_type": "float"}],
        "nodes": [{"type": "identity", "in_0": "a", "out_0": "narrow"},
                  {"type": "matmul", "a": "narrow", "b": "b", "c": "c"},
                  {"type": "sub", "in_0": "c", "in_1": 16, "out_0": "y"}]}));
    cr_expect_eq(t->plan->launch_count, 1);
    TRIAL_SET(t, "a", 1.0004);
    TRIAL_SET(t, "b", 1.0004, 5000);
    trial_run(t);
    TRIAL_EXPECT(t, "y", 0, 0, INFINITY);
}

Test(values, a_cast_rounds_once)
{
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "bfloat16",
        "tensors": [{"name": "d", "dims": [8], "data_type": "double"}, {"name": "i", "dims": [8], "data_type": "int32"},
                    {"name": "l", "dims": [8], "data_type": "int64"}, {"name": "from_d"}, {"name": "from_i"}, {"name": "from_l"}],
        "nodes": [{"type": "identity", "in_0": "d", "out_0": "from_d"}, {"type": "identity", "in_0": "i", "out_0": "from_i"},
                  {"type": "identity", "in_0": "l", "out_0": "from_l"}]}));
    /* Each is a hair above a tie, which a wider type on the way would make an exact one. */
    const int64_t above = (INT64_C(257) << 52) + 1;
    TRIAL_SET(t, "d", 1 + 0x1p-8 + 0x1p-40);
    TRIAL_SET(t, "i", (257 << 20) + 1);
    SET_INTEGERS(t, "l", above, -above, above, -above, above, -above, above, -above);
    trial_run(t);
    TRIAL_EXPECT(t, "from_d", 0, 1 + 0x1p-7);
    TRIAL_EXPECT(t, "from_i", 0, 258 << 20);
    TRIAL_EXPECT(t, "from_l", 0, 258 * 0x1p52, -258 * 0x1p52);
}

Test(values, integers_keep_every_bit)
{
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "int64",
        "tensors": [{"name": "a", "dims": [4]}, {"name": "b", "dims": [4]}, {"name": "e", "dims": [4]},
                    {"name": "small", "dims": [4], "data_type": "int32"}, {"name": "faint", "dims": [4], "data_type": "double"},
                    {"name": "wide"}, {"name": "rest"}, {"name": "power"}, {"name": "chosen"}, {"name": "leaky"}, {"name": "passed"}],
        "nodes": [{"type": "identity", "in_0": "small", "out_0": "wide"},
                  {"type": "mod", "in_0": "a", "in_1": "b", "out_0": "rest"},
                  {"type": "pow", "in_0": "b", "in_1": "e", "out_0": "power"},
                  {"type": "binary_select", "in_0": "a", "in_1": "small", "in_2": "faint", "out_0": "chosen"},
                  {"type": "relu", "in_0": "a", "relu_lower_clip_slope": 0.5, "compute_data_type": "int64", "out_0": "leaky"},
                  {"type": "relu_bwd", "in_0": "a", "in_1": "b", "out_0": "passed"}]}));
    const int64_t odd = (INT64_C(1) << 53) + 1;
    SET_INTEGERS(t, "a", odd, INT64_MIN, -8, INT64_MAX);
    SET_INTEGERS(t, "b", 10, -1, 0, 3);
    SET_INTEGERS(t, "e", -1, -3, 0, 39);
    SET_INTEGERS(t, "small", 16777217, INT32_MIN, INT32_MAX, 0);
    TRIAL_SET(t, "faint", 1e-300, 0, -0.0, NAN);
    trial_run(t);
    EXPECT_INTEGERS(t, "wide", 16777217, INT32_MIN, INT32_MAX, 0);
    EXPECT_INTEGERS(t, "rest", 3, 0, 0, 1);
    EXPECT_INTEGERS(t, "power", 0, -1, 1, 4052555153018976267);
    EXPECT_INTEGERS(t, "chosen", odd, INT32_MIN, INT32_MAX, INT64_MAX);
    EXPECT_INTEGERS(t, "leaky", odd, INT64_MIN / 2, -4, INT64_MAX);
    EXPECT_INTEGERS(t, "passed", odd, 0, 0, INT64_MAX);
}

/* C++ would let the compiler answer these comparisons without looking. */
Test(values, integer_overflow_wraps_for_every_reader)
{
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "int32", "compute_data_type": "int32",
        "tensors": [{"name": "x", "dims": [2]}, {"name": "grew"}, {"name": "negative"}, {"name": "halved"}],
        "nodes": [{"type": "add", "in_0": "x", "in_1": 1, "out_0": "next"}, {"type": "cmp_gt", "in_0": "next", "in_1": "x", "out_0": "grew"},
                  {"type": "abs", "in_0": "x", "out_0": "size"}, {"type": "cmp_lt", "in_0": "size", "in_1": 0, "out_0": "negative"},
                  {"type": "mul", "in_0": "x", "in_1": 2, "out_0": "twice"}, {"type": "div", "in_0": "twice", "in_1": 2, "out_0": "halved"}]}));
    TRIAL_SET(t, "x", INT32_MAX, INT32_MIN);
    trial_run(t);
    TRIAL_EXPECT(t, "grew", 0, 0, 1);
    TRIAL_EXPECT(t, "negative", 0, 0, 1);
    TRIAL_EXPECT(t, "halved", 0, -1, 0);
}

Test(values, options_of_a_double_node_are_doubles)
{
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "double",
        "tensors": [{"name": "x", "dims": [1]}, {"name": "leaky"}, {"name": "slope"}, {"name": "elu"}],
        "nodes": [{"type": "relu", "in_0": "x", "relu_lower_clip_slope": 0.1, "out_0": "leaky"},
                  {"type": "relu_bwd", "in_0": "x", "in_1": "x", "relu_lower_clip_slope": 0.1, "out_0": "slope"},
                  {"type": "elu", "in_0": "x", "elu_alpha": 0.1, "out_0": "elu"}]}));
    TRIAL_SET(t, "x", -1);
    trial_run(t);
    TRIAL_EXPECT(t, "leaky", 0, -0.1);
    TRIAL_EXPECT(t, "slope", 0, -0.1);
    TRIAL_EXPECT(t, "elu", 1e-16, -0.06321205588285576);
}

#define MUL_THEN_ADD JSON({"io_data_type": "float",                                                \
    "tensors": [{"name": "x", "dims": [2]}, {"name": "c", "dims": [2]}, {"name": "y"}],            \
    "nodes": [{"type": "mul", "in_0": "x", "in_1": "x", "out_0": "square"},                        \
              {"type": "sub", "in_0": "square", "in_1": "c", "out_0": "y"}]})

Test(values, one_node_s_product_is_rounded_before_the_next_adds)
{
    g_autoptr(Trial) t = trial_new(MUL_THEN_ADD);
    TRIAL_SET(t, "x", 1 + 0x1p-13, 0x1p64);
    TRIAL_SET(t, "c", 1 + 0x1p-12, FLT_MAX);
    trial_run(t);
    TRIAL_EXPECT(t, "y", 0, 0, INFINITY);
}

/* The simulator's compiler never fused them, so only the machine code can show this. */
Test(values, amd_machine_code_fuses_no_multiply_with_another_node_s_add, .init = enter_scratch, .fini = leave_scratch)
{
    put_file("g.json", MUL_THEN_ADD);
    shell_ok("hgc compile g.json --arch gfx942,gfx1201 -o m.hgc");
    for (int i = 0; i < 2; i++) {
        const char *code = shell_ok(textf("hgc inspect m.hgc --asm --arch %s", i ? "gfx1201" : "gfx942"));
        cr_expect(strstr(code, "mul_f32") && !strstr(code, "fma"), "%s", code);
    }
}

/* A held row, one that is split among workgroups, and one that a single workgroup streams. */
static const struct {
    int length;
    PlanOptions options;
} rows[] = {{8, {0}}, {40000, {0}}, {40000, {.limit_workspace = true}}};

static void set_row(Trial *trial, int row, const double *first, double rest)
{
    HostTensor *x = trial_tensor(trial, "x");
    for (int64_t i = 0; i < x->dims[1]; i++)
        host_set(x, row * x->dims[1] + i, i < 4 ? first[i] : rest);
}

Test(values, infinities_and_large_values_do_not_depend_on_the_kernel)
{
    for (size_t r = 0; r < G_N_ELEMENTS(rows); r++) {
        g_autoptr(Trial) t = trial_new(textf(JSON({"io_data_type": "float",
            "tensors": [{"name": "x", "dims": [4, %d]}, {"name": "g", "dims": [%d]}, {"name": "odds"}, {"name": "y"},
                        {"name": "mean"}, {"name": "sum"}, {"name": "product"}],
            "nodes": [{"type": "softmax", "p": "x", "s": "odds"},
                      {"type": "layernorm", "x": "x", "scale": "g", "bias": "g", "y": "y", "mean": "mean"},
                      {"type": "reduction", "mode": "add", "axes": [1], "in": "x", "out": "sum"},
                      {"type": "reduction", "mode": "mul", "axes": [1], "in": "x", "out": "product"}]}),
            rows[r].length, rows[r].length), .options = rows[r].options);
        const double big = 0x1p127, n = rows[r].length;
        set_row(t, 0, (const double[]){1, INFINITY, 1, 1}, 1);
        set_row(t, 1, (const double[]){big, big, big, big}, big);
        set_row(t, 2, (const double[]){big, big, -big, -big}, 0);
        set_row(t, 3, (const double[]){0x1p-100, 0x1p-140, 0x1p120, 0x1p121}, 1);
        trial_run(t);

        const HostTensor *odds = trial_tensor(t, "odds"), *mean = trial_tensor(t, "mean");
        cr_expect(isnan(host_get(odds, 0)) && isnan(host_get(odds, rows[r].length - 1)), "row kind %zu", r);
        cr_expect_float_eq(host_get(odds, rows[r].length), 1 / n, 1e-6 / n);
        cr_expect_eq(host_get(mean, 0), INFINITY, "row kind %zu", r);
        cr_expect_eq(host_get(mean, 1), big, "row kind %zu", r);
        cr_expect_leq(fabs(host_get(mean, 2)), 1e-6 * big, "row kind %zu", r);
        TRIAL_EXPECT(t, "sum", 0, INFINITY, INFINITY, 0, 3 * 0x1p120);
        TRIAL_EXPECT(t, "product", 0, INFINITY, INFINITY, 0, 2);
    }
}

Test(values, a_block_with_a_nan_has_a_nan_scale_and_one_with_an_infinity_the_largest)
{
    static const struct { const char *type; double largest; } scales[] = {
        {"fp8_e8m0", 0x1p127}, {"fp8_e4m3", 448}, {"half", 65504}, {"bfloat16", 0x1.fep127}, {"float", FLT_MAX}};
    for (size_t i = 0; i < G_N_ELEMENTS(scales); i++) {
        g_autoptr(Trial) t = trial_new(textf(JSON({
            "tensors": [{"name": "x", "dims": [3, 2], "data_type": "float"}, {"name": "y", "data_type": "fp8_e4m3"},
                        {"name": "scale", "data_type": "%s"}],
            "nodes": [{"type": "quantize", "x": "x", "y": "y", "scale": "scale", "block_size": 2}]}), scales[i].type));
        TRIAL_SET(t, "x", 1, NAN, INFINITY, 0, 448, -2);
        BY_REFERENCE_AND_KERNELS(t) {
            TRIAL_EXPECT(t, "scale", 0, NAN, scales[i].largest, 1);
            TRIAL_EXPECT(t, "y", 0, NAN, NAN, 448, 0, 448, -2);
        }
    }
}

Test(values, pooling_gradients_of_integers_keep_all_their_bits)
{
    const int64_t odd = (INT64_C(1) << 53) + 1;
    g_autoptr(Trial) t = trial_new(JSON({"io_data_type": "int64",
        "tensors": [{"name": "dy", "dims": [1, 2, 2]}, {"name": "index", "dims": [1, 2, 2], "data_type": "int32"},
                    {"name": "dx", "dims": [1, 2, 3]}],
        "nodes": [{"type": "resample_bwd", "mode": "maxpool", "window": 2, "stride": 1, "dy": "dy", "index": "index", "dx": "dx"}]}));
    TRIAL_SET(t, "index", 1);
    TRIAL_SET(t, "dy", 0);
    SET_INTEGERS(t, "dy", odd, 2, INT64_MAX, 1);
    BY_REFERENCE_AND_KERNELS(t)
        EXPECT_INTEGERS(t, "dx", 0, odd + 2, 0, 0, INT64_MIN, 0);
}
