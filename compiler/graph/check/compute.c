/* The type that a node computes in, and the constants and options that take that type. */
#include "graph/check/rules.h"
#include "graph/number.h"

#include <math.h>

/* How a function's result grows with its operands, if those are integers. */
typedef enum {
    NOT_INTEGRAL, /* the result may have a fraction */
    PICKS,        /* it is no larger than an operand */
    ADDS,
    MULTIPLIES,
    ADDS_PRODUCTS,
    UNBOUNDED /* a power, or a product of any number of terms */
} Growth;

/* clang-format off */
static const Growth pointwise_growth[PW_COUNT] = {
    [PW_IDENTITY] = PICKS, [PW_CEIL] = PICKS, [PW_FLOOR] = PICKS, [PW_MAX] = PICKS,
    [PW_MIN] = PICKS, [PW_MOD] = PICKS, [PW_CMP_EQ] = PICKS, [PW_CMP_NEQ] = PICKS,
    [PW_CMP_GT] = PICKS, [PW_CMP_GE] = PICKS, [PW_CMP_LT] = PICKS, [PW_CMP_LE] = PICKS,
    [PW_LOGICAL_AND] = PICKS, [PW_LOGICAL_OR] = PICKS, [PW_LOGICAL_NOT] = PICKS,
    [PW_BINARY_SELECT] = PICKS, [PW_GEN_INDEX] = PICKS, [PW_RELU_FWD] = PICKS,
    [PW_RELU_BWD] = PICKS, [PW_ABS] = ADDS, [PW_NEG] = ADDS, [PW_ADD] = ADDS, [PW_SUB] = ADDS,
    [PW_MUL] = MULTIPLIES, [PW_ADD_SQUARE] = ADDS_PRODUCTS, [PW_POW] = UNBOUNDED,
    [PW_ROUND] = PICKS};

static const Growth reduction_growth[] = {
    [REDUCE_MIN] = PICKS, [REDUCE_MAX] = PICKS, [REDUCE_ADD] = ADDS, [REDUCE_AMAX] = ADDS,
    [REDUCE_NORM1] = ADDS, [REDUCE_MUL] = UNBOUNDED, [REDUCE_MUL_NO_ZEROS] = UNBOUNDED};
/* clang-format on */

/* What a node reads and writes, less conditions, masks, indices and lengths. */
typedef struct {
    bool has_reals;   /* a float tensor, or a constant that is no integer */
    bool has_doubles; /* among those, or among the constants that have a type */
    bool has_untyped; /* a constant that takes the compute type */
    bool has_int64;
    bool passes_int32;            /* a constant or an index that int32 cannot hold */
    double largest, sum, product; /* of the integers' magnitudes, constants included */
    double largest_data;          /* the same without constants */
    DataType result;
} Operands;

static bool clip_is_integral(double clip)
{
    return clip == nearbyint(clip);
}

static Growth contraction_growth(const Node *node)
{
    const ContractionAttributes *at = &node->contraction;
    const PointwiseMode operators[] = {at->op_a, at->op_b, at->op_c};
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++)
        if (!pointwise_growth[operators[i]])
            return NOT_INTEGRAL;
    return at->reduce == REDUCE_MUL ? UNBOUNDED : ADDS_PRODUCTS;
}

static Growth growth_of(const Node *node)
{
    const PointwiseAttributes *at = &node->pointwise;
    switch (node->kind) {
    case NODE_POINTWISE:
        if (at->slope != 0 || !clip_is_integral(at->lower_clip) ||
            !clip_is_integral(at->upper_clip))
            return NOT_INTEGRAL;
        return pointwise_growth[at->mode];
    case NODE_REDUCTION:
        return reduction_growth[node->reduction.mode];
    case NODE_MATMUL:
    case NODE_CONV:
    case NODE_CONV_DGRAD:
    case NODE_CONV_WGRAD:
        return ADDS_PRODUCTS;
    case NODE_CONTRACTION:
        return contraction_growth(node);
    case NODE_RESAMPLE:
    case NODE_RESAMPLE_BWD:
        if (node->resample.mode != RESAMPLE_MAXPOOL && node->resample.mode != RESAMPLE_NEAREST)
            return NOT_INTEGRAL;
        return node->kind == NODE_RESAMPLE ? PICKS : ADDS;
    case NODE_SCATTER:
    case NODE_INDEX_COPY:
    case NODE_SCAN:
        return node->along.mode == COMBINE_ADD   ? ADDS
               : node->along.mode == COMBINE_MUL ? UNBOUNDED
                                                 : PICKS;
    default:
        return node_info[node->kind].needs_float ? NOT_INTEGRAL : PICKS;
    }
}

