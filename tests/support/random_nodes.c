/* Every draw is a statement of its own, since C leaves the order of arguments open and a seed must
 * mean the same graph under any compiler. */
#include "support/random_nodes.h"

#define DRAW(g, ...)                                                                               \
    ((const char *[]){__VA_ARGS__})[draw(g, G_N_ELEMENTS(((const char *[]){__VA_ARGS__})))]

static bool fits(const RandomGraph *g, Shape shape)
{
    for (int d = 0; d < shape.rank; d++)
        if (shape.dims[d] < 1 && shape.dims[d] != BATCH)
            return false;
    return shape_elements(g, shape) <= g->most_elements;
}

static Shape with_dim(Shape shape, int axis, int size)
{
    shape.dims[axis] = size;
    return shape;
}

/* The shape with 1 in each dimension that is not in the set `kept`. */
static Shape only(Shape shape, int kept)
{
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = kept >> d & 1 ? shape.dims[d] : 1;
    return shape;
}

/* An axis of a fixed size, or -1. */
static int fixed_axis(RandomGraph *g, Shape shape)
{
    int axis = draw(g, shape.rank);
    return shape.dims[axis] == BATCH ? -1 : axis;
}

/* A result that the maker's next node reads. */
static const char *inner_result(RandomGraph *g, Shape shape, DataType type)
{
    const char *name = new_result(g, shape, type);
    ((RandomTensor *)g->tensors->pdata[g->tensors->len - 1])->is_read = true;
    return name;
}

static DataType statistics_type(const RandomGraph *g)
{
    return g->type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
}

/* A type below 8 bits cannot have a symbolic dimension. */
static DataType narrow_type(RandomGraph *g)
{
    static const DataType types[] = {TYPE_E4M3, TYPE_E5M2_FNUZ, TYPE_I8,
                                     TYPE_E2M1, TYPE_E2M3,      TYPE_I4};
    return types[draw(g, g->most_batch ? 3 : G_N_ELEMENTS(types))];
}

static bool unary(RandomGraph *g, const RandomTensor *x)
{
    const char *mode = DRAW(g, "relu_fwd", "relu_fwd", "identity", "neg", "abs", "tanh_fwd",
                            "sigmoid_fwd", "gelu_fwd", "gelu_approx_tanh_fwd", "swish_fwd",
                            "elu_fwd", "softplus_fwd", "erf", "sin", "floor");
    return new_node(g, "'type': '%s', 'in_0': %s, 'out_0': %s", mode, x->name,
                    new_result(g, x->shape, TYPE_UNSET));
}

static const char *broadcast_operand(RandomGraph *g, Shape shape)
{
    if (one_in(g, 8))
        return "0.75";
    return some_operand(g, one_in(g, 2) ? shape : only(shape, draw(g, 1 << shape.rank)));
}

static bool binary(RandomGraph *g, const RandomTensor *x)
{
    const char *mode = DRAW(g, "add", "add", "add", "mul", "mul", "sub", "max_op", "min_op",
                            "relu_bwd", "sigmoid_bwd", "gelu_bwd");
    const char *other = broadcast_operand(g, x->shape);
    bool swap = one_in(g, 3);
    return new_node(g, "'type': '%s', 'in_0': %s, 'in_1': %s, 'out_0': %s", mode,
                    swap ? other : x->name, swap ? x->name : other,
                    new_result(g, x->shape, TYPE_UNSET));
}

/* x itself is what is broadcast. */
static bool widen(RandomGraph *g, const RandomTensor *x)
{
    int axis = draw(g, x->shape.rank);
    Shape shape = with_dim(x->shape, axis, draw_size(g));
    if (x->shape.dims[axis] != 1 || !fits(g, shape))
        return false;
    const char *other = some_operand(g, shape);
    return new_node(g, "'type': 'sub', 'in_0': %s, 'in_1': %s, 'out_0': %s", other, x->name,
                    new_result(g, shape, TYPE_UNSET));
}

