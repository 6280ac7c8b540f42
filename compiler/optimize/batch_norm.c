/* An inference batch norm after a convolution becomes other weights and a bias. */
#include "optimize/passes.h"
#include "tensors/parallel.h"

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
    /* Filters that other nodes share would have to be stored again. */
    if (w->kind != TENSOR_WEIGHTS || optimizer->readers[w->number].count > 1 || w->tiling ||
        !is_plain_float(w) || !is_plain_float(y) || (found->bias && !type_is_float(next->compute)))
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
    DataType type;
    int64_t size; /* of a filter */
    uint8_t *filters;
    const double *factors;
    double *squares; /* of each scaled filter: their sum, or NaN if it overflows */
} Scaling;

static void scale_filters(void *context, int64_t begin, int64_t end)
{
    const Scaling *scaling = context;
    int64_t size = scaling->size;
    g_autofree double *values = g_new(double, size);
    for (int64_t k = begin; k < end; k++) {
        uint8_t *filter = scaling->filters + type_bytes(scaling->type, k * size);
        double factor = scaling->factors[k], largest = type_info[scaling->type].largest, sum = 0;
        type_decode_all(scaling->type, filter, size, values);
        for (int64_t i = 0; i < size; i++) {
            values[i] *= factor;
            sum += fabs(values[i]) <= largest ? values[i] * values[i] : NAN;
        }
        type_encode_all(scaling->type, values, size, filter);
        scaling->squares[k] = sum;
    }
}

/* Subnormal numbers have fewer digits. A few faint channels do no harm, and trained networks have
 * them, so only the filters' root mean square must be normal. */
static bool is_in_range(const Scaling *scaling, int64_t count)
{
    double sum = 0;
    for (int64_t k = 0; k < count; k++)
        sum += scaling->squares[k];
    double least_normal = ldexp(1, 1 - type_info[scaling->type].bias);
    return sum == 0 || sqrt(sum / (double)(count * scaling->size)) >= least_normal;
}

/* Each filter times its channel's factor; NULL if their type cannot hold that. These are most of a
 * network's bytes, so they do not go through the evaluator. */
static Tensor *scaled_filters(const Composer *composer, const Tensor *w, const Tensor *factor)
{
    enum { OPERATIONS = 20 };
    Graph *graph = composer->check->graph;
    int64_t count = w->dims[0].factor;
    DimOrder order = layout_order(LAYOUT_CHANNELS_LAST, w->rank);
    g_autofree double *factors = g_new(double, count), *squares = g_new(double, count);
    Scaling scaling = {w->type, tensor_elements(w).factor / count, weights_room(graph, w), factors,
                       squares};
    type_decode_all(factor->type, factor->data, count, factors);
    weights_load(w, order, scaling.filters);
    parallel_for(count, OPERATIONS * (double)scaling.size, scale_filters, &scaling);
    if (!is_in_range(&scaling, count))
        return NULL;
    Tensor *scaled = compose_virtual(composer, w->type);
    scaled->name = w->name;
    scaled->rank = w->rank;
    scaled->dims = w->dims;
    scaled->layout = LAYOUT_CHANNELS_LAST;
    check_tensor(composer->check, scaled);
    weights_adopt(graph, scaled, order, scaling.filters);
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
