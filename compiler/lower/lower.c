#include "lower/lower.h"

#include "lower/stores.h"

static void lower_matmul_or_attention(Ir *ir)
{
    const Tensor *a = node_tensor(ir->node, ROLE_A);
    if (ir->options->no_fuse || !a->dims[a->rank - 1].min || !lower_attention_pattern(ir))
        lower_matmul(ir);
}

static void (*const lowerings[NODE_FIRST_COMPOSITE])(Ir *ir) = {
    [NODE_POINTWISE] = lower_pointwise,
    [NODE_REDUCTION] = lower_reduction,
    [NODE_MATMUL] = lower_matmul_or_attention,
    [NODE_CONV] = lower_conv,
    [NODE_CONV_DGRAD] = lower_conv_dgrad,
    [NODE_CONV_WGRAD] = lower_conv_wgrad,
    [NODE_BATCHNORM] = lower_norm,
    [NODE_BATCHNORM_INFERENCE] = lower_norm_inference,
    [NODE_BATCHNORM_INFERENCE_VARIANCE] = lower_norm_inference,
    [NODE_BATCHNORM_BWD] = lower_norm_bwd,
    [NODE_LAYERNORM] = lower_norm,
    [NODE_LAYERNORM_BWD] = lower_norm_bwd,
    [NODE_RMSNORM] = lower_norm,
    [NODE_RMSNORM_BWD] = lower_norm_bwd,
    [NODE_RESAMPLE] = lower_resample,
    [NODE_RESAMPLE_BWD] = lower_resample_bwd,
    [NODE_QUANTIZE] = lower_quantize,
    [NODE_DEQUANTIZE] = lower_dequantize,
    [NODE_SDPA] = lower_sdpa,
    [NODE_SDPA_BWD] = lower_sdpa_bwd,
    [NODE_CUSTOM] = lower_custom,
    [NODE_CONTRACTION] = lower_contraction,
    [NODE_SOFTMAX] = lower_softmax,
    [NODE_GATHER] = lower_gather,
    [NODE_ROPE] = lower_rope,
    [NODE_RESHAPE] = lower_reshape,
    [NODE_TRANSPOSE] = lower_transpose,
    [NODE_SLICE] = lower_slice,
    [NODE_CONCATENATE] = lower_concatenate,
    [NODE_PAD] = lower_pad,
    [NODE_SIZE] = lower_size,
    [NODE_SCATTER] = lower_scatter,
    [NODE_INDEX_COPY] = lower_scatter,
    [NODE_SCAN] = lower_scan,
    [NODE_SORT] = lower_sort,
    [NODE_NMS] = lower_nms,
};

Ir *lower_graph(Arena *arena, const Graph *graph, const PlanOptions *options,
                const UpdateOrder *order, Diag *diag)
{
    Ir *ir = ir_new(index_pool_new(arena), graph, options, diag);
    ir->stores = stores_new(ir, order);
    int errors = diag->errors;
    for (int t = 0; t < graph->tensor_count; t++)
        if (!graph->tensors[t]->producer)
            scatter_prepare(ir, graph->tensors[t]);
    for (int i = 0; i < graph->node_count && diag->errors == errors; i++) {
        const Node *node = ir->node = graph->nodes[i];
        lowerings[node->kind](ir);
        for (int p = 0; p < node->port_count && diag->errors == errors; p++)
            if (node->ports[p].is_output)
                scatter_prepare(ir, node->ports[p].tensor);
    }
    if (diag->errors == errors)
        state_finish(ir);
    ir->node = NULL;
    return diag->errors == errors ? ir : NULL;
}
