/* Timing a graph on the GPU. */
#include "base/embedded.h"
#include "tools/run/executor.h"

#include <stdlib.h>

enum {
    WARM_UP_RUNS = 3,
    FLUSH_THREADS = 256,
    FLUSH_BYTES_PER_THREAD = 64 /* as templates/bench/flush.hip has it */
};

typedef struct {
    Executor *executor;
    Diag *diag;
    Job flush_job;
    DeviceKernel flush;
    void *flush_memory, *stream;
    hgc_prepared *prepared;
    int event_count;
    void **events; /* before and after each run */
} Clock;

static bool passed(const Clock *clock, int result, const char *action)
{
    return platform_passed(&clock->executor->device, result, action, "for timing", clock->diag);
}

static uint32_t flush_bytes(const Clock *clock)
{
    return (uint32_t)clock->executor->plan->target->family->cache_flush_bytes;
}

static bool prepare_flush(Clock *clock)
{
    Executor *executor = clock->executor;
    clock->flush_job = (Job){.target = executor->plan->target,
                             .name = "flush_cache",
                             .source = embedded_text("bench/flush.hip")};
    if (!toolchain_build(&clock->flush_job, 1, &executor->tools, clock->diag))
        return false;
    clock->flush.name = clock->flush_job.name;
    clock->flush.image = (void *)g_bytes_get_data(clock->flush_job.object, NULL);
    hgc_error why;
    hgc_status status = executor->device.driver->load(&executor->device, &clock->flush, &why);
    if (!status)
        status = hgc_device_alloc(executor->graph, flush_bytes(clock), &clock->flush_memory, &why);
    return loader_passed(status, &why, clock->diag) &&
           passed(clock, executor->api.fill(clock->flush_memory, 0, flush_bytes(clock)),
                  "fill memory");
}

static bool flush_cache(Clock *clock)
{
    void *args[] = {(void *)&clock->flush_memory};
    DeviceLaunch launch = {
        .kernel = &clock->flush,
        .grid = {flush_bytes(clock) / FLUSH_BYTES_PER_THREAD / FLUSH_THREADS, 1, 1},
        .block = {FLUSH_THREADS, 1, 1},
        .stream = clock->stream,
        .arg_block = args[0],
        .arg_bytes = sizeof(void *),
        .args = args,
        .arg_count = 1};
    const Device *device = &clock->executor->device;
    hgc_error why;
    return loader_passed(device->driver->launch(device, &launch, &why), &why, clock->diag);
}

static bool capture(Clock *clock, const bool *only)
{
    Executor *executor = clock->executor;
    hgc_error why;
    hgc_status status = hgc_stream_create(executor->graph, &clock->stream, &why);
    hgc_launch_args args = executor->args;
    args.stream = clock->stream;
    executor->only = only;
    executor->has_launched = false;
    if (!status)
        status = hgc_prepare(executor->graph, &args, &clock->prepared, &why);
    executor->only = NULL;
    return loader_passed(status, &why, clock->diag);
}

/* All runs are queued before any is awaited, so that the GPU never waits for the host. */
static bool queue_runs(Clock *clock)
{
    const PlatformApi *api = &clock->executor->api;
    /* By default a HIP event writes the caches back to memory, and that would be timed too. */
    unsigned flags = target_is_amd(clock->executor->plan->target) ? HIP_EVENT_WITHOUT_FENCE : 0;
    for (int e = 0; e < clock->event_count; e++)
        if (!passed(clock, api->event_create(&clock->events[e], flags), "create an event"))
            return false;
    hgc_error why;
    for (int e = 0; e < clock->event_count; e += 2)
        if (!flush_cache(clock) ||
            !passed(clock, api->event_record(clock->events[e], clock->stream), "record an event") ||
            !loader_passed(hgc_replay(clock->prepared, &why), &why, clock->diag) ||
            !passed(clock, api->event_record(clock->events[e + 1], clock->stream),
                    "record an event"))
            return false;
    return passed(clock, clock->executor->device.api.stream_wait(clock->stream), "run the graph");
}

static int compare_times(const void *a, const void *b)
{
    float left = *(const float *)a, right = *(const float *)b;
    return (left > right) - (left < right);
}

static bool read_times(const Clock *clock, int runs, Timing *timing)
{
    g_autofree float *ms = g_new(float, runs);
    void *const *events = clock->events + 2 * WARM_UP_RUNS;
    for (int r = 0; r < runs; r++, events += 2)
        if (!passed(clock, clock->executor->api.event_elapsed(&ms[r], events[0], events[1]),
                    "read an event"))
            return false;
    qsort(ms, (size_t)runs, sizeof *ms, compare_times);
    *timing = (Timing){500.0 * (ms[(runs - 1) / 2] + ms[runs / 2]), 1000.0 * ms[0],
                       1000.0 * ms[runs - 1], runs};
    return true;
}

static void release(Clock *clock)
{
    const Executor *executor = clock->executor;
    for (int e = 0; e < clock->event_count && clock->events[e]; e++)
        executor->api.event_destroy(clock->events[e]);
    g_free((void *)clock->events);
    hgc_prepared_free(clock->prepared);
    hgc_stream_free(executor->graph, clock->stream);
    hgc_device_free(executor->graph, clock->flush_memory);
    if (clock->flush.module)
        executor->device.driver->unload(&executor->device, &clock->flush);
    g_clear_pointer(&clock->flush_job.object, g_bytes_unref);
}

bool executor_time(Executor *executor, TimeOptions options, Timing *timing, Diag *diag)
{
    g_assert(executor->buffers && !executor->sim);
    int runs = options.runs ? options.runs : DEFAULT_RUNS;
    Clock clock = {executor, diag, .event_count = 2 * (WARM_UP_RUNS + runs)};
    clock.events = g_new0(void *, clock.event_count);
    *timing = (Timing){0};
    bool timed = capture(&clock, options.launches);
    if (timed && (executor->has_launched || !options.launches))
        timed = prepare_flush(&clock) && queue_runs(&clock) && read_times(&clock, runs, timing);
    release(&clock);
    return timed;
}
