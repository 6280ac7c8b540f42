/* Products of one input with several weights, such as Q, K and V, become one wider product whose
 * result is sliced. Quantised weights are joined as they are stored, before the nodes that decode
 * them. */
#include "graph/passes/passes.h"

/* Nodes between stored weights and their product. */
enum { MOST_STEPS = 8 };

typedef struct {
    const Node *matmul, *add, *multiply; /* NULL without a bias, or a constant factor after it */
    Tensor *weights, *bias, *factor, *result;
} Product;

static bool is_decoding_step(const Node *node, int axis)
{
    if (node->kind == NODE_DEQUANTIZE)
        return node->block_scale.block[axis] == 1;
    const PointwiseMode mode = node->kind == NODE_POINTWISE ? node->pointwise.mode : PW_ABS;
    return node->kind == NODE_TRANSPOSE || node->kind == NODE_RESHAPE || mode == PW_IDENTITY ||
           mode == PW_ADD || mode == PW_SUB || mode == PW_MUL;
}

/* The axis of one of its producer's operands that is, whole, an axis of `result`; else -1. */
static int operand_axis(const Tensor *result, const Tensor *operand, int axis)
{
    const Node *node = result->producer;
    int own = axis - (result->rank - operand->rank);
    if (node->kind == NODE_TRANSPOSE)
        own = node->transpose.permutation[axis];
    if (node->kind == NODE_RESHAPE)
        for (own = operand->rank - 1; own >= 0; own--)
            if (extent_equal(operand->dims[own], result->dims[axis]) &&
                extent_equal(extent_product(operand->dims, own),
                             extent_product(result->dims, axis)))
                break;
    return own >= 0 && extent_equal(operand->dims[own], result->dims[axis]) ? own : -1;
}

static void append_numbers(GByteArray *key, const int64_t *numbers, size_t count)
{
    g_byte_array_append(key, (const guint8 *)numbers, (guint)(count * sizeof *numbers));
}

#define APPEND_NUMBERS(key, ...)                                                                   \
    append_numbers(key, (int64_t[]){__VA_ARGS__},                                                  \
                   sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Appends how the tensor is made from weights, but for its size along `axis`. False if it cannot
 * be joined to another there. */
static bool describe(const Optimizer *optimizer, const Tensor *tensor, int axis, int steps,
                     GByteArray *key)
{
    if (axis < 0 || steps > MOST_STEPS || optimizer->readers[tensor->number].count != 1 ||
        tensor->tiling || !extent_is_fixed(tensor_elements(tensor)))
        return false;
    APPEND_NUMBERS(key, tensor->type, tensor->is_virtual, tensor->rank, axis);
    for (int d = 0; d < tensor->rank; d++)
        APPEND_NUMBERS(key, d == axis ? 0 : tensor->dims[d].factor);
    const Node *node = tensor->producer;
    if (!node || !tensor->is_virtual || !is_decoding_step(node, axis))
        return tensor->kind == TENSOR_WEIGHTS;
    append_operation(key, node);
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        APPEND_NUMBERS(key, port->role);
        if (!port->is_output && !describe(optimizer, port->tensor,
                                          operand_axis(tensor, port->tensor, axis), steps + 1, key))
            return false;
    }
    return true;
}

/* If `node` multiplies `tensor` by a constant in float, and keeps its type and dims, the constant.
 */
static Tensor *factor_applied(const Node *node, const Tensor *tensor)
{
    if (!node || node->kind != NODE_POINTWISE || node->pointwise.mode != PW_MUL)
        return NULL;
    Tensor *factor =
        node_tensor(node, node_tensor(node, ROLE_IN_0) == tensor ? ROLE_IN_1 : ROLE_IN_0);
    const Tensor *result = node_tensor(node, ROLE_OUT_0);
    const bool fits = factor->kind == TENSOR_CONSTANT && node->compute == TYPE_F32 &&
                      type_arithmetic(tensor->type) == TYPE_F32 && result->type == tensor->type &&
                      tensor_dims_equal(result, tensor);
    return fits ? factor : NULL;
}

