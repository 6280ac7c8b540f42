/* The handle functions of cuDNN 9, for programs that move their graphs to hgc.
 *
 * Put this folder on the include path in place of cuDNN's. The functions are inline, so libhgc
 * exports no name of cuDNN's and may share a process with the real library; their handles do not
 * mix. A handle holds a stream, and hgc_cudnn_launch runs a loaded graph on it.
 *
 * Streams are HIP's. For CUDA's, define HGC_CUDNN_CUDA or include a CUDA header first. */
#ifndef HGC_COMPAT_CUDNN_H
#define HGC_COMPAT_CUDNN_H

#include "../../hgc.h"

#include <stdlib.h>
#include <string.h>

#define CUDNN_MAJOR 9
#define CUDNN_MINOR 22
#define CUDNN_PATCHLEVEL 0
#define CUDNN_VERSION (CUDNN_MAJOR * 10000 + CUDNN_MINOR * 100 + CUDNN_PATCHLEVEL)

#ifdef __cplusplus
#include <memory>
#define HGC_CUDNN_CAST(Type, value) static_cast<Type>(value)
#define HGC_CUDNN_NULL nullptr
#define HGC_CUDNN_INLINE inline
#else
#define HGC_CUDNN_CAST(Type, value) ((Type)(value))
#define HGC_CUDNN_NULL NULL
#define HGC_CUDNN_INLINE static inline
#endif

/* hipStream_t or cudaStream_t. */
#if defined(HGC_CUDNN_CUDA) || defined(CUDA_VERSION) || defined(CUDART_VERSION) ||                 \
    defined(__HIP_PLATFORM_NVIDIA__)
typedef struct CUstream_st *hgc_cudnn_stream;
#else
typedef struct ihipStream_t *hgc_cudnn_stream;
#endif

/* X(name after CUDNN_STATUS_, number). The thousands are a category. */
/* clang-format off */
#define HGC_CUDNN_STATUSES(X)                                                                      \
    X(SUCCESS, 0) X(NOT_INITIALIZED, 1001) X(SUBLIBRARY_VERSION_MISMATCH, 1002)                    \
    X(LICENSE_ERROR, 1005) X(RUNTIME_IN_PROGRESS, 1006) X(RUNTIME_FP_OVERFLOW, 1007)               \
    X(BAD_PARAM, 2000) X(INVALID_VALUE, 2001) X(BAD_PARAM_NULL_POINTER, 2002)                      \
    X(BAD_PARAM_MISALIGNED_POINTER, 2003) X(BAD_PARAM_NOT_FINALIZED, 2004)                         \
    X(BAD_PARAM_OUT_OF_BOUND, 2005) X(BAD_PARAM_SIZE_INSUFFICIENT, 2006)                           \
    X(BAD_PARAM_STREAM_MISMATCH, 2007) X(BAD_PARAM_SHAPE_MISMATCH, 2008)                           \
    X(NOT_SUPPORTED, 3000) X(NOT_SUPPORTED_GRAPH_PATTERN, 3001) X(NOT_SUPPORTED_SHAPE, 3002)       \
    X(NOT_SUPPORTED_DATA_TYPE, 3003) X(NOT_SUPPORTED_LAYOUT, 3004)                                 \
    X(NOT_SUPPORTED_ARCH_MISMATCH, 3007) X(NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING, 3008)       \
    X(INTERNAL_ERROR, 4000) X(INTERNAL_ERROR_COMPILATION_FAILED, 4001)                             \
    X(INTERNAL_ERROR_HOST_ALLOCATION_FAILED, 4003)                                                 \
    X(INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 4004)                                               \
    X(INTERNAL_ERROR_TEXTURE_CREATION_FAILED, 4006) X(EXECUTION_FAILED, 5000)
/* clang-format on */

#define HGC_CUDNN_CONSTANT(name, number) CUDNN_STATUS_##name = (number),
typedef enum {
    HGC_CUDNN_STATUSES(HGC_CUDNN_CONSTANT)
    /* The names that came before version 9. */
    CUDNN_STATUS_VERSION_MISMATCH = 1002,
    CUDNN_STATUS_ARCH_MISMATCH = 3007,
    CUDNN_STATUS_RUNTIME_PREREQUISITE_MISSING = 3008,
    CUDNN_STATUS_ALLOC_FAILED = 4003,
    CUDNN_STATUS_MAPPING_ERROR = 4006
} cudnnStatus_t;

struct cudnnContext {
    hgc_cudnn_stream stream;
};
typedef struct cudnnContext *cudnnHandle_t;

