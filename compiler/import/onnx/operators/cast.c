/* Conversions between element types. */
#include "import/onnx/operators/operators.h"

const ElementType *element_type_of(const Call *c, const Value *value)
{
    if (value->held)
        return value->held;
    const ElementType own = {type_info[value->type].json, value->type, type_info[value->type].bits,
                             (int)MAX(type_info[value->type].lowest, INT32_MIN)};
    return ARENA_COPY(c->arena, ElementType, &own, 1);
}

static bool is_held(const ElementType *element)
{
    return element->bits != type_info[element->type].bits;
}

static Value *as_held(const Call *c, Value *x, const ElementType *element)
{
    Value *y = value_copy(c, op_convert(c, x, element->type));
    y->name = NULL;
    y->centred = NULL;
    y->held = is_held(element) ? element : NULL;
    return y;
}

/* Without saturation, whatever rounds past the largest value becomes NaN. */
static Value *overflowing(const Call *c, Value *x, DataType type)
{
    const TypeInfo *info = &type_info[type];
    require(c, type != TYPE_E5M2, "saturate=0 is not supported for float8e5m2");
    const double step = ldexp(1, ilogb(info->largest) - info->mantissa_bits);
    const bool tie_goes_down = fmod(info->largest / step, 2) == 0;
    x = op_convert(c, x, x->type == TYPE_F64 ? TYPE_F64 : TYPE_F32);
    Value *fits = op_scalar(c, tie_goes_down ? PW_CMP_LE : PW_CMP_LT, op_unary(c, PW_ABS, x),
                            info->largest + step / 2);
    return op_keep(c, fits, x, NAN);
}

Value *saturate_to(const Call *c, Value *x, const ElementType *element)
{
    const bool is_float8 = type_is_float(element->type) && element->bits == 8;
    const bool is_fnuz = element->type == TYPE_E4M3_FNUZ || element->type == TYPE_E5M2_FNUZ;
    if (is_float8 && x->type != element->type && !attribute_integer(c, "saturate", 1))
        x = overflowing(c, x, element->type);
    else if (is_fnuz && type_is_float(x->type) && c->opset < 24) /* infinity saturates from 24 on */
        x = op_keep(c, op_scalar(c, PW_CMP_NEQ, op_unary(c, PW_ABS, op_widen(c, x)), INFINITY), x,
                    NAN);
    if (is_held(element))
        x = op_scalar(c, PW_MIN, op_scalar(c, PW_MAX, x, element->lowest),
                      element->lowest + (1 << element->bits) - 1);
    return as_held(c, x, element);
}

Value *cast_to(const Call *c, Value *x, const ElementType *element)
{
    if (element->type == TYPE_E8M0)
        require(c, !attribute_choice(c, "round_mode", "up") && attribute_integer(c, "saturate", 1),
                "a cast to float8e8m0 must saturate");
    if (type_is_float(element->type) && element->bits <= 8)
        return saturate_to(c, x, element);
    if (!is_held(element))
        return x->held ? as_held(c, op_cast(c, x, element->type), element)
                       : op_cast(c, x, element->type);
    Value *code = op_scalar(c, PW_SUB, op_cast(c, x, TYPE_I32), element->lowest);
    code = op_scalar(c, PW_BIT_AND, code, (1 << element->bits) - 1);
    return as_held(c, op_scalar(c, PW_ADD, code, element->lowest), element);
}

static void cast(Call *c)
{
    set_output(c, 0, cast_to(c, input(c, 0), element_type(c, attribute_integer(c, "to", 0))));
}

static void cast_like(Call *c)
{
    set_output(c, 0, cast_to(c, input(c, 0), element_type_of(c, input(c, 1))));
}

static void bit_cast(Call *c)
{
    Value *x = input(c, 0);
    const ElementType *to = element_type(c, attribute_integer(c, "to", 0));
    require(c, to->bits == element_type_of(c, x)->bits && to->bits >= 8,
            "need two types of one width, 8 bits or more");
    if (to->type == TYPE_BOOL)
        set_output(c, 0, op_cast(c, op_map_to(c, PW_BITCAST, x, NULL, TYPE_U8), TYPE_BOOL));
    else
        set_output(c, 0, op_map_to(c, PW_BITCAST, x, NULL, to->type));
}

const Operator cast_operators[] = {
    {"Cast", cast, 1, 1, "round_mode saturate to", 0,
     "To float8e5m2 and float8e8m0 it must saturate, and to float8e8m0 round up"},
    {"CastLike", cast_like, 2, 2, "round_mode saturate", 0, "As Cast"},
    {"BitCast", bit_cast, 1, 1, "to", 0, "8 bits or more. A NaN may lose its payload"},
    {0}};
