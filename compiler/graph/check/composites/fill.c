/* Composites that put a constant over a part of a tensor. */
#include "graph/check/composites/composite.h"

bool rule_triangle(Check *check)
{
    return need_rank(check, ROLE_X, 2, MAX_RANK) && rule_like_x(check);
}

void expand_triangle(const Expansion *e)
{
    const Extent *matrix = e->x->dims + e->x->rank - 2;
    Tensor *column = step_positions(e, matrix[1], 0);
    Tensor *diagonal = step(e, PW_SUB, column, step_positions(e, matrix[0], 1), TYPE_I64);
    Tensor *is_kept = step(e, e->node->kind == NODE_TRIU ? PW_CMP_GE : PW_CMP_LE, diagonal,
                           step_operand(e, ROLE_DIAGONAL, 0), TYPE_BOOL);
    step_select(e, is_kept, e->x, step_number(e, 0), e->y);
}
