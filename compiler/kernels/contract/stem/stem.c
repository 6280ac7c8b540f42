/* Convolutions of an image with at most four channels: templates/contract/stem.hip. */
#include "kernels/contract/patch.h"
#include "kernels/contract/select.h"
#include "schedule/vector_width.h"

enum {
    MOST_CHANNELS = 4,
    LONGEST_STRIDE = 2,
    /* For each compute unit: with less, arranging the filter in LDS takes longer than it saves. */
    LEAST_PIXELS = 160,
    LEAST_TERMS = 1 << 19,
    MOST_WINDOW_CHUNKS = 32,
    WAVES = 4,
    SIDE = 16, /* of a matrix instruction's results */
    MOST_TILE_CHANNELS = 64,
    FEW_SUMS = 64,       /* of a lane: they leave registers for three workgroups */
    MANY_PATCHES = 8,    /* for a compute unit */
    MOST_OWN_PIXELS = 12 /* that a thread holds of the next patch */
};

static const ScheduleParameter stem_parameter = {"stem", 0, 1,
                                                 .meaning = "whether to use the stem loop"};
static const ScheduleParameter workgroups_parameter = {
    "per_unit", 1, 8, .meaning = "the workgroups that share a compute unit"};

typedef struct {
    Patch patch;
    int chunk_pixels, tile_channels, per_unit;
} StemSchedule;

/* Two pixels can share a chunk if every window starts at an even one. */
static int chunk_pixels(int64_t stride)
{
    return stride % 2 ? 1 : 2;
}

/* By --schedule, or else by the convolution's size. */
static bool is_wanted(const Draft *draft, const Conv *conv)
{
    const Setting *asked = schedule_find(draft->ir->options->schedule, stem_parameter.name);
    const int64_t units = draft->ir->target->compute_units;
    const int64_t pixels = extent_mul(conv->images, extent_product(conv->out, 2)).typical;
    return asked ? asked->value
                 : conv->terms >= (double)(LEAST_TERMS * units) && pixels >= LEAST_PIXELS * units;
}

static bool claims_conv(const Draft *draft, const Conv *conv, const Value *image G_GNUC_UNUSED)
{
    const ConvAttributes *options = &conv->options;
    const Target *target = draft->ir->target;
    const DataType type = draft->contract->types[0];
    if (conv->direction != CONV_FORWARD || options->groups > 1 || !patch_suits(conv) ||
        !extent_is_fixed(conv->inputs) || !extent_is_fixed(conv->outputs) || !conv->inputs.max ||
        conv->inputs.max > MOST_CHANNELS || type_info[type].bits != 16 ||
        !target_has(target, FEATURE_MATRIX_CORES) || target_flushes(target, type))
        return false;
    for (int i = 0; i < 2; i++)
        if (options->dilation[i] > 1 || options->stride[i] > LONGEST_STRIDE ||
            conv->taps[i].max <= options->stride[i])
            return false;
    if (!is_wanted(draft, conv))
        return false;
    /* Patches must be mostly full. */
    return conv->out[0].typical >= SIDE && conv->out[1].typical >= SIDE &&
           conv->outputs.max >= SIDE &&
           conv->taps[0].max * ceil_div(conv->taps[1].max, chunk_pixels(options->stride[1])) <=
               MOST_WINDOW_CHUNKS;
}

static bool claims_piece(const Piece *piece)
{
    return piece->im2col != NULL;
}

static const OperandNeeds stem_needs = {
    .claims_conv = claims_conv, .claims_piece = claims_piece, .reads_any_layout = true};

static int64_t output_channels(const Product *product)
{
    return product_extent(product, pixels_are_cols(product) ? ROWS : COLS).max;
}

static int64_t channel_blocks(const StemSchedule *s)
{
    return ceil_div(output_channels(s->patch.product), s->tile_channels);
}

static int waves_of(const StemSchedule *s)
{
    return s->patch.threads / s->patch.product->target->wave;
}

static int row_chunks(const StemSchedule *s)
{
    return (int)ceil_div(s->patch.taps[1], s->chunk_pixels);
}

static int input_pixels(const StemSchedule *s)
{
    const Patch *patch = &s->patch;
    const int64_t *stride = patch->product->piece->im2col->stride;
    return (int)(((patch->tile[0] - 1) * stride[0] + patch->taps[0]) *
                 ((SIDE - 1) * stride[1] + (int64_t)row_chunks(s) * s->chunk_pixels));
}

static int lds_bytes(const StemSchedule *s)
{
    const int copies = s->patch.taps[1] % s->chunk_pixels ? 2 : 1;
    const int line = (int)round_up((int64_t)s->patch.taps[0] * row_chunks(s), 4) | 1;
    const int patch = copies * input_pixels(s) / s->chunk_pixels * PATCH_CHUNK_BYTES;
    return MAX(patch, waves_of(s) * PATCH_SUM_BYTES) +
           (1 + s->tile_channels * line) * PATCH_CHUNK_BYTES;
}

static int fitting_workgroups(const StemSchedule *s)
{
    const Target *target = s->patch.product->target;
    return target->family->lds_pool / (lds_bytes(s) + target->family->reserved_lds);
}

static int lane_sums(const StemSchedule *s)
{
    return s->patch.tile[0] * SIDE * s->tile_channels / s->patch.threads;
}

/* With patches of that height. */
static int64_t patches_per_unit(StemSchedule s, int height)
{
    s.patch.tile[0] = height;
    return patch_count(&s.patch).typical * channel_blocks(&s) /
           s.patch.product->target->compute_units;
}

/* Twice the waves hide the waits of a workgroup that has a compute unit to itself, and they arrange
 * a large filter sooner, which counts where it serves few patches. */
