// A map whose operands are contiguous along different axes. Each thread loads vectors along one and
// stores vectors along the other, and a wave covers a rectangle, so both sides are coalesced. Where
// vectors are short, what was loaded changes threads in LDS instead.
#include "core/wave.hip"

namespace hgc {

template <class K> HGC_FN void map_transposing(const K &k, char *lds)
{
    using Index = typename K::Index;
    using Inputs = typename K::Inputs;
    constexpr u32 height = K::threads / K::width * K::unroll;
    const Index columns = ceil_div(k.along, K::width), tile = workgroup_number<K>();
    const Index left = tile % columns * K::width, top = tile / columns * height;

    // Calls f(turn, y, x) for the thread's places in the tile.
    const auto each = [&](bool downward, auto f) HGC_LAMBDA {
#pragma unroll
        for (u32 u = 0; u < K::unroll; u++) {
            const u32 place = u * K::threads + thread_id();
            const u32 y = downward ? place % height : place / K::width;
            const u32 x = downward ? place / height : place % K::width;
            if (top + y < k.across && left + x < k.along)
                f(u, y, x);
        }
    };

    Inputs in[K::unroll];
    each(K::staged, [&](u32 u, u32 y, u32 x) HGC_LAMBDA { in[u] = k.load(top + y, left + x); });
    if constexpr (K::staged) {
        // The odd pitch spreads a row over the banks.
        static_assert(K::width * (height + 1) * sizeof(Inputs) <= K::lds_bytes);
        Vec<Inputs, 1> own;
        Inputs *shared = reinterpret_cast<Inputs *>(lds);
        each(true, [&](u32 u, u32 y, u32 x) HGC_LAMBDA {
            own[0] = in[u];
            store<16>(shared, x * (height + 1) + y, own);
        });
        barrier();
        each(false, [&](u32 u, u32 y, u32 x)
                        HGC_LAMBDA { in[u] = load<1, 16>(shared, x * (height + 1) + y)[0]; });
    }
    each(false, [&](u32 u, u32 y, u32 x) HGC_LAMBDA { k.apply(top + y, left + x, in[u]); });
}

} // namespace hgc
