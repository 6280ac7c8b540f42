/* With known statistics, each channel's scale over its deviation in an inference batch norm is
 * worked out here, and not for every element in a kernel.
 *
 * The factor does not go into a convolution's filters. That would round them again, lose faint
 * channels, and hide an overflow of the convolution's result. */
#include "graph/passes/passes.h"

static bool has_known_statistics(const Node *node)
{
    if (node->kind != NODE_BATCHNORM_INFERENCE && node->kind != NODE_BATCHNORM_INFERENCE_VARIANCE)
        return false;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (!port->is_output && port->role != ROLE_X && !is_known(port->tensor))
            return false;
    return node_tensor(node, ROLE_SCALE) != NULL;
}

static Tensor *known(Optimizer *optimizer, const Composer *composer, PointwiseMode mode, Tensor *a,
                     Tensor *b)
{
    return fold(optimizer, compose_pointwise(composer, mode, a, b, NULL));
}

/* scale/sqrt(variance + epsilon) for each channel, by the steps that a kernel would take. */
static Tensor *factor_of(Optimizer *optimizer, const Node *norm)
{
    Composer composer = composer_for(optimizer, norm), *c = &composer;
    composer.compute = type_arithmetic(norm->compute);
    Tensor *r = node_tensor(norm, ROLE_INV_VARIANCE);
    if (!r) {
        Extent one = extent_of(1);
        Tensor *epsilon =
            fold(optimizer, compose_reshape(c, node_tensor(norm, ROLE_EPSILON), &one, 1, NULL));
        Tensor *sum = known(optimizer, c, PW_ADD, node_tensor(norm, ROLE_VARIANCE), epsilon);
        r = known(optimizer, c, PW_RSQRT, sum, NULL);
    }
    return known(optimizer, c, PW_MUL, node_tensor(norm, ROLE_SCALE), r);
}

/* Leaves (x - mean) * factor + bias: a norm with no scale, whose inverse variance is the factor. */
static void use_factor(Node *norm, Tensor *factor)
{
    int count = 0;
    factor->name = node_tensor(norm, ROLE_SCALE)->name;
    for (int i = 0; i < norm->port_count; i++) {
        Port port = norm->ports[i];
        if (port.role == ROLE_VARIANCE || port.role == ROLE_INV_VARIANCE ||
            port.role == ROLE_EPSILON)
            continue;
        if (port.role == ROLE_SCALE) {
            port.role = ROLE_INV_VARIANCE;
            port.tensor = factor;
        }
        norm->ports[count++] = port;
    }
    norm->port_count = count;
    norm->kind = NODE_BATCHNORM_INFERENCE;
}

void fold_batch_norms(Optimizer *optimizer)
{
    for (int n = 0, count = optimizer->graph->node_count; n < count; n++) {
        Node *norm = optimizer->graph->nodes[n];
        Tensor *factor = has_known_statistics(norm) ? factor_of(optimizer, norm) : NULL;
        if (factor && is_known(factor))
            use_factor(norm, factor);
    }
}
