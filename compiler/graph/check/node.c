/* What the node table says must hold of a node, and then its own rule. */
#include "graph/check/composites/composite.h"

static Rule *const rules[NODE_FIRST_COMPOSITE] = {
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
    [NODE_PAD] = rule_pad,
    [NODE_SIZE] = rule_size,
    [NODE_SCATTER] = rule_scatter,
    [NODE_INDEX_COPY] = rule_index_copy,
    [NODE_SCAN] = rule_scan,
    [NODE_SORT] = rule_sort,
    [NODE_NMS] = rule_nms,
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

/* The type of the first input that is data, for a result that the graph has no default for. */
static DataType data_type(const Node *node)
{
    for (int i = 0; i < node->port_count; i++)
        if (!node->ports[i].is_output && node->ports[i].tensor->kind != TENSOR_CONSTANT)
            return node->ports[i].tensor->type;
    return node->compute ? node->compute : TYPE_F32;
}

/* Until the compute type is settled, a constant that is to take it is a double. */
static void type_constant(const Check *check, Tensor *tensor)
{
    if (check->from_format_1) {
        tensor->type = tensor->type ? tensor->type : check->node->compute;
    } else if (!tensor->type || type_is_float(tensor->type)) {
        tensor->type = TYPE_F64;
        tensor->is_untyped = true;
    }
}

static void settle_type(const Check *check, const Port *port, const PortInfo *info)
{
    Tensor *tensor = port->tensor;
    if (tensor->type)
        return;
    tensor->type = info->type;
    if (tensor->kind == TENSOR_CONSTANT)
        type_constant(check, tensor);
    if (!tensor->type && port->is_output && !check->io &&
        !(tensor->is_virtual && check->intermediate))
        tensor->type = data_type(check->node);
}

static bool check_port(Check *check, const Port *port)
{
    const PortInfo *info = port_info(check->node->kind, port->role);
    Tensor *tensor = port->tensor;
    settle_type(check, port, info);
    if (!check_tensor(check, tensor))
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

static bool finish_node(Check *check)
{
    if (!check_keys_take_effect(check) || !check_empty_axes(check))
        return false;
    return depends_on_uint64_sign(check->node) ? expand_uint64(check) : settle_compute(check);
}

bool check_node(Check *check, Node *node)
{
    if (node->state == UNCHECKED) {
        check->node = node;
        for (int i = 0; i < node->port_count; i++)
            if (node->ports[i].is_output && !node->ports[i].tensor->producer)
                node->ports[i].tensor->producer = node;
        const bool expands = is_composite(node->kind);
        bool good = has_required_ports(check, node) && state_compute(check) &&
                    check_ports(check, node, false) && outputs_were_read(node) &&
                    (expands ? rule_composite : rules[node->kind])(check) &&
                    check_ports(check, node, true);
        if (!*node->name)
            node->name =
                arena_printf(check->graph->arena, "%s_%d", node_type_name(node), node->number);
        good = good && (expands ? expand_composite(check) : finish_node(check));
        node->state = good ? CHECKED : FAULTY;
    }
    for (int i = 0; node->state == FAULTY && i < node->port_count; i++)
        if (node->ports[i].is_output && node->ports[i].tensor->state == UNCHECKED)
            node->ports[i].tensor->state = FAULTY;
    return node->state == CHECKED;
}
