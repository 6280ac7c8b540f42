/* Loading and unloading, and a model's entries. */
#include "error.h"
#include "loaded.h"

#include <stdlib.h>
#include <string.h>

enum { PLACEHOLDER_BYTES = 4096 };

static hgc_status open_entries(LoadedModel *model, FileBytes bytes, hgc_error *why)
{
    ModelFile first;
    hgc_status status = hgc_file_open(&first, bytes, true, why);
    size_t count = first.count[TABLE_ENTRIES] + 1;
    if (!status && !(model->entries = calloc(count, sizeof *model->entries)))
        status = FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    if (status)
        hgc_file_close(&first);
    for (uint32_t e = 0; !status && e < count; e++) {
        hgc_graph *entry = &model->entries[model->entry_count++];
        *entry = (hgc_graph){.model = model, .device = &model->device, .file = first};
        if (e)
            status = hgc_file_open_entry(&entry->file, &first, e - 1, why);
        if (!status)
            status = hgc_index_tensors(entry, why);
    }
    return status ? status : hgc_index_state(model, why);
}

/* The loader has no other use for a source, so opening the file has not checked this one. */
static FileBytes source_of(const ModelFile *file, const FileCode *code)
{
    if (!file_has_slice(file, TABLE_SOURCES, code->source))
        return (FileBytes){0};
    return (FileBytes){(const uint8_t *)file->sources + code->source.offset, code->source.size,
                       false};
}

static hgc_status load_kernels(hgc_graph *graph, hgc_error *why)
{
    const ModelFile *file = &graph->file;
    hgc_status status = hgc_choose_target(graph->device, file, &graph->target, why);
    if (status)
        return status;
    Range codes = graph->target->codes;
    graph->kernels = calloc(codes.count + 1, sizeof *graph->kernels);
    if (!graph->kernels)
        return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    for (uint32_t i = 0; !status && i < codes.count; i++) {
        const FileCode *code = &file->codes[codes.first + i];
        DeviceKernel *kernel = &graph->kernels[i];
        *kernel = (DeviceKernel){.name = file->text + code->name,
                                 .image = malloc(code->object.size),
                                 .source = source_of(file, code),
                                 .number = i,
                                 .dynamic_lds = code->dynamic_lds};
        if (!kernel->image)
            return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
        memcpy(kernel->image, file->objects + code->object.offset, code->object.size);
        status = graph->device->driver->load(graph->device, kernel, why);
    }
    return status;
}

static hgc_status make_placeholder(LoadedModel *model, hgc_error *why)
{
    size_t alignment = model->placeholder_alignment;
    if (!alignment)
        return HGC_OK;
    hgc_status status =
        hgc_device_alloc(model->entries, PLACEHOLDER_BYTES + alignment, &model->placeholder, why);
    return status ? status
                  : hgc_upload_zeros(model->entries, align_up(model->placeholder, alignment),
                                     PLACEHOLDER_BYTES, why);
}

static void unload_entry(hgc_graph *graph)
{
    hgc_close_faults(graph);
    for (uint32_t i = 0; graph->kernels && i < graph->target->codes.count; i++) {
        if (graph->kernels[i].module)
            graph->device->driver->unload(graph->device, &graph->kernels[i]);
        free(graph->kernels[i].image);
    }
    free(graph->kernels);
    free(graph->symbols);
    free(graph->bound);
    free((void *)graph->by_uid);
    free(graph->slots);
    hgc_file_close(&graph->file);
}

static void unload(LoadedModel *model)
{
    if (model->entries && model->entries->kernels)
        (void)hgc_enter(model->entries, true, NULL);
    hgc_device_free(model->entries, model->own_weights);
    hgc_device_free(model->entries, model->placeholder);
    for (uint32_t e = 0; model->entries && e < model->entry_count; e++)
        unload_entry(&model->entries[e]);
    free(model->entries);
    free((void *)model->states);
    free(model);
}

