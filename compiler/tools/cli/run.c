#include "tensors/file.h"
#include "tools/cli/feed.h"
#include "tools/cli/session.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    char **inputs, **outputs, **dims, *device;
    int watch_lds;
} Request;

static void request_clear(Request *request)
{
    g_strfreev(request->inputs);
    g_strfreev(request->outputs);
    g_strfreev(request->dims);
    g_free(request->device);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

static void show_lds(const Executor *executor, const Plan *plan)
{
    (void)fprintf(stderr,
                  "no races in LDS; its instructions, and the cycles that bank conflicts add:\n"
                  "%10s %10s %10s %10s %13s  kernel\n",
                  "reads", "conflicts", "writes", "conflicts", "in main loop");
    for (int c = 0; c < plan->code_count; c++) {
        LdsReport lds = executor_lds_report(executor, c);
        (void)fprintf(stderr,
                      "%10" PRId64 " %10" PRId64 " %10" PRId64 " %10" PRId64 " %13" PRId64 "  %s\n",
                      lds.reads.instructions, lds.reads.conflicts, lds.writes.instructions,
                      lds.writes.conflicts, lds.loop_reads.conflicts + lds.loop_writes.conflicts,
                      plan->codes[c]->name);
    }
}

static void write_outputs(Invocation *call, const TensorSet *set, char **specs)
{
    int count = (int)g_strv_length(specs);
    Output *outputs = ARENA_NEW(call->arena, Output, count);
    for (int i = 0; i < count; i++) {
        GBytes *bytes = tensor_set_encode(set, true, specs[i], &outputs[i].path, call->diag);
        if (!bytes)
            return;
        outputs[i].bytes = arena_own(call->arena, bytes, (GDestroyNotify)g_bytes_unref);
        for (int earlier = 0; earlier < i; earlier++)
            if (!command_outputs_differ(call, outputs[earlier].path, outputs[i].path))
                return;
    }
    file_write_all(outputs, count, call->diag);
}

static void run(Invocation *call, const Request *request, DeviceChoice device)
{
    const Model *model = command_entry(call, command_model(call));
    Placement placement;
    if (!model || !session_place(call, model, device, &placement))
        return;
    TensorSet *set =
        feed_tensors(call, model->graph, (const char *const *)request->dims, request->inputs);
    if (!set || !feed_state(model->graph, set, call->diag) || !tensor_set_complete(set, call->diag))
        return;
    for (char **output = request->outputs; *output; output++)
        if (!session_check_not_input(call, *output))
            return;
    Executor *executor = session_open(call, model, placement, request->watch_lds);
    /* After an index out of range the outputs are still written. Their NaNs show where it was
     * used. */
    if (!executor ||
        (!executor_run(executor, set, call->diag) && !executor_found_bad_index(executor)))
        return;
    (void)fprintf(stderr, "ran %s\n", session_describe(call, executor, model->graph, set));
    if (request->watch_lds)
        show_lds(executor, model_target(model, placement.target->arch, call->diag)->plan);
    write_outputs(call, set, request->outputs);
}

void run_command(Invocation *call)
{
    g_auto(Request) request = {0};
    const struct poptOption options[] = {
        {"input", 'i', POPT_ARG_ARGV, &request.inputs, 0,
         "Take inputs from this safetensors or .npy file", "[KEY=]FILE"},
        {"output", 'o', POPT_ARG_ARGV, &request.outputs, 0,
         "Write the outputs as safetensors, or one of them as .npy", "[KEY=]FILE"},
        {"device", 0, POPT_ARG_STRING, &request.device, 0,
         "Where to run (default: the GPU if there is one)", "auto|gpu|sim"},
        {"dim", 0, POPT_ARG_ARGV, &request.dims, 0,
         "Set a symbolic dimension (default: from the inputs' shapes)", "NAME=N"},
        {"watch-lds", 0, POPT_ARG_NONE, &request.watch_lds, 0,
         "Run in the simulator, find races in LDS and count bank conflicts", NULL},
        {0}};
    DeviceChoice device;
    if (!command_parse(call, options) ||
        !session_device(call, request.device, request.watch_lds, &device))
        return;
    if (!request.outputs)
        command_misused(call, "run needs -o FILE");
    else
        run(call, &request, device);
}
