/* The gradient of resampling. Each pixel gathers from the windows that touch it, so nothing is
 * scattered or added atomically. */
#include "lower/lookup.h"
#include "lower/lower.h"
#include "lower/stencil.h"

#include <string.h>

/* The positions that a pixel stands for: itself, and at a clamped edge all those beyond it. */
typedef struct {
    const Index *first, *end;
    const Index *output; /* of each tap */
} Reach;

static Reach reach_of(const Stencil *s, int i)
{
    const StencilAxis *axis = &s->axes[i];
    const Index *pixel = s->at[2 + i];
    Reach reach = {pixel, index_plus(pixel, 1), NULL};
    if (stencil_clamps(s)) {
        const Index *o = index_axis(s->ir->pool, 0, axis->out);
        int64_t before = MAX(-window_start(axis, o)->low, 0);
        int64_t after = MAX(ceil_div(window_overrun(axis, axis->window), axis->unit), 0);
        reach.first =
            index_add(pixel, index_times(index_plus(index_clamp(pixel, extent_of(2)), -1), before));
        reach.end = index_add(reach.end, index_times(index_div(reach.end, axis->in), after));
    }
    const Index *steps = index_plus(index_times(reach.end, axis->unit), axis->pre - 1);
    reach.output = index_sub(index_div(steps, extent_of(axis->stride)), stencil_tap(s, i));
    return reach;
}

/* How many positions from `first` up to `end` are within reach. */
static Value *overlap(const Stencil *s, const Reach *reach, const Index *first, const Index *end)
{
    Ir *ir = s->ir;
    const Index *bounds[] = {first, reach->first, end, reach->end};
    Value *values[4];
    for (int i = 0; i < 4; i++)
        values[i] = ir_index(ir, bounds[i], s->rank, s->dims);
    Value *count =
        ir_integer_map(ir, PW_SUB, ir_integer_map(ir, PW_MIN, values[2], values[3], NULL),
                       ir_integer_map(ir, PW_MAX, values[0], values[1], NULL), NULL);
    return ir_integer_map(ir, PW_MAX, count, ir_integer(ir, 0), NULL);
}

/* The pixel's share in each tap's output, along one axis. */
static Value *share(const Stencil *s, int i, const Reach *reach)
{
    Ir *ir = s->ir;
    const Index *start = window_start(&s->axes[i], reach->output);
    if (s->options->mode != RESAMPLE_BILINEAR)
        return overlap(s, reach, start, window_end(&s->axes[i], reach->output));
    Value *parts[2];
    for (int second = 0; second < 2; second++) {
        Value *weight = stencil_weight(s, i, reach->output, index_constant(ir->pool, second));
        Value *lands = overlap(s, reach, index_plus(start, second), index_plus(start, second + 1));
        parts[second] = ir_map(ir, PW_MUL, weight, lands, NULL);
    }
    return ir_map(ir, PW_ADD, parts[0], parts[1], NULL);
}

/* Whether a forward node with the same windows made the indices, so that all are in range. */
static bool from_forward_node(const Stencil *s, const Tensor *index)
{
    const Node *forward = index->producer;
    if (!forward || forward->kind != NODE_RESAMPLE || node_tensor(forward, ROLE_INDEX) != index ||
        type_info[index->type].bits < 32 ||
        (forward->resample.padding == PAD_EDGE && !stencil_clamps(s)))
        return false;
    const ResampleAttributes *a = &forward->resample, *b = s->options;
    size_t bytes = (size_t)s->spatial * sizeof(Fraction);
    for (int i = 0; i < s->spatial; i++)
        if (!extent_equal(node_tensor(forward, ROLE_X)->dims[2 + i], s->axes[i].in))
            return false;
    return memcmp(a->window, b->window, bytes) == 0 && memcmp(a->stride, b->stride, bytes) == 0 &&
           memcmp(a->pre, b->pre, bytes) == 0;
}

/* The pixels that can win a window, along one axis. */
typedef struct {
    const Index *first, *last;
} Candidates;

