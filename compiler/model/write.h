/* From one entry of a model to the records of a .hgc file. */
#ifndef HGC_MODEL_WRITE_H
#define HGC_MODEL_WRITE_H

#include "model/image.h"
#include "model/tables.h"

/* Fills `tables` and `header`, and adds the weights that the entry's kernels read to the image's.
 * False after reporting a limit that it passes. */
bool write_entry(Arena *arena, const ModelImage *image, const Model *model, Tables *tables,
                 FileHeader *header, Diag *diag);

#endif
