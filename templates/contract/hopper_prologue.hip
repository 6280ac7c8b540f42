// A prologue on Hopper. TMA has filled a tile with the large tensor that an operand is a map of, and
// the consumers that will multiply it turn it into the operand where it lies.
//
//   Op::evaluated            whether it has a prologue
//   Gemm::runs(Op)           The runs of 8 terms in a line.
//   Gemm::fetch(Op, ...)     Loads the map's small inputs, for one run.
//   Gemm::evaluate(Op, ...)  Computes that run.
#include "contract/work.hip"
#include "hardware/hopper.hip"

namespace hgc {

template <class Gemm, class Op, int Lines, bool = Op::evaluated> struct Prologue {
    template <class... Place> HGC_FN Prologue(const Gemm &, Place...) {}
    HGC_FN void apply(char *) const {}
};

template <class Gemm, class Op, int Lines> struct Prologue<Gemm, Op, Lines, true> {
    using Index = typename Gemm::Index;
    using T = typename Op::Type;
    static constexpr u32 threads = Gemm::warpgroups * warpgroup_size, runs = Gemm::tile_k / 8;
    static constexpr u32 lines_at_once = threads / runs, count = ceil_div(Lines, lines_at_once);
    // A thread takes the same run of each of its lines, so what varies only along K is loaded once.
    const u32 own_line = thread_id() % threads / runs, own_run = thread_id() % runs;
    const Gemm &gemm;
    Index batch, first, limit, run;
    decltype(gemm.fetch(Op{}, 0, 0, 0)) inputs[count];

    // Past the end, the last line and run stand in.
    HGC_FN Index line(int i) const { return least<Index>(first + i * lines_at_once + own_line, limit - 1); }
    HGC_FN Index real_run() const { return least<Index>(run, gemm.runs(Op{}) - 1); }

    // It needs nothing of the tile, so it comes before the wait for that.
    HGC_FN Prologue(const Gemm &gemm, Index batch, Index first, Index limit, Index step)
        : gemm(gemm), batch(batch), first(first), limit(limit), run(step * runs + own_run)
    {
#pragma unroll
        for (int i = 0; i < count; i++)
            inputs[i] = gemm.fetch(Op{}, batch, line(i), real_run());
    }

    // Terms past the end keep TMA's zeros.
    HGC_FN void apply(char *lds) const
    {
        const LdsTile<T, Lines, Gemm::tile_k> tile{lds};
        const auto place = [&](int i) { return tile.at(i * lines_at_once + own_line, 8 * own_run); };
        const auto exists = [&](int i) {
            return (i + 1) * lines_at_once <= Lines || i * lines_at_once + own_line < Lines;
        };
        if (run != real_run())
            return;
        Vec<T, 8> raw[count];
#pragma unroll
        for (int i = 0; i < count; i++)
            raw[i] = read_lds<Vec<T, 8>>(place(exists(i) ? i : 0));
#pragma unroll
        for (int i = 0; i < count; i++) {
            Vec<float, 8> out;
            gemm.evaluate(Op{}, batch, line(i), run, raw[i], out, inputs[i]);
            if (exists(i))
                write_lds(place(i), narrow<T>(out));
        }
    }
};

// wgmma transposes only 16-bit operands. A float one is transposed where it lies.
template <class Op> constexpr bool is_read_transposed = Op::transposed && sizeof(typename Op::Type) == 2;
template <class Op> constexpr bool is_transposed_in_lds = Op::transposed && !is_read_transposed<Op>;

// Each box is a square of 32 x 32 floats, and one wave takes it. A lane reads a column, and writes it
// as a row.
template <class Gemm, class Op, int Lines> HGC_FN void transpose_boxes(char *lds)
{
    if constexpr (is_transposed_in_lds<Op>) {
        using Box = LdsTile<float, 32, 32>;
        constexpr u32 waves = 4 * Gemm::warpgroups;
        static_assert(Op::box == 32 && Gemm::tile_k == 32);
#pragma unroll 1
        for (u32 i = wave_id() % waves; i < Lines / 32; i += waves) {
            const Box box{lds + i * Box::bytes};
            Vec<float, 4> line[8];
#pragma unroll
            for (int k = 0; k < 32; k++)
                line[k / 4][k % 4] = read_lds<float>(box.at(k, lane_id()));
            wave_barrier();
#pragma unroll
            for (int k = 0; k < 32; k += 4)
                write_lds(box.at(lane_id(), k), line[k / 4]);
        }
    }
}

} // namespace hgc
