/* Schedules for Hopper's main loop: TMA copies into a ring of stages, and wgmma from there. */
#ifndef HGC_KERNELS_CONTRACT_HOPPER_SCHEDULE_H
#define HGC_KERNELS_CONTRACT_HOPPER_SCHEDULE_H

#include "kernels/contract/hopper/tma.h"
#include "kernels/contract/tiles.h"

enum { WARPGROUP = 128, LONGEST_BOX = 256 };

typedef struct {
    Tiles tiles;
    int warpgroups; /* that divide a tile's rows */
    /* Sets of those. Two take tiles in turn, so that one multiplies while the other runs its
     * epilogue. */
    int ping_pong;
    int cluster_m, cluster_n; /* neighbouring tiles that share the copies of one operand */
    int cluster_sum; /* 1 if a cluster adds up the parts of split-K, with no merge kernel */
    int store_slots; /* places in LDS for each wave's TMA stores; 0 for plain stores */
    int stationary; /* 1 or 2 if the rows' or the columns' operand stays in LDS from tile to tile */

    const TmaPlan *tma;
    int64_t most_rows, most_cols; /* of any size that the kernel serves */
} HopperSchedule;

/* The warpgroups that multiply. */
static inline int consumer_count(const HopperSchedule *s)
{
    return s->warpgroups * s->ping_pong;
}

/* The workgroups that share copies. */
static inline int multicast_count(const HopperSchedule *s)
{
    return s->cluster_m * s->cluster_n;
}

static inline bool is_stationary(const HopperSchedule *s, int operand)
{
    return s->stationary == (operand ? 2 : 1);
}

/* The lines that a stage gets of an operand, and those in one box. */
int operand_lines(const HopperSchedule *s, int operand);
int operand_box(const HopperSchedule *s, int operand);
/* The lines in its last box, if that is a shorter one with a map of its own; else 0. */
int operand_edge(const HopperSchedule *s, int operand);
/* The columns in a box of the result, and the boxes that one wave has. */
int result_box(const HopperSchedule *s);
int result_boxes(const HopperSchedule *s);
/* The LDS and the barriers that the results take. */
int result_lds_bytes(const HopperSchedule *s);
int result_barriers(const HopperSchedule *s);
/* A consumer lane's registers: those for sums and a prologue, and all that it asks for with
 * setmaxnreg, or 0 if it needs no more than its share. */
int sum_registers(const HopperSchedule *s);
int raised_registers(const HopperSchedule *s);

double hopper_microseconds(const HopperSchedule *s);
KernelCost hopper_cost(const void *schedule, const BucketShape *shape);
void emit_hopper(Emitter *emitter, const void *schedule);

extern const struct OperandNeeds hopper_needs; /* select.c */

#endif
