/* `hgc run`, `bench` and `tune`, and the programs that link libhgc. */
#include "codegen/toolchain/tools.h"
#include "model/tuning.h"
#include "support/loader.h"
#include "support/shell.h"
#include "support/trial.h"
#include "tensors/file.h"

#include <cJSON.h>
#include <string.h>

TestSuite(running, .init = enter_scratch, .fini = leave_scratch);

#define SAMPLES SOURCE_DIR "/tests/samples/models/"

/* clang-format off */
/* The graph of version1.hgc, with w as weights of 0 to 63: y = alpha * (the sum of x's rows) + w. */
static const char scaled_sum[] = JSON({
    "io_data_type": "float", "symbols": {"rows": {"min": 1, "max": 100, "typical": 8}},
    "tensors": [{"name": "x", "dims": ["rows", 64]}, {"name": "w", "dims": [1, 64]},
                {"name": "alpha", "dims": [1], "is_runtime_pass_by_value": true}, {"name": "y"}],
    "nodes": [{"type": "reduction", "mode": "add", "in": "x", "out": "s", "axes": [0]},
              {"type": "mul", "in_0": "s", "in_1": "alpha", "out_0": "t"},
              {"type": "add", "in_0": "t", "in_1": "w", "out_0": "y"}]});

/* Large enough for its kernel to have candidates. */
static const char large_relu[] = JSON({
    "io_data_type": "half", "tensors": [{"name": "x", "dims": [2048, 4096]}, {"name": "y"}],
    "nodes": [{"type": "relu_fwd", "in_0": "x", "out_0": "y"}]});
/* clang-format on */

typedef struct {
    const char *name;
    int rank;
    int64_t dims[2];
    double first, step; /* its values */
    bool is_index;      /* int32 rather than float */
} Input;

static void put_inputs(const char *path, const Input *inputs, int count)
{
    g_autoptr(TensorSet) set = tensor_set_new();
    Diag diag = {0};
    for (const Input *input = inputs; input < inputs + count; input++) {
        HostTensor *tensor =
            tensor_set_add(set, &(HostTensor){.uid = input - inputs,
                                              .name = input->name,
                                              .type = input->is_index ? TYPE_I32 : TYPE_F32,
                                              .rank = input->rank,
                                              .dims = {input->dims[0], input->dims[1]}});
        cr_assert(host_allocate(set, tensor, &diag));
        for (int64_t i = 0; i < host_count(tensor); i++)
            host_set(tensor, i, input->first + input->step * (double)i);
    }
    cr_assert(tensor_set_write(set, false, path, &diag));
}

static void put_sum_inputs(const char *path, int64_t rows)
{
    put_inputs(path,
               (Input[]){{"x", 2, {rows, 64}, 2, 0, false}, {"alpha", 1, {1}, 0.25, 0, false}}, 2);
}

static void expect_sums(const char *path, int rows)
{
    g_autoptr(TensorFile) file = tensor_file_open(path, &(Diag){0});
    cr_assert(file && file->count == 1 && host_count(file->tensors) == 64);
    for (int i = 0; i < 64; i++)
        cr_assert_eq(host_get(file->tensors, i), 0.5 * rows + i);
}

Test(running, runs_a_model_from_files)
{
    put_file("g.json", scaled_sum);
    put_inputs("w.safetensors", &(Input){"w", 2, {1, 64}, 0, 1, false}, 1);
    put_sum_inputs("in.safetensors", 7);
    put_sum_inputs("long.safetensors", 101);
    use_standin("none");
    shell_ok("hgc compile g.json --weights w.safetensors --arch gfx1100,gfx90a -o m.hgc");
    assert_holds(shell_ok("hgc run m.hgc -i in.safetensors -o out.safetensors -o y=y.npy 2>&1"),
                 "ran gfx1100 in the simulator, rows=7");
    expect_sums("out.safetensors", 7);
    expect_sums("y.npy", 7);
    assert_holds(shell_ok("hgc run m.hgc --watch-lds -i in.safetensors -o y.npy 2>&1"), "no races");

    /* A GPU that the file has no code for leaves the simulator, unless the GPU is asked for. */
    use_standin("gfx1103");
    assert_holds(shell_ok("hgc run m.hgc -i in.safetensors -o y.npy 2>&1"), "in the simulator");
    shell_fails(3, "the GPU is a gfx1103, but the model was built for gfx1100, gfx90a",
                "hgc run m.hgc --device gpu -i in.safetensors -o none");
    use_standin("gfx90a");
    assert_holds(shell_ok("hgc run m.hgc -i in.safetensors -o y.npy 2>&1"),
                 "ran gfx90a on the GPU");
    assert_holds(shell_ok("hgc run m.hgc --arch gfx1100 -i in.safetensors -o y.npy 2>&1"),
                 "ran gfx1100 in the simulator");

    shell_fails(1, "no code for gfx950", "hgc run m.hgc --arch gfx950 -i in.safetensors -o none");
    shell_fails(1, "\"x\"", "hgc run m.hgc -o none");
    shell_fails(1, "101", "hgc run m.hgc -i long.safetensors -o none");
    shell_fails(1, "needs a compiled model", "hgc run g.json -o none");
    shell_fails(1, "truncated", "head -c 5000 m.hgc > cut.hgc; hgc run cut.hgc -o none");
    shell_fails(3, "absent/y.npy", "hgc run m.hgc -i in.safetensors -o none -o absent/y.npy");
    shell_fails(2, "two outputs", "hgc run m.hgc -i in.safetensors -o none -o ./none");
    shell_fails(2, "needs -o", "hgc run m.hgc -i in.safetensors");
    shell_fails(2, "use auto, gpu or sim", "hgc run m.hgc --device cpu -o none");
    shell_fails(2, "would be overwritten", "hgc run m.hgc -i in.safetensors -o ./in.safetensors");
    shell_fails(1, "compile without --strip",
                "hgc compile g.json --weights w.safetensors --arch gfx1100 --strip -o s.hgc;"
                "hgc run s.hgc -i in.safetensors -o none");
    shell_ok("test ! -e none");
}

