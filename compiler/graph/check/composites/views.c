/* The steps of a composite that move elements or multiply matrices. */
#include "graph/check/composites/composite.h"

static Composer composer_in(const Expansion *e, DataType type)
{
    Composer composer = e->composer;
    composer.compute = type_arithmetic(type);
    return composer;
}

Tensor *step_reshape(const Expansion *e, Tensor *x, Shape shape)
{
    const Composer composer = composer_in(e, x->type);
    return compose_reshape(&composer, x, shape.dims, shape.rank, NULL);
}

Tensor *step_broadcast(const Expansion *e, Tensor *x, DataType type, Shape shape)
{
    return step_into(e, PW_IDENTITY, x, NULL, step_tensor(e, type, shape));
}

Tensor *step_move_axis(const Expansion *e, Tensor *x, int from, int to)
{
    int permutation[MAX_RANK];
    for (int i = 0, next = 0; i < x->rank; i++) {
        next += next == from;
        permutation[i] = i == to ? from : next++;
    }
    const Composer composer = composer_in(e, x->type);
    return compose_transpose(&composer, x, permutation, x->rank, NULL);
}

static Tensor *finish_view(const Expansion *e, const Composer *composer, Node *node, Tensor *x)
{
    Tensor *y = step_result(e, x->type);
    compose_port(composer, node, ROLE_X, x);
    compose_port(composer, node, ROLE_Y, y);
    check_node(composer->check, node);
    return y;
}

Tensor *step_slice(const Expansion *e, Tensor *x, int axis, Extent start, Extent end)
{
    const Composer composer = composer_in(e, x->type);
    Extent ranges[MAX_RANK][2];
    for (int i = 0; i < x->rank; i++) {
        ranges[i][0] = i == axis ? start : extent_of(0);
        ranges[i][1] = i == axis ? end : extent_of(-1);
    }
    Node *node = compose_node(&composer, NODE_SLICE);
    compose_extents(&composer, node, OPT_SLICES, ranges[0], 2 * x->rank);
    node->options[0].count = x->rank; /* it counts pairs */
    return finish_view(e, &composer, node, x);
}

Tensor *step_gather(const Expansion *e, Tensor *x, int axis, Tensor *indices)
{
    const Composer composer = composer_in(e, x->type);
    Node *node = compose_node(&composer, NODE_GATHER);
    compose_integer(&composer, node, OPT_AXIS, axis);
    compose_port(&composer, node, ROLE_INDICES, indices);
    return finish_view(e, &composer, node, x);
}

Tensor *step_pad(const Expansion *e, Tensor *x, Extent rows)
{
    const Composer composer = composer_in(e, x->type);
    Extent after[MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        after[i] = i ? extent_of(0) : rows;
    Node *node = compose_node(&composer, NODE_PAD);
    compose_extents(&composer, node, OPT_PAD_POST, after, x->rank);
    return finish_view(e, &composer, node, x);
}

Tensor *step_matmul(const Expansion *e, Tensor *a, Tensor *b)
{
    const Composer composer = composer_in(e, e->real);
    return compose_matmul(&composer, a, b, NULL);
}
