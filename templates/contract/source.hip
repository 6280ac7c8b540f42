// Reads an operand of a product from global memory.
//
// The operand's struct is `Op`. Its lines are the product's rows or its columns, whichever it has.
// It is read in vectors, which run along the lines or along K; Gemm's functions count that
// coordinate in vectors, and `k` from the start of the step. A direct operand is loaded as it lies
// in memory. Any other is an expression, such as a dequantisation, that is evaluated on the way.
//
//   Op::Type                   the type that is multiplied
//   Op::vector_width           elements in one load
//   Op::along_lines            whether vectors run along lines, not K
//   Op::transpose_k            vectors that a thread transposes, or 0
//   Op::strip                  lines that a thread takes of a window, or 0
//   Op::direct                 whether it is loaded as is, not computed
//   Op::near                   whether its offsets are below 2 GiB
//   Op::reread                 whether a compute unit reads elements again, as with im2col
//   Op::Wide                   the type that it is computed in
//   Gemm::in_bounds(Op, ...)   Whether the vector exists. If not, it reads as zeros.
//   Gemm::origin(Op, ...)      A vector's address is origin() + step_offset() + lane_offset().
//   Gemm::step_offset(...)     The part of the offset that the whole wave shares.
//   Gemm::lane_offset(...)     The part that differs from lane to lane.
//   Gemm::RawA                 What one vector of A reads.
//   Gemm::RawB                 What one vector of B reads.
//   Gemm::RawC                 What one vector of C reads.
//   Gemm::fetch(Op, ...)       Loads the inputs of one vector.
//   Gemm::evaluate(Op, ...)    Computes the vector from them.
#include "contract/work.hip"
#include "hardware/subnormal.hip"
#include "matrix.hip"

namespace hgc {

// Past the end of every operand.
template <class Index> constexpr Index no_line = ~Index(0);

// Describes an operand's codes or its scales, which are read apart, in vectors of that many bytes.
template <class Op, int Bytes> struct PartOf {
    using Type = u8;
    static constexpr int vector_width = Bytes;
    static constexpr bool direct = true, near = true, reread = false;
};

template <class T> HGC_FN const u8 *bytes_at(const T *pointer)
{
    return reinterpret_cast<const u8 *>(pointer);
}

// Reads one vector of the operand: fetch() issues its loads, and value() gives its bits.
template <class Gemm, class Op, bool Direct = Op::direct> struct Source;

template <class Gemm, class Op> struct Source<Gemm, Op, true> {
    using Index = typename Gemm::Index;
    using Offset = typename Global<Op::near>::Offset;
    static constexpr int size = sizeof(typename Op::Type);
    using Raw = typename Chunk<Op::vector_width * size>::Type;
    const Gemm &gemm;
    Index batch;
    Global<Op::near> memory;

    HGC_FN Source(const Gemm &gemm, Index batch)
        : gemm(gemm), batch(batch), memory(gemm.origin(Op{}, batch))
    {
    }

    HGC_FN Raw fetch(Index line, Index step, Index k) const
    {
        return memory.template load<sizeof(Raw)>(
            gemm.in_bounds(Op{}, batch, line, step, k),
            Offset(gemm.lane_offset(Op{}, batch, line, step, k)) * size,
            Offset(gemm.step_offset(Op{}, batch, step)) * size);
    }

    // `byte` is where to start, in a vector that is longer than one copy.
    template <int Bytes = 16> HGC_FN void copy(char *to, Index line, Index step, Index k, u32 byte = 0) const
    {
        memory.template copy<Op::reread, Bytes>(to, gemm.in_bounds(Op{}, batch, line, step, k),
                                         Offset(gemm.lane_offset(Op{}, batch, line, step, k)) * size + byte,
                                         Offset(gemm.step_offset(Op{}, batch, step)) * size);
    }

    HGC_FN Raw value(const Raw &raw, Index, Index, Index) const { return raw; }
};

template <class Gemm, class Op> struct Source<Gemm, Op, false> {
    using Index = typename Gemm::Index;
    using Raw = decltype(static_cast<const Gemm *>(nullptr)->fetch(Op{}, 0, 0, 0, 0));
    using Bits = typename Chunk<Op::vector_width * sizeof(typename Op::Type)>::Type;
    const Gemm &gemm;
    Index batch;

    HGC_FN Source(const Gemm &gemm, Index batch) : gemm(gemm), batch(batch) {}

    HGC_FN Raw fetch(Index line, Index step, Index k) const
    {
        return gemm.in_bounds(Op{}, batch, line, step, k) ? gemm.fetch(Op{}, batch, line, step, k)
                                                          : Raw{};
    }

    // What lies outside is 0, whatever the expression would make of it.
    HGC_FN Bits value(const Raw &raw, Index line, Index step, Index k) const
    {
        // Evaluating touches memory only if the kernel has indices to look up.
        if constexpr (requires { gemm.report_faults(); }) {
            if (!gemm.in_bounds(Op{}, batch, line, step, k))
                return Bits{};
        }
        Vec<typename Op::Wide, Op::vector_width> out;
        gemm.evaluate(Op{}, batch, line, step, k, out, raw);
        const Bits bits = bit_cast<Bits>(narrow<typename Op::Type>(out));
        return gemm.in_bounds(Op{}, batch, line, step, k) ? bits : Bits{};
    }
};

} // namespace hgc
