/* Pooling. A resample node serves the usual cases. The others gather their windows and reduce. */
#include "import/onnx/operators/operators.h"

typedef struct {
    Window window; /* with ceil_mode, `post` has grown to fit the last window */
    Extent given_post[MAX_RANK], counts[MAX_RANK];
    bool is_plain, has_grown, is_padded;
} Pooling;

static Pooling pooling_of(const Call *c, const Value *x)
{
    Pooling p = {.window = window_over(c, x, NULL),
                 .is_plain = x->rank <= 2 + MAX_SPATIAL && type_is_float(x->type)};
    Window *w = &p.window;
    const bool rounds_up = attribute_integer(c, "ceil_mode", 0) && !attribute_auto_pad(c);
    for (int i = 0; i < w->spatial; i++) {
        const Extent size = x->dims[2 + i];
        p.given_post[i] = w->post[i];
        /* No window may start in the padding after the image. */
        if (rounds_up)
            w->post[i] = extent_least(extent_plus(w->post[i], w->stride[i] - 1),
                                      extent_of(window_reach(w, i) - 1));
        p.counts[i] = window_count(c, w, i, size);
        if (rounds_up && extent_is_fixed(size)) {
            const int64_t end = (p.counts[i].factor - 1) * w->stride[i] + window_reach(w, i);
            w->post[i] = extent_of(MAX(end - size.factor - w->pre[i].factor, 0));
        }
        p.has_grown |= !extent_at_most(w->post[i], p.given_post[i]);
        p.is_padded |= !extent_is(w->pre[i], 0) || !extent_is(p.given_post[i], 0);
        p.is_plain &=
            w->dilation[i] == 1 && extent_is_fixed(w->pre[i]) && extent_is_fixed(w->post[i]);
    }
    return p;
}

static Value *resample(const Call *c, const Pooling *p, ResampleMode mode, Value *x)
{
    Draft draft = draft_node(c, NODE_RESAMPLE, x->type);
    draft_integer(&draft, OPT_RESAMPLE_MODE, mode);
    draft_input(&draft, ROLE_X, draft_window(&draft, p->window, x, 0));
    return draft_result(&draft, ROLE_Y, x->type);
}

/* [N, C, count, taps, count, taps...]. The given padding holds `fill`, and what ceil_mode adds
 * holds `beyond`. */
static Value *windows(const Call *c, const Pooling *p, Value *x, double fill, double beyond)
{
    const Window *w = &p->window;
    for (int i = w->spatial - 1; i >= 0; i--)
        x = op_pad(c, x, 2 + i, w->pre[i], p->given_post[i], known_number(c, x->type, fill));
    for (int i = w->spatial - 1; i >= 0; i--) {
        x = op_pad(c, x, 2 + i, extent_of(0), extent_sub(w->post[i], p->given_post[i]),
                   known_number(c, x->type, beyond));
        x = op_gather(c, x, 2 + i, tap_places(c, w, i, p->counts[i]));
    }
    return x;
}

static Axes tap_axes(const Value *windowed)
{
    return axes_from(3, windowed->rank) & 0xaaaaU;
}

static Value *over_taps(const Call *c, ReductionMode mode, Value *windowed)
{
    return op_squeeze(c, op_reduce(c, mode, windowed, tap_axes(windowed)), tap_axes(windowed));
}

/* The place of each window's first maximum, counted through all of x. */
static Value *max_indices(const Call *c, const Pooling *p, Value *x)
{
    Value *values = windows(c, p, x, -INFINITY, -INFINITY);
    Value *places = op_reshape(c, op_positions(c, value_count(x), 0), value_shape(x));
    Value *is_best =
        op_map(c, PW_LOGICAL_OR,
               op_map(c, PW_CMP_EQ, values, op_reduce(c, REDUCE_MAX, values, tap_axes(values))),
               op_map(c, PW_CMP_NEQ, values, values));
    Value *first = over_taps(
        c, REDUCE_MIN, op_keep(c, is_best, windows(c, p, places, INFINITY, INFINITY), INFINITY));
    if (!attribute_integer(c, "storage_order", 0))
        return first;
    Value *plane = size_scalar(c, extent_product(x->dims + 2, x->rank - 2));
    Value *rest = first, *place = known_integer(c, 0);
    for (int i = x->rank - 1; i >= 2; i--) {
        Value *size = size_scalar(c, x->dims[i]);
        place = op_add(c, op_mul(c, place, size), op_map(c, PW_MOD, rest, size));
        rest = op_map(c, PW_DIV, rest, size);
    }
    return op_add(c, op_mul(c, rest, plane), place);
}

