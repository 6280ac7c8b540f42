// The states of reductions. Each starts empty, takes elements with add(), and takes in another of
// its kind with merge().
#include "core/math.hip"
#include "core/memory.hip"

namespace hgc {

template <class T> HGC_FN T highest_value()
{
    if constexpr (is_real<T>)
        return infinity();
    else
        return T(~0ull >> (65 - 8 * sizeof(T)));
}

template <class T> HGC_FN T lowest_value() { return -highest_value<T>() - !is_real<T>; }

template <class T> HGC_FN bool is_finite(T x) { return abs(x) < highest_value<T>(); }

template <int Bytes> struct IntegerOfSize {
    using Type = i32;
};
template <> struct IntegerOfSize<8> {
    using Type = i64;
};

template <class T> struct Sum {
    T value = 0;
    HGC_FN void add(T x) { value = plus(value, x); }
    HGC_FN void add_product(T a, T b) { value = multiply_add(a, b, value); }
    HGC_FN void merge(const Sum &other) { add(other.value); }
};

// The sum over 2^Bits: so many finite terms cannot overflow it.
template <class T, int Bits = 16> struct ScaledSum {
    static constexpr T scale = T(1ull << Bits);
    T value = 0;
    HGC_FN void add(T x) { value = fma(x, 1 / scale, value); }
    HGC_FN void merge(const ScaledSum &other) { value += other.value; }
};

// Whether a partial sum overflows depends on the order of the terms, and so on the schedule. If one
// does, the scaled sum gives the total. It cannot serve alone, as it loses the smallest numbers.
template <class T> struct SafeSum {
    Sum<T> plain;
    ScaledSum<T, 48> scaled;

    HGC_FN void add(T x)
    {
        plain.add(x);
        scaled.add(x);
    }

    HGC_FN void merge(const SafeSum &other)
    {
        plain.merge(other.plain);
        scaled.merge(other.scaled);
    }

    HGC_FN T total() const
    {
        return is_finite(plain.value) ? plain.value : scaled.value * scaled.scale;
    }
};

// A real product is kept as value * 2^exponent, so that no partial product overflows or underflows.
template <class T> struct Product {
    using Bits = typename IntegerOfSize<sizeof(T)>::Type;
    static constexpr int digits = sizeof(T) == 4 ? 23 : 52, bias = sizeof(T) == 4 ? 127 : 1023;
    T value = 1;
    Bits exponent = 0;

    static HGC_FN T two_to(Bits n) { return bit_cast<T>((n + bias) << digits); }
    static HGC_FN Bits bounded(Bits n, Bits most = 1 << 29) { return max(min(n, most), -most); }

    // Moves the exponent of `x` to ours. Zeros, infinities and NaN stay as they are.
    HGC_FN T split(T x)
    {
        if (x == 0 || !is_finite(x))
            return x;
        const Bits lift = abs(x) < two_to(1 - bias) ? digits : 0,
                   code = bit_cast<Bits>(x * two_to(lift));
        const Bits own = (code >> digits & (2 * bias + 1)) - bias;
        exponent = bounded(exponent + own - lift);
        return bit_cast<T>(code - own * (Bits(1) << digits));
    }

    HGC_FN void add(T x)
    {
        if constexpr (is_real<T>)
            value = split(value * split(x));
        else
            value = wrapping_mul(value, x);
    }

    HGC_FN void merge(const Product &other)
    {
        exponent = bounded(exponent + other.exponent);
        add(other.value);
    }

    HGC_FN T total() const
    {
        if constexpr (is_real<T>) {
            const Bits n = bounded(exponent, 2 * bias - 2);
            return value * two_to(n / 2) * two_to(n - n / 2);
        } else {
            return value;
        }
    }
};

template <class T> struct Min {
    T value = highest_value<T>();
    HGC_FN void add(T x) { value = min(value, x); }
    HGC_FN void merge(const Min &other) { add(other.value); }
};

template <class T> struct Max {
    T value = lowest_value<T>();
    HGC_FN void add(T x) { value = max(value, x); }
    HGC_FN void merge(const Max &other) { add(other.value); }
};

// Welford's update and Chan's merge: neither subtracts large sums. They work on half of each
// element, so that no difference overflows. Once there is an infinity, the mean is a plain sum.
template <class T> struct Moments {
    T count = 0, half_mean = 0, quarter_squares = 0;

    static HGC_FN T reciprocal(T whole)
    {
        if constexpr (is_same<T, float>)
            return quick_reciprocal(whole);
        else
            return 1 / whole;
    }

    HGC_FN void add(T x)
    {
        const T step = fma(x, T(0.5), -half_mean);
        count += 1;
        half_mean = is_finite(half_mean) ? fma(step, reciprocal(count), half_mean) : half_mean + x;
        quarter_squares = fma(step, fma(x, T(0.5), -half_mean), quarter_squares);
    }

    // Of N numbers that are all at hand, in two passes. Halving keeps equal numbers' mean exact.
    template <int N> static HGC_FN Moments of(const Vec<T, N> &x)
    {
        Vec<T, N> sums;
#pragma unroll
        for (int i = 0; i < N / 2; i++)
            sums[i] = fma(x[2 * i], T(0.5) / N, x[2 * i + 1] * (T(0.5) / N));
#pragma unroll
        for (int i = 0; i < N / 2 - 1; i++)
            sums[N / 2 + i] = sums[2 * i] + sums[2 * i + 1];
        Moments all = {N, sums[N - 2]};
#pragma unroll
        for (int i = 0; i < N; i++) {
            const T step = fma(x[i], T(0.5), -all.half_mean);
            all.quarter_squares = fma(step, step, all.quarter_squares);
        }
        return all;
    }

    HGC_FN void merge(const Moments &other)
    {
        const T step = other.half_mean - half_mean;
        const T move = count == 0 ? step : step * (other.count * reciprocal(count + other.count));
        quarter_squares +=
            count == 0 ? other.quarter_squares : fma(move * count, step, other.quarter_squares);
        half_mean += is_finite(half_mean) ? move : other.half_mean;
        count += other.count;
    }

    HGC_FN T mean() const { return 2 * half_mean; }
    HGC_FN T variance() const { return 4 * quarter_squares / count; }
};

// The largest element and its key. NaN beats all, the lower key wins a tie, and an element whose
// key is negative does not compete.
template <class T> struct ArgMax {
    T value = lowest_value<T>();
    typename IntegerOfSize<sizeof(T)>::Type index = -1;

    HGC_FN void add(T x, i32 at)
    {
        const bool tied = x == value || (x != x && value != value);
        if (at >= 0 && (index < 0 || (tied ? at < index : x > value || x != x))) {
            value = x;
            index = at;
        }
    }

    HGC_FN void merge(const ArgMax &other) { add(other.value, other.key()); }
    HGC_FN i32 key() const { return i32(index); }
};

// The largest element, and the sum of exp(x - largest).
template <class T> struct OnlineSoftmax {
    T largest = lowest_value<T>(), total = 0;

    HGC_FN void add(T x, T weight = 1)
    {
        // One of the two is the new largest, and needs no rescaling.
        const T ratio = x == lowest_value<T>() ? 0 : decay(-abs(x - largest));
        total = x > largest ? fma(total, ratio, weight) : fma(ratio, weight, total);
        largest = max(largest, x);
    }

    HGC_FN void merge(const OnlineSoftmax &other) { add(other.largest, other.total); }
    // exp(inf - inf) is NaN, as it is where the largest is found first.
    HGC_FN T sum() const { return largest == highest_value<T>() ? T(not_a_number()) : total; }
};

template <class State, int N> HGC_FN void merge_each(Vec<State, N> &into, const Vec<State, N> &from)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        into[i].merge(from[i]);
}

// States in the workspace, between the two kernels of a split reduction.
template <class T, class Index, class State>
HGC_FN void save_state(T *base, Index i, const State &state)
{
    constexpr int words = sizeof(State) / sizeof(T);
    store<sizeof(T)>(base, i * words, bit_cast<Vec<T, words>>(state));
}

template <class T, class Index, class State>
HGC_FN void load_state(const T *base, Index i, State &state)
{
    constexpr int words = sizeof(State) / sizeof(T);
    state = bit_cast<State>(load<words, sizeof(T)>(base, i * words));
}

} // namespace hgc
