#include "support/trial.h"

#include "codegen/toolchain/object.h"
#include "plan/planner.h"
#include "reference/evaluate.h"
#include "reference/inputs.h"
#include "support/runner.h"
#include "target/card.h"

#include <inttypes.h>

/* Evaluates a call that reports to `diag`, and fails the test with what it reported. */
#define SUCCEED(trial, call)                                                                       \
    do {                                                                                           \
        g_autoptr(GString) log = g_string_new(NULL);                                               \
        Diag *diag = &(Diag){.file = "graph", .log = log};                                         \
        bool succeeded = (call);                                                                   \
        cr_assert(succeeded, "for %s:\n%s%s", (trial)->setup.arch, log->str, (trial)->json);       \
    } while (0)

const char *textf(const char *format, ...)
{
    static Arena *texts;
    if (!texts)
        texts = arena_new();
    va_list args;
    va_start(args, format);
    const char *text = arena_vprintf(texts, format, args);
    va_end(args);
    return text;
}

bool testing_on_gpu(void)
{
    return g_strcmp0(g_getenv("HGC_TEST_DEVICE"), "gpu") == 0;
}

void needs_gpu(void)
{
    if (!testing_on_gpu())
        cr_skip_test("too large for the simulator; set HGC_TEST_DEVICE=gpu");
}

const char *shared_path(const char *relative)
{
    const char *path = textf("%s/../shared/%s", SOURCE_DIR, relative);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        cr_skip_test("../shared/%s is absent", relative);
    return path;
}

static CompileOptions options_of(const Trial *trial)
{
    CompileOptions options = {.plan = trial->setup.options,
                              .compute_units = trial->setup.compute_units};
    if (trial->setup.schedule) {
        options.plan.schedule = schedule_parse(trial->arena, trial->setup.schedule, NULL);
        cr_assert(options.plan.schedule, "\"%s\" is no schedule", trial->setup.schedule);
    }
    options.read.earlier_sdpa = trial->setup.earlier_sdpa;
    options.read.cudnn_sdpa = trial->setup.cudnn_sdpa;
    if (trial->setup.dims)
        options.read.dims = arena_own(trial->arena, (void *)g_strsplit(trial->setup.dims, " ", -1),
                                      (GDestroyNotify)g_strfreev);
    return options;
}

static Placement placement_of(const Trial *trial)
{
    Placement placement = {target_find(trial->setup.arch), true};
    cr_assert(placement.target, "there is no target %s", trial->setup.arch);
    if (testing_on_gpu())
        SUCCEED(trial, placement_choose(&placement, NULL, NULL, DEVICE_GPU, diag));
    return placement;
}

static bool plan_trial(Trial *trial, Diag *diag)
{
    CompileOptions options = options_of(trial);
    size_t size = strlen(trial->json);
    if (!(trial->graph = graph_read(trial->json, size, &options.read, diag)))
        return false;
    if (trial->setup.unplanned)
        return true;
    Graph *planned = pipeline_graph(trial->json, size, &options, diag);
    if (!planned)
        return false;
    arena_own(trial->arena, planned, (GDestroyNotify)graph_free);
    trial->plan =
        plan_graph(planned, target_card(placement_of(trial).target, options.compute_units),
                   &options.plan, diag);
    return trial->plan != NULL;
}

Trial *trial_start(const char *json, TrialSetup setup)
{
    Trial *trial = g_new0(Trial, 1);
    *trial = (Trial){.setup = setup, .json = textf("%s", json), .arena = arena_new()};
    trial->setup.arch = setup.arch ? setup.arch : "gfx942";
    SUCCEED(trial, plan_trial(trial, diag));
    trial->tensors = tensor_set_of_graph(trial->graph, NULL);
    return trial;
}

void trial_free(Trial *trial)
{
    if (trial) {
        runner_free(trial->runner);
        tensor_set_free(trial->tensors);
        plan_free((Plan *)trial->plan);
        arena_free(trial->arena);
        graph_free(trial->graph);
        g_free(trial);
    }
}

void trial_resize(Trial *trial, const char *values)
{
    int64_t symbols[MAX_SYMBOLS];
    memcpy(symbols, trial->tensors->symbols, sizeof symbols);
    g_auto(GStrv) words = g_strsplit_set(values, " =", -1);
    for (char **word = words; word[0] && word[1]; word += 2) {
        int s = 0;
        while (s < trial->graph->symbol_count && strcmp(trial->graph->symbols[s].name, *word) != 0)
            s++;
        cr_assert_lt(s, trial->graph->symbol_count, "there is no dimension %s", *word);
        symbols[s] = g_ascii_strtoll(word[1], NULL, 10);
    }
    tensor_set_free(trial->tensors);
    trial->tensors = tensor_set_of_graph(trial->graph, symbols);
}

