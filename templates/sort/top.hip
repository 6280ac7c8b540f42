// Finds the first few items of a long row, in order. A workgroup streams through the row, or through
// a share of it, and queues the items that beat the last one that it would keep. When the queue is
// full it is sorted and cut, which tightens the test, so that most items cost one comparison.
//
//   K::rows                how many there are
//   K::length              of a row
//   K::kept                items that are stored for each share; at most half of the queue
//   K::splits              shares in a row
//   K::held                the queue's length over the workgroup's threads
//   K::unroll              items that a thread has in flight
//   K::Items               See sort/items.hip.
//   K::item(row, at)       Gives the item at that place.
//   K::put(row, at, item)  Stores an item. The shares' results follow one another.
#include "sort/bitonic.hip"

namespace hgc {

template <class K> struct TopQueue {
    using Item = typename K::Items::Item;
    static constexpr u32 capacity = K::threads * K::held;
    Item items[capacity];
    u32 count;

    // Sorts the first `used` items, and leaves `kept` of them. The whole workgroup must call it.
    HGC_FN void cut(u32 used, u32 kept)
    {
        Vec<Item, K::held> own;
#pragma unroll
        for (int i = 0; i < K::held; i++) {
            const u32 at = i * K::threads + thread_id();
            own[i] = at < used ? items[at] : K::Items::padding();
        }
        barrier();
        sort_team<K::threads, K::threads>(own, items);
#pragma unroll
        for (int i = 0; i < K::held; i++)
            if (thread_id() * K::held + i < kept)
                items[thread_id() * K::held + i] = own[i];
        if (thread_id() == 0)
            count = kept;
        barrier();
    }
};

template <class K> HGC_FN void sort_top(const K &k, char *lds)
{
    using Index = typename K::Index;
    using Item = typename K::Items::Item;
    constexpr int step = K::threads * K::unroll;
    TopQueue<K> &queue = *reinterpret_cast<TopQueue<K> *>(lds);
    const Index row = workgroup_number<K>() / K::splits, share = workgroup_number<K>() % K::splits;
    if (row >= k.rows || k.kept == 0)
        return;
    if (thread_id() == 0)
        queue.count = 0;
    barrier();

    // Shares take turns, so that each sees the whole of a row that is nearly in order.
    Item bound = K::Items::padding();
    Index start = share * step;
    for (bool is_last = false; !is_last; start += K::splits * step) {
        is_last = start + K::splits * step >= k.length;
        Vec<Item, K::unroll> waiting;
#pragma unroll
        for (int u = 0; u < K::unroll; u++) {
            const Index at = start + u * K::threads + thread_id();
            const Item item = k.item(row, least<Index>(at, k.length - 1));
            waiting[u] = at < k.length ? item : K::Items::padding();
        }
        for (bool overflows = true; overflows;) {
#pragma unroll
            for (int u = 0; u < K::unroll; u++) {
                if (!(waiting[u] < bound))
                    continue;
                const u32 place = increment_in_lds(&queue.count);
                if (place >= queue.capacity)
                    break;
                queue.items[place] = waiting[u];
                waiting[u] = K::Items::padding();
            }
            barrier();
            const u32 count = queue.count;
            barrier();
            overflows = count > queue.capacity;
            if (overflows || is_last) {
                queue.cut(least(count, u32(queue.capacity)), k.kept);
                bound = queue.items[k.kept - 1];
            }
        }
    }
    for (u32 at = thread_id(); at < k.kept; at += K::threads)
        k.put(row, share * k.kept + at, queue.items[at]);
}

} // namespace hgc
