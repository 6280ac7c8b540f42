/* Files that are mapped into memory. A list of them tells which addresses can be read again from
 * disk, so that their pages can be released after use. */
#include "base/file.h"

#include <stdint.h>
#include <sys/mman.h>

/* A read also maps the pages around it: at most a huge page's worth. */
#define NEIGHBOURHOOD ((uintptr_t)2 << 20)

static GMutex lock;
static GTree *mappings; /* of GMappedFile, by address */

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void unmap(void *file)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_tree_remove(mappings, g_mapped_file_get_contents(file));
    g_mapped_file_unref(file);
}

GBytes *file_map_descriptor(int fd)
{
    GMappedFile *file = g_mapped_file_new_from_fd(fd, false, NULL);
    if (!file)
        return NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!mappings)
        mappings = g_tree_new(compare_addresses);
    char *start = g_mapped_file_get_contents(file);
    g_tree_insert(mappings, start, file);
    return g_bytes_new_with_free_func(start, g_mapped_file_get_length(file), unmap, file);
}

/* The mapping that holds the address, or NULL. The caller has the lock. */
static GMappedFile *mapping_of(const void *address)
{
    if (!mappings)
        return NULL;
    GTreeNode *after = g_tree_upper_bound(mappings, address);
    GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(mappings);
    GMappedFile *file = node ? g_tree_node_value(node) : NULL;
    return file && (uintptr_t)address - (uintptr_t)g_mapped_file_get_contents(file) <
                       g_mapped_file_get_length(file)
               ? file
               : NULL;
}

bool file_is_mapped(const void *address)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    return mapping_of(address);
}

void file_release_pages(const void *address, size_t size)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    GMappedFile *file = mapping_of(address);
    if (!file)
        return;
    char *start = g_mapped_file_get_contents(file);
    uintptr_t first = MAX((uintptr_t)address & -NEIGHBOURHOOD, (uintptr_t)start);
    uintptr_t end = MIN(((uintptr_t)address + size + NEIGHBOURHOOD - 1) & -NEIGHBOURHOOD,
                        (uintptr_t)start + g_mapped_file_get_length(file));
    madvise(start + (first - (uintptr_t)start), end - first, MADV_DONTNEED);
}
