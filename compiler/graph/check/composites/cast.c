/* Conversion as C and PyTorch do it. An identity node rounds to the nearest value and saturates;
 * a cast truncates a real number, and wraps an integer that does not fit. */
#include "graph/check/composites/composite.h"

/* C leaves NaN and overflow undefined here, so this gives what x86 does: the least value of the
 * register, which has 64 bits for int64, uint32 and uint8, and else 32. `into` is NULL unless the
 * register is the result. */
static Tensor *whole_part(const Expansion *e, DataType register_type, Tensor *into)
{
    const double least = type_info[register_type].lowest;
    Tensor *magnitude = step(e, PW_ABS, e->x, NULL, e->x->type);
    Tensor *fits = step(e, PW_CMP_LT, magnitude, step_number(e, -least), TYPE_BOOL);
    Tensor *whole = step_truncate(e, e->x, step_result(e, e->x->type));
    return step_select(e, fits, whole, step_number(e, least),
                       into ? into : step_result(e, register_type));
}

void expand_cast(const Expansion *e)
{
    Tensor *x = e->x;
    const DataType type = e->y->type;
    if ((type == TYPE_F16 || type == TYPE_BF16) && !type_holds(TYPE_F32, x->type))
        x = step(e, PW_IDENTITY, x, NULL, TYPE_F32);
    const bool to_integer = type_info[type].kind == CLASS_INTEGER;
    if (type == TYPE_U64 && type_is_float(x->type)) {
        Tensor *is_large = step_by(e, PW_CMP_GE, x, MIN(0x1p63, type_info[x->type].largest));
        x = step_select(e, is_large, step(e, PW_IDENTITY, x, NULL, TYPE_U64),
                        whole_part(e, TYPE_I64, NULL), step_result(e, TYPE_U64));
    } else if (to_integer && type_is_float(x->type)) {
        const DataType register_type = type == TYPE_U8 ? TYPE_I64 : type_arithmetic(type);
        x = whole_part(e, register_type, type == register_type ? e->y : NULL);
    }
    /* A bit operation keeps the low bits. */
    if (to_integer && !type_holds(type, x->type))
        step_into(e, PW_BIT_OR, x, step_number(e, 0), e->y);
    else if (x != e->y)
        step_into(e, PW_IDENTITY, x, NULL, e->y);
}
