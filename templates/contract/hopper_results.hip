// The three epilogues of the Hopper product: plain stores, split-K within a cluster, and TMA
// stores. A wave has `Down` rows of 16 x 16 tiles, 64 rows apart. For each of the workgroup's tiles
// the main loop calls load_early(), fetch() and finish(), and at the very end drain().
//
//   Gemm::store_slots       a wave's LDS buffers for TMA stores, or 0
//   Gemm::Out               The result that TMA stores.
//   Gemm::Addend            An epilogue input for TMA to load.
//   Gemm::has_addend        whether there is one, such as a residual
//   Gemm::extras_by_row     whether the Extras vary along the rows
//   Gemm::ragged_cols       whether tiles overhang the last column
//   Gemm::spare_registers   for loading the Extras early
//   Gemm::Extras            The epilogue's other inputs, for a lane's 2 x 2 results.
//   Gemm::load_extras(...)  Loads those. `pair` counts pairs of columns.
//   Gemm::compute(...)      The epilogue for a pair of columns in rows `row` and `row + 8`.
#include "contract/results.hip"
#include "hardware/hopper.hip"

namespace hgc {

// The part of the statistics that a consumer wave carries.
template <class Gemm> HGC_FN typename Gemm::Index statistics_part(u32 wave)
{
    return workgroup_x() * (4 * Gemm::warpgroups * (Gemm::ping_pong ? 2 : 1)) + wave;
}

// By the epilogue's own loads and stores.
template <class Gemm, int Down> struct PlainResults {
    using Index = typename Gemm::Index;
    static constexpr int across = Gemm::tile_n / 16;
    using M = typename Gemm::Matrix;
    using Sum = typename Gemm::Sum;
    using Row = typename M::Acc[Gemm::products * across];
    const Gemm &gemm;
    char *lds;
    u32 wave;
    Mbarrier arrived;

    HGC_FN void load_early(const Work<Index> &, Index) {}
    HGC_FN void fetch(const Work<Index> &, Index) {}
    HGC_FN void drain() {}

    HGC_FN void finish(const Work<Index> &work, Index row, const Row (&acc)[Down])
    {
        char *own = lds + wave * (Gemm::products * SumTile<Sum>::bytes);
        finish_tiles<M, Down, across, 64>(gemm, work, row, work.col, acc, own, statistics_part<Gemm>(wave));
    }
};

// Split-K within a cluster. Row r of the partial sums is sent to the LDS of workgroup r % split_k,
// which adds them up in order and runs the epilogue.
template <class Gemm, int Down> struct ClusterSumResults : PlainResults<Gemm, Down> {
    using Index = typename Gemm::Index;
    using Sum = typename Gemm::Sum;
    using Base = PlainResults<Gemm, Down>;
    using Base::gemm, Base::lds, Base::arrived;
    static constexpr u32 rows = ceil_div(Gemm::tile_m, Gemm::split_k),
                         vectors = Gemm::tile_n / Gemm::vector_width;
    static constexpr u32 row_bytes = Gemm::products * Gemm::tile_n * 4, pitch = row_bytes + 16;

    HGC_FN void send_rows(const Work<Index> &work, u32 first, u32 valid_rows,
                          const typename Base::Row (&acc)[Down]) const
    {
#pragma unroll
        for (int half = 0; half < 2 * Down; half++) {
            const u32 r = first + half / 2 * 64 + Base::M::row(half % 2 * 2), e = half % 2 * 2;
            const char *to =
                lds + (work.split * rows + r / Gemm::split_k) * pitch + lane_id() % 4 * 16;
            if (r >= valid_rows)
                continue;
#pragma unroll
            for (int j = 0; j < Gemm::products * Base::across; j++) {
                const auto &x = acc[half / 2][j];
                send(r % Gemm::split_k, to + 64 * j,
                     bit_cast<Vec<u32, 4>>(Vec<Sum, 4>{{x[e], x[e + 1], x[e + 4], x[e + 5]}}),
                     arrived);
            }
        }
    }

    // Each lane sent its four columns of a tile together.
    HGC_FN Vec<Sum, Gemm::vector_width> total(u32 row, u32 col) const
    {
        constexpr int run = least(Gemm::vector_width, 2);
        Vec<Sum, Gemm::vector_width> sums = {};
#pragma unroll
        for (int split = 0; split < Gemm::split_k; split++)
#pragma unroll
            for (u32 e = 0, c = col; e < Gemm::vector_width; e += run, c += run) {
                const u32 place = c / 16 * 16 + c / 2 % 4 * 4 + c / 8 % 2 * 2 + c % 2;
                const auto part =
                    read_lds<Vec<Sum, run>>(lds + (split * rows + row) * pitch + 4 * place);
#pragma unroll
                for (int i = 0; i < run; i++)
                    sums[e + i] += part[i];
            }
        return sums;
    }

    HGC_FN void finish(const Work<Index> &work, Index row, const typename Base::Row (&acc)[Down])
    {
        const u32 valid_rows = least<Index>(gemm.rows - work.row, Gemm::tile_m);
        const u32 own_rows = (valid_rows + Gemm::split_k - 1 - work.split) / Gemm::split_k;
        if (thread_id() == 0)
            arrived.arrive_expecting(own_rows * Gemm::split_k * row_bytes);
        send_rows(work, row - work.row, valid_rows, acc);

#pragma unroll 1
        for (u32 place = thread_id(); place < own_rows * vectors;
             place += Gemm::warpgroups * warpgroup_size) {
            const u32 r = place / vectors, v = place % vectors;
            const Index at_row = work.row + r * Gemm::split_k + work.split,
                        at_col = work.col / Gemm::vector_width + v;
            if (!gemm.has_result(work.batch, at_row, at_col))
                continue;
            const typename Gemm::Inputs inputs = gemm.load_inputs(work.batch, at_row, at_col);
            arrived.wait(0);
            Vec<Vec<Sum, Gemm::vector_width>, Gemm::products> sums;
#pragma unroll
            for (int p = 0; p < Gemm::products; p++)
                sums[p] = total(r, p * Gemm::tile_n + v * Gemm::vector_width);
            gemm.finish(0, work.batch, at_row, at_col, sums, inputs);
        }
        // The workgroup must outlive what is sent to it, even if none of that is needed.
        arrived.wait(0);
    }
};

// For one result of 16 bits or in float, Gemm::Out. The epilogue runs on the accumulators as they lie, and a
// wave passes pieces of 16 x Out::box results to TMA stores through its own slots in LDS. If
// Gemm::has_addend, TMA first fills those slots with an operand of the epilogue, Gemm::Addend.
template <class Gemm, int Down> struct TmaResults {
    using Index = typename Gemm::Index;
    using Out = typename Gemm::Out;
    template <class T> using Tile = Vec<T, 8>; // a lane's share of 16 x 16 results
    using Acc = typename Gemm::Matrix::Acc;
    using Slot = LdsTile<typename Out::Type, 16, Out::box>;
    static constexpr int across = Gemm::tile_n / 16, boxes_across = Gemm::tile_n / Out::box,
                         pieces = Down * boxes_across;
    // The epilogue's other loads serve a piece or, if they are the same in all rows, a column of
    // pieces.
    static constexpr int sharing = Gemm::extras_by_row ? 1 : Down, sets = pieces / sharing;
    using Extras = Vec<typename Gemm::Extras, Out::box / 8>;
    static constexpr bool early = sets * sizeof(Extras) <= 4 * Gemm::spare_registers;

    const Gemm &gemm;
    char *lds;
    u32 wave;
    Mbarrier filled;
    u32 phases = 0;
    Extras extras[sets];

    HGC_FN Slot slot(int piece) const
    {
        return {lds + (wave * Gemm::store_slots + piece % Gemm::store_slots) * Slot::bytes};
    }

    HGC_FN Mbarrier barrier_of(int piece) const
    {
        return filled[wave * Gemm::store_slots + piece % Gemm::store_slots];
    }

    // Past the end, the last row and column stand in: the results are dropped.
    HGC_FN Index own_row(Index row, int piece) const
    {
        return least<Index>(row + piece % Down * 64 + lane_id() / 4, gemm.rows - 1);
    }

    HGC_FN Index own_pair(const Work<Index> &work, int piece, int eighth) const
    {
        const Index pair = (work.col + piece / Down * Out::box) / 2 + eighth * 4 + lane_id() % 4;
        return Gemm::ragged_cols ? least<Index>(pair, gemm.cols / 2 - 1) : pair;
    }

    HGC_FN void load_extras(const Work<Index> &work, Index row, int set)
    {
#pragma unroll
        for (int j = 0; j < Out::box / 8; j++)
            extras[set][j] = gemm.load_extras(work.batch, own_row(row, set * sharing),
                                              own_pair(work, set * sharing, j));
    }

    HGC_FN void load_early(const Work<Index> &work, Index row)
    {
#pragma unroll
        for (int set = 0; set < (early ? sets : sizeof(Extras) <= 32); set++)
            load_extras(work, row, set);
    }

    template <class Op> HGC_FN auto corner(const Work<Index> &work, Index row, int piece) const
    {
        return gemm.box_coords(
            Op{}, work.batch, least<Index>(row / 16 + piece % Down * 4, (gemm.rows - 1) / 16),
            least<Index>(work.col / Out::box + piece / Down, (gemm.cols - 1) / Out::box));
    }

    HGC_FN void fetch_piece(const Work<Index> &work, Index row, int piece) const
    {
        using Addend = typename Gemm::Addend;
        barrier_of(piece).arrive_expecting(Slot::bytes);
        tma_load(slot(piece).base, gemm.tensor_map(Addend{}), corner<Addend>(work, row, piece),
                 barrier_of(piece));
    }

    HGC_FN void fetch(const Work<Index> &work, Index row) const
    {
        if constexpr (Gemm::has_addend) {
            if (elect_one()) {
                wait_stores<0>();
#pragma unroll
                for (int piece = 0; piece < pieces; piece++)
                    if (piece < Gemm::store_slots)
                        fetch_piece(work, row, piece);
                    else
                        tma_prefetch(gemm.tensor_map(typename Gemm::Addend{}),
                                     corner<typename Gemm::Addend>(work, row, piece));
            }
            wave_barrier();
        }
    }

    // Where a lane's pair of floats number `i` lies in tile `j` of a piece.
    HGC_FN char *pair_at(int piece, int j, int i) const
    {
        return slot(piece).at(Gemm::Matrix::row(2 * i), 16 * j + Gemm::Matrix::col(2 * i));
    }

    template <class T> HGC_FN Tile<T> read_tile(int piece, int j) const
    {
        if constexpr (sizeof(T) == 2) {
            return bit_cast<Tile<T>>(read_rows<Mma<f16>>(slot(piece), 0, 16 * j));
        } else {
            Vec<Vec<T, 2>, 4> pairs;
#pragma unroll
            for (int i = 0; i < 4; i++)
                pairs[i] = read_lds<Vec<T, 2>>(pair_at(piece, j, i));
            return bit_cast<Tile<T>>(pairs);
        }
    }

    template <class T> HGC_FN void write_tile(int piece, int j, const Tile<T> &tile) const
    {
        if constexpr (sizeof(T) == 2) {
            write_rows(slot(piece), 0, 16 * j, bit_cast<Vec<u32, 4>>(tile));
        } else {
#pragma unroll
            for (int i = 0; i < 4; i++)
                write_lds(pair_at(piece, j, i), bit_cast<Vec<Vec<T, 2>, 4>>(tile)[i]);
        }
    }

    // The results of tile `j` of a piece.
    HGC_FN auto compute(const Work<Index> &work, Index row, int piece, int j,
                               const Acc *acc) const
    {
        Tile<typename Gemm::Addend::Type> addend = {};
        if constexpr (Gemm::has_addend)
            addend = read_tile<typename Gemm::Addend::Type>(piece, j);
        Vec<Vec<float, 4>, 2> out;
#pragma unroll
        for (int h = 0; h < 2; h++) {
            Vec<Vec<typename Gemm::Sum, 4>, Gemm::products> sums;
            Vec<float, 4> added;
#pragma unroll
            for (int e = 0; e < 4; e++) {
                added[e] = widen(addend[4 * h + e]);
#pragma unroll
                for (int p = 0; p < Gemm::products; p++)
                    sums[p][e] = acc[p * across + piece / Down * (Out::box / 16) + j][4 * h + e];
            }
            gemm.compute(work.batch, own_row(row, piece), own_pair(work, piece, 2 * j + h), sums,
                         added, out[h], extras[piece / sharing][2 * j + h]);
        }
        return narrow<typename Out::Type>(bit_cast<Tile<float>>(out));
    }

    // Each lane takes two columns of a piece. Their states are loaded before it is computed.
    struct Pair {
        typename StateOf<Gemm>::Type *place, states[2];
    };

    HGC_FN Pair load_statistics(const Work<Index> &work, Index row, int piece) const
    {
        Pair pair = {};
        if constexpr (has_statistics<Gemm>) {
            if (2 * lane_id() < Out::box)
                pair.place = statistic_at(gemm, statistics_part<Gemm>(wave), work.batch, row + piece % Down * 64,
                                          work.col + piece / Down * Out::box + 2 * lane_id());
#pragma unroll
            for (int e = 0; e < 2 && pair.place; e++)
                pair.states[e] = pair.place[e];
        }
        return pair;
    }

    HGC_FN void add_statistics(Pair pair, Index row, int piece) const
    {
        if constexpr (has_statistics<Gemm>) {
            Vec<typename Out::Type, 2> rows[16];
#pragma unroll
            for (int r = 0; r < 16; r++)
                rows[r] = read_lds<Vec<typename Out::Type, 2>>(slot(piece).at(r, 2 * lane_id() % Out::box));
#pragma unroll
            for (int e = 0; e < 2; e++) {
                add_rows<16>(gemm, pair.states[e], row + piece % Down * 64, [&](int r) { return widen(rows[r][e]); });
                if (pair.place)
                    pair.place[e] = pair.states[e];
            }
            wave_barrier();
        }
    }

    HGC_FN void finish(const Work<Index> &work, Index row,
                       const Acc (&acc)[Down][Gemm::products * across])
    {
        repeat<pieces>([&](auto number) HGC_LAMBDA {
            constexpr int piece = number.value, set = piece / sharing + (sizeof(Extras) <= 32);
            if constexpr (!early && piece % sharing == 0 && set < sets)
                load_extras(work, row, set);
            const Pair statistics = load_statistics(work, row, piece);
            if constexpr (Gemm::has_addend)
                barrier_of(piece).wait((phases + piece / Gemm::store_slots) % 2);
            Tile<typename Out::Type> tiles[Out::box / 16];
#pragma unroll
            for (int j = 0; j < Out::box / 16; j++)
                tiles[j] = compute(work, row, piece, j, acc[piece % Down]);
            if (!Gemm::has_addend && elect_one())
                wait_stores<Gemm::store_slots - 1>();
            wave_barrier();
#pragma unroll
            for (int j = 0; j < Out::box / 16; j++)
                write_tile(piece, j, tiles[j]);
            publish_lds();
            wave_barrier();
            add_statistics(statistics, row, piece);
            if (elect_one()) {
                if (row + piece % Down * 64 < gemm.rows &&
                    work.col + piece / Down * Out::box < gemm.cols)
                    tma_store(gemm.tensor_map(Out{}), corner<Out>(work, row, piece),
                              slot(piece).base);
                commit_stores();
                // With slots to spare, it refills the one before and need not wait for this store.
                constexpr int lag = Gemm::store_slots > 1, next = piece - lag + Gemm::store_slots;
                if constexpr (Gemm::has_addend && piece >= lag && next < pieces) {
                    wait_stores<lag>();
                    fetch_piece(work, row, next);
                }
            }
            wave_barrier();
        });
        phases += pieces / Gemm::store_slots;
    }

    HGC_FN void drain() const
    {
        if (elect_one())
            wait_stores<0>();
        wave_barrier();
    }
};

template <class Gemm, int Down>
using Results = typename Either<(Gemm::store_slots > 0), TmaResults<Gemm, Down>,
                                typename Either<Gemm::cluster_sum, ClusterSumResults<Gemm, Down>,
                                                PlainResults<Gemm, Down>>::Type>::Type;

} // namespace hgc
