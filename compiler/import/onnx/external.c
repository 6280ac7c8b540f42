/* Tensors whose data lies in another file. A model may come from anyone, so that file must be
 * within the model's folder: otherwise compiling would copy any readable file into the result. */
#include "base/file.h"
#include "import/onnx/importer.h"

#include <errno.h>
#include <stdlib.h>

static const char *entry_of(const Onnx__TensorProto *proto, const char *key)
{
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (!g_strcmp0(proto->external_data[i]->key, key))
            return proto->external_data[i]->value;
    return NULL;
}

static int64_t entry_number(const Call *c, const Onnx__TensorProto *proto, const char *key,
                            int64_t number)
{
    const char *text = entry_of(proto, key);
    require(c, !text || g_ascii_string_to_signed(text, 10, 0, INT64_MAX, &number, NULL),
            "the external data's %s is \"%s\"; need a whole number", key, shown(c, text));
    return number;
}

static char *owned(const Call *c, char *text)
{
    return text ? arena_own(c->arena, text, free) : NULL;
}

static bool lies_within(const Call *c, const char *real_path, const char *folder)
{
    const char *real_folder = owned(c, realpath(folder, NULL));
    if (!real_folder || !g_str_has_prefix(real_path, real_folder))
        return false;
    return real_path[strlen(real_folder)] == '/' || !strcmp(real_folder, "/");
}

static GBytes *map_file(const Call *c, const char *location)
{
    const char *model = c->importer->options->path;
    require(c, model && file_descriptor_named(model, 0) < 0,
            "its data is in the file \"%s\", so the model must be read from a file and not a pipe",
            shown(c, location));
    const char *folder = owned(c, g_path_get_dirname(model));
    const char *path = arena_printf(c->arena, "%s/%s", folder, location);
    const char *outside =
        arena_printf(c->arena, "its data is in \"%s\", which lies outside the model's folder",
                     shown(c, location));
    require(c, *location != '/' && !strstr(arena_printf(c->arena, "/%s/", location), "/../"), "%s",
            outside);
    const char *real_path = owned(c, realpath(path, NULL));
    require(c, real_path, "cannot read its data from \"%s\": %s", shown(c, path),
            g_strerror(errno));
    /* In a download cache, the model and its data are both links into one other folder. */
    const char *real_model = owned(c, realpath(model, NULL));
    require(c,
            lies_within(c, real_path, folder) ||
                (real_model && lies_within(c, real_path, owned(c, g_path_get_dirname(real_model)))),
            "%s", outside);
    require(c, g_file_test(real_path, G_FILE_TEST_IS_REGULAR), "\"%s\" is no regular file",
            shown(c, path));
    GBytes *bytes = file_read(path, MAX_TENSOR_SIZE, c->importer->diag);
    if (!bytes)
        abandon(c);
    return arena_own(c->arena, bytes, (GDestroyNotify)g_bytes_unref);
}

Span external_data(const Call *c, const Onnx__TensorProto *proto, int64_t size)
{
    GHashTable *files = c->importer->files;
    const char *location = entry_of(proto, "location");
    require(c, location && *location, "its data is external, but has no location");
    if (!g_hash_table_contains(files, location)) {
        g_hash_table_insert(files, (void *)location, NULL); /* a failure is reported once */
        g_hash_table_insert(files, (void *)location, map_file(c, location));
    }
    GBytes *file = g_hash_table_lookup(files, location);
    if (!file)
        abandon(c);
    size_t total;
    const uint8_t *bytes = g_bytes_get_data(file, &total);
    const int64_t offset = entry_number(c, proto, "offset", 0);
    int64_t length = entry_number(c, proto, "length", 0);
    length = length ? length : size;
    require(c, saturating_add(offset, length) <= (int64_t)total,
            "\"%s\" is cut short: it has %zu bytes, and this needs %" PRId64 " from byte %" PRId64,
            shown(c, location), total, length, offset);
    return (Span){length ? bytes + offset : NULL, (size_t)length};
}
