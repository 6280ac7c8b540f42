#include "reference/array.h"

#include "tensors/parallel.h"

Array *array_try_new(const int64_t *dims, int rank)
{
    Array array = {.rank = rank, .count = 1};
    for (int d = 0; d < rank; d++) {
        array.dims[d] = dims[d];
        array.count = saturating_mul(array.count, dims[d]);
    }
    array.real = g_try_new0(double, MAX(array.count, 1));
    return array.real ? g_memdup2(&array, sizeof array) : NULL;
}

Array *array_like(const Array *shape)
{
    Array *array = g_memdup2(shape, sizeof *shape);
    array->real = g_new0(double, array->count);
    array->whole = NULL;
    return array;
}

Array *array_copy(const Array *array)
{
    Array *copy = g_memdup2(array, sizeof *array);
    copy->real = g_memdup2(array->real, array->count * sizeof(double));
    copy->whole = g_memdup2(array->whole, array->count * sizeof(int64_t));
    return copy;
}

void array_free(Array *array)
{
    if (array) {
        g_free(array->real);
        g_free(array->whole);
        g_free(array);
    }
}

typedef struct {
    Array *array;
    const HostTensor *from;
} Load;

static void load_range(void *context, int64_t begin, int64_t end)
{
    const Load *load = context;
    for (int64_t i = begin; i < end; i++)
        load->array->real[i] = host_get(load->from, i);
}

void array_load(Array *array, const HostTensor *from)
{
    parallel_for(array->count, 10, load_range, &(Load){array, from});
    if (type_is_integer64(from->type) && array->count) {
        array_keep_whole(array);
        memcpy(array->whole, from->data, array->count * sizeof(int64_t));
    }
}

void array_store(const Array *array, HostTensor *to)
{
    if (type_is_integer64(to->type) && array->whole && array->count)
        memcpy(to->data, array->whole, array->count * sizeof(int64_t));
    else
        type_encode_all(to->type, array->real, array->count, to->data);
}

HostTensor array_view(const Array *array)
{
    HostTensor view = {.type = array->whole ? TYPE_I64 : TYPE_F64, .rank = array->rank};
    view.data = array->whole ? (void *)array->whole : (void *)array->real;
    memcpy(view.dims, array->dims, sizeof view.dims);
    return view;
}

void array_keep_whole(Array *array)
{
    if (!array->whole)
        array->whole = g_new0(int64_t, MAX(array->count, 1));
}

double array_largest(const Array *array)
{
    double largest = 0;
    for (int64_t i = 0; i < array->count; i++)
        if (isfinite(array->real[i]))
            largest = MAX(largest, fabs(array->real[i]));
    return largest;
}

double array_rms(const Array *array)
{
    long double squares = 0;
    int64_t finite = 0;
    for (int64_t i = 0; i < array->count; i++) {
        if (isfinite(array->real[i])) {
            squares += (long double)array->real[i] * array->real[i];
            finite++;
        }
    }
    return (double)sqrtl(squares / (long double)MAX(finite, 1));
}

int64_t array_stride(const Array *array, int axis)
{
    int64_t stride = 1;
    for (int d = axis + 1; d < array->rank; d++)
        stride *= array->dims[d];
    return stride;
}

void cursor_add_axis(Cursor *cursor, int64_t dim, int64_t stride)
{
    if (dim > 1) {
        cursor->dims[cursor->rank] = dim;
        cursor->strides[cursor->rank++] = stride;
    }
}

int64_t cursor_count(const Cursor *cursor)
{
    int64_t count = 1;
    for (int d = 0; d < cursor->rank; d++)
        count *= cursor->dims[d];
    return count;
}

void cursor_skip(Cursor *cursor, int64_t position)
{
    for (int d = cursor->rank - 1; d >= 0; d--) {
        cursor->index[d] = position % cursor->dims[d];
        position /= cursor->dims[d];
        cursor->offset += cursor->index[d] * cursor->strides[d];
    }
}

Cursor cursor_over(const Array *shape, Axes axes, const Array *operand)
{
    Cursor cursor = {0};
    for (int d = 0; d < shape->rank; d++) {
        int own = d - shape->rank + operand->rank;
        bool varies = own >= 0 && operand->dims[own] > 1;
        if (axes >> d & 1)
            cursor_add_axis(&cursor, shape->dims[d], varies ? array_stride(operand, own) : 0);
    }
    return cursor;
}

Groups groups_of(const Array *shape, Axes axes)
{
    Cursor members = cursor_over(shape, axes, shape);
    int64_t size = cursor_count(&members);
    return (Groups){shape, axes, shape->count / size, size};
}

Cursor group_cursor(const Groups *groups, int64_t group, const Array *operand)
{
    Cursor outer = cursor_over(groups->shape, ~groups->axes, operand);
    Cursor members = cursor_over(groups->shape, groups->axes, operand);
    cursor_skip(&outer, group);
    members.offset = outer.offset;
    return members;
}

void group_read(const Groups *groups, int64_t group, const Array *operand, double otherwise,
                double *values)
{
    Cursor at = operand ? group_cursor(groups, group, operand) : (Cursor){0};
    for (int64_t i = 0; i < groups->size; i++, cursor_next(&at))
        values[i] = operand ? operand->real[at.offset] : otherwise;
}

void group_write(const Groups *groups, int64_t group, Array *array, const double *values)
{
    Cursor at = group_cursor(groups, group, array);
    for (int64_t i = 0; i < groups->size; i++, cursor_next(&at))
        array->real[at.offset] = values[i];
}
