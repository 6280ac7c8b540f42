/* Finds attention that is written as matmul, scaling and masking, softmax, matmul. */
#include "lower/attention.h"

enum { MAX_CHANGES = 8, MAX_LINKS = 32, MAX_HEAD_SIZE = 512 };

/* A tensor inside the pattern, and how many times the pattern's own nodes read it. */
typedef struct {
    const Tensor *tensor;
    int reads;
} Link;

typedef struct {
    const Node *node;
    int operand; /* the one that carries the scores */
} Change;

typedef struct {
    Link links[MAX_LINKS];
    int link_count;
    Change changes[MAX_CHANGES]; /* from the first product to the softmax */
    int change_count;
    const Node *product;
    bool spelled_out;
} Pattern;

static const Tensor *input_of(const Node *node, int operand)
{
    return node_tensor(node, (Role)(ROLE_IN_0 + operand));
}

/* The producer of `tensor`, if it is a pointwise node of that mode. */
static const Node *made_by(const Tensor *tensor, PointwiseMode mode)
{
    const Node *node = tensor->producer;
    return node && node->kind == NODE_POINTWISE && node->pointwise.mode == mode ? node : NULL;
}

static const Tensor *add_link(Pattern *pattern, const Tensor *tensor, int reads)
{
    pattern->links[pattern->link_count++] = (Link){tensor, reads};
    return tensor;
}

static bool same_shape(const Tensor *a, const Tensor *b)
{
    return a->rank == b->rank && extents_equal(a->dims, b->dims, a->rank);
}

static bool reduces_rows(const Tensor *result, ReductionMode mode, const Tensor *source)
{
    const Node *node = result->producer;
    return node && node->kind == NODE_REDUCTION && node->reduction.mode == mode &&
           node->reduction.axes == 1U << (source->rank - 1) && node_tensor(node, ROLE_IN) == source;
}

/* Matches e / sum(e), or e * (1 / sum(e)) in either order. Returns e. */
static const Tensor *match_normalised(Pattern *pattern, const Tensor *weights)
{
    const Node *divide = made_by(weights, PW_DIV), *multiply = made_by(weights, PW_MUL);
    const Tensor *e = NULL, *sum = NULL;
    if (divide) {
        e = input_of(divide, 0);
        sum = input_of(divide, 1);
    }
    for (int i = 0; multiply && !e && i < 2; i++) {
        if (made_by(input_of(multiply, i), PW_RECIPROCAL)) {
            e = input_of(multiply, 1 - i);
            sum = input_of(add_link(pattern, input_of(multiply, i), 1)->producer, 0);
        }
    }
    if (!e || !reduces_rows(add_link(pattern, sum, 1), REDUCE_ADD, e))
        return NULL;
    return add_link(pattern, e, 2);
}

/* Returns the scores that `weights` is the softmax of. */
static const Tensor *match_softmax(Pattern *pattern, const Tensor *weights)
{
    add_link(pattern, weights, 1);
    for (int i = 0; i < MAX_CHANGES && made_by(weights, PW_IDENTITY); i++) {
        if (!same_shape(weights, input_of(weights->producer, 0)))
            return NULL;
        weights = add_link(pattern, input_of(weights->producer, 0), 1);
    }
    const Node *node = weights->producer;
    if (node && node->kind == NODE_SOFTMAX)
        return node_tensor(node, ROLE_STATS) ? NULL
                                             : add_link(pattern, node_tensor(node, ROLE_P), 1);

    pattern->spelled_out = true;
    const Tensor *e = match_normalised(pattern, weights);
    if (!e || !made_by(e, PW_EXP))
        return NULL;
    const Node *subtract = made_by(add_link(pattern, input_of(e->producer, 0), 1), PW_SUB);
    if (!subtract)
        return NULL;
    const Tensor *scores = add_link(pattern, input_of(subtract, 0), 2);
    const Tensor *largest = add_link(pattern, input_of(subtract, 1), 1);
    return reduces_rows(largest, REDUCE_MAX, scores) ? scores : NULL;
}

static bool is_one_per_matrix(const Tensor *tensor)
{
    return extent_is(tensor->dims[tensor->rank - 1], 1) &&
           (tensor->rank < 2 || extent_is(tensor->dims[tensor->rank - 2], 1));
}

