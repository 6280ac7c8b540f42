#include "reference/licence.h"

#include "reference/convert.h"

/* clang-format off */
static const bool exact_modes[PW_COUNT] = {
    [PW_ABS] = true, [PW_NEG] = true, [PW_CEIL] = true, [PW_FLOOR] = true, [PW_SQRT] = true,
    [PW_RECIPROCAL] = true, [PW_ADD] = true, [PW_SUB] = true, [PW_MUL] = true, [PW_DIV] = true,
    [PW_MOD] = true, [PW_MAX] = true, [PW_MIN] = true, [PW_CMP_EQ] = true, [PW_CMP_NEQ] = true,
    [PW_CMP_GT] = true, [PW_CMP_GE] = true, [PW_CMP_LT] = true, [PW_CMP_LE] = true,
    [PW_LOGICAL_AND] = true, [PW_LOGICAL_OR] = true, [PW_LOGICAL_NOT] = true, [PW_ROUND] = true,
    [PW_COPYSIGN] = true, [PW_NEXTAFTER] = true, [PW_BITCAST] = true,
};
/* clang-format on */

static bool pointwise_is_exact(const Node *node)
{
    const PointwiseAttributes *at = &node->pointwise;
    bool on_integers = !type_is_float(arithmetic_of(node));
    if (at->mode == PW_RELU_FWD || at->mode == PW_RELU_BWD)
        return at->slope == 0;
    return exact_modes[at->mode] ||
           (on_integers &&
            (is_bit_operation(at->mode) || at->mode == PW_POW || at->mode == PW_ADD_SQUARE));
}

bool node_is_exact(const Node *node)
{
    if (node_only_moves(node) || node->kind == NODE_SORT || node->kind == NODE_NMS)
        return true;
    if ((node->kind == NODE_SCATTER || node->kind == NODE_INDEX_COPY || node->kind == NODE_SCAN) &&
        (node->along.mode == COMBINE_MIN || node->along.mode == COMBINE_MAX))
        return true;
    if (node->kind == NODE_POINTWISE)
        return pointwise_is_exact(node);
    if (node->kind == NODE_REDUCTION &&
        (node->reduction.mode == REDUCE_MIN || node->reduction.mode == REDUCE_MAX ||
         node->reduction.mode == REDUCE_AMAX))
        return true;
    return node->kind != NODE_CUSTOM && !type_is_float(arithmetic_of(node));
}

/* Of two float types; TYPE_UNSET is finer than any. */
static DataType coarser(DataType a, DataType b)
{
    return !a || (b && type_info[b].mantissa_bits < type_info[a].mantissa_bits) ? b : a;
}

/* What matrix cores take weights in, beside values of this type; TYPE_UNSET for a wide one. */
static DataType matrix_type(DataType type)
{
    if (!type_is_float(type) || type_info[type].bits > 16)
        return TYPE_UNSET;
    return type == TYPE_F16 ? TYPE_F16 : TYPE_BF16;
}

static bool is_made_by(const Tensor *tensor, PointwiseMode mode)
{
    const Node *node = tensor->producer;
    return tensor->is_virtual && node->kind == NODE_POINTWISE && node->pointwise.mode == mode;
}

static const Tensor *operand_of(const Tensor *result, Role role)
{
    return node_tensor(result->producer, role);
}

/* Whether a matmul's left operand is a softmax that nobody sees, as a node or spelt out. */
static bool is_attention_weights(const Tensor *tensor)
{
    while (is_made_by(tensor, PW_IDENTITY))
        tensor = operand_of(tensor, ROLE_IN_0);
    if (is_made_by(tensor, PW_DIV) || is_made_by(tensor, PW_MUL))
        return is_made_by(operand_of(tensor, ROLE_IN_0), PW_EXP) ||
               is_made_by(operand_of(tensor, ROLE_IN_1), PW_EXP);
    return tensor->is_virtual && tensor->producer->kind == NODE_SOFTMAX;
}

/* An attention kernel rounds the weights before it divides by their sum, so it never holds the
 * tensors between the scores and the weights. Returns the coarsest of their types. */
static DataType free_softmax(Licence *licences, const Tensor *tensor, int depth)
{
    enum { LONGEST_SOFTMAX = 16 };
    if (!tensor->is_virtual || type_must_round(tensor->type) || depth == LONGEST_SOFTMAX)
        return TYPE_UNSET;
    const Node *node = tensor->producer;
    bool is_first = node->kind == NODE_SOFTMAX || is_made_by(tensor, PW_SUB);
    if (!is_first && node->kind != NODE_POINTWISE && node->kind != NODE_REDUCTION)
        return TYPE_UNSET;
    DataType coarsest = tensor->type;
    licences[tensor->number].may_stay_wide = true;
    for (int p = 0; !is_first && p < node->port_count; p++)
        if (!node->ports[p].is_output)
            coarsest = coarser(coarsest, free_softmax(licences, node->ports[p].tensor, depth + 1));
    return coarsest;
}

