// Moves an operand of the tiled product from global memory to LDS, one step's tile at a time.
#include "contract/packed.hip"

namespace hgc {

// A tile that takes writes without conflict from lanes that are up to 8 rows apart.
template <class T, int Rows, int Cols> struct SkewedTile : LdsTile<T, Rows, Cols> {
    using Plain = LdsTile<T, Rows, Cols>;

    static HGC_FN u32 skew(u32 row)
    {
        return (row / 8 % 2 * 32 ^ row / 16 % 2 * 16 ^ row / 32 % 2 * 64) % Plain::pitch /
               sizeof(T);
    }

    HGC_FN char *at(u32 row, u32 col) const { return Plain::at(row, col ^ skew(row)); }

    HGC_FN char *at(u32 row0, u32 col0, u32 row, u32 col) const
    {
        return Plain{this->base + row0 * Plain::pitch}.at(0, col0 ^ skew(row0), row,
                                                          col ^ skew(row));
    }
};

// For vectors that lie in LDS as they do in memory. Each thread fills whole 16-byte chunks, in the
// order of LDS, so the swizzle is applied to what it reads.
template <class Gemm, class M, class Op, int Lines> struct CopyingLoader {
    using Index = typename Gemm::Index;
    using T = typename Op::Type;
    static constexpr bool transposed = Op::along_lines;
    // A side that is no power of two is padded until all threads have the same number of chunks.
    static constexpr int lines_at_once = greatest<int>(Gemm::threads * 16 / (Gemm::tile_k * sizeof(T)), 1);
    static constexpr int padded_lines = transposed || !(Lines & (Lines - 1)) ? Lines : ceil_div(Lines, lines_at_once) * lines_at_once;
    using Tile = LdsTile<T, transposed ? Gemm::tile_k : padded_lines, transposed ? Lines : Gemm::tile_k>;
    using Order = PackedOrder<greatest(Gemm::tile_k, 32)>;
    static constexpr int chunks = Tile::bytes / 16, writes = ceil_div(chunks, Gemm::threads);
    static constexpr int parts = 16 / sizeof(T) / Op::vector_width, loads = writes * parts;

    Source<Gemm, Op> source;
    Index first;
    u32 wave = wave_id();
    typename Source<Gemm, Op>::Raw raw[writes][parts];

    // Calls f(i, line, k) for this thread's chunks.
    template <class F> HGC_FN void each(F f) const
    {
#pragma unroll
        for (int i = 0; i < writes; i++) {
            const u32 chunk = i * Gemm::threads + thread_id();
            const u32 row = Tile::row_of(chunk), col = Tile::col_of(chunk);
            const u32 vector = Gemm::packed_order ? Order::terms_of(col / 8) : col / Op::vector_width;
            if (chunks % Gemm::threads == 0 || i * Gemm::threads + wave * wave_size < chunks) {
                if constexpr (transposed)
                    f(i, first / Op::vector_width + vector, M::slot(row));
                else
                    f(i, padded_lines == Lines || row < Lines ? first + row : no_line<Index>, vector);
            }
        }
    }

    HGC_FN void copy(char *lds, Index step) const
    {
        each([&](int i, Index line, u32 k) HGC_LAMBDA {
            source.copy(lds + 16 * (i * Gemm::threads + wave * wave_size), line, step, k);
        });
    }

    HGC_FN void fetch(Index step)
    {
        each([&](int i, Index line, u32 k) HGC_LAMBDA {
#pragma unroll
            for (int j = 0; j < parts; j++)
                raw[i][j] = source.fetch(line, step, k + j);
        });
    }

    HGC_FN void put(char *lds, Index step, FlushGuard<M> &guard) const
    {
        each([&](int i, Index line, u32 k) HGC_LAMBDA {
            Vec<typename Chunk<16 / parts>::Type, parts> chunk;
#pragma unroll
            for (int j = 0; j < parts; j++)
                chunk[j] = source.value(raw[i][j], line, step, k + j);
            if constexpr (Gemm::packed_order)
                chunk[0] = interleave_terms(chunk[0]);
            write_lds(lds + 16 * (i * Gemm::threads + thread_id()), guard.prepare(chunk));
        });
    }
};

// For vectors that run along the lines, on a chip that cannot transpose as it reads LDS. A thread
// loads vectors at Op::transpose_k neighbouring values of k, and transposes that block in its
// registers.
template <class Gemm, class M, class Op, int Lines> struct TransposingLoader {
    using Index = typename Gemm::Index;
    using T = typename Op::Type;
    using Tile = SkewedTile<T, Lines, Gemm::tile_k>;
    static constexpr bool transposed = false;
    static constexpr int blocks_across = Lines / Op::vector_width,
                         blocks_along_k = Gemm::tile_k / Op::transpose_k;
    static constexpr int blocks = ceil_div(blocks_across * blocks_along_k, Gemm::threads);
    static constexpr int loads = blocks * Op::transpose_k, writes = blocks * Op::vector_width;
    // Lanes that write half a chunk pair up with those eight further on.
    static constexpr int side_by_side =
        Op::transpose_k * sizeof(T) == 16 || blocks_across % 8 ? blocks_across : 8;

    Source<Gemm, Op> source;
    Index first;
    typename Source<Gemm, Op>::Raw raw[blocks][Op::transpose_k];

    // Calls f(i, vector, k) for this thread's blocks.
    template <class F> HGC_FN void each(F f) const
    {
#pragma unroll
        for (int i = 0; i < blocks; i++) {
            const u32 block = i * Gemm::threads + thread_id();
            if (blocks_across * blocks_along_k % Gemm::threads == 0 ||
                block < blocks_across * blocks_along_k)
                f(i, block / (side_by_side * blocks_along_k) * side_by_side + block % side_by_side,
                  block / side_by_side % blocks_along_k * Op::transpose_k);
        }
    }

    HGC_FN void fetch(Index step)
    {
        each([&](int i, u32 vector, u32 k) HGC_LAMBDA {
#pragma unroll
            for (int j = 0; j < Op::transpose_k; j++)
                raw[i][j] = source.fetch(first / Op::vector_width + vector, step, k + j);
        });
    }

    HGC_FN void put(char *lds, Index step, FlushGuard<M> &guard) const
    {
        each([&](int i, u32 vector, u32 k) HGC_LAMBDA {
            Vec<T, Op::vector_width> block[Op::transpose_k];
#pragma unroll
            for (int j = 0; j < Op::transpose_k; j++)
                block[j] = bit_cast<Vec<T, Op::vector_width>>(
                    source.value(raw[i][j], first / Op::vector_width + vector, step, k + j));
#pragma unroll
            for (int v = 0; v < Op::vector_width; v++) {
                Vec<T, Op::transpose_k> run;
#pragma unroll
                for (int j = 0; j < Op::transpose_k; j++)
                    run[j] = block[j][v];
                write_lds(Tile{{lds}}.at(vector * Op::vector_width + v, k), guard.prepare(run));
            }
        });
    }
};

// For an operand that is a window over an image, such as a depthwise convolution. A thread takes
// Op::strip neighbouring pixels, which share most of their loads. Those are too many to hold for a
// step, so other workgroups must hide the wait for them.
template <class Gemm, class M, class Op, int Lines> struct StripLoader {
    using Index = typename Gemm::Index;
    using T = typename Op::Type;
    using Tile = LdsTile<T, Lines, Gemm::tile_k>;
    static constexpr bool transposed = false;
    static constexpr int vectors = Gemm::tile_k / Op::vector_width, blocks = Lines / Op::strip * vectors;
    static constexpr int loads = 0, writes = Op::strip;

    struct {
        const Gemm &gemm;
        Index batch;
    } source;
    Index first;

    HGC_FN void fetch(Index) {}

    HGC_FN void put(char *lds, Index step, FlushGuard<M> &guard) const
    {
#pragma unroll 1
        for (u32 block = thread_id(); block < blocks; block += Gemm::threads) {
            const u32 strip = block / vectors, k = block % vectors;
            const Index line = first / Op::strip + strip;
            Vec<Vec<typename Op::Wide, Op::vector_width>, Op::strip> out = {};
            if (source.gemm.in_bounds(Op{}, source.batch, line, step, k))
                source.gemm.evaluate(Op{}, source.batch, line, step, k, out);
#pragma unroll
            for (int f = 0; f < Op::strip; f++)
                write_lds(Tile{lds}.at(strip * Op::strip + f, k * Op::vector_width),
                          guard.prepare(narrow<T>(out[f])));
        }
    }
};

template <class Gemm, class M, class Op, int Lines>
using Loader = typename Either<
    Op::packed, PackedLoader<Gemm, M, Op, Lines>,
    typename Either<(Op::strip > 0), StripLoader<Gemm, M, Op, Lines>,
                    typename Either<(Op::transpose_k > 0), TransposingLoader<Gemm, M, Op, Lines>,
                                    CopyingLoader<Gemm, M, Op, Lines>>::Type>::Type>::Type;

} // namespace hgc
