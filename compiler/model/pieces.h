/* The weights of a model that is being written: each distinct tensor once, whichever entries and
 * targets read it. */
#ifndef HGC_MODEL_PIECES_H
#define HGC_MODEL_PIECES_H

#include "format.h"
#include "tensors/weights.h"

typedef struct {
    FilePiece record; /* with no name, and with no checksum until piece_checksum */
    const char *name;
    const Tensor *tensor; /* NULL for a BuiltInValue */
    uint64_t source;      /* as in its recipe */
    bool has_checksum;
} WeightPiece;

typedef struct {
    Arena *arena;
    GPtrArray *list; /* of WeightPiece, in the order of their places */
    GHashTable *by_key;
    uint64_t bytes;
    GByteArray *buffer; /* for weights_write */
} Pieces;

Pieces *pieces_new(Arena *arena);

/* Returns the place of the tensor's values, which may be there already. */
uint64_t pieces_add(Pieces *pieces, const Tensor *tensor);
void pieces_add_value(Pieces *pieces, BuiltInValue value);
/* Adds a piece of another list, unless its key is here. */
void pieces_add_copy(Pieces *pieces, const WeightPiece *piece);

/* The piece with that one's key, or NULL. */
WeightPiece *pieces_find(const Pieces *pieces, const FilePiece *wanted);

/* The first call works out all of the piece's values. */
uint64_t piece_checksum(const Pieces *pieces, WeightPiece *piece);

/* Writes `pieces->bytes`: what the device gets. */
bool pieces_write(const Pieces *pieces, Sink *sink);

#endif
