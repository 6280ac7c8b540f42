// A product with one row, as in decoding a token. Its time is that of reading the matrix.
//
// A team of threads spans K. Each thread keeps its runs of the row in registers, and multiplies them
// by the same runs of several columns at a time. Every workgroup evaluates the row for itself, with
// any norm of it. If the matrix is weights, their loads start while the kernel before is ending.
//
//   K::batches             how many there are
//   K::cols                of a batch
//   K::products            2 for a pair that shares the row
//   K::terms_per_run       terms that a thread loads together
//   K::runs                in K
//   K::team                threads that span K
//   K::held                runs that each of them takes
//   K::lines               columns that a team has in flight
//   K::steps               times that it takes so many
//   K::partner             if not 0, columns that far apart go to one workgroup
//   K::whole_blocks        whether every workgroup has all its columns
//   K::early               whether the matrix may be read before await_inputs()
//   K::packed              whether it is narrow codes that convert two at a time
//   K::rounds              reductions of the row
//   K::kept                results of a column that riders read
//   K::lds_bytes           for the sums
//   K::Code                The type of those.
//   K::Type                What they are converted to.
//   K::Scale               The type of their scales.
//   K::Inputs              What a column's epilogue reads.
//   K::RawRow              What a run of the row reads.
//   K::fetch_row(...)      Loads that.
//   K::reduce_row(...)     Adds the run to a round's total.
//   K::empty_total(...)    Gives that total before any run.
//   K::evaluate_row(...)   Computes the run.
//   K::fetch_column(...)   Loads what a run of one product's column reads.
//   K::evaluate_column(...) Computes the run, or for packed codes, gives their scale and zero point.
//   K::load_inputs(...)    Loads that.
//   K::finish(...)         The epilogue.
//   K::ride(col, results)  The riders' elements for a column: see fuse/riders.c.
#include "contract/codes.hip"
#include "core/prefix.hip"
#include "reduce/reducers.hip"