static bool match(const Optimizer *optimizer, const Node *node, Product *product)
{
    if (node->kind != NODE_MATMUL)
        return false;
    Tensor *b = node_tensor(node, ROLE_B), *c = node_tensor(node, ROLE_C);
    const Node *next = only_reader(optimizer, c);
    *product = (Product){node, .weights = b, .bias = bias_added(next, c, c->rank - 1), .result = c};
    if (product->bias) {
        product->add = next;
        product->result = node_tensor(next, ROLE_OUT_0);
        next = only_reader(optimizer, product->result);
    }
    product->factor = factor_applied(next, product->result);
    if (product->factor) {
        product->multiply = next;
        product->result = node_tensor(next, ROLE_OUT_0);
    }
    /* A pointwise reader is an epilogue now, and would be a kernel of its own after a slice. */
    return extent_is(extent_product(b->dims, b->rank - 2), 1) && product->result->is_virtual &&
           !optimizer->readers[product->result->number].pointwise;
}

static int64_t width_of(const Product *product)
{
    return product->weights->dims[product->weights->rank - 1].factor;
}

/* Products merge when this is equal. NULL for one that cannot. */
static GBytes *key_of(const Optimizer *optimizer, const Product *p)
{
    g_autoptr(GByteArray) key = g_byte_array_new();
    APPEND_NUMBERS(key, node_tensor(p->matmul, ROLE_A)->number, p->matmul->compute,
                   node_tensor(p->matmul, ROLE_C)->type, p->result->type,
                   p->add ? p->add->compute : type_arithmetic(p->result->type),
                   p->add ? p->bias->type : p->result->type);
    if (!describe(optimizer, p->weights, p->weights->rank - 1, 0, key))
        return NULL;
    return g_byte_array_free_to_bytes(g_steal_pointer(&key));
}

/* Gives `joined`, which has its dims, the values of weights that lie side by side. */
static Tensor *join_stored(Optimizer *optimizer, Tensor *const *parts, int count, int axis,
                           Tensor *joined)
{
    Graph *graph = optimizer->graph;
    joined->name = arena_printf(graph->arena, "%s+%d", parts[0]->name, count - 1);
    joined->layout = LAYOUT_ROW_MAJOR;
    check_tensor(&optimizer->check, joined);
    HostTensor shape = host_describe(joined, NULL);
    const int64_t across = host_count(&shape) / shape.dims[axis];
    const Recipe **recipes = ARENA_NEW(graph->arena, const Recipe *, count);
    for (int i = 0; i < count; i++) {
        shape.dims[axis] = tensor_elements(parts[i]).factor / across;
        recipes[i] = recipe_reshape(graph->arena, weights_recipe(graph->arena, parts[i]),
                                    shape.dims, shape.rank);
    }
    weights_adopt(graph, joined, recipe_concatenate(graph->arena, recipes, count, axis),
                  &optimizer->held_bytes);
    return joined;
}

/* Tensors with one description, or biases, side by side along an axis that is `width` in all. */
static Tensor *join(Optimizer *optimizer, const Node *reader, Tensor *const *parts, int count,
                    int axis, int64_t width)
{
    const Tensor *first = parts[0];
    const Node *node = first->producer;
    const Composer composer = composer_for(optimizer, node ? node : reader), *c = &composer;
    Tensor *joined = compose_virtual(c, first->type);
    joined->rank = first->rank;
    joined->dims = ARENA_COPY(optimizer->graph->arena, Extent, first->dims, first->rank);
    joined->dims[axis] = extent_of(width);
    if (!node)
        return join_stored(optimizer, parts, count, axis, joined);

    Tensor *in[ROLE_COUNT] = {0};
    g_autofree Tensor **operands = g_new(Tensor *, count);
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        if (port->is_output)
            continue;
        for (int i = 0; i < count; i++)
            operands[i] = node_tensor(parts[i]->producer, port->role);
        in[port->role] =
            join(optimizer, node, operands, count, operand_axis(first, port->tensor, axis), width);
    }
    if (node->kind == NODE_RESHAPE)
        return compose_reshape(c, in[ROLE_X], joined->dims, joined->rank, joined);
    if (node->kind == NODE_TRANSPOSE)
        return compose_transpose(c, in[ROLE_X], node->transpose.permutation, joined->rank, joined);
    if (node->kind == NODE_POINTWISE)
        return compose_pointwise(c, node->pointwise.mode, in[ROLE_IN_0], in[ROLE_IN_1], joined);
    Node *dequantize = compose_node(c, NODE_DEQUANTIZE);
    compose_integers(c, dequantize, OPT_BLOCK_SIZE, node->block_scale.block, joined->rank);
    compose_integer(c, dequantize, OPT_NEGATIVE_SCALE, node->block_scale.negative_scale);
    compose_port(c, dequantize, ROLE_X, in[ROLE_X]);
    compose_port(c, dequantize, ROLE_SCALE, in[ROLE_SCALE]);
    compose_port(c, dequantize, ROLE_Y, joined);
    check_node(c->check, dequantize);
    return joined;
}

