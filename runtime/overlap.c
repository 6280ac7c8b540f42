/* Refusing a launch whose buffers overlap. They are sorted by address, and only those whose spans
 * meet are compared. */
#include "error.h"
#include "loaded.h"

#include <inttypes.h>

/* A place in graph->bound, or past its end for the workspace and the weights. */
typedef uint16_t Slot;
_Static_assert(FORMAT_MAX_BINDINGS + EXTRA_SLOTS <= UINT16_MAX, "a Slot holds every binding");

typedef struct {
    const hgc_graph *graph;
    const void *const *pointers;
    const int64_t *results;
} Buffers;

static bool is_workspace(const Buffers *buffers, Slot slot)
{
    return slot == buffers->graph->slot_count + WORKSPACE_SLOT;
}

/* NULL for the workspace and the weights. */
static const BoundTensor *bound_at(const Buffers *buffers, Slot slot)
{
    return slot < buffers->graph->slot_count ? &buffers->graph->bound[slot] : NULL;
}

static uint64_t size_at(const Buffers *buffers, SizeRef size)
{
    return (uint64_t)file_size(&buffers->graph->file, buffers->results, size);
}

static uintptr_t start_of(const Buffers *buffers, Slot slot)
{
    return (uintptr_t)buffers->pointers[slot];
}

static bool is_ragged(const BoundTensor *bound)
{
    return bound->record->ragged_offsets != FORMAT_NONE;
}

/* The bytes that the buffer certainly spans. A ragged tensor's length depends on offsets in device
 * memory, so only its first byte counts. */
static uint64_t span_of(const Buffers *buffers, Slot slot)
{
    const BoundTensor *bound = bound_at(buffers, slot);
    if (!bound)
        return is_workspace(buffers, slot) ? size_at(buffers, buffers->graph->target->workspace)
                                           : buffers->graph->file.weight_bytes;
    if (bound->tensor.role == HGC_SCALAR ||
        is_empty(&buffers->graph->file, buffers->results, bound->record))
        return 0;
    return is_ragged(bound) ? 1 : size_at(buffers, bound->record->bytes);
}

static bool is_written(const Buffers *buffers, Slot slot)
{
    const BoundTensor *bound = bound_at(buffers, slot);
    return bound ? bound->is_written : is_workspace(buffers, slot);
}

/* Where a buffer's bytes lie: runs of `run` bytes, repeated along each axis. */
typedef struct {
    uint64_t run;
    uint32_t rank;
    uint64_t steps[HGC_MAX_RANK], byte_strides[HGC_MAX_RANK];
} Footprint;

static void find_footprint(const Buffers *buffers, Slot slot, Footprint *out)
{
    /* Types below 8 bits have no entry. Their elements share bytes, so the whole buffer counts as
     * one run. */
    static const uint8_t element_bytes[FORMAT_LAST_TYPE + 1] = {
        [HGC_TYPE_INT16] = 2,    [HGC_TYPE_UINT16] = 2,   [HGC_TYPE_UINT32] = 4,
        [HGC_TYPE_UINT64] = 8,   [HGC_TYPE_DOUBLE] = 8,   [HGC_TYPE_FLOAT] = 4,
        [HGC_TYPE_HALF] = 2,     [HGC_TYPE_BFLOAT16] = 2, [HGC_TYPE_INT64] = 8,
        [HGC_TYPE_INT32] = 4,    [HGC_TYPE_INT8] = 1,     [HGC_TYPE_UINT8] = 1,
        [HGC_TYPE_BOOLEAN] = 1,  [HGC_TYPE_FP8_E4M3] = 1, [HGC_TYPE_FP8_E4M3_FNUZ] = 1,
        [HGC_TYPE_FP8_E8M0] = 1, [HGC_TYPE_FP8_E5M2] = 1, [HGC_TYPE_FP8_E5M2_FNUZ] = 1};
    const BoundTensor *bound = bound_at(buffers, slot);
    out->run = span_of(buffers, slot);
    out->rank = 0;
    if (!bound || is_ragged(bound) || bound->record->tiling || !element_bytes[bound->tensor.type])
        return;
    const uint32_t *lists = buffers->graph->file.lists;
    out->run = element_bytes[bound->tensor.type];
    out->rank = bound->record->dims.count;
    for (uint32_t i = 0; i < out->rank; i++) {
        out->steps[i] = size_at(buffers, lists[bound->record->dims.first + i]) - 1;
        out->byte_strides[i] = size_at(buffers, lists[bound->record->strides + i]) * out->run;
    }
}

/* An upper bound on the offsets of the buffer's bytes, modulo `period`. */
static uint64_t width_in_period(const Footprint *footprint, uint64_t period)
{
    uint64_t width = footprint->run;
    for (uint32_t i = 0; i < footprint->rank; i++)
        width += footprint->steps[i] * (footprint->byte_strides[i] % period);
    return width;
}

