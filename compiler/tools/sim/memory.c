#include "tools/sim/memory.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static const size_t guard_bytes = (size_t)64 << 20;

typedef struct {
    char *pages;
    size_t page_bytes;
    /* The part that is in use. */
    const char *start;
    size_t bytes;
    char *label;
} Allocation;

struct Memory {
    GTree *allocations; /* by their pages' address */
};

static void free_allocation(void *data)
{
    Allocation *allocation = data;
    munmap(allocation->pages - guard_bytes, allocation->page_bytes + 2 * guard_bytes);
    g_free(allocation->label);
    g_free(allocation);
}

static int compare_addresses(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

Memory *memory_new(void)
{
    Memory *memory = g_new0(Memory, 1);
    memory->allocations = g_tree_new_full(compare_addresses, NULL, NULL, free_allocation);
    return memory;
}

void memory_free(Memory *memory)
{
    g_tree_unref(memory->allocations);
    g_free(memory);
}

void *memory_allocate(Memory *memory, size_t bytes)
{
    if (bytes > SIZE_MAX / 2)
        return NULL;
    size_t page = (size_t)getpagesize(), page_bytes = (bytes + page - 1) / page * page;
    char *all = mmap(NULL, page_bytes + 2 * guard_bytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (all == MAP_FAILED)
        return NULL;
    char *pages = all + guard_bytes;
    Allocation *allocation = g_new(Allocation, 1);
    *allocation = (Allocation){pages, page_bytes, pages, bytes, NULL};
    if (mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) != 0) {
        free_allocation(allocation);
        return NULL;
    }
    g_tree_insert(memory->allocations, pages, allocation);
    return pages;
}

/* The allocation whose pages or guards hold `address`, or NULL. */
static Allocation *find(const Memory *memory, const void *address)
{
    const char *limit = (const char *)address + guard_bytes;
    GTreeNode *after = g_tree_upper_bound(memory->allocations, limit);
    GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(memory->allocations);
    Allocation *allocation = node ? g_tree_node_value(node) : NULL;
    if (!allocation ||
        (uintptr_t)limit - (uintptr_t)allocation->pages >= allocation->page_bytes + 2 * guard_bytes)
        return NULL;
    return allocation;
}

bool memory_release(Memory *memory, void *start)
{
    const Allocation *allocation = find(memory, start);
    return allocation && (start == allocation->pages || start == allocation->start) &&
           g_tree_remove(memory->allocations, allocation->pages);
}

bool memory_overruns(const Memory *memory, const void *start, size_t bytes)
{
    const Allocation *allocation = find(memory, start);
    return allocation &&
           (bytes > allocation->bytes ||
            (uintptr_t)start - (uintptr_t)allocation->start > allocation->bytes - bytes);
}

void memory_describe(Memory *memory, void *start, size_t bytes, const char *label, bool read_only)
{
    Allocation *allocation = find(memory, start);
    allocation->start = start;
    allocation->bytes = bytes;
    g_free(allocation->label);
    allocation->label = g_strdup(label);
    if (read_only)
        mprotect(allocation->pages, allocation->page_bytes, PROT_READ);
}

void memory_explain(const Memory *memory, const void *address, GString *out)
{
    const Allocation *allocation = find(memory, address);
    if (!allocation) {
        g_string_append_printf(out, "address %p, which is near no buffer", address);
        return;
    }
    ptrdiff_t offset = (const char *)address - allocation->start;
    g_string_append_printf(out, "byte %td of %s", offset,
                           allocation->label ? allocation->label : "a buffer");
    if (offset >= 0 && (size_t)offset < allocation->bytes)
        g_string_append(out, ", which is an input");
    else
        g_string_append_printf(out, ", which has %zu bytes", allocation->bytes);
}
