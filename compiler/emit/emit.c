#include "emit/emit.h"

#include "emit/launches.h"
#include "lower/lower.h"

#include <inttypes.h>

static void (*const emitters[FAMILY_COUNT])(Emitter *emitter) = {
    [FAMILY_MAP] = emit_map,           [FAMILY_REDUCE] = emit_reduce,
    [FAMILY_WINDOW] = emit_window,     [FAMILY_CONTRACT] = emit_contract,
    [FAMILY_ATTENTION] = emit_attention, [FAMILY_CUSTOM] = emit_custom,
};

Launches *launches_new(Arena *arena)
{
    Launches launches = {.codes = arena_list(arena),
                         .launches = arena_list(arena),
                         .regions = arena_list(arena),
                         .code_of_text = arena_table(arena, g_str_hash, g_str_equal),
                         .names = arena_table(arena, g_str_hash, g_str_equal),
                         .region_of_buffer = arena_table(arena, NULL, NULL),
                         .partials = arena_table(arena, NULL, NULL)};
    return ARENA_COPY(arena, Launches, &launches, 1);
}

static void emit_group(const Fusion *fusion, const Group *group, Launches *launches)
{
    const Ir *ir = fusion->ir;
    Emitter emitter = {ir->arena, ir->pool, ir,    ir->target,
                       fusion,    group,    choices_new(fusion, group), launches};
    guint first = launches->launches->len;
    emitters[group->family](&emitter);

    g_ptr_array_add(emitter.choices->offers, NULL);
    for (guint i = first; i < launches->launches->len; i++) {
        Launch *launch = g_ptr_array_index(launches->launches, i);
        launch->schedule = emitter.choices->made->str;
        launch->tuning_key = emitter.choices->key;
        launch->choices = (const char *const *)emitter.choices->offers->pdata;
    }
}

static Plan *make_plan(const Graph *graph, const Target *target, const PlanOptions *options,
                       bool frugal, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    int errors = diag->errors;
    Ir *ir = lower_graph(arena, graph, target, options, frugal, diag);
    if (!ir)
        return NULL;
    const Fusion *fusion = fuse(ir);
    Launches *launches = launches_new(arena);
    for (guint i = 0; i < fusion->groups->len && diag->errors == errors; i++)
        emit_group(fusion, g_ptr_array_index(fusion->groups, i), launches);
    if (diag->errors != errors)
        return NULL;

    Plan *plan = ARENA_NEW(arena, Plan, 1);
    *plan = (Plan){.graph = graph,
                   .target = target,
                   .workspace_bytes = workspace_arrange(arena, launches->regions),
                   .code_count = (int)launches->codes->len,
                   .launch_count = (int)launches->launches->len,
                   .region_count = (int)launches->regions->len,
                   .boundary_count = (int)fusion->boundaries->len,
                   .codes = (Code **)launches->codes->pdata,
                   .launches = (Launch **)launches->launches->pdata,
                   .regions = (Region **)launches->regions->pdata,
                   .boundaries = (Boundary **)fusion->boundaries->pdata};
    plan->arena = g_steal_pointer(&arena);
    return plan;
}

Plan *plan_graph(const Graph *graph, const Target *target, const PlanOptions *options, Diag *diag)
{
    int64_t limit = options->limit_workspace ? options->workspace_limit : INT64_MAX - 1;
    int64_t least = INT64_MAX;
    for (int frugal = 0; frugal < 2; frugal++) {
        Plan *plan = make_plan(graph, target, options, frugal, diag);
        if (!plan || plan->workspace_bytes->max <= limit)
            return plan;
        least = MIN(least, plan->workspace_bytes->max);
        plan_free(plan);
    }
    if (least == INT64_MAX)
        diag_error(diag, NULL, "the workspace for %s would pass 2^63 bytes", target->arch);
    else
        diag_error(diag, NULL,
                   "--workspace-limit is %" PRId64 " bytes; the least for %s is %" PRId64, limit,
                   target->arch, least);
    return NULL;
}
