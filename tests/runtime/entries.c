/* Entries, state and prepared launches, through libhgc on libhgc-sim.so. */
#include "hgc.h"
#include "support/loader.h"
#include "support/probe.h"
#include "support/trial.h"
#include "support/weights.h"

#include <string.h>

TestSuite(entries, .init = enter_toy, .fini = leave_scratch);

#define SAMPLES "\"$SOURCE\"/tests/samples/"
#define GENERATE BUILD_DIR "/generate "
#define OK(call) cr_assert_eq(call, HGC_OK, "%s", why.message)
#define FAILS(call, status, text)                                                                  \
    do {                                                                                           \
        cr_assert_eq(call, status, "%s", why.message);                                             \
        assert_holds(why.message, text);                                                           \
    } while (0)

static hgc_error why;
static const int64_t prompt[] = {3, 1, 4};

/* A launch of the toy model's decode. Host memory serves as the simulator's. */
typedef struct {
    _Alignas(256) int64_t token;
    _Alignas(256) int64_t position;
    _Alignas(256) int64_t next;
    const hgc_graph *entry;
    hgc_binding bindings[3];
    hgc_launch_args args;
} Step;

static void step_start(Step *step, const hgc_graph *model)
{
    const hgc_graph *entry = hgc_find_entry(model, "decode");
    *step = (Step){.token = 3,
                   .next = -1,
                   .entry = entry,
                   .bindings = {{hgc_find_tensor(entry, "tokens")->uid, &step->token},
                                {hgc_find_tensor(entry, "positions")->uid, &step->position},
                                {hgc_find_tensor(entry, "next")->uid, &step->next}},
                   .args = {sizeof step->args, step->bindings, 3,
                            .workspace_bytes = hgc_workspace_size(entry)}};
    OK(hgc_device_alloc(entry, step->args.workspace_bytes, &step->args.workspace, &why));
    OK(hgc_state_create(entry, &step->args.state, &why));
}

static const char *step_result(const Step *step)
{
    OK(hgc_check_faults(step->entry, step->args.stream, &why));
    return textf("%d\n", (int)step->next);
}

static hgc_graph *load_toy(const char *options)
{
    shell_ok(textf(COMPILE_TOY "--weights toy.safetensors -o toy.hgc %s", options));
    hgc_graph *model;
    OK(hgc_load_file("toy.hgc", &model, &why));
    return model;
}

Test(entries, a_c_program_decodes_with_state_on_two_threads)
{
    shell_ok(COMPILE_TOY "--weights toy.safetensors -o toy.hgc");
    Ran ran = shell(GENERATE "toy.hgc 64 --threads 2 3 1 4");
    cr_assert_str_eq(ran.out, toy_tokens(1, prompt, 3, 64), "%s%s", ran.out, ran.err);
    cr_assert_str_eq(ran.err, "2 threads give the same tokens as one\n");
    shell_fails(1, "requires length*length <= 49, but has length=8",
                GENERATE "toy.hgc 1 1 2 3 4 5 6 7 8");
    shell_fails(1, "out of range in tensor \"tokens\" (uid 0) of entry \"prefill\"",
                GENERATE "toy.hgc 2 16");
    shell_fails(1, "\"positions\" (uid 1) of entry \"decode\"", GENERATE "toy.hgc 97 3 1 4");
}

Test(entries, keeps_the_sample_with_entries_and_a_weights_file_working)
{
    cr_assert_str_eq(shell_ok(GENERATE SAMPLES "entries/version2.hgc 8 3 1 4"),
                     toy_tokens(1, prompt, 3, 8));
    assert_holds(shell_ok("hgc inspect " SAMPLES "entries/version2.hgc"),
                 "of weights in version2.hgw");
}

Test(entries, lists_entries_and_state)
{
    hgc_graph *model = load_toy("");
    const hgc_graph *decode = hgc_entry_at(model, 1);
    cr_assert(hgc_entry_count(decode) == 2 && hgc_entry_at(decode, 0) == model);
    cr_assert(!hgc_entry_at(model, 2) && !hgc_find_entry(model, "x") && !hgc_find_entry(model, 0));
    cr_assert_str_eq(hgc_entry_name(model), "prefill");
    cr_assert(hgc_symbol_count(model) == 1 && hgc_symbol_count(decode) == 0);
    cr_assert(hgc_tensor_count(decode) == 3 && !hgc_find_tensor(decode, "cache") &&
              !hgc_find_tensor(decode, "stored"));
    const hgc_tensor *cache = hgc_state_tensor_at(decode, 0);
    cr_assert(hgc_state_tensor_count(model) == 2 && !hgc_state_tensor_at(model, 2));
    cr_assert(cache->role == HGC_STATE && cache->bytes == 96 * 8 * 4 && cache->dims[1] == 96);

    /* The entries share the table, the head and the one initial value that is not zeros. */
    size_t bytes;
    OK(hgc_weights_size(&(hgc_load_args){sizeof(hgc_load_args), .path = "toy.hgc"}, &bytes, &why));
    cr_assert_eq(bytes, 256 + 512 + 512);
    hgc_unload(model);
}