typedef struct {
    Licence *licences;
    bool keeps_wide, uses_tf32;
    DataType narrowed; /* what --allow-narrowing rounds to, or TYPE_UNSET */
} Survey;

static bool is_product(const Node *node)
{
    return node->kind == NODE_MATMUL || node->kind == NODE_CONV || node->kind == NODE_CONV_DGRAD ||
           node->kind == NODE_CONV_WGRAD || node->kind == NODE_CONTRACTION;
}

static bool multiplies_computed_floats(const Node *node)
{
    if (!is_product(node) && node->kind != NODE_SDPA && node->kind != NODE_SDPA_BWD)
        return false;
    if (node->kind == NODE_CONTRACTION &&
        (node->contraction.op_a != PW_IDENTITY || node->contraction.op_b != PW_IDENTITY))
        return true;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (!port->is_output && port->tensor->type == TYPE_F32 && port->tensor->producer)
            return true;
    return false;
}

static DataType working_type(const Survey *s, const Node *node, Role output)
{
    DataType type = type_is_float(arithmetic_of(node)) ? arithmetic_of(node) : TYPE_F64;
    /* Format 1 kernels may join a multiply and an add, and may work in a 16-bit compute type. */
    if (s->keeps_wide && !node_only_moves(node) && !type_must_round(node->compute))
        type = coarser(type, node->compute);
    else if (node_is_exact(node))
        return TYPE_UNSET;
    if (multiplies_computed_floats(node))
        type = coarser(type, s->narrowed);
    if (s->uses_tf32 && is_product(node) && type == TYPE_F32)
        type = TYPE_F16; /* which has as many significant bits */
    bool statistic = output == ROLE_STATS || output == ROLE_MAX || output == ROLE_SUM_EXP ||
                     output == ROLE_AMAX_S || output == ROLE_RNG_DUMP;
    if ((node->kind == NODE_SDPA || node->kind == NODE_SDPA_BWD) && !statistic)
        type = coarser(type, matrix_type(node_tensor(node, ROLE_Q)->type));
    if (node->kind == NODE_MATMUL && is_attention_weights(node_tensor(node, ROLE_A))) {
        type = coarser(type, free_softmax(s->licences, node_tensor(node, ROLE_A), 0));
        type = coarser(type, matrix_type(node_tensor(node, ROLE_B)->type));
    }
    return type;
}

/* What a tensor's readers inherit. An error that is small beside the steps of the tensor's type
 * ends there: all that is left of it is a rounding that falls the other way. */
static Licence passed_on(const Survey *s, const Tensor *tensor)
{
    Licence licence = s->licences[tensor->number];
    if (tensor_is_output(tensor) && !s->keeps_wide)
        return (Licence){0};
    if (type_must_round(tensor->type) ||
        (licence.judged_as && coarser(licence.judged_as, tensor->type) != licence.judged_as))
        licence.judged_as = TYPE_UNSET;
    return licence;
}

static void survey_result(const Survey *s, const Node *node, const Port *result)
{
    DataType type = result->tensor->type, working = working_type(s, node, result->role);
    Licence own = {working, working, s->keeps_wide && !type_must_round(type),
                   working != TYPE_UNSET};
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        Licence earlier = port->is_output ? (Licence){0} : passed_on(s, port->tensor);
        own.judged_as = coarser(own.judged_as, earlier.judged_as);
        own.may_vary |= earlier.may_vary;
    }
    own.may_vary |= own.may_stay_wide;
    if (s->keeps_wide)
        own.judged_as = type_must_round(type) ? type : coarser(own.judged_as, type);
    if (!type_is_float(type) || type == TYPE_E8M0)
        own.judged_as = TYPE_UNSET;
    s->licences[result->tensor->number] = own;
}

Licence *licences_of(const Graph *graph, unsigned allowances)
{
    Survey s = {g_new0(Licence, graph->tensor_count), allowances & MAY_KEEP_WIDE,
                allowances & MAY_USE_TF32, TYPE_UNSET};
    for (int t = 0; allowances & MAY_NARROW && t < graph->tensor_count; t++) {
        DataType type = graph->tensors[t]->type;
        /* Beside an operand of 8 bits or fewer, a float is narrowed to bfloat16. */
        if (type_info[type].bits <= 16 && type_info[type].kind != CLASS_BOOLEAN)
            s.narrowed = coarser(s.narrowed, type == TYPE_F16 ? TYPE_F16 : TYPE_BF16);
    }
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
            if (port->is_output)
                survey_result(&s, node, port);
    }
    return s.licences;
}
