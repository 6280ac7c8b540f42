/* How a one-row product's threads share the matrix. The rules were set from timings on an H100. */
#include "kernels/contract/dequantised.h"
#include "kernels/contract/matvec/matvec.h"
#include "schedule/vector_width.h"

enum {
    THREADS = 256,
    VECTORS_IN_FLIGHT = 4, /* for each thread */
    WORKGROUPS_PER_UNIT = 4,
    RESIDENT_THREADS = 512 /* of a compute unit, where they hold two steps' loads */
};

static const ScheduleParameter selector = {"matvec", 0, 1,
                                           .meaning = "whether to use the one-row loop"};
static const ScheduleParameter loads = {
    "loads", 1, 64, .meaning = "the vectors in flight in a thread, which set runs and columns"};
static const ScheduleParameter runs_held = {"runs", 1, MOST_HELD_RUNS,
                                            .meaning = "the runs of the row that a thread holds"};
static const ScheduleParameter lines = {
    "columns", 1, 16, .meaning = "the columns that a thread has in flight", .power_of_two = true};
static const ScheduleParameter resident = {
    "resident", 0, 8,
    .meaning = "the workgroups on each compute unit that share out the columns, or 0 for one step"};

Coords matvec_coords(const MatvecSchedule *s, const Operand *operand, const Index *lane)
{
    const Product *product = s->product;
    const Index *run = product_variable(product, "run", K_DIM, s->terms_per_run);
    const Point point =
        operand_point(product, operand, product_variable(product, "batch", BATCHES, 1),
                      operand->side == COLS ? product_variable(product, "col", COLS, 1) : NULL,
                      index_add(index_times(run, s->terms_per_run), lane));
    return operand_coords(product, operand, &point);
}

static int earlier_first(const void *a, const void *b)
{
    return (*(const Value *const *)a)->id - (*(const Value *const *)b)->id;
}

GPtrArray *matvec_rounds(const Product *product)
{
    const GPtrArray *values = product->group->values;
    GPtrArray *rounds = arena_list(product->fusion->ir->arena);
    for (guint i = 0; i < values->len; i++)
        if (((const Value *)values->pdata[i])->op == OP_REDUCE)
            g_ptr_array_add(rounds, values->pdata[i]);
    g_ptr_array_sort(rounds, earlier_first);
    return rounds;
}

/* A schedule that names a tile is for another loop. */
static bool names_tiles(const Schedule *schedule)
{
    for (int i = 0; schedule && i < schedule->count; i++)
        if (g_str_has_prefix(schedule->settings[i].name, "tile_"))
            return true;
    return false;
}

static Fit fit_matvec(const Task *task)
{
    const Product *product = task->part;
    if (!product->contract->matvec_run)
        return FIT_NEVER;
    if (task->group->riders || matvec_rounds(product)->len)
        return FIT_ALONE;
    return names_tiles(task->choices->forced) || names_tiles(task->choices->tuned) ? FIT_ON_REQUEST
                                                                                   : FIT_PREFERRED;
}

static bool is_packed(const MatvecSchedule *s)
{
    const Product *product = s->product;
    const Index *lane = index_variable(product->pool, "e", extent_of(s->terms_per_run));
    PackedRun runs[2];
    for (int i = 0; i < product->products; i++) {
        const Operand *matrix = &product->operands[1 + i];
        if (!packed_run(product, matrix, matvec_coords(s, matrix, lane), lane, &runs[i]) ||
            runs[i].rounded_to != runs[0].rounded_to ||
            runs[i].codes.buffer->type != runs[0].codes.buffer->type ||
            runs[i].scale->exact != runs[0].scale->exact)
            return false;
    }
    return true;
}

static int team_for(int runs, int held, int wave)
{
    const int64_t least = ceil_div(runs, held);
    return least < wave ? MAX(power_at_least(least, wave), 4) : (int)round_up(least, wave);
}

/* The fewest runs that keep a team within a usual workgroup, or more if that idles fewer threads.
 */