static bool choose(RandomGraph *g, const RandomTensor *x)
{
    const char *limit = new_input(g, only(x->shape, draw(g, 1 << x->shape.rank)), g->type);
    const char *other = broadcast_operand(g, x->shape);
    const char *test = inner_result(g, x->shape, TYPE_BOOL);
    new_node(g, "'type': 'cmp_gt', 'in_0': %s, 'in_1': %s, 'out_0': %s", x->name, limit, test);
    return new_node(g, "'type': 'binary_select', 'in_0': %s, 'in_1': %s, 'in_2': %s, 'out_0': %s",
                    x->name, other, test, new_result(g, x->shape, TYPE_UNSET));
}

static bool round_trip(RandomGraph *g, const RandomTensor *x)
{
    const char *narrow = inner_result(g, x->shape, narrow_type(g));
    new_node(g, "'type': 'identity', 'in_0': %s, 'out_0': %s", x->name, narrow);
    return new_node(g, "'type': 'mul', 'in_0': %s, 'in_1': 0.5, 'out_0': %s", narrow,
                    new_result(g, x->shape, TYPE_UNSET));
}

static bool reduction(RandomGraph *g, const RandomTensor *x)
{
    Shape shape = only(x->shape, draw(g, 1 << x->shape.rank));
    int64_t terms = shape_elements(g, x->shape) / shape_elements(g, shape);
    if (terms == 1)
        return false;
    const char *mode = terms < 100 && one_in(g, 2) ? DRAW(g, "add", "norm1", "norm2")
                                                   : DRAW(g, "avg", "avg", "max", "min", "amax");
    return new_node(g, "'type': 'reduction', 'mode': '%s', 'in': %s, 'out': %s", mode, x->name,
                    new_result(g, shape, TYPE_UNSET));
}

static bool softmax(RandomGraph *g, const RandomTensor *x)
{
    return new_node(g, "'type': 'softmax', 'p': %s, 's': %s", x->name,
                    new_result(g, x->shape, TYPE_UNSET));
}

/* Picks a norm: its name, and the set of axes along which its scale varies. */
static const char *draw_norm(RandomGraph *g, Shape shape, int *scaled, int *averaged)
{
    const char *kind = DRAW(g, "layernorm", "rmsnorm", "batchnorm");
    int all = (1 << shape.rank) - 1, trailing = all & (all << (1 + draw(g, shape.rank - 1)));
    *scaled = *kind == 'b' ? 2 : trailing;
    *averaged = *kind == 'b' ? all & ~2 : trailing;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = MAX(shape.dims[d], 1);
    return shape_elements(g, only(shape, *averaged)) >= 4 ? kind : NULL;
}

static const char *axes_option(RandomGraph *g, const char *kind, int axes)
{
    Shape list = {0};
    for (int d = 0; d < SHAPE_RANK; d++)
        if (axes >> d & 1)
            list.dims[list.rank++] = d;
    return *kind == 'b' ? "" : arena_printf(g->arena, ", 'axes': %s", dims_text(g, list));
}

static bool norm(RandomGraph *g, const RandomTensor *x)
{
    int scaled, averaged;
    const char *kind = draw_norm(g, x->shape, &scaled, &averaged), *saved = "";
    if (!kind)
        return false;
    const char *scale = new_input(g, only(x->shape, scaled), g->type);
    const char *bias = new_input(g, only(x->shape, scaled), g->type);
    if (*kind != 'r' && one_in(g, 3)) {
        const char *mean = new_result(g, only(x->shape, ~averaged), statistics_type(g));
        saved = arena_printf(g->arena, ", 'mean': %s, 'inv_variance': %s", mean,
                             new_result(g, only(x->shape, ~averaged), statistics_type(g)));
    }
    return new_node(g,
                    "'type': '%s', 'x': %s, 'scale': %s, 'bias': %s, 'epsilon': 0.01, 'y': %s%s%s",
                    kind, x->name, scale, bias, new_result(g, x->shape, TYPE_UNSET), saved,
                    axes_option(g, kind, averaged));
}

