/* Held rows: a row that is passed over more than once, as by a norm or a softmax, is read once and
 * stays in registers. The kernel may also sum the columns, as layer norm's backward pass needs. */
#include "kernels/reduce/row_kernel.h"

#include "schedule/vector_width.h"

enum { MOST_HELD_VECTORS = 32, MOST_CARRIED_ELEMENTS = 32 };

static const ScheduleParameter workgroups = {"workgroups", 1, 65535,
                                             .meaning = "the workgroups that share out the rows"};
static const ScheduleParameter early = {
    "early", 0, 1, .meaning = "whether what later passes read is loaded with the row"};

static const ScheduleParameter carry = {
    "carry", 0, 1, .meaning = "whether later passes reuse what an earlier one computed"};

static Fit fit_held(const Task *task)
{
    const Group *group = task->group;
    return group->rows.held && (row_passes(task) > 1 || group->column_sums) ? FIT_PREFERRED
                                                                            : FIT_NEVER;
}

/* Each leaves a row of partial column sums to merge, so there are no more than run at once. Fewer
 * do if their threads hold many vectors. */
static int persistent_workgroups(const RowSchedule *s, const Target *target)
{
    const int resident = resident_workgroups(s, target) / MAX(s->held_vectors, 2);
    return (int)MIN(ceil_div(s->rows.typical, s->rows_per_workgroup),
                    MAX(resident, target->compute_units));
}

static const void *schedule_held(const Task *task)
{
    RowSchedule *s = row_schedule(task, true);
    s->held_vectors = (int)ceil_div(s->length.max, s->threads_per_row);
    if (s->held_vectors > MOST_HELD_VECTORS)
        choices_refuse(task->choices,
                       "along is %d; a row needs %" G_GINT64_FORMAT " threads or more",
                       s->threads_per_row, ceil_div(s->length.max, MOST_HELD_VECTORS));
    /* That saves the wait for a norm's weights after its sums, and costs registers. */
    const bool few_rows = s->rows.typical <= task->fusion->ir->target->compute_units;
    const bool has_room = s->held_vectors <= (few_rows ? 8 : 4) && s->threads_per_row <= 256;
    s->loads_early = choose_parameter(task->choices, &early, has_room && !task->group->column_sums);
    ADD_CANDIDATE(task->choices, {&early, !s->loads_early});
    if (s->strip * s->run == 1) {
        const bool fits = s->held_vectors * s->vector_width <= MOST_CARRIED_ELEMENTS;
        s->carries = choose_parameter(task->choices, &carry, fits);
        ADD_CANDIDATE(task->choices, {&carry, !s->carries});
    }
    if (task->group->column_sums)
        s->persistent_workgroups = choose_parameter(
            task->choices, &workgroups, persistent_workgroups(s, task->fusion->ir->target));
    return s;
}

static void emit_held(Emitter *emitter, const void *schedule)
{
    const RowKernel r = row_kernel_begin(emitter, schedule, NULL);
    row_kernel_passes(&r);
    row_kernel_store_results(&r);
    if (emitter->group->column_sums)
        row_kernel_save_column_sums(&r);
    row_kernel_finish(&r);
}

const Implementation held_rows = {
    .name = "held rows",
    .family = FAMILY_REDUCE,
    .fit = fit_held,
    .parameters =
        PARAMETER_LIST(&strip_parameter, &vector_width_parameter, &threads_per_row_parameter,
                       &rows_per_workgroup_parameter, &early, &carry, &workgroups),
    .schedule = schedule_held,
    .emit = emit_held,
};
