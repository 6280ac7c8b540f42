#include "reference/scores.h"

#include "reference/product.h"

#include <inttypes.h>

enum { MASK_BLOCK = 128 };

static int64_t length_of(const Attention *a, bool of_keys, int64_t batch)
{
    static const Role tensors[2][2] = {{ROLE_Q, ROLE_O}, {ROLE_K, ROLE_V}};
    const Array *lengths = a->step->role[of_keys ? ROLE_SEQ_LEN_KV : ROLE_SEQ_LEN_Q];
    const Array *totals = a->step->role[of_keys ? ROLE_CU_SEQ_LEN_KV : ROLE_CU_SEQ_LEN_Q];
    if (lengths)
        return array_whole(lengths, batch);
    if (totals)
        return array_whole(totals, batch + 1) - array_whole(totals, batch);
    for (int i = 0; i < 2; i++) {
        const Tensor *tensor = node_tensor(a->step->node, tensors[of_keys][i]);
        if (tensor->ragged_offsets)
            return step_ragged_rows(a->step, tensor, batch);
    }
    return of_keys ? a->keys : a->queries;
}

static const Array *page_table(const Step *step, Role role)
{
    return step->role[role == ROLE_K ? ROLE_PAGE_TABLE_K : ROLE_PAGE_TABLE_V];
}

static bool check_pages(const Attention *a, Role role, int64_t batch, int64_t keys)
{
    const Array *table = page_table(a->step, role), *pool = a->step->role[role];
    for (int64_t i = 0; table && i < ceil_div(keys, pool->dims[2]); i++) {
        int64_t entries = table->count / a->batches;
        int64_t page = i < entries ? array_whole(table, batch * entries + i) : -1;
        if (page < 0 || page >= pool->dims[0])
            return diag_fail(a->step->diag, STATUS_BAD_INPUT,
                             "entry %" PRId64 " of batch %" PRId64 " in a page table is %" PRId64
                             "; need 0 to %" PRId64,
                             i, batch, page, pool->dims[0] - 1);
    }
    return true;
}

bool attention_start(Attention *attention, const Step *step)
{
    const SdpaAttributes *options = &step->node->sdpa;
    const Array *q = step->role[ROLE_Q];
    double kept = step_scalar(step, ROLE_DROPOUT_SCALE_INV, 1.0 - options->dropout_probability);
    Attention *a = attention;
    *a = (Attention){.step = step,
                     .options = options,
                     .batches = q->dims[0],
                     .heads = q->dims[1],
                     .queries = q->dims[2],
                     .keys = extent_value(options->keys, step->symbols),
                     .depth = q->dims[3],
                     .value_depth = step->role[ROLE_V]->dims[3],
                     .scale = options->has_scale_value ? options->scale_value
                                                       : step_scalar(step, ROLE_SCALE, 1),
                     .dropout_scale = step_scalar(step, ROLE_DROPOUT_SCALE, 1 / kept)};
    for (int64_t batch = 0; batch < a->batches; batch++) {
        int64_t queries = length_of(a, false, batch), keys = length_of(a, true, batch);
        if (queries < 0 || queries > a->queries || keys < 0 || keys > a->keys)
            return diag_fail(step->diag, STATUS_BAD_INPUT,
                             "batch %" PRId64 " has %" PRId64 " queries and %" PRId64
                             " keys; need 0 to %" PRId64 " and 0 to %" PRId64,
                             batch, queries, keys, a->queries, a->keys);
        if (!check_pages(a, ROLE_K, batch, keys) || !check_pages(a, ROLE_V, batch, keys))
            return false;
    }
    return true;
}

void attention_for_blocks(Attention *attention, RangeFunction *function)
{
    int64_t blocks = ceil_div(attention->queries, BLOCK_QUERIES);
    double cost = (double)(MIN(attention->queries, BLOCK_QUERIES) * attention->keys) *
                  (double)(attention->depth + 40);
    g_mutex_init(&attention->lock);
    parallel_for(attention->batches * attention->heads * blocks, cost, function, attention);
    g_mutex_clear(&attention->lock);
}

Block block_at(const Attention *attention, int64_t number)
{
    const SdpaAttributes *options = attention->options;
    int64_t blocks = ceil_div(attention->queries, BLOCK_QUERIES), head = number / blocks;
    Block block = {.attention = attention,
                   .batch = head / attention->heads,
                   .head = head % attention->heads,
                   .first = number % blocks * BLOCK_QUERIES};
    int64_t queries = length_of(attention, false, block.batch);
    block.count = CLAMP(queries - block.first, 0, BLOCK_QUERIES);
    block.row = head * attention->queries + block.first;
    block.end_key = block.live = length_of(attention, true, block.batch);
    block.shift = options->bottom_right ? block.live - queries : 0;
    if (options->left_bound >= 0)
        block.first_key =
            MAX(0, saturating_add(block.first + block.shift + 1, -options->left_bound));
    if (options->right_bound >= 0)
        block.end_key = MIN(block.live, saturating_add(block.first + block.count + block.shift,
                                                       options->right_bound));
    if (block.count == 0 || block.end_key < block.first_key)
        block.end_key = block.first_key;
    return block;
}

