// What the convolutions share that read a patch of their image into LDS.
//
//   Gemm::Type        the type that is multiplied
//   Gemm::images      in the batch
//   Gemm::channels    input channels in a group
//   Gemm::in_y        the input's height
//   Gemm::in_x        the input's width
//   Gemm::out_y       the output's height
//   Gemm::out_x       the output's width
//   Gemm::tile_y      a patch's output rows
//   Gemm::tile_x      a patch's output columns
//   Gemm::taps_y      the filter's height
//   Gemm::taps_x      the filter's width
//   Gemm::stride_y    between windows, down
//   Gemm::stride_x    between windows, across
//   Gemm::dilation_y  between taps, down
//   Gemm::dilation_x  between taps, across
//   Gemm::lower_y     the first window's top row
//   Gemm::lower_x     the first window's left column
//   Gemm::lds_bytes   for the patch, the filter and the sums
#include "core/wave.hip"

namespace hgc {

template <class Gemm> struct Patch {
    using Index = typename Gemm::Index;
    Index image, top, left; // of its first result

    static HGC_FN Index down(const Gemm &gemm) { return ceil_div(gemm.out_y, Gemm::tile_y); }
    static HGC_FN Index across(const Gemm &gemm) { return ceil_div(gemm.out_x, Gemm::tile_x); }
    static HGC_FN Index count(const Gemm &gemm) { return gemm.images * down(gemm) * across(gemm); }

    static HGC_FN Patch numbered(const Gemm &gemm, Index number)
    {
        const Index row = number / across(gemm);
        return {row / down(gemm), row % down(gemm) * Gemm::tile_y, number % across(gemm) * Gemm::tile_x};
    }

    // The number of a result's pixel, among those of all the images.
    HGC_FN Index pixel(const Gemm &gemm, Index y, Index x) const { return (image * gemm.out_y + y) * gemm.out_x + x; }

    // Where its pixels lie in the image. Those before the image's start wrap round, to past its end.
    HGC_FN Index input_y(u32 y) const { return top * Gemm::stride_y + y + Gemm::lower_y; }
    HGC_FN Index input_x(u32 x) const { return left * Gemm::stride_x + x + Gemm::lower_x; }
};

// Lines of 16-bit elements in LDS, for read_rows() and read_cols().
template <u32 Pitch> struct PitchedTile {
    const char *base;

    HGC_FN const char *at(u32 row0, u32 col0, u32 row, u32 col) const
    {
        return base + (row0 + row) * Pitch + (col0 + col) * 2;
    }
};

} // namespace hgc
