/* Random networks over images whose batch, height and width are chosen at launch. They also keep
 * state, whose old and new values are read in any order. */
#include "support/random_graph.h"
#include "support/random_nodes.h"

enum { SLOTS = 12, STATE_WIDTH = 8, STATES = 2, LEAST_SIDE = 9 };

typedef struct {
    const char *name;
    int channels;
    int sides;   /* images with the same number have the same height and width */
    int least;   /* that a side can be */
    int doubled; /* how often its sides have been, less how often they were halved */
    bool is_read;
} Picture;

typedef struct {
    RandomGraph g; /* its `tensors` are their declarations */
    GPtrArray *pictures;
    GPtrArray *versions[STATES]; /* names, the latest last */
    int names;
} Network;

static const char *new_name(Network *n)
{
    return arena_printf(n->g.arena, "'t%d'", n->names++);
}

static G_GNUC_PRINTF(3, 4) const
    char *declare(Network *n, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *rest = arena_vprintf(n->g.arena, format, args);
    va_end(args);
    g_ptr_array_add(n->g.tensors, arena_printf(n->g.arena, "{'name': %s%s}", name, rest));
    return name;
}

/* A new picture like `x`. With a `least` side, its sides are others. */
static Picture *derived(Network *n, const Picture *x, int channels, int least, int doubled)
{
    Picture y = {
        new_name(n),          channels, least ? n->names : x->sides, least ? least : x->least,
        x->doubled + doubled, false};
    g_ptr_array_add(n->pictures, ARENA_COPY(n->g.arena, Picture, &y, 1));
    return n->pictures->pdata[n->pictures->len - 1];
}

static int draw_channels(Network *n)
{
    static const int counts[] = {3, 8, 8, 16, 16, 20, 32, 64};
    return counts[draw(&n->g, G_N_ELEMENTS(counts) - !n->g.large)];
}

static const char *new_filter(Network *n, int outputs, int inputs, int taps)
{
    const char *layout = DRAW(&n->g, "nhwc", "nchw");
    return declare(n, new_name(n), ", 'dims': [%d, %d, %d, %d], 'layout': '%s'", outputs, inputs,
                   taps, taps, layout);
}

static bool add_conv(Network *n, const Picture *x)
{
    RandomGraph *g = &n->g;
    const int taps = 1 + draw(g, 5), stride = 1 + draw(g, 3) / 2, dilation = 1 + one_in(g, 6);
    const int reach = (taps - 1) * dilation, padding = one_in(g, 3) ? draw(g, taps) : reach / 2;
    const int each = one_in(g, 3) && x->channels % 8 == 0 ? 1 << draw(g, 4) : x->channels;
    const int outputs = each < x->channels ? x->channels : draw_channels(n);
    if (x->least + 2 * padding <= reach)
        return false;
    const bool keeps_sides = stride == 1 && 2 * padding == reach;
    const int least = keeps_sides ? 0 : (x->least + 2 * padding - reach - 1) / stride + 1;
    const char *w = new_filter(n, outputs, each, taps);
    return new_node(
        g, "'type': 'conv', 'x': %s, 'w': %s, 'y': %s, 'padding': %d, 'stride': %d, 'dilation': %d",
        x->name, w, derived(n, x, outputs, least, 1 - stride)->name, padding, stride, dilation);
}

static bool add_transposed_conv(Network *n, const Picture *x)
{
    const int taps = 2 + draw(&n->g, 3), padding = taps > 2, outputs = draw_channels(n);
    if (x->doubled > 0)
        return false;
    const char *w = new_filter(n, x->channels, outputs, taps);
    return new_node(&n->g,
                    "'type': 'conv_dgrad', 'dy': %s, 'w': %s, 'dx': %s, 'padding': %d, 'stride': 2",
                    x->name, w, derived(n, x, outputs, 2 * x->least - 1, 1)->name, padding);
}

static bool add_pool(Network *n, const Picture *x)
{
    const int window = 2 + draw(&n->g, 2), padding = window - 2;
    const char *mode = DRAW(&n->g, "maxpool", "avgpool_include_padding", "avgpool_exclude_padding");
    return x->least >= 2 &&
           new_node(&n->g,
                    "'type': 'resample', 'mode': '%s', 'window': %d, 'stride': 2, 'padding': %d, "
                    "'x': %s, 'y': %s",
                    mode, window, padding, x->name,
                    derived(n, x, x->channels, x->least / 2, -1)->name);
}

