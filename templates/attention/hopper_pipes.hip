// What Hopper's attention kernels share. The grid is persistent. Its first warpgroup moves tiles to
// LDS, and each of the others multiplies 64 rows with wgmma.
#include "attention/matrices.hip"
#include "hardware/hopper.hip"

namespace hgc::attention
{

// Calls f(work) for this workgroup's share of the numbers.
template <class K, class F> HGC_FN void each_work(const K &k, F f)
{
    using Index = typename K::Index;
    const Numbering<K> numbering(k);
    const u32 count = workgroup_count(), self = workgroup_x();
#pragma unroll 1
    for (Index round = 0;; round++) {
        // Going back and forth evens out tiles that get steadily shorter.
        const bool back = K::order == longest_first && round % 2;
        const Index n = K::order == in_pairs ? (round / 2 * count + self) * 2 + round % 2
                                             : round * count + (back ? count - 1 - self : self);
        if (n >= numbering.count())
            return;
        Work<K> work;
        if (numbering.find(k, n, work))
            f(work);
    }
}

// Hands out LDS: tiles from the start, and barriers from the end.
struct Room {
    char *tiles;
    u32 barriers;
};

// A ring of buffers with a "full" and an "empty" barrier for each. `Fillers` threads arrive at the
// first, and `Readers` lanes of each multiplying wave at the second.
template <class K, u32 Bytes, int Stages, int Fillers, int Readers = 1> struct Pipe {
    char *base;
    Mbarrier full, empty;
    Ring<Stages> ring;

    HGC_FN explicit Pipe(Room &room)
        : base(room.tiles), full{room.barriers - 16 * Stages}, empty{room.barriers - 8 * Stages}
    {
        room = {room.tiles + Bytes * Stages, full.address};
        if (thread_id() < Stages) {
            full[thread_id()].init(Fillers);
            empty[thread_id()].init(K::own_tile / 16 * Readers);
        }
    }

    HGC_FN char *buffer() const { return base + ring.stage * Bytes; }
    HGC_FN void wait_full() const { full[ring.stage].wait(ring.parity); }
    HGC_FN void wait_empty() const { empty[ring.stage].wait(ring.parity ^ 1); }

    HGC_FN void release()
    {
        if (lane_id() < Readers)
            empty[ring.stage].arrive();
        ring.advance();
    }
};

template <class K, class Matrix> constexpr bool mapped = requires(const K &k) { k.map(Matrix{}); };

// A pipe of Count x Width tiles. One thread fills it by bulk copies if the matrix has a tensor map;
// otherwise (lengths, pages, packed heads) the whole warpgroup copies 16 bytes at a time.
template <class K, class Matrix, int Count, int Width, int Stages, int Pack = 1>
struct TilePipe
    : Pipe<K, Count * round_up(Width, 64) * 2, Stages, mapped<K, Matrix> ? 1 : warpgroup_size> {
    static constexpr int padded = round_up(Width, 64);
    using Tile = LdsTile<typename K::Operand, Count, padded>;
    using TilePipe::Pipe::Pipe;

    HGC_FN void fill(const K &k, u32 wave, const Origin<K> &origin)
    {
        const Mbarrier done = this->full[this->ring.stage];
        if constexpr (!mapped<K, Matrix>) {
            using Copier =
                Stager<K, Matrix, Count, padded, warpgroup_size, true, false, true, Pack>;
            static_assert(Copier::copies);
            this->wait_empty();
            Copier().fetch(k, origin, this->buffer());
            done.arrive_after_copies();
        } else if (wave == 0) {
            this->wait_empty();
            if (elect_one()) {
                done.arrive_expecting(Tile::bytes);
#pragma unroll
                for (int panel = 0; panel < padded / 64; panel++)
                    bulk_load(this->buffer() + panel * Tile::panel, k.map(Matrix{}),
                              k.corner(Matrix{}, origin.b, origin.h, origin.row,
                                       origin.column + 64 * panel),
                              done);
            }
        }
        this->ring.advance();
    }

    HGC_FN void acquire() const
    {
        this->wait_full();
        if constexpr (!mapped<K, Matrix>)
            publish_lds();
    }

    HGC_FN Tile tile() const { return {this->buffer()}; }
};

template <class K> HGC_FN Origin<K> own_origin(const Work<K> &work)
{
    return {work.b, work.h, work.first_row, work.own_length() * K::pack - work.first_row, 0};
}

template <class K> HGC_FN Rows<K> consumer_rows(const K &k, const Work<K> &work)
{
    return {k, work, i32(work.first_row + (work.wave - 4) * 16)};
}

// Starts s = this warpgroup's rows of `own` x the rows of `walked`.
template <int Width, int Tiles, class Own, class Walked>
HGC_FN void start_dot(Vec<Acc, Tiles> &s, u32 wave, const Own &own, const Walked &walked)
{
    const typename Own::Tile rows = {own.buffer() + (wave / 4 - 1) * 64 * Own::Tile::pitch};
    begin_products();
#pragma unroll
    for (int column = 0; column < Width; column += depth)
        start_product<16 * Tiles>(s.item, describe(rows, 0, column),
                                  describe(walked.tile(), 0, column), column > 0);
    commit_products();
}

template <class K> using Weights = Vec<Fragment, K::walk_tile / depth>;

template <class K> HGC_FN Weights<K> to_weights(const Sums<K::walk_tile> &s)
{
    Weights<K> weights;
#pragma unroll
    for (int step = 0; step < K::walk_tile / depth; step++)
        weights[step] = weights_at<K>(s, step)[0];
    return weights;
}

// Starts acc += weights x `walked`.
template <int Tiles, int Steps, class Walked>
HGC_FN void start_gather(Vec<Acc, Tiles> &acc, Vec<Fragment, Steps> &weights, const Walked &walked)
{
    pin<Tiles>(acc.item);
    pin_fragments(weights);
    begin_products();
#pragma unroll
    for (int step = 0; step < Steps; step++)
        start_product<16 * Tiles>(acc.item, weights[step],
                                  describe<true>(walked.tile(), 0, step * depth));
    commit_products();
}

// Waits for all but the last `Batches` batches of products, which gives `acc`.
template <int Batches, int Tiles> HGC_FN void wait_for(Vec<Acc, Tiles> &acc)
{
    wait_products<Batches>();
    pin<Tiles>(acc.item);
}

// Has `sums` computed before the next wait for products, which the assembler would else move above
// that work. It does not move a wait across a branch, such as a test of a buffer that is full.
template <int Tiles, class Full> HGC_FN void settle(Vec<Acc, Tiles> &sums, const Full &pipe)
{
    pin<Tiles>(sums.item);
    pipe.wait_full();
}

// Sets the barriers up, and gives each warpgroup its role and its registers.
template <class K, class Producer, class Consumer>
HGC_FN void specialise(Producer produce, Consumer consume)
{
    publish_mbarriers();
    barrier();
    await_inputs<true>();
    if (warpgroup_id() == 0) {
        if constexpr (K::consumer_registers > 0)
            shrink_registers<K::producer_registers>();
        produce();
        commit_copies();
        wait_copies<0>();
    } else {
        if constexpr (K::consumer_registers > 0)
            grow_registers<K::consumer_registers>();
        consume();
    }
}

} // namespace hgc::attention
