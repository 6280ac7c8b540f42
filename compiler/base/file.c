#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

/* Such a name may lead to a regular file that the shell opened. It must be used through its
 * descriptor, and never replaced or rewound. */
int file_descriptor_named(const char *path, int standard)
{
    static const char *const streams[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < G_N_ELEMENTS(streams); i++)
        if (strcmp(path, streams[i]) == 0)
            return (int)i;
    gint64 fd;
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        if (g_str_has_prefix(path, folders[i]) &&
            g_ascii_string_to_signed(path + strlen(folders[i]), 10, 0, INT_MAX, &fd, NULL))
            return (int)fd;
    return strcmp(path, "-") == 0 ? standard : -1;
}

static bool is_standard_input(const char *path)
{
    return file_descriptor_named(path, STDIN_FILENO) == STDIN_FILENO;
}

const char *file_label(const char *path)
{
    return is_standard_input(path) ? "<stdin>" : path;
}

const char *file_if_regular(const char *path)
{
    bool is_named = path && file_descriptor_named(path, STDIN_FILENO) < 0;
    return is_named && g_file_test(path, G_FILE_TEST_IS_REGULAR) ? path : NULL;
}

bool path_has_suffix(const char *path, const char *suffix)
{
    const char *dot = strrchr(path, '.');
    return dot && !g_ascii_strcasecmp(dot, suffix);
}

char *file_stem(const char *path)
{
    char *name = g_path_get_basename(path), *dot = strrchr(name, '.');
    if (dot && dot != name)
        *dot = '\0';
    return name;
}

static void release_input(void *item)
{
    FileRead *input = item;
    g_free(input->path);
    g_bytes_unref(input->piped);
    g_free(input);
}

GPtrArray *file_inputs_new(void)
{
    return g_ptr_array_new_with_free_func(release_input);
}

static void note_input(GPtrArray *inputs, const char *path, int fd, GBytes *bytes)
{
    FileRead *input = g_new0(FileRead, 1);
    input->path = g_strdup(path);
    if (fstat(fd, &input->status) != 0 || !S_ISREG(input->status.st_mode))
        input->piped = g_bytes_ref(bytes);
    g_ptr_array_add(inputs, input);
}

/* Stops once it has more than `limit` bytes. NULL, with errno set, on failure. */
static GBytes *read_stream(int fd, size_t limit)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char block[1 << 16];
    while (text->len <= limit) {
        ssize_t got = read(fd, block, sizeof block);
        if (got < 0)
            return NULL;
        if (got == 0)
            break;
        g_string_append_len(text, block, got);
    }
    return g_string_free_to_bytes(g_steal_pointer(&text));
}

GBytes *file_read_descriptor(int fd, size_t limit)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return read_stream(fd, limit);
    return file_map_descriptor(fd);
}

GBytes *file_read(const char *path, size_t limit, Diag *diag)
{
    bool is_stdin = is_standard_input(path);
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GBytes) bytes = NULL;
    if (fd >= 0)
        bytes = is_stdin ? read_stream(fd, limit) : file_read_descriptor(fd, limit);
    if (!bytes)
        diag_fail(diag, errno == ENOMEM ? STATUS_ENVIRONMENT : STATUS_BAD_INPUT,
                  "cannot read %s: %s", file_label(path), strerror(errno));
    else if (diag->inputs)
        note_input(diag->inputs, path, fd, bytes);
    if (fd >= 0 && !is_stdin)
        close(fd);
    if (bytes && g_bytes_get_size(bytes) > limit) {
        g_autofree char *most = g_format_size_full(limit, G_FORMAT_SIZE_IEC_UNITS);
        diag_fail(diag, STATUS_BAD_INPUT, "%s is larger than the limit of %s", file_label(path),
                  most);
        return NULL;
    }
    return g_steal_pointer(&bytes);
}

bool file_write_descriptor(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, (const char *)data + done, size - done);
        if (wrote < 0)
            return false;
        done += (size_t)wrote;
    }
    return true;
}
