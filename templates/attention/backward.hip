// Attention backward: one kernel for dq, one for dk and dv, and one for the bias.
#include "attention/gradient.hip"
#include "attention/stream.hip"

namespace hgc::attention
{

// When queries are walked, their saved statistics stream through the end of each stage.
template <class K> struct SavedStream {
    static constexpr u32 bytes = K::own_keys ? 8 * K::walk_tile : 0, place = K::stage_bytes - bytes;
    static constexpr int passes = K::own_keys ? ceil_div(K::walk_tile, K::threads) : 0;
    const K &k;
    const Work<K> &work;
    Vec<Saved, greatest(passes, 1)> held;

    HGC_FN void fetch(Step<K> step, char *)
    {
#pragma unroll
        for (int n = 0; n < passes; n++)
            held[n] = read_saved(k, work, step.h,
                                 step.first + (n * K::threads + thread_id()) % K::walk_tile);
    }

    HGC_FN void commit(char *stage) const
    {
#pragma unroll
        for (int n = 0; n < passes; n++)
            if (n * K::threads + thread_id() < K::walk_tile)
                write_saved<K>(stage + place, n * K::threads + thread_id(), held[n]);
    }
};

template <class K>
using FirstStream = Stream<K, typename Sides<K::own_keys>::Walked, typename Sides<K::own_keys>::Own,
                           true, gives_dx<K>>;
template <class K>
using SecondStream = Stream<K, typename Sides<K::own_keys>::WalkedOther,
                            typename Sides<K::own_keys>::OwnOther, needs_ds<K>, gives_dv<K>>;

template <class K> struct Backward {
    using Tiles = PerTile<K, Sums<K::walk_tile>>;
    FirstStream<K> first;
    SecondStream<K> second;

    HGC_FN Backward(const K &k, const Work<K> &work)
        : first(k, work, 0), second(k, work, first.bytes)
    {
    }

    // Calls use(step, stage, p, ds) for each step.
    template <class F> HGC_FN void each_step(char *lds, F use)
    {
        const K &k = first.k;
        const Work<K> &work = first.work;
        SavedStream<K> saved = {k, work, {}};
        PerTile<K, Gradient<K>> gradient;
#pragma unroll
        for (int m = 0; m < K::wave_tiles; m++)
            gradient[m].begin(rows_of(k, work, m));

        const auto body = [&](Step<K> step, char *stage) HGC_LAMBDA {
            const auto draws = draw_all(k, work, step);
            Tiles p = first.scores(step, stage), ds = {};
            if constexpr (needs_ds<K>)
                ds = second.dot(step, stage);
#pragma unroll
            for (int m = 0; m < K::wave_tiles; m++) {
                gradient[m].weights(stage + saved.place, p[m]);
                gradient[m].scores(rows_of(k, work, m), step, draws[m], stage + saved.place, p[m],
                                   ds[m]);
            }
            use(step, stage, p, ds);
        };
        walk(k, work, lds, body, first, second, saved);
    }

    // Adds ds over the whole walk to `total`.
    HGC_FN void add_up(char *lds, Tiles &total)
    {
        each_step(lds, [&](Step<K>, char *, const Tiles &, const Tiles &ds) HGC_LAMBDA {
#pragma unroll
            for (int m = 0; m < K::wave_tiles; m++) {
                const Rows<K> rows = rows_of(first.k, first.work, m);
                each_sum<K::walk_tile>([&](int t, int e) HGC_LAMBDA {
                    total[m][t][e] += only_if(rows.is_real(row_of(e)), ds[m][t][e]);
                });
            }
        });
    }
};

template <class K> HGC_FN void backward(const K &k, char *lds)
{
    using Tiles = typename Backward<K>::Tiles;
    Work<K> work;
    if (!find_work(k, work))
        return;
    Backward<K> pass(k, work);
    PerTile<K, Sums<FirstStream<K>::gathered>> dx = {};
    PerTile<K, Sums<SecondStream<K>::gathered>> dv = {};
    pass.each_step(lds, [&](Step<K> step, char *stage, const Tiles &p, const Tiles &ds) HGC_LAMBDA {
        if constexpr (gives_dv<K>)
            pass.second.gather(step, stage, p, dv);
        if constexpr (gives_dx<K>)
            pass.first.gather(step, stage, ds, dx);
    });
#pragma unroll
    for (int m = 0; m < K::wave_tiles; m++)
        store_gradients(rows_of(k, work, m), dx[m], dv[m]);
}

// For a bias that broadcasts along the walked side: one sum for each row.
template <class K> HGC_FN void bias_row_gradient(const K &k, char *lds)
{
    Work<K> work;
    if (!find_work(k, work))
        return;
    PerTile<K, Sums<K::walk_tile>> total = {};
    Backward<K>(k, work).add_up(lds, total);
#pragma unroll
    for (int m = 0; m < K::wave_tiles; m++) {
        const Rows<K> rows = rows_of(k, work, m);
        Vec<float, lane_rows> sum = {};
        each_sum<K::walk_tile>([&](int t, int e) HGC_LAMBDA { sum[row_of(e)] += total[m][t][e]; });
#pragma unroll
        for (int r = 0; r < lane_rows; r++) {
            sum[r] = across_row(sum[r], [](float a, float b) HGC_LAMBDA { return a + b; });
            if (rows.is_stored(r) && lane_column() == 0)
                k.write_dbias(work.b, work.h, rows.position(r), rows.position(r), {{sum[r]}});
        }
    }
}

// For any other bias. A workgroup owns one tile of it, and visits the batches and heads that share
// it.
template <class K> HGC_FN void bias_gradient(const K &k, char *lds)
{
    using Index = typename K::Index;
    const Index across = ceil_div(k.keys, K::walk_tile), down = ceil_div(k.queries, K::own_tile);
    const Index n = workgroup_number<K>(), matrix = n / across / down;
    const Index b = matrix / K::bias_heads, h = matrix % K::bias_heads;
    const i32 first_key = n % across * K::walk_tile, first_row = n / across % down * K::own_tile;
    if (b >= k.bias_batch)
        return;

    constexpr int heads = K::heads / K::bias_heads;
    PerTile<K, Sums<K::walk_tile>> total = {};
#pragma unroll 1
    for (Index sharer = 0; sharer < k.batch / k.bias_batch * heads; sharer++) {
        Work<K> work = make_work(k, b + sharer / heads, h + sharer % heads, first_row);
        work.walk = {greatest(work.walk.begin, first_key),
                     least(work.walk.end, first_key + K::walk_tile)};
        Backward<K>(k, work).add_up(lds, total);
        barrier();
    }

    const Work<K> work = make_work(k, b, h, first_row);
#pragma unroll
    for (int m = 0; m < K::wave_tiles; m++) {
        rows_of(k, work, m)
            .template each_run<K::score_run, false>(
                {h, first_key}, [&](int t, int e, Index, Index i, Index j) HGC_LAMBDA {
                    Vec<float, K::score_run> run;
#pragma unroll
                    for (int x = 0; x < K::score_run; x++)
                        run[x] = total[m][t][e + x];
                    if (i < k.queries && j < k.keys / K::score_run)
                        k.write_dbias(b, h, i, j, run);
                });
    }
}

} // namespace hgc::attention
