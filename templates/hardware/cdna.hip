// The matrix layer for CDNA: MFMA. See hardware/tile.hip for what it provides.
//
// A lane's operand is always 16 bytes of one row, which feed one to four instructions. `cols` goes
// in as the instruction's A, so that a lane's results are neighbours in a row.
#include "hardware/amd_memory.hip"

namespace hgc
{

// The OCP and FNUZ types share their instructions; a chip reads one kind.
template <class T> constexpr bool is_e5m2 = is_same<T, e5m2> || is_same<T, e5m2_fnuz>;

// The K of the chip's 16 x 16 x K instruction, for an operand of at most 16 bytes.
template <class T>
constexpr int mfma_k = is_same<T, f16>    ? HGC_MATRIX_K_F16
                       : is_same<T, bf16> ? HGC_MATRIX_K_BF16
                       : is_same<T, i8>   ? HGC_MATRIX_K_I8
                       : sizeof(T) == 1   ? 32
                                          : HGC_MATRIX_K_FLOAT;

template <class R, class C = R> struct Mma {
    using Sum = typename SumOf<R>::Type;
    static constexpr int per_lane = 16 / sizeof(R), depth = 4 * per_lane, count = 4;
    static constexpr int height = 1, run = is_same<R, double> ? 1 : 4;
    static constexpr bool transposes = HGC_HAS_TRANSPOSING_READS && sizeof(R) == 2;
    static constexpr int instructions = depth / mfma_k<R>; // in one add()
    using Acc = Native<Sum, 4>;
    using Rows = Bytes16;
    using Cols = Bytes16;

    static HGC_FN u32 row(int) { return lane_id() % 16; }
    static HGC_FN u32 col(int e)
    {
        return run == 1 ? lane_id() / 16 + 4 * e : lane_id() / 16 * 4 + e;
    }

    static HGC_FN constexpr u32 slot(u32 k)
    {
        return sizeof(R) == 2 ? k / 32 * 32 + k % 16 / 4 * 8 + k / 16 % 2 * 4 + k % 4 : k;
    }

    template <bool IsRows, bool Transposed, class Tile>
    static HGC_FN Bytes16 read(const Tile &tile, u32 first, u32 k)
    {
        const u32 line = lane_id() % 16, group = lane_id() / 16;
        if constexpr (!Transposed)
            return read_lds<Bytes16>(tile.at(first, k, line, group * per_lane));
#if HGC_HAS_TRANSPOSING_READS
        else if constexpr (transposes) {
            using Half = Native<short, 4>;
            const auto half = [&](u32 from) HGC_LAMBDA {
                return __builtin_amdgcn_ds_read_tr16_b64_v4i16(
                    HGC_IN_LDS(Half, tile.at(from, first, lane_id() / 4, line % 4 * 4)));
            };
            return bit_cast<Bytes16>(Vec<Half, 2>{{half(k), half(k + 16)}});
        }
#endif
        else
            return bit_cast<Bytes16>(gather_depths<per_lane>(tile, first, line, k, [&](int e) {
                return sizeof(R) == 2 ? e / 4 * 16 + group * 4 + e % 4 : group * per_lane + e;
            }));
    }

    static HGC_FN Rows to_rows(const Acc *accs)
    {
        return bit_cast<Rows>(round_tiles<R, depth / 16, count>(accs));
    }

    // Instruction `i` of add(). A loop that has many tiles does well to take `i` outermost.
    static HGC_FN void add_part(int i, Acc &acc, const Rows &rows, const Cols &cols)
    {
#define HGC_MFMA(name, Part)                                                                       \
    acc = __builtin_amdgcn_mfma_##name(bit_cast<Vec<Part, instructions>>(cols)[i],                 \
                                       bit_cast<Vec<Part, instructions>>(rows)[i], acc, 0, 0, 0)
#if HGC_MATRIX_K_F16 == 32
        using Halves = Native<_Float16, 8>;
        using Brains = Native<__bf16, 8>;
        using Words = Native<i32, 4>;
        if constexpr (is_same<R, f16>)
            HGC_MFMA(f32_16x16x32_f16, Halves);
        else if constexpr (is_same<R, bf16>)
            HGC_MFMA(f32_16x16x32_bf16, Brains);
#else
        using Halves = Native<_Float16, 4>;
        using Brains = Native<short, HGC_MATRIX_K_BF16 / 4>;
        if constexpr (is_same<R, f16>)
            HGC_MFMA(f32_16x16x16f16, Halves);
#if HGC_MATRIX_K_BF16 == 8
        else if constexpr (is_same<R, bf16>)
            HGC_MFMA(f32_16x16x8bf16, Brains);
#else
        else if constexpr (is_same<R, bf16>)
            HGC_MFMA(f32_16x16x16bf16_1k, Brains);
#endif
#endif
        else if constexpr (is_same<R, float>)
            HGC_MFMA(f32_16x16x4f32, float);
        else if constexpr (is_same<R, double>)
            HGC_MFMA(f64_16x16x4f64, double);
#if HGC_MATRIX_K_I8 == 16
        else
            HGC_MFMA(i32_16x16x16i8, i32);
#else
#if HGC_MATRIX_K_I8 == 64
        else if constexpr (is_same<R, i8>)
            HGC_MFMA(i32_16x16x64_i8, Words);
#else
        else if constexpr (is_same<R, i8>)
            HGC_MFMA(i32_16x16x32_i8, long);
#endif
        else if constexpr (is_e5m2<C> && is_e5m2<R>)
            HGC_MFMA(f32_16x16x32_bf8_bf8, long);
        else if constexpr (is_e5m2<C>)
            HGC_MFMA(f32_16x16x32_bf8_fp8, long);
        else if constexpr (is_e5m2<R>)
            HGC_MFMA(f32_16x16x32_fp8_bf8, long);
        else
            HGC_MFMA(f32_16x16x32_fp8_fp8, long);
#endif
#undef HGC_MFMA
    }

