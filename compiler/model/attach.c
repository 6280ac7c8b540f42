/* Reading the weights of a model from a weights file. */
#include "base/file.h"
#include "model/model.h"
#include "tensors/weights.h"
#include "weights_file.h"

#include <stdlib.h>

/* `by_place` has the bytes of each of the model's pieces, by its offset. */
static bool attach_entry(const Model *entry, GHashTable *by_place)
{
    for (int t = 0; t < entry->graph->tensor_count; t++) {
        Tensor *tensor = entry->graph->tensors[t];
        if (!model_stores(entry, tensor) || !weights_bytes(tensor))
            continue;
        const FileBytes *bytes = g_hash_table_lookup(by_place, &entry->records->tensors[t].weights);
        if (!bytes || bytes->size != (size_t)weights_bytes(tensor))
            return false;
        tensor->data = bytes->data;
    }
    return true;
}

bool model_attach_weights(Model *model, const char *path, const char *chosen, Diag *diag)
{
    if (!chosen && !model->weights_name)
        return true;
    const ModelFile *records = model->records;
    const char *found =
        chosen ? chosen : arena_own(model->arena, hgc_weights_path(records, path), free);
    if (!g_file_test(found, G_FILE_TEST_IS_REGULAR))
        return diag_fail(diag, STATUS_BAD_INPUT, "cannot find the weights file %s%s", found,
                         chosen ? "" : "; put it there, or give --weights-file");
    GBytes *bytes = file_read(found, SIZE_MAX / 2, diag);
    if (!bytes)
        return false;
    arena_own(model->arena, bytes, (GDestroyNotify)g_bytes_unref);
    WeightsFile file;
    hgc_error why;
    if (hgc_weights_open(&file, file_bytes_of(bytes), &why) ||
        hgc_weights_check(&file, records, !chosen, &why))
        return diag_fail(diag, STATUS_BAD_INPUT, "%s: %s", found, why.message);

    g_autoptr(GHashTable) by_place =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    for (uint64_t i = 0; i < records->count[TABLE_PIECES]; i++) {
        const FilePiece *wanted = &records->pieces[i];
        FileBytes values = piece_bytes(&file, hgc_weights_find(&file, wanted));
        if (values.size)
            g_hash_table_insert(by_place, (void *)&wanted->place.offset,
                                g_memdup2(&values, sizeof values));
    }
    for (Model *entry = model; entry; entry = entry->next) {
        entry->weights_path = found;
        if (!attach_entry(entry, by_place))
            return diag_fail(diag, STATUS_BAD_INPUT, "%s: its list of weights is malformed",
                             file_label(path));
    }
    return true;
}
