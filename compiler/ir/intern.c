/* Common subexpressions: equal values are made once. */
#include "ir/intern.h"

#include <string.h>

/* Unlike ==, it tells 0 from -0 and finds a NaN equal to itself. */
static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static guint mix(guint hash, uint64_t value)
{
    return hash * 1000003U ^ (guint)(value ^ value >> 32);
}

static guint hash_value(const void *key)
{
    const Value *value = key;
    guint hash = mix(value->op, value->type);
    for (int i = 0; i < value->arg_count; i++)
        hash = mix(hash, (uint64_t)value->args[i]->id);
    for (int i = 0; i < value->rank; i++)
        hash = mix(hash, (uint64_t)value->dims[i].factor);
    for (int i = 0; value->op == OP_VIEW && i < value->args[0]->rank; i++)
        hash = mix(hash, (uint64_t)value->view.map[i]->id);
    if (value->op == OP_CONSTANT)
        hash = mix(hash, bits_of(value->number.real));
    return value->op == OP_INDEX ? mix(hash, (uint64_t)value->index->id) : hash;
}

static bool same_view(const View *a, const View *b, int source_rank)
{
    bool same = a->guard_count == b->guard_count && bits_of(a->fill) == bits_of(b->fill) &&
                !a->inverse == !b->inverse;
    for (int i = 0; same && i < source_rank; i++)
        same = a->map[i] == b->map[i];
    for (int i = 0; same && i < a->guard_count; i++)
        same = a->guards[i].index == b->guards[i].index &&
               extent_equal(a->guards[i].limit, b->guards[i].limit);
    return same;
}

static gboolean same_value(const void *left, const void *right)
{
    const Value *a = left, *b = right;
    bool same = a->op == b->op && a->type == b->type && a->arg_count == b->arg_count &&
                a->rank == b->rank && extents_equal(a->dims, b->dims, a->rank);
    for (int i = 0; same && i < a->arg_count; i++)
        same = a->args[i] == b->args[i];
    if (!same)
        return FALSE;
    switch (a->op) {
    case OP_CONSTANT:
        return bits_of(a->number.real) == bits_of(b->number.real) &&
               a->number.integer == b->number.integer;
    case OP_INDEX:
        return a->index == b->index;
    case OP_MAP:
        return a->function == b->function;
    case OP_VIEW:
        return same_view(&a->view, &b->view, a->args[0]->rank);
    default:
        return a->reduce.reducer == b->reduce.reducer && a->reduce.field == b->reduce.field &&
               a->reduce.axes == b->reduce.axes && a->reduce.inlined == b->reduce.inlined;
    }
}

static guint hash_value_of_node(const void *key)
{
    const Node *node = ((const Value *)key)->node;
    return mix(hash_value(key), node ? (uint64_t)node->number : 0);
}

static gboolean same_value_of_node(const void *left, const void *right)
{
    return ((const Value *)left)->node == ((const Value *)right)->node && same_value(left, right);
}

GHashTable *intern_table(Arena *arena, bool per_node)
{
    return per_node ? arena_table(arena, hash_value_of_node, same_value_of_node)
                    : arena_table(arena, hash_value, same_value);
}

Value *ir_intern(Ir *ir, Value *draft)
{
    Value *known = g_hash_table_lookup(ir->known, draft);
    if (known) {
        g_ptr_array_set_size(ir->values, draft->id);
        return known;
    }
    draft->interned = true;
    g_hash_table_add(ir->known, draft);
    return draft;
}
