/* The inside of an extent, for the extent*.c files and for whatever translates one.
 *
 * Variables and their products are interned for the life of the process, as GLib's quarks are.
 * Threads may share them. */
#ifndef HGC_BASE_VARIABLE_H
#define HGC_BASE_VARIABLE_H

#include "base/extent.h"

typedef enum {
    VARIABLE_SYMBOL,
    VARIABLE_EMPTY,
    VARIABLE_QUOTIENT, /* operands[0] / operands[1], rounded down */
    VARIABLE_LEAST,
    VARIABLE_GREATEST,
    VARIABLE_SUM /* of terms that have no common factor, in order, with a constant last */
} VariableKind;

/* It lies from `low` to `high` above the sum of each symbol times its slope. That keeps what
 * bounds alone lose: h - 2*(h/2) is 0 or 1. */
typedef struct {
    long double slopes[MAX_SYMBOLS], low, high;
} Linear;

typedef struct {
    VariableKind kind;
    int number; /* of a symbol */
    const char *name;
    int count;
    const Extent *operands;
    Bounds bounds;
    int64_t typical;

    /* These follow from the above. */
    Linear linear;
    Bounds ranges[MAX_SYMBOLS]; /* of the symbols in `symbols` */
    SymbolSet symbols;
    int64_t length;
    bool is_increasing;
} Variable;

typedef struct Monomial {
    int count;
    const Variable **variables; /* in order, with repeats */
    Bounds bounds;
    int64_t typical;
} Monomial;

/* Interns a variable that is filled in. It copies the operands. */
Extent extent_of_variable(const Variable *variable);
/* A variable of exactly those operands, with its bounds worked out. */
Extent extent_derive(VariableKind kind, const Extent *operands, int count);
/* What that kind makes of the operands at these values of the symbols. */
int64_t variable_value(const Variable *variable, const int64_t *values);

static inline const Variable *variable_at(Extent e, int i)
{
    return e.variables->variables[i];
}

/* The variable, if `e` is a multiple of just one, of that kind; else NULL. */
static inline const Variable *lone_variable(Extent e, VariableKind kind)
{
    return extent_variable_count(e) == 1 && variable_at(e, 0)->kind == kind ? variable_at(e, 0)
                                                                            : NULL;
}

#endif
