// What scans, sorts and one-row products need of an AMD GPU: any lane's word, votes, and atomics.
#include "core/types.hip"

namespace hgc {

// The whole wave must call these three.
HGC_FN u32 read_lane_word(u32 x, u32 lane)
{
    return __builtin_amdgcn_ds_bpermute(lane % wave_size * 4, x);
}

#if HGC_WAVE == 64
using LaneMask = u64;
HGC_FN LaneMask ballot(bool condition) { return __builtin_amdgcn_ballot_w64(condition); }
#else
using LaneMask = u32;
HGC_FN LaneMask ballot(bool condition) { return __builtin_amdgcn_ballot_w32(condition); }
#endif

// Orders the wave's LDS accesses. The hardware keeps them in order, so only the compiler is told.
HGC_FN void sync_lanes()
{
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    __builtin_amdgcn_wave_barrier();
}

HGC_FN u32 count_lanes(LaneMask lanes) { return __builtin_popcountll(lanes); }

// Each adds 1, and returns what was there.
HGC_FN u32 increment_in_lds(u32 *counter)
{
    return __hip_atomic_fetch_add(counter, 1u, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}

HGC_FN u64 increment_in_memory(u64 *counter)
{
    return __hip_atomic_fetch_add(counter, 1ull, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// A word that passes between running workgroups. These order no other access.
HGC_FN void publish_word(u64 *place, u64 word)
{
    __hip_atomic_store(place, word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

HGC_FN u64 poll_word(u64 *place)
{
    return __hip_atomic_load(place, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// Two sums of products of 16-bit floats, which have one factor in common. Only the total over each
// four neighbouring lanes counts, and the whole wave must add at once.
template <class T> struct PairSums {
    Vec<float, 2> own = {};

    HGC_FN void add(Vec<u32, 2> first, Vec<u32, 2> second, Vec<u32, 2> common)
    {
        const auto a = bit_cast<Vec<T, 4>>(first), b = bit_cast<Vec<T, 4>>(second);
        const auto x = bit_cast<Vec<T, 4>>(common);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            own[0] = fma(widen(a[i]), widen(x[i]), own[0]);
            own[1] = fma(widen(b[i]), widen(x[i]), own[1]);
        }
    }

    HGC_FN float sum(int which) const { return own[which]; }
};

} // namespace hgc
