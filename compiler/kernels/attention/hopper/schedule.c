/* The rows for Hopper's main loops. Their rules come from timings on an H100. */
#include "kernels/attention/hopper/hopper.h"

/* One wgmma instruction takes a warpgroup's 64 rows by up to 256 columns. */
enum { GROUP_ROWS = 64, GROUP_THREADS = 128, WIDEST_PRODUCT = 256 };
enum {
    REGISTER_FILE = 65536, /* of a multiprocessor */
    MOST_REGISTERS = 240,
    OVERHEAD_REGISTERS = 44, /* for addresses, counters and the softmax's state */
    SAVED_WITHOUT_OVERLAP = 4,
    BARRIER_BYTES = 256
};
/* Streamed matrices of this size stay in the L2 cache, in whatever order they are read. */
enum { CACHED_BYTES = 24 << 20 };

static const ScheduleParameter hopper = {"hopper", 0, 1, "0 for the portable main loop", false};
static const ScheduleParameter groups = {
    "groups", 1, 4, "the consumer warpgroups in a workgroup, with 64 rows each", false};
static const ScheduleParameter occupancy = {"resident", 1, 3, "the workgroups on a multiprocessor",
                                            false};
static const ScheduleParameter overlap = {
    "overlap", 0, 1, "1 if a warpgroup's softmax runs during its own product", false};
static const ScheduleParameter ping_pong = {"turns", 0, 1, "1 for ping-pong warpgroups", false};
static const ScheduleParameter early_bias = {"early", 0, 1,
                                             "1 if a bias is loaded before the product", false};
static const ScheduleParameter step_rows = {"walk", 16, WIDEST_PRODUCT,
                                            "the rows streamed in a step", false};
static const ScheduleParameter stages = {"stages", 2, 4, "the steps that LDS holds", false};
static const ScheduleParameter resident_stages = {"own_stages", 1, 2,
                                                  "the resident tiles that LDS holds", false};
static const ScheduleParameter persistent = {"persistent", 0, 1, "1 for a persistent grid", false};
static const ScheduleParameter order = {
    "order", ORDER_BY_HEAD, ORDER_IN_PAIRS,
    "0 for tiles by head, 1 for the longest first, or 2 for long and short in pairs", false};

static int groups_of(const HopperSchedule *s)
{
    return s->tiling.resident_rows / GROUP_ROWS;
}

/* The producer hands most of its registers to the consumers. */
static void share_registers(HopperSchedule *s)
{
    const PassTiling *tiling = &s->tiling;
    const int consumers = groups_of(s);
    const int at_launch = REGISTER_FILE / (tiling->threads * tiling->occupancy) / 8 * 8;
    s->producer_registers = hopper_maps_all(tiling->pass) ? 24 : 56;
    const int left = (at_launch * (consumers + 1) - s->producer_registers) / consumers / 8 * 8;
    s->consumer_registers = at_launch > MOST_REGISTERS ? 0 : MIN(left, MOST_REGISTERS);
}

/* What a consumer holds for a step, besides its sums. */
static int step_registers(const HopperSchedule *s)
{
    const Attention *attention = s->tiling.pass->attention;
    const bool forward = s->tiling.pass->kind == PASS_FORWARD;
    const bool drops =
        attention->operands[OPERAND_SEED] || attention->operands[OPERAND_DROPOUT_MASK];
    const bool holds_bias = attention_has_bias(attention) && (s->overlaps || !forward);
    const int halves = s->tiling.step_rows / 4; /* a 16-bit number for each of its scores */
    return (s->overlaps + (drops || holds_bias)) * halves -
           (forward && !s->overlaps && !drops ? SAVED_WITHOUT_OVERLAP : 0);
}

/* Works out what follows from the parameters. Returns whether the registers should suffice. */
static bool complete(HopperSchedule *s)
{
    PassTiling *tiling = &s->tiling;
    const Pass *pass = tiling->pass;
    tiling->threads = (groups_of(s) + 1) * GROUP_THREADS;
    share_registers(s);
    int64_t resident_columns = 0, streamed_columns = 0, sum_columns = 0;
    for (int i = 0; i < PASS_STREAMS; i++) {
        const Stream *stream = &pass->info->streams[i];
        const int64_t whole = attention_width(pass->attention, stream->streamed);
        const int64_t width = !stream->dots && tiling->parts > 1 ? tiling->part_width : whole;
        resident_columns += stream->dots ? round_up(width, 64) : 0;
        streamed_columns += round_up(width, 64);
        sum_columns += (stream->dots ? tiling->step_rows : 0) +
                       (stream->accumulates ? round_up(width, 16) : 0);
    }
    /* Backward streams the queries' statistics through three stages. */
    const int statistics = pass->kind == PASS_FORWARD ? 0 : attention_saved_count(pass->attention);
    tiling->lds_bytes = (int)(2 * resident_columns * tiling->resident_rows * s->resident_stages +
                              2 * streamed_columns * tiling->step_rows * tiling->stages) +
                        3 * 4 * statistics * tiling->step_rows + BARRIER_BYTES;
    return OVERHEAD_REGISTERS + sum_columns / 2 + step_registers(s) <=
           (s->consumer_registers ? s->consumer_registers : MOST_REGISTERS);
}

