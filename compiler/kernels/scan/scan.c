/* The scan: see templates/scan/scan.hip. */
#include "kernels/reduce/schedule.h"
#include "kernels/reduce/totals.h"
#include "kernels/scan/along.h"
#include "schedule/vector_width.h"

enum {
    THREADS = 256,
    THREAD_BYTES = 128, /* of registers that a thread's elements take */
    MOST_PARTS = 32,
    MOST_UNSPLIT_TILES = 4,
    TICKET_BYTES = 16 /* at the start of LDS */
};

static const ScheduleParameter unroll = {"unroll", 1, 16,
                                         .meaning = "the vectors that a thread takes from a tile"};
static const ScheduleParameter split = {"split", 0, 1,
                                        .meaning = "whether each tile has a workgroup of its own"};

typedef struct {
    bool interleaved, split;
    Extent rows, length; /* the one that lies along memory counts vectors */
    int width, threads_per_row, rows_per_workgroup, unroll;
    int record_words, lds_bytes;
} ScanSchedule;

static int number_bytes(const Group *group)
{
    return type_info[along_anchor(group)->arithmetic].bits / 8;
}

static int rule_for_width(const Task *task, Extent count)
{
    const Group *group = task->group;
    const Value *scan = along_anchor(group);
    IndexPool *pool = task->fusion->ir->pool;
    const Index *row = index_variable(pool, "row", group->rows.count);
    const Index *at = index_variable(pool, "at", group->rows.length);
    Coords coords = along_coords(group, row, at);
    GArray *accesses = group_epilogue(task->fusion, group, scan, coords);
    const GArray *loads = group_loads(task->fusion, group, scan->args[0], coords);
    g_array_append_vals(accesses, loads->data, loads->len);
    const int width = best_vector_width(accesses, group->rows.interleaved ? row : at, count,
                                        extent_product(scan->dims, scan->rank).typical, false);
    return MIN(width, group->rows.interleaved ? 4 : 8);
}

static int rule_for_threads_per_row(const ScanSchedule *s, const Target *target, int most_unroll)
{
    const int64_t length = s->length.typical, rows = s->rows.typical;
    const int fewest = power_at_least(ceil_div(length, most_unroll), MOST_WORKGROUP_THREADS);
    if (s->interleaved) {
        if (rows >= (int64_t)MOST_WORKGROUP_THREADS * target->compute_units)
            return 1;
        return MIN(MIN(fewest, MOST_PARTS), THREADS / power_at_least(rows, 16));
    }
    /* A few rows that one tile covers need no second kernel. */
    if (rows < target->compute_units && length <= (int64_t)MOST_WORKGROUP_THREADS * most_unroll)
        return power_at_least(ceil_div(length, 2), MOST_WORKGROUP_THREADS);
    return MAX(MIN(fewest, THREADS), power_at_least(length, 16));
}

static const void *schedule_scan(const Task *task)
{
    const Target *target = task->fusion->ir->target;
    const Group *group = task->group;
    const Value *scan = along_anchor(group);
    Choices *choices = task->choices;
    ScanSchedule s = {.interleaved = group->rows.interleaved,
                      .rows = group->rows.count,
                      .length = group->rows.length};
    Extent *vectors = s.interleaved ? &s.rows : &s.length;
    s.width =
        choose_divisor(choices, &vector_width_parameter, rule_for_width(task, *vectors), *vectors);
    *vectors = whole_vectors(*vectors, s.width);

    const int state_words = reducer_words(scan->along.reducer) + (scan->arg_count > 1);
    s.record_words = state_words * number_bytes(group) / 4 * (s.interleaved ? s.width : 1);
    /* A thread keeps a state beside each of its vectors. */
    const int most_unroll = power_at_least(THREAD_BYTES / (s.width * number_bytes(group)) /
                                               (scan->arg_count > 1 ? 2 : 1),
                                           s.interleaved ? 8 : 32 / s.record_words / 2);
    const int along = s.threads_per_row = choose_parameter(
        choices, &threads_per_row_parameter, rule_for_threads_per_row(&s, target, most_unroll));
    const int least = MAX(target->wave / along, 1);
    s.rows_per_workgroup =
        choose_within(choices, &rows_per_workgroup_parameter,
                      MAX(power_at_least(s.rows.typical, THREADS / along), least), least,
                      MOST_WORKGROUP_THREADS / along);
    s.unroll = choose_parameter(choices, &unroll,
                                (int)MIN(ceil_div(s.length.typical, along), most_unroll));

    const int64_t tiles = ceil_div(s.length.typical, (int64_t)along * s.unroll);
    const int64_t workgroups = ceil_div(s.rows.typical, s.rows_per_workgroup);
    s.split = choose_parameter(choices, &split,
                               !task->fusion->ir->workspace_limited && tiles > MOST_UNSPLIT_TILES &&
                                   workgroups < 4 * (int64_t)target->compute_units);
    const int parts = s.interleaved ? along : (int)ceil_div(along, target->wave);
    s.lds_bytes =
        TICKET_BYTES + (parts > 1 ? parts * s.rows_per_workgroup * 4 * s.record_words : 0);
    if (s.lds_bytes > target->lds_bytes)
        choices_refuse(choices, "it needs %d bytes of LDS; use fewer threads or lanes",
                       s.lds_bytes);
    for (int vectors_each = 2; vectors_each <= 8; vectors_each *= 2)
        ADD_CANDIDATE(choices, {&unroll, vectors_each});
    if (tiles > 1)
        ADD_CANDIDATE(choices, {&split, !s.split});
    return ARENA_COPY(choices->arena, ScanSchedule, &s, 1);
}

