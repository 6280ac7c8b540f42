/* What the selections of the three convolutions share. */
#ifndef HGC_KERNELS_CONTRACT_SELECT_CONV_H
#define HGC_KERNELS_CONTRACT_SELECT_CONV_H

#include "kernels/contract/select.h"

Selector select_conv_dgrad;

/* A channels-last copy of an image if that pays, else the image. The copy may have zero channels
 * added, up to a `multiple`; then `*channels` grows. */
Value *conv_channels_last(const Draft *draft, const Conv *conv, int operand, Value *image,
                          Extent *channels, int multiple);
/* piece_operand() for an element of x, w or y. */
void conv_operand(Ir *ir, Piece *piece, int operand, Value *source, ConvElement element);
/* draft_finish() for a result that is channels-last. */
Value *conv_finish(const Draft *draft, int rank, const Extent *dims);
/* If the product should split its floats, replaces both operands by their segments along the axes
 * that are summed, and returns true. */
bool conv_splits_floats(Draft *draft, const Conv *conv, Value **a, Value **b, int a_axis,
                        int b_axis);

#endif
