/* XXH64 with seed 0. It runs at memory speed, which matters for a file that holds weights. */
#include "format.h"

#include <string.h>

static const uint64_t prime1 = 0x9e3779b185ebca87, prime2 = 0xc2b2ae3d27d4eb4f,
                      prime3 = 0x165667b19e3779f9, prime4 = 0x85ebca77c2b2ae63,
                      prime5 = 0x27d4eb2f165667c5;

static inline uint64_t rotate(uint64_t x, int bits)
{
    return x << bits | x >> (64 - bits);
}

static inline uint64_t absorb(uint64_t lane, uint64_t word)
{
    return rotate(lane + word * prime2, 31) * prime1;
}

static inline uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static uint64_t hash_stripes(const uint8_t *next, size_t stripes)
{
    uint64_t a = prime1 + prime2, b = prime2, c = 0, d = -prime1;
    for (; stripes; stripes--, next += 32) {
        a = absorb(a, word_at(next));
        b = absorb(b, word_at(next + 8));
        c = absorb(c, word_at(next + 16));
        d = absorb(d, word_at(next + 24));
    }
    uint64_t hash = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
    const uint64_t lanes[] = {a, b, c, d};
    for (int i = 0; i < 4; i++)
        hash = (hash ^ absorb(0, lanes[i])) * prime1 + prime4;
    return hash;
}

uint64_t hgc_checksum(const void *data, size_t size)
{
    uint64_t hash = (size >= 32 ? hash_stripes(data, size / 32) : prime5) + size;
    size_t left = size % 32;
    const uint8_t *next = (const uint8_t *)data + (size - left);
    for (; left >= 8; left -= 8, next += 8)
        hash = rotate(hash ^ absorb(0, word_at(next)), 27) * prime1 + prime4;
    if (left >= 4) {
        uint32_t word;
        memcpy(&word, next, sizeof word);
        hash = rotate(hash ^ word * prime1, 23) * prime2 + prime3;
        left -= 4;
        next += 4;
    }
    for (; left; left--)
        hash = rotate(hash ^ *next++ * prime5, 11) * prime1;
    hash = (hash ^ hash >> 33) * prime2;
    hash = (hash ^ hash >> 29) * prime3;
    return hash ^ hash >> 32;
}
