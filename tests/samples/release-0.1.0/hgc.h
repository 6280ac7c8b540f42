/* libhgc loads a compiled graph (a .hgc file) and launches it on a GPU.
 *
 * It needs only libc: it finds the HIP runtime, or the CUDA driver, when a graph is loaded. It
 * never compiles and writes no file. A .hgc file is executable code: trust it as you would a shared
 * library.
 *
 * Every function that can fail returns a status and takes `why`, which may be NULL and is written
 * only on failure. Threads may call any function on one graph at once, but for hgc_unload. */
#ifndef HGC_H
#define HGC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define HGC_API __attribute__((visibility("default")))
#else
#define HGC_API
#endif

#define HGC_VERSION_MAJOR 0
#define HGC_VERSION_MINOR 1
#define HGC_VERSION_PATCH 0

#define HGC_MAX_RANK 16
#define HGC_WORKSPACE_ALIGNMENT 256

/* Later releases may add values to the enums: treat an unknown status as a failure. */
typedef enum hgc_status {
    HGC_OK = 0,
    HGC_BAD_ARGUMENT = 1,   /* a NULL pointer, or a struct_size that makes no sense */
    HGC_IO_ERROR = 2,       /* the file cannot be read */
    HGC_BAD_FILE = 3,       /* not a .hgc file, or a damaged one */
    HGC_UNSUPPORTED = 4,    /* the file or the call needs a later libhgc */
    HGC_NO_DRIVER = 5,      /* no HIP runtime or CUDA driver, or one that is too old */
    HGC_NO_DEVICE = 6,      /* the driver finds no GPU */
    HGC_WRONG_ARCH = 7,     /* the file has no code for this GPU */
    HGC_WRONG_DEVICE = 8,   /* the current device is not the one that the graph was loaded on */
    HGC_BAD_BINDING = 9,    /* a tensor is missing, unknown, repeated or misaligned */
    HGC_BAD_WORKSPACE = 10, /* missing, misaligned or too small */
    HGC_BAD_SYMBOL = 11,    /* a symbolic dimension is missing or out of range */
    HGC_OUT_OF_MEMORY = 12,
    HGC_DEVICE_ERROR = 13 /* the driver reported a failure */
} hgc_status;

/* One line for a person, always terminated. Its wording may change between releases. */
typedef struct hgc_error {
    char message[512];
} hgc_error;

/* Types below 8 bits are packed in memory, the first element in the lowest bits. */
typedef enum hgc_type {
    HGC_TYPE_DOUBLE = 1,
    HGC_TYPE_FLOAT = 2,
    HGC_TYPE_HALF = 3,
    HGC_TYPE_BFLOAT16 = 4,
    HGC_TYPE_INT64 = 5,
    HGC_TYPE_INT32 = 6,
    HGC_TYPE_INT8 = 7,
    HGC_TYPE_UINT8 = 8,
    HGC_TYPE_INT4 = 9,
    HGC_TYPE_BOOLEAN = 10,
    HGC_TYPE_FP8_E4M3 = 11,
    HGC_TYPE_FP8_E5M2 = 12,
    HGC_TYPE_FP8_E4M3_FNUZ = 13,
    HGC_TYPE_FP8_E5M2_FNUZ = 14,
    HGC_TYPE_FP8_E8M0 = 15,
    HGC_TYPE_FP6_E2M3 = 16,
    HGC_TYPE_FP6_E3M2 = 17,
    HGC_TYPE_FP4_E2M1 = 18,
    HGC_TYPE_BIT = 19
} hgc_type;

typedef enum hgc_role {
    HGC_INPUT = 1,  /* device memory that the graph reads */
    HGC_OUTPUT = 2, /* device memory that it writes */
    HGC_SCALAR = 3  /* one element in host memory, copied at launch */
} hgc_role;

typedef struct hgc_graph hgc_graph;

/* The graph owns these two. Later releases may append members, so never make one or step from one
 * to the next by pointer arithmetic. */
typedef struct hgc_tensor {
    int64_t uid;
    const char *name; /* UTF-8; may be empty or repeated */
    hgc_role role;
    hgc_type type;
    size_t alignment; /* in bytes, of the pointer that is bound to it */
    /* With symbolic dimensions these are the largest; see hgc_tensor_shape. */
    size_t bytes;
    size_t rank;
    const int64_t *dims, *strides; /* strides count elements */
} hgc_tensor;

/* A dimension that is chosen at launch. */
typedef struct hgc_symbol {
    const char *name;
    int64_t min, max, typical;
} hgc_symbol;