Test(running, keeps_format_version_1_working)
{
    put_sum_inputs("in.safetensors", 100);
    shell_ok("hgc run " SAMPLES "version1.hgc --device sim -i in.safetensors -o out.safetensors");
    expect_sums("out.safetensors", 100);
    assert_holds(shell_ok("hgc inspect " SAMPLES "version1.hgc"), "built by hgc 0.1.0");

    /* A stripped product with tensor maps, and real code objects for both drivers. */
    const char *archs[] = {"gfx942", "sm_90"};
    for (size_t a = 0; a < G_N_ELEMENTS(archs); a++) {
        use_standin(archs[a]);
        cr_assert_str_eq(shell_ok(BUILD_DIR "/launch " SAMPLES "version1-stripped.hgc"),
                         textf("input a: 524288 bytes\ninput b: 32768 bytes\n"
                               "output c: 131072 bytes\nran on %s\n",
                               archs[a]));
    }
}

/* The sample is next = old + the sum of the `count` rows of a 4 x 64 table that `rows` picks. */
Test(running, keeps_format_version_2_working)
{
    const Input table = {"table", 2, {4, 64}, 2, 0, false}, old = {"old", 1, {64}, 0, 1, false};
    put_inputs("in.safetensors", (Input[]){table, old, {"rows", 1, {3}, 1, 1, true}}, 3);
    shell_ok("hgc run " SAMPLES "version2.hgc --device sim -i in.safetensors -o out.safetensors");
    expect_sums("out.safetensors", 12);
    put_inputs("in.safetensors", (Input[]){table, old, {"rows", 1, {4}, 1, 1, true}}, 3);
    shell_fails(1, "out of range in tensor \"rows\"",
                "hgc run " SAMPLES "version2.hgc --device sim -i in.safetensors -o y.npy");

    use_standin(NULL);
    assert_holds(shell_ok(BUILD_DIR "/launch " SAMPLES "version2.hgc"), "ran on gfx942");
    hgc_graph *graph;
    cr_assert_eq(hgc_load_file(SAMPLES "version2.hgc", &graph, NULL), HGC_OK);
    cr_assert_eq(hgc_find_tensor(graph, "next")->updates, hgc_find_tensor(graph, "old"));
    hgc_unload(graph);
}

Test(running, the_standin_holds_launches_to_the_metadata)
{
    use_standin(NULL);
    Diag diag = {.log = g_string_new("")};
    g_autoptr(Model) model = model_read_file(SAMPLES "version1.hgc", &diag);
    Launch *launch = model->targets[0].plan->launches[0];
    const char *complaints[] = {"where the kernel takes", "where the kernel allows"};
    for (int fault = 0; fault < 2; fault++) {
        Launch right = *launch;
        if (fault)
            launch->block[0] *= 2;
        else
            launch->arg_count--;
        GBytes *bytes = sample_bytes(model);
        cr_assert(g_file_set_contents("wrong.hgc", g_bytes_get_data(bytes, NULL),
                                      (gssize)g_bytes_get_size(bytes), NULL));
        shell_fails(1, complaints[fault], BUILD_DIR "/launch wrong.hgc");
        *launch = right;
    }
    g_string_free(diag.log, true);
}

