/* The choices that change which kernels a graph gets. */
#ifndef HGC_IR_OPTIONS_H
#define HGC_IR_OPTIONS_H

#include "ir/schedule.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The results that `hgc compile --dump` can print, in the order in which they are made. */
typedef enum { STAGE_GRAPH, STAGE_IR, STAGE_FUSION, STAGE_PLAN, STAGE_COUNT } Stage;

/* Zeroed, it gives the defaults. */
typedef struct {
    bool no_fuse;         /* --no-fuse */
    bool allow_narrowing; /* --allow-narrowing: a product may round float intermediates */
    bool allow_tf32;      /* --allow-tf32: a product may round float operands to 11 bits */
    bool limit_workspace; /* --workspace-limit */
    int64_t workspace_limit;
    GHashTable *custom_ops; /* --custom-op: id -> HIP source; may be NULL */
    GHashTable *tuning;     /* --tuning: Launch.tuning_key -> Schedule; may be NULL */
    const Schedule
        *schedule; /* --schedule: parameters for every kernel that has them; may be NULL */
    GString *dumps[STAGE_COUNT]; /* --dump: a stage appends its result to its own, unless NULL */
} PlanOptions;

#endif
