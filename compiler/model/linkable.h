/* A model as an object file, so that a program needs no file at run time. */
#ifndef HGC_MODEL_LINKABLE_H
#define HGC_MODEL_LINKABLE_H

#include "base/file.h"
#include "model/image.h"

/* Sets `*output` to an ELF object for this machine's processor that defines the bytes PREFIX_model
 * and the size_t PREFIX_model_size. The arena owns its subject. False after reporting why. */
bool linkable_output(Arena *arena, const ModelImage *image, const char *prefix, const char *path,
                     Output *output, Diag *diag);

#endif
