#include "tensors/layout.h"

#include "tensors/parallel.h"

#include <inttypes.h>

enum { RAGGED_AXIS = 2, TILE_ROWS = 128, TILE_BLOCKS = 4, TILE_BYTES = 512 };

static int64_t ragged_start(const HostTensor *tensor, int64_t batch)
{
    return saturating_mul(host_get_integer(tensor->ragged_offsets, batch),
                          tensor->ragged_multiplier);
}

int64_t layout_ragged_rows(const HostTensor *tensor, int64_t batch)
{
    int64_t elements = ragged_start(tensor, batch + 1) - ragged_start(tensor, batch);
    return MIN(elements / tensor->strides[RAGGED_AXIS], tensor->dims[RAGGED_AXIS]);
}

bool layout_check_ragged(const HostTensor *tensor, Diag *diag)
{
    int64_t before = 0;
    for (int64_t b = 0; tensor->ragged_offsets && b <= tensor->dims[0]; b++) {
        int64_t offset = host_get_integer(tensor->ragged_offsets, b);
        if (offset < before) {
            g_autofree char *label = host_label(tensor->ragged_offsets);
            return diag_fail(diag, STATUS_BAD_INPUT,
                             "ragged offset %" PRId64 " of %s is %" PRId64 "; need %" PRId64
                             " or more, as offsets never decrease",
                             b, label, offset, before);
        }
        before = offset;
    }
    return true;
}

/* The extents of a tiled tensor's last two dims: the one that counts blocks, and the other. */
static int64_t tiled_blocks(const HostTensor *tensor)
{
    return tensor->dims[tensor->rank - (tensor->tiling == TILING_BLOCKS_LAST ? 1 : 2)];
}

static int64_t tiled_rows(const HostTensor *tensor)
{
    return tensor->dims[tensor->rank - (tensor->tiling == TILING_BLOCKS_LAST ? 2 : 1)];
}

static int64_t tiled_batch_size(const HostTensor *tensor)
{
    return round_up(tiled_rows(tensor), TILE_ROWS) * round_up(tiled_blocks(tensor), TILE_BLOCKS);
}

static int64_t tiled_offset(const HostTensor *tensor, int64_t element)
{
    int64_t last = tensor->dims[tensor->rank - 1], second = tensor->dims[tensor->rank - 2];
    int64_t i = element / last % second, j = element % last;
    int64_t row = tensor->tiling == TILING_BLOCKS_LAST ? i : j;
    int64_t block = tensor->tiling == TILING_BLOCKS_LAST ? j : i;
    int64_t tile =
        row / TILE_ROWS * ceil_div(tiled_blocks(tensor), TILE_BLOCKS) + block / TILE_BLOCKS;
    return element / last / second * tiled_batch_size(tensor) + tile * TILE_BYTES + row % 32 * 16 +
           row % TILE_ROWS / 32 * TILE_BLOCKS + block % TILE_BLOCKS;
}

static int64_t span(const int64_t *dims, const int64_t *strides, int rank)
{
    int64_t elements = 1;
    for (int d = 0; d < rank; d++)
        elements = saturating_add(elements, saturating_mul(dims[d] - 1, strides[d]));
    return elements;
}

static int64_t ragged_span(const HostTensor *tensor)
{
    HostTensor entry = *tensor;
    int64_t elements = MAX(ragged_start(tensor, tensor->dims[0]), 1);
    for (int64_t b = 0; b < tensor->dims[0]; b++) {
        entry.dims[RAGGED_AXIS] = layout_ragged_rows(tensor, b);
        int64_t size = span(entry.dims + 1, entry.strides + 1, entry.rank - 1);
        if (entry.dims[RAGGED_AXIS] > 0)
            elements = MAX(elements, saturating_add(ragged_start(tensor, b), size));
    }
    return elements;
}

int64_t layout_bytes(const HostTensor *tensor)
{
    if (!host_count(tensor))
        return 0;
    int64_t elements = span(tensor->dims, tensor->strides, tensor->rank);
    if (tensor->ragged_offsets)
        elements = ragged_span(tensor);
    else if (tensor->tiling)
        elements = saturating_mul(host_count(tensor) / tiled_rows(tensor) / tiled_blocks(tensor),
                                  tiled_batch_size(tensor));
    return type_bytes(tensor->type, elements);
}

bool layout_may_overlap(const HostTensor *tensor)
{
    if (tensor->tiling || tensor->ragged_offsets || !host_count(tensor))
        return false;
    for (int d = 0; d < tensor->rank; d++) {
        int64_t inside = 1;
        for (int e = 0; e < tensor->rank; e++)
            if (e != d && tensor->strides[e] <= tensor->strides[d])
                inside =
                    saturating_add(inside, saturating_mul(tensor->dims[e] - 1, tensor->strides[e]));
        if (tensor->dims[d] > 1 && tensor->strides[d] < inside)
            return true;
    }
    return false;
}

typedef struct {
    const HostTensor *tensor;
    int outer;      /* the dims that number the runs */
    int64_t length; /* of a run */
    RunFunction *function;
    void *context;
} Walk;

