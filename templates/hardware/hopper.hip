// Hopper's asynchronous machinery: mbarriers, TMA, clusters, and registers that pass from one
// warpgroup (four waves) to another. As in all the templates, NVIDIA's warp is a wave here, its
// thread block a workgroup and its shared memory LDS.
#include "hardware/wgmma.hip"

namespace hgc {

constexpr int warpgroup_size = 128;

HGC_FN u32 warpgroup_id() { return wave_uniform(thread_id() / warpgroup_size); }

// True in one lane of the wave, all of which must call it.
HGC_FN bool elect_one()
{
    u32 chosen;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(chosen));
    return chosen;
}

// A whole warpgroup calls one of these, first thing in its branch of the kernel. 8 divides `Count`.
template <int Count> HGC_FN void shrink_registers()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count> HGC_FN void grow_registers()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// Barriers 1 to 15, each for `threads` that either wait at it or only arrive.
HGC_FN void named_barrier(u32 number, u32 threads)
{
    asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

HGC_FN void named_arrive(u32 number, u32 threads)
{
    asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Makes this thread's writes to LDS visible to wgmma and to TMA stores. A barrier follows it.
HGC_FN void publish_lds() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

HGC_FN u32 cluster_rank()
{
    u32 rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

// It orders no access but those that publish_mbarriers() covers.
HGC_FN void cluster_barrier()
{
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// In a cluster, an LDS address depends on a special register. The assembler would read that again
// in every step of a loop, and the matrix cores would wait for it.
HGC_FN char *held_in_register(char *lds)
{
    return static_cast<char *>(__cvta_shared_to_generic(wave_uniform(lds_address(lds))));
}

// The address of the same place in the LDS of workgroup `rank` of the cluster.
HGC_FN u32 cluster_address(u32 address, u32 rank)
{
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

// Eight bytes of LDS. A phase ends when all its arrivals and expected bytes have come.
struct Mbarrier {
    u32 address;

    HGC_FN Mbarrier operator[](u32 i) const { return {address + 8 * i}; }

    // One thread calls it, then publish_mbarriers(); a barrier follows.
    HGC_FN void init(u32 arrivals) const
    {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                     : "memory");
    }

    HGC_FN void arrive() const
    {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }

    HGC_FN void arrive_at(u32 rank) const
    {
        asm volatile(
            "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(cluster_address(address, rank))
            : "memory");
    }

    HGC_FN void arrive_expecting(u32 bytes) const
    {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address),
                     "r"(bytes)
                     : "memory");
    }

    // Arrives when the copies that this thread has started with Global::copy() are done.
    HGC_FN void arrive_after_copies() const
    {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address)
                     : "memory");
    }

    // Waits for the end of a phase of that parity. The first is 0; waiting for 1 passes at first.
    HGC_FN void wait(u32 parity) const
    {
        asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; "
                     "@!p bra again; }" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }
};

// Writes to the LDS of workgroup `rank`, where the bytes count as arriving at its `done`.
HGC_FN void send(u32 rank, const char *to, const Vec<u32, 4> &x, Mbarrier done)
{
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, "
                 "%4, %5}, [%1];" ::"r"(cluster_address(lds_address(to), rank)),
                 "r"(cluster_address(done.address, rank)), "r"(x[0]), "r"(x[1]), "r"(x[2]),
                 "r"(x[3])
                 : "memory");
}

HGC_FN void publish_mbarriers()
{
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    publish_lds();
}

// A place in a ring of buffers, and the parity of its mbarriers' phase.
template <int Stages> struct Ring {
    u32 stage = 0, parity = 0;

    HGC_FN void advance()
    {
        if (++stage == Stages) {
            stage = 0;
            parity ^= 1;
        }
    }

    HGC_FN void advance(u32 by)
    {
        parity ^= (stage + by) / Stages % 2;
        stage = (stage + by) % Stages;
    }
};

