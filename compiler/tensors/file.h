/* Tensor files: safetensors, and NumPy's .npy. docs/tensor-files.md describes them. */
#ifndef HGC_TENSORS_FILE_H
#define HGC_TENSORS_FILE_H

#include "tensors/element.h"
#include "tensors/host.h"

/* An opened file. Each tensor's `name` is its key, and its `type` is the file's, or TYPE_UNSET if
 * host_get cannot read the file's elements directly. Its data, which may be unaligned, lives as
 * long as the file. */
typedef struct {
    Arena *arena; /* owns all of it */
    const char *path;
    int count;
    HostTensor *tensors;
    Element *elements; /* one for each of `tensors` */
    GHashTable *by_key;
    bool is_npy;
} TensorFile;

/* The FILE of a "[KEY=]FILE". */
const char *tensor_file_path(const char *spec);

/* Tells the format by content. `spec` is PATH, or KEY=PATH to name the array of a .npy file, whose
 * key is otherwise the file's name less ".npy". Returns NULL after reporting what is wrong. */
TensorFile *tensor_file_open(const char *spec, Diag *diag);
/* The same for bytes that outlive the result. `path` is for messages. */
TensorFile *tensor_file_parse(const char *path, const char *key, const void *bytes, size_t size,
                              Diag *diag);
void tensor_file_free(TensorFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TensorFile, tensor_file_free)

/* The entry under a key for that uid or that name, or NULL. `name` may be NULL. */
const HostTensor *tensor_file_find(const TensorFile *file, int64_t uid, const char *name);
/* Copies an entry into a tensor of the set. Fails unless shape and type fit, and its key can
 * mean no other input. */
bool tensor_file_take(const TensorFile *file, const HostTensor *entry, TensorSet *set,
                      HostTensor *tensor, Diag *diag);

/* The same with no copy: a recipe for the tensor's values, which the file must outlive. It reads
 * them once now if they need converting. NULL after reporting why there is none. */
const struct Recipe *tensor_file_recipe(Arena *arena, const TensorFile *file,
                                        const HostTensor *entry, TensorSet *set,
                                        const HostTensor *tensor, Diag *diag);
/* Reports that the tensor has values already. Returns false. */
bool tensor_file_repeats(const TensorFile *file, const HostTensor *tensor, Diag *diag);

/* Gives data to each input that the file has a key for. Warns of keys that match nothing. */
bool tensor_set_read(TensorSet *set, const TensorFile *file, Diag *diag);
/* Reports each input that has no data. */
bool tensor_set_complete(const TensorSet *set, Diag *diag);

/* The bytes of a file with the set's outputs, or with its inputs if `outputs` is false; NULL after
 * reporting why there is none. A `spec` of PATH.npy needs there to be only one tensor, KEY=PATH.npy
 * picks one, and any other path gets safetensors. `*path` is set to the PATH in `spec`. */
GBytes *tensor_set_encode(const TensorSet *set, bool outputs, const char *spec, const char **path,
                          Diag *diag);
/* Writes that file, whole or not at all. */
bool tensor_set_write(const TensorSet *set, bool outputs, const char *spec, Diag *diag);

#endif
