#include "schedule/bulk.h"

#include <math.h>

enum {
    LEAST_BOX = 16,
    PANEL = 64,
    CACHE_LINE = 128,
    /* A run of lines that boxes do not divide becomes a batch of its own, from this length. */
    LONG_RUN = 48
};

static bool access_at(const Bulk *bulk, const Boxes *boxes, const Point *point, Access *access)
{
    const Product *product = &bulk->product;
    if (boxes->operand)
        return operand_access(product, boxes->operand, point, access);
    Coords at = coords_at(bulk->store->at, boxes->value->rank, result_coords(product, point));
    return access_of(product->pool, boxes->value, at, access);
}

/* An element's address, with a variable for each run and one for the axes outside it. */
typedef struct {
    const Index *inner[2], *outer[2];
    Extent lengths[2], strides[2];
    const Index *rest;
    const Buffer *buffer;
} Runs;

static Runs variables_of(const Bulk *bulk, const Boxes *boxes)
{
    static const char *const names[2][2] = {{"first", "first_run"}, {"second", "second_run"}};
    const Product *product = &bulk->product;
    Runs layout = {0};
    for (int i = 0; i < 2; i++) {
        layout.lengths[i] = product_run(product, boxes->spans[i], boxes->run[i]);
        Extent runs = extent_div(product_extent(product, boxes->spans[i]), layout.lengths[i]);
        layout.inner[i] = index_variable(product->pool, names[i][0], layout.lengths[i]);
        layout.outer[i] = index_variable(product->pool, names[i][1], runs);
    }
    return layout;
}

static Point point_of(const Bulk *bulk, const Boxes *boxes, const Index *const *outer,
                      const Index *const *inner)
{
    const Product *product = &bulk->product;
    Point point = product_point(product, product_variable(product, "batch", BATCHES, 1), NULL, NULL, NULL);
    for (int i = 0; i < 2; i++)
        point_split(product, &point, boxes->spans[i], boxes->run[i], outer[i], inner[i]);
    return point;
}

/* Whether both runs lie evenly in memory. */
static bool layout_of(const Bulk *bulk, const Boxes *boxes, Runs *layout)
{
    *layout = variables_of(bulk, boxes);
    Point point = point_of(bulk, boxes, layout->outer, layout->inner);
    Access access;
    if (!access_at(bulk, boxes, &point, &access) || access.guard_count)
        return false;
    layout->buffer = access.buffer;
    layout->rest = index_rest(index_rest(access.offset, layout->inner[0]), layout->inner[1]);
    for (int i = 0; i < layout->rest->count; i++)
        if (layout->rest->terms[i].atom->kind == ATOM_LOOKUP)
            return false;
    return index_stride(access.offset, layout->inner[0], &layout->strides[0]) &&
           index_stride(access.offset, layout->inner[1], &layout->strides[1]);
}

static int element_bytes(const Buffer *buffer)
{
    return type_info[buffer->type].bits / 8;
}

static bool is_aligned(const Buffer *buffer, int64_t elements)
{
    return elements % (VECTOR_BYTES / element_bytes(buffer)) == 0;
}

static bool is_stride(const Buffer *buffer, Extent stride)
{
    return stride.factor > 0 && is_aligned(buffer, stride.factor) && stride.max < INT64_C(1) << 38;
}

static bool is_source(const Buffer *buffer)
{
    return element_bytes(buffer) && element_bytes(buffer) <= 2 && buffer->alignment >= VECTOR_BYTES &&
           type_bytes(buffer->type, buffer_span(buffer)) / VECTOR_BYTES < INT32_MAX;
}

/* Whether a tiled map can serve these runs. */
static bool check_tiled(const Bulk *bulk, Boxes *boxes)
{
    Runs layout;
    if (!layout_of(bulk, boxes, &layout))
        return false;
    boxes->transposed = extent_is(layout.strides[0], 1);
    int along = !boxes->transposed;
    boxes->buffer = layout.buffer;
    int64_t multiple = gcd(layout.strides[!along].factor, index_multiple(layout.rest));
    if (layout.lengths[along].max < PANEL) /* every box then ends where the run does */
        multiple = gcd(multiple, layout.lengths[along].factor);
    boxes->alignment = (int)gcd(gcd(multiple, CACHE_LINE) * element_bytes(layout.buffer), CACHE_LINE);
    return is_source(layout.buffer) && extent_is(layout.strides[along], 1) &&
           (!boxes->run[!along] || is_stride(layout.buffer, layout.strides[!along])) &&
           is_aligned(layout.buffer, index_multiple(layout.rest));
}

