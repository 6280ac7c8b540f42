/* Building indices in their one canonical form. Division is in index_divide.c. */
#include "ir/index.h"

#include <string.h>

#include "ir/index_pool.h"

struct IndexPool {
    Arena *arena;
    GHashTable *atoms, *indices;
    const Atom *one;
};

static guint mix(guint hash, uint64_t value)
{
    return hash * 1000003U ^ (guint)(value ^ value >> 32);
}

static guint hash_atom(const void *key)
{
    const Atom *atom = key;
    guint hash = mix(mix(atom->kind, (uint64_t)atom->axis), (uint64_t)atom->limit.factor);
    return mix(mix(hash, atom->name ? g_str_hash(atom->name) : 0), (uintptr_t)atom->inner);
}

static gboolean same_atom(const void *left, const void *right)
{
    const Atom *a = left, *b = right;
    return a->kind == b->kind && a->axis == b->axis && a->inner == b->inner &&
           a->buffer == b->buffer && a->shift == b->shift && a->check == b->check &&
           extent_equal(a->limit, b->limit) && g_strcmp0(a->name, b->name) == 0;
}

static guint hash_index(const void *key)
{
    const Index *index = key;
    guint hash = 0;
    for (int i = 0; i < index->count; i++)
        hash = mix(mix(hash, (uint64_t)index->terms[i].atom->id),
                   (uint64_t)index->terms[i].times.factor);
    return hash;
}

static gboolean same_index(const void *left, const void *right)
{
    const Index *a = left, *b = right;
    if (a->count != b->count)
        return FALSE;
    for (int i = 0; i < a->count; i++)
        if (a->terms[i].atom != b->terms[i].atom ||
            !extent_equal(a->terms[i].times, b->terms[i].times))
            return FALSE;
    return TRUE;
}

static const Atom *intern_atom(IndexPool *pool, Atom atom)
{
    Atom *known = g_hash_table_lookup(pool->atoms, &atom);
    if (known)
        return known;
    atom.id = (int)g_hash_table_size(pool->atoms);
    if (atom.name)
        atom.name = arena_printf(pool->arena, "%s", atom.name);
    known = ARENA_COPY(pool->arena, Atom, &atom, 1);
    g_hash_table_add(pool->atoms, known);
    return known;
}

IndexPool *index_pool_new(Arena *arena)
{
    IndexPool *pool = ARENA_NEW(arena, IndexPool, 1);
    pool->arena = arena;
    pool->atoms = arena_table(arena, hash_atom, same_atom);
    pool->indices = arena_table(arena, hash_index, same_index);
    pool->one = intern_atom(pool, (Atom){.kind = ATOM_ONE, .low = 1, .high = 1});
    return pool;
}

Arena *index_pool_arena(IndexPool *pool)
{
    return pool->arena;
}

static int compare_terms(const void *left, const void *right)
{
    const Term *a = left, *b = right;
    if (a->atom != b->atom)
        return a->atom->id - b->atom->id;
    return extent_compare_variables(a->times, b->times);
}

/* Sorts the terms, adds those that are alike and drops zeros. Returns how many are left. */
static int collect(Term *terms, int count)
{
    int kept = 0;
    if (count > 1)
        qsort(terms, (size_t)count, sizeof *terms, compare_terms);
    for (int i = 0; i < count; i++) {
        if (kept && compare_terms(&terms[kept - 1], &terms[i]) == 0) {
            Extent *sum = &terms[kept - 1].times;
            sum->factor = saturating_add(sum->factor, terms[i].times.factor);
            sum->min = saturating_add(sum->min, terms[i].times.min);
            sum->typical = saturating_add(sum->typical, terms[i].times.typical);
            sum->max = saturating_add(sum->max, terms[i].times.max);
        } else {
            terms[kept++] = terms[i];
        }
        kept -= terms[kept - 1].times.factor == 0;
    }
    return kept;
}

static void find_range(Index *index)
{
    for (int i = 0; i < index->count; i++) {
        const Term *term = &index->terms[i];
        int64_t small = saturating_mul(term->times.min, term->atom->low);
        int64_t large = saturating_mul(term->times.max, term->atom->high);
        index->low = saturating_add(index->low, MIN(small, large));
        index->high = saturating_add(index->high, MAX(small, large));
    }
}

