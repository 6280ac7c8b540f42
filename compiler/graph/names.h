/* How files spell things, and how messages show what a file said. */
#ifndef HGC_GRAPH_NAMES_H
#define HGC_GRAPH_NAMES_H

#include "graph/graph.h"

/* A table of these ends with a NULL name. A value's first name is its usual one. */
typedef struct {
    const char *name;
    int value;
} Name;

extern const Name pointwise_names[], reduction_names[], resample_names[], padding_names[],
    combine_names[], conv_mode_names[], diagonal_names[], reshape_mode_names[], layout_names[],
    type_aliases[], interpolation_names[], coordinates_names[], nearest_names[],
    grid_padding_names[], roi_names[];

extern const char *const role_names[ROLE_COUNT];
extern const int pointwise_operands[PW_COUNT];

const char *name_of(const Name *names, int value);
/* Ignores letter case. NULL if there is none. */
const Name *name_find(const Name *names, const char *text);
/* hipDNN's spellings and `type_aliases`, in any letter case. */
bool type_find(const char *text, DataType *type);

/* Finds, of the names offered, the one with the fewest edits to `text`; or, if none is within a
 * slip of the hand, the one that shares most with it, as "causal_mask" does with "is_causal". */
typedef struct {
    const char *text, *best;
    int distance, rank;
    int reported; /* diagnostics so far: past those that are shown, any name will do */
} Nearest;

void nearest_offer(Nearest *nearest, const char *name);

/* `text` made safe for a terminal: controls are escaped, and a long text is cut. */
const char *text_shown(Arena *arena, const char *text);
/* For messages: the name in quotes, or "uid 7" if it has none. */
const char *tensor_label(Arena *arena, const Tensor *tensor);
/* Such as "[batch, 3, 224, 224]". */
const char *extents_text(const Graph *graph, const Extent *extents, int count);

#endif
