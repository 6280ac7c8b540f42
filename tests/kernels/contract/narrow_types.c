/* Products of fp8, of MX types and of int4 weights: their results on each path, and their code. */
/* clang-format off */
#include "support/products.h"
#include "tensors/codec.h"

/* One side of a product. With a `scale` it is dequantised, in blocks along K, to `wide`. */
typedef struct {
    const char *type, *scale;
    int block;
    const char *wide;
    bool along_lines;
} Side;

static const char *side_tensors(Side s, const char *name, const char *lines, int k)
{
    const bool is_left = *name == 'a';
    const char *layout = is_left == s.along_lines ? "column_major" : "row_major";
    const char *terms = textf("%d", k), *blocks = textf("%d", s.scale ? (k + s.block - 1) / s.block : 0);
#define TENSOR(suffix, type, along_k) textf(JSON({"name": "%s%s", "data_type": "%s", "dims": [%s, %s], "layout": "%s"},), \
                                            name, suffix, type, is_left ? lines : (along_k), is_left ? (along_k) : lines, layout)
    if (!s.scale)
        return TENSOR("", s.type, terms);
    return textf("%s%s" JSON({"name": "%s", "virtual": true, "data_type": "%s"},), TENSOR("_codes", s.type, terms),
                 TENSOR("_scales", s.scale, blocks), name, s.wide);
}

static const char *side_node(Side s, const char *name)
{
    return !s.scale ? "" : textf(JSON({"type": "dequantize", "x": "%s_codes", "scale": "%s_scales", "y": "%s", "block_size": [%d%s]},),
                                 name, name, name, s.block, *name == 'a' ? "" : ", 1");
}

static const char *product(Side a, Side b, const char *m, const char *n, int k)
{
    return textf(JSON({"tensors": [%s%s {"name": "c", "data_type": "float"}],
                       "nodes": [%s%s {"type": "matmul", "a": "a", "b": "b", "c": "c"}]}),
                 side_tensors(a, "a", m, k), side_tensors(b, "b", n, k), side_node(a, "a"), side_node(b, "b"));
}

#define MX(codes) ((Side){codes, "fp8_e8m0", 32, "float", false})
#define INT4(to) ((Side){"int4", to, 128, to, false})
#define PLAIN(of) ((Side){.type = (of)})

static void check(const char *graph, const char *arch, const char *schedule, const char *has)
{
    g_autoptr(Trial) t = trial_new(graph, .arch = arch, .schedule = schedule, .watch_lds = !testing_on_gpu());
    cr_expect(product_has(t, has), "no %s in the product of %s", has, graph);
    trial_verify(t);
}

static void needs_simulator(void)
{
    if (testing_on_gpu())
        cr_skip_test("it is about gfx950");
}

Test(narrow_types, fp8_and_int8_take_the_long_instructions, .init = needs_simulator)
{
    check(product(PLAIN("fp8_e4m3"), PLAIN("fp8_e5m2"), "40", "72", 384), "gfx950", NULL, "LongMma<");
    check(product(PLAIN("fp8_e5m2"), (Side){"fp8_e5m2", .along_lines = true}, "48", "32", 256), "gfx950", NULL, "LongMma<");
    check(product(PLAIN("fp8_e4m3"), PLAIN("fp8_e4m3"), "20", "24", 64), "gfx950", NULL, " Mma<");
    check(product(PLAIN("int8"), PLAIN("int8"), "20", "24", 208), "gfx950", NULL, " Mma<i8");
}

Test(narrow_types, every_mx_type_goes_to_the_scaled_instruction, .init = needs_simulator)
{
    check(product(MX("fp4_e2m1"), MX("fp4_e2m1"), "40", "72", 768), "gfx950", NULL, "contract_scaled");
    check(product(MX("fp6_e2m3"), MX("fp6_e3m2"), "17", "50", 640), "gfx950", NULL, "contract_scaled");
    check(product(MX("fp8_e5m2"), MX("fp4_e2m1"), "100", "33", 384), "gfx950", "split=2", "contract_scaled");
    check(product(PLAIN("fp8_e4m3"), MX("fp6_e2m3"), "1", "96", 256), "gfx950", NULL, "contract_scaled");
}

