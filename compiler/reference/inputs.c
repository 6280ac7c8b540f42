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
    return (Domain){.low = -size, .high = size};
}

static Domain fit_domain(Domain domain, DataType type)
{
    bool any = domain.low == 0 && domain.high == 0;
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

bool inputs_generate(const Graph *graph, TensorSet *set, uint64_t seed, InputEffort effort,
                     Diag *diag)
{
    Sequences sequences = {graph, set, seed, effort == INPUTS_QUICK, diag};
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
        Filling filling = {host, fit_domain(domains[t], host->type),
                           random_bits(seed, host->uid + 2)};
        parallel_for(host_count(host), 20, fill_range, &filling);
        if (!pass_through_memory(host, diag))
            return false;
        made[t] = true;
    }
    if (effort == INPUTS_QUICK)
        return true;
    sequences_poison_padding(&sequences, made);
    return evaluate_saved_inputs(graph, set, made, diag);
}
