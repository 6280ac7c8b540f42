#include "tensors/weights.h"

#include "tensors/layout.h"
#include "tensors/staging.h"

/* A transposed tensor's source is gone over once for each chunk, so chunks are large. Past
 * some number of them, a scratch file is quicker. */
enum { CHUNK_BYTES = 128 << 20, MOST_PASSES = 8, TILE_ROWS = 128 };

Hash weights_input_key(const char *name, int64_t uid, DataType type)
{
    int64_t fields[] = {type, name ? 0 : uid};
    return hash_of(hash_of((Hash){0}, fields, sizeof fields), name ? name : "",
                   name ? strlen(name) + 1 : 0);
}

const Recipe *weights_recipe(Arena *arena, const Tensor *tensor)
{
    if (tensor->recipe)
        return tensor->recipe;
    HostTensor host = host_describe(tensor, NULL);
    Strided from = {.data = (char *)tensor->data};
    memcpy(from.strides, host.strides, sizeof from.strides);
    int bits = type_info[tensor->type].bits;
    if (tensor->tiling) {
        bits = 8 * type_host_bytes(tensor->type);
        host.data = arena_alloc(arena, (size_t)host_count(&host), (size_t)bits / 8);
        layout_gather(&host, tensor->data);
        from = strided_row_major(host.data, host.dims, host.rank);
    }
    const char *name = tensor->name && *tensor->name ? tensor->name : NULL;
    return recipe_of_memory(arena, weights_input_key(name, tensor->uid, tensor->type), bits,
                            host.dims, host.rank, &from);
}

Hash weights_key(const Tensor *tensor, const Recipe *recipe)
{
    HostTensor host = host_describe(tensor, NULL);
    int64_t strides[MAX_RANK] = {0}, fields[] = {tensor->type, tensor->tiling};
    for (int d = 0; d < host.rank; d++)
        if (recipe->axes[d] >= 0)
            strides[recipe->axes[d]] = tensor->tiling ? host.rank - d : host.strides[d];
    return hash_of(hash_of(recipe->key, strides, sizeof strides), fields, sizeof fields);
}

int64_t weights_bytes(const Tensor *tensor)
{
    HostTensor host = host_describe(tensor, NULL);
    return layout_bytes(&host);
}

typedef struct {
    const Recipe *recipe;
    HostTensor layout;
    int bits;
    GByteArray *buffer;
    Sink *sink;
    uint64_t start; /* of the tensor, in the sink */
    /* For elements of under 8 bits, which have no gaps: those that do not fill a byte yet. */
    unsigned carried, carried_bits;
} Stream;

static uint8_t *room(GByteArray *buffer, int64_t bytes)
{
    if (buffer->len < bytes)
        g_byte_array_set_size(buffer, (guint)bytes);
    return buffer->data;
}

/* Packs in place, and returns the bytes that are complete. */
static int64_t pack(Stream *stream, uint8_t *codes, int64_t count)
{
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; i++) {
        stream->carried |= (codes[i] & ((1U << stream->bits) - 1)) << stream->carried_bits;
        stream->carried_bits += (unsigned)stream->bits;
        if (stream->carried_bits >= 8) {
            codes[bytes++] = (uint8_t)stream->carried;
            stream->carried >>= 8;
            stream->carried_bits -= 8;
        }
    }
    return bytes;
}

static bool write_chunk(Stream *stream, const Box *box, int64_t span)
{
    const Recipe *recipe = stream->recipe;
    int64_t offset = 0, bytes = span * recipe->bytes;
    uint8_t *values = room(stream->buffer, bytes);
    Strided to = {.data = (char *)values};
    for (int d = 0; d < recipe->rank; d++) {
        to.strides[d] = stream->layout.strides[d];
        offset += box->start[d] * to.strides[d];
    }
    if (span > box_elements(box, recipe->rank))
        memset(values, 0, (size_t)bytes);
    recipe_read(recipe, box, &to);
    if (stream->bits < 8)
        return sink_write(stream->sink, values, (size_t)pack(stream, values, span));
    return sink_pad(stream->sink, stream->start + (uint64_t)(offset * recipe->bytes)) &&
           sink_write(stream->sink, values, (size_t)bytes);
}

