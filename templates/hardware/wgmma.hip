// wgmma, Hopper's matrix instruction: a warpgroup of four waves multiplies 64 rows by up to 256
// columns, asynchronously. Wave w of the four holds rows 16 w to 16 w + 15, as Mma tiles side by
// side.
#include "matrix.hip"

namespace hgc
{

// A matrix descriptor: where wgmma finds an operand in an LdsTile that is aligned to 1024 bytes.
template <class T, bool Transposed> struct MatrixDescriptor {
    u32 low, high;
    HGC_FN u64 bits() const { return u64(high) << 32 | low; }
};

// Rows from `first`, and terms along K from `k`, as for read_rows(). Only 16-bit types may be
// `Transposed`; then rows that cross a panel must start at one.
template <bool Transposed = false, class Tile>
HGC_FN MatrixDescriptor<typename Tile::Element, Transposed> describe(const Tile &tile, u32 first, u32 k)
{
    constexpr u32 swizzle = Tile::pitch == 128 ? 1 : Tile::pitch == 64 ? 2 : 3;
    const u32 offset = Transposed ? Tile::offset(k, first) : Tile::offset(first, k);
    return {lds_address(tile.base) % 0x40000 / 16 + offset / 16 +
                ((Transposed ? Tile::panel / 16 : 1) << 16),
            Tile::pitch / 2 | swizzle << 30};
}

// Comes before the first product of a batch, once its registers have been written.
HGC_FN void begin_products()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
HGC_FN void commit_products()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the last `Batches` batches. Call pin() on their accumulators next.
template <int Batches> HGC_FN void wait_products()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Batches) : "memory");
}

// Keeps the compiler from moving uses of `Tiles` accumulators across this point.
template <int Tiles, class Sum> HGC_FN void pin(Vec<Sum, 8> *acc)
{
#pragma unroll
    for (int i = 0; i < 8 * Tiles; i++)
        if constexpr (is_same<Sum, float>)
            asm volatile("" : "+f"(acc[i / 8][i % 8])::"memory");
        else
            asm volatile("" : "+r"(acc[i / 8][i % 8])::"memory");
}

// The instruction's K and its types, as its name spells them.
template <class R, class C> struct Form;
#define HGC_FORM(R, C, k)                                                                      \
    template <> struct Form<R, C> {                                                                \
        static constexpr char text[] = "k" #k ".f32." #R "." #C;                               \
    }
HGC_FORM(f16, f16, 16);
HGC_FORM(bf16, bf16, 16);
HGC_FORM(e4m3, e4m3, 32);
HGC_FORM(e4m3, e5m2, 32);
HGC_FORM(e5m2, e4m3, 32);
HGC_FORM(e5m2, e5m2, 32);
#undef HGC_FORM
template <> struct Form<float, float> {
    static constexpr char text[] = "k8.f32.tf32.tf32";
};
template <> struct Form<i8, i8> {
    static constexpr char text[] = "k32.s32.s8.s8";
};

// The instruction's last operands: for floats the factors' signs, and then whether each operand
// that it can transpose is transposed.
struct NoFlags {
    static constexpr char text[] = "";
};
template <bool... Flags> struct Transposes {
    static constexpr char text[] = ",1,1";
};
template <bool C> struct Transposes<C> {
    static constexpr char text[] = {',', '1', ',', '1', ',', '0' + C, 0};
};
template <bool R, bool C> struct Transposes<R, C> {
    static constexpr char text[] = {',', '1', ',', '1', ',', '0' + R, ',', '0' + C, 0};
};

// The instruction names each accumulator register, so its text is built from lists of numbers.
#define HGC_EIGHT_0 0, 1, 2, 3, 4, 5, 6, 7
#define HGC_EIGHT_1 8, 9, 10, 11, 12, 13, 14, 15
#define HGC_EIGHT_2 16, 17, 18, 19, 20, 21, 22, 23
#define HGC_EIGHT_3 24, 25, 26, 27, 28, 29, 30, 31
#define HGC_EIGHT_4 32, 33, 34, 35, 36, 37, 38, 39
#define HGC_EIGHT_5 40, 41, 42, 43, 44, 45, 46, 47
#define HGC_EIGHT_6 48, 49, 50, 51, 52, 53, 54, 55
#define HGC_EIGHT_7 56, 57, 58, 59, 60, 61, 62, 63
#define HGC_EIGHT_8 64, 65, 66, 67, 68, 69, 70, 71
#define HGC_EIGHT_9 72, 73, 74, 75, 76, 77, 78, 79
#define HGC_EIGHT_10 80, 81, 82, 83, 84, 85, 86, 87
#define HGC_EIGHT_11 88, 89, 90, 91, 92, 93, 94, 95
#define HGC_EIGHT_12 96, 97, 98, 99, 100, 101, 102, 103
#define HGC_EIGHT_13 104, 105, 106, 107, 108, 109, 110, 111
#define HGC_EIGHT_14 112, 113, 114, 115, 116, 117, 118, 119
#define HGC_EIGHT_15 120, 121, 122, 123, 124, 125, 126, 127
#define HGC_EIGHT_16 128, 129, 130, 131, 132, 133, 134, 135
#define HGC_APPLY(F, ...) F(__VA_ARGS__)
#define HGC_EACH(X, a, b, c, d, e, f, g, h) X(a) X(b) X(c) X(d) X(e) X(f) X(g) X(h)
#define HGC_UPTO_1(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define HGC_UPTO_2(X) HGC_UPTO_1(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_1)
#define HGC_UPTO_3(X) HGC_UPTO_2(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_2)
#define HGC_UPTO_4(X) HGC_UPTO_3(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_3)
#define HGC_UPTO_5(X) HGC_UPTO_4(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_4)
#define HGC_UPTO_6(X) HGC_UPTO_5(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_5)
#define HGC_UPTO_7(X) HGC_UPTO_6(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_6)
#define HGC_UPTO_8(X) HGC_UPTO_7(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_7)
#define HGC_UPTO_9(X) HGC_UPTO_8(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_8)
#define HGC_UPTO_10(X) HGC_UPTO_9(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_9)
#define HGC_UPTO_11(X) HGC_UPTO_10(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_10)
#define HGC_UPTO_12(X) HGC_UPTO_11(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_11)
#define HGC_UPTO_13(X) HGC_UPTO_12(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_12)
#define HGC_UPTO_14(X) HGC_UPTO_13(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_13)
#define HGC_UPTO_15(X) HGC_UPTO_14(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_14)
#define HGC_UPTO_16(X) HGC_UPTO_15(X) HGC_APPLY(HGC_EACH, X, HGC_EIGHT_15)
#define HGC_NAME(i) ", %" #i
#define HGC_SUM(i) , HGC_KIND(acc[i / 8][i % 8])
#define HGC_TEXT(n, names, rows, cols, add, form, flags)                                           \
    "{ .reg .pred p; setp.ne.b32 p, %" #add ", 0; wgmma.mma_async.sync.aligned.m64n" #n "%" #form  \
    " {%0" names "}, " rows ", %" #cols ", p%" #flags "; }"
