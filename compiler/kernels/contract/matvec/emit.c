/* What templates/contract/matvec.hip needs to know. */
#include "kernels/contract/emit.h"

#include "kernels/contract/matvec/matvec.h"
#include "kernels/reduce/totals.h"

#include <inttypes.h>

#define ROW_PLACE "Index batch, Index run"
#define COLUMN_PLACE "Constant<%d>, Index batch, Index col, Index run"
#define TOTALS "const Vec<float, rounds + 1> &totals"

static void bind_totals(Body *body, Arena *arena, const GPtrArray *rounds, guint count)
{
    for (guint i = 0; i < count; i++)
        body_bind(body, rounds->pdata[i], arena_printf(arena, "totals[%u]", i));
}

static void add_round(Kernel *kernel, const MatvecSchedule *s, const GPtrArray *rounds, guint round,
                      const Body *row)
{
    Arena *arena = kernel->emitter->arena;
    const Value *reduction = rounds->pdata[round], *terms = reduction->args[0];
    const char *state = arena_printf(arena, "%s<float>", reducer_type(reduction->reduce.reducer));
    kernel_function(kernel, arena_printf(arena, "%s empty_total(Constant<%u>)", state, round),
                    "{}");

    Body *body = body_new(kernel, s->terms_per_run, 1);
    body_reuse(body, row);
    bind_totals(body, arena, rounds, round);
    const Index *run = product_variable(s->product, "run", K_DIM, s->terms_per_run),
                *at[MAX_IR_RANK];
    coords_unflatten(index_add(index_times(run, s->terms_per_run), body_e(body)), NULL, terms->rank,
                     terms->dims, at);
    const char *factors =
        reduction->reduce.reducer == REDUCER_SUM ? body_factors(body, terms, at) : NULL;
    body_line(body, factors ? "total.add_product(%s);" : "total.add(%s);",
              factors ? factors : body_value(body, terms, at));
    body_function(body, arena_printf(arena,
                                     "void reduce_row(Constant<%u>, " ROW_PLACE ", " TOTALS
                                     ", %s &total, const RawRow &in)",
                                     round, state));
}

static void add_row(Kernel *kernel, const MatvecSchedule *s, const GPtrArray *rounds)
{
    const Operand *row = &s->product->operands[0];
    Body *body = body_new(kernel, s->terms_per_run, 1);
    bind_totals(body, kernel->emitter->arena, rounds, rounds->len);
    body_line(body, "out[e] = %s;",
              body_value(body, row->value, matvec_coords(s, row, body_e(body))));
    body_split(body, "RawRow", "fetch_row(" ROW_PLACE ")",
               "void evaluate_row(" ROW_PLACE ", " TOTALS
               ", Vec<float, terms_per_run> &out, const RawRow &in)");
    for (guint round = 0; round < rounds->len; round++)
        add_round(kernel, s, rounds, round, body);
}

static void add_column(Kernel *kernel, const MatvecSchedule *s, int which)
{
    Arena *arena = kernel->emitter->arena;
    const Operand *matrix = &s->product->operands[1 + which];
    const char *raw = arena_printf(arena, "RawColumn%d", which);
    Body *body = body_new(kernel, s->terms_per_run, 1);
    body_line(body, "out[e] = %s;",
              body_value(body, matrix->value, matvec_coords(s, matrix, body_e(body))));
    body_split(body, raw, arena_printf(arena, "fetch_column(" COLUMN_PLACE ")", which),
               arena_printf(arena,
                            "void evaluate_column(" COLUMN_PLACE
                            ", Vec<float, terms_per_run> &out, const %s &in)",
                            which, raw));
}

