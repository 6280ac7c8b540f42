/* With symbolic dimensions, no one schedule suits every size. So the sizes are cut into shape
 * buckets. Each gets the kernels that suit its representative shape, and the loader launches those
 * of the bucket that it is in.
 *
 * The whole graph is cut first, by its volume: the product of Graph.work_symbols, each taken
 * as at least 1. It is lowered and fused
 * once for each of those buckets. A group may then cut its bucket further: a product by volume
 * again (kernels/bucket_planner.h), and attention by the sequence's length. */
#ifndef HGC_SCHEDULE_SHAPE_BUCKET_H
#define HGC_SCHEDULE_SHAPE_BUCKET_H

#include "ir/plan.h"

enum { MOST_GRAPH_BUCKETS = 6 };

/* A representative shape: the values of the symbols that a kernel is scheduled for. */
typedef struct {
    SymbolSet counted; /* in the volume */
    int64_t volume;    /* the most that their product comes to */
    int64_t typical[MAX_SYMBOLS], largest[MAX_SYMBOLS];
} BucketShape;

/* The places of a launch's conditions. */
enum { BY_VOLUME, BY_LENGTH };

typedef struct {
    Condition when[LAUNCH_CONDITIONS]; /* with no values, the bucket holds all sizes */
    BucketShape shape;
    /* Where `hgc tune` times it. It is always in the bucket, while `shape` may lie above, so that
     * neighbouring buckets of the graph can share a kernel. */
    BucketShape timed_shape;
} ShapeBucket;

/* For volumes from `min` to `max`: the graph's own typical values if they lie there, and else
 * values near the top. */
BucketShape shape_within(const Graph *graph, int64_t min, int64_t max);
/* What an extent comes to, typically and at most. If `shape` is NULL, the extent itself says. */
int64_t shape_typical(const BucketShape *shape, Extent extent);
int64_t shape_largest(const BucketShape *shape, Extent extent);

/* Sets the graph's volume and its range. False if one set of kernels will do for all of it. */
bool graph_volume_range(Arena *arena, const Graph *graph, Condition *range);
/* Returns how many there are, largest sizes first. A bucket's kernels are right, if slower, for the
 * buckets after it too. */
int graph_buckets(Arena *arena, const Graph *graph, ShapeBucket buckets[MOST_GRAPH_BUCKETS]);
/* The graph with the typical and largest values of one of its buckets. */
const Graph *graph_for_bucket(Arena *arena, const Graph *graph, const ShapeBucket *bucket);
/* A number that `size` stays within all through the bucket. `graph`
 * is that of graph_for_bucket. */
int64_t bucket_bound(const Graph *graph, const ShapeBucket *bucket, const Size *size);

#endif
