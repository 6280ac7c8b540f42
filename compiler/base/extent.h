/* An extent is a size or a stride: a constant times a product of variables.
 *
 * A variable is a symbolic dimension, or a sum, a quotient, the least or the greatest of other
 * extents. Those are kept in a canonical form, and the loader computes them, so to the index
 * algebra they are symbols like any other. An extent is a plain value that needs no context. */
#ifndef HGC_BASE_EXTENT_H
#define HGC_BASE_EXTENT_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANK = 16, MAX_SYMBOLS = 8 };

/* A dimension that the caller chooses at launch. `min` may be 0, and `typical` is at least 1. */
typedef struct {
    const char *name;
    int64_t min, max, typical;
} Symbol;

/* Bit s stands for symbol s. */
typedef unsigned SymbolSet;

/* `min`, `typical` and `max` are `factor` times those of the variables' product, and saturate. */
typedef struct {
    int64_t factor;
    int64_t min;     /* for proofs; it takes the product to be a size, and so not negative */
    int64_t typical; /* for choosing tiles, so the product counts as at least 1 */
    int64_t max;     /* for index widths and limits; likewise */
    const struct Monomial *variables; /* NULL if it is fixed; equal products are one pointer */
} Extent;

/* Inclusive. */
typedef struct {
    int64_t low, high;
} Bounds;

static inline Extent extent_of(int64_t value)
{
    return (Extent){value, value, value, value, NULL};
}

static inline bool extent_is_fixed(Extent e)
{
    return !e.variables;
}

static inline bool extent_is(Extent e, int64_t value)
{
    return !e.variables && e.factor == value;
}

static inline bool extent_equal(Extent a, Extent b)
{
    return a.factor == b.factor && a.variables == b.variables;
}

static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b > 0);
}

static inline int64_t floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t round_up(int64_t a, int64_t multiple)
{
    return ceil_div(a, multiple) * multiple;
}

static inline bool is_power_of_two(int64_t a)
{
    return a > 0 && !(a & (a - 1));
}

/* Products and sums that stop at the ends of int64_t. */
int64_t saturating_mul(int64_t a, int64_t b);
int64_t saturating_add(int64_t a, int64_t b);
int64_t gcd(int64_t a, int64_t b);
Bounds bounds_mul(Bounds a, Bounds b);

/* Products. */

Extent extent_symbol(int number, const Symbol *symbol);
/* The size of an axis with no elements. It is a variable that is always 0, so that a tensor which
 * is always empty is compiled as one that may be. */
Extent extent_empty(void);
bool extent_is_empty(Extent e);
/* For a tensor's dim: the number 0 becomes extent_empty(). */
static inline Extent extent_as_dim(Extent e)
{
    return extent_is(e, 0) ? extent_empty() : e;
}

Extent extent_mul(Extent a, Extent b);
Extent extent_scale(Extent a, int64_t by);
Extent extent_product(const Extent *dims, int rank);
bool extents_equal(const Extent *a, const Extent *b, int count);

/* Whether `e` is a multiple of `divisor` by its form alone. */
bool extent_divides(Extent divisor, Extent e);
/* Needs extent_divides(divisor, e). */
Extent extent_div(Extent e, Extent divisor);
/* The largest extent that divides both. */
Extent extent_gcd(Extent a, Extent b);

/* The factors of its product, with repeats. */
int extent_variable_count(Extent e);
Extent extent_variable(Extent e, int i);
/* The number of the symbol that `e` is a multiple of, if it has no other variable; else -1. */
int extent_only_symbol(Extent e);
SymbolSet extent_symbols(Extent e);
/* An order of the products that depends on nothing but their form. It ignores `factor`. */
int extent_compare_variables(Extent a, Extent b);
/* The operators and operands that it takes to write. Readers refuse more than MAX_EXTENT_LENGTH,
 * which bounds every walk over one. */
enum { MAX_EXTENT_LENGTH = 2000 };
int64_t extent_length(Extent e);

/* The value with symbol s set to values[s]. */
int64_t extent_value(Extent e, const int64_t *values);

/* Other arithmetic. A result may be negative. A divisor is at least 1. */

Extent extent_add(Extent a, Extent b);
Extent extent_sub(Extent a, Extent b);
Extent extent_plus(Extent a, int64_t b);
Extent extent_floor_div(Extent a, Extent divisor);
Extent extent_ceil_div(Extent a, Extent divisor);
Extent extent_mod(Extent a, Extent divisor);
Extent extent_least(Extent a, Extent b);
Extent extent_greatest(Extent a, Extent b);
/* The same size wherever that is not 0, with 1 for each variable that is. */
Extent extent_never_zero(Extent e);

/* Bounds. */

/* Unlike `min` and `max`, these hold for what may be negative. */
Bounds extent_bounds(Extent e);
/* Whether a <= b at every value of the symbols, as far as can be told. */
bool extent_at_most(Extent a, Extent b);
/* Whether it never shrinks as a symbol grows, as far as can be told. */
bool extent_is_increasing(Extent e);
/* The same expression, over symbols with other ranges. */
Extent extent_over(Extent e, const Symbol *symbols);
/* A number that a size stays within while symbol s is at most largest[s], and the product of the
 * symbols in `counted`, each taken as at least 1, is at most `volume`. */
int64_t extent_largest(Extent e, const int64_t *largest, SymbolSet counted, int64_t volume);

/* Appends text that a graph's JSON would take, such as "768*batch" or "(height + 1)/2". */
void extent_print(GString *out, Extent e);

#endif
