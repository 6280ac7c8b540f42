/* The window kernel: a reduction over a few taps, such as pooling or a depthwise convolution. */
#include "kernels/reduce/totals.h"
#include "kernels/window/schedule.h"
#include "schedule/vector_width.h"

/* In the order of the kept axes, except that runs of the fastest come before the next one. */
static void unflatten_in_runs(const Index *position, const Rows *rows, Extent run, Extent *dims,
                              const Index **at)
{
    const int count = rows->kept_count, fastest = rows->kept[count - 1];
    int axes[MAX_IR_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = rows->kept[i < count - 2 ? i : 2 * count - 3 - i];
    dims[fastest] = extent_div(dims[fastest], run);
    coords_unflatten(index_div(position, run), axes, count, dims, at);
    at[fastest] = index_add(index_mul(at[fastest], run), index_mod(position, run));
}

/* The coordinates of the body's outputs, at tap `tap`. */
static Coords coordinates(const Emitter *emitter, const WindowSchedule *s, const Body *body,
                          Extent blocks, const Index *tap)
{
    const Value *domain = emitter->group->domain;
    const Rows *rows = &emitter->group->rows;
    const Index **at = ARENA_NEW(emitter->arena, const Index *, domain->rank);
    Extent *dims = ARENA_COPY(emitter->arena, Extent, domain->dims, domain->rank);
    for (int i = 0; i < domain->rank; i++)
        at[i] = index_constant(emitter->pool, 0);
    if (s->strip > 1)
        dims[s->strip_axis] = extent_div(dims[s->strip_axis], extent_of(s->strip));
    if (s->stack > 1)
        dims[s->stack_axis] = extent_div(dims[s->stack_axis], extent_of(s->stack));
    const Index *position = vector_position("i", blocks, s->vector_width, body_e(body));
    if (s->run)
        unflatten_in_runs(position, rows, extent_of(s->run), dims, at);
    else
        coords_unflatten(position, rows->kept, rows->kept_count, dims, at);
    const Extent strip = extent_of(s->strip);
    if (s->strip > 1)
        at[s->strip_axis] =
            index_add(index_times(at[s->strip_axis], s->strip), index_mod(body_f(body), strip));
    if (s->stack > 1)
        at[s->stack_axis] =
            index_add(index_times(at[s->stack_axis], s->stack), index_div(body_f(body), strip));
    coords_unflatten(tap, rows->reduced, rows->reduced_count, dims, at);
    return at;
}

static void emit_window(Emitter *emitter, const void *schedule)
{
    const WindowSchedule *s = schedule;
    const Group *group = emitter->group;
    const int vectors = s->strip * s->stack;
    Extent blocks = extent_div(group->rows.count, extent_of((int64_t)s->vector_width * vectors));
    const char *slot = arena_printf(emitter->arena, "f * %d + e", s->vector_width);
    Kernel *kernel = kernel_begin(emitter, NULL);
    kernel->threads = s->threads;
    kernel->operations = 2 * (double)group->rows.count.typical * (double)group->rows.length.typical;
    kernel_grid(kernel, kernel_tiles(kernel, blocks, s->threads));
    kernel_include(kernel, "window/window.hip");
    kernel_constant(kernel, "threads", s->threads);
    kernel_extent(kernel, "taps", group->rows.length);
    kernel_extent(kernel, "blocks", blocks);
    totals_declare(kernel, group, 0, "Totals", s->vector_width * vectors);

    const Index *tap = index_variable(emitter->pool, "tap", group->rows.length);
    Body *body = body_new(kernel, s->vector_width, vectors);
    body_unrolled(body, tap);
    totals_add(body, emitter, group, 0, coordinates(emitter, s, body, blocks, tap), "totals", slot);
    body_function(body, "void add_tap(Index i, Index tap, Totals &totals)");

    body = body_new(kernel, s->vector_width, vectors);
    totals_bind(body, emitter, 0, "totals", slot);
    body_epilogue(body, group->domain,
                  coordinates(emitter, s, body, blocks, index_constant(emitter->pool, 0)));
    body_function(body, "void finish(Index i, const Totals &totals)");
    kernel_finish(kernel, "window");
}

const Implementation window_taps = {
    .name = "window",
    .family = FAMILY_WINDOW,
    .parameters = PARAMETER_LIST(&window_strip, &window_stack, &vector_width_parameter,
                                 &workgroup_threads_parameter),
    .schedule = schedule_window,
    .emit = emit_window,
};
