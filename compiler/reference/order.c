/* Scan, sort and non-maximum suppression. */
#include "reference/step.h"

/* Where row `row` along an axis starts, if that has `length` elements `stride` apart. */
static int64_t row_start(int64_t row, int64_t length, int64_t stride)
{
    return row / stride * length * stride + row % stride;
}

bool evaluate_scan(Step *step)
{
    static const ReductionMode modes[] = {[COMBINE_ADD] = REDUCE_ADD,
                                          [COMBINE_MUL] = REDUCE_MUL,
                                          [COMBINE_MIN] = REDUCE_MIN,
                                          [COMBINE_MAX] = REDUCE_MAX};
    const AxisAttributes *along = &step->node->along;
    const Array *x = step->role[ROLE_X];
    Array *y = step->role[ROLE_Y];
    const int64_t length = x->dims[along->axis], stride = array_stride(x, along->axis);
    const int64_t forward = along->reverse ? -stride : stride;
    if (step_is_integer(step))
        array_keep_whole(y);
    for (int64_t row = 0; row < x->count / length; row++) {
        int64_t at = row_start(row, length, stride) + (along->reverse ? (length - 1) * stride : 0);
        if (along->exclusive)
            set_reduction_of_nothing(step, modes[along->mode], y, at);
        else
            array_move(y, at, x, at);
        for (int64_t i = 1; i < length; i++, at += forward) {
            array_move(y, at + forward, y, at);
            combine_into(step, y, at + forward, x, along->exclusive ? at : at + forward);
        }
    }
    return true;
}

typedef struct {
    const Array *array;
    int64_t start, stride;
    bool descending;
} Row;

/* NaN is largest, the two zeros are equal, and of equals the earlier comes first. */
static int compare_places(const void *left, const void *right, void *context)
{
    const Row *row = context;
    const int64_t i = *(const int64_t *)left, j = *(const int64_t *)right;
    const int64_t at[] = {row->start + i * row->stride, row->start + j * row->stride};
    const double a = row->array->real[at[0]], b = row->array->real[at[1]];
    const int64_t *whole = row->array->whole;
    int order = whole ? (whole[at[0]] > whole[at[1]]) - (whole[at[0]] < whole[at[1]])
                      : (a > b) - (a < b) + !!isnan(a) - !!isnan(b);
    order = row->descending ? -order : order;
    return order ? order : (i > j) - (i < j);
}

static void sort_places(Row row, int64_t *places, int64_t length)
{
    for (int64_t i = 0; i < length; i++)
        places[i] = i;
    qsort_r(places, (size_t)length, sizeof *places, compare_places, &row);
}

bool evaluate_sort(Step *step)
{
    const AxisAttributes *along = &step->node->along;
    const Array *x = step->role[ROLE_X];
    Array *y = step->role[ROLE_Y], *index = step->role[ROLE_INDEX];
    const int64_t length = x->dims[along->axis], stride = array_stride(x, along->axis);
    const int64_t kept = (y ? y : index)->dims[along->axis];
    g_autofree int64_t *places = g_new(int64_t, length);
    if (y && x->whole)
        array_keep_whole(y);
    for (int64_t row = 0; row < x->count / length; row++) {
        const int64_t from = row_start(row, length, stride), to = row_start(row, kept, stride);
        sort_places((Row){x, from, stride, along->reverse}, places, length);
        for (int64_t i = 0; y && i < kept; i++)
            array_move(y, to + i * stride, x, from + places[i] * stride);
        for (int64_t i = 0; index && i < kept; i++)
            index->real[to + i * stride] = (double)places[i];
    }
    return true;
}

/* Each step is rounded to the node's arithmetic, so that the result is exact. */
static bool overlaps(DataType type, const double *a, const double *b, double threshold)
{
    double areas[2] = {1, 1}, common = 1;
    for (int d = 0; d < 4; d++)
        if (!isfinite(a[d]) || !isfinite(b[d]))
            return false;
    for (int d = 0; d < 2; d++) {
        const double low[] = {fmin(a[d], a[d + 2]), fmin(b[d], b[d + 2])};
        const double high[] = {fmax(a[d], a[d + 2]), fmax(b[d], b[d + 2])};
        for (int i = 0; i < 2; i++)
            areas[i] = type_round(type, areas[i] * type_round(type, high[i] - low[i]));
        const double side = type_round(type, fmin(high[0], high[1]) - fmax(low[0], low[1]));
        common = type_round(type, common * fmax(side, 0));
    }
    const double either = type_round(type, type_round(type, areas[0] + areas[1]) - common);
    return type_round(type, common / either) > threshold;
}

bool evaluate_nms(Step *step)
{
    const Array *scores = step->role[ROLE_SCORES], *boxes = step->role[ROLE_BOXES];
    Array *index = step->role[ROLE_INDEX];
    const int last = scores->rank - 1;
    const int64_t length = scores->dims[last], most = index->dims[last];
    const double threshold = step_scalar(step, ROLE_IOU_THRESHOLD, 0);
    Array all = *scores;
    all.dims[all.rank++] = 4;
    Cursor in_boxes = cursor_over(&all, ((Axes)1 << last) - 1, boxes);
    g_autofree int64_t *places = g_new(int64_t, length + 1);
    for (int64_t row = 0; row < index->count / most; row++, cursor_next(&in_boxes)) {
        const double *corners = boxes->real + in_boxes.offset;
        double *kept = index->real + row * most;
        int64_t count = 0;
        sort_places((Row){scores, row * length, 1, true}, places, length);
        for (int64_t i = 0; i < length && count < most; i++) {
            bool is_kept =
                !step->role[ROLE_SCORE_THRESHOLD] ||
                scores->real[row * length + places[i]] > step_scalar(step, ROLE_SCORE_THRESHOLD, 0);
            for (int64_t k = 0; is_kept && k < count; k++)
                is_kept = !overlaps(arithmetic_of(step->node), corners + 4 * (int64_t)kept[k],
                                    corners + 4 * places[i], threshold);
            if (is_kept)
                kept[count++] = (double)places[i];
        }
        while (count < most)
            kept[count++] = -1;
    }
    return true;
}
