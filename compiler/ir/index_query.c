/* Substituting into indices, and taking them apart. */
#include "ir/index_pool.h"

typedef struct {
    Coords coords;
    const Atom *variable;
    const Index *with;
} Substitution;

static const Index *substitute(const Index *index, const Substitution *change);

static const Index *substitute_atom(IndexPool *pool, const Atom *atom, const Substitution *change)
{
    if (atom == change->variable)
        return change->with;
    if (atom->kind == ATOM_AXIS && change->coords)
        return change->coords[atom->axis];
    const Index *inner = atom->inner ? substitute(atom->inner, change) : NULL;
    if (!inner || inner == atom->inner)
        return index_of_term(pool, (Term){extent_of(1), atom});
    switch (atom->kind) {
    case ATOM_DIV:
        return index_div(inner, atom->limit);
    case ATOM_MOD:
        return index_mod(inner, atom->limit);
    case ATOM_CLAMP:
        return index_clamp(inner, atom->limit);
    case ATOM_OUT_OF_RANGE:
        return index_out_of_range(atom->buffer, inner, atom->shift, atom->limit, atom->check);
    default:
        return index_lookup(atom->buffer, inner, atom->limit);
    }
}

static const Index *substitute(const Index *index, const Substitution *change)
{
    const Index *sum = index_constant(index->pool, 0);
    for (int i = 0; i < index->count; i++) {
        const Term *term = &index->terms[i];
        sum = index_add(sum,
                        index_mul(substitute_atom(index->pool, term->atom, change), term->times));
    }
    return sum;
}

const Index *index_at(const Index *index, Coords coords)
{
    return substitute(index, &(Substitution){.coords = coords});
}

const Index *index_replace(const Index *index, const Index *variable, const Index *with)
{
    if (!index_uses(index, variable))
        return index;
    return substitute(index, &(Substitution){.variable = index_atom(variable), .with = with});
}

bool index_is_constant(const Index *index, int64_t *value)
{
    *value = index->low;
    return index->low == index->high;
}

static bool atom_uses(const Atom *atom, const Index *variable)
{
    return atom == index_atom(variable) || (atom->inner && index_uses(atom->inner, variable));
}

bool index_uses(const Index *index, const Index *variable)
{
    for (int i = 0; variable->count && i < index->count; i++)
        if (atom_uses(index->terms[i].atom, variable))
            return true;
    return false;
}

bool index_reads_memory(const Index *index)
{
    for (int i = 0; i < index->count; i++) {
        const Atom *atom = index->terms[i].atom;
        if (atom->buffer || (atom->inner && index_reads_memory(atom->inner)))
            return true;
    }
    return false;
}

static const Index *filter(const Index *index, const Index *variable, bool using)
{
    g_autofree Term *terms = g_new(Term, index->count + 1);
    int count = 0;
    for (int i = 0; i < index->count; i++)
        if (atom_uses(index->terms[i].atom, variable) == using)
            terms[count++] = index->terms[i];
    return index_sum(index->pool, terms, count);
}

const Index *index_part(const Index *index, const Index *variable)
{
    return filter(index, variable, true);
}

const Index *index_rest(const Index *index, const Index *variable)
{
    return filter(index, variable, false);
}

bool index_stride(const Index *index, const Index *variable, Extent *stride)
{
    const Index *part = index_part(index, variable);
    *stride = part->count ? part->terms[0].times : extent_of(0);
    return !part->count || (part->count == 1 && part->terms[0].atom == index_atom(variable));
}

int64_t index_multiple(const Index *index)
{
    int64_t multiple = 0;
    for (int i = 0; i < index->count; i++)
        multiple = gcd(multiple, index->terms[i].times.factor);
    return multiple;
}

const Index **coords_axes(IndexPool *pool, int rank, const Extent *dims)
{
    const Index **coords = ARENA_NEW(index_pool_arena(pool), const Index *, rank);
    for (int i = 0; i < rank; i++)
        coords[i] = index_axis(pool, i, dims[i]);
    return coords;
}

const Index **coords_at(Coords map, int rank, Coords coords)
{
    if (!rank)
        return NULL;
    const Index **result = ARENA_NEW(index_pool_arena(map[0]->pool), const Index *, rank);
    for (int i = 0; i < rank; i++)
        result[i] = index_at(map[i], coords);
    return result;
}

const Index *coords_flatten(IndexPool *pool, Coords coords, int rank, const Extent *dims)
{
    const Index *flat = index_constant(pool, 0);
    for (int i = 0; i < rank; i++)
        flat = index_add(index_mul(flat, dims[i]), coords[i]);
    return flat;
}

void coords_unflatten(const Index *flat, const int *axes, int count, const Extent *dims,
                      const Index **out)
{
    /* The slowest axis that is not 1 needs no remainder. */
    int first = 0;
    while (first < count && extent_is(dims[axes ? axes[first] : first], 1))
        first++;
    for (int i = count; i-- > 0;) {
        int axis = axes ? axes[i] : i;
        out[axis] = i == first ? flat : index_mod(flat, dims[axis]);
        flat = index_div(flat, dims[axis]);
    }
}

bool index_only_uses(const Index *index, const Index *variable)
{
    for (int i = 0; i < index->count; i++) {
        const Atom *atom = index->terms[i].atom;
        bool known = atom->kind == ATOM_ONE || atom == index_atom(variable) ||
                     (atom->inner && !atom->buffer && extent_is_fixed(atom->limit) &&
                      index_only_uses(atom->inner, variable));
        if (!known || !extent_is_fixed(index->terms[i].times))
            return false;
    }
    return true;
}

int64_t index_value(const Index *index, const int64_t *at)
{
    int64_t sum = 0;
    for (const Term *term = index->terms; term < index->terms + index->count; term++) {
        const Atom *atom = term->atom;
        int64_t value = atom->kind == ATOM_ONE;
        if (atom->kind == ATOM_AXIS) {
            value = at[atom->axis];
        } else if (atom->kind == ATOM_CLAMP) {
            int64_t inner = index_value(atom->inner, at);
            value = CLAMP(inner, 0, atom->limit.typical - 1);
        } else if (atom->kind == ATOM_DIV || atom->kind == ATOM_MOD) {
            int64_t inner = index_value(atom->inner, at), divisor = atom->limit.typical;
            int64_t rest = inner % divisor;
            value = atom->kind == ATOM_DIV ? inner / divisor - (rest < 0)
                                           : rest + (rest < 0 ? divisor : 0);
        }
        sum = saturating_add(sum, saturating_mul(value, term->times.typical));
    }
    return sum;
}

bool index_is_static(const Index *index)
{
    for (const Term *term = index->terms; term < index->terms + index->count; term++) {
        const Atom *atom = term->atom;
        if (!extent_is_fixed(term->times) || atom->buffer ||
            (atom->inner && !(extent_is_fixed(atom->limit) && index_is_static(atom->inner))))
            return false;
    }
    return true;
}
