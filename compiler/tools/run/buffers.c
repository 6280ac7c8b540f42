#include "tools/run/buffers.h"

#include "loaded.h"
#include "tensors/image.h"

#include <string.h>
#include <unistd.h>

enum { POISON = 0xff, GPU_MARGIN = 4096, WIDEST_ACCESS = 16 };

typedef struct {
    HostTensor *result; /* what gets its values afterwards, or NULL */
    const char *label;
    Image *image; /* while there is a result */
    char *memory, *start;
    size_t total, bytes;
} Allocation;

struct Buffers {
    Arena *arena;
    const Executor *executor;
    int count;
    Allocation *allocations;
};

void buffers_free(Buffers *buffers)
{
    if (!buffers)
        return;
    for (int i = 0; i < buffers->count; i++) {
        hgc_device_free(buffers->executor->graph, buffers->allocations[i].memory);
        g_clear_pointer(&buffers->allocations[i].image, image_free);
    }
    arena_free(buffers->arena);
}

static bool poison(const Executor *executor, char *memory, size_t bytes, Diag *diag)
{
    if (executor->sim)
        memset(memory, POISON, bytes);
    return executor->sim || !bytes ||
           platform_passed(&executor->device, executor->api.fill(memory, POISON, bytes), "fill",
                           "device memory", diag);
}

/* In the simulator, a buffer ends as near to its guard page as its alignment allows, so that an
 * overrun faults. On a GPU it is aligned as a program's allocation would be, since that affects
 * timing. On both, a tensor that declares an alignment below 16 bytes gets exactly that alignment,
 * so that a kernel which assumes more fails. */
static bool allocate(const Executor *executor, Allocation *allocation, size_t alignment, Diag *diag)
{
    int64_t page = executor->sim ? getpagesize() : GPU_MARGIN;
    int64_t padded = round_up((int64_t)allocation->bytes, (int64_t)alignment);
    int64_t spare = (int64_t)alignment > page ? (int64_t)alignment : 0;
    int64_t total = round_up(padded + spare, page) + (executor->sim ? page : 2 * page);
    allocation->total = (size_t)total;
    void *memory;
    hgc_error why;
    if (!loader_passed(hgc_device_alloc(executor->graph, (size_t)total, &memory, &why), &why, diag))
        return false;
    allocation->memory = memory;
    allocation->start = allocation->memory + (executor->sim ? total - padded : page + spare);
    allocation->start -= (uintptr_t)allocation->start % alignment;
    if (alignment < WIDEST_ACCESS && (uintptr_t)allocation->start % (2 * alignment) == 0)
        allocation->start -= alignment;
    char *end = allocation->start + allocation->bytes;
    return poison(executor, memory, (size_t)(allocation->start - allocation->memory), diag) &&
           poison(executor, end, (size_t)(allocation->memory + total - end), diag);
}

static bool copy_pieces(const Executor *executor, const Allocation *allocation, bool to_device,
                        Diag *diag)
{
    const Image *image = allocation->image;
    hgc_status status = HGC_OK;
    hgc_error why;
    for (int p = 0; p < image->piece_count && !status; p++) {
        size_t bytes = (size_t)image->pieces[p].size;
        void *host = image->bytes + image->pieces[p].offset;
        void *device = allocation->start + image->pieces[p].offset;
        status = to_device ? hgc_copy_to_device(executor->graph, device, host, bytes, &why)
                           : hgc_copy_to_host(executor->graph, host, device, bytes, &why);
    }
    return loader_passed(status, &why, diag);
}

/* `result` is the tensor itself for an output, and the next value for state that has one. */
static void *add_tensor(Buffers *buffers, const HostTensor *tensor, HostTensor *result,
                        size_t alignment, Diag *diag)
{
    const Executor *executor = buffers->executor;
    Allocation *allocation = &buffers->allocations[buffers->count++];
    *allocation = (Allocation){.result = result,
                               .label = arena_own(buffers->arena, host_label(tensor), g_free),
                               .image = image_new(tensor, diag)};
    if (!allocation->image)
        return NULL;
    allocation->bytes = (size_t)allocation->image->size;
    if (!allocate(executor, allocation, alignment, diag) ||
        !copy_pieces(executor, allocation, true, diag))
        return NULL;
    if (executor->sim)
        sim_describe(executor->sim, allocation->start, allocation->bytes, allocation->label,
                     !result);
    if (!result)
        g_clear_pointer(&allocation->image, image_free);
    return allocation->start;
}

static bool add_workspace(Buffers *buffers, hgc_launch_args *args, Diag *diag)
{
    const Executor *executor = buffers->executor;
    hgc_error why;
    hgc_status status = hgc_workspace_size_at(executor->graph, args->symbols, args->symbol_count,
                                              &args->workspace_bytes, &why);
    if (status || !args->workspace_bytes)
        return loader_passed(status, &why, diag);
    Allocation *allocation = &buffers->allocations[buffers->count++];
    *allocation = (Allocation){.label = "the workspace", .bytes = args->workspace_bytes};
    if (!allocate(executor, allocation, HGC_WORKSPACE_ALIGNMENT, diag))
        return false;
    if (executor->sim)
        sim_describe(executor->sim, allocation->start, allocation->bytes, allocation->label, false);
    args->workspace = allocation->start;
    return poison(executor, allocation->start, allocation->bytes, diag);
}

