/* libhgc-sim.so: the simulator, behind those functions of HIP that libhgc calls.
 *
 * Work is queued, and runs when something waits for it. So its kernels compile in one batch, and a
 * program that forgets to wait sees no results. One lock covers everything. */
#ifndef HGC_TOOLS_SIM_LIBRARY_LIBRARY_H
#define HGC_TOOLS_SIM_LIBRARY_LIBRARY_H

#include "tools/sim/engine.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are parts of a declarator. */
#define EXPORT(member, name, Result, parameters) HGC_API Result name parameters;
#define EXPORT_SHARED(member, hip, cuda, Result, parameters) HGC_API Result hip parameters;
/* NOLINTEND(bugprone-macro-parentheses) */
GPU_HIP_CALLS(EXPORT)
GPU_SIM_CALLS(EXPORT)
GPU_SHARED_CALLS(EXPORT_SHARED)
GPU_OPTIONAL_CALLS(EXPORT_SHARED)

/* hipErrorInvalidValue and hipErrorLaunchFailure. */
enum { SIM_INVALID_VALUE = 1, SIM_LAUNCH_FAILURE = 719 };

typedef struct {
    gatomicrefcount references; /* queued and captured work holds on to it */
    HostKernel host;
    DeviceKernel device;
    double seconds; /* that its launches have taken */
} Kernel;

void kernel_release(Kernel *kernel);

typedef struct {
    bool is_blocking;  /* it synchronises with the default stream */
    GArray *capturing; /* of Work; NULL unless it is */
} Stream;

/* A launch, or without a kernel a copy, or without `from` a fill. */
typedef struct {
    const Stream *stream; /* NULL if it synchronises with the default stream */
    Kernel *kernel;
    DeviceLaunch launch;
    void *to;
    const void *from;
    size_t bytes;
    unsigned char fill;
} Work;

/* An empty array of Work, which releases its items. */
GArray *work_list_new(void);

/* Takes the lock, and with it the use of the functions below. */
GMutexLocker *device_lock(void);
Memory *device_memory(void);

/* Adds a copy of the work to the stream, or to its capture. These return a result for the caller.
 */
int device_queue(Stream *stream, const Work *work);
/* Runs the work that a wait for that stream covers. */
int device_wait(const Stream *stream);
int device_wait_for_all(void);

/* Sets the text that hipGetErrorString gives this thread next, and returns `result`. */
int refuse(int result, const char *format, ...) G_GNUC_PRINTF(2, 3);

#endif
