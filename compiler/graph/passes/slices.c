/* Where only a few rows of a tensor are read, as a classifier reads one token, the linear layers,
 * norms and pointwise nodes before it compute only those rows. */
#include "graph/passes/passes.h"

enum { MOST_SHARE = 4 /* a slice must keep at most one in this many */, MOST_DEPTH = 6 };

static bool is_cut(const Node *slice, int axis)
{
    return !extent_equal(node_tensor(slice, ROLE_X)->dims[axis],
                         node_tensor(slice, ROLE_Y)->dims[axis]);
}

static bool takes_few_rows(const Node *node)
{
    if (node->kind != NODE_SLICE)
        return false;
    const Tensor *x = node_tensor(node, ROLE_X), *y = node_tensor(node, ROLE_Y);
    for (int i = 0; i < x->rank; i++)
        if (node->slice.step[i] != 1)
            return false;
    return x->is_virtual && !is_cut(node, x->rank - 1) && tensor_elements(y).min &&
           tensor_elements(y).typical <= tensor_elements(x).typical / MOST_SHARE;
}

static bool same_slice(const Node *a, const Node *b)
{
    const Tensor *y = node_tensor(a, ROLE_Y);
    return tensor_dims_equal(y, node_tensor(b, ROLE_Y)) &&
           extents_equal(a->slice.start, b->slice.start, y->rank);
}

static bool is_linear(const Node *node)
{
    const Tensor *w = node->kind == NODE_MATMUL ? node_tensor(node, ROLE_B) : NULL;
    return w && w->kind == TENSOR_WEIGHTS && extent_is(extent_product(w->dims, w->rank - 2), 1);
}

/* Whether each row of its one result comes from the same row of its operands. */
static bool works_by_rows(const Node *node)
{
    int outputs = 0, rank = 0;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        if (port->tensor->ragged_offsets || port->tensor->tiling)
            return false;
        outputs += port->is_output;
        rank = port->is_output ? port->tensor->rank : rank;
    }
    if (node->kind == NODE_LAYERNORM || node->kind == NODE_RMSNORM)
        return outputs == 1 && node->norm.axes == 1U << (rank - 1);
    return is_linear(node) ||
           (node->kind == NODE_POINTWISE && node->pointwise.mode != PW_GEN_INDEX);
}

/* Without a product to shrink, moving the slice could only part an epilogue from its kernel. */
static bool follows_linear(const Node *node, int depth)
{
    if (!node || !depth || !works_by_rows(node))
        return false;
    bool found = is_linear(node);
    for (const Port *port = node->ports; !found && port < node->ports + node->port_count; port++)
        found = !port->is_output && follows_linear(port->tensor->producer, depth - 1);
    return found;
}

/* The same rows of an operand, which broadcasts from the right. */
static Tensor *rows_of(const Composer *composer, const Node *slice, Tensor *operand)
{
    const Tensor *y = node_tensor(slice, ROLE_Y);
    Extent ranges[2 * MAX_RANK], *range = ranges;
    bool any = false;
    for (int i = 0, axis = y->rank - operand->rank; i < operand->rank; i++, axis++) {
        const bool cut = is_cut(slice, axis) && !extent_is(operand->dims[i], 1);
        *range++ = cut ? slice->slice.start[axis] : extent_of(0);
        *range++ = cut ? extent_add(slice->slice.start[axis], y->dims[axis]) : extent_of(-1);
        any |= cut;
    }
    return any ? compose_slice(composer, operand, ranges, NULL) : operand;
}

static void note_slice(GHashTable *slices, Arena *arena, const Node *slice)
{
    Tensor *x = node_tensor(slice, ROLE_X);
    if (!g_hash_table_contains(slices, x))
        g_hash_table_insert(slices, x, arena_list(arena));
    GPtrArray *same = g_hash_table_lookup(slices, x);
    if (!same->len || same_slice(same->pdata[0], slice))
        g_ptr_array_add(same, (void *)slice);
}

/* Makes the node again for the rows that all its `readers` take. */
static void narrow(Optimizer *optimizer, GHashTable *slices, const Node *node,
                   const GPtrArray *readers)
{
    Arena *arena = optimizer->graph->arena;
    const Composer composer = composer_for(optimizer, node), *c = &composer;
    const Node *slice = readers->pdata[0];
    Tensor *result = compose_virtual(c, node_tensor(slice, ROLE_X)->type);
    result->rank = node_tensor(slice, ROLE_Y)->rank;
    result->dims = ARENA_COPY(arena, Extent, node_tensor(slice, ROLE_Y)->dims, result->rank);
    Node *copy = compose_node(c, node->kind);
    copy->dialect = node->dialect;
    copy->option_count = node->option_count;
    copy->options = node->options;
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        Tensor *tensor = port->is_output ? result : port->tensor;
        if (!port->is_output && port->role != ROLE_B && port->role != ROLE_EPSILON)
            tensor = rows_of(c, slice, tensor);
        if (!port->is_output && tensor != port->tensor)
            note_slice(slices, arena, tensor->producer);
        compose_port(c, copy, port->role, tensor);
    }
    check_node(c->check, copy);
    for (guint i = 0; i < readers->len; i++) {
        Tensor *y = node_tensor(readers->pdata[i], ROLE_Y);
        y->producer = NULL;
        compose_reshape(c, result, y->dims, y->rank, y);
    }
}

void narrow_to_slices(Optimizer *optimizer)
{
    /* Tensor -> its readers that are one and the same slice */
    g_autoptr(GHashTable) slices = g_hash_table_new(NULL, NULL);
    for (int n = optimizer->graph->node_count; n-- > 0;) {
        const Node *node = optimizer->graph->nodes[n];
        if (takes_few_rows(node))
            note_slice(slices, optimizer->graph->arena, node);
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
            const GPtrArray *readers =
                port->is_output ? g_hash_table_lookup(slices, port->tensor) : NULL;
            if (readers && port->tensor->is_virtual &&
                (int)readers->len == optimizer->readers[port->tensor->number].count &&
                follows_linear(node, MOST_DEPTH))
                narrow(optimizer, slices, node, readers);
        }
    }
}
