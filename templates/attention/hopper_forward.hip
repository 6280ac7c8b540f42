// Attention forward on Hopper, after FlashAttention-3. The producer streams keys and values past a
// resident tile of queries. The consumers hide their softmax behind asynchronous products: their
// own, other warpgroups', or both.
//
//   K::overlaps    softmax runs during the warpgroup's own product
//   K::early_bias  a step's bias is loaded before its product starts
//   K::ping_pong   consumers start their products in rotation
#include "attention/hopper_pipes.hip"
#include "attention/softmax.hip"

namespace hgc::attention
{

// Ping-pong warpgroups: named barriers make the consumers start their products in rotation, so that
// one's softmax runs during another's products.
template <class K> struct PingPong {
    static constexpr u32 groups = K::resident_rows / 64;
    const u32 self = warpgroup_id();

    HGC_FN PingPong()
    {
        if (self == groups)
            pass_turn();
    }

    HGC_FN void wait_turn() const
    {
        if constexpr (K::ping_pong)
            named_barrier(self, 2 * warpgroup_size);
    }

    HGC_FN void pass_turn() const
    {
        if constexpr (K::ping_pong)
            named_arrive(self == groups ? 1 : self + 1, 2 * warpgroup_size);
    }
};

template <class K> struct HopperForward {
    static constexpr int N = K::step_rows;
    static constexpr int result_columns = result_columns_of<K, Values>;
    const K &k;
    TilePipe<K, Queries, K::resident_rows, K::key_width, K::resident_stages, K::packed_heads>
        queries;
    TilePipe<K, Keys, N, K::key_width, K::stages> keys;
    TilePipe<K, Values, N, result_columns, K::stages> values;

    HGC_FN HopperForward(const K &kernel, LdsAllocator allocator)
        : k(kernel), queries(allocator), keys(allocator), values(allocator)
    {
    }

    HGC_FN void produce(const Work<K> &work)
    {
        Step<K> step = work.first_step(k);
        if (work.in_range(step))
            queries.fill(k, work.wave, resident_origin(work));
        if constexpr (has_first_pass<K>) {
#pragma unroll 1
            for (Step<K> early = step; work.in_range(early); early = work.next_step(k, early))
                keys.fill(k, work.wave, step_origin(work, early));
        }
#pragma unroll 1
        for (; work.in_range(step); step = work.next_step(k, step)) {
            keys.fill(k, work.wave, step_origin(work, step));
            values.fill(k, work.wave, step_origin(work, step, work.part * result_columns));
        }
    }

    // Finds each row's maximum and sum, which weights that are rounded need in advance.
    HGC_FN void first_pass(const Rows<K> &rows, Step<K> step, Softmax<K> &softmax)
    {
#pragma unroll 1
        for (; rows.work.in_range(step); step = rows.work.next_step(k, step)) {
            Sums<N> s;
            keys.acquire();
            start_dot<K::key_width>(s, rows.work.wave, queries, keys);
            wait_for<0>(s);
            keys.release();
            rows.score(step, s);
            softmax.update(s);
        }
        softmax.end_first_pass(rows);
    }

    // Each step's softmax runs during the P V product of the step before.
    HGC_FN void loop_overlapped(const Rows<K> &rows, Step<K> step, const PingPong<K> &ping_pong,
                                Softmax<K> &softmax, Sums<result_columns> &o)
    {
        const Work<K> &work = rows.work;
        Sums<N> s;
        auto bias = rows.template load_bias<K::early_bias>(step);
        keys.acquire();
        ping_pong.wait_turn();
        start_dot<K::key_width>(s, rows.work.wave, queries, keys);
        ping_pong.pass_turn();
        KeepBits<K> keep_bits = rows.draw(step);
        wait_for<0>(s);
        keys.release();
        rows.score(step, s, bias);
        softmax.step(rows, step, keep_bits, s);
        Weights<K> weights = to_weights<K>(s);
#pragma unroll 1
        for (step = work.next_step(k, step); work.in_range(step); step = work.next_step(k, step)) {
            bias = rows.template load_bias<K::early_bias>(step);
            keys.acquire();
            ping_pong.wait_turn();
            start_dot<K::key_width>(s, rows.work.wave, queries, keys);
            values.acquire();
            start_accumulate(o, weights, values);
            ping_pong.pass_turn();
            keep_bits = rows.draw(step);
            wait_for<1>(s);
            keys.release();
            rows.score(step, s, bias);
            const RowFloats correction = softmax.step(rows, step, keep_bits, s);
            compute_now(s, values);
            wait_for<0>(o);
            values.release();
            weights = to_weights<K>(s);
            rescale(o, correction);
        }
        queries.release();
        values.acquire();
        start_accumulate(o, weights, values);
        wait_for<0>(o);
        values.release();
    }

    // Needs fewer registers, and leaves the overlap to other warpgroups.
    HGC_FN void loop_in_order(const Rows<K> &rows, Step<K> step, const PingPong<K> &ping_pong,
                              Softmax<K> &softmax, Sums<result_columns> &o)
    {
#pragma unroll 1
        do {
            Sums<N> s;
            const auto bias = rows.template load_bias<K::early_bias>(step);
            keys.acquire();
            ping_pong.wait_turn();
            start_dot<K::key_width>(s, rows.work.wave, queries, keys);
            ping_pong.pass_turn();
            const KeepBits<K> keep_bits = rows.draw(step);
            wait_for<0>(s);
            keys.release();
            rows.score(step, s, bias);
            rescale(o, softmax.step(rows, step, keep_bits, s));
            Weights<K> weights = to_weights<K>(s);
            values.acquire();
            start_accumulate(o, weights, values);
            step = rows.work.next_step(k, step);
            wait_for<0>(o);
            values.release();
        } while (rows.work.in_range(step));
        queries.release();
    }

    HGC_FN void consume(const Work<K> &work, const PingPong<K> &ping_pong)
    {
        const Rows<K> rows = consumer_rows(k, work);
        const Step<K> step = work.first_step(k);
        Softmax<K> softmax;
        Sums<result_columns> o = {};
        if (work.in_range(step)) {
            queries.acquire();
            if constexpr (has_first_pass<K>)
                first_pass(rows, step, softmax);
            if constexpr (K::overlaps)
                loop_overlapped(rows, step, ping_pong, softmax, o);
            else
                loop_in_order(rows, step, ping_pong, softmax, o);
        }
        redo_queries<result_columns / 16>(rows, softmax.finish(rows, o));
        wave_barrier();
    }
};

template <class K> HGC_FN void forward(const K &k, char *lds)
{
    HopperForward<K> kernel(k, {lds, lds_address(lds) + K::lds_bytes});
    specialise<K>([&] { each_work(k, [&](const Work<K> &work) { kernel.produce(work); }); },
                  [&] {
                      const PingPong<K> ping_pong;
                      each_work(k, [&](const Work<K> &work) { kernel.consume(work, ping_pong); });
                  });
}

} // namespace hgc::attention
