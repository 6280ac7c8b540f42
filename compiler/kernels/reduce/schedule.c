/* The thresholds here were set from timings on an H100. None has been timed on an AMD chip. */
#include "kernels/reduce/schedule.h"

#include "kernels/reduce/totals.h"
#include "schedule/vector_width.h"

enum { THREADS = ROW_KERNEL_THREADS, MOST_LDS = 48 * 1024, LONGEST_STRIP = 8, NARROW_BELOW = 4 };
enum { LONG_ROW = 1 << 15 };
enum { LARGEST_BLOCK = 32 }; /* elements that a thread transposes */

const ScheduleParameter strip_parameter = {
    "shares", 0, 1, .meaning = "whether a thread takes several rows that read the same operand"};
const ScheduleParameter threads_per_row_parameter = {"along", 1, MOST_WORKGROUP_THREADS,
                                                     .meaning = "the threads that share a row",
                                                     .power_of_two = true};
const ScheduleParameter rows_per_workgroup_parameter = {"across", 1, MOST_WORKGROUP_THREADS,
                                                        .meaning = "the rows in a workgroup",
                                                        .power_of_two = true};

int reduction_vector_width(const Task *task, const int *axes, int count, Extent length)
{
    const Fusion *fusion = task->fusion;
    const Group *group = task->group;
    const Value *domain = group->domain;
    const Index **at = coords_axes(fusion->ir->pool, domain->rank, domain->dims);
    const Index *position = index_variable(fusion->ir->pool, "position", length);
    coords_unflatten(position, axes, count, domain->dims, at);
    GArray *accesses = group_epilogue(fusion, group, domain, at);
    for (guint i = 0; i < group->anchors->len; i++) {
        const Value *anchor = g_ptr_array_index(group->anchors, i);
        const GArray *loads = group_loads(fusion, group, anchor->args[0], at);
        g_array_append_vals(accesses, loads->data, loads->len);
    }
    /* Operands that are read many times over, as in a weight gradient, are no lighter for that. */
    int64_t elements = 1;
    for (guint i = 0; i < accesses->len; i++) {
        const Buffer *buffer = g_array_index(accesses, Access, i).buffer;
        elements = MAX(elements, extent_product(buffer->dims, buffer->rank).typical);
    }
    elements = group->family == FAMILY_WINDOW
                   ? group->rows.count.typical
                   : MIN(elements, extent_product(domain->dims, domain->rank).typical);
    return best_vector_width(accesses, position, length, elements, false);
}

/* Rows that differ only along a short axis, such as a filter's taps, may read the same elements of
 * an operand. One thread then takes them all, and loads those once. Returns that axis's length. */
static int shared_strip(const Fusion *fusion, const Group *group)
{
    const Rows *rows = &group->rows;
    if (!rows->interleaved || rows->kept_count < 2)
        return 1;
    const int axis = rows->kept[rows->kept_count - 2];
    const Value *domain = group->domain, *anchor = g_ptr_array_index(group->anchors, 0);
    const bool fills_chip =
        rows->split || rows->count.typical >= 1024 * (int64_t)fusion->ir->target->compute_units;
    if (!extent_is_fixed(domain->dims[axis]) || domain->dims[axis].max > LONGEST_STRIP ||
        !fills_chip)
        return 1;
    Coords at = coords_axes(fusion->ir->pool, domain->rank, domain->dims);
    const GArray *loads = group_loads(fusion, group, anchor->args[0], at);
    for (guint i = 0; i < loads->len; i++) {
        const Access *load = &g_array_index(loads, Access, i);
        if (!index_uses(load->offset, at[axis]) && access_is_heavy(load, anchor->args[0]->spread))
            return (int)domain->dims[axis].max;
    }
    return 1;
}

static int row_rounds(const Task *task)
{
    int rounds = 0;
    for (guint i = 0; i < task->group->anchors->len; i++) {
        const Value *anchor = g_ptr_array_index(task->group->anchors, i);
        rounds = MAX(rounds, task->fusion->pass[anchor->id] + 1);
    }
    return rounds;
}

int row_passes(const Task *task)
{
    int passes = row_rounds(task);
    for (guint i = 0; i < task->group->stores->len; i++) {
        const Store *store = g_ptr_array_index(task->group->stores, i);
        if (!store->per_row)
            passes = MAX(passes, store->pass + 1);
    }
    return passes;
}

