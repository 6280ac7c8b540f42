/* Integer expressions that say which element is meant.
 *
 * An index is a sum of atoms, each times an extent. Every operation simplifies its result, using
 * the variables' ranges, and equal indices are the same pointer. That one mechanism folds views
 * into addresses, merges dimensions, and proves accesses contiguous and aligned. */
#ifndef HGC_IR_INDEX_H
#define HGC_IR_INDEX_H

#include "base/arena.h"
#include "base/extent.h"

typedef struct Index Index;
typedef struct IndexPool IndexPool;
typedef struct Buffer Buffer;
typedef struct IndexCheck IndexCheck; /* ir/lookup.h */

typedef enum {
    ATOM_ONE,         /* carries the constant term */
    ATOM_AXIS,        /* a placeholder for coordinate `axis`, below `limit` */
    ATOM_VARIABLE,    /* `name` in generated code, below `limit` */
    ATOM_DIV,         /* inner / limit, rounded down */
    ATOM_MOD,         /* inner % limit, never negative */
    ATOM_CLAMP,       /* the nearest number to `inner` that is below `limit` and not negative */
    ATOM_LOOKUP,      /* the integer at offset `inner` of `buffer`, clamped below `limit` */
    ATOM_OUT_OF_RANGE /* 1 if that integer plus `shift` is negative or not below `limit`, else 0 */
} AtomKind;

typedef struct {
    int id;
    AtomKind kind;
    int axis, shift;
    const char *name;
    const Index *inner;
    Extent limit;
    const Buffer *buffer;
    const IndexCheck *check;
    int64_t low, high; /* inclusive */
} Atom;

typedef struct {
    Extent times;
    const Atom *atom;
} Term;

struct Index {
    IndexPool *pool;
    int id;
    int64_t low, high; /* inclusive */
    int count;
    const Term *terms;
};

/* The coordinates of one element: an index for each dimension. */
typedef const Index *const *Coords;

IndexPool *index_pool_new(Arena *arena);
Arena *index_pool_arena(IndexPool *pool);

const Index *index_constant(IndexPool *pool, int64_t value);
/* No variable of `value` may be negative at a launch. */
const Index *index_extent(IndexPool *pool, Extent value);
/* For a value that may have either sign. */
const Index *index_signed_extent(IndexPool *pool, Extent value);
const Index *index_axis(IndexPool *pool, int axis, Extent limit);
/* `limit` need only be an upper bound. Past it, an index that uses the variable means nothing. With
 * a limit of 1, this and index_axis give the constant 0. */
const Index *index_variable(IndexPool *pool, const char *name, Extent limit);
/* Both are safe at any `offset`. A lookup alone would give another row for an index out of range,
 * so it needs a guard on index_out_of_range: see ir/lookup.h. `check` may be NULL. */
const Index *index_lookup(const Buffer *buffer, const Index *offset, Extent limit);
const Index *index_out_of_range(const Buffer *buffer, const Index *offset, int shift, Extent limit,
                                const IndexCheck *check);

const Index *index_add(const Index *a, const Index *b);
const Index *index_sub(const Index *a, const Index *b);
const Index *index_plus(const Index *a, int64_t b);
const Index *index_mul(const Index *a, Extent b);
const Index *index_times(const Index *a, int64_t b);
const Index *index_div(const Index *a, Extent divisor);
const Index *index_mod(const Index *a, Extent divisor);
const Index *index_clamp(const Index *a, Extent limit);

/* Puts `coords[i]` in place of axis i. */
const Index *index_at(const Index *index, Coords coords);
/* Puts `with` in place of `variable`, which is a variable or an axis. */
const Index *index_replace(const Index *index, const Index *variable, const Index *with);

/* With axis i at at[i], and the symbols at their typical values. What is read from memory counts as
 * 0. */
int64_t index_value(const Index *index, const int64_t *at);
/* Whether it depends on neither symbols nor memory. */
bool index_is_static(const Index *index);
bool index_is_constant(const Index *index, int64_t *value);
bool index_uses(const Index *index, const Index *variable);
bool index_reads_memory(const Index *index);
/* Whether it is a constant once `variable` is. */
bool index_only_uses(const Index *index, const Index *variable);
/* The sum of the terms that use `variable`, and the sum of the others. */
const Index *index_part(const Index *index, const Index *variable);
const Index *index_rest(const Index *index, const Index *variable);
/* Whether `index` is `*stride` times `variable`, plus terms that do not use it. */
bool index_stride(const Index *index, const Index *variable, Extent *stride);
/* The largest number known to divide it; 0 for the constant 0. */
int64_t index_multiple(const Index *index);
/* Whether 0 <= index < limit is certain. */
bool index_within(const Index *index, Extent limit);

/* Axis placeholders for a whole shape. */
const Index **coords_axes(IndexPool *pool, int rank, const Extent *dims);
/* index_at on each of `rank` indices. */
const Index **coords_at(Coords map, int rank, Coords coords);
/* The row-major position of `coords` in `dims`. */
const Index *coords_flatten(IndexPool *pool, Coords coords, int rank, const Extent *dims);
/* Sets out[axes[i]] for i below `count`, so that `flat` counts through those axes of `dims` with
 * the last one fastest. NULL for `axes` stands for 0, 1, 2 and so on. */
void coords_unflatten(const Index *flat, const int *axes, int count, const Extent *dims,
                      const Index **out);

#endif
