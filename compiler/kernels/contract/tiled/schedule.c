#include "kernels/contract/tiled/schedule.h"

#include "kernels/contract/address.h"
#include "kernels/contract/dequantised.h"
#include "kernels/contract/select.h"
#include "kernels/contract/statistics.h"

#include <math.h>

enum {
    MOST_TRANSPOSED_LINES = 8,
    MOST_SCALAR_LINES = 128, /* rows and columns of a tile whose elements come one by one */
    /* A lane's accumulators, beside operands that take many registers themselves. */
    CROWDED_SUM_REGISTERS = 64
};

/* A thread holds all that it loads for a step, which limits the tile of an evaluated operand. */
enum { MOST_LOADS_HELD = 12 };
/* An operand that loads this much from each line is a window. Neighbouring lines share pixels. */
enum { LEAST_TAPS = 4, LONGEST_STRIP = 2 };

/* A step in which a line of int4 codes fills a cache line. */
enum { PACKED_STEP_BYTES = 512 };

/* For the length of a step. All but THIN_LINES count the bytes of one line. */
enum { SHORT_STEP_BYTES = 64, SHORT_K_BYTES = 512, LONG_K_BYTES = 2048, THIN_LINES = 96 };

static int bytes_of(DataType type)
{
    return type_info[type].bits / 8;
}

/* Whether the operand comes in whole vectors of that length, along its lines or along K. */
static bool has_vectors(const Product *product, const Operand *operand, const Loading *loading,
                        bool along_lines, int vector)
{
    Dimension along = along_lines ? operand->side : K_DIM;
    const bool *padded = along_lines ? product->piece->padded_lines : product->piece->padded;
    if (!extent_divides(extent_of(vector), product_extent(product, along)) &&
        !(padded[operand->number] && loading->direct))
        return false;
    if (!loading->direct)
        return along_lines == loading->along_lines;

    const Index *lane = index_variable(product->pool, "e", extent_of(vector));
    const Index *run = index_times(product_variable(product, "vector", along, vector), vector);
    const Index *other = product_variable(product, "other", along_lines ? K_DIM : operand->side, 1);
    run = index_add(run, lane);
    Point point = operand_point(product, operand, product_variable(product, "batch", BATCHES, 1),
                                along_lines ? run : other, along_lines ? other : run);
    Access access;
    operand_access(product, operand, &point, &access);
    return access_run(&access, lane) == RUN_CONTIGUOUS &&
           access_alignment(&access, lane) >= vector * bytes_of(operand->type);
}

Loading loading_of(const Product *product, const Operand *operand)
{
    Point point = operand_point(product, operand, product_variable(product, "batch", BATCHES, 1),
                                product_variable(product, "line", operand->side, 1),
                                product_variable(product, "k", K_DIM, 1));
    Access access;
    int full = VECTOR_BYTES / bytes_of(operand->type);
    Loading loading = {operand_access(product, operand, &point, &access),
                       operand_along_lines(product, operand), full, false};
    while (loading.vector > 1 &&
           !has_vectors(product, operand, &loading, loading.along_lines, loading.vector))
        loading.vector /= 2;
    const bool lds_transposes = target_has(product->target, FEATURE_TRANSPOSING_READS) &&
                                bytes_of(operand->type) == 2 && loading.vector == full;
    loading.transposes = loading.along_lines && !lds_transposes;
    return loading;
}

int loading_fit(Loading *loading, const Operand *operand, const Tiles *tiles)
{
    if (!loading->transposes)
        return 0;
    int lines = operand->side == ROWS ? tiles->m : tiles->n;
    int chunk = VECTOR_BYTES / bytes_of(operand->type);
    /* Pairs of lines are the one case that the skewed tile does not serve. */
    loading->vector =
        loading->vector == 2 && chunk == 2 ? 1 : MIN(loading->vector, MOST_TRANSPOSED_LINES);
    /* Smaller blocks, until every thread has one. */
    int blocks = lines / loading->vector * (tiles->k / chunk);
    bool halved = blocks < tiles->threads && loading->vector > 1;
    while (halved && loading->vector > 4 && lines / loading->vector < 8)
        loading->vector /= 2;
    return halved ? chunk / 2 : chunk;
}

/* AMD's copies go through a descriptor, whose 2 GiB must also cover the padding. A plain matrix has
 * less than a step of it. An image's depends on the filter, and is allowed for generously. */
