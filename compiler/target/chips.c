/* The vendors and the families of chips. */
#include "target/target.h"

enum { KIB = 1024, MIB = 1024 * KIB };

static const Vendor amd = {
    .object_suffix = "hsaco",
    .hardware_layer = "hardware/amd.hip",
    .lanes_layer = "hardware/amd_lanes.hip",
    .buffer_descriptors = true,
    .launch_microseconds = 2.5,
};

static const Vendor nvidia = {
    .object_suffix = "cubin",
    .hardware_layer = "hardware/nvidia.hip",
    .lanes_layer = "hardware/nvidia_lanes.hip",
    .dynamic_lds = true,
    .launch_microseconds = 1,
};

#define HALVES(k, rate) [TYPE_F16] = {k, rate}, [TYPE_BF16] = {k, rate}
#define OCP_FP8(k, rate) [TYPE_E4M3] = {k, rate}, [TYPE_E5M2] = {k, rate}
#define FNUZ_FP8(k, rate) [TYPE_E4M3_FNUZ] = {k, rate}, [TYPE_E5M2_FNUZ] = {k, rate}

/* What several generations share. */
#define CDNA                                                                                       \
    .vendor = &amd, .library_version = "90a", .buffer_format = 0x00020000,                         \
    .matrix.layer = "hardware/cdna.hip", .matrix.attention_layer = "hardware/attention_amd.hip",   \
    .matrix.k_bytes = 64, .matrix.score_run = 4, .product.longest_side = 256,                      \
    .product.step_bytes = 128, .product.most_waves = 8, .product.interleaves = true,               \
    .attention.forward_waves = 4, .attention.backward_waves = 8, .attention.shortest_step = 32
#define RDNA                                                                                       \
    .vendor = &amd, .library_version = "1030", .lds_pool = 128 * KIB, .product.longest_side = 128, \
    .product.step_bytes = 64, .product.most_waves = 8,                                             \
    .attention = {.forward_waves = 8, .backward_waves = 8, .shortest_step = 16}
#define RDNA_WITHOUT_WMMA                                                                          \
    RDNA, .buffer_format = 0x31014000, .vector_rate = 1. / 2,                                      \
        .matrix.layer = "hardware/dot.hip",                                                        \
        .matrix.attention_layer = "hardware/attention_dot.hip", .matrix.k_bytes = 16,              \
        .matrix.score_run = 2, .product.sum_registers = 64
#define RDNA_WITH_WMMA                                                                             \
    RDNA, .buffer_format = 0x31004000, .most_waves = 16, .cache_flush_bytes = 256 * MIB,           \
        .matrix.layer = "hardware/rdna.hip",                                                       \
        .matrix.attention_layer = "hardware/attention_amd.hip", .matrix.score_run = 8,             \
        .matrix.k_bytes = 32, .product.sum_registers = 128
#define DOT_INSTRUCTIONS [TYPE_F16] = {2, 1}, [TYPE_BF16] = {1, 1. / 2}, [TYPE_I8] = {4, 2}

static const ChipFamily cdna1 = {
    .name = "CDNA1",
    .isa = ISA_CDNA1,
    .macro = "HGC_CDNA 1",
    CDNA,
    .features = FEATURE_MATRIX_CORES | FEATURE_ACCUMULATOR_REGISTERS,
    /* Its two register files are apart. Two waves on a SIMD have 128 of each, and the compiler
     * needs a few accumulator registers besides the sums. */
    .product.sum_registers = 64,
    .attention.lost_registers = 32,
    .costs = {0.6, 0.8, 150e3, 25e3, 8 * MIB, 0.6, 0.07, 0.028, 3.5, false},
    .most_waves = 10,
    .lds_pool = 64 * KIB,
    .cache_flush_bytes = 256 * MIB,
    .vector_rate = 1. / 8,
    .matrix.instructions = {[TYPE_F16] = {16, 1},
                            [TYPE_BF16] = {8, 1. / 2},
                            [TYPE_I8] = {16, 1},
                            [TYPE_F32] = {4, 1. / 4}},
};

