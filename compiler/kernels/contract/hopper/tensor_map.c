#include "kernels/contract/hopper/tensor_map.h"

#include "kernels/contract/hopper/prologue.h"

bool tma_access(const TmaPlan *tma, const TmaTensor *tensor, const Point *point, Access *access)
{
    const Product *product = &tma->product;
    if (tensor->operand && tensor->value) {
        *access = prologue_access(product, tensor->operand, tensor->value, point);
        return true;
    }
    if (tensor->operand)
        return operand_access(product, tensor->operand, point, access);
    Coords at = coords_at(tma->store->at, tensor->value->rank, result_coords(product, point));
    return access_of(product->pool, tensor->value, at, access);
}

static Runs variables_of(const TmaPlan *tma, const TmaTensor *tensor)
{
    static const char *const names[2][2] = {{"first", "first_run"}, {"second", "second_run"}};
    const Product *product = &tma->product;
    Runs runs = {0};
    for (int i = 0; i < 2; i++) {
        runs.lengths[i] = product_run(product, tensor->spans[i], tensor->run[i]);
        Extent others = extent_div(product_extent(product, tensor->spans[i]), runs.lengths[i]);
        runs.inner[i] = index_variable(product->pool, names[i][0], runs.lengths[i]);
        runs.outer[i] = index_variable(product->pool, names[i][1], others);
    }
    return runs;
}

static Point point_of(const TmaPlan *tma, const TmaTensor *tensor, const Index *const *outer,
                      const Index *const *inner)
{
    const Product *product = &tma->product;
    Point point =
        product_point(product, product_variable(product, "batch", BATCHES, 1), NULL, NULL, NULL);
    for (int i = 0; i < 2; i++)
        point_split(product, &point, tensor->spans[i], tensor->run[i], outer[i], inner[i]);
    return point;
}

bool tma_runs(const TmaPlan *tma, const TmaTensor *tensor, Runs *runs)
{
    *runs = variables_of(tma, tensor);
    Point point = point_of(tma, tensor, runs->outer, runs->inner);
    Access access;
    if (!tma_access(tma, tensor, &point, &access) || access.guard_count)
        return false;
    runs->buffer = access.buffer;
    runs->rest = index_rest(index_rest(access.offset, runs->inner[0]), runs->inner[1]);
    for (int i = 0; i < runs->rest->count; i++)
        if (runs->rest->terms[i].atom->kind == ATOM_LOOKUP)
            return false;
    return index_stride(access.offset, runs->inner[0], &runs->strides[0]) &&
           index_stride(access.offset, runs->inner[1], &runs->strides[1]);
}

static int position_axis(const Piece *piece, int i)
{
    return piece->first[piece->im2col->pixels] + 1 + i;
}

int tap_axis(const Piece *piece, int i)
{
    return piece->first[piece->im2col->pixels == PART_K ? PART_N : PART_K] + i;
}

int channel_axis(const Piece *piece)
{
    return tap_axis(piece, piece->im2col->spatial);
}

int64_t upper_corner(const Piece *piece, int i)
{
    const Im2col *im2col = piece->im2col;
    const Extent out = piece->dims[position_axis(piece, i)], in = im2col->image->dims[2 + i];
    const int64_t stride = im2col->stride[i];
    /* The windows that start up to `past` beyond the image's last pixel must be just the product's.
     * At one size, a whole stride's worth of values will do. */
    const int64_t least = (out.typical - 1) * stride + 1 - in.typical;
    for (int64_t past = least; past < least + stride; past++)
        if (extent_equal(out, extent_ceil_div(extent_plus(in, past), extent_of(stride))))
            return im2col->lower[i] + past;
    return INT32_MAX;
}

