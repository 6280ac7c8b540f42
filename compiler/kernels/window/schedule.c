/* The thresholds here were set from timings on an H100. None has been timed on an AMD chip. */
#include "kernels/window/schedule.h"

#include "kernels/reduce/schedule.h"
#include "kernels/reduce/totals.h"
#include "schedule/vector_width.h"

enum {
    THREADS = 128,
    WIDEST_VECTOR = 8,
    WIDEST_STACKED_VECTOR = 4,
    LONGEST_STACKED_STRIP = 4,
    FEW_TAPS = 9,
    CHANNEL_AXIS = 1,
    /* For one thread: the weights and the states in its registers, and its unrolled taps. */
    MOST_WEIGHTS = 100,
    MOST_STATE_BYTES = 256,
    MOST_UNROLLED_TAPS = 400,
    LEAST_THREADS_PER_UNIT = 256
};

const ScheduleParameter window_strip = {"strip", 1, MOST_VECTOR_WIDTH,
                                        .meaning = "the neighbouring vectors that a thread takes"};
const ScheduleParameter window_stack = {"stack", 1, MOST_VECTOR_WIDTH,
                                        .meaning = "the strips that a thread takes"};

/* The value that is reduced: an element for each tap of each output. */
static const Value *taps_of(const Group *group)
{
    return ((const Value *)g_ptr_array_index(group->anchors, 0))->args[0];
}

/* Whether the input is at least twice the size of the output, as with a stride. */
static bool downsamples(const Group *group)
{
    return taps_of(group)->spread >= 2 * group->rows.count.typical;
}

/* Whether there is a filter, and it is the same all along `axis`. */
static bool shares_filter(const Task *task, int axis)
{
    const Value *taps = taps_of(task->group);
    Coords at = coords_axes(task->fusion->ir->pool, taps->rank, taps->dims);
    const GArray *loads = group_loads(task->fusion, task->group, taps, at);
    for (guint i = 0; loads->len > 1 && i < loads->len; i++)
        if (!index_uses(g_array_index(loads, Access, i).offset, at[axis]))
            return true;
    return false;
}

/* A thread may hold every tap's weight for each element of its vector. */
static int widest_vector(const Task *task)
{
    int width = WIDEST_VECTOR;
    while (width > 2 && width * task->group->rows.length.max > MOST_WEIGHTS)
        width /= 2;
    return width;
}

static int default_vector_width(const Task *task)
{
    const Group *group = task->group;
    const Rows *rows = &group->rows;
    const int width = reduction_vector_width(task, rows->kept, rows->kept_count, rows->count);
    if (!rows->kept_count || downsamples(group))
        return MIN(width, widest_vector(task));
    /* Along a spatial axis a vector makes no vector loads, but shares pixels as a strip does, and
     * its elements share their weights. */
    const int fastest = rows->kept[rows->kept_count - 1];
    const int64_t length = group->domain->dims[fastest].factor;
    if (rows->length.max > FEW_TAPS && length % 4 == 0 && shares_filter(task, fastest))
        return (int)gcd(length, rows->reduced_count == 1 ? WIDEST_VECTOR : 4);
    return MIN(width < 4 && length % 4 == 0 ? 4 : width, widest_vector(task));
}

/* The longest strip that pays. Small windows that step over their input overlap little, and then a
 * strip shares only the filter, if there is one, or makes up for narrow loads. */
static int longest_strip(const Task *task, int vector_width, int axis)
{
    const Rows *rows = &task->group->rows;
    const bool has_filter = shares_filter(task, axis);
    /* Channels share neither weights nor pixels. */
    if (!has_filter && shares_filter(task, rows->kept[rows->kept_count - 1]))
        return 1;
    if (!downsamples(task->group) || (has_filter && task->group->rows.length.max > FEW_TAPS))
        return 7;
    return vector_width < 4 || (has_filter && vector_width < WIDEST_VECTOR) ? 3 : 1;
}

/* Whether a block of that many `vectors` fits one thread, and leaves enough threads for the chip.
 */
