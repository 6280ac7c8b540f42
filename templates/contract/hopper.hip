// A product on Hopper. One thread starts bulk copies into a ring of stages, and teams of K::groups
// warpgroups multiply what lands there. A workgroup stays for many tiles. Two teams take tiles in
// turn, so that one multiplies while the other runs its epilogue. A cluster's workgroups either
// have neighbouring tiles, and each copies half of what they share, or split one tile's steps.
#include "contract/hopper_results.hip"

namespace hgc
{

// An operand's tile: Op::boxes boxes of Op::box lines, one after the other. They fall short of it
// only where the operand does.
template <class K, class Op, int Lines>
using BoxTile = typename Either<
    Op::transposed,
    LdsTile<typename Op::Type, K::tile_k, Lines, Op::box * sizeof(typename Op::Type)>,
    LdsTile<typename Op::Type, Lines, K::tile_k>>::Type;

template <class K> struct Hopper {
    using Index = typename K::Index;
    using M = typename K::Matrix;
    using RowTile = BoxTile<K, typename K::A, K::tile_m>;
    using ColTile = BoxTile<K, typename K::B, K::products * K::tile_n>;
    static constexpr int down = K::tile_m / K::groups / 64, across = K::products * K::tile_n / 16;
    static constexpr int sharers = K::cluster_m * K::cluster_n, consumers = K::teams * K::groups;
    static constexpr bool clustered = sharers > 1 || K::gathers;
    static constexpr u32 stage_bytes = ceil_div(RowTile::bytes + ColTile::bytes, 1024) * 1024;
    static constexpr u32 results_at = K::stages * stage_bytes;
    static constexpr u32 barriers_at = results_at + K::results_bytes;

    template <class Op>
    static constexpr u32 copied = Op::boxes * Op::box * K::tile_k * sizeof(typename Op::Type);

    const K &k;
    char *lds;

    HGC_FN Mbarrier full() const { return {lds_address(lds + barriers_at)}; }
    HGC_FN Mbarrier empty() const { return full()[K::stages]; }
    HGC_FN Mbarrier spare() const { return full()[2 * K::stages]; }

    // Calls f(work, whether another follows) for this workgroup's tiles.
    template <class F> HGC_FN void each_tile(F f) const
    {
        if constexpr (K::gathers) {
            f(work_of(k, workgroup_x() / K::splits, cluster_rank()), false);
        } else {
            const Index count = work_count(k);
#pragma unroll 1
            for (Index number = workgroup_x() / sharers; number < count; number += K::clusters) {
                Work<Index> work = work_of(k, number);
                work.row += workgroup_x() % K::cluster_m * K::tile_m;
                work.col += workgroup_x() / K::cluster_m % K::cluster_n * K::tile_n;
                f(work, number + K::clusters < count);
            }
        }
    }

    // Lines past the end only give results that are dropped, so any box will do for them.
    template <class Op, int Sharers>
    HGC_FN void copy(char *to, Index batch, Index first, Index limit, Index step, Mbarrier done,
                     int turn = 0) const
    {
        constexpr int boxes = Op::boxes;
#pragma unroll
        for (int i = 0; i < ceil_div(boxes, Sharers); i++) {
            const u32 box = i * Sharers + (workgroup_x() + turn) % Sharers;
            const Index line = least<Index>(first / Op::box + box, (limit - 1) / Op::box);
            char *place = to + box * (copied<Op> / boxes);
            if (boxes % Sharers && box >= boxes)
                continue;
            if constexpr (Op::windows)
                bulk_load_columns<Sharers>(place, k.map(Op{}), k.corner(Op{}, batch, line, step),
                                           k.tap(Op{}, line, step), done);
            else
                bulk_load<Sharers>(place, k.map(Op{}), k.corner(Op{}, batch, line, step), done);
        }
    }

    HGC_FN void produce() const
    {
        Ring<K::stages> ring;
        each_tile([&](const Work<Index> &work, bool) HGC_LAMBDA {
#pragma unroll 1
            for (Index step = work.begin; step < work.end; step++, ring.advance()) {
                char *rows = lds + ring.stage * stage_bytes, *cols = rows + RowTile::bytes;
                const Mbarrier done = full()[ring.stage];
                empty()[ring.stage].wait(ring.parity ^ 1);
                done.arrive_expecting(copied<typename K::A> + K::products * copied<typename K::B>);
                copy<typename K::A, K::cluster_n>(rows, work.batch, work.row, k.rows, step, done);
                copy<typename K::B, K::cluster_m>(cols, work.batch, work.col, k.cols, step, done);
                if constexpr (K::products == 2)
                    copy<typename K::C, K::cluster_m>(cols + ColTile::bytes / 2, work.batch,
                                                      work.col, k.cols, step, done, 1);
            }
        });
    }

    // Tells each workgroup that copies into the stage that this wave has done with it.
    HGC_FN void release(u32 stage) const
    {
        if constexpr (sharers > 1) {
            if (lane_id() < sharers)
                empty()[stage].arrive_at(lane_id());
        } else if (lane_id() == 0) {
            empty()[stage].arrive();
        }
    }

    HGC_FN void start_step(typename M::Acc (&acc)[down][across], u32 stage, u32 group,
                           bool add) const
    {
        constexpr u32 group_bytes = RowTile::bytes / K::groups;
        const RowTile rows{lds + stage * stage_bytes + group * group_bytes};
        const ColTile cols{lds + stage * stage_bytes + RowTile::bytes};
        begin_products();
#pragma unroll
        for (int depth = 0; depth < K::tile_k; depth += M::depth)
#pragma unroll
            for (int i = 0; i < down; i++)
                start_product<16 * across>(acc[i], describe<K::A::transposed>(rows, 64 * i, depth),
                                           describe<K::B::transposed>(cols, 0, depth),
                                           add || depth > 0);
        commit_products();
    }

    HGC_FN void consume(u32 wave) const
    {
        constexpr u32 turn_threads = 2 * K::groups * warpgroup_size;
        const u32 team = wave / 4 / K::groups, group = wave / 4 % K::groups;
        Results<K, down> results{k, lds + results_at, wave, spare()};
        Ring<K::stages> ring;
        u32 turn = 0;
        each_tile([&](const Work<Index> &work, bool more) HGC_LAMBDA {
            if (K::teams == 2 && turn++ % 2 != team)
                return ring.advance(work.end - work.begin);
            const Index row = work.row + group * (64 * down) + wave % 4 * 16;
            typename M::Acc acc[down][across];
            results.load_early(work, row);
            if constexpr (K::teams == 2) {
                results.fetch(work, row);
                if (turn > 1)
                    named_barrier(1 + team, turn_threads);
            }
            u32 previous = 0;
#pragma unroll 1
            for (Index step = work.begin; step < work.end; step++, ring.advance()) {
                full()[ring.stage].wait(ring.parity);
                start_step(acc, ring.stage, group, step > work.begin);
                if (step > work.begin) {
                    wait_products<1>();
                    release(previous);
                } else if (K::teams == 1) {
                    results.fetch(work, row);
                }
                previous = ring.stage;
            }
            if (K::teams == 2 && more)
                named_arrive(2 - team, turn_threads);
            wait_products<0>();
            pin<down * across>(acc[0]);
            release(previous);
            results.finish(work, row, acc);
        });
        results.drain();
    }
};

template <class K> HGC_FN void contract_hopper(const K &k, char *lds)
{
    using H = Hopper<K>;
    const H hopper{k, lds};
    const u32 wave = wave_id();
    if (thread_id() < 2 * K::stages + K::spare_barriers) {
        const bool empties = thread_id() - K::stages < K::stages;
        hopper.full()[thread_id()].init(empties ? 4 * K::groups * H::sharers : 1);
        publish_mbarriers();
    } else if (thread_id() == K::threads - 1) {
        prefetch_map(k.map(typename K::A{}));
        prefetch_map(k.map(typename K::B{}));
    }
    barrier();
    if constexpr (H::clustered)
        cluster_barrier();
    await_inputs<true>();

    // A workgroup stays until the cluster's others no longer write to its LDS.
    if (wave / 4 == H::consumers) {
        if constexpr (K::registers > 0)
            shrink_registers<H::consumers == 2 ? 40 : 32>();
        if (wave % 4 == 0 && elect_one())
            hopper.produce();
        wave_barrier();
        if constexpr (H::sharers > 1)
            cluster_barrier();
    } else {
        if constexpr (K::registers > 0)
            grow_registers<K::registers>();
        hopper.consume(wave);
        if constexpr (H::sharers > 1)
            cluster_barrier();
    }
}

} // namespace hgc
