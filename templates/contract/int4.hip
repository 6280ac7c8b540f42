// Converts int4 codes to a 16-bit type, two at a time. A word's eight codes come out of order: pair i
// has terms i and i + 4.
#include "core/memory.hip"
#include "matrix.hip"

namespace hgc {

// Puts eight terms of the other operand in that order.
HGC_FN Bytes16 interleave_terms(const Bytes16 &chunk)
{
    const auto in = bit_cast<Vec<u32, 4>>(chunk);
    return bit_cast<Bytes16>(Vec<u32, 4>{{low_halves(in[0], in[2]), high_halves(in[0], in[2]),
                                          low_halves(in[1], in[3]), high_halves(in[1], in[3])}});
}

// The eight codes of a word, less `zero`, times their scale, each rounded once to T.
template <class T, class Scale>
HGC_FN Vec<u32, 4> dequantise_word(u32 codes, Scale scale, i32 zero = 0)
{
    Vec<u32, 4> out;
    const u32 biased = codes ^ 0x88888888, both = zero * 0x10001;
    if constexpr (is_same<T, f16> && is_same<Scale, f16>) {
        // A code plus 8 goes into the significand of 1024, or four bits higher into that of 64.
        // Subtracting 1032, or 72, and the zero point is then exact.
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const u32 word = biased >> i / 2 * 8;
            const u32 pair =
                i % 2 ? add_halves(masked_or(word, 0x00f000f0, 0x54005400), 0xd480d480 + 16 * both)
                      : add_halves(masked_or(word, 0x000f000f, 0x64006400), 0xe408e408 + both);
            out[i] = multiply_halves(pair, scale);
        }
    } else if constexpr (is_same<T, Scale> && requires { sum_times(0u, 0u, scale); }) {
        // The same with 128, where the chip has arithmetic on pairs of bf16.
#pragma unroll
        for (int i = 0; i < 4; i++)
            out[i] = sum_times(masked_or(biased >> 4 * i, 0x000f000f, 0x43004300),
                               0xc308c308 + both, scale);
    } else {
        Vec<float, 8> wide;
#pragma unroll
        for (int e = 0; e < 8; e++)
            wide[e] =
                float((i32(codes << (28 - 4 * (e / 2 + e % 2 * 4))) >> 28) - zero) * widen(scale);
        out = bit_cast<Vec<u32, 4>>(narrow<T>(wide));
    }
    return out;
}

} // namespace hgc
