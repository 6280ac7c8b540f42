/* NonMaxSuppression. Its result has as many rows as it could need, and those left over are -1. */
#include "import/onnx/operators/operators.h"

/* [batch, boxes, 4] with the lesser corner first. */
static Value *corners(const Call *c, Value *boxes)
{
    Value *first = op_part(c, boxes, 2, 0, 2), *second = op_part(c, boxes, 2, 1, 2);
    if (!attribute_integer(c, "center_point_box", 0))
        return op_join(c, op_map(c, PW_MIN, first, second), op_map(c, PW_MAX, first, second), 2);
    Value *half = op_scalar(c, PW_DIV, second, 2);
    return op_join(c, op_sub(c, first, half), op_add(c, first, half), 2);
}

/* [batch * classes, most]: the boxes that each class keeps, and then -1. */
static Value *kept_boxes(const Call *c, Value *scores, Extent most)
{
    Value *boxes = op_unsqueeze(c, corners(c, input_of_rank(c, 0, 3, 3)), 1);
    boxes =
        op_expand(c, boxes, SHAPE(scores->dims[0], scores->dims[1], scores->dims[2], extent_of(4)));
    Value *overlap = optional_input(c, 3);
    Draft draft = draft_node(c, NODE_NMS, real_input(c, 1)->type);
    draft_input(&draft, ROLE_BOXES, op_flatten(c, boxes, 0, 2));
    draft_input(&draft, ROLE_SCORES, op_flatten(c, scores, 0, 2));
    draft_input(&draft, ROLE_IOU_THRESHOLD, overlap ? overlap : known_number(c, TYPE_F32, 0));
    draft_input(&draft, ROLE_SCORE_THRESHOLD, optional_input(c, 4));
    draft_dims(&draft, OPT_KEPT_COUNT, SHAPE(most));
    return draft_result(&draft, ROLE_INDEX, TYPE_I64);
}

static void non_max_suppression(Call *c)
{
    Value *scores = input_of_rank(c, 1, 3, 3), *limit = optional_input(c, 2);
    Extent most = limit ? need_size(c, limit, "max_output_boxes_per_class") : extent_of(0);
    if (extent_is_fixed(most))
        most = extent_of(CLAMP(most.factor, 0, scores->dims[2].max));
    most = extent_least(most, scores->dims[2]);
    if (extent_is(most, 0) || value_is_empty(scores)) {
        set_output(c, 0, value_new(c, TYPE_I64, SHAPE(extent_of(0), extent_of(3))));
        return;
    }
    Value *boxes = op_flatten(c, kept_boxes(c, scores, most), 0, 2);

    /* A stable sort moves the unused rows to the end. */
    Draft draft = draft_node(c, NODE_SORT, TYPE_I32);
    draft_integer(&draft, OPT_AXIS, 0);
    draft_input(&draft, ROLE_X, op_convert(c, op_scalar(c, PW_CMP_LT, boxes, 0), TYPE_I32));
    Value *order = draft_result(&draft, ROLE_INDEX, TYPE_I64);
    Value *row = op_map(c, PW_DIV, order, size_scalar(c, most));
    Value *classes = size_scalar(c, scores->dims[1]), *box = op_gather(c, boxes, 0, order);
    Value *columns[] = {op_map(c, PW_DIV, row, classes), op_map(c, PW_MOD, row, classes), box};
    Value *is_used = op_unsqueeze(c, op_scalar(c, PW_CMP_GE, box, 0), 1);
    Value *selected = op_keep(c, is_used, op_stack(c, columns, 3, 1), -1);
    selected->is_padded = true;
    set_output(c, 0, selected);
}

const Operator detection_operators[] = {
    {"NonMaxSuppression", non_max_suppression, 2, 5, "center_point_box", 0,
     "Known max_output_boxes_per_class. The result is [padded](#sizes-that-depend-on-data), and "
     "must be an output"},
    {0}};
