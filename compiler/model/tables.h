/* The tables of one entry of a .hgc file while it is being written. */
#ifndef HGC_MODEL_TABLES_H
#define HGC_MODEL_TABLES_H

#include "format.h"
#include "ir/size.h"

typedef struct Tables Tables;

/* `first` is that of the first entry, which holds the blobs of all; or NULL. */
Tables *tables_new(Arena *arena, const Symbol *symbols, Tables *first);

uint32_t tables_count(const Tables *tables, TableId table);
/* Appends a record, which has no padding, and returns its number. */
uint32_t tables_add(Tables *tables, TableId table, const void *record);
void *tables_at(Tables *tables, TableId table, uint32_t number);

/* Adds to a blob table, unless it has those bytes. They are not copied until tables_finish. */
Slice tables_add_blob(Tables *tables, TableId table, const void *data, size_t size);

/* Each string and each size is stored once. NULL gives FORMAT_NONE for text and 0 for a size. */
TextRef tables_text(Tables *tables, const char *text);
SizeRef tables_size(Tables *tables, const Size *size);
/* No value of the symbols makes the size larger than this. */
int64_t tables_bound(const Tables *tables, SizeRef size);

/* Lays out the header, the directory and the tables, and fills in those members of `header` that
 * describe the layout. For the first entry the result is the file up to its `weight_bytes` of
 * weights, with no checksum. */
GBytes *tables_finish(Tables *tables, FileHeader header, uint64_t weight_bytes);

#endif