HGC_FN void prefetch_map(const TensorMap *map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

// One thread starts each TMA copy, which moves one box of a tensor map. Coordinates go innermost
// first; what lies outside the tensor reads as zero, counts among the bytes that arrive, and is not
// written.
template <int Rank> using Corner = Vec<i32, Rank>;

#define HGC_TMA(rank, head, list, tail, ...)                                                       \
    if constexpr (Rank == rank)                                                                    \
    asm volatile(head(#rank "d") ", {" list "}]" tail ";" ::"l"(map), "r"(at[0]),                  \
                 "r"(at[1 % Rank]), "r"(at[2 % Rank]), "r"(at[3 % Rank]), "r"(at[4 % Rank]),       \
                 __VA_ARGS__                                                                       \
                 : "memory")
#define HGC_TMA_RANKS(head, tail, ...)                                                             \
    HGC_TMA(1, head, "%1", tail, __VA_ARGS__);                                                     \
    HGC_TMA(2, head, "%1, %2", tail, __VA_ARGS__);                                                 \
    HGC_TMA(3, head, "%1, %2, %3", tail, __VA_ARGS__);                                             \
    HGC_TMA(4, head, "%1, %2, %3, %4", tail, __VA_ARGS__);                                         \
    HGC_TMA(5, head, "%1, %2, %3, %4, %5", tail, __VA_ARGS__)
#define HGC_TO_LDS(d, how) "cp.async.bulk.tensor." d ".shared::cluster.global" how " [%6], [%0"
#define HGC_DONE ".mbarrier::complete_tx::bytes"
#define HGC_LOAD(d) HGC_TO_LDS(d, HGC_DONE)
#define HGC_LOAD_MULTICAST(d) HGC_TO_LDS(d, HGC_DONE ".multicast::cluster")
#define HGC_IM2COL(d) HGC_TO_LDS(d, ".im2col" HGC_DONE)
#define HGC_IM2COL_MULTICAST(d) HGC_TO_LDS(d, ".im2col" HGC_DONE ".multicast::cluster")
#define HGC_STORE(d) "cp.async.bulk.tensor." d ".global.shared::cta.bulk_group [%0"
#define HGC_PREFETCH(d) "cp.async.bulk.prefetch.tensor." d ".L2.global [%0"

// With `Multicast` above 1, the box lands in that many workgroups, the cluster's first, at the same
// place and on the same barrier in each.
template <int Multicast = 1, int Rank>
HGC_FN void tma_load(char *to, const TensorMap *map, const Corner<Rank> &at, Mbarrier done)
{
    if constexpr (Multicast == 1) {
        HGC_TMA_RANKS(HGC_LOAD, ", [%7]", "r"(lds_address(to)), "r"(done.address));
    } else {
        HGC_TMA_RANKS(HGC_LOAD_MULTICAST, ", [%7], %8", "r"(lds_address(to)), "r"(done.address),
                      "h"(u16((1 << Multicast) - 1)));
    }
}

// For a tensor map in im2col mode: `at` is the channel, the first window's corner and the image,
// and `tap` the offset within each window.
template <int Multicast = 1, int Rank>
HGC_FN void tma_load_im2col(char *to, const TensorMap *map, const Corner<Rank> &at,
                            const Vec<u16, Rank - 2> &tap, Mbarrier done)
{
#define HGC_IM2COL_RANKS(head, tail)                                                               \
    HGC_TMA(3, head, "%1, %2, %3", ", [%7], {%9}" tail, HGC_OPERANDS);                             \
    HGC_TMA(4, head, "%1, %2, %3, %4", ", [%7], {%9, %10}" tail, HGC_OPERANDS);                    \
    HGC_TMA(5, head, "%1, %2, %3, %4, %5", ", [%7], {%9, %10, %11}" tail, HGC_OPERANDS)
#define HGC_OPERANDS                                                                               \
    "r"(lds_address(to)), "r"(done.address), "h"(u16((1 << Multicast) - 1)), "h"(tap[0]),          \
        "h"(tap[1 % (Rank - 2)]), "h"(tap[2 % (Rank - 2)])
    if constexpr (Multicast == 1) {
        HGC_IM2COL_RANKS(HGC_IM2COL, "");
    } else {
        HGC_IM2COL_RANKS(HGC_IM2COL_MULTICAST, ", %8");
    }
}

// Brings a box into the L2 cache.
template <int Rank> HGC_FN void tma_prefetch(const TensorMap *map, const Corner<Rank> &at)
{
    HGC_TMA_RANKS(HGC_PREFETCH, "", "n"(0));
}

template <int Rank>
HGC_FN void tma_store(const TensorMap *map, const Corner<Rank> &at, const char *from)
{
    HGC_TMA_RANKS(HGC_STORE, ", [%6]", "r"(lds_address(from)));
}

HGC_FN void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but this thread's last `Batches` batches of stores have read their LDS.
template <int Batches> HGC_FN void wait_stores()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Batches) : "memory");
}

// The inverse of read_rows<Mma<T>, Transposed>(), for 16-bit types: it stores what to_rows() gives.
template <bool Transposed = false, class Tile>
HGC_FN void write_rows(const Tile &tile, u32 first, u32 k, const Vec<u32, 4> &x)
{
    const u32 lane = lane_id();
    const char *row = Transposed ? tile.at(k, first, lane / 16 * 8 + lane % 8, lane / 8 % 2 * 8)
                                 : tile.at(first, k, lane % 16, lane / 16 * 8);
#define HGC_WRITE(how)                                                                             \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" how                                               \
                 ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(lds_address(row)),                    \
                 "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3])                                        \
                 : "memory")
    if constexpr (Transposed)
        HGC_WRITE(".trans");
    else
        HGC_WRITE("");
#undef HGC_WRITE
}

} // namespace hgc