static int default_waves(const StemSchedule *s)
{
    const bool has_large_filter = s->patch.taps[0] * row_chunks(s) > MOST_WINDOW_CHUNKS / 2;
    return fitting_workgroups(s) < 2 ||
                   (has_large_filter && patches_per_unit(*s, SIDE) < MANY_PATCHES)
               ? 2 * WAVES
               : WAVES;
}

/* The tallest patch that fits, if that leaves every compute unit several. */
static int default_height(StemSchedule s)
{
    const Target *target = s.patch.product->target;
    const int most_sums = target_is_amd(target) ? FEW_SUMS : 2 * FEW_SUMS;
    for (s.patch.tile[0] = SIDE; s.patch.tile[0] > waves_of(&s); s.patch.tile[0] /= 2)
        if (lds_bytes(&s) <= target->lds_bytes && lane_sums(&s) <= most_sums &&
            input_pixels(&s) <= MOST_OWN_PIXELS * s.patch.threads &&
            patches_per_unit(s, s.patch.tile[0]) >=
                (s.patch.tile[0] == SIDE ? MANY_PATCHES : MANY_PATCHES / 2))
            break;
    return s.patch.tile[0];
}

static const void *schedule_stem(const Task *task)
{
    const Product *product = task->part;
    const Target *target = product->target;
    Choices *choices = task->choices;
    const int64_t slabs = ceil_div(output_channels(product), SIDE);
    StemSchedule s = {.patch = patch_of(product, WAVES),
                      .chunk_pixels = chunk_pixels(product->piece->im2col->stride[1]),
                      .tile_channels =
                          SIDE * (int)ceil_div(slabs, ceil_div(slabs, MOST_TILE_CHANNELS / SIDE))};
    s.patch.tile[1] = SIDE;
    s.patch.threads =
        choose_within(choices, &workgroup_threads_parameter, default_waves(&s) * target->wave,
                      WAVES * target->wave, 2 * WAVES * target->wave);
    s.patch.tile[0] =
        choose_within(choices, &tile_y_parameter, default_height(s), waves_of(&s), SIDE);
    s.patch.lds_bytes = lds_bytes(&s);
    for (int height = waves_of(&s); height <= SIDE; height *= 2)
        ADD_CANDIDATE(choices, {&tile_y_parameter, height});
    if (s.patch.tile[0] % waves_of(&s) || s.patch.lds_bytes > target->lds_bytes) {
        choices_refuse(choices, "tile_y is %d; need a multiple of %d whose patch fits in LDS",
                       s.patch.tile[0], waves_of(&s));
        return NULL;
    }
    const bool is_light =
        lane_sums(&s) <= FEW_SUMS && s.patch.tile[0] < SIDE && waves_of(&s) == WAVES;
    s.per_unit = choose_parameter(choices, &workgroups_parameter,
                                  CLAMP(fitting_workgroups(&s), 1, is_light ? 3 : 2));
    return ARENA_COPY(choices->arena, StemSchedule, &s, 1);
}

static void emit_stem(Emitter *emitter, const void *schedule)
{
    const StemSchedule *s = schedule;
    Patch patch = s->patch;
    Product product = *patch.product;
    /* A vector of results stays in its row of the image, or within a lane's 4 sums of each slab. */
    product.vector =
        (int)gcd(product.vector,
                 pixels_are_cols(&product) ? patch.out[1].factor : 4 * s->tile_channels / SIDE);
    patch.product = &product;
    const int64_t blocks = channel_blocks(s);
    const int64_t workgroups =
        MAX((int64_t)s->per_unit * emitter->target->compute_units / blocks, 1);

    Kernel *kernel =
        patch_kernel(emitter, &patch, "contract/stem.hip", patch.channels, patch.channels);
    kernel->resident = s->per_unit;
    kernel_constant(kernel, "chunk_pixels", s->chunk_pixels);
    kernel_constant(kernel, "outputs", output_channels(&product));
    /* In straight code, clang would hold all the operands and multiply as each result is stored. */
    kernel_constant(kernel, "unrolled_steps",
                    target_is_amd(emitter->target) ? 1 : MOST_WINDOW_CHUNKS);
    kernel_constant(kernel, "tile_channels", s->tile_channels);
    kernel_flag(kernel, "pixels_are_cols", pixels_are_cols(&product));
    kernel_constant(kernel, "workgroups", workgroups);
    const Size *patches = kernel_tiles(kernel, patch_count(&patch), 1);
    kernel->grid[0] = size_with(emitter->arena, SIZE_MUL,
                                size_with(emitter->arena, SIZE_LEAST, patches, workgroups), blocks);
    kernel_finish(kernel, "contract_stem");
}

static const char stem_name[] = "stem";

static Fit stem_fit(const Task *task)
{
    const Product *product = task->part;
    /* Where --schedule kept it from claiming, the choice must still show that it was ruled out. */
    const Setting *asked = schedule_find(task->choices->forced, stem_parameter.name);
    if (asked && !asked->value && product->piece->im2col)
        return FIT_PREFERRED;
    return product->products == 1 && g_strcmp0(product->piece->claimed_by, stem_name) == 0
               ? FIT_PREFERRED
               : FIT_NEVER;
}

const Implementation stem_product = {
    .name = stem_name,
    .family = FAMILY_CONTRACT,
    .fit = stem_fit,
    .needs = &stem_needs,
    .selector = &stem_parameter,
    .parameters =
        PARAMETER_LIST(&tile_y_parameter, &workgroup_threads_parameter, &workgroups_parameter),
    .schedule = schedule_stem,
    .emit = emit_stem};
