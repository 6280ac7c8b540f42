/* Launching: every check comes before the first kernel, and all state is on the stack. */
#include "error.h"
#include "loaded.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const hgc_graph *graph;
    hgc_launch_args args;
    int64_t *results;      /* of the formulas */
    const void **pointers; /* for each slot, and then the extra ones */
    void *queue_on;        /* the stream that the kernels go to */
    hgc_error *why;
    bool has_queued;
} Call;

static int64_t size_in(const Call *call, SizeRef size)
{
    return file_size(&call->graph->file, call->results, size);
}

static const void *placeholder(const hgc_graph *graph)
{
    const LoadedModel *model = graph->model;
    return model->placeholder ? align_up(model->placeholder, model->placeholder_alignment) : NULL;
}

static hgc_status refuse(const Call *call, const hgc_tensor *tensor, const char *reason)
{
    return FAIL(call->why, HGC_BAD_BINDING, "tensor \"%.200s\" (uid %" PRId64 ") %s", tensor->name,
                tensor->uid, reason);
}

static hgc_status bind_one(const Call *call, const hgc_binding *binding)
{
    const BoundTensor *bound = hgc_bound_tensor(call->graph, binding->uid);
    if (!bound)
        return FAIL(call->why, HGC_BAD_BINDING,
                    "the graph has no input or output with uid %" PRId64, binding->uid);
    const hgc_tensor *tensor = &bound->tensor;
    const void **pointer = &call->pointers[bound - call->graph->bound];
    if (*pointer)
        return refuse(call, tensor, "is bound twice");
    if (tensor->role != HGC_SCALAR && is_empty(&call->graph->file, call->results, bound->record)) {
        *pointer = placeholder(call->graph);
        return HGC_OK;
    }
    if (!binding->data)
        return refuse(call, tensor, "is bound to NULL");
    if ((uintptr_t)binding->data & (tensor->alignment - 1)) {
        hgc_status status = refuse(call, tensor, "is bound to");
        hgc_explain_more(call->why, " %p, which is not aligned to the %zu bytes that it declares",
                         binding->data, tensor->alignment);
        return status;
    }
    *pointer = binding->data;
    return HGC_OK;
}

static hgc_status bind_all(const Call *call)
{
    const hgc_graph *graph = call->graph;
    if (call->args.binding_count && !call->args.bindings)
        return FAIL(call->why, HGC_BAD_ARGUMENT, "`bindings` is NULL");
    for (size_t i = 0; i < graph->bound_count; i++)
        call->pointers[i] = NULL;
    for (size_t i = 0; i < call->args.binding_count; i++) {
        hgc_status status = bind_one(call, &call->args.bindings[i]);
        if (status)
            return status;
    }
    for (size_t i = 0; i < graph->bound_count; i++)
        if (!call->pointers[i])
            return refuse(call, &graph->bound[i].tensor, "is not bound");
    return HGC_OK;
}

static hgc_status bind_state(const Call *call)
{
    const hgc_graph *graph = call->graph;
    const hgc_state *state = call->args.state;
    if (state && state->model != graph->model)
        return FAIL(call->why, HGC_BAD_STATE, "the state was created for another loaded model");
    for (size_t slot = graph->bound_count; slot < graph->slot_count; slot++) {
        const hgc_tensor *tensor = &graph->bound[slot].tensor;
        if (!state)
            return FAIL(call->why, HGC_BAD_STATE,
                        "the graph keeps \"%.200s\" in state; set `state` to one from "
                        "hgc_state_create",
                        tensor->name);
        uint32_t number = graph->file.states[slot - graph->bound_count].number;
        call->pointers[slot] = tensor->bytes ? state->tensors[number] : placeholder(graph);
    }
    return HGC_OK;
}

