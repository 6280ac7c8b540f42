// The functions of pointwise nodes. NaN propagates, and activations stay finite for any finite input.
#include "core/types.hip"

#define HGC_UNARY(name)                                                                            \
    HGC_LIBM_DECLARE(name)                                                                         \
    HGC_FN float name(float x) { return HGC_LIBM_NAME(name, 32)(x); }                              \
    HGC_FN double name(double x) { return HGC_LIBM_NAME(name, 64)(x); }
#define HGC_BINARY(name)                                                                           \
    HGC_LIBM_DECLARE(name, 2)                                                                      \
    HGC_FN float name(float x, float y) { return HGC_LIBM_NAME(name, 32)(x, y); }                  \
    HGC_FN double name(double x, double y) { return HGC_LIBM_NAME(name, 64)(x, y); }

namespace hgc {

HGC_UNARY(exp) HGC_UNARY(exp2) HGC_UNARY(expm1) HGC_UNARY(log) HGC_UNARY(log1p)
HGC_UNARY(log2) HGC_UNARY(log10) HGC_UNARY(erf) HGC_UNARY(erfc) HGC_UNARY(erfinv) HGC_UNARY(lgamma)
HGC_UNARY(sin) HGC_UNARY(cos) HGC_UNARY(tan) HGC_UNARY(asin) HGC_UNARY(acos) HGC_UNARY(atan)
HGC_UNARY(sinh) HGC_UNARY(cosh) HGC_UNARY(tanh) HGC_UNARY(asinh) HGC_UNARY(acosh) HGC_UNARY(atanh)
HGC_BINARY(pow) HGC_BINARY(fmod) HGC_BINARY(atan2) HGC_BINARY(hypot) HGC_BINARY(copysign)
HGC_BINARY(nextafter)

template <class T> HGC_FN T max(T a, T b) { return a > b || a != a ? a : b; }
template <class T> HGC_FN T min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> HGC_FN T abs(T x) { return x < 0 ? wrapping_sub(T(0), x) : x; }
template <class T> HGC_FN T ceil(T x) { return x; }
template <class T> HGC_FN T floor(T x) { return x; }

// An integer quotient is truncated. Dividing by 0 gives 0, and overflow wraps.
template <class T> HGC_FN T divide(T a, T b)
{
    if constexpr (!is_real<T>) {
        if (b == 0 || b == -1)
            return wrapping_mul(a, b);
    }
    return a / b;
}

// It has the sign of `a`, as fmod's has. Dividing by 0 leaves 0.
template <class T> HGC_FN T integer_remainder(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }

// Overflow wraps. A negative power is a quotient, so it is 0 unless the base is 1 or -1.
template <class T> HGC_FN T integer_power(T base, T exponent)
{
    if (exponent < 0)
        return base == -1 && exponent % 2 ? -1 : base == 1 || base == -1;
    T result = 1;
    for (; exponent; exponent /= 2, base = wrapping_mul(base, base))
        result = exponent % 2 ? wrapping_mul(result, base) : result;
    return result;
}

// A count that is negative, or the width or more, shifts every bit out.
template <class T> HGC_FN T shift_left(T x, T count)
{
    return as_unsigned(count) < bits_of<T> ? T(as_unsigned(x) << count) : 0;
}

template <class T> HGC_FN T shift_right(T x, T count)
{
    return x >> (as_unsigned(count) < bits_of<T> ? count : bits_of<T> - 1);
}

HGC_FN double rsqrt(double x) { return 1 / sqrt(x); }
HGC_FN float rsqrt(float x)
{
    const bool subnormal = abs(x) < 0x1p-126f;
    return quick_rsqrt(subnormal ? x * 0x1p24f : x) * (subnormal ? 0x1p12f : 1);
}

// exp(x) where results too small to be normal numbers do not matter.
HGC_FN float decay(float x) { return quick_exp2(x * 1.44269504f); }
HGC_FN double decay(double x) { return exp(x); }

HGC_FN float sigmoid(float x) { return quick_reciprocal(1 + quick_exp2(x * -1.44269504f)); }
HGC_FN double sigmoid(double x) { return 1 / (1 + exp(-x)); }

// The chance that a standard normal variable is above t, from 0 to 14. It fits the logarithm with a
// polynomial, and is within 2.2e-7.
HGC_FN float normal_tail(float t)
{
    float p = fma(t, -3.52201941e-07f, 3.02212346e-05f);
    p = fma(t, fma(t, p, -0.000716202437f), 0.00786746602f);
    p = fma(t, fma(t, p, -0.0530581246f), -0.45903314f);
    return quick_exp2(fma(t, fma(t, p, -1.15112252f), -1.0f));
}

HGC_FN double normal_below(double x) { return erfc(x * -0.70710678118654752) / 2; }
HGC_FN float normal_below(float x)
{
    const float tail = normal_tail(min(abs(x), 14.0f));
    return x < 0 ? tail : 1 - tail;
}

template <class T> HGC_FN T relu(T x, T low, T high, T slope)
{
    return x <= low ? (slope == 0 ? low : fma(slope, x - low, low)) : x >= high ? high : x;
}

template <class T> HGC_FN T relu_slope(T x, T low, T high, T slope)
{
    return x <= low ? slope : x > high ? 0 : 1;
}

template <class T> HGC_FN T sigmoid_slope(T x)
{
    const T small = sigmoid(-abs(x));
    return small * (1 - small);
}

template <class T> HGC_FN T tanh_slope(T x) { return 4 * sigmoid_slope(2 * x); }
template <class T> HGC_FN T elu(T x, T alpha) { return x > 0 ? x : alpha * expm1(x); }
template <class T> HGC_FN T elu_slope(T x, T alpha) { return x > 0 ? 1 : alpha * decay(x); }
template <class T> HGC_FN T softplus(T x) { return max(x, T(0)) + log1p(decay(-abs(x))); }
HGC_FN double gelu(double x) { return x * normal_below(x); }

// max(x, 0) less |x| times the tail, which needs no comparison. The first term passes NaN on.
HGC_FN float gelu(float x)
{
    const float t = -max_number(-abs(x), -14.0f);
    return fma(-t, normal_tail(t), fma(abs(x), 0.5f, 0.5f * x));
}

template <class T> HGC_FN T swish_slope(T x)
{
    const T s = sigmoid(x);
    return fma(s * (1 - s), x, s);
}

template <class T> HGC_FN T gelu_slope(T x)
{
    return fma(x * decay(x * x * T(-0.5)), T(0.39894228040143268), normal_below(x));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which is quicker and accurate in the negative tail too.
template <class T> HGC_FN T gelu_gate(T x)
{
    constexpr double linear = 1.5957691216057308, cubic = 0.044715 * linear;
    if constexpr (is_same<T, float>) {
        constexpr double to_exp2 = -1.4426950408889634;
        return quick_reciprocal(1 + quick_exp2(x * fma(x * x, T(cubic * to_exp2), T(linear * to_exp2))));
    } else {
        return sigmoid(x * (linear + cubic * x * x));
    }
}

template <class T> HGC_FN T gelu_tanh(T x) { return x * gelu_gate(x); }

template <class T> HGC_FN T gelu_tanh_slope(T x)
{
    const T s = gelu_gate(x), near = max(min(x, T(30)), T(-30));
    return fma(s * (1 - s) * near * T(1.5957691216057308), fma(T(0.134145) * near, near, T(1)), s);
}

// What bfloat16 holds of a finite x, cut so that it cannot overflow. It is 0 only if x is, since its
// product with an infinity would be NaN.
HGC_FN float high_part(float x)
{
    const u32 bits = bit_cast<u32>(x) & 0xffff0000;
    return bit_cast<float>(x != 0 && bits << 1 == 0 ? bits | 0x10000 : bits);
}

// The least value of T that is not below x, for x of 0 or more; at most T's largest. NaN stays
// NaN where T has one.
template <class T, class From> HGC_FN auto round_up_to(From x)
{
    if constexpr (is_same<T, e8m0>) {
        return round_to<T>(x);
    } else if constexpr (is_same<T, double>) {
        return least(double(x), 0x1.fffffffffffffp1023);
    } else if constexpr (is_same<T, float>) {
        const float near = float(x);
        return least(near < x ? bit_cast<float>(bit_cast<u32>(near) + 1) : near, 0x1.fffffep127f);
    } else if constexpr (is_same<T, f16> || is_same<T, bf16>) {
        T near = narrow<T>(x);
        near.code = u16(least<u32>(near.code + (widen(near) < x), is_same<T, f16> ? 0x7bff : 0x7f7f));
        return x != x ? not_a_number() : widen(near);
    } else if constexpr (requires { T::largest; }) {
        T out;
        to_small_float<true>(to_float_odd(x), out);
        return widen(out);
    } else {
        return round_to<T>(ceil(x));
    }
}

} // namespace hgc
