/* Putting a model's weights on the device. */
#include "error.h"
#include "loaded.h"
#include "weights_file.h"

#include <stdlib.h>

static hgc_status upload(const hgc_graph *graph, uint64_t offset, FileBytes bytes, hgc_error *why)
{
    hgc_status status = HGC_OK;
    for (FileBytes part = {0}; !status && hgc_bytes_next(bytes, &part); offset += part.size)
        status =
            hgc_copy_to_device(graph, graph->model->weights + offset, part.data, part.size, why);
    return status;
}

hgc_status hgc_upload_pieces(const hgc_graph *graph, FileBytes bytes, bool by_name, hgc_error *why)
{
    const ModelFile *model = &graph->model->entries->file;
    WeightsFile file;
    hgc_status status = hgc_weights_open(&file, bytes, why);
    if (!status)
        status = hgc_weights_check(&file, model, by_name, why);
    for (uint64_t i = 0; !status && i < model->count[TABLE_PIECES]; i++) {
        const FilePiece *wanted = &model->pieces[i];
        status = upload(graph, wanted->place.offset,
                        piece_bytes(&file, hgc_weights_find(&file, wanted)), why);
    }
    return status;
}

static hgc_status upload_file(const hgc_graph *graph, const char *path, bool by_name,
                              hgc_error *why)
{
    hgc_error error;
    FileBytes bytes;
    hgc_status status = hgc_bytes_map(&bytes, path, &error);
    if (!status)
        status = hgc_upload_pieces(graph, bytes, by_name, &error);
    hgc_bytes_unmap(bytes);
    return status ? FAIL(why, status, "%.150s: %s", path, error.message) : HGC_OK;
}

static hgc_status upload_neighbour(const hgc_graph *graph, const char *model_path, hgc_error *why)
{
    const ModelFile *file = &graph->file;
    if (!model_path)
        return FAIL(why, HGC_BAD_WEIGHTS,
                    "the model's weights are in %.200s; give hgc_load its weights_path",
                    file->text + file->external->name);
    char *path = hgc_weights_path(file, model_path);
    hgc_status status =
        path ? upload_file(graph, path, true, why) : FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    free(path);
    return status;
}

static hgc_status find_memory(const hgc_graph *graph, const hgc_load_args *args, hgc_error *why)
{
    LoadedModel *model = graph->model;
    size_t bytes = graph->file.weight_bytes;
    if (!args->weights_memory) {
        hgc_status status = hgc_device_alloc(graph, bytes, &model->own_weights, why);
        model->weights = model->own_weights;
        return status;
    }
    if (args->weights_bytes < bytes)
        return FAIL(why, HGC_BAD_WEIGHTS, "the memory for weights has %zu bytes, and needs %zu",
                    args->weights_bytes, bytes);
    if ((uintptr_t)args->weights_memory % FORMAT_ALIGNMENT)
        return FAIL(why, HGC_BAD_WEIGHTS, "the memory for weights at %p is not aligned to %d bytes",
                    args->weights_memory, FORMAT_ALIGNMENT);
    model->weights = args->weights_memory;
    return HGC_OK;
}

hgc_status hgc_load_weights(const hgc_graph *graph, const hgc_load_args *args, bool is_mapped,
                            hgc_error *why)
{
    const ModelFile *file = &graph->file;
    hgc_status status = find_memory(graph, args, why);
    if (status)
        return status;
    if (args->weights_path)
        return upload_file(graph, args->weights_path, false, why);
    if (file->count[TABLE_EXTERNAL])
        return upload_neighbour(graph, args->path, why);
    return upload(graph, 0, (FileBytes){file->weights, file->weight_bytes, is_mapped}, why);
}

hgc_status hgc_replace_weights(hgc_graph *graph, const char *path, hgc_error *why)
{
    if (!graph || !path)
        return FAIL(why, HGC_BAD_ARGUMENT, "`%s` is NULL", graph ? "path" : "graph");
    return upload_file(graph, path, false, why);
}
