// Online softmax for 16 queries of a wave. Each step updates a row's running maximum and sum, and
// rescales what it has accumulated, so that scores never leave the registers. finish() then
// normalises the result and writes it.
//
//   K::one_step              all the keys are in one step
//   K::write_split_total()   stores a split's maximum and sum for the merge kernel
//   K::write_split_o()       stores a run of a split's unnormalised result
#include "attention/finish.hip"
#include "attention/scores.hip"

namespace hgc::attention
{

template <int Tiles> HGC_FN void rescale(Vec<Acc, Tiles> &acc, const RowFloats &factor)
{
    each_sum<16 * Tiles>([&](int t, int e) HGC_LAMBDA { acc[t][e] *= factor[row_of(e)]; });
}

// Whether the maxima rise from step to step, or else come from a pass of their own. Weights that are
// rounded need none if one step has all the scores.
template <class K> constexpr bool follows_maxima = K::has_softmax && !rounds_weights<K>;
template <class K>
constexpr bool has_first_pass = rounds_weights<K> && (!K::one_step || scales_weights<K>);

template <class K, bool Lazy = false> struct Softmax {
    using Index = typename K::Index;
    static constexpr int N = K::step_rows;
    static constexpr bool in_half = is_same<typename K::Operand, f16>;
    static constexpr bool flushes_half = in_half && flushes<typename K::Matrix>;
    // A `Lazy` softmax lets weights grow to 2^lag before it raises a maximum, unless the true one is an
    // output here or in the merge kernel.
    static constexpr bool exact_maximum = !Lazy || rounds_weights<K> || K::splits > 1 ||
                                          requires { &K::write_max; } ||
                                          requires { &K::write_sum; } ||
                                          requires { &K::write_peak; };
    static constexpr int lag = exact_maximum ? 0 : flushes_half ? 1 : 4;
    // Weights are 2^headroom times too large, so that small ones survive in half. The lag must still
    // fit, as must the factor that a flushing chip adds.
    static constexpr int headroom = !in_half || rounds_weights<K> ? 0
                                    : flushes_half                ? 4
                                                                  : least(14, 15 - lag);
    // The maximum of raw scores is rounded where the scores are not. From here on, that shows.
    static constexpr float largest_raw_maximum = 0x1p16f;

    RowFloats maximum, sum; // `sum` is this lane's part of it
    RowFloats origin;       // what is taken from the scores: the maximum, or 0 while there is none
    RowFloats peak, scale;  // from the first pass, if there is one

    HGC_FN Softmax()
    {
#pragma unroll
        for (int r = 0; r < lane_rows; r++) {
            maximum[r] = peak[r] = -infinity();
            sum[r] = origin[r] = scale[r] = 0;
        }
    }

    static HGC_FN RowFloats largest_in_lane(const Sums<N> &s)
    {
        RowFloats largest;
        each_sum<N>([&](int t, int e) HGC_LAMBDA {
            const int r = row_of(e);
            largest[r] = t == 0 && column_of(e) == 0 ? s[t][e] : max_number(largest[r], s[t][e]);
        });
        return largest;
    }

    // A score in the units of `maximum`.
    static HGC_FN float as_maximum(float score)
    {
        if constexpr (raw_scores<K>)
            return fma(score, K::exponent_scale, -headroom);
        return score;
    }

    HGC_FN bool outgrows(float score, int r) const
    {
        return as_maximum(score) - maximum[r] > lag * (raw_scores<K> ? 1 : ln_2);
    }

    // Returns the factor by which the earlier steps' results must be rescaled. Each row decides for
    // itself, so that its result does not depend on the wave's other rows.
    HGC_FN RowFloats raise_maxima(const RowFloats &in_lane)
    {
        const auto larger = [](float a, float b) HGC_LAMBDA { return max_number(a, b); };
        RowFloats correction;
#pragma unroll
        for (int r = 0; r < lane_rows; r++) {
            const float before = maximum[r], largest = across_row(in_lane[r], larger);
            if (lag == 0 || outgrows(largest, r))
                maximum[r] = larger(before, as_maximum(largest));
            origin[r] = maximum[r] == -infinity() ? 0 : maximum[r];
            correction[r] = quick_exp2((before - origin[r]) * (raw_scores<K> ? 1 : log2_e));
            sum[r] *= correction[r];
        }
        return correction;
    }

    // Turns scores into weights, and adds those up.
    HGC_FN void weigh(Sums<N> &s)
    {
        each_sum<N>([&](int t, int e) HGC_LAMBDA {
            s[t][e] = weight_of<K>(s[t][e], origin[row_of(e)], headroom);
            sum[row_of(e)] = add_unpacked(sum[row_of(e)], s[t][e]);
        });
    }

    HGC_FN RowFloats update(Sums<N> &s)
    {
        const RowFloats correction = raise_maxima(largest_in_lane(s));
        weigh(s);
        return correction;
    }

    HGC_FN void end_first_pass(const Rows<K> &rows)
    {
        peak = maximum;
#pragma unroll
        for (int r = 0; r < lane_rows; r++) {
            if constexpr (scales_weights<K>) {
                rows.k.weight_scale(rows.work.b, rows.head(rows.work.h, r), scale[r]);
            } else {
                const float whole = row_sum(sum[r]);
                scale[r] = whole == 0 ? 0 : quick_reciprocal(whole);
            }
            if constexpr (requires { &K::sink; }) {
                float sink;
                rows.k.sink(rows.head(rows.work.h, r), sink);
                maximum[r] = max_number(maximum[r], sink);
                origin[r] = maximum[r] == -infinity() ? 0 : maximum[r];
                sum[r] *= MaxAndSum{peak[r]}.correction_to(maximum[r]);
            }
        }
    }

    // Turns scores into the weights of the values, once the maxima are up to date.
    HGC_FN void to_weights(const Rows<K> &rows, Step<K> at, const KeepBits<K> &keep_bits, Sums<N> &s)
    {
        if constexpr (rounds_weights<K>) {
            if constexpr (!has_first_pass<K>) {
                Sums<N> unrounded = s;
                update(unrounded);
                end_first_pass(rows);
            }
            each_sum<N>([&](int t, int e) HGC_LAMBDA {
                const int r = row_of(e);
                s[t][e] = round_to<typename K::Weight>(weight_of<K>(s[t][e], origin[r], 0) * scale[r]);
            });
        } else if constexpr (K::has_softmax) {
            weigh(s);
        }
        if constexpr (drops<K>)
            rows.each_kept(at, keep_bits,
                           [&](int t, int e, float kept) HGC_LAMBDA { s[t][e] *= kept; });
    }

    // Both halves of a step. Returns the factor of raise_maxima().
    HGC_FN RowFloats step(const Rows<K> &rows, Step<K> at, const KeepBits<K> &keep_bits, Sums<N> &s)
    {
        RowFloats correction;
        if constexpr (!follows_maxima<K>) {
#pragma unroll
            for (int r = 0; r < lane_rows; r++)
                correction[r] = 1;
        } else {
            correction = raise_maxima(largest_in_lane(s));
        }
        to_weights(rows, at, keep_bits, s);
        return correction;
    }

    // Writes the rows that the tiles got right. Returns a bit for each of the lane's other rows,
    // for redo_queries(). With split keys it writes every row, and marks those by a sum of NaN.
    template <int Tiles> HGC_FN u32 finish(const Rows<K> &rows, const Vec<Acc, Tiles> &o) const
    {
        constexpr float unit = 1.0f / (1 << headroom);
        const K &k = rows.k;
        const Work<K> &work = rows.work;
        RowFloats factor, probe = {};
        if constexpr (!K::has_softmax) {
            for (int r = 0; r < lane_rows; r++)
                factor[r] = 1;
            rows.template store<K::value_width>(
                o, factor, 0, [&](Index h, Index i, Index column, const Run<K::value_width> &run)
                                  HGC_LAMBDA { k.write_o(work.b, h, i, column, run); });
            return 0;
        }
        if constexpr (requires { &K::write_o; })
            probe = nan_unless_finite(o);
        if constexpr (paged<K>)
            if (!rows.pages_are_valid())
                for (int r = 0; r < lane_rows; r++)
                    probe[r] = not_a_number();
        u32 redo_bits = 0;
#pragma unroll
        for (int r = 0; r < lane_rows; r++) {
            const Index h = rows.head(work.h, r), i = rows.position(r);
            MaxAndSum total = {maximum[r], row_sum(fma(sum[r], unit, probe[r]))};
            if constexpr (raw_scores<K>) {
                // A maximum of -infinity can be a finite one that the factor made overflow.
                const bool empty = maximum[r] == -infinity() && K::exponent_scale <= 1;
                const Span seen = work.visible(i32(i));
                if (!empty && !(abs(maximum[r]) < largest_raw_maximum) &&
                    greatest(seen.begin, work.streamed.begin) < least(seen.end, work.streamed.end))
                    total.sum = not_a_number();
                total.maximum = (maximum[r] + headroom) * ln_2;
            }
            const bool writes = rows.is_stored(r) && lane_column() == 0 && work.part == 0;
            if constexpr (K::splits > 1) {
                factor[r] = unit;
                if (writes)
                    k.write_split_total(work.split, work.b, h, i, 0, {{total.maximum, total.sum}});
            } else {
                const bool again = rows.needs_redo(r, total.sum);
                redo_bits |= again << r;
                factor[r] = unit * finish_row(k, work.b, h, i, rows.is_real(r), writes && !again,
                                              total, rounds_weights<K> ? peak[r] : total.maximum);
                if (rounds_weights<K> && !scales_weights<K> && factor[r] > 0)
                    factor[r] = 1;
            }
        }
        rows.template store<K::value_width>(
            o, factor, redo_bits,
            [&](Index h, Index i, Index column, const Run<K::value_width> &run) HGC_LAMBDA {
                if constexpr (K::splits > 1)
                    k.write_split_o(work.split, work.b, h, i, column, run);
                else if constexpr (requires { &K::write_o; })
                    k.write_o(work.b, h, i, column, run);
            });
        return redo_bits;
    }
};

// Computes the rows that have a bit, counted from `first`, again on the scalar path. A lane has
// columns in `Tiles` tiles of each.
template <int Tiles, class K> HGC_FN void redo_queries(const Rows<K> &first, u32 redo_bits)
{
    using Index = typename K::Index;
    const K &k = first.k;
    const Work<K> &work = first.work;
    if constexpr (K::splits == 1 && K::has_softmax) {
        first.each_redo_row(redo_bits, [&](const Rows<K> &rows, int r) HGC_LAMBDA {
            const ScalarQuery<K> query(k, work, rows.head(work.h, r), rows.position(r),
                                       lane_column() == 0 && work.part == 0);
            if constexpr (requires { &K::write_o; })
                rows.template redo<K::value_width, Tiles>(
                    r, [&](Index column) HGC_LAMBDA { return query.template result<4>(column); },
                    [&](Index h, Index i, Index column, const Run<K::value_width> &run)
                        HGC_LAMBDA { k.write_o(work.b, h, i, column, run); });
        });
    }
}

} // namespace hgc::attention
