/* A file's bytes. They may be larger than memory, so they are read in parts, and the pages of each
 * part are given back after use. */
#ifndef HGC_BYTES_H
#define HGC_BYTES_H

#include "hgc.h"

#include <stdbool.h>

typedef struct {
    const uint8_t *data;
    size_t size;
    bool is_mapped; /* read-only, from a file: a page that is dropped can be read again */
} FileBytes;

/* Maps a regular file. Unmap it even on failure. */
hgc_status hgc_bytes_map(FileBytes *bytes, const char *path, hgc_error *why);
void hgc_bytes_unmap(FileBytes bytes);

/* Drops the pages of `*part`, which starts empty, and makes it the next part of `bytes`. False at
 * the end. */
bool hgc_bytes_next(FileBytes bytes, FileBytes *part);

/* XXH64, with seed 0. */
uint64_t hgc_bytes_checksum(FileBytes bytes);

static inline uint64_t hgc_checksum(const void *data, size_t size)
{
    return hgc_bytes_checksum((FileBytes){data, size, false});
}

static inline FileBytes bytes_within(FileBytes bytes, size_t offset, size_t size)
{
    return (FileBytes){bytes.data + offset, size, bytes.is_mapped};
}

#endif
