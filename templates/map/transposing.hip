// A map whose operands are contiguous along different axes. Each thread loads vectors along one and
// stores vectors along the other, and a wave covers a rectangle, so both sides are coalesced.
#include "core/wave.hip"

namespace hgc {

template <class K> HGC_FN void map_transposing(const K &k, char *)
{
    using Index = typename K::Index;
    constexpr int height = K::threads / K::width;
    const Index columns = ceil_div(k.along, K::width), rows = ceil_div(k.across, height * K::unroll);
    const Index tile = workgroup_number<K>();
    const Index i = tile % columns * K::width + thread_id() % K::width;
    const Index j = tile / columns % rows * (height * K::unroll) + thread_id() / K::width;
    const Index plane = tile / columns / rows;
    if (i >= k.along || plane >= k.planes)
        return;
    typename K::Inputs in[K::unroll];
#pragma unroll
    for (int u = 0; u < K::unroll; u++)
        if (j + u * height < k.across)
            in[u] = k.load(plane, j + u * height, i);
#pragma unroll
    for (int u = 0; u < K::unroll; u++)
        if (j + u * height < k.across)
            k.apply(plane, j + u * height, i, in[u]);
}

} // namespace hgc
