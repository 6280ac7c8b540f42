/* An inference batch norm after a convolution becomes other weights and a bias. */
#include "optimize/passes.h"

#include <math.h>

typedef struct {
    const Node *conv, *norm;
    Tensor *bias; /* added between the two, or NULL */
} Match;

/* Values that must be rounded on the way would no longer be. */
static bool is_plain_float(const Tensor *tensor)
{
    return !type_must_round(tensor->type);
}

static bool match(const Optimizer *optimizer, const Node *conv, Match *found)
{
    if (conv->kind != NODE_CONV || !type_is_float(conv->compute))
        return false;
    const Tensor *w = node_tensor(conv, ROLE_W), *y = node_tensor(conv, ROLE_Y);
    const Node *next = only_reader(optimizer, y);
    *found = (Match){.conv = conv, .bias = bias_added(next, y, 1)};
    if (w->kind != TENSOR_WEIGHTS || !is_plain_float(w) || !is_plain_float(y) ||
        (found->bias && !type_is_float(next->compute)))
        return false;
    if (found->bias) {
        y = node_tensor(next, ROLE_OUT_0);
        next = only_reader(optimizer, y);
    }
    if (!next || !is_plain_float(y) || node_tensor(next, ROLE_X) != y ||
        (next->kind != NODE_BATCHNORM_INFERENCE && next->kind != NODE_BATCHNORM_INFERENCE_VARIANCE))
        return false;
    for (const Port *port = next->ports; port < next->ports + next->port_count; port++)
        if (!port->is_output && port->role != ROLE_X && !is_known(port->tensor))
            return false;
    found->norm = next;
    return true;
}

static bool is_finite(const Tensor *weights)
{
    HostTensor host = weights_load(weights);
    g_autofree void *data = host.data;
    for (int64_t i = 0, count = host_count(&host); i < count; i++)
        if (!isfinite(host_get(&host, i)))
            return false;
    return true;
}

static Tensor *known(Optimizer *optimizer, const Composer *composer, PointwiseMode mode, Tensor *a,
                     Tensor *b)
{
    return fold(optimizer, compose_pointwise(composer, mode, a, b, NULL));
}

/* scale/sqrt(variance + epsilon), for each channel. */
static Tensor *factor_of(Optimizer *optimizer, const Composer *c, const Node *norm)
{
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

static void rewrite(Optimizer *optimizer, const Match *found)
{
    Composer exact = composer_for(optimizer, found->norm), *c = &exact;
    exact.compute = TYPE_F64;
    Port *filter = node_port(found->conv, ROLE_W);
    Tensor *w = filter->tensor, *factor = factor_of(optimizer, c, found->norm);

    Extent per_filter[2 + MAX_SPATIAL];
    for (int i = 0; i < w->rank; i++)
        per_filter[i] = i ? extent_of(1) : w->dims[0];
    Tensor *column = fold(optimizer, compose_reshape(c, factor, per_filter, w->rank, NULL));
    Tensor *scaled = compose_virtual(c, w->type);
    scaled->name = w->name;
    scaled->layout = LAYOUT_CHANNELS_LAST;
    fold(optimizer, compose_pointwise(c, PW_MUL, w, column, scaled));
    if (!is_known(scaled) || !is_finite(scaled))
        return;

    Tensor *mean = node_tensor(found->norm, ROLE_MEAN), *beta = node_tensor(found->norm, ROLE_BIAS);
    if (found->bias)
        mean = known(optimizer, c, PW_SUB, mean, found->bias);
    Tensor *shift = known(optimizer, c, PW_MUL, mean, factor);
    Tensor *bias = compose_virtual(c, type_arithmetic(found->norm->compute));
    bias->name = beta->name;
    fold(optimizer, compose_pointwise(c, PW_SUB, beta, shift, bias));

    Composer own = composer_for(optimizer, found->norm);
    Tensor *y = node_tensor(found->norm, ROLE_Y);
    filter->tensor = scaled;
    y->producer = NULL;
    compose_pointwise(&own, PW_ADD, node_tensor(found->conv, ROLE_Y), bias, y);
}

void fold_batch_norms(Optimizer *optimizer)
{
    for (int n = 0, count = optimizer->graph->node_count; n < count; n++) {
        Match found;
        if (match(optimizer, optimizer->graph->nodes[n], &found))
            rewrite(optimizer, &found);
    }
}
