/* What symbols.c and size_text.c share. */
#ifndef HGC_IMPORT_SYMBOL_TABLE_H
#define HGC_IMPORT_SYMBOL_TABLE_H

#include "import/symbols.h"

struct SymbolTable {
    Graph *graph;
    Diag *diag;
    GHashTable *declared; /* by name */
    GArray *requirements;
};

#endif
