/* First nodes whose sizes lie on either side of a threshold at which the compiler changes kernels.
 * Each names the file that has its thresholds. */
#include "support/random_nodes.h"

#define PICK(g, ...)                                                                               \
    ((const int[]){__VA_ARGS__})[draw(g, G_N_ELEMENTS(((const int[]){__VA_ARGS__})))]

/* At the threshold, or just either side: by an element, or by a vector. */
static int near(RandomGraph *g, int threshold)
{
    return threshold + (threshold > 16 ? PICK(g, -8, -1, 0, 0, 1, 1, 8) : PICK(g, -1, 0, 1));
}

static const RandomTensor *first_input(RandomGraph *g, Shape shape)
{
    new_input(g, shape, g->type);
    g->most_elements = MAX(g->most_elements, (int)shape_elements(g, shape));
    return latest_tensor(g);
}

/* kernels/reduce/select.c: held, streamed and split rows, which lie along memory or across it. */
static void long_rows(RandomGraph *g)
{
    bool across = one_in(g, 2);
    int length =
        near(g, across ? PICK(g, 64, 128, 512, 4096) : PICK(g, 64, 512, 2048, 32768, 32768));
    /* Twice and four times the compute units of the usual chips: 104, 132, 256 and 304. */
    int rows =
        one_in(g, 2) ? 1 + draw(g, 9) : near(g, PICK(g, 132, 132, 104, 256, 304) * 2 << draw(g, 2));
    int most = g->large ? 9 << 20 : 1 << 16;
    rows =
        (int64_t)rows * length <= most && (length < 32000 || one_in(g, 8)) ? rows : 1 + draw(g, 2);
    Shape shape = across ? (Shape){2, {length, rows + 1}} : (Shape){2, {rows, length}};
    RandomTensor *x = (RandomTensor *)first_input(g, shape);
    x->is_row_major = true;
    if (!across && one_in(g, 3)) {
        new_node(g, "'type': 'softmax', 'p': %s, 's': %s", x->name,
                 new_result(g, shape, TYPE_UNSET));
        return;
    }
    const char *mode = DRAW(g, "avg", "max", "norm2");
    const char *summary = inner_result(g, with_dim(shape, !across, 1), g->type);
    new_node(g, "'type': 'reduction', 'mode': '%s', 'axes': [%d], 'in': %s, 'out': %s", mode,
             !across, x->name, summary);
    new_node(g, "'type': 'sub', 'in_0': %s, 'in_1': %s, 'out_0': %s", x->name, summary,
             new_result(g, shape, TYPE_UNSET));
}

/* fuse/anchors.c: a window of up to 64 taps is one thread's. */
static void wide_window(RandomGraph *g)
{
    int height = PICK(g, 7, 8, 8, 5), width = height == 8 ? 8 + draw(g, 2) : height == 7 ? 9 : 13;
    Shape out = {4, {2, 0, 0, 0}};
    for (int d = 1; d < out.rank; d++)
        out.dims[d] = 1 + draw(g, g->large ? 24 : 4);
    Shape in = with_dim(with_dim(out, 2, out.dims[2] + height - 1), 3, out.dims[3] + width - 1);
    const char *x = first_input(g, in)->name, *mode = DRAW(g, "maxpool", "avgpool_include_padding");
    new_node(g,
             "'type': 'resample', 'x': %s, 'y': %s, 'mode': '%s', 'window': [%d, %d], 'stride': 1",
             x, new_result(g, out, TYPE_UNSET), mode, height, width);
}

/* In kernels/contract/, select_einsum.c: up to 16 results are a reduction. tiles.c: sums of 512 and
 * 2048 terms may be split. select.c: a product of 2^29 terms may repack its operands. */
static void edge_product(RandomGraph *g)
{
    int kind = draw(g, g->large ? 3 : 2);
    int m = kind == 0   ? 1 << draw(g, 3)
            : kind == 1 ? 8 + draw(g, g->large ? 130 : 9)
                        : near(g, 1024);
    int n = kind == 0 ? near(g, 16 / m) : kind == 1 ? near(g, 24) : near(g, 1024);
    int k = near(g, kind == 2 ? 512 : PICK(g, 512, 2048));
    const char *a = first_input(g, (Shape){2, {m, k}})->name,
               *b = new_operand(g, (Shape){2, {k, n}});
    g->most_elements = MAX(g->most_elements, m * n);
    new_node(g, "'type': 'matmul', 'a': %s, 'b': %s, 'c': %s", a, b,
             new_result(g, (Shape){2, {m, n}}, TYPE_UNSET));
}

