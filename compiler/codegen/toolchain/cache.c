#include "codegen/toolchain/cache.h"

#include "base/file.h"
#include "codegen/toolchain/identity.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* An entry is the object, then its SHA-256 in hexadecimal. */
enum { CHECKSUM_BYTES = 64 };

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

const char *cache_path(const char *folder, const Recipe *recipe, const char *source, Tools *tools)
{
    /* A source that includes a file is not cached, because the key would not cover that file. Only
     * custom ops in models of format 1 can do so. */
    if (strstr(source, "#include") &&
        g_regex_match_simple("^[ \\t]*#include", source, G_REGEX_RAW | G_REGEX_MULTILINE, 0))
        return NULL;
    g_autoptr(GChecksum) hash = g_checksum_new(G_CHECKSUM_SHA256);
    for (int i = 0; i < recipe->step_count; i++) {
        const char *identity = step_identity(&recipe->steps[i], tools);
        if (!identity)
            return NULL;
        g_checksum_update(hash, (const guchar *)identity, (gssize)strlen(identity) + 1);
    }
    g_checksum_update(hash, (const guchar *)source, -1);
    const char *key = g_checksum_get_string(hash);
    return arena_printf(tools->arena, "%s/%.2s/%s", folder, key, key + 2);
}

/* NULL unless the file is a whole entry. */
static GBytes *read_entry(const char *path)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    const char *entry = file ? g_mapped_file_get_contents(file) : NULL;
    if (size <= SELFMAG + CHECKSUM_BYTES || memcmp(entry, ELFMAG, SELFMAG) != 0)
        return NULL;
    size -= CHECKSUM_BYTES;
    g_autofree char *sum =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)entry, size);
    return memcmp(entry + size, sum, CHECKSUM_BYTES) == 0 ? g_bytes_new(entry, size) : NULL;
}

GBytes *cache_load(const char *path)
{
    GBytes *object = read_entry(path);
    if (object)
        utimensat(AT_FDCWD, path, NULL, 0);
    return object;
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

/* The folder is the user's choice and may hold other files. Only the checksum proves that one
 * is an entry, and the rest are left alone. */
static void evict(const char *folder, int64_t share)
{
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(Entry));
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        Entry entry = {.path = arena_printf(arena, "%s/%s", folder, name)};
        if (strspn(name, "0123456789abcdef") == NAME_DIGITS && !name[NAME_DIGITS] &&
            lstat(entry.path, &entry.file) == 0 && S_ISREG(entry.file.st_mode))
            g_array_append_val(entries, entry);
    }
    g_array_sort(entries, latest_first);
    int64_t bytes = 0;
    for (guint i = 0; i < entries->len; i++) {
        const Entry *entry = &g_array_index(entries, Entry, i);
        bool fits = bytes + entry->file.st_size <= share;
        g_autoptr(GBytes) object = fits ? NULL : read_entry(entry->path);
        if (fits || object)
            bytes += entry->file.st_size;
        if (object)
            unlink(entry->path);
    }
}

/* Kernels reveal a graph's shapes and constants, so a cache folder that hgc creates is private. In
 * a folder that the user made, new files get no wider permissions than the folder has. Returns the
 * mode for entries. */
static mode_t make_subfolder(const char *subfolder)
{
    g_autofree char *folder = g_path_get_dirname(subfolder);
    g_autofree char *parent = g_path_get_dirname(folder);
    struct stat status = {0};
    g_mkdir_with_parents(parent, ACCESSPERMS);
    mkdir(folder, S_IRWXU);
    stat(folder, &status);
    mkdir(subfolder, status.st_mode & ACCESSPERMS);
    return status.st_mode & DEFFILEMODE;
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
    g_autoptr(GBytes) bytes = g_bytes_new_static(entry->str, entry->len);
    if ((int64_t)entry->len <= share)
        file_write_with_mode(&(Output){path, .bytes = bytes}, 1, make_subfolder(folder),
                             &(Diag){.log = ignored});
    evict(folder, share);
}
