/* Integers that depend on symbols alone, as exporters compute shapes with. They stay Extents for as
 * long as the arithmetic allows, so that Reshape and its like can take them. */
#include "import/onnx/build.h"

enum { MOST_SIZES = 4 * MAX_RANK };

Value *sizes_at_places(const Call *c, Value *places, DataType type)
{
    Value *value = value_new(c, type, value_shape(places));
    if (value_is_empty(value))
        return value;
    const int64_t count = value_count(value).max;
    value->places = need_known(c, places, "a size");
    int64_t *integers = ARENA_NEW(c->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        const Extent size = size_at(c, value, i);
        if (!extent_is_fixed(size))
            return value;
        integers[i] = size.factor;
    }
    return op_convert(
        c, op_reshape(c, known_vector(c, (Integers){(int)count, integers}), value_shape(value)),
        type);
}

static Value *new_places(const Call *c, const Extent *sizes, Shape shape)
{
    GArray *table = c->importer->sizes;
    Value *places = value_new(c, TYPE_I64, shape);
    const int64_t count = value_count(places).max;
    spend(c, count * (int64_t)sizeof(Extent));
    int64_t *numbers = ARENA_NEW(c->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        require(c, extent_length(sizes[i]) <= MAX_EXTENT_LENGTH, "a size's formula is too long");
        numbers[i] = table->len;
        g_array_append_val(table, sizes[i]);
    }
    places->data = numbers;
    return places;
}

Value *sizes_value(const Call *c, const Extent *sizes, Shape shape)
{
    return sizes_at_places(c, new_places(c, sizes, shape), TYPE_I64);
}

Value *size_scalar(const Call *c, Extent size)
{
    return extent_is_fixed(size) ? known_integer(c, size.factor)
                                 : sizes_value(c, &size, (Shape){0});
}

bool has_sizes(const Value *value)
{
    const Extent count = value_count(value);
    if (!extent_is_fixed(count) || count.factor > MOST_SIZES || value->type == TYPE_U64)
        return false;
    for (int i = 0; value->data && type_is_float(value->type) && i < count.factor; i++)
        if (real_at(value, i) != (double)integer_at(value, i))
            return false;
    return value->places || value->data || !count.factor;
}

Extent size_at(const Call *c, const Value *value, int64_t i)
{
    if (!value->places)
        return extent_of(integer_at(value, i));
    return g_array_index(c->importer->sizes, Extent, integer_at(value->places, i));
}

Value *places_of(const Call *c, Value *value)
{
    if (value->places)
        return value->places;
    Extent sizes[MOST_SIZES];
    for (int i = 0; i < value_count(value).max; i++)
        sizes[i] = size_at(c, value, i);
    return new_places(c, sizes, value_shape(value));
}

Shape need_shape_of(const Call *c, Value *value, const char *what)
{
    if (!value || !value->places)
        need_known(c, value, what);
    Shape shape = {0};
    for (int64_t i = 0; i < value_count(value).max; i++)
        shape_append(c, &shape, size_at(c, value, i));
    return shape;
}

Extent need_size(const Call *c, Value *value, const char *what)
{
    const Shape shape = need_shape_of(c, value, what);
    require(c, shape.rank == 1, "%s is %s; need one element", what, shown_dims(c, value));
    return shape.dims[0];
}

Extent exact_quotient(const Call *c, Extent a, Extent b, const char *what)
{
    const Check *check = &c->importer->check;
    require(c, b.factor > 0 && (extent_is(a, 0) || extent_divides(b, a)),
            "%s: %s is no multiple of %s", what, size_text(check, a), size_text(check, b));
    return extent_is(a, 0) ? a : extent_div(a, b);
}

/* 1 or 0 if that holds at every value of the symbols, or at none; else -1. */
static int is_at_most(Extent a, Extent b)
{
    return extent_at_most(a, b) ? 1 : extent_at_most(extent_plus(b, 1), a) ? 0 : -1;
}

static int compare(PointwiseMode mode, Extent a, Extent b)
{
    const int below = is_at_most(a, b), above = is_at_most(b, a);
    const int equal = extent_equal(a, b) ? 1 : !below || !above ? 0 : -1;
    const int answer = mode == PW_CMP_EQ || mode == PW_CMP_NEQ  ? equal
                       : mode == PW_CMP_LE || mode == PW_CMP_GT ? below
                                                                : above;
    const bool negates = mode == PW_CMP_NEQ || mode == PW_CMP_GT || mode == PW_CMP_LT;
    return answer >= 0 && negates ? !answer : answer;
}

