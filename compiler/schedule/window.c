#include "schedule/window.h"

#include "schedule/lanes.h"
#include "schedule/reduce.h"

enum { MOST_LANES = 8, MOST_WEIGHTS = 100, MOST_STATE_BYTES = 256, MOST_UNROLLED = 200 };

static const Value *taps_of(const Group *group)
{
    return ((const Value *)g_ptr_array_index(group->anchors, 0))->args[0];
}

static bool shrinks(const Group *group)
{
    return taps_of(group)->spread >= 2 * group->rows.count.typical;
}

/* The longest strip that pays. Windows that step over their input overlap little, and then a strip
 * shares only the filter, if there is one, or makes up for narrow loads. */
static int longest_strip(const Fusion *fusion, const Group *group, int lanes)
{
    const Value *taps = taps_of(group);
    if (!shrinks(group))
        return 7;
    Coords at = coords_axes(fusion->ir->pool, taps->rank, taps->dims);
    return lanes < 4 || group_loads(fusion, group, taps, at)->len > 1 ? 3 : 1;
}

/* Sets the strip by rule, on the fastest axis after the lanes' that some strip divides. */
static void find_strip(WindowSchedule *s, const Fusion *fusion, const Group *group,
                       Choices *choices)
{
    static const int strips[] = {4, 3, 7, 5, 2};
    const Rows *rows = &group->rows;
    int longest = longest_strip(fusion, group, s->lanes);
    for (int k = rows->kept_count - 1; k-- > 0 && s->strip_axis < 0;) {
        for (size_t i = 0; i < G_N_ELEMENTS(strips); i++) {
            int64_t size = (int64_t)strips[i] * s->lanes;
            if (group->domain->dims[rows->kept[k]].factor % strips[i] || rows->count.factor % size)
                continue;
            s->strip_axis = rows->kept[k];
            choices_offer(choices, "strip=%d", strips[i]);
            bool fits = size * state_bytes(group) <= MOST_STATE_BYTES &&
                        rows->length.max * strips[i] <= MOST_UNROLLED;
            bool fills =
                rows->count.typical / size >= 256 * (int64_t)fusion->ir->target->compute_units;
            if (s->strip == 1 && strips[i] <= longest && fits && fills)
                s->strip = strips[i];
        }
    }
}

WindowSchedule schedule_window(const Fusion *fusion, const Group *group, Choices *choices)
{
    const Rows *rows = &group->rows;
    WindowSchedule s = {.strip = 1, .strip_axis = -1};
    s.lanes =
        MIN(reduce_lanes(fusion, group, rows->kept, rows->kept_count, rows->count), MOST_LANES);
    /* Along a spatial axis the lanes make no vector loads, but they share pixels as a strip does.
     */
    if (s.lanes < 4 && rows->kept_count && !shrinks(group) &&
        group->domain->dims[rows->kept[rows->kept_count - 1]].factor % 4 == 0)
        s.lanes = 4;
    /* A thread may hold every tap's weight for each of its lanes. */
    while (s.lanes > 2 && s.lanes * rows->length.max > MOST_WEIGHTS)
        s.lanes /= 2;

    find_strip(&s, fusion, group, choices);
    if (s.strip_axis >= 0) {
        choices_offer(choices, "strip=1");
        s.strip = choose_lanes(choices, "strip", s.strip, group->domain->dims[s.strip_axis]);
    }
    Extent count = extent_div(rows->count, extent_of(s.strip));
    s.lanes = choose_lanes(choices, "lanes", (int)gcd(s.lanes, count.factor), count);
    const Target *target = fusion->ir->target;
    const int64_t moved = 1 + rows->length.max; /* for each output */
    s.threads =
        choose_power(choices, "threads",
                     threads_for(target, 128, count.typical / s.lanes, moved * s.lanes * s.strip),
                     target->wave, 1024);
    choices_offer(choices, "threads=256");
    return s;
}
