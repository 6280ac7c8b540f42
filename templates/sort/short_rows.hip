// Sorts rows that fit in the registers of a workgroup, or of a part of one.
//
//   K::rows                 how many there are
//   K::length               of a row
//   K::kept                 items of each sorted row that are stored
//   K::interleaved          whether neighbours in memory belong to different rows
//   K::threads_per_row      threads that share a row
//   K::held                 items that a thread holds
//   K::Items                See sort/items.hip.
//   K::item(row, at)        Gives the item at that place.
//   K::put(row, at, item)   Stores the item that belongs at that place.
#include "sort/bitonic.hip"

namespace hgc {

template <class K> HGC_FN void sort_short_rows(const K &k, char *lds)
{
    using Index = typename K::Index;
    using Item = typename K::Items::Item;
    constexpr int team = K::threads_per_row, run = team * K::held, rows = K::threads / team;
    Item *shared = reinterpret_cast<Item *>(lds);
    const Index first_row = workgroup_number<K>() * rows;
    const Index row = least<Index>(first_row + thread_id() / team, k.rows - 1);

    Vec<Item, K::held> items;
#pragma unroll
    for (int i = 0; i < K::held; i++) {
        const Index at = i * team + thread_id() % team;
        const Item item = k.item(row, least<Index>(at, k.length - 1));
        items[i] = at < k.length ? item : K::Items::padding();
    }
    sort_team<team, K::threads>(items, shared);

    // The items change threads, so that neighbouring ones store to neighbouring addresses. A gap
    // after each thread's items keeps them in different banks.
#pragma unroll
    for (int i = 0; i < K::held; i++)
        shared[thread_id() * (K::held + 1) + i] = items[i];
    barrier();
#pragma unroll 4
    for (u32 i = thread_id(); i < rows * u32(k.kept); i += K::threads) {
        const u32 own = K::interleaved ? i % rows : i / u32(k.kept);
        const u32 at = K::interleaved ? i / rows : i % u32(k.kept), place = own * run + at;
        if (first_row + own < k.rows)
            k.put(first_row + own, at, shared[place + place / K::held]);
    }
}

} // namespace hgc
