#include "reference/envelope.h"

#include "reference/convert.h"

#include <float.h>

struct Envelope {
    const Array *exact;
    Array *expected; /* the same, rounded */
    DataType type;
    double floor; /* an element's error counts against this, or its own size if that is more */
    double norm;  /* of the finite elements, over `floor` */
    bool is_widened;

    /* NULL until a variant is admitted. */
    double *low, *high; /* of the finite values */
    uint64_t *seen;     /* a bit for each kind of value: see kind_of() */
};

/* Integers are told apart by their low bits, since an index means nothing between two others. */
static uint64_t kind_of(const Envelope *e, const Array *array, int64_t i)
{
    double value = array->real[i];
    if (!type_is_float(e->type)) {
        int64_t whole = type_is_integer64(e->type) ? array_whole(array, i)
                                                   : (int64_t)type_round(e->type, value);
        return UINT64_C(1) << (whole & 63);
    }
    return isfinite(value) ? 1 : isnan(value) ? 2 : value > 0 ? 4 : 8;
}

/* The largest element, unless that is over 128 times as large as a sixteenth of them. Normally
 * distributed values never are, and no mask or outlier sets the scale for the rest. */
static double usual_size(const Array *array)
{
    enum { EXPONENTS = 1 << 11, SHARE = 16, HEADROOM = 128 };
    int64_t counts[EXPONENTS] = {0}, total = 0, below = 0;
    for (int64_t i = 0; i < array->count; i++) {
        bool counted = array->real[i] != 0 && isfinite(array->real[i]);
        counts[type_encode(TYPE_F64, array->real[i]) >> (DBL_MANT_DIG - 1) & (EXPONENTS - 1)] +=
            counted;
        total += counted;
    }
    int exponent = 0;
    while (exponent < EXPONENTS - 1 && (below += counts[exponent]) * SHARE <= total)
        exponent++;
    return MIN(array_largest(array), ldexp(HEADROOM, exponent + DBL_MIN_EXP - 1));
}

Envelope *envelope_new(const Array *exact, DataType type, bool by_largest)
{
    Envelope *e = g_new0(Envelope, 1);
    *e = (Envelope){exact, array_copy(exact), .type = type};
    array_convert(e->expected, type);
    e->floor = by_largest ? array_largest(e->expected) : usual_size(e->expected);
    e->floor = e->floor > 0 ? e->floor : 1;
    e->norm = array_rms(e->expected) / e->floor * sqrt((double)exact->count);
    e->norm = e->norm > 0 ? e->norm : 1;
    return e;
}

void envelope_free(Envelope *envelope)
{
    array_free(envelope->expected);
    g_free(envelope->low);
    g_free(envelope->high);
    g_free(envelope->seen);
    g_free(envelope);
}

void envelope_admit(Envelope *envelope, const Array *variant)
{
    Envelope *e = envelope;
    if (!e->seen) {
        e->low = g_new(double, variant->count);
        e->high = g_new(double, variant->count);
        e->seen = g_new0(uint64_t, variant->count);
        for (int64_t i = 0; i < variant->count; i++)
            e->low[i] = INFINITY, e->high[i] = -INFINITY;
        envelope_admit(e, e->exact);
    }
    for (int64_t i = 0; i < variant->count; i++) {
        double value = type_must_round(e->type) && !isfinite(variant->real[i])
                           ? value_as(e->type, variant->real[i])
                           : variant->real[i];
        e->seen[i] |= isfinite(value) && type_is_float(e->type) ? 1 : kind_of(e, variant, i);
        if (isfinite(value))
            e->low[i] = MIN(e->low[i], value), e->high[i] = MAX(e->high[i], value);
    }
}

void envelope_widen(Envelope *envelope)
{
    envelope->is_widened = true;
}

/* The allowed finite value that is nearest to `value`, or the exact one if there is none. */
static double nearest_allowed(const Envelope *e, int64_t i, double value)
{
    if (!e->seen || e->low[i] > e->high[i] || isnan(value))
        return e->exact->real[i];
    double low = e->low[i], high = e->high[i], exact = e->exact->real[i];
    double margin = e->is_widened && low < exact && exact < high ? (high - low) / 2 : 0;
    return CLAMP(value, low - margin, high + margin);
}

static bool is_allowed(const Envelope *e, const Array *values, int64_t i)
{
    double value = values->real[i], expected = e->expected->real[i];
    if (value == expected || (isnan(value) && isnan(expected)))
        return !values->whole || values->whole[i] == e->expected->whole[i] ||
               (e->seen && e->low[i] < e->high[i]);
    if (!e->seen)
        return false;
    bool was_seen = e->seen[i] & kind_of(e, values, i);
    bool is_within = value_as(e->type, nearest_allowed(e, i, value)) == value;
    return isfinite(value) ? was_seen && is_within : was_seen || is_within;
}

/* How far below or above `value` the numbers reach that round to it. */
static double half_step(DataType type, double value)
{
    const TypeInfo *info = &type_info[type];
    if (!type_is_float(type) || type == TYPE_E8M0)
        return 0;
    return ldexp(0.5, MAX(ilogb(value), 1 - info->bias) - info->mantissa_bits);
}

Distance envelope_distance(const Envelope *envelope, const Array *values)
{
    const Envelope *e = envelope;
    Distance d = {0};
    long double squares = 0;
    for (int64_t i = 0; i < values->count; i++) {
        if (is_allowed(e, values, i))
            continue;
        double value = values->real[i], nearest = nearest_allowed(e, i, value);
        double rounded = value_as(e->type, nearest);
        d.worst = d.outside++ ? d.worst : i;
        if (!isfinite(value) || !isfinite(rounded)) {
            d.worst = d.misplaced++ ? d.worst : i;
            continue;
        }
        nearest = CLAMP(nearest, type_info[e->type].lowest, type_info[e->type].largest);
        double error = fmax(fabs(value - nearest) - half_step(e->type, value), 0);
        squares += (long double)(error / e->floor) * (error / e->floor);
        error /= fmax(fabs(rounded), e->floor);
        d.worst = error > d.element && !d.misplaced ? i : d.worst;
        d.element = MAX(d.element, error);
    }
    d.normwise = (double)(sqrtl(squares) / e->norm);
    return d;
}

Distance envelope_distance_from_exact(const Envelope *envelope, const Array *values)
{
    Envelope bare = *envelope;
    bare.seen = NULL;
    return envelope_distance(&bare, values);
}

double envelope_spread(const Envelope *envelope)
{
    const Envelope *e = envelope;
    long double squares = 0;
    for (int64_t i = 0; e->seen && i < e->exact->count; i++) {
        double range = value_as(e->type, e->high[i]) - value_as(e->type, e->low[i]);
        if (range > 0 && isfinite(range))
            squares += (long double)(range / e->floor) * (range / e->floor);
    }
    return (double)(sqrtl(squares) / e->norm);
}
