/* Brings attention that an exporter has spelt out into the form that lowers to the fastest kernel:
 * one scale, on the scores, and nothing rounded between the products. lower/attention_pattern.c
 * then makes the kernel. */
#include "graph/passes/passes.h"

#include <math.h>

enum { MOST_STEPS = 8, MOST_VIEWS = 6, MOST_BETWEEN = 32, LARGEST_HEAD = 512 };

typedef struct {
    Optimizer *optimizer;
    Tensor *between[MOST_BETWEEN]; /* from the weights back to the first product */
    int count;
} Chain;

/* The producer of an intermediate that has so many readers, if it is of that mode. */
static Node *made_by(const Chain *chain, const Tensor *tensor, PointwiseMode mode, int reads)
{
    Node *node = tensor->producer;
    const bool fits =
        tensor->is_virtual && chain->optimizer->readers[tensor->number].count == reads &&
        node->kind == NODE_POINTWISE && node->pointwise.mode == mode && node->compute == TYPE_F32;
    return fits ? node : NULL;
}

static Tensor *operand(const Node *node, int number)
{
    return node_tensor(node, (Role)(ROLE_IN_0 + number));
}

static Tensor *add_to(Chain *chain, Tensor *tensor)
{
    return chain->between[chain->count++] = tensor;
}

static bool reduces_rows(const Chain *chain, const Tensor *result, ReductionMode mode,
                         const Tensor *source)
{
    const Node *node = result->producer;
    return only_reader(chain->optimizer, result) && node->kind == NODE_REDUCTION &&
           node->reduction.mode == mode && node->reduction.axes == 1U << (source->rank - 1) &&
           node_tensor(node, ROLE_IN) == source;
}

/* The scores, if `weights` is their softmax as softmax_along expands it. */
static Tensor *softmax_scores(Chain *chain, const Tensor *weights, int reads)
{
    const Node *divide = made_by(chain, weights, PW_DIV, reads);
    const Node *power = divide ? made_by(chain, operand(divide, 0), PW_EXP, 2) : NULL;
    const Node *shift = power ? made_by(chain, operand(power, 0), PW_SUB, 1) : NULL;
    if (!shift || !reduces_rows(chain, operand(divide, 1), REDUCE_ADD, operand(divide, 0)) ||
        !reduces_rows(chain, operand(shift, 1), REDUCE_MAX, operand(shift, 0)))
        return NULL;
    add_to(chain, operand(shift, 1));
    return operand(shift, 0);
}

/* If `weights` is 0 where another tensor is NaN and else that tensor, the other. This is how
 * PyTorch's exporter gives 0 to a row that sees no key, which a softmax node does by itself. */
static Tensor *before_zeroing(const Chain *chain, const Tensor *weights)
{
    const Node *select = made_by(chain, weights, PW_BINARY_SELECT, 1);
    const Node *test = select ? made_by(chain, operand(select, 2), PW_CMP_NEQ, 1) : NULL;
    if (!test || operand(select, 0)->kind != TENSOR_CONSTANT || operand(select, 0)->value.real != 0)
        return NULL;
    Tensor *other = operand(select, 1);
    return operand(test, 0) == other && operand(test, 1) == other ? other : NULL;
}

/* Follows the scores back to their product, which it returns; or NULL. */
static Node *product_before(Chain *chain, Tensor *scores, int reads, int steps)
{
    static const PointwiseMode modes[] = {PW_ADD, PW_SUB,           PW_MUL,
                                          PW_DIV, PW_BINARY_SELECT, PW_IDENTITY};
    if (!scores->is_virtual || type_must_round(scores->type) ||
        chain->optimizer->readers[scores->number].count != reads)
        return NULL;
    const int count = chain->count;
    if (add_to(chain, scores)->producer->kind == NODE_MATMUL)
        return scores->producer;
    for (size_t m = 0; steps && m < G_N_ELEMENTS(modes); m++) {
        const Node *node = made_by(chain, scores, modes[m], reads);
        for (int i = 0; node && i < 2 && operand(node, i); i++) {
            Node *product = tensor_dims_equal(operand(node, i), scores)
                                ? product_before(chain, operand(node, i), 1, steps - 1)
                                : NULL;
            if (product)
                return product;
        }
    }
    chain->count = count;
    return NULL;
}

/* If the node multiplies or divides a tensor by a constant, that tensor; `*scale` takes the factor.
 */
