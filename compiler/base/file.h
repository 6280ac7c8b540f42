/* Whole files in and out. */
#ifndef HGC_BASE_FILE_H
#define HGC_BASE_FILE_H

#include "base/diag.h"
#include "base/sink.h"

#include <sys/stat.h>

/* What messages call `path`, which is "-" for standard input. */
const char *file_label(const char *path);

/* `path`, or NULL if that is NULL or names a pipe, standard input or nothing. */
const char *file_if_regular(const char *path);

/* `suffix` starts with a point. Letter case is ignored. */
bool path_has_suffix(const char *path, const char *suffix);

/* The file's name without its folder and its extension, for g_free. */
char *file_stem(const char *path);

/* The open descriptor that a name such as /dev/stdout stands for, or -1. The name "-" stands for
 * the descriptor `standard`. */
int file_descriptor_named(const char *path, int standard);

/* An item of Diag.inputs. */
typedef struct {
    char *path;
    struct stat status;
    GBytes *piped; /* what was read, unless that is a regular file */
} FileRead;

/* An empty list for Diag.inputs. */
GPtrArray *file_inputs_new(void);

/* Reads a file, a pipe or "-". Returns NULL after reporting that it is unreadable or holds more
 * than `limit` bytes. A regular file is mapped, so no NUL follows the bytes. */
GBytes *file_read(const char *path, size_t limit, Diag *diag);

/* Maps a regular file that is not empty. NULL, with errno set, on failure. */
GBytes *file_map_descriptor(int fd);
/* Whether the address is in a file that file_read mapped. */
bool file_is_mapped(const void *address);
/* If it is, gives back the memory that reading those bytes took. They can still be read. */
void file_release_pages(const void *address, size_t size);

/* Fails if the output `path` is one of `diag->inputs`, under whatever name. file_write checks this
 * too. */
bool file_check_not_input(const char *path, Diag *diag);

/* The absolute path, for g_free, that writing to `path` replaces: where its symbolic links lead,
 * even if nothing is there yet. */
char *file_destination(const char *path);

/* Replaces the file whole or not at all, even if the disk fills or the user interrupts. It keeps
 * its owner, group and permissions. Devices, pipes and "-" (standard output) are written to, not
 * replaced. */
bool file_write(const char *path, const void *data, size_t size, Diag *diag);

typedef struct {
    const char *path;
    GBytes *bytes;
    /* Without `bytes`, the output is streamed. */
    Producer *produce;
    const void *subject;
} Output;

/* Writes files that belong together: none is replaced until all are on disk. */
bool file_write_all(const Output *outputs, int count, Diag *diag);

/* As file_write_all. New files get the permissions `mode`, less the umask. */
bool file_write_with_mode(const Output *outputs, int count, mode_t mode, Diag *diag);

/* For a process that must end while file_write is at work. It may run in a signal handler. */
void file_abandon_writes(void);

/* Locks the folder that `path` is written in, against other callers of this. Returns a descriptor
 * to close, or -1 after reporting why. */
int file_lock_folder(const char *path, Diag *diag);

/* Reading and writing an open file. They fail with errno set. Reading stops soon after `limit`
 * bytes. */
GBytes *file_read_descriptor(int fd, size_t limit);
bool file_write_descriptor(int fd, const void *data, size_t size);

#endif
