#include "reference/domain.h"

#include "reference/convert.h"
#include "reference/licence.h"

#include <math.h>

/* clang-format off */
#define POSITIVE {.low = 0.25, .high = 2}
#define NONZERO {.low = 0.25, .high = 2, .either_sign = true}
#define MODERATE {.low = -2, .high = 2}
#define UNIT {.low = -0.9, .high = 0.9}
#define TRUTH {.low = 1, .high = 2, .either_sign = true, .zeros = 0.5}
#define FEW_VALUES {.low = -2, .high = 2, .whole = true}
#define NEAR(value) {.low = 0.75 * (value), .high = 1.25 * (value)}
#define EXACTLY(value) {.low = (value), .high = (value)}

static const Domain operand_domains[PW_COUNT][3] = {
    [PW_LOG] = {POSITIVE}, [PW_SQRT] = {POSITIVE}, [PW_RSQRT] = {POSITIVE},
    [PW_POW] = {POSITIVE, MODERATE}, [PW_RECIPROCAL] = {NONZERO},
    [PW_DIV] = {[1] = NONZERO}, [PW_MOD] = {[1] = NONZERO},
    [PW_EXP] = {MODERATE}, [PW_SINH] = {MODERATE}, [PW_COSH] = {MODERATE},
    [PW_TAN] = {UNIT}, [PW_ASIN] = {UNIT}, [PW_ACOS] = {UNIT}, [PW_ATANH] = {UNIT},
    [PW_ACOSH] = {{.low = 1.25, .high = 4}},
    [PW_LOG2] = {POSITIVE}, [PW_LOG10] = {POSITIVE}, [PW_LOG1P] = {POSITIVE},
    [PW_LGAMMA] = {POSITIVE}, [PW_EXP2] = {MODERATE}, [PW_EXPM1] = {MODERATE}, [PW_ERFINV] = {UNIT},
    [PW_SHIFT_LEFT] = {[1] = {.low = 0, .high = 7}}, [PW_SHIFT_RIGHT] = {[1] = {.low = 0, .high = 7}},
    [PW_CMP_EQ] = {FEW_VALUES, FEW_VALUES}, [PW_CMP_NEQ] = {FEW_VALUES, FEW_VALUES},
    [PW_LOGICAL_AND] = {TRUTH, TRUTH}, [PW_LOGICAL_OR] = {TRUTH, TRUTH},
    [PW_LOGICAL_NOT] = {TRUTH}, [PW_BINARY_SELECT] = {[2] = TRUTH},
};

static const Domain role_domains[ROLE_COUNT] = {
    [ROLE_VARIANCE] = POSITIVE, [ROLE_PREV_RUNNING_VARIANCE] = POSITIVE,
    [ROLE_INV_VARIANCE] = NEAR(1), [ROLE_INV_RMS] = NEAR(1),
    [ROLE_MEAN] = {.low = -0.5, .high = 0.5},
    [ROLE_EPSILON] = NEAR(1e-3), [ROLE_MOMENTUM] = NEAR(0.1),
    [ROLE_ALPHA] = NONZERO, [ROLE_BETA] = NONZERO,
    [ROLE_FREQS] = {.low = -7, .high = 7}, [ROLE_INDEX] = {.low = 0, .high = 0.25},
    [ROLE_SEED] = {.low = 0, .high = 0x1p52, .whole = true},
    [ROLE_OFFSET] = {.low = 0, .high = 0x1p40, .whole = true},
    [ROLE_DROPOUT_MASK] = {.low = 1, .high = 1, .zeros = 0.25},
    [ROLE_BLOCK_MASK] = {.low = 0, .high = 255},
    [ROLE_DESCALE_Q] = NEAR(1), [ROLE_DESCALE_K] = NEAR(1), [ROLE_DESCALE_V] = NEAR(1),
    [ROLE_SCALE_S] = EXACTLY(64), [ROLE_DESCALE_S] = EXACTLY(1.0 / 64), [ROLE_SCALE_O] = NEAR(4),
};
/* clang-format on */

typedef struct {
    Domain *domains;
    const int64_t *symbols;
    const Node *node;
} Survey;

static bool is_restricted(Domain domain)
{
    return domain.low != 0 || domain.high != 0;
}

static bool is_positive(Domain domain)
{
    return domain.low > 0 && !domain.either_sign && domain.zeros == 0;
}

/* Of two wishes for one tensor, the narrower is the likelier to suit both. */
static double width(Domain domain)
{
    return domain.either_sign ? 2 * domain.high : domain.high - domain.low;
}

static void restrict_tensor(const Survey *s, const Tensor *tensor, Domain wish)
{
    if (!tensor)
        return;
    Domain *domain = &s->domains[tensor->number];
    double gain = wish.gain != 0 ? wish.gain : domain->gain;
    if (is_restricted(wish) && (!is_restricted(*domain) || width(wish) < width(*domain)))
        *domain = wish;
    domain->gain = gain;
}

