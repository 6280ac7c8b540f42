/* Products of one input with several weights, such as Q, K and V, become one wider product whose
 * result is sliced. */
#include "graph/passes/passes.h"

typedef struct {
    const Node *matmul, *add; /* `add` is NULL without a bias */
    Tensor *weights, *bias, *result;
} Product;

static bool match(const Optimizer *optimizer, const Node *node, Product *product)
{
    if (node->kind != NODE_MATMUL)
        return false;
    Tensor *b = node_tensor(node, ROLE_B), *c = node_tensor(node, ROLE_C);
    const Node *next = only_reader(optimizer, c);
    *product = (Product){node, NULL, b, bias_added(next, c, c->rank - 1), c};
    if (product->bias) {
        product->add = next;
        product->result = node_tensor(next, ROLE_OUT_0);
    }
    /* A pointwise reader is an epilogue now, and would be a kernel of its own after a slice. */
    return b->kind == TENSOR_WEIGHTS && optimizer->readers[b->number].count == 1 && !b->tiling &&
           extent_is(extent_product(b->dims, b->rank - 2), 1) && product->result->is_virtual &&
           !optimizer->readers[product->result->number].pointwise;
}

static int64_t width_of(const Product *product)
{
    return product->weights->dims[product->weights->rank - 1].factor;
}

/* Products merge when this is equal. */
static char *key_of(const Product *p)
{
    return g_strdup_printf("%d %d %d %d %d %d %d", node_tensor(p->matmul, ROLE_A)->number,
                           p->matmul->compute, p->weights->type,
                           node_tensor(p->matmul, ROLE_C)->type, p->result->type,
                           p->add ? p->add->compute : 0, p->add ? p->bias->type : 0);
}

/* The weights, or the biases, side by side. */
static Tensor *join(Optimizer *optimizer, const Composer *composer, const GArray *group,
                    bool biases)
{
    Graph *graph = composer->check->graph;
    const Product *products = &g_array_index(group, Product, 0);
    const Tensor *first = biases ? products->bias : products->weights;
    int64_t width = 0;
    for (guint i = 0; i < group->len; i++)
        width += width_of(&products[i]);
    Tensor *joined = compose_virtual(composer, first->type);
    joined->name = arena_printf(graph->arena, "%s+%u", first->name, group->len - 1);
    joined->rank = first->rank;
    joined->dims = ARENA_COPY(graph->arena, Extent, first->dims, first->rank);
    joined->dims[joined->rank - 1] = extent_of(width);
    joined->layout = biases ? LAYOUT_ROW_MAJOR : LAYOUT_COLUMN_MAJOR;
    check_tensor(composer->check, joined);

    HostTensor shape = host_describe(joined, NULL);
    const Recipe **parts = ARENA_NEW(graph->arena, const Recipe *, group->len);
    for (guint i = 0; i < group->len; i++) {
        const Tensor *part = biases ? products[i].bias : products[i].weights;
        shape.dims[shape.rank - 1] = width_of(&products[i]);
        parts[i] = recipe_reshape(graph->arena, weights_recipe(graph->arena, part), shape.dims,
                                  shape.rank);
    }
    weights_adopt(graph, joined,
                  recipe_concatenate(graph->arena, parts, (int)group->len, shape.rank - 1),
                  &optimizer->held_bytes);
    return joined;
}

static void merge(Optimizer *optimizer, const GArray *group)
{
    const Product *first = &g_array_index(group, Product, 0);
    g_autoptr(GString) name = g_string_new(first->matmul->name);
    for (guint i = 1; i < group->len; i++)
        g_string_append_printf(name, "+%s", g_array_index(group, Product, i).matmul->name);
    Composer composer = composer_for(optimizer, first->matmul);
    composer.name = arena_printf(optimizer->graph->arena, "%s", name->str);

    Tensor *weights = join(optimizer, &composer, group, false);
    Tensor *wide = compose_virtual(&composer, node_tensor(first->matmul, ROLE_C)->type);
    compose_matmul(&composer, node_tensor(first->matmul, ROLE_A), weights, wide);
    if (first->add) {
        composer = composer_for(optimizer, first->add);
        Tensor *bias = join(optimizer, &composer, group, true);
        wide = compose_pointwise(&composer, PW_ADD, wide, bias,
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
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (int n = 0; n < optimizer->graph->node_count; n++) {
        Product product;
        if (!match(optimizer, optimizer->graph->nodes[n], &product))
            continue;
        g_autofree char *key = key_of(&product);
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