static bool is_possible(const HopperSchedule *s)
{
    const PassTiling *tiling = &s->tiling;
    const ChipFamily *family = tiling->pass->ir->target->family;
    const bool blocks = tiling->pass->attention->operands[OPERAND_BLOCK_MASK];
    return tiling->step_rows % 16 == 0 && s->consumer_registers % 8 == 0 &&
           (s->consumer_registers == 0 || s->consumer_registers >= 80) &&
           (tiling->lds_bytes + family->reserved_lds) * tiling->occupancy <= family->lds_pool &&
           (!blocks ||
            (MASK_BLOCK % tiling->resident_rows == 0 && MASK_BLOCK % tiling->step_rows == 0));
}

/* Takes the longest step that fits, shortened so that the last one is no emptier than it must be.
 */
static bool fit_step(HopperSchedule *s)
{
    PassTiling *tiling = &s->tiling;
    const Pass *pass = tiling->pass;
    const int shortest = pass->kind == PASS_DKV ? 48 : 32;
    /* Decoding is bound by memory, and short steps keep more of it in flight. */
    const bool decodes = pass_resident_rows(pass) <= GROUP_ROWS / 4;
    const bool crowded = groups_of(s) * tiling->occupancy >= 4;
    tiling->stages = 2;
    s->resident_stages = 1;
    for (tiling->step_rows = decodes || crowded ? 64 : 128; !complete(s) || !is_possible(s);
         tiling->step_rows -= 16)
        if (tiling->step_rows == shortest)
            return false;
    Value *const *operands = pass->attention->operands;
    const int64_t length = shape_largest(pass->shape, pass->streamed_length);
    if ((extent_is_fixed(pass->streamed_length) || length < tiling->step_rows) &&
        !operands[OPERAND_BLOCK_MASK] && !operands[OPERAND_PAGES_K]) {
        const int64_t steps = ceil_div(length, tiling->step_rows);
        tiling->step_rows = (int)round_up(ceil_div(length, steps), 16);
    }
    return true;
}

/* Spends the LDS that is left: first on loading the next resident tile early, then on stages. */
static void add_stages(HopperSchedule *s)
{
    int *streamed = &s->tiling.stages;
    const bool has_next_tile =
        tiling_work_items(&s->tiling) > s->tiling.pass->ir->target->compute_units;
    int *counts[] = {has_next_tile ? &s->resident_stages : streamed, streamed, streamed};
    for (size_t i = 0; i < G_N_ELEMENTS(counts) && *streamed < stages.max; i++) {
        ++*counts[i];
        complete(s);
        *counts[i] -= !is_possible(s);
    }
}

/* With small heads the softmax takes longer than the products, and four warpgroups on a
 * multiprocessor hide more of it than two that overlap their own work. They form one workgroup if
 * all tiles are alike, and else two. */
static void spread_small_heads(HopperSchedule *s)
{
    const Pass *pass = s->tiling.pass;
    const Attention *attention = pass->attention;
    /* An activation between chained products takes longer still. */
    const bool is_chain = attention->operands[OPERAND_ACTIVATION];
    const int widest = is_chain ? 128 : 64;
    /* A bias for each score is best loaded under the warpgroup's own product. */
    const Value *bias = attention->operands[OPERAND_BIAS];
    if (bias && !extent_is(bias->dims[ATTENTION_ROW], 1))
        return;
    if (pass->kind != PASS_FORWARD || pass_result_width(pass) > widest ||
        attention_width(attention, OPERAND_K) > widest || groups_of(s) < 2 ||
        !hopper_maps_all(pass) || shape_typical(pass->shape, pass->streamed_length) <= 128 ||
        tiling_work_items(&s->tiling) < 2 * (int64_t)pass->ir->target->compute_units)
        return;
    const bool unmasked = attention->left_bound < 0 && attention->right_bound < 0 &&
                          !attention->operands[OPERAND_BLOCK_MASK] &&
                          !attention_has_bias(attention);
    const int64_t tiles =
        ceil_div(shape_typical(pass->shape, pass->resident_length), s->tiling.resident_rows);
    const bool one_workgroup = is_chain || (unmasked && (tiles % 2 == 0 || tiles > 16) &&
                                            extent_is_fixed(pass->resident_length));
    HopperSchedule spread = *s;
    spread.overlaps = false;
    spread.tiling.resident_rows = (one_workgroup ? 4 : 2) * GROUP_ROWS;
    spread.tiling.occupancy = one_workgroup ? 1 : 2;
    if (fit_step(&spread) && spread.tiling.step_rows >= (is_chain ? 32 : 48))
        *s = spread;
}