static const ChipFamily cdna2 = {
    .name = "CDNA2",
    .isa = ISA_CDNA2,
    .macro = "HGC_CDNA 2",
    CDNA,
    .features = FEATURE_MATRIX_CORES | FEATURE_ACCUMULATOR_REGISTERS | FEATURE_FLUSHES_SUBNORMALS,
    .product.sum_registers = 128,
    .costs = {0.7, 0.8, 170e3, 30e3, 8 * MIB, 0.55, 0.06, 0.025, 3.5, false},
    .most_waves = 8,
    .lds_pool = 64 * KIB,
    .cache_flush_bytes = 256 * MIB,
    .vector_rate = 1. / 4,
    .matrix.instructions = {HALVES(16, 1), [TYPE_I8] = {16, 1}, [TYPE_F32] = {4, 1. / 4},
                            [TYPE_F64] = {4, 1. / 4}},
};

static const ChipFamily cdna3 = {
    .name = "CDNA3",
    .isa = ISA_CDNA3,
    .macro = "HGC_CDNA 3",
    CDNA,
    .features = FEATURE_MATRIX_CORES | FEATURE_ACCUMULATOR_REGISTERS,
    .product.sum_registers = 128,
    .product.ping_pong = true,
    .product.uneven_tiles = true,
    .product.stagger = 4,
    .costs = {0.55, 0.75, 200e3, 50e3, 256 * MIB, 0.45, 0.05, 0.02, 3.2, false},
    .most_waves = 8,
    .lds_pool = 64 * KIB,
    .cache_flush_bytes = 1024 * MIB,
    .vector_rate = 1. / 8,
    .attention.fp8_scores = true,
    .attention.spreads_loads = true,
    .matrix.instructions = {HALVES(16, 1), FNUZ_FP8(32, 2), [TYPE_I8] = {32, 2},
                            [TYPE_F32] = {4, 1. / 8}, [TYPE_F64] = {4, 1. / 8}},
    .matrix.tf32 = {8, 1. / 2},
};

static const ChipFamily cdna4 = {
    .name = "CDNA4",
    .isa = ISA_CDNA4,
    .macro = "HGC_CDNA 4",
    CDNA,
    .features = FEATURE_MATRIX_CORES | FEATURE_ACCUMULATOR_REGISTERS | FEATURE_DIRECT_TO_LDS |
                FEATURE_TRANSPOSING_READS | FEATURE_LANE_SWAPS | FEATURE_SCALED_MATRIX,
    .product.sum_registers = 128,
    .product.ping_pong = true,
    .product.uneven_tiles = true,
    .product.stagger = 4,
    .costs = {0.645, 0.75, 320e3, 60e3, 256 * MIB, 0.385, 0.047, 0.018, 3.2, false},
    .most_waves = 8,
    .lds_pool = 160 * KIB,
    .cache_flush_bytes = 1024 * MIB,
    .vector_rate = 1. / 16,
    .attention.fp8_scores = true,
    .matrix.instructions = {HALVES(32, 1), OCP_FP8(128, 2), [TYPE_I8] = {64, 2},
                            [TYPE_E2M3] = {128, 4}, [TYPE_E3M2] = {128, 4}, [TYPE_E2M1] = {128, 4},
                            [TYPE_F32] = {4, 1. / 16}, [TYPE_F64] = {4, 1. / 32}},
};

/* Its published fp16 rate is for sums in fp16. Sums in float take one multiply-add for each term.
 */
static const ChipFamily rdna1 = {
    .name = "RDNA1",
    .isa = ISA_RDNA1,
    .macro = "HGC_RDNA 1",
    RDNA_WITHOUT_WMMA,
    .costs = {0.8, 0.85, 200e3, 35e3, 4 * MIB, 0.4, 0.05, 0.022, 3.5, true},
    .most_waves = 20,
    .cache_flush_bytes = 256 * MIB,
    .matrix.instructions = {HALVES(1, 1. / 2), [TYPE_I8] = {1, 1. / 2}},
};

