#include "graph/node_table.h"

/* Keeps sums and products of options within 64 bits. */
#define LARGE INT32_MAX

#define IGNORED(key) {key, VALUE_IGNORED, 0, 0, NULL, NULL}
#define PLAIN(key, kind) {key, kind, 0, 0, NULL, NULL}
#define RANGED(key, kind, min, max) {key, kind, min, max, NULL, NULL}
#define ENUM(key, names, alias) {key, VALUE_ENUM, 0, 0, names, alias}

const OptionInfo option_info[OPT_COUNT] = {
    [OPT_OPERATION] = ENUM("operation", pointwise_names, "mode"),
    [OPT_LOWER_CLIP] = PLAIN("relu_lower_clip", VALUE_REAL),
    [OPT_UPPER_CLIP] = PLAIN("relu_upper_clip", VALUE_REAL),
    [OPT_SLOPE] = PLAIN("relu_lower_clip_slope", VALUE_REAL),
    [OPT_ELU_ALPHA] = PLAIN("elu_alpha", VALUE_REAL),
    [OPT_SOFTPLUS_BETA] = PLAIN("softplus_beta", VALUE_REAL),
    [OPT_SWISH_BETA] = PLAIN("swish_beta", VALUE_REAL),
    [OPT_INDEX_AXIS] = {"axis", VALUE_INTEGER, INT64_MIN, INT64_MAX, NULL, "axis_tensor_uid"},
    [OPT_AXIS] = RANGED("axis", VALUE_INTEGER, -MAX_RANK, MAX_RANK - 1),
    [OPT_AXES] = RANGED("axes", VALUE_INTEGERS, -MAX_RANK, MAX_RANK - 1),
    [OPT_REDUCTION_MODE] = ENUM("mode", reduction_names, NULL),
    [OPT_IS_DETERMINISTIC] = IGNORED("is_deterministic"),
    [OPT_CONV_PADDING] = RANGED("padding", VALUE_INTEGERS, 0, LARGE),
    [OPT_CONV_PRE] = RANGED("pre_padding", VALUE_INTEGERS, 0, LARGE),
    [OPT_CONV_POST] = RANGED("post_padding", VALUE_INTEGERS, 0, LARGE),
    [OPT_CONV_STRIDE] = RANGED("stride", VALUE_INTEGERS, 1, LARGE),
    [OPT_DILATION] = RANGED("dilation", VALUE_INTEGERS, 1, LARGE),
    [OPT_GROUPS] = RANGED("groups", VALUE_INTEGER, 1, LARGE),
    [OPT_CONV_MODE] = ENUM("conv_mode", conv_mode_names, "math_mode"),
    [OPT_PEER_STATS] = {"peer_stats", VALUE_NO_PEERS, 0, 0, NULL, "peer_stats_tensor_uid"},
    [OPT_NORMALIZED_COUNT] = RANGED("normalized_dim_count", VALUE_INTEGER, 0, MAX_RANK),
    [OPT_FORWARD_PHASE] = IGNORED("forward_phase"),
    [OPT_RESAMPLE_MODE] = ENUM("resample_mode", resample_names, "mode"),
    [OPT_PADDING_MODE] = ENUM("padding_mode", padding_names, NULL),
    [OPT_WINDOW] = RANGED("window", VALUE_FRACTIONS, 1, LARGE),
    [OPT_STRIDE] = RANGED("stride", VALUE_FRACTIONS, 1, LARGE),
    [OPT_PADDING] = RANGED("padding", VALUE_FRACTIONS, -LARGE, LARGE),
    [OPT_PRE] = RANGED("pre_padding", VALUE_FRACTIONS, -LARGE, LARGE),
    [OPT_POST] = RANGED("post_padding", VALUE_FRACTIONS, -LARGE, LARGE),
    [OPT_GENERATE_INDEX] = IGNORED("generate_index"),
    [OPT_INDEX_IN_WINDOW] = PLAIN("index_in_window", VALUE_FLAG),
    [OPT_NAN_PROPAGATION] = PLAIN("nan_propagation", VALUE_FLAG),
    [OPT_BLOCK_SIZE] = RANGED("block_size", VALUE_INTEGERS, 1, LARGE),
    [OPT_NEGATIVE_SCALE] = PLAIN("is_negative_scale", VALUE_FLAG),
    [OPT_TRANSPOSE] = PLAIN("transpose", VALUE_FLAG),
    [OPT_ATTN_SCALE] = PLAIN("attn_scale_value", VALUE_REAL),
    [OPT_CAUSAL] = PLAIN("causal_mask", VALUE_FLAG),
    [OPT_CAUSAL_BOTTOM_RIGHT] = PLAIN("causal_mask_bottom_right", VALUE_FLAG),
    [OPT_DIAGONAL] = ENUM("diagonal_alignment", diagonal_names, NULL),
    [OPT_LEFT_BOUND] = RANGED("left_bound", VALUE_INTEGER, -1, INT64_MAX),
    [OPT_RIGHT_BOUND] = RANGED("right_bound", VALUE_INTEGER, -1, INT64_MAX),
    [OPT_ALIBI] = PLAIN("alibi_mask", VALUE_FLAG),
    [OPT_PADDING_MASK] = PLAIN("padding_mask", VALUE_FLAG),
    [OPT_DROPOUT] = PLAIN("dropout_probability", VALUE_REAL),
    [OPT_MAX_KEYS] = RANGED("max_seq_len_kv", VALUE_INTEGER, 1, LARGE),
    [OPT_GENERATE_STATS] = IGNORED("generate_stats"),
    [OPT_MMA_CORE_MODE] = IGNORED("mma_core_mode"),
    [OPT_IMPLEMENTATION] = IGNORED("implementation"),
    [OPT_DETERMINISTIC_ALGORITHM] = IGNORED("is_deterministic_algorithm"),
    [OPT_MAX_TOTAL_Q] = IGNORED("max_total_seq_len_q"),
    [OPT_MAX_TOTAL_KV] = IGNORED("max_total_seq_len_kv"),
    [OPT_CUSTOM_ID] = {"custom_op_id", VALUE_TEXT, 0, 0, NULL, "id"},
    [OPT_DATA] = RANGED("data", VALUE_BYTES, 0, UINT8_MAX),
    [OPT_EQUATION] = PLAIN("equation", VALUE_TEXT),
    [OPT_OP_A] = ENUM("op_a", pointwise_names, NULL),
    [OPT_OP_B] = ENUM("op_b", pointwise_names, NULL),
    [OPT_OP_C] = ENUM("op_c", pointwise_names, NULL),
    [OPT_REDUCE] = ENUM("reduce", reduction_names, NULL),
    [OPT_STATS_LOG2] = PLAIN("stats_use_log2", VALUE_FLAG),
    [OPT_OUTPUT_SCALE] = PLAIN("output_scale", VALUE_REAL),
    [OPT_ROPE_DIM] = RANGED("rope_dim", VALUE_INTEGER, 0, LARGE),
    [OPT_ROPE_OFFSET] = {"rope_offset_ext", VALUE_INTEGER, 0, LARGE, NULL, "rope_offset"},
    [OPT_DIM] = {"dim", VALUE_DIMS, 0, 0, NULL, "dims"},
    [OPT_RESULT_STRIDE] = PLAIN("stride", VALUE_DIMS),
    [OPT_RESHAPE_MODE] = ENUM("reshape_mode", reshape_mode_names, NULL),
    [OPT_PERMUTATION] = RANGED("permutation", VALUE_INTEGERS, -MAX_RANK, MAX_RANK - 1),
    [OPT_SLICES] = PLAIN("slices", VALUE_RANGES),
    [OPT_SLICE_STRIDES] = RANGED("slice_strides", VALUE_INTEGERS, 1, LARGE),
    [OPT_IN_PLACE_INDEX] = IGNORED("in_place_index"),
    [OPT_PAD_PRE] = PLAIN("pre_padding", VALUE_SIZES),
    [OPT_PAD_POST] = PLAIN("post_padding", VALUE_SIZES),
    [OPT_SIZES] = PLAIN("dim", VALUE_SIZES),
    [OPT_SCATTER_MODE] = ENUM("mode", combine_names, NULL),
    [OPT_SCAN_MODE] = ENUM("mode", combine_names + 1, NULL),
    [OPT_REVERSE] = PLAIN("reverse", VALUE_FLAG),
    [OPT_EXCLUSIVE] = PLAIN("exclusive", VALUE_FLAG),
    [OPT_DESCENDING] = PLAIN("descending", VALUE_FLAG),
    [OPT_KEPT_COUNT] = PLAIN("count", VALUE_SIZES),
    [OPT_INTERPOLATION] = ENUM("mode", interpolation_names, NULL),
    [OPT_COORDINATES] = ENUM("coordinates", coordinates_names, NULL),
    [OPT_SCALES] = RANGED("scales", VALUE_FRACTIONS, 1, LARGE),
    [OPT_NEAREST_MODE] = ENUM("nearest_mode", nearest_names, NULL),
    [OPT_CUBIC_COEFFICIENT] = PLAIN("cubic_coefficient", VALUE_REAL),
    [OPT_ANTIALIAS] = PLAIN("antialias", VALUE_FLAG),
    [OPT_EXCLUDE_OUTSIDE] = PLAIN("exclude_outside", VALUE_FLAG),
    [OPT_CROP_START] = RANGED("crop_start", VALUE_FRACTIONS, -LARGE, LARGE),
    [OPT_CROP_END] = RANGED("crop_end", VALUE_FRACTIONS, -LARGE, LARGE),
    [OPT_GRID_PADDING] = ENUM("padding_mode", grid_padding_names, NULL),
    [OPT_ALIGN_CORNERS] = PLAIN("align_corners", VALUE_FLAG),
    [OPT_OUTPUT_SIZE] = RANGED("output_size", VALUE_INTEGERS, 1, LARGE),
    [OPT_ROI_MODE] = ENUM("mode", roi_names, NULL),
    [OPT_SAMPLING_RATIO] = RANGED("sampling_ratio", VALUE_INTEGER, 0, 1024),
    [OPT_ALIGNED] = PLAIN("aligned", VALUE_FLAG),
    [OPT_SPATIAL_SCALE] = PLAIN("spatial_scale", VALUE_REAL),
    [OPT_ACTIVATION] = ENUM("activation", pointwise_names, NULL),
    [OPT_GATE_ACTIVATION] = ENUM("gate_activation", pointwise_names, NULL),
    [OPT_OUTPUT_ACTIVATION] = ENUM("output_activation", pointwise_names, NULL),
    [OPT_GATE_CLIP] = PLAIN("clip", VALUE_REAL),
    [OPT_RESET_FIRST] = PLAIN("reset_first", VALUE_FLAG),
};

