// What both main loops do with a tile of scores while it is in registers: the scale, the bias, the
// masks and dropout. Rows also writes a tile of results, and hands the rows that are not finite to
// the scalar path. Which lane holds which score is left to hardware/attention_*.hip.
//
//   K::whole_steps       the last step is full
//   K::whole_key_tiles   the last tile of keys is full
#include "attention/scalar.hip"
#include "attention/work.hip"
#include "hardware/subnormal.hip"

namespace hgc::attention
{

// A wave's 16 rows by N columns.
template <int N> using Sums = Vec<Acc, N / 16>;

// The columns that are written at once to a result of that width.
template <int Width> using Run = Vec<float, Width % 4 == 0 ? 4 : 1>;

// Calls f(t, e) for sum e of each tile t.
template <int N, int Every = 1, class F> HGC_FN void each_sum(F f)
{
#pragma unroll
    for (int t = 0; t < N / 16; t++)
#pragma unroll
        for (int e = 0; e < tile_sums; e += Every)
            f(t, e);
}

// One for each row that a lane has a part of.
using RowFloats = Vec<float, lane_rows>;

HGC_FN float row_sum(float share)
{
    return across_row(share, [](float a, float b) HGC_LAMBDA { return a + b; });
}

// For each row: NaN if one of the lane's sums is not finite, and else 0. Taking the sums in pairs
// halves the instructions; a product that overflows only sends its row to the scalar path.
template <int Tiles> HGC_FN RowFloats nan_unless_finite(const Vec<Acc, Tiles> &acc)
{
    RowFloats probe = {};
    each_sum<16 * Tiles, 2>([&](int t, int e) HGC_LAMBDA {
        probe[row_of(e)] = fma(acc[t][e], acc[t][e + 1], probe[row_of(e)]);
    });
#pragma unroll
    for (int r = 0; r < lane_rows; r++)
        probe[r] *= 0;
    return probe;
}

// exp(score - maximum) * 2^shift. For raw scores, `maximum` holds the shift already.
template <class K> HGC_FN float weight_of(float score, float maximum, float shift)
{
    if constexpr (raw_scores<K>)
        return quick_exp2(fma(score, K::exponent_scale, -maximum));
    else
        return quick_exp2(fma(score - maximum, log2_e, shift));
}

// A bit for each of a lane's sums in a step: whether Philox keeps that weight.
template <class K> using KeepBits = Vec<u32, ceil_div(K::step_rows / 16 * tile_sums, 32)>;

// `x` if `wanted`, else 0, even for NaN. A conditional could become a branch.
HGC_FN float only_if(bool wanted, float x)
{
    return bit_cast<float>(bit_cast<u32>(x) & -u32(wanted));
}

// Sixteen resident rows, which one wave holds. `r` numbers those that a lane has sums of.
template <class K> struct Rows {
    using Index = typename K::Index;
    static constexpr int N = K::step_rows;
    const K &k;
    const Work<K> &work;
    i32 first;

    HGC_FN i32 position(int r) const { return (first + lane_row(r)) / K::packed_heads; }
    HGC_FN Index head(Index h, int r) const { return h + (first + lane_row(r)) % K::packed_heads; }
    // Padding is stored, as zeros, but is not real.
    HGC_FN bool is_real(int r) const { return position(r) < work.resident_length(); }
    HGC_FN bool is_stored(int r) const
    {
        return position(r) < i32(K::resident_keys ? k.keys : k.queries);
    }

    // Calls f(t, e, h, i, j) for each `Count` neighbouring sums, with j counted in runs.
    template <int Count, bool Clamp, class F> HGC_FN void each_run(Step<K> step, F f) const
    {
        each_sum<N, Count>([&](int t, int e) HGC_LAMBDA {
            const Index resident = position(row_of(e));
            const Index streamed =
                (step.first + lane_column()) / Count + (16 * t + column_of(e)) / Count;
            const Index i = K::resident_keys ? streamed : resident,
                        j = K::resident_keys ? resident : streamed;
            f(t, e, head(step.h, row_of(e)), Clamp ? least<Index>(i, k.queries - 1) : i,
              Clamp && !K::whole_key_tiles ? least<Index>(j, k.keys / Count - 1) : j);
        });
    }

    // What a step's scores read, if `Early`: it can be loaded during the product. Else nothing.
    template <bool Early> struct Bias {
        typename K::ScoreInputs runs[Early ? N / 16 * tile_sums / K::score_run : 1];
    };

    template <bool Early> HGC_FN Bias<Early> load_bias(Step<K> step) const
    {
        Bias<Early> bias;
        if constexpr (Early)
            each_run<K::score_run, true>(step, [&](int t, int e, Index h, Index i, Index j) HGC_LAMBDA {
                bias.runs[(t * tile_sums + e) / K::score_run] = k.load_score(work.b, h, i, j);
            });
        return bias;
    }

    // Turns products into scores, hidden or not.
    template <bool Early = false>
    HGC_FN void adjust(Step<K> step, Sums<N> &s, const Bias<Early> &bias = {}) const
    {
        if constexpr (!raw_scores<K>) {
            each_run<K::score_run, true>(step, [&](int t, int e, Index h, Index i, Index j) HGC_LAMBDA {
                Vec<float, K::score_run> run;
#pragma unroll
                for (int n = 0; n < K::score_run; n++)
                    run[n] = s[t][e + n];
                if constexpr (Early)
                    k.score(work.b, h, i, j, run, bias.runs[(t * tile_sums + e) / K::score_run]);
                else
                    k.score(work.b, h, i, j, run, k.load_score(work.b, h, i, j));
#pragma unroll
                for (int n = 0; n < K::score_run; n++)
                    s[t][e + n] = run[n];
            });
        }
        if constexpr (K::alibi) {
            each_run<1, false>(step, [&](int t, int e, Index h, Index i, Index j) HGC_LAMBDA {
                s[t][e] = fma(alibi_slope<K::heads>(h), float(i32(j) - i32(i)), s[t][e]);
            });
        }
    }

    // Whether any of `count` rows from these cannot see all of the step.
    HGC_FN bool meets_edge(Step<K> step, int count) const
    {
        const Span all = work.seen_by_all(first, count);
        return (!K::whole_steps || K::left_bound >= 0 || K::right_bound >= 0) &&
               (step.first < all.begin || step.first + N > all.end);
    }

    template <bool Early = false>
    HGC_FN void score(Step<K> step, Sums<N> &s, const Bias<Early> &bias = {}) const
    {
        adjust(step, s, bias);
        if (meets_edge(step, 16))
            mask(step, s);
    }

    // Hidden scores get the weight 0, whatever they were.
    HGC_FN void mask(Step<K> step, Sums<N> &s) const
    {
        constexpr bool has_begin = (K::resident_keys ? K::right_bound : K::left_bound) >= 0;
        const i32 origin = step.first + lane_column();
        each_sum<N>([&](int t, int e) HGC_LAMBDA {
            const Span seen = work.visible(position(row_of(e)));
            const i32 column = 16 * t + column_of(e);
            if ((has_begin && column < seen.begin - origin) || column >= seen.end - origin)
                s[t][e] = K::has_softmax ? -infinity() : 0;
        });
    }

    // Comes before the step's products. The loop stays rolled, which saves registers and code.
    HGC_FN KeepBits<K> draw(Step<K> step) const
    {
        KeepBits<K> keep_bits = {};
        if constexpr (requires { &K::seed; }) {
            constexpr int run = K::resident_keys ? 1 : 4 / lane_rows, sums = N / 16 * tile_sums;
#pragma unroll
            for (int word = 0; word < ceil_div(sums, 32); word++) {
#pragma unroll 2
                for (int bit = 0; bit < least(sums - 32 * word, 32); bit += run) {
                    const int t = (32 * word + bit) / tile_sums, e = bit % tile_sums;
                    const Index resident = position(row_of(e));
                    const Index streamed = step.first + lane_column() + 16 * t + column_of(e);
                    keep_bits[word] |= draw_kept<run>(k, work.b, head(step.h, row_of(e)),
                                                      K::resident_keys ? streamed : resident,
                                                      K::resident_keys ? resident : streamed)
                                       << bit;
                }
            }
        }
        return keep_bits;
    }

    // Calls f(t, e, kept), where `kept` is 0 if dropout takes that weight and else 1.
    template <class F> HGC_FN void each_kept(Step<K> step, const KeepBits<K> &keep_bits, F f) const
    {
        if constexpr (requires { &K::seed; }) {
            each_sum<N>([&](int t, int e) HGC_LAMBDA {
                const int bit = t * tile_sums + e;
                f(t, e, float(keep_bits[bit / 32] >> bit % 32 & 1));
            });
        } else {
            each_run<K::score_run, true>(step,
                                         [&](int t, int e, Index h, Index i, Index j) HGC_LAMBDA {
                                             Vec<float, K::score_run> kept;
                                             k.dropout_mask(work.b, h, i, j, kept);
#pragma unroll
                                             for (int n = 0; n < K::score_run; n++)
                                                 f(t, e + n, kept[n]);
                                         });
        }
    }

    // Whether the page tables are in range for every streamed key that these rows may see. The
    // wave's lanes share the entries out.
    HGC_FN bool pages_are_valid() const
    {
        const Span seen = work.seen_by_any(first, 16);
        const i32 begin = greatest(seen.begin, work.streamed.begin),
                  end = least(seen.end, work.streamed.end);
        const i32 end_page = begin < end ? ceil_div(end, K::page_rows) : 0;
        bool valid = true;
#pragma unroll 4
        for (i32 page = begin / K::page_rows + lane_id(); page < end_page; page += wave_size)
            k.check_pages(work.b, page * K::page_rows, false, valid);
        return wave_reduce<1, wave_size>(u32(valid), [](u32 a, u32 b) HGC_LAMBDA { return a & b; });
    }

    // Whether row r needs the scalar path, given a number that is finite only if its sums are.
    HGC_FN bool needs_redo(int r, float summary) const
    {
        return (K::padded && work.faulty && is_stored(r)) || (is_real(r) && !is_finite(summary));
    }

    // Calls write(h, row, column, run) for the four columns from 4 * column, in runs, if they
    // exist.
    template <int Width, bool Inside, class F>
    HGC_FN void write_four(int r, Index column, const Vec<float, 4> &four, F write) const
    {
        const Index h = head(work.h, r), row = position(r);
        if constexpr (Width % 4 == 0) {
            if (Inside || column < Width / 4)
                write(h, row, column, four);
        } else {
#pragma unroll
            for (int e = 0; e < 4; e++)
                if (4 * column + e < Width)
                    write(h, row, 4 * column + e, Vec<float, 1>{{four[e]}});
        }
    }

    template <int Tiles> HGC_FN Index four_number(int t, int n) const
    {
        return (work.part * Tiles + t) * 4 + column_of_four(n) / 4;
    }

    // Writes this part of a result of `Width` columns, but for the rows with a bit in `redo_bits`.
    // A factor of 0 gives zeros.
    template <int Width, int Tiles, class F>
    HGC_FN void store(const Vec<Acc, Tiles> &acc, const RowFloats &factor, u32 redo_bits,
                      F write) const
    {
#pragma unroll
        for (int n = 0; n < tile_fours; n++) {
            const int r = row_of_four(n);
            const bool writes = is_stored(r) && !(redo_bits >> r & 1);
#pragma unroll
            for (int t = 0; t < Tiles; t++) {
                Vec<float, 4> four = four_of(acc[t], n);
#pragma unroll
                for (int e = 0; e < 4; e++)
                    four[e] = only_if(!K::padded || factor[r] != 0, four[e] * factor[r]);
                if (writes)
                    write_four<Width, Width == K::parts * Tiles * 16>(r, four_number<Tiles>(t, n),
                                                                      four, write);
            }
        }
    }

    // Calls f(rows, r) for each set bit. Later bits stand for rows of the wave's later tiles.
    template <class F> HGC_FN void each_redo_row(u32 redo_bits, F f) const
    {
#pragma unroll 1
        for (int bit = 0; redo_bits >> bit; bit++)
            if (redo_bits >> bit & 1)
                f(Rows{k, work, first + bit / lane_rows * 16}, bit % lane_rows);
    }

    // Writes what store() left out of row r. compute(column) gives four columns from there.
    template <int Width, int Tiles, class C, class F>
    HGC_FN void redo(int r, C compute, F write) const
    {
#pragma unroll 1
        for (int at = 0; at < Tiles * tile_fours; at++) {
            const Index column = four_number<Tiles>(at / tile_fours, at % tile_fours);
            if (row_of_four(at % tile_fours) == r && 4 * column < Width)
                write_four<Width, true>(r, column, compute(4 * column), write);
        }
    }
};

} // namespace hgc::attention
