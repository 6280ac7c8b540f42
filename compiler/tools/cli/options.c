#include "tools/cli/options.h"

#include "base/text.h"
#include "target/card.h"
#include "tools/cli/custom_source.h"

#include <string.h>
#include <unistd.h>

enum { MOST_JOBS = 1024 };

void options_offer(GArray *table, unsigned shared, GivenOptions *given)
{
    const struct {
        SharedOptions set;
        struct poptOption option;
    } rows[] = {
        {TAKES_ARCH,
         {"arch", 0, POPT_ARG_ARGV, &given->arch, 0, "A chip that `hgc targets` lists, or native",
          "ARCH"}},
        {TAKES_ARCH_LIST,
         {"arch", 0, POPT_ARG_ARGV, &given->arch, 0, "Chips that `hgc targets` lists, or native",
          "A,B"}},
        {TAKES_GRAPH,
         {"weights", 0, POPT_ARG_ARGV, &given->weights, 0,
          "Make the inputs in this safetensors file, or index of shards, constants", "FILE"}},
        {TAKES_ENTRY,
         {"entry", 0, POPT_ARG_ARGV, &given->entry, 0, "Choose one of the model's entries",
          "NAME"}},
        {TAKES_WEIGHTS_FILE,
         {"weights-file", 0, POPT_ARG_ARGV, &given->weights_file, 0,
          "Take the model's weights from here (default: its own)", "FILE.hgw"}},
        {TAKES_GRAPH,
         {"dim", 0, POPT_ARG_ARGV, &given->dims, 0,
          "Give a symbolic dimension a range, or one size", "NAME=MIN[:MAX[:TYPICAL]]"}},
        {TAKES_GRAPH,
         {"earlier-sdpa", 0, POPT_ARG_NONE, &given->earlier_sdpa, 0,
          "Use hipDNN's earlier meanings of an unset scale and of left_bound", NULL}},
        {TAKES_GRAPH,
         {"cudnn-sdpa", 0, POPT_ARG_NONE, &given->cudnn_sdpa, 0,
          "Use cuDNN's meanings of an unset scale and of left_bound", NULL}},
        {TAKES_GRAPH,
         {"Werror", 0, POPT_ARG_NONE | POPT_ARGFLAG_ONEDASH, &given->werror, 0,
          "Make warnings errors (also --Werror)", NULL}},
        {TAKES_KERNELS,
         {"compute-units", 0, POPT_ARG_STRING, &given->compute_units, 0,
          "Plan for a card or partition that has N compute units", "N"}},
        {TAKES_KERNELS,
         {"no-fuse", 0, POPT_ARG_NONE, &given->no_fuse, 0, "Give each node kernels of its own",
          NULL}},
        {TAKES_KERNELS,
         {"allow-narrowing", 0, POPT_ARG_NONE, &given->allow_narrowing, 0,
          "Let a product round float intermediates to its inputs' type", NULL}},
        {TAKES_KERNELS,
         {"allow-tf32", 0, POPT_ARG_NONE, &given->allow_tf32, 0,
          "Let a product round float operands to TF32, on gfx942 and sm_90", NULL}},
        {TAKES_KERNELS,
         {"workspace-limit", 0, POPT_ARG_STRING, &given->workspace_limit, 0,
          "Choose kernels whose workspace fits; K, M or G may follow", "BYTES"}},
        {TAKES_KERNELS,
         {"custom-op", 0, POPT_ARG_ARGV, &given->custom_ops, 0,
          "Supply the kernel of a custom node", "ID=FILE.hip"}},
        {TAKES_SCHEDULES,
         {"tuning", 0, POPT_ARG_ARGV, &given->tuning, 0, "Apply the choices that `hgc tune` wrote",
          "FILE"}},
        {TAKES_SCHEDULES,
         {"schedule", 0, POPT_ARG_ARGV, &given->schedule, 0,
          "Set parameters in every kernel that has them", "'NAME=N ...'"}},
        {TAKES_TOOLS,
         {"toolchain", 0, POPT_ARG_STRING, &given->toolchain, 0,
          "What compiles AMD kernels (default: clang)", "clang|hiprtc"}},
        {TAKES_TOOLS,
         {"jobs", 'j', POPT_ARG_STRING, &given->jobs, 0,
          "Compile N kernels at once (default: one a processor)", "N"}},
        {TAKES_TOOLS,
         {"cache-dir", 0, POPT_ARG_STRING, &given->cache_dir, 0,
          "Keep kernels here (default: $HGC_CACHE_DIR, or ~/.cache/hgc)", "DIR"}},
        {TAKES_TOOLS,
         {"no-cache", 0, POPT_ARG_NONE, &given->no_cache, 0, "Neither read nor write the cache",
          NULL}},
        {TAKES_TOOLS,
         {"save-sources", 0, POPT_ARG_STRING, &given->save_dir, 0,
          "Write each kernel's source here before compiling it", "DIR"}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        if (shared & rows[i].set)
            g_array_append_val(table, rows[i].option);
}

void options_free(GivenOptions *given)
{
    char **lists[] = {given->arch,   given->dims,     given->custom_ops, given->weights,
                      given->tuning, given->schedule, given->entry,      given->weights_file};
    char *texts[] = {given->workspace_limit, given->toolchain, given->cache_dir,
                     given->save_dir,        given->jobs,      given->compute_units};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_strfreev(lists[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_free(given);
}

/* popt would keep only the last, and a build would silently lack the others. */
static bool take_one(Invocation *call, const char *option, char **given, const char **value)
{
    if (!given)
        return true;
    if (given[1])
        return command_misused(call, "%s is given twice; it takes one value", option);
    *value = given[0];
    return true;
}

static bool read_schedule(Invocation *call, char **given)
{
    GString *all = arena_text(call->arena);
    /* The first value of a name counts, and the last that was given should win. */
    for (guint i = g_strv_length(given); i-- > 0;)
        g_string_append_printf(all, "%s ", given[i]);
    const char *bad_item = NULL;
    call->options.plan.schedule = schedule_parse(call->arena, all->str, &bad_item);
    return !bad_item ||
           command_misused(call, "--schedule has \"%s\"; need NAME=N, such as tile_m=64", bad_item);
}

static bool read_custom_op(Invocation *call, const char *given)
{
    const char *path = strchr(given, '=');
    if (!path || path == given || !path[1])
        return command_misused(call, "--custom-op is \"%s\"; need ID=FILE.hip", given);
    char *id = arena_printf(call->arena, "%.*s", (int)(path++ - given), given);
    GHashTable **ops = &call->options.plan.custom_ops;
    if (!*ops)
        *ops = arena_table(call->arena, g_str_hash, g_str_equal);
    if (g_hash_table_contains(*ops, id))
        return command_misused(call, "--custom-op gives \"%s\" twice", id);

    const char *source = custom_source_read(call->arena, path, call->diag);
    g_hash_table_insert(*ops, id, (void *)source);
    return source != NULL;
}

static bool apply_kernel_options(Invocation *call, const GivenOptions *given)
{
    PlanOptions *plan = &call->options.plan;
    *plan = (PlanOptions){.no_fuse = given->no_fuse,
                          .allow_narrowing = given->allow_narrowing,
                          .allow_tf32 = given->allow_tf32,
                          .limit_workspace = given->workspace_limit != NULL};
    if (plan->limit_workspace && !text_to_bytes(given->workspace_limit, &plan->workspace_limit))
        return command_misused(call,
                               "--workspace-limit is \"%s\"; need bytes, such as 0, 4096 or 64M",
                               given->workspace_limit);
    if (!take_one(call, "--tuning", given->tuning, &call->options.tuning) ||
        (given->schedule && !read_schedule(call, given->schedule)))
        return false;
    for (char **op = given->custom_ops; op && *op; op++)
        if (!read_custom_op(call, *op))
            return false;
    return true;
}

static bool read_compute_units(Invocation *call, const char *given)
{
    gint64 count = 0;
    if (given &&
        !g_ascii_string_to_signed(given, 10, LEAST_COMPUTE_UNITS, MOST_COMPUTE_UNITS, &count, NULL))
        return command_misused(call, "--compute-units is \"%s\"; need a number from %d to %d",
                               given, LEAST_COMPUTE_UNITS, MOST_COMPUTE_UNITS);
    call->options.compute_units = (int)count;
    return true;
}

static bool apply_tool_options(Invocation *call, const GivenOptions *given)
{
    gint64 jobs = 0;
    if (given->jobs && !g_ascii_string_to_signed(given->jobs, 10, 1, MOST_JOBS, &jobs, NULL))
        return command_misused(call, "-j is \"%s\"; need a number from 1 to %d", given->jobs,
                               MOST_JOBS);
    bool hiprtc = given->toolchain && g_ascii_strcasecmp(given->toolchain, "hiprtc") == 0;
    if (given->toolchain && !hiprtc && g_ascii_strcasecmp(given->toolchain, "clang") != 0)
        return command_misused(call, "--toolchain is \"%s\"; need clang or hiprtc",
                               given->toolchain);
    if ((given->cache_dir && !*given->cache_dir) || (given->save_dir && !*given->save_dir))
        return command_misused(call, "an empty name is given for a folder");
    const char *size = g_getenv("HGC_CACHE_SIZE");
    int64_t cache_bytes = 0;
    if (size && *size && (!text_to_bytes(size, &cache_bytes) || cache_bytes == 0))
        return diag_fail(call->diag, STATUS_USAGE,
                         "HGC_CACHE_SIZE is \"%s\"; need bytes above 0, such as 500M or 10G", size);
    call->options.toolchain = (ToolchainOptions){
        .hiprtc = hiprtc,
        .jobs = (int)jobs,
        .no_cache = given->no_cache,
        .cache_dir = given->cache_dir,
        .cache_bytes = cache_bytes,
        .save_dir = given->save_dir,
        .progress = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0};
    return true;
}

bool options_apply(Invocation *call, const GivenOptions *given)
{
    call->diag->warnings_are_errors = given->werror;
    if (given->earlier_sdpa && given->cudnn_sdpa)
        return command_misused(call, "--earlier-sdpa and --cudnn-sdpa exclude each other");
    call->options.read = (ReadOptions){.earlier_sdpa = given->earlier_sdpa,
                                       .cudnn_sdpa = given->cudnn_sdpa,
                                       .dims = (const char *const *)given->dims,
                                       .path = file_if_regular(call->operand)};
    call->options.weights = (const char *const *)given->weights;
    if (!take_one(call, "--entry", given->entry, &call->entry) ||
        !take_one(call, "--weights-file", given->weights_file, &call->weights_file))
        return false;
    for (char **list = given->arch; list && *list; list++)
        if (!command_add_targets(call, *list))
            return false;
    if ((call->command->shared & TAKES_ARCH) && call->options.target_count > 1)
        return command_misused(call, "%s takes one --arch", call->command->name);
    return read_compute_units(call, given->compute_units) && apply_tool_options(call, given) &&
           apply_kernel_options(call, given);
}