static bool norm_bwd(RandomGraph *g, const RandomTensor *dy)
{
    int scaled, averaged;
    const char *kind = draw_norm(g, dy->shape, &scaled, &averaged);
    if (!kind)
        return false;
    const char *x = new_input(g, dy->shape, g->type);
    const char *scale = new_input(g, only(dy->shape, scaled), g->type);
    const char *dscale = new_result(g, only(dy->shape, scaled), statistics_type(g));
    const char *dbias = new_result(g, only(dy->shape, scaled), statistics_type(g));
    return new_node(
        g,
        "'type': '%s_bwd', 'dy': %s, 'x': %s, 'scale': %s, 'dx': %s, 'dscale': %s, 'dbias': %s%s",
        kind, dy->name, x, scale, new_result(g, dy->shape, TYPE_UNSET), dscale, dbias,
        axes_option(g, kind, averaged));
}

static bool norm_inference(RandomGraph *g, const RandomTensor *x)
{
    const char *inputs[4];
    for (int i = 0; i < 4; i++)
        inputs[i] = new_input(g, only(x->shape, 2), statistics_type(g));
    return new_node(g,
                    "'type': 'batchnorm_inference', 'x': %s, 'mean': %s, 'inv_variance': %s, "
                    "'scale': %s, 'bias': %s, 'y': %s",
                    x->name, inputs[0], inputs[1], inputs[2], inputs[3],
                    new_result(g, x->shape, TYPE_UNSET));
}

static bool matmul(RandomGraph *g, const RandomTensor *x)
{
    int last = x->shape.rank - 1, size = draw_size(g);
    bool as_b = one_in(g, 4);
    Shape other = one_in(g, 2) ? x->shape : only(x->shape, 0),
          c = with_dim(x->shape, last - as_b, size);
    other.dims[last - as_b] = size;
    other.dims[last - !as_b] = x->shape.dims[last - as_b];
    if (!fits(g, c) || !fits(g, other))
        return false;
    const char *name = new_input(g, other, g->type);
    return new_node(g, "'type': 'matmul', 'a': %s, 'b': %s, 'c': %s", as_b ? name : x->name,
                    as_b ? x->name : name, new_result(g, c, TYPE_UNSET));
}

/* Products that share x, as in attention's projections and gated layers. */
static bool twin_products(RandomGraph *g, const RandomTensor *x)
{
    int last = x->shape.rank - 1;
    Shape c = with_dim(x->shape, last, draw_size(g));
    Shape w = with_dim(only(c, 1 << last), last - 1, x->shape.dims[last]);
    if (g->node_count > 9 || !fits(g, c) || !fits(g, w))
        return false;
    const char *results[2];
    for (int i = 0; i < 2; i++) {
        const char *weights = new_input(g, w, g->type);
        results[i] = inner_result(g, c, TYPE_UNSET);
        new_node(g, "'type': 'matmul', 'a': %s, 'b': %s, 'c': %s", x->name, weights, results[i]);
    }
    return new_node(g, "'type': 'mul', 'in_0': %s, 'in_1': %s, 'out_0': %s", results[0], results[1],
                    new_result(g, c, TYPE_UNSET));
}

static bool narrow_product(RandomGraph *g, const RandomTensor *x)
{
    int last = x->shape.rank - 1;
    Shape c = with_dim(x->shape, last, draw_size(g));
    Shape w = with_dim(only(c, 1 << last), last - 1, x->shape.dims[last]);
    if (!fits(g, c) || !fits(g, w))
        return false;
    static const DataType types[] = {TYPE_E4M3, TYPE_E5M2, TYPE_E4M3_FNUZ};
    DataType type = types[draw(g, G_N_ELEMENTS(types))];
    const char *a = inner_result(g, x->shape, type);
    const char *b = new_input(g, w, type);
    new_node(g, "'type': 'identity', 'in_0': %s, 'out_0': %s", x->name, a);
    return new_node(g, "'type': 'matmul', 'a': %s, 'b': %s, 'c': %s", a, b,
                    new_result(g, c, TYPE_UNSET));
}

