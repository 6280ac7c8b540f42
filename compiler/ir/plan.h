/* What the compiler makes of a graph for one target: kernel sources, and how to launch them. */
#ifndef HGC_IR_PLAN_H
#define HGC_IR_PLAN_H

#include "graph/graph.h"
#include "ir/schedule.h"
#include "ir/size.h"
#include "target/target.h"

enum { WORKSPACE_ALIGNMENT = 256, TENSOR_MAP_RANK = 5, LAUNCH_CONDITIONS = 2 };

/* One translation unit with one `extern "C"` kernel. Several launches may share it. */
typedef struct {
    const char *name;   /* the entry point: a C identifier, unique in the plan */
    const char *source; /* complete: it includes nothing */
} Code;

/* A part of the workspace. */
typedef struct {
    const char *name;
    const Size *offset, *bytes;
    int first_launch, last_launch; /* its lifetime */
} Region;

/* Hopper's descriptor for TMA copies, which the loader encodes at each launch. The members
 * are those of cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col, innermost dimension first. */
typedef struct {
    bool im2col;
    bool rounds_to_tf32; /* the floats that it loads */
    int element_bytes, rank;
    int64_t byte_offset; /* from the start of the memory that the argument names */
    const Size *dims[TENSOR_MAP_RANK];
    const Size *byte_strides[TENSOR_MAP_RANK]; /* entry 0 is unused */
    int box[TENSOR_MAP_RANK];                  /* im2col: channels a pixel, pixels a column */
    int element_strides[TENSOR_MAP_RANK];
    int lower_corner[MAX_SPATIAL], upper_corner[MAX_SPATIAL]; /* im2col only */
    int swizzle_bytes;                                        /* 0, 32, 64 or 128 */
    int l2_promotion_bytes;                                   /* 0, 64, 128 or 256 */
} TensorMap;

typedef enum {
    ARG_TENSOR,     /* the address of `tensor`: the caller's buffer, or weights */
    ARG_WORKSPACE,  /* the address of `region` */
    ARG_SCALAR,     /* the caller's value for `tensor`, in its own type */
    ARG_SIZE,       /* `value`, as an int64_t */
    ARG_TENSOR_MAP, /* `map`, over `tensor` or else over `region`: 128 bytes, aligned to 64 */
    ARG_FAULT /* the address of a 32-bit flag, set to 1 if an index in `tensor` is out of range */
} ArgKind;

typedef struct {
    ArgKind kind;
    int offset, size; /* in the argument block, by the C layout rules */
    const Tensor *tensor;
    const Region *region;
    const Size *value;
    const TensorMap *map;
} Arg;

/* A launch happens only if min <= value <= max. */
typedef struct {
    const Size *value; /* NULL: always */
    int64_t min, max;
} Condition;

typedef struct {
    const Code *code;
    const char *family;         /* as family_name() gives it */
    const char *implementation; /* the name of its row in kernels/implementations.c, or empty */
    int node_count;
    const Node **nodes;
    const Size *grid[3]; /* in workgroups */
    int block[3];
    int dynamic_lds_bytes;
    int arg_count;
    Arg *args;
    Condition when[LAUNCH_CONDITIONS]; /* on the symbols' product, and on a length */

    /* For people and for `hgc tune`. */
    const char *schedule;     /* its parameters, such as "tile_m=128 tile_n=256" */
    const char *hint;         /* how it could be faster, or NULL */
    double operations, bytes; /* the least that it must do and move, at typical sizes */
    DataType matrix_type;     /* the matrix instructions' operands, or TYPE_UNSET */
    const char *tuning_key;   /* shared by the launches that one choice governs */
    bool tuned;               /* the tuning file has an entry for it */
    Schedule settings;        /* the values in `schedule` */
    int candidate_count;
    const Schedule *candidates;    /* other schedules worth timing */
    const int64_t *tuning_symbols; /* values at which to time them */
} Launch;

/* Why a node is in another kernel than the one that feeds it. */
typedef struct {
    const Node *producer, *consumer;
    const char *reason;
} Boundary;

typedef struct {
    Arena *arena; /* owns all of it but the graph, which must outlive it */
    const Graph *graph;
    const Target *target;
    const Size *workspace_bytes;
    int code_count, launch_count, region_count, boundary_count;
    Code **codes;
    Launch **launches;
    Region **regions;
    Boundary **boundaries;
    /* By Tensor.number: the tensor whose buffer that output may share, or NULL. A NULL array
     * declares none. */
    const Tensor **updates;
} Plan;

/* Appends the launches and the workspace's layout. Symbolic sizes show their typical values. */
void plan_print(GString *out, const Plan *plan);

static inline void plan_free(Plan *plan)
{
    if (plan)
        arena_free(plan->arena);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* Whether a kernel's estimated time is worth pointing out. Both are in microseconds. */
static inline bool is_far_above_floor(double estimate, double floor)
{
    return estimate > 4 * floor && estimate > floor + 20;
}

#endif