static double number_at(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

Test(running, bench_times_replays_and_not_the_flush)
{
    use_standin(NULL);
    g_autoptr(Model) model = model_read_file(SAMPLES "version1.hgc", &(Diag){0});
    const Plan *plan = model->targets[0].plan;
    cr_assert_eq(plan->launch_count, 1);
    cJSON *result =
        cJSON_Parse(shell_ok("hgc bench " SAMPLES "version1.hgc --json --kernels --dim rows=3"));
    cr_assert_float_eq(number_at(result, "median_us"), 5 + plan->launches[0]->block[0], 0.01);
    cr_assert_eq(number_at(result, "runs"), 40);
    cr_assert_eq(number_at(cJSON_GetObjectItem(result, "dims"), "rows"), 3);
    cr_assert_eq(number_at(cJSON_GetObjectItem(result, "kernels")->child, "median_us"),
                 number_at(result, "median_us"));
    cJSON_Delete(result);
    assert_holds(shell_ok("hgc bench " SAMPLES "version1-stripped.hgc --runs 3"),
                 "ran gfx942 on the GPU (Stand-in 0)");
    shell_fails(2, "--runs is 0", "hgc bench " SAMPLES "version1.hgc --runs 0");
    use_standin("none");
    shell_fails(3, "no device", "hgc bench " SAMPLES "version1.hgc");
}

Test(running, tune_chooses_the_fastest_right_candidate)
{
    /* On the stand-in, smaller workgroups are faster. */
    use_standin("gfx1201");
    put_file("g.json", large_relu);
    const char *log = shell_ok("STANDIN_SPOIL=128 hgc tune g.json --runs 1 -o spoiled.json 2>&1");
    assert_holds(log, "rejected  threads=128 unroll=1: \"y\" (uid 1) differs from the default's");
    assert_holds(log, "kept the default");

    /* What the file says of another chip stays. */
    shell_ok("sed s/gfx1201/gfx1200/ spoiled.json > t.json");
    assert_holds(shell_ok("hgc tune g.json --runs 1 -o t.json 2>&1"), "chose threads=128 unroll=1");
    assert_holds(shell_ok("cat t.json"), "gfx1200");

    use_standin("none");
    const char *plan =
        shell_ok("hgc compile g.json --arch gfx1201 --tuning t.json -Werror -o m.hgc;"
                 "hgc inspect m.hgc");
    assert_holds(plan, "threads=128 unroll=1");
    shell_fails(1, "t.json has none of this graph's kernels for gfx942",
                "hgc compile g.json --arch gfx942 --tuning t.json -Werror -o m.hgc");
    shell_fails(3, "no device", "hgc tune g.json -o t.json");
    shell_fails(1, "not a tuning file", "hgc tune g.json -o g.json");
    shell_fails(2, "needs -o", "hgc tune g.json");
}

Test(running, tune_loses_nothing_from_the_file_that_it_adds_to)
{
    use_standin("gfx1201");
    put_file("g.json", large_relu);
    /* This clang stands for another run, which adds its entry while the candidates compile. */
    g_autoptr(Arena) arena = arena_new();
    Tools tools = {.arena = arena};
    put_file("clang",
             textf("#!/bin/sh\n[ ! -e other.json ] || mv other.json t.json\nexec '%s' \"$@\"\n",
                   tool_find(&tools, TOOL_CLANG)));
    put_file("other.json",
             JSON({"format": "hgc-tuning", "format_version": 1, "owner": [null, true, 9007199254740993],
        "kernels": [{"arch": "gfx90a", "key": "k", "schedule": "", "note": "a/b"}]}));
    shell_ok(textf("chmod +x clang; chmod 600 other.json; : > t.json\n"
                   "HGC_LLD='%s' HGC_CLANG=./clang hgc tune g.json --runs 1 -o t.json --no-cache",
                   tool_find(&tools, TOOL_LLD)));
    const char *text = shell_ok("stat -c %a t.json; cat t.json");
    const char *const parts[] = {"600\n", "gfx1201", "gfx90a", "[null, true, 9007199254740993]",
                                 "\"a/b\""};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        assert_holds(text, parts[i]);
    shell_fails(1, "has comments", "echo // mine >> t.json; hgc tune g.json -o t.json");
}

Test(running, tune_adds_to_a_file_of_format_1_and_its_entries_still_apply)
{
    use_standin("gfx1201");
    put_file("g.json", large_relu);
    /* The same kernel on two chips, of which one is tuned again. */
    put_file(
        "t.json",
        JSON({"format": "hgc-tuning", "format_version": 1, "kernels": [
        {"arch": "gfx1200", "key": "map-0cdcf59f5c76", "schedule": "threads=64"},
        {"arch": "gfx1201", "key": "map-0cdcf59f5c76", "schedule": "threads=512"}]}));
    shell_ok("hgc tune g.json --runs 1 -o t.json; grep -q 'format_version\":.2' t.json");
    const char *command = "hgc compile g.json --tuning t.json -Werror --dump plan --arch";
    assert_holds(shell_ok(textf("%s gfx1200", command)), "threads=64");
    assert_holds(shell_ok(textf("%s gfx1201", command)), "threads=128");
}

static void *add_entries(void *arch)
{
    for (int i = 0; i < 20; i++) {
        g_autoptr(Arena) arena = arena_new();
        Tuning *tuning = tuning_new(arena);
        tuning_put(tuning, &(Tuned){arch, arena_printf(arena, "k%d", i), .schedule = ""});
        tuning_add(tuning, "t.json", &(Diag){0});
    }
    return NULL;
}

Test(running, additions_to_a_tuning_file_take_turns)
{
    GThread *other = g_thread_new("other", add_entries, "gfx942");
    add_entries("gfx950");
    g_thread_join(other);
    cr_assert_str_eq(shell_ok("grep -c '\"key\"' t.json; ls -A"), "40\nt.json\n");
}

Test(running, keeps_tuning_version_1_working)
{
    put_file("g.json", large_relu);
    shell_ok(
        "cp $SOURCE/tests/samples/tuning/relu-format1.json t.json;"
        "(printf '\\357\\273\\277'; sed 's/$/\\r/; s/gfx/GFX/' t.json) > saved.json;"
        "hgc compile g.json --arch gfx1201 --tuning t.json -Werror -o a.hgc;"
        "hgc compile g.json --arch gfx1201 --tuning saved.json -Werror -o b.hgc; cmp a.hgc b.hgc");
    assert_holds(shell_ok("hgc inspect a.hgc"), "threads=128 unroll=1");

    static const char *const rows[][2] = {
        {"s/\"format_version\":.1/\"format_version\": 3/",
         "format_version is 3; this hgc reads versions 1 and 2"},
        {"s/\\(format_version\":.\\)1/\\1\"1\"/", "format_version is a string; need the number 2"},
        {"/format_version/d", "format_version is missing"},
        {"d", "bad.json: error: the tuning file is empty"},
        {"s/\"key\"/\"name\"/", "$.kernels[0]: need an object with a string under \"key\""},
        {"s/threads=128/threads 128/", "bad.json:7:16: error: $.kernels[0].schedule: found"},
        {"s/threads=128/threads=100/", "threads is 100"},
        {"$d", "bad.json:"},
    };
    for (size_t r = 0; r < G_N_ELEMENTS(rows); r++)
        shell_fails(1, rows[r][1],
                    textf("sed '%s' t.json > bad.json; hgc compile g.json --arch gfx1201 "
                          "--tuning bad.json -o none",
                          rows[r][0]));
}

Test(running, the_headers_suit_strict_c_and_cxx)
{
    use_standin(NULL);
    static const char *const compilers[] = {
        "cc -std=c99 -Wstrict-prototypes -Wdeclaration-after-statement -Wc++-compat",
        "c++ -x c++ -std=c++11 -Wold-style-cast -Wzero-as-null-pointer-constant"};
    for (size_t c = 0; c < G_N_ELEMENTS(compilers); c++) {
        const char *out =
            shell_ok(textf("%s -Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wshadow "
                           "-Wcast-qual -Wundef "
                           "-Werror -I$SOURCE/runtime/include -I$SOURCE/runtime/include/hgc/compat "
                           "-include cudnn.h "
                           "$SOURCE/tests/headers/public.c -L" BUILD_DIR " -lhgc -o public;"
                           "LD_LIBRARY_PATH=" BUILD_DIR " ./public " SAMPLES "version1.hgc",
                           compilers[c]));
        cr_assert_str_eq(out, HGC_VERSION " " HGC_VERSION " CUDNN_STATUS_BAD_PARAM\n");
    }
}

Test(running, libhgc_is_small_and_needs_only_libc)
{
    shell_ok("strip -o small.so " BUILD_DIR "/libhgc.so");
    cr_assert_leq(g_ascii_strtoll(shell_ok("stat -c %s small.so"), NULL, 10), 64000);
    cr_assert_str_eq(shell_ok("objdump -p small.so | awk '/NEEDED|SONAME/ { print $2 }'"),
                     "libc.so.6\nlibhgc.so.1\n");
    /* It exports what its header declares, and the archive has no name outside its prefix. */
    cr_assert_str_eq(
        shell_ok("nm -D --defined-only small.so | awk '{ print $3 }' | sort"),
        shell_ok("grep ^HGC_API $SOURCE/runtime/include/hgc.h | grep -o 'hgc_[a-z_]*(' |"
                 "tr -d '(' | sort"));
    cr_assert_str_empty(shell_ok("nm -g --defined-only " BUILD_DIR "/libhgc.a |"
                                 "awk 'NF == 3 && $3 !~ /^hgc_/'"));
}
