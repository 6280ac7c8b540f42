/* Writing outputs atomically. A failure leaves the old file, and the new one is never readable by
 * more people than the old. */
#include "base/arena.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static bool holds(const char *path, const struct stat *status, GBytes *bytes)
{
    if (status->st_size == 0 || (size_t)status->st_size != g_bytes_get_size(bytes))
        return false;
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    g_autoptr(GBytes) contents = file ? g_mapped_file_get_bytes(file) : NULL;
    return contents && g_bytes_equal(contents, bytes);
}

bool file_check_not_input(const char *path, Diag *diag)
{
    struct stat output;
    int fd = file_descriptor_named(path, STDOUT_FILENO);
    if (!diag->inputs || (fd >= 0 ? fstat(fd, &output) : stat(path, &output)) != 0 ||
        !S_ISREG(output.st_mode))
        return true;
    for (guint i = 0; i < diag->inputs->len; i++) {
        const FileRead *input = diag->inputs->pdata[i];
        /* An input that was piped in has no file name, so it is recognised by its contents. */
        if (input->piped
                ? holds(path, &output, input->piped)
                : input->status.st_dev == output.st_dev && input->status.st_ino == output.st_ino)
            return diag_fail(diag, STATUS_USAGE, "%s is an input, and would be overwritten",
                             fd == STDOUT_FILENO ? "standard output" : path);
    }
    return true;
}

char *file_destination(const char *path)
{
    enum { MOST_LINKS = 40 }; /* as Linux has it */
    char *found = g_strdup(path);
    for (int links = 0;; links++) {
        g_autofree char *given = found;
        g_autofree char *named = g_path_get_dirname(given), *name = g_path_get_basename(given);
        g_autofree char *real = realpath(named, NULL);
        g_autofree char *target = links < MOST_LINKS ? g_file_read_link(given, NULL) : NULL;
        if (!real || g_str_has_suffix(given, "/"))
            return g_steal_pointer(&given);
        if (!target)
            return g_build_filename(real, name, NULL);
        found =
            g_path_is_absolute(target) ? g_strdup(target) : g_build_filename(real, target, NULL);
    }
}

