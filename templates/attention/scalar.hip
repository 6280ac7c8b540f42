// The scalar path: attention for one query and one key at a time, in float.
//
// The tiled loops multiply hidden values by 0, split floats into parts, and leave their weights
// unnormalised. With infinities, NaN or huge values they can therefore go wrong in ways that depend
// on the schedule, but a row that has gone wrong is never finite. Such rows are computed again
// here, so this file defines their results. Each thread works alone, and speed matters little.
//
//   K::score_run        neighbouring keys in one call of score()
//   K::ScoreInputs      what a run of scores reads, such as a bias
//   K::load_score()     loads that
//   K::score()          turns products of q and k into scores
//   K::has_softmax      else the scores are the weights
//   K::exponent_scale   scale * log2(e)
//   K::alibi            scores get ALiBi's bias
//   K::adds_to_scores   something is added to the products
//   K::dropout_mask()   the factors of a run of weights
#include "attention/dropout.hip"
#include "attention/elements.hip"
#include "attention/sequence.hip"
#include "core/math.hip"

namespace hgc::attention
{

constexpr float log2_e = 1.44269504089f, ln_2 = 0.69314718056f;

// With a positive constant scale and no bias, a tile's scores stay raw products and the scale joins
// the factor that exp2 needs anyway. Maxima are then kept times that factor.
template <class K> constexpr bool raw_scores = requires { K::exponent_scale; };
template <class K> constexpr bool drops = requires { &K::seed; } || requires { &K::dropout_mask; };
template <class K> constexpr bool paged = requires { &K::check_pages; };

HGC_FN bool is_finite(float x)
{
    return abs(x) < infinity();
}

template <int Heads> HGC_FN float alibi_slope(u32 h)
{
    constexpr u32 whole = [] {
        u32 n = 1;
        while (2 * n <= Heads)
            n *= 2;
        return n;
    }();
    return quick_exp2(float(h < whole ? 2 * (h + 1) : 2 * (h - whole) + 1) * (-4.0f / whole));
}

// The largest score, and the sum of exp(score - largest).
struct MaxAndSum {
    float maximum = -infinity(), sum = 0;

    // exp(maximum - higher): the factor that restates a sum against a higher maximum.
    HGC_FN float correction_to(float higher) const
    {
        return maximum == higher ? 1 : quick_exp2((maximum - higher) * log2_e);
    }

    // A score of NaN or +infinity makes the sum NaN.
    HGC_FN void add(float score)
    {
        if (score == -infinity())
            return;
        const float higher = max_number(maximum, score);
        sum = fma(sum, correction_to(higher), quick_exp2((score - higher) * log2_e));
        maximum = higher;
    }
};

// Query i and key j of query head h.
template <class K> struct Pair {
    using Index = typename K::Index;
    const K &k;
    Index b, h, i, j;

    // Row i of `Left` times row j of `Right`.
    template <class Left, class Right> HGC_FN float dot() const
    {
        Vec<float, 8> sums = {};
#pragma unroll 1
        for (Index column = 0; column < ElementOf<K, Left>::width; column += 8) {
            const auto left = read_run<8>(k, Left{}, b, h, i, column, true);
            const auto right = read_run<8>(k, Right{}, b, h, j, column, true);
#pragma unroll
            for (int e = 0; e < 8; e++)
                sums[e] = fma(widen(left[e]), widen(right[e]), sums[e]);
        }
        return (sums[0] + sums[1] + (sums[2] + sums[3])) +
               (sums[4] + sums[5] + (sums[6] + sums[7]));
    }

    // This key's element of what a member gives for a run of keys.
    HGC_FN float element_of(const Vec<float, K::score_run> &run) const
    {
        u32 bits = 0;
#pragma unroll
        for (int n = 0; n < K::score_run; n++)
            bits |= bit_cast<u32>(run[n]) & -u32(j % K::score_run == n);
        return bit_cast<float>(bits);
    }

    HGC_FN float score_of(float product) const
    {
        Vec<float, K::score_run> run;
#pragma unroll
        for (int n = 0; n < K::score_run; n++)
            run[n] = product;
        k.score(b, h, i, j / K::score_run, run, k.load_score(b, h, i, j / K::score_run));
        const float score = element_of(run);
        return K::alibi ? fma(alibi_slope<K::heads>(h), float(i32(j) - i32(i)), score) : score;
    }

    HGC_FN float score() const { return score_of(dot<Queries, Keys>()); }

    // What dropout multiplies the weight by, before any scale.
    HGC_FN float kept() const
    {
        if constexpr (requires { &K::seed; }) {
            return float(draw_kept<1>(k, b, h, i, j));
        } else if constexpr (drops<K>) {
            Vec<float, K::score_run> run;
            k.dropout_mask(b, h, i, j / K::score_run, run);
            return element_of(run);
        } else {
            return 1;
        }
    }

    HGC_FN bool passes_block_mask() const
    {
        i32 bits = -1;
        if constexpr (requires { &K::block_bits; })
            k.block_bits(b, h, i / 128, j / 128 / 8, bits);
        return bits >> j / 128 % 8 & 1;
    }
};

// Calls f(pair) for everything that a row sees, for as long as it returns true. A row of keys meets
// the queries of `Heads` heads from `h`.
template <int Heads = 1, class K, class F>
HGC_FN void each_pair(const K &k, const Sequence<K> &sequence, typename K::Index h, i32 row, F f)
{
    using Index = typename K::Index;
    const Span seen = row < sequence.resident_length() ? sequence.visible(row) : Span{};
#pragma unroll 1
    for (Index head = h; head < h + Heads; head++) {
#pragma unroll 1
        for (i32 other = seen.begin; other < seen.end; other++) {
            const Pair<K> pair = {k, sequence.b, head, Index(K::resident_keys ? other : row),
                                  Index(K::resident_keys ? row : other)};
            if (pair.passes_block_mask() && !f(pair))
                return;
        }
    }
}

// N columns from `column` of the sum, over a row's pairs, of a factor times the streamed row of
// `Matrix`. weight(pair, factor) sets the factor, and returns false to leave the pair out.
template <int N, class Matrix, int Heads = 1, class K, class F>
HGC_FN Vec<float, N> weighted_sum(const K &k, const Sequence<K> &sequence, typename K::Index h,
                                  i32 row, typename K::Index column, F weight)
{
    Vec<float, N> sums;
#pragma unroll
    for (int e = 0; e < N; e++)
        sums[e] = sequence.faulty ? not_a_number() : 0;
    each_pair<Heads>(k, sequence, h, row, [&](const Pair<K> &pair) HGC_LAMBDA {
        float factor;
        if (!weight(pair, factor))
            return true;
        const auto run = read_run<N>(k, Matrix{}, pair.b, pair.h,
                                     K::resident_keys ? pair.i : pair.j, column, true);
        bool open = false; // nothing changes a sum that is NaN
#pragma unroll
        for (int e = 0; e < N; e++) {
            sums[e] = fma(factor, widen(run[e]), sums[e]);
            open |= sums[e] == sums[e];
        }
        return open;
    });
    return sums;
}

} // namespace hgc::attention
