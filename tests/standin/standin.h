/* A stand-in for the HIP runtime and the CUDA driver. It runs no kernel, but refuses any launch
 * that the real ones would, or that contradicts the code object's own metadata. Device memory is
 * host memory.
 *
 * A program that only loads it can set these in the environment:
 *   STANDIN_ARCH   the device's name, such as gfx1100 or sm_90; "none" for no device
 *   STANDIN_UNITS  its multiprocessors; without this, asking for them fails
 *   STANDIN_SPOIL  a block size: kernels that have it write a wrong value through their last
 *                  pointer
 *   STANDIN_CRASH  part of a kernel's name: its launch aborts the process, as a GPU's fault does
 *   STANDIN_HANG   the same, for a launch that never returns
 *   STANDIN_FORGET if set, uploads are read but not kept, so that they take no memory
 *
 * Its clock gives each launch 5 us, and 1 us for each thread of a workgroup. */
#ifndef HGC_TESTS_STANDIN_H
#define HGC_TESTS_STANDIN_H

#include "tools/run/calls.h"

#include <stdbool.h>

enum { STANDIN_HISTORY = 16, STANDIN_ERROR = 1 };

typedef struct {
    char kernel[128];
    unsigned grid[3], block[3], dynamic_lds;
    void *stream;
    bool overlaps;
    _Alignas(8) unsigned char args[4096];
} StandinLaunch;

/* What its encoders put in a tensor map's 128 bytes. */
typedef struct {
    void *address;
    uint64_t flags; /* all ones */
    uint32_t dims[5], strides[4], box[5], element_strides[5];
    int8_t lower[3], upper[3];
    uint8_t im2col, type, rank, swizzle, promotion;
} StandinMap;

/* The library's variable `standin`. */
typedef struct {
    const char *arch;
    int hip_version, cuda_version;
    int fail_after; /* if positive, counts the loads, allocations and launches down to a failure */
    void (*on_launch)(const StandinLaunch *launch);

    int modules, allocations; /* alive */
    int waits, allocations_made;
    int launch_count;
    StandinLaunch launches[STANDIN_HISTORY]; /* the first ones */
} Standin;

/* A code object may instead be this, and then the sizes of the kernel's arguments: "fake 8 8 128".
 */
#define STANDIN_FAKE "fake"

/* Sets the calling thread's current device, of two. */
void standin_set_device(int device);

#endif
