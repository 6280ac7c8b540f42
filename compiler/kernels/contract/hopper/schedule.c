#include "kernels/contract/hopper/schedule.h"

#include <math.h>
#include <stddef.h>

enum {
    WARP = 32,
    COLUMN_UNIT = 16,
    TALLEST_TILE = 384,
    SHORTEST_STEP_BYTES = 32,
    LARGEST_CLUSTER = 8, /* that is portable */
    MOST_CONSUMERS = 3,
    BARRIER_BYTES = 1024,
    STAGE_ALIGNMENT = 1024,
    MOST_STAGES = 12,
    /* With more, results that are neighbours are stored too far apart in time. */
    MOST_STATIONARY_TILES = 12,
    /* The bytes of each line that should be in flight before the results get more LDS. */
    IN_FLIGHT_BYTES = 4 * LONGEST_STEP_BYTES
};

/* What the register file allows, by the number of consumers. */
static const struct {
    int most_sums, most_cols;
    int raise_above, raised; /* with more registers of sums than the first, a lane asks for these */
} register_limits[MOST_CONSUMERS + 1] = {
    [1] = {192, 256, INT_MAX, 0}, [2] = {192, 256, 64, 232}, [3] = {128, 192, 32, 160}};

#define OWN(field) offsetof(HopperSchedule, field)
static const ScheduleParameter tma_parameter = {"bulk", 0, 1,
                                                .meaning = "whether to use Hopper's main loop"};
static const TileParameter warpgroups_parameter = {
    {"groups", 1, 3, .meaning = "the warpgroups that divide a tile's rows"}, OWN(warpgroups), true};
static const TileParameter ping_pong_parameter = {
    {"teams", 1, 2, .meaning = "the sets of warpgroups that take tiles in turn"},
    OWN(ping_pong),
    true};
static const TileParameter cluster_m_parameter = {
    {"cluster_m", 1, 2, .meaning = "the tiles, one above the other, that share copies"},
    OWN(cluster_m),
    true};
static const TileParameter cluster_n_parameter = {
    {"cluster_n", 1, 2, .meaning = "the tiles, side by side, that share copies"},
    OWN(cluster_n),
    true};
static const TileParameter cluster_sum_parameter = {
    {"gather", 0, 1, .meaning = "whether a cluster adds up the parts of split-K"},
    OWN(cluster_sum),
    true};
static const TileParameter store_slots_parameter = {
    {"slots", 0, 32, .meaning = "the places in LDS for each wave's TMA stores"},
    OWN(store_slots),
    false};

static const TileParameter stationary_parameter = {
    {"stationary", 0, 2,
     .meaning = "the operand that stays in LDS: none, the rows' or the columns'"},
    OWN(stationary),
    true};

int raised_registers(const HopperSchedule *s)
{
    const int consumers = consumer_count(s);
    return sum_registers(s) > register_limits[consumers].raise_above
               ? register_limits[consumers].raised
               : 0;
}

/* Whether steps of that many terms would waste too much on padding the runs of K. */
static bool pads_too_much(const TmaPlan *tma, int k)
{
    const Piece *piece = tma->product.piece;
    /* In a grouped convolution, what follows a group's channels is not zeros but the next group. */
    const bool grouped = piece->im2col && piece->im2col->pixels != PART_K &&
                         !extent_is(piece->dims[0], 1) &&
                         (tma->operands[0].im2col || tma->operands[1].im2col);
    if (grouped)
        return product_run(&tma->product, K_DIM, tma->operands[0].run[1]).factor % k != 0;
    return tma_steps(tma, k) * k > 1.2 * tma_steps(tma, k / 2) * k / 2;
}

/* TMA's requests then cost more than padding does. */
static bool rows_straddle_sectors(const TmaPlan *tma)
{
    const TmaTensor *rows = &tma->operands[0];
    return rows->alignment <= VECTOR_BYTES && !rows->transposed &&
           rows->run[1] == tma->product.axis_count[K_DIM];
}