static void add_packed_column(Kernel *kernel, const MatvecSchedule *s, int which)
{
    Arena *arena = kernel->emitter->arena;
    IndexPool *pool = kernel->emitter->pool;
    const Operand *matrix = &s->product->operands[1 + which];
    const Index *lane = index_variable(pool, "e", extent_of(s->terms_per_run));
    PackedRun run;
    packed_run(s->product, matrix, matvec_coords(s, matrix, lane), lane, &run);
    if (which == 0) {
        kernel_type(kernel, "Type", "%s", type_info[run.rounded_to].hip);
        kernel_type(kernel, "Scale", "%s",
                    type_holds(run.rounded_to, run.scale->exact) ? "Type" : "float");
        kernel_type(kernel, "Code", "%s", type_info[run.codes.buffer->type].hip);
    }
    const Index *none = index_constant(pool, 0), *first[MAX_IR_RANK];
    for (int i = 0; i < run.scale->rank; i++)
        first[i] = index_replace(run.at[i], lane, none);

    Body *body = body_new(kernel, 1, 1);
    const char *scale = body_value(body, run.scale, first);
    if (run.guard_count)
        scale = arena_printf(arena, "%s ? %s : not_a_number()",
                             kernel_guards_text(kernel, run.guard_count, run.guards), scale);
    body_line(body, "scale = exactly<Scale>(%s);", scale);
    if (run.zero)
        body_line(body, "zero = i32(%s);", body_value(body, run.zero, first));
    const char *factors = arena_printf(arena, "Factors%d", which);
    body_split(body, factors, arena_printf(arena, "fetch_factors(" COLUMN_PLACE ")", which),
               arena_printf(arena,
                            "void evaluate_column(" COLUMN_PLACE
                            ", Scale &scale, i32 &zero, const %s &in)",
                            which, factors));
    const Index *word =
        index_div(index_replace(run.codes.offset, lane, none), extent_of(s->terms_per_run / 4));
    const char *pointer = kernel_reads(kernel, run.codes.buffer);
    kernel_function(
        kernel, arena_printf(arena, "PackedRun<%s> fetch_column(" COLUMN_PLACE ")", factors, which),
        "{hgc::load<4, 16>(reinterpret_cast<const u32 *>(%s), Index(%s)), "
        "fetch_factors(Constant<%d>{}, batch, col, run)}",
        pointer, kernel_offset_text(kernel, word), which);
}

static void add_epilogue(Kernel *kernel, const Product *product)
{
    const Group *group = product->group;
    const Point point = product_point(product, product_variable(product, "batch", BATCHES, 1), NULL,
                                      product_variable(product, "col", COLS, 1), NULL);
    Coords at = result_coords(product, &point);
    Body *body = body_new(kernel, 1, 1);
    contract_bind(body, product, "0");
    body_epilogue(body, product_anchor(product, 0), at);
    for (guint i = 0; group->kept && i < group->stores->len; i++) {
        const Store *store = g_ptr_array_index(group->stores, i);
        guint number;
        if (g_ptr_array_find(group->kept, store->value, &number))
            body_line(body, "results[%u] = %s;", number,
                      body_value(body, store->value, coords_at(store->at, store->value->rank, at)));
    }
    body_split(body, "Inputs", "load_inputs(Index batch, Index col)",
               "void finish(Index batch, Index col, const Vec<Vec<float, 1>, products> &sums, "
               "Vec<float, kept + 1> &results, const Inputs &in)");
}

/* Adds the function `ride<number>`, and appends a call of it. */
static void add_rider_store(Kernel *kernel, const Store *store, int number, GString *calls)
{
    const Emitter *emitter = kernel->emitter;
    const Value *domain = emitter->group->domain;
    const Extent count = extent_product(domain->dims, domain->rank);
    const Index *at[MAX_IR_RANK];
    coords_unflatten(index_variable(emitter->pool, "i", count), NULL, domain->rank, domain->dims,
                     at);
    Body *body = body_new(kernel, 1, 1);
    body_hold(body, emitter->group->host->kept, "block.result");
    body_store(body, store, at);
    body_function(body,
                  arena_printf(emitter->arena, "void ride%d(Index i, const auto &block)", number));
    g_string_append_printf(
        calls, "\nif (col - %" PRId64 " < %" PRId64 ") ride%d(col - %" PRId64 ", block);",
        store->first_column, count.max, number, store->first_column);
}

