/* hgc in a build pipeline: the same bytes every time, the cache, and failures that lose nothing. */
#include "support/shell.h"
#include "support/trial.h"
#include "toolchain/tools.h"

#include <signal.h>

/* `clang` here logs each call, then does what the file `behaviour` says, then is the real one. */
static void enter_with_clang_watched(void)
{
    enter_samples();
    g_autoptr(Arena) arena = arena_new();
    Tools tools = {.arena = arena};
    const Tool passed_on[] = {TOOL_LLD, TOOL_OCML};
    for (size_t i = 0; i < G_N_ELEMENTS(passed_on); i++)
        if (tool_find(&tools, passed_on[i]))
            g_setenv(tool_info[passed_on[i]].variable, tool_find(&tools, passed_on[i]), true);
    g_autofree char *here = g_get_current_dir();
    put_file("clang", textf("#!/bin/sh\necho >> '%s/calls'\n. '%s/behaviour'\nexec '%s' \"$@\"\n",
                            here, here, tool_find(&tools, TOOL_CLANG)));
    shell_ok("chmod +x clang; touch calls behaviour; mkdir out tmp");
    g_setenv("HGC_CLANG", textf("%s/clang", here), true);
    g_setenv("HGC_CACHE_DIR", textf("%s/cache", here), true);
    g_setenv("TMPDIR", textf("%s/tmp", here), true);
    g_unsetenv("HGC_NO_CACHE");
}

TestSuite(builds, .init = enter_with_clang_watched, .fini = leave_scratch);

#define COMPILE "hgc compile relu.json --arch gfx942 -o out/m.hgc "

static void assert_calls(int count)
{
    cr_assert_str_eq(shell_ok("wc -l < calls; : > calls"), textf("%d\n", count));
}

static void assert_old_output_and_no_litter(void)
{
    cr_assert_str_eq(shell_ok("cat out/m.hgc; ls -A out; ls -A tmp"), "old\nm.hgc\n");
}

Test(builds, paths_jobs_and_the_cache_leave_no_trace)
{
    shell_ok("mkdir a 'b/other place' -p; cp hostile.json a/g.json; cp hostile.json b/h.json\n"
             "export HGC_ARCH=gfx942,gfx1201\n"
             "(cd a; hgc compile g.json -j 1 -o cold.hgc; hgc compile g.json -o cached.hgc)\n"
             "cd 'b/other place'; umask 077\n"
             "TZ=Asia/Tokyo hgc compile \"$PWD/../h.json\" -j 8 --no-cache -o m.hgc\n"
             "cmp m.hgc ../../a/cold.hgc; cmp m.hgc ../../a/cached.hgc");
    assert_calls(4);
}

Test(builds, cache_can_be_moved_damaged_and_turned_off)
{
    shell_ok(COMPILE "; cp out/m.hgc first.hgc");
    assert_calls(1);
    shell_ok("mv cache moved;" COMPILE "--cache-dir moved; test ! -e cache; mv moved cache");
    assert_calls(0);

    shell_ok("printf XXXX | dd of=$(find cache -type f) bs=1 seek=900 conv=notrunc\n" COMPILE
             "; cmp out/m.hgc first.hgc;" COMPILE);
    assert_calls(1);
    shell_ok("touch -d 2001-01-01 clang;" COMPILE); /* another toolchain */
    assert_calls(1);
    shell_ok("rm -r cache; HGC_NO_CACHE=1 " COMPILE "; test ! -e cache");
    assert_calls(1);
    shell_ok(COMPILE "--cache-dir relu.json/not-a-folder; cmp out/m.hgc first.hgc");
}

Test(builds, a_full_cache_drops_what_was_used_longest_ago_and_nothing_else)
{
    /* Three entries of one size, where a subfolder's share of the limit holds two. */
    shell_ok(COMPILE "; entry=$(find cache -type f); folder=${entry%/*}\n"
                     "export HGC_CACHE_SIZE=$((256 * 2 * $(stat -c %s $entry)))\n"
                     "touch -d 2001-01-01 $entry;" COMPILE
                     "; test -z \"$(find $entry -mtime +1)\"\n"
                     "old=$folder/$(printf %062d 1); recent=$folder/$(printf %062d 2)\n"
                     "cp $entry $old; cp $entry $folder/notes; mv $entry $recent\n"
                     "touch -d 2001-01-01 $old $folder/notes; touch -d 2002-01-01 $recent\n" COMPILE
                     "; test -e $entry; test -e $recent; test -e $folder/notes; test ! -e $old");
    assert_calls(2);
    cr_assert_str_eq(
        shell_ok("rm -r cache; HGC_CACHE_SIZE=1K " COMPILE "; find . -path './cache/*' -type f"),
        "");
}

