/* What the convolutions share that read a patch of their image into LDS. */
#ifndef HGC_KERNELS_CONTRACT_PATCH_H
#define HGC_KERNELS_CONTRACT_PATCH_H

#include "ir/conv.h"
#include "kernels/contract/emit.h"

enum {
    PATCH_CHUNK_BYTES = 16,
    PATCH_SUM_BYTES = 16 * 32 * 4, /* that each wave's results pass through */
    LONGEST_PATCH_SIDE = 64,
    LONGEST_PATCHED_IMAGE_SIDE = 1 << 20
};

/* Pairs are for y and x. */
typedef struct {
    const Product *product;
    Extent out[2];
    int taps[2], tile[2];
    int channels; /* a group's inputs */
    int threads, lds_bytes;
} Patch;

extern const ScheduleParameter tile_y_parameter;

/* Whether the convolution has two dimensions, a fixed filter, and coordinates that stay small. */
bool patch_suits(const Conv *conv);
/* With a tile of one pixel. */
Patch patch_of(const Product *product, int waves);
/* Of all the images. */
Extent patch_count(const Patch *patch);
/* Otherwise they are the product's rows, and the filter gives its columns. */
bool pixels_are_cols(const Product *product);
/* Starts a kernel with all that templates/contract/patch.hip needs, the epilogue, and the functions
 * that read `image_run` channels of a pixel and `filter_run` terms of the filter. */
Kernel *patch_kernel(Emitter *emitter, const Patch *patch, const char *file, int image_run,
                     int filter_run);

#endif
