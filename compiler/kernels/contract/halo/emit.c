/* What templates/contract/halo.hip needs to know. */
#include "kernels/contract/emit.h"

#include "kernels/contract/halo/schedule.h"

static void add_geometry(Kernel *kernel, const Im2col *im2col, const HaloSchedule *halo)
{
    for (int i = 0; i < 2; i++) {
        const struct {
            const char *name;
            int64_t value;
        } sizes[] = {{"tile", halo->tile[i]},
                     {"taps", halo->taps[i]},
                     {"stride", im2col->stride[i]},
                     {"dilation", im2col->dilation[i]},
                     {"lower", im2col->lower[i]}};
        kernel_extent(kernel, i ? "in_x" : "in_y", im2col->image->dims[2 + i]);
        kernel_extent(kernel, i ? "out_x" : "out_y", halo->out[i]);
        for (size_t s = 0; s < G_N_ELEMENTS(sizes); s++)
            kernel_constant(kernel,
                            arena_printf(kernel->emitter->arena, "%s_%c", sizes[s].name, "yx"[i]),
                            sizes[s].value);
    }
    kernel_constant(kernel, "channels", halo->channels);
    kernel_constant(kernel, "chunk_channels", halo->run);
    kernel_constant(kernel, "slabs", halo->slabs);
    kernel_constant(kernel, "lds_bytes", halo->lds_bytes);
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

static void add_image(Kernel *kernel, const Value *image, DataType type)
{
    enum { CHUNK = 8 };
    IndexPool *pool = kernel->emitter->pool;
    Body *body = body_new(kernel, CHUNK, 1);
    const Index *chunk =
        index_variable(pool, "chunk", extent_div(image->dims[1], extent_of(CHUNK)));
    const Index *at[] = {index_variable(pool, "image", image->dims[0]),
                         index_add(index_times(chunk, CHUNK), body_e(body)),
                         index_variable(pool, "y", image->dims[2]),
                         index_variable(pool, "x", image->dims[3])};
    add_source(kernel, body, "image", "RawImage", "Index image, Index chunk, Index y, Index x",
               image, at, type);
}

static void add_filter(Kernel *kernel, const Product *product, const HaloSchedule *halo)
{
    const Operand *filter = &product->operands[1];
    Body *body = body_new(kernel, halo->run, 1);
    const Index *chunk = product_variable(product, "chunk", K_DIM, halo->run);
    Point point = operand_point(product, filter, product_variable(product, "batch", BATCHES, 1),
                                product_variable(product, "line", COLS, 1),
                                index_add(index_times(chunk, halo->run), body_e(body)));
    add_source(kernel, body, "filter", "RawFilter", "Index batch, Index line, Index chunk",
               filter->value, operand_coords(product, filter, &point), filter->type);
}

void emit_halo(Emitter *emitter, const void *schedule)
{
    const HaloSchedule *halo = schedule;
    const Product *product = halo->product;
    const Im2col *im2col = product->piece->im2col;
    const Extent images = im2col->image->dims[0];
    Kernel *kernel = contract_kernel(emitter, product, halo->threads, 0);
    kernel->lds_bytes = halo->lds_bytes;
    kernel_include(kernel, "contract/halo.hip");
    kernel_type(kernel, "Type", "%s", type_info[product->operands[0].type].hip);
    kernel_extent(kernel, "images", images);
    add_geometry(kernel, im2col, halo);
    add_image(kernel, im2col->image, product->operands[0].type);
    add_filter(kernel, product, halo);
    contract_results(kernel, product, NULL, NULL);
    kernel_grid(kernel, kernel_tiles(kernel, extent_mul(images, halo_workgroups(halo)), 1));
    kernel_finish(kernel, "contract_halo");
}