/* Sets the vector width and the strip, and counts the rows or their length in those units. */
static void choose_vectors(RowSchedule *s, const Task *task)
{
    const Group *group = task->group;
    const Rows *rows = &group->rows;
    Extent *vectorised = s->interleaved ? &s->rows : &s->length;
    int width = s->interleaved
                    ? reduction_vector_width(task, rows->kept, rows->kept_count, s->rows)
                    : reduction_vector_width(task, rows->reduced, rows->reduced_count, s->length);

    /* The states of all a workgroup's rows must fit in LDS, where the waves combine them. */
    const int most_states = MOST_LDS / (state_bytes(group) * THREADS);
    const int strip = s->passes == 1 ? shared_strip(task->fusion, group) : 1;
    if (strip > 1 && strip <= most_states && choose_parameter(task->choices, &strip_parameter, 1))
        s->strip = strip;
    while (s->interleaved && width > 1 &&
           (width * s->strip > most_states || width * s->run > LARGEST_BLOCK))
        width /= 2;

    /* With a strip, a vector stays within the fastest axis. */
    Extent run = s->strip > 1 ? group->domain->dims[rows->kept[rows->kept_count - 1]] : *vectorised;
    s->vector_width =
        choose_divisor(task->choices, &vector_width_parameter, (int)gcd(width, run.factor), run);
    *vectorised = extent_div(*vectorised, extent_of((int64_t)s->vector_width * s->strip));
}

/* Where rows are interleaved in the input but contiguous in the result, a thread takes a run of
 * each, and stores it as a vector. Returns the run's length. */
static int crossing_run(const Task *task)
{
    const Group *group = task->group;
    const Value *domain = group->domain;
    const int axis = group->rows.reduced[group->rows.reduced_count - 1];
    Coords at = coords_axes(task->fusion->ir->pool, domain->rank, domain->dims);
    const GArray *accesses = group_epilogue(task->fusion, group, domain, at);
    for (guint i = 0; i < accesses->len; i++) {
        const Access *access = &g_array_index(accesses, Access, i);
        if (access_is_heavy(access, extent_product(domain->dims, domain->rank).typical) &&
            access_run(access, at[axis]) == RUN_CONTIGUOUS)
            return (int)gcd(domain->dims[axis].factor,
                            CLAMP(128 / type_info[access->buffer->type].bits, 1, 8));
    }
    return 1;
}

/* A wave's loads run along 8 vectors of rows, and its stores along the threads of each row. */
static void arrange_crossing(RowSchedule *s, int64_t length, bool held)
{
    enum { SIDE_BY_SIDE = 8, LEAST_PER_ROW = 4 };
    s->threads_per_row = power_at_least(length, THREADS / SIDE_BY_SIDE);
    while (!held && s->threads_per_row > LEAST_PER_ROW &&
           round_up(length, s->threads_per_row) * 4 > length * 5)
        s->threads_per_row /= 2;
    s->rows_per_workgroup = SIDE_BY_SIDE;
}

/* Rows lie side by side in memory, so neighbouring threads take neighbouring rows. */
static void arrange_interleaved(RowSchedule *s, const Task *task, int64_t length)
{
    const int64_t rows = s->rows.typical;
    const int units = task->fusion->ir->target->compute_units;
    int side_by_side = power_at_least(rows, 32);
    for (; side_by_side > 4; side_by_side /= 2) {
        const bool wastes_threads = round_up(rows, side_by_side) * 4 > rows * 5;
        const bool leaves_units_idle =
            !task->group->rows.split && side_by_side > 8 && rows / side_by_side < units;
        if (!wastes_threads && !leaves_units_idle)
            break;
    }
    const int elements_per_thread = rows > 65536 ? 8 : 4;
    s->threads_per_row =
        power_at_least(ceil_div(length, elements_per_thread), THREADS / side_by_side);
    s->rows_per_workgroup = power_at_least(rows, THREADS / s->threads_per_row);
}

/* The vectors that a thread takes of a row that is up to `length` vectors long. */
typedef struct {
    int64_t length;
    int vectors;
} Threshold;

/* With few rows the time is one row's latency, so a short row is spread as wide as it goes. */
static const Threshold with_few_rows[] = {{512, 1}, {INT64_MAX, 8}};
/* Otherwise a thread should have 32 bytes or more in flight. */
static const Threshold with_many_rows[] = {{16, 4}, {512, 2}, {2048, 4}, {INT64_MAX, 8}};

static int look_up(const Threshold *table, int64_t length)
{
    while (length > table->length)
        table++;
    return table->vectors;
}

static int vectors_per_thread(int64_t length, int vector_width, bool few_rows, int wave)
{
    if (few_rows)
        return look_up(with_few_rows, length);
    if (vector_width >= NARROW_BELOW)
        return look_up(with_many_rows, length);
    /* Narrow vectors go by elements. A row of middling length gets up to a wave, to coalesce. */
    const Threshold with_narrow_vectors[] = {
        {8, 8},
        {16 * (int64_t)wave, MAX((int)ceil_div(length, wave), 8 / vector_width)},
        {INT64_MAX, 16 / vector_width}};
    return look_up(with_narrow_vectors, length);
}

