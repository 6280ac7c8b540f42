#include "kernels/contract/product.h"

#include "ir/function.h"

#include <math.h>
#include <string.h>

enum { MOST_RESULTS = 8 };

const Value *product_anchor(const Product *product, int which)
{
    return g_ptr_array_index(product->group->anchors, which);
}

DataType product_matrix_type(const Product *product)
{
    const DataType rows = product->operands[0].type, cols = product->operands[1].type;
    return type_info[cols].bits > type_info[rows].bits ? cols : rows;
}

Extent product_run(const Product *product, Dimension dimension, int count)
{
    Extent extent = extent_of(1);
    const int *end = product->axes[dimension] + product->axis_count[dimension];
    for (const int *axis = end - count; axis < end; axis++)
        extent = extent_mul(extent, product->piece->dims[*axis]);
    return extent;
}

Extent product_extent(const Product *product, Dimension dimension)
{
    return product_run(product, dimension, product->axis_count[dimension]);
}

Extent product_results(const Product *product)
{
    return extent_mul(product_extent(product, BATCHES),
                      extent_mul(product_extent(product, ROWS), product_extent(product, COLS)));
}

double product_size(const Product *product, Dimension dimension)
{
    return (double)shape_typical(product->shape, product_extent(product, dimension));
}

int64_t product_largest(const Product *product, Dimension dimension)
{
    return shape_largest(product->shape, product_extent(product, dimension));
}

void product_peel(Product *product, Dimension dimension, int count)
{
    int peeled = product->axis_count[dimension] - count, *axes = product->axes[dimension];
    for (int i = 0; i < peeled; i++)
        product->axes[BATCHES][product->axis_count[BATCHES]++] = axes[i];
    memmove(axes, axes + peeled, (size_t)count * sizeof *axes);
    product->axis_count[dimension] = count;
}

const Index *product_variable(const Product *product, const char *name, Dimension dimension,
                              int64_t unit)
{
    Extent extent = product_extent(product, dimension);
    return index_variable(product->pool, name,
                          extent_divides(extent_of(unit), extent)
                              ? extent_div(extent, extent_of(unit))
                              : extent_of(ceil_div(extent.max, unit)));
}

void point_split(const Product *product, Point *point, Dimension dimension, int count,
                 const Index *outer, const Index *inner)
{
    const Index *zero = index_constant(product->pool, 0);
    const int *axes = product->axes[dimension];
    int others = product->axis_count[dimension] - count;
    coords_unflatten(outer ? outer : zero, axes, others, product->piece->dims, point->at);
    coords_unflatten(inner ? inner : zero, axes + others, count, product->piece->dims, point->at);
}

Point product_point(const Product *product, const Index *batch, const Index *row, const Index *col,
                    const Index *k)
{
    const Index *flat[DIMENSION_COUNT] = {batch, row, col, k};
    Point point;
    for (int i = 0; i < product->piece->first[PART_COUNT]; i++)
        point.at[i] = index_constant(product->pool, 0);
    for (Dimension d = 0; d < DIMENSION_COUNT; d++)
        point_split(product, &point, d, 0, flat[d], NULL);
    return point;
}

Point operand_point(const Product *product, const Operand *operand, const Index *batch,
                    const Index *line, const Index *k)
{
    bool rows = operand->side == ROWS;
    return product_point(product, batch, rows ? line : NULL, rows ? NULL : line, k);
}

Coords operand_coords(const Product *product, const Operand *operand, const Point *point)
{
    const int *first = product->piece->first;
    Part absent = operand->number ? PART_M : PART_N;
    const Index **at = ARENA_NEW(index_pool_arena(product->pool), const Index *, first[PART_COUNT]);
    for (int i = 0, count = 0; i < first[PART_COUNT]; i++)
        if (i < first[absent] || i >= first[absent + 1])
            at[count++] = point->at[i];
    return at;
}

Coords result_coords(const Product *product, const Point *point)
{
    return coords_at(product->piece->result, product_anchor(product, 0)->rank, point->at);
}

bool operand_access(const Product *product, const Operand *operand, const Point *point,
                    Access *access)
{
    /* Direct loads work out addresses for padding too, so they must not take an index from memory.
     */
    return access_of(product->pool, operand->value, operand_coords(product, operand, point),
                     access) &&
           !index_reads_memory(access->offset) && access->buffer->type == operand->type &&
           (!access->guard_count || access->fill == 0);
}

static GArray *epilogue_at(const Product *product, const Point *point)
{
    return group_epilogue(product->fusion, product->group, product_anchor(product, 0),
                          result_coords(product, point));
}

static const Access *largest(const GArray *accesses)
{
    const Access *best = NULL;
    for (guint i = 0; i < accesses->len; i++) {
        const Access *access = &g_array_index(accesses, Access, i);
        if (!best || buffer_span(access->buffer) > buffer_span(best->buffer))
            best = access;
    }
    return best;
}

/* The offset, at one place along a dimension, of the operand's largest load, or else of the first
 * store. */
