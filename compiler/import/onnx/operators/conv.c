/* Convolutions, and the operators that undo a window. */
#include "import/onnx/operators/operators.h"

/* ONNX's images have their channels outermost, and the kernels are fastest with them innermost. */
static Value *finish_image(Draft *draft, Value *y)
{
    y->tensor->layout = LAYOUT_CHANNELS_LAST;
    draft_integer(draft, OPT_GROUPS, attribute_count(draft->call, "group", 1));
    draft_commit(draft);
    return y;
}

static void check_ranks(const Call *c, const Value *x, const Value *w)
{
    require(c, x->rank >= 3 && x->rank <= 2 + MAX_SPATIAL && w->rank == x->rank,
            "the image is %s and the filter %s; need one rank, from 3 to %d", shown_dims(c, x),
            shown_dims(c, w), 2 + MAX_SPATIAL);
}

Value *convolve(const Call *c, Value *x, Value *w, DataType type)
{
    check_ranks(c, x, w);
    Draft draft = draft_node(c, NODE_CONV, type);
    draft_input(&draft, ROLE_X, draft_window(&draft, window_over(c, x, w), x, 0));
    draft_input(&draft, ROLE_W, w);
    return finish_image(&draft, draft_output(&draft, ROLE_Y, type));
}

/* With a bias, the sum is rounded only after that. */
static DataType sum_type(const Call *c)
{
    const DataType type = real_input(c, 0)->type;
    return optional_input(c, 2) ? type_arithmetic(type) : type;
}

static Value *with_bias(const Call *c, Value *y)
{
    Value *bias = op_along(c, optional_input(c, 2), 1, y->rank);
    return bias ? op_map_to(c, PW_ADD, y, bias, input(c, 0)->type) : y;
}

static void conv(Call *c)
{
    Value *y = with_bias(c, convolve(c, input(c, 0), input(c, 1), sum_type(c)));
    set_output(c, 0, fused_activation(c, op_add(c, y, optional_input(c, 3))));
}

/* The gradient of a convolution. Its padding may be negative, which adds zeros. */
static Value *spread(const Call *c, Value *x, Value *w, Window window, DataType type)
{
    Shape shape = SHAPE(x->dims[0], extent_scale(w->dims[1], attribute_count(c, "group", 1)));
    Extent added[2][MAX_SPATIAL];
    for (int i = 0; i < window.spatial; i++) {
        const int64_t pre = fixed_size(c, window.pre[i], "the padding");
        const int64_t post = fixed_size(c, window.post[i], "the padding");
        /* Less than a stride of zeros after the last window is part of the gradient. */
        const int64_t within = MAX(post, 1 - window.stride[i]);
        added[0][i] = extent_of(MAX(-pre, 0));
        added[1][i] = extent_of(within - post);
        window.pre[i] = extent_of(MAX(pre, 0));
        window.post[i] = extent_of(MAX(post, 0));
        shape_append(
            c, &shape,
            extent_plus(extent_scale(x->dims[2 + i], window.stride[i]),
                        window_reach(&window, i) - window.stride[i] - MAX(pre, 0) - within));
    }
    Draft draft = draft_node(c, NODE_CONV_DGRAD, type);
    draft_input(&draft, ROLE_DY, draft_window(&draft, window, x, 0));
    draft_input(&draft, ROLE_W, w);
    Value *y = finish_image(&draft, draft_shaped_output(&draft, ROLE_DX, type, shape));
    for (int i = 0; i < window.spatial; i++)
        y = op_pad(c, y, 2 + i, added[0][i], added[1][i], known_number(c, type, 0));
    return y;
}