typedef struct hgc_shape {
    size_t bytes;
    size_t rank;
    int64_t dims[HGC_MAX_RANK], strides[HGC_MAX_RANK];
} hgc_shape;

typedef struct hgc_binding {
    int64_t uid;
    const void *data; /* a device pointer, or for HGC_SCALAR a host pointer */
} hgc_binding;

/* Zero it, then set struct_size to sizeof(hgc_launch_args). */
typedef struct hgc_launch_args {
    size_t struct_size;
    const hgc_binding *bindings; /* one for each tensor, in any order */
    size_t binding_count;
    void *workspace; /* device memory that may hold anything; may be NULL if none is needed */
    size_t workspace_bytes;
    void *stream;           /* a hipStream_t or CUstream; NULL is the default stream */
    const int64_t *symbols; /* a value for each symbol, in the order of hgc_symbol_at */
    size_t symbol_count;
} hgc_launch_args;

/* Checks the file, loads its kernels for the calling thread's current device and uploads its
 * weights. The graph belongs to that device, and keeps no pointer into `data`, which needs no
 * alignment. On failure `*graph` is NULL. */
HGC_API hgc_status hgc_load_file(const char *path, hgc_graph **graph, hgc_error *why);
HGC_API hgc_status hgc_load_memory(const void *data, size_t size, hgc_graph **graph,
                                   hgc_error *why);

/* The graph's queued work must have finished. NULL is ignored. */
HGC_API void hgc_unload(hgc_graph *graph);

/* The target whose code was loaded, such as "gfx942". */
HGC_API const char *hgc_arch(const hgc_graph *graph);

/* The tensors that a launch must bind. The look-ups return NULL if there is none, and
 * hgc_find_tensor also if several share the name. */
HGC_API size_t hgc_tensor_count(const hgc_graph *graph);
HGC_API const hgc_tensor *hgc_tensor_at(const hgc_graph *graph, size_t index);
HGC_API const hgc_tensor *hgc_find_tensor(const hgc_graph *graph, const char *name);
HGC_API const hgc_tensor *hgc_find_uid(const hgc_graph *graph, int64_t uid);

HGC_API size_t hgc_symbol_count(const hgc_graph *graph);
HGC_API const hgc_symbol *hgc_symbol_at(const hgc_graph *graph, size_t index);

/* Enough workspace for a launch at any values of the symbols. */
HGC_API size_t hgc_workspace_size(const hgc_graph *graph);

/* Sizes at given values of the symbols, passed as in hgc_launch_args. */
HGC_API hgc_status hgc_workspace_size_at(const hgc_graph *graph, const int64_t *symbols,
                                         size_t symbol_count, size_t *bytes, hgc_error *why);
HGC_API hgc_status hgc_tensor_shape(const hgc_graph *graph, int64_t uid, const int64_t *symbols,
                                    size_t symbol_count, hgc_shape *shape, hgc_error *why);

/* Queues the graph's kernels on `args->stream` and returns. It neither allocates nor waits, so it
 * may be captured in a HIP graph.
 *
 * `args` and the scalars are read only during the call. The device memory stays yours and must
 * outlive the queued work. Outputs and the workspace may overlap nothing, except that running
 * statistics, and a contraction's C and D, may be updated in place. Launches that can run at once
 * each need their own workspace and outputs.
 *
 * On HGC_DEVICE_ERROR the outputs are undefined. On any other failure nothing was queued. */
HGC_API hgc_status hgc_launch(const hgc_graph *graph, const hgc_launch_args *args, hgc_error *why);

/* Memory on the graph's device, for programs that do not link HIP themselves; hipMalloc's serves
 * as well. It is aligned for any use, and must be freed before the graph is unloaded. Zero bytes
 * give NULL. The copies wait for the work on the default stream. */
HGC_API hgc_status hgc_device_alloc(const hgc_graph *graph, size_t bytes, void **memory,
                                    hgc_error *why);
HGC_API void hgc_device_free(const hgc_graph *graph, void *memory);
HGC_API hgc_status hgc_copy_to_device(const hgc_graph *graph, void *to, const void *from,
                                      size_t bytes, hgc_error *why);
HGC_API hgc_status hgc_copy_to_host(const hgc_graph *graph, void *to, const void *from,
                                    size_t bytes, hgc_error *why);

/* Static text, never NULL. The version is the library's, such as "0.1.0". */
HGC_API const char *hgc_status_text(hgc_status status);
HGC_API const char *hgc_version(void);

#ifdef __cplusplus
}
#endif

#endif
