/* A linear layer treats each row alike, so a transpose of its rows can move to its other side.
 * PyTorch's multi-head attention puts the sequence before the batch and back again; moved next to
 * the views of the heads, those transposes cancel, and the products read and write whole rows. */
#include "graph/passes/passes.h"

#include <string.h>

enum { MOST_STEPS = 3 };

/* A product with one matrix, and the steps after it that vary only along a row, such as a bias. */
typedef struct {
    const Node *product, *steps[MOST_STEPS];
    int count;
    Tensor *result;
} Linear;

static Extent last_dim(const Tensor *tensor)
{
    return tensor->dims[tensor->rank - 1];
}

static Tensor *other_operand(const Node *step, const Tensor *own)
{
    return node_tensor(step, node_tensor(step, ROLE_IN_0) == own ? ROLE_IN_1 : ROLE_IN_0);
}

static bool treats_rows_alike(const Node *node, const Tensor *rows)
{
    if (!node || node->kind != NODE_POINTWISE ||
        !tensor_dims_equal(node_tensor(node, ROLE_OUT_0), rows))
        return false;
    const PointwiseMode mode = node->pointwise.mode;
    return mode == PW_IDENTITY ||
           ((mode == PW_ADD || mode == PW_MUL) && other_operand(node, rows)->rank == 1);
}

static bool match_linear(const Optimizer *optimizer, const Node *node, Linear *linear)
{
    const Tensor *w = node->kind == NODE_MATMUL ? node_tensor(node, ROLE_B) : NULL;
    if (!w || !extent_is(extent_product(w->dims, w->rank - 2), 1))
        return false;
    *linear = (Linear){node, .result = node_tensor(node, ROLE_C)};
    for (const Node *next;
         linear->count < MOST_STEPS &&
         treats_rows_alike(next = only_reader(optimizer, linear->result), linear->result);) {
        linear->steps[linear->count++] = next;
        linear->result = node_tensor(next, ROLE_OUT_0);
    }
    return true;
}

/* The same layer on other rows. */
static Tensor *apply(const Composer *c, const Linear *linear, Tensor *rows)
{
    Tensor *w = node_tensor(linear->product, ROLE_B), *old = node_tensor(linear->product, ROLE_C);
    Extent dims[MAX_RANK];
    for (int i = 0; i < rows->rank; i++)
        dims[i] = i < rows->rank - 2 ? extent_of(1) : w->dims[w->rank - rows->rank + i];
    w = w->rank == rows->rank ? w : compose_reshape(c, w, dims, rows->rank, NULL);
    Tensor *result = compose_matmul(c, rows, w, compose_virtual(c, old->type));
    for (int i = 0; i < linear->count; i++) {
        const Node *step = linear->steps[i];
        const Composer own = {c->check, step->name, step->place, step->compute};
        Tensor *other = other_operand(step, old);
        old = node_tensor(step, ROLE_OUT_0);
        result = compose_pointwise(&own, step->pointwise.mode, result, other,
                                   compose_virtual(&own, old->type));
    }
    return result;
}

static bool is_view(const Node *node, NodeKind kind)
{
    return node && node->kind == kind &&
           node_tensor(node, ROLE_X)->type == node_tensor(node, ROLE_Y)->type;
}

static bool moves_only_rows(const Node *node)
{
    const int last = node ? node->ports[0].tensor->rank - 1 : 0;
    return is_view(node, NODE_TRANSPOSE) && last > 1 && node->transpose.permutation[last] == last;
}

/* If the rows come out of a transpose and the results go into one, the second moves to the front.
 */
static bool move_before(Optimizer *optimizer, const Linear *linear)
{
    Tensor *rows = node_tensor(linear->product, ROLE_A);
    const Tensor *split = linear->result, *source = rows;
    if (is_view(only_reader(optimizer, split), NODE_RESHAPE))
        split = node_tensor(only_reader(optimizer, split), ROLE_Y);
    while (is_view(source->producer, NODE_RESHAPE))
        source = node_tensor(source->producer, ROLE_X);
    const Node *after = only_reader(optimizer, split);
    if (!moves_only_rows(after) || !extent_equal(last_dim(split), last_dim(linear->result)) ||
        !is_view(source->producer, NODE_TRANSPOSE))
        return false;
    const Composer composer = composer_for(optimizer, linear->product), *c = &composer;
    Extent dims[MAX_RANK];
    memcpy(dims, split->dims, split->rank * sizeof *dims);
    dims[split->rank - 1] = last_dim(rows);
    rows = compose_reshape(c, rows, dims, split->rank, NULL);
    Tensor *result = apply(
        c, linear, compose_transpose(c, rows, after->transpose.permutation, split->rank, NULL));
    Tensor *y = node_tensor(after, ROLE_Y);
    y->producer = NULL;
    if (y->is_virtual)
        tensor_pack(optimizer->graph, y, layout_order(LAYOUT_ROW_MAJOR, y->rank));
    compose_reshape(c, result, y->dims, y->rank, y);
    return true;
}

/* If only the rows come out of one, it moves to the end. */
static void move_after(Optimizer *optimizer, const Linear *linear)
{
    const Tensor *rows = node_tensor(linear->product, ROLE_A);
    const Node *before = rows->producer;
    if (!moves_only_rows(before) || is_view(node_tensor(before, ROLE_X)->producer, NODE_TRANSPOSE))
        return;
    const Composer composer = composer_for(optimizer, linear->product), *c = &composer;
    Tensor *result = apply(c, linear, node_tensor(before, ROLE_X));
    linear->result->producer = NULL;
    compose_transpose(c, result, before->transpose.permutation, result->rank, linear->result);
}

void move_transposes(Optimizer *optimizer)
{
    for (int n = 0, count = optimizer->graph->node_count; n < count; n++) {
        Linear linear;
        if (match_linear(optimizer, optimizer->graph->nodes[n], &linear) &&
            !move_before(optimizer, &linear))
            move_after(optimizer, &linear);
    }
}
