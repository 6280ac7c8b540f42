/* Products with one row: see templates/contract/matvec.hip. */
#ifndef HGC_KERNELS_CONTRACT_MATVEC_MATVEC_H
#define HGC_KERNELS_CONTRACT_MATVEC_MATVEC_H

#include "ir/einsum.h"
#include "kernels/contract/product.h"
#include "kernels/contract/select.h"

/* The terms of a row that one thread can hold, and the runs of a column. */
enum { MOST_HELD_TERMS = 64, MOST_HELD_RUNS = 8 };

/* For Contract.matvec_run, where operand `matrix` has all the columns; 0 if it does not suit. */
int matvec_run(const Draft *draft, const Einsum *sum, int matrix);
/* A copy of `row` whose norm is evaluated by the product; NULL if it has none. */
Value *matvec_inline_reductions(Ir *ir, Value *row, Extent k);

/* A run of a column that is narrow codes times a scale. Those of int4 may have a zero point. */
typedef struct {
    Access codes;
    const Value *scale, *zero; /* `zero` may be NULL */
    Coords at;                 /* of those two */
    int guard_count;           /* where one of these fails, the run is NaN */
    const Guard *guards;
    DataType rounded_to;
} PackedRun;

/* False if the run is not like that. `lane` counts its terms. */
bool packed_run(const Product *product, const Operand *matrix, Coords at, const Index *lane,
                PackedRun *run);

typedef struct {
    const Product *product;
    int terms_per_run, runs, team, teams, held, lines, steps;
    int resident; /* workgroups on a compute unit, if they take several steps; else 0 */
    bool packed;
} MatvecSchedule;

/* The coordinates in `operand` for the variables `batch`, `col` and `run`, and for `lane`. */
Coords matvec_coords(const MatvecSchedule *s, const Operand *operand, const Index *lane);
/* The inlined reductions of the row, in order. */
GPtrArray *matvec_rounds(const Product *product);
void emit_matvec(Emitter *emitter, const void *schedule);

#endif
