#include "kernels/contract/tiles.h"

#include <math.h>
#include <stddef.h>

enum {
    MOST_CANDIDATES = 16,
    MOST_SPLITS = 1024,
    LEAST_STEPS = 2,  /* for each part of split-K */
    SMALL_SPLITS = 8, /* up to here, every split is tried */
    MOST_ROUNDS = 4,  /* of the chip, that the parts of split-K may fill */
    SHORT_K = 512,
    LONG_K = 2048
};

const TileParameter tile_m_parameter = {
    {"tile_m", 16, 384, .meaning = "the rows of a workgroup's results"}, offsetof(Tiles, m), true};
const TileParameter tile_n_parameter = {
    {"tile_n", 16, 256, .meaning = "the columns of a workgroup's results"},
    offsetof(Tiles, n),
    true};
const TileParameter tile_k_parameter = {
    {"tile_k", 4, 256, .meaning = "the terms in a step of the main loop"},
    offsetof(Tiles, k),
    false};
const TileParameter stages_parameter = {
    {"stages", 1, 16, .meaning = "the steps that LDS holds"}, offsetof(Tiles, stages), false};
const TileParameter split_k_parameter = {
    {"split", 1, MOST_SPLITS, .meaning = "the workgroups that share a tile's sum (split-K)"},
    offsetof(Tiles, split_k),
    true};
const TileParameter band_parameter = {
    {"band", 1, 1024, .meaning = "the rows of tiles that are walked together"},
    offsetof(Tiles, band),
    false};

#define EACH_PARAMETER(each, search)                                                               \
    for (const ScheduleParameter *const *(each) = (search)->row->parameters; *(each); (each)++)

static int *field(const Tiles *tiles, const ScheduleParameter *parameter)
{
    return (int *)((char *)tiles + ((const TileParameter *)parameter)->offset);
}

TileSearch search_begin(const Implementation *row, Choices *choices, Tiles *given, size_t bytes)
{
    TileSearch search = {row, choices, given, g_array_new(FALSE, FALSE, (guint)bytes)};
    EACH_PARAMETER (each, &search)
        *field(given, *each) = choices_given(choices, *each);
    return search;
}

void search_add(TileSearch *search, const Tiles *tiles)
{
    EACH_PARAMETER (each, search) {
        /* A given split is only a wish: the product may have too few steps. */
        const int given = *field(search->given, *each);
        if (given != NOT_GIVEN && given != *field(tiles, *each) &&
            *each != &split_k_parameter.parameter)
            return;
    }
    g_array_append_vals(search->found, tiles, 1);
}

static const Tiles *found_at(const TileSearch *search, guint i)
{
    return (const Tiles *)(search->found->data +
                           (size_t)i * g_array_get_element_size(search->found));
}

static int faster_first(const void *left, const void *right)
{
    const Tiles *a = left, *b = right;
    return (a->microseconds > b->microseconds) - (a->microseconds < b->microseconds);
}

/* A convolution with its epilogue, or a product with its dequantising, should be one kernel. */
static bool prefers_one_kernel(const Product *product)
{
    bool prefers = product->contract->avoids_split_k || product_size(product, K_DIM) < SHORT_K;
    prefers |= product->piece->scales[0] || product->piece->scales[1];
    for (guint i = 0; i < product->group->values->len; i++)
        prefers |= ((const Value *)g_ptr_array_index(product->group->values, i))->dequantized;
    return prefers;
}

/* Such a product takes a second kernel only if its sum is long and that halves its time. */
static const Tiles *best_found(const TileSearch *search, const Product *product)
{
    const Tiles *fastest = found_at(search, 0);
    if (!prefers_one_kernel(product))
        return fastest;
    for (guint i = 0; i < search->found->len; i++) {
        const Tiles *single = found_at(search, i);
        if (single->needs_merge)
            continue;
        const bool merge_pays = product_size(product, K_DIM) >= LONG_K &&
                                single->microseconds > 2 * fastest->microseconds;
        return merge_pays ? fastest : single;
    }
    return fastest;
}