static void add_riders(Kernel *kernel, const Group *host)
{
    Emitter *emitter = kernel->emitter;
    GString *calls = arena_text(emitter->arena);
    for (guint r = 0, number = 0; r < host->riders->len; r++) {
        const Group *rider = emitter->group = g_ptr_array_index(host->riders, r);
        for (guint i = 0; i < rider->stores->len; i++)
            add_rider_store(kernel, g_ptr_array_index(rider->stores, i), (int)number++, calls);
    }
    emitter->group = host;
    kernel_open_function(kernel, "void ride(Index col, const auto &block)");
    kernel_line(kernel, "%s", calls->str + 1);
    kernel_close_function(kernel);
}

/* No kernel writes weights, so they need not wait for the one before. */
static bool reads_only_weights(const MatvecSchedule *s)
{
    const Product *product = s->product;
    for (int which = 1; which <= product->products; which++) {
        const Operand *matrix = &product->operands[which];
        const GArray *loads =
            group_loads(product->fusion, product->group, matrix->value,
                        matvec_coords(s, matrix, index_constant(product->pool, 0)));
        for (guint i = 0; i < loads->len; i++) {
            const Access *load = &g_array_index(loads, Access, i);
            if (!load->buffer->tensor || load->buffer->tensor->kind != TENSOR_WEIGHTS ||
                load->guard_count || index_reads_memory(load->offset))
                return false;
        }
    }
    return true;
}

void emit_matvec(Emitter *emitter, const void *schedule)
{
    const MatvecSchedule *s = schedule;
    const Product *product = s->product;
    const Group *group = product->group;
    const GPtrArray *rounds = matvec_rounds(product);
    const int slots = s->teams * s->lines * s->steps,
              kept = group->kept ? (int)group->kept->len : 0;
    const int waves = (int)ceil_div(s->team, emitter->target->wave);
    const Extent batches = product_extent(product, BATCHES), cols = product_extent(product, COLS);

    Kernel *kernel = kernel_begin(emitter, NULL);
    kernel->threads = s->team * s->teams;
    kernel->resident = s->resident;
    kernel->awaits_itself = true;
    kernel->operations = 2.0 * product->products * (double)product_results(product).typical *
                         s->runs * s->terms_per_run;
    kernel->lds_bytes = 4 * (slots * (MAX(kept, 1) + product->products * waves) +
                             MAX((int)rounds->len, 1) * s->teams * waves);
    kernel_grid(kernel, size_apply(emitter->arena, SIZE_MUL, kernel_tiles(kernel, batches, 1),
                                   kernel_tiles(kernel, cols, slots)));
    kernel_include(kernel, "contract/matvec.hip");
    kernel_extent(kernel, "batches", batches);
    kernel_extent(kernel, "cols", cols);
    const struct {
        const char *name;
        int64_t value;
    } constants[] = {{"threads", kernel->threads},
                     {"products", product->products},
                     {"terms_per_run", s->terms_per_run},
                     {"runs", s->runs},
                     {"team", s->team},
                     {"held", s->held},
                     {"lines", s->lines},
                     {"steps", s->steps},
                     {"partner", group->partner},
                     {"rounds", rounds->len},
                     {"kept", kept},
                     {"lds_bytes", kernel->lds_bytes}};
    for (size_t i = 0; i < G_N_ELEMENTS(constants); i++)
        kernel_constant(kernel, constants[i].name, constants[i].value);
    kernel_flag(kernel, "whole_blocks", cols.factor % slots == 0);
    kernel_flag(kernel, "early", reads_only_weights(s));
    kernel_flag(kernel, "packed", s->packed);

    add_row(kernel, s, rounds);
    for (int which = 0; which < product->products; which++)
        (s->packed ? add_packed_column : add_column)(kernel, s, which);
    add_epilogue(kernel, product);
    if (group->riders)
        add_riders(kernel, group);
    kernel_finish(kernel, "contract_matvec");
}
