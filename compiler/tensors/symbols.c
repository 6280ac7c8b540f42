#include "tensors/symbols.h"

#include "graph/layout.h"

#include <inttypes.h>

/* The least value of the symbol at which `extent`, which grows with it, reaches `size`. */
static int64_t least_reaching(Extent extent, int symbol, int64_t size, int64_t *values)
{
    int64_t low = 0, high = INT64_C(1) << 40;
    while (low < high) {
        values[symbol] = low + (high - low) / 2;
        if (extent_value(extent, values) >= size)
            high = values[symbol];
        else
            low = values[symbol] + 1;
    }
    values[symbol] = SYMBOL_UNKNOWN;
    return low;
}

/* If `extent` has just one symbol of unknown value, and only one value makes it `size`, sets it. */
static void solve(const Graph *graph, Extent extent, int64_t size, int64_t *values)
{
    SymbolSet unknown = 0;
    for (int s = 0; s < graph->symbol_count; s++)
        unknown |= (SymbolSet)(values[s] == SYMBOL_UNKNOWN) << s;
    unknown &= extent_symbols(extent);
    if (!is_power_of_two(unknown) || !extent_is_increasing(extent))
        return;
    const int symbol = __builtin_ctz(unknown);
    const int64_t value = least_reaching(extent, symbol, size, values);
    if (least_reaching(extent, symbol, saturating_add(size, 1), values) == value + 1)
        values[symbol] = value;
}

/* A file's shape may have more or fewer dims of size 1 than the tensor's. Then only the number of
 * elements can be compared. */
static void learn_from(const Graph *graph, const TensorFile *file, int64_t *values)
{
    for (int i = 0; i < graph->tensor_count; i++) {
        const Tensor *tensor = graph->tensors[i];
        const HostTensor *entry = tensor_file_find(file, tensor->uid, tensor->name);
        if (!entry || !tensor_is_bound(tensor) || tensor->producer)
            continue;
        for (int d = 0; entry->rank == tensor->rank && d < tensor->rank; d++)
            solve(graph, tensor->dims[d], entry->dims[d], values);
        solve(graph, tensor_elements(tensor), host_count(entry), values);
    }
}

bool symbols_resolve(const Graph *graph, TensorFile *const *files, int64_t *values, Diag *diag)
{
    /* One value may reveal the next, as in "batch*length". */
    for (int round = 0; round < graph->symbol_count; round++)
        for (TensorFile *const *file = files; file && *file; file++)
            learn_from(graph, *file, values);
    for (int s = 0; s < graph->symbol_count; s++) {
        const Symbol *symbol = &graph->symbols[s];
        if (values[s] == SYMBOL_UNKNOWN)
            values[s] = symbol->typical;
        if (values[s] < symbol->min || values[s] > symbol->max)
            return diag_fail(diag, STATUS_BAD_INPUT,
                             "the dimension \"%s\" is %" PRId64 "; need %" PRId64 " to %" PRId64,
                             symbol->name, values[s], symbol->min, symbol->max);
    }
    return true;
}
