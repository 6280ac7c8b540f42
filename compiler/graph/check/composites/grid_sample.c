/* Sampling an image at the points of a grid. */
#include "graph/check/composites/composite.h"

bool rule_grid_sample(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X), *grid = tensor_in(check, ROLE_GRID);
    if (!need_rank(check, ROLE_X, 3, 2 + MAX_SPATIAL) ||
        !need_rank(check, ROLE_GRID, x->rank, x->rank))
        return false;
    if (!extent_equal(grid->dims[0], x->dims[0]) ||
        !extent_is(grid->dims[x->rank - 1], x->rank - 2))
        return role_error(check, ROLE_GRID, "need the batch of x first, and %d coordinates last",
                          x->rank - 2);
    Shape shape = shape_of(x);
    for (int i = 2; i < x->rank; i++) {
        if (!x->dims[i].min)
            return role_error(check, ROLE_X,
                              "an image cannot be empty, so dim %d needs a least size of 1", i);
        shape.dims[i] = grid->dims[i - 1];
    }
    return need_shape(check, ROLE_Y, shape, x);
}

/* A coordinate from -1 to 1, in pixels. */
static Tensor *in_pixels(const Expansion *e, Tensor *coordinate, Extent size, bool aligns)
{
    Tensor *raised = step(e, PW_ADD, coordinate, step_number(e, 1), e->real);
    Tensor *twice = step(e, PW_MUL, raised, step_real_size(e, extent_plus(size, -aligns)), e->real);
    return step_by(e, PW_MUL, aligns ? twice : step_by(e, PW_SUB, twice, 1), 0.5);
}

/* Mirrors at the centres of the outer pixels if the corners are aligned, and else at their edges.
 */
static Tensor *reflected(const Expansion *e, Tensor *place, Extent size, bool aligns)
{
    const double edge = aligns ? 0 : -0.5;
    Tensor *period = step_real_size(
        e, extent_greatest(extent_scale(extent_plus(size, -aligns), 2), extent_of(1)));
    Tensor *out = step(e, PW_MOD, step(e, PW_ABS, step_by(e, PW_SUB, place, edge), NULL, e->real),
                       period, e->real);
    return step_by(e, PW_ADD, step(e, PW_MIN, out, step(e, PW_SUB, period, out, e->real), e->real),
                   edge);
}

/* Adds one axis to the taps. `tap` says which of the axis's own each one is. */
static void add_axis(const Expansion *e, Taps *taps, Tensor *coordinate, Extent size, Tensor *tap)
{
    const Interpolation mode =
        (Interpolation)expansion_integer(e, OPT_INTERPOLATION, INTERPOLATE_LINEAR);
    const GridPadding padding = (GridPadding)expansion_integer(e, OPT_GRID_PADDING, GRID_ZEROS);
    const bool aligns = expansion_integer(e, OPT_ALIGN_CORNERS, false);
    Tensor *last = step_real_size(e, extent_plus(size, -1));
    Tensor *position = in_pixels(e, coordinate, size, aligns), *place;
    /* A cubic filter sees the padding through its taps alone. */
    if (mode != INTERPOLATE_CUBIC && padding != GRID_ZEROS)
        position = step_clamp(
            e, padding == GRID_BORDER ? position : reflected(e, position, size, aligns), last);
    if (mode == INTERPOLATE_NEAREST) {
        place = step(e, PW_ROUND, position, NULL, e->real);
    } else {
        Tensor *offset =
            step(e, PW_IDENTITY, step_by(e, PW_SUB, tap, mode == INTERPOLATE_CUBIC), NULL, e->real);
        Tensor *before = step(e, PW_FLOOR, position, NULL, e->real);
        Tensor *distance =
            step(e, PW_SUB, offset, step(e, PW_SUB, position, before, e->real), e->real);
        place = step(e, PW_ADD, before, offset, e->real);
        taps->weights = step(e, PW_MUL, taps->weights, step_filter(e, mode, distance), e->real);
    }
    if (mode == INTERPOLATE_CUBIC && padding == GRID_REFLECTION)
        place = reflected(e, place, size, aligns);
    Tensor *inside = step_clamp(e, place, last);
    if (padding == GRID_ZEROS)
        taps->weights = step_where(e, step(e, PW_CMP_EQ, inside, place, TYPE_BOOL), taps->weights);
    taps->places = step_next_axis(e, taps->places, size, inside);
}

void expand_grid_sample(const Expansion *e)
{
    static const int taps_along[] = {
        [INTERPOLATE_NEAREST] = 1, [INTERPOLATE_LINEAR] = 2, [INTERPOLATE_CUBIC] = 4};
    const int each = taps_along[expansion_integer(e, OPT_INTERPOLATION, INTERPOLATE_LINEAR)];
    const int spatial = e->x->rank - 2;
    const Extent batch = e->x->dims[0], points = extent_product(e->y->dims + 2, spatial);
    Tensor *grid =
        step_reshape(e, node_tensor(e->node, ROLE_GRID), SHAPE(batch, points, extent_of(spatial)));
    int count = 1;
    for (int i = 0; i < spatial; i++)
        count *= each;
    Taps taps = {SHAPE(extent_of(count), batch, points), step_positions(e, batch, 1),
                 step(e, PW_IDENTITY, step_number(e, 1), NULL, e->real)};
    Tensor *digits = step_positions(e, extent_of(count), 2);
    for (int i = 0; i < spatial; i++) {
        /* The grid has the last axis's coordinate first. */
        Tensor *column = step_slice(e, grid, 2, extent_of(spatial - 1 - i), extent_of(spatial - i));
        add_axis(e, &taps, step_reshape(e, column, SHAPE(batch, points)), e->x->dims[2 + i],
                 step_by(e, PW_MOD, digits, each));
        digits = step_by(e, PW_DIV, digits, each);
    }
    Tensor *y = step_move_axis(e, step_blend(e, step_pixel_rows(e), 0, taps, REDUCE_ADD), 2, 1);
    step_into(e, PW_IDENTITY, step_reshape(e, y, shape_of(e->y)), NULL, e->y);
}
