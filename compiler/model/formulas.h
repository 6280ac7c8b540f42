/* The formulas of a .hgc file, read back as sizes and as extents. */
#ifndef HGC_MODEL_FORMULAS_H
#define HGC_MODEL_FORMULAS_H

#include "format.h"
#include "ir/size.h"

typedef struct Formulas Formulas;

/* `symbols` are the file's. NULL if a formula is malformed. */
Formulas *formulas_read(Arena *arena, const ModelFile *file, const Symbol *symbols);

/* These need file_has_size(). */
const Size *formulas_size(const Formulas *formulas, SizeRef ref);
/* False if no extent that a graph may have is like it. */
bool formulas_extent(Formulas *formulas, SizeRef ref, Extent *extent);

#endif
