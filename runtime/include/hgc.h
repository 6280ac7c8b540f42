/* libhgc loads a compiled graph (a .hgc file) and launches it on a GPU.
 *
 * It needs only libc: it finds the HIP runtime, or the CUDA driver, when a graph is loaded. It
 * never compiles and writes no file. A .hgc file is executable code: trust it as you would a shared
 * library.
 *
 * Every function that can fail returns a status and takes `why`, which may be NULL and is written
 * only on failure. Threads may call any function on one graph at once, but for hgc_unload and
 * hgc_replace_weights.
 *
 * A file holds a model: one or more graphs, called entries, that share weights and state. */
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
    HGC_BAD_BINDING = 9,    /* a tensor is missing, unknown, repeated, misaligned or overlaps */
    HGC_BAD_WORKSPACE = 10, /* missing, misaligned, too small, or it overlaps a tensor */
    HGC_BAD_SYMBOL = 11,    /* a symbolic dimension is missing, out of range or fails a test */
    HGC_OUT_OF_MEMORY = 12,
    HGC_DEVICE_ERROR = 13, /* the driver reported a failure */
    HGC_BAD_INDEX = 14,    /* a kernel read an index that is out of range */
    HGC_BAD_STATE = 15,    /* the launch has no state, or that of another model */
    HGC_BAD_WEIGHTS = 16   /* the weights file, or the memory for weights, does not fit the model */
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
    HGC_TYPE_BIT = 19,
    HGC_TYPE_INT16 = 20,
    HGC_TYPE_UINT16 = 21,
    HGC_TYPE_UINT32 = 22,
    HGC_TYPE_UINT64 = 23
} hgc_type;

typedef enum hgc_role {
    HGC_INPUT = 1,  /* device memory that the graph reads */
    HGC_OUTPUT = 2, /* device memory that it writes */
    HGC_SCALAR = 3, /* one element in host memory, copied at launch */
    HGC_STATE = 4   /* part of an hgc_state; never among the tensors to bind */
} hgc_role;

typedef struct hgc_graph hgc_graph;
typedef struct hgc_state hgc_state;
typedef struct hgc_prepared hgc_prepared;

/* The graph owns these two. Later releases may append members, so never make one or step from one
 * to the next by pointer arithmetic. */
typedef struct hgc_tensor {
    int64_t uid;
    const char *name; /* UTF-8; may be empty or repeated */
    hgc_role role;
    hgc_type type;
    size_t alignment; /* in bytes, of the pointer that is bound to it */
    /* With symbolic dimensions these are upper bounds; see hgc_tensor_shape. */
    size_t bytes;
    size_t rank;
    const int64_t *dims, *strides; /* strides count elements */
    /* If not NULL, this output may be bound to the same pointer as that tensor, which it then
     * updates in place. libhgc 0.1.0 lacks this member. */
    const struct hgc_tensor *updates;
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
    /* A device pointer, or for HGC_SCALAR a host pointer. It may be NULL for a tensor that has no
     * elements in this launch. */
    const void *data;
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
    hgc_state *state; /* may be NULL if the graph uses no state */
} hgc_launch_args;

/* Zero it, then set struct_size to sizeof(hgc_load_args), and either `path` or `data`. */
typedef struct hgc_load_args {
    size_t struct_size;
    const char *path;
    const void *data;
    size_t size;
    /* A file from `hgc compile --weights-file` or `hgc weights`. NULL takes the weights in the
     * model, or else those in the file that it names, in the folder of `path`. */
    const char *weights_path;
    /* Device memory to put the weights in, of hgc_weights_size bytes and aligned like a workspace.
     * It stays yours and must outlive the graph. With NULL the library allocates it. */
    void *weights_memory;
    size_t weights_bytes;
} hgc_load_args;

/* Checks the file, loads its kernels for the calling thread's current device and uploads its
 * weights. `*graph` is the model's first entry, or on failure NULL. It belongs to that device, and
 * keeps no pointer into `data`, which needs no alignment. */
HGC_API hgc_status hgc_load(const hgc_load_args *args, hgc_graph **graph, hgc_error *why);
HGC_API hgc_status hgc_load_file(const char *path, hgc_graph **graph, hgc_error *why);
HGC_API hgc_status hgc_load_memory(const void *data, size_t size, hgc_graph **graph,
                                   hgc_error *why);

/* The device memory that hgc_load would need for weights. It needs no GPU, and reads no weights. */
HGC_API hgc_status hgc_weights_size(const hgc_load_args *args, size_t *bytes, hgc_error *why);

