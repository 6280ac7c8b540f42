// Non-maximum suppression, with a workgroup for each row. In each round the threads drop the boxes
// that overlap the last one kept, and agree on the best of the rest.
//
//   K::rows                 how many there are
//   K::length               boxes in a row
//   K::kept                 places in a row of the result
//   K::Items                Of the scores: see sort/items.hip.
//   K::Box                  Two opposite corners.
//   K::item(row, at)        Gives a box's score as an item.
//   K::is_admitted(row, at) Whether the score passes its threshold.
//   K::load_box(row, at, b) Gives a box.
//   K::most_overlap()       Gives the threshold for the intersection over the union.
//   K::alive()              A flag for each box. Only one thread touches each.
//   K::put(row, at, index)  Stores the number of the box that belongs at that place.
#include "core/math.hip"
#include "core/wave.hip"
#include "sort/items.hip"

namespace hgc {

// One operation to a statement, so that every compiler rounds alike.
template <class T> HGC_FN T intersection_over_union(const Vec<T, 4> &a, const Vec<T, 4> &b)
{
    T area_a = 1, area_b = 1, common = 1;
#pragma unroll
    for (int d = 0; d < 2; d++) {
        const T low_a = min(a[d], a[d + 2]), high_a = max(a[d], a[d + 2]);
        const T low_b = min(b[d], b[d + 2]), high_b = max(b[d], b[d + 2]);
        area_a *= high_a - low_a;
        area_b *= high_b - low_b;
        common *= max(min(high_a, high_b) - max(low_a, low_b), T(0));
    }
    return common / (area_a + area_b - common);
}

// The whole workgroup must call it.
template <int Threads, class Item> HGC_FN Item first_of_workgroup(Item item, Item *shared)
{
    item = wave_reduce<1, wave_size>(item, [](Item a, Item b) HGC_LAMBDA { return least(a, b); });
    if (lane_id() == 0)
        shared[thread_id() / wave_size] = item;
    barrier();
#pragma unroll
    for (int wave = 0; wave < Threads / wave_size; wave++)
        item = least(item, shared[wave]);
    barrier();
    return item;
}

template <class K> HGC_FN void suppress_overlaps(const K &k, char *lds)
{
    using Index = typename K::Index;
    using Item = typename K::Items::Item;
    const Index row = workgroup_number<K>();
    if (row >= k.rows)
        return;
    auto *alive = k.alive() + row * k.length;
    Index count = 0, last = 0;
    for (typename K::Box last_box{}; count < k.kept; count++) {
        Item best = K::Items::padding();
        for (Index at = thread_id(); at < k.length; at += K::threads) {
            if (count > 0 && !alive[at])
                continue;
            typename K::Box box;
            k.load_box(row, at, box);
            const bool overlaps = intersection_over_union(last_box, box) > k.most_overlap();
            const bool stays = count == 0 ? k.is_admitted(row, at) : at != last && !overlaps;
            alive[at] = stays;
            if (stays)
                best = least(best, k.item(row, at));
        }
        best = first_of_workgroup<K::threads>(best, reinterpret_cast<Item *>(lds));
        if (!(best < K::Items::padding()))
            break;
        last = K::Items::place(best);
        k.load_box(row, last, last_box);
        if (thread_id() == 0)
            k.put(row, count, i32(last));
    }
    for (Index at = count + thread_id(); at < k.kept; at += K::threads)
        k.put(row, at, -1);
}

} // namespace hgc
