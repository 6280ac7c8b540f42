#include "reference/sequences.h"

#include "reference/random.h"
#include "tensors/layout.h"

#include <math.h>

/* Queries or keys: the roles that tell their lengths, and those that have a row for each. */
typedef struct {
    Role lengths, totals;
    int row_roles;
    Role rows[7];
} Side;

static const Side sides[2] = {
    {ROLE_SEQ_LEN_Q,
     ROLE_CU_SEQ_LEN_Q,
     7,
     {ROLE_Q, ROLE_DO, ROLE_O, ROLE_DQ, ROLE_STATS, ROLE_MAX, ROLE_SUM_EXP}},
    {ROLE_SEQ_LEN_KV, ROLE_CU_SEQ_LEN_KV, 4, {ROLE_K, ROLE_V, ROLE_DK, ROLE_DV}},
};
static const Role page_tables[2] = {ROLE_PAGE_TABLE_K, ROLE_PAGE_TABLE_V};

static bool is_attention(const Node *node)
{
    return node->kind == NODE_SDPA || node->kind == NODE_SDPA_BWD;
}

/* NULL unless the caller binds it. */
static HostTensor *host_of(const Sequences *s, const Tensor *tensor)
{
    return tensor && tensor_is_bound(tensor) ? tensor_set_find(s->set, tensor->uid) : NULL;
}

static bool is_missing(const HostTensor *tensor)
{
    return tensor && !tensor->is_output && !tensor->data;
}

static int64_t dim_of(const Sequences *s, const Node *node, Role role, int axis)
{
    return extent_value(node_tensor(node, role)->dims[axis], s->set->symbols);
}

static int64_t longest(const Sequences *s, const Node *node, int side)
{
    if (side == 0)
        return dim_of(s, node, ROLE_Q, 2);
    /* A stripped model does not say how many keys there are. */
    int64_t keys = extent_value(node->sdpa.keys, s->set->symbols), room = INT64_MAX;
    for (int i = 0; i < 2; i++) {
        const HostTensor *table = host_of(s, node_tensor(node, page_tables[i]));
        int64_t pages = table ? host_count(table) / table->dims[0] : 1;
        room = MIN(room, pages * dim_of(s, node, sides[1].rows[i], 2));
    }
    return keys > 0 ? MIN(keys, room) : room;
}

/* Among several sequences, one may be empty. */
static int64_t random_length(const Sequences *s, int side, int64_t batch, int64_t most)
{
    uint64_t stream = random_bits(s->seed, side);
    if (s->full)
        return most;
    if (batch >= 2 && random_unit(~stream, batch) < 0.125)
        return 0;
    return random_between(stream, batch, ceil_div(most, 4), most);
}

static int64_t length_of(const Sequences *s, const Node *node, int side, int64_t batch)
{
    const Tensor *constant = node_tensor(node, sides[side].lengths);
    const HostTensor *lengths = host_of(s, constant);
    const HostTensor *totals = host_of(s, node_tensor(node, sides[side].totals));
    if (constant && constant->kind == TENSOR_CONSTANT)
        return constant->value.integer;
    if (lengths && lengths->data)
        return host_get_integer(lengths, batch);
    if (totals && totals->data)
        return host_get_integer(totals, batch + 1) - host_get_integer(totals, batch);
    bool varies = lengths || totals;
    for (int i = 0; i < sides[side].row_roles; i++) {
        const HostTensor *rows = host_of(s, node_tensor(node, sides[side].rows[i]));
        if (rows && rows->ragged_offsets && rows->ragged_offsets->data)
            return layout_ragged_rows(rows, batch);
        varies |= rows && rows->ragged_offsets;
    }
    int64_t most = longest(s, node, side);
    return varies ? random_length(s, side, batch, most) : most;
}

/* Running totals of the lengths, each times `row` and divided by `unit`. */
static bool fill_totals(const Sequences *s, HostTensor *totals, const int64_t *lengths, int64_t row,
                        int64_t unit)
{
    if (!is_missing(totals))
        return true;
    if (!host_allocate(s->set, totals, s->diag))
        return false;
    for (int64_t b = 1; b < host_count(totals); b++)
        host_set_integer(totals, b,
                         host_get_integer(totals, b - 1) + ceil_div(lengths[b - 1] * row, unit));
    return true;
}

static bool fill_offsets(const Sequences *s, const HostTensor *tensor, const int64_t *lengths)
{
    return !tensor || !tensor->ragged_offsets ||
           fill_totals(s, (HostTensor *)tensor->ragged_offsets, lengths, tensor->strides[2],
                       tensor->ragged_multiplier);
}