static hgc_status bind_workspace(const Call *call)
{
    size_t needed = (size_t)size_in(call, call->graph->target->workspace);
    size_t given = call->args.workspace ? call->args.workspace_bytes : 0;
    if (given < needed)
        return FAIL(call->why, HGC_BAD_WORKSPACE, "the workspace has %zu bytes, and needs %zu",
                    given, needed);
    if (needed && (uintptr_t)call->args.workspace % HGC_WORKSPACE_ALIGNMENT)
        return FAIL(call->why, HGC_BAD_WORKSPACE, "the workspace at %p is not aligned to %d bytes",
                    call->args.workspace, HGC_WORKSPACE_ALIGNMENT);
    call->pointers[call->graph->slot_count + WORKSPACE_SLOT] =
        needed || !call->graph->model->placeholder ? call->args.workspace
                                                   : placeholder(call->graph);
    return HGC_OK;
}

static bool is_skipped(const Call *call, const FileLaunch *launch)
{
    for (int i = 0; i < FORMAT_CONDITIONS; i++) {
        int64_t when = size_in(call, launch->when[i]);
        if (when < launch->when_min[i] || when > launch->when_max[i])
            return true;
    }
    for (int i = 0; i < 3; i++)
        if (size_in(call, launch->grid[i]) == 0)
            return true;
    return false;
}

static hgc_status check_grid(Call *call, const FileLaunch *launch)
{
    uint64_t most_threads = call->graph->device->driver->most_threads;
    for (int i = 0; i < 3; i++) {
        int64_t count = size_in(call, launch->grid[i]);
        if (count < 0 || count > (i ? UINT16_MAX : INT32_MAX) ||
            (uint64_t)count * launch->block[i] > most_threads)
            return FAIL(call->why, HGC_BAD_FILE,
                        "kernel %s asks for %" PRId64 " workgroups along %c, past the launch limit",
                        call->graph->kernels[launch->code].name, count, "xyz"[i]);
    }
    return HGC_OK;
}

static uintptr_t address_of(const Call *call, const FileArg *arg)
{
    const hgc_graph *graph = call->graph;
    if (arg->kind == FILE_ARG_FAULT)
        return hgc_fault_flag(graph, call->args.stream, arg->tensor);
    if (arg->tensor == FORMAT_NONE)
        return (uintptr_t)call->pointers[graph->slot_count + WORKSPACE_SLOT] +
               (uintptr_t)size_in(call, arg->value);
    const FileTensor *tensor = &graph->file.tensors[arg->tensor];
    if (tensor->role)
        return (uintptr_t)call->pointers[graph->slots[arg->tensor]];
    return size_in(call, tensor->bytes) ? (uintptr_t)graph->model->weights + tensor->weights
                                        : (uintptr_t)placeholder(graph);
}

static hgc_status write_map(const Call *call, const FileArg *arg, void *out)
{
    const Device *device = call->graph->device;
    if (!device->driver->encode_map)
        return FAIL(call->why, HGC_DEVICE_ERROR, "%s has no tensor maps", device->arch);
    DeviceMap map = {.fixed = &call->graph->file.maps[arg->map]};
    uintptr_t address = address_of(call, arg) + (uintptr_t)map.fixed->byte_offset;
    memcpy((void *)&map.address, &address, sizeof address);
    /* The driver encodes no dimension of 0, so a map of nothing becomes one of a single element. */
    bool empty = false;
    for (uint32_t i = 0; i < map.fixed->rank; i++)
        empty |= size_in(call, map.fixed->dims[i]) == 0;
    if (empty && call->graph->model->placeholder)
        map.address = (void *)placeholder(call->graph);
    for (int i = 0; i < FORMAT_MAP_RANK; i++) {
        map.dims[i] = empty ? 1 : (uint64_t)size_in(call, map.fixed->dims[i]);
        map.byte_strides[i] = (uint64_t)size_in(call, map.fixed->byte_strides[i]);
    }
    return device->driver->encode_map(device, &map, out, call->why);
}

