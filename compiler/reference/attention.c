/* Attention, forward and backward. */
#include "reference/product.h"
#include "reference/rounding.h"
#include "reference/scores.h"

static void fill(Array *array, double value)
{
    for (int64_t i = 0; array && i < array->count; i++)
        array->real[i] = value;
}

static void store(Array *array, int64_t i, double value)
{
    if (array)
        array->real[i] = value;
}

static void dump_blocks(void *context, int64_t begin, int64_t end)
{
    const Attention *a = context;
    for (int64_t number = begin; number < end; number++) {
        Block block = block_at(a, number);
        double *dump = a->step->role[ROLE_RNG_DUMP]->real + block.row * a->keys;
        for (int64_t i = block.first; i < MIN(block.first + BLOCK_QUERIES, a->queries); i++)
            for (int64_t j = 0; j < a->keys; j++)
                *dump++ = dropout_factor(&block, i, j) != 0;
    }
}

/* One row's softmax. */
typedef struct {
    double max, sum;
} Row;

/* Turns a chunk's scores into the weights of V's rows. Returns the largest e. */
static double weigh_chunk(const Block *block, int64_t first, int64_t count, double *scores,
                          Row *rows)
{
    const Step *step = block->attention->step;
    DataType type = node_tensor(step->node, ROLE_Q)->type;
    double up = step_scalar(step, ROLE_SCALE_S, 1), down = step_scalar(step, ROLE_DESCALE_S, 1);
    double largest = 0;
    for (int64_t i = 0; i < block->count; i++) {
        for (int64_t j = first; j < first + count; j++, scores++) {
            double e = *scores == -INFINITY ? 0 : exp(*scores - rows[i].max);
            rows[i].sum += e;
            largest = max_with_nan(largest, e);
            if (step->role[ROLE_SCALE_S])
                e = type_round(type, round_in_node(step, e * up));
            *scores = e * down * dropout_factor(block, block->first + i, j);
        }
    }
    return largest;
}

static void finish_rows(Attention *a, const Block *block, const Row *rows, double largest_e)
{
    Array *const *role = a->step->role;
    double sink = head_value(block, ROLE_SINK_TOKEN, -INFINITY), largest_o = 0;
    double descale = head_value(block, ROLE_DESCALE_V, 1),
           scale = head_value(block, ROLE_SCALE_O, 1);
    for (int64_t i = 0; i < block->count; i++) {
        if (rows[i].max == -INFINITY)
            continue;
        double sum = rows[i].sum + exp(sink - rows[i].max);
        double *o = role[ROLE_O]->real + (block->row + i) * a->value_depth;
        for (int64_t d = 0; d < a->value_depth; d++) {
            o[d] *= descale / sum;
            largest_o = max_with_nan(largest_o, fabs(o[d]));
            o[d] *= scale;
        }
        store(role[ROLE_MAX], block->row + i, rows[i].max);
        store(role[ROLE_SUM_EXP], block->row + i, sum);
        store(role[ROLE_STATS], block->row + i, rows[i].max + log(sum));
    }
    g_mutex_lock(&a->lock);
    store(role[ROLE_AMAX_S], 0, max_with_nan(step_scalar(a->step, ROLE_AMAX_S, 0), largest_e));
    store(role[ROLE_AMAX_O], 0, max_with_nan(step_scalar(a->step, ROLE_AMAX_O, 0), largest_o));
    g_mutex_unlock(&a->lock);
}