static void max_pool(Call *c)
{
    Value *x = input_of_rank(c, 0, 3, MAX_RANK);
    const Pooling p = pooling_of(c, x);
    set_output(c, 0,
               p.is_plain ? resample(c, &p, RESAMPLE_MAXPOOL, x)
                          : over_taps(c, REDUCE_MAX, windows(c, &p, x, -INFINITY, -INFINITY)));
    if (wants_output(c, 1))
        set_output(c, 1, max_indices(c, &p, x));
}

static void average_pool(Call *c)
{
    Value *x = input_of_rank(c, 0, 3, MAX_RANK);
    const Pooling p = pooling_of(c, real_input(c, 0));
    const bool counts_padding = attribute_integer(c, "count_include_pad", 0) && p.is_padded;
    if (p.is_plain && !(counts_padding && p.has_grown)) {
        set_output(c, 0,
                   resample(c, &p,
                            counts_padding ? RESAMPLE_AVGPOOL_INCLUDE_PADDING
                                           : RESAMPLE_AVGPOOL_EXCLUDE_PADDING,
                            x));
        return;
    }
    Value *sum = over_taps(c, REDUCE_ADD, windows(c, &p, op_widen(c, x), 0, 0));
    Value *ones = op_fill(c, sum->type, 1, shape_reduced(value_shape(x), 3));
    Value *count = over_taps(c, REDUCE_ADD, windows(c, &p, ones, counts_padding, 0));
    set_output(c, 0, op_map_to(c, PW_DIV, sum, count, x->type));
}

static void lp_pool(Call *c)
{
    Value *x = input_of_rank(c, 0, 3, MAX_RANK);
    const double power = (double)attribute_count(c, "p", 2);
    Value *sum = op_scalar(c, PW_POW, op_unary(c, PW_ABS, op_widen(c, real_input(c, 0))), power);
    if (c->row->variant) {
        sum = op_reduce(c, REDUCE_ADD, sum, axes_from(2, x->rank));
    } else {
        const Pooling p = pooling_of(c, x);
        sum = over_taps(c, REDUCE_ADD, windows(c, &p, sum, 0, 0));
    }
    set_output(c, 0, op_convert(c, op_scalar(c, PW_POW, sum, 1 / power), x->type));
}

static void global_pool(Call *c)
{
    Value *x = input_of_rank(c, 0, 2, MAX_RANK);
    set_output(c, 0, op_reduce(c, (ReductionMode)c->row->variant, x, axes_from(2, x->rank)));
}

static void max_unpool(Call *c)
{
    Value *x = input_of_rank(c, 0, 3, MAX_RANK), *zero = known_number(c, x->type, 0);
    const Window w = window_attributes(c, x->rank - 2, NULL);
    Shape shape = value_shape(x);
    for (int i = 0; i < w.spatial; i++)
        shape.dims[2 + i] =
            extent_plus(extent_scale(x->dims[2 + i], w.stride[i]),
                        w.size[i] - w.stride[i] - w.pre[i].factor - w.post[i].factor);
    /* With another shape, ONNX's tests and ONNX Runtime disagree on what the indices count. */
    require(c,
            !optional_input(c, 2) ||
                shape_equal(shape, need_shape_of(c, input(c, 2), "the output's shape")),
            "an output_shape other than %s is not supported",
            shape_text(&c->importer->check, shape));
    Value *y = op_scatter(c, NODE_SCATTER, op_flatten(c, op_expand(c, zero, shape), 0, shape.rank),
                          0, op_flatten(c, input(c, 1), 0, input(c, 1)->rank),
                          op_flatten(c, x, 0, x->rank), COMBINE_REPLACE);
    set_output(c, 0, op_reshape(c, y, shape));
}

#define POOL_ATTRIBUTES "auto_pad ceil_mode dilations kernel_shape pads strides"

const Operator pool_operators[] = {
    {"MaxPool", max_pool, 1, 1, POOL_ATTRIBUTES " storage_order", 0, ""},
    {"AveragePool", average_pool, 1, 1, POOL_ATTRIBUTES " count_include_pad", 0, ""},
    {"LpPool", lp_pool, 1, 1, POOL_ATTRIBUTES " p", false, ""},
    {"GlobalLpPool", lp_pool, 1, 1, "p", true, ""},
    {"GlobalAveragePool", global_pool, 1, 1, "", REDUCE_AVG, ""},
    {"GlobalMaxPool", global_pool, 1, 1, "", REDUCE_MAX, ""},
    {"MaxUnpool", max_unpool, 2, 3, "kernel_shape pads strides", 0,
     "output_shape must be the default one"},
    {0}};
