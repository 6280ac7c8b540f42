/* Numbers to and from the bits of each element type, by the rules of docs/graph-format.md. */
#ifndef HGC_TENSORS_CODEC_H
#define HGC_TENSORS_CODEC_H

#include "base/dtype.h"

/* The code is in the low bits. Floats round to nearest even, and saturate if they have 8 bits or
 * fewer; integers round and saturate; fp8_e8m0 rounds up. */
uint64_t type_encode(DataType type, double value);
double type_decode(DataType type, uint64_t code);

static inline double type_round(DataType type, double value)
{
    return type_decode(type, type_encode(type, value));
}

/* Bytes that one element takes on the host, where a type below 8 bits takes a whole byte. */
static inline int type_host_bytes(DataType type)
{
    return (type_info[type].bits + 7) / 8;
}

#endif