/* Sums one mode of x against a matrix, and may move the new mode to the end. */
static bool contraction(RandomGraph *g, const RandomTensor *x)
{
    int axis = fixed_axis(g, x->shape), size = draw_size(g), rank = x->shape.rank;
    if (axis < 0)
        return false;
    char a[] = "abcde", d[] = "abcde";
    a[rank] = d[rank] = '\0';
    Shape shape = x->shape;
    for (int last = one_in(g, 2) ? rank - 1 : axis, i = axis; i <= last; i++) {
        d[i] = (char)(i < last ? a[i + 1] : 'z');
        shape.dims[i] = i < last ? shape.dims[i + 1] : size;
    }
    Shape matrix = {2, {size, x->shape.dims[axis]}};
    if (!fits(g, shape) || !fits(g, matrix))
        return false;
    const char *b = new_input(g, matrix, g->type);
    const char *added = one_in(g, 2) ? ""
                                     : arena_printf(g->arena, ", 'c': %s, 'beta': 0.5",
                                                    new_input(g, shape, g->type));
    const char *op = DRAW(g, "identity", "identity", "cos", "abs");
    return new_node(g,
                    "'type': 'contraction', 'equation': '%s,z%c->%s', 'a': %s, 'b': %s, 'op_a': "
                    "'%s', 'd': %s%s",
                    a, a[axis], d, x->name, b, op, new_result(g, shape, TYPE_UNSET), added);
}

/* A sliding window's geometry, with the sizes on both sides of it. */
typedef struct {
    Shape in, out, window;
    const char *options;
} Sliding;

/* Takes `shape` as the input, or `backward` as the output. */
static bool draw_sliding(RandomGraph *g, Shape shape, bool backward, bool dilates, Sliding *s)
{
    *s = (Sliding){shape, shape, {.rank = shape.rank - 2}, ""};
    Shape pre = s->window, post = s->window, stride = s->window, dilation = s->window;
    for (int d = 0; d < s->window.rank; d++) {
        int window = s->window.dims[d] = 1 + draw(g, 3), step = stride.dims[d] = 1 + one_in(g, 3);
        dilation.dims[d] = 1 + (dilates && one_in(g, 5));
        pre.dims[d] = draw(g, window);
        post.dims[d] = one_in(g, 4) ? draw(g, window) : pre.dims[d];
        int reach = dilation.dims[d] * (window - 1) + 1 - pre.dims[d] - post.dims[d];
        int spare = draw(g, step);
        if (backward)
            s->in.dims[2 + d] = MAX((shape.dims[2 + d] - 1) * step + reach + spare, 0);
        else
            s->out.dims[2 + d] =
                shape.dims[2 + d] < reach ? 0 : (shape.dims[2 + d] - reach) / step + 1;
    }
    s->options =
        arena_printf(g->arena, "'pre_padding': %s, 'post_padding': %s, 'stride': %s, '%s': %s",
                     dims_text(g, pre), dims_text(g, post), dims_text(g, stride),
                     dilates ? "dilation" : "window", dims_text(g, dilates ? dilation : s->window));
    return shape.rank > 2 && !has_inner_symbol(shape) && fits(g, s->in) && fits(g, s->out);
}

