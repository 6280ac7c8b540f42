/* Finds attention that is written as matmul, scaling and masking, softmax, matmul. The kernel
 * applies the nodes between the products in their own order, and rounds where they do. */
#include "graph/names.h"
#include "ir/attention.h"
#include "lower/lower.h"

enum { MAX_CASTS = 8, MAX_LINKS = 32, MAX_HEAD_SIZE = 512 };
/* With rounded weights the keys cannot be split among workgroups, which so few queries would need
 * over so many keys. */
enum { DECODING_QUERIES = 16, DECODING_KEYS = 1024 };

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
    Change changes[MAX_SCORE_STEPS]; /* from the first product to the softmax */
    int change_count;
    const Node *product;
    bool spelled_out;
    DataType weight_type; /* the type other than float that the weights pass through, if any */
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

/* Matches max, sub, exp and the normalisation. Returns the scores. The kernel has no place to round
 * anything between those and the weights. */
static const Tensor *match_spelled_out(Pattern *pattern, const Tensor *weights)
{
    const int first = pattern->link_count;
    const Tensor *e = match_normalised(pattern, weights);
    if (!e || !made_by(e, PW_EXP))
        return NULL;
    const Node *subtract = made_by(add_link(pattern, input_of(e->producer, 0), 1), PW_SUB);
    if (!subtract)
        return NULL;
    for (int i = first; i < pattern->link_count; i++)
        if (pattern->links[i].tensor->type != TYPE_F32)
            return NULL;
    const Tensor *scores = add_link(pattern, input_of(subtract, 0), 2);
    const Tensor *largest = add_link(pattern, input_of(subtract, 1), 1);
    pattern->spelled_out = true;
    return reduces_rows(largest, REDUCE_MAX, scores) && type_holds(largest->type, scores->type)
               ? scores
               : NULL;
}

/* Returns the scores that `weights` is the softmax of. */
static const Tensor *match_softmax(Pattern *pattern, const Tensor *weights)
{
    for (int casts = 0;; casts++) {
        add_link(pattern, weights, 1);
        if (weights->type != TYPE_F32) {
            if (pattern->weight_type && pattern->weight_type != weights->type)
                return NULL;
            pattern->weight_type = weights->type;
        }
        if (!made_by(weights, PW_IDENTITY))
            break;
        if (casts == MAX_CASTS || !tensor_dims_equal(weights, input_of(weights->producer, 0)))
            return NULL;
        weights = input_of(weights->producer, 0);
    }
    const Node *node = weights->producer;
    if (!node || node->kind != NODE_SOFTMAX)
        return match_spelled_out(pattern, weights);
    return node_tensor(node, ROLE_STATS) ? NULL : add_link(pattern, node_tensor(node, ROLE_P), 1);
}

static bool is_one_per_matrix(const Tensor *tensor)
{
    return extent_is(tensor->dims[tensor->rank - 1], 1) &&
           (tensor->rank < 2 || extent_is(tensor->dims[tensor->rank - 2], 1));
}

/* Whether the kernel can apply the node to the scores, if they are that operand. */
static bool is_step(const Node *node, int operand)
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

/* Such as Swin's reshape, which lets a mask broadcast over images but not over windows. */
static bool regroups_matrices(const Node *node)
{
    if (node->kind != NODE_RESHAPE)
        return false;
    const Tensor *x = node_tensor(node, ROLE_X), *y = node_tensor(node, ROLE_Y);
    return x->type == y->type && MIN(x->rank, y->rank) >= 2 &&
           extents_equal(x->dims + x->rank - 2, y->dims + y->rank - 2, 2);
}