/* Pages come in a shuffled order, and entries that are not in use name no page at all. */
static bool fill_page_table(const Sequences *s, const Node *node, int which, const int64_t *lengths)
{
    HostTensor *table = host_of(s, node_tensor(node, page_tables[which]));
    if (!is_missing(table))
        return true;
    if (!host_allocate(s->set, table, s->diag))
        return false;
    int64_t pages = MIN(dim_of(s, node, sides[1].rows[which], 0), INT32_MAX);
    const Tensor *other = node_tensor(node, page_tables[!which]);
    if (other && other->uid == table->uid)
        pages = MIN(pages, dim_of(s, node, sides[1].rows[!which], 0));
    int64_t size = dim_of(s, node, sides[1].rows[which], 2),
            entries = host_count(table) / table->dims[0];
    int64_t step = random_between(s->seed, table->uid, 1, pages), page = 0;
    while (gcd(step, pages) > 1)
        step++;
    for (int64_t i = 0; i < host_count(table); i++) {
        bool used = i % entries * size < lengths[i / entries] ||
                    other == node_tensor(node, page_tables[which]);
        page = used ? (page + step) % pages : page;
        host_set_integer(table, i, used ? page : INT32_MAX);
    }
    return true;
}

static bool fill_side(const Sequences *s, const Node *node, int side)
{
    int64_t batches = dim_of(s, node, ROLE_Q, 0);
    g_autofree int64_t *lengths = g_new0(int64_t, batches);
    for (int64_t b = 0; b < batches; b++)
        lengths[b] = length_of(s, node, side, b);

    HostTensor *given = host_of(s, node_tensor(node, sides[side].lengths));
    if (is_missing(given)) {
        if (!host_allocate(s->set, given, s->diag))
            return false;
        for (int64_t b = 0; b < batches; b++)
            host_set_integer(given, b, lengths[b]);
    }
    bool ok = fill_totals(s, host_of(s, node_tensor(node, sides[side].totals)), lengths, 1, 1);
    for (int i = 0; ok && i < sides[side].row_roles; i++)
        ok = fill_offsets(s, host_of(s, node_tensor(node, sides[side].rows[i])), lengths);
    for (int which = 0; ok && side == 1 && which < 2; which++)
        ok = fill_page_table(s, node, which, lengths);
    return ok;
}

bool sequences_generate(const Sequences *sequences)
{
    const Sequences *s = sequences;
    for (int n = 0; n < s->graph->node_count; n++) {
        const Node *node = s->graph->nodes[n];
        if (is_attention(node) && !(fill_side(s, node, 0) && fill_side(s, node, 1)))
            return false;
    }
    /* Such as the result of an epilogue, which gets the queries' lengths. */
    for (int i = 0; i < s->set->count; i++) {
        const HostTensor *tensor = s->set->tensors[i];
        if (!is_missing(tensor->ragged_offsets))
            continue;
        g_autofree int64_t *lengths = g_new0(int64_t, tensor->dims[0]);
        for (int64_t b = 0; b < tensor->dims[0]; b++)
            lengths[b] = random_length(s, 0, b, tensor->dims[2]);
        if (!fill_offsets(s, tensor, lengths))
            return false;
    }
    return true;
}

static void poison_rows(const Sequences *s, const Node *node, int side, HostTensor *tensor)
{
    int64_t row = tensor->dims[3], head = tensor->dims[2] * row;
    for (int64_t h = 0; h < tensor->dims[0] * tensor->dims[1]; h++) {
        int64_t length = length_of(s, node, side, h / tensor->dims[1]);
        for (int64_t i = CLAMP(length, 0, tensor->dims[2]) * row; i < head; i++)
            host_set(tensor, h * head + i, NAN);
    }
}

void sequences_poison_padding(const Sequences *sequences, const bool *replaceable)
{
    const Graph *graph = sequences->graph;
    g_autofree int *readers = g_new0(int, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++)
        for (int p = 0; p < graph->nodes[n]->port_count; p++)
            readers[graph->nodes[n]->ports[p].tensor->number]++;
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        for (int i = 0; is_attention(node) && i < 4; i++) {
            int side = i / 2;
            const Tensor *tensor = node_tensor(node, sides[side].rows[i % 2]);
            bool paged = side == 1 && node_tensor(node, page_tables[i % 2]);
            if (tensor && replaceable[tensor->number] && readers[tensor->number] == 1 && !paged &&
                !tensor->ragged_offsets)
                poison_rows(sequences, node, side, host_of(sequences, tensor));
        }
    }
}
