/* Opening and writing tensor files, in whichever format the contents or the name call for. */
#include "base/file.h"
#include "tensors/formats.h"
#include "tensors/keys.h"

bool tensor_file_fail(const TensorFile *file, Diag *diag, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    return diag_fail(diag, STATUS_BAD_INPUT, "%s: %s", file->path, message);
}

static bool is_npy_path(const char *path)
{
    return path_has_suffix(path, ".npy");
}

/* Splits KEY=PATH.npy. Otherwise `*key` is NULL, and the whole is the path. */
static const char *split_spec(const char *spec, char **key)
{
    const char *equals = strchr(spec, '=');
    bool keyed = equals && is_npy_path(spec) && !g_file_test(spec, G_FILE_TEST_EXISTS);
    *key = keyed ? g_strndup(spec, equals - spec) : NULL;
    return keyed ? equals + 1 : spec;
}

const char *tensor_file_path(const char *spec)
{
    g_autofree char *key = NULL;
    return split_spec(spec, &key);
}

TensorFile *tensor_file_open(const char *spec, Diag *diag)
{
    g_autofree char *key = NULL;
    const char *path = split_spec(spec, &key);
    g_autoptr(GBytes) bytes = file_read(path, INT64_MAX, diag);
    if (!bytes)
        return NULL;
    if (!key) {
        key = g_path_get_basename(path);
        if (is_npy_path(key))
            *strrchr(key, '.') = '\0';
    }
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    TensorFile *file = tensor_file_parse(file_label(path), key, data, size, diag);
    if (file)
        arena_own(file->arena, g_steal_pointer(&bytes), (GDestroyNotify)g_bytes_unref);
    return file;
}

TensorFile *tensor_file_parse(const char *path, const char *key, const void *bytes, size_t size,
                              Diag *diag)
{
    Arena *arena = arena_new();
    g_autoptr(TensorFile) file = ARENA_NEW(arena, TensorFile, 1);
    *file = (TensorFile){.arena = arena,
                         .path = arena_printf(arena, "%s", path),
                         .by_key = arena_table(arena, g_str_hash, g_str_equal)};
    if (npy_has_magic(bytes, size) ? !npy_parse(file, key, bytes, size, diag)
                                   : !safetensors_parse(file, bytes, size, diag))
        return NULL;
    for (int i = 0; i < file->count; i++) {
        HostTensor *entry = &file->tensors[i];
        if (!g_hash_table_insert(file->by_key, (char *)entry->name, entry)) {
            g_autofree char *label = name_label(entry->name);
            tensor_file_fail(file, diag, "the key %s occurs twice", label);
            return NULL;
        }
    }
    return g_steal_pointer(&file);
}

void tensor_file_free(TensorFile *file)
{
    if (file)
        arena_free(file->arena);
}

const HostTensor *tensor_file_find(const TensorFile *file, int64_t uid, const char *name)
{
    g_auto(GStrv) keys = keys_of(uid, name);
    const HostTensor *entry = NULL;
    for (char **key = keys; *key && !entry; key++)
        entry = g_hash_table_lookup(file->by_key, *key);
    return entry;
}

GBytes *tensor_set_encode(const TensorSet *set, bool outputs, const char *spec, const char **path,
                          Diag *diag)
{
    g_autofree char *wanted = NULL;
    *path = split_spec(spec, &wanted);
    g_autofree char *doubt = wanted ? key_ambiguity(set, outputs, wanted) : NULL;
    if (doubt) {
        diag_fail(diag, STATUS_USAGE, "%s: %s", spec, doubt);
        return NULL;
    }
    g_autofree HostTensor *entries = g_new(HostTensor, set->count);
    GString *keys = arena_text(set->arena);
    int count = 0;
    for (int i = 0; i < set->count; i++) {
        const HostTensor *tensor = set->tensors[i];
        if (tensor->is_output != outputs)
            continue;
        const char *key = key_to_write(set, tensor, diag);
        if (!key)
            return NULL;
        g_autofree char *label = name_label(key);
        g_string_append_printf(keys, "%s%s", keys->len ? ", " : "", label);
        if (!wanted || key_find(set, outputs, wanted) == tensor) {
            entries[count] = *tensor;
            entries[count++].name = key;
        }
    }
    if (path_has_suffix(*path, ".npz") || path_has_suffix(*path, ".pt") ||
        path_has_suffix(*path, ".pth"))
        diag_fail(diag, STATUS_USAGE, "%s: hgc writes no archives; need .safetensors or .npy",
                  spec);
    else if (is_npy_path(*path) && count != 1)
        diag_fail(diag, STATUS_USAGE,
                  "%s: a .npy file holds one array; write a safetensors file, or KEY=FILE.npy with "
                  "one of these keys: %s",
                  spec, keys->str);
    else
        return is_npy_path(*path) ? npy_write(entries) : safetensors_write(entries, count);
    return NULL;
}

bool tensor_set_write(const TensorSet *set, bool outputs, const char *spec, Diag *diag)
{
    const char *path;
    g_autoptr(GBytes) bytes = tensor_set_encode(set, outputs, spec, &path, diag);
    return bytes && file_write_all(&(Output){path, .bytes = bytes}, 1, diag);
}