static double offset_at(const Product *product, const Operand *operand, Dimension dimension,
                        int64_t place)
{
    Point point = product_point(product, NULL, NULL, NULL, NULL);
    point_split(product, &point, dimension, 0, index_constant(product->pool, place), NULL);
    const GArray *accesses = operand ? group_loads(product->fusion, product->group, operand->value,
                                                   operand_coords(product, operand, &point))
                                     : epilogue_at(product, &point);
    if (!accesses->len)
        return 0;
    return (double)(operand ? largest(accesses) : &g_array_index(accesses, Access, 0))
        ->offset->high;
}

/* How far apart its first two elements lie. */
static double spacing(const Product *product, const Operand *operand, Dimension dimension)
{
    if (!product->axis_count[dimension])
        return INFINITY;
    return fabs(offset_at(product, operand, dimension, 1) -
                offset_at(product, operand, dimension, 0));
}

bool operand_along_lines(const Product *product, const Operand *operand)
{
    return spacing(product, operand, operand->side) < spacing(product, operand, K_DIM);
}

bool batches_interleave(const Product *product)
{
    return product->axis_count[ROWS] &&
           spacing(product, NULL, BATCHES) < spacing(product, NULL, ROWS);
}

/* The most results that the first store takes in one access. */
static int result_vector(const Product *product)
{
    for (int vector = MOST_RESULTS; vector > 1; vector /= 2) {
        if (!extent_divides(extent_of(vector), product_extent(product, COLS)))
            continue;
        const Index *lane = index_variable(product->pool, "e", extent_of(vector));
        const Index *col = index_times(product_variable(product, "col", COLS, vector), vector);
        Point point =
            product_point(product, product_variable(product, "batch", BATCHES, 1),
                          product_variable(product, "row", ROWS, 1), index_add(col, lane), NULL);
        const GArray *accesses = epilogue_at(product, &point);
        const Access *store = &g_array_index(accesses, Access, 0);
        bool whole = accesses->len && access_run(store, lane) == RUN_CONTIGUOUS &&
                     vector * type_info[store->buffer->type].bits <= 8 * VECTOR_BYTES;
        for (int i = 0; i < product->piece->guard_count; i++)
            whole = whole && !index_uses(index_at(product->piece->guards[i].index, point.at), lane);
        if (whole)
            return vector;
    }
    return 1;
}

static void take_axes(Product *product, Dimension dimension, Part part)
{
    const Piece *piece = product->piece;
    product->axis_count[dimension] = 0;
    for (int axis = piece->first[part]; axis < piece->first[part + 1]; axis++)
        if (!extent_is(piece->dims[axis], 1))
            product->axes[dimension][product->axis_count[dimension]++] = axis;
}

Product product_of(const Fusion *fusion, const Group *group, int piece)
{
    Product product = {fusion, group, fusion->ir->pool, fusion->ir->target,
                       .products = (int)group->anchors->len};
    product.contract = product_anchor(&product, 0)->contract;
    if (product.contract->tf32)
        product.target = product.contract->tf32;
    product.piece = g_ptr_array_index(product.contract->pieces, piece);
    take_axes(&product, BATCHES, PART_BATCH);
    take_axes(&product, ROWS, PART_M);
    take_axes(&product, COLS, PART_N);
    take_axes(&product, K_DIM, PART_K);
    const bool takes_groups =
        product.piece->claimed_by && product.piece->im2col && product.axis_count[BATCHES];
    bool swap = product.products == 1 && !takes_groups &&
                spacing(&product, NULL, ROWS) < spacing(&product, NULL, COLS);
    if (swap) {
        take_axes(&product, ROWS, PART_N);
        take_axes(&product, COLS, PART_M);
    }

    for (int i = 0; i <= product.products; i++) {
        const Contract *contract = product_anchor(&product, i == 2)->contract;
        const Piece *own = g_ptr_array_index(contract->pieces, piece);
        int number = (i > 0) != swap;
        product.operands[i] = (Operand){own->operands[number], number, i ? COLS : ROWS,
                                        contract->types[number], own->scales[number]};
    }
    product.cols_along_lines =
        product.operands[1].value && operand_along_lines(&product, &product.operands[1]);
    product.vector = result_vector(&product);
    return product;
}

double epilogue_bytes(const Product *product)
{
    const Index *row = product_variable(product, "row", ROWS, 1);
    Point point =
        product_point(product, NULL, row, product_variable(product, "col", COLS, 1), NULL);
    const GArray *accesses = epilogue_at(product, &point);
    double bytes = 0;
    for (guint i = 0; i < accesses->len; i++) {
        const Access *access = &g_array_index(accesses, Access, i);
        if (!i || buffer_span(access->buffer) * 4 >
                      buffer_span(g_array_index(accesses, Access, 0).buffer))
            bytes += type_info[access->buffer->type].bits / 8.0;
    }
    return bytes;
}

int epilogue_operations(const Product *product)
{
    enum { COSTLY = 10 };
    const Group *group = product->group;
    int operations = (int)group->nodes->len + (group->column_sums ? COSTLY / 2 : 0);
    for (guint i = 0; i < group->values->len; i++) {
        const Value *value = g_ptr_array_index(group->values, i);
        if (value->op == OP_MAP && function_info[value->function].costly)
            operations += COSTLY - 1;
    }
    return operations;
}
