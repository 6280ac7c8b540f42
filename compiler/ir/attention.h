/* The attention anchor. Forward, it is
 *
 *     s = steps(scale * q k^T + bias)      o = softmax(s) v
 *
 * under the masks. Factors that apply to a whole result are ordinary maps on that result. */
#ifndef HGC_IR_ATTENTION_H
#define HGC_IR_ATTENTION_H

#include "ir/ir.h"

/* Every operand has these axes; an extent of 1 broadcasts. */
enum { ATTENTION_BATCH, ATTENTION_HEAD, ATTENTION_ROW, ATTENTION_COLUMN, ATTENTION_RANK };

typedef enum {
    /* Matrices. Select puts them in memory, where access_of() describes them. */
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
    OPERAND_BLOCK_MASK,
    OPERAND_SINK,
    OPERAND_WEIGHT_SCALE, /* weights times this are rounded to `weight_type` */
    OPERAND_DROPOUT_MASK,
    OPERAND_DROPOUT_SCALE, /* backward only */
    OPERAND_SEED,
    OPERAND_OFFSET,
    OPERAND_STATS,
    OPERAND_DELTA,
    OPERAND_ACTIVATION, /* of `product`. It gives the weights, and there is no scale or softmax */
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
    RESULT_DSINK, /* each query's share */
    RESULT_COUNT
} AttentionResult;

/* Kernels hold positions, and sums of a few, in 32-bit integers. */
enum { MAX_POSITIONS = 1 << 29 };
enum { MAX_SCORE_STEPS = 8, MAX_ATTENTION_ARGS = OPERAND_COUNT + 2 * MAX_SCORE_STEPS };

/* A pointwise node between the first product and the softmax, in attention that is written as
 * separate nodes. */
typedef struct {
    PointwiseMode mode;
    int scores_at;            /* which of its operands the scores are */
    Value *other, *condition; /* NULL if the mode has none */
    DataType type;            /* what its result is rounded to */
} ScoreStep;

/* Where the lengths of the queries, or of the keys, come from. With a divisor, the operand holds
 * running totals, and a length is a difference of two of them times `multiplier` over `divisor`. */
typedef struct {
    const Tensor *tensor; /* what a fault names */
    int64_t multiplier, divisor;
} Lengths;

/* A ragged tensor of the node, whose offsets the kernels check. */
typedef struct {
    const Buffer *buffer;
    bool of_keys;
} Ragged;

typedef struct Attention {
    Extent batch, queries, keys;
    int64_t heads;
    /* For attention that is written as separate nodes, whose roundings it must keep: the type of o.
     * TYPE_UNSET for an SDPA node. */
    DataType pattern_type;
    DataType product_type; /* what q k^T is rounded to; TYPE_UNSET stands for float */
    /* What weights are rounded to: after their scale if there is one, else once normalised. With
     * TYPE_UNSET they only go to the second product in its precision. */
    DataType weight_type;
    int64_t left_bound, right_bound; /* as in SdpaAttributes */
    bool bottom_right, alibi;
    bool empty_is_nan;      /* a row with no visible key, as in a softmax that is spelled out */
    int64_t drop_threshold; /* Philox words below this drop their weight */
    int step_count, ragged_count;
    ScoreStep steps[MAX_SCORE_STEPS];
    Ragged *ragged;
    Lengths query_lengths, key_lengths;
    /* Select sets these three. */
    DataType score_operand; /* the fp8 type in which q k^T is computed, or TYPE_UNSET */
    DataType precision;     /* that of the products' operands: half, bfloat16 or float */
    int summed_heads;       /* the query heads that each head of the results dk and dv sums over */
    Value *anchor;
    const Value *product;           /* stands for q k^T in OPERAND_ACTIVATION */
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

/* Whether the kernels load something for each score. */
bool attention_has_bias(const Attention *attention);
/* The floats that backward keeps at hand for each query: see templates/attention/gradient.hip. */
int attention_saved_count(const Attention *attention);
/* The elements from one row of a ragged tensor's entry to the next. */
Extent attention_ragged_row(const Buffer *buffer);
/* For a matrix in memory: the alignment in bytes of its runs of that many columns, or 0 if its rows
 * do not consist of such runs. */
int attention_run_alignment(IndexPool *pool, const Value *matrix, int length);

/* Of the runs of eight that the kernels load. */
static inline int attention_row_alignment(IndexPool *pool, const Value *matrix)
{
    return attention_run_alignment(pool, matrix, 8);
}

/* Lists the members that hold the anchor's args, in their order. Returns how many there are. */
int attention_arg_slots(Attention *attention, Value **slots[MAX_ATTENTION_ARGS]);
/* Makes the anchor, once everything above `anchor` and the operands are set. */
Value *attention_anchor(Ir *ir, Attention *attention);
Value *attention_result(Ir *ir, Attention *attention, AttentionResult result, const Extent *dims);

#endif
