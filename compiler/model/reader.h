/* Reading one entry of a .hgc file. The loader has checked what a launch needs; the records that
 * only tools read are checked here. A bad reference sets `malformed` and yields a harmless value,
 * so the code needs no early returns. */
#ifndef HGC_MODEL_READER_H
#define HGC_MODEL_READER_H

#include "model/formulas.h"
#include "model/model.h"

typedef struct {
    Arena *arena;
    ModelFile file;
    const char *weights_name;
    GBytes *bytes;
    Graph *graph;
    Formulas *formulas;
    const Tensor **updates;
    bool malformed;
} Reader;

/* Returns the condition. */
bool reader_require(Reader *reader, bool condition);
/* The value, which must be below the limit. */
int reader_below(Reader *reader, uint32_t value, int limit);
/* Checks that `range` starts after the table's earlier ranges, and returns its length. Ranges that
 * overlapped would let a small file take quadratic time. */
int reader_claim(Reader *reader, TableId table, Range range, uint32_t *next);

const char *reader_text_or_null(Reader *reader, TextRef ref);
const char *reader_text_at(Reader *reader, TextRef ref);
const char *reader_source_at(Reader *reader, Slice slice);
const Size *reader_size_at(Reader *reader, SizeRef ref);
/* NULL if there is none. */
Tensor *reader_tensor_at(Reader *reader, uint32_t number);
Node *reader_node_at(Reader *reader, uint32_t number);

/* Sets `graph`, `formulas` and `updates`. */
void reader_read_graph(Reader *reader);

#endif
