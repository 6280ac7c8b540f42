/* Rules for the nodes that store through indices. */
#include "graph/check/rules.h"

static bool begin(Check *check)
{
    AxisAttributes *along = &check->node->along;
    const Tensor *x = tensor_in(check, ROLE_X);
    along->mode = (CombineMode)option_integer(check, OPT_SCATTER_MODE, COMBINE_REPLACE);
    if (!option_axis(check, OPT_AXIS, x->rank, 0, &along->axis) ||
        !need_shape(check, ROLE_Y, shape_of(x), x))
        return false;
    const DataType type = tensor_in(check, ROLE_Y)->type;
    return !type || type_info[type].bits >= 8 ||
           role_error(check, ROLE_Y, "its type is %s; need one of 8 bits or more",
                      type_info[type].json);
}

bool rule_scatter(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X), *indices = tensor_in(check, ROLE_INDICES);
    if (!begin(check) || !need_rank(check, ROLE_INDICES, x->rank, x->rank))
        return false;
    for (int i = 0; i < x->rank; i++)
        if (i != check->node->along.axis &&
            !graph_proves_at_most(check->graph, indices->dims[i], x->dims[i]))
            return role_error(check, ROLE_INDICES, "dim %d must be at most that of x, %s", i,
                              size_text(check, x->dims[i]));
    return need_broadcast(check, ROLE_UPDATES, shape_of(indices)) &&
           need_countable(check, ROLE_INDICES, indices->dims[check->node->along.axis]);
}

bool rule_index_copy(Check *check)
{
    Shape updates = {0};
    return begin(check) && shape_gathered(check, check->node->along.axis, &updates) &&
           need_broadcast(check, ROLE_UPDATES, updates) &&
           need_countable(check, ROLE_INDICES, tensor_elements(tensor_in(check, ROLE_INDICES)));
}