/* The handle starts on the default stream. It needs no device: a graph has its own. */
HGC_CUDNN_INLINE cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    if (!handle)
        return CUDNN_STATUS_BAD_PARAM;
    *handle = HGC_CUDNN_CAST(cudnnHandle_t, calloc(1, sizeof **handle));
    return *handle ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_ALLOC_FAILED;
}

/* The stream stays the caller's. */
HGC_CUDNN_INLINE cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    if (!handle)
        return CUDNN_STATUS_BAD_PARAM;
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

HGC_CUDNN_INLINE cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, hgc_cudnn_stream stream)
{
    if (!handle)
        return CUDNN_STATUS_BAD_PARAM;
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

HGC_CUDNN_INLINE cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, hgc_cudnn_stream *stream)
{
    if (!handle || !stream)
        return CUDNN_STATUS_BAD_PARAM;
    *stream = handle->stream;
    return CUDNN_STATUS_SUCCESS;
}

HGC_CUDNN_INLINE const char *cudnnGetErrorString(cudnnStatus_t status)
{
#define HGC_CUDNN_NAME(name, number)                                                               \
    if (status == (number))                                                                        \
        return "CUDNN_STATUS_" #name;
    HGC_CUDNN_STATUSES(HGC_CUDNN_NAME)
    return "CUDNN_UNKNOWN_STATUS";
}

HGC_CUDNN_INLINE size_t cudnnGetVersion(void)
{
    return CUDNN_VERSION;
}

/* The nearest of cuDNN's statuses to one of libhgc's. */
HGC_CUDNN_INLINE cudnnStatus_t hgc_cudnn_status(hgc_status status)
{
    switch (HGC_CUDNN_CAST(int, status)) {
    case HGC_OK:
        return CUDNN_STATUS_SUCCESS;
    case HGC_BAD_ARGUMENT:
    case HGC_IO_ERROR:
    case HGC_BAD_FILE:
    case HGC_WRONG_DEVICE:
    case HGC_BAD_BINDING:
    case HGC_BAD_WORKSPACE:
    case HGC_BAD_SYMBOL:
    case HGC_BAD_STATE:
    case HGC_BAD_WEIGHTS:
        return CUDNN_STATUS_BAD_PARAM;
    case HGC_UNSUPPORTED:
        return CUDNN_STATUS_NOT_SUPPORTED;
    case HGC_NO_DRIVER:
    case HGC_NO_DEVICE:
        return CUDNN_STATUS_NOT_INITIALIZED;
    case HGC_WRONG_ARCH:
        return CUDNN_STATUS_ARCH_MISMATCH;
    case HGC_OUT_OF_MEMORY:
        return CUDNN_STATUS_ALLOC_FAILED;
    case HGC_DEVICE_ERROR:
    case HGC_BAD_INDEX:
        return CUDNN_STATUS_EXECUTION_FAILED;
    default:
        return CUDNN_STATUS_INTERNAL_ERROR;
    }
}

/* hgc_launch on the handle's stream, whatever `args->stream` says. */
HGC_CUDNN_INLINE cudnnStatus_t hgc_cudnn_launch(cudnnHandle_t handle, const hgc_graph *graph,
                                                const hgc_launch_args *args, hgc_error *why)
{
    static const char no_handle[] = "`handle` is NULL";
    hgc_launch_args own;
    if (!handle) {
        if (why)
            memcpy(why->message, no_handle, sizeof no_handle);
        return CUDNN_STATUS_BAD_PARAM;
    }
    if (args) {
        own = *args;
        own.stream = handle->stream;
        if (own.struct_size > sizeof own)
            own.struct_size = sizeof own;
    }
    return hgc_cudnn_status(hgc_launch(graph, args ? &own : HGC_CUDNN_NULL, why));
}

#ifdef __cplusplus

struct CudnnHandleDeleter {
    void operator()(cudnnHandle_t *handle) const
    {
        if (handle)
            cudnnDestroy(*handle);
        delete handle;
    }
};

/* Owns a handle, which is `*pointer`. It is empty on failure. */
inline std::unique_ptr<cudnnHandle_t, CudnnHandleDeleter> create_cudnn_handle()
{
    std::unique_ptr<cudnnHandle_t, CudnnHandleDeleter> handle(new cudnnHandle_t());
    if (cudnnCreate(handle.get()) != CUDNN_STATUS_SUCCESS)
        handle.reset();
    return handle;
}

#endif

#endif
