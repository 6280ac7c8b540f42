/* Prepared launches: a launch is captured once as a HIP or CUDA graph, and then replayed. */
#include "error.h"
#include "loaded.h"

#include <stdlib.h>

struct hgc_prepared {
    const hgc_graph *graph;
    void *stream;
    void *replay; /* a hipGraphExec_t or CUgraphExec */
};

/* The caller's stream may be the default one, which cannot capture, or may be in use by another
 * thread. So the capture is on a stream of its own, which no other work synchronises with, and in
 * the mode that leaves other threads free to allocate and copy. */
static hgc_status capture(const hgc_graph *graph, const hgc_launch_args *args, void **captured,
                          hgc_error *why)
{
    const GpuApi *api = &graph->device->api;
    void *stream = NULL;
    hgc_status status = HGC_OK;
    int result = api->stream_create(&stream, GPU_STREAM_NON_BLOCKING);
    if (!result)
        result = api->capture_begin(stream, GPU_CAPTURE_THIS_THREAD);
    if (!result) {
        status = hgc_launch_on(graph, args, stream, why);
        result = api->capture_end(stream, captured);
    }
    if (stream)
        api->stream_destroy(stream);
    return status ? status : hgc_gpu_check(graph->device, result, "capture", "the launch", why);
}

hgc_status hgc_prepare(const hgc_graph *graph, const hgc_launch_args *args, hgc_prepared **prepared,
                       hgc_error *why)
{
    if (prepared)
        *prepared = NULL;
    hgc_status status = hgc_enter(graph, args && prepared, why);
    if (!status)
        status = GPU_REQUIRE(graph->device, stream_create, replay_destroy, why);
    if (status)
        return status;
    hgc_prepared *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    const GpuApi *api = &graph->device->api;
    void *captured = NULL;
    status = capture(graph, args, &captured, why);
    if (!status)
        status = hgc_gpu_check(graph->device, api->replay_create(&made->replay, captured, 0),
                               "instantiate", "the captured launch", why);
    if (captured)
        api->graph_destroy(captured);
    if (status) {
        free(made);
        return status;
    }
    made->graph = graph;
    made->stream = args->stream;
    *prepared = made;
    return HGC_OK;
}

hgc_status hgc_replay(const hgc_prepared *prepared, hgc_error *why)
{
    if (!prepared)
        return FAIL(why, HGC_BAD_ARGUMENT, "`prepared` is NULL");
    const Device *device = prepared->graph->device;
    hgc_status status = device->driver->enter(device, why);
    return status ? status
                  : hgc_gpu_check(device, device->api.replay(prepared->replay, prepared->stream),
                                  "replay", "the prepared launch", why);
}

void hgc_prepared_free(hgc_prepared *prepared)
{
    if (!prepared)
        return;
    (void)hgc_enter(prepared->graph, true, NULL);
    prepared->graph->device->api.replay_destroy(prepared->replay);
    free(prepared);
}
