/* ONNX's messages, unpacked within limits. */
#ifndef HGC_IMPORT_ONNX_PROTO_H
#define HGC_IMPORT_ONNX_PROTO_H

#include "base/arena.h"

#include <onnx.pb-c.h>
#include <stdbool.h>

typedef struct {
    const uint8_t *bytes;
    size_t size;
} Span;

/* The message, which the arena owns; or NULL, with the reason in `*why`. */
void *proto_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, Span span,
                   const char **why);

/* A string or message in a field that may be newer than the schema that hgc was built with. Finds
 * the first with that number from `*next` on, and moves `*next` past it. */
bool proto_newer_field(const ProtobufCMessage *message, unsigned number, unsigned *next,
                       Span *span);

#endif
