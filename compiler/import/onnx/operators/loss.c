/* Losses over class labels. */
#include "import/onnx/operators/operators.h"

static void likelihood_loss(Call *c)
{
    enum { MEAN, SUM, NONE };
    input_of_rank(c, 0, 2, MAX_RANK);
    const DataType type = real_input(c, 0)->type;
    Value *logs = op_widen(c, input(c, 0)), *labels = op_convert(c, input(c, 1), TYPE_I64);
    if (c->row->variant) {
        logs = op_composite(c, NODE_LOG_SOFTMAX, logs, 1, logs->type);
        set_output(c, 1, op_convert(c, logs, type));
    }
    Value *counts = known_number(c, TYPE_BOOL, 1);
    if (attribute(c, "ignore_index"))
        counts = op_map(c, PW_CMP_NEQ, labels,
                        known_integer(c, attribute_integer(c, "ignore_index", 0)));
    labels = op_keep(c, counts, labels, 0);
    Value *weights = optional_input(c, 2) ? op_widen(c, op_gather(c, input(c, 2), 0, labels))
                                          : op_fill(c, logs->type, 1, value_shape(labels));
    Value *loss = op_squeeze(c, take_along(c, logs, 1, op_unsqueeze(c, labels, 1)), 2);
    loss = op_keep(c, counts, op_mul(c, op_unary(c, PW_NEG, loss), weights), 0);

    const int reduction = attribute_choice(c, "reduction", "mean sum none");
    const Axes all = reduction == NONE ? 0 : axes_from(0, loss->rank);
    loss = op_reduce(c, REDUCE_ADD, loss, all);
    if (reduction == MEAN)
        loss =
            op_map(c, PW_DIV, loss, op_reduce(c, REDUCE_ADD, op_keep(c, counts, weights, 0), all));
    set_output(c, 0, op_convert(c, op_squeeze(c, loss, all), type));
}

const Operator loss_operators[] = {
    {"NegativeLogLikelihoodLoss", likelihood_loss, 2, 3, "ignore_index reduction", false, ""},
    {"SoftmaxCrossEntropyLoss", likelihood_loss, 2, 3, "ignore_index reduction", true, ""},
    {0}};
