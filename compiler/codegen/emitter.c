#include "codegen/emitter.h"

#include "codegen/launches.h"
#include "graph/sizes.h"

#include <string.h>

Buffer *emitter_scratch(Emitter *emitter, const char *name, DataType type, int rank,
                        const Extent *dims)
{
    return buffer_new(emitter->arena, name, type, rank, dims, NULL);
}

void emitter_cap_scratch(Emitter *emitter, const Buffer *scratch)
{
    Region *region = g_hash_table_lookup(emitter->launches->region_of_buffer, scratch);
    int64_t most = type_bytes(
        scratch->type, shape_largest(emitter->shape, extent_product(scratch->dims, scratch->rank)));
    if (most < region->bytes->max)
        region->bytes = size_with(emitter->arena, SIZE_LEAST, region->bytes, most);
}

void emitter_record_choices(const Emitter *emitter, guint first, const int64_t *symbols)
{
    const GPtrArray *launches = emitter->launches->launches;
    const Choices *choices = emitter->choices;
    for (guint i = first; i < launches->len; i++) {
        Launch *launch = g_ptr_array_index(launches, i);
        if (launch->tuning_key)
            continue;
        launch->schedule = choices_text(choices);
        launch->tuning_key = choices->key.text;
        launch->settings = choices_made(choices);
        launch->candidate_count = (int)choices->candidates->len;
        launch->candidates = (const Schedule *)(void *)choices->candidates->data;
        launch->tuned = choices->tuned != NULL;
        int64_t *values = ARENA_COPY(emitter->arena, int64_t, symbols, MAX_SYMBOLS);
        graph_meet_requirements(emitter->ir->graph, values);
        launch->tuning_symbols = values;
    }
}

void emit_buckets(Emitter *emitter, const ShapeBucket *buckets, int count,
                  void (*emit)(Emitter *emitter, const void *work), const void *work)
{
    Emitter own = *emitter;
    /* A lone bucket needs no condition, and keeps the group's tuning key. */
    if (count <= 1) {
        own.shape = count ? &buckets->shape : NULL;
        emit(&own, work);
        return;
    }
    const GPtrArray *launches = emitter->launches->launches;
    for (const ShapeBucket *bucket = buckets; bucket < buckets + count; bucket++) {
        const guint first = launches->len;
        const Condition *cut = &bucket->when[bucket->when[BY_VOLUME].value ? BY_VOLUME : BY_LENGTH];
        own.shape = &bucket->shape;
        own.choices = choices_up_to(emitter->choices, cut->max);
        emit(&own, work);
        emitter_record_choices(&own, first, bucket->timed_shape.typical);
        for (guint i = first; i < launches->len; i++) {
            Launch *launch = g_ptr_array_index(launches, i);
            memcpy(launch->when, bucket->when, sizeof bucket->when);
        }
    }
}
