/* The two SDPA nodes. */
#include "ir/attention.h"
#include "lower/lookup.h"
#include "lower/lower.h"

#include <inttypes.h>
#include <math.h>

static Value *reshaped(Ir *ir, Value *value, Extent b, Extent h, Extent rows, Extent columns)
{
    return ir_reshape(ir, value, ATTENTION_RANK, (Extent[]){b, h, rows, columns});
}

/* Adds leading axes. */
static Value *four_axes(Ir *ir, Value *value)
{
    if (!value || value->rank == ATTENTION_RANK)
        return value;
    Extent dims[ATTENTION_RANK];
    for (int i = 0, from = value->rank - ATTENTION_RANK; i < ATTENTION_RANK; i++, from++)
        dims[i] = from < 0 ? extent_of(1) : value->dims[from];
    return ir_reshape(ir, value, ATTENTION_RANK, dims);
}

static Value *operand(Ir *ir, Role role)
{
    return four_axes(ir, ir_operand(ir, role));
}

/* Lays all the elements along one axis. */
static Value *along(Ir *ir, Value *value, int axis)
{
    if (!value)
        return NULL;
    Extent dims[] = {extent_of(1), extent_of(1), extent_of(1), extent_of(1)};
    dims[axis] = extent_product(value->dims, value->rank);
    return ir_reshape(ir, value, ATTENTION_RANK, dims);
}

/* A factor for each K or V head, repeated for the query heads that share it. */
static Value *by_query_head(Ir *ir, const Attention *attention, Role role)
{
    Value *factor = operand(ir, role);
    if (!factor || extent_is(factor->dims[ATTENTION_HEAD], 1))
        return factor;
    const Extent dims[] = {factor->dims[0], extent_of(attention->heads), extent_of(1),
                           extent_of(1)};
    const Index **map = coords_axes(ir->pool, ATTENTION_RANK, dims);
    map[ATTENTION_HEAD] =
        index_div(map[ATTENTION_HEAD], extent_div(dims[1], factor->dims[ATTENTION_HEAD]));
    return ir_view(ir, factor, ATTENTION_RANK, dims, map);
}

static Value *times(Ir *ir, Value *value, Value *factor)
{
    return factor ? ir_map(ir, PW_MUL, value, factor, NULL) : value;
}

static Value *reduced(Ir *ir, Reducer reducer, uint64_t axes, Value *value)
{
    return ir_reduce(ir, (Reduce){.reducer = reducer, .axes = axes}, value, NULL);
}

/* The queries or the keys: the roles that give their lengths, and those with a row for each. */
typedef struct {
    bool of_keys;
    Role given, running;
    int row_count;
    Role rows[7];
} Side;

static const Side query_side = {
    false,
    ROLE_SEQ_LEN_Q,
    ROLE_CU_SEQ_LEN_Q,
    7,
    {ROLE_Q, ROLE_O, ROLE_DO, ROLE_DQ, ROLE_STATS, ROLE_MAX, ROLE_SUM_EXP}};
static const Side key_side = {
    true, ROLE_SEQ_LEN_KV, ROLE_CU_SEQ_LEN_KV, 4, {ROLE_K, ROLE_V, ROLE_DK, ROLE_DV}};

/* Adds the side's ragged tensors to the list. Returns the first, or NULL. */
static const Buffer *list_ragged(Ir *ir, Attention *attention, const Side *side)
{
    const int before = attention->ragged_count;
    for (int i = 0; i < side->row_count; i++) {
        const Tensor *tensor = node_tensor(ir->node, side->rows[i]);
        if (tensor && tensor->ragged_offsets)
            attention->ragged[attention->ragged_count++] =
                (Ragged){buffer_of_tensor(ir, tensor), side->of_keys};
    }
    return attention->ragged_count > before ? attention->ragged[before].buffer : NULL;
}

