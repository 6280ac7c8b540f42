/* What the node table says must hold of a node, and then its own rule. */
#include "check/rules.h"

#include <math.h>

static Rule *const rules[NODE_KIND_COUNT] = {
    [NODE_POINTWISE] = rule_pointwise,
    [NODE_REDUCTION] = rule_reduction,
    [NODE_MATMUL] = rule_matmul,
    [NODE_CONV] = rule_conv,
    [NODE_CONV_DGRAD] = rule_conv_dgrad,
    [NODE_CONV_WGRAD] = rule_conv_wgrad,
    [NODE_BATCHNORM] = rule_batchnorm,
    [NODE_BATCHNORM_INFERENCE] = rule_batchnorm,
    [NODE_BATCHNORM_INFERENCE_VARIANCE] = rule_batchnorm,
    [NODE_BATCHNORM_BWD] = rule_batchnorm,
    [NODE_LAYERNORM] = rule_layernorm,
    [NODE_LAYERNORM_BWD] = rule_layernorm,
    [NODE_RMSNORM] = rule_rmsnorm,
    [NODE_RMSNORM_BWD] = rule_rmsnorm,
    [NODE_RESAMPLE] = rule_resample,
    [NODE_RESAMPLE_BWD] = rule_resample_bwd,
    [NODE_QUANTIZE] = rule_quantize,
    [NODE_DEQUANTIZE] = rule_dequantize,
    [NODE_SDPA] = rule_sdpa,
    [NODE_SDPA_BWD] = rule_sdpa,
    [NODE_CUSTOM] = rule_custom,
    [NODE_CONTRACTION] = rule_contraction,
    [NODE_SOFTMAX] = rule_softmax,
    [NODE_GATHER] = rule_gather,
    [NODE_ROPE] = rule_rope,
    [NODE_RESHAPE] = rule_reshape,
    [NODE_TRANSPOSE] = rule_transpose,
    [NODE_SLICE] = rule_slice,
    [NODE_CONCATENATE] = rule_concatenate,
};

static bool has_required_ports(Check *check, const Node *node)
{
    bool complete = true;
    for (const PortInfo *info = node_info[node->kind].ports; info->flags; info++)
        if (!(info->flags & PORT_OPTIONAL) && !node_port(node, info->role))
            complete = diag_error(check->diag, node->place, "this %s node needs the %s \"%s%s\"",
                                  node_info[node->kind].short_type,
                                  info->flags & PORT_OUTPUT ? "output" : "input",
                                  role_names[info->role], info->flags & PORT_LIST ? "s" : "");
    return complete;
}

/* Float, unless the data is double. A boolean compute type describes only the result, so the
 * operands are then compared as they are. */
static DataType implied_compute(const Check *check, const Node *node, bool keep_integers)
{
    DataType compute = keep_integers ? TYPE_I32 : TYPE_F32;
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

static bool settle_compute(Check *check, Node *node)
{
    if (!node->compute)
        node->compute = check->compute;
    if (!node->compute || type_info[node->compute].kind == CLASS_BOOLEAN)
        node->compute = implied_compute(check, node, node->compute != TYPE_UNSET);
    if (node_info[node->kind].needs_float && !type_is_float(node->compute))
        return diag_error(check->diag, node->place,
                          "the compute type is %s; a %s node needs a floating-point one",
                          type_info[node->compute].json, node_info[node->kind].short_type);
    return true;
}

/* The type of the first input that is data, for a result that the graph has no default for. */
static DataType data_type(const Node *node)
{
    for (int i = 0; i < node->port_count; i++)
        if (!node->ports[i].is_output && node->ports[i].tensor->kind != TENSOR_CONSTANT)
            return node->ports[i].tensor->type;
    return node->compute;
}

static bool settle_type(Check *check, const Port *port, const PortInfo *info)
{
    Tensor *tensor = port->tensor;
    if (tensor->type)
        return true;
    tensor->type = info->type;
    if (tensor->kind == TENSOR_CONSTANT) {
        if (!tensor->type)
            tensor->type = check->node->compute;
        double value = tensor->value.real;
        if (!type_is_float(tensor->type) && value != nearbyint(value))
            return diag_error(check->diag, port->place, "found %g; as %s it must be a whole number",
                              value, type_info[tensor->type].json);
    }
    if (!tensor->type && port->is_output && !check->io &&
        !(tensor->is_virtual && check->intermediate))
        tensor->type = data_type(check->node);
    return true;
}

static bool check_port(Check *check, const Port *port)
{
    const PortInfo *info = port_info(check->node->kind, port->role);
    Tensor *tensor = port->tensor;
    if (!settle_type(check, port, info) || !check_tensor(check, tensor))
        return false;
    if (info->flags & PORT_SCALAR && !extent_is(tensor_elements(tensor), 1))
        return port_error(check, port, "need one element");
    if (info->type && type_info[tensor->type].kind != type_info[info->type].kind)
        return port_error(check, port, "its type is %s; need %s type, such as %s",
                          type_info[tensor->type].json,
                          type_is_float(info->type) ? "a floating-point" : "an integer",
                          type_info[info->type].json);
    bool is_block_scale = port->role == ROLE_SCALE && (check->node->kind == NODE_QUANTIZE ||
                                                       check->node->kind == NODE_DEQUANTIZE);
    if (tensor->tiling && (!is_block_scale || type_info[tensor->type].bits != 8 ||
                           !extent_is_fixed(tensor_elements(tensor))))
        return port_error(check, port, "only 8-bit block scales of fixed size can be in F8_128x4");
    if (tensor->ragged_offsets && check->node->kind != NODE_SDPA &&
        check->node->kind != NODE_SDPA_BWD)
        return port_error(check, port, "it is ragged, and only attention takes ragged tensors");
    return true;
}

static bool check_ports(Check *check, const Node *node, bool outputs)
{
    bool good = true;
    for (int i = 0; i < node->port_count; i++)
        if (node->ports[i].is_output == outputs)
            good = check_port(check, &node->ports[i]) && good;
    return good;
}

static bool outputs_were_read(const Node *node)
{
    for (int i = 0; i < node->port_count; i++)
        if (node->ports[i].is_output && node->ports[i].tensor->state == FAULTY)
            return false;
    return true;
}

bool check_node(Check *check, Node *node)
{
    if (node->state == UNCHECKED) {
        check->node = node;
        for (int i = 0; i < node->port_count; i++)
            if (node->ports[i].is_output && !node->ports[i].tensor->producer)
                node->ports[i].tensor->producer = node;
        bool good = has_required_ports(check, node) && settle_compute(check, node) &&
                    check_ports(check, node, false) && outputs_were_read(node) &&
                    rules[node->kind](check) && check_ports(check, node, true);
        node->state = good ? CHECKED : FAULTY;
        if (!*node->name)
            node->name =
                arena_printf(check->graph->arena, "%s_%d", node_type_name(node), node->number);
    }
    for (int i = 0; node->state == FAULTY && i < node->port_count; i++)
        if (node->ports[i].is_output && node->ports[i].tensor->state == UNCHECKED)
            node->ports[i].tensor->state = FAULTY;
    return node->state == CHECKED;
}