static bool convolution(RandomGraph *g, const RandomTensor *x)
{
    const char *kind = DRAW(g, "conv", "conv", "conv", "conv_dgrad", "conv_wgrad");
    bool dgrad = strcmp(kind, "conv_dgrad") == 0;
    int own = x->shape.dims[1], groups = one_in(g, 5) ? own : own % 2 == 0 && one_in(g, 4) ? 2 : 1;
    int other = groups * (groups == own && !one_in(g, 4) ? 1 : draw_size(g));
    Sliding s;
    if (!draw_sliding(g, x->shape, dgrad, true, &s))
        return false;
    (dgrad ? &s.in : &s.out)->dims[1] = other;
    Shape w = {x->shape.rank, {s.out.dims[1], s.in.dims[1] / groups}};
    memcpy(w.dims + 2, s.window.dims, s.window.rank * sizeof(int));
    if (!fits(g, s.in) || !fits(g, s.out) || !fits(g, w))
        return false;
    const char *mode = one_in(g, 5) ? "CONVOLUTION" : "CROSS_CORRELATION";
    bool wgrad = strcmp(kind, "conv_wgrad") == 0;
    const char *operand = new_input(g, wgrad ? s.out : w, g->type);
    return new_node(g, "'type': '%s', '%s': %s, '%s': %s, '%s': %s, 'conv_mode': '%s', %s", kind,
                    dgrad ? "dy" : "x", x->name, wgrad ? "dy" : "w", operand,
                    dgrad   ? "dx"
                    : wgrad ? "dw"
                            : "y",
                    new_result(g,
                               dgrad   ? s.in
                               : wgrad ? w
                                       : s.out,
                               TYPE_UNSET),
                    mode, s.options);
}

static bool pooling(RandomGraph *g, const RandomTensor *x)
{
    bool backward = one_in(g, 4);
    const char *mode =
        DRAW(g, "maxpool", "maxpool", "avgpool_include_padding", "avgpool_exclude_padding");
    const char *padding = *mode == 'm' && !one_in(g, 3) ? "neg_inf_pad" : "zero_pad", *index = "";
    Sliding s;
    if (!draw_sliding(g, x->shape, backward, false, &s))
        return false;
    if (*mode == 'm' && (backward || one_in(g, 3)))
        index = arena_printf(g->arena, ", 'index': %s",
                             (backward ? new_input : new_result)(g, s.out, TYPE_I32));
    return new_node(
        g, "'type': '%s', '%s': %s, '%s': %s, 'resample_mode': '%s', 'padding_mode': '%s', %s%s",
        backward ? "resample_bwd" : "resample", backward ? "dy" : "x", x->name,
        backward ? "dx" : "y", new_result(g, backward ? s.in : s.out, TYPE_UNSET), mode, padding,
        s.options, index);
}

/* To any size, by interpolation or by adaptive pooling. */
static bool resize(RandomGraph *g, const RandomTensor *x)
{
    const char *mode = DRAW(g, "bilinear", "nearest", "maxpool", "avgpool_exclude_padding");
    GString *stride = arena_text(g->arena), *post = arena_text(g->arena),
            *two = arena_text(g->arena), *half = arena_text(g->arena);
    Shape shape = x->shape;
    if (has_inner_symbol(shape))
        return false;
    for (int d = 2; d < shape.rank; d++) {
        int in = shape.dims[d], out = shape.dims[d] = one_in(g, 2) ? 2 * in : 1 + draw(g, 2 * in);
        const char *comma = d > 2 ? ", " : "";
        g_string_append_printf(stride, "%s[%d, %d]", comma, in, out);
        g_string_append_printf(post, "%s[%d, %d]", comma, 3 * out - 2 * in, 2 * out);
        g_string_append_printf(two, "%s[2, 1]", comma);
        g_string_append_printf(half, "%s[1, 2]", comma);
    }
    if (shape.rank < 3 || !fits(g, shape))
        return false;
    const char *options = *mode == 'm' || *mode == 'a'
                              ? arena_printf(g->arena, "'window': [%s]", stride->str)
                              : arena_printf(g->arena,
                                             "'window': [%s], 'pre_padding': [%s], 'post_padding': "
                                             "[%s], 'padding_mode': 'edge_val_pad'",
                                             two->str, half->str, post->str);
    return new_node(
        g, "'type': 'resample', 'x': %s, 'y': %s, 'resample_mode': '%s', 'stride': [%s], %s",
        x->name, new_result(g, shape, TYPE_UNSET), mode, stride->str, options);
}