/* The size is held exactly in that type, and far from overflowing the next step. */
static bool is_moderate(Extent size, DataType type)
{
    const Bounds bounds = extent_bounds(size);
    const int64_t most = type_is_float(type)
                             ? INT64_C(1) << type_info[type].mantissa_bits
                             : (int64_t)MIN(type_info[type].largest, (double)MAX_TENSOR_SIZE);
    return bounds.high <= most && bounds.low >= (type_info[type].lowest < 0 ? -most : 0);
}

static bool divide(PointwiseMode mode, DataType type, Extent a, Extent b, Extent *result)
{
    if (extent_bounds(a).low < 0 || extent_bounds(b).low < 1 ||
        (mode == PW_DIV && type_is_float(type) && !extent_divides(b, a)))
        return false;
    *result = extent_floor_div(a, b);
    if (mode == PW_MOD)
        *result = extent_sub(a, extent_mul(*result, b));
    return true;
}

static bool combine(PointwiseMode mode, DataType type, Extent a, Extent b, Extent *result)
{
    static Extent (*const functions[PW_COUNT])(Extent, Extent) = {[PW_ADD] = extent_add,
                                                                  [PW_SUB] = extent_sub,
                                                                  [PW_MUL] = extent_mul,
                                                                  [PW_MIN] = extent_least,
                                                                  [PW_MAX] = extent_greatest};
    if (!is_moderate(a, TYPE_I64) || !is_moderate(b, TYPE_I64))
        return false;
    if (mode >= PW_CMP_EQ && mode <= PW_CMP_LE) {
        *result = extent_of(compare(mode, a, b));
        return result->factor >= 0;
    }
    if (functions[mode])
        *result = functions[mode](a, b);
    else if (mode == PW_NEG)
        *result = extent_scale(a, -1);
    else if (mode == PW_ABS)
        *result = extent_greatest(a, extent_scale(a, -1));
    else if (mode == PW_IDENTITY || mode == PW_FLOOR || mode == PW_CEIL || mode == PW_ROUND)
        *result = a;
    else if ((mode != PW_DIV && mode != PW_MOD) || !divide(mode, type, a, b, result))
        return false;
    return is_moderate(*result, type);
}

Value *map_sizes(const Call *c, PointwiseMode mode, Value *a, Value *b, DataType type)
{
    b = b ? b : a;
    if (!(a->places || b->places) || !has_sizes(a) || !has_sizes(b))
        return NULL;
    const Shape shape = broadcast_shapes(c, value_shape(a), value_shape(b));
    const int64_t count = extent_product(shape.dims, shape.rank).max;
    if (count > MOST_SIZES)
        return NULL;
    a = op_expand(c, a, shape);
    b = op_expand(c, b, shape);
    Extent results[MOST_SIZES];
    for (int i = 0; i < count; i++)
        if (!combine(mode, type, size_at(c, a, i), size_at(c, b, i), &results[i]))
            return NULL;
    Value *places = new_places(c, results, shape);
    return sizes_at_places(c, places, type);
}

Value *reduce_sizes(const Call *c, ReductionMode mode, Value *x)
{
    static const PointwiseMode steps[] = {
        [REDUCE_ADD] = PW_ADD, [REDUCE_MUL] = PW_MUL, [REDUCE_MIN] = PW_MIN, [REDUCE_MAX] = PW_MAX};
    if (!x->places || x->rank != 1 || mode >= G_N_ELEMENTS(steps))
        return NULL;
    Extent total = size_at(c, x, 0);
    for (int i = 1; i < x->dims[0].max; i++)
        if (!combine(steps[mode], x->type, total, size_at(c, x, i), &total))
            return NULL;
    return sizes_at_places(c, new_places(c, &total, SHAPE(ONE)), x->type);
}

Tensor *sizes_tensor(const Call *c, const Value *value)
{
    const int count = (int)value_count(value).max, chunks = (int)ceil_div(count, MAX_RANK);
    Value **parts = ARENA_NEW(c->arena, Value *, chunks);
    for (int chunk = 0; chunk < chunks; chunk++) {
        Shape sizes = {0};
        for (int i = chunk * MAX_RANK; i < count && sizes.rank < MAX_RANK; i++)
            sizes.dims[sizes.rank++] = size_at(c, value, i);
        Draft draft = draft_node(c, NODE_SIZE, TYPE_I64);
        draft_dims(&draft, OPT_SIZES, sizes);
        parts[chunk] = draft_result(&draft, ROLE_Y, TYPE_I64);
    }
    Value *all = op_reshape(c, op_concat(c, parts, chunks, 0), value_shape(value));
    return op_convert(c, all, value->type)->tensor;
}
