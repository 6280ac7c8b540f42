/* A bucket of the graph fixes the product of batch and length, but attention's tiles depend on
 * which of the two is large: short sequences want short steps, and a few long ones want splitting.
 */
#include "kernels/attention/pass.h"

/* A bucket serves the lengths up to one of these. */
static const int64_t longest[MOST_LENGTH_BUCKETS] = {INT64_MAX, 4096, 512, 64, 32};

/* The largest value of the one symbol in `length`, which grows with it, that keeps it within
 * `most`. It is below the symbol's range if there is none. */
static int64_t largest_within(const Graph *graph, Extent length, int symbol, int64_t most)
{
    int64_t values[MAX_SYMBOLS] = {0};
    int64_t low = graph->symbols[symbol].min - 1, high = graph->symbols[symbol].max;
    while (low < high) {
        values[symbol] = high - (high - low) / 2;
        if (extent_value(length, values) <= most)
            low = values[symbol];
        else
            high = values[symbol] - 1;
    }
    return low;
}

/* A shape among those volumes, with one symbol from `low` to `high`. False if it has none. */
static bool shape_between(const Graph *graph, Condition volumes, int symbol, int64_t low,
                          int64_t high, BucketShape *shape)
{
    Graph narrowed = *graph;
    Symbol *length = &narrowed.symbols[symbol];
    const bool is_counted = graph->work_symbols >> symbol & 1;
    int64_t others = is_counted ? 1 : INT64_MAX;
    for (int s = 0; s < graph->symbol_count; s++)
        if (s != symbol && graph->work_symbols >> s & 1)
            others = saturating_mul(others, graph->symbols[s].max);
    if (low > high || saturating_mul(MAX(high, 1), others) < volumes.min)
        return false;

    if (length->typical < low || length->typical > high ||
        saturating_mul(length->typical, others) < volumes.min)
        length->typical = MAX(high, 1);
    length->min = length->max = length->typical;
    *shape = shape_within(&narrowed, volumes.min, volumes.value ? volumes.max : INT64_MAX);
    shape->largest[symbol] = high;
    return true;
}

int attention_buckets(const Emitter *emitter, const Attention *attention,
                      ShapeBucket buckets[MOST_LENGTH_BUCKETS])
{
    const Ir *ir = emitter->ir;
    const Condition volumes = emitter->graph_bucket->when[BY_VOLUME];
    const Extent length = extent_is_fixed(attention->keys) ? attention->queries : attention->keys;
    if (!is_power_of_two(extent_symbols(length)) || !extent_is_increasing(length))
        return 0;
    const int symbol = __builtin_ctz(extent_symbols(length));

    g_autoptr(Arena) arena = arena_new();
    const Size *value = size_of(ir->arena, length);
    Choices previous = {0};
    int count = 0;
    for (int i = 0; i < MOST_LENGTH_BUCKETS; i++) {
        const int64_t shorter = i + 1 < MOST_LENGTH_BUCKETS ? longest[i + 1] : -1;
        BucketShape shape;
        if (!shape_between(ir->graph, volumes, symbol,
                           largest_within(ir->graph, length, symbol, shorter) + 1,
                           largest_within(ir->graph, length, symbol, longest[i]), &shape))
            continue;
        Choices rules = choices_of_rules(ir, arena);
        const Task task = {emitter->fusion, emitter->group, NULL, &shape, &rules};
        ScheduledPass passes[MAX_PASSES];
        schedule_passes(&task, attention, passes);
        /* The longer bucket's kernels serve these lengths too. */
        if (count && choices_agree(&rules, &previous))
            continue;
        if (count)
            buckets[count - 1].when[BY_LENGTH].min = longest[i] + 1;
        buckets[count++] =
            (ShapeBucket){{[BY_LENGTH] = {value, 0, MIN(longest[i], length.max)}}, shape, shape};
        previous = rules;
    }
    return count;
}
