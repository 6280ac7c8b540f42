/* How TMA, Hopper's copy engine, reaches a product's operands and its result.
 *
 * One copy moves a box of a tensor map. A box spans two dimensions of the product. Along each, it
 * stays within a run: the last axes of that dimension, as far as they lie evenly in memory.
 * Whatever else makes up the address becomes the map's third coordinate. A convolution's image
 * takes the im2col mode instead. */
#ifndef HGC_KERNELS_CONTRACT_HOPPER_TMA_H
#define HGC_KERNELS_CONTRACT_HOPPER_TMA_H

#include "ir/plan.h"
#include "kernels/contract/product.h"

enum {
    LONGEST_STEP_BYTES = 128, /* of a line in one step: the widest swizzle */
    WARPGROUP_ROWS = 64       /* of one wgmma */
};

/* What one tensor map covers. */
typedef struct {
    const Operand *operand; /* NULL for the result or the addend */
    const Value
        *value; /* those, in the store's shape; for an operand, its prologue's source if any */
    Dimension spans[2]; /* lines and K, or rows and columns */
    int run[2];         /* how many axes each has */
    bool transposed;    /* the first is the contiguous one */
    bool im2col;
    const Buffer *buffer;
    int alignment; /* in bytes, up to a cache line, of each contiguous stretch */
} TmaTensor;

typedef struct {
    Product product; /* the original, perhaps with more batches */
    TmaTensor operands[3];
    /* The result, if TMA can store it, and then an operand of the epilogue that TMA can load, such
     * as a residual. Their `buffer` is NULL otherwise. */
    TmaTensor out, addend;
    const Store *store;
    int extras;            /* how many other loads the epilogue has */
    bool extras_by_row;    /* whether those vary along the rows */
    double epilogue_bytes; /* that it moves for each result */
    /* Whether the rows' or the columns' operand is the same in every batch, and of a fixed size. */
    bool may_stay[2];
} TmaPlan;

/* Whether the loop may multiply the product's operands of that type. */
bool wgmma_takes(const Contract *contract, DataType type);
/* After how many terms it must move the sums to float registers, or 0 for never. wgmma truncates as
 * it adds: to 14 bits for fp8, and else to about float's 24, which over a long sum is a bias. */
int promoted_terms(const Product *product);

/* Whether TMA can load all the operands. `tma` points into itself, so it must outlive its copies.
 */
bool tma_plan(const Product *product, TmaPlan *tma);

static inline bool has_prologue(const TmaPlan *tma)
{
    return tma->operands[0].value || tma->operands[1].value;
}

static inline int operand_bytes(const TmaPlan *tma)
{
    return type_info[tma->product.operands[0].type].bits / 8;
}

/* See transpose_boxes() in templates/contract/hopper_prologue.hip. */
static inline bool is_transposed_in_lds(const TmaPlan *tma, int operand)
{
    return tma->operands[operand].transposed && operand_bytes(tma) == 4;
}

/* The longest box along spans[which] that divides `tile` and never leaves a run. */
int tma_box_length(const TmaPlan *tma, const TmaTensor *tensor, int which, int tile);
/* The steps of `tile_k` terms that the operands take. */
double tma_steps(const TmaPlan *tma, int tile_k);

#endif
