/* The work that is waiting, and running it. */
#include "tools/sim/library/library.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

/* A program that never waits must not fill memory. */
enum { LONGEST_QUEUE = 8192 };

/* A kernel that has run for this long is compiled again, optimised, and spread over the cores. */
static const double long_seconds = 0.25;

static struct {
    GMutex lock;
    Engine engine;
    ToolchainOptions tools;
    GArray *queue;
    /* As on a GPU, a kernel's fault makes all later work fail. */
    bool has_failed;
    hgc_error failure;
} device;

void kernel_release(Kernel *kernel)
{
    if (!kernel || !g_atomic_ref_count_dec(&kernel->references))
        return;
    g_free((char *)kernel->host.code.name);
    g_free((char *)kernel->host.code.source);
    g_bytes_unref(kernel->host.image);
    g_free(kernel);
}

static void work_clear(void *item)
{
    Work *work = item;
    kernel_release(work->kernel);
    g_free(work->launch.arg_block);
}

GArray *work_list_new(void)
{
    GArray *list = g_array_new(false, false, sizeof(Work));
    g_array_set_clear_func(list, work_clear);
    return list;
}

GMutexLocker *device_lock(void)
{
    GMutexLocker *locker = g_mutex_locker_new(&device.lock);
    if (!device.queue) {
        device.queue = work_list_new();
        device.engine = (Engine){.memory = memory_new(), .tools = &device.tools};
        const char *size = g_getenv("HGC_CACHE_SIZE");
        device.tools.no_cache = size && *size && !text_to_bytes(size, &device.tools.cache_bytes);
    }
    return locker;
}

Memory *device_memory(void)
{
    return device.engine.memory;
}

static double launch_cost(const Work *work)
{
    double threads = 1;
    for (int i = 0; i < 3; i++)
        threads *= (double)work->launch.grid[i] * work->launch.block[i];
    return threads * 1000;
}

static bool compile(const GArray *list)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) kernels = g_ptr_array_new();
    for (guint i = 0; i < list->len; i++) {
        const Work *work = &g_array_index(list, Work, i);
        if (!work->kernel)
            continue;
        HostKernel *kernel = &work->kernel->host;
        if (work->kernel->seconds > long_seconds && !isinf(kernel->cost)) {
            kernel->cost = INFINITY;
            g_clear_pointer(&kernel->image, g_bytes_unref);
        }
        kernel->cost = fmax(kernel->cost, launch_cost(work));
        if (g_hash_table_add(seen, kernel))
            g_ptr_array_add(kernels, kernel);
    }
    g_autoptr(GString) log = g_string_new("");
    if (engine_compile(&device.engine, (HostKernel *const *)kernels->pdata, (int)kernels->len,
                       &(Diag){.log = log}))
        return true;
    g_strlcpy(device.failure.message, g_strchomp(log->str), sizeof device.failure.message);
    return false;
}

static bool run(const Work *work)
{
    if (!work->kernel) {
        if (work->from)
            memmove(work->to, work->from, work->bytes);
        else
            memset(work->to, work->fill, work->bytes);
        return true;
    }
    gint64 start = g_get_monotonic_time();
    hgc_status status =
        engine_run(&device.engine, &work->kernel->host, &work->launch, &device.failure);
    work->kernel->seconds += (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
    return !status;
}

static int run_queue(bool all, const Stream *stream)
{
    g_autoptr(GArray) due = work_list_new();
    guint left = 0;
    Work *queued = (Work *)(void *)device.queue->data;
    for (guint i = 0; i < device.queue->len; i++) {
        Work work = queued[i];
        queued[i] = (Work){0};
        if (all || work.stream == stream)
            g_array_append_val(due, work);
        else
            queued[left++] = work;
    }
    g_array_set_size(device.queue, left);
    device.has_failed = device.has_failed || !compile(due);
    for (guint i = 0; !device.has_failed && i < due->len; i++)
        device.has_failed = !run(&g_array_index(due, Work, i));
    return device.has_failed ? refuse(SIM_LAUNCH_FAILURE, "%s", device.failure.message) : 0;
}

/* All blocking streams count as the default one. That is an order which HIP allows. */
static const Stream *queue_of(const Stream *stream)
{
    return stream && !stream->is_blocking ? stream : NULL;
}

int device_wait(const Stream *stream)
{
    if (stream && stream->capturing)
        return refuse(SIM_INVALID_VALUE, "the stream is capturing");
    return run_queue(false, queue_of(stream));
}

int device_wait_for_all(void)
{
    return run_queue(true, NULL);
}

int device_queue(Stream *stream, const Work *work)
{
    Work copy = *work;
    copy.stream = queue_of(stream);
    copy.launch.arg_block = g_memdup2(work->launch.arg_block, work->launch.arg_bytes);
    if (copy.kernel)
        g_atomic_ref_count_inc(&copy.kernel->references);
    g_array_append_val(stream && stream->capturing ? stream->capturing : device.queue, copy);
    return device.queue->len < LONGEST_QUEUE ? 0 : device_wait_for_all();
}