static Candidates candidates_of(const Stencil *s, int i, const Index *output)
{
    const StencilAxis *axis = &s->axes[i];
    const Index *first = window_start(axis, output);
    const Index *last = index_plus(window_end(axis, output), -1);
    if (stencil_clamps(s))
        return (Candidates){index_clamp(first, axis->in), index_clamp(last, axis->in)};
    return (Candidates){first, last};
}

/* Holds if `margin` is not negative, or `excused` is 1. */
static Guard not_negative_unless(const Index *margin, const Index *excused)
{
    const Index *sum = index_add(margin, index_times(excused, MAX(-margin->low, 0)));
    return (Guard){sum, extent_of(MAX(sum->high, 0) + 1)};
}

/* The check that each index is a pixel of its own window, or -1, which says that padding won. */
static const IndexCheck *winner_check(const Stencil *s, const Value *indices, Extent plane)
{
    Ir *ir = s->ir;
    IndexCheck *check = lookup_check(ir, ROLE_INDEX, indices, -1, plane);
    Coords at = coords_axes(ir->pool, indices->rank, indices->dims);
    Access access;
    access_of(ir->pool, indices, at, &access);
    const Index *pixel[MAX_SPATIAL];
    coords_unflatten(index_lookup(access.buffer, access.offset, plane), NULL, s->spatial,
                     s->dims + 2, pixel);
    const Index *no_pixel = index_out_of_range(access.buffer, access.offset, 0, plane, NULL);
    Guard *guards = ARENA_NEW(ir->arena, Guard, 1 + 2 * s->spatial);
    guards[0] = check->guards[0];
    for (int i = 0; i < s->spatial; i++) {
        Candidates can = candidates_of(s, i, at[2 + i]);
        guards[check->guard_count++] =
            not_negative_unless(index_sub(pixel[i], can.first), no_pixel);
        guards[check->guard_count++] = not_negative_unless(index_sub(can.last, pixel[i]), no_pixel);
    }
    check->guards = guards;
    return check;
}

/* For each tap, whether its window's `index` fails winner_check(). */
static Value *index_fails(const Stencil *s, Value *index, DataType type, Coords outputs,
                          Extent plane)
{
    Ir *ir = s->ir;
    Value *end = ir_index(ir, index_extent(ir->pool, plane), s->rank, s->dims);
    Value *fails = ir_map_in(ir, type, PW_LOGICAL_OR,
                             ir_map_in(ir, type, PW_CMP_LT, index, ir_integer(ir, 0), NULL),
                             ir_map_in(ir, type, PW_CMP_GE, index, end, NULL), NULL);
    /* What is left to test lies in the plane, so it can be divided in 32 bits. */
    DataType narrow = plane.max > INT32_MAX ? TYPE_I64 : TYPE_I32;
    Value *rest = index;
    for (int i = s->spatial - 1; i >= 0; i--) {
        Value *pixel = rest;
        if (i > 0) {
            Value *size = ir_index(ir, index_extent(ir->pool, s->axes[i].in), s->rank, s->dims);
            rest = ir_map_in(ir, narrow, PW_DIV, rest, size, NULL);
            pixel = ir_map_in(ir, narrow, PW_SUB, pixel,
                              ir_map_in(ir, narrow, PW_MUL, rest, size, NULL), NULL);
        }
        Candidates can = candidates_of(s, i, outputs[2 + i]);
        Value *first = ir_index(ir, can.first, s->rank, s->dims);
        Value *last = ir_index(ir, can.last, s->rank, s->dims);
        Value *outside = ir_map_in(ir, narrow, PW_LOGICAL_OR,
                                   ir_map_in(ir, narrow, PW_CMP_LT, pixel, first, NULL),
                                   ir_map_in(ir, narrow, PW_CMP_GT, pixel, last, NULL), NULL);
        fails = ir_map_in(ir, narrow, PW_LOGICAL_OR, fails, outside, NULL);
    }
    return ir_map_in(ir, narrow, PW_LOGICAL_AND, fails,
                     ir_map_in(ir, type, PW_CMP_NEQ, index, ir_integer(ir, -1), NULL), NULL);
}

/* What a window whose index is out of range gives each of its pixels. It is the same whether or not
 * the guard holds: that is there to make the kernel check the indices. Testing the guard for each
 * tap instead would load every index again, and not in vectors. */
