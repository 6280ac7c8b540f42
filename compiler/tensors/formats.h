/* The readers and writers of the two tensor file formats. */
#ifndef HGC_TENSORS_FORMATS_H
#define HGC_TENSORS_FORMATS_H

#include "tensors/file.h"

/* Reports "path: message" as bad input. Returns false. */
bool tensor_file_fail(const TensorFile *file, Diag *diag, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

void tensor_file_warn_unused(const TensorFile *file, const HostTensor *entry, Diag *diag);

/* These fill in `count`, `tensors` and `elements`. */
bool safetensors_parse(TensorFile *file, const uint8_t *bytes, size_t size, Diag *diag);
bool npy_parse(TensorFile *file, const char *key, const uint8_t *bytes, size_t size, Diag *diag);
bool npy_has_magic(const uint8_t *bytes, size_t size);

/* Whole files. Each tensor's name is its key. */
GBytes *safetensors_write(const HostTensor *tensors, int count);
GBytes *npy_write(const HostTensor *tensor);

static inline int64_t host_bytes(const HostTensor *tensor)
{
    return saturating_mul(host_count(tensor), type_host_bytes(tensor->type));
}

#endif
