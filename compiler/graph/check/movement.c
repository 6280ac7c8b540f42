/* Rules for the nodes that only move elements. */
#include "graph/check/rules.h"

bool shape_gathered(Check *check, int axis, Shape *shape)
{
    const Tensor *x = tensor_in(check, ROLE_X), *indices = tensor_in(check, ROLE_INDICES);
    if (x->rank - 1 + indices->rank > MAX_RANK)
        return role_error(check, ROLE_INDICES, "the result would have over %d dims", MAX_RANK);
    shape->rank = 0;
    for (int i = 0; i < x->rank; i++) {
        if (i != axis)
            shape->dims[shape->rank++] = x->dims[i];
        for (int j = 0; i == axis && j < indices->rank; j++)
            shape->dims[shape->rank++] = indices->dims[j];
    }
    return true;
}

bool rule_gather(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X);
    int *axis = &check->node->along.axis;
    Shape y = {0};
    return option_axis(check, OPT_AXIS, x->rank, 0, axis) && shape_gathered(check, *axis, &y) &&
           need_shape(check, ROLE_Y, y, x);
}

static bool shape_from_option(Check *check, const Option *dims, Extent elements, Shape *shape)
{
    int open = -1;
    Extent known = extent_of(1);
    shape->rank = dims->count;
    for (int i = 0; i < dims->count; i++) {
        shape->dims[i] = extent_as_dim(dims->extents[i]);
        if (!extent_is(shape->dims[i], -1))
            known = extent_mul(known, shape->dims[i]);
        else if (open >= 0)
            return option_error(check, OPT_DIM, "found -1 twice; only one size can be left open");
        else
            open = i;
    }
    if (open >= 0 && extent_is_empty(elements) && known.min) {
        shape->dims[open] = extent_empty();
        return true;
    }
    if (open >= 0 && !extent_divides(known, elements))
        return option_error(check, OPT_DIM, "the other sizes make %s, which does not divide x's %s",
                            size_text(check, known), size_text(check, elements));
    if (open >= 0)
        shape->dims[open] = extent_div(elements, known);
    return true;
}

static bool apply_result_strides(Check *check, Tensor *y, int rank)
{
    const Option *strides = node_option(check->node, OPT_RESULT_STRIDE);
    if (!strides || !strides->count || y->strides || y->layout)
        return true;
    bool usable = strides->count == rank;
    for (int i = 0; i < strides->count; i++)
        usable = usable && strides->extents[i].factor > 0;
    if (!usable)
        return option_error(check, OPT_RESULT_STRIDE, "need %d positive strides", rank);
    y->strides = ARENA_COPY(check->graph->arena, Extent, strides->extents, rank);
    return true;
}

bool rule_reshape(Check *check)
{
    Tensor *y = tensor_in(check, ROLE_Y);
    const Option *dims = node_option(check->node, OPT_DIM);
    Extent elements = tensor_elements(tensor_in(check, ROLE_X));
    Shape shape = {0};
    if (dims && dims->count) {
        if (!shape_from_option(check, dims, elements, &shape))
            return false;
    } else if (y->dims) {
        shape = shape_of(y);
    } else {
        return role_error(check, ROLE_Y, "give them, or give the node \"dim\"");
    }
    Extent made = extent_product(shape.dims, shape.rank);
    if (!extent_equal(made, elements) && !extent_is(extent_sub(made, elements), 0))
        return role_error(check, ROLE_X, "its %s elements cannot fill %s, which has %s",
                          size_text(check, elements), shape_text(check, shape),
                          size_text(check, made));
    return apply_result_strides(check, y, shape.rank) && need_shape(check, ROLE_Y, shape, NULL);
}

bool rule_transpose(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X);
    const Option *permutation = need_option(check, OPT_PERMUTATION);
    if (!permutation)
        return false;
    Shape y = {.rank = x->rank};
    Axes seen = 0;
    for (int i = 0; i < x->rank; i++) {
        int64_t axis = permutation->count == x->rank ? permutation->integers[i] : x->rank;
        axis += axis < 0 ? x->rank : 0;
        if (axis < 0 || axis >= x->rank || seen >> axis & 1)
            return option_error(check, OPT_PERMUTATION, "need each of 0 to %d once, as x is %s",
                                x->rank - 1, shape_text(check, shape_of(x)));
        seen |= 1U << axis;
        check->node->transpose.permutation[i] = (int)axis;
        y.dims[i] = x->dims[axis];
    }
    if (!tensor_in(check, ROLE_Y)->is_virtual)
        return need_shape(check, ROLE_Y, y, NULL);

    /* A virtual result lies as x does, so that it can stay a view. */
    Extent strides[MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        strides[i] = x->strides[check->node->transpose.permutation[i]];
    Tensor view = {.rank = y.rank, .dims = y.dims, .strides = strides};
    return need_shape(check, ROLE_Y, y, &view);
}

