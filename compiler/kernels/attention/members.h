/* The members through which attention's templates see the graph: its operands and results. The
 * templates' opening comments say what each means. */
#ifndef HGC_KERNELS_ATTENTION_MEMBERS_H
#define HGC_KERNELS_ATTENTION_MEMBERS_H

#include "codegen/body.h"
#include "kernels/attention/matrix.h"

typedef struct {
    Kernel *kernel;
    const Attention *attention;
} AttentionKernel;

static inline bool attention_needs(AttentionKernel to, AttentionResult result)
{
    const Value *value = to.attention->results[result];
    return value && group_needs(to.kernel->emitter->group, value);
}

/* The templates' names for the matrices, in the namespace `attention`. */
extern const char *const matrix_tags[MATRIX_COUNT];

/* Element (b, h, i, j) of an operand, with j counting runs of `run` columns. */
const char *attention_value(AttentionKernel to, Body *body, const Value *value, int run);
/* The same for a template that goes on to round it to `type`. */
const char *attention_operand(AttentionKernel to, Body *body, const Value *value, int run,
                              DataType type);

/* Each of the rest adds nothing for an operand that is absent or a result that is not needed. */

void attention_emit_element(AttentionKernel to, AttentionOperand matrix, MatrixLayout layout);
/* `padded`, `lengths` and `check_pages`: what is read from memory, checked against its range. */
void attention_emit_bounds(AttentionKernel to);
/* A member such as "sink(Index h, float &out)"; `indices` names its indices, from "bhij". */
void attention_emit_operand(AttentionKernel to, AttentionOperand operand, const char *name,
                            const char *indices);
void attention_emit_philox(AttentionKernel to);
/* Scaling, bias, the block mask and dropout, for `run` keys at a time. */
void attention_emit_scores(AttentionKernel to, int run);

/* `name` writes `run` columns, which it counts in runs, through the result's epilogue. */
void attention_emit_result(AttentionKernel to, AttentionResult result, const char *name, int run);
/* The same for a result with one element for each query. */
void attention_emit_statistic(AttentionKernel to, AttentionResult result, const char *name);
/* `name` writes `run` columns of a split's partial result to `buffer`. */
void attention_emit_partial(AttentionKernel to, const Buffer *buffer, const char *name, int run);

#endif
