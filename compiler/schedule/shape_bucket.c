#include "schedule/shape_bucket.h"

#include "graph/sizes.h"

enum {
    BUCKET_RATIO = 4, /* of the largest volumes of neighbouring buckets */
    MOST_BUCKET_RATIO = 1024,
    LAST_BUCKET_RATIO = 256,    /* the widest range that is left to the smallest bucket */
    SMALL_ELEMENTS = 128 * 1024 /* below this a kernel's time is mostly its launch */
};

static int64_t volume_of(const int64_t *values, SymbolSet counted)
{
    int64_t product = 1;
    for (int s = 0; s < MAX_SYMBOLS; s++)
        product = counted >> s & 1 ? saturating_mul(product, MAX(values[s], 1)) : product;
    return product;
}

BucketShape shape_within(const Graph *graph, int64_t min, int64_t max)
{
    BucketShape shape = {graph->work_symbols, .volume = max};
    int64_t least[MAX_SYMBOLS] = {0};
    for (int s = 0; s < graph->symbol_count; s++) {
        least[s] = MAX(graph->symbols[s].min, 1);
        shape.typical[s] = graph->symbols[s].typical;
        shape.largest[s] = graph->symbols[s].max;
    }
    /* The earlier symbols, such as a batch, move first. */
    const int64_t own = volume_of(shape.typical, shape.counted);
    for (int s = 0; s < graph->symbol_count; s++) {
        const SymbolSet others = shape.counted & ~(1U << s);
        if (others == shape.counted)
            continue;
        shape.largest[s] = MIN(graph->symbols[s].max, max / volume_of(least, others));
        if (own < min || own > max)
            shape.typical[s] =
                CLAMP(max / volume_of(shape.typical, others), least[s], graph->symbols[s].max);
    }
    return shape;
}

int64_t shape_typical(const BucketShape *shape, Extent extent)
{
    const int64_t value = shape ? extent_value(extent, shape->typical) : extent.typical;
    return extent.factor > 0 ? MAX(value, extent.factor) : value;
}

int64_t shape_largest(const BucketShape *shape, Extent extent)
{
    return shape ? extent_largest(extent, shape->largest, shape->counted, shape->volume)
                 : extent.max;
}

static void release_graph(void *graph)
{
    graph_free(graph);
}

const Graph *graph_for_bucket(Arena *arena, const Graph *graph, const ShapeBucket *bucket)
{
    if (!bucket->when[BY_VOLUME].value)
        return graph;
    Graph *copy = arena_own(arena, graph_copy(graph), release_graph);
    Symbol symbols[MAX_SYMBOLS];
    for (int s = 0; s < graph->symbol_count; s++) {
        symbols[s] = graph->symbols[s];
        /* An axis that can only be 1 drops out of addresses, and one that has only one size out of
         * guards. Its bucket could share no kernel. */
        symbols[s].max = MAX(bucket->shape.largest[s], MAX(symbols[s].min, 1) + 1);
        symbols[s].max = MIN(symbols[s].max, graph->symbols[s].max);
        symbols[s].typical = bucket->shape.typical[s];
    }
    graph_set_symbols(copy, symbols);
    return copy;
}

/* Whether sizes below the shape's typical ones could still want other kernels. */
static bool is_large(const Graph *graph, BucketShape shape)
{
    for (int i = 0; i < graph->tensor_count; i++) {
        Extent count = extent_product(graph->tensors[i]->dims, graph->tensors[i]->rank);
        if (extent_symbols(count) & shape.counted && shape_typical(&shape, count) > SMALL_ELEMENTS)
            return true;
    }
    return false;
}

bool graph_volume_range(Arena *arena, const Graph *graph, Condition *range)
{
    Extent volume = extent_of(1);
    for (int s = 0; s < graph->symbol_count; s++)
        if (graph->work_symbols >> s & 1)
            volume = extent_mul(volume, extent_never_zero(extent_symbol(s, &graph->symbols[s])));
    if (volume.max == volume.min)
        return false;
    *range = (Condition){size_of(arena, volume), volume.min, volume.max};
    return is_large(graph, shape_within(graph, volume.max, volume.max));
}

/* A very wide range gets wider buckets. */
static int64_t bucket_ratio(Condition range)
{
    for (int64_t ratio = BUCKET_RATIO;; ratio *= 2) {
        int64_t left = range.max / range.min;
        for (int i = 1; i < MOST_GRAPH_BUCKETS; i++)
            left /= ratio;
        if (left <= LAST_BUCKET_RATIO || ratio == MOST_BUCKET_RATIO)
            return ratio;
    }
}

int graph_buckets(Arena *arena, const Graph *graph, ShapeBucket buckets[MOST_GRAPH_BUCKETS])
{
    buckets[0] = (ShapeBucket){0};
    Condition range;
    if (!graph_volume_range(arena, graph, &range) || range.max / BUCKET_RATIO < range.min)
        return 1;

    const int64_t ratio = bucket_ratio(range);
    Condition volumes = range;
    for (int count = 1;; count++, volumes.max /= ratio) {
        volumes.min = volumes.max / ratio + 1;
        const BucketShape shape = shape_within(graph, volumes.min, volumes.max);
        const bool last =
            count == MOST_GRAPH_BUCKETS || volumes.min <= range.min || !is_large(graph, shape);
        if (last)
            volumes.min = 0;
        buckets[count - 1] =
            (ShapeBucket){.when[BY_VOLUME] = volumes, .shape = shape, .timed_shape = shape};
        if (last)
            return count;
    }
}

/* The volumes up to `most`, covered by boxes that grow by `ratio` along each symbol. */
typedef struct {
    const Graph *graph;
    const Size *size;
    int64_t most, ratio;
    Bounds box[MAX_SYMBOLS];
} Cover;

/* `near` is the product of the earlier symbols at the box's near corner. */
static int64_t bound_from(Cover *cover, int number, int64_t near)
{
    if (number == cover->graph->symbol_count)
        return size_bound(cover->size, cover->box);
    const Symbol *symbol = &cover->graph->symbols[number];
    Bounds *side = &cover->box[number];
    *side = (Bounds){symbol->min, symbol->max};
    if (!(cover->graph->work_symbols >> number & 1))
        return bound_from(cover, number + 1, near);
    int64_t bound = 0;
    for (const int64_t last = MIN(symbol->max, cover->most / near); side->low <= last;
         side->low = side->high + 1) {
        const int64_t low = MAX(side->low, 1);
        side->high = MIN(saturating_mul(low, cover->ratio) - 1, last);
        const int64_t inner = bound_from(cover, number + 1, near * low);
        bound = MAX(bound, inner);
    }
    return bound;
}

int64_t bucket_bound(const Graph *graph, const ShapeBucket *bucket, const Size *size)
{
    /* More symbols get larger boxes, which keeps their number within a few thousand. */
    static const int64_t ratios[MAX_SYMBOLS + 1] = {2, 2, 2, 2, 4, 16, 64, 256, 1024};
    Cover cover = {graph, size, bucket->when[BY_VOLUME].max,
                   .ratio = ratios[__builtin_popcount(graph->work_symbols)]};
    return bound_from(&cover, 0, 1);
}