/* Uploads a weights file over the weights of all entries. None of their work may be queued or
 * running. Prepared launches stay valid, and a state takes new initial values when it is reset. The
 * file is checked first, so after any failure but HGC_DEVICE_ERROR the old weights are intact. */
HGC_API hgc_status hgc_replace_weights(hgc_graph *graph, const char *path, hgc_error *why);

/* Unloads all entries. Their queued work must have finished, and their states, prepared launches
 * and streams must have been freed. NULL is ignored. */
HGC_API void hgc_unload(hgc_graph *graph);

/* The entries of the model that `graph` is one of. Each has its own tensors, symbols and workspace,
 * and lasts until the model is unloaded. The look-ups return NULL if there is none. */
HGC_API size_t hgc_entry_count(const hgc_graph *graph);
HGC_API const hgc_graph *hgc_entry_at(const hgc_graph *graph, size_t index);
HGC_API const hgc_graph *hgc_find_entry(const hgc_graph *graph, const char *name);
HGC_API const char *hgc_entry_name(const hgc_graph *graph);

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
 * outlive the queued work. A launch is refused if an output or the workspace shares a byte with
 * another buffer, except as hgc_tensor.updates allows. Launches that can run at once each need
 * their own workspace, outputs and state.
 *
 * On HGC_DEVICE_ERROR the outputs are undefined. On any other failure nothing was queued. */
HGC_API hgc_status hgc_launch(const hgc_graph *graph, const hgc_launch_args *args, hgc_error *why);

/* A prepared launch is checked and captured once. Each hgc_replay then queues all its kernels on
 * `args->stream` with one call to the driver. Preparing runs nothing.
 *
 * The pointers, scalars, symbols, state and stream in `args` are fixed, and must stay valid for as
 * long as it is replayed; what the device memory holds may change. One thread at a time may use a
 * prepared launch. Its queued work must have finished before it is freed. NULL is ignored there. */
HGC_API hgc_status hgc_prepare(const hgc_graph *graph, const hgc_launch_args *args,
                               hgc_prepared **prepared, hgc_error *why);
HGC_API hgc_status hgc_replay(const hgc_prepared *prepared, hgc_error *why);
HGC_API void hgc_prepared_free(hgc_prepared *prepared);

/* State is device memory that lasts between launches, such as a KV cache. An hgc_state holds one
 * copy of the state tensors of all entries, and starts with their initial values. hgc_state_reset
 * queues a return to those on `stream`. Work that uses a state must have finished before it is
 * freed. NULL is ignored there. */
HGC_API hgc_status hgc_state_create(const hgc_graph *graph, hgc_state **state, hgc_error *why);
HGC_API hgc_status hgc_state_reset(hgc_state *state, void *stream, hgc_error *why);
HGC_API void hgc_state_free(hgc_state *state);

/* The model's state tensors, which are the same for every entry, and where one lies in a state, for
 * saving or setting it. The look-ups return NULL past the last. */
HGC_API size_t hgc_state_tensor_count(const hgc_graph *graph);
HGC_API const hgc_tensor *hgc_state_tensor_at(const hgc_graph *graph, size_t index);
HGC_API void *hgc_state_memory(const hgc_state *state, size_t index);

/* Waits until `stream` has finished, then says whether any entry's launches on it, since the last
 * call, read an index that is out of range: a gather's or a pooling's index, a page number, a
 * length or a ragged offset. If so the result is HGC_BAD_INDEX, `why` names the tensors that held
 * them, and the elements that they selected were taken as NaN, or as 0 in a type with no NaN.
 *
 * Faults are recorded by stream, so threads that must tell theirs apart need a stream each. A
 * captured launch records under the stream that it was captured on, wherever it is replayed: wait
 * for the replay, then pass that stream. Files from hgc 0.1.0 record nothing. */
HGC_API hgc_status hgc_check_faults(const hgc_graph *graph, void *stream, hgc_error *why);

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

/* A stream on the graph's device, likewise. It synchronises with the default stream, so the copies
 * above wait for its work too. Freeing it waits for that work. NULL is ignored there. */
HGC_API hgc_status hgc_stream_create(const hgc_graph *graph, void **stream, hgc_error *why);
HGC_API void hgc_stream_free(const hgc_graph *graph, void *stream);

/* Static text, never NULL. The version is the library's, such as "0.1.0". */
HGC_API const char *hgc_status_text(hgc_status status);
HGC_API const char *hgc_version(void);

#ifdef __cplusplus
}
#endif

#endif
