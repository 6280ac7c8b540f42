// What attention needs beyond the matrix layer, on AMD GPUs.
//
// Keys go in as the instruction's A, so a lane's sums are neighbours in one query's row: softmax
// stays within a lane and its few partners, and the weights are already the next product's operand.
#include "matrix.hip"

namespace hgc::attention
{

using Acc = Mma<f16>::Acc;
constexpr int depth = Mma<f16>::depth, tile_sums = Mma<f16>::count;

// Sum e of a 16 x 16 tile is in row lane_row(row_of(e)) and column lane_column() + column_of(e).
constexpr int lane_rows = 1;
HGC_FN constexpr int row_of(int)
{
    return 0;
}
HGC_FN constexpr int column_of(int e)
{
    return e;
}
HGC_FN u32 lane_row(int)
{
    return lane_id() % 16;
}
HGC_FN u32 lane_column()
{
    return lane_id() / 16 * tile_sums;
}

// RDNA3 gives a lane every other column. Storing row r of the other operand at this place in LDS
// makes them neighbours, as on the other chips.
constexpr bool interleaved = Mma<f16>::run == 1;
HGC_FN u32 stored_row(u32 r)
{
    return interleaved ? r / 16 * 16 + r % 8 * 2 + r / 8 % 2 : r;
}

template <class F> HGC_FN float across_row(float x, F combine)
{
#if HGC_CDNA >= 4 // these swaps stay out of the LDS pipeline
    const u32 own = bit_cast<u32>(x);
    const auto near =
        bit_cast<Vec<float, 2>>(__builtin_amdgcn_permlane16_swap(own, own, false, false));
    const u32 half = bit_cast<u32>(combine(near[0], near[1]));
    const auto far =
        bit_cast<Vec<float, 2>>(__builtin_amdgcn_permlane32_swap(half, half, false, false));
    return combine(far[0], far[1]);
#else
    return wave_reduce<16, wave_size>(x, combine);
#endif
}

// Results leave in fours, which are neighbours in a row.
constexpr int tile_fours = tile_sums / 4;
HGC_FN constexpr int row_of_four(int)
{
    return 0;
}
HGC_FN u32 column_of_four(int n)
{
    return lane_column() + 4 * n;
}
HGC_FN Vec<float, 4> four_of(const Acc &acc, int n)
{
    return {{acc[4 * n], acc[4 * n + 1], acc[4 * n + 2], acc[4 * n + 3]}};
}

// A lane's eight elements of 16 rows by `depth` columns, in pieces of neighbours.
using Fragment = Vec<u32, 4>;
constexpr int piece_size = 8;
HGC_FN constexpr int row_of_piece(int)
{
    return 0;
}
HGC_FN u32 column_of_piece(int)
{
    return lane_id() / 16 * 8;
}

// RDNA3 wants all of a row in both halves of the wave. Holding half saves registers until then.
template <class T> HGC_FN typename Mma<T>::Rows to_operand(const Fragment &own)
{
    if constexpr (interleaved) {
        Vec<u32, 8> all;
#pragma unroll
        for (int i = 0; i < 4; i++) {
#if HGC_RDNA
            const u32 other =
                __builtin_amdgcn_permlanex16(own[i], own[i], 0x76543210, 0xfedcba98, false, false);
            all[i] = lane_id() < 16 ? own[i] : other;
            all[i + 4] = lane_id() < 16 ? other : own[i];
#endif
        }
        return bit_cast<typename Mma<T>::Rows>(all);
    } else {
        return bit_cast<typename Mma<T>::Rows>(own);
    }
}

// The low halves of two words, or the high ones.
HGC_FN u32 join_halves(u32 first, u32 second, bool high)
{
    return __builtin_amdgcn_perm(second, first, high ? 0x07060302 : 0x05040100);
}

// For weights. Without an instruction for it, bfloat16 takes ties upward at a third of the cost.
template <class T> HGC_FN u32 round_pair(float low, float high)
{
    if constexpr (is_same<T, f16>)
        return to_f16_pair(low, high);
    else if constexpr (Mma<T>::transposes)
        return to_bf16_pair(low, high);
    else
        return join_halves(bit_cast<u32>(low) + 0x8000, bit_cast<u32>(high) + 0x8000, true);
}

// Whether the chip has an instruction for that fp8 type, and four of them as halves.
#if HGC_CDNA >= 3 || HGC_RDNA >= 4
#if HGC_CDNA == 3
template <class T> constexpr bool converts = is_same<T, e4m3_fnuz> || is_same<T, e5m2_fnuz>;
#else
template <class T> constexpr bool converts = is_same<T, e4m3> || is_same<T, e5m2>;
#endif
template <class T> HGC_FN Vec<u32, 2> to_halves(u32 word)
{
#define HGC_PAIR(kind, byte)                                                                       \
    to_f16_pair(__builtin_amdgcn_cvt_f32_##kind(word, byte),                                       \
                __builtin_amdgcn_cvt_f32_##kind(word, byte + 1))
    if constexpr (is_same<T, e4m3> || is_same<T, e4m3_fnuz>)
        return {{HGC_PAIR(fp8, 0), HGC_PAIR(fp8, 2)}};
    else
        return {{HGC_PAIR(bf8, 0), HGC_PAIR(bf8, 2)}};
#undef HGC_PAIR
}
#else
template <class T> constexpr bool converts = false;
template <class T> Vec<u32, 2> to_halves(u32 word);
#endif

// A direct load fills a wave's 1024 bytes of LDS in lane order, so the swizzle goes on its source.
HGC_FN u32 copied_chunk(u32 thread)
{
    return (thread ^ thread / 8) % 8;
}

template <class Memory, class Tile, class Offset>
HGC_FN void copy_chunk(const Memory &memory, const Tile &tile, u32 pass_chunk, u32, u32, bool valid,
                       Offset own, Offset shared)
{
    memory.copy(tile.base + 16 * (pass_chunk + wave_id() * wave_size), valid, own, shared);
}

// An LdsTile for reading. Adding the constant last leaves it to the instruction's offset field.
template <class T, int Rows, int Width> struct PlainTile {
    using Element = T;
    char *base;

    HGC_FN char *at(u32 row0, u32 col0, u32 row, u32 col) const
    {
        const LdsTile<T, Rows, Width> tile = {base};
        return tile.at(0, col0 % 64, row, col) + tile.offset(row0, col0 / 64 * 64);
    }
};

// A Rows x Width tile kept transposed, for chips with no transposing read. Each 16 bytes hold one
// column of eight rows; they are swizzled so that neither writes nor reads meet a bank conflict.
template <int Rows, int Width> struct TransposedTile {
    char *base;

    // The first of the four rows that lie at depth 4 * quad.
    static HGC_FN constexpr u32 first_row(u32 quad)
    {
        return depth == 32 ? quad / 8 * 32 + quad % 2 * 16 + quad / 2 % 4 * 4 : quad * 4;
    }

    // As in LdsTile, for Mma's reads.
    HGC_FN char *at(u32 first, u32 k, u32 line, u32 from) const
    {
        const u32 place = interleaved ? line : line ^ line / 8;
        const u32 own_rows = interleaved ? 0 : from, shared_rows = k + from - own_rows;
        return base + (own_rows / 8 * Width * 16 + (place * 16 ^ (first / 8 & 6) * 16)) +
               (shared_rows / 8 * Width + first) * 16;
    }

    // Stores eight columns from `column` of the four rows of `quad`.
    HGC_FN void write(u32 quad, u32 column, const Vec<Vec<u32, 4>, 4> &rows) const
    {
        const u32 place = stored_row(column) ^ (column / 8 & (interleaved ? 6 : 7));
        const u32 offset = (quad / 2 * Width + place) * 16 + quad % 2 * 8;
#pragma unroll
        for (int i = 0; i < 8; i++)
            write_lds(base + (offset ^ stored_row(i) * 16),
                      Vec<u32, 2>{{join_halves(rows[0][i / 2], rows[1][i / 2], i % 2),
                                   join_halves(rows[2][i / 2], rows[3][i / 2], i % 2)}});
    }
};

} // namespace hgc::attention
