/* Quotients and remainders of indices, simplified as far as the ranges allow. */
#include "ir/index_pool.h"

static Extent bound_of(const Index *index);

/* An extent that the atom stays below. */
static Extent atom_bound(const Atom *atom)
{
    if (atom->kind == ATOM_DIV) {
        Extent bound = bound_of(atom->inner);
        if (extent_divides(atom->limit, bound))
            return extent_div(bound, atom->limit);
    } else if (atom->kind != ATOM_OUT_OF_RANGE && !extent_is_fixed(atom->limit)) {
        return atom->limit;
    }
    return extent_of(saturating_add(atom->high, 1));
}

/* The same for an index that is not negative. It stays symbolic if the terms are like the digits
 * of a number: all the others together stay below the largest one's step. */
static Extent bound_of(const Index *index)
{
    Extent plain = extent_of(saturating_add(index->high, 1));
    const Term *top = NULL;
    for (int i = 0; i < index->count; i++) {
        const Term *term = &index->terms[i];
        if (term->times.factor < 0)
            return plain;
        if (term->atom->kind != ATOM_ONE && (!top || term->times.max > top->times.max))
            top = term;
    }
    if (!top)
        return plain;
    Extent bound = extent_mul(top->times, atom_bound(top->atom));
    if (extent_is_fixed(bound))
        return plain;
    Term without = {extent_scale(top->times, -1), top->atom};
    const Index *rest = index_add(index, index_of_term(index->pool, without));
    return index_within(rest, top->times) ? bound : plain;
}

bool index_within(const Index *index, Extent limit)
{
    if (index->low < 0)
        return false;
    return index->high < limit.min ||
           (!extent_is_fixed(limit) && extent_at_most(bound_of(index), limit));
}

/* index = whole * divisor + rest, where `rest` is not negative and has the terms that the divisor
 * does not divide. */
typedef struct {
    const Index *whole, *rest;
} Parts;

static Parts split(const Index *index, Extent divisor)
{
    g_autofree Term *whole = g_new(Term, index->count + 1);
    g_autofree Term *rest = g_new(Term, index->count + 1);
    int wholes = 0, rests = 0;
    for (int i = 0; i < index->count; i++) {
        Term term = index->terms[i];
        if (extent_divides(divisor, term.times))
            whole[wholes++] = (Term){extent_div(term.times, divisor), term.atom};
        else
            rest[rests++] = term;
    }
    Parts parts = {index_sum(index->pool, whole, wholes), index_sum(index->pool, rest, rests)};
    int64_t carry = floor_div(parts.rest->low, divisor.factor);
    if (carry < 0 || (carry && extent_is_fixed(divisor))) {
        parts.whole = index_plus(parts.whole, carry);
        parts.rest =
            index_add(parts.rest, index_extent(index->pool, extent_scale(divisor, -carry)));
    }
    return parts;
}

/* Looks for a factor of the divisor such that index = whole * factor + rest with rest < factor:
 * the rest then cannot change the quotient. */
static bool find_factor(const Index *index, Extent divisor, Extent *factor, Parts *parts)
{
    bool found = false;
    int64_t common = divisor.factor;
    for (int i = 0; i <= index->count; i++) {
        Extent candidate = extent_of(common);
        if (i < index->count) {
            if (index->terms[i].atom->kind == ATOM_ONE)
                continue;
            candidate = index->terms[i].times;
            if (candidate.factor < 0 || !extent_divides(candidate, divisor))
                candidate = extent_of(gcd(candidate.factor, divisor.factor));
            common = candidate.factor > 1 ? gcd(common, candidate.factor) : common;
        }
        if (extent_is(candidate, 1) || extent_equal(candidate, divisor) ||
            (found && candidate.max <= factor->max))
            continue;
        Parts tried = split(index, candidate);
        if (index_within(tried.rest, candidate)) {
            found = true;
            *factor = candidate;
            *parts = tried;
        }
    }
    return found;
}

