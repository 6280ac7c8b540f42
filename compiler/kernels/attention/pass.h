/* Attention is computed in passes: forward, dq, dk and dv, and dbias. A pass keeps tiles of one
 * side resident and streams the other side past them, as templates/attention/work.hip explains.
 * Each pass is a task for the table of implementations, and one kernel. */
#ifndef HGC_KERNELS_ATTENTION_PASS_H
#define HGC_KERNELS_ATTENTION_PASS_H

#include "ir/attention.h"
#include "kernels/implementation.h"

/* The block mask has a bit for this many queries by this many keys. */
enum { MASK_BLOCK = 128 };

typedef enum {
    PASS_FORWARD,
    PASS_DQ,
    PASS_DKV,
    PASS_DK,
    PASS_DV,
    PASS_BIAS,
    PASS_BIAS_BY_QUERY, /* for a bias that broadcasts along the keys */
    PASS_BIAS_BY_KEY,
    PASS_KIND_COUNT
} PassKind;

/* An operand that the main loop streams: K or V in the forward pass. */
typedef struct {
    AttentionOperand streamed;
    AttentionOperand resident; /* its partner, if it `dots` */
    bool dots;                 /* its rows are multiplied by the resident ones, as in Q K^T */
    bool accumulates;          /* its rows are added up by weight, as in P V */
} Stream;

enum { PASS_STREAMS = 2 };

typedef struct {
    const char *part;             /* in the kernel's name; NULL for none */
    const char *prefix;           /* of its schedule's parameters */
    bool resident_keys;           /* and not queries */
    Stream streams[PASS_STREAMS]; /* the first makes the scores */
} PassInfo;

/* What the driver hands an implementation as the task's part. */
typedef struct {
    const Ir *ir;
    const Attention *attention;
    const BucketShape *shape; /* NULL for the extents' own typical and largest values */
    PassKind kind;
    const PassInfo *info;
    Extent resident_length, streamed_length;
    int packed_heads;   /* query heads whose rows share a tile */
    int streamed_heads; /* query heads that one workgroup streams */
    /* Set after the main loop is scheduled: the workgroups that divide a tile's keys. */
    int splits;

    /* Workspace, set before the kernel is written. */
    const Buffer *normalisers;                 /* backward */
    const Buffer *split_totals, *split_values; /* with more than one split */
} Pass;

/* What every main loop decides about a pass. Its schedule starts with this. */
typedef struct {
    const Pass *pass;
    int resident_rows, step_rows, stages;
    int parts,
        part_width; /* workgroups that divide the result's columns, and the columns of each */
    int threads, lds_bytes;
    int occupancy; /* workgroups on a compute unit */
} PassTiling;

typedef struct {
    Pass pass;
    const Implementation *row;
    const PassTiling *tiling;
} ScheduledPass;

enum { MAX_PASSES = 4, MOST_LENGTH_BUCKETS = 5 };

/* Schedules the passes that give the results which the task's group needs. Returns their count. */
int schedule_passes(const Task *task, const Attention *attention, ScheduledPass passes[MAX_PASSES]);

/* Cuts the emitter's shape bucket by the sequence's length, longest first. Returns 0 if that length
 * does not grow with just one symbol. */
int attention_buckets(const Emitter *emitter, const Attention *attention,
                      ShapeBucket buckets[MOST_LENGTH_BUCKETS]);

/* schedule_passes() chooses these itself, whichever row it takes. */
extern const ScheduleParameter attention_pack, attention_joined;
/* What those rows list as their prefixes. */
extern const char *const forward_prefixes[], *const backward_prefixes[], *const bias_prefixes[];

/* The 16-bit numbers that stand for each element: see templates/attention/matrices.hip. */
int pass_planes(const Pass *pass);
/* The widest result that the pass accumulates, or 0 if it gives the bias's gradient. */
int pass_result_width(const Pass *pass);
/* The rows of one batch entry that are shared out as resident tiles, at the representative shape.
 */
int64_t pass_resident_rows(const Pass *pass);
/* The workgroups' worth of work at the representative shape, before the keys are split. */
int64_t tiling_work_items(const PassTiling *tiling);

/* Split keys, in split_keys.c. Its task's part is the forward pass's PassTiling, its schedule is
 * the number of splits as an int, and it emits the merge kernel for a Pass. */
extern const Implementation attention_split_keys;
/* Gives a pass with several splits its workspace. */
void split_keys_allocate(Emitter *emitter, Pass *pass);

#endif
