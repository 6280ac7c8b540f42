#include "plan/planner.h"

#include "codegen/launches.h"
#include "ir/print.h"
#include "kernels/bucket_planner.h"
#include "kernels/select.h"
#include "lower/lower.h"
#include "plan/in_place.h"
#include "plan/state_order.h"
#include "plan/workspace.h"

#include <inttypes.h>

const char *const stage_names[STAGE_COUNT + 1] = {"graph", "ir", "fusion", "plan"};

/* One attempt at a plan. */
typedef struct {
    const Target *target;
    const PlanOptions *options;
    bool workspace_limited;
    Diag *diag;

    Arena *arena;
    Launches *launches;
    InPlace *in_place;
    BucketPlanner *bucket_planner; /* or NULL */
    const Size *workspace_bytes;
    GPtrArray *boundaries; /* those of the largest shape bucket */
} Planner;

/* Starts a section of --dump's output, or returns NULL if that stage was not asked for. */
static GString *dump_section(const Planner *planner, Stage stage, Condition volumes)
{
    GString *out = planner->options->dumps[stage];
    if (!out)
        return NULL;
    g_string_append_printf(out, "\n# %s for %s", stage_names[stage], planner->target->arch);
    if (volumes.value)
        g_string_append_printf(out, ", where the symbols' product is from %" PRId64 " to %" PRId64,
                               MAX(volumes.min, 1), MIN(volumes.max, volumes.value->max));
    g_string_append(out, planner->workspace_limited ? ", planned again to fit the workspace limit\n"
                                                    : "\n");
    return out;
}

/* Has the table of implementations schedule the group and generate its kernels. */
static void generate_group(const Planner *planner, const Fusion *fusion, const Group *group,
                           const ShapeBucket *bucket)
{
    const Ir *ir = fusion->ir;
    Emitter emitter = {.arena = ir->arena,
                       .pool = ir->pool,
                       .ir = ir,
                       .target = planner->target,
                       .fusion = fusion,
                       .group = group,
                       .choices = choices_new(fusion, group),
                       .launches = planner->launches,
                       .graph_bucket = bucket,
                       .bucket_planner = planner->bucket_planner};
    const GPtrArray *launches = planner->launches->launches;
    const guint first = launches->len;
    if (!group->host)
        emit_group(&emitter);
    in_place_observe(planner->in_place, fusion, group, (Launch *const *)launches->pdata + first,
                     (int)(launches->len - first));

    int64_t typical[MAX_SYMBOLS] = {0};
    for (int s = 0; s < ir->graph->symbol_count; s++)
        typical[s] = ir->graph->symbols[s].typical;
    emitter_record_choices(&emitter, first, typical);
}

/* Lowers, selects and fuses, and again if that would overwrite state too early. */
static const Fusion *fuse_graph(const Planner *planner, const Graph *graph)
{
    UpdateOrder order = {.late = ARENA_NEW(planner->arena, bool, graph->tensor_count)};
    for (;;) {
        const Ir *ir = lower_graph(planner->arena, graph, planner->options, &order, planner->diag);
        if (!ir)
            return NULL;
        const Fusion *fusion = fuse(select_ir(ir, planner->target, planner->workspace_limited));
        if (state_order_holds(fusion, &order))
            return fusion;
    }
}

/* Takes one shape bucket's graph through the stages, and appends its launches and regions. Returns
 * false after reporting why it cannot. */
static bool run_stages(Planner *planner, const Graph *graph, const ShapeBucket *bucket)
{
    const Condition volumes = bucket->when[BY_VOLUME];
    const int errors = planner->diag->errors;

    const Fusion *fusion = fuse_graph(planner, graph);
    if (!fusion)
        return false;
    GString *out = dump_section(planner, STAGE_FUSION, volumes);
    if (out)
        fusion_print(out, fusion);
    if (!planner->boundaries)
        planner->boundaries = fusion->boundaries;

    if (planner->bucket_planner)
        bucket_planner_survey(planner->bucket_planner, fusion);
    for (guint i = 0; i < fusion->groups->len && planner->diag->errors == errors; i++)
        generate_group(planner, fusion, g_ptr_array_index(fusion->groups, i), bucket);
    return planner->diag->errors == errors;
}

/* Lays out one shape bucket's regions: those from `first` on. All buckets share the workspace. */
static void arrange_workspace(Planner *planner, const Graph *graph, const ShapeBucket *bucket,
                              guint first, bool is_largest)
{
    Arena *arena = planner->arena;
    const GPtrArray *regions = planner->launches->regions;
    const Size *bytes =
        workspace_arrange(arena, (Region **)regions->pdata + first, regions->len - first);
    /* Its size keeps growing past the bucket, where it no longer counts. */
    if (!is_largest)
        bytes = size_with(arena, SIZE_LEAST, bytes, bucket_bound(graph, bucket, bytes));
    planner->workspace_bytes = size_apply(arena, SIZE_GREATEST, planner->workspace_bytes, bytes);
}