static bool block_fits(const Task *task, int vector_width, int vectors)
{
    const Rows *rows = &task->group->rows;
    const int64_t outputs = (int64_t)vector_width * vectors;
    /* Large windows that share few pixels make long threads, so there must be more. */
    const int least_threads =
        LEAST_THREADS_PER_UNIT * (rows->length.max > FEW_TAPS && downsamples(task->group) ? 4 : 1);
    return outputs * state_bytes(task->group) <= MOST_STATE_BYTES &&
           rows->length.max * vectors <= MOST_UNROLLED_TAPS &&
           rows->count.typical / outputs >=
               least_threads * (int64_t)task->fusion->ir->target->compute_units;
}

/* Sets the default strip, on the fastest axis after the vector's that some strip divides. */
static void find_strip(WindowSchedule *s, const Task *task)
{
    static const int preferred[] = {4, 3, 7, 5, 2};
    const Rows *rows = &task->group->rows;
    for (int k = rows->kept_count - 1; k-- > 0 && s->strip_axis < 0;) {
        for (size_t i = 0; i < G_N_ELEMENTS(preferred); i++) {
            const int strip = preferred[i];
            if (task->group->domain->dims[rows->kept[k]].factor % strip ||
                rows->count.factor % ((int64_t)strip * s->vector_width))
                continue;
            s->strip_axis = rows->kept[k];
            s->stack_axis = k ? rows->kept[k - 1] : -1;
            ADD_CANDIDATE(task->choices, {&window_strip, strip}, {&window_stack, 1});
            if (s->strip == 1 && strip <= longest_strip(task, s->vector_width, s->strip_axis) &&
                block_fits(task, s->vector_width, strip))
                s->strip = strip;
        }
    }
}

/* Two short strips, one above the other, share a filter and most of their pixels. */
static void find_stack(WindowSchedule *s, const Task *task)
{
    const Group *group = task->group;
    const int width = MIN(s->vector_width, WIDEST_STACKED_VECTOR);
    if (s->stack_axis < 0 || s->strip == 1 || s->strip > LONGEST_STACKED_STRIP ||
        group->domain->dims[s->stack_axis].factor % 2 ||
        group->rows.count.factor % (2 * (int64_t)s->strip * width) ||
        !shares_filter(task, s->stack_axis))
        return;
    ADD_CANDIDATE(task->choices, {&window_strip, s->strip}, {&window_stack, 2});
    if (!downsamples(group) && block_fits(task, width, 2 * s->strip))
        s->stack = 2;
}

/* A block that takes over about 80 registers leaves too few waves to hide its loads. Along a
 * channels-last image, squares and columns are best: the threads beside them load the same pixels.
 */
static void lighten_block(WindowSchedule *s, const Task *task)
{
    const Rows *rows = &task->group->rows;
    const Extent *dims = task->group->domain->dims;
    if (s->stack_axis <= CHANNEL_AXIS || s->vector_width < WIDEST_STACKED_VECTOR ||
        rows->kept[rows->kept_count - 1] != CHANNEL_AXIS)
        return;
    const int64_t height = dims[s->stack_axis].factor;
    if (downsamples(task->group)) { /* windows of 3 x 3 still share a row */
        const int stack = height % 2 ? 3 : 2;
        if (rows->length.max == FEW_TAPS && height % stack == 0 &&
            block_fits(task, 2 * WIDEST_STACKED_VECTOR, stack)) {
            s->strip = 1;
            s->stack = stack;
        }
        return;
    }
    if (s->strip == 1)
        return;
    if (!shares_filter(task, s->strip_axis) && !block_fits(task, WIDEST_VECTOR, 4)) {
        s->strip = 1; /* a small pooling is better spread over more threads */
    } else if (dims[s->strip_axis].factor % 2 == 0 && height % 2 == 0) {
        const bool is_tall = rows->length.max <= FEW_TAPS && height % 4 == 0 &&
                             block_fits(task, 2 * WIDEST_STACKED_VECTOR, 8);
        s->strip = 2;
        s->stack = is_tall ? 4 : 2;
    } else if (s->strip > LONGEST_STACKED_STRIP) {
        s->vector_width = WIDEST_STACKED_VECTOR;
        if (rows->length.max <= FEW_TAPS && height % s->strip == 0) {
            s->stack = s->strip;
            s->strip = 1;
        }
    }
}

