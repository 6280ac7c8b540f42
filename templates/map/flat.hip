// The map family: an expression for each element. K counts the elements as short vectors, in the
// order in which the output lies in memory.
#include "core/wave.hip"

namespace hgc {

template <class K> HGC_FN void map_flat(const K &k, char *)
{
    using Index = typename K::Index;
    constexpr int size = K::threads * K::unroll;
    Index tile = workgroup_number<K>();
    if (K::backward && tile < ceil_div(k.vectors, size))
        tile = ceil_div(k.vectors, size) - 1 - tile;
    const Index first = tile * size + thread_id();

    // All the loads are in flight before the first result is needed.
    typename K::Inputs in[K::unroll];
#pragma unroll
    for (int u = 0; u < K::unroll; u++)
        if (!K::ragged || first + u * K::threads < k.vectors)
            in[u] = k.load(first + u * K::threads);
#pragma unroll
    for (int u = 0; u < K::unroll; u++)
        if (!K::ragged || first + u * K::threads < k.vectors)
            k.apply(first + u * K::threads, in[u]);

    if constexpr (K::tail > 0) {
        if (first < K::tail)
            k.apply_tail(first);
    }
}

} // namespace hgc
