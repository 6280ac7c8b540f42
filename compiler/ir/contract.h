/* A product as the tiled kernels compute it. Select turns a matmul, a contraction or a convolution
 * into one or more pieces of the form
 *
 *     result[f(batch, m, n)] = sum over k of A[batch, m, k] * B[batch, n, k]
 *
 * where each of batch, m, n and k is a run of axes, and A and B are views of the node's operands.
 */
#ifndef HGC_IR_CONTRACT_H
#define HGC_IR_CONTRACT_H

#include "ir/access.h"

typedef enum { PART_BATCH, PART_M, PART_N, PART_K, PART_COUNT } Part;

/* The widest access, in bytes. */
enum { VECTOR_BYTES = 16 };

/* The geometry of an operand that is the im2col matrix of an image, for kernels that load the image
 * itself. One of the operand's parts is [image, position...] and the other [tap..., channel]. The
 * first batch axis counts groups of channels. Along each dimension it reads the pixel at
 * lower + shift + position * stride + tap * dilation, or 0 outside the image. */
typedef struct {
    int operand;
    const Value *image; /* [images, channels, spatial...] */
    Part pixels;        /* the part that is [image, position...] */
    int spatial;
    int64_t lower[MAX_SPATIAL], stride[MAX_SPATIAL], dilation[MAX_SPATIAL];
    const Index *shift[MAX_SPATIAL]; /* over the batch axes, and never negative; NULL for 0 */
} Im2col;

typedef struct {
    int first[PART_COUNT + 1]; /* where each part's axes start, and where the last ends */
    Extent dims[MAX_IR_RANK];
    Value *operands[2]; /* NULL if the sum is empty */
    /* If one is set, that operand is the codes of a dequantised tensor, and these are their scales.
     */
    Value *scales[2];
    bool padded[2];       /* in memory, zeros follow each run of k up to a whole vector */
    bool padded_lines[2]; /* or each run of m or n */
    const Im2col *im2col; /* NULL if neither operand is one */
    /* The name of the implementation that the operands were laid out for, or NULL if they
     * suit any. With an im2col in groups, it takes them as A and B in this order. */
    const char *claimed_by;
    /* The result's coordinates, over the axes before k. Where a guard fails there is none. */
    const Index *result[MAX_IR_RANK];
    int guard_count;
    Guard guards[MAX_SPATIAL];
} Piece;

typedef struct Contract {
    DataType types[2]; /* of A and B, as they are multiplied */
    DataType sum;
    const Target *tf32;  /* if it multiplies in TF32, the chip as target_with_tf32() gives it */
    bool avoids_split_k; /* it stays one kernel with its epilogue, unless that is much slower */
    /* If not 0, it has one row, and its matrix is contiguous along K in runs of that many terms. */
    int matvec_run;
    int seen_bits;      /* of mantissa: the most that its results need */
    bool splits_floats; /* its operands are parts of floats, so its sums must round as float's do */
    const struct Einsum *linear; /* if it is a linear layer: that, with the operands as they came */
    const char *hint;            /* for the user: how it could be faster; or NULL */
    GPtrArray *pieces;           /* Piece */
} Contract;

/* Whether one kernel can compute both products, reading their common operand once. */
bool contract_can_pair(const Ir *ir, const Value *first, const Value *second);

static inline Extent piece_extent(const Piece *piece, Part part)
{
    return extent_product(&piece->dims[piece->first[part]],
                          piece->first[part + 1] - piece->first[part]);
}

/* A new piece of `contract`. Its axes are added part by part; each call returns the new axis. */
Piece *piece_new(Ir *ir, Contract *contract);
const Index *piece_axis(Ir *ir, Piece *piece, Part part, Extent extent);
/* Sets an operand. `map` and `guards` are over the piece's axes. */
void piece_operand(Ir *ir, Piece *piece, int operand, Value *source, Coords map, int guard_count,
                   const Guard *guards);

#endif
