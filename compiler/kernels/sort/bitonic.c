/* The sort of rows that fit in a workgroup's registers: see templates/sort/short_rows.hip. */
#include "kernels/sort/items.h"
#include "schedule/vector_width.h"

enum { THREADS = 128, MOST_ROW_BYTES = 32768, THREAD_BYTES = 128 };

static const ScheduleParameter selector = {"bitonic", 0, 1,
                                           .meaning = "whether a row is sorted in registers"};

typedef struct {
    int held, threads_per_row, threads, lds_bytes;
} BitonicSchedule;

static Fit fit_bitonic(const Task *task)
{
    return task->group->rows.length.max * item_bytes(task->group) <= MOST_ROW_BYTES ? FIT_PREFERRED
                                                                                    : FIT_NEVER;
}

static const void *schedule_bitonic(const Task *task)
{
    const Target *target = task->fusion->ir->target;
    const Rows *rows = &task->group->rows;
    const int run = power_at_least(rows->length.max, MOST_ROW_BYTES);
    const int bytes = item_bytes(task->group), fewest = MAX(run / MOST_WORKGROUP_THREADS, 1);
    /* Comparisons within a thread are the cheapest, but few rows need many threads. */
    const int64_t each = rows->count.typical * run / (4 * THREADS * (int64_t)target->compute_units);
    const int rule = power_at_least(MAX(each, 4), MIN(THREAD_BYTES / bytes, 16));
    BitonicSchedule s = {.held = choose_within(task->choices, &held_items_parameter,
                                               CLAMP(rule, fewest, run), fewest, MIN(run, 32))};
    s.threads_per_row = run / s.held;
    s.threads = MAX(s.threads_per_row, THREADS);
    s.lds_bytes = s.threads * (s.held + 1) * bytes;
    if (s.lds_bytes > target->lds_bytes)
        choices_refuse(task->choices, "it needs %d bytes of LDS; hold fewer items", s.lds_bytes);
    for (int held = MAX(fewest, 4); held <= MIN(run, 16); held *= 2)
        ADD_CANDIDATE(task->choices, {&held_items_parameter, held});
    return ARENA_COPY(task->choices->arena, BitonicSchedule, &s, 1);
}

static void emit_bitonic(Emitter *emitter, const void *schedule)
{
    const BitonicSchedule *s = schedule;
    const Group *group = emitter->group;
    Kernel *kernel = items_kernel_begin(emitter, NULL, "sort/short_rows.hip", s->threads, NULL);
    kernel->lds_bytes = s->lds_bytes;
    /* Nothing runs where nothing is kept, so no kernel reads an empty row. */
    const Extent any = extent_least(kept_places(group), extent_of(1));
    kernel_grid(kernel, kernel_tiles(kernel, extent_mul(group->rows.count, any),
                                     s->threads / s->threads_per_row));
    kernel_extent(kernel, "kept", kept_places(group));
    kernel_flag(kernel, "interleaved", group->rows.interleaved);
    kernel_constant(kernel, "threads_per_row", s->threads_per_row);
    kernel_constant(kernel, "held", s->held);
    items_kernel_put(kernel, NULL);
    kernel_finish(kernel, "sort_short_rows");
}

const Implementation bitonic_sort = {
    .name = "bitonic",
    .family = FAMILY_SORT,
    .fit = fit_bitonic,
    .selector = &selector,
    .parameters = PARAMETER_LIST(&held_items_parameter),
    .schedule = schedule_bitonic,
    .emit = emit_bitonic,
};
