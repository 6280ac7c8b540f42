#include "plan/pipeline.h"

#include "codegen/toolchain/object.h"
#include "graph/check/check.h"
#include "graph/names.h"
#include "graph/node_table.h"
#include "graph/passes/optimize.h"
#include "model/image.h"
#include "model/tuning.h"
#include "plan/entries.h"
#include "plan/planner.h"
#include "plan/schedule_names.h"
#include "target/card.h"

#include <inttypes.h>
#include <string.h>

static bool optimize(Graph *graph, const CompileOptions *options, Diag *diag)
{
    OptimizeOptions passes = {.no_fuse = options->plan.no_fuse};
    return graph_optimize(graph, &passes, diag) && graph_check_limits(graph, false, diag);
}

Graph *pipeline_graph(const char *text, size_t size, const CompileOptions *options, Diag *diag)
{
    g_autoptr(Graph) graph = graph_read(text, size, &options->read, diag);
    return graph && graph_check_limits(graph, options->weights, diag) &&
                   graph_bind_weight_paths(graph, options->weights, diag) &&
                   optimize(graph, options, diag)
               ? g_steal_pointer(&graph)
               : NULL;
}

/* Before planning, since kernels, regions and fusion's reasons are named after these. */
static void strip_names(Graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        graph->nodes[i]->name =
            arena_printf(graph->arena, "%s_%d", node_type_name(graph->nodes[i]), i);
    for (int i = 0; i < graph->tensor_count; i++)
        if (!tensor_is_bound(graph->tensors[i]))
            graph->tensors[i]->name = "";
}

static bool plan_targets(Compiled *compiled, const Tuning *tuning, const CompileOptions *options,
                         Diag *diag)
{
    for (int t = 0; t < options->target_count; t++) {
        PlanOptions choices = options->plan;
        if (tuning)
            choices.tuning = tuning_for(tuning, options->targets[t]);
        const Target *card = target_card(options->targets[t], options->compute_units);
        Plan *plan = plan_graph(compiled->graph, card, &choices, diag);
        if (!plan)
            return false;
        if (tuning)
            tuning_check_use(tuning, plan, diag);
        arena_own(compiled->arena, plan->arena, (GDestroyNotify)arena_free);
        compiled->plans[compiled->target_count++] = plan;
    }
    return true;
}

static bool plan_entry(Compiled *entry, const Tuning *tuning, const CompileOptions *options,
                       Diag *diag)
{
    if (!optimize(entry->graph, options, diag))
        return false;
    if (options->strip)
        strip_names(entry->graph);
    GString *dump = options->plan.dumps[STAGE_GRAPH];
    if (dump)
        graph_describe(entry->graph, g_string_append(dump, "\n# graph\n"));
    return plan_dump_ir(entry->graph, &options->plan, diag) &&
           plan_targets(entry, tuning, options, diag);
}

static bool plan_entries(Compiled *first, const CompileOptions *options, Diag *diag)
{
    const Tuning *tuning = NULL;
    if (options->tuning && !(tuning = tuning_read(first->arena, options->tuning, diag)))
        return false;
    GPtrArray *plans = arena_list(first->arena);
    for (Compiled *entry = first; entry; entry = entry->next) {
        diag->file = entry->label;
        for (Stage stage = 0; first->next && stage < STAGE_COUNT; stage++)
            if (options->plan.dumps[stage])
                g_string_append_printf(options->plan.dumps[stage], "\n# entry %s\n",
                                       text_shown(first->arena, entry->graph->name));
        if (!plan_entry(entry, tuning, options, diag))
            return false;
        for (int t = 0; t < entry->target_count; t++)
            g_ptr_array_add(plans, entry->plans[t]);
    }
    if (options->plan.schedule)
        check_schedule_names(options->plan.schedule, (Plan **)plans->pdata, (int)plans->len, diag);
    return true;
}

static void add_jobs(GArray *jobs, const Plan *plan)
{
    g_autoptr(GHashTable) custom = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < plan->launch_count; i++)
        if (strcmp(plan->launches[i]->family, "custom") == 0)
            g_hash_table_add(custom, (void *)plan->launches[i]->code);
    for (int c = 0; c < plan->code_count; c++) {
        const Code *code = plan->codes[c];
        Job job = {.target = plan->target,
                   .name = code->name,
                   .source = code->source,
                   .user_code = g_hash_table_contains(custom, code)};
        g_array_append_val(jobs, job);
    }
}

/* The kernels of all entries and targets go in one batch, which keeps all processors busy. */
static bool build_objects(Compiled *first, const CompileOptions *options, Diag *diag)
{
    g_autoptr(GArray) jobs = g_array_new(false, false, sizeof(Job));
    for (const Compiled *entry = first; entry; entry = entry->next)
        for (int t = 0; t < entry->target_count; t++)
            add_jobs(jobs, entry->plans[t]);
    Job *job = (Job *)(void *)jobs->data;
    if (!toolchain_build(job, (int)jobs->len, &options->toolchain, diag))
        return false;
    for (Compiled *entry = first; entry; entry = entry->next) {
        for (int t = 0; t < entry->target_count; t++) {
            int count = entry->plans[t]->code_count;
            entry->objects[t] = ARENA_NEW(entry->arena, GBytes *, count);
            for (int c = 0; c < count; c++, job++)
                entry->objects[t][c] =
                    arena_own(entry->arena, job->object, (GDestroyNotify)g_bytes_unref);
        }
    }
    return true;
}

