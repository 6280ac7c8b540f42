/* The functions that the library exports. */
#include "tools/sim/library/library.h"

#include <string.h>
#include <unistd.h>

/* Fresh memory holds NaN up to this size, so that a read of what was never written shows. */
enum { POISONED_BYTES = 64 << 20, POISON = 0xff, LAST_BUILT_IN_STREAM = 2 };

static _Thread_local hgc_error complaint;

int refuse(int result, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_vsnprintf(complaint.message, sizeof complaint.message, format, args);
    va_end(args);
    return result;
}

const char *hipGetErrorString(int result G_GNUC_UNUSED)
{
    return complaint.message;
}

int hipRuntimeGetVersion(int *version)
{
    *version = HIP_FIRST_VERSION;
    return 0;
}

int hipGetDeviceCount(int *count)
{
    *count = 1;
    return 0;
}

int hipGetDevice(int *device)
{
    *device = 0;
    return 0;
}

const char *hgc_sim_arch(const char *suggested)
{
    const char *chosen = g_getenv("HGC_SIM_ARCH");
    if (!chosen || !*chosen)
        return suggested;
    const Target *target = target_find(chosen);
    return target ? target->arch : chosen;
}

int hgc_sim_load(void **module, const char *arch, const char *name, const void *source, size_t size)
{
    const Target *target = target_find(arch);
    if (!target || !target_is_amd(target))
        return refuse(SIM_INVALID_VALUE, "the simulator cannot be a %s", arch);
    if (!size)
        return refuse(SIM_INVALID_VALUE,
                      "the simulator needs the kernels' sources; compile without --strip");
    Kernel *kernel = *module = g_new0(Kernel, 1);
    g_atomic_ref_count_init(&kernel->references);
    kernel->host =
        (HostKernel){.target = target, .code = {g_strdup(name), g_strndup(source, size)}};
    kernel->device.name = kernel->host.code.name;
    return 0;
}

int hipModuleUnload(void *module)
{
    kernel_release(module);
    return 0;
}

/* libhgc 0.1.0 comes here, as it knows nothing of hgc_sim_arch and hgc_sim_load. */
static int needs_later_loader(void)
{
    return refuse(SIM_INVALID_VALUE, "libhgc-sim.so needs libhgc " HGC_VERSION " or later");
}

int hipGetDevicePropertiesR0600(void *properties G_GNUC_UNUSED, int device G_GNUC_UNUSED)
{
    return needs_later_loader();
}

int hipModuleLoadData(void **module G_GNUC_UNUSED, const void *image G_GNUC_UNUSED)
{
    return needs_later_loader();
}

int hipModuleGetFunction(void **function G_GNUC_UNUSED, void *module G_GNUC_UNUSED,
                         const char *name G_GNUC_UNUSED)
{
    return needs_later_loader();
}

/* A buffer ends as near to its guard page as its alignment allows, so that an overrun faults. */
int hipMalloc(void **memory, size_t bytes)
{
    g_autoptr(GMutexLocker) locker = device_lock();
    char *pages = memory_allocate(device_memory(), bytes);
    if (!pages)
        return refuse(GPU_OUT_OF_MEMORY, "out of memory");
    size_t spare = -bytes % (size_t)getpagesize();
    *memory = pages + spare - spare % HGC_WORKSPACE_ALIGNMENT;
    memory_describe(device_memory(), *memory, bytes, NULL, false);
    memset(*memory, POISON, MIN(bytes, POISONED_BYTES));
    return 0;
}

int hipFree(void *memory)
{
    g_autoptr(GMutexLocker) locker = device_lock();
    int result = device_wait_for_all();
    if (memory && !memory_release(device_memory(), memory))
        return refuse(SIM_INVALID_VALUE, "%p is not an allocation", memory);
    return result;
}

/* Any other memory of the host may stand in for the device's, and cannot be checked. */
static int check_bounds(const void *start, size_t bytes)
{
    if (!memory_overruns(device_memory(), start, bytes))
        return 0;
    return refuse(SIM_INVALID_VALUE, "the %zu bytes at %p do not lie within their allocation",
                  bytes, start);
}

