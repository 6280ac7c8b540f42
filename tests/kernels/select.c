/* Lowering says what is computed, and select how one chip runs it. No kernel is compiled here. */
/* clang-format off */
#include "kernels/select.h"
#include "ir/print.h"
#include "lower/lower.h"
#include "support/random_graph.h"
#include "support/reading.h"

static Arena *arena;
static const PlanOptions options;
static Diag diag;

static void begin(void)
{
    arena = arena_new();
}

static void end(void)
{
    arena_free(arena);
}

TestSuite(select, .init = begin, .fini = end);

static const Ir *lowered(const char *json)
{
    const Reading reading = read_json(json);
    cr_assert(reading.graph, "%s", reading.messages);
    const Ir *ir = lower_graph(arena, reading.graph, &options, NULL, &diag);
    cr_assert(ir);
    return ir;
}

static const char *text_of(const Ir *ir)
{
    GString *text = arena_text(arena);
    ir_print(text, ir);
    return text->str;
}

static const char *selected(const Ir *ir, const char *arch, bool workspace_limited)
{
    return text_of(select_ir(ir, target_find(arch), workspace_limited));
}

static void assert_lacks(const char *text, const char *part)
{
    cr_assert_null(strstr(text, part), "found \"%s\" in:\n%s", part, text);
}

Test(select, leaves_the_lowered_ir_for_the_next_chip)
{
    for (int seed = 0; seed < 100; seed++) {
        g_autofree char *json = random_graph(seed, seed % 2);
        const Ir *ir = lowered(json);
        const char *before = text_of(ir), *first = selected(ir, "gfx942", false);
        assert_lacks(before, "= contract ");
        assert_lacks(first, "= einsum ");
        assert_lacks(first, "= conv ");
        selected(ir, "sm_90", false);
        cr_assert_str_eq(text_of(ir), before);
        cr_assert_str_eq(selected(ir, "gfx942", false), first);
    }
}

static const Ir *large_matmul(const char *type, int k)
{
    return lowered(graph_of(
        textf(JSON({"name": "a", "dims": [2048, %d], "data_type": "%s"},
                   {"name": "b", "dims": [%d, 2048], "data_type": "%s"}, {"name": "c"}),
              k, type, k, type),
        JSON({"type": "matmul", "a": "a", "b": "b", "c": "c"})));
}

Test(select, the_chip_decides_the_matrix_type)
{
    const Ir *ir = large_matmul("fp8_e4m3", 2048);
    assert_holds(text_of(ir), "einsum %0 %1 at [i0, i2] and [i2, i1] over i2 < 2048");
    assert_holds(selected(ir, "gfx950", false), "as fp8_e4m3 by fp8_e4m3");
    assert_holds(selected(ir, "gfx1100", false), "as half by half");
    assert_holds(selected(ir, "gfx90a", false), "as bfloat16 by bfloat16");
    assert_holds(selected(ir, "sm_90", false), "as fp8_e4m3 by fp8_e4m3");

    /* wgmma's sums of fp8 would show in float. 16-bit copies avoid them, if there is room. */
    ir = lowered(graph_of(
        JSON({"name": "a", "dims": [2048, 2048], "data_type": "fp8_e4m3"}, {"name": "c", "data_type": "float"}),
        JSON({"type": "matmul", "a": "a", "b": "a", "c": "c"})));
    assert_holds(selected(ir, "sm_90", false), "as half by half");
    assert_holds(selected(ir, "sm_90", true), "as fp8_e4m3 by fp8_e4m3");
}

Test(select, repacks_an_unaligned_operand_unless_the_workspace_is_limited)
{
    const Ir *ir = large_matmul("half", 2047);
    assert_lacks(text_of(ir), "workspace");
    assert_holds(selected(ir, "gfx942", false), "A is padded");
    assert_lacks(selected(ir, "gfx942", true), "workspace");
}

Test(select, only_the_tma_loop_wants_int8_along_k)
{
    const Ir *ir = large_matmul("int8", 2048);
    assert_holds(selected(ir, "sm_90", false), "B is padded");
    assert_lacks(selected(ir, "gfx942", false), "workspace");
}

Test(select, the_halo_loop_claims_narrow_groups_where_there_are_matrix_cores)
{
    const Ir *ir = lowered(graph_of(
        JSON({"name": "x", "dims": [2, 32, 8, 8], "strides": [2048, 1, 256, 32]},
             {"name": "w", "dims": [32, 4, 3, 3]}, {"name": "y"}),
        JSON({"type": "conv", "x": "x", "w": "w", "y": "y"})));
    assert_holds(text_of(ir), "conv %0 %1 forward, groups 8 stride [1, 1]");
    assert_holds(selected(ir, "gfx942", false), "A is im2col of %0, for halo");
    assert_holds(selected(ir, "gfx1030", false), "to sum over i4 i5 i6, window");
}

static const Ir *softmax(int length)
{
    return lowered(graph_of(textf(JSON({"name": "p", "dims": [4, %d]}, {"name": "s"}), length),
                            JSON({"type": "softmax", "p": "p", "s": "s"})));
}

Test(select, a_softmax_takes_two_passes_only_over_held_rows)
{
    const Ir *ir = softmax(1024);
    assert_holds(text_of(ir), "to softmax_sum over i1 :");
    assert_holds(selected(ir, "gfx942", false), "to max over i1, held rows");
    assert_lacks(selected(ir, "gfx942", false), "softmax_sum");
    ir = softmax(1 << 20);
    assert_holds(selected(ir, "gfx942", false), "to softmax_sum over i1, split rows");
    assert_holds(selected(ir, "gfx942", true), "to softmax_sum over i1, streamed rows");
}

Test(select, attention_stores_a_computed_matrix_and_chooses_its_precision)
{
    const Ir *ir = lowered(graph_of(
        JSON({"name": "x", "dims": [1, 2, 16, 32]}, {"name": "k", "dims": [1, 2, 16, 32]},
             {"name": "o"}),
        JSON({"type": "neg", "in_0": "x", "out_0": "q"},
             {"type": "sdpa", "q": "q", "k": "k", "v": "k", "o": "o", "attn_scale_value": 1})));
    assert_holds(text_of(ir), "as q k v");
    assert_lacks(text_of(ir), "workspace");
    assert_lacks(text_of(ir), "multiplies in");
    assert_holds(selected(ir, "gfx942", true), "\"q\", in the workspace");
    assert_holds(selected(ir, "gfx942", true), "multiplies in half");
}
