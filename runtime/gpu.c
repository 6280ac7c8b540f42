/* What the HIP and CUDA drivers do alike. */
#include "driver.h"
#include "error.h"

#include <dlfcn.h>
#include <string.h>

static hgc_status too_old(const Device *device, const char *name, hgc_error *why)
{
    return FAIL(why, HGC_NO_DRIVER, "the %s library is too old: it has no %s", device->driver->name,
                name);
}

static bool find_function(Device *device, const GpuSymbol *symbol)
{
    void *function = dlsym(device->library, symbol->name);
    memcpy((char *)&device->api + symbol->member, (const void *)&function, sizeof function);
    return function;
}

hgc_status hgc_gpu_bind(Device *device, const GpuSymbol *symbols, size_t count, hgc_error *why)
{
    for (size_t i = 0; i < count; i++)
        if (!find_function(device, &symbols[i]))
            return too_old(device, symbols[i].name, why);
    for (const GpuSymbol *symbol = device->driver->optional; symbol->name; symbol++)
        find_function(device, symbol);
    return HGC_OK;
}

hgc_status hgc_gpu_require(const Device *device, size_t first, size_t last, hgc_error *why)
{
    for (const GpuSymbol *symbol = device->driver->optional; symbol && symbol->name; symbol++) {
        void *function;
        memcpy((void *)&function, (const char *)&device->api + symbol->member, sizeof function);
        if (!function && symbol->member >= first && symbol->member <= last)
            return too_old(device, symbol->name, why);
    }
    return HGC_OK;
}

hgc_status hgc_gpu_check(const Device *device, int result, const char *action, const char *subject,
                         hgc_error *why)
{
    if (!result)
        return HGC_OK;
    const char *text = NULL;
    if (device->api.hip_error_text)
        text = device->api.hip_error_text(result);
    else
        device->api.cuda_error_text(result, &text);
    return FAIL(why, result == GPU_OUT_OF_MEMORY ? HGC_OUT_OF_MEMORY : HGC_DEVICE_ERROR,
                "cannot %s %s: %s (%s error %d)", action, subject, text ? text : "unknown error",
                device->driver->name, result);
}

hgc_status hgc_gpu_load(const Device *device, DeviceKernel *kernel, hgc_error *why)
{
    void *module = NULL;
    int result = device->api.module_load(&module, kernel->image);
    if (!result) {
        kernel->module = module;
        result = device->api.module_function(&kernel->function, module, kernel->name);
    }
    return hgc_gpu_check(device, result, "load kernel", kernel->name, why);
}

void hgc_gpu_unload(const Device *device, DeviceKernel *kernel)
{
    device->api.module_unload(kernel->module);
}

hgc_status hgc_gpu_wait(const Device *device, void *stream, hgc_error *why)
{
    return hgc_gpu_check(device, device->api.stream_wait(stream), "run", "the graph", why);
}

hgc_status hgc_gpu_alloc(const Device *device, size_t bytes, void **memory, hgc_error *why)
{
    return hgc_gpu_check(device, device->api.alloc(memory, bytes), "allocate", "device memory",
                         why);
}

void hgc_gpu_free(const Device *device, void *memory)
{
    device->api.free(memory);
}

hgc_status hgc_gpu_upload(const Device *device, void *to, const void *from, size_t bytes,
                          hgc_error *why)
{
    /* The copy may return before the bytes reach the device. Wait for it, because the next launch
     * may use any stream. */
    int result = device->api.upload(to, from, bytes);
    if (!result)
        result = device->api.stream_wait(NULL);
    return hgc_gpu_check(device, result, "copy to", "the device", why);
}

hgc_status hgc_gpu_download(const Device *device, void *to, const void *from, size_t bytes,
                            hgc_error *why)
{
    return hgc_gpu_check(device, device->api.download(to, from, bytes), "copy from", "the device",
                         why);
}