static double count_of(const Node *node, Role role)
{
    return (double)tensor_elements(node_tensor(node, role)).max;
}

static double count_without(const Node *node, Role role, int axis)
{
    return count_of(node, role) / (double)node_tensor(node, role)->dims[axis].max;
}

/* At most this many terms go into one element of the result. */
static double terms_of(const Node *node)
{
    double points = 1;
    switch (node->kind) {
    case NODE_REDUCTION:
        return count_of(node, ROLE_IN) / count_of(node, ROLE_OUT);
    case NODE_MATMUL:
        return (double)node_tensor(node, ROLE_A)->dims[node_tensor(node, ROLE_A)->rank - 1].max;
    case NODE_CONV:
        return count_without(node, ROLE_W, 0);
    case NODE_CONV_DGRAD:
        return count_without(node, ROLE_W, 1);
    case NODE_CONV_WGRAD:
    case NODE_RESAMPLE_BWD:
        return count_without(node, ROLE_DY, 1);
    case NODE_CONTRACTION:
        for (int i = 0; i < node->contraction.label_count; i++)
            points *= (double)node->contraction.label_extents[i].max;
        return points / count_of(node, ROLE_D) + (node_port(node, ROLE_C) != NULL);
    case NODE_SCATTER:
    case NODE_INDEX_COPY:
        return count_of(node, ROLE_INDICES);
    case NODE_SCAN:
        return (double)node_tensor(node, ROLE_X)->dims[node->along.axis].max;
    default:
        return 1;
    }
}

static double type_magnitude(DataType type)
{
    return MAX(type_info[type].largest, -type_info[type].lowest);
}

/* No exact result, and no step on the way to it, is larger. */
static double result_magnitude(const Node *node, Growth growth, const Operands *in)
{
    if (growth == PICKS)
        return in->largest;
    if (growth == UNBOUNDED)
        return INFINITY;
    if (node->kind == NODE_POINTWISE && growth == ADDS_PRODUCTS)
        return in->largest * (in->largest + 1);
    return terms_of(node) * (growth == ADDS ? in->sum : in->product);
}

static bool is_operand(const Node *node, const Port *port)
{
    DataType type = port_info(node->kind, port->role)->type;
    if ((type && !type_is_float(type)) || port->role == ROLE_DROPOUT_MASK ||
        (port->role == ROLE_ATTN_MASK && !type_is_float(port->tensor->type)))
        return false;
    return node->kind != NODE_POINTWISE || port->is_output ||
           (port->role != ROLE_IN_2 && node->pointwise.mode != PW_GEN_INDEX);
}

static void add_integer(Operands *in, double magnitude)
{
    in->largest = MAX(in->largest, magnitude);
    in->sum += magnitude;
    in->product *= MAX(magnitude, 1);
}

static void add_operand(Operands *in, const Tensor *tensor)
{
    if (tensor->kind == TENSOR_CONSTANT && number_is_integer(tensor->value)) {
        add_integer(in, fabs(tensor->value.real));
        in->passes_int32 |= tensor->value.integer != (int32_t)tensor->value.integer;
        if (!type_is_float(tensor->type))
            in->largest_data = MAX(in->largest_data, fabs(tensor->value.real));
    } else if (type_is_float(tensor->type)) {
        in->has_reals = true;
    } else {
        double magnitude = tensor->magnitude ? tensor->magnitude : type_magnitude(tensor->type);
        add_integer(in, magnitude);
        in->largest_data = MAX(in->largest_data, magnitude);
    }
    in->has_int64 |= type_arithmetic(tensor->type) == TYPE_I64;
}

