/* A size that the loader works out at launch: an expression over the symbolic dimensions. With no
 * symbols it always folds to one constant. Sizes share operands, so they form a DAG. */
#ifndef HGC_IR_SIZE_H
#define HGC_IR_SIZE_H

#include "base/arena.h"
#include "base/extent.h"

/* These numbers are stored in .hgc files: only append. */
typedef enum {
    SIZE_CONSTANT,
    SIZE_SYMBOL,
    SIZE_ADD,
    SIZE_MUL,
    SIZE_CEIL_DIV,
    SIZE_LEAST,
    SIZE_GREATEST
} SizeKind;

typedef struct Size {
    SizeKind kind;
    int64_t value; /* the constant, or the symbol's number */
    const struct Size *a, *b;
    int64_t typical;  /* what it comes to at the symbols' typical values */
    int64_t min, max; /* it stays within these */
} Size;

const Size *size_constant(Arena *arena, int64_t value);
const Size *size_of(Arena *arena, Extent extent);
const Size *size_apply(Arena *arena, SizeKind kind, const Size *a, const Size *b);
/* What it comes to with symbol s set to values[s]. */
int64_t size_value(const Size *size, const int64_t *values);
/* A number that it stays within while symbol s is within ranges[s]. */
int64_t size_bound(const Size *size, const Bounds *ranges);
/* size_apply with a constant for `b`. */
const Size *size_with(Arena *arena, SizeKind kind, const Size *a, int64_t b);

/* In a pool, equal expressions are one pointer. The arena that interns them must outlive it. */
GHashTable *size_pool_new(Arena *arena);
const Size *size_intern(Arena *arena, GHashTable *pool, const Size *size);
/* The largest of sizes from the pool, or 0. Their order and repeats make no difference to the
 * expression, so that like layers and like targets share it in a file. It sorts the list. */
const Size *size_greatest(Arena *arena, GHashTable *pool, GPtrArray *sizes);

#endif