#define PORTS(...) ((const PortInfo[]){__VA_ARGS__, {0}})
#define OPTIONS(...) ((const OptionKey[]){__VA_ARGS__, OPT_NONE})
#define IN(role) {ROLE_##role, PORT_INPUT, TYPE_UNSET}
#define OUT(role) {ROLE_##role, PORT_OUTPUT, TYPE_UNSET}
#define MAY_IN(role) {ROLE_##role, PORT_INPUT | PORT_OPTIONAL, TYPE_UNSET}
#define MAY_OUT(role) {ROLE_##role, PORT_OUTPUT | PORT_OPTIONAL, TYPE_UNSET}
#define TYPED_IN(role, type) {ROLE_##role, PORT_INPUT | PORT_OPTIONAL, TYPE_##type}
#define TYPED_OUT(role, type) {ROLE_##role, PORT_OUTPUT | PORT_OPTIONAL, TYPE_##type}
#define SCALAR(role, type) {ROLE_##role, PORT_INPUT | PORT_OPTIONAL | PORT_SCALAR, TYPE_##type}
#define EPSILON {ROLE_EPSILON, PORT_INPUT | PORT_SCALAR | PORT_EPSILON, TYPE_UNSET}

/* clang-format off */
#define CONV_OPTIONS                                                                               \
    OPTIONS(OPT_CONV_PADDING, OPT_CONV_PRE, OPT_CONV_POST, OPT_CONV_STRIDE, OPT_DILATION,          \
            OPT_GROUPS, OPT_CONV_MODE)
