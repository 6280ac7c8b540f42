/* The command line: usage, exit statuses, and the options of `hgc compile`. */
#include "support/shell.h"
#include "support/trial.h"

#include <string.h>

TestSuite(cli, .init = enter_samples, .fini = leave_scratch);

#define COMPILE "hgc compile relu.json --arch gfx942 "
#define COMMANDS "$(hgc --help | sed -n '/^Commands:/,/^$/s/^  \\([a-z]*\\) .*/\\1/p')"

Test(cli, has_help_for_every_command_and_a_version)
{
    cr_assert_str_eq(shell_ok("hgc --version"), "hgc " HGC_VERSION "\n");
    cr_assert_str_eq(
        shell_ok("echo " COMMANDS),
        "compile check inspect extract weights run verify bench tune selftest targets\n");
    shell_ok("for command in " COMMANDS "; do\n"
             "    LC_ALL=C hgc $command --help > help; grep -q \"hgc $command\" help\n"
             "    hgc help $command | cmp - help\n"
             "done");
}

Test(cli, manual_has_every_option)
{
    cr_assert_str_eq(
        shell_ok(
            "for command in " COMMANDS "; do hgc $command --help; done |\n"
            "sed -n 's/^ \\{2,6\\}\\(-., \\)\\?\\(-[A-Za-z-]*\\).*/\\2/p' | sort -u > options\n"
            "grep -q -e --arch options\n"
            "sed 's/\\\\-/-/g' " BUILD_DIR "/hgc.1 > manual\n"
            "for option in $(cat options); do\n"
            "    grep -q -e $option \"$SOURCE/docs/commands.md\" || echo docs $option\n"
            "    grep -q -e $option manual || [ $option = --help ] || echo manual $option\n"
            "done"),
        "");
}