static bool slice_axis(Check *check, int axis, Extent start, Extent end, Extent *size)
{
    const Graph *graph = check->graph;
    const Extent whole = *size;
    if (extent_is(end, -1))
        end = whole;
    if (!graph_proves_at_most(graph, extent_of(0), start) ||
        !graph_proves_at_most(graph, start, end) || !graph_proves_at_most(graph, end, whole)) {
        const bool fixed = extent_is_fixed(start) && extent_is_fixed(end) && extent_is_fixed(whole);
        return option_error(check, OPT_SLICES,
                            "dim %d is sliced from %s to %s; need a part of 0 to %s%s", axis,
                            size_text(check, start), size_text(check, end), size_text(check, whole),
                            fixed ? ""
                                  : " at every size: narrow the ranges, use min(), or say under "
                                    "\"requires\" what makes it so");
    }
    *size = extent_ceil_div(extent_sub(end, start), extent_of(check->node->slice.step[axis]));
    return true;
}

bool rule_slice(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X);
    const Option *ranges = need_option(check, OPT_SLICES);
    const Option *steps = node_option(check->node, OPT_SLICE_STRIDES);
    if (!ranges)
        return false;
    if (ranges->count != x->rank)
        return option_error(check, OPT_SLICES, "found %d ranges; need %d, one for each dim of x",
                            ranges->count, x->rank);
    if (steps && steps->count > x->rank)
        return option_error(check, OPT_SLICE_STRIDES, "found %d steps; need at most %d",
                            steps->count, x->rank);
    Shape y = shape_of(x);
    for (int i = 0; i < x->rank; i++) {
        const Extent *range = ranges->extents + (ptrdiff_t)2 * i;
        check->node->slice.start[i] = range[0];
        check->node->slice.step[i] = steps && i < steps->count ? steps->integers[i] : 1;
        if (!slice_axis(check, i, range[0], range[1], &y.dims[i]))
            return false;
    }
    return need_shape(check, ROLE_Y, y, x);
}

bool rule_concatenate(Check *check)
{
    Node *node = check->node;
    const Tensor *first = tensor_in(check, ROLE_INPUT);
    int *axis = &node->along.axis;
    if (!option_axis(check, OPT_AXIS, first->rank, 0, axis))
        return false;
    Shape y = shape_of(first), others = shape_reduced(y, 1U << *axis);
    Extent total = extent_of(0);
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
        if (port->is_output)
            continue;
        if (!shape_equal(shape_reduced(shape_of(port->tensor), 1U << *axis), others))
            return port_error(check, port, "but for dim %d it must equal the first input, %s",
                              *axis, shape_text(check, shape_of(first)));
        if (extent_length(total) <= MAX_EXTENT_LENGTH)
            total = extent_add(total, port->tensor->dims[*axis]);
    }
    y.dims[*axis] = total;
    return need_shape(check, ROLE_Y, y, first);
}

bool rule_pad(Check *check)
{
    static const OptionKey sides[] = {OPT_PAD_PRE, OPT_PAD_POST};
    const Tensor *x = tensor_in(check, ROLE_X);
    const Option *pre = node_option(check->node, OPT_PAD_PRE);
    Shape y = shape_of(x);
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++) {
        const Option *option = node_option(check->node, sides[i]);
        if (option && option->count != x->rank)
            return option_error(check, sides[i],
                                "found %d entries; need one for each of x's %d dims", option->count,
                                x->rank);
        for (int axis = 0; option && axis < x->rank; axis++)
            y.dims[axis] = extent_add(y.dims[axis], option->extents[axis]);
    }
    for (int axis = 0; axis < x->rank; axis++) {
        check->node->slice.start[axis] = pre ? extent_scale(pre->extents[axis], -1) : extent_of(0);
        check->node->slice.step[axis] = 1;
    }
    return need_shape(check, ROLE_Y, y, x);
}

bool rule_size(Check *check)
{
    const Option *sizes = need_option(check, OPT_SIZES);
    Tensor *y = tensor_in(check, ROLE_Y);
    if (!sizes)
        return false;
    if (!sizes->count)
        return option_error(check, OPT_SIZES, "found no size; need at least one");
    check->node->size.count = sizes->count;
    for (int i = 0; i < sizes->count; i++) {
        const Bounds bounds = extent_bounds(check->node->size.sizes[i] = sizes->extents[i]);
        y->magnitude = MAX(y->magnitude, (double)MAX(bounds.high, -bounds.low));
    }
    if (y->type && y->magnitude > type_info[y->type].largest)
        return role_error(check, ROLE_Y, "%s cannot hold a size of %.0f", type_info[y->type].json,
                          y->magnitude);
    return need_elements(check, ROLE_Y, (Shape){1, {extent_of(sizes->count)}});
}
