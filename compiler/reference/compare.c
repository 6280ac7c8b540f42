#include "reference/compare.h"

#include "reference/convert.h"
#include "reference/envelope.h"
#include "reference/evaluate.h"

#include <inttypes.h>

/* How many variants of the reference a failing run is held against. A small graph gets more: they
 * cost little, and it has too few elements for a rare event to show in each. */
enum { FEWEST_VARIANTS = 32, MOST_VARIANTS = 256, VARIED_ELEMENTS = 1 << 21 };

/* A run may be this many times as far from the envelope as a new variant was. */
enum { MARGIN = 2 };

/* The same for the normwise distance from the reference, which varies less. */
static const double reach_margin = 1.5;

/* An envelope that is wider than this, normwise, would hold many a wrong result too. */
static const double unstable_spread = 0.5;

static const Tolerance tolerances[TYPE_COUNT] = {
    [TYPE_F64] = {1e-12, 1e-11},     [TYPE_F32] = {5e-5, 2e-4},   [TYPE_F16] = {2e-3, 8e-3},
    [TYPE_BF16] = {1e-2, 4e-2},      [TYPE_E4M3] = {2e-2, 0.125}, [TYPE_E4M3_FNUZ] = {2e-2, 0.125},
    [TYPE_E2M3] = {2e-2, 0.125},     [TYPE_E5M2] = {4e-2, 0.25},  [TYPE_E3M2] = {4e-2, 0.25},
    [TYPE_E5M2_FNUZ] = {4e-2, 0.25}, [TYPE_E2M1] = {4e-2, 0.5},
};

Tolerance tolerance_of(DataType type)
{
    return tolerances[type];
}

static bool is_exact(DataType type)
{
    return tolerances[type].element == 0;
}

