/* What the loader needs of a device. libhgc has drivers for HIP and CUDA; hgc adds the simulator.
 */
#ifndef HGC_DRIVER_H
#define HGC_DRIVER_H

#include "format.h"
#include "gpu.h"

typedef struct Driver Driver;

typedef struct {
    const Driver *driver;
    char arch[32]; /* before it is opened, the chip that a simulator should be; or empty */
    void *library; /* from dlopen, and never closed: GPU runtimes do not survive that */
    int version;   /* the library's, in its own numbering */
    int ordinal;
    void *context; /* CUDA's context, or the simulator's state */
    GpuApi api;
} Device;

typedef struct {
    const char *name;
    void *image;      /* the code object, which lives as long as the kernel is loaded */
    FileBytes source; /* for a simulator, and valid only during `load`; empty if stripped */
    uint32_t number;  /* among its target's codes */
    uint32_t dynamic_lds;
    void *module, *function; /* the driver's */
} DeviceKernel;

typedef struct {
    const DeviceKernel *kernel;
    uint32_t number; /* among its target's launches */
    uint32_t grid[3], block[3], dynamic_lds;
    bool may_overlap; /* it may start before the previous kernel has ended */
    void *stream;
    /* The arguments, both as one block and as a pointer to each. */
    void *arg_block;
    size_t arg_bytes;
    void **args;
    uint32_t arg_count;
} DeviceLaunch;

/* A TMA tensor map, with its sizes evaluated for one launch. */
typedef struct {
    const FileMap *fixed;
    void *address;
    uint64_t dims[FORMAT_MAP_RANK], byte_strides[FORMAT_MAP_RANK];
} DeviceMap;

struct Driver {
    const char *name;
    const char *arch_prefix;
    uint64_t most_threads;     /* along one dimension of a grid */
    const GpuSymbol *optional; /* functions that the library may lack; a NULL name ends it */
    /* Finds the calling thread's current device. */
    hgc_status (*open)(Device *device, hgc_error *why);
    /* Sets `arch` to that of device `ordinal`. Returns the library's result. */
    int (*identify)(Device *device);
    /* Checks that the device is still the thread's current one. The loader calls this before each
     * group of the calls below. */
    hgc_status (*enter)(const Device *device, hgc_error *why);
    hgc_status (*load)(const Device *device, DeviceKernel *kernel, hgc_error *why);
    void (*unload)(const Device *device, DeviceKernel *kernel);
    hgc_status (*launch)(const Device *device, const DeviceLaunch *launch, hgc_error *why);
    hgc_status (*wait)(const Device *device, void *stream, hgc_error *why);
    /* Writes FORMAT_MAP_BYTES. NULL if the hardware has no tensor maps. */
    hgc_status (*encode_map)(const Device *device, const DeviceMap *map, void *out, hgc_error *why);
    hgc_status (*alloc)(const Device *device, size_t bytes, void **memory, hgc_error *why);
    void (*free)(const Device *device, void *memory);
    hgc_status (*upload)(const Device *device, void *to, const void *from, size_t bytes,
                         hgc_error *why);
    hgc_status (*download)(const Device *device, void *to, const void *from, size_t bytes,
                           hgc_error *why);
};

extern const Driver hgc_hip_driver, hgc_cuda_driver;

/* Opens the calling thread's current device, with whichever driver the file has code for. */
hgc_status hgc_find_device(Device *device, const ModelFile *file, hgc_error *why);
hgc_status hgc_choose_target(const Device *device, const ModelFile *file, const FileTarget **target,
                             hgc_error *why);

/* hgc_load of the model in `bytes`, on a device that is already open. With NULL it finds one. */
hgc_status hgc_load_on(const Device *device, FileBytes bytes, const hgc_load_args *args,
                       hgc_graph **graph, hgc_error *why);

/* The rest is shared by the HIP and CUDA drivers, in gpu.c. */

/* Fills device->api from device->library, or names the function that is missing. */
hgc_status hgc_gpu_bind(Device *device, const GpuSymbol *symbols, size_t count, hgc_error *why);
/* Names the first of the optional functions from member `first` to `last` that the library lacks.
 */
hgc_status hgc_gpu_require(const Device *device, size_t first, size_t last, hgc_error *why);
#define GPU_REQUIRE(device, first, last, why)                                                      \
    hgc_gpu_require(device, offsetof(GpuApi, first), offsetof(GpuApi, last), why)
/* Turns the result of a call into a status. `action` and `subject` read as "cannot load NAME". */
hgc_status hgc_gpu_check(const Device *device, int result, const char *action, const char *subject,
                         hgc_error *why);
hgc_status hgc_gpu_load(const Device *device, DeviceKernel *kernel, hgc_error *why);
void hgc_gpu_unload(const Device *device, DeviceKernel *kernel);
hgc_status hgc_gpu_wait(const Device *device, void *stream, hgc_error *why);
hgc_status hgc_gpu_alloc(const Device *device, size_t bytes, void **memory, hgc_error *why);
void hgc_gpu_free(const Device *device, void *memory);
hgc_status hgc_gpu_upload(const Device *device, void *to, const void *from, size_t bytes,
                          hgc_error *why);
hgc_status hgc_gpu_download(const Device *device, void *to, const void *from, size_t bytes,
                            hgc_error *why);

#endif
