// A convolution of an image with at most four channels, such as a network's stem. A workgroup keeps
// its share of the filter in LDS, and takes patch after patch of the image, whatever its layout.
// The matrix cores read the overlapping windows straight from the patch.
//
// LDS holds chunks of 8 elements: one pixel or, where every window starts at an even pixel, two. A
// window may then end in the middle of a chunk. It reads that chunk from a second copy of the patch,
// whose odd pixels are 0, so that a NaN or an infinity stays in its windows.
//
// The image's geometry is as in contract/patch.hip.
//
//   Gemm::chunk_pixels          in 16 bytes of LDS
//   Gemm::unrolled_steps        of the loop over a window
//   Gemm::outputs               the output channels
//   Gemm::tile_channels         those of them in a workgroup
//   Gemm::pixels_are_cols       whether results are contiguous along the pixels
//   Gemm::workgroups            that share out the patches, for the same channels
//   Gemm::RawImage              What a pixel reads.
//   Gemm::fetch_image(...)      Loads that.
//   Gemm::evaluate_image(...)   Computes the pixel's channels from it.
//   Gemm::RawFilter             What a tap of the filter reads.
//   Gemm::fetch_filter(...)     Loads that.
//   Gemm::evaluate_filter(...)  Computes the tap's channels from it.
#include "contract/patch.hip"
#include "contract/results.hip"