#define WINDOW_OPTIONS                                                                             \
    OPT_RESAMPLE_MODE, OPT_PADDING_MODE, OPT_WINDOW, OPT_STRIDE, OPT_PADDING, OPT_PRE, OPT_POST,   \
    OPT_GENERATE_INDEX
#define SDPA_INPUTS                                                                                \
    IN(Q), IN(K), IN(V), MAY_IN(ATTN_MASK), SCALAR(SCALE, UNSET), TYPED_IN(SEQ_LEN_Q, I32),        \
    TYPED_IN(SEQ_LEN_KV, I32), SCALAR(SEED, I64), SCALAR(OFFSET, I64), MAY_IN(DROPOUT_MASK),       \
    SCALAR(DROPOUT_SCALE, UNSET), TYPED_IN(SINK_TOKEN, F32)
#define SDPA_OPTIONS                                                                               \
    OPT_ATTN_SCALE, OPT_CAUSAL, OPT_CAUSAL_BOTTOM_RIGHT, OPT_DIAGONAL, OPT_LEFT_BOUND,             \
    OPT_RIGHT_BOUND, OPT_ALIBI, OPT_PADDING_MASK, OPT_DROPOUT
#define RECURRENT_INPUTS                                                                           \
    IN(X), IN(W), IN(R), MAY_IN(BIAS), MAY_IN(RECURRENT_BIAS), MAY_IN(INITIAL_H),                  \
    TYPED_IN(LENGTHS, I32)