    static HGC_FN void add(Acc &acc, const Rows &rows, const Cols &cols)
    {
#pragma unroll
        for (int i = 0; i < instructions; i++)
            add_part(i, acc, rows, cols);
    }
};

#if !HGC_MATRIX_K_DOUBLE
template <> struct Mma<double> : PlainMma<double> {
};
#endif

// gfx942's XF32 drops a float's last 13 bits, which would shrink every sum a little, and a deep
// network's results by several percent. So the operands first grow by as much as they lose on
// average. That is under one step of TF32, and so leaves alone a number that it holds.
template <class R, class C> struct Tf32Mma : Mma<R, C> {
    using Acc = typename Mma<R, C>::Acc;
    using Pair = Native<R, 2>;
    static constexpr int instructions = 2;

    static HGC_FN void add_part(int i, Acc &acc, const Bytes16 &rows, const Bytes16 &cols)
    {
        constexpr float growth = 1 + 0.7213f * 0x1p-11f;
        acc = __builtin_amdgcn_mfma_f32_16x16x8_xf32(bit_cast<Vec<Pair, 2>>(cols)[i] * growth,
                                                     bit_cast<Vec<Pair, 2>>(rows)[i] * growth, acc, 0, 0, 0);
    }

    static HGC_FN void add(Acc &acc, const Bytes16 &rows, const Bytes16 &cols)
    {
#pragma unroll
        for (int i = 0; i < instructions; i++)
            add_part(i, acc, rows, cols);
    }
};

#if HGC_HAS_SCALED_MATRIX
// How the f8f6f4 instruction is told an operand's type.
template <class T>
constexpr int f8f6f4_format = is_same<T, e4m3> ? 0 : is_same<T, e5m2> ? 1 : is_same<T, e2m3> ? 2 : is_same<T, e3m2> ? 3 : 4;

// That instruction, for 128 terms. A lane has 32 elements of its row, packed from the start of the
// operand. Those of 8 bits are 16 from 16 * (lane / 16), and 16 more from 64 further on; narrower
// ones are all from 32 * (lane / 16). Either way the lane gives the e8m0 scale of the 32 terms from
// 32 * (lane / 16), as that `Byte` of a word.
template <class R, class C, int Byte>
HGC_FN void add_f8f6f4(Native<float, 4> &acc, const Native<i32, 8> &rows, const Native<i32, 8> &cols,
                       u32 row_scale, u32 col_scale)
{
    acc = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(cols, rows, acc, f8f6f4_format<C>,
                                                           f8f6f4_format<R>, Byte, col_scale, Byte, row_scale);
}