static int step_terms(const TmaPlan *tma, int given)
{
    const int bytes = operand_bytes(tma);
    int k = LONGEST_STEP_BYTES / bytes;
    const bool has_im2col = tma->operands[0].im2col || tma->operands[1].im2col;
    const bool stays_long =
        given == NOT_GIVEN ? rows_straddle_sectors(tma) && tma_steps(tma, k) > 1 : given == k;
    if (is_transposed_in_lds(tma, 0) || is_transposed_in_lds(tma, 1) || (stays_long && !has_im2col))
        return k;
    while (k * bytes > SHORTEST_STEP_BYTES && pads_too_much(tma, k))
        k /= 2;
    const bool shorter =
        given * bytes == SHORTEST_STEP_BYTES || given * bytes == 2 * SHORTEST_STEP_BYTES;
    return shorter ? MIN(k, given) : k;
}

/* Shares LDS out between stages and results. Results get a slot for every box if that leaves enough
 * stages, and else as many slots as do. */
static bool choose_lds(HopperSchedule *s, const HopperSchedule *given, double steps)
{
    const TmaPlan *tma = s->tma;
    const Product *product = &tma->product;
    const Target *target = product->target;
    Tiles *tiles = &s->tiles;
    const int step_bytes = tiles->k * operand_bytes(tma);
    const int lines[] = {tiles->m, product->products * tiles->n};
    const int staying = s->stationary ? lines[s->stationary - 1] : 0;
    const int stage =
        (int)round_up((int64_t)(lines[0] + lines[1] - staying) * step_bytes, STAGE_ALIGNMENT);
    const double kept = steps * (double)round_up((int64_t)staying * step_bytes, STAGE_ALIGNMENT);
    if (kept >= target->lds_bytes)
        return false;
    const double all_steps =
        ceil(steps / tiles->split_k) *
        ceil(tiles_count(product, tiles) * tiles->split_k / target->compute_units);
    /* A small kernel leaves room for another workgroup, of its cluster or of the next kernel. */
    const bool small = consumer_count(s) == 1 && sum_registers(s) <= 64 && s->cluster_sum;
    const int share =
        small ? target->lds_bytes / 2 - target->family->reserved_lds : target->lds_bytes;
    const int room = share - (int)kept - BARRIER_BYTES;
    const int wanted =
        (int)fmin(given_or(given->tiles.stages, IN_FLIGHT_BYTES / step_bytes), all_steps);

    const int boxes = tma->out.buffer && tiles->split_k == 1 ? result_boxes(s) : 0;
    for (s->store_slots = boxes; s->store_slots > 1; s->store_slots--)
        if (boxes % s->store_slots == 0 && result_lds_bytes(s) + wanted * stage <= room)
            break;
    if (boxes)
        s->store_slots = given_or(given->store_slots, s->store_slots);
    const int most = (room - result_lds_bytes(s)) / stage;
    tiles->stages =
        given_or(given->tiles.stages, (int)fmin(MIN(most, MOST_STAGES), fmax(all_steps, 2)));
    tiles->lds_bytes = tiles->stages * stage + (int)kept + result_lds_bytes(s) + BARRIER_BYTES;
    tiles->resident = small ? 2 : 1;
    const int barriers = 2 * tiles->stages + result_barriers(s);
    return tiles->stages >= 2 && tiles->stages <= most && barriers * 8 <= BARRIER_BYTES &&
           (!s->store_slots || boxes % s->store_slots == 0);
}

static bool can_sum_in_cluster(const HopperSchedule *s)
{
    const Product *product = &s->tma->product;
    return s->tiles.split_k > 1 && s->tiles.split_k <= LARGEST_CLUSTER && multicast_count(s) == 1 &&
           s->ping_pong == 1 && product_results(product).max < INT32_MAX;
}

/* A workgroup's tiles are numbered a whole grid apart. They have the same lines of an operand if
 * its tiles are counted first, and their number divides the grid. */
