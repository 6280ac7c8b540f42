#include "reference/rounding.h"

#include "reference/random.h"

#include <float.h>

/* Errors, in roundings of the arithmetic type. */
enum {
    USUAL_ERRORS = 16,
    EXPONENTIAL_ERRORS =
        64,               /* exp2 takes a rounded product, which costs as many as that is large */
    LOGARITHM_ERRORS = 4, /* of a softmax's statistics, whose last step is one addition */
    TERMS_AN_ERROR = 16,  /* a matrix core adds this many products at a time, and truncates */
    MOST_ERRORS = 800     /* float's limit */
};

/* Every narrowed operand moves, by this share of the bound. Rounding's errors have a root mean
 * square of about 0.4 of it. */
static const double usual_share = 0.7;

/* The bound on the relative error of rounding to a type. */
static double unit_roundoff(DataType type)
{
    return ldexp(0.5, -type_info[type].mantissa_bits);
}

static DataType float_arithmetic(const Node *node)
{
    return arithmetic_of(node) == TYPE_F32 ? TYPE_F32 : TYPE_F64;
}

/* The first variants have typical errors, and later ones the worst. */
static double relative_error(const Step *step, double roundings)
{
    int severity = step->variant <= 4 ? 1 : step->variant <= 8 ? 2 : 4;
    return MIN(severity * roundings, MOST_ERRORS) * unit_roundoff(float_arithmetic(step->node));
}

static double direction(int variant, uint64_t stream, uint64_t key)
{
    uint64_t bits = random_bits(random_bits(stream, (variant + 1) / 2), key);
    return (bits ^ (uint64_t)variant) & 1 ? 1 : -1;
}

static double direction_by_value(const Step *step, uint64_t stream, double value)
{
    return direction(step->variant, stream, type_encode(TYPE_F64, value));
}

typedef struct {
    int variant;
    double *values;
    uint64_t stream;
    double relative, absolute;
    bool by_value;  /* equal values go the same way */
    double flushed; /* a smaller result may be 0 */
} Jitter;

static void jitter_range(void *context, int64_t begin, int64_t end)
{
    const Jitter *j = context;
    for (int64_t i = begin; i < end; i++) {
        double value = j->values[i];
        if (value == 0 || !isfinite(value))
            continue;
        double way = direction(j->variant, j->stream,
                               j->by_value ? type_encode(TYPE_F64, value) : (uint64_t)i);
        j->values[i] = way < 0 && fabs(value) < j->flushed
                           ? 0
                           : value + way * (j->relative * value + copysign(j->absolute, value));
    }
}

static void jitter(const Step *step, const Port *port, Array *array, Jitter how)
{
    how.variant = step->variant;
    how.values = array->real;
    how.stream = random_bits(step->node->number, port - step->node->ports);
    parallel_for(array->count, 15, jitter_range, &how);
}

/* How many terms a product's sum has, or a reduction's; 0 for other nodes. */
static int64_t terms_of(const Step *step)
{
    Array *const *role = step->role;
    for (int p = 0; p < step->node->port_count; p++)
        if (!step->ports[p]->count)
            return 0;
    switch (step->node->kind) {
    case NODE_SCAN:
        return role[ROLE_X]->dims[step->node->along.axis];
    case NODE_REDUCTION:
        return role[ROLE_IN]->count / role[ROLE_OUT]->count;
    case NODE_MATMUL:
        return role[ROLE_A]->dims[role[ROLE_A]->rank - 1];
    case NODE_CONV:
        return role[ROLE_W]->count / role[ROLE_Y]->dims[1];
    case NODE_CONV_DGRAD:
        return role[ROLE_W]->count / role[ROLE_DX]->dims[1];
    case NODE_CONV_WGRAD:
        return role[ROLE_DY]->count / role[ROLE_DY]->dims[1];
    case NODE_CONTRACTION: {
        const ContractionAttributes *at = &step->node->contraction;
        Extent all = extent_product(at->label_extents, at->label_count);
        return extent_value(all, step->symbols) / role[ROLE_D]->count;
    }
    default:
        return 0;
    }
}

static double errors_of_sum(const Step *step)
{
    double terms = (double)terms_of(step);
    return step->node->kind == NODE_REDUCTION || step->node->kind == NODE_SCAN
               ? sqrt(terms)
               : terms / TERMS_AN_ERROR;
}

/* Sums of whole numbers, such as counts, are exact in any order while the significand holds them.
 */
static bool is_exact_sum(const Step *step)
{
    const Node *node = step->node;
    double bound = (double)terms_of(step);
    if (bound == 0 || node->kind == NODE_CONTRACTION ||
        (node->kind == NODE_SCAN && node->along.mode != COMBINE_ADD) ||
        (node->kind == NODE_REDUCTION && node->reduction.mode != REDUCE_ADD))
        return false;
    for (int p = 0; p < node->port_count; p++) {
        const Array *operand = step->ports[p];
        for (int64_t i = 0; !node->ports[p].is_output && i < operand->count; i++)
            if (operand->real[i] != rint(operand->real[i]))
                return false;
        bound *= node->ports[p].is_output ? 1 : array_largest(operand);
    }
    return bound * unit_roundoff(float_arithmetic(node)) <= 1;
}

static bool is_attention(const Node *node)
{
    return node->kind == NODE_SDPA || node->kind == NODE_SDPA_BWD;
}

/* Most functions are accurate beside their own result, however sensitive they are to their
 * operands. These have a difference or a power inside them. */
