/* Rules for convolution. A gradient is checked as the forward convolution that it comes from. */
#include "graph/check/rules.h"

static bool read_spatial(Check *check, OptionKey key, int64_t otherwise, int64_t *values)
{
    const Option *option = node_option(check->node, key);
    int spatial = check->node->conv.spatial;
    if (!need_spatial_count(check, key, spatial))
        return false;
    for (int i = 0; i < spatial; i++)
        values[i] = option ? option->integers[option->is_list ? i : 0] : otherwise;
    return true;
}

static bool read_padding(Check *check, OptionKey side, int64_t *values)
{
    if (!node_option(check->node, OPT_CONV_PADDING))
        return read_spatial(check, side, 0, values);
    if (node_option(check->node, side))
        return option_error(check, side, "\"padding\" sets both sides already; give only one");
    return read_spatial(check, OPT_CONV_PADDING, 0, values);
}

static bool check_operand(Check *check, Role role, int rank)
{
    const bool is_filter = role == ROLE_W || role == ROLE_DW;
    if (!need_rank(check, role, rank, rank))
        return false;
    for (int i = is_filter ? 0 : 1; i < (is_filter ? rank : 2); i++)
        if (!need_fixed(check, role, i, "a convolution's channels and filter"))
            return false;
    return true;
}

static bool begin(Check *check, Role first, Role second)
{
    ConvAttributes *to = &check->node->conv;
    int rank = tensor_in(check, first)->rank;
    to->spatial = rank - 2;
    to->flip = option_integer(check, OPT_CONV_MODE, false);
    to->groups = option_integer(check, OPT_GROUPS, 1);
    return need_rank(check, first, 3, 2 + MAX_SPATIAL) && check_operand(check, first, rank) &&
           check_operand(check, second, rank) && read_padding(check, OPT_CONV_PRE, to->pre) &&
           read_padding(check, OPT_CONV_POST, to->post) &&
           read_spatial(check, OPT_CONV_STRIDE, 1, to->stride) &&
           read_spatial(check, OPT_DILATION, 1, to->dilation);
}

static int64_t filter_reach(const ConvAttributes *conv, const Tensor *w, int i)
{
    return saturating_add(saturating_mul(conv->dilation[i], w->dims[2 + i].factor - 1), 1);
}

static bool check_forward(Check *check, Role x_role, Role w_role, Role y_role)
{
    ConvAttributes *conv = &check->node->conv;
    const Tensor *x = tensor_in(check, x_role), *w = tensor_in(check, w_role);
    int64_t channels = x->dims[1].factor;
    if (channels % w->dims[1].factor)
        return role_error(check, w_role,
                          "it has %" PRId64 " channels; need a divisor of the %" PRId64 " in %s",
                          w->dims[1].factor, channels, tensor_label(check->graph->arena, x));
    conv->groups = channels / w->dims[1].factor;
    if (option_integer(check, OPT_GROUPS, conv->groups) != conv->groups)
        return option_error(check, OPT_GROUPS, "the channels of %s and %s make %" PRId64 " groups",
                            role_names[x_role], role_names[w_role], conv->groups);
    if (w->dims[0].factor % conv->groups)
        return role_error(check, w_role, "dim 0 must be a multiple of the %" PRId64 " groups",
                          conv->groups);
    Shape y = {x->rank, {x->dims[0], w->dims[0]}};
    for (int i = 0; i < conv->spatial; i++) {
        const Extent padded = extent_plus(x->dims[2 + i], conv->pre[i] + conv->post[i]);
        const int64_t reach = filter_reach(conv, w, i);
        if (reach > padded.min)
            return role_error(
                check, w_role,
                "in dim %d it covers %" PRId64 ", and the padded input only %" PRId64 "%s", 2 + i,
                reach, padded.min, extent_is_fixed(padded) ? "" : " at its least size");
        y.dims[2 + i] = extent_plus(
            extent_floor_div(extent_plus(padded, -reach), extent_of(conv->stride[i])), 1);
    }
    return need_shape(check, y_role, y, x);
}

bool rule_conv(Check *check)
{
    return begin(check, ROLE_X, ROLE_W) && check_forward(check, ROLE_X, ROLE_W, ROLE_Y);
}

/* A later check then says what is wrong with a size that does not fit. */
static Extent usable_size(Extent size)
{
    return extent_is_fixed(size) ? extent_of(CLAMP(size.factor, 1, MAX_TENSOR_SIZE)) : size;
}

bool rule_conv_dgrad(Check *check)
{
    if (!begin(check, ROLE_DY, ROLE_W))
        return false;
    const ConvAttributes *conv = &check->node->conv;
    const Tensor *dy = tensor_in(check, ROLE_DY), *w = tensor_in(check, ROLE_W);
    const Tensor *dx = tensor_in(check, ROLE_DX);

    /* The smallest input that gives dy, as in a transposed convolution. */
    Shape least = {dy->rank, {dy->dims[0], extent_scale(w->dims[1], conv->groups)}};
    for (int i = 0; i < conv->spatial; i++) {
        const Extent last = extent_scale(extent_plus(dy->dims[2 + i], -1), conv->stride[i]);
        least.dims[2 + i] =
            usable_size(extent_plus(last, filter_reach(conv, w, i) - conv->pre[i] - conv->post[i]));
    }
    return need_shape(check, ROLE_DX, dx->dims ? shape_of(dx) : least, dy) &&
           check_operand(check, ROLE_DX, dy->rank) &&
           check_forward(check, ROLE_DX, ROLE_W, ROLE_DY);
}

bool rule_conv_wgrad(Check *check)
{
    if (!begin(check, ROLE_X, ROLE_DY))
        return false;
    const ConvAttributes *conv = &check->node->conv;
    const Tensor *x = tensor_in(check, ROLE_X), *dy = tensor_in(check, ROLE_DY);
    const Tensor *dw = tensor_in(check, ROLE_DW);
    Shape filter = {x->rank,
                    {dy->dims[1], usable_size(extent_of(x->dims[1].factor / conv->groups))}};
    for (int i = 0; !dw->dims && i < conv->spatial; i++) {
        if (conv->stride[i] > 1)
            return role_error(check, ROLE_DW, "give them, as a stride leaves several possible");
        const Extent spare =
            extent_plus(extent_sub(x->dims[2 + i], dy->dims[2 + i]), conv->pre[i] + conv->post[i]);
        filter.dims[2 + i] =
            usable_size(extent_plus(extent_floor_div(spare, extent_of(conv->dilation[i])), 1));
    }
    return need_shape(check, ROLE_DW, dw->dims ? shape_of(dw) : filter, x) &&
           check_operand(check, ROLE_DW, x->rank) && check_forward(check, ROLE_X, ROLE_DW, ROLE_DY);
}
