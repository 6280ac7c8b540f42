#include "tools/selftest/checks.h"

#include "base/embedded.h"

static bool has_ping_pong(const Target *target)
{
    return target->family->product.ping_pong;
}

/* Elsewhere the portable loops are the default, and other checks reach them. */
static bool has_tma(const Target *target)
{
    return target_has(target, FEATURE_TMA);
}

static bool has_stem_loop(const Target *target)
{
    return target_has(target, FEATURE_MATRIX_CORES) && !target_flushes(target, TYPE_F16);
}

const Check selftest_checks[] = {
    {"pointwise", .small = 33, .large = 16384},
    {"transpose", .small = 1, .large = 256},
    {"small_maps", .small = 33},
    {"layer_norm", .small = 37, .large = 16384},
    {"layer_norm_backward", .small = 600, .large = 262144},
    {"row_sums", .small = 50001, .large = 2000000},
    {"pooling", .small = 1, .large = 256},
    {"scan", .small = 50001, .large = 4000000},
    {"sort", .small = 1000, .large = 4096},
    {"sort_long", "sort", 20000, .large = 1000000},
    {"top_k", .small = 20000, .large = 4000000},
    {"suppression", .small = 300},
    {"matvec", .small = 50, .large = 65536},
    {"matvec_int4", .small = 50, .large = 65536},
    {"matmul_half", .small = 136, .large = 2048},
    {"matmul_bfloat16", .small = 136, .large = 2048},
    {"matmul_float", .small = 72, .large = 1024},
    {"matmul_int8", .small = 256, .large = 2048},
    {"matmul_fp8", .small = 256, .large = 2048},
    {"matmul_fp8_fnuz", .small = 256, .large = 2048},
    {"matmul_mxfp4", .small = 64, .large = 2048},
    {"matmul_int4", .small = 64, .large = 16384},
    {"matmul_long", .small = 2048, .large = 262144, .schedule = "split=4"},
    {"matmul_ping_pong", "matmul_half", 320, .schedule = "tile_m=256 tile_n=256 teams=2",
     .applies = has_ping_pong},
    {"matmul_tiled", "matmul_half", 136, .schedule = "bulk=0", .applies = has_tma},
    {"mlp", .small = 100, .large = 131072},
    {"convolution", .small = 1, .large = 128},
    {"convolution_norm", .small = 1, .large = 256},
    {"convolution_grouped", .small = 1, .large = 128},
    {"convolution_stem", .small = 1, .large = 512, .schedule = "stem=1", .applies = has_stem_loop},
    {"convolution_gradients", .small = 2, .large = 1024},
    {"attention", .small = 100, .large = 2048},
    {"attention_decoding", .small = 1100, .large = 32768, .schedule = "fwd_splits=2"},
    {"attention_fp8", .small = 100, .large = 2048},
    {"attention_fp8_fnuz", .small = 100, .large = 2048},
    {"attention_backward", .small = 100, .large = 2048},
    {"attention_portable", "attention_backward", 100, .schedule = "fwd_hopper=0 dkv_hopper=0",
     .applies = has_tma},
    {"attention_bias", .small = 48},
    {"attention_dropout", .small = 48},
    {0}};

const char *check_graph_text(const Check *check)
{
    g_autofree char *path = g_strdup_printf("compiler/tools/selftest/graphs/%s.json",
                                            check->graph ? check->graph : check->name);
    return embedded_text(path);
}
