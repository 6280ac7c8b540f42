// The matrix layer for RDNA3 and RDNA4: WMMA. See hardware/tile.hip for what it provides.
//
// An operand is 32 bytes of each row. RDNA4 gives each half of the wave one half of them; RDNA3
// gives both halves all of them. `cols` goes in as the instruction's A, so that a lane's results
// lie in one row.
#include "hardware/amd_memory.hip"

namespace hgc
{

template <class R, class C = R> struct Mma {
    using Sum = typename SumOf<R>::Type;
    static constexpr int chunks = HGC_HAS_DUPLICATED_OPERANDS ? 2 : 1, per_chunk = 16 / sizeof(R);
    static constexpr int depth = 2 * per_chunk, count = 8;
    static constexpr int height = 1, run = HGC_HAS_DUPLICATED_OPERANDS ? 1 : 8;
    static constexpr bool transposes = false;
    static constexpr int instructions = depth / 16;
    using Acc = Native<Sum, 8>;
    using Rows = Vec<Bytes16, chunks>;
    using Cols = Rows;

    static HGC_FN u32 row(int) { return lane_id() % 16; }
    static HGC_FN u32 col(int e)
    {
        return run == 1 ? 2 * e + lane_id() / 16 : lane_id() / 16 * 8 + e;
    }
    static HGC_FN constexpr u32 slot(u32 k) { return k; }

    template <bool IsRows, bool Transposed, class Tile>
    static HGC_FN Rows read(const Tile &tile, u32 first, u32 k)
    {
        const u32 line = lane_id() % 16, from = chunks == 2 ? 0 : lane_id() / 16 * per_chunk;
        if constexpr (Transposed)
            return bit_cast<Rows>(gather_depths<chunks * per_chunk>(
                tile, first, line, k, [&](int e) { return from + e; }));
        Rows out;
#pragma unroll
        for (int i = 0; i < chunks; i++)
            out[i] = read_lds<Bytes16>(tile.at(first, k, line, from + i * per_chunk));
        return out;
    }

    static HGC_FN Rows to_rows(const Acc *accs)
    {
        const Vec<u32, 4> own = bit_cast<Vec<u32, 4>>(round_tiles<R, 1, count>(accs));
#if HGC_HAS_DUPLICATED_OPERANDS
        const Vec<u32, 4> other = exchange<16>(own);
        Vec<u32, 8> all;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const u32 even = lane_id() < 16 ? own[i] : other[i];
            const u32 odd = lane_id() < 16 ? other[i] : own[i];
            all[2 * i] = (even & 0xffff) | odd << 16;
            all[2 * i + 1] = even >> 16 | (odd & 0xffff0000);
        }
        return bit_cast<Rows>(all);
#else
        return bit_cast<Rows>(own);
#endif
    }

    // Instruction `i` of add(). A loop that has many tiles does well to take `i` outermost.
    static HGC_FN void add_part(int i, Acc &acc, const Rows &rows, const Cols &cols)
    {
        using Halves = Native<_Float16, 8 * chunks>;
        using Brains = Native<short, 8 * chunks>;
        using Octets = Native<i32, 2 * chunks>;
#define HGC_PART(Part, operand) bit_cast<Vec<Part, instructions>>(operand)[i]
#if HGC_HAS_DUPLICATED_OPERANDS
#define HGC_BUILTIN(name) __builtin_amdgcn_wmma_##name##_w32
#else
#define HGC_BUILTIN(name) __builtin_amdgcn_wmma_##name##_w32_gfx12
#endif
#define HGC_WMMA(name, Part)                                                                       \
    acc = HGC_BUILTIN(name)(HGC_PART(Part, cols), HGC_PART(Part, rows), acc)
        if constexpr (is_same<R, f16>)
            HGC_WMMA(f32_16x16x16_f16, Halves);
        else if constexpr (is_same<R, bf16>)
            HGC_WMMA(f32_16x16x16_bf16, Brains);
        else if constexpr (is_same<R, i8>)
            acc = HGC_BUILTIN(i32_16x16x16_iu8)(true, HGC_PART(Octets, cols), true,
                                                HGC_PART(Octets, rows), acc, false);
#if HGC_MATRIX_K_E4M3
        else if constexpr (is_same<C, e5m2> && is_same<R, e5m2>)
            HGC_WMMA(f32_16x16x16_bf8_bf8, Octets);
        else if constexpr (is_same<C, e5m2>)
            HGC_WMMA(f32_16x16x16_bf8_fp8, Octets);
        else if constexpr (is_same<R, e5m2>)
            HGC_WMMA(f32_16x16x16_fp8_bf8, Octets);
        else
            HGC_WMMA(f32_16x16x16_fp8_fp8, Octets);
#endif
#undef HGC_WMMA
#undef HGC_BUILTIN
#undef HGC_PART
    }

    static HGC_FN void add(Acc &acc, const Rows &rows, const Cols &cols)
    {
#pragma unroll
        for (int i = 0; i < instructions; i++)
            add_part(i, acc, rows, cols);
    }
};

template <> struct Mma<float> : PlainMma<float> {
};
template <> struct Mma<double> : PlainMma<double> {
};

} // namespace hgc
