/* Tiles for convolutions in groups of few channels: templates/contract/halo.hip. */
#ifndef HGC_KERNELS_CONTRACT_HALO_SCHEDULE_H
#define HGC_KERNELS_CONTRACT_HALO_SCHEDULE_H

#include "kernels/contract/product.h"
#include "kernels/implementation.h"

/* Pairs are for y and x. */
typedef struct {
    const Product *product;
    Extent out[2];
    int taps[2], tile[2];
    int channels, run; /* a group's inputs, and those of them in one 16-byte chunk of LDS */
    int slabs;         /* in a workgroup. A slab is 16 output channels */
    int threads, lds_bytes;
} HaloSchedule;

/* For one image. */
Extent halo_workgroups(const HaloSchedule *halo);
void emit_halo(Emitter *emitter, const void *schedule);

extern const struct OperandNeeds halo_needs; /* select.c */

#endif
