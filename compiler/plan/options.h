/* The choices that change which kernels a graph gets. */
#ifndef HGC_PLAN_OPTIONS_H
#define HGC_PLAN_OPTIONS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Zeroed, it gives the defaults. */
typedef struct {
    bool no_fuse;         /* --no-fuse */
    bool allow_atomics;   /* --allow-atomics: results may differ from run to run */
    bool allow_narrowing; /* --allow-narrowing: a product may round float intermediates */
    bool limit_workspace; /* --workspace-limit */
    int64_t workspace_limit;
    GHashTable *custom_ops; /* --custom-op: id -> HIP source; may be NULL */
    GHashTable *tuning;     /* --tuning: Launch.tuning_key -> schedule; may be NULL */
    const char *schedule;   /* --schedule: parameters for every kernel that has them; may be NULL */
} PlanOptions;

#endif
