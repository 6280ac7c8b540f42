/* The files that --weights names. Several graphs may take their weights from them. */
#ifndef HGC_TENSORS_WEIGHT_FILES_H
#define HGC_TENSORS_WEIGHT_FILES_H

#include "tensors/file.h"

typedef struct {
    GPtrArray *files; /* of TensorFile */
    GHashTable *used; /* the files' tensors that some graph has a key for */
} WeightFiles;

/* Each of the NULL-terminated paths is a tensor file, or the index of a sharded model, whose name
 * ends in .json. The arena owns the result. NULL after reporting what is wrong. */
WeightFiles *weight_files_open(Arena *arena, const char *const *paths, Diag *diag);

/* The first file with a key for that uid or that name, or NULL. */
const TensorFile *weight_files_find(const WeightFiles *files, int64_t uid, const char *name);

/* Warns of each key that is not in `used`. */
void weight_files_report_unused(const WeightFiles *files, Diag *diag);

#endif