/* The rounds that the busiest multiprocessor takes, times the warpgroups that share it in each. */
static int64_t busiest_unit(const HopperSchedule *s)
{
    const int64_t units = s->tiling.pass->ir->target->compute_units;
    return ceil_div(tiling_work_items(&s->tiling), units * s->tiling.occupancy) * groups_of(s) *
           s->tiling.occupancy;
}

/* Three warpgroups are nearly as good as four, and may divide the work more evenly. */
static void try_three_groups(HopperSchedule *s)
{
    HopperSchedule three = *s;
    three.tiling.resident_rows = 3 * GROUP_ROWS;
    three.tiling.occupancy = 1;
    if (groups_of(s) == 4 && fit_step(&three) && 8 * busiest_unit(&three) < 7 * busiest_unit(s))
        *s = three;
}

/* A lone warpgroup with one step to a tile mostly waits, so a second workgroup fills the gaps. */
static void double_short_tiles(HopperSchedule *s)
{
    const Pass *pass = s->tiling.pass;
    HopperSchedule two = *s;
    two.tiling.occupancy = 2;
    if (pass->kind == PASS_FORWARD && groups_of(s) == 1 && pass->streamed_length.max <= 128 &&
        tiling_work_items(&s->tiling) > pass->ir->target->compute_units && fit_step(&two) &&
        two.tiling.step_rows >= pass->streamed_length.max)
        *s = two;
}

/* False if no tile fits. */
static bool apply_rules(HopperSchedule *s, const Pass *pass)
{
    const int width = pass_result_width(pass), parts = (int)ceil_div(width, WIDEST_PRODUCT);
    *s = (HopperSchedule){.tiling = {.pass = pass,
                                     .resident_rows = 2 * GROUP_ROWS,
                                     .parts = parts,
                                     .part_width = (int)round_up(ceil_div(width, parts), 64),
                                     .occupancy = 1},
                          .overlaps = pass->kind == PASS_FORWARD};
    if (pass_resident_rows(pass) <= GROUP_ROWS ||
        2 * tiling_work_items(&s->tiling) <= pass->ir->target->compute_units || !fit_step(s))
        s->tiling.resident_rows = GROUP_ROWS;
    spread_small_heads(s);
    try_three_groups(s);
    double_short_tiles(s);
    return fit_step(s);
}

static Fit fit_pass(const Pass *pass)
{
    const Attention *attention = pass->attention;
    if (!target_has(pass->ir->target, FEATURE_TMA) || attention->operands[OPERAND_WEIGHT_SCALE])
        return FIT_NEVER;
    for (AttentionOperand matrix = 0; matrix < MATRIX_COUNT; matrix++)
        if (attention->operands[matrix] &&
            !matrix_layout(pass->ir->pool, attention, matrix, 1).copyable)
            return FIT_NEVER;
    HopperSchedule s;
    return apply_rules(&s, pass) ? FIT_PREFERRED : FIT_NEVER;
}

static Fit fit_forward(const Task *task)
{
    const Pass *pass = task->part;
    return pass->kind == PASS_FORWARD ? fit_pass(pass) : FIT_NEVER;
}

static Fit fit_backward(const Task *task)
{
    const Pass *pass = task->part;
    const int width = pass_result_width(pass);
    return pass->kind != PASS_FORWARD && width > 0 && width <= WIDEST_PRODUCT ? fit_pass(pass)
                                                                              : FIT_NEVER;
}

/* A persistent grid needs its work evenly divided, and a causal mask makes tiles unequal. Pairs
 * even that out and keep a head's rows in the cache. But they are coarse, so they are only for
 * matrices that are too large to stay there anyway. */
