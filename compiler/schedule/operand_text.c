/* Strides are measured, by following a few sample elements through the views down to memory. They
 * are not read from simplified indices, whose form may change with the index algebra. */
#include "schedule/operand_text.h"

#include <inttypes.h>
#include <string.h>

enum { FULL_ALIGNMENT = 16 };

typedef struct {
    const Fusion *fusion;
    const Group *group;
    Arena *arena;
    GString *text;
    GHashTable *visited, *described;
    /* The axes that the kernel walks, less those of size 1. Sample 0 is the first element, and
     * samples 2a + 1 and 2a + 2 are the second and the last along axis a. */
    int rank;
    Extent dims[MAX_IR_RANK];
} Walk;

/* The samples' coordinates in one value. */
typedef struct {
    int64_t **at;
    bool padded;
} Samples;

static Samples samples_new(const Walk *walk, int rank)
{
    Samples samples = {ARENA_NEW(walk->arena, int64_t *, 2 * walk->rank + 1), false};
    for (int s = 0; s <= 2 * walk->rank; s++)
        samples.at[s] = ARENA_NEW(walk->arena, int64_t, rank + 1);
    return samples;
}

/* Makes `value`'s axes the ones that are walked. */
static Samples walk_over(Walk *walk, const Value *value)
{
    walk->rank = 0;
    for (int i = 0; i < value->rank; i++)
        if (!extent_is(value->dims[i], 1))
            walk->dims[walk->rank++] = value->dims[i];
    Samples samples = samples_new(walk, value->rank);
    for (int i = 0, axis = 0; i < value->rank; i++) {
        if (extent_is(value->dims[i], 1))
            continue;
        samples.at[2 * axis + 1][i] = 1;
        samples.at[2 * axis + 2][i] = value->dims[i].typical - 1;
        axis++;
    }
    return samples;
}

static Samples samples_through(const Walk *walk, Samples from, Coords map, int rank)
{
    Samples to = samples_new(walk, rank);
    to.padded = from.padded;
    for (int s = 0; s <= 2 * walk->rank; s++)
        for (int i = 0; i < rank; i++)
            to.at[s][i] = index_value(map[i], from.at[s]);
    return to;
}

/* In elements. `from` may be NULL, for the start of the buffer. */
static int64_t distance(const Buffer *buffer, const int64_t *from, const int64_t *to)
{
    int64_t sum = 0;
    for (int i = 0; i < buffer->rank; i++) {
        int64_t steps = saturating_add(to[i], from ? saturating_mul(from[i], -1) : 0);
        if (!extent_is(buffer->dims[i], 1))
            sum = saturating_add(sum, saturating_mul(steps, buffer->strides[i].typical));
    }
    return sum;
}

static void append_dims(GString *text, const Extent *dims, int rank)
{
    g_string_append_c(text, '[');
    for (int i = 0; i < rank; i++) {
        g_string_append_printf(text, "%s%" PRId64, i ? "," : "", dims[i].typical);
        if (!extent_is_fixed(dims[i]))
            g_string_append_printf(text, "(max=%" PRId64 ")", dims[i].max);
    }
    g_string_append_c(text, ']');
}

static void append_layout(GString *text, const Walk *walk, const Buffer *buffer, Samples samples)
{
    Extent dims[MAX_IR_RANK] = {0}, strides[MAX_IR_RANK] = {0};
    bool packed = true, even = true;
    int64_t inner_elements = 1;
    for (int axis = walk->rank; axis-- > 0;) {
        int64_t stride = distance(buffer, samples.at[0], samples.at[2 * axis + 1]);
        int64_t span = distance(buffer, samples.at[0], samples.at[2 * axis + 2]);
        bool moves = stride || span;
        dims[axis] = moves ? walk->dims[axis] : extent_of(1);
        strides[axis] = extent_of(stride);
        packed &= !moves || stride == inner_elements;
        even &= span == saturating_mul(stride, walk->dims[axis].typical - 1);
        inner_elements = saturating_mul(inner_elements, dims[axis].typical);
    }
    append_dims(text, dims, walk->rank);
    if (!packed)
        append_dims(g_string_append_c(text, ':'), strides, walk->rank);
    if (!even)
        append_dims(g_string_append_c(text, '/'), buffer->dims, buffer->rank);
}

/* Returns text that the walk's arena owns. */
static char *operand_text(const Walk *walk, const Buffer *buffer, Samples samples)
{
    GString *text = arena_text(walk->arena);
    g_string_append(text, type_info[buffer->type].json);
    append_layout(text, walk, buffer, samples);
    enum { FULL_BITS = 8 * FULL_ALIGNMENT };
    int64_t first = distance(buffer, NULL, samples.at[0]) % FULL_BITS;
    int64_t bits = gcd(8 * (int64_t)MIN(buffer->alignment, FULL_ALIGNMENT),
                       ABS(first) * type_info[buffer->type].bits);
    if (bits < FULL_BITS)
        g_string_append_printf(text, ":align=%" PRId64, bits / 8);
    g_string_append(text, samples.padded ? ":padded" : "");
    g_string_append(text, buffer->ragged_offsets ? ":ragged" : "");
    return text->str;
}

/* A buffer that is read twice in the same way is shown once. */
static void describe_loads(Walk *walk, const Value *value, Samples samples)
{
    if (group_loads_value(walk->fusion, walk->group, value)) {
        char *text = operand_text(walk, value->buffer, samples);
        if (g_hash_table_add(walk->described, arena_printf(walk->arena, "%d %s", value->id, text)))
            g_string_append_printf(walk->text, " %s", text);
    } else if (!g_hash_table_add(walk->visited, (void *)value)) {
        return;
    } else if (value->op == OP_VIEW) {
        samples.padded |= value->view.guard_count > 0;
        describe_loads(walk, value->args[0],
                       samples_through(walk, samples, value->view.map, value->args[0]->rank));
    } else if (value->op == OP_STORE) {
        describe_loads(walk, value->args[0], samples);
    } else if (value->op == OP_MAP) {
        for (int i = 0; i < value->arg_count; i++)
            describe_loads(walk, value->args[i], samples);
    }
}

/* An epilogue walks the axes of the result that it follows from. */
static Samples walk_store(Walk *walk, const Store *store)
{
    if (!store->root)
        return walk_over(walk, store->value);
    return samples_through(walk, walk_over(walk, store->root), store->at, store->value->rank);
}

void describe_operands(GString *text, const Fusion *fusion, const Group *group)
{
    g_autoptr(Arena) arena = arena_new();
    Walk walk = {fusion,
                 group,
                 arena,
                 text,
                 arena_table(arena, NULL, NULL),
                 .described = arena_table(arena, g_str_hash, g_str_equal)};
    for (guint i = 0; i < group->anchors->len; i++) {
        const Value *anchor = group->anchors->pdata[i];
        for (int arg = 0; arg < anchor->arg_count; arg++)
            describe_loads(&walk, anchor->args[arg], walk_over(&walk, anchor->args[arg]));
    }
    for (guint i = 0; i < group->stores->len; i++) {
        const Store *store = group->stores->pdata[i];
        describe_loads(&walk, store->value, walk_store(&walk, store));
    }
    g_string_append(text, " ->");
    for (guint i = 0; i < group->stores->len; i++) {
        const Store *store = group->stores->pdata[i];
        Samples samples = walk_store(&walk, store);
        g_string_append_printf(text, " %s", operand_text(&walk, store->value->buffer, samples));
    }
}