static bool add_upsampling(Network *n, const Picture *x)
{
    const char *mode = DRAW(&n->g, "bilinear", "nearest");
    return x->doubled <= 0 &&
           new_node(&n->g,
                    "'type': 'resample', 'mode': '%s', 'stride': [[1, 2], [1, 2]], 'pre_padding': "
                    "[[1, 2], [1, 2]], 'post_padding': 1, 'x': %s, 'y': %s",
                    mode, x->name, derived(n, x, x->channels, 2 * x->least, 1)->name);
}

static bool add_padding(Network *n, const Picture *x)
{
    const int before = draw(&n->g, 4) - 1;
    const char *after = DRAW(&n->g, "0", "1", "'height % 2'", "'min(width, 3)'");
    return x->least + before > 0 &&
           new_node(&n->g,
                    "'type': 'pad', 'x': %s, 'pre_padding': [0, 0, %d, %d], "
                    "'post_padding': [0, 0, %s, %s], 'value': %d, 'y': %s",
                    x->name, before, before, after, after, before,
                    derived(n, x, x->channels, x->least + before, 0)->name);
}

static bool add_slice(Network *n, const Picture *x)
{
    return x->least > 2 &&
           new_node(&n->g,
                    "'type': 'slice', 'x': %s, 'slices': [null, null, [1, null], [2, null]], "
                    "'slice_strides': [1, 1, 1, 2], 'y': %s",
                    x->name, derived(n, x, x->channels, (x->least - 1) / 2, 0)->name);
}

static bool add_join(Network *n, const Picture *x)
{
    Picture *other = n->pictures->pdata[draw(&n->g, (int)n->pictures->len)];
    if (other->sides != x->sides || x->channels + other->channels > 96)
        return false;
    other->is_read = true;
    if (other->channels == x->channels && one_in(&n->g, 2))
        return new_node(&n->g, "'type': 'add', 'in_0': %s, 'in_1': %s, 'out_0': %s", x->name,
                        other->name, derived(n, x, x->channels, 0, 0)->name);
    const bool stacks = other->channels == x->channels && x->doubled <= 0;
    const Picture *y = stacks ? derived(n, x, x->channels, x->least, 1)
                              : derived(n, x, x->channels + other->channels, 0, 0);
    return new_node(&n->g, "'type': 'concatenate', 'inputs': [%s, %s], 'axis': %d, 'y': %s",
                    x->name, other->name, stacks ? 2 : 1, y->name);
}

static bool add_activation(Network *n, const Picture *x)
{
    const char *mode = DRAW(&n->g, "relu_fwd", "tanh_fwd", "neg");
    return new_node(&n->g, "'type': '%s', 'in_0': %s, 'out_0': %s", mode, x->name,
                    derived(n, x, x->channels, 0, 0)->name);
}

static bool add_ordering(Network *n, const Picture *x)
{
    const int axis = draw(&n->g, 4);
    const char *kind = DRAW(&n->g, "'sort'", "'sort', 'descending': true", "'scan'",
                            "'scan', 'mode': 'max', 'reverse': true", "'scan', 'exclusive': true");
    return new_node(&n->g, "'type': %s, 'axis': %d, 'x': %s, 'y': %s", kind, axis, x->name,
                    derived(n, x, x->channels, 0, 0)->name);
}

static const char *some_version(Network *n)
{
    const GPtrArray *versions = n->versions[draw(&n->g, STATES)];
    return versions->pdata[draw(&n->g, (int)versions->len)];
}

/* A row of state for each image: made from the picture, or read from some version of a state. */
static const char *new_rows(Network *n, const Picture *x)
{
    RandomGraph *g = &n->g;
    const char *rows = new_name(n);
    if (one_in(g, 3)) {
        new_node(g, "'type': 'gather', 'x': %s, 'indices': 'slots', 'y': %s", some_version(n),
                 rows);
    } else if (one_in(g, 4)) {
        new_node(g, "'type': 'slice', 'x': %s, 'slices': [[1, 'batch + 1'], null], 'y': %s",
                 some_version(n), rows);
    } else {
        const char *pooled = new_name(n), *flat = new_name(n);
        new_node(g, "'type': 'reduction', 'mode': 'max', 'axes': [2, 3], 'in': %s, 'out': %s",
                 x->name, pooled);
        new_node(g, "'type': 'reshape', 'x': %s, 'dim': [-1, %d], 'y': %s", pooled, x->channels,
                 flat);
        new_node(g, "'type': 'matmul', 'a': %s, 'b': %s, 'c': %s", flat,
                 declare(n, new_name(n), ", 'dims': [%d, %d]", x->channels, STATE_WIDTH), rows);
    }
    return rows;
}