const Index *index_sum(IndexPool *pool, Term *terms, int count)
{
    Index index = {.pool = pool, .count = collect(terms, count), .terms = terms};
    const Index *known = g_hash_table_lookup(pool->indices, &index);
    if (known)
        return known;
    known = index_rejoin(pool, terms, index.count);
    if (known)
        return known;
    index.id = (int)g_hash_table_size(pool->indices);
    index.terms = ARENA_COPY(pool->arena, Term, terms, index.count);
    find_range(&index);
    Index *kept = ARENA_COPY(pool->arena, Index, &index, 1);
    g_hash_table_add(pool->indices, kept);
    return kept;
}

const Index *index_of_term(IndexPool *pool, Term term)
{
    return index_sum(pool, &term, 1);
}

const Index *index_of_atom(IndexPool *pool, Atom atom)
{
    if (atom.low == atom.high)
        return index_constant(pool, atom.low);
    return index_of_term(pool, (Term){extent_of(1), intern_atom(pool, atom)});
}

const Index *index_extent(IndexPool *pool, Extent value)
{
    return index_of_term(pool, (Term){value, pool->one});
}

const Index *index_signed_extent(IndexPool *pool, Extent value)
{
    const Extent zero = extent_of(0), opposite = extent_sub(zero, value);
    return index_sub(index_extent(pool, extent_greatest(value, zero)),
                     index_extent(pool, extent_greatest(opposite, zero)));
}

const Index *index_constant(IndexPool *pool, int64_t value)
{
    return index_extent(pool, extent_of(value));
}

static const Index *below(IndexPool *pool, Atom atom, Extent limit)
{
    atom.limit = limit;
    atom.high = MAX(limit.max - 1, 0);
    return index_of_atom(pool, atom);
}

const Index *index_axis(IndexPool *pool, int axis, Extent limit)
{
    return below(pool, (Atom){.kind = ATOM_AXIS, .axis = axis}, limit);
}

const Index *index_variable(IndexPool *pool, const char *name, Extent limit)
{
    return below(pool, (Atom){.kind = ATOM_VARIABLE, .name = name}, limit);
}

const Index *index_lookup(const Buffer *buffer, const Index *offset, Extent limit)
{
    return below(offset->pool, (Atom){.kind = ATOM_LOOKUP, .inner = offset, .buffer = buffer},
                 limit);
}

const Index *index_out_of_range(const Buffer *buffer, const Index *offset, int shift, Extent limit,
                                const IndexCheck *check)
{
    return index_of_atom(offset->pool, (Atom){.kind = ATOM_OUT_OF_RANGE,
                                              .shift = shift,
                                              .inner = offset,
                                              .limit = limit,
                                              .buffer = buffer,
                                              .check = check,
                                              .high = 1});
}

const Index *index_clamp(const Index *a, Extent limit)
{
    if (index_within(a, limit))
        return a;
    if (a->high <= 0)
        return index_constant(a->pool, 0);
    if (extent_is_fixed(limit) && a->low >= limit.factor - 1)
        return index_constant(a->pool, limit.factor - 1);
    return below(a->pool, (Atom){.kind = ATOM_CLAMP, .inner = a}, limit);
}

const Index *index_add(const Index *a, const Index *b)
{
    if (!a->count || !b->count)
        return a->count ? a : b;
    g_autofree Term *terms = g_new(Term, a->count + b->count);
    memcpy(terms, a->terms, (size_t)a->count * sizeof *terms);
    memcpy(terms + a->count, b->terms, (size_t)b->count * sizeof *terms);
    return index_sum(a->pool, terms, a->count + b->count);
}

const Index *index_plus(const Index *a, int64_t b)
{
    return index_add(a, index_constant(a->pool, b));
}

const Index *index_mul(const Index *a, Extent b)
{
    if (!a->count || extent_is(b, 1))
        return a;
    g_autofree Term *terms = g_new(Term, a->count);
    for (int i = 0; i < a->count; i++)
        terms[i] = (Term){extent_mul(a->terms[i].times, b), a->terms[i].atom};
    return index_sum(a->pool, terms, a->count);
}

const Index *index_times(const Index *a, int64_t b)
{
    return index_mul(a, extent_of(b));
}

const Index *index_sub(const Index *a, const Index *b)
{
    return index_add(a, index_times(b, -1));
}