/* The kept axis along which the result is contiguous, if the input is so along another; else -1. */
static int crossing_axis(const Task *task)
{
    const Group *group = task->group;
    const Rows *rows = &group->rows;
    Coords at = coords_axes(task->fusion->ir->pool, group->domain->rank, group->domain->dims);
    const GArray *accesses = group_epilogue(task->fusion, group, group->domain, at);
    for (int k = 0; k < rows->kept_count - 1; k++)
        if (access_run(&g_array_index(accesses, Access, 0), at[rows->kept[k]]) == RUN_CONTIGUOUS)
            return rows->kept[k];
    return -1;
}

/* Where the result lies another way than the input, both loads and stores must fill sectors.
 * Threads take runs of a channels-last input's channels, or strips of a channels-last result's. */
static void cross_layouts(WindowSchedule *s, const Task *task)
{
    enum { LONGEST_RUN = 32, LONGEST_STRIP = 8 };
    const Rows *rows = &task->group->rows;
    const Extent *dims = task->group->domain->dims;
    const int axis = crossing_axis(task);
    if (axis < 0)
        return;
    const int64_t fastest = dims[rows->kept[rows->kept_count - 1]].factor;
    if (axis == rows->kept[rows->kept_count - 2]) {
        s->run = (int)gcd(fastest, LONGEST_RUN);
        s->vector_width = MIN(s->run, widest_vector(task));
    } else if (dims[axis].factor % 4 == 0) {
        const int strip = (int)gcd(dims[axis].factor, LONGEST_STRIP);
        *s = (WindowSchedule){
            .vector_width = 1, .strip = strip, .strip_axis = axis, .stack = 1, .stack_axis = -1};
        return;
    }
    while (s->strip * s->stack > 1 && !block_fits(task, s->vector_width, s->strip * s->stack))
        *(s->stack > 1 ? &s->stack : &s->strip) = 1;
}

/* A small kernel takes as long as one thread does, so each gets fewer outputs. */
static void spread_small_kernel(WindowSchedule *s, const Task *task)
{
    const Rows *rows = &task->group->rows;
    const int64_t threads =
        2 * LEAST_THREADS_PER_UNIT * (int64_t)task->fusion->ir->target->compute_units;
    if (s->strip * s->stack > 1 || s->run || rows->kept_count < 2)
        return;
    while (s->vector_width % 4 == 0 && rows->count.typical / s->vector_width < threads)
        s->vector_width /= 2;
}

const void *schedule_window(const Task *task)
{
    const Target *target = task->fusion->ir->target;
    const Rows *rows = &task->group->rows;
    const Extent *dims = task->group->domain->dims;
    Choices *choices = task->choices;
    WindowSchedule s = {.vector_width = default_vector_width(task),
                        .strip = 1,
                        .strip_axis = -1,
                        .stack = 1,
                        .stack_axis = -1};
    find_strip(&s, task);
    find_stack(&s, task);
    lighten_block(&s, task);
    /* A vector that wraps round a row's end shares no pixels with the next row's. */
    if (s.strip > 1)
        s.vector_width = (int)gcd(s.vector_width, dims[rows->kept[rows->kept_count - 1]].factor);
    cross_layouts(&s, task);
    spread_small_kernel(&s, task);
    if (s.strip_axis >= 0) {
        ADD_CANDIDATE(choices, {&window_strip, 1}, {&window_stack, 1});
        s.strip = choose_divisor(choices, &window_strip, s.strip, dims[s.strip_axis]);
    }
    if (s.stack_axis >= 0)
        s.stack = choose_divisor(choices, &window_stack, s.stack, dims[s.stack_axis]);
    if (s.stack > 1)
        s.vector_width = MIN(s.vector_width, WIDEST_STACKED_VECTOR);
    const Extent stacks = extent_div(rows->count, extent_of((int64_t)s.strip * s.stack));
    s.vector_width = choose_divisor(choices, &vector_width_parameter,
                                    (int)gcd(s.vector_width, stacks.factor), stacks);
    s.run = s.run % s.vector_width ? 0 : s.run;

    /* Each output reads its taps and writes one element. */
    const int64_t moved = (rows->length.max + 1) * s.vector_width * s.strip * s.stack;
    s.threads = choose_threads(
        choices, target,
        threads_worth_starting(target, THREADS, stacks.typical / s.vector_width, moved));
    ADD_CANDIDATE(choices, {&workgroup_threads_parameter, 256});
    return ARENA_COPY(choices->arena, WindowSchedule, &s, 1);
}