static void add_stationary(TileSearch *search, const HopperSchedule *given, HopperSchedule s)
{
    const Product *product = &s.tma->product;
    const int units = product->target->compute_units;
    Tiles *tiles = &s.tiles;
    if (multicast_count(&s) > 1 || given_or(given->tiles.split_k, 1) > 1 ||
        (given->stationary == NOT_GIVEN && tiles_count(product, tiles) <= units))
        return;
    tiles->split_k = 1;
    for (int i = 0; i < 2; i++) {
        const int64_t count = i ? ceil_div(s.most_cols, tiles->n) : ceil_div(s.most_rows, tiles->m);
        s.stationary = i + 1;
        if (!s.tma->may_stay[i] || count > MOST_STATIONARY_TILES || units % count ||
            !choose_lds(&s, given, tma_steps(s.tma, tiles->k)))
            continue;
        tiles->band = i ? 1 : (int)count;
        tiles->microseconds = hopper_microseconds(&s);
        search_add(search, tiles);
    }
}

static void add_splits(TileSearch *search, const HopperSchedule *given, HopperSchedule s)
{
    const Product *product = &s.tma->product;
    Tiles *tiles = &s.tiles;
    const double steps = tma_steps(s.tma, tiles->k), count = tiles_count(product, tiles);
    const double together = (double)product->target->compute_units / multicast_count(&s);
    tiles->band = given_or(given->tiles.band, square_band(product, tiles, together));
    /* Where K varies, only a single run of it can be made up with steps of zeros. */
    const bool can_split = extent_is_fixed(product_extent(product, K_DIM)) ||
                           s.tma->operands[0].run[1] == product->axis_count[K_DIM];
    for (int split = 0; (split = next_split_k(&given->tiles, product, split, steps, count));) {
        tiles->split_k = can_split ? split : 1;
        for (s.cluster_sum = 0; s.cluster_sum < 2; s.cluster_sum++) {
            tiles->needs_merge = tiles->split_k > 1 && !s.cluster_sum;
            if ((s.cluster_sum && !can_sum_in_cluster(&s)) ||
                (tiles->needs_merge && product->fusion->ir->workspace_limited) ||
                !choose_lds(&s, given, steps))
                continue;
            tiles->microseconds = hopper_microseconds(&s);
            search_add(search, tiles);
        }
    }
}

static bool is_possible(const HopperSchedule *s)
{
    const TmaPlan *tma = s->tma;
    const int consumers = consumer_count(s), products = tma->product.products;
    return s->tiles.m % (s->warpgroups * WARPGROUP_ROWS) == 0 &&
           sum_registers(s) <= register_limits[consumers].most_sums &&
           s->tiles.n * products <= register_limits[consumers].most_cols &&
           (products == 1 || tma->operands[1].transposed == tma->operands[2].transposed);
}

static int column_unit(const HopperSchedule *s)
{
    return is_transposed_in_lds(s->tma, 1) ? s->tiles.k : COLUMN_UNIT;
}

/* Beside the most sums, a lane has registers for a bias and TMA stores, but for no more. */
static bool would_spill(const HopperSchedule *s)
{
    return consumer_count(s) > 1 && sum_registers(s) > 160 && !promoted_terms(&s->tma->product) &&
           (!s->tma->out.buffer || s->tma->extras > 1);
}

/* Whether the tile and its cluster are worth trying: the next smaller would not cover the product.
 */
static bool is_useful(const HopperSchedule *s, const HopperSchedule *given)
{
    const Tiles *tiles = &s->tiles;
    const bool has_wide_boxes =
        s->tma->out.buffer && tiles->n == round_up(s->most_cols, WARPGROUP_ROWS);
    if (would_spill(s) && (given->tiles.m == NOT_GIVEN || given->tiles.n == NOT_GIVEN))
        return false;
    return (given->tiles.m != NOT_GIVEN || tiles->m - WARPGROUP_ROWS < s->most_rows) &&
           (given->tiles.n != NOT_GIVEN || tiles->n - column_unit(s) < s->most_cols ||
            has_wide_boxes) &&
           (given->cluster_m != NOT_GIVEN || tiles->span_m - tiles->m < s->most_rows) &&
           (given->cluster_n != NOT_GIVEN || tiles->span_n - tiles->n < s->most_cols);
}