static int rule_for_held(const MatvecSchedule *s, int wave, int vectors, int fewest, int most)
{
    const int team =
        THREADS * (s->terms_per_run == SCALE_RUN ? 2 : 1) / MAX(vectors / MOST_HELD_RUNS, 1);
    const int first = (int)CLAMP(ceil_div(s->runs, team), fewest, most);
    int best = first;
    for (int held = first + 1; held <= MIN(most, first + 3); held++)
        if (9 * held * team_for(s->runs, held, wave) < 8 * best * team_for(s->runs, best, wave))
            best = held;
    return best;
}

/* Converting codes leaves little time to spare, so such workgroups stay for several steps, which
 * share the work on the row. */
static void choose_steps(MatvecSchedule *s, Choices *choices)
{
    const int threads = s->team * s->teams;
    s->resident =
        choose_within(choices, &resident, s->packed ? MAX(RESIDENT_THREADS / threads, 1) : 0, 0,
                      MIN(resident.max, MOST_WORKGROUP_THREADS / threads));
    const int64_t all = ceil_div(product_results(s->product).typical, (int64_t)s->teams * s->lines);
    const int64_t at_once = (int64_t)s->resident * s->product->target->compute_units;
    const int64_t in_batch =
        ceil_div(product_extent(s->product, COLS).typical, (int64_t)s->teams * s->lines);
    /* A thread finishes one column, so very many take several rounds of workgroups. */
    const int64_t most = MIN(s->team / s->lines, in_batch);
    s->steps = at_once ? (int)ceil_div(all, at_once * ceil_div(all, at_once * most)) : 1;
    s->resident = s->steps > 1 ? s->resident : 0;
}

static const void *schedule_matvec(const Task *task)
{
    const Product *product = task->part;
    const Target *target = product->target;
    Choices *choices = task->choices;
    MatvecSchedule s = {product, .terms_per_run = product->contract->matvec_run};
    s.runs = (int)(product_extent(product, K_DIM).max / s.terms_per_run);
    s.packed = is_packed(&s);
    /* A norm is work that more columns should share. */
    const int vectors = choose_parameter(
        choices, &loads, VECTORS_IN_FLIGHT * (!s.packed && matvec_rounds(product)->len ? 2 : 1));
    const int fewest = (int)ceil_div(s.runs, MOST_WORKGROUP_THREADS);
    const int most = MIN(MOST_HELD_TERMS / s.terms_per_run, MOST_HELD_RUNS);
    s.held = choose_within(choices, &runs_held,
                           rule_for_held(&s, target->wave, vectors, fewest, most), fewest, most);
    s.team = team_for(s.runs, s.held, target->wave);
    s.teams = s.team > THREADS / 2 ? 1 : power_at_least(THREADS / s.team / 2 + 1, THREADS);

    const int64_t columns = product_results(product).typical;
    const int64_t each = columns / s.teams / (WORKGROUPS_PER_UNIT * (int64_t)target->compute_units);
    const int least = (s.packed && product->products == 1) || task->group->partner ? 2 : 1;
    const int lanes = MIN(s.team, target->wave),
              most_lines = MIN(lanes / product->products, lines.max);
    const int in_flight = power_at_least(vectors / (s.held * product->products), most_lines);
    s.lines = choose_within(choices, &lines, MAX(power_at_least(each, in_flight), least), least,
                            most_lines);
    choose_steps(&s, choices);
    for (int count = least; count <= MIN(2 * in_flight, most_lines); count *= 2)
        for (int workgroups = 0; workgroups <= 3; workgroups += 1 + !workgroups)
            ADD_CANDIDATE(choices, {&lines, count}, {&resident, workgroups});
    return ARENA_COPY(choices->arena, MatvecSchedule, &s, 1);
}

const Implementation matvec_product = {
    .name = "matvec",
    .family = FAMILY_CONTRACT,
    .fit = fit_matvec,
    .selector = &selector,
    .parameters = PARAMETER_LIST(&loads, &runs_held, &lines, &resident),
    .schedule = schedule_matvec,
    .emit = emit_matvec,
};