/* Whether the node's result has the anchor's form, if that operand has. */
static bool keeps_form(const Node *node, int operand)
{
    switch (node->pointwise.mode) {
    case PW_ADD:
    case PW_SUB:
    case PW_BINARY_SELECT:
        return true;
    case PW_MUL:
        return is_one_per_matrix(input_of(node, 1 - operand));
    case PW_DIV:
        return operand == 0 && is_one_per_matrix(input_of(node, 1));
    case PW_IDENTITY:
    case PW_NEG:
        return operand == 0;
    default:
        return false;
    }
}

static bool match_changes(Pattern *pattern, const Tensor *scores, int depth)
{
    const Node *node = scores->producer;
    if (node && node->kind == NODE_MATMUL) {
        pattern->product = node;
        return true;
    }
    if (!node || node->kind != NODE_POINTWISE || depth == MAX_CHANGES)
        return false;
    for (int i = 0; i < 2; i++) {
        const Tensor *earlier = input_of(node, i);
        if (keeps_form(node, i) && same_shape(earlier, scores) &&
            match_changes(pattern, earlier, depth + 1)) {
            add_link(pattern, earlier, 1);
            pattern->changes[pattern->change_count++] = (Change){node, i};
            return true;
        }
    }
    return false;
}

/* Whether nothing else sees the links, so that they need not exist. gen_index sees only a shape. */
static bool is_private(const Graph *graph, Pattern *pattern)
{
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        if (node->kind == NODE_POINTWISE && node->pointwise.mode == PW_GEN_INDEX)
            continue;
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
            for (int i = 0; i < pattern->link_count && !port->is_output; i++)
                pattern->links[i].reads -= pattern->links[i].tensor == port->tensor;
    }
    for (int i = 0; i < pattern->link_count; i++) {
        const Tensor *tensor = pattern->links[i].tensor;
        if (pattern->links[i].reads != 0 || !tensor->is_virtual || type_must_round(tensor->type) ||
            tensor->type == TYPE_F64 || type_arithmetic(tensor->producer->compute) != TYPE_F32)
            return false;
    }
    return true;
}

/* Whether the products have sizes and types that the kernels take. */
static bool fits(const Node *first, const Node *second)
{
    const Tensor *q = node_tensor(first, ROLE_A), *v = node_tensor(second, ROLE_B);
    const Tensor *matrices[] = {q, node_tensor(first, ROLE_B), v};
    for (size_t i = 0; i < G_N_ELEMENTS(matrices); i++)
        if (!type_is_float(matrices[i]->type) || matrices[i]->type == TYPE_F64)
            return false;
    const Extent widths[] = {q->dims[q->rank - 1], v->dims[v->rank - 1]};
    for (size_t i = 0; i < G_N_ELEMENTS(widths); i++)
        if (!extent_is_fixed(widths[i]) || widths[i].factor > MAX_HEAD_SIZE)
            return false;
    return type_arithmetic(second->compute) == TYPE_F32;
}

/* The last batch axis stands for the heads, unless it is symbolic. */
static int batch_axis_count(const Tensor *o)
{
    return o->rank > 2 && extent_is_fixed(o->dims[o->rank - 3]) ? o->rank - 3 : o->rank - 2;
}

/* Regroups a value that broadcasts to the batch axes of `o`. */
static Value *four_axes(Ir *ir, Value *value, const Tensor *o)
{
    if (!value)
        return NULL;
    const int batch_axes = batch_axis_count(o);
    Extent dims[MAX_RANK];
    for (int i = 0, from = value->rank - o->rank; i < o->rank; i++, from++)
        dims[i] = i < batch_axes ? o->dims[i] : from < 0 ? extent_of(1) : value->dims[from];
    const Extent grouped[] = {extent_product(dims, batch_axes),
                              batch_axes == o->rank - 3 ? dims[batch_axes] : extent_of(1),
                              dims[o->rank - 2], dims[o->rank - 1]};
    return ir_reshape(ir, ir_broadcast(ir, value, o->rank, dims), ATTENTION_RANK, grouped);
}

static Value *negated(Ir *ir, Value *value)
{
    return value ? ir_map(ir, PW_NEG, value, NULL, NULL) : NULL;
}

