/* Where a correct implementation may differ from the float64 reference, and by how much. */
#ifndef HGC_REFERENCE_LICENCE_H
#define HGC_REFERENCE_LICENCE_H

#include "graph/graph.h"

/* What a build was allowed beyond the graph's meaning, as bits. */
typedef enum {
    MAY_NARROW = 1,    /* --allow-narrowing */
    MAY_KEEP_WIDE = 2, /* a format 1 model, which need not round half, bfloat16 or float values */
    MAY_USE_TF32 = 4   /* --allow-tf32 */
} Allowance;

/* What one result may be. */
typedef struct {
    /* The coarsest float type that its node may work in; TYPE_UNSET if it has one right answer. */
    DataType working;
    /* The type whose limits it is held to before its last rounding: the coarsest working type since
     * a value was last rounded to a coarser one. TYPE_UNSET if it must be equal. */
    DataType judged_as;
    bool may_stay_wide; /* its readers need not see it rounded to its type */
    bool may_vary;      /* some node that it depends on has more than one right answer */
} Licence;

/* By tensor number; the caller frees it. Unless MAY_KEEP_WIDE is set, an output's readers are taken
 * to be judged on that output as the run gave it. */
Licence *licences_of(const Graph *graph, unsigned allowances);

/* Whether the node has one right answer: it works on integers, moves data, or is one IEEE 754
 * operation. */
bool node_is_exact(const Node *node);

#endif