static bool fits_descriptor(const Product *product, const Operand *operand, const Buffer *buffer)
{
    enum { LONGEST_STEP = 256, MOST_BYTES = INT32_MAX - 2 * VECTOR_BYTES };
    const int64_t bytes = type_bytes(operand->type, buffer_span(buffer));
    if (bytes < INT32_MAX / 4 || product->piece->im2col)
        return bytes < INT32_MAX / 4;
    const Element place = place_of(product, operand, 1, false, &(Tiles){.k = LONGEST_STEP},
                                   index_constant(product->pool, 0));
    Access access;
    operand_access(product, operand, &place.point, &access);
    const Address address = address_of(&access, &place);
    return address_reach(&address, operand->type) < MOST_BYTES;
}

static void study_prologue(TiledProduct *work, const Operand *operand, const Loading *loading)
{
    const Product *product = &work->product;
    const Index *line = product_variable(product, "line", operand->side, 1);
    const Point point =
        operand_point(product, operand, NULL, line, product_variable(product, "k", K_DIM, 1));
    const GArray *loads = group_loads(product->fusion, product->group, operand->value,
                                      operand_coords(product, operand, &point));
    int taps = 0;
    for (guint i = 0; i < loads->len; i++)
        taps += index_uses(g_array_index(loads, Access, i).offset, line) &&
                g_array_index(loads, Access, i).buffer == g_array_index(loads, Access, 0).buffer;
    const int side = operand->side == COLS;
    if (taps >= LEAST_TAPS && product->products == 1 && !loading->along_lines &&
        loading->vector >= STRIP_VECTOR)
        work->strip[side] = (int)gcd(product_run(product, operand->side, 1).factor, LONGEST_STRIP);
    else if (!ir_base((Value *)operand->value)->dequantized && !loading->transposes)
        work->loads[side] = (int)loads->len;
}

/* Narrows what the product may do to what one of its operands allows. */
static void study_operand(TiledProduct *work, const Operand *operand)
{
    const Target *target = work->product.target;
    const Loading loading = loading_of(&work->product, operand);
    const Value *base = ir_base((Value *)operand->value);
    const bool full_vectors = loading.vector * work->element_bytes == VECTOR_BYTES;
    const bool plain = loading.direct && full_vectors;
    work->direct_to_lds = work->direct_to_lds && plain && !loading.transposes &&
                          (!target->family->vendor->buffer_descriptors ||
                           fits_descriptor(&work->product, operand, base->buffer));

    const bool dequantises_freely = base->dequantized && !loading.along_lines && full_vectors &&
                                    target->family->product.dequantises_in_full_tiles;
    if ((!plain && !dequantises_freely) ||
        (loading.transposes && target_has(target, FEATURE_DUPLICATED_OPERANDS)))
        work->crowded = true;
    if (!loading.direct)
        study_prologue(work, operand, &loading);
    const int side = operand->side == COLS;
    work->traffic.loaded[side] += (double)VECTOR_BYTES / loading.vector *
                                  (loading.direct      ? 1
                                   : work->strip[side] ? 16
                                                       : MAX(work->loads[side], 2));
    work->transposed[operand->side == COLS] |= loading.along_lines;
    work->scalar_loads |= loading.vector * work->element_bytes < 4;
}

/* Loads take a quarter of the bytes, and converting takes about as long as loading the rest would.
 */
static void study_packed_operand(TiledProduct *work, const Operand *operand)
{
    work->packed = work->crowded = true;
    work->direct_to_lds = false;
    work->traffic.loaded[operand->side == COLS] += 1;
}

/* What the operand's elements take in memory, on average. */
static double stored_bytes(const Operand *operand)
{
    const Value *value = operand->value, *base = ir_base((Value *)value);
    const double elements = (double)extent_product(value->dims, value->rank).typical;
    const double share = fmin((double)extent_product(base->dims, base->rank).typical / elements, 1);
    return share * (base->dequantized && !base->buffer ? 1 : type_info[base->type].bits / 8.0);
}

