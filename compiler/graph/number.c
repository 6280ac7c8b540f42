#include "graph/number.h"

#include <math.h>

Number number_of(double real)
{
    if (isnan(real))
        return (Number){real, 0};
    if (fabs(real) >= 0x1p63)
        return (Number){real, real < 0 ? INT64_MIN : INT64_MAX};
    return (Number){real, (int64_t)nearbyint(real)};
}

bool number_is_integer(Number number)
{
    return number.real == (double)number.integer;
}

/* To the type's precision, whatever its largest value. */
static double round_mantissa(double value, const TypeInfo *type)
{
    if (value == 0 || !isfinite(value))
        return value;
    int step =
        MAX(ilogb(value), type->mantissa_bits ? 1 - type->bias : -type->bias) - type->mantissa_bits;
    double steps = ldexp(value, -step);
    return ldexp(type->mantissa_bits ? nearbyint(steps) : ceil(steps), step);
}

static double round_float(double value, const TypeInfo *type)
{
    value =
        round_mantissa(type->bits <= 8 ? CLAMP(value, type->lowest, type->largest) : value, type);
    return fabs(value) > type->largest ? copysign(INFINITY, value) : value;
}

bool number_fits(Number number, DataType type)
{
    const TypeInfo *info = &type_info[type];
    double value = number.real;
    if (info->kind != CLASS_FLOAT)
        return number_is_integer(number) && value >= info->lowest && value <= info->largest;
    if (isnan(value))
        return info->bits >= 8;
    if (isinf(value))
        return info->bits > 8 || type == TYPE_E5M2;
    if (type == TYPE_E8M0 && value < info->lowest)
        return false;
    double rounded = round_mantissa(value, info);
    return fabs(rounded) <= info->largest && (rounded != 0 || value == 0);
}

Number number_rounded(Number number, DataType type)
{
    const TypeInfo *info = &type_info[type];
    if (info->kind == CLASS_FLOAT)
        return number_of(round_float(number.real, info));
    if (info->kind == CLASS_BOOLEAN)
        return number_of(number.real != 0);
    int64_t integer = number.integer;
    if (info->bits < 64)
        integer = CLAMP(integer, (int64_t)info->lowest, (int64_t)info->largest);
    return (Number){(double)integer, integer};
}

Number number_decoded(unsigned code, DataType type)
{
    const TypeInfo *info = &type_info[type];
    unsigned sign = 1U << (info->bits - 1);
    code &= 2 * sign - 1;
    if (info->kind != CLASS_FLOAT)
        return number_of(info->lowest < 0 && code >= sign ? code - 2.0 * sign : code);
    if (type == TYPE_E8M0)
        return number_of(code == UINT8_MAX ? NAN : ldexp(1, (int)code - info->bias));
    if (code == sign && (type == TYPE_E4M3_FNUZ || type == TYPE_E5M2_FNUZ))
        return number_of(NAN);

    unsigned one = 1U << info->mantissa_bits, mantissa = code % one;
    int exponent = (int)(code % sign / one);
    double value = ldexp(exponent ? one + mantissa : mantissa,
                         MAX(exponent, 1) - info->bias - info->mantissa_bits);
    if (value > info->largest)
        value = mantissa ? NAN : INFINITY;
    return number_of(code >= sign ? -value : value);
}

/* The convergents of its continued fraction, until one is near enough. */
bool fraction_near(float real, Fraction *fraction)
{
    double rest = fabsf(real), now[2] = {1, 0}, before[2] = {0, 1};
    while (now[0] <= INT32_MAX && now[1] <= INT32_MAX) {
        if (now[1] && (float)(now[0] / now[1]) == fabsf(real)) {
            *fraction = (Fraction){(int64_t)copysign(now[0], real), (int64_t)now[1]};
            return true;
        }
        for (int i = 0; i < 2; i++) {
            const double next = floor(rest) * now[i] + before[i];
            before[i] = now[i];
            now[i] = next;
        }
        rest = 1 / (rest - floor(rest));
    }
    return false;
}
