/* Axes that may have no elements. Most nodes have a plain result for those: an empty one, or a sum
 * of nothing. The others need such an axis to have at least one. */
#include "graph/check/rules.h"

static bool need_filled(Check *check, Role role, Axes axes, const char *what)
{
    const Tensor *tensor = tensor_in(check, role);
    for (int i = 0; tensor && i < tensor->rank; i++)
        if (axes >> i & 1 && !tensor->dims[i].min)
            return role_error(check, role, "%s cannot be empty, so dim %d needs a least size of 1",
                              what, i);
    return true;
}

static bool has_only_plain_keys(const Node *node)
{
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (port->role != ROLE_Q && port->role != ROLE_K && port->role != ROLE_V &&
            port->role != ROLE_O && port->role != ROLE_ATTN_MASK && port->role != ROLE_SCALE)
            return false;
    return true;
}

static bool check_contraction(Check *check)
{
    const ContractionAttributes *at = &check->node->contraction;
    uint64_t kept = 0;
    Axes summed[2] = {0};
    for (int i = 0; i < at->d_count; i++)
        kept |= UINT64_C(1) << at->d[i];
    for (int i = 0; i < at->a_count; i++)
        summed[0] |= (Axes)(~kept >> at->a[i] & 1) << i;
    for (int i = 0; i < at->b_count; i++)
        summed[1] |= (Axes)(~kept >> at->b[i] & 1) << i;
    return need_filled(check, ROLE_A, summed[0], "an axis that a contraction sums over") &&
           need_filled(check, ROLE_B, summed[1], "an axis that a contraction sums over");
}

bool check_empty_axes(Check *check)
{
    const Axes all = ~(Axes)0, spatial = all << 2;
    const Node *node = check->node;
    switch (node->kind) {
    case NODE_CONV:
    case NODE_RESAMPLE:
        return need_filled(check, ROLE_X, spatial, "an image");
    case NODE_CONV_DGRAD:
    case NODE_RESAMPLE_BWD:
        return need_filled(check, ROLE_DX, spatial, "an image");
    case NODE_CONV_WGRAD:
        return need_filled(check, ROLE_X, all, "the input of a weight gradient");
    case NODE_BATCHNORM:
    case NODE_BATCHNORM_BWD:
    case NODE_LAYERNORM:
    case NODE_LAYERNORM_BWD:
    case NODE_RMSNORM:
    case NODE_RMSNORM_BWD:
        return need_filled(check, ROLE_X, node->norm.axes, "a normalised axis");
    case NODE_SOFTMAX:
        return !tensor_in(check, ROLE_STATS) ||
               need_filled(check, ROLE_P, 1U << (tensor_in(check, ROLE_P)->rank - 1),
                           "a row that has statistics");
    case NODE_CONTRACTION:
        return check_contraction(check);
    case NODE_SDPA:
    case NODE_SDPA_BWD:
        return has_only_plain_keys(node) ||
               (need_filled(check, ROLE_Q, all, "attention with more than a mask and a scale") &&
                need_filled(check, ROLE_K, all, "attention with more than a mask and a scale") &&
                need_filled(check, ROLE_PAGE_TABLE_K, all, "a page table") &&
                need_filled(check, ROLE_PAGE_TABLE_V, all, "a page table"));
    default:
        return true;
    }
}
