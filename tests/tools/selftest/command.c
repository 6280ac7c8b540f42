/* `hgc selftest`. */
#include "kernels/implementation.h"
#include "plan/pipeline.h"
#include "support/loader.h"
#include "support/shell.h"
#include "tools/selftest/checks.h"

#include <string.h>

TestSuite(selftest, .init = enter_scratch, .fini = leave_scratch);

static void add_implementations(GHashTable *reached, const Check *check, const Target *target)
{
    g_autoptr(Arena) arena = arena_new();
    const char *dims[] = {arena_printf(arena, "n=%d", check->small), NULL};
    const CompileOptions options = {
        .read.dims = dims,
        .plan.schedule = check->schedule ? schedule_parse(arena, check->schedule, NULL) : NULL,
        .plan_only = true,
        .target_count = 1,
        .targets = {target}};
    const char *text = check_graph_text(check);
    Diag diag = {.warnings_are_errors = true};
    g_autoptr(Compiled) compiled = pipeline_compile(text, strlen(text), &options, &diag);
    cr_assert(compiled && !diag.errors, "%s on %s", check->name, target->arch);
    for (int l = 0; l < compiled->plans[0]->launch_count; l++)
        g_hash_table_add(reached, g_strdup(compiled->plans[0]->launches[l]->implementation));
}

static bool is_expected(const char *name, const Target *target)
{
    if (g_str_has_prefix(name, "Hopper"))
        return target_has(target, FEATURE_TMA);
    if (g_str_equal(name, "scaled"))
        return target_has(target, FEATURE_SCALED_MATRIX);
    if (g_str_equal(name, "halo"))
        return target_has(target, FEATURE_MATRIX_CORES);
    if (g_str_equal(name, "stem"))
        return target_has(target, FEATURE_MATRIX_CORES) && !target_flushes(target, TYPE_F16);
    return !g_str_equal(name, "custom op");
}

Test(selftest, its_checks_reach_every_implementation_of_every_chip)
{
    for (const Target *target = targets; target < targets + target_count; target++) {
        g_autoptr(GHashTable) reached =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        for (const Check *check = selftest_checks; check->name; check++)
            if (!check->applies || check->applies(target))
                add_implementations(reached, check, target);
        for (const Implementation *const *row = implementations; *row; row++)
            cr_expect_eq(g_hash_table_contains(reached, (*row)->name),
                         is_expected((*row)->name, target), "%s on %s", (*row)->name, target->arch);
    }
}

Test(selftest, needs_a_gpu_unless_the_simulator_is_asked_for)
{
    use_standin("none");
    shell_fails(3, "--device sim", "hgc selftest");
    shell_fails(3, "--device sim", "hgc selftest --device auto");
    shell_fails(2, "pointwise, transpose", "hgc selftest --device sim --only nothing");
    shell_ok("test ! -e hgc-selftest.md");
    assert_holds(shell_ok("hgc selftest --device sim --arch gfx1100 --only pointwise 2>&1"),
                 "all 1 checks passed in the simulator");
    const char *report = shell_ok("cat hgc-selftest.md");
    assert_holds(report, "the simulator, so nothing was timed");
    assert_holds(report, "| pointwise | 33 | flat | passed | | | |");
}

/* The stand-in runs no kernel, so whatever neither crashes nor hangs is wrong. */
Test(selftest, reports_wrong_results_crashes_and_hangs_and_goes_on)
{
    use_standin("gfx942");
    shell_fails(1, "4 of 4 checks failed",
                "USER=ada HOME='/home/ada l' STANDIN_UNITS=228 STANDIN_CRASH=sdpa "
                "hgc selftest --only transpose --only attention_dropout --only attention_bias "
                "--cache-dir cache -o r.md");
    const char *report = shell_ok("cat r.md");
    assert_holds(report, "gfx942 with 228 compute units");
    assert_holds(report, "| transpose | 1 | layout change | wrong |");
    assert_holds(report, "## attention_bias, n = 48: crashed");
    assert_holds(report, "## attention_dropout, n = 48: crashed");
    assert_holds(report, "Memory access fault by GPU. <name> may dump core in <path>\n");
    cr_assert_not(strstr(report, "ada"));

    shell_fails(1, "timed out",
                "STANDIN_UNITS=228 STANDIN_HANG=sdpa hgc selftest --only attention_dropout "
                "--cache-dir cache --timeout 3 -o r.md");
    assert_holds(shell_ok("cat r.md"), "hgc verify took more than 3 s");
}
