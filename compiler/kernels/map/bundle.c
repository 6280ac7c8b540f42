/* Several small maps in one launch. Each has a run of workgroups, which take its vectors in the
 * order of its output's memory. */
#include "kernels/map/map.h"

#include "codegen/body.h"
#include "schedule/vector_width.h"

enum { THREADS = 256 };

static Fit fit_bundle(const Task *task)
{
    return task->group->parts ? FIT_ALONE : FIT_NEVER;
}

/* Returns the workgroups that it takes. */
static int64_t add_part(Kernel *kernel, guint number)
{
    const Emitter *emitter = kernel->emitter;
    const Value *domain = emitter->group->parts->pdata[number];
    const int *order =
        order_by_strides(emitter->arena, domain->rank, domain->dims, domain->buffer->strides);
    AxisRun elements = axis_run_empty();
    for (int i = 0; i < domain->rank; i++)
        axis_run_append(&elements, domain, order[i]);
    const Index *position = index_variable(emitter->pool, "position", elements.length);
    const Index **at = coords_axes(emitter->pool, domain->rank, domain->dims);
    axis_run_coords(&elements, domain, position, at);
    const int width = best_vector_width(group_epilogue(emitter->fusion, emitter->group, domain, at),
                                        position, elements.length, elements.length.max, false);
    const Extent vectors = extent_div(elements.length, extent_of(width));

    kernel_line(kernel, "static HGC_FN Index vectors(Constant<%u>) { return %s; }", number,
                kernel_extent_text(kernel, vectors));
    Body *body = body_new(kernel, width, 1);
    axis_run_coords(&elements, domain, vector_position("i", vectors, width, body_e(body)), at);
    body_epilogue(body, domain, at);
    body_function(body, arena_printf(emitter->arena, "void apply(Constant<%u>, Index i)", number));
    kernel->operations += (double)elements.length.max;
    return ceil_div(vectors.max, THREADS);
}

static void emit_bundle(Emitter *emitter, const void *schedule G_GNUC_UNUSED)
{
    Kernel *kernel = kernel_begin(emitter, NULL);
    kernel->threads = THREADS;
    kernel_include(kernel, "map/bundle.hip");
    kernel_constant(kernel, "threads", THREADS);
    kernel_constant(kernel, "parts", emitter->group->parts->len);
    int64_t workgroups = 0;
    for (guint i = 0; i < emitter->group->parts->len; i++)
        workgroups += add_part(kernel, i);
    kernel_grid(kernel, size_constant(emitter->arena, workgroups));
    kernel_finish(kernel, "map_bundle");
}

const Implementation bundled_maps = {
    .name = "bundle", .family = FAMILY_MAP, .fit = fit_bundle, .emit = emit_bundle};
