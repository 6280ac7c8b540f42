// What scans, sorts and one-row products need of an NVIDIA GPU: any lane's word, votes, and atomics.
#include "core/types.hip"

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

// Two sums of products of 16-bit floats, which have one factor in common. Only the total over each
// four neighbouring lanes counts, and the whole wave must add at once.
//
// Four lanes hold two rows of mma.sync's first operand and one column of its second, so their totals
// are on the diagonals of the result. The rest of it is thrown away.
template <class T> struct PairSums {
    Vec<float, 4> tile = {};

    HGC_FN void add(Vec<u32, 2> first, Vec<u32, 2> second, Vec<u32, 2> common)
    {
#define HGC_PAIR_SUMS(type)                                                                        \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, "  \
                 "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                   \
                 : "+f"(tile[0]), "+f"(tile[1]), "+f"(tile[2]), "+f"(tile[3])                      \
                 : "r"(first[0]), "r"(second[0]), "r"(first[1]), "r"(second[1]), "r"(common[0]),   \
                   "r"(common[1]))
        if constexpr (is_same<T, f16>)
            HGC_PAIR_SUMS("f16");
        else
            HGC_PAIR_SUMS("bf16");
#undef HGC_PAIR_SUMS
    }

    HGC_FN float sum(int which) const
    {
        const u32 lane = thread_id() % wave_size, row = lane / 4;
        return row / 2 != lane % 4 ? 0 : row % 2 ? tile[2 * which + 1] : tile[2 * which];
    }
};

} // namespace hgc
