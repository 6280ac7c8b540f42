/* Random blocks of convolutional networks, planned for two compute units so that they count as
 * large. They mix concatenation in place, prologues, statistics and changes of layout. */
#include "support/trial.h"

enum { MOST_IMAGES = 8 };

typedef struct {
    GRand *random;
    GString *tensors, *nodes;
    int count, channels[MOST_IMAGES];
    bool is_read[MOST_IMAGES];
} Block;

static int draw(Block *b, int count)
{
    return g_rand_int_range(b->random, 0, count);
}

static const char *layout(Block *b)
{
    return draw(b, 4) ? "channels_last" : "row_major";
}

/* Usually the latest. */
static int read_image(Block *b)
{
    const int image = draw(b, 3) ? b->count - 1 : draw(b, b->count);
    b->is_read[image] = true;
    return image;
}

/* An input that goes with the next image, under the name wN. */
static void add_weights(Block *b, int outputs, int inputs, int side)
{
    g_string_append_printf(b->tensors, JSON(, {"name": "w%d", "dims": [%d, %d, %d, %d], "layout": "%s"}),
                                              b->count, outputs, inputs, side, side, layout(b));
}

/* Each of these adds the nodes that make image `y` from `x`, and returns its channels. */
/* clang-format off */
static int convolution(Block *b, int x, int y)
{
    const int side = draw(b, 3) ? 1 : 3, depthwise = side == 3 && draw(b, 2);
    const int outputs = depthwise ? b->channels[x] : draw(b, 8) ? 8 * (1 + draw(b, 4)) : 12;
    add_weights(b, outputs, depthwise ? 1 : b->channels[x], side);
    g_string_append_printf(b->nodes, JSON({"type": "conv", "x": "t%d", "w": "w%d", "padding": %d, "y": "t%d"},), x, y, side / 2, y);
    return outputs;
}

static int pooling(Block *b, int x, int y)
{
    g_string_append_printf(b->nodes, JSON({"type": "resample", "mode": "%s", "x": "t%d", "window": 3, "padding": 1, "stride": 1, "y": "t%d"},),
                           draw(b, 2) ? "maxpool" : "avgpool_include_padding", x, y);
    return b->channels[x];
}

static int activation(Block *b, int x, int y)
{
    add_weights(b, 1, b->channels[x], 1);
    g_string_append_printf(b->nodes, JSON({"type": "add", "in_0": "t%d", "in_1": "w%d", "out_0": "u%d"},
                                          {"type": "relu", "in_0": "u%d", "out_0": "t%d"},), x, y, y, y, y);
    return b->channels[x];
}

static int gate(Block *b, int x, int y)
{
    g_string_append_printf(b->nodes, JSON({"type": "reduction", "mode": "avg", "in": "t%d", "axes": [2, 3], "out": "m%d"},
                                          {"type": "sigmoid", "in_0": "m%d", "out_0": "u%d"},
                                          {"type": "mul", "in_0": "t%d", "in_1": "u%d", "out_0": "t%d"},), x, y, y, y, x, y, y);
    return b->channels[x];
}

static int norm(Block *b, int x, int y)
{
    add_weights(b, 1, b->channels[x], 1);
    g_string_append_printf(b->nodes, JSON({"type": %s, "x": "t%d", "scale": "w%d", "bias": "w%d", "epsilon": 1e-3, "y": "t%d"},),
                           draw(b, 2) ? "\"batchnorm\"" : "\"groupnorm\", \"groups\": 4", x, y, y, y);
    return b->channels[x];
}

static int concatenation(Block *b, int x, int y)
{
    int channels = b->channels[x];
    g_string_append(b->nodes, "{\"type\": \"concatenate\", \"axis\": 1, \"inputs\": [");
    for (int more = 1 + draw(b, 2); more > 0; more--) {
        const int other = draw(b, b->count);
        g_string_append_printf(b->nodes, "\"t%d\", ", other);
        b->is_read[other] = true;
        channels += b->channels[other];
    }
    g_string_append_printf(b->nodes, "\"t%d\"], \"y\": \"t%d\"},", x, y);
    return channels;
}
/* clang-format on */

static const char *random_block(int seed, bool any_batch)
{
    static int (*const makers[])(Block *, int, int) = {
        convolution, convolution, convolution, convolution,   pooling,
        activation,  gate,        norm,        concatenation, concatenation};
    static const char *const types[] = {"half", "half", "bfloat16", "float"};
    static const int sizes[][3] = {{2, 32, 32}, {3, 19, 18}, {1, 7, 10}, {2, 5, 3}};
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)seed);
    g_autoptr(GString) tensors = g_string_new(""), nodes = g_string_new("");
    Block block = {random, tensors, nodes, .count = 1, .channels = {16}}, *b = &block;
    const int *size = sizes[draw(b, G_N_ELEMENTS(sizes))];
    g_string_printf(tensors, JSON({"name": "t0", "dims": [%s, 16, %d, %d], "layout": "%s"}),
                                   any_batch ? "\"n\"" : textf("%d", size[0]), size[1], size[2],
                                   layout(b));
    for (const int count = 4 + draw(b, MOST_IMAGES - 3); b->count < count; b->count++) {
        const int x = read_image(b), maker = b->count == 1 ? 0 : draw(b, G_N_ELEMENTS(makers));
        b->channels[b->count] = makers[maker](b, x, b->count);
    }
    for (int i = 1; i < b->count; i++)
        if (!b->is_read[i] || !draw(b, 8))
            g_string_append_printf(tensors, JSON(, {"name": "t%d", "layout": "%s"}), i, layout(b));
    g_string_truncate(nodes, nodes->len - 1);
    return textf(JSON({"io_data_type": "%s", "tensors": [%s], "nodes": [%s]}),
                       types[draw(b, G_N_ELEMENTS(types))], tensors->str, nodes->str);
}

/* HGC_BLOCK_SEEDS=FIRST:COUNT picks others. */
Test(random_blocks, agree_with_the_reference)
{
    char *rest = NULL;
    const char *given = g_getenv("HGC_BLOCK_SEEDS");
    const int first = given ? (int)g_ascii_strtoll(given, &rest, 10) : 0;
    const int count = rest && *rest == ':' ? (int)g_ascii_strtoll(rest + 1, NULL, 10) : 4;
    for (int seed = first; seed < first + count; seed++) {
        const bool any_batch = seed % 7 == 6;
        g_autoptr(Trial) t = trial_new(
            random_block(seed, any_batch), .arch = amd_families[seed % AMD_FAMILY_COUNT],
            .compute_units = 2, .dims = any_batch ? "n=1:3" : NULL, .seed = (uint64_t)seed);
        trial_verify(t);
    }
}
