#include "codegen/launches.h"

Launches *launches_new(Arena *arena)
{
    Launches launches = {.codes = arena_list(arena),
                         .launches = arena_list(arena),
                         .regions = arena_list(arena),
                         .code_of_text = arena_table(arena, g_str_hash, g_str_equal),
                         .names = arena_table(arena, g_str_hash, g_str_equal),
                         .region_of_buffer = arena_table(arena, NULL, NULL),
                         .partials = arena_table(arena, NULL, NULL)};
    return ARENA_COPY(arena, Launches, &launches, 1);
}

const Region *launches_region(Emitter *emitter, const Buffer *buffer)
{
    Launches *launches = emitter->launches;
    Arena *arena = emitter->arena;
    Region *region = g_hash_table_lookup(launches->region_of_buffer, buffer);
    if (!region) {
        Extent bytes = extent_scale(extent_product(buffer->dims, buffer->rank),
                                    type_info[buffer->type].bits / 8);
        region = ARENA_NEW(arena, Region, 1);
        region->name = buffer->name;
        region->bytes = size_of(arena, bytes);
        /* A load that its guards rule out still reads a buffer's first vector. */
        if (!bytes.min)
            region->bytes = size_with(arena, SIZE_GREATEST, region->bytes, WORKSPACE_ALIGNMENT);
        region->first_launch = (int)launches->launches->len;
        g_hash_table_insert(launches->region_of_buffer, (void *)buffer, region);
        g_ptr_array_add(launches->regions, region);
    }
    region->last_launch = (int)launches->launches->len;
    return region;
}