static void conv_transpose(Call *c)
{
    Value *x = input(c, 0), *w = input(c, 1);
    check_ranks(c, x, w);
    Window window = window_attributes(c, x->rank - 2, w);
    const Integers sizes = attribute_integers(c, "output_shape");
    require(c, !sizes.count || sizes.count == window.spatial || sizes.count == x->rank,
            "output_shape needs a size for each spatial dim");
    const int automatic = attribute_auto_pad(c);
    int64_t extra[MAX_SPATIAL];
    attribute_list(c, "output_padding", window.spatial, 0, extra);
    for (int i = 0; i < window.spatial; i++) {
        /* What must go, for a result of a stride's pixels for each one. */
        Extent total = extent_of(window_reach(&window, i) - window.stride[i] + extra[i]);
        if (sizes.count) {
            const int64_t size = sizes.at[sizes.count - window.spatial + i];
            require(c, size >= 1 && size <= INT32_MAX, "found %" PRId64 " in output_shape", size);
            total = extent_add(total,
                               extent_plus(extent_scale(x->dims[2 + i], window.stride[i]), -size));
        }
        if (sizes.count || automatic >= AUTO_PAD_UPPER) {
            const int64_t cut = fixed_size(c, total, "the padding");
            window_share_padding(&window, i, extent_of(MAX(cut, 0)), automatic == AUTO_PAD_UPPER);
            extra[i] -= sizes.count ? MIN(cut, 0) : 0;
        }
        window.post[i] = extent_plus(window.post[i], -extra[i]);
    }
    set_output(c, 0, with_bias(c, spread(c, x, w, window, sum_type(c))));
}

/* Each column is added to the padded image at its taps' places, which is then cropped. */
static void col2im(Call *c)
{
    Value *x = input_of_rank(c, 0, 3, 3), *zero = known_number(c, x->type, 0);
    const Shape image =
        value_shape(value_new(c, x->type, need_shape_of(c, input(c, 1), "the image's shape")));
    Shape block = SHAPE(ONE, ONE);
    const Shape sizes = need_shape_of(c, input(c, 2), "the block's shape");
    require(c, sizes.rank == image.rank && image.rank >= 1 && image.rank <= MAX_RANK / 2,
            "need 1 to %d sizes for the image, and as many for the block", MAX_RANK / 2);
    for (int i = 0; i < sizes.rank; i++)
        shape_append(c, &block, sizes.dims[i]);
    const Value *filter = value_new(c, x->type, block);
    const Window window = window_attributes(c, image.rank, filter);
    Shape padded =
        SHAPE(x->dims[0], exact_quotient(c, x->dims[1], value_count(filter), "the rows"));
    Value *places = known_integer(c, 0);
    for (int i = 0; i < image.rank; i++) {
        const Extent size = extent_add(image.dims[i], extent_add(window.pre[i], window.post[i]));
        Value *taps = tap_places(c, &window, i, window_count(c, &window, i, image.dims[i]));
        Shape apart = {0}; /* all the taps' axes, and then all the windows' */
        for (int j = 0; j < 2 * image.rank; j++)
            shape_append(c, &apart, j % image.rank == i ? taps->dims[j < image.rank] : ONE);
        places = op_add(c, op_mul(c, places, size_scalar(c, size)),
                        op_reshape(c, op_move_axis(c, taps, 1, 0), apart));
        shape_append(c, &padded, size);
    }
    places = op_flatten(c, places, 0, places->rank);
    Value *y = op_flatten(c, op_expand(c, zero, padded), 2, padded.rank);
    y = op_scatter(c, NODE_INDEX_COPY, y, 2, places,
                   op_reshape(c, x, SHAPE(padded.dims[0], padded.dims[1], places->dims[0])),
                   COMBINE_ADD);
    y = op_reshape(c, y, padded);
    for (int i = 0; i < image.rank; i++)
        y = op_slice(c, y, 2 + i, window.pre[i], image.dims[i]);
    set_output(c, 0, y);
}

const Operator conv_operators[] = {
    {"Conv", conv, 2, 3, CONV_ATTRIBUTES, 0, "1 to 3 spatial dims"},
    {"ConvTranspose", conv_transpose, 2, 3, CONV_ATTRIBUTES " output_padding output_shape", 0,
     "1 to 3 spatial dims"},
    {"Col2Im", col2im, 3, 3, "dilations pads strides", 0, "Known shapes"},
    {"com.microsoft.FusedConv", conv, 2, 4, CONV_ATTRIBUTES " activation activation_params", 0, ""},
    {0}};