static void add_dimension(const TmaPlan *tma, PlacedMap *out, Extent length, Extent stride, int box,
                          const Index *corner)
{
    const Ir *ir = tma->product.fusion->ir;
    int i = out->map.rank++;
    stride = extent_is(length, 1) ? extent_of(VECTOR_BYTES)
                                  : extent_scale(stride, out->map.element_bytes);
    out->map.dims[i] = size_of(ir->arena, length);
    out->map.byte_strides[i] = size_of(ir->arena, stride);
    out->map.box[i] = box;
    out->map.element_strides[i] = 1;
    out->corner[i] = corner;
}

static void map_im2col(const TmaPlan *tma, const Point *point, PlacedMap *out)
{
    const Piece *piece = tma->product.piece;
    const Im2col *im2col = piece->im2col;
    const Extent *dims = im2col->image->dims;
    Extent strides[2 + MAX_SPATIAL], start;
    access_strides(tma->product.pool, im2col->image, strides, &start);
    out->map.im2col = true;
    out->map.byte_offset = start.max * out->map.element_bytes;

    int channel = channel_axis(piece);
    add_dimension(tma, out, dims[1], strides[1], 0,
                  index_add(index_mul(point->at[0], piece->dims[channel]), point->at[channel]));
    for (int j = 0, i = im2col->spatial - 1; i >= 0; j++, i--) {
        const Index *corner = index_times(point->at[position_axis(piece, i)], im2col->stride[i]);
        add_dimension(tma, out, dims[2 + i], strides[2 + i], 0,
                      index_plus(corner, im2col->lower[i]));
        out->map.element_strides[1 + j] = (int)im2col->stride[i];
        out->map.lower_corner[j] = (int)im2col->lower[i];
        out->map.upper_corner[j] = (int)upper_corner(piece, i);
        out->tap[j] = index_times(point->at[tap_axis(piece, i)], im2col->dilation[i]);
        if (im2col->shift[i])
            out->tap[j] = index_add(out->tap[j], index_at(im2col->shift[i], point->at));
    }
    add_dimension(tma, out, dims[0], strides[0], 0, point->at[position_axis(piece, -1)]);
}

PlacedMap tma_map(const TmaPlan *tma, const TmaTensor *tensor, const int *lengths,
                  const char *const *names)
{
    const Product *product = &tma->product;
    int along = !tensor->transposed;
    PlacedMap out = {.map = {.element_bytes = element_bytes(tensor->buffer),
                             .rounds_to_tf32 = tensor->operand && product->contract->tf32,
                             .swizzle_bytes = lengths[along] * element_bytes(tensor->buffer),
                             .l2_promotion_bytes = 128}};
    Runs runs = variables_of(tma, tensor);
    const Index *outer[2], *inner[2];
    for (int i = 0; i < 2; i++) {
        Extent run = runs.lengths[i],
               others = extent_div(product_extent(product, tensor->spans[i]), run);
        Extent each = extent_divides(extent_of(lengths[i]), run)
                          ? extent_div(run, extent_of(lengths[i]))
                          : extent_of(ceil_div(run.max, lengths[i]));
        const Index *box = index_variable(product->pool, names[i], extent_mul(others, each));
        outer[i] = index_div(box, each);
        inner[i] = index_times(index_mod(box, each), lengths[i]);
    }
    if (tensor->im2col) {
        Point point = point_of(tma, tensor, outer, inner);
        map_im2col(tma, &point, &out);
        out.map.box[0] = lengths[along];
        out.map.box[1] = lengths[!along];
        return out;
    }

    tma_runs(tma, tensor, &runs);
    add_dimension(tma, &out, runs.lengths[along], extent_of(1), lengths[along], inner[along]);
    add_dimension(tma, &out, runs.lengths[!along], runs.strides[!along], lengths[!along],
                  inner[!along]);
    if (runs.rest->count) {
        Extent unit = extent_of(index_multiple(runs.rest));
        const Index *rest = index_div(runs.rest, unit);
        const Index *corner = index_replace(rest, runs.outer[0], outer[0]);
        add_dimension(tma, &out, extent_of(rest->high + 1), unit, 1,
                      index_replace(corner, runs.outer[1], outer[1]));
    }
    return out;
}
