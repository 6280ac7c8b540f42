// From accumulators to the epilogue. The sums pass through LDS, so that each lane gets a vector of
// neighbours in a row and a wave's stores coalesce, whatever the matrix instruction's layout.
//
//   Gemm::vector_width       results that the epilogue takes at once
//   Gemm::has_result(...)    Whether a vector of results exists. `col` counts vectors.
//   Gemm::Inputs             What the epilogue reads for one vector.
//   Gemm::load_inputs(...)   Loads that, ahead of the sums.
//   Gemm::finish(...)        The epilogue of one vector. With split-K, it only saves the sums.
#include "contract/statistics.hip"
#include "contract/work.hip"
#include "matrix.hip"

namespace hgc {

// A wave's 16 x 32 sums. Its swizzle suits both the writes and the reads on every chip.
template <class Sum> struct SumTile {
    static constexpr u32 cols = 32, pitch = cols * sizeof(Sum), bytes = 16 * pitch;
    char *base;

    HGC_FN char *at(u32 row, u32 col) const
    {
        const u32 swizzle = (0x47126530 >> row % 8 * 4 & 7) ^ row / 8;
        return base + row * pitch + (col * sizeof(Sum) ^ swizzle * 16);
    }

    template <class M> HGC_FN void write(u32 first, const typename M::Acc &acc) const
    {
        constexpr int run = least<int>(M::run, 16 / sizeof(Sum));
#pragma unroll
        for (int e = 0; e < M::count; e += run) {
            Vec<Sum, run> part;
#pragma unroll
            for (int i = 0; i < run; i++)
                part[i] = acc[e + i];
            write_lds(at(M::row(e), first + M::col(e)), part);
        }
    }

    template <int N> HGC_FN void rewrite(u32 row, u32 col, const Vec<Sum, N> &values) const
    {
        constexpr int run = least<int>(N, 16 / sizeof(Sum));
#pragma unroll
        for (int i = 0; i < N / run; i++)
            write_lds(at(row, col + i * run), bit_cast<Vec<Vec<Sum, run>, N / run>>(values)[i]);
    }

    template <int N> HGC_FN Vec<Sum, N> read(u32 row, u32 col) const
    {
        constexpr int run = least<int>(N, 16 / sizeof(Sum));
        Vec<Vec<Sum, run>, N / run> parts;
#pragma unroll
        for (int i = 0; i < N / run; i++)
            parts[i] = read_lds<Vec<Sum, run>>(at(row, col + i * run));
        return bit_cast<Vec<Sum, N>>(parts);
    }
};

// For split-K: saves a vector of sums where contract/merge.hip finds it.
template <class Gemm, class Sum, class Index, class Sums>
HGC_FN void save_partial_sums(const Gemm &gemm, Sum *partial, Index split, Index batch, Index row,
                              Index col, const Sums &sums)
{
    const Index place =
        ((split * gemm.batches + batch) * gemm.rows + row) * gemm.cols + col * Gemm::vector_width;
    store<16>(partial, place * Gemm::products,
              bit_cast<Vec<Sum, Gemm::products * Gemm::vector_width>>(sums));
}

// Adds the `Cols` columns of results that a SumTile now holds, from row `row`, to their
// statistics. Lanes share the rows out. With `ends` it saves the state: see contract/statistics.hip.
template <int Cols, class Gemm, class Index>
HGC_FN void gather_statistics(const Gemm &gemm, typename Gemm::Statistic &state, SumTile<float> tile,
                              Index row, typename Gemm::Statistic *saved, bool ends)
{
    constexpr int count = 16 * Cols / wave_size;
    const u32 first = lane_id() / Cols * count;
    wave_barrier();
    add_rows<count>(gemm, state, row + first, [&](int r) HGC_LAMBDA {
        return read_lds<float>(tile.at(first + r, lane_id() % Cols));
    });
    if (!ends)
        return;
    state = wave_reduce<Cols, wave_size>(state, [](auto a, const auto &b) HGC_LAMBDA {
        a.merge(b);
        return a;
    });
    if (saved && lane_id() < Cols) {
        if constexpr (Gemm::carries_statistics)
            state.merge(*saved);
        *saved = state;
    }
    state = {};
}

// Finishes a wave's Down x Across tiles of each product, which start at (`row`, `col`). Rows of
// tiles are `RowStride` apart. `lds` is the wave's own, with room for a SumTile for each product.
// `part` is that of the statistics, if the wave carries one.
template <class M, int Down, int Across, int RowStride = 16, class Gemm, class Index>
HGC_FN void finish_tiles(const Gemm &gemm, const Work<Index> &work, Index row, Index col,
                         const typename M::Acc (&acc)[Down][Gemm::products * Across], char *lds,
                         Index part = 0)
{
    using Sum = typename M::Sum;
    constexpr int tiles_at_once = Across % 2 ? 1 : 2,
                  vectors = 16 * tiles_at_once / Gemm::vector_width;
    constexpr int iterations = ceil_div(16 * vectors, wave_size);
    // With few iterations, the epilogue's loads for a whole row of tiles go out before any is
    // needed.
    constexpr int loaded_ahead =
        iterations > 4 ? 0
        : sizeof(typename Gemm::Inputs) * iterations * Across / tiles_at_once > 160
            ? 1
            : Across / tiles_at_once;

    // Calls action(row, vector in the SumTile; row, vector in the result), if the lane has a
    // result. With `or_first`, a lane that has none takes the first result's place: that spares a
    // load its branch, behind which it would be waited for before the next one starts.
    const auto for_own_vector = [&](int i, int j, int iteration, bool or_first, auto action) HGC_LAMBDA {
        const u32 place = iteration * wave_size + lane_id(), r = place / vectors,
                  v = place % vectors;
        const Index at_row = row + RowStride * i + r,
                    at_col = (col + 16 * j) / Gemm::vector_width + v;
        const bool own = (16 * vectors >= wave_size || r < 16) && gemm.has_result(work.batch, at_row, at_col);
        if (own | (or_first && gemm.has_result(work.batch, 0, 0)))
            action(r, v, own ? at_row : 0, own ? at_col : 0);
    };

    typename StateOf<Gemm>::Type states[Across / tiles_at_once];
    // Loops, and not repeat(): the compiler then simplifies the epilogue once, before it copies it.
#pragma unroll
    for (int i = 0; i < Down; i++) {
        typename Gemm::Inputs inputs[Across / tiles_at_once][loaded_ahead ? iterations : 1];
#pragma unroll
        for (int group = 0; group < Across / tiles_at_once; group++) {
            const int j = group * tiles_at_once;
            if (loaded_ahead > 0 && group % greatest(loaded_ahead, 1) == 0) {
#pragma unroll
                for (int n = 0; n < loaded_ahead * iterations; n++) {
                    // Or a register that a skipped load leaves alone is held for the whole kernel.
                    if constexpr (predicated_loads)
                        inputs[group + n / iterations][n % iterations] = {};
                    for_own_vector(i, j + n / iterations * tiles_at_once, n % iterations, !predicated_loads,
                                   [&](u32, u32, Index r, Index c) HGC_LAMBDA {
                                       inputs[group + n / iterations][n % iterations] =
                                           gemm.load_inputs(work.batch, r, c);
                                   });
                }
            }
            wave_barrier();
#pragma unroll
            for (int n = 0; n < Gemm::products * tiles_at_once; n++)
                SumTile<Sum>{lds + n / tiles_at_once * SumTile<Sum>::bytes}.template write<M>(
                    n % tiles_at_once * 16,
                    acc[i][n / tiles_at_once * Across + j + n % tiles_at_once]);
            wave_barrier();

            constexpr int unrolled = loaded_ahead ? iterations : 2;
#pragma unroll unrolled
            for (int iteration = 0; iteration < iterations; iteration++)
                for_own_vector(
                    i, j, iteration, false, [&](u32 r, u32 v, Index at_row, Index at_col) HGC_LAMBDA {
                        Vec<Vec<Sum, Gemm::vector_width>, Gemm::products> sums;
#pragma unroll
                        for (int p = 0; p < Gemm::products; p++)
                            sums[p] =
                                SumTile<Sum>{lds + p * SumTile<Sum>::bytes}
                                    .template read<Gemm::vector_width>(r, v * Gemm::vector_width);
                        const typename Gemm::Inputs in = loaded_ahead
                                                             ? inputs[group][iteration]
                                                             : gemm.load_inputs(work.batch, at_row, at_col);
                        if constexpr (has_statistics<Gemm>) {
                            Vec<float, Gemm::vector_width> stored;
                            gemm.finish(0, work.batch, at_row, at_col, sums, in, stored);
                            SumTile<Sum>{lds}.rewrite(r, v * Gemm::vector_width, stored);
                        } else {
                            gemm.finish(work.split, work.batch, at_row, at_col, sums, in);
                        }
                    });
            if constexpr (has_statistics<Gemm>) {
                constexpr bool carries = Gemm::carries_statistics;
                const Index at_row = row + RowStride * i;
                gather_statistics<16 * tiles_at_once>(
                    gemm, states[group], {lds}, at_row,
                    statistic_at(gemm, carries ? part : row % gemm.statistic_length / (16 * Down), work.batch,
                                 carries ? at_row : row, col + 16 * j + lane_id()),
                    carries || i == Down - 1);
            }
        }
    }
}

} // namespace hgc
