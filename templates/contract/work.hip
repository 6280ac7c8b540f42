// How a product is cut into work for workgroups.
//
// K describes `batches` products of `rows` x `cols` results, each a sum of `steps` steps of
// `tile_k` terms. The steps are shared out over `splits` workgroups. Two `products` have the same
// rows.
#include "core/wave.hip"

namespace hgc
{

template <class Index> struct Work {
    Index batch, row, col;   // the tile's first result
    Index split, begin, end; // its steps
};

// A cluster's tiles lie side by side, and count as one.
template <class K> HGC_FN auto tiles_down(const K &k)
{
    return ceil_div(k.rows, K::tile_m * K::cluster_m);
}

template <class K> HGC_FN auto tiles_across(const K &k)
{
    return ceil_div(k.cols, K::tile_n * K::cluster_n);
}

template <class K> HGC_FN typename K::Index work_count(const K &k)
{
    return k.batches * K::splits * tiles_down(k) * tiles_across(k);
}

// Share `i` of `total` things, dealt as evenly as can be, starts here.
template <class Index> HGC_FN Index share_start(Index total, Index shares, Index i)
{
    return i * (total / shares) + least(i, total % shares);
}

// Tiles are numbered column by column within bands of K::band rows, so that those that run at the
// same time share operands in the cache.
template <class K>
HGC_FN auto work_of(const K &k, typename K::Index number, typename K::Index split)
{
    using Index = typename K::Index;
    const Index down = tiles_down(k), across = tiles_across(k), steps = k.steps();
    // Batches that lie between each other in memory run together.
    const Index batch = K::batches_first ? number % k.batches : number / (down * across);
    const Index tile = K::batches_first ? number / k.batches : number % (down * across);
    const Index in_band = tile % (K::band * across);
    const Index top = tile / (K::band * across) * K::band;
    const bool full = down % K::band == 0 || top + K::band <= down;
    const Index last = greatest<Index>(down % K::band, 1);
    const Index col = full ? in_band / K::band : in_band / last;
    const Index row = top + in_band - col * (full ? K::band : last);
    return Work<Index>{batch,
                       row * (K::tile_m * K::cluster_m),
                       col * (K::tile_n * K::cluster_n),
                       split,
                       share_start<Index>(steps, K::splits, split),
                       share_start<Index>(steps, K::splits, split + 1)};
}

// For a `number` below work_count(): the tiles of one split come together.
template <class K> HGC_FN auto work_of(const K &k, typename K::Index number)
{
    const auto tiles = work_count(k) / K::splits;
    return K::splits == 1 ? work_of(k, number, 0) : work_of(k, number % tiles, number / tiles);
}

} // namespace hgc
