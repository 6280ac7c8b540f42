// A convolution in groups of few channels. A workgroup reads a patch of the image once, with the
// border that its windows reach, and the matrix cores take every tap straight from that.
//
// A slab is 16 output channels, of one group or of a few. A wave holds a slab's filter, and
// multiplies it by each group's input in turn. Of each product it keeps only that group's columns,
// so a NaN or an infinity stays in its group.
#include "contract/results.hip"

namespace hgc
{

template <class K> struct Halo {
    using Index = typename K::Index;
    using M = typename K::Matrix;
    using T = typename K::Type;

    // LDS holds chunks of 16 bytes: K::run channels, and zeros after them.
    static constexpr u32 parts = K::channels / K::run, slab_groups = 16 / K::cols;
    static constexpr u32 pixel_chunks = K::slabs * slab_groups * parts;
    static constexpr u32 window_chunks = K::taps_y * K::taps_x * parts;
    static constexpr u32 steps = ceil_div(8 * window_chunks, M::depth);
    static constexpr u32 filter_chunks = steps * M::depth / 8;
    static constexpr u32 height = (K::tile_y - 1) * K::stride_y + (K::taps_y - 1) * K::dilation_y + 1;
    static constexpr u32 width = (K::tile_x - 1) * K::stride_x + (K::taps_x - 1) * K::dilation_x + 1;
    static constexpr u32 pixels = K::tile_y * K::tile_x, waves = K::threads / wave_size;
    // Odd pitches spread rows over the banks. One more pixel, of zeros, pads the last step.
    static constexpr u32 pixel_pitch = (pixel_chunks | 1) * 16, filter_pitch = (filter_chunks | 1) * 16;
    static constexpr u32 zeros_at = height * width * pixel_pitch;
    static constexpr u32 strips_at = K::lds_bytes - waves * Strip<float>::bytes;
    static_assert(zeros_at + pixel_pitch <= strips_at && 16 * K::slabs * filter_pitch <= K::lds_bytes);

    // Two tiles for read_rows() and read_cols().
    struct Windows {
        const char *base;

        HGC_FN const char *at(u32 row0, u32 col0, u32 row, u32 col) const
        {
            const u32 pixel = least(row0 + row, pixels - 1), chunk = (col0 + col) / 8, tap = chunk / parts;
            const u32 corner = pixel / K::tile_x * K::stride_y * width + pixel % K::tile_x * K::stride_x;
            const u32 reach = tap / K::taps_x * K::dilation_y * width + tap % K::taps_x * K::dilation_x;
            return base + (chunk < window_chunks ? (corner + reach) * pixel_pitch + chunk % parts * 16 : zeros_at);
        }
    };

    struct Filters {
        const char *base;

        HGC_FN const char *at(u32 row0, u32 col0, u32 row, u32 col) const
        {
            return base + (row0 + row) * filter_pitch + (col0 + col) * sizeof(T);
        }
    };

    const K &k;
    char *lds;
    Index image, top, left, first_group;

    // Calls f(turn, number) for this thread's share of `Count` chunks.
    template <u32 Count, class F> static HGC_FN void share(F f)
    {
#pragma unroll
        for (u32 turn = 0; turn < ceil_div(Count, K::threads); turn++)
            f(turn, least(turn * K::threads + thread_id(), Count - 1));
    }

    template <u32 Count> static HGC_FN void put(u32 turn, char *to, bool real, const Vec<float, K::run> &x)
    {
        Vec<Vec<T, K::run>, 8 / K::run> chunk = {};
        chunk[0] = narrow<T>(x);
        if (turn * K::threads + thread_id() < Count)
            write_lds(to, real ? bit_cast<Bytes16>(chunk) : Bytes16{});
    }

    // Calls f(turn, place in LDS, whether it is real, coordinates...). Where it is not, the
    // coordinates are those of some chunk that is.
    static constexpr u32 patch_count = (height * width + 1) * pixel_chunks;
    template <class F> HGC_FN void each_of_patch(F f) const
    {
        share<patch_count>([&](u32 turn, u32 number) HGC_LAMBDA {
            const u32 pixel = number / pixel_chunks, chunk = number % pixel_chunks;
            const Index y = top * K::stride_y + pixel / width + K::lower_y;
            const Index x = left * K::stride_x + pixel % width + K::lower_x;
            const bool real = pixel < height * width && y < K::in_y && x < K::in_x;
            f(turn, lds + pixel * pixel_pitch + chunk * 16, real, image, first_group * parts + chunk,
              real ? y : 0, real ? x : 0);
        });
    }

    static constexpr u32 filter_count = 16 * K::slabs * filter_chunks;
    template <class F> HGC_FN void each_of_filter(F f) const
    {
        share<filter_count>([&](u32 turn, u32 number) HGC_LAMBDA {
            const u32 line = number / filter_chunks, chunk = number % filter_chunks;
            f(turn, lds + line * filter_pitch + chunk * 16, chunk < window_chunks,
              first_group + line / K::cols, line % K::cols, least(chunk, window_chunks - 1));
        });
    }

    // The filter passes through the LDS that the patch then takes.
    HGC_FN void load(typename M::Cols (&filter)[steps], u32 slab) const
    {
        typename K::RawFilter weights[ceil_div(filter_count, K::threads)];
        typename K::RawImage patch[ceil_div(patch_count, K::threads)];
        Vec<float, K::run> x;
        each_of_filter([&](u32 turn, char *, bool, auto... at) HGC_LAMBDA { weights[turn] = k.fetch_filter(at...); });
        each_of_patch([&](u32 turn, char *, bool, auto... at) HGC_LAMBDA { patch[turn] = k.fetch_image(at...); });

        each_of_filter([&](u32 turn, char *to, bool real, auto... at) HGC_LAMBDA {
            k.evaluate_filter(at..., x, weights[turn]);
            put<filter_count>(turn, to, real, x);
        });
        barrier();
#pragma unroll
        for (u32 step = 0; step < steps; step++)
            filter[step] = read_cols<M>(Filters{lds}, 16 * slab, step * M::depth);
        barrier();
        each_of_patch([&](u32 turn, char *to, bool real, auto... at) HGC_LAMBDA {
            k.evaluate_image(at..., x, patch[turn]);
            put<patch_count>(turn, to, real, x);
        });
        barrier();
    }

    HGC_FN typename M::Acc multiply(const typename M::Cols (&filter)[steps], u32 slab, u32 first) const
    {
        typename M::Acc kept = {};
#pragma unroll
        for (u32 group = 0; group < slab_groups; group++) {
            const Windows windows{lds + (slab * slab_groups + group) * parts * 16};
            typename M::Acc acc = {};
#pragma unroll
            for (u32 step = 0; step < steps; step++)
                M::add(acc, read_rows<M>(windows, first, step * M::depth), filter[step]);
#pragma unroll
            for (int e = 0; e < M::count; e++)
                kept[e] = M::col(e) / K::cols == group ? acc[e] : kept[e];
        }
        return kept;
    }

    HGC_FN void finish(const typename M::Acc &acc, u32 slab, u32 first, Strip<float> strip) const
    {
        constexpr u32 vectors = 16 / K::vector;
        wave_barrier();
        strip.template write<M>(0, acc);
        wave_barrier();
#pragma unroll
        for (u32 turn = 0; turn < ceil_div(16 * vectors, wave_size); turn++) {
            const u32 place = turn * wave_size + lane_id();
            const u32 r = K::batches_first ? place / vectors : place % 16;
            const u32 col = (K::batches_first ? place % vectors : place / 16) * K::vector;
            const Index y = top + (first + r) / K::tile_x, x = left + (first + r) % K::tile_x;
            const Index group = first_group + slab * slab_groups + col / K::cols;
            const Index row = (image * K::out_y + y) * K::out_x + x, own = col % K::cols / K::vector;
            if (place < 16 * vectors && first + r < pixels && y < K::out_y && x < K::out_x &&
                k.has_result(group, row, own))
                k.finish(0, group, row, own, {{strip.template read<K::vector>(r, col)}},
                         k.load_inputs(group, row, own));
        }
    }
};

template <class K> HGC_FN void contract_halo(const K &k, char *lds)
{
    using Index = typename K::Index;
    using H = Halo<K>;
    constexpr Index groups = K::slabs * H::slab_groups, blocks = K::batches / groups;
    constexpr Index down = ceil_div(K::out_y, K::tile_y), across = ceil_div(K::out_x, K::tile_x);
    const Index number = workgroup_number<K>(), tile = number / blocks;
    const H halo{k, lds, tile / (down * across), tile / across % down * K::tile_y,
                 tile % across * K::tile_x, number % blocks * groups};
    if (K::grid_width != 0 && halo.image >= k.images)
        return;

    const u32 wave = wave_id(), slab = wave % K::slabs;
    typename H::M::Cols filter[H::steps];
    halo.load(filter, slab);
#pragma unroll 1
    for (u32 first = wave / K::slabs * 16; first < H::pixels; first += H::waves / K::slabs * 16)
        halo.finish(halo.multiply(filter, slab, first), slab, first,
                    {lds + H::strips_at + wave * Strip<float>::bytes});
}

} // namespace hgc
