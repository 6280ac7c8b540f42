/* Nodes that have an empty tensor. */
#include "reference/step.h"

void set_reduction_of_nothing(const Step *step, ReductionMode mode, Array *array, int64_t i)
{
    static const double values[] = {[REDUCE_MUL] = 1,
                                    [REDUCE_MIN] = INFINITY,
                                    [REDUCE_MAX] = -INFINITY,
                                    [REDUCE_AVG] = NAN,
                                    [REDUCE_MUL_NO_ZEROS] = 1};
    const DataType type = arithmetic_of(step->node);
    array->real[i] = values[mode];
    if (!step_is_integer(step))
        return;
    array_keep_whole(array);
    array_set_whole(array, i, wrap_to(type, type_encode(type, values[mode])));
}

bool evaluate_if_empty(Step *step)
{
    const Node *node = step->node;
    bool has_empty = false, has_results = false;
    for (int p = 0; p < node->port_count; p++) {
        has_empty |= !step->ports[p]->count;
        has_results |= node->ports[p].is_output && step->ports[p]->count;
    }
    if (!has_empty || !has_results)
        return has_empty;
    if (node->kind == NODE_REDUCTION)
        for (int64_t i = 0; i < step->role[ROLE_OUT]->count; i++)
            set_reduction_of_nothing(step, node->reduction.mode, step->role[ROLE_OUT], i);
    /* Any other result is a sum of nothing, and so stays 0. */
    return !node_only_moves(node) && node->kind != NODE_SCATTER && node->kind != NODE_INDEX_COPY &&
           node->kind != NODE_NMS;
}
