/* From nodes to the IR. The result says what is computed, and depends on neither the chip nor the
 * workspace limit: kernels/select.h decides how it is run. */
#ifndef HGC_LOWER_LOWER_H
#define HGC_LOWER_LOWER_H

#include "ir/ir.h"

/* When state is overwritten. By default that is where its next value is computed, which is wrong if
 * fusion leaves a reader of the old value after it. plan/state_order.h finds that out. */
typedef struct {
    bool *late;       /* by a state's Tensor.number: it is written after all other work */
    bool from_copies; /* late stores read only copies that were made before the first of them */
} UpdateOrder;

/* Returns NULL after reporting why. `order` may be NULL. */
Ir *lower_graph(Arena *arena, const Graph *graph, const PlanOptions *options,
                const UpdateOrder *order, Diag *diag);

/* The rest is for the files of this folder. */

/* The value of a tensor that the current node reads; NULL if it has none in that role. */
Value *ir_operand(Ir *ir, Role role);
Value *ir_tensor(Ir *ir, const Tensor *tensor);
/* Makes `value` the current node's result in that role, reshaped and rounded as its tensor
 * demands. Does nothing if the node has no such result. */
void ir_define(Ir *ir, Role role, Value *value);

/* The caller's buffer for a tensor. */
Buffer *buffer_of_tensor(Ir *ir, const Tensor *tensor);
/* The axes from slowest to fastest, by the strides that the graph declares. */
const int *declared_order(Ir *ir, const Tensor *tensor);

/* `value`, converted if a `type` needs another kind of register. */
Value *in_registers_of(Ir *ir, Value *value, DataType type);
/* `x` moved `by` places further along `axis`, with `fill` in the places that it leaves. */
Value *shifted(Ir *ir, Value *x, int axis, int by, double fill);

/* Each of these lowers `ir->node`, and reports what it cannot do to ir->diag. */
void lower_pointwise(Ir *ir);
void lower_reduction(Ir *ir);
void lower_softmax(Ir *ir);
void lower_norm(Ir *ir);
void lower_norm_inference(Ir *ir);
void lower_norm_bwd(Ir *ir);
void lower_resample(Ir *ir);
void lower_resample_bwd(Ir *ir);
void lower_quantize(Ir *ir);
void lower_dequantize(Ir *ir);
void lower_reshape(Ir *ir);
void lower_transpose(Ir *ir);
void lower_slice(Ir *ir);
void lower_concatenate(Ir *ir);
void lower_pad(Ir *ir);
void lower_size(Ir *ir);
void lower_gather(Ir *ir);
void lower_scatter(Ir *ir);
void lower_scan(Ir *ir);
void lower_sort(Ir *ir);
void lower_nms(Ir *ir);
void lower_rope(Ir *ir);
void lower_custom(Ir *ir);
void lower_matmul(Ir *ir);
void lower_conv(Ir *ir);
void lower_conv_dgrad(Ir *ir);
void lower_conv_wgrad(Ir *ir);
void lower_contraction(Ir *ir);
void lower_sdpa(Ir *ir);
void lower_sdpa_bwd(Ir *ir);

/* If the matmul `ir->node` ends an attention that is written as separate nodes, defines its result
 * and returns true. */
bool lower_attention_pattern(Ir *ir);

#endif
