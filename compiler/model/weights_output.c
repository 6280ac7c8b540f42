#include "model/weights_output.h"

#include "model/model.h"
#include "weights_file.h"

typedef struct {
    FilePiece record; /* with its place in the new file */
    const Tensor *tensor;
    const void *kept; /* its bytes in the old file, if it has no tensor */
} Part;

typedef struct {
    GArray *parts; /* in the order of their places */
    GByteArray *buffer;
    GByteArray *head;
} Contents;

static bool produce(const void *subject, Sink *sink)
{
    const Contents *contents = subject;
    bool ok = sink_write(sink, contents->head->data, contents->head->len);
    for (guint i = 0; ok && i < contents->parts->len; i++) {
        const Part *part = &g_array_index(contents->parts, Part, i);
        ok = sink_pad(sink, part->record.place.offset) &&
             (part->tensor ? weights_write(part->tensor, contents->buffer, sink)
                           : sink_write(sink, part->kept, part->record.place.size));
    }
    return ok;
}

static Output lay_out(Arena *arena, GArray *parts, GByteArray *buffer, const char *path)
{
    GArray *list = arena_array(arena, sizeof(FilePiece));
    WeightsHeader header = {.version = WEIGHTS_VERSION,
                            .piece_count = parts->len,
                            .file_bytes = sizeof header + parts->len * sizeof(FilePiece)};
    memcpy(header.magic, WEIGHTS_MAGIC, sizeof header.magic);
    for (guint i = 0; i < parts->len; i++) {
        FilePiece *record = &g_array_index(parts, Part, i).record;
        record->place.offset = (uint64_t)round_up((int64_t)header.file_bytes, FORMAT_ALIGNMENT);
        header.file_bytes = record->place.offset + record->place.size;
        g_array_append_vals(list, record, 1);
    }
    g_array_sort(list, compare_pieces);

    GByteArray *head = arena_own(arena, g_byte_array_new(), (GDestroyNotify)g_byte_array_unref);
    g_byte_array_append(head, (const guint8 *)&header, sizeof header);
    g_byte_array_append(head, (const guint8 *)list->data, list->len * (guint)sizeof(FilePiece));
    size_t start = offsetof(WeightsHeader, version);
    header.checksum = hgc_checksum(head->data + start, head->len - start);
    memcpy(head->data, &header, sizeof header);
    return (Output){path, .produce = produce,
                    .subject = ARENA_COPY(arena, Contents, (&(Contents){parts, buffer, head}), 1)};
}

/* Adds those that `old` lacks, and returns how many. */
static guint add_new(GArray *parts, const Pieces *pieces, const WeightsFile *old, uint32_t flags)
{
    guint before = parts->len;
    for (guint i = 0; i < pieces->list->len; i++) {
        WeightPiece *piece = pieces->list->pdata[i];
        piece_checksum(pieces, piece);
        Part part = {piece->record, .tensor = piece->tensor};
        part.record.flags = flags;
        if (!old->count || !hgc_weights_find(old, &piece->record))
            g_array_append_val(parts, part);
    }
    return parts->len - before;
}

/* Leaves `old` empty if there is no file. One that is damaged gets `*complaint` instead. */
static bool open_old(Arena *arena, const char *path, WeightsFile *old, const char **complaint,
                     Diag *diag)
{
    *old = (WeightsFile){0};
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) || file_descriptor_named(path, 1) >= 0)
        return true;
    /* It is an output, and so is not listed among the inputs. */
    GPtrArray *inputs = g_steal_pointer(&diag->inputs);
    GBytes *bytes = file_read(path, SIZE_MAX / 2, diag);
    diag->inputs = inputs;
    if (!bytes)
        return false;
    FileBytes all = file_bytes_of(arena_own(arena, bytes, (GDestroyNotify)g_bytes_unref));
    hgc_error why;
    hgc_status status = all.size ? hgc_weights_open(old, all, &why) : HGC_OK;
    if (!status)
        return true;
    *old = (WeightsFile){0};
    *complaint = "it is damaged";
    if (status == HGC_UNSUPPORTED)
        return diag_fail(diag, STATUS_BAD_INPUT, "%s: %s", path, why.message);
    return memcmp(all.data, WEIGHTS_MAGIC, MIN(all.size, strlen(WEIGHTS_MAGIC))) == 0 ||
           diag_fail(diag, STATUS_USAGE,
                     "%s is not a weights file of hgc, and would be overwritten; choose another "
                     "name, such as weights.hgw",
                     path);
}

/* Why the old file's pieces cannot be kept, or NULL. */
static const char *objection(Arena *arena, const WeightsFile *old, const Pieces *pieces)
{
    for (const FilePiece *kept = old->pieces; kept < old->pieces + old->count; kept++) {
        WeightPiece *piece = pieces_find(pieces, kept);
        if (piece && (piece_checksum(pieces, piece) != kept->checksum ||
                      piece->record.place.size != kept->place.size))
            return arena_printf(arena, "it has other values for %s",
                                (char *)arena_own(arena, name_label(piece->name), g_free));
    }
    for (const FilePiece *kept = old->pieces; kept < old->pieces + old->count; kept++)
        if (hgc_bytes_checksum(piece_bytes(old, kept)) != kept->checksum)
            return "it is damaged";
    return NULL;
}

static int by_place(const void *a, const void *b)
{
    uint64_t left = ((const Part *)a)->record.place.offset;
    uint64_t right = ((const Part *)b)->record.place.offset;
    return (left > right) - (left < right);
}

bool weights_output_merged(Arena *arena, const Pieces *pieces, const char *path, Output *output,
                           Diag *diag)
{
    WeightsFile old;
    const char *complaint = NULL;
    if (!open_old(arena, path, &old, &complaint, diag))
        return false;
    if (old.count && (complaint = objection(arena, &old, pieces)))
        old = (WeightsFile){0};
    if (complaint)
        diag_note(diag, "%s is written afresh, as %s; compile any other model that uses it again",
                  path, complaint);
    GArray *parts = arena_array(arena, sizeof(Part));
    for (uint32_t i = 0; i < old.count; i++) {
        Part part = {old.pieces[i], .kept = piece_bytes(&old, &old.pieces[i]).data};
        g_array_append_val(parts, part);
    }
    g_array_sort(parts, by_place);
    bool changes = add_new(parts, pieces, &old, 0) || !old.bytes.size;
    *output = changes ? lay_out(arena, parts, pieces->buffer, path) : (Output){.path = path};
    return true;
}

bool weights_output_replacing(Arena *arena, const Pieces *pieces, const char *path, Output *output,
                              Diag *diag)
{
    WeightsFile old;
    const char *complaint;
    if (!open_old(arena, path, &old, &complaint, diag))
        return false;
    GArray *parts = arena_array(arena, sizeof(Part));
    add_new(parts, pieces, &(WeightsFile){0}, PIECE_REPLACES);
    *output = lay_out(arena, parts, pieces->buffer, path);
    return true;
}
