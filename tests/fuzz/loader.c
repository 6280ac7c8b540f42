/* The loader, and the compiler's readers of .hgc files and weights files. The length and the
 * checksum are mended first, or nothing would get past them. */
#include "fuzzer.h"

#include "error.h"
#include "loaded.h"
#include "model/model.h"
#include "weights_file.h"

#include <stdlib.h>
#include <string.h>

#define SAMPLE SOURCE_DIR "/tests/samples/entries/version2"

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
                           hgc_error *why)
{
    enum { MOST_BYTES = 16 << 20 };
    *memory = bytes <= MOST_BYTES ? g_malloc(bytes) : NULL;
    return *memory ? HGC_OK : FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
}

static hgc_status accept_wait(const Device *device G_GNUC_UNUSED, void *stream G_GNUC_UNUSED,
                              hgc_error *why G_GNUC_UNUSED)
{
    return HGC_OK;
}

static int queue_fill(void *to, unsigned char byte, size_t bytes, void *stream G_GNUC_UNUSED)
{
    memset(to, byte, bytes);
    return 0;
}

static int queue_copy(void *to, void *from, size_t bytes, void *stream G_GNUC_UNUSED)
{
    memcpy(to, from, bytes);
    return 0;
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

static void use_entry(const hgc_graph *graph, hgc_state *state)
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
                            NULL,        symbols,  symbol_count, state};
    hgc_launch(graph, &args, &why);
}

static void use_model(const hgc_graph *model)
{
    hgc_state *state;
    hgc_state_create(model, &state, NULL);
    for (size_t e = 0; e < hgc_entry_count(model); e++)
        use_entry(hgc_find_entry(model, hgc_entry_name(hgc_entry_at(model, e))), state);
    hgc_check_faults(model, NULL, &(hgc_error){""});
    hgc_state_free(state);
}

static hgc_graph *load(const char *arch, FileBytes bytes, const char *weights_path)
{
    static const Driver driver = {.most_threads = UINT32_MAX,
                                  .enter = accept_device,
                                  .load = accept_kernel,
                                  .launch = accept_launch,
                                  .wait = accept_wait,
                                  .encode_map = encode_map,
                                  .alloc = allocate,
                                  .free = release,
                                  .upload = copy,
                                  .download = copy};
    Device device = {&driver, .api = {.queue_fill = queue_fill, .queue_copy = queue_copy}};
    g_strlcpy(device.arch, arch, sizeof device.arch);
    hgc_graph *graph;
    hgc_load_args args = {.weights_path = weights_path};
    hgc_load_on(&device, bytes, &args, &graph, &(hgc_error){""});
    return graph;
}

static void try_model(uint8_t *file, size_t size)
{
    if (size >= sizeof(FileHeader)) {
        FileHeader *header = (FileHeader *)file;
        size_t start = offsetof(FileHeader, version);
        header->file_bytes = size;
        header->checksum = hgc_checksum(file + start, size - start);
    }
    const char *const tries[][2] = {{"gfx942", NULL}, {"sm_90", NULL}, {"gfx942", SAMPLE ".hgw"}};
    for (size_t t = 0; t < G_N_ELEMENTS(tries); t++) {
        hgc_graph *graph = load(tries[t][0], (FileBytes){file, size, false}, tries[t][1]);
        if (graph)
            use_model(graph);
        hgc_unload(graph);
    }
    g_autoptr(GBytes) bytes = g_bytes_new_static(file, size);
    g_autoptr(GString) log = g_string_new("");
    g_autoptr(Model) model = model_read(bytes, "input", &(Diag){.log = log});
    if (model)
        model_attach_weights(model, "input", SAMPLE ".hgw", &(Diag){.log = log});
}

static void try_weights(uint8_t *file, size_t size)
{
    static hgc_graph *sample;
    FileBytes bytes;
    if (!sample && (hgc_bytes_map(&bytes, SAMPLE ".hgc", NULL) ||
                    !(sample = load("gfx942", bytes, SAMPLE ".hgw"))))
        abort();
    WeightsHeader *header = (WeightsHeader *)file;
    size_t start = offsetof(WeightsHeader, version);
    size_t end = sizeof *header + header->piece_count * sizeof(FilePiece);
    header->file_bytes = size;
    header->checksum = hgc_checksum(file + start, MIN(end, size) - start);
    for (int by_name = 0; by_name < 2; by_name++)
        hgc_upload_pieces(sample, (FileBytes){file, size, false}, by_name, &(hgc_error){""});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree uint8_t *file = g_memdup2(data, size);
    if (size >= sizeof(WeightsHeader) && memcmp(data, WEIGHTS_MAGIC, strlen(WEIGHTS_MAGIC)) == 0)
        try_weights(file, size);
    else
        try_model(file, size);
    return 0;
}
