// A grouped convolution with few channels in a group. A workgroup reads a patch of the image into
// LDS once, with the halo that its windows reach, and the matrix cores take every tap straight from
// there. Each group is one of the product's batches.
//
// A slab is 16 output channels, of one group or of a few. A wave holds a slab's filter in
// registers, and multiplies it by each group's input in turn. Of each product it keeps only that
// group's columns, so a NaN or an infinity stays in its group.
//
// The image's geometry is as in contract/patch.hip.
//
//   Gemm::chunk_channels        a group's inputs in 16 bytes of LDS
//   Gemm::slabs                 in a workgroup
//   Gemm::RawImage              What 8 channels of a pixel read.
//   Gemm::fetch_image(...)      Loads that.
//   Gemm::evaluate_image(...)   Computes the 8 channels from it.
//   Gemm::RawFilter             What a chunk of the filter reads.
//   Gemm::fetch_filter(...)     Loads that.
//   Gemm::evaluate_filter(...)  Computes the chunk from it.
#include "contract/patch.hip"
#include "contract/results.hip"
#include "hardware/subnormal.hip"

namespace hgc {

template <class Gemm> struct Halo {
    using Index = typename Gemm::Index;
    using M = typename Gemm::Matrix;
    using T = typename Gemm::Type;

    // LDS holds chunks of 8 channels. A group has a few chunks, or shares one with another.
    static constexpr u32 chunks_per_group = Gemm::channels / Gemm::chunk_channels,
                         groups_per_chunk = 8 / Gemm::chunk_channels;
    static constexpr u32 slab_groups = 16 / Gemm::cols,
                         slab_chunks = slab_groups * Gemm::channels / 8;
    static constexpr u32 pixel_chunks = Gemm::slabs * slab_chunks;
    static constexpr u32 window_chunks = Gemm::taps_y * Gemm::taps_x * chunks_per_group;
    static constexpr u32 steps = ceil_div(8 * window_chunks, M::depth);
    static constexpr u32 filter_chunks = steps * M::depth / 8;
    static constexpr u32 height =
        (Gemm::tile_y - 1) * Gemm::stride_y + (Gemm::taps_y - 1) * Gemm::dilation_y + 1;
    static constexpr u32 width =
        (Gemm::tile_x - 1) * Gemm::stride_x + (Gemm::taps_x - 1) * Gemm::dilation_x + 1;
    static constexpr u32 pixels = Gemm::tile_y * Gemm::tile_x, waves = Gemm::threads / wave_size;
    // Odd pitches spread rows over the banks. One more pixel, of zeros, pads the last step.
    static constexpr u32 pixel_pitch = (pixel_chunks | 1) * 16,
                         filter_pitch = (filter_chunks | 1) * 16;
    static constexpr u32 zeros_at = height * width * pixel_pitch;
    static constexpr u32 sums_at = Gemm::lds_bytes - waves * SumTile<float>::bytes;
    static_assert(zeros_at + pixel_pitch <= sums_at &&
                  16 * Gemm::slabs * filter_pitch <= Gemm::lds_bytes);

    // The patch as the im2col matrix, for read_rows().
    struct Im2col {
        const char *base;

        HGC_FN const char *at(u32 row0, u32 col0, u32 row, u32 col) const
        {
            const u32 pixel = least(row0 + row, pixels - 1), chunk = (col0 + col) / 8,
                      tap = chunk / chunks_per_group;
            const u32 corner = pixel / Gemm::tile_x * Gemm::stride_y * width +
                               pixel % Gemm::tile_x * Gemm::stride_x;
            const u32 reach = tap / Gemm::taps_x * Gemm::dilation_y * width +
                              tap % Gemm::taps_x * Gemm::dilation_x;
            return base + (chunk < window_chunks
                               ? (corner + reach) * pixel_pitch + chunk % chunks_per_group * 16
                               : zeros_at);
        }
    };

    struct Repeated {
        const char *chunk;

        HGC_FN const char *at(u32, u32, u32, u32) const { return chunk; }
    };

    using Words = Vec<u32, sizeof(typename M::Rows) / 4>;
    struct Filter {
        typename M::Cols steps[Halo::steps];
        Words first_half; // the bits of an operand that come from the first half of a chunk
    };

    const Gemm &gemm;
    char *lds;
    Patch<Gemm> own_patch;
    Index first_group;

    // Calls f(iteration, number) for this thread's share of `Count` chunks.
    template <u32 Count, class F> static HGC_FN void for_own_chunks(F f)
    {
#pragma unroll
        for (u32 iteration = 0; iteration < ceil_div(Count, Gemm::threads); iteration++)
            f(iteration, least(iteration * Gemm::threads + thread_id(), Count - 1));
    }

    template <u32 Count, class Chunk>
    static HGC_FN void put(u32 iteration, char *to, bool valid, const Chunk &x)
    {
        if (iteration * Gemm::threads + thread_id() < Count)
            write_lds(to, valid ? bit_cast<Bytes16>(x) : Bytes16{});
    }

    // Calls f(iteration, place in LDS, whether it is in bounds, coordinates...). Where it is not,
    // the coordinates are those of some chunk that is.
    static constexpr u32 patch_count = (height * width + 1) * pixel_chunks;
    template <class F> HGC_FN void each_of_patch(F f) const
    {
        for_own_chunks<patch_count>([&](u32 iteration, u32 number) HGC_LAMBDA {
            const u32 pixel = number / pixel_chunks, chunk = number % pixel_chunks;
            const Index y = own_patch.input_y(pixel / width);
            const Index x = own_patch.input_x(pixel % width);
            const bool valid = pixel < height * width && y < gemm.in_y && x < gemm.in_x;
            f(iteration, lds + pixel * pixel_pitch + chunk * 16, valid, own_patch.image,
              first_group * Gemm::channels / 8 + chunk, valid ? y : 0, valid ? x : 0);
        });
    }

    static constexpr u32 filter_count = 16 * Gemm::slabs * filter_chunks;
    template <class F> HGC_FN void each_of_filter(F f) const
    {
        for_own_chunks<filter_count>([&](u32 iteration, u32 number) HGC_LAMBDA {
            const u32 line = number / filter_chunks, chunk = number % filter_chunks;
            f(iteration, lds + line * filter_pitch + chunk * 16, chunk < window_chunks,
              first_group + line / Gemm::cols, line % Gemm::cols, least(chunk, window_chunks - 1));
        });
    }

    // The filter passes through the LDS that the patch then takes.
    HGC_FN Filter load(u32 slab) const
    {
        typename Gemm::RawFilter weights[ceil_div(filter_count, Gemm::threads)];
        typename Gemm::RawImage patch[ceil_div(patch_count, Gemm::threads)];
        each_of_filter([&](u32 iteration, char *, bool, auto... at)
                           HGC_LAMBDA { weights[iteration] = gemm.fetch_filter(at...); });
        each_of_patch([&](u32 iteration, char *, bool, auto... at)
                          HGC_LAMBDA { patch[iteration] = gemm.fetch_image(at...); });

        each_of_filter(
            [&](u32 iteration, char *to, bool valid, Index group, auto... at) HGC_LAMBDA {
                Vec<float, Gemm::chunk_channels> x;
                gemm.evaluate_filter(group, at..., x, weights[iteration]);
                Vec<Vec<T, Gemm::chunk_channels>, groups_per_chunk> chunk;
#pragma unroll
                for (u32 i = 0; i < groups_per_chunk; i++)
                    chunk[i] = group % groups_per_chunk == i ? narrow<T>(x)
                                                             : Vec<T, Gemm::chunk_channels>{};
                put<filter_count>(iteration, to, valid, chunk);
            });
        char *spare = lds + filter_chunks * 16;
        if (groups_per_chunk > 1 && thread_id() == 0)
            write_lds(spare, Vec<u32, 4>{{~0u, ~0u, 0, 0}});
        barrier();
        Filter filter;
#pragma unroll
        for (u32 step = 0; step < steps; step++)
            filter.steps[step] = read_cols<M>(PitchedTile<filter_pitch>{lds}, 16 * slab, step * M::depth);
        if constexpr (groups_per_chunk > 1)
            filter.first_half = bit_cast<Words>(read_rows<M>(Repeated{spare}, 0, 0));
        barrier();

        each_of_patch([&](u32 iteration, char *to, bool valid, auto... at) HGC_LAMBDA {
            Vec<float, 8> x;
            gemm.evaluate_image(at..., x, patch[iteration]);
            put<patch_count>(iteration, to, valid, narrow<T>(x));
        });
        barrier();
        return filter;
    }

    // Zeros stand for the other group's half of each chunk.
    static HGC_FN typename M::Rows own_half(const typename M::Rows &rows, const Filter &filter,
                                            u32 half)
    {
        Words words = bit_cast<Words>(rows);
#pragma unroll
        for (u32 i = 0; groups_per_chunk > 1 && i < sizeof words / 4; i++)
            words[i] &= half ? ~filter.first_half[i] : filter.first_half[i];
        return bit_cast<typename M::Rows>(words);
    }

    template <class Matrix>
    HGC_FN typename M::Acc multiply(const Filter &filter, u32 slab, u32 first,
                                    FlushGuard<Matrix> &guard) const
    {
        typename M::Acc kept = {};
#pragma unroll
        for (u32 chunk = 0; chunk < slab_chunks; chunk += chunks_per_group) {
            const Im2col im2col_tile{lds + (slab * slab_chunks + chunk) * 16};
            typename M::Acc acc[groups_per_chunk] = {};
#pragma unroll
            for (u32 step = 0; step < steps; step++) {
                const typename M::Rows rows =
                    guard.prepare(read_rows<M>(im2col_tile, first, step * M::depth));
                const typename M::Cols cols = guard.prepare(filter.steps[step]);
#pragma unroll
                for (u32 i = 0; i < groups_per_chunk; i++)
                    Matrix::add(acc[i], own_half(rows, filter, i), cols);
            }
#pragma unroll
            for (u32 i = 0; i < groups_per_chunk; i++)
#pragma unroll
                for (int e = 0; e < M::count; e++)
                    kept[e] =
                        M::col(e) / Gemm::cols == chunk / chunks_per_group * groups_per_chunk + i
                            ? acc[i][e]
                            : kept[e];
        }
        guard.restore(kept);
        return kept;
    }

    // The results of 16 pixels from `first`. See hardware/subnormal.hip for the second try.
    HGC_FN typename M::Acc multiply(const Filter &filter, u32 slab, u32 first) const
    {
        FlushGuard<M> guard;
        const typename M::Acc acc = multiply(filter, slab, first, guard);
        if constexpr (flushes<M>) {
            FlushGuard<typename M::Fallback> idle;
            if (__builtin_expect(guard.tripped_in_wave(), false))
                return multiply(filter, slab, first, idle);
        }
        return acc;
    }

    HGC_FN void finish(const typename M::Acc &acc, u32 slab, u32 first, SumTile<float> sums) const
    {
        constexpr u32 vectors = 16 / Gemm::vector_width;
        wave_barrier();
        sums.template write<M>(0, acc);
        wave_barrier();
#pragma unroll
        for (u32 iteration = 0; iteration < ceil_div(16 * vectors, wave_size); iteration++) {
            const u32 place = iteration * wave_size + lane_id();
            const u32 r = Gemm::batches_first ? place / vectors : place % 16;
            const u32 col =
                (Gemm::batches_first ? place % vectors : place / 16) * Gemm::vector_width;
            const Index y = own_patch.top + (first + r) / Gemm::tile_x, x = own_patch.left + (first + r) % Gemm::tile_x;
            const Index group = first_group + slab * slab_groups + col / Gemm::cols;
            const Index row = own_patch.pixel(gemm, y, x),
                        own = col % Gemm::cols / Gemm::vector_width;
            if (place < 16 * vectors && first + r < pixels && y < gemm.out_y && x < gemm.out_x &&
                gemm.has_result(group, row, own))
                gemm.finish(0, group, row, own, {{sums.template read<Gemm::vector_width>(r, col)}},
                            gemm.load_inputs(group, row, own));
        }
    }
};

template <class Gemm> HGC_FN void contract_halo(const Gemm &gemm, char *lds)
{
    using Index = typename Gemm::Index;
    using H = Halo<Gemm>;
    constexpr Index groups = Gemm::slabs * H::slab_groups, blocks = Gemm::batches / groups;
    const Index number = workgroup_number<Gemm>();
    const H halo{gemm, lds, Patch<Gemm>::numbered(gemm, number / blocks), number % blocks * groups};
    if (Gemm::grid_width != 0 && halo.own_patch.image >= gemm.images)
        return;

    const u32 wave = wave_id(), slab = wave % Gemm::slabs;
    const typename H::Filter filter = halo.load(slab);
#pragma unroll 1
    for (u32 first = wave / Gemm::slabs * 16; first < H::pixels;
         first += H::waves / Gemm::slabs * 16)
        halo.finish(halo.multiply(filter, slab, first), slab, first,
                    {lds + H::sums_at + wave * SumTile<float>::bytes});
}

} // namespace hgc