// fp8 at twice the rate of Mma, for steps that are long enough.
template <class R, class C = R> struct LongMma : Mma<R, C> {
    using Short = Mma<R, C>;
    static constexpr int depth = 2 * Short::depth, instructions = 1;
    using Rows = Native<i32, 8>;
    using Cols = Rows;

    template <bool IsRows, bool Transposed, class Tile>
    static HGC_FN Rows read(const Tile &tile, u32 first, u32 k)
    {
        return bit_cast<Rows>(Vec<Bytes16, 2>{{Short::template read<IsRows, Transposed>(tile, first, k),
                                               Short::template read<IsRows, Transposed>(tile, first, k + Short::depth)}});
    }

    static HGC_FN void add_part(int, typename Short::Acc &acc, const Rows &rows, const Cols &cols)
    {
        // With both scales a literal 0, the compiler takes the form that has none.
        acc = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(cols, rows, acc, f8f6f4_format<C>,
                                                               f8f6f4_format<R>, 0, 0, 0, 0);
    }
};
#endif

// 16-bit operands through the float instruction, which has a quarter of the rate.
template <class T> struct WidenedMma : Mma<T> {
    using Acc = typename Mma<T>::Acc;

    static HGC_FN void add_part(int i, Acc &acc, const Bytes16 &rows, const Bytes16 &cols)
    {
        static_assert(Mma<T>::instructions == 2);
        u64 row = bit_cast<Vec<u64, 2>>(rows)[i], col = bit_cast<Vec<u64, 2>>(cols)[i];
        // Unrolled, the widened operands would be kept in registers, and the kernel would spill.
#pragma unroll 1
        for (int e = 0; e < 4; e++, row >>= 16, col >>= 16)
            acc = __builtin_amdgcn_mfma_f32_16x16x4f32(widen(bit_cast<T>(u16(col))),
                                                       widen(bit_cast<T>(u16(row))), acc, 0, 0, 0);
    }

    static HGC_FN void add(Acc &acc, const Bytes16 &rows, const Bytes16 &cols)
    {
#pragma unroll
        for (int i = 0; i < Mma<T>::instructions; i++)
            add_part(i, acc, rows, cols);
    }
};

// For chips whose 16-bit instructions flush subnormal operands and sums: see hardware/subnormal.hip.
//
// Times 2^10, every half is normal, and exact unless it was 64 or more. A bfloat16 is left as it is,
// and is safe from 2^-56 up: products of those are multiples of the least normal float.
template <class T, class C = T> struct FlushingMma : Mma<T, C> {
    using Fallback = WidenedMma<T>;
    static constexpr bool is_half = is_same<T, f16>;
    static constexpr float scale = is_half ? 1024 : 1;
    using Halves = Native<_Float16, 2>;
    using Codes = Native<u16, 2>;

    // `evidence` is two 16-bit numbers that start as 0. For half they become NaN on an overflow. For
    // bfloat16 they are the largest -2 * code, which drops the sign and keeps 0 the least.
    template <class Operand> static HGC_FN Operand prepare(const Operand &operand, u32 &evidence)
    {
        constexpr int count = sizeof(Operand) / 4;
        auto words = bit_cast<Vec<u32, count>>(operand);
#pragma unroll
        for (int i = 0; i < count; i++) {
            if constexpr (is_half) {
                const Halves scaled = bit_cast<Halves>(words[i]) * _Float16(scale);
                words[i] = bit_cast<u32>(scaled);
                evidence = bit_cast<u32>(scaled * _Float16(0) + bit_cast<Halves>(evidence));
            } else {
                const Codes negated = bit_cast<Codes>(words[i]) * u16(0xfffe);
                evidence = bit_cast<u32>(__builtin_elementwise_max(negated, bit_cast<Codes>(evidence)));
            }
        }
        return bit_cast<Operand>(words);
    }

    // Whether any lane of the wave has seen an operand that is not safe.
    static HGC_FN bool is_inexact(u32 evidence)
    {
        constexpr u32 least_safe_code = (127 - 56) << 7;
        const u32 larger = greatest(evidence >> 16, evidence & 0xffff);
        return any_lane(is_half ? (evidence & 0x7fff7fff) != 0
                                : larger > 0x10000 - 2 * least_safe_code);
    }
};

} // namespace hgc
