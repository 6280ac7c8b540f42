// The arithmetic of attention backward, whichever side a workgroup owns:
//
//     p = exp(score - stats)      ds = p (do v^T - delta)
//
// Owning queries gives dq = ds k. Owning keys gives dk = ds^T q and dv = p^T do. Each element is
// summed by one lane in a fixed order, so every run gives the same bits.
#include "attention/matrices.hip"

namespace hgc::attention
{

template <bool OwnKeys> struct Sides {
    using Own = Queries;
    using Walked = Keys;
    using OwnOther = Gradients;
    using WalkedOther = Values;
};

template <> struct Sides<true> {
    using Own = Keys;
    using Walked = Queries;
    using OwnOther = Values;
    using WalkedOther = Gradients;
};

// Whether the kernel gives dq or dk, whether it gives dv, and whether it needs ds.
template <class K>
constexpr bool gives_dx = requires { &K::write_dq; } || requires { &K::write_dk; };
template <class K> constexpr bool gives_dv = requires { &K::write_dv; };
template <class K> constexpr bool needs_ds = gives_dx<K> || !gives_dv<K>;

// What the forward pass left for one query. Padding and dead rows get a top of +infinity, so p = 0.
struct Saved {
    float top, delta;
};

template <class K>
HGC_FN Saved read_saved(const K &k, const Work<K> &work, typename K::Index h, i32 i)
{
    Saved saved = {-infinity(), 0};
    if (i < work.queries)
        k.saved(work.b, h, i, saved.top, saved.delta);
    return saved;
}

template <class K> HGC_FN Saved prepared(Saved saved)
{
    return {saved.top == -infinity() ? infinity() : saved.top * (raw_scores<K> ? log2_e : 1),
            saved.delta};
}

// In LDS, a step's tops come first and then its deltas.
template <class K> HGC_FN void write_saved(char *lds, u32 i, Saved saved)
{
    saved = prepared<K>(saved);
    write_lds(lds + 4 * i, saved.top);
    write_lds(lds + 4 * (K::walk_tile + i), saved.delta);
}

template <class K> struct Gradient {
    using Index = typename K::Index;
    static constexpr int N = K::walk_tile, run = least(4, 4 / lane_rows);
    Vec<Saved, lane_rows> own; // if the rows are queries

    HGC_FN void begin(const Rows<K> &rows)
    {
#pragma unroll
        for (int r = 0; r < (K::own_keys ? 0 : lane_rows); r++)
            own[r] = prepared<K>(read_saved(rows.k, rows.work, rows.work.h, rows.position(r)));
    }

    // Calls f(t, e, x) with the top or the delta that belongs to each sum.
    template <bool Delta, class F> HGC_FN void each_saved(const char *lds, F f) const
    {
        each_sum<N, run>([&](int t, int e) HGC_LAMBDA {
            Vec<float, run> x;
            if constexpr (K::own_keys)
                x = read_lds<Vec<float, run>>(lds + 4 * lane_column() +
                                              4 * (Delta * N + 16 * t + column_of(e)));
#pragma unroll
            for (int n = 0; n < run; n++)
                f(t, e + n, K::own_keys ? x[n] : Delta ? own[row_of(e)].delta : own[row_of(e)].top);
        });
    }

    // Turns scores into p.
    HGC_FN void weights(const char *lds, Sums<N> &s) const
    {
        each_saved<false>(lds, [&](int t, int e, float top)
                                   HGC_LAMBDA { s[t][e] = weight_of<K>(s[t][e], top); });
    }

    // Turns `dp`, which is do v^T, into ds, and applies dropout to p.
    HGC_FN void scores(const Rows<K> &rows, Step<K> step, const Draws<K> &draws, const char *lds,
                       Sums<N> &p, Sums<N> &dp) const
    {
        const Sums<N> whole = p;
        if constexpr (drops<K>) {
            float scale = 1;
            if constexpr (requires { &K::dropout_scale; })
                rows.k.dropout_scale(scale);
            rows.each_kept(step, draws, [&](int t, int e, float kept) HGC_LAMBDA {
                p[t][e] *= kept;
                dp[t][e] *= kept * scale;
            });
        }
        if constexpr (needs_ds<K>)
            each_saved<true>(lds, [&](int t, int e, float delta)
                                      HGC_LAMBDA { dp[t][e] = whole[t][e] * (dp[t][e] - delta); });
    }
};

template <class K, class Dx, class Dv>
HGC_FN void store_gradients(const Rows<K> &rows, const Dx &dx, const Dv &dv)
{
    using Index = typename K::Index;
    const K &k = rows.k;
    const Index b = rows.work.b;
    Vec<float, lane_rows> factor;
#pragma unroll
    for (int r = 0; r < lane_rows; r++)
        factor[r] = !K::padded || rows.is_real(r);
    if constexpr (gives_dx<K>) {
        rows.template store<K::key_width>(
            dx, factor,
            [&](Index h, Index row, Index column, const Run<K::key_width> &run) HGC_LAMBDA {
                if constexpr (K::own_keys)
                    k.write_dk(b, h / K::walked_heads, row, column, run);
                else
                    k.write_dq(b, h, row, column, run);
            });
    }
    if constexpr (gives_dv<K>) {
        rows.template store<K::value_width>(
            dv, factor,
            [&](Index h, Index row, Index column, const Run<K::value_width> &run)
                HGC_LAMBDA { k.write_dv(b, h / K::walked_heads, row, column, run); });
    }
}

} // namespace hgc::attention
