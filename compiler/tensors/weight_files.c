#include "tensors/weight_files.h"

#include "base/file.h"
#include "base/text.h"
#include "tensors/formats.h"

#include <cJSON.h>

enum { LARGEST_INDEX = 100 << 20 };

static void release_file(void *file)
{
    tensor_file_free(file);
}

static TensorFile *add_file(Arena *arena, WeightFiles *files, const char *spec, Diag *diag)
{
    TensorFile *file = tensor_file_open(spec, diag);
    if (file)
        g_ptr_array_add(files->files, arena_own(arena, file, release_file));
    return file;
}

static bool stays_in_folder(const char *name)
{
    g_auto(GStrv) parts = g_strsplit(name, "/", -1);
    return *name && !g_path_is_absolute(name) && !g_strv_contains((const char *const *)parts, "..");
}

/* Its "weight_map" gives the shard of each key. */
static bool add_shards(Arena *arena, WeightFiles *files, const char *path, Diag *diag)
{
    g_autoptr(GBytes) bytes = file_read(path, LARGEST_INDEX, diag);
    if (!bytes)
        return false;
    g_autoptr(GString) text = text_decode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    cJSON *index =
        arena_own(arena, text ? cJSON_Parse(text->str) : NULL, (GDestroyNotify)cJSON_Delete);
    const cJSON *map = cJSON_GetObjectItem(index, "weight_map");
    if (!cJSON_IsObject(map))
        return diag_fail(diag, STATUS_BAD_INPUT,
                         "%s: need the index of a sharded model: JSON with a \"weight_map\" object",
                         path);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GHashTable) shards = g_hash_table_new(g_str_hash, g_str_equal);
    for (const cJSON *item = map->child; item; item = item->next) {
        g_autofree char *key = name_label(item->string);
        char *name = cJSON_GetStringValue(item);
        if (!name || !stays_in_folder(name))
            return diag_fail(diag, STATUS_BAD_INPUT,
                             "%s: the shard of %s must be the name of a file in the index's folder",
                             path, key);
        TensorFile *shard = g_hash_table_lookup(shards, name);
        g_autofree char *place = g_build_filename(folder, name, NULL);
        if (!shard && !(shard = add_file(arena, files, place, diag)))
            return false;
        g_hash_table_insert(shards, name, shard);
        if (!g_hash_table_contains(shard->by_key, item->string))
            return tensor_file_fail(shard, diag, "it lacks %s, which %s says that it has", key,
                                    path);
    }
    return true;
}

WeightFiles *weight_files_open(Arena *arena, const char *const *paths, Diag *diag)
{
    WeightFiles files = {arena_list(arena), arena_table(arena, NULL, NULL)};
    for (; paths && *paths; paths++)
        if (!(path_has_suffix(*paths, ".json") ? add_shards(arena, &files, *paths, diag)
                                               : add_file(arena, &files, *paths, diag) != NULL))
            return NULL;
    return ARENA_COPY(arena, WeightFiles, &files, 1);
}

const TensorFile *weight_files_find(const WeightFiles *files, int64_t uid, const char *name)
{
    for (guint f = 0; f < files->files->len; f++)
        if (tensor_file_find(files->files->pdata[f], uid, name))
            return files->files->pdata[f];
    return NULL;
}

void weight_files_report_unused(const WeightFiles *files, Diag *diag)
{
    for (guint f = 0; f < files->files->len; f++) {
        const TensorFile *file = files->files->pdata[f];
        for (const HostTensor *entry = file->tensors; entry < file->tensors + file->count; entry++)
            if (!g_hash_table_contains(files->used, entry))
                tensor_file_warn_unused(file, entry, diag);
    }
}
