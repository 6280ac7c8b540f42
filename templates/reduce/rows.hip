// Reductions, norms and softmax. A row is all the elements that go into one result. A workgroup
// takes a few rows and passes over them once or more. After each of the first K::rounds passes, the
// threads that share a row combine their totals, which the later passes can then use. A row is
// either held in registers or streamed from memory in each pass.
//
// The order of every sum is fixed, so the same inputs give the same bits.
//
//   K::rows                   rows, or vectors of them if interleaved
//   K::length                 of a row, in what a thread takes at once
//   K::interleaved            whether a vector spans rows
//   K::threads_per_row        threads that share a row
//   K::rows_per_workgroup     rows that a workgroup takes at once
//   K::passes                 over each row
//   K::rounds                 passes that end in a reduction
//   K::whole_tiles            whether no thread need test that its row exists
//   K::held_vectors           in a thread's registers; 0 to stream the row
//   K::unroll                 streamed vectors that a thread has in flight
//   K::last_vectors           the same after the last whole batch of those; 0 if none is left
//   K::splits                 workgroups that share a row
//   K::persistent_workgroups  the grid, if columns are summed too
//   K::Round0                 The states of one round's reductions.
//   K::Totals                 The states of all the rounds.
//   K::round(totals, n)       Picks one round's states.
//   K::ColumnSums             Sums down the columns, if any.
//   K::Inputs                 What one vector of a row reads, and what its passes keep.
//   K::load(row, at)          Loads the inputs of vector `at` of a row.
//   K::pass(n, row, at, ...)  Pass `n` over that vector: stores results and adds to the totals.
//   K::finish(row, ...)       Stores a row's results, or its states if a merge kernel follows.
//   K::finish_columns(...)    Saves a workgroup's column sums for a merge kernel.
#include "core/wave.hip"
#include "reduce/reducers.hip"