/* The flags that shaped the kernels, without paths: those would differ between checkouts. */
static const char *describe_options(Arena *arena, const CompileOptions *options)
{
    const PlanOptions *plan = &options->plan;
    const struct {
        bool given;
        const char *text;
    } flags[] = {
        {plan->no_fuse, "--no-fuse"},
        {plan->allow_narrowing, "--allow-narrowing"},
        {plan->allow_tf32, "--allow-tf32"},
        {plan->limit_workspace,
         arena_printf(arena, "--workspace-limit %" PRId64, plan->workspace_limit)},
        {options->compute_units > 0,
         arena_printf(arena, "--compute-units %d", options->compute_units)},
        {plan->custom_ops != NULL, "--custom-op"},
        {options->tuning != NULL, "--tuning"},
        {plan->schedule != NULL,
         arena_printf(arena, "--schedule '%s'",
                      plan->schedule ? schedule_text(arena, plan->schedule) : "")},
        {options->weights != NULL, "--weights"},
        {options->read.earlier_sdpa, "--earlier-sdpa"},
        {options->read.cudnn_sdpa, "--cudnn-sdpa"},
        {options->toolchain.hiprtc, "--toolchain hiprtc"},
    };
    GString *text = arena_text(arena);
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        if (flags[i].given)
            g_string_append_printf(text, "%s%s", text->len ? " " : "", flags[i].text);
    return text->str;
}

static bool describe_target(ModelTarget *target, const Compiled *compiled, int t, Diag *diag)
{
    *target = (ModelTarget){compiled->plans[t], compiled->objects[t], ""};
    for (int c = 0; c < target->plan->code_count; c++) {
        Resources resources;
        if (!object_resources(compiled->arena, target->objects[c], &resources))
            return diag_fail(diag, STATUS_ENVIRONMENT,
                             "the toolchain's output for %s has no kernel",
                             target->plan->codes[c]->name);
        target->toolchain = resources.compiler;
    }
    return true;
}

static bool pack(Compiled *first, const CompileOptions *options, Diag *diag)
{
    for (Compiled *compiled = first; compiled; compiled = compiled->next) {
        Model *entry = &compiled->entry;
        entry->graph = compiled->graph;
        entry->target_count = compiled->target_count;
        entry->targets = ARENA_NEW(compiled->arena, ModelTarget, compiled->target_count);
        entry->options = describe_options(compiled->arena, options);
        entry->stripped = options->strip;
        entry->weights_name = options->weights_name;
        entry->next = compiled->next ? &compiled->next->entry : NULL;
        for (int t = 0; t < compiled->target_count; t++)
            if (!describe_target(&entry->targets[t], compiled, t, diag))
                return false;
    }
    first->image = model_image(first->arena, &first->entry, diag);
    if (first->image && !options->streamed)
        first->model = sink_collect(model_produce, first->image, first->image->size);
    return first->image != NULL;
}

static bool bind_weights(Compiled *first, const CompileOptions *options, bool reports_unused,
                         Diag *diag)
{
    GPtrArray *graphs = arena_list(first->arena);
    for (const Compiled *entry = first; entry; entry = entry->next) {
        diag->file = entry->label;
        g_ptr_array_add(graphs, entry->graph);
        if (!graph_check_limits(entry->graph, options->weights, diag))
            return false;
    }
    WeightFiles *files = weight_files_open(first->arena, options->weights, diag);
    if (!files || !states_gather(first->arena, graphs, diag))
        return false;
    GArray *built_in = arena_array(first->arena, sizeof(BuiltInValue));
    first->entry.built_in = built_in;
    for (const Compiled *entry = first; entry && options->weights; entry = entry->next) {
        diag->file = entry->label;
        if (!graph_bind_weights(entry->graph, files, built_in, diag))
            return false;
    }
    if (reports_unused)
        weight_files_report_unused(files, diag);
    return true;
}

/* Takes over the entries, which have been read. */
static Compiled *compile(Compiled *entries, const CompileOptions *options, bool reports_unused,
                         Diag *diag)
{
    g_autoptr(Compiled) first = entries;
    const char *file = diag->file;
    int errors = diag->errors; /* under -Werror a step that succeeds may add to them */
    bool planned =
        bind_weights(first, options, reports_unused, diag) && plan_entries(first, options, diag);
    diag->file = file;
    if (!planned || diag->errors > errors ||
        (!options->plan_only &&
         (!build_objects(first, options, diag) || !pack(first, options, diag))))
        return NULL;
    return g_steal_pointer(&first);
}

Compiled *pipeline_compile_graph(Graph *graph, const CompileOptions *options, Diag *diag)
{
    Compiled *compiled = entry_new(diag->file);
    compiled->graph = graph;
    compiled->entry.read_options = options->read;
    return compile(compiled, options, false, diag);
}

Compiled *pipeline_compile_entries(const GraphSource *sources, int count,
                                   const CompileOptions *options, Diag *diag)
{
    Compiled *entries = entries_read(sources, count, options, diag);
    return entries ? compile(entries, options, true, diag) : NULL;
}

Compiled *pipeline_compile(const char *text, size_t size, const CompileOptions *options, Diag *diag)
{
    return pipeline_compile_entries(&(GraphSource){text, size, NULL}, 1, options, diag);
}

void compiled_free(Compiled *compiled)
{
    if (!compiled)
        return;
    compiled_free(compiled->next);
    g_bytes_unref(compiled->model);
    arena_free(compiled->arena);
    g_clear_pointer(&compiled->graph, graph_free);
    g_free(compiled);
}
