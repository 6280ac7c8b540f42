// Moves an int4 operand of the tiled product to LDS. A lane loads 32 codes and their one scale, and
// converts them two at a time.
//
// That leaves the terms of a step out of order, which a sum does not mind. The other operand is put
// in the same order.
//
//   Gemm::packed_order  whether any operand is int4
//   Op::packed          whether this one is
//   Op::Codes           its codes, as bytes
//   Op::Scales          its block scales
//   Op::Scale           their type
#include "contract/codes.hip"
#include "contract/source.hip"

namespace hgc {

// Where a packed operand's terms lie in a line of LDS. A vector of 32 codes fills four chunks.
// Neighbouring lanes have neighbouring vectors, and write neighbouring chunks.
template <int Terms> struct PackedOrder {
    static constexpr u32 vectors = Terms / 32;

    static HGC_FN u32 chunk_of(u32 vector, u32 word) { return word * vectors + vector; }
    // The eight terms, counted in eights, that a chunk holds.
    static HGC_FN u32 terms_of(u32 chunk) { return chunk % vectors * 4 + chunk / vectors; }
};

template <class Gemm, class M, class Op, int Lines> struct PackedLoader {
    using Index = typename Gemm::Index;
    using T = typename Op::Type;
    using Order = PackedOrder<Gemm::tile_k>;
    using Tile = LdsTile<T, Lines, Gemm::tile_k>;
    static constexpr bool transposed = false;
    static constexpr int vectors = Lines * Order::vectors, own = ceil_div(vectors, Gemm::threads);
    static constexpr int loads = 2 * own, writes = 4 * own;

    struct Sources {
        Source<Gemm, typename Op::Codes> codes;
        Source<Gemm, typename Op::Scales> scales;

        HGC_FN Sources(const Gemm &gemm, Index batch) : codes(gemm, batch), scales(gemm, batch) {}
    } source;
    Index first;
    Bytes16 codes[own];
    typename Source<Gemm, typename Op::Scales>::Raw scales[own];

    // Calls f(i, line in the tile, vector in the line) for this thread's vectors.
    template <class F> HGC_FN void each(F f) const
    {
#pragma unroll
        for (int i = 0; i < own; i++) {
            const u32 vector = i * Gemm::threads + thread_id();
            if (vectors % Gemm::threads == 0 || vector < vectors)
                f(i, vector / Order::vectors, vector % Order::vectors);
        }
    }

    HGC_FN void fetch(Index step)
    {
        each([&](int i, u32 line, u32 k) HGC_LAMBDA {
            codes[i] = source.codes.fetch(first + line, step, k);
            scales[i] = source.scales.fetch(first + line, step, k);
        });
    }

    HGC_FN void put(char *lds, Index, FlushGuard<M> &guard) const
    {
        each([&](int i, u32 line, u32 k) HGC_LAMBDA {
            const auto words = bit_cast<Vec<u32, 4>>(codes[i]);
#pragma unroll
            for (int word = 0; word < 4; word++)
                write_lds(Tile{lds}.at(line, 8 * Order::chunk_of(k, word)),
                          guard.prepare(dequantise_word<T>(words[word], bit_cast<typename Op::Scale>(scales[i]))));
        });
    }
};

} // namespace hgc