static Order order_rule(const PassTiling *tiling)
{
    const Pass *pass = tiling->pass;
    const Attention *attention = pass->attention;
    if ((attention->left_bound >= 0) == (attention->right_bound >= 0))
        return ORDER_BY_HEAD;
    int64_t bytes = 0;
    for (int i = 0; i < PASS_STREAMS; i++) {
        const Value *matrix = attention->operands[pass->info->streams[i].streamed];
        const Extent elements = extent_product(matrix->dims, ATTENTION_RANK);
        bytes += type_bytes(matrix->type, shape_typical(pass->shape, elements));
    }
    const int64_t pairs = tiling_work_items(tiling) / 2, units = pass->ir->target->compute_units;
    const bool leaves_units_idle = 10 * pairs < 8 * round_up(MAX(pairs, 1), units);
    return bytes <= CACHED_BYTES || leaves_units_idle ? ORDER_LONGEST_FIRST : ORDER_IN_PAIRS;
}

static void add_candidates(Choices *choices, const HopperSchedule *s)
{
    const Pass *pass = s->tiling.pass;
    for (int count = 1; count <= 3; count++) {
        HopperSchedule other = *s;
        other.tiling.resident_rows = count * GROUP_ROWS;
        if (count != groups_of(s) && fit_step(&other))
            ADD_CANDIDATE(choices, {&groups, count});
    }
    if (s->tiling.step_rows > 64)
        ADD_CANDIDATE(choices, {&step_rows, 64});
    ADD_CANDIDATE(choices, {&persistent, 0});
    if (pass->kind != PASS_FORWARD)
        return;
    const bool small_heads = pass_result_width(pass) <= 64;
    ADD_CANDIDATE(choices, {&groups, 2}, {&occupancy, 1}, {&overlap, 1}, {&ping_pong, small_heads});
    if (small_heads && hopper_maps_all(pass)) {
        ADD_CANDIDATE(choices, {&groups, 1}, {&occupancy, 2}, {&overlap, 1});
        ADD_CANDIDATE(choices, {&groups, 2}, {&occupancy, 2}, {&overlap, 0});
        ADD_CANDIDATE(choices, {&groups, 4}, {&occupancy, 1}, {&overlap, 0});
    }
}

static const void *schedule(const Task *task)
{
    Choices *choices = task->choices;
    const Pass *pass = task->part;
    HopperSchedule *s = ARENA_NEW(choices->arena, HopperSchedule, 1);
    PassTiling *tiling = &s->tiling;
    apply_rules(s, pass);
    add_candidates(choices, s);

    tiling->resident_rows = GROUP_ROWS * choose_parameter(choices, &groups, groups_of(s));
    tiling->occupancy = choose_parameter(choices, &occupancy, tiling->occupancy);
    if (pass->kind == PASS_FORWARD) {
        s->overlaps = choose_parameter(choices, &overlap, s->overlaps);
        const bool rule = s->overlaps
                              ? pass_result_width(pass) > 64 || attention_has_bias(pass->attention)
                              : groups_of(s) == 4;
        s->ping_pong = groups_of(s) > 1 && choose_parameter(choices, &ping_pong, rule);
        s->early_bias =
            attention_has_bias(pass->attention) && choose_parameter(choices, &early_bias, 1);
    }
    fit_step(s);
    tiling->step_rows = choose_parameter(choices, &step_rows, tiling->step_rows);
    add_stages(s);
    tiling->stages = choose_parameter(choices, &stages, tiling->stages);
    s->resident_stages = choose_parameter(choices, &resident_stages, s->resident_stages);
    complete(s);
    if (!is_possible(s))
        choices_refuse(choices,
                       "attention needs a walk that 16 divides, tiles that divide %d under a block "
                       "mask, and room for each resident workgroup (these take %d bytes of LDS)",
                       MASK_BLOCK, tiling->lds_bytes);

    s->persistent = choose_parameter(choices, &persistent, 1);
    if (s->persistent)
        s->order = (Order)choose_parameter(choices, &order, (int)order_rule(tiling));
    return s;
}

#define LOOP_PARAMETERS                                                                            \
    &groups, &occupancy, &step_rows, &stages, &resident_stages, &persistent, &order

const Implementation attention_hopper_forward = {
    .name = "Hopper forward",
    .family = FAMILY_ATTENTION,
    .fit = fit_forward,
    .selector = &hopper,
    .parameters =
        PARAMETER_LIST(&attention_pack, &overlap, &ping_pong, &early_bias, LOOP_PARAMETERS),
    .prefixes = forward_prefixes,
    .schedule = schedule,
    .emit = hopper_emit_pass,
};

const Implementation attention_hopper_backward = {
    .name = "Hopper backward",
    .family = FAMILY_ATTENTION,
    .fit = fit_backward,
    .selector = &hopper,
    .parameters = PARAMETER_LIST(&attention_joined, LOOP_PARAMETERS),
    .prefixes = backward_prefixes,
    .schedule = schedule,
    .emit = hopper_emit_pass,
};
