// The element types. Registers hold double, float, i64 or i32: widen() reads an element into one of
// those, and narrow<T>() rounds one to an element.
#include "hardware.hip"

namespace hgc {

struct f16 { u16 code; };
struct bf16 { u16 code; };
struct boolean { u8 code; };
struct bit { u8 code; };
struct i4 { u8 code; };
struct e8m0 { u8 code; };

// How a small float spells NaN: not at all, as all ones, as IEEE does, or in the place of -0.
enum class Nan { none, ones, ieee, negative_zero };

template <int E, int M, int Bias, Nan Spelling> struct SmallFloat {
    u8 code;
    static constexpr u32 sign = 1u << (E + M);
    static constexpr u32 largest = Spelling == Nan::ieee   ? sign - (1u << M) - 1
                                   : Spelling == Nan::ones ? sign - 2
                                                           : sign - 1;
};

using e4m3 = SmallFloat<4, 3, 7, Nan::ones>;
using e5m2 = SmallFloat<5, 2, 15, Nan::ieee>;
using e4m3_fnuz = SmallFloat<4, 3, 8, Nan::negative_zero>;
using e5m2_fnuz = SmallFloat<5, 2, 16, Nan::negative_zero>;
using e2m3 = SmallFloat<2, 3, 1, Nan::none>;
using e3m2 = SmallFloat<3, 2, 3, Nan::none>;
using e2m1 = SmallFloat<2, 1, 1, Nan::none>;

// Bits in memory. Below 8, elements are packed there, but have a byte each in registers.
template <class T> constexpr int bits_of = 8 * sizeof(T);
template <> inline constexpr int bits_of<bit> = 1;
template <> inline constexpr int bits_of<i4> = 4;
template <int E, int M, int B, Nan S> constexpr int bits_of<SmallFloat<E, M, B, S>> = 1 + E + M;

template <class T> constexpr bool is_real = is_same<T, float> || is_same<T, double>;

// Integers wrap. C++ leaves signed overflow undefined, and the compilers make use of that.
template <class T> HGC_FN auto as_unsigned(T x)
{
    if constexpr (sizeof(T) == 8)
        return u64(x);
    else
        return u32(x);
}

template <class T> HGC_FN T wrapping_add(T a, T b) { return T(as_unsigned(a) + as_unsigned(b)); }
template <class T> HGC_FN T wrapping_sub(T a, T b) { return T(as_unsigned(a) - as_unsigned(b)); }
template <class T> HGC_FN T wrapping_mul(T a, T b) { return T(whole_product(as_unsigned(a) * as_unsigned(b))); }

// For sums of any arithmetic type.
template <class T> HGC_FN T plus(T a, T b)
{
    if constexpr (is_real<T>)
        return a + b;
    else
        return wrapping_add(a, b);
}

template <class T> HGC_FN T multiply_add(T a, T b, T c)
{
    if constexpr (is_real<T>)
        return fma(a, b, c);
    else
        return T(as_unsigned(a) * as_unsigned(b) + as_unsigned(c));
}

HGC_FN float infinity() { return bit_cast<float>(0x7f800000u); }
HGC_FN float not_a_number() { return bit_cast<float>(0x7fc00000u); }
HGC_FN float power_of_two(int n) { return bit_cast<float>(u32(127 + n) << 23); }

HGC_FN double widen(double x) { return x; }
HGC_FN float widen(float x) { return x; }
HGC_FN i64 widen(i64 x) { return x; }
HGC_FN i32 widen(i32 x) { return x; }
HGC_FN i64 widen(u32 x) { return x; }
HGC_FN i32 widen(i16 x) { return x; }
HGC_FN i32 widen(u16 x) { return x; }
HGC_FN i32 widen(i8 x) { return x; }
HGC_FN i32 widen(u8 x) { return x; }
HGC_FN i32 widen(i4 x) { return (x.code ^ 8) - 8; }
HGC_FN i32 widen(boolean x) { return x.code != 0; }
HGC_FN i32 widen(bit x) { return x.code; }
HGC_FN float widen(f16 x) { return from_f16(x.code); }
HGC_FN float widen(bf16 x) { return bit_cast<float>(u32(x.code) << 16); }

HGC_FN float widen(e8m0 x)
{
    return x.code == 0xff ? not_a_number() : bit_cast<float>(x.code ? u32(x.code) << 23 : 1u << 22);
}

// Placed under a half's exponent the code is its value times a power of two, subnormals included.
template <int E, int M, int Bias, Nan S> HGC_FN float widen(SmallFloat<E, M, Bias, S> x)
{
    constexpr u32 sign = SmallFloat<E, M, Bias, S>::sign;
    const u32 magnitude = x.code & (sign - 1);
    if constexpr (S == Nan::ieee)
        return from_f16(u16(x.code << 8));
    float value;
    if constexpr (E < 5)
        value = from_f16(u16((x.code & sign) << (15 - E - M) | magnitude << (10 - M))) *
                power_of_two(15 - Bias);
    else
        value = bit_cast<float>((x.code & sign) << (31 - E - M) | magnitude << (23 - M)) *
                power_of_two(127 - Bias);
    const bool nan = S == Nan::ones ? magnitude == sign - 1 : S != Nan::none && x.code == sign;
    return nan ? not_a_number() : value;
}

// To float, with the last bit set if anything was lost, so that rounding again rounds only once.
template <class From> HGC_FN float to_float_odd(From x)
{
    const float near = float(x);
    if constexpr (is_same<From, float>)
        return near;
    if constexpr (is_same<From, i64>) { // the same again, for the bits that a double lacks
        if (x > 1ll << 53 || x < -(1ll << 53))
            x = (x & ~0x7ffll) | (x & 0x7ff ? 0x800 : 0);
    }
    const double wide = double(x), back = near;
    const u32 code = bit_cast<u32>(near);
    if (back == wide || wide != wide)
        return near;
    return bit_cast<float>((code - (wide < 0 ? back < wide : back > wide)) | 1);
}

// To the nearest even integer in [Low, High]; NaN gives 0.
template <class To, i64 Low, i64 High, class From> HGC_FN To to_integer(From x)
{
    if constexpr (is_same<From, float>)
        return x != x ? 0 : x <= float(Low) ? To(Low) : x >= float(High) ? To(High) : To(rint(x));
    else if constexpr (is_same<From, double>)
        return x != x ? 0 : x <= double(Low) ? To(Low) : x >= double(High) ? To(High) : To(rint(x));
    else
        return x < Low ? To(Low) : x > High ? To(High) : To(x);
}

// Saturates. With `Up`, magnitudes round upward and not to the nearest even.
template <bool Up, int E, int M, int Bias, Nan S>
HGC_FN void to_small_float(float x, SmallFloat<E, M, Bias, S> &out)
{
    using T = SmallFloat<E, M, Bias, S>;
    constexpr int dropped = 23 - M;
    const u32 word = bit_cast<u32>(x), magnitude = word & 0x7fffffff;
    const u32 nudge = Up ? (1u << dropped) - 1 : (1u << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    const float steps = least(bit_cast<float>(magnitude), 1.0f) * power_of_two(Bias - 1 + M);
    u32 code = magnitude < u32(128 - Bias) << 23
                   ? u32(Up ? ceil(steps) : rint(steps))
                   : ((magnitude + nudge) >> dropped) - (u32(127 - Bias) << M);
    code = least(code, T::largest);
    if (word >> 31 && (code || S != Nan::negative_zero))
        code |= T::sign;
    if (x != x)
        code = S == Nan::none ? 0 : S == Nan::negative_zero ? T::sign : T::sign - 1;
    out.code = u8(code);
}

// Always upward.
HGC_FN e8m0 to_e8m0(float x)
{
    const u32 word = bit_cast<u32>(x);
    const u32 code = x > 0 && word > 1u << 22 ? least((word + 0x7fffff) >> 23, 254u) : 0;
    return {u8(x != x ? 0xff : code)};
}

template <class T, class From> HGC_FN T narrow(From x)
{
    if constexpr (is_real<T> || is_same<T, From>)
        return T(x);
    else if constexpr (is_same<T, f16>)
        return {to_f16(to_float_odd(x))};
    else if constexpr (is_same<T, bf16>)
        return {to_bf16(to_float_odd(x))};
    else if constexpr (is_same<T, i64>)
        return to_integer<i64, -0x7fffffffffffffff - 1, 0x7fffffffffffffff>(x);
    else if constexpr (is_same<T, i32>)
        return to_integer<i32, -0x7fffffff - 1, 0x7fffffff>(x);
    else if constexpr (is_same<T, u32>)
        return u32(to_integer<i64, 0, 0xffffffff>(x));
    else if constexpr (is_same<T, i16>)
        return i16(to_integer<i32, -32768, 32767>(x));
    else if constexpr (is_same<T, u16>)
        return u16(to_integer<i32, 0, 65535>(x));
    else if constexpr (is_same<T, i8>)
        return i8(to_integer<i32, -128, 127>(x));
    else if constexpr (is_same<T, u8>)
        return u8(to_integer<i32, 0, 255>(x));
    else if constexpr (is_same<T, i4>)
        return {u8(to_integer<i32, -8, 7>(x) & 15)};
    else if constexpr (is_same<T, boolean> || is_same<T, bit>)
        return {u8(x != 0)};
    else if constexpr (is_same<T, e8m0>)
        return to_e8m0(to_float_odd(x));
    else {
        T out;
        to_small_float<false>(to_float_odd(x), out);
        return out;
    }
}

template <class T, class From, int N> HGC_FN Vec<T, N> narrow(const Vec<From, N> &x)
{
    if constexpr (is_same<From, float> && N % 2 == 0 && (is_same<T, f16> || is_same<T, bf16>)) {
        Vec<u32, N / 2> pairs;
#pragma unroll
        for (int i = 0; i < N / 2; i++)
            pairs[i] = is_same<T, f16> ? to_f16_pair(x[2 * i], x[2 * i + 1])
                                       : to_bf16_pair(x[2 * i], x[2 * i + 1]);
        return bit_cast<Vec<T, N>>(pairs);
    } else {
        Vec<T, N> out;
#pragma unroll
        for (int i = 0; i < N; i++)
            out[i] = narrow<T>(x[i]);
        return out;
    }
}

// The nearest value of T, left in a register.
template <class T, class From> HGC_FN auto round_to(From x)
{
    if constexpr (is_same<T, bf16>) // the upper half of a pair is already a float
        return bit_cast<float>(to_bf16_pair(0, to_float_odd(x)));
    else if constexpr (is_same<T, f16> && is_same<From, float>)
        return round_to_f16(x);
    else
        return widen(narrow<T>(x));
}

} // namespace hgc
