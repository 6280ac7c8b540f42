/* Weights from several files and shards, in a file beside the model, and replaced. */
#include "support/trial.h"
#include "support/weights.h"

#include <signal.h>

#define COMPILE "hgc compile --arch gfx942 -Werror "
#define LAUNCH "HGC_HIP_LIBRARY=" BUILD_DIR "/standin.so " BUILD_DIR "/launch "
#define RUN "hgc run --device sim -i x.safetensors "

/* y = x * (w + `own`) * scale, where the sum is folded. */
static const char *graph_with(const char *own)
{
    /* clang-format off */
    return textf(JSON({"io_data_type": "float",
        "tensors": [{"name": "x", "dims": [2, 8]}, {"name": "table", "dims": [2, 4]}, {"name": "y"},
                    {"name": "w", "dims": [8, 4]}, {"name": "%s", "dims": [8, 4]},
                    {"name": "scale", "dims": [1], "is_runtime_pass_by_value": true}],
        "nodes": [{"type": "add", "in_0": "w", "in_1": "%s", "out_0": "sum"},
                  {"type": "matmul", "a": "x", "b": "sum", "c": "product"},
                  {"type": "add", "in_0": "product", "in_1": "table", "out_0": "shifted"},
                  {"type": "mul", "in_0": "shifted", "in_1": "scale", "out_0": "y"}]}), own, own);
    /* clang-format on */
}

static void put_common(const char *path, int seed, int scale_seed)
{
    put_weights(path, {"w", {8, 4}, .seed = seed}, {"table", {2, 4}, .seed = seed + 1},
                {"scale", {1}, .seed = scale_seed});
}

static void start(void)
{
    enter_scratch();
    put_file("a.json", graph_with("a"));
    put_file("b.json", graph_with("b"));
    put_common("common.safetensors", 1, 1);
    put_common("new.safetensors", 5, 1);
    put_weights("a.safetensors", {"a", {8, 4}, .seed = 3});
    put_weights("b.safetensors", {"b", {8, 4}, .seed = 4});
    put_weights("x.safetensors", {"x", {2, 8}, .seed = 9});
    cr_assert(test_weight(1, 0) != 0 && test_weight(1, 0) != test_weight(2, 0));
}

TestSuite(weights_files, .init = start, .fini = leave_scratch);

#define A "a.json --weights a.safetensors --weights "
#define B "b.json --weights b.safetensors --weights "
#define SHARING "common.safetensors --weights-file shared.hgw -o "

Test(weights_files, shards_give_what_separate_files_give)
{
    shell_ok("mkdir -p hub/sub; cp a.safetensors hub/sub; ln -s ../common.safetensors hub/1");
    put_file("hub/model.index.JSON",
             "\xef\xbb\xbf{\"metadata\": {}, \"weight_map\": {\r\n"
             "\"w\": \"1\", \"a\": \"sub/a.safetensors\", \"table\": \"1\"}}");
    shell_ok(COMPILE A "common.safetensors -o files.hgc\n" COMPILE
                       "a.json --weights hub/model.index.JSON -o shards.hgc --depfile d\n"
                       "cmp files.hgc shards.hgc\n" COMPILE A
                       "common.safetensors -o - | cmp - files.hgc\n"
                       "hgc verify shards.hgc --weights hub/model.index.JSON --device sim");
    shell_ok("tail -c +4 hub/model.index.JSON | iconv -t UTF-16 > hub/wide.json\n" COMPILE
             "a.json --weights hub/wide.json -o - | cmp - files.hgc");
    assert_holds(shell_ok("cat d"), "hub/model.index.JSON hub/1 hub/sub/a.safetensors");

    static const char *const rows[][2] = {
        {"{\"weight_map\": {\"w\": \"../common.safetensors\"}}", "a file in the index's folder"},
        {"{\"weight_map\": {\"w\": \"/dev/null\"}}", "a file in the index's folder"},
        {"{\"weight_map\": {\"w\": 1}}", "a file in the index's folder"},
        {"{\"weight_map\": {\"a\": \"1\"}}", "hub/1: it lacks \"a\", which hub/i.json says"},
        {"{\"weight_map\": {\"a\": \"2\"}}", "cannot read hub/2"},
        {"{\"weight_map\": ", "need the index of a sharded model"},
        {"", "need the index of a sharded model"}};
    for (size_t r = 0; r < G_N_ELEMENTS(rows); r++) {
        put_file("hub/i.json", rows[r][0]);
        shell_fails(1, rows[r][1], COMPILE "a.json --weights hub/i.json -o none");
    }
    shell_fails(1, "already has values from another file",
                COMPILE A "common.safetensors --weights new.safetensors -o none");
}

