/* A graph's symbolic dimensions while it is being read, in any format: their ranges, from the file
 * and from --dim, and the sizes that are written with them. What returns false has reported why. */
#ifndef HGC_IMPORT_SYMBOLS_H
#define HGC_IMPORT_SYMBOLS_H

#include "graph/graph.h"

typedef struct SymbolTable SymbolTable;

/* The graph's arena owns it. */
SymbolTable *symbols_new(Graph *graph, Diag *diag);

/* Whether it is up to 63 letters, digits and _, with no digit first. */
bool symbol_name_is_valid(const char *name);
/* Gives a range from the file. With NULL, that was faulty, and its uses fail in silence. */
void symbols_declare(SymbolTable *table, const char *name, const Symbol *range);
/* Applies ReadOptions.dims, after the file's own ranges. */
bool symbols_override(SymbolTable *table, const char *const *dims);
bool symbols_has_range(const SymbolTable *table, const char *name);

/* The symbol as a size. The graph's symbols are numbered in the order of their first use. */
bool symbols_use(SymbolTable *table, const Place *place, const char *name, Extent *size);
bool symbols_is_used(const SymbolTable *table, const char *name);
/* Refuses a --dim that names no symbolic dimension, or with `used`, flags those that name one. */
void symbols_check_overrides(const SymbolTable *table, bool *used);

/* Reads a size such as "4*batch" or "(height + 1)/2". It may be negative. */
bool symbols_parse(SymbolTable *table, const Place *place, const char *text, Extent *size);
/* Reads a comparison such as "past + length <= 4096", and adds it to the graph's requirements. */
bool symbols_require(SymbolTable *table, const Place *place, const char *text);
/* Once the graph is checked: lowers typical values that break a requirement. */
bool symbols_settle_typical(SymbolTable *table);

#endif