static const TiledProduct *study_product(const Task *task)
{
    TiledProduct *work = ARENA_NEW(task->choices->arena, TiledProduct, 1);
    work->product = *(const Product *)task->part;
    work->product.shape = task->shape;
    const Product *product = &work->product;
    const DataType type = product->operands[0].type;
    work->element_bytes = bytes_of(type);
    work->direct_to_lds = target_has(product->target, FEATURE_DIRECT_TO_LDS);
    /* The watch for subnormals and the guards of a symbolic size together spill a full tile. */
    const bool is_watched =
        target_flushes(product->target, type) && !extent_is_fixed(product_extent(product, ROWS));
    work->crowded = !target_multiplies(product->target, type) || is_watched;
    work->traffic.results = epilogue_bytes(product);
    for (const Operand *operand = product->operands;
         operand <= product->operands + product->products; operand++) {
        (operand->scales ? study_packed_operand : study_operand)(work, operand);
        work->traffic.stored[operand->side == COLS] += stored_bytes(operand);
        work->traffic.in_lds[operand->side == COLS] += work->element_bytes;
    }
    return work;
}

static int shortest_step(const TiledProduct *work)
{
    enum { SHORTEST_LDS_ROW = 32 }; /* see LdsTile in templates/hardware/tile.hip */
    return MAX(work->product.target->family->matrix.k_bytes,
               work->packed ? SCALE_RUN * work->element_bytes : SHORTEST_LDS_ROW);
}

/* The bytes of each line in one step, for a tile of that many lines, each of `k_bytes`. */
static int step_bytes(const TiledProduct *work, int lines, double k_bytes)
{
    const Target *target = work->product.target;
    int step = target->family->product.step_bytes;
    if (!target_multiplies(target, work->product.operands[0].type) ||
        (work->scalar_loads && k_bytes <= SHORT_K_BYTES))
        step = SHORT_STEP_BYTES;
    else if (work->packed)
        step = lines <= THIN_LINES       ? PACKED_STEP_BYTES
               : lines <= 2 * THIN_LINES ? PACKED_STEP_BYTES / 2
                                         : PACKED_STEP_BYTES / 4;
    else if (lines <= THIN_LINES && k_bytes >= LONG_K_BYTES && !work->crowded &&
             !work->direct_to_lds)
        step *= 2; /* thin tiles need longer steps to keep as many bytes in flight */
    /* Shorter steps, if the last would be much padding. */
    while (step > shortest_step(work) && 5 * ceil(k_bytes / step) >= 3 * ceil(2 * k_bytes / step))
        step /= 2;
    return step;
}

/* See CopyingLoader::padded_lines in templates/contract/operand.hip. */
static int lines_in_lds(const TiledProduct *work, const Tiles *tiles, Dimension side)
{
    const int lines = side == ROWS ? tiles->m : tiles->n;
    const int at_once = MAX(tiles->threads * VECTOR_BYTES / (tiles->k * work->element_bytes), 1);
    return work->transposed[side == COLS] || work->product.operands[side == COLS].scales ||
                   is_power_of_two(lines)
               ? lines
               : (int)round_up(lines, at_once);
}

static bool choose_stages(TiledSchedule *s, const WaveTiles *given)
{
    const TiledProduct *work = s->work;
    const Product *product = &work->product;
    const Target *target = product->target;
    Tiles *tiles = &s->wave_tiles.tiles;
    int lines = tiles->m + product->products * tiles->n;
    const double k_bytes = (double)product_extent(product, K_DIM).max * work->element_bytes;
    tiles->k = given_or(given->tiles.k, step_bytes(work, lines, k_bytes) / work->element_bytes);
    const int step = tiles->k * work->element_bytes;

    lines = lines_in_lds(work, tiles, ROWS) + product->products * lines_in_lds(work, tiles, COLS);
    const int stage = lines * step, pool = target->family->lds_pool;
    const int workgroups = tiles->threads > 4 * target->wave ? 1 : 2;
    const int ring = (int)fmin(CLAMP(MIN(pool / workgroups, target->lds_bytes) / stage, 2, 4),
                               ceil(k_bytes / step) + 1);
    tiles->stages = given_or(given->tiles.stages, work->direct_to_lds ? ring : 1);
    fit_in_lds(product, tiles, stage);
    return step >= shortest_step(work) && is_power_of_two(step) &&
           (tiles->stages == 1 || work->direct_to_lds) && tiles->lds_bytes <= target->lds_bytes;
}