/* Lengths are given, or follow from running totals or from the offsets of a ragged tensor. */
static Value *read_lengths(Ir *ir, Attention *attention, const Side *side)
{
    Lengths *lengths = side->of_keys ? &attention->key_lengths : &attention->query_lengths;
    const Buffer *ragged = list_ragged(ir, attention, side);
    if (node_tensor(ir->node, side->given)) {
        lookup_check_known(ir, side->given, 0,
                           (side->of_keys ? attention->keys : attention->queries).max + 1);
        *lengths = (Lengths){.tensor = node_tensor(ir->node, side->given)};
    } else if (node_tensor(ir->node, side->running)) {
        *lengths = (Lengths){node_tensor(ir->node, side->running), 1, 1};
    } else if (ragged) {
        *lengths = (Lengths){ragged->tensor->ragged_offsets, ragged->tensor->ragged_multiplier,
                             attention_ragged_row(ragged).factor};
    } else {
        return NULL;
    }
    return along(ir, ir_tensor(ir, lengths->tensor), ATTENTION_BATCH);
}

static Value *page_table(Ir *ir, const Attention *attention, Role role)
{
    Value *table = ir_operand(ir, role);
    if (!table)
        return NULL;
    const Extent pages = extent_div(extent_product(table->dims, table->rank), attention->batch);
    return reshaped(ir, table, attention->batch, extent_of(1), pages, extent_of(1));
}

static void read_dropout(Ir *ir, Attention *attention)
{
    const double probability = ir->node->sdpa.dropout_probability;
    attention->operands[OPERAND_DROPOUT_MASK] = operand(ir, ROLE_DROPOUT_MASK);
    if (attention->operands[OPERAND_DROPOUT_MASK] || probability == 0)
        return;
    attention->operands[OPERAND_SEED] = operand(ir, ROLE_SEED);
    attention->operands[OPERAND_OFFSET] = operand(ir, ROLE_OFFSET);
    attention->drop_threshold = (int64_t)ldexp(MIN(probability, 1), 32);
}

/* What the kept weights are multiplied by, or NULL. */
static Value *dropout_scale(Ir *ir, const Attention *attention)
{
    const double probability = ir->node->sdpa.dropout_probability;
    if (!attention->operands[OPERAND_DROPOUT_MASK] && !attention->operands[OPERAND_SEED])
        return NULL;
    if (node_tensor(ir->node, ROLE_DROPOUT_SCALE))
        return operand(ir, ROLE_DROPOUT_SCALE);
    if (node_tensor(ir->node, ROLE_DROPOUT_SCALE_INV))
        return ir_map(ir, PW_RECIPROCAL, operand(ir, ROLE_DROPOUT_SCALE_INV), NULL, NULL);
    if (probability == 0 || probability >= 1)
        return NULL;
    return four_axes(ir, ir_number(ir, 1 / (1 - probability)));
}

static bool check_matrices(Ir *ir, const Attention *attention)
{
    for (int i = 0; i < MATRIX_COUNT; i++) {
        const Value *matrix = attention->operands[i];
        if (matrix && (matrix->type == TYPE_F64 || ir->node->compute == TYPE_F64))
            return diag_error(ir->diag, ir->node->place,
                              "attention is in double; need half, bfloat16, float or fp8");
    }
    return true;
}

static bool check_positions(Ir *ir, const Attention *attention)
{
    const int64_t positions = MAX(attention->queries.max, attention->keys.max);
    return positions <= MAX_POSITIONS ||
           diag_error(ir->diag, ir->node->place,
                      "attention has a sequence of %" PRId64 "; the limit is %d", positions,
                      MAX_POSITIONS);
}