static void apply_select(Ir *ir, Change change, Value **operands)
{
    Value *fill = ir_tensor(ir, input_of(change.node, 1 - change.operand));
    Value *kept = ir_map(ir, change.operand == 0 ? PW_CMP_NEQ : PW_CMP_EQ,
                         ir_tensor(ir, input_of(change.node, 2)), ir_number(ir, 0), NULL);
    Value *bias = operands[OPERAND_BIAS], *keep = operands[OPERAND_KEEP];
    operands[OPERAND_BIAS] =
        ir_map(ir, PW_BINARY_SELECT, bias ? bias : ir_number(ir, 0), fill, kept);
    operands[OPERAND_KEEP] = keep ? ir_map(ir, PW_LOGICAL_AND, keep, kept, NULL) : kept;
}

static void apply_change(Ir *ir, Change change, Value **operands)
{
    const PointwiseMode mode = change.node->pointwise.mode;
    Value **scale = &operands[OPERAND_SCALE], **bias = &operands[OPERAND_BIAS];
    if (mode == PW_NEG || (mode == PW_SUB && change.operand == 1)) {
        *scale = negated(ir, *scale);
        *bias = negated(ir, *bias);
    }
    if (mode == PW_NEG || mode == PW_IDENTITY)
        return;
    Value *other = ir_tensor(ir, input_of(change.node, 1 - change.operand));
    if (mode == PW_BINARY_SELECT) {
        apply_select(ir, change, operands);
    } else if (mode == PW_MUL || mode == PW_DIV) {
        *scale = ir_map(ir, mode, *scale, other, NULL);
        *bias = *bias ? ir_map(ir, mode, *bias, other, NULL) : NULL;
    } else {
        other = mode == PW_SUB && change.operand == 0 ? negated(ir, other) : other;
        *bias = *bias ? ir_map(ir, PW_ADD, *bias, other, NULL) : other;
    }
}

static Attention *describe(Ir *ir, const Pattern *pattern, const Tensor *o)
{
    static const int swap_last[] = {0, 1, 3, 2};
    Attention *attention = ARENA_NEW(ir->arena, Attention, 1);
    Value **operands = attention->operands;
    operands[OPERAND_Q] = ir_tensor(ir, node_tensor(pattern->product, ROLE_A));
    operands[OPERAND_K] = ir_tensor(ir, node_tensor(pattern->product, ROLE_B));
    operands[OPERAND_V] = ir_operand(ir, ROLE_B);
    operands[OPERAND_SCALE] = ir_number(ir, 1);
    for (int i = 0; i < pattern->change_count; i++)
        apply_change(ir, pattern->changes[i], operands);
    for (int i = 0; i < OPERAND_COUNT; i++)
        operands[i] = four_axes(ir, operands[i], o);
    operands[OPERAND_K] = ir_transpose(ir, operands[OPERAND_K], swap_last);

    attention->batch = operands[OPERAND_Q]->dims[ATTENTION_BATCH];
    attention->heads = batch_axis_count(o) == o->rank - 3 ? o->dims[o->rank - 3].factor : 1;
    attention->queries = operands[OPERAND_Q]->dims[ATTENTION_ROW];
    attention->keys = operands[OPERAND_K]->dims[ATTENTION_ROW];
    attention->left_bound = attention->right_bound = -1;
    attention->empty_is_nan = pattern->spelled_out;

    /* Rounding the weights to 16 bits would show if both they and the result are float. */
    const bool all_float = o->type == TYPE_F32 && pattern->links[0].tensor->type == TYPE_F32;
    attention->precision =
        all_float && !ir->options->allow_narrowing ? TYPE_F32 : attention_precision(ir, attention);
    return attention;
}

bool lower_attention_pattern(Ir *ir)
{
    if (ir->options->no_fuse)
        return false;
    Pattern pattern = {0};
    const Tensor *scores = match_softmax(&pattern, node_tensor(ir->node, ROLE_A));
    if (!scores || !match_changes(&pattern, scores, 0) || !fits(pattern.product, ir->node) ||
        !is_private(ir->graph, &pattern))
        return false;

    const Tensor *o = node_tensor(ir->node, ROLE_C);
    Attention *attention = describe(ir, &pattern, o);
    if (!attention_anchor(ir, attention))
        return false;
    const Extent dims[] = {attention->batch, extent_of(attention->heads), attention->queries,
                           o->dims[o->rank - 1]};
    ir_define(ir, ROLE_C, attention_result(ir, attention, RESULT_O, dims));
    return true;
}
