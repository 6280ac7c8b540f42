/* A loaded model. Threads may share it: after loading only `faults` changes, and atomically. */
#ifndef HGC_LOADED_H
#define HGC_LOADED_H

#include "driver.h"

/* A tensor whose memory comes with each launch: a binding, or part of the state. */
typedef struct {
    hgc_tensor tensor;
    const FileTensor *record;
    bool is_written;
    int64_t dims[HGC_MAX_RANK], strides[HGC_MAX_RANK];
} BoundTensor;

typedef struct Faults Faults;

/* What the entries share. */
typedef struct {
    Device device;
    uint32_t entry_count, state_count;
    hgc_graph *entries;
    const BoundTensor **states; /* as the first entry that has each describes it */
    /* On the device. `own_weights` is NULL if the caller provided the memory. */
    char *weights;
    void *own_weights;
    /* Zeros on the device, which kernels get in place of a buffer of no bytes. They may read its
     * start. The alignment is 0 if no buffer can be empty. */
    void *placeholder;
    size_t placeholder_alignment;
} LoadedModel;

struct hgc_graph {
    LoadedModel *model;
    const Device *device; /* the model's */
    ModelFile file;       /* without its blob tables */
    const FileTarget *target;
    DeviceKernel *kernels;
    Faults *faults;
    hgc_symbol *symbols;
    size_t bound_count, slot_count;
    BoundTensor *bound;   /* the bindings in the file's order, then the state up to slot_count */
    BoundTensor **by_uid; /* the bindings, sorted */
    uint32_t *slots;      /* for each of the file's tensors that has a role, its place in `bound` */
};

struct hgc_state {
    const LoadedModel *model;
    void *allocation;
    char *tensors[]; /* on the device; one for each of model->states */
};

/* Copies a caller's struct of arguments, which starts with its size. It may come from an earlier
 * header, or from a later one if the members that this library does not know are zero. */
hgc_status hgc_copy_args(void *copy, size_t size, const void *args, size_t first_size,
                         const char *type, hgc_error *why);

/* Checks that there is a graph, and that its device is the current one. */
hgc_status hgc_enter(const hgc_graph *graph, bool has_pointers, hgc_error *why);

/* Fills in the symbols and the bound tensors. */
hgc_status hgc_index_tensors(hgc_graph *graph, hgc_error *why);
/* Then lists the state tensors of all entries. */
hgc_status hgc_index_state(LoadedModel *model, hgc_error *why);

const BoundTensor *hgc_bound_tensor(const hgc_graph *graph, int64_t uid);

/* `graph` is the first entry, and `is_mapped` says how its blobs may be treated. */
hgc_status hgc_load_weights(const hgc_graph *graph, const hgc_load_args *args, bool is_mapped,
                            hgc_error *why);
/* Checks the bytes of a weights file, then uploads the model's pieces. See hgc_weights_check. */
hgc_status hgc_upload_pieces(const hgc_graph *graph, FileBytes bytes, bool by_name, hgc_error *why);

/* Makes the records in which kernels report indices out of range. Close them even on failure. */
hgc_status hgc_open_faults(hgc_graph *graph, hgc_error *why);
void hgc_close_faults(hgc_graph *graph);
/* The device address of the flag for one of the file's tensors, in the stream's record. */
uintptr_t hgc_fault_flag(const hgc_graph *graph, const void *stream, uint32_t tensor);

/* Checks the symbols' values, then works out every formula into `results`. */
hgc_status hgc_evaluate(const hgc_graph *graph, const int64_t *symbols, size_t symbol_count,
                        int64_t *results, hgc_error *why);

/* hgc_launch, but if `capture` is not NULL the kernels go to that stream. */
hgc_status hgc_launch_on(const hgc_graph *graph, const hgc_launch_args *args, void *capture,
                         hgc_error *why);

/* `pointers` has one for each slot, and then these. */
enum { WORKSPACE_SLOT, WEIGHTS_SLOT, EXTRA_SLOTS };
hgc_status hgc_check_overlap(const hgc_graph *graph, const void *const *pointers,
                             const int64_t *results, hgc_error *why);

hgc_status hgc_upload_zeros(const hgc_graph *graph, void *to, size_t bytes, hgc_error *why);

/* The length for an array of results: never 0, and at most FORMAT_MAX_FORMULAS + 1. */
static inline size_t result_count(const hgc_graph *graph)
{
    return graph->file.count[TABLE_FORMULAS] + 1;
}

/* Whether the tensor has no elements when the formulas have these results. */
static inline bool is_empty(const ModelFile *file, const int64_t *results, const FileTensor *tensor)
{
    bool empty = false;
    for (uint32_t i = 0; i < tensor->dims.count; i++)
        empty |= file_size(file, results, file->lists[tensor->dims.first + i]) <= 0;
    return empty;
}

/* `alignment` is a power of two. */
static inline char *align_up(void *pointer, size_t alignment)
{
    return (char *)pointer + (-(uintptr_t)pointer & (alignment - 1));
}

#endif
