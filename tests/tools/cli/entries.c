/* Models of several entries, in the commands. */
#include "support/trial.h"
#include "support/weights.h"
#include "tensors/file.h"

static void start(void)
{
    enter_toy();
    g_unsetenv("HGC_HIP_LIBRARY");
}

TestSuite(several_entries, .init = start, .fini = leave_scratch);

#define BUILD_TOY COMPILE_TOY "--weights toy.safetensors -o toy.hgc"
#define NAMES " -o m.hgc; hgc inspect m.hgc | sed -n 's/: [0-9]* nodes.*//p'"

Test(several_entries, are_named_by_their_graphs_or_else_their_files)
{
    cr_assert_str_eq(shell_ok("cp decode.json step.json\n"
                              "hgc compile step.json prefill.json --arch gfx942" NAMES),
                     "decode\nprefill\n");
    cr_assert_str_eq(shell_ok("hgc compile step.json decode.json --arch gfx942" NAMES),
                     "step\ndecode\n");
    shell_fails(1, "two entries would be called \"decode\"",
                "hgc compile decode.json decode.json --arch gfx942 -o none");
    shell_fails(1, "bad.json:",
                "sed s/matmul/matmull/ decode.json > bad.json\n"
                "hgc compile prefill.json bad.json --arch gfx942 -o none");
}

Test(several_entries, an_option_need_serve_only_one)
{
    put_weights("more.safetensors", {"bias", {16}, .seed = 5});
    shell_ok(
        "sed -i 's/\"in_1\": 1,/\"in_1\": \"bias\",/; s/\"tensors\": \\[/&{\"name\": \"bias\", "
        "\"dims\": [16]},/' decode.json\n" BUILD_TOY
        " --weights more.safetensors --dim length=2:5 --depfile toy.d");
    assert_holds(shell_ok("head -n 1 toy.d"),
                 "toy.hgc: prefill.json decode.json toy.safetensors more.safetensors");
    const char *log = shell_ok("hgc verify toy.hgc --dim length=4");
    assert_holds(log, "entry prefill\nran gfx942 in the simulator, length=4\n");
    assert_holds(log, "entry decode\nran gfx942 in the simulator\n");
    assert_holds(log, "\"stored\"");
    shell_fails(1, "--dim names \"width\", but no size in any graph does",
                BUILD_TOY " --dim width=2");
    put_weights("other.safetensors", {"other", {16}, .seed = 5});
    shell_fails(1, "the key \"other\" is not used", BUILD_TOY " --weights other.safetensors");
}

Test(several_entries, must_agree_about_state)
{
    static const char *const rows[][2] = {
        {"s/96, 8/64, 8/", "share the state \"cache\", so they must give it the same dims"},
        {"s/96, 8\\]/&, \"data_type\": \"half\"/", "the same data type"},
        {"s/96, 8\\]/&, \"strides\": [768, 1, 96]/", "the same strides"},
        {"s/8\\], \"state\": true/8]/; s/, \"updates\": \"cache\"//",
         "\"cache\" is state in the entry \"prefill\", but a plain input in \"decode\""}};
    for (size_t r = 0; r < G_N_ELEMENTS(rows); r++)
        shell_fails(1, rows[r][1],
                    textf("sed '%s' decode.json > d.json\n"
                          "hgc compile prefill.json d.json --arch gfx942 -o none",
                          rows[r][0]));
}

static double output_at(const char *key, int64_t i)
{
    g_autoptr(TensorFile) file = tensor_file_open("out.safetensors", &(Diag){0});
    return host_get(tensor_file_find(file, -1, key), i);
}