/* For an index that is not negative and has no term that the divisor divides. */
static const Index *quotient(const Index *a, Extent divisor)
{
    if (index_within(a, divisor))
        return index_constant(a->pool, 0);
    Extent factor;
    Parts parts;
    if (find_factor(a, divisor, &factor, &parts))
        return index_div(parts.whole, extent_div(divisor, factor));
    const Atom *only = index_atom(a);
    if (only && only->kind == ATOM_DIV)
        return index_div(only->inner, extent_mul(only->limit, divisor));
    if (only && only->kind == ATOM_MOD && extent_divides(divisor, only->limit))
        return index_mod(index_div(only->inner, divisor), extent_div(only->limit, divisor));

    Atom atom = {.kind = ATOM_DIV, .inner = a, .limit = divisor};
    atom.low = MAX(a->low, 0) / divisor.max;
    atom.high = MIN(a->high / divisor.factor, INT64_MAX - 1);
    atom.high = MIN(atom.high, atom_bound(&atom).max - 1);
    return index_of_atom(a->pool, atom);
}

const Index *index_div(const Index *a, Extent divisor)
{
    if (extent_is(divisor, 1))
        return a;
    Parts parts = split(a, divisor);
    return index_add(parts.whole, quotient(parts.rest, divisor));
}

const Index *index_mod(const Index *a, Extent divisor)
{
    a = split(a, divisor).rest;
    if (index_within(a, divisor))
        return a;
    Extent factor;
    Parts parts;
    if (find_factor(a, divisor, &factor, &parts)) {
        const Index *steps = index_mod(parts.whole, extent_div(divisor, factor));
        return index_add(index_mul(steps, factor), parts.rest);
    }
    const Atom *only = index_atom(a);
    if (only && only->kind == ATOM_MOD && extent_divides(divisor, only->limit))
        return index_mod(only->inner, divisor);
    return index_of_atom(
        a->pool, (Atom){.kind = ATOM_MOD, .inner = a, .limit = divisor, .high = divisor.max - 1});
}

/* What x % n + n * next is, if `next` is x / n or x / n % m. */
static const Index *joined(const Atom *remainder, const Atom *next)
{
    if (next->kind != ATOM_DIV && next->kind != ATOM_MOD)
        return NULL;
    const Index *above = index_div(remainder->inner, remainder->limit);
    if (index_atom(above) == next)
        return remainder->inner;
    if (next->kind != ATOM_MOD)
        return NULL;
    Extent both = extent_mul(remainder->limit, next->limit);
    if (index_atom(index_mod(above, next->limit)) == next)
        return index_mod(remainder->inner, both);
    /* The remainder has lost the terms of x that n divides; `next` still has them. */
    for (int i = 0; i < next->inner->count; i++) {
        const Term *term = &next->inner->terms[i];
        if (term->atom == index_atom(above) && extent_is(term->times, 1)) {
            const Index *lost = index_mul(index_sub(next->inner, above), remainder->limit);
            return index_mod(index_add(lost, remainder->inner), both);
        }
    }
    return NULL;
}

const Index *index_rejoin(IndexPool *pool, const Term *terms, int count)
{
    for (int i = 0; i < count; i++) {
        if (terms[i].atom->kind != ATOM_MOD)
            continue;
        Extent step = extent_mul(terms[i].times, terms[i].atom->limit);
        for (int j = 0; j < count; j++) {
            const Index *whole = j != i && extent_equal(terms[j].times, step)
                                     ? joined(terms[i].atom, terms[j].atom)
                                     : NULL;
            if (!whole)
                continue;
            g_autofree Term *others = g_memdup2(terms, (size_t)count * sizeof *terms);
            others[i].times = others[j].times = extent_of(0);
            return index_add(index_sum(pool, others, count), index_mul(whole, terms[i].times));
        }
    }
    return NULL;
}