static bool cannot_write(const char *path, int cause, Diag *diag)
{
    bool is_stdout = file_descriptor_named(path, STDOUT_FILENO) == STDOUT_FILENO;
    return diag_fail(diag, STATUS_ENVIRONMENT, "cannot write %s: %s",
                     is_stdout ? "to standard output" : path, strerror(cause));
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

typedef struct {
    Sink sink;
    int fd, cause;
} FileSink;

/* A large output takes long, so a signal that is being held back stops it early. */
static bool put_in_file(Sink *sink, const void *data, size_t size)
{
    FileSink *file = (FileSink *)sink;
    if (sink->patch && will_be_interrupted())
        file->cause = EINTR;
    else if (!file_write_descriptor(file->fd, data, size))
        file->cause = errno;
    return !file->cause;
}

static bool patch_file(Sink *sink, uint64_t offset, const void *data, size_t size)
{
    FileSink *file = (FileSink *)sink;
    if (pwrite(file->fd, data, size, (off_t)offset) != (ssize_t)size)
        file->cause = errno;
    return !file->cause;
}

/* Closes `fd`, which is negative if it could not be opened. Returns 0 or an errno. */
static int fill(int fd, const Output *output, bool is_temporary)
{
    if (fd < 0)
        return errno;
    FileSink file = {{put_in_file, is_temporary ? patch_file : NULL, 0}, fd, 0};
    if (output->bytes)
        sink_write(&file.sink, g_bytes_get_data(output->bytes, NULL),
                   g_bytes_get_size(output->bytes));
    else
        output->produce(output->subject, &file.sink);
    return close(fd) == 0 || file.cause ? file.cause : errno;
}

/* A file that is written under a temporary name, beside the one that it will replace. */
typedef struct {
    const Output *output;
    char *temporary, *final;
    bool replaces, created;
    struct stat old;
} Staged;

/* Gives the temporary file, which starts private, the owner, group and permissions of the old one.
 * If the group cannot be kept, group and others get only the permissions that both had. */
static bool inherit_access(int fd, const Staged *staged)
{
    static const char acl_name[] = "system.posix_acl_access";
    char acl[XATTR_SIZE_MAX];
    ssize_t acl_bytes = getxattr(staged->final, acl_name, acl, sizeof acl);
    mode_t mode = staged->old.st_mode & ACCESSPERMS;
    bool same_group = fchown(fd, staged->old.st_uid, staged->old.st_gid) == 0 ||
                      fchown(fd, (uid_t)-1, staged->old.st_gid) == 0;
    if (same_group && acl_bytes > 0)
        return fsetxattr(fd, acl_name, acl, (size_t)acl_bytes, 0) == 0;
    if (!same_group) {
        mode_t shared = acl_bytes > 0 ? 0 : mode & mode >> 3 & S_IRWXO;
        mode = (mode & S_IRWXU) | shared << 3 | shared;
    }
    /* Drop any access control list inherited from the folder. Errors are ignored, since some file
     * systems have no permissions. */
    (void)fremovexattr(fd, acl_name);
    (void)fchmod(fd, mode);
    return true;
}

/* Returns 0 or an errno. */
static int stage(Staged *staged, mode_t mode)
{
    int fd = g_mkstemp_full(staged->temporary, O_WRONLY | O_CLOEXEC,
                            (int)(staged->replaces ? staged->old.st_mode & S_IRWXU : mode));
    staged->created = fd >= 0;
    if (!staged->created || !staged->replaces || inherit_access(fd, staged))
        return fill(fd, staged->output, true);
    int cause = errno;
    close(fd);
    return cause;
}

/* The files that a streamed output's producer would leave behind if it ran out of memory. */
static const Staged *volatile unfinished;
static volatile int unfinished_count;

void file_abandon_writes(void)
{
    for (int i = 0; i < unfinished_count; i++)
        if (unfinished[i].created)
            unlink(unfinished[i].temporary);
}

/* While a temporary file exists, signals such as SIGINT are blocked, as one would end the process
 * and leave the file behind. */
static bool replace_all(Staged *files, int count, mode_t mode, Diag *diag)
{
    sigset_t held, before;
    sigemptyset(&held);
    for (size_t i = 0; i < G_N_ELEMENTS(interruptions); i++)
        sigaddset(&held, interruptions[i]);
    pthread_sigmask(SIG_BLOCK, &held, &before);

    int cause = 0, last = 0;
    for (int i = 0; !cause && i < count; i++) {
        /* Only the main thread streams. Others write whole kernels to the cache. */
        bool streams = !files[i].output->bytes;
        if (streams) {
            unfinished = files;
            unfinished_count = count;
        }
        cause = stage(&files[last = i], mode);
        if (streams)
            unfinished_count = 0;
    }
    if (!cause && will_be_interrupted())
        cause = EINTR;
    for (int i = 0; i < count; i++) {
        if (!cause && rename(files[last = i].temporary, files[i].final) != 0)
            cause = errno;
        if (cause && files[i].created)
            unlink(files[i].temporary);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !cause || cannot_write(files[last].output->path, cause, diag);
}

bool file_write_with_mode(const Output *outputs, int count, mode_t mode, Diag *diag)
{
    for (int i = 0; i < count; i++)
        if (!file_check_not_input(outputs[i].path, diag))
            return false;

    g_autoptr(Arena) arena = arena_new();
    Staged *files = ARENA_NEW(arena, Staged, count);
    int file_count = 0;
    for (const Output *output = outputs; output < outputs + count; output++) {
        Staged file = {.output = output};
        int fd = file_descriptor_named(output->path, STDOUT_FILENO), cause = 0;
        file.replaces = stat(output->path, &file.old) == 0;
        if (fd >= 0 || (file.replaces && !S_ISREG(file.old.st_mode))) {
            cause =
                fill(fd >= 0 ? dup(fd) : open(output->path, O_WRONLY | O_CLOEXEC), output, false);
        } else if (!file.replaces && errno != ENOENT) {
            cause = errno;
        } else {
            file.final = arena_own(arena, file_destination(output->path), g_free);
            g_autofree char *folder = g_path_get_dirname(file.final);
            file.temporary = arena_printf(arena, "%s/.hgc-XXXXXX", folder);
            files[file_count++] = file;
        }
        if (cause)
            return cannot_write(output->path, cause, diag);
    }
    return !file_count || replace_all(files, file_count, mode, diag);
}

bool file_write_all(const Output *outputs, int count, Diag *diag)
{
    return file_write_with_mode(outputs, count, DEFFILEMODE, diag);
}

bool file_write(const char *path, const void *data, size_t size, Diag *diag)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    return file_write_all(&(Output){path, .bytes = bytes}, 1, diag);
}

int file_lock_folder(const char *path, Diag *diag)
{
    g_autofree char *final = file_destination(path), *folder = g_path_get_dirname(final);
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX) == 0)
        return lock;
    cannot_write(path, errno, diag);
    if (lock >= 0)
        close(lock);
    return -1;
}