static HostTensor *find_values(const TensorSet *set, int64_t uid, Diag *diag)
{
    HostTensor *tensor = tensor_set_find(set, uid);
    if (tensor && (tensor->is_output || tensor->data))
        return tensor;
    diag_fail(diag, STATUS_BAD_INPUT, "the tensor with uid %" G_GINT64_FORMAT " has no values",
              uid);
    return NULL;
}

/* This stands in for hgc_state_create, so that each state tensor lies between margins too. */
static bool add_state(Buffers *buffers, const TensorSet *set, hgc_launch_args *args, Diag *diag)
{
    const hgc_graph *graph = buffers->executor->graph;
    const ModelFile *file = &graph->file;
    args->state = arena_alloc(buffers->arena, 1,
                              sizeof(hgc_state) + hgc_state_tensor_count(graph) * sizeof(char *));
    args->state->model = graph->model;
    for (uint64_t s = 0; s < file->count[TABLE_STATES]; s++) {
        const FileState *state = &file->states[s];
        const FileTensor *record = &file->tensors[state->tensor];
        HostTensor *old = find_values(set, record->uid, diag), *next = NULL;
        if (!old || (state->next != FORMAT_NONE &&
                     !(next = find_values(set, file->tensors[state->next].uid, diag))))
            return false;
        if (!(args->state->tensors[state->number] =
                  add_tensor(buffers, old, next, record->alignment, diag)))
            return false;
    }
    return true;
}

static bool add_all(Buffers *buffers, const TensorSet *set, hgc_launch_args *args, Diag *diag)
{
    const hgc_graph *graph = buffers->executor->graph;
    hgc_binding *bindings = ARENA_NEW(buffers->arena, hgc_binding, hgc_tensor_count(graph));
    *args =
        (hgc_launch_args){.struct_size = sizeof *args,
                          .bindings = bindings,
                          .binding_count = hgc_tensor_count(graph),
                          .symbols = ARENA_COPY(buffers->arena, int64_t, set->symbols, MAX_SYMBOLS),
                          .symbol_count = hgc_symbol_count(graph)};
    if (!add_workspace(buffers, args, diag))
        return false;
    for (size_t i = 0; i < args->binding_count; i++) {
        const hgc_tensor *wanted = hgc_tensor_at(graph, i);
        HostTensor *tensor = find_values(set, wanted->uid, diag);
        if (!tensor)
            return false;
        bindings[i].uid = wanted->uid;
        bindings[i].data = wanted->role == HGC_SCALAR
                               ? arena_copy(buffers->arena, tensor->data, 1, wanted->bytes)
                               : add_tensor(buffers, tensor, tensor->is_output ? tensor : NULL,
                                            wanted->alignment, diag);
        if (!bindings[i].data)
            return false;
    }
    return add_state(buffers, set, args, diag);
}

Buffers *buffers_new(const Executor *executor, const TensorSet *set, hgc_launch_args *args,
                     Diag *diag)
{
    Arena *arena = arena_new();
    Buffers *buffers = ARENA_NEW(arena, Buffers, 1);
    *buffers = (Buffers){arena, executor, 0,
                         ARENA_NEW(arena, Allocation, executor->graph->slot_count + 1)};
    if (!add_all(buffers, set, args, diag))
        g_clear_pointer(&buffers, buffers_free);
    return buffers;
}

static bool check_margin(const Executor *executor, const Allocation *allocation, const char *from,
                         const char *to, Diag *diag)
{
    size_t bytes = (size_t)(to - from);
    g_autofree uint8_t *margin = g_malloc(bytes);
    hgc_error why;
    if (!loader_passed(hgc_copy_to_host(executor->graph, margin, from, bytes, &why), &why, diag))
        return false;
    for (size_t i = 0; i < bytes; i++)
        if (margin[i] != POISON)
            return diag_fail(diag, STATUS_BAD_INPUT,
                             "a kernel writes byte %td of %s, which has %zu bytes",
                             from + i - allocation->start, allocation->label, allocation->bytes);
    return true;
}

bool buffers_collect(Buffers *buffers, TensorSet *set, Diag *diag)
{
    const Executor *executor = buffers->executor;
    for (int i = 0; i < buffers->count; i++) {
        Allocation *allocation = &buffers->allocations[i];
        if (!check_margin(executor, allocation, allocation->memory, allocation->start, diag) ||
            !check_margin(executor, allocation, allocation->start + allocation->bytes,
                          allocation->memory + allocation->total, diag))
            return false;
        if (allocation->image && !(copy_pieces(executor, allocation, false, diag) &&
                                   image_collect(allocation->image, set, allocation->result, diag)))
            return false;
        g_clear_pointer(&allocation->image, image_free);
    }
    return true;
}
