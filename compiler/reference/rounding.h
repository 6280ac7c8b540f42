/* The rounding that a correct implementation may do. Variant 0 of an evaluation does only what the
 * format demands. Each other variant is one more result that rounding alone could give. */
#ifndef HGC_REFERENCE_ROUNDING_H
#define HGC_REFERENCE_ROUNDING_H

#include "reference/step.h"

/* The coarsest float type that the node may use on the way to this output. */
DataType working_type(const Node *node, Role output);

/* A value as the node's arithmetic might give it, before it takes its tensor's type. */
double round_in_node(const Step *step, double value);

/* Gives a node's result its tensor's type. */
void round_result(const Step *step, const Port *port, Array *result);

#endif
