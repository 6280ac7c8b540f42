// Attention forward. A workgroup owns a tile of queries and walks the keys.
#include "attention/softmax.hip"
#include "attention/stream.hip"

namespace hgc::attention
{

template <class K> HGC_FN void forward(const K &k, char *lds)
{
    Work<K> work;
    if (!find_work(k, work))
        return;
    Stream<K, Keys, Queries, true, false> keys(k, work, 0);
    Stream<K, Values, void, false, true> values(k, work, keys.bytes);
    PerTile<K, Softmax<K>> softmax;

    if constexpr (Softmax<K>::rounds) {
        const auto find_top = [&](Step<K> step, char *stage) HGC_LAMBDA {
            const auto s = keys.scores(step, stage);
#pragma unroll
            for (int m = 0; m < K::wave_tiles; m++)
                softmax[m].raise(s[m]);
        };
        walk(k, work, lds, find_top, keys);
        barrier();
#pragma unroll
        for (int m = 0; m < K::wave_tiles; m++)
            softmax[m].end_first_walk(rows_of(k, work, m));
    }

    PerTile<K, Sums<decltype(values)::gathered>> o = {};
    const auto attend = [&](Step<K> step, char *stage) HGC_LAMBDA {
        const auto draws = draw_all(k, work, step);
        auto s = keys.scores(step, stage);
#pragma unroll
        for (int m = 0; m < K::wave_tiles; m++)
            rescale(o[m], softmax[m].step(rows_of(k, work, m), step, draws[m], s[m]));
        values.gather(step, stage, s, o);
    };
    walk(k, work, lds, attend, keys, values);
#pragma unroll
    for (int m = 0; m < K::wave_tiles; m++)
        softmax[m].finish(rows_of(k, work, m), o[m]);
}

} // namespace hgc::attention
