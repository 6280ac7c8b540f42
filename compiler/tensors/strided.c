#include "tensors/strided.h"

#include "tensors/codec.h"

#include <stdlib.h>

/* A transposition goes through a tile that fits in the first-level cache, so that both sides are
 * read or written in whole cache lines. */
enum { TILE = 64 };

typedef struct {
    int64_t count, to, from; /* the strides are in bytes */
} Axis;

Strided strided_row_major(void *data, const int64_t *dims, int rank)
{
    Strided packed = {.data = data};
    int64_t stride = 1;
    for (int d = rank; d-- > 0; stride *= dims[d])
        packed.strides[d] = stride;
    return packed;
}

/* Each call has a constant for `bytes`, which makes a loop of plain moves. */
G_ALWAYS_INLINE static inline void move_each(char *to, const char *from, Axis axis, int bytes)
{
    for (int64_t i = 0; i < axis.count; i++)
        code_copy(to + i * axis.to, from + i * axis.from, bytes);
}

static void copy_line(char *to, const char *from, Axis axis, int bytes)
{
    if (axis.to == bytes && axis.from == bytes)
        memcpy(to, from, (size_t)(axis.count * bytes));
    else if (bytes == 1)
        move_each(to, from, axis, 1);
    else if (bytes == 2)
        move_each(to, from, axis, 2);
    else if (bytes == 4)
        move_each(to, from, axis, 4);
    else
        move_each(to, from, axis, 8);
}

/* `read` is the source's densest axis, and `write` the destination's. */
static void transpose(char *to, const char *from, Axis read, Axis write, int bytes)
{
    _Alignas(TILE) char tile[sizeof(uint64_t) * TILE * TILE];
    int64_t pitch = (int64_t)TILE * bytes;
    for (int64_t w = 0; w < write.count; w += TILE) {
        for (int64_t r = 0; r < read.count; r += TILE) {
            Axis in = {MIN(TILE, read.count - r), bytes, read.from};
            Axis out = {MIN(TILE, write.count - w), write.to, pitch};
            for (int64_t i = 0; i < out.count; i++)
                copy_line(tile + i * pitch, from + (w + i) * write.from + r * read.from, in, bytes);
            for (int64_t i = 0; i < in.count; i++)
                copy_line(to + w * write.to + (r + i) * read.to, tile + i * bytes, out, bytes);
        }
    }
}

/* The last `inner` axes, one or two, are copied by the functions above. */
static void copy_axes(char *to, const char *from, const Axis *axes, int count, int inner, int bytes)
{
    if (count > inner)
        for (int64_t i = 0; i < axes->count; i++)
            copy_axes(to + i * axes->to, from + i * axes->from, axes + 1, count - 1, inner, bytes);
    else if (inner == 1)
        copy_line(to, from, axes[0], bytes);
    else
        transpose(to, from, axes[0], axes[1], bytes);
}

static int by_falling_stride(const void *a, const void *b)
{
    int64_t left = llabs(((const Axis *)a)->to), right = llabs(((const Axis *)b)->to);
    return (left < right) - (left > right);
}

/* Sorts the axes by the destination's strides, and joins neighbours where both sides allow it. */
static int simplify(Axis *axes, int count)
{
    qsort(axes, (size_t)count, sizeof *axes, by_falling_stride);
    int kept = 0;
    for (const Axis *axis = axes; axis < axes + count; axis++) {
        Axis *last = &axes[MAX(kept - 1, 0)];
        if (kept && last->to == axis->to * axis->count && last->from == axis->from * axis->count)
            *last = (Axis){last->count * axis->count, axis->to, axis->from};
        else
            axes[kept++] = *axis;
    }
    return kept;
}

void strided_copy(const Strided *to, const Strided *from, const int64_t *dims, int rank, int bytes)
{
    Axis axes[MAX_RANK] = {{1, bytes, bytes}};
    int count = 0;
    for (int d = 0; d < rank; d++)
        if (dims[d] != 1)
            axes[count++] = (Axis){dims[d], to->strides[d] * bytes, from->strides[d] * bytes};
    count = simplify(axes, MAX(count, 1));

    int densest = count - 1;
    for (int a = 0; a < count; a++)
        if (llabs(axes[a].from) < llabs(axes[densest].from))
            densest = a;
    bool transposes = densest != count - 1;
    if (transposes) {
        Axis read = axes[densest];
        axes[densest] = axes[count - 2];
        axes[count - 2] = read;
    }
    copy_axes(to->data, from->data, axes, count, transposes ? 2 : 1, bytes);
}
