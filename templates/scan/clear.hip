// Zeroes the words through which a split scan's workgroups pass their totals.
//
//   K::words      how many there are
//   K::records()  The first of them.
#include "core/wave.hip"

namespace hgc {

template <class K> HGC_FN void clear_records(const K &k, char *)
{
    const typename K::Index i = workgroup_number<K>() * K::threads + thread_id();
    if (i < k.words)
        k.records()[i] = 0;
}

} // namespace hgc
