/* How a reduce kernel shares its work among threads. A row is all the elements that go into one
 * result. held.c and streamed.c add their own parameters to what is chosen here. */
#ifndef HGC_KERNELS_REDUCE_SCHEDULE_H
#define HGC_KERNELS_REDUCE_SCHEDULE_H

#include "kernels/implementation.h"

enum { ROW_KERNEL_THREADS = 256 }; /* the usual workgroup */

typedef struct {
    bool interleaved; /* neighbours in memory are in different rows, so a vector spans rows */
    int vector_width;
    int strip; /* interleaved: vectors of rows that a thread takes, along the second fastest axis */
    int run;   /* interleaved: neighbouring elements of each row that a thread takes together */
    /* If interleaved, they count such strips and runs. Otherwise `length` counts vectors. */
    Extent rows, length;
    int threads_per_row, rows_per_workgroup;
    int passes, rounds; /* over a row, and how many of those, from the first, end in a reduction */

    int held_vectors;          /* that a thread keeps in registers; 0 if the row is streamed */
    bool loads_early;          /* held: what later passes read is loaded with the row */
    bool carries;              /* held: what one pass computes is kept for the later ones */
    int persistent_workgroups; /* for a kernel that also sums the columns; else 0 */
    int unroll;                /* streamed: vectors that a thread has in flight */
    int splits;                /* streamed: workgroups that share a row */
} RowSchedule;

extern const ScheduleParameter strip_parameter, threads_per_row_parameter,
    rows_per_workgroup_parameter;

int row_passes(const Task *task);
/* Sets all but the last six members, for a row that is `held` in registers or is not. */
RowSchedule *row_schedule(const Task *task, bool held);
/* How many of its workgroups the chip runs at once. */
int resident_workgroups(const RowSchedule *s, const Target *target);

/* The best vector width along `axes` of the domain, which count through `length` elements. */
int reduction_vector_width(const Task *task, const int *axes, int count, Extent length);

#endif