static bool attention(RandomGraph *g, const RandomTensor *q)
{
    Shape keys = with_dim(q->shape, 2, draw_size(g));
    keys.dims[1] = one_in(g, 2) ? 1 : keys.dims[1];
    keys.dims[2] = one_in(g, 2) ? q->shape.dims[2] : keys.dims[2];
    if (q->shape.rank != 4 || q->type != g->type || g->type == TYPE_F64 || keys.dims[3] > 512 ||
        keys.dims[3] == BATCH || q->shape.dims[1] == BATCH || !fits(g, keys))
        return false;
    const char *k = new_input(g, keys, g->type);
    const char *v = new_input(g, keys, g->type);
    const char *causal = DRAW(g, "true", "false");
    return new_node(g,
                    "'type': 'sdpa', 'q': %s, 'k': %s, 'v': %s, 'o': %s, 'attn_scale_value': 0.25, "
                    "'causal_mask': %s",
                    q->name, k, v, new_result(g, q->shape, TYPE_UNSET), causal);
}

static bool block_scale(RandomGraph *g, const RandomTensor *x)
{
    int last = x->shape.rank - 1, block = 4 << draw(g, 4);
    if (x->shape.dims[last] % block)
        return false;
    const char *y = inner_result(g, x->shape, narrow_type(g));
    const char *scale =
        inner_result(g, with_dim(x->shape, last, x->shape.dims[last] / block), TYPE_E8M0);
    new_node(g, "'type': 'quantize', 'x': %s, 'y': %s, 'scale': %s, 'block_size': %d", x->name, y,
             scale, block);
    return new_node(g, "'type': 'dequantize', 'x': %s, 'scale': %s, 'y': %s, 'block_size': [%d]", y,
                    scale, new_result(g, x->shape, TYPE_UNSET), block);
}

/* Merges two dimensions, or splits one, or both. */
static bool reshape(RandomGraph *g, const RandomTensor *x)
{
    Shape shape = x->shape;
    int axis = has_inner_symbol(shape) ? -1 : fixed_axis(g, shape), factor = 2 + draw(g, 3);
    if (axis >= 0 && axis + 1 < shape.rank && shape.rank > 2 && one_in(g, 2)) {
        shape.dims[axis + 1] *= shape.dims[axis];
        memmove(shape.dims + axis, shape.dims + axis + 1, (--shape.rank - axis) * sizeof(int));
    }
    if (axis >= 0 && shape.rank < SHAPE_RANK && shape.dims[axis] % factor == 0 && !one_in(g, 3)) {
        memmove(shape.dims + axis + 1, shape.dims + axis, (shape.rank++ - axis) * sizeof(int));
        shape.dims[axis] = factor;
        shape.dims[axis + 1] /= factor;
    }
    return memcmp(&shape, &x->shape, sizeof shape) != 0 &&
           new_node(g, "'type': 'reshape', 'x': %s, 'y': %s", x->name,
                    new_result(g, shape, x->type));
}

static bool transpose(RandomGraph *g, const RandomTensor *x)
{
    int a = draw(g, x->shape.rank), b = draw(g, x->shape.rank);
    if (a == b)
        return false;
    Shape order = with_dim(with_dim((Shape){x->shape.rank, {0, 1, 2, 3, 4}}, a, b), b, a);
    Shape shape = with_dim(with_dim(x->shape, a, x->shape.dims[b]), b, x->shape.dims[a]);
    return new_node(g, "'type': 'transpose', 'x': %s, 'y': %s, 'permutation': %s", x->name,
                    new_result(g, shape, x->type), dims_text(g, order));
}

