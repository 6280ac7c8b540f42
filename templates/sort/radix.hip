// A radix sort of long rows, a byte of the keys at a time, starting with the lowest. A pass is three
// kernels. The first counts the digits in each tile, the second turns the counts into offsets, and
// the third moves each item to its place.
//
//   K::rows                how many there are
//   K::length              of a row
//   K::tiles               in a row
//   K::kept                places of each row that are stored
//   K::held                a tile's length over the workgroup's threads
//   K::shift               of the pass's digit in a key
//   K::threads_per_digit   of the second kernel
//   K::Items               See sort/items.hip.
//   K::item(row, at)       Gives the item at that place.
//   K::put(row, at, item)  Stores the item that belongs at that place.
//   K::counts()            For each row, 256 counts for each tile, and then their totals.
#include "core/prefix.hip"
#include "sort/items.hip"

namespace hgc {

constexpr int digit_bits = 8, digits = 1 << digit_bits;

struct Count {
    u32 value = 0;
    HGC_FN void merge(Count other) { value += other.value; }
};

template <class K>
HGC_FN auto *counts_of(const K &k, typename K::Index row, typename K::Index tile)
{
    return k.counts() + (row * (k.tiles + 1) + tile) * digits;
}

// A workgroup's tile. Each wave takes a contiguous piece, a wave's width at a time.
template <class K> struct RadixTile {
    using Index = typename K::Index;
    using Item = typename K::Items::Item;
    static_assert(K::threads == digits);
    static constexpr int length = K::threads * K::held, waves = K::threads / wave_size;

    const K &k;
    const Index row = workgroup_number<K>() / k.tiles, number = workgroup_number<K>() % k.tiles;

    HGC_FN u32 digit(Item item) const { return u32(K::Items::key(item) >> k.shift) % digits; }
    HGC_FN Index place(int i) const
    {
        return number * length + (thread_id() / wave_size * K::held + i) * wave_size + lane_id();
    }

    // Padding has the largest digit and comes last, so it displaces nothing.
    HGC_FN Vec<Item, K::held> load() const
    {
        Vec<Item, K::held> items;
#pragma unroll
        for (int i = 0; i < K::held; i++) {
            const Item item = k.item(row, least<Index>(place(i), k.length - 1));
            items[i] = place(i) < k.length ? item : K::Items::padding();
        }
        return items;
    }
};

template <class K> HGC_FN void radix_count(const K &k, char *lds)
{
    const RadixTile<K> tile{k};
    if (tile.row >= k.rows)
        return;
    u32 *counts = reinterpret_cast<u32 *>(lds);
    const auto items = tile.load();
    counts[thread_id()] = 0;
    barrier();
#pragma unroll
    for (int i = 0; i < K::held; i++)
        increment_in_lds(&counts[tile.digit(items[i])]);
    barrier();
    counts_of(k, tile.row, tile.number)[thread_id()] = counts[thread_id()];
}

// Replaces each count by the sum of the same digit's in the earlier tiles.
template <class K> HGC_FN void radix_offsets(const K &k, char *lds)
{
    using Index = typename K::Index;
    constexpr int columns = K::threads / K::threads_per_digit, blocks = digits / columns;
    const Index row = workgroup_number<K>() / blocks;
    if (row >= k.rows)
        return;
    const u32 column = thread_id() % columns, part = thread_id() / columns;
    auto *counts = counts_of(k, row, 0) + workgroup_number<K>() % blocks * columns + column;
    const Index each = ceil_div(k.tiles, K::threads_per_digit);
    const Index first = part * each, end = least<Index>(first + each, k.tiles);

    u32 *sums = reinterpret_cast<u32 *>(lds), sum = 0;
#pragma unroll 16
    for (Index tile = first; tile < end; tile++)
        sum += counts[tile * digits];
    sums[thread_id()] = sum;
    barrier();
    sum = 0;
#pragma unroll 8
    for (u32 earlier = 0; earlier < part; earlier++)
        sum += sums[earlier * columns + column];
#pragma unroll 16
    for (Index tile = first; tile < end; tile++) {
        const u32 count = counts[tile * digits];
        counts[tile * digits] = sum;
        sum += count;
    }
    if (part == K::threads_per_digit - 1)
        counts[k.tiles * digits] = sum;
}

// The lanes that have the same digit as this one.
HGC_FN LaneMask lanes_alike(u32 digit)
{
    LaneMask alike = ~LaneMask(0);
#pragma unroll
    for (int bit = 0; bit < digit_bits; bit++) {
        const bool is_set = digit >> bit & 1;
        alike &= ballot(is_set) ^ (is_set ? 0 : ~LaneMask(0));
    }
    return alike;
}

// The sum of `own` over the earlier threads. `sums` has a word for each wave.
HGC_FN u32 sum_before(u32 own, u32 *sums)
{
    const Prefix<Count> in_wave = lane_prefix<wave_size>(Count{own});
    const u32 own_wave = wave_id();
    if (lane_id() == 0)
        sums[own_wave] = in_wave.total.value;
    barrier();
    u32 sum = in_wave.before.value;
    for (u32 wave = 0; wave < own_wave; wave++)
        sum += sums[wave];
    return sum;
}

template <class K> HGC_FN void radix_move(const K &k, char *lds)
{
    using Tile = RadixTile<K>;
    const Tile tile{k};
    if (tile.row >= k.rows)
        return;
    struct Shared {
        typename Tile::Item items[Tile::length];
        u32 counts[Tile::waves][digits]; // then where each wave's items of a digit start
        u32 moves[digits];               // from an item's place in the tile to that in the row
        u32 sums[2][Tile::waves];
    } &shared = *reinterpret_cast<Shared *>(lds);

    const auto items = tile.load();
    const u32 in_earlier_tiles = counts_of(k, tile.row, tile.number)[thread_id()];
    const u32 in_row = counts_of(k, tile.row, k.tiles)[thread_id()];
    u32 *own_counts = shared.counts[wave_id()];
#pragma unroll
    for (int i = 0; i < digits; i += wave_size)
        own_counts[i + lane_id()] = 0;

    // Each item's rank among the wave's items with the same digit.
    u32 ranks[K::held];
#pragma unroll
    for (int i = 0; i < K::held; i++) {
        const u32 digit = tile.digit(items[i]);
        const LaneMask alike = lanes_alike(digit);
        const u32 before = count_lanes(alike & ((LaneMask(1) << lane_id()) - 1));
        sync_lanes();
        ranks[i] = own_counts[digit] + before;
        sync_lanes();
        if (before == 0)
            own_counts[digit] = ranks[i] + count_lanes(alike);
    }
    barrier();

    // Each thread now stands for one digit.
    u32 in_tile = 0;
#pragma unroll
    for (int wave = 0; wave < Tile::waves; wave++)
        in_tile += shared.counts[wave][thread_id()];
    u32 start = sum_before(in_tile, shared.sums[0]);
    shared.moves[thread_id()] = sum_before(in_row, shared.sums[1]) + in_earlier_tiles - start;
#pragma unroll
    for (int wave = 0; wave < Tile::waves; wave++) {
        const u32 count = shared.counts[wave][thread_id()];
        shared.counts[wave][thread_id()] = start;
        start += count;
    }
    barrier();

    // The tile is sorted in LDS first, so that neighbouring threads store to neighbouring places.
#pragma unroll
    for (int i = 0; i < K::held; i++)
        shared.items[own_counts[tile.digit(items[i])] + ranks[i]] = items[i];
    barrier();
#pragma unroll 4
    for (int i = 0; i < K::held; i++) {
        const u32 place = i * K::threads + thread_id();
        const auto item = shared.items[place];
        const u32 at = place + shared.moves[tile.digit(item)];
        if (at < k.kept)
            k.put(tile.row, at, item);
    }
}

} // namespace hgc