static void visit_runs(void *context, int64_t begin, int64_t end)
{
    const Walk *walk = context;
    const HostTensor *tensor = walk->tensor;
    int64_t index[MAX_RANK] = {0}, offset = 0;
    for (int64_t d = walk->outer - 1, rest = begin; d >= 0; rest /= tensor->dims[d--]) {
        index[d] = rest % tensor->dims[d];
        offset += index[d] * tensor->strides[d];
    }
    for (int64_t r = begin; r < end; r++) {
        Run run = {r * walk->length, walk->length, offset, tensor->strides[tensor->rank - 1]};
        if (tensor->tiling)
            run.offset = tiled_offset(tensor, r);
        if (tensor->ragged_offsets)
            run.offset += ragged_start(tensor, index[0]) - index[0] * tensor->strides[0];
        if (!tensor->ragged_offsets || index[RAGGED_AXIS] < layout_ragged_rows(tensor, index[0]))
            walk->function(walk->context, run);

        int d = walk->outer - 1;
        for (; d >= 0 && index[d] == tensor->dims[d] - 1; index[d--] = 0)
            offset -= index[d] * tensor->strides[d];
        if (d >= 0) {
            index[d]++;
            offset += tensor->strides[d];
        }
    }
}

/* The same layout with neighbouring dimensions merged where the strides allow, which makes the runs
 * long. */
static HostTensor merge_dims(const HostTensor *tensor)
{
    HostTensor merged = {.rank = 1, .dims = {1}, .strides = {1}};
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->dims[d] == 1)
            continue;
        int last = merged.rank - 1;
        if (merged.dims[last] > 1 &&
            merged.strides[last] != saturating_mul(tensor->dims[d], tensor->strides[d]))
            merged.dims[last = merged.rank++] = 1;
        merged.dims[last] *= tensor->dims[d];
        merged.strides[last] = tensor->strides[d];
    }
    return merged;
}

void layout_visit(const HostTensor *tensor, bool in_parallel, RunFunction *function, void *context)
{
    if (!host_count(tensor))
        return;
    HostTensor merged = merge_dims(tensor);
    if (!tensor->tiling && !tensor->ragged_offsets)
        tensor = &merged;
    Walk walk = {tensor, tensor->rank, 1, function, context};
    if (!tensor->tiling && (!tensor->ragged_offsets || tensor->rank > RAGGED_AXIS + 1))
        walk.length = tensor->dims[--walk.outer];
    double cost = in_parallel ? 4.0 * (double)(walk.length + tensor->rank) : 0;
    parallel_for(host_count(tensor) / walk.length, cost, visit_runs, &walk);
}

typedef struct {
    int bits;
    const uint8_t *from;
    uint8_t *to;
} Copy;

static void copy_strided(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride,
                         int64_t count, int bytes)
{
    if (to_stride == 1 && from_stride == 1)
        memcpy(to, from, count * bytes);
    else
        for (int64_t i = 0; i < count; i++)
            code_copy(to + i * to_stride * bytes, from + i * from_stride * bytes, bytes);
}

static void scatter_run(void *context, Run run)
{
    const Copy *copy = context;
    int bytes = copy->bits / 8;
    copy_strided(copy->to + run.offset * bytes, run.stride, copy->from + run.first * bytes, 1,
                 run.count, bytes);
}

static void gather_run(void *context, Run run)
{
    const Copy *copy = context;
    int bytes = copy->bits / 8;
    copy_strided(copy->to + run.first * bytes, 1, copy->from + run.offset * bytes, run.stride,
                 run.count, bytes);
}

static void pack_run(void *context, Run run)
{
    const Copy *copy = context;
    for (int64_t i = 0; i < run.count; i++) {
        for (int b = 0; b < copy->bits; b++) {
            int64_t at = (run.offset + i * run.stride) * copy->bits + b;
            int bit = copy->from[run.first + i] >> b & 1;
            copy->to[at / 8] = (uint8_t)((copy->to[at / 8] & ~(1 << at % 8)) | bit << at % 8);
        }
    }
}

static void unpack_run(void *context, Run run)
{
    const Copy *copy = context;
    for (int64_t i = 0; i < run.count; i++) {
        int code = 0;
        for (int b = 0; b < copy->bits; b++) {
            int64_t at = (run.offset + i * run.stride) * copy->bits + b;
            code |= (copy->from[at / 8] >> at % 8 & 1) << b;
        }
        copy->to[run.first + i] = (uint8_t)code;
    }
}

void layout_scatter(const HostTensor *tensor, void *memory)
{
    Copy copy = {type_info[tensor->type].bits, tensor->data, memory};
    bool whole_bytes = copy.bits >= 8;
    layout_visit(tensor, whole_bytes && !layout_may_overlap(tensor),
                 whole_bytes ? scatter_run : pack_run, &copy);
}

void layout_gather(HostTensor *tensor, const void *memory)
{
    Copy copy = {type_info[tensor->type].bits, memory, tensor->data};
    if (tensor->ragged_offsets)
        memset(tensor->data, 0, host_count(tensor) * type_host_bytes(tensor->type));
    layout_visit(tensor, true, copy.bits >= 8 ? gather_run : unpack_run, &copy);
}
