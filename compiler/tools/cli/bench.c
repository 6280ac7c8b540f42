#include "reference/inputs.h"
#include "tensors/file.h"
#include "tools/cli/feed.h"
#include "tools/cli/session.h"

#include <cJSON.h>
#include <math.h>

typedef struct {
    char **inputs, **dims, *output;
    long long seed;
    int runs;
    int json, kernels;
} Request;

static void request_clear(Request *request)
{
    g_strfreev(request->inputs);
    g_strfreev(request->dims);
    g_free(request->output);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

typedef struct {
    const Plan *plan;
    const Executor *executor;
    const TensorSet *set;
    Timing whole;
    Timing *launches; /* with --kernels; `runs` is 0 for one that these dimensions skip */
} Results;

static void add_time(cJSON *object, const char *key, double microseconds)
{
    cJSON_AddNumberToObject(object, key, round(microseconds * 1000) / 1000);
}

static void print_json(Invocation *call, const Results *results)
{
    const Plan *plan = results->plan;
    cJSON *root = arena_own(call->arena, cJSON_CreateObject(), (GDestroyNotify)cJSON_Delete);
    cJSON_AddStringToObject(root, "arch", plan->target->arch);
    cJSON_AddStringToObject(root, "device", executor_device(results->executor));
    cJSON *dims = cJSON_AddObjectToObject(root, "dims");
    for (int s = 0; s < plan->graph->symbol_count; s++)
        cJSON_AddNumberToObject(dims, plan->graph->symbols[s].name,
                                (double)results->set->symbols[s]);
    cJSON_AddNumberToObject(root, "runs", results->whole.runs);
    add_time(root, "median_us", results->whole.median_us);
    add_time(root, "min_us", results->whole.min_us);
    add_time(root, "max_us", results->whole.max_us);
    cJSON *kernels = results->launches ? cJSON_AddArrayToObject(root, "kernels") : NULL;
    for (int l = 0; kernels && l < plan->launch_count; l++) {
        if (!results->launches[l].runs)
            continue;
        cJSON *kernel = cJSON_CreateObject();
        cJSON_AddItemToArray(kernels, kernel);
        cJSON_AddStringToObject(kernel, "name", plan->launches[l]->code->name);
        cJSON_AddNumberToObject(kernel, "launch", l);
        add_time(kernel, "median_us", results->launches[l].median_us);
    }
    GString *out = arena_text(call->arena);
    g_string_printf(out, "%s\n", (char *)arena_own(call->arena, cJSON_Print(root), cJSON_free));
    command_print(call, out);
}

static void print_text(Invocation *call, const Results *results)
{
    const Plan *plan = results->plan;
    const Timing *whole = &results->whole;
    GString *out = arena_text(call->arena);
    g_string_printf(out, "ran %s\n%.2f us, the median of %d runs (%.2f to %.2f)\n",
                    session_describe(call, results->executor, plan->graph, results->set),
                    whole->median_us, whole->runs, whole->min_us, whole->max_us);
    if (results->launches)
        g_string_append(out, "each kernel alone, from a cold cache:\n");
    for (int l = 0; results->launches && l < plan->launch_count; l++) {
        const Launch *launch = plan->launches[l];
        if (results->launches[l].runs)
            g_string_append_printf(out, "%10.2f us  %s  %s\n", results->launches[l].median_us,
                                   launch->code->name, launch->schedule ? launch->schedule : "");
    }
    command_print(call, out);
}

static bool time_launches(Invocation *call, Executor *executor, int runs, Results *results)
{
    int count = results->plan->launch_count;
    results->launches = ARENA_NEW(call->arena, Timing, count);
    bool *marked = ARENA_NEW(call->arena, bool, count);
    for (int l = 0; l < count; l++) {
        marked[l] = true;
        if (!executor_time(executor, (TimeOptions){runs, marked}, &results->launches[l],
                           call->diag))
            return false;
        marked[l] = false;
    }
    return true;
}

static void bench(Invocation *call, const Request *request)
{
    Diag *diag = call->diag;
    const Model *model = command_entry(call, command_model(call));
    Placement placement;
    if (!model || !session_place(call, model, DEVICE_GPU, &placement))
        return;
    TensorSet *set =
        feed_tensors(call, model->graph, (const char *const *)request->dims, request->inputs);
    if (!set || (request->output && !session_check_not_input(call, request->output)) ||
        !feed_state(model->graph, set, diag) ||
        !inputs_generate(model->graph, set, (uint64_t)request->seed, INPUTS_QUICK, diag))
        return;
    Executor *executor = session_open(call, model, placement, false);
    Results results = {model_target(model, placement.target->arch, diag)->plan, executor,
                       .set = set};
    if (!executor || !executor_run(executor, set, diag) ||
        !executor_time(executor, (TimeOptions){.runs = request->runs}, &results.whole, diag) ||
        (request->kernels && !time_launches(call, executor, request->runs, &results)) ||
        (request->output && !tensor_set_write(set, true, request->output, diag)))
        return;
    if (request->json)
        print_json(call, &results);
    else
        print_text(call, &results);
}

void bench_command(Invocation *call)
{
    g_auto(Request) request = {.runs = DEFAULT_RUNS};
    const struct poptOption options[] = {
        {"json", 0, POPT_ARG_NONE, &request.json, 0, "Print JSON", NULL},
        {"kernels", 0, POPT_ARG_NONE, &request.kernels, 0, "Also time each kernel alone", NULL},
        {"runs", 0, POPT_ARG_INT, &request.runs, 0, "Take the median of N (default 40)", "N"},
        {"dim", 0, POPT_ARG_ARGV, &request.dims, 0,
         "Set a symbolic dimension (default: its typical value)", "NAME=N"},
        {"input", 'i', POPT_ARG_ARGV, &request.inputs, 0,
         "Take inputs from this safetensors or .npy file; the rest are random", "[KEY=]FILE"},
        {"seed", 0, POPT_ARG_LONGLONG, &request.seed, 0, "Choose the random inputs (default 0)",
         "N"},
        {"output", 'o', POPT_ARG_STRING, &request.output, 0,
         "Write the outputs too, as `hgc run` does", "[KEY=]FILE"},
        {0}};
    if (command_parse(call, options) && session_check_runs(call, request.runs))
        bench(call, &request);
}