Test(entries, state_lasts_until_it_is_reset)
{
    hgc_graph *model = load_toy("");
    Step step;
    step_start(&step, model);
    const float *cache = hgc_state_memory(step.args.state, 0);
    const float *start = hgc_state_memory(step.args.state, 1);
    for (int round = 0; round < 2; round++) {
        cr_assert(cache[0] == 0 && cache[96 * 8 - 1] == 0 && start[5] == (float)test_weight(21, 5));
        OK(hgc_launch(step.entry, &step.args, &why));
        cr_assert_str_eq(step_result(&step), toy_tokens(1, prompt, 1, 1));
        cr_assert_eq(start[5], (float)test_weight(21, 5) + 1);
        cr_assert_eq(cache[1], (float)test_weight(1, 3 * 8 + 1));
        OK(hgc_state_reset(step.args.state, NULL, &why));
        OK(hgc_check_faults(model, NULL, &why));
    }
}

Test(entries, refuses_missing_foreign_and_overlapped_state)
{
    hgc_graph *model = load_toy(""), *other;
    Step step;
    step_start(&step, model);
    hgc_launch_args args = step.args;
    args.state = NULL;
    FAILS(hgc_launch(step.entry, &args, &why), HGC_BAD_STATE, "keeps \"cache\" in state");
    OK(hgc_load_file("toy.hgc", &other, &why));
    OK(hgc_state_create(other, &args.state, &why));
    hgc_prepared *prepared = (hgc_prepared *)&why;
    FAILS(hgc_prepare(step.entry, &args, &prepared, &why), HGC_BAD_STATE, "another loaded model");
    cr_assert_null(prepared);

    args = step.args;
    args.workspace = hgc_state_memory(args.state, 0);
    FAILS(hgc_launch(step.entry, &args, &why), HGC_BAD_WORKSPACE, "state \"cache\"");
    step.bindings[0].data = (char *)hgc_state_memory(args.state, 0) + 256;
    FAILS(hgc_launch(step.entry, &step.args, &why), HGC_BAD_BINDING, "overlaps state \"cache\"");
}

Test(entries, a_prepared_launch_runs_only_when_replayed_and_awaited)
{
    hgc_graph *model = load_toy("");
    Step step;
    step_start(&step, model);
    OK(hgc_stream_create(model, &step.args.stream, &why));
    hgc_prepared *prepared;
    OK(hgc_prepare(step.entry, &step.args, &prepared, &why));
    cr_assert_str_eq(step_result(&step), "-1\n");
    OK(hgc_replay(prepared, &why));
    cr_assert_eq(step.next, -1);
    cr_assert_str_eq(step_result(&step), toy_tokens(1, prompt, 1, 1));

    /* A fault is recorded under the caller's stream, and any entry reports it. */
    step.token = 99;
    OK(hgc_replay(prepared, &why));
    OK(hgc_check_faults(model, NULL, &why));
    FAILS(hgc_check_faults(model, step.args.stream, &why), HGC_BAD_INDEX, "\"tokens\"");
    OK(hgc_replay(prepared, &why));
    hgc_stream_free(model, step.args.stream);
    OK(hgc_check_faults(model, NULL, &why));
    hgc_prepared_free(prepared);
}

Test(entries, weights_go_into_the_callers_memory_and_can_be_replaced)
{
    put_toy_weights("new.safetensors", 2);
    shell_ok(COMPILE_TOY "--weights toy.safetensors -o toy.hgc\n"
                         "hgc weights toy.hgc --weights new.safetensors -o new.hgw\n"
                         "head -c -1 new.hgw > damaged.hgw; printf '\\001' >> damaged.hgw");
    static _Alignas(256) char memory[2048];
    hgc_load_args load = {sizeof load, "toy.hgc", .weights_memory = memory, .weights_bytes = 1279};
    hgc_graph *model;
    FAILS(hgc_load(&load, &model, &why), HGC_BAD_WEIGHTS, "has 1279 bytes, and needs 1280");
    load.weights_bytes++;
    load.weights_memory = memory + 16;
    FAILS(hgc_load(&load, &model, &why), HGC_BAD_WEIGHTS, "not aligned");
    load.weights_memory = memory;
    OK(hgc_load(&load, &model, &why));
    cr_assert_eq(((float *)(void *)memory)[5], (float)test_weight(21, 5));

    Step step;
    step_start(&step, model);
    hgc_prepared *prepared;
    OK(hgc_prepare(step.entry, &step.args, &prepared, &why));
    FAILS(hgc_replace_weights(model, "damaged.hgw", &why), HGC_BAD_FILE, "is damaged");
    FAILS(hgc_replace_weights(model, "new.safetensors", &why), HGC_BAD_FILE, "`hgc weights` makes");
    cr_assert_str_neq(toy_tokens(1, prompt, 1, 1), toy_tokens(2, prompt, 1, 1));
    for (int seed = 1; seed <= 2; seed++) {
        OK(hgc_state_reset(step.args.state, NULL, &why));
        OK(hgc_replay(prepared, &why));
        cr_assert_str_eq(step_result(&step), toy_tokens(seed, prompt, 1, 1));
        OK(hgc_replace_weights(model, "new.hgw", &why));
    }
    step.bindings[2].data = memory + 512;
    FAILS(hgc_launch(step.entry, &step.args, &why), HGC_BAD_BINDING, "the weights' memory");
}

