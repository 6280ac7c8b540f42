#include "model/formulas.h"

struct Formulas {
    Arena *arena;
    const ModelFile *file;
    const Symbol *symbols;
    const Size **sizes;
    /* Most formulas are of the workspace, and are never asked for as extents. */
    Extent *extents;
    bool *has_extent;
};

const Size *formulas_size(const Formulas *formulas, SizeRef ref)
{
    return ref & FORMULA_BIT ? formulas->sizes[ref & ~FORMULA_BIT]
                             : size_constant(formulas->arena, formulas->file->constants[ref]);
}

Formulas *formulas_read(Arena *arena, const ModelFile *file, const Symbol *symbols)
{
    const uint64_t count = file->count[TABLE_FORMULAS];
    Formulas formulas = {arena,
                         file,
                         symbols,
                         ARENA_NEW(arena, const Size *, count),
                         ARENA_NEW(arena, Extent, count),
                         ARENA_NEW(arena, bool, count)};
    for (uint64_t i = 0; i < count; i++) {
        const FileFormula *formula = &file->formulas[i];
        if (formula->op == OP_SYMBOL) {
            formulas.extents[i] = extent_symbol((int)formula->a, &symbols[formula->a]);
            formulas.has_extent[i] = true;
            formulas.sizes[i] = size_of(arena, formulas.extents[i]);
            continue;
        }
        const Size *b = formulas_size(&formulas, formula->b);
        if (formula->op == OP_CEIL_DIV && (b->typical <= 0 || b->max <= 0))
            return NULL;
        formulas.sizes[i] =
            size_apply(arena, (SizeKind)formula->op, formulas_size(&formulas, formula->a), b);
    }
    return ARENA_COPY(arena, Formulas, &formulas, 1);
}

static bool is_usable(Extent extent)
{
    const Bounds bounds = extent_bounds(extent);
    return extent_length(extent) <= 4 * (int64_t)MAX_EXTENT_LENGTH && bounds.low > -INT64_MAX &&
           bounds.high < INT64_MAX;
}

static bool find_extent(Formulas *formulas, SizeRef ref, int depth, Extent *extent)
{
    static Extent (*const operators[])(Extent, Extent) = {[OP_ADD] = extent_add,
                                                          [OP_MUL] = extent_mul,
                                                          [OP_CEIL_DIV] = extent_ceil_div,
                                                          [OP_LEAST] = extent_least,
                                                          [OP_GREATEST] = extent_greatest};
    const uint32_t number = ref & ~FORMULA_BIT;
    if (!(ref & FORMULA_BIT)) {
        const int64_t value = formulas->file->constants[number];
        *extent = extent_of(MAX(value, -INT64_MAX));
        return is_usable(*extent);
    }
    if (!formulas->has_extent[number]) {
        const FileFormula *formula = &formulas->file->formulas[number];
        Extent a, b;
        if (depth > MAX_EXTENT_LENGTH || !find_extent(formulas, formula->a, depth + 1, &a) ||
            !find_extent(formulas, formula->b, depth + 1, &b) ||
            (formula->op == OP_CEIL_DIV && b.factor < 1))
            return false;
        formulas->extents[number] = operators[formula->op](a, b);
        formulas->has_extent[number] = true;
    }
    return is_usable(*extent = formulas->extents[number]);
}

bool formulas_extent(Formulas *formulas, SizeRef ref, Extent *extent)
{
    return find_extent(formulas, ref, 0, extent);
}
