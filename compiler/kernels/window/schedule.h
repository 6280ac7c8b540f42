/* How a window kernel shares its outputs among threads. A thread takes a block of neighbouring
 * outputs, whose windows overlap and so share loads. The block has up to three dimensions. */
#ifndef HGC_KERNELS_WINDOW_SCHEDULE_H
#define HGC_KERNELS_WINDOW_SCHEDULE_H

#include "kernels/implementation.h"

typedef struct {
    int threads;
    int vector_width;      /* outputs along the fastest axes */
    int strip, strip_axis; /* vectors along a slower axis; the axis is -1 if none will do */
    int stack, stack_axis; /* strips along the next slower axis */
    /* If not 0, the result lies another way than the input, and threads take only this much of the
     * input's fastest axis before they move along the next. Loads and stores then both fill
     * sectors. */
    int run;
} WindowSchedule;

extern const ScheduleParameter window_strip, window_stack;

/* Returns a WindowSchedule. */
const void *schedule_window(const Task *task);

#endif
