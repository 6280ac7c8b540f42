#include "tensors/recipe.h"

#include "base/file.h"
#include "tensors/element.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

Hash hash_of(Hash earlier, const void *data, size_t size)
{
    XXH128_hash_t own = XXH3_128bits(data, size);
    uint64_t both[] = {earlier.words[0], earlier.words[1], own.low64, own.high64};
    XXH128_hash_t hash = XXH3_128bits(both, sizeof both);
    return (Hash){{hash.low64, hash.high64}};
}

int64_t box_elements(const Box *box, int rank)
{
    int64_t count = 1;
    for (int d = 0; d < rank; d++)
        count = saturating_mul(count, box->count[d]);
    return count;
}

Box recipe_whole(const Recipe *recipe)
{
    Box box = {0};
    memcpy(box.count, recipe->dims, sizeof box.count);
    return box;
}

Recipe recipe_start(Hash key, int bytes, const int64_t *dims, int rank)
{
    Recipe recipe = {.bytes = bytes, .rank = rank, .key = key, .steps = 1};
    for (int d = 0, long_axes = 0; d < rank; d++) {
        recipe.dims[d] = dims[d];
        recipe.outer = long_axes ? recipe.outer : d;
        recipe.axes[d] = dims[d] == 1 ? -1 : long_axes++;
        if (dims[d] != 1)
            recipe.key = hash_of(recipe.key, &dims[d], sizeof *dims);
    }
    return recipe;
}

void recipe_add_operand(Recipe *recipe, const Recipe *operand)
{
    recipe->key = hash_of(recipe->key, &operand->key, sizeof operand->key);
    recipe->key = hash_of(recipe->key, operand->axes, sizeof(int) * (size_t)operand->rank);
    recipe->source = hash_of((Hash){{recipe->source}}, &operand->source, sizeof(uint64_t)).words[0];
    recipe->steps = (int)MIN((int64_t)recipe->steps + operand->steps, INT_MAX);
}

void recipe_take_identity(Recipe *recipe, const Recipe *like)
{
    recipe->key = like->key;
    recipe->source = like->source;
    memcpy(recipe->axes, like->axes, sizeof recipe->axes);
}

static void halve(const Box *box, int axis, Box halves[2])
{
    halves[0] = halves[1] = *box;
    halves[0].count[axis] /= 2;
    halves[1].start[axis] += halves[0].count[axis];
    halves[1].count[axis] -= halves[0].count[axis];
}

/* The axis whose halves need least, or -1 if the box is one element. Of axes that do about as well
 * it takes the longest: a square box is cheap to read whichever way its source is laid out. */
static int axis_to_cut(const Recipe *recipe, const Box *box)
{
    const double about = 1.125;
    double needs[MAX_RANK], least = G_MAXDOUBLE;
    for (int d = 0; d < recipe->rank; d++) {
        if (box->count[d] < 2)
            continue;
        Box halves[2];
        halve(box, d, halves);
        needs[d] = (double)MAX(recipe->needs(recipe, halves), recipe->needs(recipe, halves + 1));
        least = MIN(least, needs[d]);
    }
    int best = -1;
    for (int d = 0; d < recipe->rank; d++)
        if (box->count[d] > 1 && needs[d] <= least * about &&
            (best < 0 || box->count[d] > box->count[best]))
            best = d;
    return best;
}

void recipe_read(const Recipe *recipe, const Box *box, const Strided *to)
{
    if (!box_elements(box, recipe->rank))
        return;
    bool fits = !recipe->needs || recipe->needs(recipe, box) <= RECIPE_ELEMENTS;
    int axis = fits ? -1 : axis_to_cut(recipe, box);
    if (axis < 0) {
        recipe->read(recipe, box, to);
        return;
    }
    Box halves[2];
    halve(box, axis, halves);
    Strided second = *to;
    second.data += halves[0].count[axis] * to->strides[axis] * recipe->bytes;
    recipe_read(recipe, &halves[0], to);
    recipe_read(recipe, &halves[1], &second);
}

void *recipe_load(const Recipe *recipe, const Box *box)
{
    void *values = g_malloc_n((size_t)box_elements(box, recipe->rank) + 1, (size_t)recipe->bytes);
    Strided to = strided_row_major(values, box->count, recipe->rank);
    recipe_read(recipe, box, &to);
    return values;
}

typedef struct {
    Recipe recipe;
    int bits;
    Strided from;
} InMemory;

static int64_t span_bytes(const InMemory *own, const Box *box)
{
    int64_t elements = 1;
    for (int d = 0; d < own->recipe.rank; d++)
        elements += (box->count[d] - 1) * own->from.strides[d];
    return element_bytes((Element){.bits = own->bits}, elements);
}

/* What it holds are the pages of a mapped file, which are released after each box. */
static int64_t memory_needs(const Recipe *recipe, const Box *box)
{
    enum { BYTES_PER_ELEMENT = 16 };
    return span_bytes((const InMemory *)recipe, box) / BYTES_PER_ELEMENT;
}

static void unpack(const InMemory *own, const Box *box, int axis, int64_t offset, char *data,
                   const Strided *to)
{
    for (int64_t i = 0; i < box->count[axis]; i++) {
        int64_t at = offset + i * own->from.strides[axis];
        char *place = data + i * to->strides[axis];
        if (axis + 1 < own->recipe.rank)
            unpack(own, box, axis + 1, at, place, to);
        else
            *place = (char)element_code((Element){.bits = own->bits}, own->from.data, at);
    }
}

static void read_memory(const Recipe *recipe, const Box *box, const Strided *to)
{
    const InMemory *own = (const InMemory *)recipe;
    int64_t offset = 0;
    for (int d = 0; d < recipe->rank; d++)
        offset += box->start[d] * own->from.strides[d];
    Strided from = own->from;
    from.data += offset * own->bits / 8;
    if (own->bits < 8)
        unpack(own, box, 0, offset, to->data, to);
    else
        strided_copy(to, &from, box->count, recipe->rank, recipe->bytes);
    file_release_pages(from.data, (size_t)span_bytes(own, box));
}

Recipe *recipe_of_memory(Arena *arena, Hash key, int bits, const int64_t *dims, int rank,
                         const Strided *from)
{
    InMemory own = {recipe_start(key, (bits + 7) / 8, dims, rank), bits, *from};
    own.recipe.source = (uintptr_t)from->data;
    for (int d = 0; d < rank; d++)
        if (dims[d] > 1 && from->strides[d] > from->strides[own.recipe.outer])
            own.recipe.outer = d;
    own.recipe.needs = memory_needs;
    own.recipe.read = read_memory;
    return &ARENA_COPY(arena, InMemory, &own, 1)->recipe;
}

const Strided *recipe_memory(const Recipe *recipe)
{
    const InMemory *own = (const InMemory *)recipe;
    return recipe->read == read_memory && own->bits >= 8 ? &own->from : NULL;
}
