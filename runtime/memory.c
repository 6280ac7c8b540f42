/* Device memory, for callers that link no GPU runtime of their own. */
#include "error.h"
#include "loaded.h"

static hgc_status enter(const hgc_graph *graph, bool has_pointers, hgc_error *why)
{
    if (!graph || !has_pointers)
        return FAIL(why, HGC_BAD_ARGUMENT, "an argument is NULL");
    return graph->device.driver->enter(&graph->device, why);
}

hgc_status hgc_device_alloc(const hgc_graph *graph, size_t bytes, void **memory, hgc_error *why)
{
    if (memory)
        *memory = NULL;
    hgc_status status = enter(graph, memory, why);
    if (status || !bytes)
        return status;
    return graph->device.driver->alloc(&graph->device, bytes, memory, why);
}

void hgc_device_free(const hgc_graph *graph, void *memory)
{
    if (!graph || !memory)
        return;
    /* Both runtimes can free memory of a device that is not the current one. */
    (void)enter(graph, true, NULL);
    graph->device.driver->free(&graph->device, memory);
}

hgc_status hgc_copy_to_device(const hgc_graph *graph, void *to, const void *from, size_t bytes,
                              hgc_error *why)
{
    hgc_status status = enter(graph, !bytes || (to && from), why);
    if (status || !bytes)
        return status;
    return graph->device.driver->upload(&graph->device, to, from, bytes, why);
}

hgc_status hgc_copy_to_host(const hgc_graph *graph, void *to, const void *from, size_t bytes,
                            hgc_error *why)
{
    hgc_status status = enter(graph, !bytes || (to && from), why);
    if (status || !bytes)
        return status;
    return graph->device.driver->download(&graph->device, to, from, bytes, why);
}