/* A tile that LDS holds transposed has rows of a power of two, or of whole 128-byte panels. */
static bool side_suits(const TiledProduct *work, Dimension side, int length, int given)
{
    /* The other operand is reordered once for each tile, which fewer int4 lines would not repay. */
    enum { LEAST_PACKED_LINES = 64 };
    if (given == NOT_GIVEN && work->product.operands[side == COLS].scales &&
        length < LEAST_PACKED_LINES && length < product_largest(&work->product, side))
        return false;
    return is_power_of_two(length) ||
           (!work->scalar_loads &&
            (!work->transposed[side == COLS] || length * work->element_bytes % 128 == 0));
}

static bool holds_its_loads(const TiledProduct *work, const Tiles *tiles, const Tiles *given)
{
    for (int side = 0; side < 2 && given->m == NOT_GIVEN && given->k == NOT_GIVEN; side++) {
        const int64_t bytes =
            (int64_t)(side ? tiles->n : tiles->m) * tiles->k * work->element_bytes;
        const int64_t chunks = ceil_div(bytes, (int64_t)VECTOR_BYTES * tiles->threads);
        if (work->loads[side] > 1 && chunks > MAX(MOST_LOADS_HELD / work->loads[side], 1))
            return false;
    }
    return true;
}

/* All of a wave's rows go into the same statistics. */
static bool keeps_images_apart(const Product *product, const WaveTiles *s)
{
    const int64_t length = statistics_length(product);
    return length % (s->tiles.m / s->waves_m) == 0 || length == product_extent(product, ROWS).max;
}

/* Four waves if two such workgroups fit on a compute unit, else eight. */
static bool choose_resources(TiledSchedule *s, const WaveTiles *given)
{
    const TiledProduct *work = s->work;
    const Product *product = &work->product;
    const int sums =
        work->crowded ? CROWDED_SUM_REGISTERS : product->target->family->product.sum_registers;
    for (int waves = 4; waves <= 8; waves *= 2)
        if (choose_waves(product, &s->wave_tiles, given, waves, sums) && choose_stages(s, given) &&
            keeps_images_apart(product, &s->wave_tiles) &&
            holds_its_loads(work, &s->wave_tiles.tiles, &given->tiles) &&
            (waves == 8 || s->wave_tiles.tiles.resident > 1) &&
            choose_teams(product, &s->wave_tiles, given, !work->crowded))
            return true;
    return false;
}

static double estimate(const void *schedule, const BucketShape *shape)
{
    const TiledSchedule *s = schedule;
    return estimate_microseconds(&s->work->product, shape, &s->wave_tiles, &s->work->traffic);
}

static KernelCost tiled_cost(const void *schedule, const BucketShape *shape)
{
    const TiledSchedule *s = schedule;
    return wave_tiles_cost(&s->work->product, &s->wave_tiles.tiles, estimate(s, shape));
}

extern const Implementation tiled_product;

static const void *schedule_tiled(const Task *task)
{
    const TiledProduct *work = study_product(task);
    const Product *product = &work->product;
    TiledSchedule given;
    const Tiles *wanted = &given.wave_tiles.tiles;
    TileSearch search =
        search_begin(&tiled_product, task->choices, &given.wave_tiles.tiles, sizeof given);
    const bool any_size = !work->scalar_loads || wanted->m != NOT_GIVEN || wanted->n != NOT_GIVEN;
    for (const int *m = tile_sides; *m; m++) {
        for (const int *n = tile_sides; *n; n++) {
            TiledSchedule s = {.wave_tiles.tiles = {.m = *m, .n = *n, .span_m = *m, .span_n = *n},
                               .work = work};
            if ((any_size || *m + *n <= MOST_SCALAR_LINES) &&
                side_suits(work, ROWS, *m, wanted->m) && side_suits(work, COLS, *n, wanted->n) &&
                side_is_useful(product, ROWS, *m, wanted->m) &&
                side_is_useful(product, COLS, *n, wanted->n) &&
                choose_resources(&s, &given.wave_tiles))
                search_splits(&search, product, &s.wave_tiles, estimate);
        }
    }
    return search_finish(&search, product);
}

const Implementation tiled_product = {.name = "tiled",
                                      .family = FAMILY_CONTRACT,
                                      .needs = &tiled_needs,
                                      .parameters = PARAMETER_LIST(WAVE_TILE_PARAMETERS),
                                      .schedule = schedule_tiled,
                                      .cost = tiled_cost,
                                      .emit = emit_tiled};
