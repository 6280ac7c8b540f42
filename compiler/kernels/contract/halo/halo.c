/* Convolutions in groups of few channels: templates/contract/halo.hip. */
#include "kernels/contract/patch.h"
#include "kernels/contract/select.h"

#include <math.h>

enum {
    WAVES = 4,
    SLAB_CHANNELS = 16,
    CHUNK_CHANNELS = 8,
    MOST_PIXEL_CHUNKS = 8, /* a cache line */
    DEFAULT_LDS_BYTES = 44 * 1024
};

static const ScheduleParameter halo_parameter = {"halo", 0, 1,
                                                 .meaning = "whether to use the halo loop"};
static const ScheduleParameter tile_x_parameter = {
    "tile_x", 1, LONGEST_PATCH_SIDE, .meaning = "the width of a workgroup's patch of results"};

typedef struct {
    Patch patch;
    int run;   /* a group's inputs in one 16-byte chunk of LDS */
    int slabs; /* in a workgroup. A slab is 16 output channels */
} HaloSchedule;

/* Its limits: the distance from a filter's first tap to its last, and the longest
 * sum whose weights a lane can hold in registers. */
enum { HALO_REACH = 4, HALO_K = 200 };

static bool is_halo_group_size(Extent channels)
{
    return extent_is(channels, 4) || extent_is(channels, 8) || extent_is(channels, 16);
}

static bool claims_conv(const Draft *draft, const Conv *conv, const Value *image)
{
    const ConvAttributes *options = &conv->options;
    /* The channels of a group that the kernel reads, and those that it writes. */
    const bool backward = conv->direction == CONV_DATA_GRADIENT;
    const Extent inputs = backward ? conv->outputs : conv->inputs;
    const Extent outputs = backward ? conv->inputs : conv->outputs;
    bool suits = target_has(draft->ir->target, FEATURE_MATRIX_CORES) && patch_suits(conv) &&
                 options->groups > 1 && is_halo_group_size(inputs) && is_halo_group_size(outputs) &&
                 outputs.max <= 2 * inputs.max && options->groups * outputs.max % 16 == 0 &&
                 type_info[draft->contract->types[0]].bits == 16 && !conv_is_pointwise(conv) &&
                 (image->order[image->rank - 1] == 1 || draft->may_copy);
    for (int i = 0; suits && i < 2; i++)
        suits = options->stride[i] <= 2 && options->dilation[i] <= HALO_REACH &&
                (conv->taps[i].max - 1) * options->dilation[i] <= HALO_REACH;
    return suits && conv->taps[0].max * conv->taps[1].max * MAX(inputs.max, 8) <= HALO_K;
}

/* Its batches must be just the groups. A strided gradient's piece may have its phases there too. */
static bool claims_piece(const Piece *piece)
{
    return piece->im2col && extent_equal(piece_extent(piece, PART_BATCH), piece->dims[0]);
}

static const OperandNeeds halo_needs = {.claims_conv = claims_conv, .claims_piece = claims_piece};

/* The chunks of one pixel that the workgroup's slabs read. */
static int pixel_chunks(const HaloSchedule *halo)
{
    const int groups = SLAB_CHANNELS / (int)product_extent(halo->patch.product, COLS).max;
    return halo->slabs * (groups * halo->patch.channels / CHUNK_CHANNELS);
}

static int patch_pixels(const HaloSchedule *halo)
{
    const Im2col *im2col = halo->patch.product->piece->im2col;
    int64_t pixels = 1;
    for (int i = 0; i < 2; i++)
        pixels *= (halo->patch.tile[i] - 1) * im2col->stride[i] +
                  (halo->patch.taps[i] - 1) * im2col->dilation[i] + 1;
    return (int)pixels;
}

/* The filter passes through the same LDS before the patch does. Odd pitches spread the banks. */
static int lds_bytes(const HaloSchedule *halo)
{
    int patch = (patch_pixels(halo) + 1) * (pixel_chunks(halo) | 1);
    int window = halo->patch.taps[0] * halo->patch.taps[1] * halo->patch.channels / halo->run;
    int filter = SLAB_CHANNELS * halo->slabs * ((int)round_up(window, 4) | 1);
    return MAX(patch * PATCH_CHUNK_BYTES + WAVES * PATCH_SUM_BYTES, filter * PATCH_CHUNK_BYTES);
}

