/* The simulator's device memory: host pages between wide guards. */
#ifndef HGC_TOOLS_SIM_MEMORY_H
#define HGC_TOOLS_SIM_MEMORY_H

#include <glib.h>
#include <stdbool.h>

typedef struct Memory Memory;

Memory *memory_new(void);
void memory_free(Memory *memory);

/* Pages take no room until they are touched. NULL if address space runs out. */
void *memory_allocate(Memory *memory, size_t bytes);
/* False unless `start` is that of an allocation, or of the part of one that was described. */
bool memory_release(Memory *memory, void *start);
/* Whether the bytes start in or near an allocation, but do not all lie in its described part. */
bool memory_overruns(const Memory *memory, const void *start, size_t bytes);
/* See sim_describe. */
void memory_describe(Memory *memory, void *start, size_t bytes, const char *label, bool read_only);

/* Appends where a faulting address lies, such as `byte 64 of "y" (uid 2), which has 64 bytes`. */
void memory_explain(const Memory *memory, const void *address, GString *out);

#endif