static void restrict_role(const Survey *s, Role role, Domain wish)
{
    restrict_tensor(s, node_tensor(s->node, role), wish);
}

static double dim_of(const Survey *s, Role role, int axis)
{
    const Tensor *tensor = node_tensor(s->node, role);
    return (double)extent_value(tensor->dims[axis < 0 ? tensor->rank + axis : axis], s->symbols);
}

static double count_of(const Survey *s, Role role)
{
    const Tensor *tensor = node_tensor(s->node, role);
    return (double)extent_value(extent_product(tensor->dims, tensor->rank), s->symbols);
}

/* Keeps a sum of `terms` products about as large as the other operand's elements. */
static void restrain_product(const Survey *s, Role weights, Role result, double terms)
{
    const Tensor *tensor = node_tensor(s->node, weights);
    if (!type_must_round(tensor->type))
        restrict_tensor(s, tensor, (Domain){.gain = 1 / sqrt(terms)});
    else if (type_info[node_tensor(s->node, result)->type].bits <= 8)
        restrict_tensor(s, tensor, (Domain){.low = -1, .high = 1});
}

static Domain factors(double count, ReductionMode mode)
{
    double spread = MIN(0.5, 2 / sqrt(count));
    return (Domain){.low = 1 - spread,
                    .high = 1 + spread,
                    .either_sign = true,
                    .zeros = mode == REDUCE_MUL_NO_ZEROS ? 0.1 : 0};
}

static void survey_attention(const Survey *s)
{
    const SdpaAttributes *options = &s->node->sdpa;
    const Tensor *scale = node_tensor(s->node, ROLE_SCALE);
    double root = sqrt(dim_of(s, ROLE_Q, 3)),
           value = options->has_scale_value ? options->scale_value : 0;
    if (scale && scale->kind == TENSOR_CONSTANT)
        value = scale->value.real;
    restrict_tensor(s, scale, (Domain)NEAR(1 / root));
    /* Scores that spread by about 2 give a softmax that is neither flat nor a single peak. */
    if (value != 0)
        restrict_role(s, ROLE_Q, (Domain){.gain = MIN(1.5 / fabs(value * root), 2)});
    restrict_role(s, ROLE_STATS, (Domain)NEAR(log(dim_of(s, ROLE_K, 2)) + 2));

    const Tensor *given = node_tensor(s->node, ROLE_DROPOUT_SCALE);
    double kept = options->dropout_probability > 0 ? 1.0 - options->dropout_probability : 0.5;
    if (given && given->kind == TENSOR_CONSTANT)
        kept = 1 / given->value.real;
    restrict_tensor(s, given, (Domain)EXACTLY(1 / kept));
    restrict_role(s, ROLE_DROPOUT_SCALE_INV, (Domain)EXACTLY(kept));
}

static void survey_contraction(const Survey *s)
{
    const ContractionAttributes *at = &s->node->contraction;
    restrict_role(s, ROLE_A, operand_domains[at->op_a][0]);
    restrict_role(s, ROLE_B, operand_domains[at->op_b][0]);
    restrict_role(s, ROLE_C, operand_domains[at->op_c][0]);
    double a = count_of(s, ROLE_A), d = count_of(s, ROLE_D);
    if (node_tensor(s->node, ROLE_B))
        restrain_product(s, ROLE_B, ROLE_D, MAX(1, sqrt(a * count_of(s, ROLE_B) / d)));
    else if (at->reduce == REDUCE_MUL)
        restrict_role(s, ROLE_A, factors(a / d, REDUCE_MUL));
}

static void survey_gather(const Survey *s)
{
    /* The nodes of a stripped model have no places and no axis, so any axis must do. */
    double size = dim_of(s, ROLE_X, s->node->along.axis);
    for (int d = 0; !s->node->place && d < node_tensor(s->node, ROLE_X)->rank; d++)
        size = MIN(size, dim_of(s, ROLE_X, d));
    restrict_role(s, ROLE_INDICES, (Domain){.low = -0.49, .high = size - 0.51, .whole = true});
}

