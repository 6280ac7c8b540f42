/* Attention's inputs that must agree with each other: lengths, ragged offsets and page tables. */
#ifndef HGC_REFERENCE_SEQUENCES_H
#define HGC_REFERENCE_SEQUENCES_H

#include "tensors/host.h"

typedef struct {
    const Graph *graph;
    TensorSet *set;
    uint64_t seed;
    bool full; /* every sequence is as long as it can be */
    Diag *diag;
} Sequences;

/* Fills those that have no data, to suit those that have. */
bool sequences_generate(const Sequences *sequences);

/* Puts NaN in the rows past each length, of inputs that only attention reads. Only tensors whose
 * number is true in `replaceable` change. */
void sequences_poison_padding(const Sequences *sequences, const bool *replaceable);

#endif
