// Online softmax: the running maximum and sum of a wave's 16 rows.
#include "attention/finish.hip"
#include "attention/scores.hip"

namespace hgc::attention
{

using RowFloats = Vec<float, lane_rows>;

template <int Tiles> HGC_FN void rescale(Vec<Acc, Tiles> &acc, const RowFloats &factor)
{
    each_sum<16 * Tiles>([&](int t, int e) HGC_LAMBDA { acc[t][e] *= factor[row_of(e)]; });
}

template <class K> struct Softmax {
    using Index = typename K::Index;
    static constexpr int N = K::walk_tile;
    // Weights that are rounded to fp8 depend on the final maximum, so a first walk finds it.
    static constexpr bool rounds = requires { &K::weight_scale; };
    RowFloats top, sum, peak; // `sum` is this lane's share

    HGC_FN Softmax()
    {
#pragma unroll
        for (int r = 0; r < lane_rows; r++) {
            top[r] = -infinity();
            sum[r] = 0;
        }
    }

    HGC_FN void raise(const Sums<N> &s)
    {
        const auto larger = [](float a, float b) HGC_LAMBDA { return max_number(a, b); };
        RowFloats largest;
        each_sum<N>([&](int t, int e) HGC_LAMBDA {
            const int r = row_of(e);
            largest[r] = t == 0 && column_of(e) == 0 ? s[t][e] : larger(largest[r], s[t][e]);
        });
#pragma unroll
        for (int r = 0; r < lane_rows; r++) {
            largest[r] = across_row(largest[r], larger);
            if constexpr (raw_scores<K>)
                largest[r] *= K::exponent_scale;
            top[r] = larger(top[r], largest[r]);
        }
    }

    HGC_FN void end_first_walk(const Rows<K> &rows)
    {
        peak = top;
        if constexpr (requires { &K::sink; }) {
#pragma unroll
            for (int r = 0; r < lane_rows; r++) {
                float sink;
                rows.k.sink(rows.head(rows.work.h, r), sink);
                top[r] = max_number(top[r], sink);
            }
        }
    }

    // Turns scores into weights. Returns what the earlier weights' results must shrink by.
    HGC_FN RowFloats step(const Rows<K> &rows, Step<K> at, const Draws<K> &draws, Sums<N> &s)
    {
        const RowFloats before = top;
        raise(s);
        RowFloats origin, shrink;
#pragma unroll
        for (int r = 0; r < lane_rows; r++) {
            origin[r] = top[r] == -infinity() ? 0 : top[r];
            shrink[r] = quick_exp2((before[r] - origin[r]) * (raw_scores<K> ? 1 : log2_e));
            sum[r] *= shrink[r];
        }
        each_sum<N>([&](int t, int e) HGC_LAMBDA {
            s[t][e] = weight_of<K>(s[t][e], origin[row_of(e)]);
            sum[row_of(e)] += s[t][e];
        });
        if constexpr (rounds) {
            each_sum<N>([&](int t, int e) HGC_LAMBDA {
                float scale;
                rows.k.weight_scale(rows.work.b, rows.head(at.h, row_of(e)), scale);
                s[t][e] = round_to<typename K::Weight>(s[t][e] * scale);
            });
        }
        if constexpr (drops<K>)
            rows.each_kept(at, draws,
                           [&](int t, int e, float kept) HGC_LAMBDA { s[t][e] *= kept; });
        return shrink;
    }

    template <int Tiles> HGC_FN void finish(const Rows<K> &rows, const Vec<Acc, Tiles> &o) const
    {
        const K &k = rows.k;
        const Work<K> &work = rows.work;
        RowFloats factor;
#pragma unroll
        for (int r = 0; r < lane_rows; r++) {
            const Total total = {
                top[r] * (raw_scores<K> ? ln_2 : 1),
                across_row(sum[r], [](float a, float b) HGC_LAMBDA { return a + b; })};
            const Index h = rows.head(work.h, r), i = rows.position(r);
            const bool writes = rows.is_stored(r) && lane_column() == 0 && work.part == 0;
            if constexpr (K::splits > 1) {
                factor[r] = 1;
                if (writes)
                    k.write_split_total(work.split, work.b, h, i, 0, {{total.top, total.sum}});
            } else {
                factor[r] = finish_row(k, work.b, h, i, rows.is_real(r), writes, total,
                                       rounds ? peak[r] : total.top);
            }
        }
        rows.template store<K::value_width>(
            o, factor,
            [&](Index h, Index i, Index column, const Run<K::value_width> &run) HGC_LAMBDA {
                if constexpr (K::splits > 1)
                    k.write_split_o(work.split, work.b, h, i, column, run);
                else if constexpr (requires { &K::write_o; })
                    k.write_o(work.b, h, i, column, run);
            });
    }
};

} // namespace hgc::attention