/* Keeps the launches from `first` up to `end` to a range of volumes. */
static void confine(const GPtrArray *launches, guint first, guint end, Condition volumes)
{
    const bool all_sizes = first == 0 && volumes.min == 0;
    for (guint i = first; i < end; i++) {
        Condition *when = &((Launch *)g_ptr_array_index(launches, i))->when[BY_VOLUME];
        if (when->value)
            when->min = MAX(when->min, volumes.min);
        else if (!all_sizes)
            *when = volumes;
    }
}

/* Whether the launches from `first` on only repeat those from `previous` up to there. */
static bool repeats(const GPtrArray *launches, guint previous, guint first)
{
    Launch *const *all = (Launch *const *)launches->pdata;
    if (launches->len - first != first - previous)
        return false;
    for (guint i = 0; i < first - previous; i++)
        if (all[previous + i]->code != all[first + i]->code)
            return false;
    return true;
}

/* Plans each shape bucket. One that comes to the same kernels as the one above it joins that one.
 */
static bool plan_buckets(Planner *planner, const Graph *whole)
{
    ShapeBucket buckets[MOST_GRAPH_BUCKETS];
    const int count = graph_buckets(planner->arena, whole, buckets);
    GPtrArray *launches = planner->launches->launches, *regions = planner->launches->regions;
    /* The last bucket that was kept: its first launch, and the volumes that it serves so far. */
    guint kept = 0;
    Condition volumes = {0};
    for (int b = 0; b < count; b++) {
        const guint first = launches->len, first_region = regions->len;
        const Graph *graph = graph_for_bucket(planner->arena, whole, &buckets[b]);
        if (!run_stages(planner, graph, &buckets[b]))
            return false;
        if (b && repeats(launches, kept, first)) {
            g_ptr_array_set_size(launches, (gint)first);
            g_ptr_array_set_size(regions, (gint)first_region);
            volumes.min = buckets[b].when[BY_VOLUME].min;
        } else {
            arrange_workspace(planner, graph, &buckets[b], first_region, b == 0);
            confine(launches, kept, first, volumes);
            kept = first;
            volumes = buckets[b].when[BY_VOLUME];
        }
    }
    confine(launches, kept, launches->len, volumes);
    return true;
}

static Plan *make_plan(const Graph *graph, Planner planner)
{
    g_autoptr(Arena) arena = planner.arena = arena_new();
    const Launches *launches = planner.launches = launches_new(arena);
    planner.in_place = in_place_new(arena, graph);
    planner.workspace_bytes = size_constant(arena, 0);
    /* --schedule would give all of a group's own buckets the same kernel. */
    if (!planner.options->schedule)
        planner.bucket_planner = bucket_planner_new(arena, graph);
    if (!plan_buckets(&planner, graph))
        return NULL;

    Plan *plan = ARENA_NEW(arena, Plan, 1);
    *plan = (Plan){.graph = graph,
                   .target = planner.target,
                   .workspace_bytes = planner.workspace_bytes,
                   .code_count = (int)launches->codes->len,
                   .launch_count = (int)launches->launches->len,
                   .region_count = (int)launches->regions->len,
                   .boundary_count = (int)planner.boundaries->len,
                   .codes = (Code **)launches->codes->pdata,
                   .launches = (Launch **)launches->launches->pdata,
                   .regions = (Region **)launches->regions->pdata,
                   .boundaries = (Boundary **)planner.boundaries->pdata,
                   .updates = in_place_declared(planner.in_place)};
    plan->arena = g_steal_pointer(&arena);
    GString *out = dump_section(&planner, STAGE_PLAN, (Condition){0});
    if (out)
        plan_print(out, plan);
    return plan;
}

bool plan_dump_ir(const Graph *graph, const PlanOptions *options, Diag *diag)
{
    GString *out = options->dumps[STAGE_IR];
    if (!out)
        return true;
    g_autoptr(Arena) arena = arena_new();
    const Ir *lowered = lower_graph(arena, graph, options, NULL, diag);
    if (lowered)
        ir_print(g_string_append(out, "\n# ir\n"), lowered);
    return lowered != NULL;
}

Plan *plan_graph(const Graph *graph, const Target *target, const PlanOptions *options, Diag *diag)
{
    int64_t limit = options->limit_workspace ? options->workspace_limit : INT64_MAX - 1;
    int64_t least = INT64_MAX;
    /* The second attempt gives up what takes workspace only for speed. */
    for (int limited = 0; limited < 2; limited++) {
        Plan *plan = make_plan(graph, (Planner){.target = target,
                                                .options = options,
                                                .workspace_limited = limited,
                                                .diag = diag});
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
