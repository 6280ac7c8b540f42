/* A weights file, and a model's pieces in it. */
#ifndef HGC_WEIGHTS_FILE_H
#define HGC_WEIGHTS_FILE_H

#include "format.h"

#include <string.h>

typedef struct {
    FileBytes bytes;
    uint32_t count;
    const FilePiece *pieces; /* in `bytes`, sorted by key */
} WeightsFile;

/* Checks the header and the list of pieces. The bytes must be aligned to 8. */
hgc_status hgc_weights_open(WeightsFile *file, FileBytes bytes, hgc_error *why);

/* The file's piece with that one's key, or NULL. */
const FilePiece *hgc_weights_find(const WeightsFile *file, const FilePiece *wanted);

/* Checks that the file has each piece of the model, undamaged. A file that nobody chose but the
 * model (`by_name`) must also have the model's own values, or values made to replace them. */
hgc_status hgc_weights_check(const WeightsFile *file, const ModelFile *model, bool by_name,
                             hgc_error *why);

/* The path, for free(), of the weights file beside the model at `model_path`. NULL if memory runs
 * out. */
char *hgc_weights_path(const ModelFile *model, const char *model_path);

static inline FileBytes piece_bytes(const WeightsFile *file, const FilePiece *piece)
{
    return bytes_within(file->bytes, piece->place.offset, piece->place.size);
}

static inline int compare_pieces(const void *a, const void *b)
{
    const FilePiece *left = a, *right = b;
    return memcmp(left->key, right->key, sizeof left->key);
}

#endif
