#include "model/pieces.h"

#include "weights_file.h"

static guint key_hash(const void *piece)
{
    return (guint)((const FilePiece *)piece)->key[0];
}

static gboolean keys_equal(const void *a, const void *b)
{
    return compare_pieces(a, b) == 0;
}

Pieces *pieces_new(Arena *arena)
{
    Pieces pieces = {arena, arena_list(arena), arena_table(arena, key_hash, keys_equal), 0,
                     arena_own(arena, g_byte_array_new(), (GDestroyNotify)g_byte_array_unref)};
    return ARENA_COPY(arena, Pieces, &pieces, 1);
}

WeightPiece *pieces_find(const Pieces *pieces, const FilePiece *wanted)
{
    return g_hash_table_lookup(pieces->by_key, wanted);
}

uint64_t piece_checksum(const Pieces *pieces, WeightPiece *piece)
{
    if (!piece->tensor)
        piece->record.checksum = hgc_checksum("", 0);
    else if (!piece->has_checksum)
        sink_checksum(weights_produce, &(WeightsSource){piece->tensor, pieces->buffer}, NULL,
                      &piece->record.checksum);
    piece->has_checksum = true;
    return piece->record.checksum;
}

static void set_key(WeightPiece *piece, Hash key)
{
    memcpy(piece->record.key, key.words, sizeof key.words);
}

static uint64_t append(Pieces *pieces, WeightPiece piece)
{
    Slice *place = &piece.record.place;
    place->offset = (uint64_t)round_up((int64_t)pieces->bytes, place->size ? FORMAT_ALIGNMENT : 1);
    pieces->bytes = place->offset + place->size;
    WeightPiece *kept = ARENA_COPY(pieces->arena, WeightPiece, &piece, 1);
    g_ptr_array_add(pieces->list, kept);
    g_hash_table_insert(pieces->by_key, &kept->record, kept);
    return place->offset;
}

uint64_t pieces_add(Pieces *pieces, const Tensor *tensor)
{
    const Recipe *recipe = weights_recipe(pieces->arena, tensor);
    WeightPiece piece = {.record.place.size = (uint64_t)weights_bytes(tensor),
                         .name = tensor->name ? tensor->name : "",
                         .tensor = tensor,
                         .source = recipe->source};
    /* Graphs that bring their own weights may use one name for different values. */
    for (Hash key = weights_key(tensor, recipe);; key = hash_of(key, "", 1)) {
        set_key(&piece, key);
        WeightPiece *known = pieces_find(pieces, &piece.record);
        if (!known)
            return append(pieces, piece);
        if (known->source == piece.source ||
            piece_checksum(pieces, known) == piece_checksum(pieces, &piece))
            return known->record.place.offset;
    }
}

void pieces_add_value(Pieces *pieces, BuiltInValue value)
{
    WeightPiece piece = {.name = value.name};
    set_key(&piece, value.key);
    pieces_add_copy(pieces, &piece);
}

void pieces_add_copy(Pieces *pieces, const WeightPiece *piece)
{
    if (!pieces_find(pieces, &piece->record))
        append(pieces, *piece);
}

bool pieces_write(const Pieces *pieces, Sink *sink)
{
    uint64_t start = sink->size;
    for (guint i = 0; i < pieces->list->len; i++) {
        const WeightPiece *piece = pieces->list->pdata[i];
        if (!sink_pad(sink, start + piece->record.place.offset) ||
            (piece->tensor && !weights_write(piece->tensor, pieces->buffer, sink)))
            return false;
    }
    return true;
}