#define RECURRENT_OPTIONS OPT_REVERSE, OPT_ACTIVATION, OPT_GATE_CLIP

const NodeInfo node_info[NODE_KIND_COUNT] = {
    [NODE_POINTWISE] = {"PointwiseAttributes", "pointwise",
        PORTS(IN(IN_0), MAY_IN(IN_1), MAY_IN(IN_2), OUT(OUT_0)),
        OPTIONS(OPT_OPERATION, OPT_LOWER_CLIP, OPT_UPPER_CLIP, OPT_SLOPE, OPT_ELU_ALPHA,
                OPT_SOFTPLUS_BETA, OPT_SWISH_BETA, OPT_INDEX_AXIS), false},
    [NODE_REDUCTION] = {"ReductionAttributes", "reduction",
        PORTS(IN(IN), OUT(OUT)), OPTIONS(OPT_REDUCTION_MODE, OPT_AXES, OPT_IS_DETERMINISTIC), false},
    [NODE_MATMUL] = {"MatmulAttributes", "matmul",
        PORTS(IN(A), IN(B), OUT(C)), OPTIONS(OPT_NONE), false},
    [NODE_CONV] = {"ConvolutionFwdAttributes", "conv",
        PORTS(IN(X), IN(W), OUT(Y)), CONV_OPTIONS, false},
    [NODE_CONV_DGRAD] = {"ConvolutionBwdAttributes", "conv_dgrad",
        PORTS(IN(DY), IN(W), OUT(DX)), CONV_OPTIONS, false},
    [NODE_CONV_WGRAD] = {"ConvolutionWrwAttributes", "conv_wgrad",
        PORTS(IN(X), IN(DY), OUT(DW)), CONV_OPTIONS, false},
    [NODE_BATCHNORM] = {"BatchnormAttributes", "batchnorm",
        PORTS(IN(X), IN(SCALE), IN(BIAS), EPSILON, MAY_IN(PREV_RUNNING_MEAN),
              MAY_IN(PREV_RUNNING_VARIANCE), SCALAR(MOMENTUM, UNSET), OUT(Y), MAY_OUT(MEAN),
              MAY_OUT(INV_VARIANCE), MAY_OUT(NEXT_RUNNING_MEAN), MAY_OUT(NEXT_RUNNING_VARIANCE)),
        OPTIONS(OPT_PEER_STATS), true},
    [NODE_BATCHNORM_INFERENCE] = {"BatchnormInferenceAttributes", "batchnorm_inference",
        PORTS(IN(X), IN(MEAN), IN(INV_VARIANCE), IN(SCALE), IN(BIAS), OUT(Y)),
        OPTIONS(OPT_NONE), true},
    [NODE_BATCHNORM_INFERENCE_VARIANCE] = {"BatchnormInferenceAttributesVarianceExt",
        "batchnorm_inference_variance",
        PORTS(IN(X), IN(MEAN), IN(VARIANCE), IN(SCALE), IN(BIAS), EPSILON, OUT(Y)),
        OPTIONS(OPT_NONE), true},
    [NODE_BATCHNORM_BWD] = {"BatchnormBackwardAttributes", "batchnorm_bwd",
        PORTS(IN(DY), IN(X), IN(SCALE), MAY_IN(MEAN), MAY_IN(INV_VARIANCE), SCALAR(EPSILON, UNSET),
              OUT(DX), OUT(DSCALE), OUT(DBIAS)),
        OPTIONS(OPT_PEER_STATS), true},
    [NODE_LAYERNORM] = {"LayernormAttributes", "layernorm",
        PORTS(IN(X), IN(SCALE), IN(BIAS), EPSILON, OUT(Y), MAY_OUT(MEAN), MAY_OUT(INV_VARIANCE)),
        OPTIONS(OPT_NORMALIZED_COUNT, OPT_AXES, OPT_FORWARD_PHASE), true},
    [NODE_LAYERNORM_BWD] = {"LayernormBackwardAttributes", "layernorm_bwd",
        PORTS(IN(DY), IN(X), IN(SCALE), MAY_IN(MEAN), MAY_IN(INV_VARIANCE), SCALAR(EPSILON, UNSET),
              OUT(DX), OUT(DSCALE), OUT(DBIAS)),
        OPTIONS(OPT_NORMALIZED_COUNT, OPT_AXES), true},
    [NODE_RMSNORM] = {"RMSNormAttributes", "rmsnorm",
        PORTS(IN(X), IN(SCALE), MAY_IN(BIAS), EPSILON, OUT(Y), MAY_OUT(INV_RMS)),
        OPTIONS(OPT_AXES, OPT_FORWARD_PHASE), true},
    [NODE_RMSNORM_BWD] = {"RMSNormBackwardAttributes", "rmsnorm_bwd",
        PORTS(IN(DY), IN(X), IN(SCALE), MAY_IN(INV_RMS), SCALAR(EPSILON, UNSET), OUT(DX),
              OUT(DSCALE), MAY_OUT(DBIAS)),
        OPTIONS(OPT_AXES), true},
    [NODE_RESAMPLE] = {"ResampleFwdAttributes", "resample",
        PORTS(IN(X), OUT(Y), TYPED_OUT(INDEX, I32)),
        OPTIONS(WINDOW_OPTIONS, OPT_NAN_PROPAGATION, OPT_INDEX_IN_WINDOW), false},
    [NODE_RESAMPLE_BWD] = {"ResampleBwdAttributes", "resample_bwd",
        PORTS(IN(DY), TYPED_IN(INDEX, I32), OUT(DX)), OPTIONS(WINDOW_OPTIONS), false},
    [NODE_QUANTIZE] = {"BlockScaleQuantizeAttributes", "quantize",
        PORTS(IN(X), OUT(Y), OUT(SCALE)), OPTIONS(OPT_BLOCK_SIZE, OPT_AXIS, OPT_TRANSPOSE), true},
    [NODE_DEQUANTIZE] = {"BlockScaleDequantizeAttributes", "dequantize",
        PORTS(IN(X), IN(SCALE), OUT(Y)), OPTIONS(OPT_BLOCK_SIZE, OPT_NEGATIVE_SCALE), true},
    [NODE_SDPA] = {"SdpaAttributes", "sdpa",
        PORTS(SDPA_INPUTS, TYPED_IN(CU_SEQ_LEN_Q, I32), TYPED_IN(CU_SEQ_LEN_KV, I32),
              TYPED_IN(PAGE_TABLE_K, I32), TYPED_IN(PAGE_TABLE_V, I32), TYPED_IN(BLOCK_MASK, U8),
              TYPED_IN(DESCALE_Q, F32), TYPED_IN(DESCALE_K, F32), TYPED_IN(DESCALE_V, F32),
              SCALAR(DESCALE_S, F32), SCALAR(SCALE_S, F32), SCALAR(SCALE_O, F32), OUT(O),
              TYPED_OUT(STATS, F32), TYPED_OUT(MAX, F32), TYPED_OUT(SUM_EXP, F32),
              MAY_OUT(RNG_DUMP), TYPED_OUT(AMAX_S, F32), TYPED_OUT(AMAX_O, F32)),
        OPTIONS(SDPA_OPTIONS, OPT_MAX_KEYS, OPT_GENERATE_STATS, OPT_MMA_CORE_MODE,
                OPT_IMPLEMENTATION, OPT_MAX_TOTAL_Q, OPT_MAX_TOTAL_KV), true},
    [NODE_SDPA_BWD] = {"SdpaBackwardAttributes", "sdpa_bwd",
        PORTS(SDPA_INPUTS, IN(O), IN(DO), {ROLE_STATS, PORT_INPUT, TYPE_F32},
              SCALAR(DROPOUT_SCALE_INV, UNSET), OUT(DQ), OUT(DK), OUT(DV), MAY_OUT(DBIAS),
              TYPED_OUT(DSINK_TOKEN, F32), MAY_OUT(RNG_DUMP)),
        OPTIONS(SDPA_OPTIONS, OPT_DETERMINISTIC_ALGORITHM, OPT_MAX_TOTAL_Q, OPT_MAX_TOTAL_KV), true},
    [NODE_CUSTOM] = {"CustomOpAttributes", "custom",
        PORTS({ROLE_INPUT, PORT_INPUT | PORT_LIST | PORT_OPTIONAL, TYPE_UNSET},
              {ROLE_OUTPUT, PORT_OUTPUT | PORT_LIST, TYPE_UNSET}),
        OPTIONS(OPT_CUSTOM_ID, OPT_DATA), false},
    [NODE_CONTRACTION] = {"ContractionAttributes", "contraction",
        PORTS(IN(A), MAY_IN(B), MAY_IN(C), SCALAR(ALPHA, UNSET), SCALAR(BETA, UNSET), OUT(D)),
        OPTIONS(OPT_EQUATION, OPT_OP_A, OPT_OP_B, OPT_OP_C, OPT_REDUCE), false},
    [NODE_SOFTMAX] = {"SoftmaxAttributes", "softmax",
        PORTS(IN(P), OUT(S), MAY_OUT(STATS)), OPTIONS(OPT_STATS_LOG2), true},
    [NODE_GATHER] = {"GatherAttributes", "gather",
        PORTS(IN(X), {ROLE_INDICES, PORT_INPUT, TYPE_I32}, OUT(Y)), OPTIONS(OPT_AXIS), false},
    [NODE_ROPE] = {"RopeAttributes", "rope",
        PORTS(IN(X), {ROLE_FREQS, PORT_INPUT, TYPE_F32}, OUT(Y)),
        OPTIONS(OPT_OUTPUT_SCALE, OPT_ROPE_DIM, OPT_ROPE_OFFSET), true},
    [NODE_RESHAPE] = {"ReshapeAttributes", "reshape",
        PORTS(IN(X), OUT(Y)), OPTIONS(OPT_DIM, OPT_RESULT_STRIDE, OPT_RESHAPE_MODE), false},
    [NODE_TRANSPOSE] = {"TransposeAttributes", "transpose",
        PORTS(IN(X), OUT(Y)), OPTIONS(OPT_PERMUTATION), false},
    [NODE_SLICE] = {"SliceAttributes", "slice",
        PORTS(IN(X), OUT(Y)), OPTIONS(OPT_SLICES, OPT_SLICE_STRIDES), false},
    [NODE_CONCATENATE] = {"ConcatenateAttributes", "concatenate",
        PORTS({ROLE_INPUT, PORT_INPUT | PORT_LIST, TYPE_UNSET}, OUT(Y)),
        OPTIONS(OPT_AXIS, OPT_IN_PLACE_INDEX), false},
    [NODE_PAD] = {NULL, "pad",
        PORTS(IN(X), SCALAR(VALUE, UNSET), OUT(Y)), OPTIONS(OPT_PAD_PRE, OPT_PAD_POST), false},
    [NODE_SIZE] = {NULL, "size", PORTS({ROLE_Y, PORT_OUTPUT, TYPE_I64}), OPTIONS(OPT_SIZES), false},
    [NODE_SCATTER] = {NULL, "scatter",
        PORTS(IN(X), {ROLE_INDICES, PORT_INPUT, TYPE_I32}, IN(UPDATES), OUT(Y)),
        OPTIONS(OPT_AXIS, OPT_SCATTER_MODE), false},
    [NODE_INDEX_COPY] = {NULL, "index_copy",
        PORTS(IN(X), {ROLE_INDICES, PORT_INPUT, TYPE_I32}, IN(UPDATES), OUT(Y)),
        OPTIONS(OPT_AXIS, OPT_SCATTER_MODE), false},
    [NODE_SCAN] = {NULL, "scan",
        PORTS(IN(X), OUT(Y)), OPTIONS(OPT_AXIS, OPT_SCAN_MODE, OPT_REVERSE, OPT_EXCLUSIVE), false},
    [NODE_SORT] = {NULL, "sort",
        PORTS(IN(X), MAY_OUT(Y), TYPED_OUT(INDEX, I64)),
        OPTIONS(OPT_AXIS, OPT_DESCENDING, OPT_KEPT_COUNT), false},
    [NODE_NMS] = {NULL, "nms",
        PORTS(IN(BOXES), IN(SCORES), {ROLE_IOU_THRESHOLD, PORT_INPUT | PORT_SCALAR, TYPE_UNSET},
              SCALAR(SCORE_THRESHOLD, UNSET), {ROLE_INDEX, PORT_OUTPUT, TYPE_I64}),
        OPTIONS(OPT_KEPT_COUNT), true},

    /* Composites. hipDNN has no names for them. */
    [NODE_CAST] = {NULL, "cast", PORTS(IN(X), OUT(Y)), OPTIONS(OPT_NONE), false},
    [NODE_TRUNC] = {NULL, "trunc", PORTS(IN(X), OUT(Y)), OPTIONS(OPT_NONE), false},
    [NODE_SIGN] = {NULL, "sign", PORTS(IN(X), OUT(Y)), OPTIONS(OPT_NONE), false},
    [NODE_ISINF] = {NULL, "isinf", PORTS(IN(X), OUT(Y)), OPTIONS(OPT_NONE), false},
    [NODE_LEAKY_RELU] = {NULL, "leaky_relu",
        PORTS(IN(X), SCALAR(ALPHA, UNSET), OUT(Y)), OPTIONS(OPT_NONE), true},
    [NODE_SELU] = {NULL, "selu",
        PORTS(IN(X), SCALAR(ALPHA, UNSET), SCALAR(BETA, UNSET), SCALAR(SCALE, UNSET), OUT(Y)),
        OPTIONS(OPT_NONE), true},
    [NODE_HARDSIGMOID] = {NULL, "hardsigmoid", PORTS(IN(X), OUT(Y)), OPTIONS(OPT_NONE), true},
    [NODE_HARDSWISH] = {NULL, "hardswish", PORTS(IN(X), OUT(Y)), OPTIONS(OPT_NONE), true},
    [NODE_REMAINDER] = {NULL, "remainder", PORTS(IN(A), IN(B), OUT(Y)), OPTIONS(OPT_NONE), false},
    [NODE_FLOOR_DIV] = {NULL, "floor_div", PORTS(IN(A), IN(B), OUT(Y)), OPTIONS(OPT_NONE), false},
    [NODE_SOFTMAX_ALONG] = {NULL, "softmax_along", PORTS(IN(X), OUT(Y)), OPTIONS(OPT_AXIS), true},
    [NODE_LOG_SOFTMAX] = {NULL, "log_softmax", PORTS(IN(X), OUT(Y)), OPTIONS(OPT_AXIS), true},
    [NODE_CUMSUM] = {NULL, "cumsum", PORTS(IN(X), OUT(Y)), OPTIONS(OPT_AXIS), false},
    [NODE_ARGMAX] = {NULL, "argmax",
        PORTS(IN(X), {ROLE_INDEX, PORT_OUTPUT, TYPE_I64}, MAY_OUT(Y)), OPTIONS(OPT_AXIS), false},
    [NODE_ARGMIN] = {NULL, "argmin",
        PORTS(IN(X), {ROLE_INDEX, PORT_OUTPUT, TYPE_I64}, MAY_OUT(Y)), OPTIONS(OPT_AXIS), false},
    [NODE_VARIANCE] = {NULL, "variance",
        PORTS(IN(X), SCALAR(CORRECTION, UNSET), OUT(Y), MAY_OUT(MEAN)), OPTIONS(OPT_AXES), true},
    [NODE_TRIU] = {NULL, "triu",
        PORTS(IN(X), SCALAR(DIAGONAL, I64), OUT(Y)), OPTIONS(OPT_NONE), false},
    [NODE_TRIL] = {NULL, "tril",
        PORTS(IN(X), SCALAR(DIAGONAL, I64), OUT(Y)), OPTIONS(OPT_NONE), false},
    [NODE_GROUPNORM] = {NULL, "groupnorm",
        PORTS(IN(X), MAY_IN(SCALE), MAY_IN(BIAS), EPSILON, OUT(Y)), OPTIONS(OPT_GROUPS), true},
    [NODE_RESIZE] = {NULL, "resize",
        PORTS(IN(X), SCALAR(VALUE, UNSET), OUT(Y)),
        OPTIONS(OPT_DIM, OPT_INTERPOLATION, OPT_COORDINATES, OPT_SCALES, OPT_NEAREST_MODE,
                OPT_CUBIC_COEFFICIENT, OPT_ANTIALIAS, OPT_EXCLUDE_OUTSIDE, OPT_CROP_START,
                OPT_CROP_END), false},
    [NODE_GRID_SAMPLE] = {NULL, "grid_sample",
        PORTS(IN(X), IN(GRID), OUT(Y)),
        OPTIONS(OPT_INTERPOLATION, OPT_GRID_PADDING, OPT_ALIGN_CORNERS), true},
    [NODE_ROI_ALIGN] = {NULL, "roi_align",
        PORTS(IN(X), IN(BOXES), {ROLE_INDICES, PORT_INPUT, TYPE_I32}, OUT(Y)),
        OPTIONS(OPT_OUTPUT_SIZE, OPT_ROI_MODE, OPT_SAMPLING_RATIO, OPT_ALIGNED, OPT_SPATIAL_SCALE),
        true},
    [NODE_GROUPED_MATMUL] = {NULL, "grouped_matmul",
        PORTS(IN(X), IN(W), {ROLE_INDICES, PORT_INPUT, TYPE_I32}, OUT(Y)), OPTIONS(OPT_NONE), false},
    [NODE_RNN] = {NULL, "rnn",
        PORTS(RECURRENT_INPUTS, MAY_OUT(Y), MAY_OUT(FINAL_H)), OPTIONS(RECURRENT_OPTIONS), true},
    [NODE_GRU] = {NULL, "gru",
        PORTS(RECURRENT_INPUTS, MAY_OUT(Y), MAY_OUT(FINAL_H)),
        OPTIONS(RECURRENT_OPTIONS, OPT_GATE_ACTIVATION, OPT_RESET_FIRST), true},
    [NODE_LSTM] = {NULL, "lstm",
        PORTS(RECURRENT_INPUTS, MAY_IN(INITIAL_C), MAY_IN(PEEPHOLES), MAY_OUT(Y), MAY_OUT(FINAL_H),
              MAY_OUT(FINAL_C)),
        OPTIONS(RECURRENT_OPTIONS, OPT_GATE_ACTIVATION, OPT_OUTPUT_ACTIVATION), true},
};
/* clang-format on */

const PortInfo *port_info(NodeKind kind, Role role)
{
    for (const PortInfo *port = node_info[kind].ports; port->flags; port++)
        if (port->role == role)
            return port;
    return NULL;
}

const char *node_type_name(const Node *node)
{
    if (node->kind == NODE_POINTWISE)
        return name_of(pointwise_names, (int)node->pointwise.mode);
    return node_info[node->kind].short_type;
}

const Option *node_option(const Node *node, OptionKey key)
{
    for (int i = 0; i < node->option_count; i++)
        if (node->options[i].key == key)
            return &node->options[i];
    return NULL;
}
