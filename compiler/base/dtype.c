#include "base/dtype.h"

#include "base/extent.h"

#include <float.h>

#define FLOAT(bits, exponent, mantissa, bias, largest)                                             \
    bits, CLASS_FLOAT, exponent, mantissa, bias, -(largest), largest
#define INTEGER(bits, lowest, largest) bits, CLASS_INTEGER, 0, 0, 0, lowest, largest

const TypeInfo type_info[TYPE_COUNT] = {
    [TYPE_UNSET] = {"unset", "void", INTEGER(0, 0, 0)},
    [TYPE_F64] = {"double", "double", FLOAT(64, 11, 52, 1023, DBL_MAX)},
    [TYPE_F32] = {"float", "float", FLOAT(32, 8, 23, 127, FLT_MAX)},
    [TYPE_F16] = {"half", "f16", FLOAT(16, 5, 10, 15, 65504)},
    [TYPE_BF16] = {"bfloat16", "bf16", FLOAT(16, 8, 7, 127, 0x1.fep127)},
    [TYPE_I64] = {"int64", "i64", INTEGER(64, -0x1p63, 0x1p63)},
    [TYPE_I32] = {"int32", "i32", INTEGER(32, INT32_MIN, INT32_MAX)},
    [TYPE_I8] = {"int8", "i8", INTEGER(8, -128, 127)},
    [TYPE_U8] = {"uint8", "u8", INTEGER(8, 0, 255)},
    [TYPE_I4] = {"int4", "i4", INTEGER(4, -8, 7)},
    [TYPE_BOOL] = {"boolean", "boolean", 8, CLASS_BOOLEAN, 0, 0, 0, 0, 1},
    [TYPE_E4M3] = {"fp8_e4m3", "e4m3", FLOAT(8, 4, 3, 7, 448)},
    [TYPE_E5M2] = {"fp8_e5m2", "e5m2", FLOAT(8, 5, 2, 15, 57344)},
    [TYPE_E4M3_FNUZ] = {"fp8_e4m3_fnuz", "e4m3_fnuz", FLOAT(8, 4, 3, 8, 240)},
    [TYPE_E5M2_FNUZ] = {"fp8_e5m2_fnuz", "e5m2_fnuz", FLOAT(8, 5, 2, 16, 57344)},
    [TYPE_E8M0] = {"fp8_e8m0", "e8m0", 8, CLASS_FLOAT, 8, 0, 127, 0x1p-127, 0x1p127},
    [TYPE_E2M3] = {"fp6_e2m3", "e2m3", FLOAT(6, 2, 3, 1, 7.5)},
    [TYPE_E3M2] = {"fp6_e3m2", "e3m2", FLOAT(6, 3, 2, 3, 28)},
    [TYPE_E2M1] = {"fp4_e2m1", "e2m1", FLOAT(4, 2, 1, 1, 6)},
    [TYPE_BIT] = {"boolean_bit", "bit", 1, CLASS_BOOLEAN, 0, 0, 0, 0, 1},
    [TYPE_I16] = {"int16", "i16", INTEGER(16, INT16_MIN, INT16_MAX)},
    [TYPE_U16] = {"uint16", "u16", INTEGER(16, 0, UINT16_MAX)},
    [TYPE_U32] = {"uint32", "u32", INTEGER(32, 0, UINT32_MAX)},
    [TYPE_U64] = {"uint64", "i64", INTEGER(64, -0x1p63, 0x1p63)},
};

/* The exponent of the smallest step between two values. */
static int finest_step(const TypeInfo *type)
{
    return type->kind == CLASS_FLOAT ? 1 - type->bias - type->mantissa_bits : 0;
}

bool type_holds(DataType wide, DataType narrow)
{
    const TypeInfo *w = &type_info[wide], *n = &type_info[narrow];
    if (wide == narrow)
        return true;
    if (w->largest < n->largest || w->lowest > n->lowest)
        return false;
    if (w->kind != CLASS_FLOAT)
        return n->kind != CLASS_FLOAT;
    if (n->kind != CLASS_FLOAT)
        return MAX(n->largest, -n->lowest) <= (double)(INT64_C(2) << w->mantissa_bits);
    return w->mantissa_bits >= n->mantissa_bits && finest_step(w) <= finest_step(n);
}

DataType type_arithmetic(DataType type)
{
    if (type_is_float(type))
        return type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
    return type_info[type].largest > INT32_MAX ? TYPE_I64 : TYPE_I32;
}

int64_t type_bytes(DataType type, int64_t count)
{
    int bits = type_info[type].bits;
    return saturating_add(saturating_mul(count / 8, bits), ceil_div(count % 8 * bits, 8));
}
