/* What must hold of any tensor, whichever node uses it. */
#include "graph/check/rules.h"
#include "graph/number.h"

#include <math.h>

enum { SEARCH_STEPS = 100000 };

static bool G_GNUC_PRINTF(3, 4)
    tensor_error(Check *check, const Tensor *tensor, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    return diag_error(check->diag, tensor->place, "tensor %s %s",
                      tensor_label(check->graph->arena, tensor), message);
}

static const char *strides_text(const Check *check, const Tensor *tensor)
{
    return arena_printf(check->graph->arena, "dims %s with strides %s",
                        shape_text(check, shape_of(tensor)),
                        extents_text(check->graph, tensor->strides, tensor->rank));
}

/* The largest offset that the dims from order.axes[first] inwards reach. */
static int64_t reach(const Tensor *tensor, const DimOrder *order, int first)
{
    int64_t last = 0;
    for (int i = first; i < tensor->rank; i++) {
        int axis = order->axes[i];
        last = saturating_add(
            last, saturating_mul(tensor->dims[axis].max - 1, tensor->strides[axis].max));
    }
    return last;
}

/* Whether each stride steps over all that lies inside it, at every value of the symbols. */
static bool strides_nest(const Tensor *tensor, const DimOrder *order)
{
    Extent inside = extent_of(1);
    for (int i = tensor->rank - 1; i >= 0; i--) {
        Extent dim = tensor->dims[order->axes[i]], stride = tensor->strides[order->axes[i]];
        if (extent_is(dim, 1))
            continue;
        if (!extent_at_most(inside, stride) && reach(tensor, order, i + 1) >= stride.min)
            return false;
        inside = extent_mul(dim, stride);
    }
    return true;
}

/* Whether two elements, `offset` apart by their outer indices, can meet through the inner ones.
 * Says that they can when it runs out of steps. */
static bool can_meet(const Tensor *tensor, const DimOrder *order, int level, int64_t offset,
                     bool differ, int *steps)
{
    if (level == tensor->rank)
        return differ && offset == 0;
    int64_t last = tensor->dims[order->axes[level]].max - 1;
    int64_t stride = last ? tensor->strides[order->axes[level]].max : 1;
    int64_t inner = reach(tensor, order, level + 1);
    int64_t from = MAX(differ ? -last : 0, (-inner - offset) / stride);
    for (int64_t step = from; step <= MIN(last, (inner - offset) / stride); step++)
        if (--*steps < 0 ||
            can_meet(tensor, order, level + 1, offset + step * stride, differ || step, steps))
            return true;
    return false;
}

bool check_elements_apart(Check *check, const Tensor *tensor)
{
    const DimOrder own = tensor_order(tensor), *order = &own;
    if (strides_nest(tensor, order) || extent_is_empty(tensor_elements(tensor)))
        return true;
    int steps = SEARCH_STEPS;
    for (int i = 0; i < tensor->rank; i++)
        if (!extent_is_fixed(tensor->strides[i]))
            steps = -1;
    if (steps > 0 && !can_meet(tensor, order, 0, 0, false, &steps))
        return true;
    return tensor_error(check, tensor,
                        "is %s whose strides %s: %s; each element needs a place of its own",
                        tensor->is_state ? "state" : "an output",
                        steps < 0 ? "may overlap" : "overlap", strides_text(check, tensor));
}

