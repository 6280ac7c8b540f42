/* protobuf-c recurses without a limit, gives no reason for a failure, and makes hundreds of bytes
 * of a two-byte message. So the fields' framing is checked before it sees them. */
#include "import/onnx/proto.h"

enum { MAX_DEPTH = 100, MAX_MESSAGES = 4000000, MAX_FIELDS = 16000000 };

typedef struct {
    Arena *arena;
    const uint8_t *start;
    int messages, fields;
    const char *why;
} Framing;

static bool take_varint(Span *span, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; span->size && shift < 64; shift += 7) {
        const uint8_t byte = *span->bytes++;
        span->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool take_payload(Span *span, unsigned wire_type, Span *payload)
{
    uint64_t size = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return take_varint(span, &size);
    if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
        if (!take_varint(span, &size))
            return false;
    } else if (wire_type != PROTOBUF_C_WIRE_TYPE_64BIT && wire_type != PROTOBUF_C_WIRE_TYPE_32BIT) {
        return false;
    }
    if (size > span->size)
        return false;
    *payload = (Span){span->bytes, size};
    *span = (Span){span->bytes + size, span->size - size};
    return true;
}

static bool stop(Framing *framing, const uint8_t *at, const char *what)
{
    framing->why = arena_printf(framing->arena, "%s, at byte %td", what, at - framing->start);
    return false;
}

static bool check_framing(Framing *framing, const ProtobufCMessageDescriptor *type, Span span,
                          int depth)
{
    if (depth > MAX_DEPTH)
        return stop(framing, span.bytes, "it nests messages deeper than the limit of 100");
    if (++framing->messages > MAX_MESSAGES)
        return stop(framing, span.bytes, "it passes the limit of 4,000,000 messages");
    uint64_t seen = 0;
    while (span.size) {
        const uint8_t *at = span.bytes;
        uint64_t tag;
        Span payload = {at, 0};
        if (++framing->fields > MAX_FIELDS)
            return stop(framing, at, "it passes the limit of 16,000,000 fields");
        if (!take_varint(&span, &tag) || tag >> 32 || !take_payload(&span, tag & 7, &payload))
            return stop(framing, at, "it is cut short or damaged");
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        /* No writer repeats a single message, and merging many takes quadratic time. */
        const uint64_t bit = UINT64_C(1) << (field - type->fields) % 64;
        if (field->label != PROTOBUF_C_LABEL_REPEATED && seen & bit)
            return stop(framing, at, "it is damaged: a field is repeated");
        seen |= bit;
        if (!check_framing(framing, field->descriptor, payload, depth + 1))
            return false;
    }
    return true;
}

static void free_message(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

void *proto_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, Span span,
                   const char **why)
{
    Framing framing = {arena, span.bytes, .why = "it is damaged: a field has the wrong type"};
    if (span.size > INT32_MAX) {
        *why = "it is larger than protobuf's limit of 2 GiB; save its weights as external data";
        return NULL;
    }
    void *message = check_framing(&framing, type, span, 0)
                        ? protobuf_c_message_unpack(type, NULL, span.size, span.bytes)
                        : NULL;
    *why = framing.why;
    return message ? arena_own(arena, message, free_message) : NULL;
}

bool proto_newer_field(const ProtobufCMessage *message, unsigned number, unsigned *next, Span *span)
{
    while (*next < message->n_unknown_fields) {
        const ProtobufCMessageUnknownField *field = &message->unknown_fields[(*next)++];
        Span whole = {field->data, field->len};
        if (field->tag == number && field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            return take_payload(&whole, field->wire_type, span);
    }
    return false;
}
