/* Whole files in and out. */
#ifndef HGC_BASE_FILE_H
#define HGC_BASE_FILE_H

#include "base/diag.h"

/* What messages call `path`, which is "-" for standard input. */
const char *file_label(const char *path);

/* Whether both paths lead to one regular file. */
bool file_is_same(const char *a, const char *b);

/* Reads a file, a pipe or "-". Returns NULL after reporting that it is unreadable or holds more
 * than `limit` bytes. A regular file is mapped, so no NUL follows the bytes. */
GBytes *file_read(const char *path, size_t limit, Diag *diag);

/* Replaces the file whole or not at all, even if the disk fills or the user interrupts. Devices,
 * pipes and "-" (standard output) are written to, not replaced. */
bool file_write(const char *path, const void *data, size_t size, Diag *diag);

typedef struct {
    const char *path;
    GBytes *bytes;
} Output;

/* The same for files that belong together: none is replaced until all are on disk. */
bool file_write_all(const Output *outputs, int count, Diag *diag);

/* The same on an open file. They fail with errno set, and reading stops soon after `limit`. */
GBytes *file_read_descriptor(int fd, size_t limit);
bool file_write_descriptor(int fd, const void *data, size_t size);

#endif
