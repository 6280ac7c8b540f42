/* The sort of rows of any length: see templates/sort/radix.hip. */
#include "kernels/sort/items.h"
#include "schedule/vector_width.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, THREADS = DIGITS, MOST_TILE_BYTES = 32768 };

typedef struct {
    int held;
    Extent tiles;
} RadixSchedule;

static const void *schedule_radix(const Task *task)
{
    const Rows *rows = &task->group->rows;
    const int most = MOST_TILE_BYTES / THREADS / item_bytes(task->group);
    const int64_t units = task->fusion->ir->target->compute_units;
    const int64_t each = extent_mul(rows->count, rows->length).typical / (4 * units * THREADS);
    RadixSchedule s = {.held = choose_within(task->choices, &held_items_parameter,
                                             power_at_least(MAX(each, 4), MIN(most, 16)), 1, most)};
    s.tiles = extent_ceil_div(rows->length, extent_of((int64_t)THREADS * s.held));
    for (int held = 4; held <= most; held *= 2)
        ADD_CANDIDATE(task->choices, {&held_items_parameter, held});
    return ARENA_COPY(task->choices->arena, RadixSchedule, &s, 1);
}

/* What the kernels of one pass share. */
typedef struct {
    Emitter *emitter;
    const RadixSchedule *s;
    const Buffer *counts, *source;
    int shift;
} Pass;

static void add_counts(const Pass *pass, Kernel *kernel)
{
    kernel_extent(kernel, "tiles", pass->s->tiles);
    kernel_function(kernel, "i32 *counts()", "%s", kernel_writes(kernel, pass->counts));
}

static Kernel *tile_kernel_begin(const Pass *pass, const char *part)
{
    Emitter *emitter = pass->emitter;
    Kernel *kernel = items_kernel_begin(emitter, part, "sort/radix.hip", THREADS, pass->source);
    kernel_grid(kernel,
                kernel_tiles(kernel, extent_mul(emitter->group->rows.count, pass->s->tiles), 1));
    kernel_constant(kernel, "held", pass->s->held);
    kernel_line(kernel, "const Index shift = %s;",
                kernel_argument(kernel, size_constant(emitter->arena, pass->shift), "shift"));
    add_counts(pass, kernel);
    return kernel;
}

static void emit_offsets(const Pass *pass)
{
    enum { TILES_PER_THREAD = 8, LEAST_COLUMNS = 8 };
    const int per_digit = power_at_least(pass->s->tiles.typical / TILES_PER_THREAD,
                                         MOST_WORKGROUP_THREADS / LEAST_COLUMNS);
    const int threads = MAX(per_digit * LEAST_COLUMNS, DIGITS);
    const Extent rows = pass->emitter->group->rows.count;
    Kernel *kernel = along_kernel_begin(pass->emitter, "offsets", "sort/radix.hip", threads);
    kernel->operations = 0;
    kernel->lds_bytes = 4 * threads;
    kernel_grid(kernel, kernel_tiles(kernel, extent_scale(rows, DIGITS * per_digit / threads), 1));
    kernel_extent(kernel, "rows", rows);
    kernel_constant(kernel, "threads_per_digit", per_digit);
    add_counts(pass, kernel);
    kernel_finish(kernel, "radix_offsets");
}

static void emit_radix(Emitter *emitter, const void *schedule)
{
    const RadixSchedule *s = schedule;
    const Group *group = emitter->group;
    const Extent dims[] = {group->rows.count, extent_plus(s->tiles, 1), extent_of(DIGITS)};
    Pass pass = {emitter, s, .counts = emitter_scratch(emitter, "counts", TYPE_I32, 3, dims)};
    for (; pass.shift < key_bits(group); pass.shift += DIGIT_BITS) {
        Kernel *kernel = tile_kernel_begin(&pass, "count");
        kernel->lds_bytes = 4 * DIGITS;
        kernel_finish(kernel, "radix_count");
        emit_offsets(&pass);

        const bool is_last = pass.shift + DIGIT_BITS >= key_bits(group);
        const Buffer *target = is_last ? NULL : items_scratch(emitter, group->rows.length);
        const int waves = THREADS / emitter->target->wave;
        kernel = tile_kernel_begin(&pass, "move");
        kernel->lds_bytes =
            THREADS * s->held * item_bytes(group) + 4 * ((waves + 1) * DIGITS + 2 * waves);
        kernel_extent(kernel, "kept", is_last ? kept_places(group) : group->rows.length);
        items_kernel_put(kernel, target);
        kernel_finish(kernel, "radix_move");
        pass.source = target;
    }
}

const Implementation radix_sort = {
    .name = "radix",
    .family = FAMILY_SORT,
    .parameters = PARAMETER_LIST(&held_items_parameter),
    .schedule = schedule_radix,
    .emit = emit_radix,
};
