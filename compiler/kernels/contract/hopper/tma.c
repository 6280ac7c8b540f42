#include "kernels/contract/hopper/tma.h"

#include "kernels/contract/hopper/prologue.h"
#include "kernels/contract/hopper/tensor_map.h"

#include <math.h>

enum {
    LEAST_BOX = 16,
    CACHE_LINE = 128,
    /* A run of lines that boxes do not divide becomes a batch of its own, from this length. */
    LONG_RUN = 48
};

static bool is_aligned(const Buffer *buffer, int64_t elements)
{
    return elements % (VECTOR_BYTES / element_bytes(buffer)) == 0;
}

static bool is_stride(const Buffer *buffer, Extent stride)
{
    return stride.factor > 0 && is_aligned(buffer, stride.factor) && stride.max < INT64_C(1) << 38;
}

/* The most elements that one swizzled row of LDS holds. */
static int panel_of(const Buffer *buffer)
{
    return LONGEST_STEP_BYTES / MAX(element_bytes(buffer), 2);
}

static bool is_source(const Buffer *buffer)
{
    return element_bytes(buffer) && element_bytes(buffer) <= 4 &&
           buffer->alignment >= VECTOR_BYTES &&
           type_bytes(buffer->type, buffer_span(buffer)) / VECTOR_BYTES < INT32_MAX;
}

/* Whether a tiled map can serve these runs. */
static bool check_tiled(const TmaPlan *tma, TmaTensor *tensor)
{
    Runs runs;
    if (!tma_runs(tma, tensor, &runs))
        return false;
    tensor->transposed = extent_is(runs.strides[0], 1);
    int along = !tensor->transposed;
    tensor->buffer = runs.buffer;
    int64_t multiple = gcd(runs.strides[!along].factor, index_multiple(runs.rest));
    /* In a short run, every box ends where the run does. */
    if (runs.lengths[along].max < panel_of(runs.buffer))
        multiple = gcd(multiple, runs.lengths[along].factor);
    tensor->alignment =
        (int)gcd(gcd(multiple, CACHE_LINE) * element_bytes(runs.buffer), CACHE_LINE);
    return is_source(runs.buffer) && extent_is(runs.strides[along], 1) &&
           (!tensor->run[!along] || is_stride(runs.buffer, runs.strides[!along])) &&
           is_aligned(runs.buffer, index_multiple(runs.rest));
}

/* Makes each run as long as it can be. */
static void find_runs(const TmaPlan *tma, TmaTensor *tensor)
{
    for (int i = 0; i < 2; i++) {
        TmaTensor tried = *tensor;
        Runs runs;
        tried.run[!i] = 0;
        tried.run[i] = tma->product.axis_count[tensor->spans[i]];
        while (tried.run[i] && !tma_runs(tma, &tried, &runs))
            tried.run[i]--;
        tensor->run[i] = tried.run[i];
    }
}

static bool is_whole(const TmaPlan *tma, const TmaTensor *tensor, int which)
{
    return tensor->run[which] == tma->product.axis_count[tensor->spans[which]];
}

static Extent run_length(const TmaPlan *tma, const TmaTensor *tensor, int which)
{
    return product_run(&tma->product, tensor->spans[which], tensor->run[which]);
}

/* Whether an im2col map can serve. */
static bool check_im2col(const TmaPlan *tma, TmaTensor *tensor)
{
    const Piece *piece = tma->product.piece;
    const Im2col *im2col = piece->im2col;
    Extent strides[2 + MAX_SPATIAL], start;
    if (!im2col || im2col->operand != tensor->operand->number ||
        !access_strides(tma->product.pool, im2col->image, strides, &start))
        return false;
    const Buffer *buffer = ir_base((Value *)im2col->image)->buffer;
    Extent channels = piece->dims[channel_axis(piece)];
    /* A box may run past the channels only where there are no more. */
    bool exact = im2col->pixels == PART_K || !extent_is(piece->dims[0], 1);
    bool fits = is_source(buffer) && buffer->type == tensor->operand->type &&
                extent_is(strides[1], 1) && extent_is_fixed(start) &&
                is_aligned(buffer, start.max) && extent_is_fixed(channels) &&
                (!exact || channels.max * element_bytes(buffer) % (2 * LEAST_BOX) == 0);
    for (int i = 0; i < im2col->image->rank; i++)
        fits = fits &&
               (i == 1 || extent_is(im2col->image->dims[i], 1) || is_stride(buffer, strides[i]));

    /* The dimensions share 16 bits for each corner, and as many for the tap. */
    int64_t half = INT64_C(1) << (16 / im2col->spatial - 1);
    for (int i = 0; i < im2col->spatial; i++) {
        Extent taps = piece->dims[tap_axis(piece, i)];
        const int64_t shift = im2col->shift[i] ? im2col->shift[i]->high : 0;
        fits = fits && im2col->image->dims[2 + i].min && extent_is_fixed(taps) &&
               im2col->stride[i] <= 8 && ABS(im2col->lower[i]) < half &&
               ABS(upper_corner(piece, i)) < half &&
               (taps.max - 1) * im2col->dilation[i] + shift < 2 * half;
    }
    if (!fits)
        return false;
    tensor->buffer = buffer;
    tensor->im2col = true;
    int64_t multiple = gcd(gcd(strides[1 + im2col->spatial].factor, strides[0].factor), CACHE_LINE);
    tensor->alignment = (int)gcd(multiple * element_bytes(buffer), CACHE_LINE);
    tensor->transposed = im2col->pixels == PART_K;
    tensor->run[tensor->transposed] = tma->product.axis_count[tensor->spans[tensor->transposed]];
    tensor->run[!tensor->transposed] = 1;
    return true;
}

