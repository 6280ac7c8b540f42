/* Matmul and contraction: sums of products over labelled axes. */
#include "ir/einsum.h"
#include "ir/rows.h"
#include "lower/lower.h"

static Value *product(Ir *ir, const Einsum *sum, const Tensor *result)
{
    Value *value =
        ir_value(ir, OP_EINSUM, ir_arithmetic(ir), result->rank, result->dims, 2, sum->operands);
    value->einsum = ARENA_COPY(ir->arena, Einsum, sum, 1);
    value->order = declared_order(ir, result);
    return value;
}

void lower_matmul(Ir *ir)
{
    const Tensor *c = node_tensor(ir->node, ROLE_C);
    int m = c->rank - 2, n = c->rank - 1, k = c->rank;
    Einsum sum = {.count = c->rank + 1,
                  .kept = c->rank,
                  .operands = {ir_operand(ir, ROLE_A), ir_operand(ir, ROLE_B)}};
    for (int side = 0; side < 2; side++)
        sum.operands[side] = ir_never_empty(ir, sum.operands[side], UINT64_C(1) << (n - side), 0);
    for (int i = 0; i < c->rank; i++)
        sum.dims[i] = c->dims[i];
    sum.dims[k] = sum.operands[0]->dims[n];
    sum.is_linear = extent_is(extent_product(sum.operands[1]->dims, m), 1);

    Coords at = coords_axes(ir->pool, sum.count, sum.dims);
    for (int side = 0; side < 2; side++) {
        const Extent *own = sum.operands[side]->dims;
        for (int i = 0; i < m; i++)
            sum.maps[side][i] = index_div(at[i], extent_div(c->dims[i], own[i]));
        sum.maps[side][m] = side ? at[k] : at[m];
        sum.maps[side][n] = side ? at[n] : at[k];
    }
    ir_define(ir, ROLE_C, product(ir, &sum, c));
}

/* Activations have their default parameters. */
static Value *unary(Ir *ir, PointwiseMode mode, Value *value)
{
    if (mode == PW_IDENTITY)
        return value;
    if (mode == PW_RELU_FWD)
        return ir_map(ir, PW_MAX, value, ir_number(ir, 0), NULL);
    bool has_parameter = mode == PW_ELU_FWD || mode == PW_SOFTPLUS_FWD || mode == PW_SWISH_FWD;
    return ir_map(ir, (int)mode, value, has_parameter ? ir_number(ir, 1) : NULL, NULL);
}

/* Sums an operand over the labels that nothing else has, so that the product need not. */
static void sum_lone_labels(Ir *ir, Einsum *sum, int operand)
{
    Value *value = sum->operands[operand];
    const Index **map = sum->maps[operand];
    for (int label = sum->kept; label < sum->count; label++) {
        const Index *axis = index_axis(ir->pool, label, sum->dims[label]);
        if (!einsum_has_label(ir, sum, operand, label) ||
            einsum_has_label(ir, sum, !operand, label))
            continue;
        /* A label that comes twice means a diagonal: its first axis stands for all. */
        Extent dims[MAX_RANK];
        const Index *diagonal[MAX_RANK];
        int first = -1;
        for (int i = 0; i < value->rank; i++) {
            bool summed = map[i] == axis;
            first = summed && first < 0 ? i : first;
            dims[i] = summed && i != first ? extent_of(1) : value->dims[i];
            diagonal[i] = index_axis(ir->pool, summed ? first : i, value->dims[i]);
            map[i] = summed ? index_constant(ir->pool, 0) : map[i];
        }
        value = ir_reduce(ir, (Reduce){.reducer = REDUCER_SUM, .axes = UINT64_C(1) << first},
                          ir_view(ir, value, value->rank, dims, diagonal), NULL);
        sum->dims[label] = extent_of(1);
    }
    sum->operands[operand] = value;
}

static Value *reduce_one_operand(Ir *ir, const Einsum *sum, Reducer reducer)
{
    Value *terms = einsum_operand(ir, sum, 0);
    if (reducer == REDUCER_SUM && sum_may_overflow(ir, terms, einsum_summed(sum)))
        reducer = REDUCER_SAFE_SUM;
    return einsum_reduce(ir, sum, reducer, terms);
}

static Value *contracted(Ir *ir, const Tensor *d)
{
    static const Reducer reducers[] = {[REDUCE_ADD] = REDUCER_SUM,
                                       [REDUCE_MUL] = REDUCER_PRODUCT,
                                       [REDUCE_MIN] = REDUCER_MIN,
                                       [REDUCE_MAX] = REDUCER_MAX};
    const ContractionAttributes *options = &ir->node->contraction;
    Einsum sum = {.count = d->rank, .kept = d->rank};
    const Index *of_label[UINT8_MAX + 1] = {0};
    for (int i = 0; i < d->rank; i++)
        sum.dims[i] = d->dims[i];
    for (int i = 0; i < options->d_count; i++)
        of_label[options->d[i]] = index_axis(ir->pool, i, d->dims[i]);
    for (int label = 0; label < options->label_count; label++)
        if (!of_label[label]) {
            sum.dims[sum.count] = options->label_extents[label];
            of_label[label] = index_axis(ir->pool, sum.count++, options->label_extents[label]);
        }

    for (int side = 0; side < 2; side++) {
        Value *value = ir_operand(ir, side ? ROLE_B : ROLE_A);
        if (!value)
            return reduce_one_operand(ir, &sum, reducers[options->reduce]);
        const uint8_t *labels = side ? options->b : options->a;
        int count = side ? options->b_count : options->a_count;
        for (int i = 0; i < value->rank; i++)
            sum.maps[side][i] = i < count ? of_label[labels[i]] : index_constant(ir->pool, 0);
        sum.operands[side] = unary(ir, side ? options->op_b : options->op_a, value);
    }
    sum_lone_labels(ir, &sum, 0);
    sum_lone_labels(ir, &sum, 1);
    return product(ir, &sum, d);
}

static bool is_constant(const Tensor *factor, double number)
{
    return factor && factor->kind == TENSOR_CONSTANT && factor->value.real == number;
}

/* As in BLAS, a factor of 0 hides even a NaN. */
static Value *scaled(Ir *ir, Role role, Value *value)
{
    const Tensor *tensor = node_tensor(ir->node, role);
    if (!tensor || is_constant(tensor, 1))
        return value;
    Value *factor = ir_reshape(ir, ir_tensor(ir, tensor), 1, (Extent[]){extent_of(1)});
    Value *result = ir_map(ir, PW_MUL, value, factor, NULL);
    if (tensor->kind == TENSOR_CONSTANT)
        return result;
    return ir_map(ir, PW_BINARY_SELECT, result, ir_number(ir, 0), factor);
}

void lower_contraction(Ir *ir)
{
    const Node *node = ir->node;
    Value *result = is_constant(node_tensor(node, ROLE_ALPHA), 0)
                        ? ir_number(ir, 0)
                        : scaled(ir, ROLE_ALPHA, contracted(ir, node_tensor(node, ROLE_D)));
    Value *c = ir_operand(ir, ROLE_C);
    if (c && !is_constant(node_tensor(node, ROLE_BETA), 0))
        result = ir_map(ir, PW_ADD, result,
                        scaled(ir, ROLE_BETA, unary(ir, node->contraction.op_c, c)), NULL);
    ir_define(ir, ROLE_D, result);
}
