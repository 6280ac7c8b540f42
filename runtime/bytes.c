#include "bytes.h"

#include "error.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Compiled in from the header, so that libhgc links to nothing but libc. */
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { PART_BYTES = 32 << 20 };

static hgc_status map_descriptor(FileBytes *bytes, int fd, hgc_error *why)
{
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0)
        return FAIL(why, HGC_IO_ERROR, "%s", strerror(errno));
    if (!S_ISREG(info.st_mode))
        return FAIL(why, HGC_IO_ERROR, "not a regular file");
    if (!info.st_size)
        return HGC_OK;
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return FAIL(why, HGC_IO_ERROR, "%s", strerror(errno));
    *bytes = (FileBytes){data, (size_t)info.st_size, true};
    return HGC_OK;
}

hgc_status hgc_bytes_map(FileBytes *bytes, const char *path, hgc_error *why)
{
    *bytes = (FileBytes){(const uint8_t *)"", 0, false};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    hgc_status status = map_descriptor(bytes, fd, why);
    if (fd >= 0)
        close(fd);
    return status;
}

void hgc_bytes_unmap(FileBytes bytes)
{
    if (bytes.is_mapped)
        munmap((void *)bytes.data, bytes.size);
}

bool hgc_bytes_next(FileBytes bytes, FileBytes *part)
{
    size_t done = part->size ? (size_t)(part->data - bytes.data) + part->size : 0;
    if (part->size && bytes.is_mapped) {
        size_t before = (uintptr_t)part->data % (size_t)getpagesize();
        madvise((void *)(part->data - before), before + part->size, MADV_DONTNEED);
    }
    size_t left = bytes.size - done;
    *part = bytes_within(bytes, done, left < PART_BYTES ? left : PART_BYTES);
    return left;
}

/* XXH64 runs at memory speed, which matters for a file that holds weights. */
uint64_t hgc_bytes_checksum(FileBytes bytes)
{
    XXH64_state_t state;
    XXH64_reset(&state, 0);
    for (FileBytes part = {0}; hgc_bytes_next(bytes, &part);)
        XXH64_update(&state, part.data, part.size);
    return XXH64_digest(&state);
}
