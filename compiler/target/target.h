/* The chips that hgc compiles for, described by what they can do. Code outside this folder asks for
 * a capability, and never which chip it has. A new chip of a known family is one row of chips.def.
 */
#ifndef HGC_TARGET_TARGET_H
#define HGC_TARGET_TARGET_H

#include "base/arena.h"
#include "base/dtype.h"

#include <glib.h>

/* What a chip has only if its family says so. */
typedef enum {
    /* Loads of 16 bytes a lane from global memory straight into LDS. */
    FEATURE_DIRECT_TO_LDS = 1 << 0,
    /* Reads from LDS that transpose a block of 16-bit elements. */
    FEATURE_TRANSPOSING_READS = 1 << 1,
    /* The tensor memory accelerator, and warpgroup matrix instructions that read LDS (wgmma). */
    FEATURE_TMA = 1 << 2,
    /* A kernel may start before the one before it has ended, and then waits for its inputs. */
    FEATURE_DEPENDENT_LAUNCH = 1 << 3,
    /* A second register file, which holds the matrix instructions' sums. */
    FEATURE_ACCUMULATOR_REGISTERS = 1 << 4,
    /* Both halves of a wave hold all of a matrix operand, which so takes twice the registers. */
    FEATURE_DUPLICATED_OPERANDS = 1 << 5,
    /* The fp16 and bf16 matrix instructions take subnormal operands and sums for 0. */
    FEATURE_FLUSHES_SUBNORMALS = 1 << 6,
    /* Matrix instructions: MFMA, WMMA or mma. Without them, products run on the vector unit. */
    FEATURE_MATRIX_CORES = 1 << 7,
    /* Products use packed dot instructions: two fp16 pairs into a float, or four int8 pairs. */
    FEATURE_DOT_PRODUCTS = 1 << 8,
    /* Instructions that swap values between lanes 16 or 32 apart without the LDS pipeline. */
    FEATURE_LANE_SWAPS = 1 << 9,
    /* A matrix instruction for 128 terms of 8, 6 or 4 bits, with an e8m0 scale for every 32. */
    FEATURE_SCALED_MATRIX = 1 << 10,
} Feature;

/* What all of one maker's chips share: the toolchain, the object format and the driver. */
typedef struct {
    const char *object_suffix;
    const char *hardware_layer, *lanes_layer; /* in templates/ */
    /* Guarded loads go through a buffer descriptor, which reaches 2 GiB. */
    bool buffer_descriptors;
    bool dynamic_lds;           /* a kernel's LDS is sized at the launch */
    double launch_microseconds; /* what one more kernel adds */
} Vendor;

typedef struct {
    int k;       /* the terms that it adds to each sum; 0 where there is no such instruction */
    double rate; /* at its peak, over the chip's published rate for fp16 */
} MatrixInstruction;

/* The instructions that products are made of, as the family's matrix layer presents them. */
typedef struct {
    const char *layer, *attention_layer; /* in templates/ */
    int k_bytes;                         /* of each row, in one Mma::add() */
    int score_run; /* neighbouring keys whose attention scores one lane holds */
    MatrixInstruction instructions[TYPE_COUNT]; /* by the type of their operands */
    MatrixInstruction tf32; /* for floats, of which it takes 11 significant bits */
} MatrixUnit;

/* Where the tiled product starts its search for a schedule. */
typedef struct {
    int longest_side;  /* of a workgroup's tile */
    int step_bytes;    /* of each row, in one step along K */
    int most_waves;    /* in a workgroup */
    int sum_registers; /* the most that a lane's accumulators should take */
    /* A long main loop gains from a fixed interleaving of memory and matrix instructions. */
    bool interleaves;
    /* Eight waves with a large tile do better as two teams that take turns to multiply. */
    bool ping_pong;
    /* Its many compute units gain from sides that are no power of two, and it has the registers. */
    bool uneven_tiles;
    int stagger; /* the steps over which tiles' starts in K vary, where lines are long; or 0 */
    /* An operand that is dequantised as it is loaded leaves the registers for a full-size tile. */
    bool dequantises_in_full_tiles;
} ProductDefaults;