static void forward_blocks(void *context, int64_t begin, int64_t end)
{
    Attention *a = context;
    g_autofree double *scores = g_new(double, MIN(a->queries, BLOCK_QUERIES) * a->keys);
    g_autofree double *scratch = g_new(double, MAX(a->depth, a->value_depth) * CHUNK_KEYS);
    for (int64_t number = begin; number < end; number++) {
        Block block = block_at(a, number);
        Row rows[BLOCK_QUERIES];
        for (int64_t i = 0; i < block.count; i++)
            rows[i] = (Row){head_value(&block, ROLE_SINK_TOKEN, -INFINITY), 0};

        for (int64_t key = block.first_key; key < block.end_key; key += CHUNK_KEYS) {
            int64_t count = MIN(CHUNK_KEYS, block.end_key - key);
            double *chunk = scores + key * block.count;
            block_scores(&block, key, count, chunk, scratch);
            for (int64_t i = 0; i < block.count; i++)
                rows[i].max =
                    max_with_nan(rows[i].max, reduce_values(REDUCE_MAX, chunk + i * count, count));
        }
        double largest_e = 0;
        for (int64_t key = block.first_key; key < block.end_key; key += CHUNK_KEYS) {
            int64_t count = MIN(CHUNK_KEYS, block.end_key - key);
            double *chunk = scores + key * block.count;
            largest_e = max_with_nan(largest_e, weigh_chunk(&block, key, count, chunk, rows));
            pack_keys(&block, ROLE_V, key, count, false, scratch);
            dense_multiply(a->step->role[ROLE_O]->real + block.row * a->value_depth, chunk, scratch,
                           block.count, a->value_depth, count);
        }
        finish_rows(a, &block, rows, largest_e);
    }
}

static bool attend(const Step *step, RangeFunction *blocks)
{
    Attention attention;
    if (!attention_start(&attention, step))
        return false;
    attention.value_rms = step->variant ? array_rms(step->role[ROLE_V]) : 0;
    attention_for_blocks(&attention, blocks);
    if (step->role[ROLE_RNG_DUMP])
        attention_for_blocks(&attention, dump_blocks);
    return true;
}

bool evaluate_sdpa(Step *step)
{
    fill(step->role[ROLE_STATS], -INFINITY);
    fill(step->role[ROLE_MAX], -INFINITY);
    return attend(step, forward_blocks);
}

/* A block of queries against `count` keys from `first`. */
typedef struct {
    Block block;
    int64_t first, count;
    double delta[BLOCK_QUERIES];
    double p[TILE_SCORES], ds[TILE_SCORES], turned[TILE_SCORES];
    double *scratch;
} Tile;

/* Adds `scale` * tile^T * rows to the gradient of K or V. */
static void add_to_keys(Attention *a, Tile *t, const double *tile, Role rows, Role keys,
                        Array *gradient, double scale)
{
    const Block *block = &t->block;
    int64_t depth = gradient->dims[3];
    for (int64_t i = 0; i < block->count; i++)
        for (int64_t j = 0; j < t->count; j++)
            t->turned[j * block->count + i] = tile[i * t->count + j];
    memset(t->scratch, 0, t->count * depth * sizeof(double));
    dense_multiply(t->scratch, t->turned, a->step->role[rows]->real + block->row * depth, t->count,
                   depth, block->count);
    g_mutex_lock(&a->lock);
    for (int64_t j = 0; j < t->count; j++) {
        double *to = gradient->real + key_place(block, keys, t->first + j);
        for (int64_t d = 0; d < depth; d++)
            to[d] += scale * t->scratch[j * depth + d];
    }
    g_mutex_unlock(&a->lock);
}

static void add_to_bias(Attention *a, const Tile *t, Array *dbias)
{
    g_mutex_lock(&a->lock);
    for (int64_t i = 0; i < t->block.count; i++)
        for (int64_t j = 0; j < t->count; j++)
            dbias->real[head_place(&t->block, dbias, t->block.first + i, t->first + j)] +=
                t->ds[i * t->count + j];
    g_mutex_unlock(&a->lock);
}

static void backward_tile(Attention *a, Tile *t)
{
    Array *const *role = a->step->role;
    const Block *block = &t->block;
    block_scores(block, t->first, t->count, t->p, t->scratch);
    pack_keys(block, ROLE_V, t->first, t->count, true, t->scratch);
    memset(t->ds, 0, block->count * t->count * sizeof(double));
    dense_multiply(t->ds, role[ROLE_DO]->real + block->row * a->value_depth, t->scratch,
                   block->count, t->count, a->value_depth);
    for (int64_t i = 0, at = 0; i < block->count; i++) {
        double stats = role[ROLE_STATS]->real[block->row + i];
        for (int64_t j = t->first; j < t->first + t->count; j++, at++) {
            bool hidden = t->p[at] == -INFINITY || stats == -INFINITY;
            double p = hidden ? 0 : exp(t->p[at] - stats);
            double factor = dropout_factor(block, block->first + i, j);
            t->ds[at] = hidden ? 0 : p * (t->ds[at] * factor - t->delta[i]);
            t->p[at] = p * factor;
        }
    }
    pack_keys(block, ROLE_K, t->first, t->count, false, t->scratch);
    dense_multiply(role[ROLE_DQ]->real + block->row * a->depth, t->ds, t->scratch, block->count,
                   a->depth, t->count);
    add_to_keys(a, t, t->ds, ROLE_Q, ROLE_K, role[ROLE_DK], a->scale);
    add_to_keys(a, t, t->p, ROLE_DO, ROLE_V, role[ROLE_DV], 1);
    if (role[ROLE_DBIAS])
        add_to_bias(a, t, role[ROLE_DBIAS]);
}

