#include "kernels/reduce/row_kernel.h"

#include "codegen/launches.h"
#include "kernels/reduce/totals.h"
#include "schedule/vector_width.h"

#define FINISH "void finish(Index row, Index split, const Totals &totals)"

static const char *round_text(const RowKernel *r, int round)
{
    return arena_printf(r->emitter->arena, "totals.round%d", round);
}

static int rows_per_thread(const RowSchedule *s)
{
    return s->interleaved ? s->vector_width * s->strip : 1;
}

/* A body with an element for each of the thread's rows. */
static Body *rows_body(const RowKernel *r)
{
    return body_new(r->kernel, r->s->interleaved ? r->s->vector_width : 1, r->s->strip);
}

static int lds_bytes(const Emitter *emitter, const RowSchedule *s)
{
    const int wave = emitter->target->wave, threads = s->threads_per_row * s->rows_per_workgroup;
    const int row_threads_in_wave =
        s->interleaved ? MAX(wave / s->rows_per_workgroup, 1) : MIN(s->threads_per_row, wave);
    const int waves = s->threads_per_row / row_threads_in_wave;
    const int totals = waves * s->rows_per_workgroup * rows_per_thread(s);
    const int bytes = waves > 1 ? totals * state_bytes(emitter->group) : 0;
    /* A persistent workgroup alternates between two buffers, and ends by adding up its columns. */
    const Group *columns = emitter->group->column_sums;
    return columns ? MAX(2 * bytes, threads * s->vector_width * state_bytes(columns)) : bytes;
}

/* What is left of a short row is loaded at once. In a long one of vectors that would not repay its
 * registers. */
static int64_t last_vectors(const RowSchedule *s)
{
    enum { MANY_BATCHES = 4 };
    const int64_t step = (int64_t)s->threads_per_row * s->splits, batch = step * MAX(s->unroll, 1);
    const int64_t left =
        extent_is_fixed(s->length) ? s->length.max % batch : MIN(s->length.max, batch);
    const bool is_long =
        s->splits > 1 || (s->vector_width > 1 && s->length.typical >= MANY_BATCHES * batch);
    return is_long ? left > 0 : ceil_div(left, step);
}

static void add_totals(const RowKernel *r)
{
    Kernel *kernel = r->kernel;
    const Group *group = r->emitter->group;
    for (int round = 0; round < r->s->rounds; round++)
        totals_declare(kernel, group, round, arena_printf(r->emitter->arena, "Round%d", round),
                       rows_per_thread(r->s));
    kernel_open_struct(kernel, "Totals");
    for (int round = 0; round < r->s->rounds; round++)
        kernel_line(kernel, "Round%d round%d;", round, round);
    kernel_close_struct(kernel);
    for (int round = 0; round < r->s->rounds; round++)
        kernel_line(kernel,
                    "static HGC_FN Round%d &round(Totals &totals, Constant<%d>) { return %s; }",
                    round, round, round_text(r, round));
    if (group->column_sums)
        totals_declare(kernel, group->column_sums, 0, "ColumnSums", r->s->vector_width);
    else
        kernel_type(kernel, "ColumnSums", "Empty");
}

RowKernel row_kernel_begin(Emitter *emitter, const RowSchedule *s, const char *part)
{
    Kernel *kernel = kernel_begin(emitter, part);
    RowKernel r = {emitter, kernel, s, s->interleaved ? "e" : "0"};
    if (s->strip > 1)
        r.slot = arena_printf(emitter->arena, "f * %d + e", s->vector_width);
    kernel->threads = s->threads_per_row * s->rows_per_workgroup;
    kernel->lds_bytes = lds_bytes(emitter, s);
    if (kernel->lds_bytes > emitter->target->lds_bytes)
        choices_refuse(emitter->choices, "it needs %d bytes of LDS; use fewer threads or lanes",
                       kernel->lds_bytes);
    kernel->operations = (double)s->rows.typical * (double)s->length.typical * s->vector_width *
                         s->strip * s->run * emitter->group->anchors->len;
    if (s->persistent_workgroups)
        kernel_grid(kernel, size_constant(emitter->arena, s->persistent_workgroups));
    else
        kernel_grid(kernel,
                    size_with(emitter->arena, SIZE_MUL,
                              kernel_tiles(kernel, s->rows, s->rows_per_workgroup), s->splits));

    kernel_include(kernel, "reduce/rows.hip");
    kernel_extent(kernel, "rows", s->rows);
    kernel_extent(kernel, "length", s->length);
    kernel_flag(kernel, "interleaved", s->interleaved);
    kernel_constant(kernel, "threads_per_row", s->threads_per_row);
    kernel_constant(kernel, "rows_per_workgroup", s->rows_per_workgroup);
    kernel_constant(kernel, "passes", s->passes);
    kernel_constant(kernel, "rounds", s->rounds);
    /* With no test for the last row, the passes share what they compute. That costs registers, and
     * was no faster where a row spans waves. */
    kernel_flag(kernel, "whole_tiles",
                s->held_vectors && s->rows.factor % s->rows_per_workgroup == 0 &&
                    s->threads_per_row <= emitter->target->wave && !s->persistent_workgroups);
    kernel_constant(kernel, "held_vectors", s->held_vectors);
    kernel_constant(kernel, "unroll", s->unroll);
    kernel_constant(kernel, "last_vectors", last_vectors(s));
    kernel_constant(kernel, "splits", s->splits);
    kernel_constant(kernel, "persistent_workgroups", s->persistent_workgroups);
    add_totals(&r);
    return r;
}