/* Makes each run as long as it can be. */
static void find_runs(const Bulk *bulk, Boxes *boxes)
{
    for (int i = 0; i < 2; i++) {
        Boxes tried = *boxes;
        Runs layout;
        tried.run[!i] = 0;
        tried.run[i] = bulk->product.axis_count[boxes->spans[i]];
        while (tried.run[i] && !layout_of(bulk, &tried, &layout))
            tried.run[i]--;
        boxes->run[i] = tried.run[i];
    }
}

static bool is_whole(const Bulk *bulk, const Boxes *boxes, int which)
{
    return boxes->run[which] == bulk->product.axis_count[boxes->spans[which]];
}

static Extent run_length(const Bulk *bulk, const Boxes *boxes, int which)
{
    return product_run(&bulk->product, boxes->spans[which], boxes->run[which]);
}

/* The piece's axes of positions, of taps and of channels. */
static int position_axis(const Piece *piece, int i)
{
    return piece->first[piece->windows->pixels] + 1 + i;
}

static int tap_axis(const Piece *piece, int i)
{
    return piece->first[piece->windows->pixels == PART_K ? PART_N : PART_K] + i;
}

static int channel_axis(const Piece *piece)
{
    return tap_axis(piece, piece->windows->spatial);
}

/* How far past the image's last pixel the last window starts. */
static int64_t upper_corner(const Piece *piece, int i)
{
    const Windows *windows = piece->windows;
    return windows->lower[i] + (piece->dims[position_axis(piece, i)].max - 1) * windows->stride[i] + 1 -
           windows->image->dims[2 + i].max;
}

/* Whether an im2col map can serve. */
static bool check_windows(const Bulk *bulk, Boxes *boxes)
{
    const Piece *piece = bulk->product.piece;
    const Windows *windows = piece->windows;
    Extent strides[2 + MAX_SPATIAL], start;
    if (!windows || windows->operand != boxes->operand->number ||
        !access_strides(bulk->product.pool, windows->image, strides, &start))
        return false;
    const Buffer *buffer = ir_base((Value *)windows->image)->buffer;
    Extent channels = piece->dims[channel_axis(piece)];
    /* A box may run past the channels only where there are no more. */
    bool exact = windows->pixels == PART_K || !extent_is(piece->dims[0], 1);
    bool fits = is_source(buffer) && buffer->type == boxes->operand->type && extent_is(strides[1], 1) &&
                extent_is_fixed(start) && is_aligned(buffer, start.max) && extent_is_fixed(channels) &&
                (!exact || channels.max * element_bytes(buffer) % (2 * LEAST_BOX) == 0);
    for (int i = 0; i < windows->image->rank; i++)
        fits = fits && (i == 1 || extent_is(windows->image->dims[i], 1) || is_stride(buffer, strides[i]));

    /* The dimensions share 16 bits for each corner, and as many for the tap. */
    int64_t half = INT64_C(1) << (16 / windows->spatial - 1);
    for (int i = 0; i < windows->spatial; i++) {
        Extent taps = piece->dims[tap_axis(piece, i)];
        fits = fits && extent_is_fixed(windows->image->dims[2 + i]) && extent_is_fixed(taps) &&
               ABS(windows->lower[i]) < half && ABS(upper_corner(piece, i)) < half &&
               (taps.max - 1) * windows->dilation[i] < 2 * half && windows->stride[i] <= 8;
    }
    if (!fits)
        return false;
    boxes->buffer = buffer;
    boxes->windows = true;
    int64_t multiple = gcd(gcd(strides[1 + windows->spatial].factor, strides[0].factor), CACHE_LINE);
    boxes->alignment = (int)gcd(multiple * element_bytes(buffer), CACHE_LINE);
    boxes->transposed = windows->pixels == PART_K;
    boxes->run[boxes->transposed] = bulk->product.axis_count[boxes->spans[boxes->transposed]];
    boxes->run[!boxes->transposed] = 1;
    return true;
}

/* Makes batches of whatever lies outside the run along spans[which], for every box there is. */
static void peel(Bulk *bulk, const Boxes *boxes, int which)
{
    Dimension side = boxes->spans[which];
    int count = boxes->run[which];
    product_peel(&bulk->product, side, count);
    for (int i = 0; i <= bulk->product.products; i++)
        if (bulk->operands[i].spans[0] == side)
            bulk->operands[i].run[0] = MIN(bulk->operands[i].run[0], count);
}

/* Whether boxes of `least` elements fit along spans[which], if need be after peeling. */
static bool fit_runs(Bulk *bulk, const Boxes *boxes, int which, int least)
{
    Extent length = run_length(bulk, boxes, which);
    if (is_whole(bulk, boxes, which) || length.factor % least == 0)
        return true;
    if (length.typical >= LONG_RUN)
        peel(bulk, boxes, which);
    return length.typical >= LONG_RUN;
}

