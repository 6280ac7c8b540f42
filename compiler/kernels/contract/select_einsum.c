/* Selection for matmuls and contractions. */
#include "ir/einsum.h"
#include "kernels/contract/matvec/matvec.h"
#include "kernels/contract/prologue.h"
#include "kernels/contract/split_float.h"

/* A product with no more results to a batch than this would leave a matrix core nearly idle. */
enum { FEW_RESULTS = 16 };

static Part part_of(const Ir *ir, const Einsum *sum, int label)
{
    bool a = einsum_has_label(ir, sum, 0, label), b = einsum_has_label(ir, sum, 1, label);
    return label >= sum->kept ? PART_K : a == b ? PART_BATCH : a ? PART_M : PART_N;
}

/* The labels from slowest to fastest, as one part should walk them: as an operand that is
 * contiguous in that part does, else as the result does. */
static const int *label_order(Ir *ir, const Einsum *sum, Part part, const int *result_order)
{
    int larger = sum->operands[1]->spread > sum->operands[0]->spread;
    for (int i = 0; part != PART_BATCH && i < 2; i++) {
        const int *order = einsum_operand(ir, sum, i ^ larger)->order;
        if (part_of(ir, sum, order[sum->count - 1]) == part)
            return order;
    }
    return part == PART_K ? einsum_operand(ir, sum, larger)->order : result_order;
}

static void place_operand(const Draft *draft, Einsum *sum, int i)
{
    Value *value = sum->operands[i];
    sum->operands[i] = draft_place(draft, i, value, value->order[value->rank - 1]);
}

/* The operand's axis that is the only summed label, or -1. */
static int summed_axis(const Ir *ir, const Einsum *sum, int operand)
{
    const Index *label = index_axis(ir->pool, sum->kept, sum->dims[sum->kept]);
    for (int i = 0; sum->count == sum->kept + 1 && i < sum->operands[operand]->rank; i++)
        if (sum->maps[operand][i] == label)
            return i;
    return -1;
}

/* Adds the segments as one more summed label, and writes each operand's sum as one run. */
static void split_floats(Ir *ir, Einsum *sum, const int *axes)
{
    sum->dims[sum->count] = extent_of(SEGMENTS);
    const Index *label = index_axis(ir->pool, sum->count++, extent_of(SEGMENTS));
    for (int i = 0; i < 2; i++) {
        const int rank = sum->operands[i]->rank, axis = axes[i];
        int order[MAX_IR_RANK], count = 0;
        for (int j = 0; j < rank; j++) {
            const int own = sum->operands[i]->order[j];
            if (own == axis)
                order[count++] = axis;
            order[count++] = own + (own >= axis);
        }
        sum->operands[i] =
            ir_copy(ir, float_segments(ir, i, sum->operands[i], axis), TYPE_BF16, order);
        for (int j = rank; j > axis; j--)
            sum->maps[i][j] = sum->maps[i][j - 1];
        sum->maps[i][axis] = label;
    }
}

static void place_operands(const Draft *draft, Einsum *sum, const Extent *extents)
{
    const int row = extent_is(extents[PART_M], 1) ? 0 : 1;
    if (!extent_is(extents[row ? PART_N : PART_M], 1)) {
        for (int i = 0; i < 2; i++) {
            const Extent lines = extents[i ? PART_M : PART_N];
            const int axis = summed_axis(draft->ir, sum, i);
            Value *placed = draft_place_padded(draft, i, sum->operands[i], lines);
            if (!placed && axis >= 0)
                placed = narrow_product_prologue(draft, i, sum->operands[i], axis, lines);
            if (placed)
                sum->operands[i] = placed;
            else
                place_operand(draft, sum, i);
        }
        return;
    }
    place_operand(draft, sum, !row);
    draft->contract->matvec_run = matvec_run(draft, sum, !row);
    Value *inlined = draft->contract->matvec_run
                         ? matvec_inline_reductions(draft->ir, sum->operands[row], extents[PART_K])
                         : NULL;
    if (inlined)
        sum->operands[row] = inlined;
    else
        place_operand(draft, sum, row);
}

static Value *as_product(Ir *ir, Einsum *sum, const int *order, double terms, const Extent *extents)
{
    Draft draft = draft_new(ir, sum->operands[0], sum->operands[1], terms, extents[PART_K]);
    const int axes[] = {summed_axis(ir, sum, 0), summed_axis(ir, sum, 1)};
    if (sum->is_linear && draft.contract->sum == TYPE_F32)
        draft.contract->linear = ARENA_COPY(ir->arena, Einsum, sum, 1);
    if (axes[0] >= 0 && axes[1] >= 0 && sum->count < MAX_IR_RANK &&
        draft_splits_floats(&draft, sum->operands[0], sum->operands[1], terms))
        split_floats(ir, sum, axes);
    else
        place_operands(&draft, sum, extents);

    Piece *piece = piece_new(ir, draft.contract);
    const Index *at[MAX_IR_RANK];
    for (Part part = 0; part < PART_COUNT; part++) {
        const int *labels = label_order(ir, sum, part, order);
        for (int i = 0; i < (labels == order ? sum->kept : sum->count); i++)
            if (part_of(ir, sum, labels[i]) == part)
                at[labels[i]] = piece_axis(ir, piece, part, sum->dims[labels[i]]);
    }
    for (int i = 0; i < 2; i++)
        piece_operand(ir, piece, i, sum->operands[i],
                      coords_at(sum->maps[i], sum->operands[i]->rank, at), 0, NULL);
    for (int i = 0; i < sum->kept; i++)
        piece->result[i] = at[i];
    return draft_finish(&draft, sum->kept, sum->dims, order);
}

Value *select_einsum(Ir *ir, const Value *lowered, Value *const *args)
{
    Einsum sum = *lowered->einsum;
    sum.operands[0] = args[0];
    sum.operands[1] = args[1];
    Value *chained = select_chained_products(ir, &sum);
    if (chained)
        return chained;
    Extent extents[PART_COUNT] = {extent_of(1), extent_of(1), extent_of(1), extent_of(1)};
    double terms = 1;
    for (int label = 0; label < sum.count; label++) {
        Part part = part_of(ir, &sum, label);
        extents[part] = extent_mul(extents[part], sum.dims[label]);
        terms *= (double)sum.dims[label].typical;
    }
    if (extents[PART_K].max > 1 && extent_mul(extents[PART_M], extents[PART_N]).max > FEW_RESULTS)
        return as_product(ir, &sum, lowered->order, terms, extents);
    Value *b = einsum_operand(ir, &sum, 1), *a = einsum_operand(ir, &sum, 0);
    return einsum_reduce(ir, &sum, REDUCER_SUM, ir_map(ir, PW_MUL, a, b, NULL));
}