Test(cli, bad_usage_ends_with_2)
{
    static const char *const cases[][2] = {
        {"hgc", "Usage:"},
        {"hgc make relu.json", "unknown command \"make\""},
        {"hgc check", "check needs GRAPH.json"},
        {"hgc check relu.json two.json", "unexpected argument \"two.json\""},
        {"hgc check relu.json --fast", "--fast: unknown option"},
        {COMPILE "--allow-atomics", "--allow-atomics: unknown option"},
        {COMPILE "-o", "-o: missing argument"},
        {"hgc compile relu.json -o m.hgc", "needs --arch or HGC_ARCH"},
        {"hgc compile relu.json --arch gfx9 -o m.hgc", "unknown arch \"gfx9\"; need one of gfx90a"},
        {"hgc compile relu.json --arch , -o m.hgc", "list of chips is empty"},
        {COMPILE, "needs -o"},
        {COMPILE "-o m.hgc -j 0", "-j is \"0\""},
        {COMPILE "-o m.hgc --toolchain gcc", "need clang or hiprtc"},
        {COMPILE "-o m.hgc --workspace-limit -1", "need bytes"},
        {COMPILE "-o m.hgc --workspace-limit 99999999999G", "need bytes"},
        {COMPILE "-o m.hgc --custom-op k.hip", "need ID=FILE.hip"},
        {COMPILE "-o m.hgc --weights-file -", "need a file, such as weights.hgw"},
        {COMPILE "-o m.hgc --weights-file m.hgc", "is given for two outputs"},
        {COMPILE "-o m.hgc --tuning a --tuning b", "--tuning is given twice"},
        {COMPILE "-o m.hgc --schedule 'threads 64'", "has \"threads\"; need NAME=N"},
        {"HGC_CACHE_SIZE=lots " COMPILE "-o m.hgc", "HGC_CACHE_SIZE is \"lots\""},
        {"hgc verify relu.json --watch-lds --device gpu", "only in the simulator"},
        {COMPILE "-o m.hgc --emit elf", "need model or object"},
        {COMPILE "-o m.o --prefix 3d-net", "such as \"graph_3d_net\""},
        {COMPILE "-o m.hgc --header ./m.hgc", "two outputs"},
        {COMPILE "-o ./relu.json", "would be overwritten"},
        {"hgc inspect m.hgc --json --asm", "only one of"},
        {"hgc extract m.hgc", "needs -o"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        shell_fails(2, cases[i][1], cases[i][0]);
    cr_assert_str_eq(shell_ok("hgc check -q relu.json; ls -A"),
                     "hostile.json\nrelu.json\ntwo.json\n");
}

Test(cli, a_value_may_look_like_an_option)
{
    shell_ok("POSIXLY_CORRECT=1 " COMPILE "-j2 --Werror -o -j4 --depfile -Werror\n"
             "test -s ./-j4; test -s ./-Werror");
}

Test(cli, bad_input_ends_with_1)
{
    shell_fails(1, "cannot read absent.json", "hgc check absent.json");
    shell_fails(1, "cannot read .: Is a directory", "hgc check .");
    shell_fails(1, "<stdin>:2:", "sed s/64/-1/ relu.json | hgc check -");
    shell_fails(1, "larger than the limit of 64", "hgc check - < /dev/zero");
    shell_fails(1, "64 MiB", "truncate -s 10G huge.json; hgc check huge.json");
    shell_fails(1, "is a compiled model", COMPILE "-o m.hgc; hgc check m.hgc");
    shell_fails(1, "needs a compiled model", "hgc inspect relu.json");
    shell_fails(1, "built for gfx942", "hgc inspect m.hgc --arch gfx1100");
    shell_fails(1, "no kernel \"nothing\"", "hgc inspect m.hgc --asm nothing");
}

Test(cli, is_silent_unless_on_a_terminal)
{
    Ran quiet = shell(COMPILE "-o m.hgc --no-cache");
    cr_assert(quiet.status == 0 && !*quiet.out && !*quiet.err, "%s", quiet.err);
    assert_holds(shell_ok("TERM=xterm script -qec '" COMPILE "-o m.hgc --no-cache' /dev/null"),
                 "compiling kernels: 0 of 1");
}

Test(cli, spellings_and_saved_forms_give_the_same_bytes)
{
    shell_ok(COMPILE "--arch gfx1100 -o m.hgc\n"
                     "same() { \"$@\" -o other.hgc; cmp m.hgc other.hgc; rm other.hgc; }\n"
                     "same hgc compile --arch=GFX942:sramecc+:xnack-,gfx1100,gfx942 -j1 relu.json\n"
                     "same env 'HGC_ARCH=gfx942;gfx1100' LC_ALL=de_DE.UTF-8 hgc compile relu.json\n"
                     "export HGC_ARCH=gfx942,gfx1100\n"
                     "same hgc compile - < relu.json\n"
                     "hgc compile relu.json -o - | cmp - m.hgc\n"
                     "{ printf '\\357\\273\\277'; sed 's/$/\\r/' relu.json; } > 'größe 1.json'\n"
                     "same hgc compile 'größe 1.json'\n"
                     "hgc compile relu.json --strip -o m.hgc\n"
                     "sed 's/64/64.0/; s/float/FLOAT/' relu.json | same hgc compile - --strip");
}

Test(cli, werror_makes_a_warning_fatal)
{
    shell_fails(0, "warning",
                "sed 's/\"tensors\": *\\[/&{\"name\": \"spare\", \"dims\": [1]}, /' relu.json > "
                "spare.json\n"
                "hgc compile spare.json --arch gfx942 -o m.hgc; rm m.hgc");
    shell_fails(1, "error", "hgc compile spare.json --arch gfx942 -o m.hgc -Werror");
    shell_fails(1, "error", "hgc check -Werror spare.json");
    shell_ok("test ! -e m.hgc");
}

Test(cli, schedules_add_up_and_a_name_that_no_kernel_has_gets_a_warning)
{
    shell_ok(COMPILE "-o m.hgc -Werror --schedule 'threads=64 unroll=2' --schedule threads=128");
    assert_holds(shell_ok("hgc inspect m.hgc"), "threads=128 unroll=2");
    shell_fails(1, "sets \"roll\", which no kernel has",
                COMPILE "-o m.hgc -Werror --schedule roll=2");
}

Test(cli, strip_drops_the_graph_and_the_sources)
{
    shell_ok(COMPILE "-o m.hgc; grep -q in_0\\\" m.hgc; grep -q __attribute__ m.hgc\n" COMPILE
                     "--strip -o m.hgc; hgc inspect m.hgc --asm | grep -q s_endpgm");
    cr_assert_eq(shell("grep -q -e in_0\\\" -e __attribute__ m.hgc").status, 1);
    shell_fails(1, "--strip", "hgc inspect m.hgc --source");
}

Test(cli, writes_through_links_and_to_pipes)
{
    shell_ok(COMPILE "-o m.hgc; echo old > real; ln -s real link; mkfifo pipe\n" COMPILE
                     "-o link; test -L link; cmp real m.hgc\n" COMPILE
                     "-o pipe & cmp pipe m.hgc; wait $!; test -p pipe");
}

Test(cli, lists_chips_tools_and_devices)
{
    const char *text = shell_ok("HGC_DOT=absent hgc targets");
    for (int i = 0; i < target_count; i++)
        assert_holds(text, targets[i].arch);
    assert_holds(text, "bin/ld.lld");
    assert_holds(text, "install graphviz");
    assert_holds(text, "HIP");
}

Test(cli, native_is_the_gpu_that_is_there)
{
    g_setenv("HGC_HIP_LIBRARY", BUILD_DIR "/standin.so", true);
    g_setenv("CUDA_VISIBLE_DEVICES", "", true);
    assert_holds(shell_ok("STANDIN_ARCH=gfx1151 hgc targets | grep '^HIP 0'"), "gfx1151");
    shell_ok(
        "STANDIN_ARCH=gfx1100 hgc compile relu.json --arch gfx942,native -o native.hgc\n" COMPILE
        "--arch gfx1100 -o m.hgc; cmp m.hgc native.hgc");
    shell_fails(3, "gfx906, which hgc does not know",
                "STANDIN_ARCH=gfx906 " COMPILE "--arch native");
    shell_fails(3, "finds no GPU", "STANDIN_ARCH=none " COMPILE "--arch native");
}
