#include "schedule/variants.h"

enum {
    BAND_RATIO = 4,
    MOST_BAND_SYMBOLS = 3,
    SMALL_ELEMENTS = 128 * 1024 /* below this a kernel's time is mostly its launch */
};

static int64_t product_except(const int64_t *values, int count, int except)
{
    int64_t product = 1;
    for (int s = 0; s < count; s++)
        product = s == except ? product : saturating_mul(product, values[s]);
    return product;
}

/* Values whose product is near the band's top: the graph's own typical ones if they are in the
 * band, else those moved, the earlier symbols (such as a batch) first. */
static void find_typical(const Graph *graph, const Condition *when, int64_t *typical)
{
    int count = graph->symbol_count;
    for (int s = 0; s < count; s++)
        typical[s] = graph->symbols[s].typical;
    int64_t own = product_except(typical, count, -1);
    for (int s = 0; s < count && (own < when->min || own > when->max); s++)
        typical[s] = CLAMP(when->max / product_except(typical, count, s), graph->symbols[s].min,
                           graph->symbols[s].max);
}

static void retarget(Extent *extents, int count, const int64_t *typical, const int64_t *largest)
{
    for (int i = 0; i < count; i++) {
        extents[i].typical = extent_value(extents[i], typical);
        extents[i].max = extent_value(extents[i], largest);
    }
}

static void release_graph(void *graph)
{
    graph_free(graph);
}

static const Graph *graph_for_band(Arena *arena, const Graph *graph, const Condition *when)
{
    Graph *copy = arena_own(arena, graph_copy(graph), release_graph);
    int64_t least[MAX_SYMBOLS] = {0}, typical[MAX_SYMBOLS] = {0}, largest[MAX_SYMBOLS] = {0};
    find_typical(graph, when, typical);
    for (int s = 0; s < graph->symbol_count; s++)
        least[s] = graph->symbols[s].min;
    for (int s = 0; s < graph->symbol_count; s++) {
        largest[s] =
            MIN(graph->symbols[s].max, when->max / product_except(least, graph->symbol_count, s));
        copy->symbols[s].max = largest[s];
        copy->symbols[s].typical = typical[s];
    }
    for (int i = 0; i < copy->tensor_count; i++) {
        retarget(copy->tensors[i]->dims, copy->tensors[i]->rank, typical, largest);
        retarget(copy->tensors[i]->strides, copy->tensors[i]->rank, typical, largest);
    }
    for (int i = 0; i < copy->node_count; i++) {
        Node *node = copy->nodes[i];
        if (node->kind == NODE_SDPA || node->kind == NODE_SDPA_BWD)
            retarget(&node->sdpa.keys, 1, typical, largest);
        if (node->kind == NODE_CONTRACTION)
            retarget((Extent *)node->contraction.label_extents, node->contraction.label_count,
                     typical, largest);
    }
    return copy;
}

/* Whether sizes below the typical ones could still want other kernels. */
static bool is_large(const Graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++) {
        Extent count = extent_product(graph->tensors[i]->dims, graph->tensors[i]->rank);
        if (!extent_is_fixed(count) && count.typical > SMALL_ELEMENTS)
            return true;
    }
    return false;
}

int variants_of(Arena *arena, const Graph *graph, Variant *variants)
{
    variants[0] = (Variant){.graph = graph};
    Extent volume = extent_of(1);
    int64_t least = 1;
    for (int s = 0; s < graph->symbol_count; s++) {
        volume = extent_mul(volume, extent_symbol(s, &graph->symbols[s]));
        least = saturating_mul(least, graph->symbols[s].min);
    }
    if (graph->symbol_count > MOST_BAND_SYMBOLS || volume.max == INT64_MAX ||
        volume.max / BAND_RATIO < least)
        return 1;

    Condition band = {size_of(arena, volume, graph->symbols), volume.max, volume.max};
    if (!is_large(graph_for_band(arena, graph, &band)))
        return 1;
    /* A very wide range gets wider bands. */
    int64_t ratio = BAND_RATIO;
    while (ratio < 1024 && volume.max / least / ratio / ratio / ratio / ratio / ratio > 256)
        ratio *= 2;
    for (int count = 0;; band.max /= ratio) {
        band.min = band.max / ratio + 1;
        Variant *variant = &variants[count++];
        *variant = (Variant){graph_for_band(arena, graph, &band), band};
        if (count == MOST_VARIANTS || band.min <= least || !is_large(variant->graph)) {
            variant->when.min = 0;
            return count;
        }
    }
}

/* Covers the band with boxes that double along each symbol, and takes each one's far corner. */
static int64_t bound_from(const Variant *variant, const Size *size, int symbol, int64_t near,
                          int64_t *far)
{
    const Graph *graph = variant->graph;
    if (symbol == graph->symbol_count)
        return size_value(size, far);
    int64_t bound = 0, last = MIN(graph->symbols[symbol].max, variant->when.max / near);
    for (int64_t low = graph->symbols[symbol].min; low <= last; low = far[symbol] + 1) {
        far[symbol] = MIN(saturating_add(low, low - 1), last);
        int64_t inner = bound_from(variant, size, symbol + 1, near * low, far);
        bound = MAX(bound, inner);
    }
    return bound;
}

int64_t variant_bound(const Variant *variant, const Size *size)
{
    int64_t far[MAX_SYMBOLS] = {0};
    return bound_from(variant, size, 0, 1, far);
}
