#include "tensors/element.h"

#include "base/extent.h"
#include "tensors/codec.h"

#include <float.h>
#include <glib.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double holds any 64-bit integer");

/* TYPE_BIT and TYPE_BOOL share a spelling. A reader takes the first match, so TYPE_BOOL must come
 * first. */
const Spelling type_spelling[TYPE_COUNT] = {
    [TYPE_F64] = {"F64", "f8"},
    [TYPE_F32] = {"F32", "f4"},
    [TYPE_F16] = {"F16", "f2"},
    [TYPE_BF16] = {"BF16", NULL},
    [TYPE_I64] = {"I64", "i8"},
    [TYPE_I32] = {"I32", "i4"},
    [TYPE_I8] = {"I8", "i1"},
    [TYPE_U8] = {"U8", "u1"},
    [TYPE_BOOL] = {"BOOL", "b1"},
    [TYPE_E4M3] = {"F8_E4M3", NULL},
    [TYPE_E5M2] = {"F8_E5M2", NULL},
    [TYPE_E4M3_FNUZ] = {"F8_E4M3FNUZ", NULL},
    [TYPE_E5M2_FNUZ] = {"F8_E5M2FNUZ", NULL},
    [TYPE_BIT] = {"BOOL", "b1"},
    [TYPE_I16] = {"I16", "i2"},
    [TYPE_U16] = {"U16", "u2"},
    [TYPE_U32] = {"U32", "u4"},
    [TYPE_U64] = {"U64", "u8"},
};

/* Element types that hgc reads from files, but never writes. */
static const struct {
    Spelling spelling;
    Element element;
} others[] = {
    {{"F8_E8M0", NULL}, {"fp8_e8m0", 8, TYPE_E8M0}},
    {{"F6_E2M3", NULL}, {"fp6_e2m3", 6, TYPE_E2M3}},
    {{"F6_E3M2", NULL}, {"fp6_e3m2", 6, TYPE_E3M2}},
    {{"F4", NULL}, {"fp4_e2m1", 4, TYPE_E2M1}},
};

/* Letter case matters to NumPy, whose "U1" is text. */
static bool spells(Spelling spelling, const char *text, bool in_npy)
{
    const char *known = in_npy ? spelling.npy : spelling.safetensors;
    return known && (in_npy ? strcmp : g_ascii_strcasecmp)(text, known) == 0;
}

Element element_spelled(const char *text, bool in_npy)
{
    for (DataType type = 0; type < TYPE_COUNT; type++)
        if (spells(type_spelling[type], text, in_npy))
            return element_native(type);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        if (spells(others[i].spelling, text, in_npy))
            return others[i].element;
    return (Element){0};
}

Element element_native(DataType type)
{
    return (Element){type_info[type].json, 8 * type_host_bytes(type), type};
}

DataType element_host_type(Element element)
{
    return element.bits >= 8 ? element.type : TYPE_UNSET;
}

int64_t element_bytes(Element element, int64_t count)
{
    return saturating_add(saturating_mul(count / 8, element.bits),
                          ceil_div(count % 8 * element.bits, 8));
}

uint64_t element_code(Element element, const void *array, int64_t i)
{
    if (element.bits >= 8)
        return code_load(array, element.bits / 8, i);
    const uint8_t *bytes = (const uint8_t *)array + i * element.bits / 8;
    int shift = (int)(i * element.bits % 8);
    unsigned window = bytes[0] | (shift + element.bits > 8 ? bytes[1] << 8 : 0);
    return window >> shift & ((1U << element.bits) - 1);
}

long double element_value(Element element, const void *array, int64_t i)
{
    uint64_t code = element_code(element, array, i);
    if (element.type == TYPE_U64)
        return code;
    if (element.type == TYPE_I64)
        return (int64_t)code;
    return type_decode(element.type, code);
}