/* Tries each arrangement of warpgroups and each cluster on one tile. */
static void add_arrangements(TileSearch *search, const HopperSchedule *given, HopperSchedule s)
{
    static const struct {
        int warpgroups, ping_pong;
    } consumers[] = {{1, 1}, {2, 1}, {1, 2}, {3, 1}};
    static const struct {
        int m, n;
    } clusters[] = {{1, 1}, {2, 1}, {1, 2}};
    for (size_t i = 0; i < G_N_ELEMENTS(consumers); i++) {
        s.warpgroups = consumers[i].warpgroups;
        s.ping_pong = consumers[i].ping_pong;
        /* The producer is one warp, or a whole warpgroup if it must hand registers over. */
        s.tiles.threads =
            consumer_count(&s) * WARPGROUP + (raised_registers(&s) ? WARPGROUP : WARP);
        for (size_t c = 0; c < G_N_ELEMENTS(clusters) && is_possible(&s); c++) {
            s.cluster_m = clusters[c].m;
            s.cluster_n = clusters[c].n;
            s.tiles.span_m = s.tiles.m * s.cluster_m;
            s.tiles.span_n = s.tiles.n * s.cluster_n;
            if (!is_useful(&s, given))
                continue;
            add_splits(search, given, s);
            add_stationary(search, given, s);
        }
    }
}

static Fit hopper_fit(const Task *task)
{
    enum { SECTOR_PAIR_BYTES = 64, MANY_RESULTS_PER_UNIT = 1 << 15 };
    TmaPlan tma;
    if (!tma_plan(task->part, &tma))
        return FIT_NEVER;
    /* With one step to a tile, the stores take the time. Unless TMA makes them, in whole sectors or
     * for many tiles, they need more waves than this loop has. */
    const bool one_step =
        product_extent(&tma.product, K_DIM).max * operand_bytes(&tma) <= LONGEST_STEP_BYTES;
    const bool has_many = product_results(&tma.product).typical >=
                          MANY_RESULTS_PER_UNIT * (int64_t)tma.product.target->compute_units;
    const bool stores_well = tma.out.buffer && (tma.out.alignment >= SECTOR_PAIR_BYTES || has_many);
    return one_step && !stores_well && !has_prologue(&tma) ? FIT_ON_REQUEST : FIT_PREFERRED;
}

extern const Implementation hopper_product;

static const void *schedule_hopper(const Task *task)
{
    TmaPlan *tma = ARENA_NEW(task->choices->arena, TmaPlan, 1);
    tma_plan(task->part, tma);
    tma->product.shape = task->shape;
    HopperSchedule given;
    TileSearch search = search_begin(&hopper_product, task->choices, &given.tiles, sizeof given);
    HopperSchedule s = {.tiles.k = step_terms(tma, given.tiles.k),
                        .tma = tma,
                        .most_rows = product_largest(&tma->product, ROWS),
                        .most_cols = product_largest(&tma->product, COLS)};
    for (s.tiles.m = WARPGROUP_ROWS; s.tiles.m <= TALLEST_TILE; s.tiles.m += WARPGROUP_ROWS)
        for (s.tiles.n = column_unit(&s); s.tiles.n <= LONGEST_BOX; s.tiles.n += column_unit(&s))
            add_arrangements(&search, &given, s);
    return search_finish(&search, &tma->product);
}

const Implementation hopper_product = {
    .name = "Hopper",
    .family = FAMILY_CONTRACT,
    .fit = hopper_fit,
    .needs = &hopper_needs,
    .selector = &tma_parameter,
    .always_prints_selector = true,
    .parameters = PARAMETER_LIST(TILE_PARAMETERS, &warpgroups_parameter.parameter,
                                 &ping_pong_parameter.parameter, &cluster_m_parameter.parameter,
                                 &cluster_n_parameter.parameter, &cluster_sum_parameter.parameter,
                                 &store_slots_parameter.parameter, &stationary_parameter.parameter),
    .schedule = schedule_hopper,
    .cost = hopper_cost,
    .emit = emit_hopper};