static bool match_changes(Pattern *pattern, const Tensor *scores, int depth)
{
    const Node *node = scores->producer;
    if (node && node->kind == NODE_MATMUL) {
        pattern->product = node;
        return true;
    }
    if (!node || depth == MAX_SCORE_STEPS)
        return false;
    if (regroups_matrices(node))
        return match_changes(pattern, node_tensor(node, ROLE_X), depth + 1) &&
               add_link(pattern, node_tensor(node, ROLE_X), 1);
    if (node->kind != NODE_POINTWISE)
        return false;
    for (int i = 0; i < 2; i++) {
        const Tensor *earlier = input_of(node, i);
        if (is_step(node, i) && tensor_dims_equal(earlier, scores) &&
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
        if (pattern->links[i].reads != 0 || !tensor->is_virtual)
            return false;
    }
    return true;
}

/* Whether the links are of the types that the kernel rounds to, and are computed in float. */
static bool computes_in_float(const Pattern *pattern)
{
    for (int i = 0; i < pattern->link_count; i++) {
        const Tensor *tensor = pattern->links[i].tensor;
        if ((tensor->type != TYPE_F32 && tensor->type != TYPE_F16 && tensor->type != TYPE_BF16) ||
            type_arithmetic(tensor->producer->compute) != TYPE_F32)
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
    return MAX(q->dims[q->rank - 2].max, v->dims[v->rank - 2].max) <= MAX_POSITIONS &&
           type_arithmetic(second->compute) == TYPE_F32;
}

/* The last batch axis stands for the heads, unless it is symbolic. */
static int batch_axis_count(const Tensor *o)
{
    return o->rank > 2 && extent_is_fixed(o->dims[o->rank - 3]) ? o->rank - 3 : o->rank - 2;
}

/* Gives `value` the batch axes of `o`, by matmul's rule: each entry serves a run of neighbours.
 * That also covers a pointwise node's broadcast, and one rule after the other. The kernels
 * themselves share a head of 1 and, if `shares_heads`, any other. */
static Value *four_axes(Ir *ir, Value *value, const Tensor *o, bool shares_heads)
{
    if (!value)
        return NULL;
    const int batch_axes = batch_axis_count(o), rank = o->rank;
    Extent own[MAX_RANK], dims[MAX_RANK];
    bool repeats = false;
    for (int i = 0, from = value->rank - rank; i < rank; i++, from++) {
        own[i] = from < 0 ? extent_of(1) : value->dims[from];
        const bool stays =
            i >= rank - 2 || (i == batch_axes && (shares_heads || extent_is(own[i], 1)));
        dims[i] = stays ? own[i] : o->dims[i];
        repeats = repeats || !(extent_is(own[i], 1) || extent_equal(own[i], dims[i]));
    }
    if (repeats) {
        const Index **map = coords_axes(ir->pool, rank, dims);
        for (int i = 0; i < rank - 2; i++)
            map[i] = index_div(map[i], extent_div(dims[i], own[i]));
        value = ir_view(ir, ir_broadcast(ir, value, rank, own), rank, dims, map);
    }
    const Extent grouped[] = {extent_product(dims, batch_axes),
                              batch_axes == rank - 3 ? dims[batch_axes] : extent_of(1),
                              dims[rank - 2], dims[rank - 1]};
    return ir_reshape(ir, ir_broadcast(ir, value, rank, dims), ATTENTION_RANK, grouped);
}

/* As it broadcasts to the first product's result. */
static Value *operand_of(Ir *ir, const Pattern *pattern, const Node *node, int operand)
{
    if (operand >= pointwise_operands[node->pointwise.mode])
        return NULL;
    const Tensor *own = node_tensor(node, ROLE_OUT_0),
                 *scores = node_tensor(pattern->product, ROLE_C);
    Value *value = ir_tensor(ir, input_of(node, operand));
    if (tensor_dims_equal(own, scores))
        return value;
    Extent dims[2][MAX_RANK];
    for (int side = 0; side < 2; side++) {
        const Tensor *like = side ? scores : own;
        for (int i = 0, from = value->rank - like->rank; i < like->rank; i++, from++)
            dims[side][i] = i < like->rank - 2 ? like->dims[i]
                            : from < 0         ? extent_of(1)
                                               : value->dims[from];
    }
    return ir_reshape(ir, ir_broadcast(ir, value, own->rank, dims[0]), scores->rank, dims[1]);
}

/* Sets the scale and the steps. */
static void describe_scores(Ir *ir, const Pattern *pattern, const Tensor *o, Attention *attention)
{
    const DataType product_type = node_tensor(pattern->product, ROLE_C)->type;
    Value *scale = ir_number(ir, 1);
    for (int i = 0; i < pattern->change_count; i++) {
        const Node *node = pattern->changes[i].node;
        const int at = pattern->changes[i].operand;
        const DataType type = node_tensor(node, ROLE_OUT_0)->type;
        Value *other = operand_of(ir, pattern, node, 1 - at);
        if (i == 0 && node->pointwise.mode == PW_MUL && product_type == TYPE_F32 &&
            type == TYPE_F32)
            scale = ir_map(ir, PW_MUL, scale, other, NULL);
        else
            attention->steps[attention->step_count++] =
                (ScoreStep){node->pointwise.mode, at, four_axes(ir, other, o, false),
                            four_axes(ir, operand_of(ir, pattern, node, 2), o, false), type};
    }
    attention->product_type = product_type == TYPE_F32 ? TYPE_UNSET : product_type;
    attention->operands[OPERAND_SCALE] = four_axes(ir, scale, o, false);
}

static Attention *describe(Ir *ir, const Pattern *pattern, const Tensor *o)
{
    static const int swap_last[] = {0, 1, 3, 2};
    Attention *attention = ARENA_NEW(ir->arena, Attention, 1);
    Value **operands = attention->operands;
    Value *transposed_keys = ir_tensor(ir, node_tensor(pattern->product, ROLE_B));
    operands[OPERAND_Q] =
        four_axes(ir, ir_tensor(ir, node_tensor(pattern->product, ROLE_A)), o, false);
    operands[OPERAND_K] = ir_transpose(ir, four_axes(ir, transposed_keys, o, true), swap_last);
    operands[OPERAND_V] = four_axes(ir, ir_operand(ir, ROLE_B), o, true);
    describe_scores(ir, pattern, o, attention);

    attention->batch = operands[OPERAND_Q]->dims[ATTENTION_BATCH];
    attention->heads = batch_axis_count(o) == o->rank - 3 ? o->dims[o->rank - 3].factor : 1;
    attention->queries = operands[OPERAND_Q]->dims[ATTENTION_ROW];
    attention->keys = operands[OPERAND_K]->dims[ATTENTION_ROW];
    attention->left_bound = attention->right_bound = -1;
    attention->empty_is_nan = pattern->spelled_out;
    attention->weight_type = pattern->weight_type;
    attention->pattern_type = o->type;
    return attention;
}

/* Whether the separate products, which can split their sums, would fill the chip better. */
static bool is_better_apart(const Ir *ir, const Pattern *pattern, const Tensor *scores)
{
    return pattern->weight_type && !ir->options->allow_narrowing &&
           scores->dims[scores->rank - 2].max < DECODING_QUERIES &&
           scores->dims[scores->rank - 1].typical >= DECODING_KEYS;
}

bool lower_attention_pattern(Ir *ir)
{
    Pattern pattern = {0};
    const Tensor *scores = match_softmax(&pattern, node_tensor(ir->node, ROLE_A));
    if (!scores || !match_changes(&pattern, scores, 0) || !fits(pattern.product, ir->node) ||
        !tensor_dims_equal(scores, node_tensor(pattern.product, ROLE_C)) ||
        !is_private(ir->graph, &pattern) || !computes_in_float(&pattern) ||
        is_better_apart(ir, &pattern, scores))
        return false;

    const Tensor *o = node_tensor(ir->node, ROLE_C);
    Attention *attention = describe(ir, &pattern, o);
    attention_anchor(ir, attention);
    const Extent dims[] = {attention->batch, extent_of(attention->heads), attention->queries,
                           o->dims[o->rank - 1]};
    ir_define(ir, ROLE_C, attention_result(ir, attention, RESULT_O, dims));
    return true;
}
