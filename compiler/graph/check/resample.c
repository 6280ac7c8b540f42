/* Rules for pooling and interpolation. */
#include "graph/check/rules.h"

enum { MAX_DENOMINATOR = 1 << 24 };

/* One axis's options, in units of 1/`unit` pixel. */
typedef struct {
    int64_t unit, window, stride, padding;
} Steps;

static bool is_interpolation(ResampleMode mode)
{
    return mode == RESAMPLE_NEAREST || mode == RESAMPLE_BILINEAR;
}

static bool read_spatial(Check *check, OptionKey key, int64_t otherwise, Fraction *values)
{
    const Option *option = node_option(check->node, key);
    int spatial = check->node->resample.spatial;
    if (!need_spatial_count(check, key, spatial))
        return false;
    for (int i = 0; i < spatial; i++) {
        values[i] = option ? option->fractions[option->is_list ? i : 0] : (Fraction){otherwise, 1};
        if (values[i].denominator != 1 &&
            (check->node->kind == NODE_RESAMPLE_BWD || tensor_in(check, ROLE_INDEX)))
            return option_error(check, key, "found a fraction; %s needs whole numbers",
                                check->node->kind == NODE_RESAMPLE_BWD ? "a gradient" : "an index");
    }
    return true;
}

static bool read_geometry(Check *check, ResampleAttributes *to)
{
    const Node *node = check->node;
    bool both = node_option(node, OPT_PADDING), pools = !is_interpolation(to->mode);
    if (both && (node_option(node, OPT_PRE) || node_option(node, OPT_POST)))
        return option_error(check, OPT_PADDING, "give this, or pre_padding and post_padding");
    if (!need_option(check, pools ? OPT_WINDOW : OPT_STRIDE) ||
        !read_spatial(check, OPT_WINDOW, 2, to->window) ||
        !read_spatial(check, node_option(node, OPT_STRIDE) ? OPT_STRIDE : OPT_WINDOW, 1,
                      to->stride) ||
        !read_spatial(check, both ? OPT_PADDING : OPT_PRE, 0, to->pre) ||
        !read_spatial(check, both ? OPT_PADDING : OPT_POST, 0, to->post))
        return false;
    for (int i = 0; !pools && i < to->spatial; i++)
        if (to->window[i].numerator != 2 || to->window[i].denominator != 1)
            return option_error(check, OPT_WINDOW, "%s needs a window of 2",
                                name_of(resample_names, (int)to->mode));
    return true;
}

static bool begin(Check *check, Role input)
{
    ResampleAttributes *to = &check->node->resample;
    const Option *mode = need_option(check, OPT_RESAMPLE_MODE);
    if (!mode || !need_rank(check, input, 3, 2 + MAX_SPATIAL))
        return false;
    to->spatial = tensor_in(check, input)->rank - 2;
    to->mode = (ResampleMode)mode->integer;
    PaddingMode usual = is_interpolation(to->mode) ? PAD_EDGE : PAD_ZERO;
    to->padding = (PaddingMode)option_integer(check, OPT_PADDING_MODE,
                                              to->mode == RESAMPLE_MAXPOOL ? PAD_NEG_INF : usual);
    to->nan_propagation = option_integer(check, OPT_NAN_PROPAGATION, true);
    to->index_in_window = option_integer(check, OPT_INDEX_IN_WINDOW, false);
    if (to->mode != RESAMPLE_MAXPOOL && tensor_in(check, ROLE_INDEX))
        return role_error(check, ROLE_INDEX, "only maxpool has an index");
    return read_geometry(check, to);
}

static bool steps_of(Check *check, int axis, Steps *steps)
{
    const ResampleAttributes *from = &check->node->resample;
    Fraction parts[] = {from->window[axis], from->stride[axis], from->pre[axis], from->post[axis]};
    int64_t unit = 1, scaled[4];
    for (int i = 0; i < 4; i++) {
        unit = unit / gcd(unit, parts[i].denominator) * parts[i].denominator;
        if (unit > MAX_DENOMINATOR)
            return option_error(check, OPT_STRIDE,
                                "the fractions of dim %d need a common denominator of at most %d",
                                2 + axis, MAX_DENOMINATOR);
    }
    for (int i = 0; i < 4; i++)
        scaled[i] = unit / parts[i].denominator * parts[i].numerator;
    *steps = (Steps){unit, scaled[0], scaled[1], scaled[2] + scaled[3]};
    return true;
}

static bool check_forward(Check *check, Role x_role, Role y_role)
{
    const Tensor *x = tensor_in(check, x_role);
    Shape y = shape_of(x);
    for (int i = 2; i < x->rank; i++) {
        Steps steps = {.stride = 1};
        if (!steps_of(check, i - 2, &steps))
            return false;
        const Extent size = extent_scale(x->dims[i], steps.unit);
        if (size.max > MAX_TENSOR_SIZE)
            return role_error(check, x_role, "dim %d overflows in fractions of a pixel", i);
        if (size.min + steps.padding < steps.window)
            return role_error(check, x_role,
                              "with its padding, dim %d is shorter than the window%s", i,
                              extent_is_fixed(size) ? "" : " at its least size");
        const Extent spare = extent_plus(size, steps.padding - steps.window);
        y.dims[i] = extent_plus(extent_floor_div(spare, extent_of(steps.stride)), 1);
    }
    return need_shape(check, y_role, y, x) && need_shape(check, ROLE_INDEX, y, x);
}

bool rule_resample(Check *check)
{
    return begin(check, ROLE_X) && check_forward(check, ROLE_X, ROLE_Y);
}

bool rule_resample_bwd(Check *check)
{
    if (!begin(check, ROLE_DY))
        return false;
    const Tensor *dy = tensor_in(check, ROLE_DY), *dx = tensor_in(check, ROLE_DX);
    ResampleMode mode = check->node->resample.mode;
    if (is_interpolation(mode))
        return option_error(check, OPT_RESAMPLE_MODE, "%s has no gradient node; only pooling has",
                            name_of(resample_names, (int)mode));
    if (mode == RESAMPLE_MAXPOOL && !tensor_in(check, ROLE_INDEX))
        return option_error(check, OPT_RESAMPLE_MODE, "the gradient of maxpool needs \"index\"");
    const Node *forward = mode == RESAMPLE_MAXPOOL ? tensor_in(check, ROLE_INDEX)->producer : NULL;
    if (forward && forward->kind == NODE_RESAMPLE && forward->resample.index_in_window &&
        !check->from_format_1)
        return role_error(check, ROLE_INDEX,
                          "it counts within the window; the gradient needs one that counts within "
                          "the plane, without \"index_in_window\"");
    Shape least = shape_of(dy);
    for (int i = 2; i < dy->rank; i++) {
        Steps steps = {0};
        if (!steps_of(check, i - 2, &steps))
            return false;
        const Extent size = extent_plus(extent_scale(extent_plus(dy->dims[i], -1), steps.stride),
                                        steps.window - steps.padding);
        least.dims[i] =
            extent_is_fixed(size) ? extent_of(CLAMP(size.max, 1, MAX_TENSOR_SIZE)) : size;
    }
    return need_shape(check, ROLE_DX, dx->dims ? shape_of(dx) : least, dy) &&
           need_rank(check, ROLE_DX, dy->rank, dy->rank) && check_forward(check, ROLE_DX, ROLE_DY);
}