int64_t key_place(const Block *block, Role role, int64_t key)
{
    const Attention *a = block->attention;
    const Array *array = a->step->role[role], *table = page_table(a->step, role);
    int64_t entry = block->batch, rows = array->dims[2];
    if (table)
        entry = array_whole(table, block->batch * (table->count / a->batches) + key / rows);
    int64_t head = block->head / (a->heads / array->dims[1]);
    return ((entry * array->dims[1] + head) * rows + key % rows) * array->dims[3];
}

void pack_keys(const Block *block, Role role, int64_t first, int64_t count, bool transpose,
               double *to)
{
    const Array *array = block->attention->step->role[role];
    int64_t depth = array->dims[3];
    for (int64_t j = 0; j < count; j++) {
        const double *row = array->real + key_place(block, role, first + j);
        for (int64_t d = 0; d < depth; d++)
            to[transpose ? d * count + j : j * depth + d] = row[d];
    }
}

int64_t head_place(const Block *block, const Array *array, int64_t i, int64_t j)
{
    const int64_t index[4] = {block->batch, block->head, i, j};
    int64_t place = 0;
    for (int d = MAX(array->rank - 4, 0); d < array->rank; d++) {
        int axis = d + 4 - array->rank;
        int64_t size = array->dims[d];
        if (size > 1)
            place = place * size + index[axis] / (axis == 1 ? block->attention->heads / size : 1);
    }
    return place;
}

double head_value(const Block *block, Role role, double otherwise)
{
    const Array *array = block->attention->step->role[role];
    return array ? array->real[head_place(block, array, 0, 0)] : otherwise;
}

static double alibi_slope(int64_t head, int64_t heads)
{
    int64_t n = 1;
    while (2 * n <= heads)
        n *= 2;
    return exp2((double)(head < n ? -8 * (head + 1) : -4 * (2 * (head - n) + 1)) / (double)n);
}

static bool is_visible(const Block *block, int64_t i, int64_t j)
{
    const SdpaAttributes *options = block->attention->options;
    int64_t past_diagonal = j - (i + block->shift);
    if ((options->right_bound >= 0 && past_diagonal > options->right_bound) ||
        (options->left_bound >= 0 && -past_diagonal >= options->left_bound))
        return false;
    const Array *mask = block->attention->step->role[ROLE_BLOCK_MASK];
    int64_t tile = j / MASK_BLOCK;
    return !mask ||
           (int)mask->real[head_place(block, mask, i / MASK_BLOCK, tile / 8)] >> tile % 8 & 1;
}

void block_scores(const Block *block, int64_t first, int64_t count, double *scores, double *scratch)
{
    const Attention *a = block->attention;
    const Array *bias = a->step->role[ROLE_ATTN_MASK];
    double scale =
        a->scale * head_value(block, ROLE_DESCALE_Q, 1) * head_value(block, ROLE_DESCALE_K, 1);
    double slope = a->options->alibi ? alibi_slope(block->head, a->heads) : 0;

    pack_keys(block, ROLE_K, first, count, true, scratch);
    memset(scores, 0, block->count * count * sizeof *scores);
    dense_multiply(scores, a->step->role[ROLE_Q]->real + block->row * a->depth, scratch,
                   block->count, count, a->depth);
    for (int64_t i = block->first; i < block->first + block->count; i++) {
        for (int64_t j = first; j < first + count; j++, scores++) {
            double added = bias ? bias->real[head_place(block, bias, i, j)] : 0;
            *scores = is_visible(block, i, j) ? scale * *scores + added + slope * (double)(j - i)
                                              : -INFINITY;
        }
    }
}

static uint32_t philox(uint64_t seed, uint64_t counter, uint64_t offset, int word)
{
    uint32_t c[4] = {(uint32_t)counter, counter >> 32, (uint32_t)offset, offset >> 32};
    uint32_t key0 = (uint32_t)seed, key1 = seed >> 32;
    for (int round = 0; round < 10; round++, key0 += 0x9e3779b9, key1 += 0xbb67ae85) {
        uint64_t p0 = UINT64_C(0xd2511f53) * c[0], p1 = UINT64_C(0xcd9e8d57) * c[2];
        c[0] = (uint32_t)(p1 >> 32) ^ c[1] ^ key0;
        c[1] = (uint32_t)p1;
        c[2] = (uint32_t)(p0 >> 32) ^ c[3] ^ key1;
        c[3] = (uint32_t)p0;
    }
    return c[word];
}

double dropout_factor(const Block *block, int64_t i, int64_t j)
{
    const Attention *a = block->attention;
    Array *const *role = a->step->role;
    const Array *mask = role[ROLE_DROPOUT_MASK];
    if (mask)
        return mask->real[head_place(block, mask, i, j)] * a->dropout_scale;
    if (a->options->dropout_probability == 0)
        return 1;
    uint64_t counter = (block->row - block->first + i) * ceil_div(a->keys, 4) + j / 4;
    uint32_t draw = philox(role[ROLE_SEED] ? array_whole(role[ROLE_SEED], 0) : 0, counter,
                           role[ROLE_OFFSET] ? array_whole(role[ROLE_OFFSET], 0) : 0, (int)(j % 4));
    return draw >= floor(a->options->dropout_probability * 0x1p32) ? a->dropout_scale : 0;
}