static bool plan_operands(Bulk *bulk)
{
    const Product *product = &bulk->product;
    int depth = product->axis_count[DEPTH];
    for (int i = 0; i <= product->products; i++) {
        Boxes *boxes = &bulk->operands[i];
        *boxes = (Boxes){&product->operands[i], .spans = {product->operands[i].side, DEPTH}};
        find_runs(bulk, boxes);
        Boxes plain = *boxes;
        if (!(check_tiled(bulk, &plain) && is_whole(bulk, boxes, 0) && is_whole(bulk, boxes, 1)))
            check_windows(bulk, boxes);
        depth = MIN(depth, boxes->run[1]);
    }
    for (int i = 0; i <= product->products; i++) {
        Boxes *boxes = &bulk->operands[i];
        if (boxes->windows && boxes->run[1] != depth)
            return false;
        boxes->run[1] = depth;
        if (!boxes->windows && !(fit_runs(bulk, boxes, 0, PANEL) && check_tiled(bulk, boxes)))
            return false;
        if (boxes->transposed && operand_bytes(bulk) != 2)
            return false;
    }
    /* Short runs of depth would be mostly padding, and their number must be known. */
    Extent run = product_run(product, DEPTH, depth);
    return depth == product->axis_count[DEPTH] || (extent_is_fixed(run) && run.max * operand_bytes(bulk) >= VECTOR_BYTES);
}

static bool plan_result(Bulk *bulk, Boxes *boxes, const Value *value)
{
    *boxes = (Boxes){.value = value, .spans = {ROWS, COLS}};
    find_runs(bulk, boxes);
    bool fits = check_tiled(bulk, boxes) && !boxes->transposed && element_bytes(boxes->buffer) == 2 &&
                (is_whole(bulk, boxes, 0) || run_length(bulk, boxes, 0).factor % LEAST_BOX == 0) &&
                (is_whole(bulk, boxes, 1) || run_length(bulk, boxes, 1).factor % (2 * LEAST_BOX) == 0);
    if (!fits)
        boxes->buffer = NULL;
    return fits;
}

/* Looks through the maps that make `value` for a whole tensor that is read from memory. */
static bool find_addend(Bulk *bulk, const Value *value, int *budget)
{
    const Product *product = &bulk->product;
    if (group_loads_value(product->fusion, product->group, ir_base((Value *)value)))
        return plan_result(bulk, &bulk->addend, value);
    for (int i = 0; value->op == OP_MAP && --*budget > 0 && i < value->arg_count; i++)
        if (find_addend(bulk, value->args[i], budget))
            return true;
    return false;
}

/* Whether the epilogue's loads are the addend's, or few: each the same along rows or columns. */
static bool check_loads(Bulk *bulk)
{
    const Product *product = &bulk->product;
    const Index *row = product_variable(product, "row", ROWS, 1);
    const Index *col = product_variable(product, "col", COLS, 1);
    Point point = product_point(product, product_variable(product, "batch", BATCHES, 1), row, col, NULL);
    const GArray *accesses = group_epilogue(product->fusion, product->group, bulk->store->root,
                                            result_coords(product, &point));
    Access addend = {0};
    if (bulk->addend.buffer)
        access_at(bulk, &bulk->addend, &point, &addend);
    for (guint i = 1; i < accesses->len; i++) {
        const Access *access = &g_array_index(accesses, Access, i);
        if (access->buffer == addend.buffer && access->offset == addend.offset)
            continue;
        bool by_row = index_uses(access->offset, row) || access->guard_count;
        if (access->buffer == addend.buffer || (by_row && index_uses(access->offset, col)))
            return false;
        bulk->extras_by_row = bulk->extras_by_row || by_row;
    }
    return true;
}

static void plan_results(Bulk *bulk)
{
    const Product *product = &bulk->product;
    if (product->group->stores->len != 1 || product->piece->guard_count || product->vector < 2)
        return;
    bulk->store = g_ptr_array_index(product->group->stores, 0);
    int budget = 64;
    if (plan_result(bulk, &bulk->out, bulk->store->value))
        find_addend(bulk, bulk->store->value, &budget);
    if (bulk->out.buffer && !check_loads(bulk))
        bulk->out.buffer = bulk->addend.buffer = NULL;
}

bool bulk_plan(const Product *product, Bulk *bulk)
{
    *bulk = (Bulk){.product = *product};
    DataType type = product->operands[0].type;
    Extent results = extent_mul(product_extent(product, ROWS), product_extent(product, COLS));
    if (product->target->isa != ISA_HOPPER || (type != TYPE_F16 && type != TYPE_BF16 && type != TYPE_I8) ||
        extent_mul(results, product_extent(product, BATCHES)).max > INT64_C(1) << 40)
        return false;
    for (Dimension d = 0; d < DIMENSION_COUNT; d++)
        if (product_extent(product, d).max >= INT32_MAX / 2)
            return false;
    if (!plan_operands(bulk))
        return false;
    /* Peeling may have cut through the vectors of results. */
    bulk->product.vector = (int)gcd(product->vector, product_extent(&bulk->product, COLS).factor);
    plan_results(bulk);
    return true;
}

