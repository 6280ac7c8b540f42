#include "graph/check/rules.h"

Shape shape_padded(const Tensor *tensor, int rank)
{
    Shape shape = {.rank = MAX(rank, tensor->rank)};
    int lead = shape.rank - tensor->rank;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i < lead ? extent_of(1) : tensor->dims[i - lead];
    return shape;
}

Shape shape_of(const Tensor *tensor)
{
    return shape_padded(tensor, 0);
}

Shape shape_reduced(Shape shape, Axes axes)
{
    for (int i = 0; i < shape.rank; i++)
        if (axes >> i & 1)
            shape.dims[i] = extent_of(1);
    return shape;
}

bool shape_equal(Shape a, Shape b)
{
    return a.rank == b.rank && extents_equal(a.dims, b.dims, a.rank);
}

static Shape shape_squeezed(Shape shape)
{
    Shape squeezed = {0};
    for (int i = 0; i < shape.rank; i++)
        if (!extent_is(shape.dims[i], 1))
            squeezed.dims[squeezed.rank++] = shape.dims[i];
    return squeezed;
}

const char *shape_text(const Check *check, Shape shape)
{
    return extents_text(check->graph, shape.dims, shape.rank);
}

const char *size_text(const Check *check, Extent size)
{
    g_autoptr(GString) text = g_string_new("");
    extent_print(text, size);
    return arena_printf(check->graph->arena, "%s", text->str);
}

bool port_error(Check *check, const Port *port, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    const Tensor *tensor = port->tensor;
    return diag_error(check->diag, port->place, "%s %s %s%s; %s", role_names[port->role],
                      tensor_label(check->graph->arena, tensor),
                      tensor->dims ? "is " : "has no dims",
                      tensor->dims ? shape_text(check, shape_of(tensor)) : "", message);
}

bool option_error(Check *check, OptionKey key, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    const Option *option = node_option(check->node, key);
    return diag_error(check->diag, option ? option->place : check->node->place, "%s", message);
}

static void inherit_order(Check *check, Tensor *tensor, const Tensor *like)
{
    if (tensor->strides || tensor->layout || !like || like->rank != tensor->rank)
        return;
    tensor->layout = like->layout;
    if (!like->layout)
        tensor_pack(check->graph, tensor, tensor_order(like));
}

bool need_shape(Check *check, Role role, Shape shape, const Tensor *like)
{
    Tensor *tensor = tensor_in(check, role);
    if (!tensor)
        return true;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = extent_as_dim(shape.dims[i]);
    if (!tensor->dims) {
        if (tensor->rank && tensor->rank != shape.rank)
            return role_error(check, role, "its layout is for %d dims, but the result is %s",
                              tensor->rank, shape_text(check, shape));
        tensor->rank = shape.rank;
        tensor->dims = ARENA_COPY(check->graph->arena, Extent, shape.dims, shape.rank);
    }
    if (!shape_equal(shape_of(tensor), shape))
        return role_error(check, role, "need %s", shape_text(check, shape));
    inherit_order(check, tensor, like);
    return true;
}

bool need_elements(Check *check, Role role, Shape shape)
{
    const Tensor *tensor = tensor_in(check, role);
    if (tensor && tensor->dims &&
        shape_equal(shape_squeezed(shape_of(tensor)), shape_squeezed(shape)))
        return true;
    return need_shape(check, role, shape, NULL);
}

bool need_broadcast(Check *check, Role role, Shape shape)
{
    const Tensor *tensor = tensor_in(check, role);
    if (!tensor)
        return true;
    Shape padded = shape_padded(tensor, shape.rank);
    bool fits = padded.rank == shape.rank;
    for (int i = 0; fits && i < shape.rank; i++)
        fits = extent_is(padded.dims[i], 1) || extent_equal(padded.dims[i], shape.dims[i]);
    return fits || role_error(check, role,
                              "need dims that broadcast to %s: from the right, each equal or 1",
                              shape_text(check, shape));
}

bool need_rank(Check *check, Role role, int least, int most)
{
    int rank = tensor_in(check, role)->rank;
    if (rank >= least && rank <= most)
        return true;
    if (least == most)
        return role_error(check, role, "need %d dims", least);
    return role_error(check, role, "need %d to %d dims", least, most);
}

bool need_fixed(Check *check, Role role, int axis, const char *what)
{
    const Extent size = tensor_in(check, role)->dims[axis];
    return extent_is_fixed(size) ||
           role_error(check, role, "%s cannot be %s, so dim %d needs a%s number", what,
                      extent_is_empty(size) ? "0" : "symbolic", axis,
                      extent_is_empty(size) ? " positive" : "");
}

bool need_with(Check *check, Role a, Role b)
{
    const Port *port = node_port(check->node, a);
    return !port || tensor_in(check, b) ||
           diag_error(check->diag, port->place, "\"%s\" is given without \"%s\", which it needs",
                      role_names[a], role_names[b]);
}

bool need_together(Check *check, Role a, Role b)
{
    return need_with(check, a, b) && need_with(check, b, a);
}

const Option *need_option(Check *check, OptionKey key)
{
    const Option *option = node_option(check->node, key);
    if (!option)
        option_error(check, key, "this %s node needs \"%s\"",
                     node_info[check->node->kind].short_type, option_info[key].key);
    return option;
}

int64_t option_integer(const Check *check, OptionKey key, int64_t otherwise)
{
    const Option *option = node_option(check->node, key);
    return option ? option->integer : otherwise;
}

double option_real(const Check *check, OptionKey key, double otherwise)
{
    const Option *option = node_option(check->node, key);
    double value = option ? option->real : otherwise;
    return check->from_format_1 ? (float)value : value;
}

static bool axis_from(Check *check, OptionKey key, int64_t value, int rank, int *axis)
{
    if (value < -rank || value >= rank)
        return option_error(check, key, "found axis %" PRId64 "; need 0 to %d", value, rank - 1);
    *axis = (int)(value < 0 ? value + rank : value);
    return true;
}

bool option_axis(Check *check, OptionKey key, int rank, int otherwise, int *axis)
{
    return axis_from(check, key, option_integer(check, key, otherwise), rank, axis);
}

bool option_axes(Check *check, int rank, Axes *axes)
{
    const Option *option = node_option(check->node, OPT_AXES);
    *axes = 0;
    for (int i = 0, axis = 0; i < option->count; i++) {
        if (!axis_from(check, OPT_AXES, option->integers[i], rank, &axis))
            return false;
        if (*axes >> axis & 1)
            return option_error(check, OPT_AXES, "axis %d is given twice", axis);
        *axes |= 1U << axis;
    }
    return *axes || option_error(check, OPT_AXES, "found no axis; need at least one");
}

bool need_spatial_count(Check *check, OptionKey key, int spatial)
{
    const Option *option = node_option(check->node, key);
    return !option || !option->is_list || option->count == spatial ||
           option_error(check, key, "found %d entries; need %d, one for each spatial dim",
                        option->count, spatial);
}
