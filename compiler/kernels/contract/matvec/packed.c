/* Recognising a matrix of narrow codes that convert two at a time. */
#include "kernels/contract/matvec/matvec.h"

#include <math.h>

static bool is_computed(const Product *product, const Value *value, int function)
{
    return value->op == OP_MAP && value->function == function &&
           !group_loads_value(product->fusion, product->group, value);
}

/* Looks through the conversions that lose nothing. */
static const Value *unconverted(const Product *product, const Value *value)
{
    while ((is_computed(product, value, FN_CAST) || is_computed(product, value, PW_IDENTITY)) &&
           type_holds(value->type, value->args[0]->exact))
        value = value->args[0];
    return value;
}

static bool is_same_along(const Product *product, const Value *value, Coords at, const Index *lane)
{
    const GArray *loads = group_guarded_loads(product->fusion, product->group, value, at);
    const Value *base = ir_base((Value *)unconverted(product, value));
    return loads->len == 1 && unconverted(product, base)->buffer &&
           access_run(&g_array_index(loads, Access, 0), lane) == RUN_SAME;
}

/* The difference of two int4 is exact in any type of 8 bits that has a sign. */
static const Value *without_zero_point(const Product *product, const Value *codes,
                                       const Value **zero)
{
    const Value *difference = codes;
    while ((is_computed(product, difference, FN_CAST) ||
            is_computed(product, difference, PW_IDENTITY)) &&
           type_holds(difference->type, TYPE_I8))
        difference = difference->args[0];
    if (!is_computed(product, difference, PW_SUB) || difference->args[1]->exact != TYPE_I4)
        return unconverted(product, codes);
    *zero = difference->args[1];
    return unconverted(product, difference->args[0]);
}

/* As in templates/contract/codes.hip. */
static bool converts_in_pairs(DataType codes, const PackedRun *run)
{
    return codes == TYPE_I4 || (!run->zero && type_holds(run->rounded_to, run->scale->exact) &&
                                (codes == TYPE_I8 || codes == TYPE_E4M3 || codes == TYPE_E2M1));
}

bool packed_run(const Product *product, const Operand *matrix, Coords at, const Index *lane,
                PackedRun *run)
{
    const Value *value = matrix->value;
    *run = (PackedRun){0};
    for (; value->op == OP_VIEW && !value->buffer; value = value->args[0]) {
        if (value->view.guard_count && !isnan(value->view.fill))
            return false;
        guards_add(index_pool_arena(product->pool), &run->guard_count, &run->guards, &value->view,
                   at);
        at = coords_at(value->view.map, value->args[0]->rank, at);
    }
    for (int i = 0; i < run->guard_count; i++)
        if (index_uses(run->guards[i].index, lane))
            return false;
    if (!value->dequantized || value->buffer || !is_computed(product, value->args[0], PW_MUL) ||
        value->args[0]->arithmetic != TYPE_F32 ||
        (value->type != TYPE_F16 && value->type != TYPE_BF16) ||
        !type_holds(value->type, product->operands[0].value->exact))
        return false;
    run->at = at;
    run->rounded_to = value->type;
    run->scale = value->args[0]->args[1];
    const Value *codes = without_zero_point(product, value->args[0]->args[0], &run->zero);
    return access_of(product->pool, codes, at, &run->codes) && !run->codes.guard_count &&
           converts_in_pairs(run->codes.buffer->type, run) &&
           type_bytes(run->codes.buffer->type, lane->high + 1) == VECTOR_BYTES &&
           access_run(&run->codes, lane) == RUN_CONTIGUOUS &&
           access_alignment(&run->codes, lane) == VECTOR_BYTES &&
           is_same_along(product, run->scale, at, lane) &&
           (!run->zero || is_same_along(product, run->zero, at, lane));
}
