/* The chips that hgc compiles for. A new chip of a known family is a row in target.c. */
#ifndef HGC_PLAN_TARGET_H
#define HGC_PLAN_TARGET_H

#include <stdbool.h>

typedef enum { ISA_CDNA2, ISA_CDNA3, ISA_CDNA4, ISA_RDNA3, ISA_RDNA4, ISA_HOPPER, ISA_COUNT } Isa;

typedef struct {
    const char *arch;
    const char *product; /* the card that the figures below describe */
    Isa isa;
    int wave;          /* lanes */
    int compute_units; /* multiprocessors on NVIDIA */
    int chiplets;      /* each with an L2 cache of its own */
    int lds_bytes;     /* the most for one workgroup */
    int lds_banks;
    double peak_f16_tflops, peak_terabytes; /* published rates, a second */
} Target;

extern const Target targets[];
extern const int target_count;

/* Ignores letter case. NULL if there is none. */
const Target *target_find(const char *arch);

static inline bool target_is_amd(const Target *target)
{
    return target->isa != ISA_HOPPER;
}

static inline bool target_is_cdna(const Target *target)
{
    return target->isa <= ISA_CDNA4;
}

#endif
