// What scans and sorts need of an NVIDIA GPU: any lane's word, votes, and atomics.
#include "hardware.hip"

namespace hgc {

using LaneMask = u32;

// The whole wave must call these three.
HGC_FN u32 read_lane_word(u32 x, u32 lane) { return __shfl_sync(~0u, x, lane); }
HGC_FN LaneMask ballot(bool condition) { return __ballot_sync(~0u, condition); }
// Orders the wave's LDS accesses.
HGC_FN void sync_lanes() { __syncwarp(); }

HGC_FN u32 count_lanes(LaneMask lanes) { return __popc(lanes); }

// Each adds 1, and returns what was there.
HGC_FN u32 increment_in_lds(u32 *counter) { return atomicAdd(counter, 1u); }
HGC_FN u64 increment_in_memory(u64 *counter) { return atomicAdd(counter, 1ull); }

// A word that passes between running workgroups. These order no other access.
HGC_FN void publish_word(u64 *place, u64 word)
{
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(place), "l"(word) : "memory");
}

HGC_FN u64 poll_word(u64 *place)
{
    u64 word;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(place) : "memory");
    return word;
}

} // namespace hgc
