/* The first few items of long rows: see templates/sort/top.hip. If rows are few, several workgroups
 * share each, and a further kernel takes the first few of what they found. */
#include "kernels/sort/items.h"
#include "schedule/vector_width.h"

enum {
    LEAST_QUEUE = 256,
    MOST_QUEUE_BYTES = 32768,
    HELD = 4,
    MOST_THREADS = 512,
    LEAST_SHARE = 4096, /* items */
    WORKGROUPS_PER_UNIT = 8
};

static const ScheduleParameter selector = {
    "top", 0, 1, .meaning = "whether the items that are kept are picked without sorting the row"};
static const ScheduleParameter queue = {"queue", LEAST_QUEUE, MOST_QUEUE_BYTES / 4,
                                        .meaning = "the items that a workgroup queues in LDS",
                                        .power_of_two = true};
static const ScheduleParameter splits = {"splits", 1, 65535,
                                         .meaning = "the workgroups that share a row"};

typedef struct {
    int queue, threads, splits;
} TopSchedule;

static int shortest_queue(const Group *group)
{
    return MAX(power_at_least(2 * kept_places(group).max, MOST_QUEUE_BYTES), LEAST_QUEUE);
}

static Fit fit_top(const Task *task)
{
    const Group *group = task->group;
    if (shortest_queue(group) * item_bytes(group) > MOST_QUEUE_BYTES)
        return FIT_NEVER;
    return group->rows.length.max >= 4 * (int64_t)shortest_queue(group) ? FIT_PREFERRED
                                                                        : FIT_ON_REQUEST;
}

/* A share must be much longer than what it keeps. */
static int rule_for_splits(const Ir *ir, const Group *group, int64_t length)
{
    const int64_t share = MAX(LEAST_SHARE, 8 * kept_places(group).max);
    const int64_t wanted =
        WORKGROUPS_PER_UNIT * (int64_t)ir->target->compute_units / group->rows.count.typical;
    return ir->workspace_limited || length < 4 * share
               ? 1
               : (int)CLAMP(length / share, 1, MAX(wanted, 1));
}

static const void *schedule_top(const Task *task)
{
    const Ir *ir = task->fusion->ir;
    const Group *group = task->group;
    const int shortest = shortest_queue(group), longest = MOST_QUEUE_BYTES / item_bytes(group);
    const int64_t length = group->rows.length.typical;
    const int rule = length >= 2 * LEAST_SHARE ? MAX(2 * shortest, 4 * LEAST_QUEUE) : shortest;
    TopSchedule s = {
        .queue = choose_within(task->choices, &queue, MIN(rule, longest), shortest, longest)};
    s.threads = choose_within(task->choices, &workgroup_threads_parameter,
                              MIN(s.queue / HELD, MOST_THREADS),
                              MAX(s.queue / held_items_parameter.max, ir->target->wave),
                              MIN(s.queue, MOST_WORKGROUP_THREADS));
    s.splits = choose_parameter(task->choices, &splits, rule_for_splits(ir, group, length));
    for (int items = shortest; items <= longest; items *= 2)
        ADD_CANDIDATE(task->choices, {&queue, items});
    return ARENA_COPY(task->choices->arena, TopSchedule, &s, 1);
}

static void emit_top(Emitter *emitter, const void *schedule)
{
    const TopSchedule *s = schedule;
    const Group *group = emitter->group;
    const Extent kept = kept_places(group);
    const Buffer *source = NULL;
    for (int shares = s->splits;;) {
        const Buffer *found =
            shares > 1 ? items_scratch(emitter, extent_scale(kept, shares)) : NULL;
        Kernel *kernel = items_kernel_begin(emitter, found ? "partial" : NULL, "sort/top.hip",
                                            s->threads, source);
        kernel->lds_bytes = (s->queue + 2) * item_bytes(group);
        kernel_grid(kernel, kernel_tiles(kernel, extent_scale(group->rows.count, shares), 1));
        kernel_extent(kernel, "kept", kept);
        kernel_constant(kernel, "splits", shares);
        kernel_constant(kernel, "held", s->queue / s->threads);
        kernel_constant(kernel, "unroll", 8);
        items_kernel_put(kernel, found);
        kernel_finish(kernel, "sort_top");
        if (!found)
            return;
        source = found;
        shares = rule_for_splits(emitter->ir, group, found->dims[1].typical);
    }
}

const Implementation top_queue = {
    .name = "top",
    .family = FAMILY_SORT,
    .fit = fit_top,
    .selector = &selector,
    .parameters = PARAMETER_LIST(&queue, &workgroup_threads_parameter, &splits),
    .schedule = schedule_top,
    .emit = emit_top,
};
