// The end of a query's softmax, and the kernel that joins a walk that was split.
#include "core/math.hip"
#include "core/memory.hip"
#include "core/wave.hip"

namespace hgc::attention
{

// The largest score, and the sum of exp(score - largest).
struct Total {
    float top, sum;
};

// exp(from - to), for from <= to.
HGC_FN float shrink_factor(float from, float to)
{
    return from == to ? 1 : quick_exp2((from - to) * 1.44269504089f);
}

// Adds the sink and, if `writes`, writes the statistics. Returns what the weighted values are to be
// multiplied by. `peak` is the largest score of a key.
template <class K, class Index>
HGC_FN float finish_row(const K &k, Index b, Index h, Index i, bool real, bool writes, Total keys,
                        float peak)
{
    Total all = keys;
    float shrink = 1;
    if constexpr (requires { &K::sink; }) {
        float sink;
        k.sink(h, sink);
        all.top = max(keys.top, sink);
        shrink = shrink_factor(keys.top, all.top);
        all.sum = keys.sum * shrink + (sink == -infinity() ? 0 : shrink_factor(sink, all.top));
    }
    const bool empty = !real || all.sum == 0;
    if (empty || all.sum != all.sum)
        all = empty ? Total{-infinity(), 0} : Total{all.sum, all.sum};
    if (writes) {
        if constexpr (requires { &K::write_stats; })
            k.write_stats(b, h, i, {{empty ? all.top : all.top + log(all.sum)}});
        if constexpr (requires { &K::write_max; })
            k.write_max(b, h, i, {{all.top}});
        if constexpr (requires { &K::write_sum; })
            k.write_sum(b, h, i, {{all.sum}});
        if constexpr (requires { &K::write_peak; })
            k.write_peak(b, h, i, {{empty ? 0 : shrink_factor(peak, all.top)}});
    }
    if (empty)
        return K::empty_is_nan ? not_a_number() : 0;
    return shrink * quick_reciprocal(all.sum);
}

// A thread takes K::run columns of one query, over all the splits in order.
template <class K> HGC_FN void merge(const K &k, char *)
{
    using Index = typename K::Index;
    const Index n = workgroup_number<K>() * K::threads + thread_id();
    const Index column = n % K::runs, row = n / K::runs;
    const Index i = row % k.queries, h = row / k.queries % K::heads, b = row / k.queries / K::heads;
    if (b >= k.batch)
        return;

    const Index rows = k.batch * K::heads * k.queries;
    Total total = {-infinity(), 0};
    Vec<float, K::run> o = {};
#pragma unroll 8
    for (int split = 0; split < K::splits; split++) {
        const Index at = split * rows + row;
        const Vec<float, 2> share = load<2, 8>(k.split_totals(), 2 * at);
        const auto values =
            load<K::run, 4 * K::run>(k.split_values(), (at * K::runs + column) * K::run);
        const float top = max_number(total.top, share[0]);
        const float before = shrink_factor(total.top, top), now = shrink_factor(share[0], top);
        total = {top, total.sum * before + share[1] * now};
#pragma unroll
        for (int e = 0; e < K::run; e++)
            o[e] = o[e] * before + values[e] * now;
    }

    i64 length = k.queries;
    if constexpr (requires { &K::query_length; })
        k.query_length(b, length);
    const float factor = finish_row(k, b, h, i, i64(i) < length, column == 0, total, total.top);
#pragma unroll
    for (int e = 0; e < K::run; e++)
        o[e] = factor == 0 ? 0 : o[e] * factor;
    if constexpr (requires { &K::write_o; })
        k.write_o(b, h, i, column, o);
}

} // namespace hgc::attention
