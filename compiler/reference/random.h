/* Random numbers that depend only on their position, so that threads cannot change them. */
#ifndef HGC_REFERENCE_RANDOM_H
#define HGC_REFERENCE_RANDOM_H

#include <stdint.h>

/* SplitMix64's output number `position`, from the state `stream`. */
static inline uint64_t random_bits(uint64_t stream, uint64_t position)
{
    uint64_t z = stream + (position + 1) * UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* In [0, 1). */
static inline double random_unit(uint64_t stream, uint64_t position)
{
    return (double)(int64_t)(random_bits(stream, position) >> 11) * 0x1p-53;
}

/* In [lowest, highest]. */
static inline int64_t random_between(uint64_t stream, uint64_t position, int64_t lowest,
                                     int64_t highest)
{
    return lowest + (int64_t)(random_bits(stream, position) % (uint64_t)(highest - lowest + 1));
}

#endif
