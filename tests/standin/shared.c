/* The calls that HIP and CUDA have in common. */
#include "standin/shared.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

Standin standin = {.hip_version = 60342134, .cuda_version = 13000};
_Thread_local int current_device;
_Thread_local bool has_context;
_Thread_local char complaint[256];
static GMutex lock;

enum { PAGE = 4096 };

/* A stream, an event and a graph are each just a time. */
typedef struct {
    double us, before_capture;
    bool capturing;
} Clock;

static _Thread_local bool capturing;

void standin_set_device(int device)
{
    current_device = device;
    has_context = true;
}

const char *standin_arch(void)
{
    const char *arch = standin.arch ? standin.arch : g_getenv("STANDIN_ARCH");
    return arch ? arch : "gfx942:sramecc+:xnack-";
}

int refuse(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(complaint, sizeof complaint, format, args);
    va_end(args);
    return STANDIN_ERROR;
}

int standin_units(int *count)
{
    const char *units = g_getenv("STANDIN_UNITS");
    if (!units)
        return refuse("STANDIN_UNITS is not set");
    *count = (int)g_ascii_strtoll(units, NULL, 10);
    return 0;
}

static bool told_to_fail(void)
{
    if (standin.fail_after <= 0)
        return false;
    return --standin.fail_after == 0;
}

static void read_fake(Module *module)
{
    g_auto(GStrv) words = g_strsplit(module->image, " ", -1);
    Resources *resources = &module->resources;
    resources->args = ARENA_NEW(module->arena, ObjectArg, g_strv_length(words));
    int end = 0;
    for (char **word = words + 1; *word; word++) {
        int size = (int)g_ascii_strtoll(*word, NULL, 10), alignment = MIN(size, 64);
        int offset = (end + alignment - 1) / alignment * alignment;
        resources->args[resources->arg_count++] = (ObjectArg){offset, size};
        end = offset + size;
    }
}

static bool holds(GBytes *bytes, const char *text, size_t size)
{
    return memmem(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), text, size) != NULL;
}

int hipModuleUnload(void *handle)
{
    Module *module = handle;
    standin.modules--;
    g_bytes_unref(module->copy);
    arena_free(module->arena);
    return 0;
}

int hipModuleLoadData(void **handle, const void *image)
{
    if (told_to_fail())
        return refuse("told to fail");
    Arena *arena = arena_new();
    Module *module = ARENA_NEW(arena, Module, 1);
    *module = (Module){arena, image, .device = current_device, .dynamic_lds_allowed = 48 << 10};
    standin.modules++;
    *handle = module;
    if (strncmp(image, STANDIN_FAKE, strlen(STANDIN_FAKE)) == 0) {
        read_fake(module);
        return 0;
    }
    const Elf64_Ehdr *elf = image;
    module->copy = g_bytes_new(image, MAX(elf->e_shoff + (size_t)elf->e_shnum * elf->e_shentsize,
                                          elf->e_phoff + (size_t)elf->e_phnum * elf->e_phentsize));
    const char *arch = standin_arch();
    if (object_resources(arena, module->copy, &module->resources) &&
        holds(module->copy, arch, strcspn(arch, ":")))
        return 0;
    hipModuleUnload(module);
    return refuse("this is no code object for %s", arch);
}

int hipModuleGetFunction(void **function, void *handle, const char *name)
{
    Module *module = handle;
    if (module->copy && !holds(module->copy, name, strlen(name) + 1))
        return refuse("the code object has no %s", name);
    module->name = arena_printf(module->arena, "%s", name);
    *function = module;
    return 0;
}

static int check_launch(const Module *module, const StandinLaunch *launch)
{
    unsigned threads = launch->block[0] * launch->block[1] * launch->block[2];
    unsigned most = module->resources.max_block ? (unsigned)module->resources.max_block : 1024;
    if (!threads || threads > most)
        return refuse("a block of %u threads, where the kernel allows %u", threads, most);
    for (int i = 0; i < 3; i++)
        if (!launch->grid[i] || launch->grid[i] > (i ? 65535 : INT32_MAX))
            return refuse("a grid of %u", launch->grid[i]);
    if (module->device != current_device)
        return refuse("the module belongs to device %d", module->device);
    if (module->copy && memcmp(module->image, g_bytes_get_data(module->copy, NULL),
                               g_bytes_get_size(module->copy)) != 0)
        return refuse("the code object did not outlive its module");
    return told_to_fail() ? refuse("told to fail") : 0;
}

static bool is_named_in(const char *variable, const Module *module)
{
    const char *part = g_getenv(variable);
    return part && strstr(module->name, part);
}

int standin_launch(const Module *module, StandinLaunch *launch)
{
    if (is_named_in("STANDIN_CRASH", module)) {
        (void)fprintf(stderr, "Memory access fault by GPU. %s may dump core in %s/cores\n",
                      g_getenv("USER"), g_get_home_dir());
        abort();
    }
    while (is_named_in("STANDIN_HANG", module))
        g_usleep(G_USEC_PER_SEC);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (check_launch(module, launch))
        return STANDIN_ERROR;
    g_strlcpy(launch->kernel, module->name, sizeof launch->kernel);
    if (standin.launch_count < STANDIN_HISTORY)
        standin.launches[standin.launch_count] = *launch;
    standin.launch_count++;
    if (standin.on_launch)
        standin.on_launch(launch);
    const char *spoil = g_getenv("STANDIN_SPOIL");
    if (spoil && g_ascii_strtoull(spoil, NULL, 10) == launch->block[0] && !launch->stream) {
        const ObjectArg *last = &module->resources.args[module->resources.arg_count - 1];
        memset(*(void **)(launch->args + last->offset), 0, 4);
    }
    /* Other streams are the tests' own, and mean nothing. */
    if ((uintptr_t)launch->stream > PAGE)
        ((Clock *)launch->stream)->us += 5 + launch->block[0];
    return 0;
}