/* kernels/window/select.c: 8 and 16 pairs of channels to a group, 9 taps, and images of 2^20
 * elements. In kernels/contract/, halo/halo.c: groups of 4, 8 and 16. select_conv.c: large stems
 * of under 16 channels. */
static void edge_convolution(RandomGraph *g)
{
    int inputs = PICK(g, 1, 1, 2, 3, 4, 4, 5, 8, 15, 16, 17);
    int outputs = one_in(g, 2) ? inputs : PICK(g, 1, 4, 8, 16, 17);
    int groups = inputs == 1 ? 8 << draw(g, 3) : PICK(g, 1, 2, 4, 4), taps = PICK(g, 3, 3, 5, 7);
    int side = 5 + draw(g, 8), stride = 1 + one_in(g, 3), batch = 1 + draw(g, 3);
    if (g->large && one_in(g, 2)) {
        outputs = groups == 1 ? 64 : outputs;
        side = near(g, 64);
        batch = MAX((1 << 20) / (64 * 64 * groups * MAX(inputs, outputs)), 1);
    }
    int result = (side - 1) / stride + 1, direction = draw(g, 4);
    const Shape shapes[] = {{4, {batch, groups * inputs, side, side}},
                            {4, {groups * outputs, inputs, taps, taps}},
                            {4, {batch, groups * outputs, result, result}}};
    static const struct {
        const char *type, *roles[3];
        int shapes[3];
    } forms[] = {{"conv", {"x", "w", "y"}, {0, 1, 2}},
                 {"conv_dgrad", {"dy", "w", "dx"}, {2, 1, 0}},
                 {"conv_wgrad", {"x", "dy", "dw"}, {0, 2, 1}}};
    const int *order = forms[direction % 3].shapes;
    const char *const *roles = forms[direction % 3].roles;
    const char *first = first_input(g, shapes[order[0]])->name,
               *second = new_operand(g, shapes[order[1]]);
    new_node(g, "'type': '%s', '%s': %s, '%s': %s, '%s': %s, 'padding': %d, 'stride': %d",
             forms[direction % 3].type, roles[0], first, roles[1], second, roles[2],
             new_result(g, shapes[order[2]], TYPE_UNSET), taps / 2, stride);
}

/* kernels/attention/: few queries, long walks that are split, operands
 * that are repacked, and head sizes. */
static void edge_attention(RandomGraph *g)
{
    int queries = one_in(g, 2) ? 1 + draw(g, 4) : near(g, g->large ? PICK(g, 64, 128, 512) : 32);
    int keys = near(g, g->large ? PICK(g, 64, 512, 1024, 4096) : queries < 8 ? 1024 : 64);
    int width = g->large ? near(g, PICK(g, 64, 128, 256)) : near(g, 32), heads = 1 << draw(g, 2);
    const RandomTensor *q = first_input(g, (Shape){4, {1, heads, queries, width}});
    g->most_elements = MAX(g->most_elements, keys * width);
    add_attention(g, q, (Shape){4, {1, 1, keys, width}});
}

/* fuse/fuser.h: a kernel takes about 600 operations. */
static void long_chain(RandomGraph *g)
{
    Shape shape = {2, {3, draw_size(g)}};
    const char *x = first_input(g, shape)->name;
    for (int i = 0, count = 150 + draw(g, 200); i < count; i++) {
        const char *next =
            i + 1 < count ? hidden_result(g, shape, g->type) : new_result(g, shape, g->type);
        new_node(g, "'type': '%s', 'in_0': %s, 'in_1': 0.75, 'out_0': %s", i % 2 ? "mul" : "sub", x,
                 next);
        x = next;
    }
}

void open_at_threshold(RandomGraph *g)
{
    static void (*const openings[])(RandomGraph *) = {
        long_rows,        long_rows,      long_rows,        wide_window,
        edge_product,     edge_product,   edge_convolution, edge_convolution,
        edge_convolution, edge_attention, edge_attention};
    (one_in(g, 60) ? long_chain : openings[draw(g, G_N_ELEMENTS(openings))])(g);
}
