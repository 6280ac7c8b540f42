// The window family: each thread walks all the taps of a few neighbouring outputs. The loop is
// unrolled, so a pixel or a weight that several of them need is loaded once.
#include "core/wave.hip"
#include "reduce/reducers.hip"

namespace hgc {

template <class K> HGC_FN void window(const K &k, char *)
{
    const typename K::Index i = workgroup_number<K>() * K::threads + thread_id();
    if (i >= k.tiles)
        return;
    typename K::Totals totals;
#pragma unroll
    for (typename K::Index tap = 0; tap < K::taps; tap++)
        k.add_tap(i, tap, totals);
    k.finish(i, totals);
}

} // namespace hgc
