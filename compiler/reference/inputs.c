#include "reference/inputs.h"

#include "reference/domain.h"
#include "reference/evaluate.h"
#include "reference/random.h"
#include "reference/sequences.h"
#include "tensors/layout.h"
#include "tensors/parallel.h"

/* The narrowest types use their whole range. */
static Domain usual_domain(DataType type, double gain)
{
    const TypeInfo *info = &type_info[type];
    if (type == TYPE_E8M0)
        return (Domain){.low = 0.1, .high = 4};
    if (info->kind == CLASS_BOOLEAN)
        return (Domain){.low = 1, .high = 1, .zeros = 0.5};
    if (info->bits < 8 || (info->kind == CLASS_INTEGER && info->bits == 8))
        return (Domain){.low = info->lowest, .high = info->largest};
    double size = info->kind == CLASS_INTEGER ? 100 : 2 * (gain != 0 ? gain : 1);
    return (Domain){.low = MAX(-size, info->lowest), .high = size};
}

static Domain fit_domain(Domain domain, DataType type, InputStyle style)
{
    bool any = domain.low == 0 && domain.high == 0;
    if (any && style == INPUTS_GENTLE && !type_must_round(type)) {
        double size = usual_domain(type, domain.gain).high / 32;
        return (Domain){.low = size / 8, .high = size};
    }
    if (any || (type_info[type].kind == CLASS_BOOLEAN && domain.low <= 0))
        return usual_domain(type, domain.gain);
    /* What is meant not to be 0 must not round to it. */
    if (domain.low > 0 && (!type_is_float(type) || type_info[type].bits < 8)) {
        domain.high = domain.low < 0.5 ? 4 * domain.high : domain.high;
        domain.low = MAX(domain.low, 1);
        domain.high = MAX(domain.high, 1);
    }
    domain.either_sign &= type_info[type].lowest < 0;
    domain.high = MIN(domain.high, type_info[type].largest);
    return domain;
}

typedef struct {
    HostTensor *tensor;
    Domain domain;
    uint64_t stream;
} Filling;

/* The ends of the type, and neighbours that a float or a double cannot tell apart. */
static int64_t integer_edge(DataType type, uint64_t bits)
{
    static const int64_t edges[] = {INT32_MAX, INT32_MIN + 1, 1 << 24,          -(1 << 24),      0,
                                    INT64_MAX, INT64_MIN + 1, INT64_C(1) << 53, INT64_C(1) << 32};
    enum { INT32_EDGES = 5 };
    int64_t edge = edges[bits / 2 % (type_is_integer64(type) ? G_N_ELEMENTS(edges) : INT32_EDGES)];
    bool is_top = edge == INT32_MAX || edge == INT64_MAX;
    return edge + (bits & 1 ? 0 : is_top || edge <= 0 ? -1 : 1);
}

/* A quarter of the elements get any number of bits. Edges are few in a large tensor, or every row
 * would have the same maximum. */
static void add_extreme_integers(HostTensor *tensor, uint64_t stream)
{
    enum { EDGES = 64 };
    int64_t count = host_count(tensor);
    int width = type_info[tensor->type].bits;
    for (int64_t i = 0; i < count; i++) {
        uint64_t choice = random_bits(stream, i), bits = random_bits(~stream, i);
        if (i == 0)
            host_set_integer(tensor, i,
                             (int64_t)(bits >> (65 - width) | UINT64_C(1) << (width - 2) | 1));
        else if (choice % MAX(count / EDGES, 4) == 0)
            host_set_integer(tensor, i, integer_edge(tensor->type, bits));
        else if (choice >> 62 == 0)
            host_set_integer(tensor, i, (int64_t)bits >> (63 - (choice >> 32) % width));
    }
}

/* An eighth of the elements get any bits, and so any exponent. A few are special. */
static void add_extreme_floats(HostTensor *tensor, uint64_t stream)
{
    const TypeInfo *info = &type_info[tensor->type];
    const double special[] = {INFINITY, -INFINITY, NAN, info->largest, info->lowest, 0};
    for (int64_t i = 1, count = host_count(tensor); i < count; i++) {
        uint64_t choice = random_bits(stream, i) % 16, bits = random_bits(~stream, i);
        if (choice == 0)
            host_set(tensor, i, special[bits % G_N_ELEMENTS(special)]);
        else if (choice <= 2)
            host_set(tensor, i, type_decode(tensor->type, bits));
    }
}

static void add_extremes(HostTensor *tensor, InputStyle style, uint64_t stream)
{
    if (style == INPUTS_QUICK || style == INPUTS_GENTLE || type_info[tensor->type].bits <= 8)
        return;
    if (!type_is_float(tensor->type))
        add_extreme_integers(tensor, stream);
    else if (style == INPUTS_EXTREME)
        add_extreme_floats(tensor, stream);
}

static void fill_range(void *context, int64_t begin, int64_t end)
{
    const Filling *f = context;
    const Domain *domain = &f->domain;
    for (int64_t i = begin; i < end; i++) {
        double value = domain->low + (domain->high - domain->low) * random_unit(f->stream, i);
        if (domain->whole)
            value = rint(value);
        if (domain->either_sign && random_bits(f->stream, i) & 1)
            value = -value;
        if (domain->zeros > 0 && random_unit(~f->stream, i) < domain->zeros)
            value = 0;
        host_set(f->tensor, i, value);
    }
}

/* Makes the values ones that memory can hold: rows that a ragged tensor lacks are 0, and elements
 * that share a place are equal. */
static bool pass_through_memory(HostTensor *tensor, Diag *diag)
{
    if (!tensor->ragged_offsets && !layout_may_overlap(tensor))
        return true;
    if (!layout_check_ragged(tensor, diag))
        return false;
    g_autofree void *memory = g_try_malloc0(layout_bytes(tensor));
    if (!memory)
        return diag_fail(diag, STATUS_ENVIRONMENT, "out of memory for an input");
    layout_scatter(tensor, memory);
    layout_gather(tensor, memory);
    return true;
}

bool inputs_generate(const Graph *graph, TensorSet *set, uint64_t seed, InputStyle style,
                     Diag *diag)
{
    Sequences sequences = {graph, set, seed, style == INPUTS_QUICK, diag};
    if (!sequences_generate(&sequences))
        return false;
    g_autofree Domain *domains = domains_of(graph, set->symbols);
    g_autofree bool *made = g_new0(bool, graph->tensor_count);
    for (int t = 0; t < graph->tensor_count; t++) {
        const Tensor *tensor = graph->tensors[t];
        HostTensor *host = tensor_is_bound(tensor) ? tensor_set_find(set, tensor->uid) : NULL;
        if (!host || host->is_output || host->data)
            continue;
        if (!host_allocate(set, host, diag))
            return false;
        Filling filling = {host, fit_domain(domains[t], host->type, style),
                           random_bits(seed, host->uid + 2)};
        parallel_for(host_count(host), 20, fill_range, &filling);
        if (domains[t].takes_extremes)
            add_extremes(host, style, filling.stream + 1);
        if (!pass_through_memory(host, diag))
            return false;
        made[t] = true;
    }
    if (style == INPUTS_QUICK)
        return true;
    sequences_poison_padding(&sequences, made);
    return evaluate_saved_inputs(graph, set, made, diag);
}
