// Statistics of a product's columns, such as a batch norm's moments. While 16 rows of results are in
// LDS on their way out, each lane walks down a column of them. A merge kernel joins the parts.
//
//   Gemm::Statistic                the state of one reduction; absent if there is none
//   Gemm::statistics               the reductions: one for each column, or each image's column
//   Gemm::statistic_length         the rows that go into one
//   Gemm::carries_statistics       whether a wave adds all its tiles to one part
//   Gemm::partial_statistics(part) That part of all the states.
#include "core/wave.hip"
#include "matrix.hip"

namespace hgc {

template <class Gemm> constexpr bool has_statistics = requires { typename Gemm::Statistic; };

template <class Gemm, bool = has_statistics<Gemm>> struct StateOf {
    using Type = Empty;
};
template <class Gemm> struct StateOf<Gemm, true> {
    using Type = typename Gemm::Statistic;
};

// Adds `Count` rows from `row`, as far as they exist. read(r) gives the r-th.
template <int Count, class Gemm, class Index, class F>
HGC_FN void add_rows(const Gemm &gemm, typename Gemm::Statistic &state, Index row, F read)
{
    using Statistic = typename Gemm::Statistic;
    Vec<float, Count> column;
#pragma unroll
    for (int r = 0; r < Count; r++)
        column[r] = read(r);
    Statistic own;
    if constexpr (Gemm::rows % Count == 0 && requires { Statistic::of(column); }) {
        own = Statistic::of(column);
    } else {
#pragma unroll
        for (int r = 0; r < Count; r++)
            if (Gemm::rows % Count == 0 || row + r < gemm.rows)
                own.add(column[r]);
    }
    if (row < gemm.rows)
        state.merge(own);
}

// The state that a result goes into, or null if there is no such result.
template <class Gemm, class Index>
HGC_FN typename Gemm::Statistic *statistic_at(const Gemm &gemm, Index part, Index batch, Index row, Index col)
{
    const Index image = (batch * gemm.rows + row) / gemm.statistic_length;
    return row < gemm.rows && col < gemm.cols ? gemm.partial_statistics(part) + image * gemm.cols + col
                                              : nullptr;
}

// A wave that carries its part starts by emptying it.
template <class Gemm, class Index> HGC_FN void clear_statistics(const Gemm &gemm, Index part)
{
    if constexpr (has_statistics<Gemm>) {
        for (Index i = lane_id(); i < gemm.statistics; i += wave_size)
            gemm.partial_statistics(part)[i] = {};
        wave_barrier();
    }
}

} // namespace hgc
