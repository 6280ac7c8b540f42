#include "tensors/staging.h"

#include "base/file.h"

#include <fcntl.h>
#include <unistd.h>

/* Strides with no gaps for `dims`, whose axes are in the order of `like`. */
static Strided packed_like(void *data, const int64_t *dims, const int64_t *like, int rank)
{
    Strided packed = {.data = data};
    for (int d = 0; d < rank; d++) {
        packed.strides[d] = 1;
        for (int inner = 0; inner < rank; inner++)
            if (like[inner] < like[d] || (like[inner] == like[d] && inner > d))
                packed.strides[d] *= dims[inner];
    }
    return packed;
}

static bool is_transposed(const Recipe *recipe, const int64_t *strides)
{
    for (int d = 0; d < recipe->rank; d++)
        if (recipe->dims[d] > 1 && strides[d] > strides[recipe->outer])
            return true;
    return false;
}

typedef struct {
    const Recipe *recipe;
    const int64_t *strides;
    int64_t rows, row_bytes; /* of a band */
    int count;
} Bands;

static Box band_box(const Bands *bands, int number)
{
    int axis = bands->recipe->outer;
    Box box = recipe_whole(bands->recipe);
    box.start[axis] = number * bands->rows;
    box.count[axis] = MIN(bands->rows, box.count[axis] - box.start[axis]);
    return box;
}

static const Recipe *join_bands(Arena *arena, const Bands *bands, const char *file)
{
    const Recipe *recipe = bands->recipe, **parts = ARENA_NEW(arena, const Recipe *, bands->count);
    for (int b = 0; b < bands->count; b++) {
        Box box = band_box(bands, b);
        char *start = (char *)file + box.start[recipe->outer] * bands->row_bytes;
        Strided from = packed_like(start, box.count, bands->strides, recipe->rank);
        parts[b] =
            recipe_of_memory(arena, recipe->key, 8 * recipe->bytes, box.count, recipe->rank, &from);
    }
    return recipe_concatenate(arena, parts, bands->count, recipe->outer);
}

const Recipe *recipe_staged(Arena *arena, const Recipe *recipe, const int64_t *strides,
                            void *buffer, int64_t buffer_bytes, Sink *sink)
{
    Box all = recipe_whole(recipe);
    int64_t length = recipe->dims[recipe->outer];
    Bands bands = {recipe, strides,
                   .row_bytes = box_elements(&all, recipe->rank) / length * recipe->bytes};
    bands.rows = buffer_bytes / bands.row_bytes;
    /* /tmp may be in memory. */
    const char *chosen = g_getenv("TMPDIR"), *folder = chosen && *chosen ? chosen : "/var/tmp";
    int fd = bands.rows && is_transposed(recipe, strides)
                 ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)
                 : -1;
    if (fd < 0)
        return recipe;
    bands.count = (int)ceil_div(length, bands.rows);
    bool written = true, wanted = true;
    for (int b = 0; written && (wanted = sink_poll(sink)) && b < bands.count; b++) {
        Box box = band_box(&bands, b);
        Strided to = packed_like(buffer, box.count, strides, recipe->rank);
        recipe_read(recipe, &box, &to);
        written =
            file_write_descriptor(fd, buffer, (size_t)(box.count[recipe->outer] * bands.row_bytes));
    }
    GBytes *file = written && wanted ? file_map_descriptor(fd) : NULL;
    close(fd);
    if (!file)
        return wanted ? recipe : NULL;
    arena_own(arena, file, (GDestroyNotify)g_bytes_unref);
    return join_bands(arena, &bands, g_bytes_get_data(file, NULL));
}