/* What both directions share. Returns NULL after reporting why. */
static Attention *read_attention(Ir *ir)
{
    static const struct {
        AttentionOperand operand;
        Role role;
    } plain[] = {{OPERAND_Q, ROLE_Q},
                 {OPERAND_K, ROLE_K},
                 {OPERAND_V, ROLE_V},
                 {OPERAND_DO, ROLE_DO},
                 {OPERAND_BIAS, ROLE_ATTN_MASK},
                 {OPERAND_BLOCK_MASK, ROLE_BLOCK_MASK}};
    const SdpaAttributes *options = &ir->node->sdpa;
    Attention *attention = ARENA_NEW(ir->arena, Attention, 1);
    Value **operands = attention->operands;
    for (size_t i = 0; i < G_N_ELEMENTS(plain); i++)
        operands[plain[i].operand] = operand(ir, plain[i].role);
    /* With no keys the result is 0, as it is with one key whose value is 0. */
    for (int i = OPERAND_K; i <= OPERAND_V; i++)
        operands[i] = ir_never_empty(ir, operands[i], 1U << ATTENTION_ROW, 0);
    if (operands[OPERAND_BIAS])
        operands[OPERAND_BIAS] =
            ir_never_empty(ir, operands[OPERAND_BIAS], 1U << ATTENTION_COLUMN, 0);
    if (!check_matrices(ir, attention))
        return NULL;

    attention->batch = operands[OPERAND_Q]->dims[ATTENTION_BATCH];
    attention->heads = operands[OPERAND_Q]->dims[ATTENTION_HEAD].factor;
    attention->queries = operands[OPERAND_Q]->dims[ATTENTION_ROW];
    attention->keys = extent_never_zero(options->keys);
    if (!check_positions(ir, attention))
        return NULL;
    /* A bound that no pair of positions can pass is none. */
    const int64_t farthest = attention->queries.max + attention->keys.max;
    attention->left_bound = options->left_bound < farthest ? options->left_bound : -1;
    attention->right_bound = options->right_bound < farthest ? options->right_bound : -1;
    attention->bottom_right = options->bottom_right;
    attention->alibi = options->alibi;

    Value *scale =
        options->has_scale_value ? ir_number(ir, options->scale_value) : ir_operand(ir, ROLE_SCALE);
    scale = times(ir, four_axes(ir, scale), by_query_head(ir, attention, ROLE_DESCALE_Q));
    operands[OPERAND_SCALE] = times(ir, scale, by_query_head(ir, attention, ROLE_DESCALE_K));
    attention->ragged = ARENA_NEW(ir->arena, Ragged, ir->node->port_count);
    operands[OPERAND_QUERY_LENGTH] = read_lengths(ir, attention, &query_side);
    operands[OPERAND_KEY_LENGTH] = read_lengths(ir, attention, &key_side);
    operands[OPERAND_SINK] = along(ir, ir_operand(ir, ROLE_SINK_TOKEN), ATTENTION_HEAD);
    operands[OPERAND_PAGES_K] = page_table(ir, attention, ROLE_PAGE_TABLE_K);
    operands[OPERAND_PAGES_V] = page_table(ir, attention, ROLE_PAGE_TABLE_V);
    read_dropout(ir, attention);
    return attention;
}

/* A result with `columns` elements for each query. */
static Value *query_result(Ir *ir, Attention *attention, AttentionResult result, Extent columns)
{
    const Extent *dims = attention->anchor->dims;
    return attention_result(ir, attention, result, (Extent[]){dims[0], dims[1], dims[2], columns});
}

static void define_mask_dump(Ir *ir, Attention *attention)
{
    if (!node_tensor(ir->node, ROLE_RNG_DUMP))
        return;
    Value *mask = attention->operands[OPERAND_DROPOUT_MASK];
    if (attention->operands[OPERAND_SEED])
        mask = query_result(ir, attention, RESULT_RANDOM, attention->keys);
    else
        mask = ir_broadcast(ir, mask ? mask : ir_number(ir, 1), ATTENTION_RANK,
                            attention->anchor->dims);
    ir_define(ir, ROLE_RNG_DUMP, mask);
}