static int64_t all_slabs(const Product *product)
{
    return product_extent(product, BATCHES).max * product_extent(product, COLS).max / SLAB_CHANNELS;
}

/* Along a symbolic side, the last tile is half empty on average. */
static double tiles_along(const HaloSchedule *halo, int i)
{
    return extent_is_fixed(halo->patch.out[i])
               ? (double)ceil_div(halo->patch.out[i].max, halo->patch.tile[i])
               : ((double)halo->patch.out[i].typical - 0.5) / halo->patch.tile[i] + 0.5;
}

/* A compute unit's work, counted in loads of one pixel. It only ranks tiles. */
static double effort(const HaloSchedule *halo)
{
    const double filter = 100, each_result = 2, least_workgroups = 2;
    const Piece *piece = halo->patch.product->piece;
    const int64_t patches =
        all_slabs(halo->patch.product) / halo->slabs * piece->dims[piece->first[PART_M]].typical;
    const double count = (double)patches * tiles_along(halo, 0) * tiles_along(halo, 1);
    int64_t results =
        round_up((int64_t)halo->patch.tile[0] * halo->patch.tile[1], 16 * WAVES / halo->slabs);
    return (filter + patch_pixels(halo) + each_result * (double)results) *
           fmax(count / halo->patch.product->target->compute_units, least_workgroups);
}

/* Among those that fit in `room` bytes of LDS. */
static HaloSchedule best_tile(HaloSchedule halo, int room)
{
    HaloSchedule best = halo;
    for (halo.patch.tile[0] = 1;
         halo.patch.tile[0] <= MIN(halo.patch.out[0].typical, LONGEST_PATCH_SIDE);
         halo.patch.tile[0]++)
        for (halo.patch.tile[1] = 1;
             halo.patch.tile[1] <= MIN(halo.patch.out[1].typical, LONGEST_PATCH_SIDE);
             halo.patch.tile[1]++)
            if (lds_bytes(&halo) <= room && effort(&halo) < effort(&best))
                best = halo;
    return best;
}

/* What follows from the convolution alone, with a tile of one pixel. */
static HaloSchedule geometry_of(const Product *product)
{
    HaloSchedule halo = {.patch = patch_of(product, WAVES), .slabs = WAVES};
    halo.run = MIN(halo.patch.channels, CHUNK_CHANNELS);
    while (all_slabs(product) % halo.slabs || pixel_chunks(&halo) > MOST_PIXEL_CHUNKS)
        halo.slabs /= 2;
    return halo;
}

static const void *schedule_halo(const Task *task)
{
    Choices *choices = task->choices;
    HaloSchedule halo = geometry_of(task->part);
    const Target *target = halo.patch.product->target;

    /* At least two workgroups should share a compute unit. */
    const int room = MIN(target->family->lds_pool / 2, DEFAULT_LDS_BYTES);
    for (int other = room / 2; other <= MIN(2 * room, target->lds_bytes); other += room / 4) {
        const HaloSchedule best = best_tile(halo, other);
        ADD_CANDIDATE(choices, {&tile_y_parameter, best.patch.tile[0]},
                      {&tile_x_parameter, best.patch.tile[1]});
    }
    halo = best_tile(halo, room);
    halo.patch.tile[0] = choose_parameter(choices, &tile_y_parameter, halo.patch.tile[0]);
    halo.patch.tile[1] = choose_parameter(choices, &tile_x_parameter, halo.patch.tile[1]);
    halo.patch.lds_bytes = lds_bytes(&halo);
    if (halo.patch.lds_bytes <= target->lds_bytes)
        return ARENA_COPY(choices->arena, HaloSchedule, &halo, 1);
    choices_refuse(choices, "it needs %d bytes of LDS; use a smaller tile_y or tile_x",
                   halo.patch.lds_bytes);
    return NULL;
}

static void emit_halo(Emitter *emitter, const void *schedule)
{
    const HaloSchedule *halo = schedule;
    const Product *product = halo->patch.product;
    const Extent patches = patch_count(&halo->patch);
    Kernel *kernel =
        patch_kernel(emitter, &halo->patch, "contract/halo.hip", CHUNK_CHANNELS, halo->run);
    kernel_constant(kernel, "chunk_channels", halo->run);
    kernel_constant(kernel, "slabs", halo->slabs);
    kernel_grid(kernel,
                kernel_tiles(kernel, extent_scale(patches, all_slabs(product) / halo->slabs), 1));
    kernel_finish(kernel, "contract_halo");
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
