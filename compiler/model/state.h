/* The state tensors of a model. Its entries share those that have the same name. */
#ifndef HGC_MODEL_STATE_H
#define HGC_MODEL_STATE_H

#include "tensors/weights.h"

typedef struct {
    const Tensor *tensor; /* in some entry: one with an initial value, if any has one */
    const Graph *graph;   /* the last entry that has it */
    int number;           /* in order of first appearance */
    int alignment;        /* the most that any entry declares */
    uint64_t initial;     /* for the writer: its value's place in the weights, or UINT64_MAX */
} SharedState;

typedef struct {
    GPtrArray *list;       /* of SharedState */
    GHashTable *by_tensor; /* any entry's Tensor -> its SharedState */
} States;

/* `graphs` has the Graph of each entry. NULL after reporting how they disagree. */
States *states_gather(Arena *arena, const GPtrArray *graphs, Diag *diag);

bool state_starts_as_zeros(const SharedState *state);
/* What stands for that in the weights. */
BuiltInValue state_zeros(const SharedState *state);

#endif