/* Makes batches of whatever lies outside the run along spans[which], for every box there is. */
static void peel(TmaPlan *tma, const TmaTensor *tensor, int which)
{
    Dimension side = tensor->spans[which];
    int count = tensor->run[which];
    product_peel(&tma->product, side, count);
    for (int i = 0; i <= tma->product.products; i++)
        if (tma->operands[i].spans[0] == side)
            tma->operands[i].run[0] = MIN(tma->operands[i].run[0], count);
}

/* Whether boxes of `least` elements fit along spans[which], if need be after peeling. */
static bool fit_runs(TmaPlan *tma, const TmaTensor *tensor, int which, int least)
{
    Extent length = run_length(tma, tensor, which);
    if (is_whole(tma, tensor, which) || length.factor % least == 0)
        return true;
    if (length.typical >= LONG_RUN)
        peel(tma, tensor, which);
    return length.typical >= LONG_RUN;
}

/* wgmma transposes 16-bit operands. Floats are transposed in LDS, in whole square boxes. */
static bool can_transpose(const TmaPlan *tma)
{
    return operand_bytes(tma) == 2 ||
           (operand_bytes(tma) == 4 && !tma->operands[0].im2col && !tma->operands[1].im2col);
}

static bool plan_operands(TmaPlan *tma)
{
    const Product *product = &tma->product;
    int k_axes = product->axis_count[K_DIM];
    for (int i = 0; i <= product->products; i++) {
        TmaTensor *tensor = &tma->operands[i];
        *tensor = (TmaTensor){&product->operands[i], .spans = {product->operands[i].side, K_DIM}};
        tensor->value =
            i && product->products > 1 ? NULL : prologue_source(product, tensor->operand);
        find_runs(tma, tensor);
        TmaTensor plain = *tensor;
        if (!(check_tiled(tma, &plain) && is_whole(tma, tensor, 0) && is_whole(tma, tensor, 1)))
            check_im2col(tma, tensor);
        k_axes = MIN(k_axes, tensor->run[1]);
    }
    for (int i = 0; i <= product->products; i++) {
        TmaTensor *tensor = &tma->operands[i];
        if (tensor->im2col && tensor->run[1] != k_axes)
            return false;
        tensor->run[1] = k_axes;
        if (!tensor->im2col &&
            !(fit_runs(tma, tensor, 0, WARPGROUP_ROWS) && check_tiled(tma, tensor)))
            return false;
        if ((tensor->transposed && !can_transpose(tma)) ||
            (tensor->value && (tensor->transposed || !is_whole(tma, tensor, 1))))
            return false;
    }
    /* Short runs of K would be mostly padding, and their number must be known. */
    Extent run = product_run(product, K_DIM, k_axes);
    return k_axes == product->axis_count[K_DIM] ||
           (extent_is_fixed(run) && run.max * operand_bytes(tma) >= VECTOR_BYTES);
}

/* The addend passes through the result's slots, so it must be as wide. */
static bool is_result_type(const TmaPlan *tma, DataType type)
{
    const int bits = type_info[type].bits;
    return (bits == 16 || type == TYPE_F32) &&
           bits == type_info[tma->store->value->buffer->type].bits;
}

static bool plan_result(TmaPlan *tma, TmaTensor *tensor, const Value *value)
{
    *tensor = (TmaTensor){.value = value, .spans = {ROWS, COLS}};
    find_runs(tma, tensor);
    bool fits =
        check_tiled(tma, tensor) && !tensor->transposed &&
        is_result_type(tma, tensor->buffer->type) &&
        (is_whole(tma, tensor, 0) || run_length(tma, tensor, 0).factor % LEAST_BOX == 0) &&
        (is_whole(tma, tensor, 1) || run_length(tma, tensor, 1).factor % (2 * LEAST_BOX) == 0);
    if (!fits)
        tensor->buffer = NULL;
    return fits;
}

/* Looks through the maps that make `value` for a whole tensor that is read from memory. */
static bool find_addend(TmaPlan *tma, const Value *value, int *budget)
{
    const Product *product = &tma->product;
    if (group_loads_value(product->fusion, product->group, ir_base((Value *)value)))
        return plan_result(tma, &tma->addend, value);
    for (int i = 0; value->op == OP_MAP && --*budget > 0 && i < value->arg_count; i++)
        if (find_addend(tma, value->args[i], budget))
            return true;
    return false;
}