Test(builds, parallel_and_killed_builds_leave_the_output_whole)
{
    shell_ok(COMPILE
             "--no-cache; mv out/m.hgc whole.hgc\n"
             "for i in $(seq 16); do\n" COMPILE "&\n"
             "    if [ $((i % 3)) = 0 ]; then doomed=\"$doomed $!\"; else rest=\"$rest $!\"; fi\n"
             "done\n"
             "for pid in $doomed; do\n"
             "    sleep 0.3; kill -KILL $pid || true\n"
             "    [ ! -e out/m.hgc ] || cmp out/m.hgc whole.hgc\n"
             "done\n"
             "for pid in $rest; do wait $pid; done; wait\n"
             "cmp out/m.hgc whole.hgc; : > calls\n" COMPILE "; cmp out/m.hgc whole.hgc");
    assert_calls(0);
    shell_fails(1, "cut.hgc", "head -c -1 whole.hgc > cut.hgc; hgc inspect cut.hgc");
}

Test(builds, a_failed_write_leaves_the_old_output)
{
    shell_ok(COMPILE "; echo old > out/m.hgc");
    shell_fails(3, "cannot write out/m.hgc: File too large",
                "ulimit -f 4;" COMPILE "--header out/m.h");
    shell_fails(3, "No space left", COMPILE "--header /dev/full");
    shell_fails(3, "cannot write absent/m.d", COMPILE "--header out/m.h --depfile absent/m.d");
    assert_old_output_and_no_litter();

    shell_ok("hgc compile relu.json --arch gfx942 -o m.hgc");
    shell_fails(3, "standard output", "hgc inspect m.hgc > /dev/full");
    shell_fails(3, "File too large", "ulimit -f 4; hgc extract m.hgc -o out/new/folder");
    assert_old_output_and_no_litter();
}

Test(builds, a_broken_toolchain_leaves_the_old_output)
{
    static const char *const cases[][2] = {
        {"kill -SEGV $$", "crashed (Segmentation fault)"},
        {"exit 0", "gave no output"},
        {"echo garbage; exit 0", "ld.lld"},
        {"echo \"error: invalid target ID 'gfx942'\" >&2; exit 1", "install clang-22"},
    };
    put_file("out/m.hgc", "old\n");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        put_file("behaviour", cases[i][0]);
        shell_fails(3, cases[i][1], COMPILE);
    }
    assert_old_output_and_no_litter();
    shell_ok("test ! -e cache");
}

Test(builds, a_missing_tool_says_what_to_install)
{
    shell_fails(3, "cannot find clang, which compiles AMD kernels",
                "unset HGC_CLANG; [ ! -e /opt/rocm ] || HGC_CLANG=absent; PATH=" BUILD_DIR
                " " COMPILE);
    shell_fails(3, "install lld-22", "HGC_LLD=absent " COMPILE);
    shell_fails(3, "hip-runtime-amd", "HGC_HIPRTC=absent " COMPILE "--toolchain hiprtc");
    shell_fails(3, "nvidia-cuda-nvrtc", "HGC_NVRTC=absent " COMPILE "--arch sm_90");
    shell_fails(3, "invalid ELF header",
                "HGC_NVRTC=two.json hgc compile relu.json --arch sm_90 -o m");
    shell_fails(3, "install rocm-device-libs",
                "sed -i s/relu_fwd/tan/ relu.json; HGC_OCML=absent " COMPILE);
}

Test(builds, needs_nothing_from_whoever_starts_it)
{
    shell_ok("env --ignore-signal=CHLD " COMPILE "--no-cache <&- >&- 2>&-\n"
             "echo kept > log; hgc compile relu.json --arch gfx942 -o /dev/stdout >> log\n"
             "{ echo kept; cat out/m.hgc; } | cmp - log");
}

Test(builds, an_interruption_leaves_the_old_output_and_no_child)
{
    put_file("out/m.hgc", "old\n");
    put_file("behaviour", "echo $$ > child; kill -INT $PPID; exec sleep 600");
    cr_assert_eq(shell("exec env --default-signal=INT " COMPILE).status, 128 + SIGINT);
    assert_old_output_and_no_litter();
    shell_ok("for i in $(seq 100); do\n"
             "    grep -qs 'sleep) [^Z]' /proc/$(cat child)/stat || exit 0; sleep 0.1\n"
             "done; exit 1");
}

/* Processor time, which a busy machine does not stretch. */
Test(builds, a_fused_graph_compiles_in_3_seconds_and_again_in_100_ms)
{
    const char *script = "exec hgc compile \"$SOURCE/examples/graphs/conv_bias_relu.json\" "
                         "--arch gfx942 -o out/m.hgc";
    Ran cold = shell(script), cached = shell(script);
    cr_assert(cold.status == 0 && cached.status == 0, "%s", cold.err);
    cr_assert_lt(cold.seconds, 3, "took %.2f s", cold.seconds);
    cr_assert_lt(cached.seconds, 0.1, "took %.3f s", cached.seconds);
}
