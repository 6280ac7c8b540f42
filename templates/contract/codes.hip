// Converts narrow codes to a 16-bit type, two at a time. The n codes of a word come out of order: pair
// i has terms i and i + n / 2.
#include "core/memory.hip"
#include "matrix.hip"

namespace hgc {

// Puts eight terms of the other operand in the order of 4-bit codes.
HGC_FN Bytes16 interleave_terms(const Bytes16 &chunk)
{
    const auto in = bit_cast<Vec<u32, 4>>(chunk);
    return bit_cast<Bytes16>(Vec<u32, 4>{{low_halves(in[0], in[2]), high_halves(in[0], in[2]),
                                          low_halves(in[1], in[3]), high_halves(in[1], in[3])}});
}

// Each of these gives pair `i` of a word exactly, in a type T that the chip has paired arithmetic for.

// A code plus 8 goes into the significand of a power of two whose last place is 1. Subtracting that
// power, the 8 and the zero point is then exact.
template <class T> HGC_FN u32 pair_of_codes(i4, u32 word, int i, i32 zero)
{
    const u32 biased = word ^ 0x88888888, zeros = zero * 0x10001;
    if constexpr (is_same<T, bf16>) {
        return add_halves(masked_or(biased >> 4 * i, 0x000f000f, 0x43004300), 0xc308c308 + zeros, T{});
    } else {
        // A half has room for a code four bits higher too, which saves a shift.
        const u32 codes = biased >> i / 2 * 8;
        return i % 2 ? add_halves(masked_or(codes, 0x00f000f0, 0x54005400), 0xd480d480 + 16 * zeros)
                     : add_halves(masked_or(codes, 0x000f000f, 0x64006400), 0xe408e408 + zeros);
    }
}

template <class T> HGC_FN u32 pair_of_codes(i8, u32 word, int i, i32)
{
    // The significand of bf16 holds seven bits, so the sign bit goes into what is subtracted.
    if constexpr (is_same<T, bf16>)
        return add_halves(masked_or(word >> 8 * i, 0x007f007f, 0x43004300),
                          masked_or(word >> 8 * i, 0x00800080, 0xc300c300), T{});
    else
        return add_halves(masked_or((word ^ 0x80808080) >> 8 * i, 0x00ff00ff, 0x64006400), 0xe480e480);
}

// Under T's exponent a code is its value times a power of two, subnormals included. NaN is lost.
template <class T, int E, int M, int Bias, Nan S>
HGC_FN u32 pair_of_codes(SmallFloat<E, M, Bias, S>, u32 word, int i, i32)
{
    constexpr int bits = 1 + E + M, digits = is_same<T, bf16> ? 7 : 10, bias = (1 << (14 - digits)) - 1;
    constexpr u32 magnitude = (((1u << (E + M)) - 1) << (digits - M)) * 0x10001;
    const int up = digits - M - bits * i;
    const u32 signs = word << (16 - bits - bits * i) & 0x80008000;
    const u32 pair = (up < 0 ? word >> -up : word << up) & magnitude | signs;
    return multiply_halves(pair, T{u16((2 * bias - Bias) << digits)});
}

template <class T> constexpr bool has_paired_arithmetic = requires { multiply_halves(0u, T{}); };

// The codes of a word, less `zero`, times their scale, each rounded once to T.
template <class T, class Code = i4, class Scale>
HGC_FN auto dequantise_word(u32 word, Scale scale, i32 zero = 0)
{
    constexpr int bits = bits_of<Code>, pairs = 16 / bits;
    Vec<u32, pairs> out;
    if constexpr (is_same<T, Scale> && has_paired_arithmetic<T>) {
#pragma unroll
        for (int i = 0; i < pairs; i++)
            out[i] = multiply_halves(pair_of_codes<T>(Code{}, word, i, zero), scale);
    } else {
        Vec<float, 2 * pairs> wide;
#pragma unroll
        for (int e = 0; e < 2 * pairs; e++) {
            const int shift = bits * (e / 2 + e % 2 * pairs);
            if constexpr (is_same<Code, i4> || is_same<Code, i8>)
                wide[e] = float((i32(word << (32 - bits - shift)) >> (32 - bits)) - zero);
            else
                wide[e] = widen(Code{u8(word >> shift & ((1 << bits) - 1))});
            wide[e] *= widen(scale);
        }
        out = bit_cast<Vec<u32, pairs>>(narrow<T>(wide));
    }
    return out;
}

// For a chip with no arithmetic in bf16, the codes of a word times a bf16 scale, each rounded to
// bf16 but left in a float, and in order. The scale must be 0, or within 2^100 of 1 either way.
// A product p has at most 16 bits. So p + 2^16 p rounds away all but 8 of them, ties to even, and
// taking 2^16 p off again is exact.
template <class Code> HGC_FN auto dequantise_word_widely(u32 word, float scale, i32 zero)
{
    constexpr int pairs = 16 / bits_of<Code>;
    Vec<float, 2 * pairs> out;
#pragma unroll
    for (int i = 0; i < 2 * pairs; i++) {
        const u32 pair = pair_of_codes<f16>(Code{}, word, i % pairs, zero);
        const float code = widen(bit_cast<Vec<f16, 2>>(pair)[i / pairs]);
        out[i] = fma(code, scale * -65536.0f, fma(code, scale * 65537.0f, 0.0f));
    }
    return out;
}

// Whether one of the codes is NaN. Only fp8_e4m3, of those above, has one.
template <class Code> HGC_FN bool has_nan(const Vec<u32, 4> &words)
{
    u32 carries = 0;
#pragma unroll
    for (int i = 0; is_same<Code, e4m3> && i < 4; i++)
        carries |= (words[i] & 0x7f7f7f7f) + 0x01010101;
    return carries & 0x80808080;
}

} // namespace hgc
