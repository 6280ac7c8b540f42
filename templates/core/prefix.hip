// Running totals over the lanes of a wave.
#include "core/wave.hip"
#include "lanes.hip"

namespace hgc {

// What lane number `lane` holds, modulo the wave's size. The whole wave must call it.
template <class T> HGC_FN T read_lane(const T &x, u32 lane)
{
    Vec<u32, sizeof(T) / 4> words = bit_cast<Vec<u32, sizeof(T) / 4>>(x);
#pragma unroll
    for (int i = 0; i < int(sizeof(T) / 4); i++)
        words[i] = read_lane_word(words[i], lane);
    return bit_cast<T>(words);
}

template <class State> struct Prefix {
    State before, total;
};

// Merges the states of each `Lanes` neighbours, in their order.
template <int Lanes, class State> HGC_FN Prefix<State> lane_prefix(State own)
{
    if constexpr (Lanes == 1) {
        return {State{}, own};
    } else {
        const u32 lane = lane_id();
#pragma unroll
        for (int step = 1; step < Lanes; step *= 2) {
            State earlier = read_lane(own, lane - step);
            earlier.merge(own);
            if (lane % Lanes >= step)
                own = earlier;
        }
        const State before = read_lane(own, lane - 1);
        return {lane % Lanes ? before : State{}, read_lane(own, lane | (Lanes - 1))};
    }
}

} // namespace hgc