static hgc_status write_arg(const Call *call, const FileArg *arg, void *out)
{
    if (arg->kind == FILE_ARG_MAP)
        return write_map(call, arg, out);
    if (arg->kind == FILE_ARG_SCALAR) {
        memcpy(out, call->pointers[call->graph->slots[arg->tensor]], arg->size);
        return HGC_OK;
    }
    uint64_t word =
        arg->kind == FILE_ARG_SIZE ? (uint64_t)size_in(call, arg->value) : address_of(call, arg);
    memcpy(out, &word, sizeof word);
    return HGC_OK;
}

static hgc_status queue(Call *call, const FileLaunch *record)
{
    const hgc_graph *graph = call->graph;
    _Alignas(FORMAT_MAP_BYTES) char block[FORMAT_MAX_ARG_BYTES];
    void *args[FORMAT_MAX_ARGS];
    memset(block, 0, record->arg_bytes);
    for (uint32_t i = 0; i < record->args.count; i++) {
        const FileArg *arg = &graph->file.args[record->args.first + i];
        args[i] = block + arg->offset;
        if (write_arg(call, arg, args[i]))
            return HGC_DEVICE_ERROR;
    }
    DeviceLaunch launch = {.kernel = &graph->kernels[record->code],
                           .number = (uint32_t)(record - graph->file.launches) -
                                     graph->target->launches.first,
                           .dynamic_lds = record->dynamic_lds,
                           .may_overlap = call->has_queued && record->flags & LAUNCH_DEPENDENT,
                           .stream = call->queue_on,
                           .arg_block = block,
                           .arg_bytes = record->arg_bytes,
                           .args = args,
                           .arg_count = record->args.count};
    for (int i = 0; i < 3; i++) {
        launch.grid[i] = (uint32_t)size_in(call, record->grid[i]);
        launch.block[i] = record->block[i];
    }
    call->has_queued = true;
    return graph->device->driver->launch(graph->device, &launch, call->why) ? HGC_DEVICE_ERROR
                                                                            : HGC_OK;
}

static hgc_status for_each_launch(Call *call, hgc_status (*action)(Call *, const FileLaunch *))
{
    Range launches = call->graph->target->launches;
    hgc_status status = HGC_OK;
    for (uint32_t i = 0; i < launches.count && !status; i++) {
        const FileLaunch *launch = &call->graph->file.launches[launches.first + i];
        if (!is_skipped(call, launch))
            status = action(call, launch);
    }
    return status;
}

hgc_status hgc_launch_on(const hgc_graph *graph, const hgc_launch_args *args, void *capture,
                         hgc_error *why)
{
    if (!graph || !args)
        return FAIL(why, HGC_BAD_ARGUMENT, "`%s` is NULL", graph ? "args" : "graph");
    int64_t results[result_count(graph)];
    const void *pointers[graph->slot_count + EXTRA_SLOTS];
    pointers[graph->slot_count + WEIGHTS_SLOT] = graph->model->weights;
    Call call = {.graph = graph, .results = results, .pointers = pointers, .why = why};

    hgc_status status = hgc_copy_args(&call.args, sizeof call.args, args,
                                      offsetof(hgc_launch_args, state), "hgc_launch_args", why);
    call.queue_on = capture ? capture : call.args.stream;
    if (!status)
        status = hgc_evaluate(graph, call.args.symbols, call.args.symbol_count, results, why);
    if (!status)
        status = bind_all(&call);
    if (!status)
        status = bind_state(&call);
    if (!status)
        status = bind_workspace(&call);
    if (!status)
        status = hgc_check_overlap(graph, pointers, results, why);
    if (!status)
        status = for_each_launch(&call, check_grid);
    if (!status)
        status = graph->device->driver->enter(graph->device, why);
    return status ? status : for_each_launch(&call, queue);
}

hgc_status hgc_launch(const hgc_graph *graph, const hgc_launch_args *args, hgc_error *why)
{
    return hgc_launch_on(graph, args, NULL, why);
}