static Value *lost_gradient(const Stencil *s, Value *indices, Extent plane)
{
    Ir *ir = s->ir;
    const Index *zeros[MAX_IR_RANK];
    for (int i = 0; i < indices->rank; i++)
        zeros[i] = index_constant(ir->pool, 0);
    Guard first = winner_check(s, indices, plane)->guards[0];
    first.index = index_at(first.index, zeros);
    double fill = lookup_fill(ir_arithmetic(ir));
    Value *lost = ir_constant(ir, ir_arithmetic(ir), (Number){fill, 0});
    return ir_make_view(ir, 1, lost->dims, (View){zeros, NULL, 1, &first, fill}, 2,
                        (Value *[]){lost, indices});
}

/* Keeps the taps whose window's maximum was this pixel. `outputs` maps taps to windows. */
static Value *keep_winners(const Stencil *s, Value *taps, const View *outputs)
{
    Ir *ir = s->ir;
    Extent plane = extent_product(s->dims + 2, s->spatial);
    bool trusted = from_forward_node(s, node_tensor(ir->node, ROLE_INDEX));
    Value *indices = trusted ? ir_operand(ir, ROLE_INDEX) : lookup_operand(ir, ROLE_INDEX);
    /* A tap with no window has no winner, and must not fail the check. */
    View windows = *outputs;
    windows.fill = trusted ? 0 : -1;
    Value *index = ir_make_view(ir, s->rank, s->dims, windows, 1, &indices);
    DataType type = plane.max > INT32_MAX ? TYPE_I64 : index->arithmetic;
    Value *otherwise = ir_number(ir, 0);
    if (!trusted)
        otherwise = ir_map(ir, PW_BINARY_SELECT, lost_gradient(s, indices, plane), otherwise,
                           index_fails(s, index, type, outputs->map, plane));
    const Index *own = coords_flatten(ir->pool, s->at + 2, s->spatial, s->dims + 2);
    Value *won = ir_map_in(ir, type, PW_CMP_EQ, index, ir_index(ir, own, s->rank, s->dims), NULL);
    return ir_map(ir, PW_BINARY_SELECT, taps, otherwise, won);
}

void lower_resample_bwd(Ir *ir)
{
    Stencil s = stencil_new(ir, true);
    ResampleMode mode = s.options->mode;
    const Index *map[2 + MAX_SPATIAL] = {s.at[0], s.at[1]};
    Guard guards[2 * MAX_SPATIAL];
    Reach reaches[MAX_SPATIAL];
    for (int i = 0; i < s.spatial; i++) {
        reaches[i] = reach_of(&s, i);
        map[2 + i] = reaches[i].output;
        const Index *left =
            index_plus(index_sub(window_end(&s.axes[i], map[2 + i]), reaches[i].first), -1);
        guards[i] = (Guard){map[2 + i], s.axes[i].out};
        guards[s.spatial + i] = (Guard){left, extent_of(MAX(left->high, 0) + 1)};
    }

    Value *dy = ir_operand(ir, ROLE_DY);
    if (mode == RESAMPLE_AVGPOOL_INCLUDE_PADDING || mode == RESAMPLE_AVGPOOL_EXCLUDE_PADDING)
        dy = stencil_average(&s, node_tensor(ir->node, ROLE_DY), dy);
    Value *taps = ir_padded_view(ir, dy, s.rank, s.dims, map, 2 * s.spatial, guards, 0);
    if (mode == RESAMPLE_MAXPOOL) {
        taps = keep_winners(&s, taps, &(View){map, NULL, 2 * s.spatial, guards, 0});
    } else if (mode == RESAMPLE_BILINEAR || stencil_clamps(&s)) {
        Value *weight = share(&s, 0, &reaches[0]);
        for (int i = 1; i < s.spatial; i++)
            weight = ir_map(ir, PW_MUL, weight, share(&s, i, &reaches[i]), NULL);
        taps = ir_map(ir, PW_MUL, taps, weight, NULL);
    }
    ir_define(ir, ROLE_DX, stencil_reduce(&s, REDUCER_SUM, 0, taps, NULL));
}
