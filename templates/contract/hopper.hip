// A product on Hopper, as a persistent, warp-specialised kernel. One producer thread starts TMA
// loads into a ring of stages in LDS, and consumer warpgroups multiply what lands there with wgmma.
// With ping-pong there are two sets of consumers, which take alternate tiles, so that one set
// multiplies while the other runs its epilogue. The workgroups of a cluster either have
// neighbouring tiles, and multicast the operand that they share, or divide one tile's steps as
// split-K. Where all of a workgroup's tiles have the same small operand, such as a filter, that is
// stationary: it is loaded with the first tile, and stays.
//
// The operands A, B and C are structs, `Op`, whose lines are the product's rows or its columns.
//
//   Gemm::warpgroups           consumers that share a tile
//   Gemm::ping_pong            whether two such sets alternate tiles
//   Gemm::promoted_terms       after so many, sums move out of the tensor cores; or 0
//   Gemm::consumer_registers   for setmaxnreg; 0 to leave them
//   Gemm::cluster_m            tiles of a cluster along M
//   Gemm::cluster_n            and along N
//   Gemm::clusters             in the persistent grid
//   Gemm::cluster_sum          whether a cluster adds up split-K in LDS
//   Gemm::stationary_steps     that LDS keeps of a stationary operand, after the stages
//   Gemm::result_lds_bytes     after those
//   Gemm::result_barriers      mbarriers that the epilogue needs
//   Op::Type                   its element type
//   Op::boxes                  TMA loads for one tile
//   Op::box                    lines in a box; columns for a result
//   Op::edge                   lines in the last box, if it has a map of its own; else 0
//   Op::stationary             whether all its steps stay in LDS, outside the ring
//   Op::transposed             whether the lines are contiguous, not K
//   Op::im2col                 whether TMA reads it in im2col mode
//   Gemm::tensor_map(Op)       The tensor map, which the loader fills in.
//   Gemm::edge_map(Op)         The same for the last box. TMA is slow to make up missing lines.
//   Gemm::box_coords(Op, ...)  A box's coordinates in that map, innermost first.
//   Gemm::im2col_offsets(...)  The filter tap that a step reads.
#include "contract/hopper_prologue.hip"
#include "contract/hopper_results.hip"