HostTensor *trial_tensor(Trial *trial, const char *name)
{
    HostTensor *tensor = NULL;
    for (int i = 0; i < trial->tensors->count; i++)
        if (strcmp(trial->tensors->tensors[i]->name, name) == 0)
            tensor = trial->tensors->tensors[i];
    cr_assert(tensor, "there is no input or output %s", name);
    SUCCEED(trial, host_allocate(trial->tensors, tensor, diag));
    return tensor;
}

void trial_set(Trial *trial, const char *name, const double *values, size_t count)
{
    HostTensor *tensor = trial_tensor(trial, name);
    int64_t size = host_count(tensor), done = (int64_t)count, bytes = type_host_bytes(tensor->type);
    cr_assert_leq(done, size, "%s has only %" PRId64 " elements", name, size);
    for (int64_t i = 0; i < done; i++)
        host_set(tensor, i, values[i]);
    for (; done < size; done *= 2)
        memcpy((char *)tensor->data + done * bytes, tensor->data, MIN(done, size - done) * bytes);
}

static void fill_inputs(Trial *trial)
{
    SUCCEED(trial, inputs_generate(trial->graph, trial->tensors, trial->setup.seed,
                                   INPUTS_CONSISTENT, diag));
}

void trial_run(Trial *trial)
{
    fill_inputs(trial);
    Placement placement = placement_of(trial);
    if (!trial->runner)
        SUCCEED(trial, (trial->runner = runner_new(trial->json, options_of(trial), placement,
                                                   trial->setup.watch_lds, diag)) != NULL);
    SUCCEED(trial, executor_run(trial->runner->executor, trial->tensors, diag));
}

void trial_verify(Trial *trial)
{
    trial_run(trial);
    SUCCEED(trial,
            agrees_with_reference(trial->graph, trial->tensors, &trial->setup.options, diag));
}

const char *const amd_families[AMD_FAMILY_COUNT + 1] = {"gfx908",  "gfx90a",  "gfx942",  "gfx950",
                                                        "gfx1010", "gfx1030", "gfx1100", "gfx1201"};

void trial_verify_without_scratch(Trial *trial)
{
    trial_verify(trial);
    const Compiled *compiled = trial->runner->compiled;
    for (int c = 0; !testing_on_gpu() && c < compiled->plans[0]->code_count; c++) {
        Resources resources;
        cr_assert(object_resources(trial->arena, compiled->objects[0][c], &resources));
        cr_assert_eq(resources.scratch_bytes, 0, "%s spills on %s",
                     compiled->plans[0]->codes[c]->name, trial->setup.arch);
    }
}

int trial_launches(const Trial *trial, const char *name)
{
    int count = 0;
    for (int i = 0; i < trial->plan->launch_count; i++)
        count += strstr(trial->plan->launches[i]->code->name, name) != NULL;
    return count;
}

void trial_evaluate(Trial *trial)
{
    fill_inputs(trial);
    g_autoptr(GPtrArray) results = NULL;
    SUCCEED(trial, (results = evaluate_graph(trial->graph, trial->tensors, NULL, diag)) != NULL);
    for (int t = 0; t < trial->graph->tensor_count; t++) {
        const Array *result = results->pdata[t];
        if (!result)
            continue;
        HostTensor *tensor = tensor_set_find(trial->tensors, trial->graph->tensors[t]->uid);
        SUCCEED(trial, host_allocate(trial->tensors, tensor, diag));
        array_store(result, tensor);
    }
}

void trial_expect(Trial *trial, const char *name, double within, const double *values, size_t count)
{
    const HostTensor *tensor = trial_tensor(trial, name);
    int64_t size = host_count(tensor);
    cr_assert_eq(size % (int64_t)count, 0, "%s has %" PRId64 " elements, and %zu are expected",
                 name, size, count);
    for (int64_t i = 0, j = 0; i < size; i++, j = j + 1 < (int64_t)count ? j + 1 : 0) {
        double got = host_get(tensor, i), expected = values[j];
        if (got != expected && !(isnan(got) && isnan(expected)) &&
            !(fabs(got - expected) <= within))
            cr_assert_fail("for %s: element %" PRId64 " of %s is %.9g; expected %.9g\n%s",
                           trial->runner ? trial->setup.arch : "the reference", i, name, got,
                           expected, trial->json);
    }
}

int verify_graph(const char *json, const char *arch)
{
    g_autoptr(Trial) trial = trial_new(json, .arch = arch);
    trial_verify(trial);
    return trial->plan->launch_count;
}
