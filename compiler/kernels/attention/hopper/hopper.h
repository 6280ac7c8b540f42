/* Hopper's main loops, templates/attention/hopper_*.hip: TMA, wgmma and a persistent grid. */
#ifndef HGC_KERNELS_ATTENTION_HOPPER_HOPPER_H
#define HGC_KERNELS_ATTENTION_HOPPER_HOPPER_H

#include "kernels/attention/kernel.h"

/* Order in templates/attention/work.hip. */
typedef enum { ORDER_BY_HEAD, ORDER_LONGEST_FIRST, ORDER_IN_PAIRS } Order;

typedef struct {
    PassTiling tiling;
    int resident_stages; /* 2 loads the next resident tile during this one's loop */
    bool early_bias;
    bool overlaps;  /* a warpgroup's softmax runs during its own product */
    bool ping_pong; /* warpgroups start their products in rotation */
    bool persistent;
    Order order;
    int producer_registers, consumer_registers; /* the second is 0 if they stay as launched */
} HopperSchedule;

/* Whether TMA can load every matrix of the pass. */
bool hopper_maps_all(const Pass *pass);
/* Adds the members `map` and `corner` if TMA can load that matrix. */
MatrixHook hopper_emit_map;

/* The rows' emitter. It takes a HopperSchedule. */
void hopper_emit_pass(Emitter *emitter, const void *schedule);

#endif
