/* State: device memory that lasts between launches. */
#include "error.h"
#include "loaded.h"

#include <stdlib.h>

static bool is_same_memory(const BoundTensor *a, const BoundTensor *b)
{
    return a->tensor.bytes == b->tensor.bytes && a->tensor.alignment == b->tensor.alignment;
}

hgc_status hgc_index_state(LoadedModel *model, hgc_error *why)
{
    const hgc_graph *end = model->entries + model->entry_count;
    size_t most = 1;
    for (const hgc_graph *entry = model->entries; entry < end; entry++)
        most += entry->file.count[TABLE_STATES];
    if (!(model->states = (const BoundTensor **)calloc(most, sizeof(BoundTensor *))))
        return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    for (const hgc_graph *entry = model->entries; entry < end; entry++) {
        for (size_t s = 0; s < entry->file.count[TABLE_STATES]; s++) {
            const BoundTensor *own = &entry->bound[entry->bound_count + s];
            uint32_t number = entry->file.states[s].number;
            if (number == model->state_count)
                model->states[model->state_count++] = own;
            if (number >= model->state_count || !is_same_memory(model->states[number], own))
                return FAIL(why, HGC_BAD_FILE, "the file's entries disagree about their state");
        }
    }
    return HGC_OK;
}

size_t hgc_state_tensor_count(const hgc_graph *graph)
{
    return graph ? graph->model->state_count : 0;
}

const hgc_tensor *hgc_state_tensor_at(const hgc_graph *graph, size_t index)
{
    return index < hgc_state_tensor_count(graph) ? &graph->model->states[index]->tensor : NULL;
}

void *hgc_state_memory(const hgc_state *state, size_t index)
{
    return state && index < state->model->state_count ? state->tensors[index] : NULL;
}

/* Kernels are faster on memory that is aligned as an allocation of its own would be. */
static size_t alignment_of(const hgc_tensor *tensor)
{
    return tensor->alignment > FORMAT_ALIGNMENT ? tensor->alignment : FORMAT_ALIGNMENT;
}

/* The tensors lie one after another in a single allocation. */
static hgc_status allocate(hgc_state *state, hgc_error *why)
{
    const LoadedModel *model = state->model;
    size_t bytes = 0;
    for (uint32_t s = 0; s < model->state_count; s++) {
        const hgc_tensor *tensor = &model->states[s]->tensor;
        if (__builtin_add_overflow(bytes, tensor->bytes + alignment_of(tensor), &bytes))
            return FAIL(why, HGC_OUT_OF_MEMORY, "the state is too large");
    }
    hgc_status status = hgc_device_alloc(model->entries, bytes, &state->allocation, why);
    char *next = state->allocation;
    for (uint32_t s = 0; !status && s < model->state_count; s++) {
        const hgc_tensor *tensor = &model->states[s]->tensor;
        state->tensors[s] = align_up(next, alignment_of(tensor));
        next = state->tensors[s] + tensor->bytes;
    }
    return status;
}

hgc_status hgc_state_reset(hgc_state *state, void *stream, hgc_error *why)
{
    if (!state)
        return FAIL(why, HGC_BAD_ARGUMENT, "`state` is NULL");
    const LoadedModel *model = state->model;
    const Device *device = &model->device;
    hgc_status status = hgc_enter(model->entries, true, why);
    if (!status && model->state_count)
        status = GPU_REQUIRE(device, queue_fill, queue_copy, why);
    for (uint32_t s = 0; !status && s < model->state_count; s++) {
        const hgc_tensor *tensor = &model->states[s]->tensor;
        uint64_t initial = model->states[s]->record->weights;
        if (!tensor->bytes)
            continue;
        int result = initial == UINT64_MAX
                         ? device->api.queue_fill(state->tensors[s], 0, tensor->bytes, stream)
                         : device->api.queue_copy(state->tensors[s], model->weights + initial,
                                                  tensor->bytes, stream);
        status = hgc_gpu_check(device, result, "reset the state", tensor->name, why);
    }
    return status;
}

hgc_status hgc_state_create(const hgc_graph *graph, hgc_state **state, hgc_error *why)
{
    if (state)
        *state = NULL;
    if (!graph || !state)
        return FAIL(why, HGC_BAD_ARGUMENT, "`%s` is NULL", graph ? "state" : "graph");
    hgc_state *made = calloc(1, sizeof *made + graph->model->state_count * sizeof(char *));
    if (!made)
        return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    made->model = graph->model;
    hgc_status status = allocate(made, why);
    if (!status)
        status = hgc_state_reset(made, NULL, why);
    /* The first launch may use any stream. */
    if (!status)
        status = graph->device->driver->wait(graph->device, NULL, why);
    if (status)
        hgc_state_free(made);
    else
        *state = made;
    return status;
}

void hgc_state_free(hgc_state *state)
{
    if (state)
        hgc_device_free(state->model->entries, state->allocation);
    free(state);
}
