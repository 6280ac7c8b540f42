// Attention forward on the portable main loop. A workgroup keeps a tile of queries resident and
// streams the keys and values. Each step computes S = Q K^T, takes it through the online softmax,
// and adds P V to the result.
//
//   K::spreads_loads   the values' loads start in the middle of a step
#include "attention/softmax.hip"
#include "attention/stream.hip"

namespace hgc::attention
{

// How the score product sees the queries or the keys.
template <class K, class Matrix>
using Scored = typename Either<fp8_scores<K>, Pairs<Matrix>, Matrix>::Type;

template <class K> struct Forward {
    static constexpr int result_columns = result_columns_of<K, Values>;
    PerTile<K, Softmax<K, true>> softmax;
    PerTile<K, Sums<result_columns>> o = {};

    // After the first steps a row's maximum seldom moves. While none does, the wave needs neither
    // the exchanges between lanes nor the rescaling.
    HGC_FN void follow_maxima(const PerTile<K, Sums<K::step_rows>> &s)
    {
        PerTile<K, RowFloats> largest;
        bool outgrown = false;
#pragma unroll
        for (int m = 0; m < K::wave_tiles; m++) {
            largest[m] = softmax[m].largest_in_lane(s[m]);
#pragma unroll
            for (int r = 0; r < lane_rows; r++)
                outgrown |= softmax[m].outgrows(largest[m][r], r);
        }
        if (__builtin_expect(any_lane(outgrown), false)) {
#pragma unroll
            for (int m = 0; m < K::wave_tiles; m++)
                rescale(o[m], softmax[m].raise_maxima(largest[m]));
        }
    }

    template <class M>
    HGC_FN void run(const K &k, const Work<K> &work, char *lds, FlushGuard<M> &guard)
    {
        Stream<K, M, Scored<K, Keys>, Scored<K, Queries>, true, false> keys(k, work, guard, 0);
        Stream<K, M, Values, void, false, true> values(k, work, guard, keys.bytes);

        if constexpr (has_first_pass<K>) {
            const auto first_pass = [&](Step<K> step, char *stage) HGC_LAMBDA {
                auto s = keys.scores(step, stage);
#pragma unroll
                for (int m = 0; m < K::wave_tiles; m++)
                    softmax[m].update(s[m]);
            };
            main_loop(k, work, lds, first_pass, keys);
            barrier();
#pragma unroll
            for (int m = 0; m < K::wave_tiles; m++)
                softmax[m].end_first_pass(rows_of(k, work, m));
        }

        const auto score = [&](Step<K> step, char *stage) HGC_LAMBDA {
            return keys.scores(step, stage);
        };
        const auto attend = [&](Step<K> step, char *stage, PerTile<K, Sums<K::step_rows>> s) HGC_LAMBDA {
            const auto keep_bits = draw_keep_bits(k, work, step);
            if constexpr (follows_maxima<K>)
                follow_maxima(s);
#pragma unroll
            for (int m = 0; m < K::wave_tiles; m++)
                softmax[m].to_weights(rows_of(k, work, m), step, keep_bits[m], s[m]);
            values.accumulate(step, stage, s, o);
        };
        const auto whole = [&](Step<K> step, char *stage) HGC_LAMBDA {
            attend(step, stage, score(step, stage));
        };
        if constexpr (K::spreads_loads)
            main_loop(k, work, lds, Halves<decltype(score), decltype(attend)>{score, attend}, keys, values);
        else
            main_loop(k, work, lds, whole, keys, values);
        restore<K, M>(o);
    }
};

template <class K> HGC_FN void forward(const K &k, char *lds)
{
    Work<K> work;
    if (!find_work(k, work))
        return;
    Forward<K> sums;
    without_flushing<K>(lds, [&](auto &guard) HGC_LAMBDA {
        sums = {};
        sums.run(k, work, lds, guard);
    });
    u32 redo_bits = 0;
#pragma unroll
    for (int m = 0; m < K::wave_tiles; m++)
        redo_bits |= sums.softmax[m].finish(rows_of(k, work, m), sums.o[m]) << m * lane_rows;
    redo_queries<Forward<K>::result_columns / 16>(rows_of(k, work, 0), redo_bits);
}

} // namespace hgc::attention
