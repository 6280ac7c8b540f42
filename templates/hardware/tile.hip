// What every matrix layer shares: swizzled LDS tiles, and products by plain multiply-adds.
//
// A wave multiplies 16 x 16 tiles through Mma<R, C>, for operands of types R and C:
//
//     acc[row][col] += sum over k below Mma::depth of rows[row][k] * cols[col][k]
//
//     Acc, Rows, Cols    a lane's share of each; `Acc acc = {}` is zero
//     Sum, count         the type and number of the elements of an Acc
//     row(e), col(e)     where this lane's element e lies; `run` neighbours in e are so in col
//     height             the rows that a lane's elements lie in; its runs take them in turn
//     add(acc, rows, cols)
//     add_part(i, ...)   one of the `instructions` steps of add()
//     transposes         whether a transposing read is as quick as a plain one
//     slot(k)            see read_rows()
//     to_rows(accs)      16-bit types: depth / 16 neighbouring tiles, rounded, as an operand
#include "core/memory.hip"
#include "core/wave.hip"

namespace hgc
{

using Bytes16 = Chunk<16>::Type;

template <bool Choice, class A, class B> struct Either {
    using Type = A;
};
template <class A, class B> struct Either<false, A, B> {
    using Type = B;
};

// Rows x Cols elements in LDS, aligned to 8 rows. A row of 32, 64 or 128 bytes has its 16-byte
// chunks permuted, so that reads of fragments and writes of rows meet no bank conflict. Longer rows
// are cut into panels of Pitch bytes. Hopper's TMA and wgmma use the same layout.
template <class T, int Rows, int Cols, int Pitch = 128> struct LdsTile {
    using Element = T;
    static constexpr u32 size = sizeof(T), rows = Rows, cols = Cols, bytes = Rows * Cols * size;
    static constexpr u32 pitch = least<u32>(Cols * size, Pitch), panel = Rows * pitch;
    static_assert(pitch >= 32 && 128 % pitch == 0 && Cols * size % pitch == 0);

    char *base;

    static HGC_FN u32 swizzle(u32 row) { return row % 8 * pitch / 128 * 16; }

    static HGC_FN u32 offset(u32 row, u32 col)
    {
        return col * size / pitch * panel + row * pitch + (col * size % pitch ^ swizzle(row));
    }

    HGC_FN char *at(u32 row, u32 col) const { return base + offset(row, col); }

    // at(row0 + row, col0 + col), in a form that keeps constants out of registers. 8 divides
    // `row0`, and `col0` is a multiple of a power of two that exceeds `col` and fits a panel.
    HGC_FN char *at(u32 row0, u32 col0, u32 row, u32 col) const
    {
        return base + (col0 * size / pitch * panel + row0 * pitch +
                       (row * pitch + (col0 * size % pitch ^ (col * size ^ swizzle(row)))));
    }

    // The first element of the 16 bytes at `base + 16 * chunk`.
    static HGC_FN u32 row_of(u32 chunk) { return chunk * 16 / pitch % Rows; }
    static HGC_FN u32 col_of(u32 chunk)
    {
        return (chunk * 16 / panel * pitch + (chunk * 16 % pitch ^ swizzle(row_of(chunk)))) / size;
    }
};

// One access of up to 16 bytes, aligned to its size.
template <class V> HGC_FN V read_lds(const char *from)
{
    return bit_cast<V>(*reinterpret_cast<const typename Chunk<sizeof(V)>::Type *>(from));
}

template <class V> HGC_FN void write_lds(char *to, const V &value)
{
    using Raw = typename Chunk<sizeof(V)>::Type;
    *reinterpret_cast<Raw *>(to) = bit_cast<Raw>(value);
}

// The operand for rows `first` to `first + 15` and depths from `k`, out of a tile of [row][depth]
// or, if `Transposed`, of [depth][row]. 16 divides `first`, and M::depth divides `k`.
//
// The transposing reads and to_rows() put depth k where the plain reads put depth M::slot(k). To
// multiply one kind by the other, store the plain operand's depth k at M::slot(k), or depth
// M::slot(k) of the transposed one at k. Four neighbours stay together.
template <class M, bool Transposed = false, class Tile>
HGC_FN typename M::Rows read_rows(const Tile &tile, u32 first, u32 k)
{
    return M::template read<true, Transposed>(tile, first, k);
}

template <class M, bool Transposed = false, class Tile>
HGC_FN typename M::Cols read_cols(const Tile &tile, u32 first, u32 k)
{
    return M::template read<false, Transposed>(tile, first, k);
}

// Elements (first + row, k + depth(e)) of a tile of [depth][row], one access each: the transposing
// read of a chip or a type that has no instruction for it.
template <int N, class Tile, class Depth>
HGC_FN auto gather_depths(const Tile &tile, u32 first, u32 row, u32 k, Depth depth)
{
    Vec<typename Tile::Element, N> out;
#pragma unroll
    for (int e = 0; e < N; e++)
        out[e] = read_lds<typename Tile::Element>(tile.at(k + depth(e), first + row));
    return out;
}

// The type in which products of R are summed.
template <class R> struct SumOf {
    using Type = float;
};
template <> struct SumOf<double> {
    using Type = double;
};
template <> struct SumOf<i8> {
    using Type = i32;
};

// For types that a chip has no matrix instruction for.
template <class T> struct PlainMma {
    using Sum = T;
    static constexpr int depth = 16 / sizeof(T), count = 256 / wave_size, run = 2, instructions = 1;
    static constexpr int height = count / 4; // a lane has that many rows, and four columns
    static constexpr bool transposes = false;
    using Acc = Vec<T, count>;
    using Rows = Vec<Vec<T, depth>, height>;
    using Cols = Vec<Vec<T, depth>, 4>;

    static HGC_FN u32 row(int e) { return lane_id() / 4 + e / 2 % height * 8; }
    static HGC_FN u32 col(int e) { return lane_id() % 4 * 2 + e % 2 + e / 2 / height * 8; }
    static HGC_FN constexpr u32 slot(u32 k) { return k; }

    // Which of this lane's rows and columns make its element e.
    static HGC_FN constexpr int own_row(int e) { return e / 2 % height; }
    static HGC_FN constexpr int own_col(int e) { return e % 2 + e / 2 / height * 2; }

    template <bool IsRows, bool Transposed, class Tile>
    static HGC_FN auto read(const Tile &tile, u32 first, u32 k)
    {
        return read_as<Vec<T, depth>, IsRows, Transposed>(tile, first, k);
    }

    // `Part` is a type for the 16 bytes of one row or column.
    template <class Part, bool IsRows, bool Transposed, class Tile>
    static HGC_FN auto read_as(const Tile &tile, u32 first, u32 k)
    {
        Vec<Part, IsRows ? height : 4> out;
#pragma unroll
        for (int i = 0; i < (IsRows ? height : 4); i++) {
            const u32 line = IsRows ? row(2 * i) : col(i % 2 + i / 2 * 2 * height);
            if constexpr (Transposed)
                out[i] = bit_cast<Part>(
                    gather_depths<depth>(tile, first, line, k, [](int e) { return e; }));
            else
                out[i] = read_lds<Part>(tile.at(first, k, line, 0));
        }
        return out;
    }

    static HGC_FN void add(Acc &acc, const Rows &rows, const Cols &cols)
    {
#pragma unroll
        for (int k = 0; k < depth; k++)
#pragma unroll
            for (int e = 0; e < count; e++) {
                const T a = rows[own_row(e)][k], b = cols[own_col(e)][k];
                acc[e] = multiply_add(a, b, acc[e]);
            }
    }

    static HGC_FN void add_part(int, Acc &acc, const Rows &rows, const Cols &cols)
    {
        add(acc, rows, cols);
    }
};

// Elements of `Count` neighbouring accumulators, rounded to T.
template <class T, int Count, int N, class Acc>
HGC_FN Vec<T, Count * N> round_tiles(const Acc *accs)
{
    Vec<float, Count * N> all;
#pragma unroll
    for (int e = 0; e < Count * N; e++)
        all[e] = accs[e / N][e % N];
    return narrow<T>(all);
}

} // namespace hgc