/* A row of weights that all have one value. */
static Tensor *filled(Optimizer *optimizer, const Product *product, DataType type, double value)
{
    Composer composer = composer_for(optimizer, product->matmul);
    composer.compute = type_arithmetic(type);
    Tensor *row = compose_virtual(&composer, type);
    row->rank = 1;
    const Extent width = extent_of(width_of(product));
    row->dims = ARENA_COPY(optimizer->graph->arena, Extent, &width, 1);
    return fold(optimizer, compose_pointwise(&composer, PW_IDENTITY,
                                             compose_constant(&composer, value), NULL, row));
}

static Tensor *weights_of(Optimizer *optimizer G_GNUC_UNUSED, const Product *product)
{
    return product->weights;
}

/* Adding -0 changes no number, not even the sign of a zero. */
static Tensor *bias_of(Optimizer *optimizer, const Product *product)
{
    return product->bias ? product->bias : filled(optimizer, product, product->result->type, -0.0);
}

static Tensor *factor_of(Optimizer *optimizer, const Product *product)
{
    return filled(optimizer, product, TYPE_F32, product->factor ? product->factor->value.real : 1);
}

static Tensor *join_columns(Optimizer *optimizer, const GArray *group,
                            Tensor *(*part_of)(Optimizer *optimizer, const Product *product))
{
    const Product *products = &g_array_index(group, Product, 0);
    g_autofree Tensor **parts = g_new(Tensor *, group->len);
    int64_t width = 0;
    int axis = 0;
    for (guint i = group->len; i-- > 0;) {
        parts[i] = part_of(optimizer, &products[i]);
        width += width_of(&products[i]);
        axis = parts[i]->rank - 1;
    }
    return join(optimizer, products->matmul, parts, (int)group->len, axis, width);
}

static void merge(Optimizer *optimizer, const GArray *group)
{
    const Product *first = &g_array_index(group, Product, 0);
    g_autoptr(GString) name = g_string_new(first->matmul->name);
    for (guint i = 1; i < group->len; i++)
        g_string_append_printf(name, "+%s", g_array_index(group, Product, i).matmul->name);
    Composer composer = composer_for(optimizer, first->matmul);
    composer.name = arena_printf(optimizer->graph->arena, "%s", name->str);

    Tensor *weights = join_columns(optimizer, group, weights_of);
    Tensor *wide = compose_virtual(&composer, node_tensor(first->matmul, ROLE_C)->type);
    compose_matmul(&composer, node_tensor(first->matmul, ROLE_A), weights, wide);
    const Node *add = NULL, *multiply = NULL;
    for (const Product *product = first + group->len; product-- > first;) {
        add = product->add ? product->add : add;
        multiply = product->multiply ? product->multiply : multiply;
    }
    if (add) {
        composer = composer_for(optimizer, add);
        wide = compose_pointwise(&composer, PW_ADD, wide, join_columns(optimizer, group, bias_of),
                                 compose_virtual(&composer, first->result->type));
    }
    if (multiply) {
        composer = composer_for(optimizer, multiply);
        wide = compose_pointwise(&composer, PW_MUL, wide, join_columns(optimizer, group, factor_of),
                                 compose_virtual(&composer, first->result->type));
    }
    int64_t start = 0;
    for (guint i = 0; i < group->len; i++) {
        const Product *product = &g_array_index(group, Product, i);
        int64_t end = start + width_of(product);
        composer = composer_for(optimizer, product->matmul);
        product->result->producer = NULL;
        compose_columns(&composer, wide, start, end, product->result);
        start = end;
    }
}

void merge_products(Optimizer *optimizer)
{
    g_autoptr(GHashTable) by_key =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (int n = 0; n < optimizer->graph->node_count; n++) {
        Product product;
        if (!match(optimizer, optimizer->graph->nodes[n], &product))
            continue;
        g_autoptr(GBytes) key = key_of(optimizer, &product);
        if (!key)
            continue;
        GArray *group = g_hash_table_lookup(by_key, key);
        if (!group) {
            group = g_array_new(FALSE, FALSE, sizeof(Product));
            g_ptr_array_add(groups, group);
            g_hash_table_insert(by_key, g_steal_pointer(&key), group);
        }
        g_array_append_val(group, product);
    }
    for (guint i = 0; i < groups->len; i++)
        if (((const GArray *)groups->pdata[i])->len > 1)
            merge(optimizer, groups->pdata[i]);
}
