#include "toolchain/cache.h"

#include "base/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* An entry is the object, then its SHA-256 in hexadecimal. */
enum { CHECKSUM_BYTES = 64 };
#define ENTRY_FORMAT "1"

/* A key's first two digits name its subfolder, and each of those gets an equal share of the limit.
 * So a store looks at only a few entries, and needs no index and no lock. */
enum { SUBFOLDERS = 256, NAME_DIGITS = 62 };
#define DEFAULT_BYTES (INT64_C(2) << 30)

const char *cache_folder(Arena *arena, const ToolchainOptions *options)
{
    const char *off = g_getenv("HGC_NO_CACHE"), *chosen = g_getenv("HGC_CACHE_DIR");
    if (options->no_cache)
        return NULL;
    if (options->cache_dir)
        return options->cache_dir;
    if (off && *off && strcmp(off, "0") != 0)
        return NULL;
    return chosen && *chosen ? chosen : arena_printf(arena, "%s/hgc", g_get_user_cache_dir());
}

static void hash_text(GChecksum *hash, const char *text)
{
    g_checksum_update(hash, (const guchar *)text, (gssize)strlen(text) + 1);
}

/* A tool counts by its name, size and date, which its package fixes, and not by where it lies. */
static void hash_argument(GChecksum *hash, const char *arg)
{
    struct stat file;
    if (arg[0] != '/' || g_str_has_prefix(arg, "/dev/std") || stat(arg, &file) != 0) {
        hash_text(hash, arg);
        return;
    }
    g_autofree char *identity =
        g_strdup_printf("%s %jd %jd.%ld", strrchr(arg, '/'), (intmax_t)file.st_size,
                        (intmax_t)file.st_mtime, file.st_mtim.tv_nsec);
    hash_text(hash, identity);
}

const char *cache_path(Arena *arena, const char *folder, const Recipe *recipe, const char *source)
{
    g_autoptr(GChecksum) hash = g_checksum_new(G_CHECKSUM_SHA256);
    hash_text(hash, ENTRY_FORMAT);
    for (int i = 0; i < recipe->step_count; i++)
        for (void **arg = recipe->steps[i].argv->pdata; *arg; arg++)
            hash_argument(hash, *arg);
    hash_text(hash, source);
    const char *key = g_checksum_get_string(hash);
    return arena_printf(arena, "%s/%.2s/%s", folder, key, key + 2);
}

GBytes *cache_load(const char *path)
{
    g_autofree char *entry = NULL;
    size_t size = 0;
    if (!g_file_get_contents(path, &entry, &size, NULL) || size <= CHECKSUM_BYTES)
        return NULL;
    size -= CHECKSUM_BYTES;
    g_autofree char *sum = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)entry, size);
    if (memcmp(entry + size, sum, CHECKSUM_BYTES) != 0)
        return NULL;
    utimensat(AT_FDCWD, path, NULL, 0);
    return g_bytes_new_take(g_steal_pointer(&entry), size);
}

typedef struct {
    const char *path;
    struct stat file;
} Entry;

static int latest_first(const void *first, const void *second)
{
    struct timespec a = ((const Entry *)first)->file.st_mtim;
    struct timespec b = ((const Entry *)second)->file.st_mtim;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? 1 : -1;
    return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

/* The folder is the user's choice and may hold other files, which are left alone. */
static void evict(const char *folder, int64_t share)
{
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(Entry));
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        Entry entry = {.path = arena_printf(arena, "%s/%s", folder, name)};
        if (strspn(name, "0123456789abcdef") == NAME_DIGITS && !name[NAME_DIGITS] &&
            lstat(entry.path, &entry.file) == 0)
            g_array_append_val(entries, entry);
    }
    g_array_sort(entries, latest_first);
    int64_t bytes = 0;
    for (guint i = 0; i < entries->len; i++) {
        const Entry *entry = &g_array_index(entries, Entry, i);
        bytes += entry->file.st_size;
        if (bytes > share)
            unlink(entry->path);
    }
}

void cache_store(const char *path, GBytes *object, const ToolchainOptions *options)
{
    g_autofree char *sum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, object);
    g_autoptr(GString) entry =
        g_string_new_len(g_bytes_get_data(object, NULL), (gssize)g_bytes_get_size(object));
    g_string_append(entry, sum);

    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GString) ignored = g_string_new(NULL);
    int64_t share = (options->cache_bytes ? options->cache_bytes : DEFAULT_BYTES) / SUBFOLDERS;
    if ((int64_t)entry->len <= share && g_mkdir_with_parents(folder, 0777) == 0)
        file_write(path, entry->str, entry->len, &(Diag){.log = ignored});
    evict(folder, share);
}
