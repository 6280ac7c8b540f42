// A bitonic sorting network over items that a team of neighbouring threads holds in registers.
#include "core/prefix.hip"
#include "sort/items.hip"

namespace hgc {

template <class Item> HGC_FN void put_in_order(Item &low, Item &high)
{
    const Item first = low, second = high;
    const bool swapped = second < first;
    low = swapped ? second : first;
    high = swapped ? first : second;
}

// Compares each item with the one whose number differs in the bits of `Mask`.
template <int Mask, class Item, int N> HGC_FN void order_pairs(Vec<Item, N> &items)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < (i ^ Mask))
            put_in_order(items[i], items[i ^ Mask]);
}

// Sorts each run of `Length` items, which must be bitonic.
template <int Length, class Item, int N> HGC_FN void finish_runs(Vec<Item, N> &items)
{
    if constexpr (Length > 1) {
        order_pairs<Length / 2>(items);
        finish_runs<Length / 2>(items);
    }
}

template <int Length, class Item, int N> HGC_FN void sort_runs(Vec<Item, N> &items)
{
    if constexpr (Length > 1) {
        sort_runs<Length / 2>(items);
        order_pairs<Length - 1>(items);
        finish_runs<Length / 2>(items);
    }
}

// Compares the thread's items with those of thread `thread_id() ^ mask`, which are taken backwards
// if `Mirrored`, and keeps the lower or the higher of each pair.
template <int Team, int Threads, bool Mirrored, class Item, int N>
HGC_FN void order_with_thread(Vec<Item, N> &items, u32 mask, bool keeps_lower, Item *shared)
{
    Vec<Item, N> theirs;
    if (Team > wave_size && mask >= wave_size) {
#pragma unroll
        for (int i = 0; i < N; i++)
            shared[i * Threads + thread_id()] = items[i];
        barrier();
#pragma unroll
        for (int i = 0; i < N; i++)
            theirs[i] = shared[i * Threads + (thread_id() ^ mask)];
        barrier();
    } else {
#pragma unroll
        for (int i = 0; i < N; i++)
            theirs[i] = read_lane(items[i], lane_id() ^ mask);
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
        const Item own = items[i], other = theirs[Mirrored ? N - 1 - i : i];
        items[i] = (other < own) == keeps_lower ? other : own;
    }
}

// Afterwards the team's thread t holds places t * N to t * N + N - 1. The whole workgroup must call
// it. A team of several waves needs room for all the workgroup's items in `shared`.
template <int Team, int Threads, class Item, int N>
HGC_FN void sort_team(Vec<Item, N> &items, Item *shared)
{
    sort_runs<N>(items);
#pragma unroll 1
    for (u32 half = 1; half < Team; half *= 2) {
        order_with_thread<Team, Threads, true>(items, 2 * half - 1, !(thread_id() & half), shared);
#pragma unroll 1
        for (u32 step = half / 2; step; step /= 2)
            order_with_thread<Team, Threads, false>(items, step, !(thread_id() & step), shared);
        finish_runs<N>(items);
    }
}

} // namespace hgc