Test(weights_files, models_that_are_compiled_at_once_share_one)
{
    shell_ok(COMPILE A SHARING "a.hgc & " COMPILE B SHARING "b.hgc; wait $!\n" COMPILE B
                               "common.safetensors -o whole.hgc\n" RUN "whole.hgc -o whole.npy\n"
                               "mkdir moved; mv a.hgc b.hgc shared.hgw moved\n" LAUNCH
                               "moved/a.hgc\n" RUN "moved/b.hgc -o y.npy; cmp whole.npy y.npy");
    /* The table and the scalar once, and each model's folded sum. */
    cr_assert_str_eq(shell_ok("od -An -tu4 -j20 -N4 moved/shared.hgw | tr -d ' '"), "4\n");
    shell_fails(1, "cannot find the weights file shared.hgw; put it there",
                "mv moved/b.hgc .; " RUN "b.hgc -o none");
    shell_ok(RUN "b.hgc --weights-file moved/shared.hgw -o y.npy; hgc inspect b.hgc");
    assert_holds(shell(COMPILE A SHARING "moved/a.hgc").err, "is not beside the model");
}

Test(weights_files, a_model_refuses_values_that_another_build_put_there)
{
    shell_ok(COMPILE A SHARING "a.hgc; " COMPILE B SHARING "b.hgc; cp a.hgc stale.hgc");
    Ran again = shell(COMPILE A "new.safetensors --weights-file shared.hgw -o a.hgc");
    cr_assert_eq(again.status, 0);
    assert_holds(again.err, "shared.hgw is written afresh, as it has other values for");
    shell_ok(LAUNCH "a.hgc");
    shell_fails(1, "another model's build has changed the values", LAUNCH "stale.hgc");
    shell_fails(1, "another model's build has changed the values", RUN "stale.hgc -o none");
    shell_fails(1, "shared.hgw: it lacks \"sum\"", LAUNCH "b.hgc");
}

Test(weights_files, overwrites_nothing_else)
{
    shell_fails(2, "b.safetensors is not a weights file of hgc, and would be overwritten",
                COMPILE A "common.safetensors --weights-file b.safetensors -o none");
    shell_fails(2, "a.safetensors is an input",
                COMPILE A "common.safetensors --weights-file a.safetensors -o none");
    shell_fails(2, "b.json is not a weights file",
                COMPILE A "common.safetensors -o a.hgc\n"
                          "hgc weights a.hgc --weights a.safetensors --weights new.safetensors -o "
                          "b.json");
    shell_ok("test ! -e none; : > shared.hgw; " COMPILE A SHARING "a.hgc; cp shared.hgw good.hgw");
    const char *const damages[] = {"truncate -s 100 shared.hgw",
                                   "head -c -1 good.hgw > shared.hgw; printf 7 >> shared.hgw"};
    for (size_t d = 0; d < G_N_ELEMENTS(damages); d++) {
        shell_fails(1, d ? "damaged" : "truncated", textf("%s; " LAUNCH "a.hgc", damages[d]));
        assert_holds(shell_ok(COMPILE A SHARING "a.hgc 2>&1; cmp shared.hgw good.hgw"),
                     "as it is damaged");
    }
}

#define REPLACE "hgc weights --weights a.safetensors --weights "

Test(weights_files, new_weights_give_what_a_rebuild_gives)
{
    shell_ok(COMPILE A SHARING
             "a.hgc; " COMPILE B SHARING "b.hgc\n" COMPILE A "new.safetensors -o rebuilt.hgc\n" RUN
             "rebuilt.hgc -o rebuilt.npy; " RUN "a.hgc -o old.npy\n"
             "if cmp -s old.npy rebuilt.npy; then false; fi\n"
             "HGC_CLANG=absent " REPLACE
             "new.safetensors --weights b.safetensors a.hgc b.hgc -o shared.hgw\n" RUN
             "a.hgc -o y.npy; cmp y.npy rebuilt.npy; " LAUNCH "b.hgc");
    shell_fails(1, "built with --strip",
                COMPILE A "common.safetensors --strip --weights-file s.hgw -o s.hgc\n"
                          "cp shared.hgw s.hgw; " LAUNCH "s.hgc\n" REPLACE
                          "new.safetensors s.hgc -o none");
}

Test(weights_files, refuses_weights_that_need_a_rebuild)
{
    put_common("scaled.safetensors", 1, 2);
    shell_ok(COMPILE A "common.safetensors -o a.hgc; " COMPILE A
                       "scaled.safetensors --weights-file scaled.hgw -o scaled.hgc");
    shell_fails(1, "the value of \"scale\" is built into it",
                REPLACE "scaled.safetensors a.hgc -o none");
    shell_fails(1, "it lacks \"scale\"", RUN "a.hgc --weights-file scaled.hgw -o none");
    shell_fails(1, "\"a\" (uid 4) is among its weights, but --weights has no key",
                "hgc weights a.hgc --weights new.safetensors -o none");
    shell_fails(1, "\"x\" (uid 0) is bound at launch",
                REPLACE "new.safetensors --weights x.safetensors a.hgc -o none");
    shell_fails(1, "has no weights",
                COMPILE "a.json -o plain.hgc; " REPLACE "new.safetensors plain.hgc -o none");

    put_toy_weights("toy.safetensors", 1);
    put_weights("zeros.safetensors", {"cache", {96, 8}, .seed = 0});
    put_weights("cache.safetensors", {"cache", {96, 8}, .seed = 1});
    shell_fails(
        1, "the value of \"cache\" is built into it",
        COMPILE
        "\"$SOURCE/tests/samples/entries/decode.json\" -o toy.hgc --weights "
        "toy.safetensors --weights zeros.safetensors\n"
        "hgc weights toy.hgc --weights toy.safetensors -o toy.hgw\n"
        "hgc weights toy.hgc --weights toy.safetensors --weights cache.safetensors -o none");
    shell_ok("test -e toy.hgw && test ! -e none");
}