/* What a pointwise node's options put into its result. */
static void add_implicit_operands(Operands *in, const Node *node)
{
    const PointwiseAttributes *at = &node->pointwise;
    double magnitude = 0;
    if (at->mode == PW_GEN_INDEX)
        magnitude = (double)node_tensor(node, ROLE_OUT_0)->dims[at->axis].max;
    else if (at->mode == PW_RELU_FWD)
        magnitude = MAX(MAX(at->lower_clip, -at->upper_clip), 0);
    in->largest = MAX(in->largest, magnitude);
    in->passes_int32 |= magnitude > INT32_MAX;
}

/* hipDNN often passes scalars as doubles. One does not widen a stated type if that holds its value,
 * or if it is a parameter such as epsilon, which is rounded like an option. */
static bool takes_stated_type(const Node *node, const Port *port, DataType stated)
{
    const Tensor *tensor = port->tensor;
    if (!stated)
        return false;
    DataType type = type_arithmetic(stated);
    return port_info(node->kind, port->role)->flags & PORT_SCALAR ||
           (tensor->kind == TENSOR_CONSTANT && !tensor->is_untyped &&
            number_rounded(tensor->value, type).real == tensor->value.real);
}

static Operands operands_of(const Node *node, DataType stated)
{
    Operands in = {.product = 1};
    for (int i = 0; i < node->port_count; i++) {
        const Port *port = &node->ports[i];
        const Tensor *tensor = port->tensor;
        if (!is_operand(node, port))
            continue;
        if (port->is_output) {
            in.result = !in.result || tensor->type == TYPE_F64 ? tensor->type : in.result;
            continue;
        }
        add_operand(&in, tensor);
        if (tensor->type == TYPE_F64 && !takes_stated_type(node, port, stated))
            *(tensor->is_untyped ? &in.has_untyped : &in.has_doubles) = true;
    }
    if (node->kind == NODE_POINTWISE)
        add_implicit_operands(&in, node);
    return in;
}

static bool holds_integers(DataType real, double magnitude)
{
    return magnitude <= ldexp(2, type_info[real].mantissa_bits);
}

/* For integer operands and a function that keeps them integers. */
static DataType exact_type(const Node *node, Growth growth, const Operands *in, DataType stated)
{
    DataType real = stated ? stated : in->result == TYPE_F64 ? TYPE_F64 : TYPE_F32;
    double magnitude = result_magnitude(node, growth, in);
    /* A result of float or less is rounded in any case, so only the operands need be exact. */
    bool is_rounded = type_is_float(in->result) && in->result != TYPE_F64;
    if ((stated || type_is_float(in->result)) &&
        holds_integers(type_arithmetic(real), is_rounded ? in->largest_data : magnitude))
        return real;
    /* A product that would wrap is exact in double for as long as a narrower result can hold it. */
    if ((growth == MULTIPLIES || growth == UNBOUNDED) && magnitude >= 0x1p63 &&
        !type_is_integer64(in->result))
        return TYPE_F64;
    bool may_overflow = growth != PICKS && magnitude > INT32_MAX;
    return in->has_int64 || in->passes_int32 || may_overflow ? TYPE_I64 : TYPE_I32;
}

/* The rule of docs/graph-format.md. `stated` is the node's or the graph's type, or TYPE_UNSET. */
static DataType compute_type(const Node *node, Growth growth, const Operands *in, DataType stated)
{
    if (node->kind == NODE_POINTWISE && node->pointwise.mode == PW_BITCAST)
        return type_arithmetic(node_tensor(node, ROLE_IN_0)->type);
    if (node->kind == NODE_POINTWISE && is_bit_operation(node->pointwise.mode))
        return in->has_int64 || in->passes_int32 ? TYPE_I64 : type_arithmetic(in->result);
    if (stated && !type_is_float(stated)) {
        if (in->has_doubles)
            return TYPE_F64;
        return in->has_int64 ? TYPE_I64 : stated;
    }
    if (growth && !in->has_reals)
        return exact_type(node, growth, in, stated);
    /* Float would lose digits that the result has room for. */
    bool wide_result =
        (in->result == TYPE_F64 && (!stated || in->has_untyped)) ||
        (!type_is_float(in->result) && type_info[in->result].bits >= 32 && in->largest_data > 0);
    if (in->has_doubles || wide_result || !holds_integers(TYPE_F32, in->largest_data))
        return TYPE_F64;
    return stated ? stated : TYPE_F32;
}

