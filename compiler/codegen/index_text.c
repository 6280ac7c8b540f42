/* Extents, indices and guards as source text. Index is unsigned, and no sum wraps on the way to a
 * value that is used: Index holds the positive terms together, and the others are subtracted last.
 * What may be negative is a signed difference(), and is never divided. */
#include "codegen/kernel_state.h"

#include <inttypes.h>
#include <string.h>

/* Appends the magnitude of `value`, and " * " if `times` follows and there was any. */
static void print_factor(Kernel *kernel, GString *out, Extent value, bool times)
{
    const char *join = "";
    if (ABS(value.factor) != 1 || (extent_is_fixed(value) && !times)) {
        g_string_append_printf(out, "%" PRId64, ABS(value.factor));
        join = " * ";
    }
    for (int i = 0; i < extent_variable_count(value); i++) {
        g_string_append_printf(out, "%s%s", join,
                               kernel_variable(kernel, extent_variable(value, i)));
        join = " * ";
    }
    if (times)
        g_string_append(out, join);
    kernel_reaches(kernel, ABS(value.max));
}

const char *kernel_extent_text(Kernel *kernel, Extent value)
{
    g_autoptr(GString) text = g_string_new(value.factor < 0 ? "-" : "");
    print_factor(kernel, text, value, false);
    bool product = !extent_is_fixed(value) && (value.factor != 1 || strchr(text->str, '*'));
    return arena_printf(kernel->emitter->arena, product ? "(%s)" : "%s", text->str);
}

static const char *lookup_text(Kernel *kernel, const Atom *atom, const char *offset,
                               const char *limit)
{
    Arena *arena = kernel->emitter->arena;
    kernel_include(kernel, "core/lookup.hip");
    if (atom->check)
        kernel_check(kernel, atom->check);
    const char *last = kernel_offset_text(kernel, buffer_last(kernel->emitter->pool, atom->buffer));
    const char *read = arena_printf(arena, "read_index(%s, Index(%s), Index(%s))",
                                    kernel_reads(kernel, atom->buffer), offset, last);
    if (atom->kind == ATOM_LOOKUP)
        return arena_printf(arena, "checked_index<Index>(%s, %s)", read, limit);
    if (atom->shift)
        read = arena_printf(arena, "u64(%s) + %d", read, atom->shift);
    return arena_printf(arena, "index_out_of_range<Index>(%s, %s)", read, limit);
}

static const char *atom_text(Kernel *kernel, const Atom *atom, bool bracket)
{
    Arena *arena = kernel->emitter->arena;
    if (atom->kind == ATOM_VARIABLE)
        return atom->name;
    g_assert(atom->inner);
    const char *inner = kernel_index_text(kernel, atom->inner);
    /* An element of an empty tensor is evaluated too, under a guard that fails. */
    const char *limit = kernel_extent_text(
        kernel, atom->kind == ATOM_OUT_OF_RANGE ? atom->limit : extent_never_zero(atom->limit));
    if (atom->kind == ATOM_CLAMP)
        return arena_printf(arena, "clamp_index<Index>(%s, %s)", inner, limit);
    if (atom->buffer)
        return lookup_text(kernel, atom, inner, limit);
    const char *reciprocal = kernel_reciprocal(kernel, extent_never_zero(atom->limit));
    if (reciprocal)
        return arena_printf(arena, "%s<Index>(%s, %s, %s)",
                            atom->kind == ATOM_DIV ? "divided" : "modulo", inner, limit,
                            reciprocal);
    if (atom->inner->count > 1)
        inner = arena_printf(arena, "(%s)", inner);
    return arena_printf(arena, bracket ? "(%s %c %s)" : "%s %c %s", inner,
                        atom->kind == ATOM_DIV ? '/' : '%', limit);
}

/* Large steps first, as people write addresses; the constant last. */
static int compare_terms(const void *left, const void *right)
{
    const Term *a = left, *b = right;
    if ((a->atom->kind == ATOM_ONE) != (b->atom->kind == ATOM_ONE))
        return a->atom->kind == ATOM_ONE ? 1 : -1;
    return (a->times.max < b->times.max) - (a->times.max > b->times.max);
}

/* The index's terms of one sign, without their signs and joined by `join`; "" if it has none. */
static const char *terms_text(Kernel *kernel, const Index *index, bool negative, const char *join)
{
    g_autoptr(GString) text = g_string_new("");
    g_autoptr(GArray) terms = g_array_new(FALSE, FALSE, sizeof(Term));
    g_array_append_vals(terms, index->terms, (guint)index->count);
    g_array_sort(terms, compare_terms);
    int64_t most = 0;
    for (guint i = 0; i < terms->len; i++) {
        const Term *term = &g_array_index(terms, Term, i);
        if ((term->times.factor < 0) != negative)
            continue;
        bool constant = term->atom->kind == ATOM_ONE;
        g_string_append(text, text->len ? join : "");
        size_t before = text->len;
        print_factor(kernel, text, term->times, !constant);
        if (!constant)
            g_string_append(text, atom_text(kernel, term->atom, text->len > before));
        most = saturating_add(most, saturating_mul(ABS(term->times.max), term->atom->high));
    }
    kernel_reaches(kernel, most);
    return arena_printf(kernel->emitter->arena, "%s", text->str);
}

const char *kernel_offset_text(Kernel *kernel, const Index *index)
{
    const char *added = terms_text(kernel, index, false, " + ");
    const char *subtracted = terms_text(kernel, index, true, " - ");
    return arena_printf(kernel->emitter->arena, "%s%s%s", *added ? added : "0",
                        *subtracted ? " - " : "", subtracted);
}

const char *kernel_index_text(Kernel *kernel, const Index *index)
{
    if (index->low >= 0)
        return kernel_offset_text(kernel, index);
    const char *added = terms_text(kernel, index, false, " + ");
    return arena_printf(kernel->emitter->arena, "difference<Index>(%s, %s)", *added ? added : "0",
                        terms_text(kernel, index, true, " + "));
}

static const char *guard_text(Kernel *kernel, const Guard *guard)
{
    Arena *arena = kernel->emitter->arena;
    const char *index = kernel_index_text(kernel, guard->index);
    if (extent_is(guard->limit, 1))
        return arena_printf(arena, "%s == 0", index);
    return arena_printf(arena, "within<Index>(%s, %s)", index,
                        kernel_extent_text(kernel, guard->limit));
}

const char *kernel_guards_text(Kernel *kernel, int count, const Guard *guards)
{
    g_autoptr(GString) text = g_string_new(count ? "" : "true");
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "%s%s", i ? " && " : "", guard_text(kernel, &guards[i]));
    return arena_printf(kernel->emitter->arena, "%s", text->str);
}