namespace hgc {

template <class K> struct RowReducer {
    using Index = typename K::Index;
    using Totals = typename K::Totals;
    using ColumnSums = typename K::ColumnSums;

    static constexpr int threads_per_row = K::threads_per_row;
    static constexpr int rows_per_workgroup = K::rows_per_workgroup;
    // Between a thread's vectors. Workgroups that split a row take alternate parts of it.
    static constexpr Index step = Index(threads_per_row) * K::splits;

    // Neighbouring threads take neighbours in memory. So the lanes of a wave that share a row
    // differ in the bits from first_bit up to last_bit / 2, and `waves` waves share it.
    static constexpr int first_bit = K::interleaved ? rows_per_workgroup : 1;
    static constexpr int last_bit = K::interleaved ? wave_size : least(threads_per_row, wave_size);
    static constexpr int row_threads_in_wave = greatest(last_bit / first_bit, 1);
    static constexpr int waves = threads_per_row / row_threads_in_wave;

    const K &k;
    char *lds;
    const u32 local_row =
        K::interleaved ? thread_id() % rows_per_workgroup : thread_id() / threads_per_row;
    // The thread's place among those that share its row.
    const u32 place =
        K::interleaved ? thread_id() / rows_per_workgroup : thread_id() % threads_per_row;

    // Combines the totals of the threads that share a row: within each wave, and then through LDS.
    // Each round has its own part of LDS, and iterations alternate between two, so one barrier
    // does.
    template <int Round> HGC_FN void combine(Totals &totals, int iteration) const
    {
        auto &own = K::round(totals, Constant<Round>{});
        own = wave_reduce<first_bit, last_bit>(own, [](auto a, const auto &b) HGC_LAMBDA {
            a.merge(b);
            return a;
        });
        if constexpr (waves > 1) {
            Totals *shared = reinterpret_cast<Totals *>(lds) +
                             iteration % 2 * waves * rows_per_workgroup + local_row;
            if (place % row_threads_in_wave == 0)
                K::round(shared[place / row_threads_in_wave * rows_per_workgroup],
                         Constant<Round>{}) = own;
            barrier();
            if (Round + 1 < K::passes || place == 0) {
                own = K::round(shared[0], Constant<Round>{});
#pragma unroll
                for (int wave = 1; wave < waves; wave++)
                    own.merge(K::round(shared[wave * rows_per_workgroup], Constant<Round>{}));
            }
        }
    }

    // The row is read once, and stays in registers.
    HGC_FN void hold(Index row, bool valid, Totals &totals, ColumnSums *columns,
                     int iteration) const
    {
        typename K::Inputs in[K::held_vectors];
#pragma unroll
        for (int i = 0; i < K::held_vectors; i++) {
            // Behind a branch, each load would be waited for before the next starts. So where loads
            // have no predicate, or look up an index, a thread past the end reads a vector that it
            // will not use.
            const Index at = i * threads_per_row + place;
            if constexpr (!predicated_loads || requires { k.report_faults(); })
                in[i] = k.load(valid ? row : 0, at < k.length ? at : 0);
            else if (valid && at < k.length)
                in[i] = k.load(row, at);
        }
        repeat<K::passes>([&](auto pass) HGC_LAMBDA {
#pragma unroll
            for (int i = 0; i < K::held_vectors; i++)
                if (valid && i * threads_per_row + place < k.length)
                    k.pass(pass, row, i * threads_per_row + place, in[i], totals, columns[i]);
            if constexpr (pass.value < K::rounds)
                combine<pass.value>(totals, iteration);
        });
    }

    // One pass over `Count` of the thread's vectors, from `at`. Unless they are `Whole`, some may lie
    // past the row's end.
    template <int Count, bool Whole, class Pass>
    HGC_FN void stream_batch(Pass pass, Index row, Index at, Totals &totals) const
    {
        const auto exists = [&](int u) { return Whole || at + u * step < k.length; };
        typename K::Inputs in[Count];
        ColumnSums none;
#pragma unroll
        for (int u = 0; u < Count; u++)
            in[u] = k.load(row, exists(u) ? at + u * step : at);
#pragma unroll
        for (int u = 0; u < Count; u++)
            if (exists(u))
                k.pass(pass, row, at + u * step, in[u], totals, none);
    }

    // The row is read in each pass.
    HGC_FN void stream(Index row, bool valid, Index split, Totals &totals) const
    {
        constexpr Index batch = K::unroll * step;
        const Index first = split * threads_per_row + place, rest = k.length / batch * batch;
        repeat<K::passes>([&](auto pass) HGC_LAMBDA {
#pragma unroll 1
            for (Index at = 0; valid && at < rest; at += batch)
                stream_batch<K::unroll, true>(pass, row, first + at, totals);
            if constexpr (K::last_vectors > 0) {
#pragma unroll 1
                for (Index at = first + rest; valid && at < k.length; at += K::last_vectors * step)
                    stream_batch<K::last_vectors, false>(pass, row, at, totals);
            }
            if constexpr (pass.value < K::rounds)
                combine<pass.value>(totals, 0);
        });
    }

    HGC_FN void reduce(Index tile, Index split, ColumnSums *columns, int iteration) const
    {
        const Index row = tile * rows_per_workgroup + local_row;
        const bool valid = (K::whole_tiles && !K::grid_width) || (row < k.rows && split < K::splits);
        Totals totals;
        if constexpr (K::held_vectors > 0)
            hold(row, valid, totals, columns, iteration);
        else
            stream(row, valid, split, totals);
        if (valid && place == 0)
            k.finish(row, split, totals);
    }

    // Adds up the column sums of the threads that held different rows, and saves them.
    HGC_FN void finish_columns(ColumnSums *columns, Index workgroup) const
    {
        ColumnSums *shared = reinterpret_cast<ColumnSums *>(lds) + place;
#pragma unroll
        for (int i = 0; i < K::held_vectors; i++) {
            if constexpr (rows_per_workgroup > 1) {
                barrier();
                shared[local_row * threads_per_row] = columns[i];
                barrier();
#pragma unroll 1
                for (int other = 1; local_row == 0 && other < rows_per_workgroup; other++)
                    columns[i].merge(shared[other * threads_per_row]);
            }
            if (local_row == 0 && i * threads_per_row + place < k.length)
                k.finish_columns(i * threads_per_row + place, workgroup, columns[i]);
        }
    }
};

template <class K> HGC_FN void reduce_rows(const K &k, char *lds)
{
    using Index = typename K::Index;
    const RowReducer<K> reducer{k, lds};
    const Index workgroup = workgroup_number<K>(), tiles = ceil_div(k.rows, K::rows_per_workgroup);
    typename K::ColumnSums columns[greatest(K::held_vectors, 1)];
    if constexpr (K::persistent_workgroups > 0) {
        int iteration = 0;
#pragma unroll 1
        for (Index tile = workgroup; tile < tiles; tile += K::persistent_workgroups)
            reducer.reduce(tile, 0, columns, iteration++);
        reducer.finish_columns(columns, workgroup);
    } else if constexpr (K::splits > 1) {
        reducer.reduce(workgroup % tiles, workgroup / tiles, columns, 0);
    } else {
        reducer.reduce(workgroup, 0, columns, 0);
    }
}

} // namespace hgc
