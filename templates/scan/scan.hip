// A scan: the running total along each row. A workgroup takes a tile of several rows. It goes on to
// the next tile of the same rows, or, if rows are few, each tile has a workgroup of its own, and
// those pass totals on through memory. The order of the additions depends only on the schedule.
//
//   K::rows                     counted in vectors if they are interleaved
//   K::length                   of a row, in vectors unless rows are interleaved
//   K::interleaved              whether a vector's elements belong to different rows
//   K::width                    elements in a vector
//   K::threads_per_row          threads that share a row
//   K::rows_per_workgroup       rows that a workgroup takes at once
//   K::unroll                   vectors that a thread takes from each tile
//   K::split                    whether each tile has a workgroup of its own
//   K::record_words             32-bit words in the states of one thread's rows
//   K::Number                   The type of the elements.
//   K::State                    A running total: see reduce/reducers.hip.
//   K::load(row, at, x, first)  Gives one vector, and which of its elements start a segment.
//   K::store(row, at, y)        Stores the totals of one vector.
//   K::records()                The ticket counter, then each tile's record. All start as 0.
#include "core/prefix.hip"
#include "reduce/reducers.hip"

namespace hgc {

// A total that starts again where a segment does.
template <class State> struct Segmented {
    State state;
    typename IntegerOfSize<alignof(State)>::Type restarted = 0;

    HGC_FN void merge(const Segmented &later)
    {
        state.merge(later.state);
        if (later.restarted)
            *this = later;
    }
};

template <class State, class T> HGC_FN void scan_element(State &state, T x, bool) { state.add(x); }
template <class State, class T> HGC_FN void scan_element(Segmented<State> &own, T x, bool first)
{
    if (first)
        own = {State{}, 1};
    own.state.add(x);
}

template <class State> HGC_FN auto total_of(const State &state)
{
    if constexpr (requires { state.restarted; })
        return total_of(state.state);
    else if constexpr (requires { state.total(); })
        return state.total();
    else
        return state.value;
}

// One thread's view of a tile. A row's threads form parts, each within a wave, and a part takes a
// contiguous piece of the tile.
template <class K> struct ScanThread {
    using Index = typename K::Index;
    static constexpr int slots = K::interleaved ? K::width : 1; // the thread's rows
    static constexpr int lanes = K::interleaved ? 1 : least(K::threads_per_row, wave_size);
    static constexpr int parts = K::threads_per_row / lanes;
    static constexpr int tile_length = K::threads_per_row * K::unroll;

    struct States {
        Vec<typename K::State, slots> of_row;
        HGC_FN void merge(const States &later) { merge_each(of_row, later.of_row); }
    };
    static_assert(sizeof(States) == 4 * K::record_words);

    const K &k;
    States *shared;
    const u32 place = K::interleaved ? thread_id() / K::rows_per_workgroup
                                     : thread_id() % K::threads_per_row;
    const u32 own_row = K::interleaved ? thread_id() % K::rows_per_workgroup
                                       : thread_id() / K::threads_per_row;

    // Merges the parts' totals. The whole workgroup must call it.
    HGC_FN Prefix<States> part_prefix(const States &own) const
    {
        if constexpr (parts == 1)
            return {States{}, own};
        if (place % lanes == 0)
            shared[place / lanes * K::rows_per_workgroup + own_row] = own;
        barrier();
        Prefix<States> all{};
#pragma unroll 8
        for (int part = 0; part < parts; part++) {
            if (part == place / lanes)
                all.before = all.total;
            all.total.merge(shared[part * K::rows_per_workgroup + own_row]);
        }
        barrier();
        return all;
    }

    // Each word of a record carries its own flag, so no fence is needed.
    HGC_FN u64 *record(Index row, Index tile) const
    {
        const Index rows = ceil_div(k.rows, K::rows_per_workgroup) * K::rows_per_workgroup;
        return reinterpret_cast<u64 *>(k.records()) + 1 + (tile * rows + row) * K::record_words;
    }

    HGC_FN void publish(Index row, Index tile, const States &states) const
    {
        const auto words = bit_cast<Vec<u32, K::record_words>>(states);
#pragma unroll
        for (int i = 0; i < K::record_words; i++)
            publish_word(record(row, tile) + i, 1ull << 32 | words[i]);
    }

    HGC_FN States await(Index row, Index tile) const
    {
        Vec<u32, K::record_words> words;
        for (u64 flags = 0; !flags;) {
            flags = 1;
#pragma unroll
            for (int i = 0; i < K::record_words; i++) {
                const u64 word = poll_word(record(row, tile) + i);
                words[i] = u32(word);
                flags &= word >> 32;
            }
        }
        return bit_cast<States>(words);
    }

    // The total of all earlier tiles. Tiles form batches: the last of each publishes the total up
    // to its end, and the others their own. So every tile merges the same records at every launch.
    HGC_FN States look_back(Index row, Index tile, const States &own) const
    {
        constexpr int each = K::interleaved ? 4 : 1, batch = each * K::threads_per_row;
        const bool ends_batch = tile % batch == batch - 1;
        if (place == 0 && !ends_batch)
            publish(row, tile, own);
        States earlier{};
#pragma unroll 1
        for (int i = 0; i < each; i++) {
            const Index after = tile / batch * batch + place * each + i;
            if (after > 0 && after <= tile)
                earlier.merge(await(row, after - 1));
        }
        earlier = part_prefix(lane_prefix<lanes>(earlier).total).total;
        if (place == 0 && ends_batch) {
            States through = earlier;
            through.merge(own);
            publish(row, tile, through);
        }
        return earlier;
    }

    // `carry` is the total of the earlier tiles. It takes this one in.
    HGC_FN void scan_tile(Index row, Index tile, States &carry) const
    {
        using Vector = Vec<typename K::Number, K::width>;
        const Index start = tile * tile_length + place / lanes * lanes * K::unroll + place % lanes;
        // What lies past the end reaches no total that is stored, so any element can stand for it.
        Vector x[K::unroll];
        Vec<bool, K::width> first[K::unroll] = {};
#pragma unroll
        for (int u = 0; u < K::unroll; u++)
            k.load(least<Index>(row, k.rows - 1), least<Index>(start + u * lanes, k.length - 1),
                   x[u], first[u]);

        States before[K::unroll], piece{};
#pragma unroll
        for (int u = 0; u < K::unroll; u++) {
            States own{};
#pragma unroll
            for (int e = 0; e < K::width; e++)
                scan_element(own.of_row[e % slots], x[u][e], first[u][e]);
            const Prefix<States> in_wave = lane_prefix<lanes>(own);
            before[u] = piece;
            before[u].merge(in_wave.before);
            piece.merge(in_wave.total);
        }
        const Prefix<States> in_tile = part_prefix(piece);
        if constexpr (K::split)
            carry = look_back(row, tile, in_tile.total);
        States base = carry, running = carry;
        base.merge(in_tile.before);
        carry.merge(in_tile.total);

#pragma unroll
        for (int u = 0; u < K::unroll; u++) {
            // Where a part is one thread, each vector follows the one before it.
            if (lanes > 1 || u == 0) {
                running = base;
                running.merge(before[u]);
            }
            Vector y;
#pragma unroll
            for (int e = 0; e < K::width; e++) {
                scan_element(running.of_row[e % slots], x[u][e], first[u][e]);
                y[e] = total_of(running.of_row[e % slots]);
            }
            if (row < k.rows && start + u * lanes < k.length)
                k.store(row, start + u * lanes, y);
        }
    }
};

template <class K> HGC_FN void scan_rows(const K &k, char *lds)
{
    using Index = typename K::Index;
    using Thread = ScanThread<K>;
    const Thread thread{k, reinterpret_cast<typename Thread::States *>(lds + 16)};
    const Index tiles = ceil_div(k.length, Thread::tile_length);
    typename Thread::States carry{};
    if constexpr (K::split) {
        // Tiles go to workgroups as those start, so a tile waits only for ones that are running.
        Index *ticket = reinterpret_cast<Index *>(lds);
        if (thread_id() == 0)
            *ticket = Index(increment_in_memory(reinterpret_cast<u64 *>(k.records())));
        barrier();
        const Index blocks = ceil_div(k.rows, K::rows_per_workgroup);
        if (*ticket / blocks < tiles)
            thread.scan_tile(*ticket % blocks * K::rows_per_workgroup + thread.own_row,
                             *ticket / blocks, carry);
    } else {
        const Index row = workgroup_number<K>() * K::rows_per_workgroup + thread.own_row;
#pragma unroll 1
        for (Index tile = 0; tile < tiles; tile++)
            thread.scan_tile(row, tile, carry);
    }
}

} // namespace hgc
