/* What hgc needs of HIP or CUDA beyond libhgc's calls: names, fills and events. */
#ifndef HGC_TOOLS_RUN_CALLS_H
#define HGC_TOOLS_RUN_CALLS_H

#include "gpu.h"

/* As GPU_SHARED_CALLS, and checked in the same way. */
/* clang-format off */
#define PLATFORM_CALLS(X)                                                                          \
    X(device_count, hipGetDeviceCount, cuDeviceGetCount, int, (int *))                             \
    X(device_name, hipDeviceGetName, cuDeviceGetName, int, (char *, int, int))                     \
    X(attribute, hipDeviceGetAttribute, cuDeviceGetAttribute, int, (int *, int, int))              \
    X(fill, hipMemsetD8, cuMemsetD8_v2, int, (void *, unsigned char, size_t))                      \
    X(event_create, hipEventCreateWithFlags, cuEventCreate, int, (void **, unsigned))              \
    X(event_record, hipEventRecord, cuEventRecord, int, (void *, void *))                          \
    X(event_elapsed, hipEventElapsedTime, cuEventElapsedTime, int, (float *, void *, void *))      \
    X(event_destroy, hipEventDestroy, cuEventDestroy_v2, int, (void *))
/* clang-format on */

enum {
    HIP_EVENT_WITHOUT_FENCE = 0x20000000,
    HIP_MULTIPROCESSORS = 63, /* for `attribute` */
    CUDA_MULTIPROCESSORS = 16
};

typedef struct {
    PLATFORM_CALLS(GPU_SHARED_MEMBER)
} PlatformApi;

#endif
