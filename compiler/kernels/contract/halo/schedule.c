#include "kernels/contract/halo/schedule.h"

#include <math.h>

enum {
    WAVES = 4,
    SLAB_CHANNELS = 16,
    CHUNK_CHANNELS = 8,
    CHUNK_BYTES = 16,
    MOST_PIXEL_CHUNKS = 8, /* a cache line */
    STRIP_BYTES = 16 * 32 * 4,
    LONGEST_SIDE = 64,
    DEFAULT_LDS_BYTES = 44 * 1024
};

static const ScheduleParameter halo_parameter = {"halo", 0, 1,
                                                 .meaning = "whether to use the halo loop"};
static const ScheduleParameter tile_y_parameter = {
    "tile_y", 1, LONGEST_SIDE, .meaning = "the height of a workgroup's patch of results"};
static const ScheduleParameter tile_x_parameter = {
    "tile_x", 1, LONGEST_SIDE, .meaning = "the width of a workgroup's patch of results"};

/* The chunks of one pixel that the workgroup's slabs read. */
static int pixel_chunks(const HaloSchedule *halo)
{
    const int groups = SLAB_CHANNELS / (int)product_extent(halo->product, COLS).max;
    return halo->slabs * (groups * halo->channels / CHUNK_CHANNELS);
}

static int patch_pixels(const HaloSchedule *halo)
{
    const Im2col *im2col = halo->product->piece->im2col;
    int64_t pixels = 1;
    for (int i = 0; i < 2; i++)
        pixels *=
            (halo->tile[i] - 1) * im2col->stride[i] + (halo->taps[i] - 1) * im2col->dilation[i] + 1;
    return (int)pixels;
}

/* The filter passes through the same LDS before the patch does. Odd pitches spread the banks. */
static int lds_bytes(const HaloSchedule *halo)
{
    int patch = (patch_pixels(halo) + 1) * (pixel_chunks(halo) | 1);
    int window = halo->taps[0] * halo->taps[1] * halo->channels / halo->run;
    int filter = SLAB_CHANNELS * halo->slabs * ((int)round_up(window, 4) | 1);
    return MAX(patch * CHUNK_BYTES + WAVES * STRIP_BYTES, filter * CHUNK_BYTES);
}

static int64_t all_slabs(const Product *product)
{
    return product_extent(product, BATCHES).max * product_extent(product, COLS).max / SLAB_CHANNELS;
}

Extent halo_workgroups(const HaloSchedule *halo)
{
    Extent count = extent_of(all_slabs(halo->product) / halo->slabs);
    for (int i = 0; i < 2; i++)
        count = extent_mul(count, extent_ceil_div(halo->out[i], extent_of(halo->tile[i])));
    return count;
}

/* Along a symbolic side, the last tile is half empty on average. */
static double tiles_along(const HaloSchedule *halo, int i)
{
    return extent_is_fixed(halo->out[i])
               ? (double)ceil_div(halo->out[i].max, halo->tile[i])
               : ((double)halo->out[i].typical - 0.5) / halo->tile[i] + 0.5;
}

/* A compute unit's work, counted in loads of one pixel. It only ranks tiles. */
static double effort(const HaloSchedule *halo)
{
    const double filter = 100, each_result = 2, least_workgroups = 2;
    const Piece *piece = halo->product->piece;
    const int64_t patches =
        all_slabs(halo->product) / halo->slabs * piece->dims[piece->first[PART_M]].typical;
    const double count = (double)patches * tiles_along(halo, 0) * tiles_along(halo, 1);
    int64_t results = round_up((int64_t)halo->tile[0] * halo->tile[1], 16 * WAVES / halo->slabs);
    return (filter + patch_pixels(halo) + each_result * (double)results) *
           fmax(count / halo->product->target->compute_units, least_workgroups);
}

/* Among those that fit in `room` bytes of LDS. */
static HaloSchedule best_tile(HaloSchedule halo, int room)
{
    HaloSchedule best = halo;
    for (halo.tile[0] = 1; halo.tile[0] <= MIN(halo.out[0].typical, LONGEST_SIDE); halo.tile[0]++)
        for (halo.tile[1] = 1; halo.tile[1] <= MIN(halo.out[1].typical, LONGEST_SIDE);
             halo.tile[1]++)
            if (lds_bytes(&halo) <= room && effort(&halo) < effort(&best))
                best = halo;
    return best;
}

/* What follows from the convolution alone, with a tile of one pixel. */
static HaloSchedule geometry_of(const Product *product)
{
    const Piece *piece = product->piece;
    const Extent *taps = &piece->dims[piece->first[PART_K]];
    HaloSchedule halo = {.product = product,
                         .tile = {1, 1},
                         .channels = (int)taps[2].max,
                         .run = (int)MIN(taps[2].max, CHUNK_CHANNELS),
                         .slabs = WAVES,
                         .threads = WAVES * product->target->wave};
    for (int i = 0; i < 2; i++) {
        halo.out[i] = piece->dims[piece->first[PART_M] + 1 + i];
        halo.taps[i] = (int)taps[i].max;
    }
    while (all_slabs(product) % halo.slabs || pixel_chunks(&halo) > MOST_PIXEL_CHUNKS)
        halo.slabs /= 2;
    return halo;
}

static const void *schedule_halo(const Task *task)
{
    Choices *choices = task->choices;
    HaloSchedule halo = geometry_of(task->part);
    const Target *target = halo.product->target;

    /* At least two workgroups should share a compute unit. */
    const int room = MIN(target->family->lds_pool / 2, DEFAULT_LDS_BYTES);
    for (int other = room / 2; other <= MIN(2 * room, target->lds_bytes); other += room / 4) {
        const HaloSchedule best = best_tile(halo, other);
        ADD_CANDIDATE(choices, {&tile_y_parameter, best.tile[0]},
                      {&tile_x_parameter, best.tile[1]});
    }
    halo = best_tile(halo, room);
    halo.tile[0] = choose_parameter(choices, &tile_y_parameter, halo.tile[0]);
    halo.tile[1] = choose_parameter(choices, &tile_x_parameter, halo.tile[1]);
    halo.lds_bytes = lds_bytes(&halo);
    if (halo.lds_bytes <= target->lds_bytes)
        return ARENA_COPY(choices->arena, HaloSchedule, &halo, 1);
    choices_refuse(choices, "it needs %d bytes of LDS; use a smaller tile_y or tile_x",
                   halo.lds_bytes);
    return NULL;
}

static const char halo_name[] = "halo";

static Fit halo_fit(const Task *task)
{
    const Product *product = task->part;
    return product->products == 1 && g_strcmp0(product->piece->claimed_by, halo_name) == 0
               ? FIT_PREFERRED
               : FIT_NEVER;
}

const Implementation halo_product = {.name = halo_name,
                                     .family = FAMILY_CONTRACT,
                                     .fit = halo_fit,
                                     .needs = &halo_needs,
                                     .selector = &halo_parameter,
                                     .parameters =
                                         PARAMETER_LIST(&tile_y_parameter, &tile_x_parameter),
                                     .schedule = schedule_halo,
                                     .emit = emit_halo};
