// Three ways for a wave's results to leave Hopper's main loop. A wave has `Down` rows of tiles, 64
// rows apart. For each tile the loop calls load_early(), fetch() and finish(), and at last drain().
#include "contract/results.hip"
#include "hardware/hopper.hip"

namespace hgc
{

// By the epilogue's own loads and stores.
template <class K, int Down> struct PlainResults {
    using Index = typename K::Index;
    static constexpr int across = K::tile_n / 16;
    using M = typename K::Matrix;
    using Sum = typename K::Sum;
    using Row = typename M::Acc[K::products * across];
    const K &k;
    char *lds;
    u32 wave;
    Mbarrier arrived;

    HGC_FN void load_early(const Work<Index> &, Index) {}
    HGC_FN void fetch(const Work<Index> &, Index) {}
    HGC_FN void drain() {}

    HGC_FN void finish(const Work<Index> &work, Index row, const Row (&acc)[Down])
    {
        char *own = lds + wave * (K::products * Strip<Sum>::bytes);
        finish_tiles<M, Down, across, 64>(k, work, row, work.col, acc, own);
    }
};

// For a cluster that splits the steps. Row r of the tile is sent to workgroup r % splits, which
// adds its versions up in order and runs the epilogue.
template <class K, int Down> struct GatheredResults : PlainResults<K, Down> {
    using Index = typename K::Index;
    using Sum = typename K::Sum;
    using Base = PlainResults<K, Down>;
    using Base::k, Base::lds, Base::arrived;
    static constexpr u32 rows = ceil_div(K::tile_m, K::splits), vectors = K::tile_n / K::vector;
    static constexpr u32 row_bytes = K::products * K::tile_n * 4, pitch = row_bytes + 16;

    HGC_FN void send_rows(const Work<Index> &work, u32 first, u32 real_rows,
                          const typename Base::Row (&acc)[Down]) const
    {
#pragma unroll
        for (int half = 0; half < 2 * Down; half++) {
            const u32 r = first + half / 2 * 64 + Base::M::row(half % 2 * 2), e = half % 2 * 2;
            const char *to = lds + (work.split * rows + r / K::splits) * pitch + lane_id() % 4 * 16;
            if (r >= real_rows)
                continue;
#pragma unroll
            for (int j = 0; j < K::products * Base::across; j++) {
                const auto &x = acc[half / 2][j];
                send(r % K::splits, to + 64 * j,
                     bit_cast<Vec<u32, 4>>(Vec<Sum, 4>{{x[e], x[e + 1], x[e + 4], x[e + 5]}}),
                     arrived);
            }
        }
    }

    // Each lane sent its four columns of a tile together.
    HGC_FN Vec<Sum, K::vector> total(u32 row, u32 col) const
    {
        constexpr int run = least(K::vector, 2);
        Vec<Sum, K::vector> sums = {};
#pragma unroll
        for (int split = 0; split < K::splits; split++)
#pragma unroll
            for (u32 e = 0, c = col; e < K::vector; e += run, c += run) {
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
        const u32 real_rows = least<Index>(k.rows - work.row, K::tile_m);
        const u32 own_rows = (real_rows + K::splits - 1 - work.split) / K::splits;
        if (thread_id() == 0)
            arrived.arrive_expecting(own_rows * K::splits * row_bytes);
        send_rows(work, row - work.row, real_rows, acc);

#pragma unroll 1
        for (u32 place = thread_id(); place < own_rows * vectors;
             place += K::groups * warpgroup_size) {
            const u32 r = place / vectors, v = place % vectors;
            const Index at_row = work.row + r * K::splits + work.split,
                        at_col = work.col / K::vector + v;
            if (!k.has_result(work.batch, at_row, at_col))
                continue;
            const typename K::Inputs inputs = k.load_inputs(work.batch, at_row, at_col);
            arrived.wait(0);
            Vec<Vec<Sum, K::vector>, K::products> sums;
#pragma unroll
            for (int p = 0; p < K::products; p++)
                sums[p] = total(r, p * K::tile_n + v * K::vector);
            k.finish(0, work.batch, at_row, at_col, sums, inputs);
        }
        // The workgroup must outlive what is sent to it, even if none of that is needed.
        arrived.wait(0);
    }
};

// For one result of 16 bits, K::Out. The epilogue runs on the accumulators as they lie, and a wave
// passes pieces of 16 x Out::box results to bulk stores through K::slots places of its own in LDS.
// If K::adds, bulk loads first fill those places with an operand of the epilogue, K::Addend.
template <class K, int Down> struct BulkResults {
    using Index = typename K::Index;
    using Out = typename K::Out;
    using M = Mma<typename Out::Type>;
    using Acc = typename K::Matrix::Acc;
    using Slot = LdsTile<typename Out::Type, 16, Out::box>;
    static constexpr int across = K::tile_n / 16, strips = K::tile_n / Out::box,
                         pieces = Down * strips;
    // The epilogue's other loads serve a piece or, if they are the same in all rows, a strip.
    static constexpr int sharing = K::extras_by_row ? 1 : Down, sets = pieces / sharing;
    using Extras = Vec<typename K::Extras, Out::box / 8>;
    static constexpr bool early = sets * sizeof(Extras) <= 4 * K::spare_registers;

    const K &k;
    char *lds;
    u32 wave;
    Mbarrier filled;
    u32 laps = 0;
    Extras extras[sets];

    HGC_FN Slot slot(int piece) const
    {
        return {lds + (wave * K::slots + piece % K::slots) * Slot::bytes};
    }

    HGC_FN Mbarrier barrier_of(int piece) const
    {
        return filled[wave * K::slots + piece % K::slots];
    }

    // Past the end, the last row and column stand in: the results are dropped.
    HGC_FN Index own_row(Index row, int piece) const
    {
        return least<Index>(row + piece % Down * 64 + lane_id() / 4, k.rows - 1);
    }

    HGC_FN Index own_pair(const Work<Index> &work, int piece, int eighth) const
    {
        const Index pair = (work.col + piece / Down * Out::box) / 2 + eighth * 4 + lane_id() % 4;
        return K::ragged_cols ? least<Index>(pair, k.cols / 2 - 1) : pair;
    }

    HGC_FN void load_extras(const Work<Index> &work, Index row, int set)
    {
#pragma unroll
        for (int j = 0; j < Out::box / 8; j++)
            extras[set][j] = k.load_extras(work.batch, own_row(row, set * sharing),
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
        return k.corner(Op{}, work.batch,
                        least<Index>(row / 16 + piece % Down * 4, (k.rows - 1) / 16),
                        least<Index>(work.col / Out::box + piece / Down, (k.cols - 1) / Out::box));
    }

    HGC_FN void fetch_piece(const Work<Index> &work, Index row, int piece) const
    {
        using Addend = typename K::Addend;
        barrier_of(piece).arrive_expecting(Slot::bytes);
        bulk_load(slot(piece).base, k.map(Addend{}), corner<Addend>(work, row, piece),
                  barrier_of(piece));
    }

    HGC_FN void fetch(const Work<Index> &work, Index row) const
    {
        if constexpr (K::adds) {
            if (elect_one()) {
                wait_stores<0>();
#pragma unroll
                for (int piece = 0; piece < pieces; piece++)
                    if (piece < K::slots)
                        fetch_piece(work, row, piece);
                    else
                        bulk_prefetch(k.map(typename K::Addend{}),
                                      corner<typename K::Addend>(work, row, piece));
            }
            wave_barrier();
        }
    }

    // The results of tile `j` of a piece.
    HGC_FN Vec<u32, 4> compute(const Work<Index> &work, Index row, int piece, int j,
                               const Acc *acc) const
    {
        Vec<typename K::Addend::Type, 8> addend = {};
        if constexpr (K::adds)
            addend = bit_cast<decltype(addend)>(read_rows<M>(slot(piece), 0, 16 * j));
        Vec<Vec<float, 4>, 2> out;
#pragma unroll
        for (int h = 0; h < 2; h++) {
            Vec<Vec<typename K::Sum, 4>, K::products> sums;
            Vec<float, 4> added;
#pragma unroll
            for (int e = 0; e < 4; e++) {
                added[e] = widen(addend[4 * h + e]);
#pragma unroll
                for (int p = 0; p < K::products; p++)
                    sums[p][e] = acc[p * across + piece / Down * (Out::box / 16) + j][4 * h + e];
            }
            k.compute(work.batch, own_row(row, piece), own_pair(work, piece, 2 * j + h), sums,
                      added, out[h], extras[piece / sharing][2 * j + h]);
        }
        return bit_cast<Vec<u32, 4>>(narrow<typename Out::Type>(bit_cast<Vec<float, 8>>(out)));
    }

    HGC_FN void finish(const Work<Index> &work, Index row,
                       const Acc (&acc)[Down][K::products * across])
    {
        repeat<pieces>([&](auto number) HGC_LAMBDA {
            constexpr int piece = number.value, set = piece / sharing + (sizeof(Extras) <= 32);
            if constexpr (!early && piece % sharing == 0 && set < sets)
                load_extras(work, row, set);
            if constexpr (K::adds)
                barrier_of(piece).wait((laps + piece / K::slots) % 2);
            Vec<u32, 4> tiles[Out::box / 16];
#pragma unroll
            for (int j = 0; j < Out::box / 16; j++)
                tiles[j] = compute(work, row, piece, j, acc[piece % Down]);
            if (!K::adds && elect_one())
                wait_stores<K::slots - 1>();
            wave_barrier();
#pragma unroll
            for (int j = 0; j < Out::box / 16; j++)
                write_rows(slot(piece), 0, 16 * j, tiles[j]);
            publish_lds();
            wave_barrier();
            if (elect_one()) {
                if (row + piece % Down * 64 < k.rows && work.col + piece / Down * Out::box < k.cols)
                    bulk_store(k.map(Out{}), corner<Out>(work, row, piece), slot(piece).base);
                commit_stores();
                // With slots to spare, it refills the one before and need not wait for this store.
                constexpr int lag = K::slots > 1, next = piece - lag + K::slots;
                if constexpr (K::adds && piece >= lag && next < pieces) {
                    wait_stores<lag>();
                    fetch_piece(work, row, next);
                }
            }
            wave_barrier();
        });
        laps += pieces / K::slots;
    }

    HGC_FN void drain() const
    {
        if (elect_one())
            wait_stores<0>();
        wave_barrier();
    }
};

template <class K, int Down>
using Results = typename Either<
    (K::slots > 0), BulkResults<K, Down>,
    typename Either<K::gathers, GatheredResults<K, Down>, PlainResults<K, Down>>::Type>::Type;

} // namespace hgc
