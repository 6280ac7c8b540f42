/* The attributes that convolutions and pooling share. */
#include "import/onnx/operators/operators.h"

int attribute_auto_pad(const Call *c)
{
    return attribute_choice(c, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

void attribute_list(const Call *c, const char *name, int count, int64_t least, int64_t *values)
{
    const Integers given = attribute_integers(c, name);
    require(c, !given.count || given.count == count, "%s has %d entries; need %d", name,
            given.count, count);
    for (int i = 0; i < count; i++) {
        values[i] = given.count ? given.at[i] : least;
        require(c, values[i] >= least && values[i] < 1 << 24,
                "found %" PRId64 " in %s; need %" PRId64 " to 2^24 - 1", values[i], name, least);
    }
}

Window window_attributes(const Call *c, int spatial, const Value *filter)
{
    Window window = {.spatial = spatial};
    int64_t pads[2 * MAX_RANK];
    require(c, filter || attribute(c, "kernel_shape"), "need the attribute \"kernel_shape\"");
    attribute_list(c, "kernel_shape", spatial, 1, window.size);
    attribute_list(c, "strides", spatial, 1, window.stride);
    attribute_list(c, "dilations", spatial, 1, window.dilation);
    attribute_list(c, "pads", 2 * spatial, 0, pads);
    for (int i = 0; i < spatial; i++) {
        const bool explicit = attribute_auto_pad(c) == AUTO_PAD_NONE;
        window.pre[i] = extent_of(explicit ? pads[i] : 0);
        window.post[i] = extent_of(explicit ? pads[spatial + i] : 0);
        if (!filter)
            continue;
        const int64_t size = fixed_size(c, filter->dims[2 + i], "a filter's size");
        require(c, size < 1 << 24 && (!attribute(c, "kernel_shape") || size == window.size[i]),
                "kernel_shape disagrees with the filter, %s", shown_dims(c, filter));
        window.size[i] = size;
    }
    return window;
}

int64_t window_reach(const Window *window, int i)
{
    return (window->size[i] - 1) * window->dilation[i] + 1;
}

void window_share_padding(Window *window, int i, Extent total, bool more_after)
{
    const Extent less = extent_floor_div(total, extent_of(2)), more = extent_sub(total, less);
    window->pre[i] = more_after ? less : more;
    window->post[i] = more_after ? more : less;
}

Window window_over(const Call *c, const Value *x, const Value *filter)
{
    Window window = window_attributes(c, x->rank - 2, filter);
    const int automatic = attribute_auto_pad(c);
    for (int i = 0; automatic >= AUTO_PAD_UPPER && i < window.spatial; i++) {
        const Extent size = x->dims[2 + i],
                     count = extent_ceil_div(size, extent_of(window.stride[i]));
        const Extent covered = extent_plus(extent_scale(count, window.stride[i]),
                                           window_reach(&window, i) - window.stride[i]);
        window_share_padding(&window, i, extent_greatest(extent_sub(covered, size), extent_of(0)),
                             automatic == AUTO_PAD_UPPER);
    }
    return window;
}

Extent window_count(const Call *c, const Window *window, int i, Extent size)
{
    const Extent padded = extent_add(size, extent_add(window->pre[i], window->post[i]));
    const Extent room = extent_plus(padded, -window_reach(window, i));
    require(c, extent_bounds(room).low >= 0,
            "with its padding, dim %d can be shorter than the window", 2 + i);
    return extent_plus(extent_floor_div(room, extent_of(window->stride[i])), 1);
}

Value *tap_places(const Call *c, const Window *window, int i, Extent count)
{
    Value *starts = op_scalar(c, PW_MUL, op_positions(c, count, 1), (double)window->stride[i]);
    Value *taps = op_positions(c, extent_of(window->size[i]), 0);
    return op_add(c, starts, op_scalar(c, PW_MUL, taps, (double)window->dilation[i]));
}

Value *draft_window(Draft *draft, Window window, Value *x, double fill)
{
    const Call *c = draft->call;
    const bool pools = draft->node->kind == NODE_RESAMPLE;
    int64_t pre[MAX_RANK] = {0}, post[MAX_RANK] = {0};
    for (int i = 0; i < window.spatial; i++) {
        if (extent_is_fixed(window.pre[i]) && extent_is_fixed(window.post[i])) {
            pre[i] = window.pre[i].factor;
            post[i] = window.post[i].factor;
        } else {
            x = op_pad(c, x, 2 + i, window.pre[i], window.post[i], known_number(c, x->type, fill));
        }
    }
    draft_integers(draft, pools ? OPT_PRE : OPT_CONV_PRE, pre, window.spatial);
    draft_integers(draft, pools ? OPT_POST : OPT_CONV_POST, post, window.spatial);
    draft_integers(draft, pools ? OPT_STRIDE : OPT_CONV_STRIDE, window.stride, window.spatial);
    draft_integers(draft, pools ? OPT_WINDOW : OPT_DILATION, pools ? window.size : window.dilation,
                   window.spatial);
    return x;
}
