/* Where boxes lie in memory, and the tensor maps that say so. */
#ifndef HGC_KERNELS_CONTRACT_HOPPER_TENSOR_MAP_H
#define HGC_KERNELS_CONTRACT_HOPPER_TENSOR_MAP_H

#include "kernels/contract/hopper/tma.h"

/* An element's address, with a variable for each run and one for the axes outside it. */
typedef struct {
    const Index *inner[2], *outer[2];
    Extent lengths[2], strides[2];
    const Index *rest;
    const Buffer *buffer;
} Runs;

/* A map, and where in it a box starts. */
typedef struct {
    TensorMap map;
    const Index *corner[TENSOR_MAP_RANK], *tap[MAX_SPATIAL];
} PlacedMap;

static inline int element_bytes(const Buffer *buffer)
{
    return type_info[buffer->type].bits / 8;
}

bool tma_access(const TmaPlan *tma, const TmaTensor *tensor, const Point *point, Access *access);
/* Whether both runs lie evenly in memory. */
bool tma_runs(const TmaPlan *tma, const TmaTensor *tensor, Runs *runs);
/* For boxes of `lengths`. The corner is over "batch" and two variables that count boxes. */
PlacedMap tma_map(const TmaPlan *tma, const TmaTensor *tensor, const int *lengths,
                  const char *const *names);

/* For a piece with im2col: its axes of taps and of channels, and how far past the image's last
 * pixel the last window starts. */
int tap_axis(const Piece *piece, int i);
int channel_axis(const Piece *piece);
/* Too large for any map if it would depend on the sizes at launch. */
int64_t upper_corner(const Piece *piece, int i);

#endif
