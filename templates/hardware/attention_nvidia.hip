// What attention needs beyond the matrix layer, on NVIDIA GPUs. See hardware/attention_amd.hip for
// what each part means.
#include "matrix.hip"

namespace hgc::attention
{

using Acc = Mma<f16>::Acc;
constexpr int depth = Mma<f16>::depth, tile_sums = Mma<f16>::count;

constexpr int lane_rows = 2;
HGC_FN constexpr int row_of(int e)
{
    return e / 2 % 2;
}
HGC_FN constexpr int column_of(int e)
{
    return e / 4 * 8 + e % 2;
}
HGC_FN u32 lane_row(int r)
{
    return lane_id() / 4 + 8 * r;
}
HGC_FN u32 lane_column()
{
    return lane_id() % 4 * 2;
}
HGC_FN u32 stored_row(u32 r)
{
    return r;
}

template <class F> HGC_FN float across_row(float x, F combine)
{
    return wave_reduce<1, 4>(x, combine);
}

// Two lanes swap pairs, so that a row's stores fill whole 32-byte sectors.
constexpr int tile_fours = 2;
HGC_FN constexpr int row_of_four(int n)
{
    return n;
}
HGC_FN u32 column_of_four(int)
{
    return lane_id() % 2 * 8 + lane_id() / 2 % 2 * 4;
}
HGC_FN Vec<float, 4> four_of(const Acc &acc, int n)
{
    // Written as a conditional, the choice would put the sums in local memory.
    const u32 selector = lane_id() % 2 ? 0x3210 : 0x7654;
    const auto if_odd = [&](float odd, float even) {
        return bit_cast<float>(__byte_perm(bit_cast<u32>(odd), bit_cast<u32>(even), selector));
    };
    Vec<float, 4> four;
#pragma unroll
    for (int e = 0; e < 2; e++) {
        const float left = acc[2 * n + e], right = acc[2 * n + e + 4];
        const float other = exchange<1>(if_odd(left, right));
        four[e] = if_odd(other, left);
        four[e + 2] = if_odd(right, other);
    }
    return four;
}

using Fragment = Vec<u32, 4>;
constexpr int piece_size = 2;
HGC_FN constexpr int row_of_piece(int n)
{
    return n % 2;
}
HGC_FN u32 column_of_piece(int n)
{
    return n / 2 * 8 + lane_column();
}

template <class T> HGC_FN Fragment to_operand(const Fragment &own)
{
    return own;
}

HGC_FN u32 join_halves(u32 first, u32 second, bool high)
{
    return __byte_perm(first, second, high ? 0x7632 : 0x5410);
}

template <class T> HGC_FN u32 round_pair(float low, float high)
{
    return is_same<T, f16> ? to_f16_pair(low, high) : to_bf16_pair(low, high);
}

template <class T> constexpr bool converts = is_same<T, e4m3> || is_same<T, e5m2>;
template <class T> HGC_FN Vec<u32, 2> to_halves(u32 word)
{
    Vec<u32, 2> halves;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if constexpr (is_same<T, e4m3>)
            asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves[i]) : "h"(u16(word >> 16 * i)));
        else
            halves[i] = __byte_perm(word, 0, i ? 0x3424 : 0x1404);
    }
    return halves;
}

HGC_FN u32 copied_chunk(u32 thread)
{
    return thread % 8;
}

template <class Memory, class Tile, class Offset>
HGC_FN void copy_chunk(const Memory &memory, const Tile &tile, u32, u32 row, u32 column, bool valid,
                       Offset own, Offset shared)
{
    memory.template copy_to<16>(tile.at(row, column), valid, own, shared);
}

template <class T, int Rows, int Width> using PlainTile = LdsTile<T, Rows, Width>;

// ldmatrix transposes.
template <int Rows, int Width> struct TransposedTile;

// Makes the compiler finish computing these here, before products start that read them.
template <int Count> HGC_FN void pin_fragments(Vec<Fragment, Count> &fragments)
{
#pragma unroll
    for (int i = 0; i < 4 * Count; i++)
        asm volatile("" : "+r"(fragments[i / 4][i % 4])::"memory");
}

HGC_FN u32 workgroup_count()
{
    return gridDim.x;
}

} // namespace hgc::attention
