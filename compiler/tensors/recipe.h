/* A recipe says how to work out a tensor of weights from the user's files. It holds no values, and
 * yields any box of them on demand, so weights of any size pass through in little memory. */
#ifndef HGC_TENSORS_RECIPE_H
#define HGC_TENSORS_RECIPE_H

#include "base/arena.h"
#include "tensors/strided.h"

/* A box is cut up until it needs no more elements than this in memory at once. */
enum { RECIPE_ELEMENTS = 2 << 20 };

typedef struct {
    uint64_t words[2];
} Hash;

typedef struct {
    int64_t start[MAX_RANK], count[MAX_RANK];
} Box;

typedef struct Recipe Recipe;

/* The first member of each kind of recipe. */
struct Recipe {
    int bytes; /* of an element on the host, where one of under 8 bits takes a byte */
    int rank;
    int64_t dims[MAX_RANK];
    /* The names of the inputs and the steps taken, but not their values. Moving axes, or adding
     * some of size 1, leaves it as it is and changes only `axes`: which of the hashed tensor's axes
     * each one is, counting those that are longer than 1, or else -1. */
    Hash key;
    int axes[MAX_RANK];
    uint64_t source; /* tells where the inputs lie; if this is equal too, so are the values */
    int outer;       /* the axis along which its largest input is read from start to end */
    int steps;       /* how many recipes a read goes through, counting repeats */
    /* The elements that reading the box would hold in memory. NULL if it holds none. */
    int64_t (*needs)(const Recipe *recipe, const Box *box);
    void (*read)(const Recipe *recipe, const Box *box, const Strided *to);
};

void recipe_read(const Recipe *recipe, const Box *box, const Strided *to);
/* The same into new memory, for g_free, in row-major order. */
void *recipe_load(const Recipe *recipe, const Box *box);

Box recipe_whole(const Recipe *recipe);
int64_t box_elements(const Box *box, int rank);

Hash hash_of(Hash earlier, const void *data, size_t size);

/* For each kind of recipe: its common part, with a key that starts from `key`. That must cover
 * where the dims of 1 are, if the values depend on it. */
Recipe recipe_start(Hash key, int bytes, const int64_t *dims, int rank);
/* Adds an operand to the key, the source and the steps. */
void recipe_add_operand(Recipe *recipe, const Recipe *operand);

/* Elements of `bits` that lie in memory, packed if those are under 8. The memory outlives the
 * arena, and the strides are not negative. */
Recipe *recipe_of_memory(Arena *arena, Hash key, int bits, const int64_t *dims, int rank,
                         const Strided *from);
/* If the recipe is such memory, of whole bytes, where that lies. Else NULL. */
const Strided *recipe_memory(const Recipe *recipe);
/* Gives `recipe` the key and the source of `like`, which has the same dims and values. */
void recipe_take_identity(Recipe *recipe, const Recipe *like);

/* Views, in recipe_views.c. */

/* Axis i of the result is axis permutation[i] of `x`. */
const Recipe *recipe_transpose(Arena *arena, const Recipe *x, const int *permutation);
const Recipe *recipe_reshape(Arena *arena, const Recipe *x, const int64_t *dims, int rank);
const Recipe *recipe_slice(Arena *arena, const Recipe *x, const int64_t *dims, const int64_t *start,
                           const int64_t *step);
const Recipe *recipe_concatenate(Arena *arena, const Recipe *const *parts, int count, int axis);

#endif