Test(several_entries, run_starts_from_the_given_or_the_initial_state)
{
    put_weights("in.safetensors", {"tokens", {1}, 3, TYPE_I64}, {"positions", {1}, 0, TYPE_I64});
    put_weights("state.safetensors", {"start", {16}, .seed = 7});
    shell_ok(BUILD_TOY "; hgc run toy.hgc --entry decode -i in.safetensors -o out.safetensors");
    cr_assert_eq(output_at("later", 9), test_weight(21, 9) + 1);
    cr_assert_eq(output_at("stored", 2), test_weight(1, test_weight(3, 0) * 8 + 2));
    cr_assert_eq(output_at("stored", 8), 0);
    shell_ok("hgc run toy.hgc --entry decode -i in.safetensors -i state.safetensors -o "
             "out.safetensors");
    cr_assert_eq(output_at("later", 9), test_weight(7, 9) + 1);

    const char *const need_one[] = {"run toy.hgc -o none", "extract toy.hgc -o none",
                                    "inspect toy.hgc --html none", "bench toy.hgc",
                                    "verify toy.hgc -i in.safetensors"};
    for (size_t i = 0; i < G_N_ELEMENTS(need_one); i++)
        shell_fails(2, "choose one of \"prefill\", \"decode\" with --entry",
                    textf("hgc %s", need_one[i]));
    shell_fails(1, "has no entry \"step\"; it has \"prefill\", \"decode\"",
                "hgc inspect toy.hgc --entry step");
    assert_holds(
        shell_ok("HGC_HIP_LIBRARY=" BUILD_DIR "/standin.so hgc bench toy.hgc --entry decode"),
        "the median of 40 runs");
}

Test(several_entries, inspect_and_extract_show_state_and_requirements)
{
    const char *table = shell_ok(BUILD_TOY " --weights-file toy.hgw; hgc inspect toy.hgc");
    assert_holds(table, "length*length <= 49");
    assert_holds(table, " state ");
    put_file("check.py", "import json, jsonschema, os, sys\n"
                         "schema = json.load(open(os.environ['SOURCE'] + "
                         "'/schemas/plan.schema.json'))\n"
                         "for plan in json.load(sys.stdin):\n"
                         "    jsonschema.validate(plan, schema)\n"
                         "    print(plan['name'], len(plan.get('requirements', [])),\n"
                         "          *[t.get('data') for t in plan['tensors'] if t['role'] == "
                         "'state'])\n");
    cr_assert_str_eq(shell_ok("hgc inspect toy.hgc --json | /usr/bin/python3 check.py"),
                     "prefill 1 None weights/6.bin\ndecode 0 None weights/6.bin\n");
    cr_assert_str_eq(shell_ok("hgc extract toy.hgc --entry decode -o out\n"
                              "od -An -f -N4 out/weights/6.bin | tr -d ' '"),
                     textf("%d\n", test_weight(21, 0)));
    assert_holds(shell_ok("hgc inspect toy.hgc --source 0"), "// ==== decode, gfx942: ");
}

Test(several_entries, the_header_and_the_object_cover_them)
{
    put_file("main.c", "#include \"toy.h\"\n#include <stdio.h>\n"
                       "int main(void) {\n"
                       "    hgc_graph *model;\n"
                       "    if (toy_load(\"toy.hgw\", &model, NULL)) return 1;\n"
                       "    const hgc_graph *decode = hgc_entry_at(model, TOY_ENTRY_DECODE);\n"
                       "    printf(\"%s %s %s %d %d %zu %zu\", hgc_entry_name(decode),\n"
                       "           hgc_find_uid(decode, TOY_DECODE_UID_NEXT)->name,\n"
                       "           hgc_state_tensor_at(model, TOY_STATE_INDEX_START)->name,\n"
                       "           TOY_PREFILL_SYMBOL_LENGTH, TOY_PREFILL_TENSOR_COUNT,\n"
                       "           TOY_STATE_BYTES_CACHE, TOY_WEIGHTS_BYTES);\n"
                       "}\n");
    cr_assert_str_eq(
        shell_ok(COMPILE_TOY
                 "--weights toy.safetensors --weights-file toy.hgw -o toy.o --header "
                 "toy.h\n"
                 "cc -Wall -Wextra -Werror -I\"$SOURCE/runtime/include\" main.c toy.o " BUILD_DIR
                 "/libhgc.a -ldl\n"
                 "HGC_HIP_LIBRARY=" BUILD_DIR "/libhgc-sim.so ./a.out"),
        "decode next start 0 3 3072 1280");
}