static const ChipFamily rdna1_dot = {
    .name = "RDNA1",
    .isa = ISA_RDNA1,
    .macro = "HGC_RDNA 1",
    RDNA_WITHOUT_WMMA,
    .features = FEATURE_DOT_PRODUCTS,
    .costs = {0.8, 0.85, 200e3, 35e3, 4 * MIB, 0.4, 0.05, 0.022, 3.5, true},
    .most_waves = 20,
    .cache_flush_bytes = 256 * MIB,
    .matrix.instructions = {DOT_INSTRUCTIONS},
};

static const ChipFamily rdna2 = {
    .name = "RDNA2",
    .isa = ISA_RDNA2,
    .macro = "HGC_RDNA 2",
    RDNA_WITHOUT_WMMA,
    .features = FEATURE_DOT_PRODUCTS,
    .costs = {0.8, 0.85, 250e3, 45e3, 32 * MIB, 0.35, 0.045, 0.018, 3.5, true},
    .most_waves = 16,
    .cache_flush_bytes = 384 * MIB,
    .matrix.instructions = {DOT_INSTRUCTIONS},
};

static const ChipFamily rdna3 = {
    .name = "RDNA3",
    .isa = ISA_RDNA3,
    .macro = "HGC_RDNA 3",
    RDNA_WITH_WMMA,
    .costs = {0.8, 0.85, 280e3, 45e3, 32 * MIB, 0.35, 0.045, 0.018, 3.5, true},
    .features = FEATURE_MATRIX_CORES | FEATURE_DUPLICATED_OPERANDS,
    .vector_rate = 1. / 2,
    .matrix.instructions = {HALVES(16, 1), [TYPE_I8] = {16, 1}},
};

static const ChipFamily rdna4 = {
    .name = "RDNA4",
    .isa = ISA_RDNA4,
    .macro = "HGC_RDNA 4",
    RDNA_WITH_WMMA,
    .costs = {0.6, 0.85, 320e3, 60e3, 32 * MIB, 0.35, 0.045, 0.018, 3.5, true},
    .features = FEATURE_MATRIX_CORES,
    .vector_rate = 1. / 4,
    .attention.fp8_scores = true,
    .matrix.instructions = {HALVES(16, 1), OCP_FP8(16, 2), [TYPE_I8] = {16, 2}},
};

static const ChipFamily hopper = {
    .name = "Hopper",
    .isa = ISA_HOPPER,
    .macro = "HGC_SM 90",
    .vendor = &nvidia,
    .features = FEATURE_MATRIX_CORES | FEATURE_DIRECT_TO_LDS | FEATURE_TRANSPOSING_READS |
                FEATURE_TMA | FEATURE_DEPENDENT_LAUNCH,
    .costs = {0.534, 0.85, 385e3, 112e3, 50 * MIB, 0.577, 0.04, 0.0256, 2.15, false},
    .most_waves = 16,
    .lds_pool = 228 * KIB,
    .reserved_lds = KIB,
    .cache_flush_bytes = 256 * MIB,
    .vector_rate = 67. / 989,
    .matrix = {.layer = "hardware/tensor_cores.hip",
               .attention_layer = "hardware/attention_nvidia.hip",
               .k_bytes = 32,
               .score_run = 2,
               .instructions = {HALVES(16, 1), OCP_FP8(32, 2), [TYPE_I8] = {32, 2},
                                [TYPE_F64] = {4, 67. / 989}},
               .tf32 = {8, 1. / 2}},
    .product = {.longest_side = 256,
                .step_bytes = 128,
                .most_waves = 8,
                .sum_registers = 128,
                .uneven_tiles = true,
                .dequantises_in_full_tiles = true},
    .attention = {.forward_waves = 4, .backward_waves = 4, .shortest_step = 32},
};

const Target targets[] = {
#define CHIP(arch, family, ...) {#arch, &(family), __VA_ARGS__},
#include "target/chips.def"
#undef CHIP
};

const int target_count = G_N_ELEMENTS(targets);

bool target_is_amd(const Target *target)
{
    return target->family->vendor == &amd;
}
