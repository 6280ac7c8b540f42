// The reduce family. A row is all the elements that go into one result. A workgroup takes `across`
// rows, with `along` threads on each, and makes one or more passes over them; after each of the first
// `rounds` passes the threads combine their totals, which the later passes can then use.
//
// The order of every sum is fixed, so the same inputs give the same bits.
#include "core/wave.hip"
#include "reduce/reducers.hip"

namespace hgc {

template <class K> struct RowTeam {
    using Index = typename K::Index;
    using Totals = typename K::Totals;
    using Columns = typename K::Columns;

    // Neighbouring threads follow whichever of the two lies contiguous in memory.
    static constexpr int first_bit = K::interleaved ? K::across : 1;
    static constexpr int last_bit = K::interleaved ? wave_size : least(K::along, wave_size);
    static constexpr int in_wave = greatest(last_bit / first_bit, 1);
    static constexpr int waves = K::along / in_wave;

    const K &k;
    char *lds;
    const u32 slot = K::interleaved ? thread_id() % K::across : thread_id() / K::along;
    const u32 place = K::interleaved ? thread_id() / K::across : thread_id() % K::along;

    // Each round has its own part of LDS, so it needs one barrier.
    template <int Round> HGC_FN void combine(Totals &totals, int turn) const
    {
        auto &own = K::round(totals, Constant<Round>{});
        own = wave_reduce<first_bit, last_bit>(own, [](auto a, const auto &b) HGC_LAMBDA {
            a.merge(b);
            return a;
        });
        if constexpr (waves > 1) {
            Totals *shared = reinterpret_cast<Totals *>(lds) + turn % 2 * waves * K::across + slot;
            if (place % in_wave == 0)
                K::round(shared[place / in_wave * K::across], Constant<Round>{}) = own;
            barrier();
            if (Round + 1 < K::passes || place == 0) {
                own = K::round(shared[0], Constant<Round>{});
#pragma unroll
                for (int wave = 1; wave < waves; wave++)
                    own.merge(K::round(shared[wave * K::across], Constant<Round>{}));
            }
        }
    }

    // The row is read once, and stays in registers.
    HGC_FN void hold(Index row, bool live, Totals &totals, Columns *columns, int turn) const
    {
        typename K::Inputs in[K::held];
#pragma unroll
        for (int i = 0; i < K::held; i++)
            if (live && i * K::along + place < k.length)
                in[i] = k.load(row, i * K::along + place);
        repeat<K::passes>([&](auto pass) HGC_LAMBDA {
#pragma unroll
            for (int i = 0; i < K::held; i++)
                if (live && i * K::along + place < k.length)
                    k.pass(pass, row, i * K::along + place, in[i], totals, columns[i]);
            if constexpr (pass.value < K::rounds)
                combine<pass.value>(totals, turn);
        });
    }

    // The row is read in each pass. Workgroups that share it take its stretches in turn.
    HGC_FN void stream(Index row, bool live, Index split, Totals &totals) const
    {
        constexpr Index step = Index(K::along) * K::splits;
        const Index length = live ? k.length : 0;
        Columns none;
        repeat<K::passes>([&](auto pass) HGC_LAMBDA {
            Index at = split * K::along + place;
#pragma unroll 1
            for (; K::unroll > 1 && at + (K::unroll - 1) * step < length; at += K::unroll * step) {
                typename K::Inputs in[K::unroll];
#pragma unroll
                for (int u = 0; u < K::unroll; u++)
                    in[u] = k.load(row, at + u * step);
#pragma unroll
                for (int u = 0; u < K::unroll; u++)
                    k.pass(pass, row, at + u * step, in[u], totals, none);
            }
#pragma unroll 1
            for (; at < length; at += step)
                k.pass(pass, row, at, k.load(row, at), totals, none);
            if constexpr (pass.value < K::rounds)
                combine<pass.value>(totals, 0);
        });
    }

    HGC_FN void reduce(Index tile, Index split, Columns *columns, int turn) const
    {
        const Index row = tile * K::across + slot;
        const bool live = row < k.rows && split < K::splits;
        Totals totals;
        if constexpr (K::held > 0)
            hold(row, live, totals, columns, turn);
        else
            stream(row, live, split, totals);
        if (live && place == 0)
            k.finish(row, split, totals);
    }

    // Adds up the sums down the columns that the workgroup's rows have gathered.
    HGC_FN void finish_columns(Columns *columns, Index workgroup) const
    {
        Columns *shared = reinterpret_cast<Columns *>(lds) + place;
#pragma unroll
        for (int i = 0; i < K::held; i++) {
            if constexpr (K::across > 1) {
                barrier();
                shared[slot * K::along] = columns[i];
                barrier();
#pragma unroll 1
                for (int other = 1; slot == 0 && other < K::across; other++)
                    columns[i].merge(shared[other * K::along]);
            }
            if (slot == 0 && i * K::along + place < k.length)
                k.finish_columns(i * K::along + place, workgroup, columns[i]);
        }
    }
};

template <class K> HGC_FN void reduce_rows(const K &k, char *lds)
{
    using Index = typename K::Index;
    const RowTeam<K> team{k, lds};
    const Index workgroup = workgroup_number<K>(), tiles = ceil_div(k.rows, K::across);
    typename K::Columns columns[greatest(K::held, 1)];
    if constexpr (K::hosts > 0) {
        int turn = 0;
#pragma unroll 1
        for (Index tile = workgroup; tile < tiles; tile += K::hosts)
            team.reduce(tile, 0, columns, turn++);
        team.finish_columns(columns, workgroup);
    } else if constexpr (K::splits > 1) {
        team.reduce(workgroup % tiles, workgroup / tiles, columns, 0);
    } else {
        team.reduce(workgroup, 0, columns, 0);
    }
}

} // namespace hgc
