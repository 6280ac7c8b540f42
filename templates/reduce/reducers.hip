// The states of reductions. Each starts empty, takes elements with add(), and takes in another of its
// kind with merge().
#include "core/math.hip"
#include "core/memory.hip"

namespace hgc {

template <class T> HGC_FN T top_value()
{
    if constexpr (is_real<T>)
        return infinity();
    else
        return T(~0ull >> (65 - 8 * sizeof(T)));
}

template <class T> HGC_FN T bottom_value() { return -top_value<T>() - !is_real<T>; }

template <class T> struct Sum {
    T value = 0;
    HGC_FN void add(T x) { value += x; }
    HGC_FN void merge(const Sum &other) { add(other.value); }
};

template <class T> struct Product {
    T value = 1;
    HGC_FN void add(T x) { value *= x; }
    HGC_FN void merge(const Product &other) { add(other.value); }
};

template <class T> struct Smallest {
    T value = top_value<T>();
    HGC_FN void add(T x) { value = min(value, x); }
    HGC_FN void merge(const Smallest &other) { add(other.value); }
};

template <class T> struct Largest {
    T value = bottom_value<T>();
    HGC_FN void add(T x) { value = max(value, x); }
    HGC_FN void merge(const Largest &other) { add(other.value); }
};

// Welford's update and Chan's merge: neither subtracts large sums.
template <class T> struct Moments {
    T count = 0, mean = 0, squares = 0;

    static HGC_FN T share(T part, T whole)
    {
        if constexpr (is_same<T, float>)
            return part * quick_reciprocal(whole);
        else
            return part / whole;
    }

    HGC_FN void add(T x)
    {
        const T step = x - mean;
        count += 1;
        mean += share(step, count);
        squares += step * (x - mean);
    }

    HGC_FN void merge(const Moments &other)
    {
        const T step = other.mean - mean;
        const T weight = count == 0 ? 1 : share(other.count, count + other.count);
        squares += other.squares + step * count * (step * weight);
        mean += step * weight;
        count += other.count;
    }

    HGC_FN T variance() const { return squares / count; }
};

template <int Bytes> struct Whole { using Type = i32; };
template <> struct Whole<8> { using Type = i64; };

// The largest element and its key. NaN beats all, the lower key wins a tie, and an element whose key
// is negative does not compete.
template <class T> struct Winner {
    T value = bottom_value<T>();
    typename Whole<sizeof(T)>::Type place = -1;

    HGC_FN void add(T x, i32 at)
    {
        const bool tied = x == value || (x != x && value != value);
        if (at >= 0 && (place < 0 || (tied ? at < place : x > value || x != x))) {
            value = x;
            place = at;
        }
    }

    HGC_FN void merge(const Winner &other) { add(other.value, other.key()); }
    HGC_FN i32 key() const { return i32(place); }
};

// The largest element, and the sum of exp(x - largest).
template <class T> struct SoftmaxTotal {
    T largest = bottom_value<T>(), total = 0;

    HGC_FN void add(T x, T weight = 1)
    {
        // One of the two is the new largest, and needs no rescaling.
        const T ratio = x == bottom_value<T>() ? 0 : decay(-abs(x - largest));
        total = x > largest ? total * ratio + weight : total + ratio * weight;
        largest = max(largest, x);
    }

    HGC_FN void merge(const SoftmaxTotal &other) { add(other.largest, other.total); }
};

template <class State, int N> HGC_FN void merge_lanes(Vec<State, N> &into, const Vec<State, N> &from)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        into[i].merge(from[i]);
}

// States in the workspace, between the two kernels of a split reduction.
template <class T, class Index, class State> HGC_FN void save_state(T *base, Index i, const State &state)
{
    constexpr int words = sizeof(State) / sizeof(T);
    store<sizeof(T)>(base, i * words, bit_cast<Vec<T, words>>(state));
}

template <class T, class Index, class State> HGC_FN void load_state(const T *base, Index i, State &state)
{
    constexpr int words = sizeof(State) / sizeof(T);
    state = bit_cast<State>(load<words, sizeof(T)>(base, i * words));
}

} // namespace hgc
