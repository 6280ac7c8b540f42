/* The loader, and the compiler's reader of .hgc files. The length and the checksum are mended
 * first, or nothing would get past them. */
#include "fuzzer.h"

#include "driver.h"
#include "model/model.h"

#include <stdlib.h>
#include <string.h>

static hgc_status accept_device(const Device *device G_GNUC_UNUSED, hgc_error *why G_GNUC_UNUSED)
{
    return HGC_OK;
}

static hgc_status accept_kernel(const Device *device G_GNUC_UNUSED, DeviceKernel *kernel,
                                hgc_error *why G_GNUC_UNUSED)
{
    return strlen(kernel->name) ? HGC_OK : HGC_DEVICE_ERROR;
}

static hgc_status accept_launch(const Device *device G_GNUC_UNUSED, const DeviceLaunch *launch,
                                hgc_error *why G_GNUC_UNUSED)
{
    return hgc_checksum(launch->arg_block, launch->arg_bytes) ? HGC_OK : HGC_DEVICE_ERROR;
}

static hgc_status encode_map(const Device *device G_GNUC_UNUSED, const DeviceMap *map, void *out,
                             hgc_error *why G_GNUC_UNUSED)
{
    memset(out, (int)map->dims[map->fixed->rank - 1], FORMAT_MAP_BYTES);
    return HGC_OK;
}

static hgc_status allocate(const Device *device G_GNUC_UNUSED, size_t bytes, void **memory,
                           hgc_error *why G_GNUC_UNUSED)
{
    *memory = g_malloc(bytes);
    return HGC_OK;
}

static void release(const Device *device G_GNUC_UNUSED, void *memory)
{
    g_free(memory);
}

static hgc_status copy(const Device *device G_GNUC_UNUSED, void *to, const void *from, size_t bytes,
                       hgc_error *why G_GNUC_UNUSED)
{
    memcpy(to, from, bytes);
    return HGC_OK;
}

static void use_graph(const hgc_graph *graph)
{
    /* Nothing reads or writes device memory, so the buffers need only addresses that lie apart. */
    static _Alignas(4096) char memory[8];
    size_t count = hgc_tensor_count(graph), symbol_count = hgc_symbol_count(graph);
    g_autofree int64_t *symbols = g_new(int64_t, symbol_count);
    g_autofree hgc_binding *bindings = g_new(hgc_binding, count);
    hgc_error why;
    for (size_t s = 0; s < symbol_count; s++)
        symbols[s] = hgc_symbol_at(graph, s)->typical;
    for (size_t i = 0; i < count; i++) {
        const hgc_tensor *tensor = hgc_tensor_at(graph, i);
        hgc_shape shape;
        if (hgc_find_uid(graph, tensor->uid) != tensor)
            abort();
        hgc_tensor_shape(graph, tensor->uid, symbols, symbol_count, &shape, &why);
        bindings[i] = (hgc_binding){tensor->uid, memory};
        uintptr_t apart = (i + 1) << 32;
        if (tensor->role != HGC_SCALAR)
            memcpy((void *)&bindings[i].data, &apart, sizeof apart);
    }
    hgc_find_tensor(graph, "x");
    hgc_launch_args args = {sizeof args, bindings, count,        memory, SIZE_MAX,
                            NULL,        symbols,  symbol_count, NULL};
    hgc_launch(graph, &args, &why);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const Driver driver = {.most_threads = UINT32_MAX,
                                  .enter = accept_device,
                                  .load = accept_kernel,
                                  .launch = accept_launch,
                                  .encode_map = encode_map,
                                  .alloc = allocate,
                                  .free = release,
                                  .upload = copy};
    uint8_t *file = g_memdup2(data, size);
    if (size >= sizeof(FileHeader)) {
        FileHeader *header = (FileHeader *)file;
        size_t start = offsetof(FileHeader, version);
        header->file_bytes = size;
        header->checksum = hgc_checksum(file + start, size - start);
    }
    g_autoptr(GBytes) bytes = g_bytes_new_take(file, size);

    const Device devices[] = {{&driver, .arch = "gfx942"}, {&driver, .arch = "sm_90"}};
    for (size_t d = 0; d < G_N_ELEMENTS(devices); d++) {
        hgc_graph *graph;
        hgc_error why;
        if (hgc_load_on(&devices[d], (FileBytes){file, size, false}, &(hgc_load_args){0}, &graph,
                        &why) == HGC_OK)
            use_graph(graph);
        hgc_unload(graph);
    }

    g_autoptr(GString) log = g_string_new("");
    g_autoptr(Model) model = model_read(bytes, "input", &(Diag){.log = log});
    return 0;
}
