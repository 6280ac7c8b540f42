/* The passes, and what they share. A pass replaces a node by giving its result another producer;
 * sweep() then drops what no output needs, and puts the rest in order. */
#ifndef HGC_GRAPH_PASSES_PASSES_H
#define HGC_GRAPH_PASSES_PASSES_H

#include "graph/check/compose.h"
#include "graph/layout.h"
#include "tensors/weights.h"

/* Who reads a tensor, as of the last sweep. */
typedef struct {
    int count;
    const Node *last;
    Role role;      /* in `last` */
    bool pointwise; /* some reader is */
    bool custom;    /* some reader is, and so relies on the strides */
} Readers;

typedef struct {
    Graph *graph;
    Check check;
    Readers *readers;   /* by tensor number */
    int64_t held_bytes; /* of the weights that the passes have put in memory */
    bool loose;         /* a pattern need not round the values between its nodes */
} Optimizer;

void sweep(Optimizer *optimizer);

void merge_repeated_nodes(Optimizer *optimizer);
void recognise_norms(Optimizer *optimizer);
void recognise_gelus(Optimizer *optimizer);
void move_transposes(Optimizer *optimizer);
/* Only for a loose Optimizer. */
void widen_attention(Optimizer *optimizer);
void drop_repeated_heads(Optimizer *optimizer);
void fold_constant_nodes(Optimizer *optimizer);
void fold_batch_norms(Optimizer *optimizer);
void narrow_to_slices(Optimizer *optimizer);
void merge_products(Optimizer *optimizer);
void lay_out_weights(Optimizer *optimizer);

/* Appends what the node does, apart from its tensors. */
void append_operation(GByteArray *key, const Node *node);

/* Turns a virtual tensor into weights that its producer works out, whose inputs must be known.
 * Returns it. The tensor stays as it was if that would take too much memory, or if it fails, and
 * then `check.diag` says why. */
Tensor *fold(Optimizer *optimizer, Tensor *tensor);

/* A recipe for the node's one result, box by box. NULL if the node cannot be cut into boxes. */
const Recipe *node_recipe(Arena *arena, const Node *node);
/* Evaluates the node now, and gives each of its results a recipe, by port. False after reporting
 * why it cannot. */
bool node_evaluate(Arena *arena, const Node *node, const Recipe **results, Diag *diag);

/* Small weights are kept in memory, where later stages can look at them, up to this much in all. */
enum { SMALL_BYTES = 1 << 16, MOST_HELD_BYTES = 128 << 20 };

/* Makes `tensor` weights with the recipe's values, in the layout that it has. What that puts in
 * memory is added to `*held_bytes`. */
void weights_adopt(Graph *graph, Tensor *tensor, const Recipe *recipe, int64_t *held_bytes);

static inline bool is_known(const Tensor *tensor)
{
    return tensor->kind == TENSOR_WEIGHTS || tensor->kind == TENSOR_CONSTANT;
}

static inline Composer composer_for(Optimizer *optimizer, const Node *node)
{
    return (Composer){&optimizer->check, node->name, node->place, node->compute};
}

/* The one node that reads a virtual tensor, or NULL. */
const Node *only_reader(const Optimizer *optimizer, const Tensor *tensor);
/* If `node` adds weights that vary only along `axis` to `tensor`, those weights; else NULL. */
Tensor *bias_added(const Node *node, const Tensor *tensor, int axis);

#endif