/* Format 1 widened nothing, and kept integers only under a boolean compute type. */
static DataType format_1_type(const Check *check, const Node *node, DataType stated)
{
    if (stated && type_info[stated].kind != CLASS_BOOLEAN)
        return stated;
    DataType compute = stated ? TYPE_I32 : TYPE_F32;
    for (int i = 0; i < node->port_count; i++) {
        const Tensor *tensor = node->ports[i].tensor;
        DataType type = tensor->type;
        if (!type && tensor->kind != TENSOR_CONSTANT)
            type = check->io;
        if (type == TYPE_F64)
            return TYPE_F64;
        if (node->ports[i].is_output)
            continue;
        if (!type || type_is_float(type))
            compute = TYPE_F32;
        else if (type == TYPE_I64 && compute == TYPE_I32)
            compute = TYPE_I64;
    }
    return compute;
}

/* The reader of a small integer, such as an index or a mask, need not be widened for it. */
static double known_magnitude(const Node *node, Growth growth, const Operands *in, DataType type)
{
    if (node->kind == NODE_POINTWISE && node->pointwise.mode >= PW_CMP_EQ &&
        node->pointwise.mode <= PW_LOGICAL_NOT)
        return 1;
    /* A maximum or a minimum of nothing is the end of the type's range. */
    const bool may_be_of_nothing =
        (node->kind == NODE_REDUCTION && !tensor_elements(node_tensor(node, ROLE_IN)).min) ||
        (node->kind == NODE_SCAN && node->along.exclusive);
    if (!growth || in->has_reals || node->kind == NODE_CUSTOM || node->kind == NODE_RESAMPLE ||
        (may_be_of_nothing && growth != ADDS))
        return 0;
    return MIN(result_magnitude(node, growth, in), type_magnitude(type));
}

static bool settle_constant(Check *check, const Port *port, const Operands *in)
{
    Node *node = check->node;
    Tensor *tensor = port->tensor;
    tensor->is_untyped = false;
    tensor->type = node->compute;
    /* Under a 16-bit compute type a constant is rounded as the data was, so that the two can be
     * equal. A parameter, or a constant beside integers, has no such need. */
    if (port_info(node->kind, port->role)->flags & PORT_SCALAR ||
        (type_is_float(node->compute) && in->largest_data > 0))
        tensor->type = type_arithmetic(node->compute);
    if (!is_operand(node, port) && !number_fits(tensor->value, tensor->type))
        tensor->type = TYPE_F64;
    return check_constant(check, tensor);
}

static bool round_option(Check *check, OptionKey key, double *value)
{
    DataType type = type_arithmetic(check->node->compute);
    if (key == OPT_LOWER_CLIP || key == OPT_UPPER_CLIP) {
        /* A clip that no value passes is none. */
        if (key == OPT_UPPER_CLIP
                ? *value > type_info[type].largest || (type == TYPE_I64 && *value == 0x1p63)
                : *value < type_info[type].lowest)
            *value = copysign(INFINITY, *value);
        if (type == TYPE_I64 && fabs(*value) >= 0x1p53 && fabs(*value) < 0x1p63 &&
            !check->from_format_1)
            return option_error(check, key,
                                "a clip is kept as a double, so it must be below 2^53; use max_op "
                                "or min_op with a constant");
        if (isinf(*value))
            return true;
    } else if (!type_is_float(type)) {
        return true; /* the function is evaluated in double */
    }
    if (!check->from_format_1 && !number_fits(number_of(*value), type))
        return option_error(check, key, "found %g, which the node's arithmetic, %s, cannot hold",
                            *value, type_info[type].json);
    if (type == TYPE_F32)
        *value = (float)*value;
    return true;
}

