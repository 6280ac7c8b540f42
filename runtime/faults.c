/* Indices out of range. A kernel that finds one sets its tensor's flag, in a record on the device.
 * Each stream has its own record, so that threads that share a graph learn only of their own. */
#include "error.h"
#include "loaded.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A stream keeps its record until the graph is unloaded, since a captured launch holds the record's
 * address. Streams beyond OWN_RECORDS share one more record, which is never cleared: they may be
 * told of another stream's fault, but never miss their own. */
enum { OWN_RECORDS = 1024, SHARED_RECORD = OWN_RECORDS };

/* The same in HIP and CUDA. */
enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };

struct Faults {
    uint32_t flag_count;
    uint32_t *flag_of;   /* for each of the file's tensors: its flag's number plus 1, or 0 */
    uint32_t *on_device; /* flag_count for each record */
    atomic_uintptr_t streams[OWN_RECORDS];
};

static void number_flags(const hgc_graph *graph, Faults *faults)
{
    const ModelFile *file = &graph->file;
    for (uint32_t l = 0; l < graph->target->launches.count; l++) {
        Range args = file->launches[graph->target->launches.first + l].args;
        for (const FileArg *arg = file->args + args.first; args.count--; arg++)
            if (arg->kind == FILE_ARG_FAULT && !faults->flag_of[arg->tensor])
                faults->flag_of[arg->tensor] = ++faults->flag_count;
    }
}

hgc_status hgc_open_faults(hgc_graph *graph, hgc_error *why)
{
    Faults *faults = graph->faults = calloc(1, sizeof *faults);
    if (faults)
        faults->flag_of = calloc(graph->file.count[TABLE_TENSORS] + 1, sizeof *faults->flag_of);
    if (!faults || !faults->flag_of)
        return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    number_flags(graph, faults);
    size_t bytes = sizeof *faults->on_device * faults->flag_count * (OWN_RECORDS + 1);
    void *memory;
    hgc_status status = hgc_device_alloc(graph, bytes, &memory, why);
    faults->on_device = memory;
    return status ? status : hgc_upload_zeros(graph, memory, bytes, why);
}

void hgc_close_faults(hgc_graph *graph)
{
    if (!graph->faults)
        return;
    hgc_device_free(graph, graph->faults->on_device);
    free(graph->faults->flag_of);
    free(graph->faults);
}

/* Never 0, which marks a free record. */
static uintptr_t stream_key(const void *stream)
{
    if ((uintptr_t)stream == PER_THREAD_STREAM)
        return (uintptr_t)pthread_self();
    return stream ? (uintptr_t)stream : LEGACY_STREAM;
}

/* The number of the stream's record. If it has none yet, it is given one if `take` is set, and
 * otherwise the result is -1. */
static int find_record(Faults *faults, const void *stream, bool take)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uintptr_t key = stream_key(stream);
    for (uint64_t probe = 0; probe < OWN_RECORDS; probe++) {
        int record = (int)(((key * golden_ratio >> 32) + probe) % OWN_RECORDS);
        uintptr_t holder = atomic_load(&faults->streams[record]);
        if (!holder && !take)
            return -1;
        if (!holder && atomic_compare_exchange_strong(&faults->streams[record], &holder, key))
            return record;
        if (holder == key)
            return record;
    }
    return SHARED_RECORD;
}

uintptr_t hgc_fault_flag(const hgc_graph *graph, const void *stream, uint32_t tensor)
{
    Faults *faults = graph->faults;
    size_t first = (size_t)find_record(faults, stream, true) * faults->flag_count;
    return (uintptr_t)&faults->on_device[first + faults->flag_of[tensor] - 1];
}

/* Returns whether any flag is set. `*found` says whether one was, in this entry or an earlier. */
static bool explain_flags(const hgc_graph *graph, const uint32_t *flags, bool *found,
                          hgc_error *why)
{
    const ModelFile *file = &graph->file;
    bool any = false;
    for (uint64_t t = 0; t < file->count[TABLE_TENSORS]; t++) {
        uint32_t flag = graph->faults->flag_of[t];
        if (!flag || !flags[flag - 1])
            continue;
        if (!*found)
            hgc_explain(why, "an index is out of range in");
        hgc_explain_more(why, "%s tensor \"%.200s\" (uid %" PRId64 ")", *found ? ", and in" : "",
                         file->text + file->tensors[t].name, file->tensors[t].uid);
        if (graph->model->entry_count > 1)
            hgc_explain_more(why, " of entry \"%.100s\"", hgc_entry_name(graph));
        *found = any = true;
    }
    return any;
}

static hgc_status read_record(const hgc_graph *graph, int record, bool *found, hgc_error *why)
{
    size_t count = graph->faults->flag_count;
    uint32_t *on_device = graph->faults->on_device + (size_t)record * count;
    uint32_t *flags = calloc(count, sizeof *flags);
    if (!flags)
        return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    hgc_status status = hgc_copy_to_host(graph, flags, on_device, count * sizeof *flags, why);
    bool any = !status && explain_flags(graph, flags, found, why);
    free(flags);
    if (!any)
        return status;
    if (record == SHARED_RECORD) {
        hgc_explain_more(why, ", on this stream or another past the graph's first %d", OWN_RECORDS);
        return status;
    }
    return hgc_upload_zeros(graph, on_device, count * sizeof *on_device, why);
}

hgc_status hgc_check_faults(const hgc_graph *graph, void *stream, hgc_error *why)
{
    if (!graph)
        return FAIL(why, HGC_BAD_ARGUMENT, "`graph` is NULL");
    const Device *device = graph->device;
    hgc_status status = device->driver->enter(device, why);
    if (!status)
        status = device->driver->wait(device, stream, why);
    bool found = false;
    for (uint32_t e = 0; !status && e < graph->model->entry_count; e++) {
        const hgc_graph *entry = &graph->model->entries[e];
        int record = find_record(entry->faults, stream, false);
        if (record >= 0)
            status = read_record(entry, record, &found, why);
    }
    return status || !found ? status : HGC_BAD_INDEX;
}
