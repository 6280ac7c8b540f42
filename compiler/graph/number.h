/* Constants, as each element type holds them. */
#ifndef HGC_GRAPH_NUMBER_H
#define HGC_GRAPH_NUMBER_H

#include "graph/graph.h"

/* `integer` is the nearest one, saturated. */
Number number_of(double real);

/* Whether `integer` is the number itself. */
bool number_is_integer(Number number);

/* Whether `type` holds it, but for the rounding of a float's last digit. */
bool number_fits(Number number, DataType type);

/* The nearest value of `type`, by the rules for a node's result. */
Number number_rounded(Number number, DataType type);

/* The value whose encoding is `code`, for a type of at most 8 bits. */
Number number_decoded(unsigned code, DataType type);

/* The fraction with the least denominator that rounds to `real`, and so is what a person meant by
 * it. False if that needs a term of 2^31 or more. */
bool fraction_near(float real, Fraction *fraction);

#endif