static void survey_kind(const Survey *s)
{
    const Node *node = s->node;
    switch (node->kind) {
    case NODE_POINTWISE:
        for (int k = 0; k < 3; k++)
            restrict_role(s, ROLE_IN_0 + k, operand_domains[node->pointwise.mode][k]);
        break;
    case NODE_REDUCTION:
        if (node->reduction.mode == REDUCE_MUL || node->reduction.mode == REDUCE_MUL_NO_ZEROS)
            restrict_role(
                s, ROLE_IN,
                factors(count_of(s, ROLE_IN) / count_of(s, ROLE_OUT), node->reduction.mode));
        break;
    case NODE_MATMUL:
        restrain_product(s, ROLE_B, ROLE_C, dim_of(s, ROLE_A, -1));
        break;
    case NODE_CONV:
        restrain_product(s, ROLE_W, ROLE_Y, count_of(s, ROLE_W) / dim_of(s, ROLE_W, 0));
        break;
    case NODE_CONV_DGRAD:
        restrain_product(s, ROLE_W, ROLE_DX, count_of(s, ROLE_W) / dim_of(s, ROLE_DX, 1));
        break;
    case NODE_CONV_WGRAD:
        restrain_product(s, ROLE_DY, ROLE_DW, count_of(s, ROLE_DY) / dim_of(s, ROLE_DY, 1));
        break;
    case NODE_DEQUANTIZE:
        restrict_role(s, ROLE_SCALE, (Domain){.low = 0.1, .high = 2});
        break;
    case NODE_SDPA:
    case NODE_SDPA_BWD:
        survey_attention(s);
        break;
    case NODE_CONTRACTION:
        survey_contraction(s);
        break;
    case NODE_SCAN:
        if (node->along.mode == COMBINE_MUL)
            restrict_role(s, ROLE_X, factors(dim_of(s, ROLE_X, node->along.axis), REDUCE_MUL));
        break;
    case NODE_NMS:
        restrict_role(s, ROLE_IOU_THRESHOLD, (Domain){.low = 0.2, .high = 0.6});
        break;
    case NODE_GATHER:
    case NODE_SCATTER:
    case NODE_INDEX_COPY:
        survey_gather(s);
        break;
    default:
        break;
    }
}

static bool is_index(Domain domain)
{
    return domain.whole && domain.low < 0 && domain.low > -1;
}

/* What is wanted of a node's result is wanted of its operands: in full if it only moves them, and
 * otherwise as a sign, which sums, products and most activations keep. The terms of an index are
 * small, so that they add up to one. */
static void pass_back(const Survey *s, const Tensor *result)
{
    Domain wish = s->domains[result->number];
    bool moves = node_only_moves(s->node);
    if (!moves && is_index(wish))
        wish.high = sqrt(wish.high + 1) / 2;
    else if (!moves)
        wish = is_positive(wish) || (wish.either_sign && wish.zeros == 0) ? (Domain)POSITIVE
                                                                          : (Domain){0};
    for (int p = 0; p < s->node->port_count; p++) {
        const Port *port = &s->node->ports[p];
        bool unrestricted = !is_restricted(s->domains[port->tensor->number]);
        if (!port->is_output && port->role != ROLE_INDICES && port->role != ROLE_IN_2 &&
            (unrestricted || moves))
            restrict_tensor(s, port->tensor, wish);
    }
}

/* Whether an extreme value at this input leaves the node's other results to be seen. It does in
 * a sum of integers, which wraps, but not in a product of many, which comes to 0. */
static bool passes_extremes(const Node *node, const Port *input, const Tensor *result)
{
    if (!node_is_exact(node) || (input->role != ROLE_IN_2 && !port_holds_data(node, input)))
        return false;
    if (node->kind == NODE_POINTWISE || node_only_moves(node))
        return true;
    bool multiplies = node->kind == NODE_REDUCTION && (node->reduction.mode == REDUCE_MUL ||
                                                       node->reduction.mode == REDUCE_MUL_NO_ZEROS);
    return !multiplies && !type_is_float(input->tensor->type) && !type_is_float(result->type) &&
           type_holds(result->type, input->tensor->type);
}

static void find_room_for_extremes(const Graph *graph, Domain *domains)
{
    for (int t = 0; t < graph->tensor_count; t++)
        domains[t].takes_extremes = true;
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const Node *node = graph->nodes[n];
        const Port *end = node->ports + node->port_count;
        for (const Port *in = node->ports; in < end; in++)
            for (const Port *out = node->ports; !in->is_output && out < end; out++)
                if (out->is_output && !(domains[out->tensor->number].takes_extremes &&
                                        passes_extremes(node, in, out->tensor)))
                    domains[in->tensor->number].takes_extremes = false;
    }
}

/* A forward node makes these right for its backward node, whatever its inputs' signs. */
static bool is_statistic(Role role)
{
    return role == ROLE_STATS || role == ROLE_INV_VARIANCE || role == ROLE_INV_RMS;
}

Domain *domains_of(const Graph *graph, const int64_t *symbols)
{
    Survey s = {g_new0(Domain, graph->tensor_count), symbols, NULL};
    for (int n = graph->node_count - 1; n >= 0; n--) {
        s.node = graph->nodes[n];
        for (int p = 0; p < s.node->port_count; p++)
            if (!s.node->ports[p].is_output)
                restrict_tensor(&s, s.node->ports[p].tensor, role_domains[s.node->ports[p].role]);
        survey_kind(&s);
        for (int p = 0; p < s.node->port_count; p++)
            if (s.node->ports[p].is_output && !is_statistic(s.node->ports[p].role))
                pass_back(&s, s.node->ports[p].tensor);
    }
    find_room_for_extremes(graph, s.domains);
    return s.domains;
}
