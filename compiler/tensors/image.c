#include "tensors/image.h"

#include <inttypes.h>
#include <sys/mman.h>

/* A buffer is sparse if it is large and mostly gaps between elements. Only its elements, and MARGIN
 * bytes around them, are then copied and checked. */
enum { SPARSE_BYTES = 1 << 24, SPARSE_RATIO = 16, MARGIN = 4096 };

/* The byte that fills gaps and unwritten outputs. 0xff makes a NaN in most float types. In integers
 * it would make -1, which is too likely a true result. */
static uint8_t poison_of(DataType type)
{
    if (type == TYPE_E4M3_FNUZ || type == TYPE_E5M2_FNUZ)
        return 0x80;
    return type_is_float(type) ? 0xff : 0xa5;
}

typedef struct {
    Image *image;
    DataType type;
    GArray *pieces;
} Marking;

/* Extends the last piece if the new one starts in it. */
static void add_piece(GArray *pieces, Piece piece)
{
    Piece *last = pieces->len ? &g_array_index(pieces, Piece, pieces->len - 1) : NULL;
    if (last && piece.offset >= last->offset && piece.offset <= last->offset + last->size)
        last->size = MAX(last->size, piece.offset + piece.size - last->offset);
    else
        g_array_append_val(pieces, piece);
}

static void mark_run(void *context, Run run)
{
    const Marking *marking = context;
    for (int64_t i = 0; i < run.count; i++) {
        int64_t at = type_bytes(marking->type, run.offset + i * run.stride);
        int64_t begin = MAX(at - MARGIN, 0), end = MIN(at + MARGIN, marking->image->size);
        add_piece(marking->pieces, (Piece){begin, end - begin});
    }
}

static int by_offset(const void *a, const void *b)
{
    int64_t x = ((const Piece *)a)->offset, y = ((const Piece *)b)->offset;
    return (x > y) - (x < y);
}

static void find_pieces(Image *image, const HostTensor *tensor)
{
    GArray *pieces = g_array_new(false, false, sizeof(Piece));
    if (image->size < SPARSE_BYTES ||
        image->size / SPARSE_RATIO < type_bytes(tensor->type, host_count(tensor))) {
        add_piece(pieces, (Piece){0, image->size});
    } else {
        g_autoptr(GArray) marked = g_array_new(false, false, sizeof(Piece));
        layout_visit(tensor, false, mark_run, &(Marking){image, tensor->type, marked});
        g_array_sort(marked, by_offset);
        for (guint i = 0; i < marked->len; i++)
            add_piece(pieces, g_array_index(marked, Piece, i));
    }
    image->piece_count = (int)pieces->len;
    image->pieces = (Piece *)(void *)g_array_free(pieces, false);
}

Image *image_new(const HostTensor *tensor, Diag *diag)
{
    if (!layout_check_ragged(tensor, diag))
        return NULL;
    int64_t size = layout_bytes(tensor);
    void *bytes = mmap(NULL, (size_t)MAX(size, 1), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED) {
        g_autofree char *label = host_label(tensor);
        diag_fail(diag, STATUS_ENVIRONMENT, "out of memory for the %" PRId64 " bytes of %s", size,
                  label);
        return NULL;
    }
    Image *image = g_new(Image, 1);
    *image = (Image){.bytes = bytes, .size = size};
    find_pieces(image, tensor);
    for (int i = 0; i < image->piece_count; i++)
        memset(image->bytes + image->pieces[i].offset, poison_of(tensor->type),
               (size_t)image->pieces[i].size);
    if (!tensor->is_output)
        layout_scatter(tensor, image->bytes);
    return image;
}

void image_free(Image *image)
{
    if (image) {
        munmap(image->bytes, (size_t)MAX(image->size, 1));
        g_free(image->pieces);
        g_free(image);
    }
}

static void poison_run(void *context, Run run)
{
    const Marking *marking = context;
    int bytes = type_host_bytes(marking->type);
    uint64_t code = UINT64_MAX / 0xff * poison_of(marking->type);
    for (int64_t i = 0; i < run.count; i++)
        code_store(marking->image->bytes, bytes, run.offset + i * run.stride, code);
}

/* The first byte outside the elements that is no longer poison, or -1. */
static int64_t find_stray_write(Image *image, const HostTensor *tensor)
{
    layout_visit(tensor, true, poison_run, &(Marking){image, tensor->type, NULL});
    uint8_t poison = poison_of(tensor->type);
    for (int i = 0; i < image->piece_count; i++) {
        Piece piece = image->pieces[i];
        for (int64_t at = piece.offset; at < piece.offset + piece.size; at++)
            if (image->bytes[at] != poison)
                return at;
    }
    return -1;
}

bool image_collect(Image *image, TensorSet *set, HostTensor *tensor, Diag *diag)
{
    if (!host_allocate(set, tensor, diag))
        return false;
    layout_gather(tensor, image->bytes);

    /* Types below 8 bits have no gaps, and the padding of a tile is the kernel's to fill. */
    bool packed = image->size == type_bytes(tensor->type, host_count(tensor));
    if (packed || tensor->tiling || type_info[tensor->type].bits < 8)
        return true;
    int64_t stray = find_stray_write(image, tensor);
    if (stray < 0)
        return true;
    g_autofree char *label = host_label(tensor);
    return diag_fail(diag, STATUS_BAD_INPUT,
                     "a kernel wrote to byte %" PRId64 " of %s, which lies between its elements",
                     stray, label);
}

bool image_holds_all(const HostTensor *tensor, Diag *diag)
{
    if (!tensor->data || !layout_may_overlap(tensor))
        return true;
    Image *image = image_new(tensor, diag);
    if (!image)
        return false;
    int bytes = type_host_bytes(tensor->type);
    HostTensor kept = *tensor;
    g_autofree void *values = kept.data = g_malloc_n(host_count(tensor), bytes);
    layout_gather(&kept, image->bytes);
    image_free(image);
    g_autofree char *label = host_label(tensor);
    for (int64_t i = 0, count = host_count(tensor); i < count; i++)
        if (code_load(values, bytes, i) != code_load(tensor->data, bytes, i))
            return diag_fail(diag, STATUS_BAD_INPUT,
                             "element %" PRId64 " of %s is %g, but its strides give its place to "
                             "another that is %g; need equal values there",
                             i, label, host_get(tensor, i), host_get(&kept, i));
    return true;
}
