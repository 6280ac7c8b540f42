/* A grouped matmul: each row is multiplied by the matrix that its index names, as in a mixture of
 * experts. Both ways are one batched matmul on gathered matrices, which its kernel reads in place.
 */
#include "graph/check/composites/composite.h"

/* Up to this many rows each get a product of their own, even if some share a matrix. */
enum { FEW_ROWS = 16, LEAST_TILE = 16, LARGEST_TILE = 128 };

bool rule_grouped_matmul(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X), *w = tensor_in(check, ROLE_W);
    if (!need_rank(check, ROLE_X, 2, 2) || !need_rank(check, ROLE_W, 3, 3) ||
        !need_fixed(check, ROLE_W, 0, "the number of matrices") ||
        !need_shape(check, ROLE_W, SHAPE(w->dims[0], x->dims[1], w->dims[2]), NULL) ||
        !need_shape(check, ROLE_INDICES, SHAPE(x->dims[0]), NULL) ||
        !need_countable(check, ROLE_X, x->dims[0]))
        return false;
    const DataType index = tensor_in(check, ROLE_INDICES)->type;
    if (type_is_float(index))
        return role_error(check, ROLE_INDICES, "its type is %s; need an integer type",
                          type_info[index].json);
    return need_shape(check, ROLE_Y, SHAPE(x->dims[0], w->dims[2]), NULL);
}

static Node *integer_node(const Expansion *e, Composer *composer, NodeKind kind, Tensor *x)
{
    *composer = e->composer;
    composer->compute = TYPE_I32;
    Node *node = compose_node(composer, kind);
    compose_port(composer, node, ROLE_X, x);
    return node;
}

static Tensor *integer_result(const Composer *composer, Node *node, Role role)
{
    Tensor *result = compose_virtual(composer, TYPE_I32);
    compose_port(composer, node, role, result);
    check_node(composer->check, node);
    return result;
}

static Tensor *sorting_order(const Expansion *e, Tensor *x)
{
    Composer composer;
    Node *sort = integer_node(e, &composer, NODE_SORT, x);
    return integer_result(&composer, sort, ROLE_INDEX);
}

static Tensor *sums_before(const Expansion *e, Tensor *x)
{
    Composer composer;
    Node *scan = integer_node(e, &composer, NODE_SCAN, x);
    compose_integer(&composer, scan, OPT_EXCLUSIVE, true);
    return integer_result(&composer, scan, ROLE_Y);
}

/* `size` zeros, with each value put at its place. */
static Tensor *placed(const Expansion *e, Extent size, Tensor *places, Tensor *values)
{
    Composer composer;
    Tensor *zeros = step_broadcast(e, step_number(e, 0), TYPE_I32, SHAPE(size));
    Node *store = integer_node(e, &composer, NODE_INDEX_COPY, zeros);
    compose_port(&composer, store, ROLE_INDICES, places);
    compose_port(&composer, store, ROLE_UPDATES, values);
    return integer_result(&composer, store, ROLE_Y);
}

/* For each number i below `count`, how many elements e of `x` have `e MODE i`. */
static Tensor *tally(const Expansion *e, Tensor *x, PointwiseMode mode, Extent count)
{
    Tensor *hits = step(e, mode, x, step_positions(e, count, 1), TYPE_I32);
    Tensor *sums = step_reduce(e, REDUCE_ADD, hits, 1U << 1, step_result(e, TYPE_I32));
    return step_reshape(e, sums, SHAPE(count));
}

/* The rows in the order of their groups, with each group padded to whole tiles. */
typedef struct {
    int64_t tile;
    Extent tiles;
    Tensor *groups; /* of each tile */
    Tensor *rows;   /* of each slot of each tile; row 0 in the padding */
    Tensor *slots;  /* of each row; -1 if its index is out of range, which makes that a fault */
} Routing;

static Routing route(const Expansion *e, Tensor *indices, Extent groups)
{
    const Extent rows = indices->dims[0];
    Routing to = {.tile = LEAST_TILE};
    while (to.tile < LARGEST_TILE && to.tile * groups.max < rows.typical)
        to.tile *= 2;
    /* Each group that has a row may end in a tile with only one. */
    const Extent padding = extent_scale(extent_least(groups, rows), to.tile - 1);
    to.tiles = extent_floor_div(extent_add(rows, padding), extent_of(to.tile));
    const double tile = (double)to.tile;

    Tensor *wide = step(e, PW_IDENTITY, indices, NULL, TYPE_I64);
    Tensor *group = step_clamp(e, wide, step_size(e, extent_plus(groups, -1)));
    Tensor *counts = tally(e, group, PW_CMP_EQ, groups);
    Tensor *tile_counts = step_by(e, PW_DIV, step_by(e, PW_ADD, counts, tile - 1), tile);
    Tensor *first_tiles = sums_before(e, tile_counts);
    Tensor *shifts =
        step(e, PW_SUB, step_by(e, PW_MUL, first_tiles, tile), sums_before(e, counts), TYPE_I32);

    Tensor *order = sorting_order(e, step(e, PW_IDENTITY, group, NULL, TYPE_I32));
    Tensor *shift = step_gather(e, shifts, 0, step_gather(e, group, 0, order));
    Tensor *slots = step(e, PW_ADD, step_positions(e, rows, 0), shift, TYPE_I32);
    to.groups = step_by(e, PW_SUB, tally(e, first_tiles, PW_CMP_LE, to.tiles), 1);
    to.rows = placed(e, extent_scale(to.tiles, to.tile), slots, order);
    to.slots =
        step_select(e, step(e, PW_CMP_EQ, group, wide, TYPE_BOOL), placed(e, rows, order, slots),
                    step_number(e, -1), step_result(e, TYPE_I32));
    return to;
}

/* `x` is [batches * height, K], and `chosen` names each batch's matrix. */
static Tensor *product(const Expansion *e, Tensor *x, Tensor *chosen, Extent height, Tensor *into)
{
    Composer composer = e->composer;
    composer.compute = e->node->compute;
    Tensor *a = step_reshape(e, x, SHAPE(chosen->dims[0], height, x->dims[1]));
    Tensor *b = step_gather(e, node_tensor(e->node, ROLE_W), 0, chosen);
    Tensor *c = compose_matmul(&composer, a, b, step_result(e, e->y->type));
    const Extent dims[] = {x->dims[0], e->y->dims[1]};
    return compose_reshape(&composer, c, dims, 2, into);
}

void expand_grouped_matmul(const Expansion *e)
{
    Tensor *indices = node_tensor(e->node, ROLE_INDICES);
    const Extent groups = node_tensor(e->node, ROLE_W)->dims[0];
    if (e->x->dims[0].max <= MAX(FEW_ROWS, groups.max / 2)) {
        product(e, e->x, indices, extent_of(1), e->y);
        return;
    }
    const Routing routing = route(e, indices, groups);
    Tensor *sorted = step_gather(e, e->x, 0, routing.rows);
    Tensor *products = product(e, sorted, routing.groups, extent_of(routing.tile), NULL);
    step_into(e, PW_IDENTITY, step_gather(e, products, 0, routing.slots), NULL, e->y);
}
