/* The driver for AMD GPUs, on the HIP runtime. */
#include "driver.h"
#include "error.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHARED_SYMBOL(member, hip, cuda, Result, parameters) GPU_SYMBOL(member, hip, , )
static const GpuSymbol symbols[] = {GPU_HIP_CALLS(GPU_SYMBOL) GPU_SHARED_CALLS(SHARED_SYMBOL)};
static const GpuSymbol optional[] = {GPU_OPTIONAL_CALLS(SHARED_SYMBOL)
                                         GPU_SIM_CALLS(GPU_SYMBOL){0}};

/* HIP 5 is looked for only so that the message can say that it is too old. */
static const char *const sonames[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so",
                                      "libamdhip64.so.5"};
enum { SONAME_COUNT = sizeof sonames / sizeof *sonames, OLD_SONAME = SONAME_COUNT - 1 };

static void *open_any(const char *folder, int flags)
{
    for (int i = 0; i < OLD_SONAME; i++) {
        char path[1024];
        (void)snprintf(path, sizeof path, "%s%s%s", folder, *folder ? "/lib/" : "", sonames[i]);
        void *library = dlopen(path, RTLD_LAZY | flags);
        if (library)
            return library;
    }
    return NULL;
}

/* A copy that the process already has comes first: its streams and memory are the caller's. */
static void *find_library(void)
{
    const char *rocm = secure_getenv("ROCM_PATH");
    void *library = open_any("", RTLD_NOLOAD);
    if (!library)
        library = open_any("", 0);
    if (!library)
        library = open_any(rocm && *rocm ? rocm : "/opt/rocm", 0);
    return library ? library : dlopen(sonames[OLD_SONAME], RTLD_LAZY);
}

static hgc_status open_library(Device *device, hgc_error *why)
{
    const char *chosen = secure_getenv("HGC_HIP_LIBRARY");
    if (chosen && *chosen) {
        if (!(device->library = dlopen(chosen, RTLD_LAZY)))
            return FAIL(why, HGC_NO_DRIVER, "cannot load HGC_HIP_LIBRARY: %s", dlerror());
    } else if (!(device->library = find_library())) {
        return FAIL(why, HGC_NO_DRIVER,
                    "cannot find the HIP runtime (libamdhip64); install ROCm 6 or later, or set "
                    "HGC_HIP_LIBRARY, to libhgc-sim.so if the simulator will do");
    }
    hgc_status status = hgc_gpu_bind(device, symbols, sizeof symbols / sizeof *symbols, why);
    if (device->api.hip_version && !device->api.hip_version(&device->version) &&
        device->version < HIP_FIRST_VERSION)
        return FAIL(why, HGC_NO_DRIVER, "the HIP runtime is %d.%d; hgc needs HIP 6 or later",
                    device->version / 10000000, device->version / 100000 % 100);
    if (status)
        hgc_explain_more(why, "; hgc needs HIP 6 or later");
    return status;
}

static int hip_identify(Device *device)
{
    if (device->api.sim_arch) {
        char suggested[sizeof device->arch];
        memcpy(suggested, device->arch, sizeof suggested);
        (void)snprintf(device->arch, sizeof device->arch, "%s", device->api.sim_arch(suggested));
        return 0;
    }
    _Alignas(16) char properties[2 * HIP_PROPERTIES_BYTES] = {0};
    int result = device->api.hip_properties(properties, device->ordinal);
    /* Such as "gfx942:sramecc+:xnack-". The code objects load in either mode. */
    const char *arch = properties + HIP_ARCH_OFFSET;
    (void)snprintf(device->arch, sizeof device->arch, "%.*s", (int)strcspn(arch, ":"), arch);
    return result;
}

static hgc_status hip_open(Device *device, hgc_error *why)
{
    hgc_status status = open_library(device, why);
    if (status)
        return status;
    int count = 0, result = device->api.hip_device_count(&count);
    if (result == GPU_NO_DEVICE || (!result && !count))
        return FAIL(why, HGC_NO_DEVICE, "no device: the HIP runtime finds no AMD GPU");
    if (!result)
        result = device->api.hip_device(&device->ordinal);
    if (!result)
        result = hip_identify(device);
    return hgc_gpu_check(device, result, "open", "the device", why);
}

static hgc_status hip_enter(const Device *device, hgc_error *why)
{
    int current = 0, result = device->api.hip_device(&current);
    if (!result && current != device->ordinal)
        return FAIL(why, HGC_WRONG_DEVICE,
                    "the graph was loaded on device %d, but device %d is current", device->ordinal,
                    current);
    return hgc_gpu_check(device, result, "find", "the current device", why);
}

static hgc_status hip_load(const Device *device, DeviceKernel *kernel, hgc_error *why)
{
    if (!device->api.sim_load)
        return hgc_gpu_load(device, kernel, why);
    int result = device->api.sim_load(&kernel->module, device->arch, kernel->name,
                                      kernel->source.data, kernel->source.size);
    kernel->function = kernel->module;
    return hgc_gpu_check(device, result, "load kernel", kernel->name, why);
}

static hgc_status hip_launch(const Device *device, const DeviceLaunch *launch, hgc_error *why)
{
    size_t bytes = launch->arg_bytes;
    void *extra[] = {(void *)HIP_EXTRA_BUFFER, launch->arg_block, (void *)HIP_EXTRA_SIZE, &bytes,
                     (void *)HIP_EXTRA_END};
    const uint32_t *grid = launch->grid, *block = launch->block;
    int result = device->api.hip_launch(launch->kernel->function, grid[0], grid[1], grid[2],
                                        block[0], block[1], block[2], launch->dynamic_lds,
                                        launch->stream, NULL, extra);
    return hgc_gpu_check(device, result, "launch kernel", launch->kernel->name, why);
}

const Driver hgc_hip_driver = {
    .name = "HIP",
    .arch_prefix = "gfx",
    .most_threads = UINT32_MAX,
    .optional = optional,
    .open = hip_open,
    .identify = hip_identify,
    .enter = hip_enter,
    .load = hip_load,
    .unload = hgc_gpu_unload,
    .launch = hip_launch,
    .wait = hgc_gpu_wait,
    .alloc = hgc_gpu_alloc,
    .free = hgc_gpu_free,
    .upload = hgc_gpu_upload,
    .download = hgc_gpu_download,
};
