/* Rules for the nodes whose results depend on the order of a row: scan, sort and nms. */
#include "graph/check/rules.h"

bool need_countable(Check *check, Role role, Extent length)
{
    return length.max <= MAX_SORTED ||
           role_error(check, role, "a row of %" PRId64 " passes the limit of %d that can be sorted",
                      length.max, MAX_SORTED);
}

bool rule_scan(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X);
    AxisAttributes *along = &check->node->along;
    along->mode = (CombineMode)option_integer(check, OPT_SCAN_MODE, COMBINE_ADD);
    along->reverse = option_integer(check, OPT_REVERSE, false);
    along->exclusive = option_integer(check, OPT_EXCLUSIVE, false);
    return option_axis(check, OPT_AXIS, x->rank, -1, &along->axis) &&
           need_shape(check, ROLE_Y, shape_of(x), x);
}

/* Leaves `*count` alone if the node gives none. */
static bool read_count(Check *check, Extent *count)
{
    const Option *option = node_option(check->node, OPT_KEPT_COUNT);
    if (option && option->count != 1)
        return option_error(check, OPT_KEPT_COUNT, "found %d sizes; need one", option->count);
    if (option)
        *count = option->extents[0];
    return true;
}

static bool need_index_type(Check *check, Extent length)
{
    Tensor *index = tensor_in(check, ROLE_INDEX);
    if (!index)
        return true;
    index->magnitude = (double)length.max;
    return !index->type || (double)(length.max - 1) <= type_info[index->type].largest ||
           role_error(check, ROLE_INDEX, "%s cannot hold an index up to %" PRId64,
                      type_info[index->type].json, length.max - 1);
}

bool rule_sort(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X);
    AxisAttributes *along = &check->node->along;
    along->reverse = option_integer(check, OPT_DESCENDING, false);
    if (!tensor_in(check, ROLE_Y) && !tensor_in(check, ROLE_INDEX))
        return diag_error(check->diag, check->node->place,
                          "this sort node needs the output \"y\", \"index\" or both");
    Shape y = shape_of(x);
    if (!option_axis(check, OPT_AXIS, x->rank, -1, &along->axis) ||
        !read_count(check, &y.dims[along->axis]))
        return false;
    const Extent length = x->dims[along->axis];
    if (!graph_proves_at_most(check->graph, y.dims[along->axis], length))
        return option_error(check, OPT_KEPT_COUNT, "found %s; need at most the axis's size, %s",
                            size_text(check, y.dims[along->axis]), size_text(check, length));
    return need_countable(check, ROLE_X, length) && need_index_type(check, length) &&
           need_shape(check, ROLE_Y, y, x) && need_shape(check, ROLE_INDEX, y, x);
}

bool rule_nms(Check *check)
{
    const Tensor *scores = tensor_in(check, ROLE_SCORES), *index = tensor_in(check, ROLE_INDEX);
    if (!need_rank(check, ROLE_SCORES, 1, MAX_RANK - 1))
        return false;
    const int last = scores->rank - 1;
    Shape boxes = shape_of(scores), kept = boxes;
    boxes.dims[boxes.rank++] = extent_of(4);
    const Tensor *given = tensor_in(check, ROLE_BOXES);
    if (given->rank < 2 || !extents_equal(given->dims + given->rank - 2, boxes.dims + last, 2))
        return role_error(check, ROLE_BOXES, "need four coordinates for each score: [..., %s, 4]",
                          size_text(check, scores->dims[last]));
    if (index->type && type_info[index->type].lowest == 0)
        return role_error(check, ROLE_INDEX, "its type must hold the -1 that pads it");
    return need_broadcast(check, ROLE_BOXES, boxes) && read_count(check, &kept.dims[last]) &&
           need_countable(check, ROLE_SCORES, scores->dims[last]) &&
           need_index_type(check, scores->dims[last]) && need_shape(check, ROLE_INDEX, kept, NULL);
}