/* Cuts along the axis with the largest stride, so that the parts follow each other in memory. */
static bool write_box(Stream *stream, Box box)
{
    const int64_t *strides = stream->layout.strides, most = CHUNK_BYTES / stream->recipe->bytes;
    int64_t span = 1;
    int outer = -1;
    for (int d = 0; d < stream->recipe->rank; d++) {
        span += (box.count[d] - 1) * strides[d];
        if (box.count[d] > 1 && (outer < 0 || strides[d] > strides[outer]))
            outer = d;
    }
    if (span <= most)
        return write_chunk(stream, &box, span);
    int64_t end = box.start[outer] + box.count[outer], step = MAX(most / strides[outer], 1);
    step = MIN(step, box.count[outer] - 1);
    for (; box.start[outer] < end; box.start[outer] += step) {
        box.count[outer] = MIN(step, end - box.start[outer]);
        if (!write_box(stream, box))
            return false;
    }
    return true;
}

/* In a tiled tensor, each TILE_ROWS rows of one batch lie together, as if they were all of it. */
static bool write_tiled(Stream *stream, Box box, int axis)
{
    const HostTensor *layout = &stream->layout;
    if (axis == layout->rank) {
        HostTensor part = *layout;
        memcpy(part.dims, box.count, sizeof part.dims);
        g_autofree void *values = part.data = recipe_load(stream->recipe, &box);
        size_t bytes = (size_t)layout_bytes(&part);
        uint8_t *memory = memset(room(stream->buffer, (int64_t)bytes), 0, bytes);
        layout_scatter(&part, memory);
        return sink_write(stream->sink, memory, bytes);
    }
    int rows = layout->rank - (layout->tiling == TILING_BLOCKS_LAST ? 2 : 1);
    int64_t size = layout->dims[axis];
    int64_t step = axis == rows ? TILE_ROWS : axis < layout->rank - 2 ? 1 : size;
    for (box.start[axis] = 0; box.start[axis] < size; box.start[axis] += step) {
        box.count[axis] = MIN(step, size - box.start[axis]);
        if (!write_tiled(stream, box, axis + 1))
            return false;
    }
    return true;
}

bool weights_write(const Tensor *tensor, GByteArray *buffer, Sink *sink)
{
    int64_t bytes = weights_bytes(tensor);
    if (tensor->data || !bytes)
        return sink_write(sink, tensor->data, (size_t)bytes);
    Stream stream = {
        tensor->recipe, host_describe(tensor, NULL), type_info[tensor->type].bits, buffer,
        sink,           .start = sink->size};
    Box all = recipe_whole(tensor->recipe);
    g_autoptr(Arena) arena = arena_new();
    if (!tensor->tiling && bytes > (int64_t)MOST_PASSES * CHUNK_BYTES)
        stream.recipe = recipe_staged(arena, stream.recipe, stream.layout.strides,
                                      room(buffer, CHUNK_BYTES), CHUNK_BYTES, sink);
    if (!stream.recipe ||
        !(tensor->tiling ? write_tiled(&stream, all, 0) : write_box(&stream, all)))
        return false;
    return !stream.carried_bits || sink_write(sink, &(uint8_t){(uint8_t)stream.carried}, 1);
}

bool weights_produce(const void *source, Sink *sink)
{
    const WeightsSource *own = source;
    return weights_write(own->tensor, own->buffer, sink);
}

static bool put_if_zero(Sink *sink G_GNUC_UNUSED, const void *data, size_t size)
{
    const char *bytes = data;
    return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

bool weights_are_zero(const Tensor *tensor)
{
    g_autoptr(GByteArray) buffer = g_byte_array_new();
    return weights_write(tensor, buffer, &(Sink){.put = put_if_zero});
}
