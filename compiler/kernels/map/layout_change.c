/* The layout change: a map with a large input that is contiguous along another axis than the
 * output. The domain is seen as a matrix whose rows are contiguous in the output and whose columns
 * are contiguous in that input. Each thread transposes a small tile of it in registers. */
#include "kernels/map/map.h"

#include "codegen/body.h"
#include "schedule/vector_width.h"

enum { THREADS = 256 };
/* In elements: the longest side of a thread's tile, the side of a workgroup's tile in LDS, and the
 * least that a thread should move. */
enum { MOST_SIDE = 8, LDS_TILE_SIDE = 64, THREAD_ELEMENTS = 16 };

static const ScheduleParameter input_width = {"lanes_across", 1, MOST_VECTOR_WIDTH,
                                              .meaning = "the vector width of the input"};
static const ScheduleParameter staged = {"staged", 0, 1,
                                         .meaning = "whether the input passes through LDS"};
static const ScheduleParameter threads_per_row = {
    "width", 1, MOST_WORKGROUP_THREADS,
    .meaning = "the threads that lie side by side in the output", .power_of_two = true};
static const ScheduleParameter unroll = {"unroll", 1, THREAD_ELEMENTS,
                                         .meaning = "the tiles that a thread has in flight",
                                         .power_of_two = true};

typedef struct {
    AxisRun cols; /* the output's fastest axes */
    AxisRun rows; /* all the others, with the input's fastest last */
    int threads, threads_per_row, unroll;
    int lds_bytes; /* 0 unless the input passes through LDS */
} LayoutSchedule;

/* The axes by the access's strides; NULL unless it has strides, and the fastest is 1. */
static const int *order_of(const Ir *ir, const Value *domain, const Access *access, Coords axes)
{
    Extent strides[MAX_IR_RANK];
    for (int i = 0; i < domain->rank; i++)
        if (!index_stride(access->offset, axes[i], &strides[i]))
            return NULL;
    const int *order = order_by_strides(ir->arena, domain->rank, domain->dims, strides);
    return extent_is(strides[order[domain->rank - 1]], 1) ? order : NULL;
}

/* The axis order of a large operand that is contiguous along another axis than the output, or NULL
 * if there is none. */
static const int *transposed_order(const Task *task)
{
    const Ir *ir = task->fusion->ir;
    const Value *domain = task->group->domain;
    const int fastest = map_output_order(task)[domain->rank - 1];
    Coords axes = coords_axes(ir->pool, domain->rank, domain->dims);
    const GArray *accesses = group_epilogue(task->fusion, task->group, domain, axes);
    for (guint i = 0; i < accesses->len; i++) {
        const Access *access = &g_array_index(accesses, Access, i);
        const int *order = order_of(ir, domain, access, axes);
        if (order && order[domain->rank - 1] != fastest &&
            index_uses(access->offset, axes[fastest]) &&
            access_is_heavy(access, extent_product(domain->dims, domain->rank).typical))
            return order;
    }
    return NULL;
}

/* Where both sides have runs shorter than a tile's, as in an image's small patches, a tile would be
 * stored element by element. A flat map stores whole vectors, and gathers them from the cache. */
static Fit fit_layout_change(const Task *task)
{
    const Value *domain = task->group->domain;
    const int *input = transposed_order(task);
    if (!input)
        return FIT_NEVER;
    const Extent down = domain->dims[input[domain->rank - 1]];
    const Extent across = domain->dims[map_output_order(task)[domain->rank - 1]];
    const bool runs_are_short =
        across.max < MOST_SIDE && down.max < 2 * MOST_SIDE && down.factor % MOST_SIDE;
    return runs_are_short ? FIT_NEVER : FIT_PREFERRED;
}

/* The fastest axes of `order`, up to one that is in the set `*taken`. They are added to it. */
static AxisRun take_fastest(const Value *domain, const int *order, uint64_t *taken)
{
    AxisRun run = axis_run_empty();
    int first = domain->rank;
    while (first && !(*taken >> order[first - 1] & 1))
        first--;
    for (int i = first; i < domain->rank; i++) {
        axis_run_append(&run, domain, order[i]);
        *taken |= UINT64_C(1) << order[i];
    }
    return run;
}

/* Sets the rows and columns. Returns the last axes of the rows, in which the input is contiguous.
 */
static AxisRun divide_axes(LayoutSchedule *s, const Task *task)
{
    const Value *domain = task->group->domain;
    const int *output = map_output_order(task), *input = transposed_order(task);
    const uint64_t input_fastest = UINT64_C(1) << input[domain->rank - 1];
    uint64_t taken = input_fastest;
    s->cols = take_fastest(domain, output, &taken);
    taken &= ~input_fastest;
    const AxisRun contiguous = take_fastest(domain, input, &taken);

    s->rows = axis_run_empty();
    for (int i = 0; i < domain->rank; i++)
        if (!(taken >> output[i] & 1))
            axis_run_append(&s->rows, domain, output[i]);
    for (int i = 0; i < contiguous.count; i++)
        axis_run_append(&s->rows, domain, contiguous.axes[i]);
    return contiguous;
}

/* A very short run goes to one thread whole, and its tile is then contiguous in memory. */
static int choose_tile_side(const Task *task, const ScheduleParameter *parameter,
                            const AxisRun *run)
{
    const bool whole = extent_is_fixed(run->length) && run->length.max <= MOST_SIDE;
    const int side = whole ? (int)run->length.max : axis_run_vector_width(run, task, false);
    return choose_divisor(task->choices, parameter, MIN(side, MOST_SIDE), run->length);
}

