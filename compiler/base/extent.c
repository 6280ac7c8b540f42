#include "base/extent.h"

#include <inttypes.h>

int64_t saturating_mul(int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? INT64_MAX : -INT64_MAX;
    return product;
}

int64_t saturating_add(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        return a < 0 ? -INT64_MAX : INT64_MAX;
    return sum;
}

int64_t gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

Extent extent_symbol(int number, const Symbol *symbol)
{
    return (Extent){1, symbol->typical, symbol->max, UINT64_C(1) << (8 * number)};
}

Extent extent_mul(Extent a, Extent b)
{
    if (a.factor == 0 || b.factor == 0)
        return extent_of(0);
    return (Extent){saturating_mul(a.factor, b.factor), saturating_mul(a.typical, b.typical),
                    saturating_mul(a.max, b.max), a.powers + b.powers};
}

Extent extent_scale(Extent a, int64_t by)
{
    return extent_mul(a, extent_of(by));
}

Extent extent_product(const Extent *dims, int rank)
{
    Extent product = extent_of(1);
    for (int i = 0; i < rank; i++)
        product = extent_mul(product, dims[i]);
    return product;
}

bool extents_equal(const Extent *a, const Extent *b, int count)
{
    for (int i = 0; i < count; i++)
        if (!extent_equal(a[i], b[i]))
            return false;
    return true;
}

static bool has_symbols_of(Extent e, Extent other)
{
    for (int s = 0; other.powers && s < MAX_SYMBOLS; s++)
        if (extent_power(other, s) > extent_power(e, s))
            return false;
    return true;
}

bool extent_divides(Extent divisor, Extent e)
{
    if (divisor.factor == 0)
        return false;
    return e.factor == 0 || (e.factor % divisor.factor == 0 && has_symbols_of(e, divisor));
}

Extent extent_div(Extent e, Extent divisor)
{
    if (e.factor == 0)
        return e;
    return (Extent){e.factor / divisor.factor, e.typical / divisor.typical, e.max / divisor.max,
                    e.powers - divisor.powers};
}

bool extent_at_most(Extent a, Extent b)
{
    return a.max <= b.factor || (a.factor <= b.factor && has_symbols_of(b, a));
}

int64_t extent_value(Extent e, const int64_t *values)
{
    int64_t value = e.factor;
    for (int s = 0; e.powers && s < MAX_SYMBOLS; s++)
        for (int i = 0; i < extent_power(e, s); i++)
            value = saturating_mul(value, values[s]);
    return value;
}

void extent_print(GString *out, Extent e, const Symbol *symbols)
{
    const char *times = "";
    if (e.factor != 1 || extent_is_fixed(e)) {
        g_string_append_printf(out, "%" PRId64, e.factor);
        times = "*";
    }
    for (int s = 0; s < MAX_SYMBOLS; s++) {
        for (int i = 0; i < extent_power(e, s); i++) {
            g_string_append_printf(out, "%s%s", times, symbols[s].name);
            times = "*";
        }
    }
}