static bool same_number(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static Number number_at(const HostTensor *tensor, int64_t i)
{
    return (Number){host_get(tensor, i), host_get_integer(tensor, i)};
}

Verdict compare_tensors(const HostTensor *got, const HostTensor *expected, DataType judged_as)
{
    Verdict v = {.tensor = got, .judged_as = judged_as};
    long double error_squares = 0, squares = 0;
    double largest_error = 0, largest = 0;
    for (int64_t i = 0, count = host_count(got); i < count; i++) {
        double x = host_get(got, i), y = host_get(expected, i);
        if (is_exact(judged_as) || !isfinite(x) || !isfinite(y)) {
            bool same =
                same_number(x, y) && (!type_is_integer64(got->type) ||
                                      host_get_integer(got, i) == host_get_integer(expected, i));
            if (!same && v.unequal++ == 0)
                v.worst = i;
            continue;
        }
        error_squares += (long double)(x - y) * (x - y);
        squares += (long double)y * y;
        largest = MAX(largest, fabs(y));
        if (fabs(x - y) > largest_error) {
            largest_error = fabs(x - y);
            v.worst = v.unequal ? v.worst : i;
        }
    }
    v.error.normwise = (double)sqrtl(error_squares / (squares > 0 ? squares : 1));
    v.error.element = largest_error / (largest > 0 ? largest : 1);
    v.passed = v.unequal == 0 && v.error.normwise <= tolerances[judged_as].normwise &&
               v.error.element <= tolerances[judged_as].element;
    v.got = number_at(got, v.worst);
    v.expected = number_at(expected, v.worst);
    return v;
}

/* One output while it is being judged. */
typedef struct {
    const Tensor *tensor;
    Array *got;
    Envelope *envelope;
    Distance own;     /* the run's, from the reference itself */
    int variants;     /* in the envelope */
    double reach;     /* the largest such normwise distance of any variant */
    Distance novelty; /* the furthest that a recent variant was from those before it */
    Verdict verdict;
} Judgement;

static void judgement_clear(void *element)
{
    Judgement *j = element;
    g_clear_pointer(&j->got, array_free);
    g_clear_pointer(&j->envelope, envelope_free);
}

/* The run is one more result like the variants, so it may lie outside their envelope as they lay
 * outside one another's. Until the last of them, that holds only for errors of an ordinary size. */
static void judge(Judgement *j, const Array *exact, bool is_last)
{
    Verdict *v = &j->verdict;
    Distance d = j->variants ? envelope_distance(j->envelope, j->got) : j->own, spare = j->novelty;
    Tolerance limit = tolerances[v->judged_as], ordinary = tolerances[j->tensor->type];
    if (!is_last) {
        spare.normwise = MIN(spare.normwise, ordinary.normwise / MARGIN);
        spare.element = MIN(spare.element, ordinary.element / MARGIN);
        spare.outside = is_exact(j->tensor->type) ? 0 : spare.outside;
        spare.misplaced = 0;
    }
    /* Errors that are each within the envelope may still be too many, or all go one way. */
    bool is_near = j->own.normwise <= MAX(limit.normwise, reach_margin * j->reach);
    d = is_near ? d : j->own;
    v->error = (Tolerance){d.normwise, d.element};
    v->unequal = v->judged_as ? d.misplaced : d.outside;
    v->passed = is_near && d.misplaced <= MARGIN * spare.misplaced &&
                (v->judged_as || d.outside <= MARGIN * spare.outside) &&
                d.normwise <= MAX(limit.normwise, MARGIN * spare.normwise) &&
                d.element <= MAX(limit.element, MARGIN * spare.element);
    v->worst = d.worst;
    v->got = number_at(v->tensor, d.worst);
    v->expected.real = value_as(j->tensor->type, exact->real[d.worst]);
    v->expected.integer = exact->whole && type_is_integer64(j->tensor->type)
                              ? exact->whole[d.worst]
                              : (int64_t)type_encode(TYPE_I64, v->expected.real);
}

static Doubt doubt_about(const Array *exact, DataType type)
{
    Doubt doubt = DOUBT_ALL_NAN;
    for (int64_t i = 0; i < exact->count; i++) {
        double value = value_as(type, exact->real[i]);
        if (isfinite(value) && value != 0)
            return DOUBT_NONE;
        doubt = isnan(value) ? doubt : DOUBT_BLANK;
    }
    return doubt;
}

static Judgement judge_first(const Tensor *tensor, const HostTensor *got, const Array *exact,
                             Licence licence, bool keeps_wide)
{
    Judgement j = {tensor, array_like(exact),
                   .envelope = envelope_new(exact, tensor->type, keeps_wide)};
    j.verdict = (Verdict){got, licence.judged_as, .doubt = doubt_about(exact, tensor->type)};
    array_load(j.got, got);
    j.own = envelope_distance(j.envelope, j.got);
    judge(&j, exact, false);
    if (j.verdict.passed || !licence.may_vary)
        judgement_clear(&j);
    return j;
}

static void admit(Judgement *j, const Array *variant)
{
    g_autoptr(Array) rounded = array_copy(variant);
    array_convert(rounded, j->tensor->type);
    double own = envelope_distance_from_exact(j->envelope, rounded).normwise;
    j->reach = MAX(j->reach, own);
    /* All that the first pair shows is new. */
    if (++j->variants > 2) {
        Distance d = envelope_distance(j->envelope, rounded), *most = &j->novelty;
        *most = (Distance){MAX(most->normwise, d.normwise), MAX(most->element, d.element),
                           MAX(most->outside, d.outside), MAX(most->misplaced, d.misplaced), 0};
    }
    envelope_admit(j->envelope, variant);
}

static void judge_again(Judgement *j, const Array *exact, bool is_last)
{
    judge(j, exact, is_last);
    j->novelty = (Distance){0};
    if (!j->verdict.passed)
        return;
    j->verdict.excused = j->own.outside;
    if (!j->verdict.doubt && envelope_spread(j->envelope) > unstable_spread)
        j->verdict.doubt = DOUBT_UNSTABLE;
    judgement_clear(j);
}

static int variants_for(const Graph *graph, const TensorSet *set)
{
    int64_t elements = 0;
    for (int t = 0; t < graph->tensor_count; t++) {
        HostTensor host = host_describe(graph->tensors[t], set->symbols);
        elements = saturating_add(elements, host_count(&host));
    }
    int variants = MOST_VARIANTS;
    while (variants > FEWEST_VARIANTS && elements > VARIED_ELEMENTS / variants)
        variants /= 2;
    return variants;
}

/* Holds the outputs that failed against other results that rounding could give. They are judged
 * again each time that the number of variants has doubled. */
static void appeal(const Graph *graph, const TensorSet *set, EvaluateOptions options,
                   const GPtrArray *exact, GArray *judgements)
{
    Judgement *first = (Judgement *)(void *)judgements->data, *end = first + judgements->len;
    g_autofree bool *wanted = g_new0(bool, graph->tensor_count);
    /* A variant may move an index out of range, which is no fault of the inputs. */
    g_autoptr(GString) unheard = g_string_new(NULL);
    options.wanted = wanted;
    options.wide = false;
    for (int variant = 1, last = variants_for(graph, set); variant <= last; variant++) {
        bool any = false;
        for (Judgement *j = first; j < end; j++)
            any |= wanted[j->tensor->number] = j->envelope != NULL;
        if (!any)
            return;
        options.variant = variant;
        g_autoptr(GPtrArray) results =
            evaluate_graph(graph, set, &options, &(Diag){.log = unheard});
        for (Judgement *j = first; j < end; j++) {
            if (j->envelope && results)
                admit(j, results->pdata[j->tensor->number]);
            if (j->envelope && variant > 1 && (variant & (variant - 1)) == 0)
                judge_again(j, exact->pdata[j->tensor->number], variant == last);
            /* The last variants are measured against the same envelope as the run will be. */
            if (j->envelope && variant == last / 2)
                envelope_widen(j->envelope);
        }
    }
}

GArray *compare_with_reference(const Graph *graph, const TensorSet *set, unsigned allowances,
                               Diag *diag)
{
    g_autofree Licence *licences = licences_of(graph, allowances);
    bool keeps_wide = allowances & MAY_KEEP_WIDE;
    EvaluateOptions options = {
        .wide = keeps_wide, .unrounded = true, .follows_run = !keeps_wide, .licences = licences};
    g_autoptr(GPtrArray) exact = evaluate_graph(graph, set, &options, diag);
    if (!exact)
        return NULL;
    g_autoptr(GArray) judgements = g_array_new(false, false, sizeof(Judgement));
    g_array_set_clear_func(judgements, judgement_clear);
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++) {
            const Tensor *tensor = port->tensor;
            if (!port->is_output || tensor->is_virtual)
                continue;
            Judgement j =
                judge_first(tensor, tensor_set_find(set, tensor->uid), exact->pdata[tensor->number],
                            licences[tensor->number], keeps_wide);
            g_array_append_val(judgements, j);
        }
    }
    appeal(graph, set, options, exact, judgements);
    GArray *verdicts = g_array_new(false, false, sizeof(Verdict));
    for (guint i = 0; i < judgements->len; i++)
        g_array_append_val(verdicts, g_array_index(judgements, Judgement, i).verdict);
    return verdicts;
}

