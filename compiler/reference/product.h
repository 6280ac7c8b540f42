/* Sums of products. Matmul, contraction and the convolutions differ only in where their operands
 * are. */
#ifndef HGC_REFERENCE_PRODUCT_H
#define HGC_REFERENCE_PRODUCT_H

#include "reference/step.h"

/* c[m][n] += a[m][k] * b[k][n], all packed. */
void dense_multiply(double *c, const double *a, const double *b, int64_t m, int64_t n, int64_t k);

/* Sets places[i] to where row `row` of an operand has its term `first + i`, or to -1 for padding.
 */
typedef void Locate(const void *context, int64_t batch, int64_t row, int64_t first, int64_t count,
                    int64_t *places);

/* c(batch, i, j) is the sum over l of a(batch, i, l) * b(batch, j, l). The "terms" of a row of c
 * are its columns. */
typedef struct {
    int64_t batches, m, n, k;
    const Array *array[3]; /* a, b and c, whose values change */
    Locate *locate[3];
    const void *context[3];
} Product;

void product_evaluate(Step *step, const Product *product);

/* An operand whose place is the sum of three offsets. */
typedef struct {
    int64_t *batches, *rows, *terms;
} Tables;

Locate locate_in_tables;
/* The offset at each of the cursor's places. */
int64_t *table_of(Arena *arena, Cursor cursor);

#endif