static bool round_options(Check *check)
{
    Node *node = check->node;
    PointwiseAttributes *at = &node->pointwise;
    switch (node->kind) {
    case NODE_POINTWISE:
        return round_option(check, OPT_LOWER_CLIP, &at->lower_clip) &&
               round_option(check, OPT_UPPER_CLIP, &at->upper_clip) &&
               round_option(check, OPT_SLOPE, &at->slope) &&
               round_option(check, OPT_ELU_ALPHA, &at->elu_alpha) &&
               round_option(check, OPT_SOFTPLUS_BETA, &at->softplus_beta) &&
               round_option(check, OPT_SWISH_BETA, &at->swish_beta);
    case NODE_SDPA:
    case NODE_SDPA_BWD:
        return round_option(check, OPT_ATTN_SCALE, &node->sdpa.scale_value) &&
               round_option(check, OPT_DROPOUT, &node->sdpa.dropout_probability);
    case NODE_ROPE:
        return round_option(check, OPT_OUTPUT_SCALE, &node->rope.output_scale);
    default:
        return true;
    }
}

static bool check_compute(Check *check, DataType type)
{
    const Node *node = check->node;
    return !node_info[node->kind].needs_float || type_is_float(type) ||
           diag_error(check->diag, node->place,
                      "the compute type is %s; a %s node needs a floating-point one",
                      type_info[type].json, node_info[node->kind].short_type);
}

bool state_compute(Check *check)
{
    Node *node = check->node;
    if (!node->compute)
        node->compute = check->compute;
    if (check->from_format_1)
        node->compute = format_1_type(check, node, node->compute);
    else if (type_info[node->compute].kind == CLASS_BOOLEAN)
        node->compute = TYPE_UNSET; /* it describes only the result */
    else if (type_arithmetic(node->compute) == TYPE_I64)
        node->compute = TYPE_I64;
    return !node->compute || check_compute(check, node->compute);
}

static bool check_operand_types(Check *check, const Operands *in)
{
    const Node *node = check->node;
    const PointwiseMode mode = node->kind == NODE_POINTWISE ? node->pointwise.mode : PW_IDENTITY;
    if (is_bit_operation(mode) && (in->has_reals || type_is_float(in->result)))
        return diag_error(check->diag, node->place,
                          "%s needs integer or boolean operands and result", node_type_name(node));
    /* One step of a float is less than any of a narrower type. */
    if (mode == PW_NEXTAFTER && in->result != node->compute)
        return diag_error(check->diag, node->place, "nextafter needs float or double throughout");
    if (mode != PW_BITCAST)
        return true;
    const Tensor *from = node_tensor(node, ROLE_IN_0);
    const int bits = type_info[from->type].bits;
    return (bits == type_info[in->result].bits && bits >= 8 && in->result != TYPE_BOOL &&
            !from->is_untyped) ||
           role_error(check, ROLE_OUT_0,
                      "it is %s; need a type of 8 bits or more, as wide as %s and not boolean",
                      type_info[in->result].json, type_info[from->type].json);
}

bool settle_compute(Check *check)
{
    Node *node = check->node;
    if (check->from_format_1)
        return round_options(check);
    DataType stated = node->compute;
    Operands in = operands_of(node, stated);
    Growth growth = growth_of(node);
    node->compute = compute_type(node, growth, &in, stated);
    if (!check_operand_types(check, &in))
        return false;
    bool only_moves = growth == PICKS &&
                      (node->kind != NODE_POINTWISE || node->pointwise.mode == PW_BINARY_SELECT);
    if (node->compute == TYPE_F64 && stated != TYPE_F64 && type_is_integer64(in.result) &&
        !only_moves && !holds_integers(TYPE_F64, in.largest_data))
        return diag_error(check->diag, node->place,
                          "this %s node would take int64 through a real type, which cannot hold "
                          "it; set its \"compute_data_type\" to int64 for integer arithmetic, in "
                          "which a quotient is truncated, or to double",
                          node_type_name(node));
    bool good = round_options(check);
    for (int i = 0; i < node->port_count; i++) {
        const Port *port = &node->ports[i];
        if (port->tensor->is_untyped)
            good = settle_constant(check, port, &in) && good;
        if (port->is_output && is_operand(node, port))
            port->tensor->magnitude = known_magnitude(node, growth, &in, port->tensor->type);
    }
    return good;
}