typedef struct {
    int forward_waves, backward_waves; /* in a workgroup */
    int shortest_step;                 /* in keys or queries, for a workgroup of eight waves */
    bool spreads_loads; /* it has the registers to fetch the values after the scores are known */
    bool fp8_scores;    /* its fp8 instructions sum in full float, and take fp16's operand layout */
    int lost_registers; /* to copies between two register files that are apart */
} AttentionDefaults;

/* The constants of kernels/contract/estimate.c. Times are in microseconds, and rates in bytes a
 * microsecond on one compute unit. */
typedef struct {
    double matrix_share, memory_share; /* of the published peaks, that a kernel can keep up */
    double lds_rate, cache_rate;
    double cache_bytes; /* of the last level */
    double latency;     /* of a load */
    double barrier;     /* what a step loses at its barriers */
    double epilogue;    /* for each of a lane's sums */
    double merge;       /* what a merge kernel takes besides its bytes, with its launch */
    bool paired_units;  /* two compute units share their LDS and their workgroups */
} ChipCosts;

/* For the simulator alone, which must know the hardware apart from what the compiler believes. */
typedef enum {
    ISA_CDNA1,
    ISA_CDNA2,
    ISA_CDNA3,
    ISA_CDNA4,
    ISA_RDNA1,
    ISA_RDNA2,
    ISA_RDNA3,
    ISA_RDNA4,
    ISA_HOPPER
} Isa;

/* What the chips of one generation have in common. */
typedef struct {
    const char *name;
    Isa isa;
    const Vendor *vendor;
    const char *macro; /* with its value, by which a custom operation tells the generation */
    /* The version of ROCm's device library to link where it is older than the chip. */
    const char *library_version;
    unsigned features;
    unsigned buffer_format; /* the last word of a buffer descriptor, where there are any */
    int most_waves;         /* on one SIMD */
    int lds_pool;           /* bytes that four SIMDs share */
    int reserved_lds;       /* bytes that every workgroup takes of them */
    /* Reading this much empties the caches. It is several times the last level, whose replacement
     * order is not published. */
    int cache_flush_bytes;
    double
        vector_rate; /* the peak rate of float vector arithmetic, over the published one for fp16 */
    MatrixUnit matrix;
    ChipCosts costs;
    ProductDefaults product;
    AttentionDefaults attention;
} ChipFamily;

typedef struct {
    const char *arch;
    const ChipFamily *family;
    const char *product; /* the card that the figures below describe */
    int wave;            /* lanes */
    int compute_units;   /* multiprocessors on NVIDIA */
    int chiplets;        /* each with an L2 cache of its own */
    int lds_bytes;       /* the most for one workgroup */
    int lds_banks;
    double peak_f16_tflops, peak_terabytes; /* published rates, a second */
    int registers, register_granule;        /* a lane of one SIMD, and the step they are dealt in */
} Target;

extern const Target targets[];
extern const int target_count;

/* Ignores letter case. NULL if there is none. */
const Target *target_find(const char *arch);

static inline bool target_has(const Target *target, Feature feature)
{
    return target->family->features & feature;
}

/* Whether the matrix layer has an instruction for operands of that type. */
static inline bool target_multiplies(const Target *target, DataType type)
{
    return target->family->matrix.instructions[type].k > 0;
}

/* Whether that instruction takes subnormal operands for 0. */
static inline bool target_flushes(const Target *target, DataType type)
{
    return target_has(target, FEATURE_FLUSHES_SUBNORMALS) &&
           (type == TYPE_F16 || type == TYPE_BF16);
}

/* The same chip, with TF32 as its instruction for floats; NULL if it has none. */
const Target *target_with_tf32(Arena *arena, const Target *target);

/* Peak operations a second in products of that type. Where it has no instruction, as for
 * TYPE_UNSET, that is the rate of float vector arithmetic. */
double target_peak_rate(const Target *target, DataType type);

/* Appends the #define lines that tell the templates about the chip: HGC_WAVE, its generation,
 * HGC_HAS_DOT_PRODUCTS and the like as 0 or 1, and HGC_MATRIX_K_F16 and the like for each
 * instruction that it has. */
void target_macros(GString *out, const Target *target);

/* Chooses between the makers' toolchains and drivers. Kernels ask for a capability instead. */
bool target_is_amd(const Target *target);

#endif
