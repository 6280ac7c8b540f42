/* The attention anchor. Forward, it is
 *
 *     s = (keep ? scale * q k^T : 0) + bias      o = softmax(s) v
 *
 * under the masks. Factors that apply to a whole result are ordinary maps on that result. */
#ifndef HGC_LOWER_ATTENTION_H
#define HGC_LOWER_ATTENTION_H

#include "lower/ir.h"

/* Every operand has these axes; an extent of 1 broadcasts. */
enum { ATTENTION_BATCH, ATTENTION_HEAD, ATTENTION_ROW, ATTENTION_COLUMN, ATTENTION_RANK };

typedef enum {
    /* Matrices: in memory, where access_of() describes them. */
    OPERAND_Q,
    OPERAND_K,
    OPERAND_V,
    OPERAND_DO,
    OPERAND_PAGES_K,
    OPERAND_PAGES_V,
    /* Expressions. */
    OPERAND_QUERY_LENGTH,
    OPERAND_KEY_LENGTH,
    OPERAND_SCALE,
    OPERAND_BIAS,
    OPERAND_KEEP,
    OPERAND_BLOCK_MASK,
    OPERAND_SINK,
    OPERAND_WEIGHT_SCALE, /* weights times this are rounded to `weight_type` */
    OPERAND_DROPOUT_MASK,
    OPERAND_DROPOUT_SCALE, /* backward only */
    OPERAND_SEED,
    OPERAND_OFFSET,
    OPERAND_STATS,
    OPERAND_DELTA,
    OPERAND_COUNT,
    MATRIX_COUNT = OPERAND_PAGES_K
} AttentionOperand;

typedef enum {
    RESULT_O,
    RESULT_STATS,
    RESULT_MAX,
    RESULT_SUM_EXP,
    RESULT_PEAK,   /* a row's largest weight */
    RESULT_RANDOM, /* the dropout mask that Philox draws */
    RESULT_DQ,     /* this and dk lack the factor `scale` */
    RESULT_DK,
    RESULT_DV,
    RESULT_DBIAS, /* summed over the axes where its extent is 1 */
    RESULT_COUNT
} AttentionResult;

/* With a divisor, a length operand holds running totals, and a length is a difference of two of
 * them times `multiplier` over `divisor`. */
typedef struct {
    int64_t multiplier, divisor;
} Totals;

typedef struct Attention {
    Extent batch, queries, keys;
    int64_t heads;
    DataType precision;              /* that of the products' operands: half, bfloat16 or float */
    DataType weight_type;            /* that of q as given */
    int64_t left_bound, right_bound; /* as in SdpaAttributes */
    bool bottom_right, alibi;
    bool empty_is_nan;      /* a row with no visible key, as in a softmax that is spelled out */
    int64_t drop_threshold; /* Philox words below this drop their weight */
    int summed_heads;       /* the query heads that each head of the results dk and dv sums over */
    Totals query_totals, key_totals;
    Value *anchor;
    Value *operands[OPERAND_COUNT]; /* NULL if absent */
    Value *results[RESULT_COUNT];
} Attention;

static inline int64_t attention_width(const Attention *attention, AttentionOperand matrix)
{
    return attention->operands[matrix]->dims[ATTENTION_COLUMN].factor;
}

/* How many query heads share a head of `matrix`. */
static inline int64_t attention_group(const Attention *attention, AttentionOperand matrix)
{
    return attention->heads / attention->operands[matrix]->dims[ATTENTION_HEAD].factor;
}

/* For a matrix in memory: the alignment in bytes of its runs of eight columns, or 0 if its rows do
 * not consist of such runs. */
int attention_row_alignment(IndexPool *pool, const Value *matrix);
/* The narrowest precision that holds q, k, v and the gradient of o. */
DataType attention_precision(const Ir *ir, const Attention *attention);
/* Makes the anchor, once everything above `anchor` and the operands are set. Returns false after
 * reporting a size that the kernels cannot take. */
bool attention_anchor(Ir *ir, Attention *attention);
Value *attention_result(Ir *ir, Attention *attention, AttentionResult result, const Extent *dims);

/* If the matmul `ir->node` ends an attention that is written as separate nodes, defines its result
 * and returns true. */
bool lower_attention_pattern(Ir *ir);

#endif