namespace hgc {

// For results that are contiguous along the pixels. It shows finish_tiles() a product whose columns
// are the patch's pixels, in one run.
template <class Gemm> struct PatchResults {
    using Index = typename Gemm::Index;
    using Inputs = typename Gemm::Inputs;
    static constexpr int products = 1, vector_width = Gemm::vector_width;
    const Gemm &gemm;
    Patch<Gemm> patch;

    HGC_FN Index y(Index col) const { return patch.top + col * vector_width / Gemm::tile_x; }
    HGC_FN Index x(Index col) const { return patch.left + col * vector_width % Gemm::tile_x; }
    HGC_FN Index real_col(Index col) const { return patch.pixel(gemm, y(col), x(col)) / vector_width; }

    HGC_FN bool has_result(Index batch, Index row, Index col) const
    {
        return (y(col) < gemm.out_y) & (x(col) < gemm.out_x) & gemm.has_result(batch, row, real_col(col));
    }

    HGC_FN Inputs load_inputs(Index batch, Index row, Index col) const
    {
        return gemm.load_inputs(batch, row, real_col(col));
    }

    template <class Sums>
    HGC_FN void finish(Index split, Index batch, Index row, Index col, const Sums &sums, const Inputs &in) const
    {
        gemm.finish(split, batch, row, real_col(col), sums, in);
    }
};

template <class Gemm> struct Stem {
    using Index = typename Gemm::Index;
    using M = typename Gemm::Matrix;
    using Pixel = Vec<typename Gemm::Type, 8 / Gemm::chunk_pixels>;
    using Channels = Vec<float, Gemm::channels>;

    static constexpr u32 row_chunks = ceil_div(Gemm::taps_x, Gemm::chunk_pixels),
                         window_chunks = Gemm::taps_y * row_chunks;
    static constexpr u32 steps = ceil_div(8 * window_chunks, M::depth), filter_chunks = steps * M::depth / 8;
    static constexpr u32 height = (Gemm::tile_y - 1) * Gemm::stride_y + Gemm::taps_y,
                         width = (Gemm::tile_x - 1) * Gemm::stride_x + row_chunks * Gemm::chunk_pixels;
    static constexpr u32 waves = Gemm::threads / wave_size, wave_rows = Gemm::tile_y / waves,
                         slabs = Gemm::tile_channels / 16;
    static constexpr bool has_copy = Gemm::taps_x % Gemm::chunk_pixels != 0;
    // An odd pitch spreads the filter's lines over the banks. A chunk of zeros pads the last step.
    static constexpr u32 patch_bytes = height * width * sizeof(Pixel), filter_pitch = (filter_chunks | 1) * 16;
    // Results that pass through LDS take the patch's place.
    static constexpr u32 zeros_at = greatest((1 + has_copy) * patch_bytes, waves * SumTile<float>::bytes),
                         filter_at = zeros_at + 16;
    static_assert(Gemm::tile_x == 16 && filter_at + Gemm::tile_channels * filter_pitch <= Gemm::lds_bytes);

    // The patch as the im2col matrix, for read_rows() and read_cols().
    struct Im2col {
        const char *base;

        HGC_FN const char *at(u32 row0, u32 col0, u32 row, u32 col) const
        {
            const u32 chunk = (col0 + col) / 8, in_row = chunk % row_chunks;
            const u32 pixel = (row0 / 16 * Gemm::stride_y + chunk / row_chunks) * width + row * Gemm::stride_x;
            const u32 copy = has_copy && in_row == row_chunks - 1 ? patch_bytes : 0;
            return base + (window_chunks == filter_chunks || chunk < window_chunks
                               ? copy + pixel * sizeof(Pixel) + 16 * in_row
                               : zeros_at);
        }
    };

    static constexpr u32 own_pixels = ceil_div(height * width, Gemm::threads);
    const Gemm &gemm;
    char *lds;
    typename Gemm::RawImage raw[own_pixels];

    static HGC_FN Pixel padded(bool valid, const Channels &x)
    {
        Vec<float, 8 / Gemm::chunk_pixels> out = {};
#pragma unroll
        for (int c = 0; c < Gemm::channels; c++)
            out[c] = valid ? x[c] : 0;
        return narrow<typename Gemm::Type>(out);
    }

    // Of a 16 x 16 tile's row, `sharers` lanes have `lane_cols` sums each. The filter's lines are so
    // ordered that a lane's sums make whole vectors of channels, with no pass through LDS.
    static constexpr u32 lane_cols = M::count / M::height, sharers = 16 / lane_cols;

    // Sum `i` of a sharer, counted through the slabs.
    static HGC_FN u32 channel_of(u32 sharer, u32 i)
    {
        constexpr u32 width = Gemm::vector_width;
        return (i / width * sharers + sharer) * width + i % width;
    }

    static HGC_FN u32 channel_of(u32 line)
    {
        const u32 runs = line / M::run;
        return Gemm::pixels_are_cols ? line : channel_of(runs % sharers, runs / sharers * M::run + line % M::run);
    }

    // The results of one row of the patch.
    HGC_FN void finish_row(const Patch<Gemm> &patch, Index y, Index first_channel, const typename M::Acc (&acc)[slabs]) const
    {
        constexpr u32 width = Gemm::vector_width, vectors = slabs * lane_cols / width;
#pragma unroll
        for (u32 n = 0; n < M::height * vectors; n++) {
            const u32 own_row = n / vectors, first = n % vectors * width;
            const Index x = patch.left + M::row(own_row * M::run), row = patch.pixel(gemm, y, x);
            const Index col = (first_channel + channel_of(M::col(0) / M::run, first)) / width;
            const bool exists = (y < gemm.out_y) & (x < gemm.out_x) & (col < Gemm::outputs / width);
            // Behind the branch, each load would be waited for before the next starts.
            const auto in = gemm.load_inputs(0, exists ? row : 0, least<Index>(col, Gemm::outputs / width - 1));
            Vec<Vec<float, width>, 1> sums;
#pragma unroll
            for (u32 e = 0, i = first; e < width; e++, i++)
                sums[0][e] = acc[i / lane_cols][(i % lane_cols / M::run * M::height + own_row) * M::run + i % M::run];
            if (exists)
                gemm.finish(0, 0, row, col, sums, in);
        }
    }

    HGC_FN void load_filter(Index first) const
    {
        constexpr u32 line_taps = filter_chunks * Gemm::chunk_pixels, row_taps = row_chunks * Gemm::chunk_pixels,
                      count = Gemm::tile_channels * line_taps;
#pragma unroll 8
        for (u32 i = 0; i < ceil_div(count, Gemm::threads); i++) {
            const u32 number = least(i * Gemm::threads + thread_id(), count - 1);
            const u32 line = number / line_taps, place = number % line_taps;
            const bool valid = place / row_taps < Gemm::taps_y && place % row_taps < Gemm::taps_x;
            const Index channel = least<Index>(first + channel_of(line), Gemm::outputs - 1),
                        tap = valid ? place / row_taps * Gemm::taps_x + place % row_taps : 0;
            Channels x;
            gemm.evaluate_filter(0, channel, tap, x, gemm.fetch_filter(0, channel, tap));
            if (i * Gemm::threads + thread_id() < count)
                write_lds(lds + filter_at + line * filter_pitch + place * sizeof(Pixel), padded(valid, x));
        }
        if (thread_id() == 0)
            write_lds(lds + zeros_at, Bytes16{});
    }

    // Calls f(i, place in the patch, whether it is in the image, y, x) for this thread's pixels. Where
    // it is not, the coordinates are those of one that is.
    template <class F> HGC_FN void each_pixel(const Patch<Gemm> &patch, F f) const
    {
#pragma unroll
        for (u32 i = 0; i < own_pixels; i++) {
            const u32 place = i * Gemm::threads + thread_id();
            const Index y = patch.input_y(place / width), x = patch.input_x(place % width);
            const bool valid = (y < gemm.in_y) & (x < gemm.in_x);
            f(i, place, valid, valid ? y : 0, valid ? x : 0);
        }
    }

    HGC_FN void fetch(const Patch<Gemm> &patch)
    {
        each_pixel(patch, [&](u32 i, u32, bool, Index y, Index x) HGC_LAMBDA {
            raw[i] = gemm.fetch_image(patch.image, 0, y, x);
        });
    }

    HGC_FN void put(const Patch<Gemm> &patch) const
    {
        each_pixel(patch, [&](u32 i, u32 place, bool valid, Index y, Index x) HGC_LAMBDA {
            Channels channels;
            gemm.evaluate_image(patch.image, 0, y, x, channels, raw[i]);
            if ((i + 1) * Gemm::threads > height * width && place >= height * width)
                return;
            write_lds(lds + place * sizeof(Pixel), padded(valid, channels));
            if constexpr (has_copy)
                write_lds(lds + patch_bytes + place * sizeof(Pixel), padded(valid && place % 2 == 0, channels));
        });
    }

    // A wave takes `wave_rows` rows of the patch's results, in all the workgroup's channels.
    HGC_FN void multiply(const Patch<Gemm> &patch, Index first_channel) const
    {
        constexpr bool swapped = Gemm::pixels_are_cols;
        constexpr int down = swapped ? slabs : wave_rows, across = swapped ? wave_rows : slabs;
        const u32 wave = wave_id(), first_pixel = wave * wave_rows * 16;
        const Im2col windows{lds};
        const PitchedTile<filter_pitch> filter{lds + filter_at};
        typename M::Acc acc[down][across] = {};
#pragma unroll Gemm::unrolled_steps
        for (u32 k = 0; k < steps * M::depth; k += M::depth) {
            typename M::Cols cols[across];
#pragma unroll
            for (int j = 0; j < across; j++)
                cols[j] = swapped ? read_cols<M>(windows, first_pixel + 16 * j, k) : read_cols<M>(filter, 16 * j, k);
#pragma unroll
            for (int i = 0; i < down; i++) {
                const typename M::Rows rows = swapped ? read_rows<M>(filter, 16 * i, k) : read_rows<M>(windows, first_pixel + 16 * i, k);
#pragma unroll
                for (int j = 0; j < across; j++)
                    M::add(acc[i][j], rows, cols[j]);
            }
        }
        if constexpr (swapped) {
            barrier();
            finish_tiles<M, down, across>(PatchResults<Gemm>{gemm, patch}, Work<Index>{}, first_channel, Index(first_pixel), acc,
                                          lds + wave * SumTile<float>::bytes);
        } else {
#pragma unroll
            for (u32 i = 0; i < wave_rows; i++)
                finish_row(patch, patch.top + wave * wave_rows + i, first_channel, acc[i]);
        }
    }
};

// The next patch waits in registers while one is multiplied.
template <class Gemm> HGC_FN void contract_stem(const Gemm &gemm, char *lds)
{
    using Index = typename Gemm::Index;
    constexpr Index blocks = ceil_div(Gemm::outputs, Gemm::tile_channels);
    const Index first_channel = workgroup_x() % blocks * Gemm::tile_channels, count = Patch<Gemm>::count(gemm);
    Index number = workgroup_x() / blocks;
    if (number >= count)
        return;
    Stem<Gemm> stem{gemm, lds};
    stem.fetch(Patch<Gemm>::numbered(gemm, number));
    stem.load_filter(first_channel);
#pragma unroll 1
    for (; number < count; number += Gemm::workgroups) {
        const auto patch = Patch<Gemm>::numbered(gemm, number);
        stem.put(patch);
        stem.fetch(Patch<Gemm>::numbered(gemm, least<Index>(number + Gemm::workgroups, count - 1)));
        barrier();
        stem.multiply(patch, first_channel);
        barrier();
    }
}

} // namespace hgc
