#include "model/image.h"

#include "model/write.h"

/* The magic and the checksum come before what the checksum covers. */
enum { SUMMED_FROM = offsetof(FileHeader, version) };

static bool add_shared_values(Arena *arena, ModelImage *image, Diag *diag)
{
    const Model *model = image->model;
    GPtrArray *graphs = arena_list(arena);
    for (const Model *entry = model; entry; entry = entry->next)
        g_ptr_array_add(graphs, (void *)entry->graph);
    if (!(image->states = states_gather(arena, graphs, diag)))
        return false;
    for (guint s = 0; s < image->states->list->len; s++) {
        SharedState *state = image->states->list->pdata[s];
        if (state_starts_as_zeros(state))
            pieces_add_value(image->pieces, state_zeros(state));
        else
            state->initial = pieces_add(image->pieces, state->tensor);
    }
    for (guint i = 0; model->built_in && i < model->built_in->len; i++) {
        BuiltInValue value = g_array_index(model->built_in, BuiltInValue, i);
        value.name = model->stripped ? "" : value.name;
        pieces_add_value(image->pieces, value);
    }
    return true;
}

static bool add_entry(Arena *arena, const ModelImage *image, const Model *entry, Tables *first,
                      Diag *diag)
{
    Tables *tables = tables_new(arena, entry->graph->symbols, first);
    FileHeader header;
    if (!write_entry(arena, image, entry, tables, &header, diag))
        return false;
    GBytes *plan =
        arena_own(arena, tables_finish(tables, header, 0), (GDestroyNotify)g_bytes_unref);
    Slice place =
        tables_add_blob(first, TABLE_PLANS, g_bytes_get_data(plan, NULL), g_bytes_get_size(plan));
    tables_add(first, TABLE_ENTRIES, &place);
    return true;
}

static void list_pieces(const ModelImage *image, Tables *tables)
{
    const char *weights_name = image->model->weights_name;
    for (guint i = 0; i < image->pieces->list->len; i++) {
        WeightPiece *piece = image->pieces->list->pdata[i];
        FilePiece record = piece->record;
        record.checksum = weights_name ? piece_checksum(image->pieces, piece) : 0;
        record.name = tables_text(tables, piece->name);
        tables_add(tables, TABLE_PIECES, &record);
    }
    if (weights_name)
        tables_add(tables, TABLE_EXTERNAL,
                   &(FileExternal){image->pieces->bytes, tables_text(tables, weights_name), 0});
}

ModelImage *model_image(Arena *arena, const Model *model, Diag *diag)
{
    ModelImage *image = ARENA_NEW(arena, ModelImage, 1);
    *image = (ModelImage){model, .pieces = pieces_new(arena)};
    Tables *tables = tables_new(arena, model->graph->symbols, NULL);
    FileHeader header;
    if (!add_shared_values(arena, image, diag) ||
        !write_entry(arena, image, model, tables, &header, diag))
        return NULL;
    for (const Model *entry = model->next; entry; entry = entry->next)
        if (!add_entry(arena, image, entry, tables, diag))
            return NULL;
    list_pieces(image, tables);
    uint64_t weight_bytes = model->weights_name ? 0 : image->pieces->bytes;
    image->head = arena_own(arena, tables_finish(tables, header, weight_bytes),
                            (GDestroyNotify)g_bytes_unref);
    image->size = g_bytes_get_size(image->head) + weight_bytes;
    return image;
}

static bool produce_summed(const void *subject, Sink *sink)
{
    const ModelImage *image = subject;
    size_t size;
    const char *head = g_bytes_get_data(image->head, &size);
    return sink_write(sink, head + SUMMED_FROM, size - SUMMED_FROM) &&
           (image->model->weights_name || pieces_write(image->pieces, sink));
}

/* The checksum comes first, so for a pipe the weights are worked out twice. */
bool model_produce(const void *image, Sink *sink)
{
    uint64_t checksum = 0;
    if (!sink->patch)
        sink_checksum(produce_summed, image, NULL, &checksum);
    uint64_t place = sink->size + offsetof(FileHeader, checksum);
    if (!sink_write(sink, FORMAT_MAGIC, strlen(FORMAT_MAGIC)) ||
        !sink_write(sink, &checksum, sizeof checksum))
        return false;
    if (!sink->patch)
        return produce_summed(image, sink);
    return sink_checksum(produce_summed, image, sink, &checksum) &&
           sink->patch(sink, place, &checksum, sizeof checksum);
}

GBytes *model_write(const Model *model, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    const ModelImage *image = model_image(arena, model, diag);
    return image ? sink_collect(model_produce, image, image->size) : NULL;
}
