/* With symbolic dimensions, no one schedule suits every size. The range of the symbols' product is
 * cut into bands, the graph is planned for each, and the loader runs the band that applies. */
#ifndef HGC_SCHEDULE_VARIANTS_H
#define HGC_SCHEDULE_VARIANTS_H

#include "plan/plan.h"

enum { MOST_VARIANTS = 6 };

typedef struct {
    const Graph *graph; /* with the band's own typical and largest values */
    Condition when;     /* its value is NULL if there is only one variant */
} Variant;

/* Returns how many there are, largest sizes first. Each also serves the bands below its own. */
int variants_of(Arena *arena, const Graph *graph, Variant *variants);

/* A number that `size`, which grows with each symbol, stays within over the variant's band. */
int64_t variant_bound(const Variant *variant, const Size *size);

#endif
