/* A C header that describes a model's tensors. */
#ifndef HGC_MODEL_HEADER_H
#define HGC_MODEL_HEADER_H

#include "model/image.h"

/* The nearest to `name` that can start the header's C names. For g_free. */
char *header_prefix(const char *name);

/* With `linked`, it also declares what linkable_output defines, and a function that loads it. */
GBytes *header_text(const ModelImage *image, const char *prefix, bool linked);

#endif
