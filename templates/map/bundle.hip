// Several small elementwise kernels in one launch. Each part has a run of workgroups.
//
//   K::parts            the kernels
//   K::vectors(part)    The vectors in that part's output.
//   K::apply(part, i)   Loads, computes and stores its vector `i`.
#include "core/wave.hip"

namespace hgc {

template <class K> HGC_FN void map_bundle(const K &k, char *)
{
    // Counted from the part's first thread. In an earlier part's workgroups it wraps round.
    typename K::Index i = workgroup_number<K>() * K::threads + thread_id();
    repeat<K::parts>([&](auto part) HGC_LAMBDA {
        if (i < K::vectors(part))
            k.apply(part, i);
        i -= ceil_div(K::vectors(part), K::threads) * K::threads;
    });
}

} // namespace hgc