/* Whether the epilogue's loads are the addend's, or few: each the same along rows or columns. */
static bool check_loads(TmaPlan *tma)
{
    const Product *product = &tma->product;
    const Index *row = product_variable(product, "row", ROWS, 1);
    const Index *col = product_variable(product, "col", COLS, 1);
    Point point =
        product_point(product, product_variable(product, "batch", BATCHES, 1), row, col, NULL);
    const GArray *accesses = group_epilogue(product->fusion, product->group, tma->store->root,
                                            result_coords(product, &point));
    Access addend = {0};
    if (tma->addend.buffer)
        tma_access(tma, &tma->addend, &point, &addend);
    for (guint i = 1; i < accesses->len; i++) {
        const Access *access = &g_array_index(accesses, Access, i);
        if (access->buffer == addend.buffer && access->offset == addend.offset)
            continue;
        bool by_row = index_uses(access->offset, row) || access->guard_count;
        if (access->buffer == addend.buffer || (by_row && index_uses(access->offset, col)))
            return false;
        tma->extras++;
        tma->extras_by_row = tma->extras_by_row || by_row;
    }
    return true;
}

static void plan_results(TmaPlan *tma)
{
    const Product *product = &tma->product;
    if (product->group->stores->len != 1 || product->piece->guard_count || product->vector < 2)
        return;
    tma->store = g_ptr_array_index(product->group->stores, 0);
    int budget = 64;
    if (plan_result(tma, &tma->out, tma->store->value))
        find_addend(tma, tma->store->value, &budget);
    if (tma->out.buffer && !check_loads(tma))
        tma->out.buffer = tma->addend.buffer = NULL;
}

static bool is_fp8(DataType type)
{
    return type == TYPE_E4M3 || type == TYPE_E5M2;
}

bool wgmma_takes(const Contract *contract, DataType type)
{
    return type == TYPE_F16 || type == TYPE_BF16 || type == TYPE_I8 || contract->tf32 ||
           (is_fp8(type) && contract->seen_bits <= type_info[TYPE_F16].mantissa_bits);
}

int promoted_terms(const Product *product)
{
    /* The most that kept fp8's error within the limits of float, beyond the result's own rounding,
     * or within TF32's if that is allowed. */
    if (is_fp8(product->operands[0].type))
        return product->fusion->ir->options->allow_tf32                            ? 128
               : product->contract->seen_bits > type_info[TYPE_BF16].mantissa_bits ? 32
                                                                                   : 64;
    return product->contract->splits_floats ? 64 : 0;
}

static bool may_stay(const TmaPlan *tma, int operand)
{
    const Product *product = &tma->product;
    const Index *batch = product_variable(product, "batch", BATCHES, 1);
    for (int i = operand; i <= operand * product->products; i++) {
        const TmaTensor *tensor = &tma->operands[i];
        Runs runs;
        if (tensor->im2col || tensor->value || is_transposed_in_lds(tma, i) ||
            !tma_runs(tma, tensor, &runs) || index_uses(runs.rest, batch))
            return false;
    }
    return extent_is_fixed(product_extent(product, K_DIM)) &&
           extent_is_fixed(product_extent(product, operand ? COLS : ROWS)) &&
           !batches_interleave(product);
}

bool tma_plan(const Product *product, TmaPlan *tma)
{
    if (!target_has(product->target, FEATURE_TMA) ||
        !wgmma_takes(product->contract, product->operands[0].type) ||
        product_results(product).max > INT64_C(1) << 40)
        return false;
    for (Dimension d = 0; d < DIMENSION_COUNT; d++)
        if (product_extent(product, d).max >= INT32_MAX / 2)
            return false;
    *tma = (TmaPlan){.product = *product};
    if (!plan_operands(tma))
        return false;
    /* Peeling may have cut through the vectors of results. */
    tma->product.vector = (int)gcd(product->vector, product_extent(&tma->product, COLS).factor);
    plan_results(tma);
    tma->epilogue_bytes = epilogue_bytes(&tma->product);
    for (int i = 0; i < 2; i++)
        tma->may_stay[i] = may_stay(tma, i);
    return true;
}

int tma_box_length(const TmaPlan *tma, const TmaTensor *tensor, int which, int tile)
{
    int64_t length =
        is_whole(tma, tensor, which) ? tile : gcd(tile, run_length(tma, tensor, which).factor);
    return (int)(which == !tensor->transposed ? gcd(length, panel_of(tensor->buffer)) : length);
}

double tma_steps(const TmaPlan *tma, int tile_k)
{
    double run = (double)shape_typical(tma->product.shape, run_length(tma, &tma->operands[0], 1));
    return product_size(&tma->product, K_DIM) / run * ceil(run / tile_k);
}
