// The matrix layer for NVIDIA GPUs: mma.sync, ldmatrix and cp.async. See hardware/tile.hip and
// hardware/amd_memory.hip for what it provides.
#include "hardware/tile.hip"

namespace hgc
{

HGC_FN u32 lds_address(const void *pointer)
{
    return u32(__cvta_generic_to_shared(pointer));
}

template <bool Near> struct OffsetOf {
    using Type = u64;
};
template <> struct OffsetOf<true> {
    using Type = u32;
};

template <bool Near> struct Global {
    using Offset = typename OffsetOf<Near>::Type;
    static constexpr bool copies = true;
    const char *base;

    HGC_FN explicit Global(const void *pointer) : base(static_cast<const char *>(pointer)) {}

    template <int Bytes> HGC_FN auto load(bool valid, Offset own, Offset shared = 0) const
    {
        using Raw = typename Chunk<Bytes>::Type;
        // The compiler would branch round each load.
        Vec<u32, 4> x = {};
#define HGC_LOAD_IF(form)                                                                          \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global." form ", [%4]; }"            \
                 : "+r"(x[0]), "+r"(x[1]), "+r"(x[2]), "+r"(x[3])                                  \
                 : "l"(base + shared + own), "r"(int(valid)))
        if constexpr (Bytes == 16)
            HGC_LOAD_IF("v4.u32 {%0, %1, %2, %3}");
        else if constexpr (Bytes == 8)
            HGC_LOAD_IF("v2.u32 {%0, %1}");
        else if constexpr (Bytes == 4)
            HGC_LOAD_IF("u32 %0");
        else if constexpr (Bytes == 2)
            HGC_LOAD_IF("u16 %0");
        else
            HGC_LOAD_IF("u8 %0");
#undef HGC_LOAD_IF
        return bit_cast<Vec<Raw, 16 / Bytes>>(x)[0];
    }

    template <bool Reread = false, int Bytes = 16>
    HGC_FN void copy(char *to, bool valid, Offset own, Offset shared = 0) const
    {
        copy_to<Bytes, Reread>(to + Bytes * lane_id(), valid, own, shared);
    }

    // The same for 4, 8 or 16 bytes, to any place.
    template <int Bytes, bool Reread = false>
    HGC_FN void copy_to(char *to, bool valid, Offset own, Offset shared = 0) const
    {
#define HGC_COPY(cache)                                                                            \
    asm volatile("cp.async." cache                                                                 \
                 ".shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(lds_address(to)),             \
                 "l"(base + shared + own), "n"(Bytes), "r"(valid ? Bytes : 0)                      \
                 : "memory")
        if constexpr (Bytes == 16 && !Reread)
            HGC_COPY("cg");
        else
            HGC_COPY("ca");
#undef HGC_COPY
    }
};

HGC_FN void commit_copies()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int Batches> HGC_FN void wait_copies()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(Batches) : "memory");
}

template <int Batches, int Copies> HGC_FN void barrier_after_copies()
{
    wait_copies<Batches>();
    barrier();
}

// Words that hold two 16-bit numbers.
HGC_FN u32 low_halves(u32 a, u32 b) { return __byte_perm(a, b, 0x5410); }
HGC_FN u32 high_halves(u32 a, u32 b) { return __byte_perm(a, b, 0x7632); }

// Written plainly, two constants would take two instructions.
HGC_FN u32 masked_or(u32 word, u32 mask, u32 bits)
{
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
    return word;
}

HGC_FN u32 add_halves(u32 a, u32 b)
{
    asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

HGC_FN u32 add_halves(u32 a, u32 b, bf16)
{
    asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

HGC_FN u32 multiply_halves(u32 a, bf16 b)
{
    asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b.code * 0x10001u));
    return a;
}

HGC_FN u32 multiply_halves(u32 a, f16 b)
{
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b.code * 0x10001u));
    return a;
}

HGC_FN void barrier_leaving_copies() { barrier(); }

HGC_FN void wave_barrier()
{
    __syncwarp();
}

// The assembler does its own scheduling.
enum class Unit { vector, matrix, global_read, lds_read, lds_write };
template <Unit U, int Count> HGC_FN void schedule_next() {}
HGC_FN void schedule_fence() {}
template <int Priority> HGC_FN void set_priority() {}

// Four 8 x 8 blocks of 16-bit elements. Lane l names row l % 8 of block l / 8.
template <bool Transposed> HGC_FN Vec<u32, 4> read_blocks(const char *row)
{
    Vec<u32, 4> x;
#define HGC_READ(how)                                                                              \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"         \
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])                                  \
                 : "r"(lds_address(row))                                                           \
                 : "memory")
    if constexpr (Transposed)
        HGC_READ(".trans");
    else
        HGC_READ("");
#undef HGC_READ
    return x;
}