namespace hgc {

// Sums each of `Count` values over `Lanes` neighbours. Each exchange halves the values that a lane
// has, so this takes about Count exchanges. Lane l is left with sum number l * Count / Lanes.
template <int Lanes, int Count> HGC_FN float sum_and_scatter(const Vec<float, Count> &own)
{
    if constexpr (Count == 1) {
        return wave_reduce<1, Lanes>(own[0], [](float a, float b) HGC_LAMBDA { return a + b; });
    } else {
        const bool upper = lane_id() & Lanes / 2;
        Vec<float, Count / 2> half;
#pragma unroll
        for (int i = 0; i < Count / 2; i++) {
            const float low = own[i], high = own[i + Count / 2];
            half[i] = (upper ? high : low) + exchange<Lanes / 2>(upper ? low : high);
        }
        return sum_and_scatter<Lanes / 2>(half);
    }
}

// What a run of packed codes reads.
template <class Factors> struct PackedRun {
    Vec<u32, 4> codes;
    Factors factors;
};

// A number that T holds, with no rounding where that is a matter of dropping bits.
template <class T> HGC_FN T exactly(float x)
{
    if constexpr (is_same<T, bf16>)
        return {u16(bit_cast<u32>(x) >> 16)};
    else
        return narrow<T>(x);
}

// A workgroup's columns, and what it has stored for them.
template <class K> struct MatvecBlock {
    using Index = typename K::Index;
    static constexpr u32 slots = K::threads / K::team * K::lines * K::steps;
    float results[greatest(K::kept, 1)][slots];

    // It may be past the last one.
    static HGC_FN Index column(Index block, u32 slot)
    {
        if constexpr (K::partner == 0) {
            return block * slots + slot;
        } else {
            const Index pair = block * (slots / 2) + slot % (slots / 2);
            return (pair / K::partner * 2 + slot / (slots / 2)) * K::partner + pair % K::partner;
        }
    }

    // For a column of another workgroup it gives some number, which a guard then discards.
    HGC_FN float result(int which, Index col) const
    {
        if constexpr (K::partner == 0) {
            return results[which][col % slots];
        } else {
            const Index pair = col / (2 * K::partner) * K::partner + col % K::partner;
            return results[which][col / K::partner % 2 * (slots / 2) + pair % (slots / 2)];
        }
    }
};

template <class K> struct MatvecThread {
    using Index = typename K::Index;
    using Block = MatvecBlock<K>;
    using Terms = Vec<float, K::terms_per_run>;
    static constexpr int lanes = least(K::team, wave_size), waves = K::team / lanes;
    static constexpr int teams = K::threads / K::team, count = K::lines * K::products;
    static constexpr bool ragged = K::team * K::held > K::runs;

    struct Shared {
        Block block;
        float sums[Block::slots][K::products][waves];
        float totals[greatest(K::rounds, 1)][teams][waves];
    };

    // What has been loaded for one step. Held as words, narrow elements are not given a register each.
    template <class T> struct Opaque {
        typename Either<K::packed || sizeof(T) % 4, T, Vec<u32, ceil_div(sizeof(T), 4)>>::Type bits;
        HGC_FN void operator=(const T &loaded) { bits = bit_cast<decltype(bits)>(loaded); }
        HGC_FN T get() const { return bit_cast<T>(bits); }
    };
    template <int Product>
    using Raw = decltype(static_cast<const K *>(nullptr)->fetch_column(Constant<Product>{}, 0, 0, 0));
    struct Columns {
        Opaque<Raw<0>> first[K::lines][K::held];
        Opaque<Raw<K::products - 1>> second[K::lines][K::held];
    };

    const K &k;
    Shared &shared;
    const Index batch, block;
    const u32 place = thread_id() % K::team, own_team = thread_id() / K::team;
    Columns columns;
    Terms row[K::held];

    HGC_FN bool has_run(int i) const { return !ragged || i * K::team + place < K::runs; }
    HGC_FN Index run(int i) const { return has_run(i) ? i * K::team + place : K::runs - 1; }
    HGC_FN u32 slot(u32 step, u32 line) const { return (step * teams + own_team) * K::lines + line; }
    HGC_FN Index column(u32 step, u32 line) const
    {
        const Index col = Block::column(block, slot(step, line));
        return K::whole_blocks ? col : least<Index>(col, k.cols - 1);
    }

    HGC_FN void fetch(u32 step, Columns &into) const
    {
#pragma unroll
        for (int line = 0; line < K::lines; line++) {
            const Index col = column(step, line);
#pragma unroll
            for (int i = 0; i < K::held; i++) {
                into.first[line][i] = k.fetch_column(Constant<0>{}, batch, col, run(i));
                if constexpr (K::products == 2)
                    into.second[line][i] = k.fetch_column(Constant<1>{}, batch, col, run(i));
            }
        }
    }

    template <int Round, class State> HGC_FN float team_total(State own) const
    {
        own = wave_reduce<1, lanes>(own, [](State a, State b) HGC_LAMBDA { return a.merge(b), a; });
        if constexpr (waves > 1) {
            float *of_wave = shared.totals[Round][own_team];
            if (place % lanes == 0)
                of_wave[place / lanes] = own.value;
            barrier();
            own = State{};
#pragma unroll
            for (int wave = 0; wave < waves; wave++)
                own.merge(State{of_wave[wave]});
        }
        return own.value;
    }

    template <int Round, class Totals, class Raws>
    HGC_FN void reduce_row(Totals &totals, const Raws &raw) const
    {
        if constexpr (Round < K::rounds) {
            auto own = k.empty_total(Constant<Round>{});
#pragma unroll
            for (int i = 0; i < K::held; i++)
                if (has_run(i))
                    k.reduce_row(Constant<Round>{}, batch, run(i), totals, own, raw[i]);
            totals[Round] = team_total<Round>(own);
            reduce_row<Round + 1>(totals, raw);
        }
    }

    HGC_FN void evaluate_row()
    {
        typename K::RawRow raw[K::held];
#pragma unroll
        for (int i = 0; i < K::held; i++)
            raw[i] = k.fetch_row(batch, run(i));
        Vec<float, K::rounds + 1> totals;
        reduce_row<0>(totals, raw);
#pragma unroll
        for (int i = 0; i < K::held; i++)
            k.evaluate_row(batch, run(i), totals, row[i], raw[i]);
    }

    // The thread's sum number `n` is of line n / products and product n % products.
    template <int N> HGC_FN auto raw_of(int i) const
    {
        if constexpr (N % K::products)
            return columns.second[N / K::products][i].get();
        else
            return columns.first[N / K::products][i].get();
    }

    template <int N> HGC_FN float multiply(Index col) const
    {
        float sum = 0;
#pragma unroll
        for (int i = 0; i < K::held; i++) {
            Terms terms;
            k.evaluate_column(Constant<N % K::products>{}, batch, col, run(i), terms, raw_of<N>(i));
            float more = sum;
#pragma unroll
            for (int e = 0; e < K::terms_per_run; e++)
                more = fma(terms[e], row[i][e], more);
            sum = has_run(i) ? more : sum;
        }
        return sum;
    }

    // A run's terms in pairs, in the order of contract/codes.hip.
    using Pairs = Vec<Vec<u32, 2>, K::terms_per_run / 4>;

    static HGC_FN constexpr int term_at(int e)
    {
        constexpr int in_word = K::terms_per_run / 4;
        return e / in_word * in_word + e % in_word / 2 + e % 2 * in_word / 2;
    }

    // A run's codes, with their scale and zero point.
    template <int N> HGC_FN auto codes_of(Index col, int i) const
    {
        using Scale = typename K::Scale;
        const auto raw = raw_of<N>(i);
        struct {
            Vec<u32, 4> words;
            Scale scale;
            i32 zero;
        } codes = {raw.codes};
        k.evaluate_column(Constant<N % K::products>{}, batch, col, run(i), codes.scale, codes.zero,
                          raw.factors);
        if (has_nan<typename K::Code>(codes.words))
            codes.scale = exactly<Scale>(not_a_number());
        codes.scale = has_run(i) ? codes.scale : Scale{};
        return codes;
    }

    template <class Codes> static HGC_FN Pairs dequantise(const Codes &codes)
    {
        Vec<Vec<u32, K::terms_per_run / 8>, 4> pairs;
#pragma unroll
        for (int word = 0; word < 4; word++)
            pairs[word] = dequantise_word<typename K::Type, typename K::Code>(
                codes.words[word], codes.scale, codes.zero);
        return bit_cast<Pairs>(pairs);
    }

    template <class T> HGC_FN Pairs row_pairs(int i) const
    {
        Terms ordered;
#pragma unroll
        for (int e = 0; e < K::terms_per_run; e++)
            ordered[e] = row[i][term_at(e)];
        return has_run(i) ? bit_cast<Pairs>(narrow<T>(ordered)) : Pairs{};
    }

    template <int N> HGC_FN auto multiply_packed(Index col, Index next_col) const
    {
        PairSums<typename K::Type> sums;
#pragma unroll
        for (int i = 0; i < K::held; i++) {
            const Pairs x = row_pairs<typename K::Type>(i);
            const Pairs first = dequantise(codes_of<N>(col, i));
            const Pairs second = dequantise(codes_of<N + 1>(next_col, i));
#pragma unroll
            for (int four = 0; four < K::terms_per_run / 4; four++)
                sums.add(first[four], second[four], x[four]);
        }
        return sums;
    }

    static HGC_FN constexpr bool multiplies_widely()
    {
        if constexpr (K::packed)
            return is_same<typename K::Type, bf16> && is_same<typename K::Scale, bf16> &&
                   !has_paired_arithmetic<typename K::Type>;
        return false;
    }

    template <int N> HGC_FN float multiply_widely(Index col) const
    {
        constexpr int in_word = K::terms_per_run / 4;
        float sum = 0;
#pragma unroll
        for (int i = 0; i < K::held; i++) {
            const auto codes = codes_of<N>(col, i);
            const float scale = widen(codes.scale), size = scale < 0 ? -scale : scale;
            float more = sum;
            if (__builtin_expect(size < 0x1p100f && (size > 0x1p-100f || size == 0), true)) {
#pragma unroll
                for (int word = 0; word < 4; word++) {
                    const auto terms = dequantise_word_widely<typename K::Code>(codes.words[word],
                                                                                scale, codes.zero);
#pragma unroll
                    for (int e = 0; e < in_word; e++)
                        more = fma(terms[e], row[i][word * in_word + e], more);
                }
            } else {
                const auto terms = bit_cast<Vec<bf16, K::terms_per_run>>(dequantise(codes));
#pragma unroll
                for (int e = 0; e < K::terms_per_run; e++)
                    more = fma(widen(terms[e]), row[i][term_at(e)], more);
            }
            sum = has_run(i) ? more : sum;
        }
        return sum;
    }

    // Leaves each wave's part of the sums in LDS.
    HGC_FN void multiply_columns(u32 step)
    {
        constexpr int together = K::packed && !multiplies_widely() ? 2 : 1;
        const auto col = [&](int n) HGC_LAMBDA { return column(step, n / K::products); };
        Vec<float, count> sums;
        repeat<count / together>([&](auto group) HGC_LAMBDA {
            constexpr int n = group.value * together;
            if constexpr (multiplies_widely()) {
                sums[n] = multiply_widely<n>(col(n));
            } else if constexpr (K::packed) {
                const auto pair = multiply_packed<n>(col(n), col(n + 1));
                sums[n] = pair.sum(0), sums[n + 1] = pair.sum(1);
            } else {
                sums[n] = multiply<n>(col(n));
            }
        });
        const float sum = sum_and_scatter<lanes>(sums);
        const u32 n = place % lanes / (lanes / count);
        if (place % (lanes / count) == 0)
            shared.sums[slot(step, n / K::products)][n % K::products][place / lanes] = sum;
    }
};

template <class K> HGC_FN void contract_matvec(const K &k, char *lds)
{
    using Index = typename K::Index;
    using Thread = MatvecThread<K>;
    using Block = MatvecBlock<K>;
    static_assert(Block::slots <= K::threads && sizeof(typename Thread::Shared) <= K::lds_bytes);
    const Index blocks = ceil_div(k.cols, Block::slots), number = workgroup_number<K>();
    Thread thread{k, *reinterpret_cast<typename Thread::Shared *>(lds),
                  least<Index>(number / blocks, k.batches - 1), number % blocks};

    if constexpr (!K::early)
        await_inputs();
    thread.fetch(0, thread.columns);
    if constexpr (K::early)
        await_inputs();

    // Each of the first threads finishes one column.
    const Index col = Block::column(thread.block, thread_id());
    const bool finishes = thread_id() < Block::slots && col < k.cols && number / blocks < k.batches;
    typename K::Inputs inputs;
    if (finishes)
        inputs = k.load_inputs(thread.batch, col);
    thread.evaluate_row();
#pragma unroll 1
    for (u32 step = 0; step + 1 < K::steps; step++) {
        typename Thread::Columns next;
        thread.fetch(step + 1, next);
        thread.multiply_columns(step);
        thread.columns = next;
    }
    thread.multiply_columns(K::steps - 1);
    barrier();

    if (finishes) {
        Vec<Vec<float, 1>, K::products> sums = {};
#pragma unroll
        for (int product = 0; product < K::products; product++)
#pragma unroll
            for (int wave = 0; wave < Thread::waves; wave++)
                sums[product][0] += thread.shared.sums[thread_id()][product][wave];
        Vec<float, K::kept + 1> kept;
        k.finish(thread.batch, col, sums, kept, inputs);
#pragma unroll
        for (int i = 0; i < K::kept; i++)
            thread.shared.block.results[i][thread_id()] = kept[i];
    }
    if constexpr (K::kept > 0) {
        barrier();
        if (finishes)
            k.ride(col, thread.shared.block);
    }
}

} // namespace hgc