/* The template's variable `name`, which counts vectors if `vectorised`, as a count of elements. */
static const Index *element_number(const RowKernel *r, const Body *body, const char *name,
                                   Extent count, bool vectorised)
{
    if (vectorised)
        return vector_position(name, count, r->s->vector_width, body_e(body));
    return index_variable(r->emitter->pool, name, count);
}

/* The number of the row that the body's element is in. */
static const Index *row_number(const RowKernel *r, const Body *body)
{
    const Index *row = element_number(r, body, "row", r->s->rows, r->s->interleaved);
    if (r->s->strip == 1)
        return row;
    const Group *group = r->emitter->group;
    const Extent fastest = group->domain->dims[group->rows.kept[group->rows.kept_count - 1]];
    const Index *slower =
        index_add(index_times(index_div(row, fastest), r->s->strip), body_f(body));
    return index_add(index_mul(slower, fastest), index_mod(row, fastest));
}

static const Index *place_in_row(const RowKernel *r, const Body *body)
{
    const Index *at = element_number(r, body, "at", r->s->length, !r->s->interleaved);
    return r->s->run > 1 ? index_add(index_times(at, r->s->run), body_f(body)) : at;
}

/* With `whole_row`, the reduced coordinates are 0. */
static Coords coordinates(const RowKernel *r, const Body *body, bool whole_row)
{
    const Value *domain = r->emitter->group->domain;
    const Rows *rows = &r->emitter->group->rows;
    const Index **at = ARENA_NEW(r->emitter->arena, const Index *, domain->rank);
    for (int i = 0; i < domain->rank; i++)
        at[i] = index_constant(r->emitter->pool, 0);
    coords_unflatten(row_number(r, body), rows->kept, rows->kept_count, domain->dims, at);
    if (!whole_row)
        coords_unflatten(place_in_row(r, body), rows->reduced, rows->reduced_count, domain->dims,
                         at);
    return at;
}

/* Lets the body use the results of the first `rounds` rounds. */
static void bind_rounds(const RowKernel *r, Body *body, int rounds)
{
    for (int round = 0; round < rounds; round++)
        totals_bind(body, r->emitter, round, round_text(r, round), r->slot);
}

void row_kernel_passes(const RowKernel *r)
{
    const Group *group = r->emitter->group;
    Body **bodies = ARENA_NEW(r->emitter->arena, Body *, r->s->passes);
    for (int pass = 0; pass < r->s->passes; pass++) {
        Body *body = bodies[pass] =
            body_new(r->kernel, r->s->vector_width, r->s->strip * r->s->run);
        Coords at = coordinates(r, body, false);
        if (pass && r->s->loads_early)
            body_load_early(body, bodies[0]);
        else if (pass)
            body_reuse(body, bodies[0]);
        if (r->s->carries)
            body_carry(body, bodies, pass);
        bind_rounds(r, body, pass);
        for (guint i = 0; i < group->stores->len; i++) {
            const Store *store = g_ptr_array_index(group->stores, i);
            if (!store->per_row && store->pass == pass)
                body_store(body, store, at);
        }
        totals_add(body, r->emitter, group, pass, at, round_text(r, pass), r->slot);
        if (!pass && group->column_sums)
            totals_add(body, r->emitter, group->column_sums, 0, at, "columns", "e");
    }
    body_split(bodies[0], "Inputs", ROW_LOAD, arena_printf(r->emitter->arena, ROW_PASS, 0));
    for (int pass = 1; pass < r->s->passes; pass++)
        body_function(bodies[pass], arena_printf(r->emitter->arena, ROW_PASS, pass));
}

void row_kernel_store_results(const RowKernel *r)
{
    const GPtrArray *stores = r->emitter->group->stores;
    Body *body = rows_body(r);
    Coords at = coordinates(r, body, true);
    bind_rounds(r, body, r->s->rounds);
    for (guint i = 0; i < stores->len; i++) {
        const Store *store = g_ptr_array_index(stores, i);
        if (store->per_row)
            body_store(body, store, at);
    }
    body_function(body, FINISH);
}

/* Writes the states in `totals` to new workspace, as row `row` of part number `split`. */
static void save_states(const RowKernel *r, Body *body, const Group *group, int splits,
                        const Index *row, const char *totals, const char *slot)
{
    Emitter *emitter = r->emitter;
    const Index *split = index_variable(emitter->pool, "split", extent_of(splits));
    const char *place =
        kernel_index_text(r->kernel, index_add(index_mul(split, group->rows.count), row));
    for (guint i = 0; i < group->anchors->len; i++) {
        if (!owns_state(group->anchors, i))
            continue;
        Value *anchor = g_ptr_array_index(group->anchors, i);
        Extent dims[] = {extent_of(splits), group->rows.count, extent_of(state_words(anchor))};
        Buffer *partial = emitter_scratch(emitter, "partial", anchor->args[0]->arithmetic, 3, dims);
        g_hash_table_insert(emitter->launches->partials, anchor, partial);
        body_line(body, "save_state(%s, %s, %s.%s[%s]);", kernel_writes(r->kernel, partial), place,
                  totals, totals_member(emitter, group, i), slot);
    }
}

void row_kernel_save_states(const RowKernel *r)
{
    Body *body = rows_body(r);
    save_states(r, body, r->emitter->group, r->s->splits, row_number(r, body), round_text(r, 0),
                r->slot);
    body_function(body, FINISH);
}

void row_kernel_save_column_sums(const RowKernel *r)
{
    Body *body = body_new(r->kernel, r->s->vector_width, 1);
    save_states(r, body, r->emitter->group->column_sums, r->s->persistent_workgroups,
                place_in_row(r, body), "columns", "e");
    body_function(body, "void finish_columns(Index at, Index split, const ColumnSums &columns)");
}

void row_kernel_finish(const RowKernel *r)
{
    kernel_finish(r->kernel, "reduce_rows");
}
