/* An inference batch norm after a convolution becomes other weights and a bias. */
#include "optimize/passes.h"
#include "tensors/parallel.h"

#include <math.h>
#include <stdatomic.h>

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

typedef struct {
    HostTensor filters, factors;
    atomic_bool overflows;
} Scaling;

static void scale_filters(void *context, int64_t begin, int64_t end)
{
    Scaling *scaling = context;
    HostTensor *filters = &scaling->filters;
    int64_t size = host_count(filters) / filters->dims[0];
    for (int64_t k = begin; k < end; k++) {
        double factor = host_get(&scaling->factors, k), largest = type_info[filters->type].largest;
        for (int64_t i = k * size; i < (k + 1) * size; i++) {
            double value = host_get(filters, i) * factor;
            if (!(fabs(value) <= largest))
                scaling->overflows = true;
            host_set(filters, i, value);
        }
    }
}

/* Each filter times its channel's factor; NULL if their type cannot hold that. These are most of a
 * network's bytes, so they do not go through the evaluator. */
static Tensor *scaled_filters(const Composer *composer, const Tensor *w, const Tensor *factor)
{
    enum { OPERATIONS = 20 };
    Scaling scaling = {weights_load(w), weights_load(factor), false};
    g_autofree void *filters = scaling.filters.data, *factors = scaling.factors.data;
    int64_t count = w->dims[0].factor;
    parallel_for(count, OPERATIONS * (double)host_count(&scaling.filters) / (double)count,
                 scale_filters, &scaling);
    if (scaling.overflows)
        return NULL;
    Tensor *scaled = compose_virtual(composer, w->type);
    scaled->name = w->name;
    scaled->rank = w->rank;
    scaled->dims = w->dims;
    scaled->layout = LAYOUT_CHANNELS_LAST;
    check_tensor(composer->check, scaled);
    weights_store(composer->check->graph, scaled, &scaling.filters);
    return scaled;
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
    Tensor *factor = factor_of(optimizer, c, found->norm);
    Tensor *scaled = is_known(factor) ? scaled_filters(c, filter->tensor, factor) : NULL;
    if (!scaled)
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
