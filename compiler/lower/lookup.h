/* Operands that hold indices. ir/lookup.h says what happens when one is out of range. */
#ifndef HGC_LOWER_LOOKUP_H
#define HGC_LOWER_LOOKUP_H

#include "ir/lookup.h"

/* The current node's operand in `role`, as a value that access_of() describes with no guard. */
Value *lookup_operand(Ir *ir, Role role);

/* Reports an error if the operand in `role` is a constant or weights, and some element lies outside
 * [first, end). */
void lookup_check_known(Ir *ir, Role role, int64_t first, int64_t end);

/* The check that every element of `indices`, the lookup_operand() in `role`, is at least `first`
 * and below `end`. Its one guard says the same of one element, and a kernel that tests that guard
 * makes the check. A constant or weights that would fail it are an error. `first` is 0 or
 * negative. The caller may append guards. */
IndexCheck *lookup_check(Ir *ir, Role role, const Value *indices, int first, Extent end);

#endif