namespace hgc {

// An operand's tile: Op::boxes boxes of Op::box lines, one after the other. They fall short of it
// only where the operand does.
template <class Gemm, class Op, int Lines>
using BoxTile = typename Either<
    is_read_transposed<Op>,
    LdsTile<typename Op::Type, Gemm::tile_k, Lines, Op::box * sizeof(typename Op::Type)>,
    LdsTile<typename Op::Type, Lines, Gemm::tile_k>>::Type;

template <class Gemm> struct Hopper {
    using Index = typename Gemm::Index;
    using M = typename Gemm::Matrix;
    using RowTile = BoxTile<Gemm, typename Gemm::A, Gemm::tile_m>;
    using ColTile = BoxTile<Gemm, typename Gemm::B, Gemm::products * Gemm::tile_n>;
    static constexpr int down = Gemm::tile_m / Gemm::warpgroups / 64,
                         across = Gemm::products * Gemm::tile_n / 16;
    static constexpr int cluster_tiles = Gemm::cluster_m * Gemm::cluster_n,
                         consumers = (Gemm::ping_pong ? 2 : 1) * Gemm::warpgroups;
    static constexpr bool promotes = Gemm::promoted_terms > 0;
    static constexpr bool clustered = cluster_tiles > 1 || Gemm::cluster_sum;
    using A = typename Gemm::A;
    using B = typename Gemm::B;
    static constexpr u32 rows_in_stage = A::stationary ? 0 : RowTile::bytes,
                         cols_in_stage = B::stationary ? 0 : ColTile::bytes;
    static constexpr u32 stage_bytes = ceil_div(rows_in_stage + cols_in_stage, 1024) * 1024;
    static constexpr u32 stationary_at = Gemm::stages * stage_bytes,
                         stationary_bytes = ceil_div(A::stationary ? RowTile::bytes : ColTile::bytes, 1024) * 1024;
    static constexpr u32 results_at = stationary_at + Gemm::stationary_steps * stationary_bytes;
    static constexpr u32 barriers_at = results_at + Gemm::result_lds_bytes;

    template <class Op>
    static constexpr u32 tile_bytes =
        Op::boxes * Op::box * Gemm::tile_k * sizeof(typename Op::Type);

    const Gemm &gemm;
    char *lds;

    // A stage's `full` barrier completes when TMA has filled it, and `empty` when all have read it.
    HGC_FN Mbarrier full() const { return {lds_address(lds + barriers_at)}; }
    HGC_FN Mbarrier empty() const { return full()[Gemm::stages]; }
    HGC_FN Mbarrier epilogue() const { return full()[2 * Gemm::stages]; }

    // Where the operands of a step lie, whose turn in the ring is at `stage`.
    struct Operands {
        char *rows, *cols;
    };

    HGC_FN Operands operands(u32 stage, Index step) const
    {
        char *passing = lds + stage * stage_bytes, *staying = lds + stationary_at + u32(step) * stationary_bytes;
        return {A::stationary ? staying : passing, B::stationary ? staying : passing + rows_in_stage};
    }

    // Calls f(work, whether another follows) for this workgroup's tiles.
    template <class F> HGC_FN void each_tile(F f) const
    {
        if constexpr (Gemm::cluster_sum) {
            f(work_of(gemm, workgroup_x() / Gemm::split_k, cluster_rank()), false);
        } else {
            const Index count = work_count(gemm);
#pragma unroll 1
            for (Index number = workgroup_x() / cluster_tiles; number < count;
                 number += Gemm::clusters) {
                Work<Index> work = work_of(gemm, number);
                work.row += workgroup_x() % Gemm::cluster_m * Gemm::tile_m;
                work.col += workgroup_x() / Gemm::cluster_m % Gemm::cluster_n * Gemm::tile_n;
                f(work, number + Gemm::clusters < count);
            }
        }
    }

    // What load_tile() brings.
    template <class Op> static HGC_FN u32 loaded_bytes(Index first, Index limit)
    {
        constexpr u32 lines = Op::boxes * Op::box;
        return tile_bytes<Op> / lines * (Op::edge ? least<Index>(limit - least(first, limit), lines) : lines);
    }

    // Loads an operand's tile. The `Multicast` workgroups that share it each load some of its boxes
    // for all. Lines past the end only give results that are dropped, so anything will do for them.
    template <class Op, int Multicast>
    HGC_FN void load_tile(char *to, Index batch, Index first, Index limit, Index step,
                          Mbarrier done, int rotation = 0) const
    {
        constexpr int boxes = Op::boxes;
        const Index last = (limit - 1) / Op::box;
#pragma unroll
        for (int i = 0; i < ceil_div(boxes, Multicast); i++) {
            const u32 box = i * Multicast + (workgroup_x() + rotation) % Multicast;
            const Index line = least<Index>(first / Op::box + box, last);
            char *place = to + box * (tile_bytes<Op> / boxes);
            if ((boxes % Multicast && box >= boxes) || (Op::edge && first / Op::box + box > last))
                continue;
            const TensorMap *map = gemm.tensor_map(Op{});
            if constexpr (Op::edge > 0)
                map = line == last ? gemm.edge_map(Op{}) : map;
            if constexpr (Op::im2col)
                tma_load_im2col<Multicast>(place, map, gemm.box_coords(Op{}, batch, line, step),
                                           gemm.im2col_offsets(Op{}, batch, line, step), done);
            else
                tma_load<Multicast>(place, map, gemm.box_coords(Op{}, batch, line, step), done);
        }
    }

    template <class Op> HGC_FN void prefetch_maps() const
    {
        prefetch_map(gemm.tensor_map(Op{}));
        if constexpr (Op::edge > 0)
            prefetch_map(gemm.edge_map(Op{}));
    }

    HGC_FN void produce() const
    {
        Ring<Gemm::stages> ring;
        bool is_first = true;
        each_tile([&](const Work<Index> &work, bool) HGC_LAMBDA {
            const bool loads_rows = !A::stationary || is_first, loads_cols = !B::stationary || is_first;
            const u32 bytes = loads_rows * loaded_bytes<A>(work.row, gemm.rows) +
                              loads_cols * Gemm::products * loaded_bytes<B>(work.col, gemm.cols);
            is_first = false;
#pragma unroll 1
            for (Index step = work.begin; step < work.end; step++, ring.advance()) {
                const Operands to = operands(ring.stage, step);
                const Mbarrier done = full()[ring.stage];
                empty()[ring.stage].wait(ring.parity ^ 1);
                done.arrive_expecting(bytes);
                if (loads_rows)
                    load_tile<A, Gemm::cluster_n>(to.rows, work.batch, work.row, gemm.rows, step, done);
                if (!loads_cols)
                    continue;
                load_tile<B, Gemm::cluster_m>(to.cols, work.batch, work.col, gemm.cols, step, done);
                if constexpr (Gemm::products == 2)
                    load_tile<typename Gemm::C, Gemm::cluster_m>(
                        to.cols + ColTile::bytes / 2, work.batch, work.col, gemm.cols, step, done, 1);
            }
        });
    }

    // Tells each workgroup that copies into the stage that this wave has done with it.
    HGC_FN void release(u32 stage) const
    {
        if constexpr (cluster_tiles > 1) {
            if (lane_id() < cluster_tiles)
                empty()[stage].arrive_at(lane_id());
        } else if (lane_id() == 0) {
            empty()[stage].arrive();
        }
    }

    // Starts the products of `Count` of the warpgroup's runs of 64 rows, from run `first`, over `Terms`
    // of the step's terms, from `start`.
    template <int Count, int Terms>
    HGC_FN void start_products(typename M::Acc (*acc)[across], int first, int start, Operands from,
                               u32 warpgroup, bool add) const
    {
        constexpr u32 warpgroup_bytes = RowTile::bytes / Gemm::warpgroups;
        const RowTile rows{from.rows + warpgroup * warpgroup_bytes};
        const ColTile cols{from.cols};
        begin_products();
#pragma unroll
        for (int k = start; k < start + Terms; k += M::depth)
#pragma unroll
            for (int i = 0; i < Count; i++)
                start_product<16 * across>(acc[i],
                                           describe<is_read_transposed<A>>(rows, 64 * (first + i), k),
                                           describe<is_read_transposed<B>>(cols, 0, k), add || k > start);
        commit_products();
    }

    // A whole step, in parts whose sums start from 0 and are added to `acc` with float's rounding.
    HGC_FN void promoted_step(typename M::Acc (&acc)[down][across], u32 stage, Operands from,
                              u32 warpgroup) const
    {
        constexpr int parts = down * Gemm::tile_k / greatest(Gemm::promoted_terms, 1);
#pragma unroll
        for (int part = 0; part < parts; part++) {
            typename M::Acc own[1][across];
            start_products<1, Gemm::promoted_terms>(own, part % down, part / down * Gemm::promoted_terms,
                                                    from, warpgroup, false);
            wait_products<0>();
            pin<across>(own[0]);
            if (part == parts - 1)
                release(stage);
#pragma unroll
            for (int j = 0; j < 8 * across; j++)
                acc[part % down][j / 8][j % 8] += own[0][j / 8][j % 8];
            pin<across>(acc[part % down]);
        }
    }

    // Waits until a stage holds the step's operands. Named barriers 3 and 4 end the sets' prologues.
    HGC_FN void acquire(const Work<Index> &work, Index step, Ring<Gemm::stages> ring, u32 set) const
    {
        const Prologue<Gemm, A, Gemm::tile_m> rows(gemm, work.batch, work.row, gemm.rows, step);
        const Prologue<Gemm, B, Gemm::tile_n> cols(gemm, work.batch, work.col, gemm.cols, step);
        full()[ring.stage].wait(ring.parity);
        if constexpr (A::evaluated || B::evaluated || is_transposed_in_lds<A> || is_transposed_in_lds<B>) {
            const Operands in = operands(ring.stage, step);
            rows.apply(in.rows);
            cols.apply(in.cols);
            transpose_boxes<Gemm, A, Gemm::tile_m>(in.rows);
            transpose_boxes<Gemm, B, Gemm::products * Gemm::tile_n>(in.cols);
            publish_lds();
            wave_barrier();
            named_barrier(3 + set, Gemm::warpgroups * warpgroup_size);
        }
    }

    // With ping-pong, named barriers 1 and 2 hand the tensor cores from one set to the other.
    HGC_FN void consume(u32 wave) const
    {
        constexpr u32 handover_threads = 2 * Gemm::warpgroups * warpgroup_size;
        const u32 set = wave / 4 / Gemm::warpgroups, warpgroup = wave / 4 % Gemm::warpgroups;
        Results<Gemm, down> results{gemm, lds + results_at, wave, epilogue()};
        Ring<Gemm::stages> ring;
        u32 tiles_seen = 0;
        clear_statistics(gemm, statistics_part<Gemm>(wave));
        each_tile([&](const Work<Index> &work, bool more) HGC_LAMBDA {
            if (Gemm::ping_pong && tiles_seen++ % 2 != set)
                return ring.advance(work.end - work.begin);
            const Index row = work.row + warpgroup * (64 * down) + wave % 4 * 16;
            typename M::Acc acc[down][across];
            results.load_early(work, row);
            if constexpr (Gemm::ping_pong) {
                results.fetch(work, row);
                if (tiles_seen > 1)
                    named_barrier(1 + set, handover_threads);
            }
            u32 previous = 0;
            if constexpr (promotes) {
#pragma unroll
                for (int j = 0; j < down * across; j++)
                    acc[j / across][j % across] = {};
            }
#pragma unroll 1
            for (Index step = work.begin; step < work.end; step++, ring.advance()) {
                acquire(work, step, ring, set);
                const Operands from = operands(ring.stage, step);
                if constexpr (promotes)
                    promoted_step(acc, ring.stage, from, warpgroup);
                else
                    start_products<down, Gemm::tile_k>(acc, 0, 0, from, warpgroup, step > work.begin);
                if (!promotes && step > work.begin) {
                    wait_products<1>();
                    release(previous);
                } else if (!Gemm::ping_pong && step == work.begin) {
                    results.fetch(work, row);
                }
                previous = ring.stage;
            }
            if (Gemm::ping_pong && more)
                named_arrive(2 - set, handover_threads);
            if constexpr (!promotes) {
                wait_products<0>();
                pin<down * across>(acc[0]);
                release(previous);
            }
            results.finish(work, row, acc);
        });
        results.drain();
    }
};

template <class Gemm> HGC_FN void contract_hopper(const Gemm &gemm, char *lds)
{
    using H = Hopper<Gemm>;
    const H hopper{gemm, H::clustered ? held_in_register(lds) : lds};
    const u32 wave = wave_id();
    if (thread_id() < 2 * Gemm::stages + Gemm::result_barriers) {
        const bool empties = thread_id() - Gemm::stages < Gemm::stages;
        hopper.full()[thread_id()].init(empties ? 4 * Gemm::warpgroups * H::cluster_tiles : 1);
        publish_mbarriers();
    } else if (thread_id() == Gemm::threads - 1) {
        hopper.template prefetch_maps<typename Gemm::A>();
        hopper.template prefetch_maps<typename Gemm::B>();
    }
    barrier();
    if constexpr (H::clustered)
        cluster_barrier();
    await_inputs<true>();

    // The last warpgroup is the producer, and gives its registers to the consumers. A workgroup
    // stays until the cluster's others no longer write to its LDS.
    if (wave / 4 == H::consumers) {
        if constexpr (Gemm::consumer_registers > 0)
            shrink_registers<H::consumers == 2 ? 40 : 32>();
        if (wave % 4 == 0 && elect_one())
            hopper.produce();
        wave_barrier();
        if constexpr (H::cluster_tiles > 1)
            cluster_barrier();
    } else {
        if constexpr (Gemm::consumer_registers > 0)
            grow_registers<Gemm::consumer_registers>();
        hopper.consume(wave);
        if constexpr (H::cluster_tiles > 1)
            cluster_barrier();
    }
}

} // namespace hgc