/* The bytes that one input element takes in LDS, or 0 if the input cannot pass through there: with
 * a second input, one of the two would be read without coalescing. */
static int staged_element_bytes(const Task *task)
{
    const Group *group = task->group;
    const Value *domain = group->domain;
    const GArray *accesses =
        group_epilogue(task->fusion, group, domain,
                       coords_axes(task->fusion->ir->pool, domain->rank, domain->dims));
    if (accesses->len != group->stores->len + 1)
        return 0;
    return type_info[g_array_index(accesses, Access, group->stores->len).buffer->type].bits / 8;
}

/* Without LDS, a wave should cover about as many elements across as down. `tiles_down` is the
 * number of tiles in a contiguous part of the input's column. */
static int unstaged_threads_per_row(const LayoutSchedule *s, int wave, int64_t tiles_down)
{
    int threads = 1;
    while (threads * threads * s->cols.vector_width < wave * s->rows.vector_width)
        threads *= 2;
    return MAX(threads, THREADS / power_at_least(tiles_down, THREADS));
}

static const void *schedule_layout_change(const Task *task)
{
    const Target *target = task->fusion->ir->target;
    Choices *choices = task->choices;
    LayoutSchedule s = {0};
    const AxisRun contiguous = divide_axes(&s, task);
    const int tile_cols = choose_tile_side(task, &vector_width_parameter, &s.cols);
    const int tile_rows = choose_tile_side(task, &input_width, &contiguous);
    s.cols.vector_width = tile_cols;
    s.rows.vector_width = tile_rows;
    const int64_t tiles_across = s.cols.length.typical / tile_cols;
    const int64_t tiles_down = contiguous.length.typical / tile_rows;

    /* Narrow vectors do not coalesce on both sides, unless they change threads in LDS. */
    const int tile_bytes = staged_element_bytes(task) * tile_rows * tile_cols;
    const bool narrow = MIN(tile_rows, tile_cols) < 4 && tiles_across > 1 && tiles_down > 1;
    const bool through_lds = tile_bytes && choose_parameter(choices, &staged, narrow);

    const int per_row = through_lds ? LDS_TILE_SIDE / tile_cols
                                    : unstaged_threads_per_row(&s, target->wave, tiles_down);
    s.threads = choose_threads(choices, target, THREADS);
    s.threads_per_row =
        choose_within(choices, &threads_per_row,
                      power_at_least(tiles_across, MIN(per_row, s.threads)), 1, s.threads);

    /* A thread needs several small tiles in flight, as long as that leaves two workgroups for each
     * compute unit. */
    const int64_t workgroups = tiles_across * (s.rows.length.typical / tile_rows) / s.threads;
    s.unroll = choose_parameter(
        choices, &unroll,
        power_at_least(workgroups / (2 * (int64_t)target->compute_units),
                       (int)ceil_div(THREAD_ELEMENTS, (int64_t)tile_rows * tile_cols)));
    if (through_lds)
        s.lds_bytes = (s.threads * s.unroll + s.threads_per_row) * tile_bytes;
    if (s.lds_bytes > target->lds_bytes)
        choices_refuse(choices, "it needs %d bytes of LDS; use fewer threads or lanes",
                       s.lds_bytes);

    for (int threads = 4; threads <= 64; threads *= 2)
        ADD_CANDIDATE(choices, {&threads_per_row, threads});
    if (tile_bytes)
        ADD_CANDIDATE(choices, {&staged, !through_lds});
    return ARENA_COPY(choices->arena, LayoutSchedule, &s, 1);
}

static void emit_layout_change(Emitter *emitter, const void *schedule)
{
    const LayoutSchedule *s = schedule;
    const Value *domain = emitter->group->domain;
    const int tile_cols = s->cols.vector_width, tile_rows = s->rows.vector_width;
    const Extent cols = whole_vectors(s->cols.length, tile_cols);
    const Extent rows = whole_vectors(s->rows.length, tile_rows);
    const int64_t rows_per_workgroup = (int64_t)s->threads / s->threads_per_row * s->unroll;
    Kernel *kernel = map_kernel_begin(emitter, "map/layout_change.hip", s->threads, s->unroll);
    kernel->lds_bytes = s->lds_bytes;
    kernel_constant(kernel, "threads_per_row", s->threads_per_row);
    kernel_extent(kernel, "cols", cols);
    kernel_extent(kernel, "rows", rows);
    kernel_flag(kernel, "staged", s->lds_bytes > 0);
    kernel_constant(kernel, "lds_bytes", s->lds_bytes);
    kernel_grid(kernel,
                size_apply(emitter->arena, SIZE_MUL, kernel_tiles(kernel, cols, s->threads_per_row),
                           kernel_tiles(kernel, rows, rows_per_workgroup)));

    const Index *at[MAX_IR_RANK];
    Body *body = body_new(kernel, tile_cols, tile_rows);
    axis_run_coords(&s->cols, domain, vector_position("i", cols, tile_cols, body_e(body)), at);
    axis_run_coords(&s->rows, domain, vector_position("j", rows, tile_rows, body_f(body)), at);
    body_epilogue(body, domain, at);
    body_split(body, "Inputs", "load(Index j, Index i)",
               "void apply(Index j, Index i, const Inputs &in)");
    kernel_finish(kernel, "map_layout_change");
}

const Implementation layout_change = {
    .name = "layout change",
    .family = FAMILY_MAP,
    .fit = fit_layout_change,
    .parameters = PARAMETER_LIST(&vector_width_parameter, &input_width, &staged,
                                 &workgroup_threads_parameter, &threads_per_row, &unroll),
    .schedule = schedule_layout_change,
    .emit = emit_layout_change,
};
