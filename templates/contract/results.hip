// From accumulators to the epilogue. The results pass through LDS, so that each lane gets K::vector
// neighbours in a row and a wave's stores coalesce, whatever the matrix instruction's layout.
#include "contract/work.hip"
#include "matrix.hip"

namespace hgc
{

// A wave's 16 x 32 sums. Its swizzle suits both the writes and the reads on every chip.
template <class Sum> struct Strip {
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

// Finishes a wave's Down x Across tiles of each product, which start at (`row`, `col`). Rows of
// tiles are `Apart`. `lds` is the wave's own, with room for a Strip a product.
template <class M, int Down, int Across, int Apart = 16, class K, class Index>
HGC_FN void finish_tiles(const K &k, const Work<Index> &work, Index row, Index col,
                         const typename M::Acc (&acc)[Down][K::products * Across], char *lds)
{
    using Sum = typename M::Sum;
    constexpr int wide = Across % 2 ? 1 : 2, vectors = 16 * wide / K::vector;
    constexpr int turns = ceil_div(16 * vectors, wave_size);
    // With few turns, the epilogue's loads for a whole row of tiles go out before any is needed.
    constexpr int ahead = turns > 4 ? 0
                          : sizeof(typename K::Inputs) * turns * Across / wide > 160
                              ? 1
                              : Across / wide;

    const auto each_turn = [&](int i, int j, int turn, auto action) HGC_LAMBDA {
        const u32 place = turn * wave_size + lane_id(), r = place / vectors, v = place % vectors;
        const Index at_row = row + Apart * i + r, at_col = (col + 16 * j) / K::vector + v;
        if ((16 * vectors >= wave_size || r < 16) && k.has_result(work.batch, at_row, at_col))
            action(r, v, at_row, at_col);
    };

    repeat<Down>([&](auto i) HGC_LAMBDA {
        typename K::Inputs inputs[Across / wide][ahead ? turns : 1];
        repeat<Across / wide>([&](auto strip) HGC_LAMBDA {
            constexpr int j = strip.value * wide;
            if constexpr (ahead > 0 && strip.value % greatest(ahead, 1) == 0) {
#pragma unroll
                for (int n = 0; n < ahead * turns; n++)
                    each_turn(i, j + n / turns * wide, n % turns,
                              [&](u32, u32, Index r, Index c) HGC_LAMBDA {
                                  inputs[strip + n / turns][n % turns] =
                                      k.load_inputs(work.batch, r, c);
                              });
            }
            wave_barrier();
#pragma unroll
            for (int n = 0; n < K::products * wide; n++)
                Strip<Sum>{lds + n / wide * Strip<Sum>::bytes}.template write<M>(
                    n % wide * 16, acc[i][n / wide * Across + j + n % wide]);
            wave_barrier();

            constexpr int unrolled = ahead ? turns : 2;
#pragma unroll unrolled
            for (int turn = 0; turn < turns; turn++)
                each_turn(i, j, turn, [&](u32 r, u32 v, Index at_row, Index at_col) HGC_LAMBDA {
                    Vec<Vec<Sum, K::vector>, K::products> sums;
#pragma unroll
                    for (int p = 0; p < K::products; p++)
                        sums[p] = Strip<Sum>{lds + p * Strip<Sum>::bytes}.template read<K::vector>(
                            r, v * K::vector);
                    k.finish(work.split, work.batch, at_row, at_col, sums,
                             ahead ? inputs[strip][turn]
                                   : k.load_inputs(work.batch, at_row, at_col));
                });
        });
    });
}

} // namespace hgc