/* Each row is contiguous in memory, so neighbouring threads share a row. */
static void arrange_contiguous(RowSchedule *s, const Task *task, int64_t length, bool held)
{
    const Target *target = task->fusion->ir->target;
    const bool few_rows = s->rows.typical < 4 * (int64_t)target->compute_units;
    /* Many threads to a row keep few rows in progress, so one that is read again is still in the
     * cache. */
    int most = held || s->passes > 1 || few_rows ? MOST_WORKGROUP_THREADS : THREADS;
    /* Narrow loads wait more, so a compute unit must have room for several workgroups, unless their
     * rows would then not stay in the cache. */
    if (!held && s->vector_width < NARROW_BELOW && s->rows.typical > target->compute_units &&
        length <= LONG_ROW)
        most = MIN(most, MOST_WORKGROUP_THREADS / 2);
    s->threads_per_row = power_at_least(
        ceil_div(length, vectors_per_thread(length, s->vector_width, few_rows, target->wave)),
        most);
    /* Three vectors each leave no thread idle, and within a wave the sums need no barrier. So do
     * five, if that leaves enough threads. */
    const bool has_many =
        s->rows.typical * length / 5 >= 2 * THREADS * (int64_t)target->compute_units;
    for (int each = 3; held && each <= (has_many ? 5 : 3); each += 2)
        if (length % each == 0 && is_power_of_two(length / each) && length / each >= 4 &&
            length / each <= (each == 3 && has_many ? 64 : target->wave))
            s->threads_per_row = (int)length / each;

    int threads = THREADS;
    if (!task->group->column_sums) {
        const int64_t elements = ceil_div(length * s->vector_width, s->threads_per_row);
        threads = threads_worth_starting(target, few_rows ? 64 : 128,
                                         s->rows.typical * s->threads_per_row,
                                         elements * MIN(s->passes, 2));
    } else if (length <= 4 * (int64_t)target->wave) {
        /* Persistent workgroups are few and must not idle at barriers: keep a row in one wave. */
        s->threads_per_row = MIN(s->threads_per_row, target->wave);
    }
    s->rows_per_workgroup = power_at_least(s->rows.typical, MAX(threads / s->threads_per_row, 1));
    if (task->group->rows.split)
        s->threads_per_row = MIN(s->threads_per_row, THREADS);
}

static void add_arrangement_candidates(const RowSchedule *s, Choices *choices)
{
    for (int per_row = MAX(s->threads_per_row / 4, 1); per_row <= s->threads_per_row * 4;
         per_row *= 2)
        for (int threads = 128; threads <= 512; threads *= 2)
            if (per_row <= threads)
                ADD_CANDIDATE(choices, {&threads_per_row_parameter, per_row},
                              {&rows_per_workgroup_parameter, threads / per_row});
}

RowSchedule *row_schedule(const Task *task, bool held)
{
    const Rows *rows = &task->group->rows;
    Choices *choices = task->choices;
    RowSchedule s = {.interleaved = rows->interleaved,
                     .strip = 1,
                     .run = 1,
                     .rows = rows->count,
                     .length = rows->length,
                     .passes = row_passes(task),
                     .rounds = row_rounds(task),
                     .splits = 1};
    if (s.interleaved && s.passes > s.rounds && rows->reduced_count) {
        s.run = crossing_run(task);
        s.length = extent_div(s.length, extent_of(s.run));
    }
    choose_vectors(&s, task);

    /* The registers must hold the longest row. */
    const int64_t length = held ? s.length.max : s.length.typical;
    if (s.run > 1)
        arrange_crossing(&s, length, held);
    else if (s.interleaved)
        arrange_interleaved(&s, task, length);
    else
        arrange_contiguous(&s, task, length, held);
    s.threads_per_row = choose_parameter(choices, &threads_per_row_parameter, s.threads_per_row);
    const int least = MAX(task->fusion->ir->target->wave / s.threads_per_row, 1);
    const int most = MOST_WORKGROUP_THREADS / s.threads_per_row;
    s.rows_per_workgroup = choose_within(choices, &rows_per_workgroup_parameter,
                                         CLAMP(s.rows_per_workgroup, least, most), least, most);
    add_arrangement_candidates(&s, choices);
    return ARENA_COPY(choices->arena, RowSchedule, &s, 1);
}

int resident_workgroups(const RowSchedule *s, const Target *target)
{
    enum { RESIDENT_THREADS = 1024 }; /* on a compute unit */
    return target->compute_units *
           MAX(RESIDENT_THREADS / (s->threads_per_row * s->rows_per_workgroup), 1);
}