const Verdict *first_failure(const GArray *verdicts)
{
    for (guint i = 0; i < verdicts->len; i++)
        if (!g_array_index(verdicts, Verdict, i).passed)
            return &g_array_index(verdicts, Verdict, i);
    return NULL;
}

static void print_number(GString *out, DataType type, Number number)
{
    if (type_is_float(type))
        g_string_append_printf(out, "%.*g", type == TYPE_F64 ? 17 : 9, number.real);
    else
        g_string_append_printf(out, "%" PRId64, number.integer);
}

static void print_position(GString *out, const HostTensor *tensor, int64_t element)
{
    int64_t stride = host_count(tensor);
    for (int d = 0; d < tensor->rank; d++) {
        stride /= tensor->dims[d];
        g_string_append_printf(out, "%s%" PRId64, d ? ", " : "[",
                               element / stride % tensor->dims[d]);
    }
    g_string_append_c(out, ']');
}

void verdict_print(GString *out, const Verdict *verdict)
{
    static const char *const doubts[] = {
        [DOUBT_NONE] = "",
        [DOUBT_ALL_NAN] = "; the reference is all NaN",
        [DOUBT_BLANK] = "; the reference has no finite value but 0",
        [DOUBT_UNSTABLE] = "; rounding alone moves it by half its size",
    };
    const Verdict *v = verdict;
    g_autofree char *label = host_label(v->tensor);
    g_string_append_printf(out, "%-6s %s, %s", v->passed ? "ok" : "FAILED", label,
                           type_info[v->tensor->type].json);
    if (v->judged_as && v->judged_as != v->tensor->type)
        g_string_append_printf(out, " computed in %s", type_info[v->judged_as].json);
    if (is_exact(v->judged_as))
        g_string_append_printf(out, ": %" PRId64 " of %" PRId64 " elements differ", v->unequal,
                               host_count(v->tensor));
    else
        g_string_append_printf(out, ": normwise error %.2g (limit %g), element %.2g (limit %g)",
                               v->error.normwise, tolerances[v->judged_as].normwise,
                               v->error.element, tolerances[v->judged_as].element);
    if (v->unequal && !is_exact(v->judged_as))
        g_string_append_printf(out, "; %" PRId64 " NaN or infinite on one side only", v->unequal);
    if (v->excused)
        g_string_append_printf(out, "; %" PRId64 " decided by rounding", v->excused);
    g_string_append(out, doubts[v->doubt]);
    if (!v->passed) {
        print_position(g_string_append(out, "; at "), v->tensor, v->worst);
        print_number(g_string_append(out, " got "), v->tensor->type, v->got);
        print_number(g_string_append(out, ", expected "), v->tensor->type, v->expected);
    }
    g_string_append_c(out, '\n');
}
