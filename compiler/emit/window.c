#include "schedule/window.h"
#include "emit/totals.h"
#include "schedule/lanes.h"

/* The coordinates of the body's outputs, at tap `tap`. */
static Coords coordinates(const Emitter *emitter, const WindowSchedule *s, const Body *body,
                          Extent tiles, const Index *tap)
{
    const Value *domain = emitter->group->domain;
    const Rows *rows = &emitter->group->rows;
    const Index **at = ARENA_NEW(emitter->arena, const Index *, domain->rank);
    Extent *dims = ARENA_COPY(emitter->arena, Extent, domain->dims, domain->rank);
    for (int i = 0; i < domain->rank; i++)
        at[i] = index_constant(emitter->pool, 0);
    if (s->strip > 1)
        dims[s->strip_axis] = extent_div(dims[s->strip_axis], extent_of(s->strip));
    coords_unflatten(lane_position("i", tiles, s->lanes, body_e(body)), rows->kept,
                     rows->kept_count, dims, at);
    if (s->strip > 1)
        at[s->strip_axis] = index_add(index_times(at[s->strip_axis], s->strip), body_f(body));
    coords_unflatten(tap, rows->reduced, rows->reduced_count, dims, at);
    return at;
}

void emit_window(Emitter *emitter)
{
    const Group *group = emitter->group;
    WindowSchedule s = schedule_window(emitter->fusion, group, emitter->choices);
    Extent tiles = extent_div(group->rows.count, extent_of((int64_t)s.lanes * s.strip));
    const char *lane = arena_printf(emitter->arena, "f * %d + e", s.lanes);
    Kernel *kernel = kernel_begin(emitter, NULL);
    kernel->threads = s.threads;

    kernel->operations = 2 * (double)group->rows.count.typical * (double)group->rows.length.typical;
    kernel_grid(kernel, kernel_tiles(kernel, tiles, s.threads));
    kernel_include(kernel, "window/window.hip");
    kernel_constant(kernel, "threads", s.threads);
    kernel_extent(kernel, "taps", group->rows.length);
    kernel_extent(kernel, "tiles", tiles);
    totals_declare(kernel, group, 0, "Totals", s.lanes * s.strip);

    const Index *tap = index_variable(emitter->pool, "tap", group->rows.length);
    Body *body = body_new(kernel, s.lanes, s.strip);
    body_unrolled(body, tap);
    totals_add(body, emitter, group, 0, coordinates(emitter, &s, body, tiles, tap), "t", lane);
    body_function(body, "void add_tap(Index i, Index tap, Totals &t)");

    body = body_new(kernel, s.lanes, s.strip);
    totals_bind(body, emitter, 0, "t", lane);
    body_epilogue(body, group->domain,
                  coordinates(emitter, &s, body, tiles, index_constant(emitter->pool, 0)));
    body_function(body, "void finish(Index i, const Totals &t)");
    kernel_finish(kernel, "window");
}
