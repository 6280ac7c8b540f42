#include "graph/names.h"
#include "model/image.h"
#include "plan/weighted_graphs.h"
#include "reference/inputs.h"
#include "tensors/file.h"
#include "tools/cli/feed.h"
#include "tools/cli/session.h"
#include "tools/verify/constants.h"
#include "tools/verify/outputs.h"
#include "tools/verify/weights.h"

#include <string.h>

typedef struct {
    char **inputs, *device, *save_inputs;
    long long seed;
    int watch_lds;
} Request;

static void request_clear(Request *request)
{
    g_strfreev(request->inputs);
    g_free(request->device);
    g_free(request->save_inputs);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

/* What is being verified. */
typedef struct {
    const Model *model;
    const Graph *graph; /* as written, before any pass of the compiler */
    Placement placement;
    const char *const *dims; /* the values that --dim gives at launch */
    GArray *weighted;        /* of WeightedGraph */
} Subject;

/* A model's kernels are already chosen, and an option that did nothing would mislead. */
static bool refuse_build_options(Invocation *call)
{
    const CompileOptions *options = &call->options;
    const PlanOptions *plan = &options->plan;
    if (plan->no_fuse || plan->allow_narrowing || plan->allow_tf32 || plan->limit_workspace ||
        plan->custom_ops || plan->schedule || options->compute_units || options->tuning ||
        options->read.earlier_sdpa || options->read.cudnn_sdpa)
        return command_misused(call,
                               "%s is already compiled; options that shape kernels need a graph",
                               call->diag->file);
    return true;
}

/* What follows a flag in the model's options, up to `end`; or NULL. */
static const char *value_built_with(Arena *arena, const Model *model, const char *flag,
                                    const char *end)
{
    const char *value = model->options ? strstr(model->options, flag) : NULL;
    if (!value)
        return NULL;
    value += strlen(flag);
    return arena_printf(arena, "%.*s", (int)strcspn(value, end), value);
}

/* Restores the options that the model was built with. It records all of them but --tuning. */
static void recall_build_options(Invocation *call, const Model *model)
{
    const char *limit = value_built_with(call->arena, model, "--workspace-limit ", " ");
    const char *schedule = value_built_with(call->arena, model, "--schedule '", "'");
    call->options.plan =
        (PlanOptions){.no_fuse = model_built_with(model, "--no-fuse"),
                      .allow_narrowing = model_built_with(model, "--allow-narrowing"),
                      .allow_tf32 = model_built_with(model, "--allow-tf32"),
                      .limit_workspace = limit != NULL,
                      .workspace_limit = limit ? g_ascii_strtoll(limit, NULL, 10) : 0,
                      .schedule = schedule ? schedule_parse(call->arena, schedule, NULL) : NULL};
}

static bool load_subject(Invocation *call, DeviceChoice device, Subject *subject)
{
    CompileOptions *options = &call->options;
    const Target *wanted = options->target_count ? options->targets[0] : NULL;
    GBytes *bytes = command_input(call);
    if (!bytes ||
        !(subject->weighted = weighted_graphs_take(call->arena, &options->weights, call->diag)))
        return false;
    bool is_model = model_has_magic(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    if (is_model) {
        subject->dims = options->read.dims;
        if (!refuse_build_options(call))
            return false;
    } else {
        if (!placement_choose(&subject->placement, NULL, wanted, device, call->diag))
            return false;
        options->targets[0] = subject->placement.target;
        options->target_count = 1;
        const Compiled *compiled = command_compile(call, bytes);
        if (!compiled)
            return false;
        if (compiled->image->pieces->bytes)
            g_array_prepend_vals(subject->weighted, &(WeightedGraph){bytes, call->operand}, 1);
        bytes = compiled->model;
    }
    const Model *model = subject->model = command_model_of(call, bytes);
    if (!model)
        return false;
    if (is_model)
        recall_build_options(call, model);
    return !is_model || placement_choose(&subject->placement, model, wanted, device, call->diag);
}

/* The text was read once before, so its warnings are not repeated. */
static bool read_graph_again(Invocation *call, Subject *subject)
{
    const Model *model = subject->model;
    if (!model->graph_text)
        return diag_fail(call->diag, STATUS_BAD_INPUT,
                         "%s was built with --strip, so it has no graph to compare with; verify "
                         "the graph, or a model built without --strip",
                         call->diag->file);
    Diag quiet = {.file = call->diag->file, .log = arena_text(call->arena)};
    Graph *graph =
        graph_read(model->graph_text, strlen(model->graph_text), &model->read_options, &quiet);
    if (!graph)
        return diag_fail(call->diag, STATUS_BAD_INPUT, "the model's graph is not valid:\n%s",
                         quiet.log->str);
    subject->graph = arena_own(call->arena, graph, (GDestroyNotify)graph_free);
    return true;
}

/* State of a float type gets random values, which show more than a cache of zeros would. Other
 * state may be a position or a count, and so starts as it would in a program. */
static bool feed_whole_state(const Graph *graph, TensorSet *set, Diag *diag)
{
    for (int t = 0; t < graph->tensor_count; t++) {
        const Tensor *tensor = graph->tensors[t];
        if (tensor->is_state && !type_is_float(tensor->type) &&
            !feed_initial_value(tensor, set, diag))
            return false;
    }
    return true;
}

static TensorSet *make_inputs(Invocation *call, const Request *request, const Subject *subject,
                              InputStyle style)
{
    Diag *diag = call->diag;
    TensorSet *set = feed_tensors(call, subject->graph, subject->dims, request->inputs);
    if (!set || !feed_whole_state(subject->model->graph, set, diag) ||
        !weights_supply_own(subject->model, subject->weighted, set, diag) ||
        !weights_supply(subject->model, call->options.weights, set, diag) ||
        !inputs_generate(subject->graph, set, (uint64_t)request->seed, style, diag) || diag->errors)
        return NULL;
    if (request->save_inputs && (!session_check_not_input(call, request->save_inputs) ||
                                 !tensor_set_write(set, false, request->save_inputs, diag)))
        return NULL;
    return set;
}

static void print_conclusion(Invocation *call, const Request *request, Doubt doubt)
{
    if (doubt == DOUBT_ALL_NAN && !request->inputs) {
        diag_fail(call->diag, STATUS_BAD_INPUT,
                  "an output is all NaN for random inputs, so nothing about it was checked; give "
                  "inputs that suit the graph with --input");
        return;
    }
    GString *out = arena_text(call->arena);
    g_string_printf(out, "passed: every output agrees with the float64 reference%s\n",
                    doubt ? ", but these inputs tell little about some" : "");
    command_print(call, out);
}

static void verify(Invocation *call, const Request *request, const Subject *subject)
{
    /* Kernels of format 1 may skip the rounding of intermediates, so extreme inputs that overflow
     * one have no single right result. */
    InputStyle style =
        subject->model->read_options.from_format_1 ? INPUTS_CONSISTENT : INPUTS_EXTREME;
    TensorSet *set = make_inputs(call, request, subject, style);
    Executor *executor =
        set ? session_open(call, subject->model, subject->placement, request->watch_lds) : NULL;
    /* After a bad index the outputs are complete, and the reference says which element it was. */
    if (!executor ||
        (!executor_run(executor, set, call->diag) && !executor_found_bad_index(executor)))
        return;
    GString *out = arena_text(call->arena);
    g_string_printf(out, "ran %s\n", session_describe(call, executor, subject->graph, set));
    if (subject->model->read_options.from_format_1)
        g_string_append(out, "the model is of format 1, whose kernels may leave half, bfloat16 and "
                             "float values unrounded; build it again to rule that out\n");
    command_print(call, out);

    Execution run = {subject->graph, set, subject->model, call->options, subject->placement};
    Doubt doubt = DOUBT_NONE, again = DOUBT_NONE;
    bool constants_pass = verify_constants(&run, g_string_truncate(out, 0), call->diag);
    bool passed = verify_outputs(&run, out, &doubt, call->diag) && constants_pass;
    if (passed && doubt >= DOUBT_BLANK && !request->inputs) {
        g_string_append(out, "again, with small positive inputs\n");
        run.set = set = make_inputs(call, request, subject, INPUTS_GENTLE);
        passed = set && executor_run(executor, set, call->diag) &&
                 verify_outputs(&run, out, &again, call->diag);
        doubt = MIN(doubt, again);
    }
    command_print(call, out);
    if (passed && !call->diag->errors)
        print_conclusion(call, request, doubt);
}

/* Each entry takes the values of --dim that are for its own symbols. */
static const char *const *own_dims(Invocation *call, const Model *first, const Model *entry,
                                   const char *const *dims)
{
    GPtrArray *own = arena_list(call->arena);
    for (; dims && *dims; dims++) {
        bool is_anothers = false;
        for (const Model *other = first; other; other = other->next)
            is_anothers |= command_wants(call, other) && feed_has_dim(other->graph, *dims);
        if (feed_has_dim(entry->graph, *dims) || !is_anothers)
            g_ptr_array_add(own, (void *)*dims);
    }
    g_ptr_array_add(own, NULL);
    return (const char *const *)own->pdata;
}

static void verify_entries(Invocation *call, const Request *request, const Subject *whole)
{
    const Model *first = whole->model;
    if ((request->inputs || request->save_inputs) && !command_entry(call, first))
        return;
    for (const Model *entry = first; entry && !call->diag->errors; entry = entry->next) {
        if (!command_wants(call, entry))
            continue;
        Subject subject = {entry, NULL, whole->placement, own_dims(call, first, entry, whole->dims),
                           whole->weighted};
        GString *heading = arena_text(call->arena);
        if (first->next)
            g_string_printf(heading, "entry %s\n", text_shown(call->arena, entry->graph->name));
        command_print(call, heading);
        if (read_graph_again(call, &subject))
            verify(call, request, &subject);
    }
}

void verify_command(Invocation *call)
{
    g_auto(Request) request = {0};
    const struct poptOption options[] = {
        {"device", 0, POPT_ARG_STRING, &request.device, 0,
         "Where to run (default: the GPU if there is one)", "auto|gpu|sim"},
        {"input", 'i', POPT_ARG_ARGV, &request.inputs, 0,
         "Take inputs from this safetensors or .npy file; the rest are random", "[KEY=]FILE"},
        {"seed", 0, POPT_ARG_LONGLONG, &request.seed, 0, "Choose the random inputs (default 0)",
         "N"},
        {"save-inputs", 0, POPT_ARG_STRING, &request.save_inputs, 0,
         "Write the inputs that were used, for `hgc run`", "FILE"},
        {"watch-lds", 0, POPT_ARG_NONE, &request.watch_lds, 0,
         "Run in the simulator, and find races in LDS", NULL},
        {0}};
    DeviceChoice device;
    Subject subject = {0};
    if (!command_parse(call, options) ||
        !session_device(call, request.device, request.watch_lds, &device))
        return;
    if (load_subject(call, device, &subject))
        verify_entries(call, &request, &subject);
}
