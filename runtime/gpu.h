/* The functions of HIP and of the CUDA driver that libhgc calls, declared here so that it builds
 * with neither installed. `make test-hip` and `make test-cuda` hold these lists against the real
 * headers. Handles are `void *`, and a result of 0 is success. */
#ifndef HGC_GPU_H
#define HGC_GPU_H

#include <stddef.h>
#include <stdint.h>

/* CUlaunchAttribute, and CUlaunchConfig. */
typedef struct {
    int id;
    _Alignas(8) int value[16];
} CudaAttribute;

typedef struct {
    unsigned grid[3], block[3], dynamic_lds;
    void *stream;
    CudaAttribute *attributes;
    unsigned attribute_count;
} CudaLaunch;

/* X(member, HIP's name, CUDA's name, result, parameters) */
/* clang-format off */
#define GPU_SHARED_CALLS(X)                                                                        \
    X(module_load, hipModuleLoadData, cuModuleLoadData, int, (void **, const void *))              \
    X(module_function, hipModuleGetFunction, cuModuleGetFunction, int,                             \
      (void **, void *, const char *))                                                             \
    X(module_unload, hipModuleUnload, cuModuleUnload, int, (void *))                               \
    X(alloc, hipMalloc, cuMemAlloc_v2, int, (void **, size_t))                                     \
    X(free, hipFree, cuMemFree_v2, int, (void *))                                                  \
    X(upload, hipMemcpyHtoD, cuMemcpyHtoD_v2, int, (void *, const void *, size_t))                 \
    X(download, hipMemcpyDtoH, cuMemcpyDtoH_v2, int, (void *, const void *, size_t))               \
    X(stream_wait, hipStreamSynchronize, cuStreamSynchronize, int, (void *))

/* Only state, streams and prepared launches need these, so a library may lack them. */
#define GPU_OPTIONAL_CALLS(X)                                                                      \
    X(queue_fill, hipMemsetD8Async, cuMemsetD8Async, int, (void *, unsigned char, size_t, void *)) \
    X(queue_copy, hipMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2, int, (void *, void *, size_t, void *)) \
    X(stream_create, hipStreamCreateWithFlags, cuStreamCreate, int, (void **, unsigned))           \
    X(stream_destroy, hipStreamDestroy, cuStreamDestroy_v2, int, (void *))                         \
    X(capture_begin, hipStreamBeginCapture, cuStreamBeginCapture_v2, int, (void *, int))           \
    X(capture_end, hipStreamEndCapture, cuStreamEndCapture, int, (void *, void **))                \
    X(graph_destroy, hipGraphDestroy, cuGraphDestroy, int, (void *))                               \
    X(replay_create, hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, int,               \
      (void **, void *, unsigned long long))                                                       \
    X(replay, hipGraphLaunch, cuGraphLaunch, int, (void *, void *))                                \
    X(replay_destroy, hipGraphExecDestroy, cuGraphExecDestroy, int, (void *))

/* X(member, name, result, parameters) */
#define GPU_HIP_CALLS(X)                                                                           \
    X(hip_version, hipRuntimeGetVersion, int, (int *))                                             \
    X(hip_device_count, hipGetDeviceCount, int, (int *))                                           \
    X(hip_device, hipGetDevice, int, (int *))                                                      \
    X(hip_properties, hipGetDevicePropertiesR0600, int, (void *, int))                             \
    X(hip_launch, hipModuleLaunchKernel, int,                                                      \
      (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,       \
       void **, void **))                                                                          \
    X(hip_error_text, hipGetErrorString, const char *, (int))

/* What libhgc-sim.so has beyond HIP's functions. It runs a kernel's source, on any AMD chip.
 * `sim_arch` takes the chip that the file suggests, and returns the one to simulate. `sim_load`
 * takes a chip, a name and a source with its size, and makes a module that is also its function. */
#define GPU_SIM_CALLS(X)                                                                           \
    X(sim_arch, hgc_sim_arch, const char *, (const char *))                                        \
    X(sim_load, hgc_sim_load, int, (void **, const char *, const char *, const void *, size_t))

#define GPU_CUDA_CALLS(X)                                                                          \
    X(cuda_init, cuInit, int, (unsigned))                                                          \
    X(cuda_version, cuDriverGetVersion, int, (int *))                                              \
    X(cuda_launch, cuLaunchKernelEx, int, (const CudaLaunch *, void *, void **, void **))          \
    X(cuda_error_text, cuGetErrorString, int, (int, const char **))                                \
    X(cuda_device, cuDeviceGet, int, (int *, int))                                                 \
    X(cuda_attribute, cuDeviceGetAttribute, int, (int *, int, int))                                \
    X(cuda_primary_context, cuDevicePrimaryCtxRetain, int, (void **, int))                         \
    X(cuda_context, cuCtxGetCurrent, int, (void **))                                               \
    X(cuda_set_context, cuCtxSetCurrent, int, (void *))                                            \
    X(cuda_context_device, cuCtxGetDevice, int, (int *))                                           \
    X(cuda_set_attribute, cuFuncSetAttribute, int, (void *, int, int))                             \
    X(cuda_encode_tiled, cuTensorMapEncodeTiled, int,                                              \
      (void *, int, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *,        \
       const uint32_t *, int, int, int, int))                                                      \
    X(cuda_encode_im2col, cuTensorMapEncodeIm2col, int,                                            \
      (void *, int, uint32_t, void *, const uint64_t *, const uint64_t *, const int *,             \
       const int *, uint32_t, uint32_t, const uint32_t *, int, int, int, int))
/* clang-format on */

enum {
    GPU_OUT_OF_MEMORY = 2, /* the same in both */
    GPU_NO_DEVICE = 100,
    GPU_STREAM_NON_BLOCKING = 1,
    GPU_CAPTURE_THIS_THREAD = 1,

    HIP_FIRST_VERSION = 60000000,
    HIP_ARCH_OFFSET = 1160, /* of gcnArchName in hipDeviceProp_tR0600, a layout that is frozen */
    HIP_PROPERTIES_BYTES = 1472,
    HIP_EXTRA_BUFFER = 1, /* the markers in a launch's `extra` */
    HIP_EXTRA_SIZE = 2,
    HIP_EXTRA_END = 3,

    CUDA_CAPABILITY_MAJOR = 75,
    CUDA_CAPABILITY_MINOR = 76,
    CUDA_MAX_DYNAMIC_LDS = 8,
    CUDA_PROGRAMMATIC_SERIALIZATION = 6,
    CUDA_MAP_U8 = 0,
    CUDA_MAP_U16 = 1,
    CUDA_MAP_U32 = 2,
    CUDA_MAP_U64 = 4,
    CUDA_MAP_TF32 = 11
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are parts of a declarator. */
#define GPU_MEMBER(member, name, Result, parameters) Result(*member) parameters;
#define GPU_SHARED_MEMBER(member, hip, cuda, Result, parameters) Result(*member) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct {
    GPU_SHARED_CALLS(GPU_SHARED_MEMBER)
    GPU_OPTIONAL_CALLS(GPU_SHARED_MEMBER)
    GPU_HIP_CALLS(GPU_MEMBER)
    GPU_SIM_CALLS(GPU_MEMBER)
    GPU_CUDA_CALLS(GPU_MEMBER)
} GpuApi;

typedef struct {
    const char *name;
    size_t member; /* its offset */
} GpuSymbol;

#define GPU_SYMBOL(member, name, Result, parameters) {#name, offsetof(GpuApi, member)},

#endif
