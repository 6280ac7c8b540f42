#include "support/random_graph.h"

#include "reference/inputs.h"
#include "support/random_nodes.h"
#include "support/runner.h"
#include "tensors/file.h"

#include <glib/gstdio.h>

/* A maker may add one more than is asked for. */
enum { FEWEST_NODES = 2, MOST_NODES = 12 };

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
    *tensor = (RandomTensor){name, shape, type, is_result, false, is_result && one_in(g, 6)};
    g_ptr_array_add(g->tensors, tensor);
    return tensor;
}

const char *new_input(RandomGraph *g, Shape shape, DataType type)
{
    return new_tensor(g, shape, type, false)->name;
}

const char *new_result(RandomGraph *g, Shape shape, DataType type)
{
    if (type == TYPE_UNSET)
        type = g->type != TYPE_F64 && one_in(g, 3) ? TYPE_F32 : g->type;
    return new_tensor(g, shape, type, true)->name;
}

static bool is_data(const RandomTensor *tensor)
{
    return !type_must_round(tensor->type);
}

const char *some_operand(RandomGraph *g, Shape shape)
{
    for (guint i = 0; i < g->tensors->len; i++) {
        const RandomTensor *tensor = g->tensors->pdata[i];
        if (is_data(tensor) && tensor->is_read && tensor->shape.rank == shape.rank &&
            memcmp(tensor->shape.dims, shape.dims, shape.rank * sizeof(int)) == 0 && one_in(g, 2))
            return tensor->name;
    }
    return new_input(g, shape, g->type);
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
    if (tensor->is_result && tensor->is_read && !tensor->is_output)
        g_string_append(out, ", 'virtual': true");
    else if (!has_inner_symbol(tensor->shape))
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
        if (tensor->is_result && is_data(tensor) && (latest || one_in(g, 2)))
            return tensor;
    }
    return g->tensors->pdata[0];
}

static NodeMaker *draw_maker(RandomGraph *g)
{
    const WeightedMaker *const lists[] = {random_pointwise, random_products, random_views};
    NodeMaker *chosen = NULL;
    for (int list = 0, total = 0; list < (int)G_N_ELEMENTS(lists); list++) {
        for (const WeightedMaker *maker = lists[list]; maker->make; maker++) {
            total += maker->weight;
            chosen = draw(g, total) < maker->weight ? maker->make : chosen;
        }
    }
    return chosen;
}

char *random_graph(int seed, bool large)
{
    static const DataType types[] = {TYPE_F16, TYPE_F16, TYPE_F16, TYPE_BF16, TYPE_BF16,
                                     TYPE_F32, TYPE_F32, TYPE_F32, TYPE_F32,  TYPE_F64};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    RandomGraph graph = {arena, random, arena_list(arena), arena_text(arena), .large = large};
    RandomGraph *g = &graph;
    g->type = types[draw(g, G_N_ELEMENTS(types))];
    g->most_elements = large ? 1 << 20 : 1 << 13;
    g->most_batch = one_in(g, 4) ? 2 + draw(g, large ? 200 : 18) : 0;
    new_input(g, first_shape(g), g->type);
    for (int nodes = FEWEST_NODES + draw(g, MOST_NODES - FEWEST_NODES); g->node_count < nodes;) {
        RandomTensor *x = draw_source(g);
        x->is_read |= draw_maker(g)(g, x);
    }

    GString *out = g_string_new(NULL);
    g_string_printf(out, "{'name': 'random %d',\n 'compute_data_type': '%s',\n", seed,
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

/* Every input of a fixed size but the first. */
static bool write_weights(const Graph *graph, const TensorSet *set, const char *path, Diag *diag)
{
    g_autoptr(TensorSet) weights = tensor_set_new();
    for (int t = 1; t < graph->tensor_count; t++) {
        const Tensor *tensor = graph->tensors[t];
        if (tensor_is_bound(tensor) && !tensor->producer &&
            extent_is_fixed(extent_product(tensor->dims, tensor->rank)))
            tensor_set_add(weights, tensor_set_find(set, tensor->uid));
    }
    return tensor_set_write(weights, false, path, diag);
}

static bool build_agrees(const char *text, const Graph *graph, TensorSet *set,
                         CompileOptions options, Placement placement, Diag *diag)
{
    g_autoptr(Runner) runner = runner_new(text, options, placement, false, diag);
    if (runner && executor_run(runner->executor, set, diag) &&
        agrees_with_reference(graph, set, options.plan.allow_narrowing, diag))
        return true;
    return diag_fail(diag, STATUS_BAD_INPUT, "that was %s%s, at batch=%d",
                     options.plan.no_fuse ? "unfused"
                     : options.weights    ? "with weights"
                                          : "fused",
                     options.plan.allow_narrowing ? " and narrowing" : "", (int)set->symbols[0]);
}

bool random_graph_agrees(int seed, bool large, Placement placement, Diag *diag)
{
    g_autofree char *text = random_graph(seed, large), *path = NULL;
    g_autoptr(Graph) graph = graph_read(text, strlen(text), NULL, diag);
    if (!graph)
        return false;
    int64_t batch = graph->symbol_count ? 1 + seed % graph->symbols[0].max : 0;
    g_autoptr(TensorSet) set = tensor_set_of_graph(graph, &batch);
    if (!inputs_generate(graph, set, seed, INPUTS_CONSISTENT, diag) ||
        !build_agrees(text, graph, set, (CompileOptions){0}, placement, diag) ||
        !build_agrees(text, graph, set, (CompileOptions){.plan.no_fuse = true}, placement, diag))
        return false;
    if (seed % 2 == 0)
        return true;
    g_close(g_file_open_tmp("hgc-weights-XXXXXX", &path, NULL), NULL);
    CompileOptions options = {.weights = path, .plan.allow_narrowing = seed % 4 == 3};
    bool agrees = path && write_weights(graph, set, path, diag) &&
                  build_agrees(text, graph, set, options, placement, diag);
    g_unlink(path);
    return agrees;
}