void lower_sdpa(Ir *ir)
{
    enum { ALL_AXES = (1 << ATTENTION_RANK) - 1 };
    Attention *attention = read_attention(ir);
    if (!attention)
        return;
    attention->operands[OPERAND_WEIGHT_SCALE] = by_query_head(ir, attention, ROLE_SCALE_S);
    if (attention->operands[OPERAND_WEIGHT_SCALE])
        attention->weight_type = node_tensor(ir->node, ROLE_Q)->type;
    attention_anchor(ir, attention);

    const Extent one = extent_of(1), width = extent_of(attention_width(attention, OPERAND_V));
    Value *o = query_result(ir, attention, RESULT_O, width);
    o = times(ir, o, by_query_head(ir, attention, ROLE_DESCALE_V));
    o = times(ir, o, by_query_head(ir, attention, ROLE_DESCALE_S));
    o = times(ir, o, dropout_scale(ir, attention));
    ir_define(ir, ROLE_O, times(ir, o, by_query_head(ir, attention, ROLE_SCALE_O)));
    ir_define(ir, ROLE_STATS, query_result(ir, attention, RESULT_STATS, one));
    ir_define(ir, ROLE_MAX, query_result(ir, attention, RESULT_MAX, one));
    ir_define(ir, ROLE_SUM_EXP, query_result(ir, attention, RESULT_SUM_EXP, one));
    if (node_tensor(ir->node, ROLE_AMAX_S))
        ir_define(
            ir, ROLE_AMAX_S,
            reduced(ir, REDUCER_MAX, ALL_AXES, query_result(ir, attention, RESULT_PEAK, one)));
    if (node_tensor(ir->node, ROLE_AMAX_O))
        ir_define(ir, ROLE_AMAX_O,
                  reduced(ir, REDUCER_MAX, ALL_AXES, ir_map(ir, PW_ABS, o, NULL, NULL)));
    define_mask_dump(ir, attention);
}

static void define_sink_gradient(Ir *ir, Attention *attention)
{
    if (node_tensor(ir->node, ROLE_DSINK_TOKEN))
        ir_define(ir, ROLE_DSINK_TOKEN,
                  reduced(ir, REDUCER_SUM, 1 << ATTENTION_BATCH | 1 << ATTENTION_ROW,
                          query_result(ir, attention, RESULT_DSINK, extent_of(1))));
}

void lower_sdpa_bwd(Ir *ir)
{
    Attention *attention = read_attention(ir);
    if (!attention)
        return;
    Value **operands = attention->operands;
    Value *products = times(ir, operands[OPERAND_DO], operand(ir, ROLE_O));
    operands[OPERAND_DELTA] = reduced(ir, REDUCER_SUM, 1 << ATTENTION_COLUMN, products);
    operands[OPERAND_STATS] =
        reshaped(ir, ir_operand(ir, ROLE_STATS), attention->batch, extent_of(attention->heads),
                 attention->queries, extent_of(1));
    operands[OPERAND_DROPOUT_SCALE] = dropout_scale(ir, attention);
    attention_anchor(ir, attention);

    Value *dq = attention_result(ir, attention, RESULT_DQ, operands[OPERAND_Q]->dims);
    Value *dk = attention_result(ir, attention, RESULT_DK, operands[OPERAND_K]->dims);
    Value *dv = attention_result(ir, attention, RESULT_DV, operands[OPERAND_V]->dims);
    ir_define(ir, ROLE_DQ, times(ir, dq, operands[OPERAND_SCALE]));
    ir_define(ir, ROLE_DK, times(ir, dk, operands[OPERAND_SCALE]));
    ir_define(ir, ROLE_DV, times(ir, dv, operands[OPERAND_DROPOUT_SCALE]));
    if (node_tensor(ir->node, ROLE_DBIAS))
        ir_define(ir, ROLE_DBIAS,
                  attention_result(ir, attention, RESULT_DBIAS, operands[OPERAND_BIAS]->dims));
    define_sink_gradient(ir, attention);
    define_mask_dump(ir, attention);
}
