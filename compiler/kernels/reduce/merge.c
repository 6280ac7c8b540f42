/* The kernel that merges partial states from the workspace and stores the results. It ends a split
 * reduction, and it is all that is left to do for column sums that a kernel of held rows or a
 * product made. */
#include "kernels/reduce/row_kernel.h"

#include "codegen/launches.h"
#include "kernels/reduce/totals.h"
#include "schedule/vector_width.h"

static const Buffer *partial_states(const Emitter *emitter, guint anchor)
{
    return g_hash_table_lookup(emitter->launches->partials,
                               g_ptr_array_index(emitter->group->anchors, anchor));
}

/* The states lie as [splits, rows], which is a reduction of interleaved rows. */
static RowSchedule merge_schedule(const Emitter *emitter)
{
    const Extent rows = emitter->group->rows.count, splits = partial_states(emitter, 0)->dims[0];
    /* A product leaves a part for each wave. So many are slow to read unless in long runs, and with
     * all of a thread's loads in flight at once. */
    enum { MOST_HELD = 17 };
    const Group *maker = emitter->group->row_group;
    const bool has_many = maker && maker->family == FAMILY_CONTRACT;
    const int threads = has_many ? MOST_WORKGROUP_THREADS : ROW_KERNEL_THREADS;
    const int side_by_side = has_many ? 16 : 4;
    const int per_row = power_at_least(ceil_div(splits.factor, 4),
                                       threads / power_at_least(rows.typical, side_by_side));
    const int64_t each = ceil_div(splits.factor, per_row);
    return (RowSchedule){.interleaved = true,
                         .vector_width = 1,
                         .strip = 1,
                         .run = 1,
                         .rows = rows,
                         .length = splits,
                         .threads_per_row = per_row,
                         .rows_per_workgroup = MAX(power_at_least(rows.typical, threads / per_row),
                                                   emitter->target->wave / per_row),
                         .held_vectors = has_many && each <= MOST_HELD ? (int)each : 0,
                         .passes = 1,
                         .rounds = 1,
                         .unroll = power_at_least(each, 8),
                         .splits = 1};
}

void emit_row_merge(Emitter *emitter)
{
    const Group *group = emitter->group;
    const RowSchedule s = merge_schedule(emitter);
    const RowKernel r = row_kernel_begin(emitter, &s, "merge");
    Kernel *kernel = r.kernel;

    kernel_type(kernel, "Inputs", "Round0");
    kernel_open_function(kernel, "Inputs " ROW_LOAD);
    kernel_line(kernel, "Inputs in;");
    for (guint i = 0; i < group->anchors->len; i++)
        if (owns_state(group->anchors, i))
            kernel_line(kernel, "load_state(%s, at * rows + row, in.%s[0]);",
                        kernel_reads(kernel, partial_states(emitter, i)),
                        totals_member(emitter, group, i));
    kernel_line(kernel, "return in;");
    kernel_close_function(kernel);

    kernel_open_function(kernel, arena_printf(emitter->arena, ROW_PASS, 0));
    kernel_line(kernel, "totals.round0.merge(in);");
    kernel_close_function(kernel);
    row_kernel_store_results(&r);
    row_kernel_finish(&r);
}

static Fit fit_column_sums(const Task *task)
{
    return task->group->row_group ? FIT_PREFERRED : FIT_NEVER;
}

static void emit_column_sums(Emitter *emitter, const void *schedule G_GNUC_UNUSED)
{
    emit_row_merge(emitter);
}

const Implementation merged_column_sums = {
    .name = "column sums",
    .family = FAMILY_REDUCE,
    .fit = fit_column_sums,
    .emit = emit_column_sums,
};
