/* Non-maximum suppression: see templates/sort/nms.hip. */
#include "ir/order.h"
#include "kernels/sort/items.h"
#include "schedule/vector_width.h"

static const void *schedule_nms(const Task *task)
{
    const Target *target = task->fusion->ir->target;
    const int rule = power_at_least(task->group->rows.length.typical / 2, MOST_WORKGROUP_THREADS);
    const int threads = choose_threads(task->choices, target, MAX(rule, target->wave));
    return ARENA_COPY(task->choices->arena, int, &threads, 1);
}

static void add_operands(Kernel *kernel, const Value *nms)
{
    const Emitter *emitter = kernel->emitter;
    const Value *boxes = nms->args[NMS_BOXES];
    const Index **at = item_coords(emitter, emitter->group->rows.length);
    Body *body = body_new(kernel, 1, 1);
    body_line(body, "return %s != 0;", body_value(body, nms->args[NMS_ADMITTED], at));
    body_function(body, "bool is_admitted(Index row, Index at)");

    kernel_type(kernel, "Box", "Vec<%s, 4>", type_info[boxes->arithmetic].hip);
    body = body_new(kernel, 4, 1);
    at[boxes->rank - 1] = body_e(body);
    body_line(body, "box[e] = %s;", body_value(body, boxes, at));
    body_function(body, "void load_box(Index row, Index at, Box &box)");

    body = body_new(kernel, 1, 1);
    at[0] = index_constant(emitter->pool, 0);
    body_line(body, "return %s;", body_value(body, nms->args[NMS_OVERLAP], at));
    body_function(body, "auto most_overlap()");
}

static void emit_nms(Emitter *emitter, const void *schedule)
{
    const int threads = *(const int *)schedule;
    const Group *group = emitter->group;
    const Value *nms = along_anchor(group);
    Kernel *kernel = items_kernel_begin(emitter, NULL, "sort/nms.hip", threads, NULL);
    kernel->lds_bytes = threads / emitter->target->wave * item_bytes(group);
    kernel_grid(kernel, kernel_tiles(kernel, group->rows.count, 1));
    kernel_extent(kernel, "kept", kept_places(group));
    const Extent dims[] = {group->rows.count, group->rows.length};
    kernel_function(kernel, "u8 *alive()", "%s",
                    kernel_writes(kernel, emitter_scratch(emitter, "alive", TYPE_U8, 2, dims)));
    add_operands(kernel, nms);

    Body *body = body_new(kernel, 1, 1);
    body_bind(body, nms, "index");
    body_epilogue(body, nms, item_coords(emitter, kept_places(group)));
    body_function(body, "void put(Index row, Index at, i32 index)");
    kernel_finish(kernel, "suppress_overlaps");
}

const Implementation greedy_suppression = {
    .name = "greedy",
    .family = FAMILY_NMS,
    .parameters = PARAMETER_LIST(&workgroup_threads_parameter),
    .schedule = schedule_nms,
    .emit = emit_nms,
};