Test(narrow_types, two_teams_take_large_scaled_tiles, .init = needs_simulator)
{
    check(product(MX("fp4_e2m1"), MX("fp4_e2m1"), "250", "260", 1280), "gfx950", "tile_m=256 tile_n=256 split=1 stagger=2", "teams=2");
    check(product(MX("fp6_e3m2"), MX("fp8_e4m3"), "200", "130", 512), "gfx950", "tile_m=224 tile_n=128 split=1", "teams=2");
}

/* K is 22.5 slices, so a line's scales do not start on a word. The second operand runs along N. */
Test(narrow_types, a_large_product_copies_what_does_not_suit_the_scaled_loop, .init = needs_simulator)
{
    Side across = MX("fp4_e2m1");
    across.along_lines = true;
    g_autoptr(Trial) t = trial_new(product(MX("fp4_e2m1"), across, "384", "512", 2880), .arch = "gfx950");
    cr_assert(product_has(t, "contract_scaled") && product_has(t, "using Type = e2m1") && product_has(t, "using Type = e4m3"));
    trial_verify(t);
}

Test(narrow_types, scaled_rows_may_be_symbolic_and_freshly_quantised, .init = needs_simulator)
{
    const char *graph = JSON({"io_data_type": "bfloat16",
        "tensors": [{"name": "x", "dims": ["rows", 256]}, {"name": "w", "dims": [256, 48], "data_type": "fp4_e2m1", "layout": "column_major"},
                    {"name": "ws", "dims": [8, 48], "data_type": "fp8_e8m0", "layout": "column_major"}, {"name": "y", "layout": "column_major"},
                    {"name": "q", "virtual": true, "data_type": "fp8_e4m3"}, {"name": "s", "virtual": true, "data_type": "fp8_e8m0"}],
        "nodes": [{"type": "quantize", "x": "x", "y": "q", "scale": "s", "block_size": 32},
                  {"type": "dequantize", "x": "q", "scale": "s", "y": "a", "block_size": [32]},
                  {"type": "dequantize", "x": "w", "scale": "ws", "y": "b", "block_size": [32, 1]},
                  {"type": "matmul", "a": "a", "b": "b", "c": "y"}]});
    g_autoptr(GString) narrower = g_string_new(graph);
    g_string_replace(narrower, "\"rows\"", "37", 1);
    g_string_replace(narrower, "fp8_e4m3", "fp4_e2m1", 1);
    check(narrower->str, "gfx950", NULL, "contract_scaled");

    g_autoptr(Trial) t = trial_new(graph, .arch = "gfx950", .dims = "rows=1:70");
    cr_assert(product_has(t, "contract_scaled"));
    trial_resize(t, "rows=37");
    trial_verify(t);
}

Test(narrow_types, a_scale_applies_to_its_own_block_and_a_nan_one_to_its_own_line, .init = needs_simulator)
{
    g_autoptr(Trial) t = trial_new(product(MX("fp8_e4m3"), MX("fp4_e2m1"), "2", "16", 128), .arch = "gfx950");
    cr_assert(product_has(t, "contract_scaled"));
    for (int k = 0; k < 256; k++)
        host_set(trial_tensor(t, "a_codes"), k, 1 + (k % 128 >> 5));
    TRIAL_SET(t, "a_scales", 1, 16, 256, 4096, 1, 1, NAN, 1);
    TRIAL_SET(t, "b_codes", 0.5);
    TRIAL_SET(t, "b_scales", 0.0625);
    trial_run(t);
    cr_expect_eq(host_get(trial_tensor(t, "c"), 15), 0x4321);
    cr_expect(isnan(host_get(trial_tensor(t, "c"), 16)));
}

/* The instruction would not round 2^-20 times a code to half. */
Test(narrow_types, mx_codes_that_are_dequantised_to_half_are_rounded, .init = needs_simulator)
{
    Side side = MX("fp4_e2m1");
    side.wide = "half";
    check(product(side, side, "16", "16", 128), "gfx950", NULL, "contract_tiled");
}

Test(narrow_types, int4_weights_are_converted_32_at_a_time)
{
    Side short_blocks = INT4("half");
    short_blocks.block = 32;
    check(product(PLAIN("half"), INT4("half"), "3", "136", 640), "gfx942", NULL, "packed = true");
    check(product(PLAIN("half"), short_blocks, "16", "40", 96), "gfx1100", NULL, "packed = true");
    check(product(INT4("bfloat16"), PLAIN("bfloat16"), "70", "5", 384), "gfx1201", "split=2", "packed = true");
    check(product(INT4("half"), short_blocks, "100", "90", 256), "gfx90a", "tile_m=96 tile_n=64", "packed = true");
}

