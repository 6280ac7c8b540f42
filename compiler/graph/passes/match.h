/* For the passes that find one node spelt out as several. */
#ifndef HGC_GRAPH_PASSES_MATCH_H
#define HGC_GRAPH_PASSES_MATCH_H

#include "graph/passes/passes.h"

typedef struct {
    const Optimizer *optimizer;
    DataType type; /* of every value on the way */
} Matcher;

/* For a pattern that ends in `node`. In a 16-bit type each step is rounded and may overflow, which
 * within one node it would not, so that matches only if the optimizer is loose. */
static inline bool matcher_for(const Optimizer *optimizer, const Node *node, Matcher *m)
{
    const Tensor *result = node->kind == NODE_POINTWISE ? node_tensor(node, ROLE_OUT_0) : NULL;
    *m = (Matcher){optimizer, result ? result->type : TYPE_UNSET};
    return result && result->producer == node && !type_must_round(m->type) &&
           (optimizer->loose || type_info[m->type].bits >= 32);
}

static inline Tensor *operand(const Node *node, int number)
{
    return node_tensor(node, (Role)(ROLE_IN_0 + number));
}

static inline bool is_pointwise(const Matcher *m, const Node *node, PointwiseMode mode)
{
    return node && node->kind == NODE_POINTWISE && node->pointwise.mode == mode &&
           node->compute == type_arithmetic(m->type) &&
           node_tensor(node, ROLE_OUT_0)->type == m->type;
}

/* The node that makes an intermediate which nothing else needs, or NULL. */
static inline const Node *private_producer(const Matcher *m, const Tensor *tensor)
{
    return only_reader(m->optimizer, tensor) && tensor->type == m->type ? tensor->producer : NULL;
}

/* The same, if it is a pointwise node of that mode. */
static inline const Node *made_by(const Matcher *m, const Tensor *tensor, PointwiseMode mode)
{
    const Node *node = private_producer(m, tensor);
    return is_pointwise(m, node, mode) ? node : NULL;
}

#endif