static bool add_state_change(Network *n, const Picture *x)
{
    GPtrArray *versions = n->versions[draw(&n->g, STATES)];
    const char *last = versions->pdata[versions->len - 1], *next = new_name(n);
    if (one_in(&n->g, 4)) {
        new_node(&n->g, "'type': 'sub', 'in_0': %s, 'in_1': %s, 'out_0': %s", last, some_version(n),
                 next);
    } else {
        const char *mode = DRAW(&n->g, "replace", "replace", "add", "max");
        new_node(&n->g,
                 "'type': 'index_copy', 'mode': '%s', 'x': %s, 'indices': 'slots', 'updates': %s, "
                 "'y': %s",
                 mode, last, new_rows(n, x), next);
    }
    g_ptr_array_add(versions, (void *)next);
    return false; /* it may not have read the picture */
}

static bool add_state_reader(Network *n, const Picture *x)
{
    const char *rows = new_rows(n, x), *sums = new_name(n), *shaped = new_name(n);
    new_node(&n->g, "'type': 'reduction', 'mode': 'min', 'axes': [1], 'in': %s, 'out': %s", rows,
             sums);
    new_node(&n->g, "'type': 'reshape', 'x': %s, 'dim': [-1, 1, 1, 1], 'y': %s", sums, shaped);
    if (one_in(&n->g, 3))
        declare(n, rows, "%s", "");
    return new_node(&n->g, "'type': 'add', 'in_0': %s, 'in_1': %s, 'out_0': %s", x->name, shaped,
                    derived(n, x, x->channels, 0, 0)->name);
}

static bool (*const makers[])(Network *n, const Picture *x) = {
    add_conv,         add_conv,         add_conv,        add_conv,         add_transposed_conv,
    add_pool,         add_upsampling,   add_padding,     add_slice,        add_join,
    add_join,         add_activation,   add_ordering,    add_state_change, add_state_change,
    add_state_change, add_state_reader, add_state_reader};

static void declare_ends(Network *n)
{
    for (guint i = 1; i < n->pictures->len; i++) {
        const Picture *picture = n->pictures->pdata[i];
        if (!picture->is_read)
            declare(n, picture->name, ", 'layout': '%s'", DRAW(&n->g, "nhwc", "nchw"));
    }
    for (int s = 0; s < STATES; s++) {
        const GPtrArray *versions = n->versions[s];
        if (!strstr(n->g.nodes->str, versions->pdata[0]))
            continue;
        declare(n, versions->pdata[0], ", 'dims': [%d, %d], 'state': true", SLOTS, STATE_WIDTH);
        if (versions->len > 1)
            declare(n, versions->pdata[versions->len - 1], ", 'updates': %s",
                    (const char *)versions->pdata[0]);
    }
    if (strstr(n->g.nodes->str, "'slots'"))
        declare(n, "'slots'", ", 'dims': ['batch'], 'data_type': 'int32'");
}

char *random_image_graph(int seed, bool large)
{
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    Network n = {{arena, random, arena_list(arena), arena_text(arena), .large = large},
                 .pictures = arena_list(arena)};
    for (int s = 0; s < STATES; s++)
        g_ptr_array_add(n.versions[s] = arena_list(arena), (void *)new_name(&n));
    const Picture *first = derived(&n, &(Picture){0}, draw_channels(&n), LEAST_SIDE, 0);
    declare(&n, first->name, ", 'dims': ['batch', %d, 'height', 'width'], 'layout': '%s'",
            first->channels, DRAW(&n.g, "nhwc", "nchw"));
    for (const int nodes = 3 + draw(&n.g, 10); n.g.node_count < nodes || n.pictures->len < 2;) {
        const int back = draw(&n.g, 3) / 2 * draw(&n.g, 1 << 16);
        Picture *x = n.pictures->pdata[n.pictures->len - 1 - back % n.pictures->len];
        x->is_read |= makers[draw(&n.g, G_N_ELEMENTS(makers))](&n, x);
    }
    declare_ends(&n);

    g_ptr_array_add(n.g.tensors, NULL);
    g_autofree char *tensors = g_strjoinv(",\n  ", (char **)n.g.tensors->pdata);
    const int side = large ? 90 : 20;
    return g_strdelimit(
        g_strdup_printf("{'name': 'random %d', 'io_data_type': '%s',\n 'symbols': {'batch': "
                        "{'max': %d}, 'height': {'min': %d, 'max': %d}, 'width': {'min': %d, "
                        "'max': %d}},\n 'tensors': [\n  %s],\n 'nodes': [%s]}",
                        seed, DRAW(&n.g, "half", "half", "bfloat16", "float"), large ? 6 : 3,
                        LEAST_SIDE, side, LEAST_SIDE, side, tensors, n.g.nodes->str),
        "'", '"');
}
