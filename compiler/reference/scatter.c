/* Stores through indices, one update after another in row-major order. */
#include "reference/step.h"

void combine_into(const Step *step, Array *to, int64_t i, const Array *from, int64_t j)
{
    static const ReductionMode modes[] = {[COMBINE_ADD] = REDUCE_ADD,
                                          [COMBINE_MUL] = REDUCE_MUL,
                                          [COMBINE_MIN] = REDUCE_MIN,
                                          [COMBINE_MAX] = REDUCE_MAX};
    const CombineMode mode = step->node->along.mode;
    if (mode == COMBINE_REPLACE)
        array_move(to, i, from, j);
    else if (step_is_integer(step))
        array_set_whole(to, i,
                        reduce_whole(modes[mode], arithmetic_of(step->node),
                                     (int64_t[]){array_whole(to, i), array_whole(from, j)}, 2));
    else
        to->real[i] = reduce_values(modes[mode], (double[]){to->real[i], from->real[j]}, 2);
}

/* The box of updates, and for each of its axes the step in the indices and in the result. */
static void lay_out_updates(const Step *step, Array *box, Cursor *in_indices, Cursor *in_y)
{
    const Array *y = step->role[ROLE_Y], *indices = step->role[ROLE_INDICES];
    const int axis = step->node->along.axis;
    const bool by_element = step->node->kind == NODE_SCATTER;
    box->rank = by_element ? y->rank : y->rank - 1 + indices->rank;
    box->count = 1;
    for (int d = 0; d < box->rank; d++) {
        const int added = box->rank - y->rank;
        const bool is_indexed = d >= axis && d <= axis + added;
        const int of_y = d < axis ? d : d - added;
        const int of_indices = by_element ? d : is_indexed ? d - axis : -1;
        box->dims[d] = of_indices >= 0 ? indices->dims[of_indices] : y->dims[of_y];
        box->count *= box->dims[d];
        cursor_add_axis(in_indices, box->dims[d],
                        of_indices >= 0 ? array_stride(indices, of_indices) : 0);
        cursor_add_axis(in_y, box->dims[d], is_indexed ? 0 : array_stride(y, of_y));
    }
}

bool evaluate_scatter(Step *step)
{
    const Array *x = step->role[ROLE_X], *indices = step->role[ROLE_INDICES];
    const Array *updates = step->role[ROLE_UPDATES];
    Array *y = step->role[ROLE_Y];
    const int axis = step->node->along.axis;
    if (node_only_moves(step->node) ? x->whole != NULL : step_is_integer(step))
        array_keep_whole(y);
    for (int64_t i = 0; i < x->count; i++)
        array_move(y, i, x, i);

    Array box = {0};
    Cursor in_indices = {0}, in_y = {0};
    lay_out_updates(step, &box, &in_indices, &in_y);
    Cursor in_updates = cursor_over(&box, ALL_AXES, updates);
    step_check_range(step, ROLE_INDICES, 0, y->dims[axis] - 1);
    for (int64_t i = 0; i < box.count; i++) {
        const int64_t index = array_whole(indices, in_indices.offset);
        if (index >= 0 && index < y->dims[axis])
            combine_into(step, y, in_y.offset + index * array_stride(y, axis), updates,
                         in_updates.offset);
        cursor_next(&in_indices);
        cursor_next(&in_y);
        cursor_next(&in_updates);
    }
    return true;
}