static bool slice(RandomGraph *g, const RandomTensor *x)
{
    GString *ranges = arena_text(g->arena);
    Shape shape = x->shape, steps = only(shape, 0);
    for (int d = 0; d < shape.rank; d++) {
        Shape range = {2, {0, shape.dims[d]}};
        if (shape.dims[d] > 1 && one_in(g, 2)) {
            range.dims[0] = draw(g, shape.dims[d] / 2 + 1);
            range.dims[1] -= draw(g, shape.dims[d] / 2);
            steps.dims[d] = 1 + one_in(g, 3);
            shape.dims[d] = (range.dims[1] - range.dims[0] - 1) / steps.dims[d] + 1;
        }
        g_string_append_printf(ranges, "%s%s", d ? ", " : "", dims_text(g, range));
    }
    return new_node(g, "'type': 'slice', 'x': %s, 'y': %s, 'slices': [%s], 'slice_strides': %s",
                    x->name, new_result(g, shape, x->type), ranges->str, dims_text(g, steps));
}

static bool concatenate(RandomGraph *g, const RandomTensor *x)
{
    int axis = fixed_axis(g, x->shape), size = draw_size(g);
    if (axis < 0)
        return false;
    size = one_in(g, 2) ? size : x->shape.dims[axis];
    Shape shape = with_dim(x->shape, axis, x->shape.dims[axis] + size);
    if (!fits(g, shape))
        return false;
    const char *other = some_operand(g, with_dim(x->shape, axis, size));
    return new_node(g, "'type': 'concatenate', 'inputs': [%s, %s], 'axis': %d, 'y': %s", other,
                    x->name, axis, new_result(g, shape, TYPE_UNSET));
}

static bool gather(RandomGraph *g, const RandomTensor *x)
{
    int axis = fixed_axis(g, x->shape), size = draw_size(g);
    if (axis < 0 || !fits(g, with_dim(x->shape, axis, size)))
        return false;
    const char *indices = new_input(g, (Shape){1, {size}}, one_in(g, 2) ? TYPE_I32 : TYPE_I64);
    return new_node(g, "'type': 'gather', 'x': %s, 'indices': %s, 'axis': %d, 'y': %s", x->name,
                    indices, axis, new_result(g, with_dim(x->shape, axis, size), x->type));
}

static bool rope(RandomGraph *g, const RandomTensor *x)
{
    int last = x->shape.rank - 1, pairs = x->shape.dims[last] / 2;
    if (pairs <= 0)
        return false;
    int width = 2 * (one_in(g, 2) ? pairs : 1 + draw(g, pairs));
    const char *freqs =
        new_input(g, with_dim(only(x->shape, 1 << (last - 1)), last, width), TYPE_F32);
    return new_node(g, "'type': 'rope', 'x': %s, 'freqs': %s, 'rope_dim': %d, 'y': %s", x->name,
                    freqs, width, new_result(g, x->shape, TYPE_UNSET));
}

NodeMaker *draw_maker(RandomGraph *g)
{
    static const struct {
        NodeMaker *make;
        int weight;
    } makers[] = {
        {unary, 8},          {binary, 10},        {widen, 5},     {choose, 1},
        {round_trip, 1},     {reduction, 5},      {softmax, 1},   {norm, 3},
        {norm_bwd, 1},       {norm_inference, 2}, {matmul, 4},    {contraction, 2},
        {convolution, 6},    {pooling, 3},        {resize, 1},    {attention, 2},
        {block_scale, 2},    {reshape, 4},        {transpose, 4}, {slice, 2},
        {concatenate, 2},    {gather, 1},         {rope, 1},      {twin_products, 1},
        {narrow_product, 1},
    };
    for (;;) {
        int i = draw(g, G_N_ELEMENTS(makers));
        if (draw(g, 10) < makers[i].weight)
            return makers[i].make;
    }
}