Test(entries, a_model_in_memory_needs_the_path_of_its_weights)
{
    hgc_unload(load_toy("--weights-file toy.hgw"));
    g_autofree char *data = NULL;
    hgc_load_args load = {.struct_size = sizeof load};
    hgc_graph *model;
    FAILS(hgc_load(&load, &model, &why), HGC_BAD_ARGUMENT, "either `path` or `data`");
    cr_assert(g_file_get_contents("toy.hgc", &data, &load.size, NULL));
    load.data = data;
    FAILS(hgc_load(&load, &model, &why), HGC_BAD_WEIGHTS, "are in toy.hgw; give hgc_load");
    load.weights_path = "toy.hgw";
    OK(hgc_load(&load, &model, &why));
    hgc_unload(model);
    shell_ok("rm toy.hgw");
    FAILS(hgc_load_file("./toy.hgc", &model, &why), HGC_IO_ERROR, "./toy.hgw: No such file");
}

Test(entries, an_empty_tensor_may_be_null_and_sizes_are_bounds)
{
    /* clang-format off */
    put_file("g.json", JSON({"io_data_type": "float", "symbols": {"past": {"min": 0, "max": 6}},
        "tensors": [{"name": "old", "dims": ["past"]}, {"name": "new", "dims": ["8 - past"]},
                    {"name": "y"}],
        "nodes": [{"type": "concatenate", "inputs": ["old", "new"], "axis": 0, "y": "y"}]}));
    /* clang-format on */
    shell_ok("hgc compile g.json --arch gfx942 -o m.hgc");
    hgc_graph *graph;
    OK(hgc_load_file("m.hgc", &graph, &why));
    cr_assert(hgc_tensor_at(graph, 1)->dims[0] == 8 && hgc_tensor_at(graph, 1)->bytes == 32);
    _Alignas(256) float x[8] = {1, 2, 3, 4, 5, 6, 7, 8}, y[8] = {0};
    int64_t past = 0;
    hgc_binding bindings[] = {{0, NULL}, {1, x}, {2, y}};
    hgc_launch_args args = {sizeof args, bindings, 3, .symbols = &past, .symbol_count = 1};
    OK(hgc_launch(graph, &args, &why));
    OK(hgc_check_faults(graph, NULL, &why));
    cr_assert_arr_eq(x, y, sizeof y);
    bindings[0].data = y + 1;
    OK(hgc_launch(graph, &args, &why));
    OK(hgc_check_faults(graph, NULL, &why));
    past = 1;
    bindings[0].data = NULL;
    FAILS(hgc_launch(graph, &args, &why), HGC_BAD_BINDING, "is bound to NULL");

    cr_assert_str_eq(shell_ok("unset HGC_HIP_LIBRARY\n"
                              "hgc verify m.hgc --dim past=0 --save-inputs in.safetensors > log\n"
                              "hgc run m.hgc -i in.safetensors -o y.npy 2>&1 | tail -n 1"),
                     "ran gfx942 in the simulator, past=0\n");
}

Test(entries, a_library_without_the_newer_functions_still_launches)
{
    shell_ok(COMPILE_TOY
             "--weights toy.safetensors -o toy.hgc\n"
             "sed 's/hipGraphLaunch/hipGraphLauncH/g' " BUILD_DIR "/standin.so > no-graphs.so\n"
             "sed 's/hipMemsetD8Async/hipMemsetD8AsynC/g' no-graphs.so > old.so\n"
             "HGC_HIP_LIBRARY=./old.so " BUILD_DIR "/launch " SAMPLES "models/version1.hgc");
    shell_fails(1, "too old: it has no hipMemsetD8Async",
                "HGC_HIP_LIBRARY=./old.so " GENERATE "toy.hgc 2 1");
    shell_fails(1, "too old: it has no hipGraphLaunch",
                "HGC_HIP_LIBRARY=./no-graphs.so " GENERATE "toy.hgc 2 1");
}

Test(entries, leaves_nothing_on_the_device)
{
    shell_ok(COMPILE_TOY "--weights toy.safetensors -o toy.hgc");
    Standin *standin = use_standin(NULL);
    hgc_graph *model = NULL;
    for (int step = 1; !model; step++) {
        standin->fail_after = step;
        if (hgc_load_file("toy.hgc", &model, &why))
            cr_assert(!standin->modules && !standin->allocations, "step %d", step);
    }
    standin->fail_after = 0;
    hgc_state *state;
    OK(hgc_state_create(model, &state, &why));
    hgc_state_free(state);
    hgc_unload(model);
    cr_assert(!standin->modules && !standin->allocations);

    use_standin("sm_90");
    assert_holds(shell_ok(BUILD_DIR "/launch_cost " SAMPLES "models/version1-stripped.hgc"),
                 "hgc_replay");
}
