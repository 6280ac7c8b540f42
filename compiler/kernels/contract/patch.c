#include "kernels/contract/patch.h"

const ScheduleParameter tile_y_parameter = {
    "tile_y", 1, LONGEST_PATCH_SIDE, .meaning = "the height of a workgroup's patch of results"};

bool patch_suits(const Conv *conv)
{
    bool suits = conv->options.spatial == 2;
    for (int i = 0; suits && i < 2; i++)
        suits = conv->in[i].min && conv->out[i].min && extent_is_fixed(conv->taps[i]) &&
                MAX(conv->in[i].max, conv->out[i].max) <= LONGEST_PATCHED_IMAGE_SIDE &&
                ABS(conv->options.pre[i]) <= LONGEST_PATCHED_IMAGE_SIDE;
    return suits;
}

Patch patch_of(const Product *product, int waves)
{
    const Piece *piece = product->piece;
    const Extent *taps = &piece->dims[piece->first[PART_K]];
    Patch patch = {.product = product,
                   .tile = {1, 1},
                   .channels = (int)taps[2].max,
                   .threads = waves * product->target->wave};
    for (int i = 0; i < 2; i++) {
        patch.out[i] = piece->dims[piece->first[PART_M] + 1 + i];
        patch.taps[i] = (int)taps[i].max;
    }
    return patch;
}

Extent patch_count(const Patch *patch)
{
    Extent count = patch->product->piece->im2col->image->dims[0];
    for (int i = 0; i < 2; i++)
        count = extent_mul(count, extent_ceil_div(patch->out[i], extent_of(patch->tile[i])));
    return count;
}

bool pixels_are_cols(const Product *product)
{
    return product->operands[0].number != product->piece->im2col->operand;
}

static void add_geometry(Kernel *kernel, const Im2col *im2col, const Patch *patch)
{
    for (int i = 0; i < 2; i++) {
        const struct {
            const char *name;
            int64_t value;
        } sizes[] = {{"tile", patch->tile[i]},
                     {"taps", patch->taps[i]},
                     {"stride", im2col->stride[i]},
                     {"dilation", im2col->dilation[i]},
                     {"lower", im2col->lower[i]}};
        kernel_extent(kernel, i ? "in_x" : "in_y", im2col->image->dims[2 + i]);
        kernel_extent(kernel, i ? "out_x" : "out_y", patch->out[i]);
        for (size_t s = 0; s < G_N_ELEMENTS(sizes); s++)
            kernel_constant(kernel,
                            arena_printf(kernel->emitter->arena, "%s_%c", sizes[s].name, "yx"[i]),
                            sizes[s].value);
    }
    kernel_constant(kernel, "channels", patch->channels);
    kernel_constant(kernel, "lds_bytes", patch->lds_bytes);
}

/* Adds fetch_<name>() and evaluate_<name>(), for the elements of `value` that the body covers. */
static void add_source(Kernel *kernel, Body *body, const char *name, const char *raw,
                       const char *place, const Value *value, Coords at, DataType type)
{
    Arena *arena = kernel->emitter->arena;
    body_line(body, "out[e] = %s;", body_operand(body, value, at, type));
    body_split(body, raw, arena_printf(arena, "fetch_%s(%s)", name, place),
               arena_printf(arena, "void evaluate_%s(%s, Vec<float, %d> &out, const %s &in)", name,
                            place, (int)body_e(body)->high + 1, raw));
}

static void add_image(Kernel *kernel, const Value *image, DataType type, int run)
{
    IndexPool *pool = kernel->emitter->pool;
    Body *body = body_new(kernel, run, 1);
    const Index *chunk = index_variable(pool, "chunk", extent_div(image->dims[1], extent_of(run)));
    const Index *at[] = {index_variable(pool, "image", image->dims[0]),
                         index_add(index_times(chunk, run), body_e(body)),
                         index_variable(pool, "y", image->dims[2]),
                         index_variable(pool, "x", image->dims[3])};
    add_source(kernel, body, "image", "RawImage", "Index image, Index chunk, Index y, Index x",
               image, at, type);
}

static void add_filter(Kernel *kernel, const Product *product, int run)
{
    const Operand *filter = &product->operands[!pixels_are_cols(product)];
    Body *body = body_new(kernel, run, 1);
    const Index *chunk = product_variable(product, "chunk", K_DIM, run);
    Point point = operand_point(product, filter, product_variable(product, "batch", BATCHES, 1),
                                product_variable(product, "line", filter->side, 1),
                                index_add(index_times(chunk, run), body_e(body)));
    add_source(kernel, body, "filter", "RawFilter", "Index batch, Index line, Index chunk",
               filter->value, operand_coords(product, filter, &point), filter->type);
}

Kernel *patch_kernel(Emitter *emitter, const Patch *patch, const char *file, int image_run,
                     int filter_run)
{
    const Product *product = patch->product;
    const Im2col *im2col = product->piece->im2col;
    Kernel *kernel = contract_kernel(emitter, product, patch->threads, 0);
    kernel->lds_bytes = patch->lds_bytes;
    kernel_include(kernel, file);
    kernel_type(kernel, "Type", "%s", type_info[product->operands[0].type].hip);
    kernel_extent(kernel, "images", im2col->image->dims[0]);
    add_geometry(kernel, im2col, patch);
    add_image(kernel, im2col->image, product->operands[0].type, image_run);
    add_filter(kernel, product, filter_run);
    contract_results(kernel, product, NULL, NULL);
    return kernel;
}
