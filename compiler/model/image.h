/* A whole .hgc file: its entries, then its weights, which are worked out as they are written. */
#ifndef HGC_MODEL_IMAGE_H
#define HGC_MODEL_IMAGE_H

#include "model/model.h"
#include "model/pieces.h"
#include "model/state.h"

/* A .hgc file that is ready to be written, as a stream. */
typedef struct ModelImage {
    const Model *model;
    const States *states;
    Pieces *pieces;
    GBytes *head; /* all but the weights, and with no checksum yet */
    uint64_t size;
} ModelImage;

/* The model must outlive the image, which the arena
 * owns. NULL after reporting a limit that it passes. */
ModelImage *model_image(Arena *arena, const Model *model, Diag *diag);
/* The Producer of an image. */
bool model_produce(const void *image, Sink *sink);

#endif