/* Every code, by scales that round, overflow and are subnormal. */
Test(narrow_types, int4_products_round_each_weight_once)
{
    const double scales[] = {0x1.ffcp0, 16384, 0x3p-24, -0x1.004p-3};
    g_autoptr(Trial) t = trial_new(product(PLAIN("half"), INT4("half"), "1", "64", 128), .arch = "gfx942");
    cr_assert(product_has(t, "packed = true"));
    TRIAL_SET(t, "a", 0);
    TRIAL_SET(t, "b_codes", 0);
    host_set(trial_tensor(t, "a"), 45, 1);
    for (int n = 0; n < 64; n++) {
        host_set(trial_tensor(t, "b_codes"), 45 * 64 + n, n % 16 - 8);
        host_set(trial_tensor(t, "b_scales"), n, scales[n / 16]);
    }
    trial_run(t);
    for (int n = 0; n < 64; n++)
        cr_expect_eq(host_get(trial_tensor(t, "c"), n), type_round(TYPE_F16, (n % 16 - 8) * scales[n / 16]), "column %d", n);
}

Test(narrow_types, a_large_product_converts_mx_operands_once_where_there_is_no_instruction)
{
    g_autoptr(Trial) t = trial_new(product(MX("fp4_e2m1"), MX("fp4_e2m1"), "1024", "512", 1024), .arch = "gfx942");
    cr_assert_gt(t->plan->launch_count, 1);
    cr_assert_not(product_has(t, "direct = false"));
    trial_verify(t);
}

Test(narrow_code, gfx950_has_at_most_one_vector_instruction_for_each_f8f6f4)
{
    const Side sides[] = {PLAIN("fp8_e4m3"), MX("fp4_e2m1"), MX("fp6_e2m3"), MX("fp8_e4m3")};
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++) {
        const ProductCode code = product_code(product(sides[i], sides[i], "4096", "4096", 4096), "gfx950", NULL);
        cr_expect(strstr(code.assembly, "16x16x128_f8f6f4") && !strstr(code.assembly, "16x16x32"));
        cr_expect_eq(strstr(code.assembly, "v_mfma_scale") != NULL, sides[i].scale != NULL);
        cr_expect_leq(code.main_loop.count[MIX_VECTOR], code.main_loop.count[MIX_MATRIX], "%s", sides[i].type);
    }
    cr_expect(strstr(product_code(product(PLAIN("int8"), PLAIN("int8"), "1024", "1024", 1024), "gfx950", NULL).assembly, "16x16x64_i8"));
}

Test(narrow_code, a_thin_product_spends_at_most_two_vector_instructions_on_an_int4_weight)
{
    static const char *const archs[] = {"gfx942", "gfx1100", "gfx1201"};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(archs); i++) {
        const ProductCode code = product_code(product(PLAIN("half"), INT4("half"), i % 2 ? "16" : "2", i % 2 ? "4096" : "14336", 4096), archs[i / 2], NULL);
        const int weights = schedule_value(code.launch, "tile_n") * schedule_value(code.launch, "tile_k") / (int)code.launch->block[0];
        cr_expect_leq(code.main_loop.count[MIX_VECTOR], 2 * weights, "%s: %d for %d", archs[i / 2], code.main_loop.count[MIX_VECTOR], weights);
    }
}

Test(narrow_code, a_one_row_product_converts_and_multiplies_an_int4_weight_in_about_three)
{
    static const char *const archs[] = {"gfx942", "gfx1100", "gfx1201"};
    for (size_t i = 0; i < G_N_ELEMENTS(archs); i++) {
        const ProductCode code = product_code(product(PLAIN("half"), INT4("half"), "1", "14336", 4096), archs[i], NULL);
        const int weights = 32 * schedule_value(code.launch, "runs") * schedule_value(code.launch, "columns");
        cr_expect_gt(code.main_loop.count[MIX_VECTOR], weights);
        cr_expect_leq(code.main_loop.count[MIX_VECTOR], 3.25 * weights, "%s: %d for %d", archs[i], code.main_loop.count[MIX_VECTOR], weights);
    }
}
