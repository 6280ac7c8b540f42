/* Somewhere to write a stream of bytes that may be larger than memory. */
#ifndef HGC_BASE_SINK_H
#define HGC_BASE_SINK_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Sink Sink;

/* The first member of each kind of sink. After a failure the sink's owner knows the cause, and the
 * writer need only stop. */
struct Sink {
    bool (*put)(Sink *sink, const void *data, size_t size);
    /* Changes bytes that were already put. NULL if it cannot, as a pipe cannot. */
    bool (*patch)(Sink *sink, uint64_t offset, const void *data, size_t size);
    uint64_t size; /* so far */
};

/* Bytes in a mapped file are released as they are written. */
bool sink_write(Sink *sink, const void *data, size_t size);
/* For a writer that is long at work with nothing to write. False if it should stop. */
bool sink_poll(Sink *sink);
/* Writes zeros until the sink has that size. */
bool sink_pad(Sink *sink, uint64_t size);

/* Writes one whole output. It may be called more than once, and gives the same bytes. */
typedef bool Producer(const void *subject, Sink *sink);

/* The `size` bytes that it writes, in memory. */
GBytes *sink_collect(Producer *produce, const void *subject, size_t size);

/* The XXH64 of what it writes. That also goes to `copy`, unless it is NULL. False if writing there
 * fails. */
bool sink_checksum(Producer *produce, const void *subject, Sink *copy, uint64_t *checksum);

#endif
