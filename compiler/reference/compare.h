/* Judging a run's outputs. docs/verification.md gives the rules. */
#ifndef HGC_REFERENCE_COMPARE_H
#define HGC_REFERENCE_COMPARE_H

#include "tensors/host.h"

typedef struct {
    double normwise, element; /* both 0 for a type that must match exactly */
} Tolerance;

Tolerance tolerance_of(DataType type);

typedef struct {
    const HostTensor *tensor;
    DataType judged_as;
    bool passed;
    Tolerance error;
    int64_t unequal;      /* misplaced NaNs and infinities, or differing elements of exact types */
    int64_t excused;      /* elements that rounding alone can move to where they are */
    int64_t worst;        /* an element, in row-major order */
    double got, expected; /* there */
} Verdict;

/* `expected` has as many elements as `got`, of any type. */
Verdict compare_tensors(const HostTensor *got, const HostTensor *expected, DataType judged_as);

/* Evaluates the graph in float64 on the set's inputs and judges each of its outputs. `narrowing`
 * says that it was compiled with --allow-narrowing. Returns an array of Verdict for the caller to
 * free, or NULL after reporting why the graph has no reference result. */
GArray *compare_with_reference(const Graph *graph, const TensorSet *set, bool narrowing,
                               Diag *diag);

/* Appends one line. */
void verdict_print(GString *out, const Verdict *verdict);

#endif
