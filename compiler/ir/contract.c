#include "ir/contract.h"

Piece *piece_new(Ir *ir, Contract *contract)
{
    Piece *piece = ARENA_NEW(ir->arena, Piece, 1);
    g_ptr_array_add(contract->pieces, piece);
    return piece;
}

const Index *piece_axis(Ir *ir, Piece *piece, Part part, Extent extent)
{
    int axis = piece->first[PART_COUNT];
    g_assert(piece->first[part + 1] == axis);
    for (int later = (int)part + 1; later <= PART_COUNT; later++)
        piece->first[later]++;
    piece->dims[axis] = extent;
    return index_axis(ir->pool, axis, extent);
}

void piece_operand(Ir *ir, Piece *piece, int operand, Value *source, Coords map, int guard_count,
                   const Guard *guards)
{
    Part absent = operand ? PART_M : PART_N;
    Extent dims[MAX_IR_RANK];
    const Index *own[MAX_IR_RANK];
    int rank = 0;
    for (int i = 0; i < piece->first[PART_COUNT]; i++) {
        bool skipped = i >= piece->first[absent] && i < piece->first[absent + 1];
        own[i] = index_axis(ir->pool, rank, skipped ? extent_of(1) : piece->dims[i]);
        if (!skipped)
            dims[rank++] = piece->dims[i];
    }
    Guard *moved = ARENA_COPY(ir->arena, Guard, guards, guard_count);
    for (int i = 0; i < guard_count; i++)
        moved[i].index = index_at(moved[i].index, own);
    piece->operands[operand] = ir_padded_view(
        ir, source, rank, dims, coords_at(map, source->rank, own), guard_count, moved, 0);
}

/* Whether both are evaluated, or both lie in memory in the same way. */
static bool lie_alike(const Ir *ir, const Value *first, const Value *second)
{
    Coords at = coords_axes(ir->pool, first->rank, first->dims);
    Access a, b;
    bool stored = access_of(ir->pool, first, at, &a);
    if (stored != access_of(ir->pool, second, at, &b))
        return false;
    return !stored || (a.buffer->type == b.buffer->type && a.guard_count == b.guard_count &&
                       a.offset == b.offset && a.buffer->alignment == b.buffer->alignment);
}

bool contract_can_pair(const Ir *ir, const Value *first, const Value *second)
{
    const Contract *x = first->contract, *y = second->contract;
    if (x->pieces->len != 1 || y->pieces->len != 1 || x->types[0] != y->types[0] ||
        x->types[1] != y->types[1] || x->matvec_run != y->matvec_run || first->rank != second->rank)
        return false;
    const Piece *p = x->pieces->pdata[0], *q = y->pieces->pdata[0];
    bool same = p->operands[0] && p->operands[0] == q->operands[0] &&
                p->padded[1] == q->padded[1] && p->padded_lines[1] == q->padded_lines[1] &&
                !p->guard_count && !q->guard_count && !(p->im2col && p->im2col->operand);
    for (int part = 0; part <= PART_COUNT; part++)
        same = same && p->first[part] == q->first[part];
    same = same && extents_equal(p->dims, q->dims, p->first[PART_COUNT]);
    for (int i = 0; same && i < first->rank; i++)
        same = p->result[i] == q->result[i];
    /* The scaled main loop takes one product. */
    same = same && !((p->scales[0] || p->scales[1]) && p->claimed_by) &&
           p->scales[0] == q->scales[0] && !p->scales[1] == !q->scales[1];
    return same && lie_alike(ir, p->operands[1], q->operands[1]) &&
           (!p->scales[1] || lie_alike(ir, p->scales[1], q->scales[1]));
}