static Tensor *unscaled(const Chain *chain, const Tensor *scaled, int reads, double *scale)
{
    const Node *product = made_by(chain, scaled, PW_MUL, reads),
               *quotient = made_by(chain, scaled, PW_DIV, reads);
    const Node *node = product ? product : quotient;
    const int side = product && operand(product, 0)->kind == TENSOR_CONSTANT;
    if (!node || operand(node, !side)->kind != TENSOR_CONSTANT)
        return NULL;
    Tensor *x = operand(node, side);
    const double number = operand(node, !side)->value.real;
    if (!(fabs(number) > 0x1p-24 && fabs(number) < 0x1p24) || x->type != scaled->type ||
        !tensor_dims_equal(x, scaled))
        return NULL;
    *scale *= product ? number : 1 / number;
    return x;
}

/* Takes a constant factor out of a product's operand, also from behind views. */
static void take_scale(const Chain *chain, Port *port, double *scale)
{
    for (int views = 0; views < MOST_VIEWS && only_reader(chain->optimizer, port->tensor);
         views++) {
        Tensor *x = unscaled(chain, port->tensor, 1, scale);
        const Node *view = port->tensor->producer;
        port->tensor = x ? x : port->tensor;
        if (x || (view->kind != NODE_RESHAPE && view->kind != NODE_TRANSPOSE))
            return;
        port = node_port(view, ROLE_X);
    }
}

static void move_scale(Chain *chain, const Node *product)
{
    double scale = 1;
    Tensor *scores = node_tensor(product, ROLE_C), *next = chain->between[chain->count - 2];
    const int reads = chain->optimizer->readers[next->number].count;
    scores = unscaled(chain, next, reads, &scale) == scores ? next : scores;
    scale = scores == next ? scale : 1;
    take_scale(chain, node_port(product, ROLE_A), &scale);
    take_scale(chain, node_port(product, ROLE_B), &scale);
    if (scale == 1 && scores != next)
        return;
    const Composer composer = composer_for(chain->optimizer, product);
    Tensor *raw =
        compose_matmul(&composer, node_tensor(product, ROLE_A), node_tensor(product, ROLE_B), NULL);
    scores->producer = NULL;
    compose_pointwise(&composer, PW_MUL, raw, compose_constant(&composer, scale), scores);
}

static bool is_head(const Tensor *matrix)
{
    const Extent size = matrix->dims[matrix->rank - 1];
    return extent_is_fixed(size) && size.factor <= LARGEST_HEAD && !type_must_round(matrix->type);
}

static void widen(Optimizer *optimizer, const Node *second)
{
    Chain chain = {.optimizer = optimizer};
    Tensor *weights = add_to(&chain, node_tensor(second, ROLE_A));
    for (int casts = 0; casts < MOST_STEPS && made_by(&chain, weights, PW_IDENTITY, 1); casts++)
        weights = add_to(&chain, operand(weights->producer, 0));
    Tensor *with_nans = before_zeroing(&chain, weights);
    Tensor *scores =
        with_nans ? softmax_scores(&chain, with_nans, 3) : softmax_scores(&chain, weights, 1);
    const Node *first = scores ? product_before(&chain, scores, 2, MOST_STEPS - 1) : NULL;
    if (!first || first->compute != TYPE_F32 || !is_head(node_tensor(first, ROLE_A)) ||
        !is_head(node_tensor(second, ROLE_B)))
        return;
    for (int i = 0; i < chain.count; i++)
        if (type_must_round(chain.between[i]->type))
            return;
    for (int i = 0; i < chain.count; i++)
        chain.between[i]->type = TYPE_F32;
    move_scale(&chain, first);
    if (!with_nans || !tensor_dims_equal(scores, weights))
        return;
    const Composer composer = composer_for(optimizer, with_nans->producer);
    Node *softmax = compose_node(&composer, NODE_SOFTMAX);
    compose_port(&composer, softmax, ROLE_P, scores);
    compose_port(&composer, softmax, ROLE_S, weights);
    weights->producer = NULL;
    check_node(composer.check, softmax);
}

void widen_attention(Optimizer *optimizer)
{
    const Graph *graph = optimizer->graph;
    for (int n = 0, count = graph->node_count; n < count; n++) {
        const Node *node = graph->nodes[n];
        if (node->kind == NODE_MATMUL && node->compute == TYPE_F32)
            widen(optimizer, node);
    }
}
