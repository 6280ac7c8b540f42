/* Device memory and streams, for callers that link no GPU runtime of their own. */
#include "error.h"
#include "loaded.h"

#include <stdlib.h>

hgc_status hgc_enter(const hgc_graph *graph, bool has_pointers, hgc_error *why)
{
    if (!graph || !has_pointers)
        return FAIL(why, HGC_BAD_ARGUMENT, "an argument is NULL");
    return graph->device->driver->enter(graph->device, why);
}

hgc_status hgc_device_alloc(const hgc_graph *graph, size_t bytes, void **memory, hgc_error *why)
{
    if (memory)
        *memory = NULL;
    hgc_status status = hgc_enter(graph, memory, why);
    if (status || !bytes)
        return status;
    return graph->device->driver->alloc(graph->device, bytes, memory, why);
}

void hgc_device_free(const hgc_graph *graph, void *memory)
{
    if (!graph || !memory)
        return;
    /* Both runtimes can free memory of a device that is not the current one. */
    (void)hgc_enter(graph, true, NULL);
    graph->device->driver->free(graph->device, memory);
}

hgc_status hgc_copy_to_device(const hgc_graph *graph, void *to, const void *from, size_t bytes,
                              hgc_error *why)
{
    hgc_status status = hgc_enter(graph, !bytes || (to && from), why);
    if (status || !bytes)
        return status;
    return graph->device->driver->upload(graph->device, to, from, bytes, why);
}

hgc_status hgc_copy_to_host(const hgc_graph *graph, void *to, const void *from, size_t bytes,
                            hgc_error *why)
{
    hgc_status status = hgc_enter(graph, !bytes || (to && from), why);
    if (status || !bytes)
        return status;
    return graph->device->driver->download(graph->device, to, from, bytes, why);
}

hgc_status hgc_upload_zeros(const hgc_graph *graph, void *to, size_t bytes, hgc_error *why)
{
    void *zeros = calloc(bytes + 1, 1);
    hgc_status status = zeros ? hgc_copy_to_device(graph, to, zeros, bytes, why)
                              : FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    free(zeros);
    return status;
}

hgc_status hgc_stream_create(const hgc_graph *graph, void **stream, hgc_error *why)
{
    if (stream)
        *stream = NULL;
    hgc_status status = hgc_enter(graph, stream, why);
    if (!status)
        status = GPU_REQUIRE(graph->device, stream_create, stream_destroy, why);
    return status ? status
                  : hgc_gpu_check(graph->device, graph->device->api.stream_create(stream, 0),
                                  "create", "a stream", why);
}

void hgc_stream_free(const hgc_graph *graph, void *stream)
{
    if (!graph || !stream)
        return;
    /* A later stream may get the same address, and must not inherit this one's faults. */
    (void)hgc_check_faults(graph, stream, NULL);
    graph->device->api.stream_destroy(stream);
}
