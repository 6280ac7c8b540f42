/* Schedules for the tiled main loop, which serves every chip, type and layout. */
#ifndef HGC_KERNELS_CONTRACT_TILED_SCHEDULE_H
#define HGC_KERNELS_CONTRACT_TILED_SCHEDULE_H

#include "kernels/contract/estimate.h"

/* How an operand gets to LDS: see templates/contract/operand.hip. */
enum { STRIP_VECTOR = 4 }; /* the terms that a thread takes of each line in a strip */

typedef struct {
    bool direct;      /* it is in memory as it is multiplied, and not computed on the way */
    bool along_lines; /* its vectors run along its rows or columns, and not along K */
    int vector;
    bool transposes; /* in registers */
} Loading;

Loading loading_of(const Product *product, const Operand *operand);
/* Narrows the vectors to suit a tile. Returns the length along K of a block that a thread
 * transposes, or 0. */
int loading_fit(Loading *loading, const Operand *operand, const Tiles *tiles);

/* A product, and what its operands allow. */
typedef struct {
    Product product;
    int element_bytes;
    bool direct_to_lds; /* all can be copied there without passing through registers */
    bool scalar_loads;  /* elements come one by one, which takes registers and code */
    bool crowded;       /* the operands take many registers, and leave fewer for the accumulators */
    bool transposed[2]; /* the rows, and the columns, come in vectors along their lines */
    bool packed;        /* some operand is int4 codes and their scales */
    Traffic traffic;
    int loads[2]; /* by side: those that an evaluated operand takes for one vector */
    int strip[2]; /* by side: if not 0, it has a window, and a thread takes that many lines at once
                   */
} TiledProduct;

typedef struct {
    WaveTiles wave_tiles;
    const TiledProduct *work;
} TiledSchedule;

extern const struct OperandNeeds tiled_needs;

void emit_tiled(Emitter *emitter, const void *schedule);

#endif
