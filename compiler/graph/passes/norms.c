/* An RMS norm or a layer norm that is spelt out, as models' code and exporters have them:
 *
 *     d * rsqrt(mean(d * d) + epsilon), or d / sqrt(the same), perhaps times a weight
 *
 * If d is x - mean(x) it is a layer norm, and a bias may follow. */
#include "graph/passes/match.h"

typedef struct {
    Tensor *x, *epsilon;
    Axes axes;
    int reads; /* of x, by the pattern's nodes */
} Norm;

/* What `mean` is the mean of, or NULL. */
static const Tensor *averaged(const Matcher *m, const Tensor *mean)
{
    const Node *node = private_producer(m, mean);
    const bool is_mean = node && node->kind == NODE_REDUCTION &&
                         node->reduction.mode == REDUCE_AVG &&
                         node->compute == type_arithmetic(m->type);
    return is_mean ? node_tensor(node, ROLE_IN) : NULL;
}

static bool match_mean_square(const Matcher *m, const Tensor *mean, Norm *norm)
{
    const Tensor *squares = averaged(m, mean);
    if (!squares || !tensor_dims_equal(squares, norm->x))
        return false;
    const Node *product = made_by(m, squares, PW_MUL), *power = made_by(m, squares, PW_POW);
    norm->axes = mean->producer->reduction.axes;
    norm->reads = product ? 3 : 2;
    if (product)
        return operand(product, 0) == norm->x && operand(product, 1) == norm->x;
    return power && operand(power, 0) == norm->x && operand(power, 1)->kind == TENSOR_CONSTANT &&
           operand(power, 1)->value.real == 2;
}

/* Whether `root` is that function of mean(x * x) + epsilon. */
static bool match_root(const Matcher *m, const Tensor *root, PointwiseMode mode, Norm *norm)
{
    const Node *node = made_by(m, root, mode);
    const Node *sum = node ? made_by(m, operand(node, 0), PW_ADD) : NULL;
    for (int side = 0; sum && side < 2; side++) {
        const Tensor *mean = operand(sum, side);
        norm->epsilon = operand(sum, !side);
        if (norm->epsilon->kind == TENSOR_CONSTANT && norm->epsilon->value.real >= 0 &&
            (norm->epsilon->value.real > 0 || m->optimizer->loose) &&
            tensor_dims_equal(root, mean) && match_mean_square(m, mean, norm))
            return true;
    }
    return false;
}

static bool match_factor(const Matcher *m, const Tensor *factor, Norm *norm)
{
    const Node *inverse = made_by(m, factor, PW_RECIPROCAL), *quotient = made_by(m, factor, PW_DIV);
    if (quotient && operand(quotient, 0)->kind == TENSOR_CONSTANT &&
        operand(quotient, 0)->value.real == 1)
        return match_root(m, operand(quotient, 1), PW_SQRT, norm);
    return inverse ? match_root(m, operand(inverse, 0), PW_SQRT, norm)
                   : match_root(m, factor, PW_RSQRT, norm);
}

static bool match_norm(const Matcher *m, const Node *node, Norm *norm)
{
    const bool divides = is_pointwise(m, node, PW_DIV);
    for (int side = 0; side < (divides ? 1 : is_pointwise(m, node, PW_MUL) ? 2 : 0); side++) {
        const Tensor *other = operand(node, !side);
        norm->x = operand(node, side);
        if (norm->x->type == m->type && tensor_dims_equal(node_tensor(node, ROLE_OUT_0), norm->x) &&
            (divides ? match_root(m, other, PW_SQRT, norm) : match_factor(m, other, norm)))
            return true;
    }
    return false;
}

/* If only the norm reads its input, and that is x - mean(x), x. */
static Tensor *uncentred(const Matcher *m, const Norm *norm)
{
    const Node *difference = norm->x->producer;
    if (!norm->x->is_virtual || m->optimizer->readers[norm->x->number].count != norm->reads ||
        !is_pointwise(m, difference, PW_SUB))
        return NULL;
    Tensor *x = operand(difference, 0), *mean = operand(difference, 1);
    return averaged(m, mean) == x && mean->producer->reduction.axes == norm->axes &&
                   tensor_dims_equal(x, norm->x)
               ? x
               : NULL;
}

/* If the one reader of `*y` applies one number to each element of its last dim, returns those and
 * moves `*y` on to its result. */
static Tensor *take_term(const Matcher *m, Tensor **y, PointwiseMode mode)
{
    const Node *node = only_reader(m->optimizer, *y);
    if (!is_pointwise(m, node, mode))
        return NULL;
    Tensor *term = operand(node, operand(node, 0) == *y), *result = node_tensor(node, ROLE_OUT_0);
    const Extent last = result->dims[result->rank - 1];
    if (result->producer != node || !tensor_dims_equal(result, *y) ||
        !extent_equal(term->dims[term->rank - 1], last) ||
        !extent_equal(tensor_elements(term), last))
        return NULL;
    *y = result;
    return term;
}

static bool may_be_empty(const Norm *norm)
{
    for (int i = 0; i < norm->x->rank; i++)
        if (norm->axes >> i & 1 && !norm->x->dims[i].min)
            return true;
    return false;
}

void recognise_norms(Optimizer *optimizer)
{
    for (int n = 0, count = optimizer->graph->node_count; n < count; n++) {
        const Node *last = optimizer->graph->nodes[n];
        Matcher m;
        Norm norm;
        if (!matcher_for(optimizer, last, &m) || !match_norm(&m, last, &norm) ||
            may_be_empty(&norm))
            continue;
        Tensor *y = node_tensor(last, ROLE_OUT_0), *x = uncentred(&m, &norm);
        Tensor *weight = take_term(&m, &y, PW_MUL), *bias = x ? take_term(&m, &y, PW_ADD) : NULL;

        const Composer composer = composer_for(optimizer, last), *c = &composer;
        Node *node = compose_node(c, x ? NODE_LAYERNORM : NODE_RMSNORM);
        compose_axes(c, node, norm.axes);
        compose_port(c, node, ROLE_X, x ? x : norm.x);
        compose_port(c, node, ROLE_SCALE, weight ? weight : compose_constant(c, 1));
        if (x)
            compose_port(c, node, ROLE_BIAS, bias ? bias : compose_constant(c, 0));
        compose_port(c, node, ROLE_EPSILON, norm.epsilon);
        compose_port(c, node, ROLE_Y, y);
        y->producer = NULL;
        check_node(c->check, node);
    }
}
