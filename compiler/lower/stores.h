/* What the lowering of indexed stores and of state share. */
#ifndef HGC_LOWER_STORES_H
#define HGC_LOWER_STORES_H

#include "lower/lower.h"

typedef struct Stores {
    const UpdateOrder *order;
    /* By Tensor.number: the state that it is a version of, if only indexed stores and reshapes
     * lead from that state through it to the state's update. */
    const Tensor **version_of;
    Value **latest;      /* by a state's number: the last value in its buffer so far */
    GPtrArray *scatters; /* Scatter: those into state that are late */
    GPtrArray *updates;  /* Tensor: the other updates that are late */
    GPtrArray **indexed; /* by Tensor.number: the nodes that store through it */
    GHashTable *targets; /* what scatter.c has made of each tensor of indices */
} Stores;

/* One indexed store. With a mode other than replace, `updates` are already combined with one
 * another. Their axes are those of `shape`, with all the indices along one. */
typedef struct {
    const Node *node;
    Value *updates;
    const Tensor *shape;
    View view; /* to coordinates in `shape`; no two elements that pass its guards have the same */
    int lookup_count;
    Value *lookups[2];
} Scatter;

/* In state.c. */
Stores *stores_new(Ir *ir, const UpdateOrder *order);
/* Has `value`, which stands for `tensor`, become the next value of the state that it updates. */
void state_update(Ir *ir, const Tensor *tensor, Value *value);
/* Makes the store in the state's own buffer and returns its result, or returns NULL if the result
 * needs a buffer of its own. */
Value *state_scatter(Ir *ir, const Scatter *scatter);
/* Appends the stores that are late. */
void state_finish(Ir *ir);

/* In scatter.c. It starts on the indices of the nodes that store through `tensor`, as soon as that
 * is defined: a store can join a kernel only if they are ready before it runs. */
void scatter_prepare(Ir *ir, const Tensor *tensor);
/* What the buffer of `base` holds after the store. That has the elements of scatter->shape, in
 * row-major order if its own shape is another. */
Value *scatter_into(Ir *ir, const Scatter *scatter, Value *base, bool late);

#endif