static int copy_now(void *to, const void *from, size_t bytes, const void *on_device)
{
    g_autoptr(GMutexLocker) locker = device_lock();
    int result = check_bounds(on_device, bytes);
    if (!result)
        result = device_wait(NULL);
    if (!result)
        memcpy(to, from, bytes);
    return result;
}

int hipMemcpyHtoD(void *to, const void *from, size_t bytes)
{
    return copy_now(to, from, bytes, to);
}

int hipMemcpyDtoH(void *to, const void *from, size_t bytes)
{
    return copy_now(to, from, bytes, from);
}

static Stream *stream_of(void *handle)
{
    return (uintptr_t)handle > LAST_BUILT_IN_STREAM ? handle : NULL;
}

static int queue(void *stream, Work work)
{
    g_autoptr(GMutexLocker) locker = device_lock();
    int result = work.to ? check_bounds(work.to, work.bytes) : 0;
    if (!result && work.from)
        result = check_bounds(work.from, work.bytes);
    return result ? result : device_queue(stream_of(stream), &work);
}

int hipMemsetD8Async(void *to, unsigned char fill, size_t bytes, void *stream)
{
    return queue(stream, (Work){.to = to, .bytes = bytes, .fill = fill});
}

int hipMemcpyDtoDAsync(void *to, void *from, size_t bytes, void *stream)
{
    return queue(stream, (Work){.to = to, .from = from, .bytes = bytes});
}

/* `extra` is as libhgc makes it: a marker and the arguments, then a marker and their size. */
int hipModuleLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds,
                          void *stream, void **params G_GNUC_UNUSED, void **extra)
{
    Kernel *kernel = function;
    return queue(stream, (Work){.kernel = kernel,
                                .launch = {.kernel = &kernel->device,
                                           .grid = {grid_x, grid_y, grid_z},
                                           .block = {block_x, block_y, block_z},
                                           .dynamic_lds = lds,
                                           .arg_block = extra[1],
                                           .arg_bytes = *(size_t *)extra[3]}});
}

int hipStreamCreateWithFlags(void **handle, unsigned flags)
{
    Stream *stream = *handle = g_new0(Stream, 1);
    stream->is_blocking = !(flags & GPU_STREAM_NON_BLOCKING);
    return 0;
}

int hipStreamSynchronize(void *stream)
{
    g_autoptr(GMutexLocker) locker = device_lock();
    return device_wait(stream_of(stream));
}

int hipStreamDestroy(void *handle)
{
    int result = hipStreamSynchronize(handle);
    g_free(stream_of(handle));
    return result;
}

int hipStreamBeginCapture(void *handle, int mode G_GNUC_UNUSED)
{
    g_autoptr(GMutexLocker) locker = device_lock();
    Stream *stream = stream_of(handle);
    if (!stream || stream->capturing)
        return refuse(SIM_INVALID_VALUE, "the stream is the default one, or is capturing already");
    stream->capturing = work_list_new();
    return 0;
}

/* A graph and its instances are one list of work. */
int hipStreamEndCapture(void *handle, void **graph)
{
    g_autoptr(GMutexLocker) locker = device_lock();
    Stream *stream = stream_of(handle);
    *graph = stream ? g_steal_pointer(&stream->capturing) : NULL;
    return *graph ? 0 : refuse(SIM_INVALID_VALUE, "the stream is not capturing");
}

int hipGraphInstantiateWithFlags(void **replay, void *graph, unsigned long long flags G_GNUC_UNUSED)
{
    *replay = g_array_ref(graph);
    return 0;
}

int hipGraphDestroy(void *graph)
{
    g_array_unref(graph);
    return 0;
}

int hipGraphExecDestroy(void *replay)
{
    return hipGraphDestroy(replay);
}

int hipGraphLaunch(void *replay, void *stream)
{
    const GArray *list = replay;
    int result = 0;
    for (guint i = 0; !result && i < list->len; i++)
        result = queue(stream, g_array_index(list, Work, i));
    return result;
}