static bool operands_move(const Node *node)
{
    if (node->kind != NODE_POINTWISE)
        return node->kind != NODE_SOFTMAX && node->kind != NODE_QUANTIZE &&
               node->kind != NODE_DEQUANTIZE;
    PointwiseMode mode = node->pointwise.mode;
    return mode == PW_ADD_SQUARE || mode == PW_RELU_FWD || mode == PW_SWISH_BWD ||
           (mode >= PW_GELU_FWD && mode <= PW_GELU_APPROX_TANH_BWD);
}

static DataType coarsest_working_type(const Step *step)
{
    DataType coarsest = TYPE_F64;
    for (const Port *port = step->node->ports; port < step->node->ports + step->node->port_count;
         port++) {
        DataType type = port->is_output ? step->licences[port->tensor->number].working : TYPE_UNSET;
        if (type && unit_roundoff(type) > unit_roundoff(coarsest))
            coarsest = type;
    }
    return coarsest;
}

/* Whether the operand, or what it is multiplied by, goes to the matrix cores in the working type.
 * Forward attention's weights are moved themselves, by round_weight(). */
static bool is_narrowed(const Step *step, const Port *port)
{
    const bool is_backward = step->node->kind == NODE_SDPA_BWD;
    if (!is_attention(step->node) || port->role == ROLE_DO)
        return true;
    return (port->role == ROLE_Q || port->role == ROLE_K ||
            (port->role == ROLE_V && !is_backward)) &&
           port->tensor->type == TYPE_F32;
}

void vary_operands(Step *step, Arena *arena)
{
    const Node *node = step->node;
    step->is_exact = is_exact_sum(step) && coarsest_working_type(step) == float_arithmetic(node);
    if (step->is_exact || node_is_exact(node) || !operands_move(node))
        return;
    double error = relative_error(step, USUAL_ERRORS + errors_of_sum(step));
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        Array **operand = &step->ports[port - node->ports];
        if (port->is_output || !port_holds_data(node, port) || step_is_integer(step))
            continue;
        /* Keys that are the same get the same score, however large that is. */
        Jitter how = {.relative = error,
                      .by_value =
                          is_attention(node) && port->role != ROLE_V && port->role != ROLE_DO};
        if (port->role == ROLE_STATS)
            how.relative = relative_error(step, LOGARITHM_ERRORS);
        else if (is_narrowed(step, port))
            how.relative = MAX(error, usual_share * unit_roundoff(coarsest_working_type(step)));
        *operand = arena_own(arena, array_copy(*operand), (GDestroyNotify)array_free);
        jitter(step, port, step->role[port->role] = *operand, how);
    }
}

void vary_result(const Step *step, const Port *port, Array *result)
{
    DataType working = step->licences[port->tensor->number].working;
    if (!working || step->is_exact || result->whole || step->node->kind == NODE_QUANTIZE ||
        !port_holds_data(step->node, port))
        return;
    bool has_exponential = step->node->kind == NODE_POINTWISE || step->node->kind == NODE_SOFTMAX;
    double roundings = port->role == ROLE_STATS ? LOGARITHM_ERRORS
                       : has_exponential        ? EXPONENTIAL_ERRORS
                                                : USUAL_ERRORS;
    Jitter how = {.relative = relative_error(step, roundings + errors_of_sum(step))};
    if (!operands_move(step->node))
        how.relative = MAX(how.relative, unit_roundoff(working));
    /* Kernels take a subnormal exponential for 0, and a factor may follow. */
    how.flushed = working == TYPE_F64 ? DBL_MIN : 256 * FLT_MIN;
    /* Attention's weights lose their digits where they are far below the largest. The relative
     * error of their sum is an absolute error of its logarithm. */
    if (is_attention(step->node))
        how.absolute =
            relative_error(step, USUAL_ERRORS) * (port->role == ROLE_STATS ? 1 : array_rms(result));
    jitter(step, port, result, how);
}

void vary_storage(const Step *step, const Tensor *tensor, Array *result)
{
    enum { ROUNDED, WIDE, MOVED, CHOICES };
    /* The first variants round as an unfused graph does, and the next as a wholly fused one. */
    int pair = (step->variant - 1) / 2;
    uint64_t choice = pair < CHOICES ? (uint64_t)pair : random_bits(pair, tensor->number) % CHOICES;
    array_convert(result, choice == ROUNDED ? tensor->type : TYPE_F64);
    for (int64_t i = 0; choice == MOVED && i < result->count; i++) {
        double value = result->real[i];
        if (type_round(tensor->type, value) != value)
            result->real[i] *=
                1 + unit_roundoff(tensor->type) * direction_by_value(step, tensor->number, value);
    }
}

double round_in_node(const Step *step, double value)
{
    DataType type = float_arithmetic(step->node);
    /* A value that a float holds needed no rounding, so zeros and ties stay as they are. */
    if (!step->variant || type_round(TYPE_F32, value) == value)
        return value;
    double way = direction_by_value(step, step->node->number, value);
    return type_round(type, value * (1 + way * relative_error(step, USUAL_ERRORS)));
}

double round_weight(const Step *step, double weight)
{
    if (!step->variant)
        return weight;
    double error = usual_share * unit_roundoff(coarsest_working_type(step));
    return weight * (1 + error * direction_by_value(step, step->node->number, weight));
}

double round_sum_in_node(const Step *step, double sum, double magnitude)
{
    if (!step->variant || !isfinite(magnitude))
        return sum;
    double error = USUAL_ERRORS * unit_roundoff(float_arithmetic(step->node)) * magnitude;
    return sum + error * direction_by_value(step, step->node->number, sum);
}
