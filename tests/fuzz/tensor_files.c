/* Any bytes as a tensor file: each entry that is accepted must be readable, and must survive being
 * written and read again. Bytes that start as an index of shards does are read as one too. */
#include "fuzzer.h"

#include "tensors/formats.h"
#include "tensors/recipe.h"
#include "tensors/weight_files.h"

#include <glib/gstdio.h>
#include <stdlib.h>

static void write_and_read(const HostTensor *tensor, GBytes *written, Diag *diag)
{
    g_autoptr(GBytes) bytes = written;
    g_autoptr(TensorFile) file = tensor_file_parse("copy", "x", g_bytes_get_data(bytes, NULL),
                                                   g_bytes_get_size(bytes), diag);
    if (!file || file->count != 1 || host_count(file->tensors) != host_count(tensor))
        abort();
}

/* Streaming accepts the same entries as reading does, and gives the same values. */
static bool take_both_ways(const TensorFile *file, const HostTensor *entry, TensorSet *set,
                           HostTensor *tensor, Diag *diag)
{
    const Recipe *recipe = tensor_file_recipe(set->arena, file, entry, set, tensor, diag);
    if (tensor_file_take(file, entry, set, tensor, diag) != (recipe != NULL))
        abort();
    if (!recipe)
        return false;
    Box all = recipe_whole(recipe);
    g_autofree void *values = recipe_load(recipe, &all);
    if (memcmp(values, tensor->data, (size_t)host_bytes(tensor)) != 0)
        abort();
    return true;
}

/* The index lies in a new folder, with one shard named "s". */
static void read_index(const uint8_t *data, size_t size, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    g_autofree char *folder = g_dir_make_tmp("hgc-fuzz-XXXXXX", NULL);
    const char *index = arena_printf(arena, "%s/index.json", folder);
    const char *shard = arena_printf(arena, "%s/s", folder);
    static const char entry[] = "\x3a\0\0\0\0\0\0\0{\"w\":{\"dtype\":\"U8\",\"shape\":[1],"
                                "\"data_offsets\":[0,1]}}      ";
    if (!g_file_set_contents_full(index, (const char *)data, (gssize)size, 0, 0600, NULL) ||
        !g_file_set_contents_full(shard, entry, sizeof entry, 0, 0600, NULL))
        abort();
    int errors = diag->errors;
    if (!weight_files_open(arena, (const char *[]){index, NULL}, diag) && diag->errors == errors)
        abort();
    g_unlink(index);
    g_unlink(shard);
    g_rmdir(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) log = g_string_new(NULL);
    Diag diag = {.log = log};
    g_autoptr(TensorFile) file = tensor_file_parse("input", "x", data, size, &diag);
    if (!file && diag.errors == 0)
        abort();
    if (size >= 3 && memcmp(data, "{\"w", 3) == 0)
        read_index(data, size, &diag);
    g_autoptr(TensorSet) set = tensor_set_new();
    for (int i = 0; file && i < MIN(file->count, 8); i++) {
        const HostTensor *entry = &file->tensors[i];
        if (!file->elements[i].bits || host_count(entry) == 0)
            continue;
        HostTensor wanted = {.uid = i, .name = "x", .rank = MAX(entry->rank, 1), .dims = {1}};
        wanted.type = 1 + (size + i) % (TYPE_COUNT - 1);
        memcpy(wanted.dims, entry->dims, entry->rank * sizeof *entry->dims);
        HostTensor *tensor = tensor_set_add(set, &wanted);
        if (take_both_ways(file, entry, set, tensor, &diag)) {
            write_and_read(tensor, safetensors_write(tensor, 1), &diag);
            write_and_read(tensor, npy_write(tensor), &diag);
        }
    }
    return 0;
}
