/* The members through which attention's templates see the graph: operands and results. */
#ifndef HGC_EMIT_ATTENTION_H
#define HGC_EMIT_ATTENTION_H

#include "emit/body.h"
#include "schedule/attention.h"

typedef struct {
    Kernel *kernel;
    const Attention *attention;
} AttentionKernel;

/* Each of these adds nothing for an operand that is absent or a result that is not needed. */

/* `element`, and for Hopper's bulk copies `map` and `corner`, for each matrix that the pass reads.
 */
void attention_emit_matrices(AttentionKernel to, const Pass *pass);
void attention_emit_lengths(AttentionKernel to);
/* A member such as "sink(Index h, float &out)"; `indices` names its indices, from "bhij". */
void attention_emit_operand(AttentionKernel to, AttentionOperand operand, const char *name,
                            const char *indices);
void attention_emit_philox(AttentionKernel to);
/* Scaling, bias, the block mask and dropout, for `run` keys at a time. */
void attention_emit_scores(AttentionKernel to, int run);
void attention_emit_saved(AttentionKernel to);

/* `name` writes `run` columns, which it counts in runs, through the result's epilogue. */
void attention_emit_result(AttentionKernel to, AttentionResult result, const char *name, int run);
/* The same for the results with one element for each query. */
void attention_emit_statistics(AttentionKernel to);
/* `name` writes `run` columns of a split's share to `buffer`. */
void attention_emit_share(AttentionKernel to, const Buffer *buffer, const char *name, int run);

#endif