static void add_records(Kernel *kernel, const Buffer *records)
{
    kernel_function(kernel, "i64 *records()", "%s", kernel_writes(kernel, records));
}

static const Buffer *emit_cleared_records(Emitter *emitter, const ScanSchedule *s)
{
    const Extent blocks = extent_ceil_div(s->rows, extent_of(s->rows_per_workgroup));
    const Extent tiles =
        extent_ceil_div(s->length, extent_of((int64_t)s->threads_per_row * s->unroll));
    const Extent words = extent_plus(
        extent_scale(extent_mul(blocks, tiles), (int64_t)s->rows_per_workgroup * s->record_words),
        1);
    const Buffer *records = emitter_scratch(emitter, "records", TYPE_I64, 1, &words);
    Kernel *kernel = along_kernel_begin(emitter, "clear", "scan/clear.hip", THREADS);
    kernel->operations = 0;
    kernel_grid(kernel, kernel_tiles(kernel, words, THREADS));
    kernel_extent(kernel, "words", words);
    add_records(kernel, records);
    kernel_finish(kernel, "clear_records");
    return records;
}

static Coords vector_coords(const Emitter *emitter, const ScanSchedule *s, const Body *body)
{
    const Index *none = index_constant(emitter->pool, 0);
    const bool across = s->interleaved;
    return along_coords(
        emitter->group,
        vector_position("row", s->rows, across ? s->width : 1, across ? body_e(body) : none),
        vector_position("at", s->length, across ? 1 : s->width, across ? none : body_e(body)));
}

static void emit_scan(Emitter *emitter, const void *schedule)
{
    const ScanSchedule *s = schedule;
    const Value *scan = along_anchor(emitter->group);
    const Buffer *records = s->split ? emit_cleared_records(emitter, s) : NULL;
    Kernel *kernel = along_kernel_begin(emitter, NULL, "scan/scan.hip",
                                        s->threads_per_row * s->rows_per_workgroup);
    kernel->lds_bytes = s->lds_bytes;
    const Size *workgroups = kernel_tiles(kernel, s->rows, s->rows_per_workgroup);
    if (records) {
        const int64_t tile = (int64_t)s->threads_per_row * s->unroll;
        workgroups =
            size_apply(emitter->arena, SIZE_MUL, workgroups, kernel_tiles(kernel, s->length, tile));
        add_records(kernel, records);
    }
    kernel_grid(kernel, workgroups);
    kernel_extent(kernel, "rows", s->rows);
    kernel_extent(kernel, "length", s->length);
    kernel_flag(kernel, "interleaved", s->interleaved);
    kernel_flag(kernel, "split", s->split);
    kernel_constant(kernel, "width", s->width);
    kernel_constant(kernel, "threads_per_row", s->threads_per_row);
    kernel_constant(kernel, "rows_per_workgroup", s->rows_per_workgroup);
    kernel_constant(kernel, "unroll", s->unroll);
    kernel_constant(kernel, "record_words", s->record_words);
    kernel_type(kernel, "Number", "%s", type_info[scan->arithmetic].hip);
    kernel_type(kernel, "State", scan->arg_count > 1 ? "Segmented<%s<Number>>" : "%s<Number>",
                reducer_type(scan->along.reducer));

    Body *body = body_new(kernel, s->width, 1);
    Coords at = vector_coords(emitter, s, body);
    body_line(body, "x[e] = %s;", body_value(body, scan->args[0], at));
    if (scan->arg_count > 1)
        body_line(body, "first[e] = %s != 0;", body_value(body, scan->args[1], at));
    body_function(body,
                  "void load(Index row, Index at, Vec<Number, width> &x, Vec<bool, width> &first)");

    body = body_new(kernel, s->width, 1);
    body_bind(body, scan, "y[e]");
    body_epilogue(body, scan, vector_coords(emitter, s, body));
    body_function(body, "void store(Index row, Index at, const Vec<Number, width> &y)");
    kernel_finish(kernel, "scan_rows");
}

const Implementation scan_tiles = {
    .name = "tiles",
    .family = FAMILY_SCAN,
    .parameters = PARAMETER_LIST(&vector_width_parameter, &threads_per_row_parameter,
                                 &rows_per_workgroup_parameter, &unroll, &split),
    .schedule = schedule_scan,
    .emit = emit_scan,
};