static bool check_memory(Check *check, const Tensor *tensor)
{
    const TypeInfo *type = &type_info[tensor->type];
    DimOrder order = tensor_order(tensor);
    Extent elements = tensor_elements(tensor);
    int64_t span = MAX(elements.max, saturating_add(reach(tensor, &order, 0), 1));
    if (span > MAX_TENSOR_SIZE || type_bytes(tensor->type, span) > MAX_TENSOR_SIZE)
        return tensor_error(check, tensor, "has a size that overflows: %s; the limit is 2^60 bytes",
                            strides_text(check, tensor));
    if (type->bits < 8 && !extent_is_fixed(elements))
        return tensor_error(check, tensor, "is %s, and below 8 bits no dim can be symbolic",
                            type->json);
    if (tensor->kind == TENSOR_CONSTANT || tensor->kind == TENSOR_SCALAR)
        return extent_is(elements, 1) ||
               tensor_error(check, tensor,
                            "is %s; one with a value, or passed by value, needs "
                            "one element",
                            shape_text(check, shape_of(tensor)));
    if (tensor->is_virtual || tensor->tiling)
        return true;
    if (type->bits < 8 && !tensor_is_packed(tensor, order))
        return tensor_error(check, tensor, "is %s, which must be packed without gaps; found %s",
                            type->json, strides_text(check, tensor));
    if (!tensor->producer)
        return true;

    /* The offsets, not the stride, keep a ragged tensor's batches apart. */
    Tensor batch = *tensor;
    Shape shape = shape_reduced(shape_of(tensor), tensor->ragged_offsets ? 1 : 0);
    batch.dims = shape.dims;
    return check_elements_apart(check, &batch);
}

bool check_constant(Check *check, Tensor *tensor)
{
    const TypeInfo *type = &type_info[tensor->type];
    double value = tensor->value.real;
    if (!check->from_format_1 && !number_fits(tensor->value, tensor->type)) {
        const char *why = "it is out of range";
        if (type->kind != CLASS_FLOAT && value != nearbyint(value))
            why = "it must be a whole number";
        else if (type->lowest < 0 && fabs(value) < 1)
            why = "it would become 0";
        return diag_error(check->diag, tensor->place,
                          "found the constant %.10g, which %s cannot hold: %s", value, type->json,
                          why);
    }
    /* Rounding saturates in fp8_e5m2, but a constant may be its infinity. */
    if (tensor->type != TYPE_E5M2 || !isinf(value))
        tensor->value = number_rounded(tensor->value, tensor->type);
    return true;
}

static bool check_sizes(Check *check, const Tensor *tensor, const Extent *sizes)
{
    for (int i = 0; sizes && i < tensor->rank; i++) {
        if (extent_length(sizes[i]) > MAX_EXTENT_LENGTH)
            return tensor_error(check, tensor,
                                "has a size in dim %d whose formula passes the limit of %d terms",
                                i, MAX_EXTENT_LENGTH);
        if (sizes[i].max <= MAX_TENSOR_SIZE &&
            (sizes[i].factor < 0 || !graph_proves_at_most(check->graph, extent_of(0), sizes[i])))
            return tensor_error(check, tensor,
                                "has the size %s, which may be negative; narrow the ranges, or say "
                                "under \"requires\" what rules that out",
                                size_text(check, sizes[i]));
    }
    return true;
}

static bool settle(Check *check, Tensor *tensor)
{
    if (!tensor->type)
        tensor->type = tensor->is_virtual && check->intermediate ? check->intermediate : check->io;
    if (!tensor->type)
        return tensor_error(check, tensor,
                            "has no type; give it \"data_type\", or the graph \"io_data_type\"");
    /* Some writers put 1 for "unknown"; no element lies off its own alignment. */
    tensor->alignment = MAX(tensor->alignment, type_info[tensor->type].bits / 8);
    if (!check_sizes(check, tensor, tensor->dims) || !check_sizes(check, tensor, tensor->strides))
        return false;
    if (!tensor->strides)
        tensor_pack(check->graph, tensor, layout_order(tensor->layout, tensor->rank));
    if (tensor->kind == TENSOR_CONSTANT && !tensor->is_untyped && !check_constant(check, tensor))
        return false;
    return check_memory(check, tensor);
}

bool check_tensor(Check *check, Tensor *tensor)
{
    if (tensor->state == UNCHECKED && tensor->dims)
        tensor->state = settle(check, tensor) ? CHECKED : FAULTY;
    return tensor->state == CHECKED;
}
