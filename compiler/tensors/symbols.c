#include "tensors/symbols.h"

#include <inttypes.h>

/* Takes a value from each dimension that is a multiple of just one symbol. */
static void learn_from(const Graph *graph, const Tensor *tensor, const HostTensor *entry,
                       int64_t *values)
{
    for (int d = 0; entry->rank == tensor->rank && d < tensor->rank; d++) {
        Extent dim = tensor->dims[d];
        for (int s = 0; s < graph->symbol_count; s++)
            if (!values[s] && dim.powers == extent_symbol(s, &graph->symbols[s]).powers &&
                entry->dims[d] % dim.factor == 0)
                values[s] = entry->dims[d] / dim.factor;
    }
}

bool symbols_resolve(const Graph *graph, TensorFile *const *files, int64_t *values, Diag *diag)
{
    for (; files && *files; files++) {
        for (int i = 0; i < graph->tensor_count; i++) {
            const Tensor *tensor = graph->tensors[i];
            const HostTensor *entry = tensor_file_find(*files, tensor->uid, tensor->name);
            if (entry && tensor_is_bound(tensor) && !tensor->producer)
                learn_from(graph, tensor, entry, values);
        }
    }
    for (int s = 0; s < graph->symbol_count; s++) {
        const Symbol *symbol = &graph->symbols[s];
        if (!values[s])
            values[s] = symbol->typical;
        if (values[s] < symbol->min || values[s] > symbol->max)
            return diag_fail(diag, STATUS_BAD_INPUT,
                             "the dimension \"%s\" is %" PRId64 "; need %" PRId64 " to %" PRId64,
                             symbol->name, values[s], symbol->min, symbol->max);
    }
    return true;
}