/* Whether two buffers interleave without sharing a byte: modulo one of their strides, their bytes
 * lie in separate intervals. That covers slices of one array along any axis, such as Q, K and V
 * side by side. */
static bool interleave(const Buffers *buffers, Slot low, Slot high)
{
    Footprint both[2];
    find_footprint(buffers, low, &both[0]);
    find_footprint(buffers, high, &both[1]);
    uint64_t distance = start_of(buffers, high) - start_of(buffers, low);
    for (const Footprint *own = both; own < both + 2; own++) {
        for (uint32_t i = 0; i < own->rank; i++) {
            uint64_t period = own->byte_strides[i];
            if (period && width_in_period(&both[0], period) <= distance % period &&
                width_in_period(&both[1], period) <= period - distance % period)
                return true;
        }
    }
    return false;
}

static void name_buffer(const Buffers *buffers, Slot slot, hgc_error *why)
{
    static const char *const roles[] = {
        [HGC_INPUT] = "input", [HGC_OUTPUT] = "output", [HGC_STATE] = "state"};
    const BoundTensor *bound = bound_at(buffers, slot);
    if (bound)
        hgc_explain_more(why, "%s \"%.150s\" (uid %" PRId64 ")", roles[bound->tensor.role],
                         bound->tensor.name, bound->tensor.uid);
    else
        hgc_explain_more(why,
                         is_workspace(buffers, slot) ? "the workspace" : "the weights' memory");
}

/* `high` starts within the span of `low`. */
static hgc_status check_pair(const Buffers *buffers, Slot low, Slot high, hgc_error *why)
{
    const BoundTensor *a = bound_at(buffers, low), *b = bound_at(buffers, high);
    bool in_place = a && b && (a->tensor.updates == &b->tensor || b->tensor.updates == &a->tensor);
    uint64_t distance = start_of(buffers, high) - start_of(buffers, low);
    if ((in_place && !distance) || interleave(buffers, low, high))
        return HGC_OK;
    hgc_explain(why, "%s", "");
    name_buffer(buffers, high, why);
    hgc_explain_more(why, " overlaps ");
    name_buffer(buffers, low, why);
    hgc_explain_more(why, ": it starts %" PRIu64 " bytes into it; %s", distance,
                     in_place ? "an update in place needs exactly the same pointer"
                              : "give each its own memory");
    return is_workspace(buffers, low) || is_workspace(buffers, high) ? HGC_BAD_WORKSPACE
                                                                     : HGC_BAD_BINDING;
}

static void sift_down(const Buffers *buffers, Slot *heap, size_t count, size_t place)
{
    Slot moving = heap[place];
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        if (child + 1 < count &&
            start_of(buffers, heap[child + 1]) > start_of(buffers, heap[child]))
            child++;
        if (start_of(buffers, heap[child]) <= start_of(buffers, moving))
            break;
        heap[place] = heap[child];
    }
    heap[place] = moving;
}

/* Heapsort, because qsort may allocate. */
static void sort_by_start(const Buffers *buffers, Slot *slots, size_t count)
{
    for (size_t place = count / 2; place-- > 0;)
        sift_down(buffers, slots, count, place);
    while (count-- > 1) {
        Slot highest = slots[0];
        slots[0] = slots[count];
        slots[count] = highest;
        sift_down(buffers, slots, count, 0);
    }
}

/* Compares `slot` with those of `later` that start within its span. */
static hgc_status check_later(const Buffers *buffers, Slot slot, const Slot *later, const Slot *end,
                              hgc_error *why)
{
    uint64_t span = span_of(buffers, slot);
    hgc_status status = HGC_OK;
    for (; !status && later < end && start_of(buffers, *later) - start_of(buffers, slot) < span;
         later++)
        status = check_pair(buffers, slot, *later, why);
    return status;
}

hgc_status hgc_check_overlap(const hgc_graph *graph, const void *const *pointers,
                             const int64_t *results, hgc_error *why)
{
    const Buffers buffers = {graph, pointers, results};
    Slot all[graph->slot_count + EXTRA_SLOTS], written[graph->slot_count + EXTRA_SLOTS];
    size_t count = 0, written_count = 0;
    for (size_t slot = 0; slot < graph->slot_count + EXTRA_SLOTS; slot++)
        if (span_of(&buffers, (Slot)slot))
            all[count++] = (Slot)slot;
    sort_by_start(&buffers, all, count);
    for (size_t i = 0; i < count; i++)
        if (is_written(&buffers, all[i]))
            written[written_count++] = all[i];

    /* Inputs may overlap each other, so an input looks only at the written buffers after it. */
    hgc_status status = HGC_OK;
    for (size_t i = 0, passed = 0; i < count && !status; i++) {
        bool writes = is_written(&buffers, all[i]);
        passed += writes;
        status =
            writes ? check_later(&buffers, all[i], all + i + 1, all + count, why)
                   : check_later(&buffers, all[i], written + passed, written + written_count, why);
    }
    return status;
}
