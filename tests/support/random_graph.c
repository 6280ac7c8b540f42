#include "support/random_graph.h"

#include "support/random_nodes.h"

/* A maker may add more than are asked for. After an opening, whose tensors are large, few follow.
 */
enum { FEWEST_NODES = 2, MOST_NODES = 11, MOST_AFTER_OPENING = 3 };

int draw(RandomGraph *g, int count)
{
    return g_rand_int_range(g->random, 0, count);
}

bool one_in(RandomGraph *g, int count)
{
    return draw(g, count) == 0;
}

int draw_size(RandomGraph *g)
{
    static const int small[] = {1,  2,  3,  3,  4,  5,  6,  7,  8,  8, 9,
                                12, 16, 16, 17, 24, 31, 32, 33, 64, 65};
    static const int large[] = {40, 64, 96, 127, 128, 130, 200, 256, 257, 520, 1024, 1031, 4096};
    return g->large && one_in(g, 2) ? large[draw(g, G_N_ELEMENTS(large))]
                                    : small[draw(g, G_N_ELEMENTS(small))];
}

int64_t shape_elements(const RandomGraph *g, Shape shape)
{
    int64_t count = 1;
    for (int d = 0; d < shape.rank; d++)
        count *= shape.dims[d] == BATCH ? g->most_batch : shape.dims[d];
    return count;
}

bool has_inner_symbol(Shape shape)
{
    for (int d = 1; d < shape.rank; d++)
        if (shape.dims[d] == BATCH)
            return true;
    return false;
}

const char *dims_text(RandomGraph *g, Shape shape)
{
    GString *text = arena_text(g->arena);
    for (int d = 0; d < shape.rank; d++) {
        g_string_append(text, d ? ", " : "[");
        if (shape.dims[d] == BATCH)
            g_string_append(text, "'batch'");
        else
            g_string_append_printf(text, "%d", shape.dims[d]);
    }
    return g_string_append_c(text, ']')->str;
}

static RandomTensor *new_tensor(RandomGraph *g, Shape shape, DataType type, bool is_result)
{
    RandomTensor *tensor = ARENA_NEW(g->arena, RandomTensor, 1);
    const char *name = arena_printf(g->arena, "'%c%u'", is_result ? 't' : 'x', g->tensors->len);
    *tensor = (RandomTensor){name,  shape, type, is_result, false, is_result && one_in(g, 6),
                             false, false};
    g_ptr_array_add(g->tensors, tensor);
    return tensor;
}

const char *new_input(RandomGraph *g, Shape shape, DataType type)
{
    return new_tensor(g, shape, type, false)->name;
}

const char *new_result(RandomGraph *g, Shape shape, DataType type)
{
    if (type == TYPE_UNSET && !type_is_float(g->type))
        type = one_in(g, 4) ? TYPE_I64 : g->type;
    else if (type == TYPE_UNSET)
        type = g->type != TYPE_F64 && one_in(g, 3) ? TYPE_F32 : g->type;
    return new_tensor(g, shape, type, true)->name;
}

static bool is_data(const RandomGraph *g, const RandomTensor *tensor)
{
    return type_info[tensor->type].bits > 8 &&
           type_is_float(tensor->type) == type_is_float(g->type);
}

const char *new_lookup(RandomGraph *g, Shape shape)
{
    int axis = fixed_axis(g, shape), rows = draw_size(g);
    if (axis < 0 || !fits(g, with_dim(shape, axis, rows)))
        return new_input(g, shape, g->type);
    /* The indices may stand for two dimensions, as tokens do for a batch and a length. */
    Shape table = with_dim(shape, axis, rows), places = {1, {shape.dims[axis]}};
    if (axis > 0 && one_in(g, 2)) {
        places = (Shape){2, {shape.dims[axis - 1], shape.dims[axis]}};
        memmove(table.dims + axis - 1, table.dims + axis, (table.rank-- - axis) * sizeof(int));
        axis--;
    }
    const char *x = new_input(g, table, g->type);
    latest_tensor(g)->is_row_major = table.rank == 1;
    const char *indices = new_input(g, places, one_in(g, 2) ? TYPE_I32 : TYPE_I64);
    const char *y = inner_result(g, shape, g->type);
    new_node(g, "'type': 'gather', 'x': %s, 'indices': %s, 'axis': %d, 'y': %s", x, indices, axis,
             y);
    return y;
}