Test(weights_files, stores_a_tied_table_once)
{
    /* clang-format off */
    put_file("g.json", JSON({"io_data_type": "float",
        "tensors": [{"name": "i", "dims": [2], "data_type": "int32"}, {"name": "y"},
                    {"name": "table", "dims": [64, 8]}],
        "nodes": [{"type": "gather", "x": "table", "indices": "i", "axis": 0, "y": "rows"},
                  {"type": "transpose", "x": "table", "permutation": [1, 0], "y": "head"},
                  {"type": "matmul", "a": "rows", "b": "head", "c": "y"}]}));
    /* clang-format on */
    put_weights("t.safetensors", {"table", {64, 8}, .seed = 1});
    assert_holds(shell_ok(COMPILE "g.json --weights t.safetensors -o m.hgc --header m.h; cat m.h\n"
                                  "hgc verify m.hgc --device sim"),
                 "M_WEIGHTS_BYTES ((size_t)2048)");
}

Test(weights_files, an_interruption_stops_a_long_write_and_leaves_nothing)
{
    /* The file is all one hole, so it takes no time to make. */
    put_file("header", "{\"w\":{\"dtype\":\"F32\",\"shape\":[65536,65536],"
                       "\"data_offsets\":[0,17179869184]}}");
    put_file("g.json",
             "{\"io_data_type\": \"float\", \"tensors\": [{\"name\": \"y\"},"
             "{\"name\": \"i\", \"dims\": [1], \"data_type\": \"int32\"},"
             "{\"name\": \"w\", \"dims\": [65536, 65536]}], \"nodes\": [{\"type\": "
             "\"gather\", \"x\": \"w\", \"indices\": \"i\", \"axis\": 0, \"y\": \"y\"}]}");
    shell_ok("(printf '\\0\\1\\0\\0\\0\\0\\0\\0%-256s' \"$(cat header)\") > w.safetensors\n"
             "truncate -s +16G w.safetensors; mkdir out; echo old > out/m.hgc");
    Ran ran =
        shell(COMPILE "g.json --weights w.safetensors -o out/m.hgc &\n"
                      "while [ $(ls -A out | wc -l) = 1 ] && kill -0 $!; do sleep 0.01; done\n"
                      "kill $!; wait $!");
    cr_assert(ran.status == 128 + SIGTERM && ran.seconds < 5, "%d after %.1f s: %s", ran.status,
              ran.seconds, ran.err);
    cr_assert_str_eq(shell_ok("ls -A out; cat out/m.hgc"), "m.hgc\nold\n");
    shell_fails(1, "a program can link at most 1920; add --weights-file",
                COMPILE "g.json --weights w.safetensors -o m.o");
}

/* Each sample joins the products of x with the initializers "q" and "k". second.onnx has other
 * values than first.onnx, and other.onnx also scales one product. */
Test(weights_files, onnx_models_bring_their_own)
{
    shell_ok("cp \"$SOURCE\"/tests/samples/weighted/*.onnx .; cp first.onnx again.onnx\n" COMPILE
             "first.onnx second.onnx again.onnx -o all.hgc --header all.h\n"
             "hgc verify all.hgc --device sim --weights second.onnx --weights again.onnx "
             "--weights first.onnx");
    assert_holds(shell_ok("cat all.h"), "ALL_WEIGHTS_BYTES ((size_t)512)");
    shell_fails(1, "or its ONNX model as --weights", "hgc verify all.hgc --device sim");
    shell_fails(1, "2 of the ONNX models have the graph of the entry \"again\"",
                "hgc weights all.hgc --weights first.onnx --weights second.onnx -o none");
    shell_ok(COMPILE "first.onnx -o first.hgc; " COMPILE "second.onnx -o second.hgc\n"
                     "hgc weights first.hgc --weights second.onnx -o second.hgw\n" RUN
                     "second.hgc -o rebuilt.npy; " RUN
                     "first.hgc --weights-file second.hgw -o y.npy; cmp y.npy rebuilt.npy");
    shell_fails(1, "no ONNX model that is given has its graph",
                "hgc weights first.hgc --weights other.onnx -o none");
}
