// Loads and stores of short vectors, as wide as their alignment allows.
#include "core/types.hip"

namespace hgc {

template <> struct Chunk<1> { using Type = u8; };
template <> struct Chunk<2> { using Type = u16; };
template <> struct Chunk<4> { using Type = u32; };

// The widest access that divides `bytes` and needs no more than `alignment`.
HGC_FN constexpr int chunk_bytes(int bytes, int alignment)
{
    return least(least(bytes & -bytes, alignment), 16);
}

template <int Bytes, int Alignment>
using Chunks = Vec<typename Chunk<chunk_bytes(Bytes, Alignment)>::Type,
                   Bytes / chunk_bytes(Bytes, Alignment)>;

// N elements from `base[offset]`, whose address is a multiple of `Alignment` bytes. Packed elements
// must fill whole bytes, unless there is only one.
template <int N, int Alignment, class T, class Index>
HGC_FN Vec<T, N> load(const T *base, Index offset)
{
    constexpr int bits = bits_of<T>;
    if constexpr (bits >= 8) {
        using Raw = Chunks<N * sizeof(T), Alignment>;
        using Piece = typename Chunk<chunk_bytes(N * sizeof(T), Alignment)>::Type;
        Raw raw;
#pragma unroll
        for (int i = 0; i < int(sizeof(Raw) / sizeof(Piece)); i++)
            raw[i] = reinterpret_cast<const Piece *>(base + offset)[i];
        return bit_cast<Vec<T, N>>(raw);
    } else {
        const u8 *first = reinterpret_cast<const u8 *>(base) + (offset / 8 * bits + offset % 8 * bits / 8);
        Vec<T, N> out;
        if constexpr (N == 1) {
            const u32 shift = u32(offset % 8) * bits % 8;
            const u32 next = 8 % bits && shift + bits > 8 ? first[1] : 0;
            out[0].code = u8((first[0] | next << 8) >> shift & ((1 << bits) - 1));
        } else {
            const Vec<u8, N * bits / 8> bytes = load<N * bits / 8, Alignment>(first, 0);
#pragma unroll
            for (int i = 0; i < N; i++) {
                const u32 two = bytes[i * bits / 8] | bytes[(i * bits + bits - 1) / 8] << 8;
                out[i].code = u8(two >> (i * bits % 8) & ((1 << bits) - 1));
            }
        }
        return out;
    }
}

template <class T, class Index> HGC_FN T load(const T *base, Index offset)
{
    if constexpr (bits_of<T> >= 8)
        return base[offset];
    else
        return load<1, 1>(base, offset)[0];
}

template <int Alignment, class T, int N, class Index>
HGC_FN void store(T *base, Index offset, const Vec<T, N> &value)
{
    static_assert(bits_of<T> >= 8, "packed elements are stored as whole bytes");
    using Raw = Chunks<N * sizeof(T), Alignment>;
    using Piece = typename Chunk<chunk_bytes(N * sizeof(T), Alignment)>::Type;
    const Raw raw = bit_cast<Raw>(value);
#pragma unroll
    for (int i = 0; i < int(sizeof(Raw) / sizeof(Piece)); i++)
        reinterpret_cast<Piece *>(base + offset)[i] = raw[i];
}

template <class Index> struct SignedOf { using Type = i64; };
template <> struct SignedOf<u32> { using Type = i32; };
template <class Index> using Signed = typename SignedOf<Index>::Type;

// a - b, which may be negative. The compiler subtracts in the narrow type.
template <class Index> HGC_FN Signed<Index> difference(Index a, Index b)
{
    return Signed<Index>(i64(a) - i64(b));
}

// Whether 0 <= i < limit, in one comparison: a limit is below every negative number's bits.
template <class Index> HGC_FN bool within(Signed<Index> i, Index limit)
{
    return Index(i) < limit;
}

// By a size of up to 2^30 that is known only at launch. A GPU has no instruction to divide, so the
// loader gives 2^62 over that size, rounded up.
template <class Index> HGC_FN Index divided(Index i, Index size, u64 reciprocal)
{
    if constexpr (sizeof(Index) == 8)
        return i / size;
    else
        return Index(((u64(i) * u32(reciprocal) >> 32) + u64(i) * u32(reciprocal >> 32)) >> 30);
}

template <class Index> HGC_FN Index modulo(Index i, Index size, u64 reciprocal)
{
    return i - divided(i, size, reciprocal) * size;
}

// The nearest index that is within `limit`.
template <class Index> HGC_FN Index clamp_index(Signed<Index> i, Index limit)
{
    return i < 0 ? 0 : least(Index(i), limit - 1);
}

// An index that came from memory, made safe to use.
template <class Index> HGC_FN Index checked_index(i64 i, Index limit)
{
    return i < 0 ? 0 : Index(least(i, i64(limit - 1)));
}

} // namespace hgc
