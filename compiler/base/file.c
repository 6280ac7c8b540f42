#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static bool is_standard_stream(const char *path)
{
    /* The names in /dev may lead to a regular file, which is not ours to replace or to rewind. */
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0 ||
           strcmp(path, "/dev/stdout") == 0;
}

const char *file_label(const char *path)
{
    return is_standard_stream(path) ? "<stdin>" : path;
}

bool file_is_same(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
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
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(fd, false, NULL);
    return mapped ? g_mapped_file_get_bytes(mapped) : NULL;
}

GBytes *file_read(const char *path, size_t limit, Diag *diag)
{
    bool is_stdin = is_standard_stream(path);
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GBytes) bytes = NULL;
    if (fd >= 0)
        bytes = is_stdin ? read_stream(fd, limit) : file_read_descriptor(fd, limit);
    if (!bytes)
        diag_fail(diag, STATUS_BAD_INPUT, "cannot read %s: %s", file_label(path), strerror(errno));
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

static bool cannot_write(const char *path, Diag *diag)
{
    return diag_fail(diag, STATUS_ENVIRONMENT, "cannot write %s: %s",
                     is_standard_stream(path) ? "to standard output" : path, strerror(errno));
}

/* Closes `fd`, which is negative if it could not be opened. */
static bool fill(int fd, const Output *output, Diag *diag)
{
    if (fd < 0)
        return cannot_write(output->path, diag);
    size_t size;
    const void *data = g_bytes_get_data(output->bytes, &size);
    bool ok = file_write_descriptor(fd, data, size) || cannot_write(output->path, diag);
    return (close(fd) == 0 || (ok && cannot_write(output->path, diag))) && ok;
}

static bool is_replaceable(const char *path)
{
    struct stat status;
    return !is_standard_stream(path) && (stat(path, &status) != 0 || S_ISREG(status.st_mode));
}

static bool write_through(const Output *output, Diag *diag)
{
    int fd = is_standard_stream(output->path) ? dup(STDOUT_FILENO)
                                              : open(output->path, O_WRONLY | O_CLOEXEC);
    return fill(fd, output, diag);
}

/* A finished file that waits beside the one that it will replace. */
typedef struct {
    char *temporary, *final;
} Staged;

static bool stage(const Output *output, Staged *staged, Diag *diag)
{
    char *linked = realpath(output->path, NULL);
    staged->final = linked ? linked : g_strdup(output->path);
    g_autofree char *folder = g_path_get_dirname(staged->final);
    g_autofree char *temporary = g_build_filename(folder, ".hgc-XXXXXX", NULL);
    int fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, 0666);
    if (fd >= 0)
        staged->temporary = g_strdup(temporary);
    return fill(fd, output, diag);
}

static bool will_be_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < G_N_ELEMENTS(interruptions); i++) {
        struct sigaction action;
        sigaction(interruptions[i], NULL, &action);
        if (sigismember(&pending, interruptions[i]) && action.sa_handler != SIG_IGN)
            return true;
    }
    return false;
}

bool file_write_all(const Output *outputs, int count, Diag *diag)
{
    for (int i = 0; i < count; i++)
        if (!is_replaceable(outputs[i].path) && !write_through(&outputs[i], diag))
            return false;

    /* An interruption waits until no temporary file is left. */
    sigset_t held, before;
    sigemptyset(&held);
    for (size_t i = 0; i < G_N_ELEMENTS(interruptions); i++)
        sigaddset(&held, interruptions[i]);
    pthread_sigmask(SIG_BLOCK, &held, &before);

    g_autofree Staged *staged = g_new0(Staged, count);
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = !is_replaceable(outputs[i].path) || stage(&outputs[i], &staged[i], diag);
    if (ok && will_be_interrupted())
        ok = diag_fail(diag, STATUS_ENVIRONMENT, "interrupted");
    for (int i = 0; i < count; i++) {
        if (ok && staged[i].temporary && rename(staged[i].temporary, staged[i].final) != 0)
            ok = cannot_write(outputs[i].path, diag);
        if (!ok && staged[i].temporary)
            unlink(staged[i].temporary);
        g_free(staged[i].temporary);
        g_free(staged[i].final);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ok;
}

bool file_write(const char *path, const void *data, size_t size, Diag *diag)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    return file_write_all(&(Output){path, bytes}, 1, diag);
}