#define HGC_FROM_LDS(n, names, a, b, c, d, e, f, g, h) HGC_TEXT(n, names, "%" #e, a, b, c, d)
#define HGC_FROM_REGISTERS(n, names, a, b, c, d, e, f, g, h)                                       \
    HGC_TEXT(n, names, "{%" #e ", %" #f ", %" #g ", %" #h "}", a, b, c, d)
#define HGC_CASE(tiles, n, Text, ...)                                                              \
    if constexpr (N == n)                                                                          \
    asm volatile(HGC_APPLY(Text, n, HGC_UPTO_##tiles(HGC_NAME), HGC_EIGHT_##tiles)                 \
                 : HGC_KIND(acc[0][0]) HGC_UPTO_##tiles(HGC_SUM)                                   \
                 : "l"(cols.bits()), "r"(int(add)), "C"(Form<R, C>::text), "C"(Flags::text),       \
                   __VA_ARGS__)
#define HGC_CASES(...)                                                                             \
    static_assert(N % 16 == 0 && N <= 256);                                                        \
    HGC_CASE(1, 16, __VA_ARGS__);                                                                  \
    HGC_CASE(2, 32, __VA_ARGS__);                                                                  \
    HGC_CASE(3, 48, __VA_ARGS__);                                                                  \
    HGC_CASE(4, 64, __VA_ARGS__);                                                                  \
    HGC_CASE(5, 80, __VA_ARGS__);                                                                  \
    HGC_CASE(6, 96, __VA_ARGS__);                                                                  \
    HGC_CASE(7, 112, __VA_ARGS__);                                                                 \
    HGC_CASE(8, 128, __VA_ARGS__);                                                                 \
    HGC_CASE(9, 144, __VA_ARGS__);                                                                 \
    HGC_CASE(10, 160, __VA_ARGS__);                                                                \
    HGC_CASE(11, 176, __VA_ARGS__);                                                                \
    HGC_CASE(12, 192, __VA_ARGS__);                                                                \
    HGC_CASE(13, 208, __VA_ARGS__);                                                                \
    HGC_CASE(14, 224, __VA_ARGS__);                                                                \
    HGC_CASE(15, 240, __VA_ARGS__);                                                                \
    HGC_CASE(16, 256, __VA_ARGS__)

// For int8, which it cannot transpose.
#define HGC_KIND "+r"
template <int N, class R, class C>
HGC_FN void start_product(Vec<i32, 8> *acc, MatrixDescriptor<R, false> rows, MatrixDescriptor<C, false> cols,
                          bool add)
{
    using Flags = NoFlags;
    HGC_CASES(HGC_FROM_LDS, "l"(rows.bits()));
}
#undef HGC_KIND
#define HGC_KIND "+f"

// Starts acc[0 .. N / 16) = rows x cols, plus what they held if `add`, over Mma<R, C>::depth.
template <int N, class R, bool RowsTransposed, class C, bool ColsTransposed>
HGC_FN void start_product(Vec<float, 8> *acc, MatrixDescriptor<R, RowsTransposed> rows,
                          MatrixDescriptor<C, ColsTransposed> cols, bool add = true)
{
    using Flags = typename Either<sizeof(R) == 2, Transposes<RowsTransposed, ColsTransposed>,
                                  Transposes<>>::Type;
    HGC_CASES(HGC_FROM_LDS, "l"(rows.bits()));
}

// The same with each wave's Mma<C>::Rows, which must not change until the product is waited for.
template <int N, class C, bool ColsTransposed>
HGC_FN void start_product(Vec<float, 8> *acc, const Vec<u32, 4> &rows,
                          MatrixDescriptor<C, ColsTransposed> cols, bool add = true)
{
    using R = C;
    using Flags = typename Either<sizeof(R) == 2, Transposes<ColsTransposed>, Transposes<>>::Type;
    HGC_CASES(HGC_FROM_REGISTERS, "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]));
}

} // namespace hgc
