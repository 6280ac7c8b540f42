#include "weights_file.h"

#include "error.h"

#include <stdio.h>
#include <stdlib.h>

static hgc_status check_list(const WeightsFile *file, hgc_error *why)
{
    for (uint32_t i = 0; i < file->count; i++) {
        const FilePiece *piece = &file->pieces[i];
        if (piece->place.size > file->bytes.size ||
            piece->place.offset > file->bytes.size - piece->place.size ||
            (i && compare_pieces(piece - 1, piece) >= 0))
            return FAIL(why, HGC_BAD_FILE, "the file's piece %u is malformed", i);
    }
    return HGC_OK;
}

hgc_status hgc_weights_open(WeightsFile *file, FileBytes bytes, hgc_error *why)
{
    const WeightsHeader *header = (const WeightsHeader *)bytes.data;
    if (bytes.size < sizeof *header ||
        memcmp(header->magic, WEIGHTS_MAGIC, sizeof header->magic) != 0)
        return FAIL(why, HGC_BAD_FILE,
                    "this is not a weights file of hgc; `hgc weights` makes one");
    if (header->version > WEIGHTS_VERSION)
        return FAIL(why, HGC_UNSUPPORTED, "the weights file has version %u; use a later hgc",
                    header->version);
    size_t start = offsetof(WeightsHeader, version);
    size_t end = sizeof *header + header->piece_count * sizeof(FilePiece);
    if (header->file_bytes != bytes.size || end > bytes.size ||
        header->checksum != hgc_checksum(bytes.data + start, end - start))
        return FAIL(why, HGC_BAD_FILE, "the file is %s",
                    bytes.size < header->file_bytes ? "truncated" : "damaged");
    *file = (WeightsFile){bytes, header->piece_count, (const FilePiece *)(header + 1)};
    return check_list(file, why);
}

const FilePiece *hgc_weights_find(const WeightsFile *file, const FilePiece *wanted)
{
    return bsearch(wanted, file->pieces, file->count, sizeof *wanted, compare_pieces);
}

hgc_status hgc_weights_check(const WeightsFile *file, const ModelFile *model, bool by_name,
                             hgc_error *why)
{
    const FilePiece *end = model->pieces + model->count[TABLE_PIECES];
    if (end == model->pieces && model->weight_bytes)
        return FAIL(why, HGC_BAD_WEIGHTS,
                    "the model is too old to take other weights; compile it again");
    for (const FilePiece *wanted = model->pieces; wanted < end; wanted++) {
        const FilePiece *piece = hgc_weights_find(file, wanted);
        const char *name = model->text + wanted->name;
        if (!piece || piece->place.size != wanted->place.size)
            return FAIL(why, HGC_BAD_WEIGHTS,
                        "it lacks \"%.200s\" as this model needs it; `hgc weights` makes a file "
                        "for the model",
                        name);
        if (by_name && piece->checksum != wanted->checksum && !(piece->flags & PIECE_REPLACES))
            return FAIL(why, HGC_BAD_WEIGHTS,
                        "another model's build has changed the values of \"%.200s\" in it; compile "
                        "this model again, or use `hgc weights`",
                        name);
    }
    for (const FilePiece *wanted = model->pieces; wanted < end; wanted++) {
        const FilePiece *piece = hgc_weights_find(file, wanted);
        if (piece->checksum != hgc_bytes_checksum(piece_bytes(file, piece)))
            return FAIL(why, HGC_BAD_FILE,
                        "the file is damaged: the checksum of \"%.200s\" is wrong",
                        model->text + wanted->name);
    }
    return HGC_OK;
}

char *hgc_weights_path(const ModelFile *model, const char *model_path)
{
    const char *slash = strrchr(model_path, '/');
    int folder = slash ? (int)(slash + 1 - model_path) : 0;
    char *path;
    return asprintf(&path, "%.*s%s", folder, model_path, model->text + model->external->name) < 0
               ? NULL
               : path;
}