// An operand is 32 bytes of each of 16 lines, as four blocks of 8 lines x 16 bytes. A lane has one
// word of each block. Rows take the blocks down the lines first, and Cols along the depth first.
// Of doubles, a lane has one in each of two lines.
template <class R, class C> struct TensorCoreMma {
    using Sum = typename SumOf<R>::Type;
    static constexpr bool doubles = is_same<R, double>, transposes = sizeof(R) == 2;
    static constexpr int depth = 32 / sizeof(R), count = 8, run = 2, height = 2, instructions = 1;
    using Acc = Vec<Sum, 8>;
    using Rows = Vec<u32, 4>;
    using Cols = Rows;

    static HGC_FN u32 row(int e) { return lane_id() / 4 + e / 2 % 2 * 8; }
    static HGC_FN u32 col(int e) { return lane_id() % 4 * 2 + e % 2 + e / 4 * 8; }
    static HGC_FN constexpr u32 slot(u32 k) { return k; }

    template <bool IsRows, bool Transposed, class Tile>
    static HGC_FN Rows read(const Tile &tile, u32 first, u32 k)
    {
        const u32 lane = lane_id();
        const auto down = [](u32 block) { return IsRows ? block % 2 : block / 2; };
        const auto along = [](u32 block) { return IsRows ? block / 2 : block % 2; };
        if constexpr (doubles) {
            Vec<double, 2> out;
#pragma unroll
            for (int i = 0; i < 2; i++)
                out[i] = read_lds<double>(Transposed ? tile.at(k + lane % 4, first + row(2 * i))
                                                     : tile.at(first, k, row(2 * i), lane % 4));
            return bit_cast<Rows>(out);
        } else if constexpr (!Transposed)
            return read_blocks<false>(
                tile.at(first, k, down(lane / 8) * 8 + lane % 8, along(lane / 8) * (depth / 2)));
        else if constexpr (transposes)
            return read_blocks<true>(
                tile.at(k, first, along(lane / 8) * 8 + lane % 8, down(lane / 8) * 8));
        else {
            Rows out;
#pragma unroll
            for (int i = 0; i < 4; i++)
                out[i] =
                    bit_cast<u32>(gather_depths<depth / 8>(tile, first, row(2 * down(i)), k, [&](int e) {
                        return (along(i) * 4 + lane % 4) * (depth / 8) + e;
                    }));
            return out;
        }
    }

    static HGC_FN Rows to_rows(const Acc *accs)
    {
        return bit_cast<Rows>(round_tiles<R, 1, count>(accs));
    }

    // Columns 8 * h to 8 * h + 7.
    static HGC_FN void add_half(int h, Acc &acc, const Rows &a, const Cols &b)
    {
#define HGC_SUMS(kind)                                                                             \
    kind(acc[4 * h]), kind(acc[4 * h + 1]), kind(acc[4 * h + 2]), kind(acc[4 * h + 3])
#define HGC_MMA(form, kind)                                                                        \
    asm("mma.sync.aligned." form                                                                   \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                         \
        : HGC_SUMS(kind)                                                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * h]), "r"(b[2 * h + 1]))
        if constexpr (doubles) {
            const auto x = bit_cast<Vec<double, 2>>(a), y = bit_cast<Vec<double, 2>>(b);
            asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, "
                "{%6}, "
                "{%0, %1, %2, %3};"
                : HGC_SUMS("+d")
                : "d"(x[0]), "d"(x[1]), "d"(y[h]));
        } else if constexpr (is_same<R, f16>)
            HGC_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
        else if constexpr (is_same<R, bf16>)
            HGC_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
        else if constexpr (is_same<R, float>)
            HGC_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
        else if constexpr (is_same<R, i8>)
            HGC_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
        else if constexpr (is_same<R, e5m2> && is_same<C, e5m2>)
            HGC_MMA("m16n8k32.row.col.f32.e5m2.e5m2.f32", "+f");
        else if constexpr (is_same<R, e5m2>)
            HGC_MMA("m16n8k32.row.col.f32.e5m2.e4m3.f32", "+f");
        else if constexpr (is_same<C, e5m2>)
            HGC_MMA("m16n8k32.row.col.f32.e4m3.e5m2.f32", "+f");
        else
            HGC_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
#undef HGC_MMA
#undef HGC_SUMS
    }

    static HGC_FN void add(Acc &acc, const Rows &rows, const Cols &cols)
    {
        add_half(0, acc, rows, cols);
        add_half(1, acc, rows, cols);
    }

    static HGC_FN void add_part(int, Acc &acc, const Rows &rows, const Cols &cols)
    {
        add(acc, rows, cols);
    }
};

template <class R, class C = R> struct Mma : TensorCoreMma<R, C> {
};

template <> struct Mma<float> : PlainMma<float> {
};

// The instruction would drop a float's last 13 bits, so they are rounded off first.
template <class R, class C> struct Tf32Mma : TensorCoreMma<R, C> {
    template <bool IsRows, bool Transposed, class Tile>
    static HGC_FN Vec<u32, 4> read(const Tile &tile, u32 first, u32 k)
    {
        auto words = TensorCoreMma<R, C>::template read<IsRows, Transposed>(tile, first, k);
#pragma unroll
        for (int i = 0; i < 4; i++)
            asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(words[i]) : "f"(bit_cast<float>(words[i])));
        return words;
    }
};

} // namespace hgc