static void add_to_sink(Attention *a, const Tile *t, Array *dsink)
{
    double sink = head_value(&t->block, ROLE_SINK_TOKEN, -INFINITY);
    const double *stats = a->step->role[ROLE_STATS]->real + t->block.row;
    g_mutex_lock(&a->lock);
    for (int64_t i = 0; i < t->block.count; i++)
        if (stats[i] != -INFINITY)
            dsink->real[head_place(&t->block, dsink, 0, 0)] -= exp(sink - stats[i]) * t->delta[i];
    g_mutex_unlock(&a->lock);
}

/* What the rounding of o may add to a row's dot(do, o). */
static double error_from_o(const Attention *a, int64_t row)
{
    const Step *step = a->step;
    double squares = 0;
    for (int64_t d = row * a->value_depth; d < (row + 1) * a->value_depth; d++)
        squares += pow(step->role[ROLE_DO]->real[d] * step->role[ROLE_O]->real[d], 2);
    return inherited_error(step, node_tensor(step->node, ROLE_O), sqrt(squares));
}

/* dot(do, o). Over a row it cancels the products dot(do, v), so it stands for their errors too.
 * Nothing else is left where a gradient is 0: with one key, or for a bias that all keys share. */
static double row_delta(const Block *block, int64_t row)
{
    const Attention *a = block->attention;
    const Step *step = a->step;
    double sum = 0, magnitude = 0;
    for (int64_t d = row * a->value_depth; d < (row + 1) * a->value_depth; d++) {
        double gradient = step->role[ROLE_DO]->real[d], o = step->role[ROLE_O]->real[d];
        sum += gradient * o;
        magnitude += fabs(gradient) * MAX(fabs(o), a->value_rms);
    }
    return round_sum_in_node(step, sum, magnitude) + (block->live == 1 ? error_from_o(a, row) : 0);
}

static void add_error_to_shared_bias(Attention *a, const Block *block, Array *dbias)
{
    g_mutex_lock(&a->lock);
    for (int64_t i = 0; i < block->count; i++)
        dbias->real[head_place(block, dbias, block->first + i, 0)] +=
            error_from_o(a, block->row + i);
    g_mutex_unlock(&a->lock);
}

static void backward_blocks(void *context, int64_t begin, int64_t end)
{
    Attention *a = context;
    Array *const *role = a->step->role;
    g_autofree Tile *t = g_new(Tile, 1);
    g_autofree double *scratch = t->scratch =
        g_new(double, MAX(a->depth, a->value_depth) * CHUNK_KEYS);
    for (int64_t number = begin; number < end; number++) {
        const Block block = t->block = block_at(a, number);
        for (int64_t i = 0; i < block.count; i++)
            t->delta[i] = row_delta(&block, block.row + i);
        for (t->first = block.first_key; t->first < block.end_key; t->first += CHUNK_KEYS) {
            t->count = MIN(CHUNK_KEYS, block.end_key - t->first);
            backward_tile(a, t);
        }
        for (int64_t i = block.row * a->depth; i < (block.row + block.count) * a->depth; i++)
            role[ROLE_DQ]->real[i] *= a->scale;
        Array *dbias = role[ROLE_DBIAS];
        if (a->step->variant && dbias && dbias->dims[dbias->rank - 1] == 1 && block.live > 1)
            add_error_to_shared_bias(a, &block, dbias);
        if (role[ROLE_DSINK_TOKEN])
            add_to_sink(a, t, role[ROLE_DSINK_TOKEN]);
    }
}

bool evaluate_sdpa_bwd(Step *step)
{
    return attend(step, backward_blocks);
}