int hipMalloc(void **memory, size_t bytes)
{
    if (capturing)
        return refuse("an allocation during capture");
    char *pages = told_to_fail() ? MAP_FAILED
                                 : mmap(NULL, bytes + PAGE, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return refuse("out of memory") * GPU_OUT_OF_MEMORY;
    *(size_t *)pages = bytes + PAGE;
    *memory = pages + PAGE;
    standin.allocations++;
    standin.allocations_made++;
    return 0;
}

int hipFree(void *memory)
{
    char *pages = (char *)memory - PAGE;
    standin.allocations--;
    return munmap(pages, *(size_t *)pages);
}

int hipMemcpyHtoD(void *to, const void *from, size_t bytes)
{
    standin.waits++;
    if (!g_getenv("STANDIN_FORGET"))
        memcpy(to, from, bytes);
    else
        for (size_t at = 0; at < bytes; at += PAGE)
            (void)((const volatile char *)from)[at];
    return 0;
}

/* The only fill with zero is that of a new buffer, which need not be touched. */
int hipMemsetD8(void *memory, unsigned char byte, size_t bytes)
{
    if (byte)
        memset(memory, byte, bytes);
    return 0;
}

int hipMemsetD8Async(void *memory, unsigned char byte, size_t bytes, void *stream G_GNUC_UNUSED)
{
    memset(memory, byte, bytes);
    return 0;
}

int hipMemcpyDtoDAsync(void *to, void *from, size_t bytes, void *stream G_GNUC_UNUSED)
{
    memcpy(to, from, bytes);
    return 0;
}

int hipStreamSynchronize(void *stream G_GNUC_UNUSED)
{
    standin.waits++;
    return capturing ? refuse("a wait during capture") : 0;
}

int hipGetDeviceCount(int *count)
{
    *count = g_str_has_prefix(standin_arch(), "gfx") ? 2 : 0;
    return *count ? 0 : GPU_NO_DEVICE;
}

int hipDeviceGetName(char *name, int size, int device)
{
    (void)snprintf(name, (size_t)size, "Stand-in %d", device);
    return 0;
}

int hipDeviceGetAttribute(int *value, int attribute, int device G_GNUC_UNUSED)
{
    return attribute == HIP_MULTIPROCESSORS ? standin_units(value) : refuse("no such attribute");
}

int hipStreamCreateWithFlags(void **clock, unsigned flags G_GNUC_UNUSED)
{
    *clock = g_new0(Clock, 1);
    return 0;
}

int hipStreamDestroy(void *clock)
{
    g_free(clock);
    return 0;
}

int hipStreamBeginCapture(void *stream, int mode G_GNUC_UNUSED)
{
    Clock *clock = stream;
    clock->before_capture = clock->us;
    clock->capturing = capturing = true;
    return 0;
}

int hipStreamEndCapture(void *stream, void **graph)
{
    Clock *clock = stream;
    if (!clock->capturing)
        return refuse("no capture has begun");
    *graph = g_memdup2(&(Clock){.us = clock->us - clock->before_capture}, sizeof(Clock));
    *clock = (Clock){.us = clock->before_capture};
    capturing = false;
    return 0;
}

int hipGraphInstantiateWithFlags(void **replay, void *graph, unsigned long long flags G_GNUC_UNUSED)
{
    *replay = g_memdup2(graph, sizeof(Clock));
    return 0;
}

int hipGraphLaunch(void *replay, void *stream)
{
    if ((uintptr_t)stream > PAGE)
        ((Clock *)stream)->us += ((Clock *)replay)->us;
    return 0;
}

int hipEventRecord(void *event, void *stream)
{
    ((Clock *)event)->us = ((Clock *)stream)->us;
    return 0;
}

int hipEventElapsedTime(float *ms, void *start, void *end)
{
    *ms = (float)((((Clock *)end)->us - ((Clock *)start)->us) / 1000);
    return 0;
}

/* Weak, so that cuda.c can have its own. */
#define SAME_AS(name, other) __typeof__(name)(name) __attribute__((weak, alias(#other)));
SAME_AS(hipMemcpyDtoH, hipMemcpyHtoD)
SAME_AS(hipEventCreateWithFlags, hipStreamCreateWithFlags)
SAME_AS(hipEventDestroy, hipStreamDestroy)
SAME_AS(hipGraphDestroy, hipStreamDestroy)
SAME_AS(hipGraphExecDestroy, hipStreamDestroy)
#define CUDA_TOO(member, hip, cuda, Result, parameters) SAME_AS(cuda, hip)
GPU_SHARED_CALLS(CUDA_TOO)
GPU_OPTIONAL_CALLS(CUDA_TOO)
PLATFORM_CALLS(CUDA_TOO)
