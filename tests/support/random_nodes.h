/* The graph that random_graph.c is building, and the nodes that it can add. */
#ifndef HGC_TESTS_SUPPORT_RANDOM_NODES_H
#define HGC_TESTS_SUPPORT_RANDOM_NODES_H

#include "base/arena.h"
#include "base/dtype.h"

enum { SHAPE_RANK = 5, BATCH = -1 }; /* BATCH stands for the symbolic dimension */

typedef struct {
    int rank;
    int dims[SHAPE_RANK];
} Shape;

typedef struct {
    const char *name; /* in quotes */
    Shape shape;
    DataType type;
    bool is_result, is_read, is_output;
} RandomTensor;

typedef struct {
    Arena *arena;
    GRand *random;
    GPtrArray *tensors;
    GString *nodes;
    int node_count;
    DataType type; /* of most inputs */
    int most_batch, most_elements;
    bool large;
} RandomGraph;

/* From 0 to `count` - 1. */
int draw(RandomGraph *g, int count);
bool one_in(RandomGraph *g, int count);
int draw_size(RandomGraph *g);
/* At the largest batch. */
int64_t shape_elements(const RandomGraph *g, Shape shape);
bool has_inner_symbol(Shape shape);
const char *dims_text(RandomGraph *g, Shape shape);

/* These return the new tensor's name. A result of TYPE_UNSET gets a float type. */
const char *new_input(RandomGraph *g, Shape shape, DataType type);
const char *new_result(RandomGraph *g, Shape shape, DataType type);
/* An earlier result of that shape if there is one, but sometimes a new input. */
const char *some_operand(RandomGraph *g, Shape shape);
/* Returns true. In the text, ' stands for ". */
bool new_node(RandomGraph *g, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Adds nodes that read `x`, or returns false if its shape does not suit. */
typedef bool NodeMaker(RandomGraph *g, const RandomTensor *x);
NodeMaker *draw_maker(RandomGraph *g);

#endif
