#include "base/sink.h"

#include "base/file.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { PART_BYTES = 16 << 20 };

bool sink_write(Sink *sink, const void *data, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, PART_BYTES);
        if (!sink->put(sink, (const char *)data + done, part))
            return false;
        sink->size += part;
        file_release_pages((const char *)data + done, part);
    }
    return true;
}

bool sink_poll(Sink *sink)
{
    return sink->put(sink, "", 0);
}

bool sink_pad(Sink *sink, uint64_t size)
{
    static const char zeros[4096];
    while (sink->size < size)
        if (!sink_write(sink, zeros, MIN(size - sink->size, sizeof zeros)))
            return false;
    return true;
}

typedef struct {
    Sink sink;
    char *memory;
    size_t room;
} MemorySink;

static bool patch_memory(Sink *sink, uint64_t offset, const void *data, size_t size)
{
    const MemorySink *own = (const MemorySink *)sink;
    g_assert(offset + size <= own->room);
    memcpy(own->memory + offset, data, size);
    return true;
}

static bool put_memory(Sink *sink, const void *data, size_t size)
{
    return patch_memory(sink, sink->size, data, size);
}

GBytes *sink_collect(Producer *produce, const void *subject, size_t size)
{
    MemorySink own = {{put_memory, patch_memory, 0}, g_malloc(size), size};
    produce(subject, &own.sink);
    g_assert(own.sink.size == size);
    return g_bytes_new_take(own.memory, size);
}

typedef struct {
    Sink sink;
    Sink *copy;
    XXH64_state_t state;
} SummingSink;

static bool put_summed(Sink *sink, const void *data, size_t size)
{
    SummingSink *own = (SummingSink *)sink;
    XXH64_update(&own->state, data, size);
    return !own->copy || (size ? sink_write(own->copy, data, size) : sink_poll(own->copy));
}

bool sink_checksum(Producer *produce, const void *subject, Sink *copy, uint64_t *checksum)
{
    SummingSink own = {.sink = {.put = put_summed}, .copy = copy};
    XXH64_reset(&own.state, 0);
    bool written = produce(subject, &own.sink);
    *checksum = XXH64_digest(&own.state);
    return written;
}