static void add_candidate(const TileSearch *search, const Tiles *tiles)
{
    g_autoptr(GArray) values = implementation_selectors(search->row);
    EACH_PARAMETER (each, search)
        if (((const TileParameter *)*each)->in_candidates)
            g_array_append_vals(values, &(ParameterValue){*each, *field(tiles, *each)}, 1);
    choices_add_candidate(search->choices, &g_array_index(values, ParameterValue, 0),
                          (int)values->len);
}

const void *search_finish(TileSearch *search, const Product *product)
{
    g_autoptr(GArray) found = search->found;
    Choices *choices = search->choices;
    if (!found->len) {
        choices_refuse(choices, "no product kernel has \"%s\"; see docs/schedules.md for what fits",
                       choices_given_text(choices));
        return NULL;
    }
    g_array_sort(found, faster_first);
    const Tiles *best = best_found(search, product);
    EACH_PARAMETER (each, search)
        choices_record(choices, *each, *field(best, *each));

    /* The limit is for all of a group's pieces, and leaves out the row's own `selector = 0`. */
    const guint most = MOST_CANDIDATES + (search->row->selector != NULL);
    for (guint i = 0; i < found->len && choices->candidates->len < most; i++)
        add_candidate(search, found_at(search, i));
    return arena_copy(choices->arena, best, 1, g_array_get_element_size(found));
}

double tiles_count(const Product *product, const Tiles *tiles)
{
    const int in_span = tiles->span_m / tiles->m * (tiles->span_n / tiles->n);
    return product_size(product, BATCHES) * ceil(product_size(product, ROWS) / tiles->span_m) *
           ceil(product_size(product, COLS) / tiles->span_n) * in_span;
}

int next_split_k(const Tiles *given, const Product *product, int split, double steps, double tiles)
{
    if (product->group->column_sums) /* only the product's own epilogue gathers statistics */
        return !split;
    if (given->split_k != NOT_GIVEN)
        return split ? 0 : (int)fmin(given->split_k, steps);
    /* Small splits, then doublings, then those that come nearest to filling the chip. */
    const double units = product->target->compute_units;
    double next = split + 1;
    if (split >= SMALL_SPLITS && 2 * split * tiles < units)
        next = 2 * split;
    else if (split >= SMALL_SPLITS)
        next = floor(ceil(next * tiles / units) * units / tiles);
    const bool useful =
        next * LEAST_STEPS <= steps && next * tiles <= MOST_ROUNDS * units && next <= MOST_SPLITS;
    return !split || useful ? (int)next : 0;
}

double merge_microseconds(const Product *product, int split_k)
{
    const double launch = product->target->family->vendor->launch_microseconds;
    double bytes = product_size(product, BATCHES) * product_size(product, ROWS) *
                   product_size(product, COLS) * product->products * split_k *
                   type_info[product->contract->sum].bits / 8;
    return launch + 2 * bytes / (product->target->peak_terabytes * 1e6);
}

int square_band(const Product *product, const Tiles *tiles, double together)
{
    double down = ceil(product_size(product, ROWS) / tiles->span_m);
    double across = ceil(product_size(product, COLS) / tiles->span_n);
    double square = exp2(round(log2(together * tiles->span_n / tiles->span_m) / 2));
    return square * across <= together ? 1 : (int)fmax(1, fmin(square, down));
}

KernelCost tiles_cost(const Product *product, const Tiles *tiles, double microseconds, int sums,
                      const BuildFactors *factors)
{
    const double merge_bytes = 5400, merge_seconds = 0.06;
    const double operations = (double)sums * epilogue_operations(product);
    return (KernelCost){
        .microseconds = microseconds,
        .code_bytes = factors->bytes.kernel + factors->bytes.each_sum * sums +
                      factors->bytes.each_operation * operations + tiles->needs_merge * merge_bytes,
        .build_seconds = factors->seconds.kernel + factors->seconds.each_sum * sums +
                         factors->seconds.each_operation * operations +
                         tiles->needs_merge * merge_seconds};
}
