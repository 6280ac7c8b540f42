/* Streamed rows: a row is read from memory in each pass. It runs any reduction. If the rows are too
 * few to fill the chip, several workgroups split each, and a second kernel merges their states. */
#include "kernels/reduce/row_kernel.h"

#include "schedule/vector_width.h"

enum { MOST_DEFAULT_SPLITS = 4096, LEAST_STEPS_PER_SPLIT = 4 };

static const ScheduleParameter unroll = {"unroll", 1, 16,
                                         .meaning = "the vectors that a thread has in flight"};
static const ScheduleParameter splits = {"splits", 2, 65535,
                                         .meaning = "the workgroups that share a row"};

/* The more that one step loads, the fewer need be in flight. */
static int most_steps_in_flight(const RowSchedule *s)
{
    if (s->run > 1)
        return 1;
    if (s->strip > 1)
        return 2;
    return s->vector_width >= 4 ? 4 : 8;
}

/* All the workgroups should be resident at once, so that none runs alone at the end. */
static int default_splits(const RowSchedule *s, const Target *target, int64_t steps)
{
    const int64_t unsplit = ceil_div(s->rows.typical, s->rows_per_workgroup);
    const int64_t count =
        MIN(resident_workgroups(s, target) / unsplit, steps / LEAST_STEPS_PER_SPLIT);
    return (int)CLAMP(count, 2, MOST_DEFAULT_SPLITS);
}

static const void *schedule_streamed(const Task *task)
{
    Choices *choices = task->choices;
    RowSchedule *s = row_schedule(task, false);
    const int64_t steps = ceil_div(s->length.typical, s->threads_per_row);
    s->unroll = choose_parameter(choices, &unroll, power_at_least(steps, most_steps_in_flight(s)));
    if (!task->group->rows.split)
        return s;
    s->splits =
        choose_parameter(choices, &splits, default_splits(s, task->fusion->ir->target, steps));
    ADD_CANDIDATE(choices, {&splits, s->splits * 2});
    ADD_CANDIDATE(choices, {&splits, (s->splits + 1) / 2});
    ADD_CANDIDATE(choices, {&unroll, 8});
    return s;
}

static void emit_streamed(Emitter *emitter, const void *schedule)
{
    const RowSchedule *s = schedule;
    const bool split = s->splits > 1;
    const RowKernel r = row_kernel_begin(emitter, s, split ? "partial" : NULL);
    row_kernel_passes(&r);
    if (split)
        row_kernel_save_states(&r);
    else
        row_kernel_store_results(&r);
    row_kernel_finish(&r);
    if (split)
        emit_row_merge(emitter);
}

const Implementation streamed_rows = {
    .name = "streamed rows",
    .family = FAMILY_REDUCE,
    .parameters =
        PARAMETER_LIST(&strip_parameter, &vector_width_parameter, &threads_per_row_parameter,
                       &rows_per_workgroup_parameter, &unroll, &splits),
    .schedule = schedule_streamed,
    .emit = emit_streamed,
};
