/* The workspace: regions whose lifetimes do not overlap share memory. */
#include "emit/launches.h"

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
        region->bytes = size_of(arena, bytes, emitter->ir->graph->symbols);
        region->first_launch = (int)launches->launches->len;
        g_hash_table_insert(launches->region_of_buffer, (void *)buffer, region);
        g_ptr_array_add(launches->regions, region);
    }
    region->last_launch = (int)launches->launches->len;
    return region;
}

Buffer *emitter_scratch(Emitter *emitter, const char *name, DataType type, int rank,
                        const Extent *dims)
{
    return buffer_new(emitter->arena, name, type, rank, dims, NULL);
}

typedef struct {
    Region *region;
    GPtrArray *rivals;  /* Slot: alive at the same time */
    int64_t start, end; /* at typical sizes; `end` is 0 until it is placed */
    const Size *limit;  /* where it ends at any size, aligned */
} Slot;

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int larger_first(const void *a, const void *b)
{
    return compare((*(Slot *const *)b)->region->bytes->typical,
                   (*(Slot *const *)a)->region->bytes->typical);
}

static int lower_first(const void *a, const void *b)
{
    return compare((*(Slot *const *)a)->start, (*(Slot *const *)b)->start);
}

/* In the lowest gap that its placed rivals leave. */
static void place(Slot *slot)
{
    int64_t bytes = MAX(slot->region->bytes->typical, 1), start = 0;
    g_ptr_array_sort(slot->rivals, lower_first);
    for (guint i = 0; i < slot->rivals->len; i++) {
        const Slot *rival = g_ptr_array_index(slot->rivals, i);
        if (rival->end && rival->start < saturating_add(start, bytes))
            start = MAX(start, rival->end);
    }
    slot->start = start;
    slot->end = saturating_add(start, bytes);
}

/* Places the slots in that order, and returns the position in it of the one that ends highest. */
static guint place_all(const GPtrArray *order)
{
    Slot *const *slots = (Slot *const *)order->pdata;
    guint top = 0;
    for (guint i = 0; i < order->len; i++)
        slots[i]->start = slots[i]->end = 0;
    for (guint i = 0; i < order->len; i++) {
        place(slots[i]);
        top = slots[i]->end > slots[top]->end ? i : top;
    }
    return top;
}

/* Largest first is good but leaves gaps. So the region that sticks out highest is let to choose
 * first, again and again, and the best order seen is kept. */
static void find_places(GPtrArray *order, guint pairs)
{
    enum { MOST_TRIES = 200, MOST_WORK = 2000000 };
    g_ptr_array_sort(order, larger_first);
    g_autoptr(GPtrArray) best = NULL;
    int64_t least = INT64_MAX;
    guint tries = CLAMP(MOST_WORK / (pairs + order->len), 1, MOST_TRIES);
    for (guint top = 1; top && tries; tries--) {
        top = place_all(order);
        Slot *highest = g_ptr_array_index(order, top);
        if (!best || highest->end < least) {
            least = highest->end;
            g_clear_pointer(&best, g_ptr_array_unref);
            best = g_ptr_array_copy(order, NULL, NULL);
        }
        g_ptr_array_insert(order, 0, g_ptr_array_remove_index(order, top));
    }
    place_all(best);
}

/* The order found at typical sizes holds at all: a region starts where the rivals below it end. */
static void settle(Arena *arena, Slot *slot)
{
    const Size *offset = size_constant(arena, 0);
    for (guint i = 0; i < slot->rivals->len; i++) {
        const Slot *rival = g_ptr_array_index(slot->rivals, i);
        if (rival->limit)
            offset = size_apply(arena, SIZE_GREATEST, offset, rival->limit);
    }
    const Size *units = size_with(arena, SIZE_CEIL_DIV, slot->region->bytes, WORKSPACE_ALIGNMENT);
    slot->region->offset = offset;
    slot->limit =
        size_apply(arena, SIZE_ADD, offset, size_with(arena, SIZE_MUL, units, WORKSPACE_ALIGNMENT));
}

const Size *workspace_arrange(Arena *arena, Region *const *regions, guint count)
{
    g_autoptr(Arena) scratch = arena_new();
    Slot *slots = ARENA_NEW(scratch, Slot, count);
    GPtrArray *order = arena_list(scratch);
    for (guint i = 0; i < count; i++) {
        slots[i] = (Slot){.region = regions[i], .rivals = arena_list(scratch)};
        g_ptr_array_add(order, &slots[i]);
    }
    guint pairs = 0;
    /* Regions are listed as they come to life. */
    for (guint i = 0; i < count; i++) {
        for (guint j = i + 1;
             j < count && slots[j].region->first_launch <= slots[i].region->last_launch; j++) {
            g_ptr_array_add(slots[i].rivals, &slots[j]);
            g_ptr_array_add(slots[j].rivals, &slots[i]);
            pairs++;
        }
    }
    if (count)
        find_places(order, pairs);

    const Size *total = size_constant(arena, 0);
    g_ptr_array_sort(order, lower_first);
    for (guint i = 0; i < order->len; i++) {
        Slot *slot = g_ptr_array_index(order, i);
        settle(arena, slot);
        total = size_apply(arena, SIZE_GREATEST, total, slot->limit);
    }
    return total;
}