const char *new_operand(RandomGraph *g, Shape shape)
{
    return one_in(g, 12) ? new_lookup(g, shape) : new_input(g, shape, g->type);
}

int divisor_of(RandomGraph *g, int size)
{
    int divisor = size == BATCH ? size : 1 + draw(g, size);
    while (size % divisor)
        divisor++;
    return divisor;
}

Shape other_batches(RandomGraph *g, Shape shape)
{
    int style = draw(g, 3);
    for (int d = 0; d < shape.rank - 2; d++) {
        int size = shape.dims[d];
        if (style == 0)
            shape.dims[d] = 1;
        else if (style == 1)
            shape.dims[d] =
                size != BATCH && one_in(g, 3) ? size * (2 + draw(g, 2)) : divisor_of(g, size);
    }
    return shape;
}

Shape larger_batches(Shape shape, Shape other)
{
    for (int d = 0; d < shape.rank - 2; d++)
        shape.dims[d] = shape.dims[d] == BATCH ? BATCH : MAX(shape.dims[d], other.dims[d]);
    return shape;
}

const char *some_operand(RandomGraph *g, Shape shape)
{
    for (guint i = 0; i < g->tensors->len; i++) {
        const RandomTensor *tensor = g->tensors->pdata[i];
        if (is_data(g, tensor) && tensor->is_read && !tensor->is_hidden &&
            tensor->shape.rank == shape.rank &&
            memcmp(tensor->shape.dims, shape.dims, shape.rank * sizeof(int)) == 0 && one_in(g, 2))
            return tensor->name;
    }
    return new_operand(g, shape);
}

const char *broadcast_operand(RandomGraph *g, Shape shape)
{
    if (one_in(g, 8))
        return type_is_float(g->type) ? "0.75" : "10";
    shape = one_in(g, 2) ? shape : only(shape, draw(g, 1 << shape.rank));
    while (shape.rank > 1 && shape.dims[0] == 1 && one_in(g, 2))
        memmove(shape.dims, shape.dims + 1, --shape.rank * sizeof(int));
    return some_operand(g, shape);
}

bool new_node(RandomGraph *g, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = arena_vprintf(g->arena, format, args);
    va_end(args);
    g_string_append_printf(g->nodes, "%s\n  {%s}", g->node_count++ ? "," : "", text);
    return true;
}

/* Mostly packed in a usual order; else in any order, and sometimes with gaps. */
static Shape draw_strides(RandomGraph *g, const RandomTensor *tensor)
{
    Shape shape = tensor->shape, strides = {.rank = shape.rank};
    int order[SHAPE_RANK], first = shape.dims[0] == BATCH, style = draw(g, 6);
    for (int d = 0; d < shape.rank; d++)
        order[d] = style < 2 && d > 0 ? d % (shape.rank - 1) + 1 : d;
    for (int d = shape.rank - 1; style == 2 && d > first; d--) {
        int other = first + draw(g, d + 1 - first), axis = order[d];
        order[d] = order[other], order[other] = axis;
    }
    bool gaps = type_info[tensor->type].bits >= 8 && one_in(g, 5);
    for (int d = shape.rank - 1, stride = 1; d >= 0; d--) {
        strides.dims[order[d]] = stride += gaps && one_in(g, 3) ? 1 << draw(g, 4) : 0;
        stride *= MAX(shape.dims[order[d]], 1);
    }
    return strides;
}

static void declare(RandomGraph *g, GString *out, const RandomTensor *tensor)
{
    g_string_append_printf(out, "  {'name': %s, 'data_type': '%s', 'dims': %s", tensor->name,
                           type_info[tensor->type].json, dims_text(g, tensor->shape));
    if (tensor->is_hidden || (tensor->is_result && tensor->is_read && !tensor->is_output))
        g_string_append(out, ", 'virtual': true");
    else if (!has_inner_symbol(tensor->shape) && !tensor->is_row_major)
        g_string_append_printf(out, ", 'strides': %s", dims_text(g, draw_strides(g, tensor)));
    if (one_in(g, 16))
        g_string_append_printf(out, ", 'alignment': %d", MAX(type_info[tensor->type].bits / 8, 4));
    g_string_append_c(out, '}');
}

