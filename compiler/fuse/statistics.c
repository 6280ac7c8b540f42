/* Statistics in a product's epilogue. A batch norm, a group norm or a mean after a convolution
 * reduces long columns of its result. The product's kernel can do that as it stores them, and leave
 * only partial states for the reduction's own kernel to merge. */
#include "fuse/fuser.h"

#include "ir/contract.h"

enum {
    /* Shorter columns would make the partial states a large share of the result. */
    LEAST_LENGTH_PER_UNIT = 448,
    /* No tile of this many rows or fewer may have pixels of two images. */
    IMAGE_UNIT = 256
};

/* What all the group's anchors reduce, if they share one state; else NULL. */
static const Value *reduced_value(const Fuser *fuser, const Group *group)
{
    if (group->family != FAMILY_REDUCE || group->row_group || !group->rows.split ||
        !group->rows.interleaved ||
        !extent_is_fixed(extent_mul(group->rows.count, group->rows.length)) ||
        group->rows.length.max < LEAST_LENGTH_PER_UNIT * (int64_t)fuser->ir->target->compute_units)
        return NULL;
    const Value *first = group->anchors->pdata[0];
    for (guint i = 0; i < group->anchors->len; i++) {
        const Value *anchor = group->anchors->pdata[i];
        if (anchor->args[0] != first->args[0] || anchor->reduce.reducer != first->reduce.reducer)
            return NULL;
    }
    const Reducer reducer = first->reduce.reducer;
    const bool sums =
        reducer == REDUCER_MOMENTS || reducer == REDUCER_SUM || reducer == REDUCER_SAFE_SUM;
    return sums && first->type == TYPE_F32 ? first->args[0] : NULL;
}

/* Whether the group is one plain product, which stores nothing but `value`. */
static bool only_stores(const Group *group, const Value *value)
{
    if (!group || group->family != FAMILY_CONTRACT || group->anchors->len != 1 ||
        group->stores->len != 1 || group->column_sums ||
        ((const Store *)group->stores->pdata[0])->value != value)
        return false;
    const Contract *contract = ((const Value *)group->anchors->pdata[0])->contract;
    const Piece *piece = contract->pieces->pdata[0];
    return contract->pieces->len == 1 && contract->sum == TYPE_F32 && !contract->matvec_run &&
           piece->operands[0] && !piece->claimed_by && !piece->guard_count &&
           extent_is(piece_extent(piece, PART_BATCH), 1) &&
           extent_is_fixed(piece_extent(piece, PART_K));
}

/* Whether the reduction's rows are the product's columns, or those of each image in turn. */
static bool reduces_columns(const Fuser *fuser, const Group *reduction, const Value *value)
{
    IndexPool *pool = fuser->ir->pool;
    const Store *store = &state_of(fuser, value)->store;
    const Piece *piece = store->root->contract->pieces->pdata[0];
    Coords at = coords_at(store->at, value->rank, piece->result);
    const Rows *rows = &reduction->rows;
    const Index *row = index_constant(pool, 0);
    for (int i = 0; i < rows->kept_count; i++)
        row = index_add(index_mul(row, value->dims[rows->kept[i]]), at[rows->kept[i]]);

    Coords axes = coords_axes(pool, piece->first[PART_COUNT], piece->dims);
    const int m = piece->first[PART_M], n = piece->first[PART_N];
    const Extent columns = piece_extent(piece, PART_N);
    const Index *column = coords_flatten(pool, axes + n, piece->first[PART_K] - n, piece->dims + n);
    if (columns.max == 1 || m == n)
        return false;
    return row == column || (row == index_add(index_mul(axes[m], columns), column) &&
                             rows->length.max % IMAGE_UNIT == 0);
}

void choose_statistics(Fuser *fuser)
{
    if (fuser->ir->options->no_fuse)
        return;
    for (guint n = 0; n < fuser->fusion->groups->len; n++) {
        Group *reduction = group_at(fuser, (int)n);
        const Value *value = reduced_value(fuser, reduction);
        Group *product = value ? state_of(fuser, value)->owner : NULL;
        if (value && only_stores(product, ir_base((Value *)value)) &&
            reduces_columns(fuser, reduction, value)) {
            reduction->row_group = product;
            product->column_sums = reduction;
        }
    }
}
