/* How reduce and window kernels share their work among threads. */
#ifndef HGC_SCHEDULE_REDUCE_H
#define HGC_SCHEDULE_REDUCE_H

#include "schedule/choices.h"

typedef struct {
    bool interleaved; /* lanes and neighbouring threads take different rows */
    int lanes;
    Extent rows, length; /* one of them counts vectors */
    int along, across;   /* threads that share a row, and rows in a workgroup */
    int held;            /* vectors that a thread keeps in registers; 0 to read them in each pass */
    int unroll;
    int splits;     /* workgroups that share a row */
    int workgroups; /* a host has this many, which take turns at the rows; else 0 */
    int resident;   /* as in Kernel */
    int rounds, passes;
} ReduceSchedule;

ReduceSchedule schedule_reduce(const Fusion *fusion, const Group *group, Choices *choices);
/* For merging `splits` partial results for each row of `group`. */
ReduceSchedule schedule_merge(const Fusion *fusion, const Group *group, int splits);

typedef struct {
    int threads, resident;
    int lanes;      /* outputs along the fastest axes */
    int strip;      /* neighbouring outputs along `strip_axis`, which share their loads */
    int strip_axis;
} WindowSchedule;

WindowSchedule schedule_window(const Fusion *fusion, const Group *group, Choices *choices);

/* The fields of one reducer share a state, which the first of them owns. */
bool same_state(const Value *a, const Value *b);
bool owns_state(const GPtrArray *anchors, guint i);
/* How many numbers of the operand's arithmetic type that state is. */
int state_words(const Value *anchor);
/* The bytes of all the group's states, for one row. */
int state_bytes(const Group *group);

#endif