hgc_status hgc_load_on(const Device *device, FileBytes bytes, const hgc_load_args *args,
                       hgc_graph **graph, hgc_error *why)
{
    *graph = NULL;
    LoadedModel *model = calloc(1, sizeof *model);
    if (!model)
        return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    hgc_status status = open_entries(model, bytes, why);
    if (device)
        model->device = *device;
    else if (!status)
        status = hgc_find_device(&model->device, &model->entries->file, why);
    for (uint32_t e = 0; !status && e < model->entry_count; e++)
        status = load_kernels(&model->entries[e], why);
    if (!status)
        status = hgc_load_weights(model->entries, args, bytes.is_mapped, why);
    if (!status)
        status = make_placeholder(model, why);
    for (uint32_t e = 0; !status && e < model->entry_count; e++) {
        status = hgc_open_faults(&model->entries[e], why);
        for (int t = 0; t < TABLE_COUNT; t++)
            if (table_is_blob(t))
                model->entries[e].file.tables[t] = NULL;
    }
    if (status)
        unload(model);
    else
        *graph = model->entries;
    return status;
}

static hgc_status measure_weights(FileBytes bytes, size_t *size, hgc_error *why)
{
    ModelFile file;
    hgc_status status = hgc_file_open(&file, bytes, false, why);
    if (!status)
        *size = file.weight_bytes;
    hgc_file_close(&file);
    return status;
}

/* Loads the model into `graph`, or if that is NULL measures its weights. */
static hgc_status open_model(const hgc_load_args *given, hgc_graph **graph, size_t *weight_bytes,
                             hgc_error *why)
{
    hgc_load_args args;
    hgc_status status = hgc_copy_args(&args, sizeof args, given, sizeof args, "hgc_load_args", why);
    if (status)
        return status;
    if (!args.path == !args.data)
        return FAIL(why, HGC_BAD_ARGUMENT, "set either `path` or `data`");
    hgc_error error;
    FileBytes bytes = {args.data, args.size, false};
    if (args.path)
        status = hgc_bytes_map(&bytes, args.path, &error);
    if (!status)
        status = graph ? hgc_load_on(NULL, bytes, &args, graph, &error)
                       : measure_weights(bytes, weight_bytes, &error);
    hgc_bytes_unmap(bytes);
    if (status)
        hgc_explain(why, "%.200s%s%s", args.path ? args.path : "", args.path ? ": " : "",
                    error.message);
    return status;
}

/* `missing` is the name of the caller's argument that is NULL, if one is. */
static hgc_status load(const hgc_load_args *args, const char *missing, hgc_graph **graph,
                       hgc_error *why)
{
    if (graph)
        *graph = NULL;
    if (!graph || missing)
        return FAIL(why, HGC_BAD_ARGUMENT, "`%s` is NULL", graph ? missing : "graph");
    return open_model(args, graph, NULL, why);
}

hgc_status hgc_load(const hgc_load_args *args, hgc_graph **graph, hgc_error *why)
{
    return load(args, args ? NULL : "args", graph, why);
}

hgc_status hgc_load_memory(const void *data, size_t size, hgc_graph **graph, hgc_error *why)
{
    hgc_load_args args = {sizeof args, .data = data, .size = size};
    return load(&args, data ? NULL : "data", graph, why);
}

hgc_status hgc_load_file(const char *path, hgc_graph **graph, hgc_error *why)
{
    hgc_load_args args = {sizeof args, .path = path};
    return load(&args, path ? NULL : "path", graph, why);
}

hgc_status hgc_weights_size(const hgc_load_args *args, size_t *bytes, hgc_error *why)
{
    if (!args || !bytes)
        return FAIL(why, HGC_BAD_ARGUMENT, "`%s` is NULL", args ? "bytes" : "args");
    return open_model(args, NULL, bytes, why);
}

void hgc_unload(hgc_graph *graph)
{
    if (graph)
        unload(graph->model);
}

const char *hgc_arch(const hgc_graph *graph)
{
    return graph ? graph->device->arch : "";
}

size_t hgc_entry_count(const hgc_graph *graph)
{
    return graph ? graph->model->entry_count : 0;
}

const hgc_graph *hgc_entry_at(const hgc_graph *graph, size_t index)
{
    return index < hgc_entry_count(graph) ? &graph->model->entries[index] : NULL;
}

const char *hgc_entry_name(const hgc_graph *graph)
{
    TextRef name = graph ? graph->file.header->graph_name : FORMAT_NONE;
    return name == FORMAT_NONE ? "" : graph->file.text + name;
}

const hgc_graph *hgc_find_entry(const hgc_graph *graph, const char *name)
{
    for (size_t e = 0; name && e < hgc_entry_count(graph); e++)
        if (strcmp(hgc_entry_name(&graph->model->entries[e]), name) == 0)
            return &graph->model->entries[e];
    return NULL;
}
