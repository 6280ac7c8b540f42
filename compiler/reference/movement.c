/* Views, gather and rope. */
#include "reference/step.h"

/* Fills y in order from the cursor's places in x. */
static bool copy_through(const Step *step, Cursor from)
{
    const Array *x = step->role[ROLE_X];
    Array *y = step->role[ROLE_Y];
    if (x->whole)
        array_keep_whole(y);
    for (int64_t i = 0; i < y->count; i++, cursor_next(&from))
        array_move(y, i, x, from.offset);
    return true;
}

bool evaluate_reshape(Step *step)
{
    return copy_through(step, cursor_over(step->role[ROLE_X], ALL_AXES, step->role[ROLE_X]));
}

bool evaluate_transpose(Step *step)
{
    const Array *x = step->role[ROLE_X];
    Cursor from = {0};
    for (int d = 0; d < x->rank; d++) {
        int axis = step->node->transpose.permutation[d];
        cursor_add_axis(&from, x->dims[axis], array_stride(x, axis));
    }
    return copy_through(step, from);
}

bool evaluate_slice(Step *step)
{
    const Array *x = step->role[ROLE_X];
    const SliceAttributes *slice = &step->node->slice;
    Cursor from = {0};
    for (int d = 0; d < x->rank; d++) {
        cursor_add_axis(&from, step->role[ROLE_Y]->dims[d], slice->step[d] * array_stride(x, d));
        from.offset += extent_value(slice->start[d], step->symbols) * array_stride(x, d);
    }
    return copy_through(step, from);
}

bool evaluate_pad(Step *step)
{
    const Array *x = step->role[ROLE_X], *value = step->role[ROLE_VALUE];
    Array *y = step->role[ROLE_Y];
    int64_t start[MAX_RANK] = {0};
    for (int d = 0; d < x->rank; d++)
        start[d] = extent_value(step->node->slice.start[d], step->symbols);
    if (type_is_integer64(node_tensor(step->node, ROLE_Y)->type))
        array_keep_whole(y);
    for (int64_t i = 0; i < y->count; i++) {
        int64_t offset = 0, rest = i, stride = 1;
        bool inside = true;
        for (int d = x->rank - 1; inside && d >= 0; stride *= x->dims[d], rest /= y->dims[d--]) {
            const int64_t at = rest % y->dims[d] + start[d];
            inside = at >= 0 && at < x->dims[d];
            offset += inside ? at * stride : 0;
        }
        if (inside || value)
            array_move(y, i, inside ? x : value, inside ? offset : 0);
    }
    return true;
}

bool evaluate_size(Step *step)
{
    const SizeAttributes *size = &step->node->size;
    array_keep_whole(step->role[ROLE_Y]);
    for (int i = 0; i < size->count; i++)
        array_set_whole(step->role[ROLE_Y], i, extent_value(size->sizes[i], step->symbols));
    return true;
}

bool evaluate_concatenate(Step *step)
{
    const Node *node = step->node;
    Array *y = step->role[ROLE_Y];
    if (type_is_integer64(node_tensor(node, ROLE_Y)->type))
        array_keep_whole(y);
    int64_t width = array_stride(y, node->along.axis - 1), start = 0;
    for (int p = 0; p < node->port_count; p++) {
        if (node->ports[p].is_output)
            continue;
        const Array *x = step->ports[p];
        int64_t part = array_stride(x, node->along.axis - 1);
        for (int64_t i = 0; i < x->count; i++)
            array_move(y, i / part * width + start + i % part, x, i);
        start += part;
    }
    return true;
}

bool evaluate_gather(Step *step)
{
    const Array *x = step->role[ROLE_X], *indices = step->role[ROLE_INDICES];
    Array *y = step->role[ROLE_Y];
    int64_t size = x->dims[step->node->along.axis], inner = array_stride(x, step->node->along.axis);
    step_check_range(step, ROLE_INDICES, 0, size - 1);
    bool has_nan = type_is_float(node_tensor(step->node, ROLE_Y)->type);
    if (x->whole)
        array_keep_whole(y);
    for (int64_t row = 0; row < y->count / inner; row++) {
        int64_t index = array_whole(indices, row % indices->count);
        for (int64_t i = 0; i < inner; i++) {
            if (index >= 0 && index < size)
                array_move(y, row * inner + i, x,
                           (row / indices->count * size + index) * inner + i);
            else if (has_nan)
                y->real[row * inner + i] = NAN;
        }
    }
    return true;
}

bool evaluate_rope(Step *step)
{
    const RopeAttributes *rope = &step->node->rope;
    const Array *x = step->role[ROLE_X], *freqs = step->role[ROLE_FREQS];
    int64_t width = x->dims[x->rank - 1], half = rope->dim / 2;
    Cursor angles = cursor_over(x, ((Axes)1 << (x->rank - 1)) - 1, freqs);
    for (int64_t start = 0; start < x->count; start += width, cursor_next(&angles)) {
        double *y = memcpy(step->role[ROLE_Y]->real + start, x->real + start, width * sizeof *y);
        const double *u = x->real + start + rope->offset, *f = freqs->real + angles.offset;
        for (int64_t i = 0, j = half; i < half; i++, j++) {
            y[rope->offset + i] = u[i] * cos(f[i]) - u[j] * sin(f[i]);
            y[rope->offset + j] = u[j] * cos(f[j]) + u[i] * sin(f[j]);
        }
        for (int64_t i = 0; i < width; i++)
            y[i] *= rope->output_scale;
    }
    return true;
}
