/* Makes checked nodes from code, for readers and passes that rewrite one node as several. */
#ifndef HGC_GRAPH_CHECK_COMPOSE_H
#define HGC_GRAPH_CHECK_COMPOSE_H

#include "graph/check/check.h"
#include "graph/node_table.h"

/* What the new nodes share. After a fault, results are FAULTY and may have no dims. */
typedef struct {
    Check *check;
    const char *name;
    const Place *place;
    DataType compute;
} Composer;

/* A virtual tensor that awaits its node. New tensors have no uid yet. */
Tensor *compose_virtual(const Composer *composer, DataType type);
/* Of TYPE_UNSET, it takes the compute type of the first node that reads it. */
Tensor *graph_add_constant(Graph *graph, Number value, const Place *place);
Tensor *compose_constant(const Composer *composer, double value);

/* An unchecked node, and the means to fill it in. */
Node *compose_node(const Composer *composer, NodeKind kind);
void compose_port(const Composer *composer, Node *node, Role role, Tensor *tensor);
void compose_integer(const Composer *composer, Node *node, OptionKey key, int64_t value);
void compose_integers(const Composer *composer, Node *node, OptionKey key, const int64_t *values,
                      int count);
void compose_extents(const Composer *composer, Node *node, OptionKey key, const Extent *values,
                     int count);
void compose_axes(const Composer *composer, Node *node, Axes axes);

/* Each of these returns `into`, or if that is NULL a new virtual tensor: of the compute type after
 * arithmetic, and of the input's type after a view. Absent operands are NULL. */
Tensor *compose_pointwise(const Composer *composer, PointwiseMode mode, Tensor *a, Tensor *b,
                          Tensor *into);
Tensor *compose_select(const Composer *composer, Tensor *condition, Tensor *a, Tensor *b,
                       Tensor *into);
/* Each element's index along `axis`. `into` must be given, with its dims. */
Tensor *compose_index(const Composer *composer, int axis, Tensor *into);
/* One int64 that holds the size. */
Tensor *compose_size(const Composer *composer, Extent size);
Tensor *compose_reduction(const Composer *composer, ReductionMode mode, Tensor *in, Axes axes,
                          Tensor *into);
Tensor *compose_matmul(const Composer *composer, Tensor *a, Tensor *b, Tensor *into);
Tensor *compose_reshape(const Composer *composer, Tensor *x, const Extent *dims, int rank,
                        Tensor *into);
Tensor *compose_transpose(const Composer *composer, Tensor *x, const int *permutation, int rank,
                          Tensor *into);
/* `ranges` has a start and an end for each dim; an end of -1 is the dim's own. */
Tensor *compose_slice(const Composer *composer, Tensor *x, const Extent *ranges, Tensor *into);
/* Elements `start` to `end` of the last dim. */
Tensor *compose_columns(const Composer *composer, Tensor *x, int64_t start, int64_t end,
                        Tensor *into);
Tensor *compose_concatenate(const Composer *composer, Tensor *const *parts, int count, int axis,
                            Tensor *into);

#endif
