/* The driver for NVIDIA GPUs, on the CUDA driver API. */
#include "driver.h"
#include "error.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHARED_SYMBOL(member, hip, cuda, Result, parameters) GPU_SYMBOL(member, cuda, , )
static const GpuSymbol symbols[] = {GPU_CUDA_CALLS(GPU_SYMBOL) GPU_SHARED_CALLS(SHARED_SYMBOL)};
static const GpuSymbol optional[] = {GPU_OPTIONAL_CALLS(SHARED_SYMBOL){0}};

/* A thread with no context gets the first device's primary one, as under the CUDA runtime. It is
 * never released, because the caller's memory may live in it. */
static int find_context(Device *device)
{
    const GpuApi *api = &device->api;
    int result = api->cuda_context(&device->context);
    if (result || device->context)
        return result ? result : api->cuda_context_device(&device->ordinal);
    result = api->cuda_device(&device->ordinal, 0);
    if (!result)
        result = api->cuda_primary_context(&device->context, device->ordinal);
    return result ? result : api->cuda_set_context(device->context);
}

static int cuda_identify(Device *device)
{
    int major = 0, minor = 0;
    int result = device->api.cuda_attribute(&major, CUDA_CAPABILITY_MAJOR, device->ordinal);
    if (!result)
        result = device->api.cuda_attribute(&minor, CUDA_CAPABILITY_MINOR, device->ordinal);
    (void)snprintf(device->arch, sizeof device->arch, "sm_%d%d", major, minor);
    return result;
}

static hgc_status cuda_open(Device *device, hgc_error *why)
{
    const char *chosen = secure_getenv("HGC_CUDA_LIBRARY");
    device->library = dlopen(chosen && *chosen ? chosen : "libcuda.so.1", RTLD_LAZY);
    if (!device->library)
        return FAIL(why, HGC_NO_DRIVER, "cannot load the CUDA driver: %s", dlerror());
    hgc_status status = hgc_gpu_bind(device, symbols, sizeof symbols / sizeof *symbols, why);
    if (status)
        return status;

    const GpuApi *api = &device->api;
    int result = api->cuda_init(0);
    if (result == GPU_NO_DEVICE)
        return FAIL(why, HGC_NO_DEVICE, "no device: the CUDA driver finds no NVIDIA GPU");
    if (!result)
        result = api->cuda_version(&device->version);
    if (!result)
        result = find_context(device);
    if (!result)
        result = cuda_identify(device);
    return hgc_gpu_check(device, result, "open", "the device", why);
}

static hgc_status cuda_enter(const Device *device, hgc_error *why)
{
    void *current = NULL;
    int result = device->api.cuda_context(&current);
    if (!result && !current)
        result = device->api.cuda_set_context(device->context);
    else if (!result && current != device->context)
        return FAIL(why, HGC_WRONG_DEVICE,
                    "the graph was loaded on device %d, in another context than the current one",
                    device->ordinal);
    return hgc_gpu_check(device, result, "find", "the current device", why);
}

static hgc_status cuda_load(const Device *device, DeviceKernel *kernel, hgc_error *why)
{
    hgc_status status = hgc_gpu_load(device, kernel, why);
    if (status || !kernel->dynamic_lds)
        return status;
    int result = device->api.cuda_set_attribute(kernel->function, CUDA_MAX_DYNAMIC_LDS,
                                                (int)kernel->dynamic_lds);
    return hgc_gpu_check(device, result, "reserve shared memory for kernel", kernel->name, why);
}

static hgc_status cuda_launch(const Device *device, const DeviceLaunch *launch, hgc_error *why)
{
    CudaAttribute overlap = {CUDA_PROGRAMMATIC_SERIALIZATION, {1}};
    CudaLaunch config = {.dynamic_lds = launch->dynamic_lds,
                         .stream = launch->stream,
                         .attributes = &overlap,
                         .attribute_count = launch->may_overlap};
    memcpy(config.grid, launch->grid, sizeof config.grid);
    memcpy(config.block, launch->block, sizeof config.block);
    /* Arguments are passed one by one, so that the driver places each where the cubin expects
     * it. */
    int result = device->api.cuda_launch(&config, launch->kernel->function, launch->args, NULL);
    return hgc_gpu_check(device, result, "launch kernel", launch->kernel->name, why);
}

/* From bytes to CUDA's enums for swizzling and L2 promotion: 0 for none, 1 for `first` bytes, 2 for
 * twice that, and 3 for four times. */
static int doublings(uint32_t bytes, uint32_t first)
{
    return __builtin_ffs((int)(bytes / first));
}

/* Drivers up to CUDA 13.1 set a bit that is wrong for a tensor under 128 KiB. */
static void mend_small_map(const Device *device, const DeviceMap *map, uint64_t *encoded)
{
    uint64_t span = map->dims[0] * map->fixed->element_bytes;
    for (uint32_t i = 1; i < map->fixed->rank; i++)
        span += (map->dims[i] - 1) * map->byte_strides[i];
    if (device->version <= 13010 && span < 131072)
        encoded[1] &= ~(UINT64_C(1) << 21);
}

static hgc_status cuda_encode_map(const Device *device, const DeviceMap *map, void *out,
                                  hgc_error *why)
{
    static const int types[] = {
        [1] = CUDA_MAP_U8, [2] = CUDA_MAP_U16, [4] = CUDA_MAP_U32, [8] = CUDA_MAP_U64};
    const FileMap *fixed = map->fixed;
    int type = fixed->flags & FORMAT_MAP_TF32 ? CUDA_MAP_TF32 : types[fixed->element_bytes];
    int swizzle = doublings(fixed->swizzle_bytes, 32);
    int promotion = doublings(fixed->l2_promotion_bytes, 64), result;
    _Alignas(FORMAT_MAP_BYTES) uint64_t encoded[FORMAT_MAP_BYTES / 8] = {0};
    /* The arguments that are 0 select no interleaving, and zero fill outside the tensor. */
    if (fixed->flags & FORMAT_MAP_IM2COL)
        result = device->api.cuda_encode_im2col(encoded, type, fixed->rank, map->address, map->dims,
                                                map->byte_strides + 1, fixed->lower_corner,
                                                fixed->upper_corner, fixed->box[0], fixed->box[1],
                                                fixed->element_strides, 0, swizzle, promotion, 0);
    else
        result = device->api.cuda_encode_tiled(encoded, type, fixed->rank, map->address, map->dims,
                                               map->byte_strides + 1, fixed->box,
                                               fixed->element_strides, 0, swizzle, promotion, 0);
    mend_small_map(device, map, encoded);
    memcpy(out, encoded, sizeof encoded);
    return hgc_gpu_check(device, result, "encode", "a tensor map", why);
}

const Driver hgc_cuda_driver = {
    .name = "CUDA",
    .arch_prefix = "sm_",
    .most_threads = UINT64_MAX,
    .optional = optional,
    .open = cuda_open,
    .identify = cuda_identify,
    .enter = cuda_enter,
    .load = cuda_load,
    .unload = hgc_gpu_unload,
    .launch = cuda_launch,
    .wait = hgc_gpu_wait,
    .encode_map = cuda_encode_map,
    .alloc = hgc_gpu_alloc,
    .free = hgc_gpu_free,
    .upload = hgc_gpu_upload,
    .download = hgc_gpu_download,
};