static Shape first_shape(RandomGraph *g)
{
    static const int ranks[] = {2, 2, 3, 3, 4, 4, 4, 4, 5};
    Shape shape = {.rank = ranks[draw(g, G_N_ELEMENTS(ranks))]};
    int symbolic = !g->most_batch ? -1 : one_in(g, 3) ? draw(g, shape.rank) : 0;
    do {
        for (int d = 0; d < shape.rank; d++)
            shape.dims[d] = d == symbolic ? BATCH : draw_size(g);
    } while (shape_elements(g, shape) > g->most_elements / 2);
    return shape;
}

/* Usually the latest result, so that there are chains to fuse; else any that is in use. */
static RandomTensor *draw_source(RandomGraph *g)
{
    bool latest = !one_in(g, 4);
    for (int i = (int)g->tensors->len - 1; i > 0; i--) {
        RandomTensor *tensor = g->tensors->pdata[i];
        if (tensor->is_result && is_data(g, tensor) && !tensor->is_hidden &&
            tensor->shape.rank > 1 && (latest || one_in(g, 2)))
            return tensor;
    }
    return g->first;
}

static NodeMaker *draw_maker(RandomGraph *g)
{
    const WeightedMaker *const lists[] = {random_pointwise, random_products, random_views,
                                          random_attention, random_integers};
    NodeMaker *chosen = NULL;
    for (int list = 0, total = 0; list < (int)G_N_ELEMENTS(lists); list++) {
        for (const WeightedMaker *maker = lists[list]; maker->make; maker++) {
            int weight = type_is_float(g->type) ? maker->on_floats : maker->on_integers;
            total += weight;
            chosen = weight && draw(g, total) < weight ? maker->make : chosen;
        }
    }
    return chosen;
}

char *random_graph(int seed, bool large)
{
    static const DataType types[] = {TYPE_F16, TYPE_F16, TYPE_F16,  TYPE_BF16, TYPE_BF16, TYPE_F32,
                                     TYPE_F32, TYPE_F32, TYPE_BF16, TYPE_F64,  TYPE_I32,  TYPE_I64};
    if (seed >= FIRST_IMAGE_SEED)
        return random_image_graph(seed, large);
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    RandomGraph graph = {arena, random, arena_list(arena), arena_text(arena), .large = large};
    RandomGraph *g = &graph;
    g->type = types[draw(g, G_N_ELEMENTS(types))];
    /* The reference multiplies integers slowly. */
    g->most_elements = !large ? 1 << 13 : type_is_float(g->type) ? 1 << 20 : 1 << 17;
    int nodes = FEWEST_NODES + draw(g, MOST_NODES - FEWEST_NODES);
    if (type_is_float(g->type) && one_in(g, 4)) {
        open_at_threshold(g);
        g->first = g->tensors->pdata[0];
        nodes = g->node_count + draw(g, MOST_AFTER_OPENING);
        nodes = MAX(nodes, 1);
    } else {
        g->most_batch = one_in(g, 4) ? 2 + draw(g, large ? 200 : 18) : 0;
        Shape shape = first_shape(g);
        (void)(one_in(g, 5) ? new_lookup(g, shape) : new_input(g, shape, g->type));
        g->first = latest_tensor(g);
        nodes += g->node_count;
    }
    while (g->node_count < nodes) {
        RandomTensor *x = draw_source(g);
        x->is_read |= draw_maker(g)(g, x);
    }

    GString *out = g_string_new(NULL);
    g_string_printf(out, "{'name': 'random %d',\n", seed);
    if (one_in(g, 2))
        g_string_append_printf(out, " 'compute_data_type': '%s',\n",
                               g->type == TYPE_F64 ? "double" : "float");
    if (g->most_batch)
        g_string_append_printf(out,
                               " 'symbols': {'batch': {'min': 1, 'max': %d, 'typical': %d}},\n",
                               g->most_batch, 1 + draw(g, g->most_batch));
    for (guint i = 0; i < g->tensors->len; i++)
        declare(g, g_string_append(out, i ? ",\n" : " 'tensors': [\n"), g->tensors->pdata[i]);
    g_string_append_printf(out, "],\n 'nodes': [%s]}", g->nodes->str);
    return g_strdelimit(g_string_free(out, false), "'", '"');
}