int boxes_length(const Bulk *bulk, const Boxes *boxes, int which, int tile)
{
    int64_t length = is_whole(bulk, boxes, which) ? tile : gcd(tile, run_length(bulk, boxes, which).factor);
    return (int)(which == !boxes->transposed ? gcd(length, PANEL) : length);
}

double bulk_steps(const Bulk *bulk, int tile_k)
{
    double run = (double)run_length(bulk, &bulk->operands[0], 1).typical;
    return product_size(&bulk->product, DEPTH) / run * ceil(run / tile_k);
}

static void add_dimension(const Bulk *bulk, BoxMap *out, Extent length, Extent stride, int box,
                          const Index *corner)
{
    const Ir *ir = bulk->product.fusion->ir;
    int i = out->map.rank++;
    stride = extent_is(length, 1) ? extent_of(VECTOR_BYTES) : extent_scale(stride, out->map.element_bytes);
    out->map.dims[i] = size_of(ir->arena, length, ir->graph->symbols);
    out->map.byte_strides[i] = size_of(ir->arena, stride, ir->graph->symbols);
    out->map.box[i] = box;
    out->map.element_strides[i] = 1;
    out->corner[i] = corner;
}

static void map_windows(const Bulk *bulk, const Point *point, BoxMap *out)
{
    const Piece *piece = bulk->product.piece;
    const Windows *windows = piece->windows;
    const Extent *dims = windows->image->dims;
    Extent strides[2 + MAX_SPATIAL], start;
    access_strides(bulk->product.pool, windows->image, strides, &start);
    out->map.im2col = true;
    out->map.byte_offset = start.max * out->map.element_bytes;

    int channel = channel_axis(piece);
    add_dimension(bulk, out, dims[1], strides[1], 0,
                  index_add(index_mul(point->at[0], piece->dims[channel]), point->at[channel]));
    for (int j = 0, i = windows->spatial - 1; i >= 0; j++, i--) {
        const Index *corner = index_times(point->at[position_axis(piece, i)], windows->stride[i]);
        add_dimension(bulk, out, dims[2 + i], strides[2 + i], 0, index_plus(corner, windows->lower[i]));
        out->map.element_strides[1 + j] = (int)windows->stride[i];
        out->map.lower_corner[j] = (int)windows->lower[i];
        out->map.upper_corner[j] = (int)upper_corner(piece, i);
        out->tap[j] = index_times(point->at[tap_axis(piece, i)], windows->dilation[i]);
    }
    add_dimension(bulk, out, dims[0], strides[0], 0, point->at[position_axis(piece, -1)]);
}

BoxMap boxes_map(const Bulk *bulk, const Boxes *boxes, const int *lengths, const char *const *names)
{
    const Product *product = &bulk->product;
    int along = !boxes->transposed;
    BoxMap out = {.map = {.element_bytes = element_bytes(boxes->buffer),
                          .swizzle_bytes = lengths[along] * element_bytes(boxes->buffer),
                          .l2_promotion_bytes = 128}};
    Runs layout = variables_of(bulk, boxes);
    const Index *outer[2], *inner[2];
    for (int i = 0; i < 2; i++) {
        Extent run = layout.lengths[i], runs = extent_div(product_extent(product, boxes->spans[i]), run);
        Extent each = extent_divides(extent_of(lengths[i]), run) ? extent_div(run, extent_of(lengths[i]))
                                                                 : extent_of(ceil_div(run.max, lengths[i]));
        const Index *box = index_variable(product->pool, names[i], extent_mul(runs, each));
        outer[i] = index_div(box, each);
        inner[i] = index_times(index_mod(box, each), lengths[i]);
    }
    if (boxes->windows) {
        Point point = point_of(bulk, boxes, outer, inner);
        map_windows(bulk, &point, &out);
        out.map.box[0] = lengths[along];
        out.map.box[1] = lengths[!along];
        return out;
    }

    layout_of(bulk, boxes, &layout);
    add_dimension(bulk, &out, layout.lengths[along], extent_of(1), lengths[along], inner[along]);
    add_dimension(bulk, &out, layout.lengths[!along], layout.strides[!along], lengths[!along], inner[!along]);
    if (layout.rest->count) {
        Extent unit = extent_of(index_multiple(layout.rest));
        const Index *rest = index_div(layout.rest, unit);
        const Index *corner = index_replace(rest, layout.outer[0], outer[0]);
        add_dimension(bulk, &out, extent_of(rest->high + 1), unit, 1,
                      index_replace(corner, layout.outer[1], outer[1]));
    }
    return out;
}
