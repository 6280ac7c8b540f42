#include "kernels/contract/statistics.h"

#include "codegen/launches.h"
#include "kernels/reduce/totals.h"

int64_t statistics_length(const Product *product)
{
    const Group *reduction = product->group->column_sums;
    return reduction ? reduction->rows.length.max : 0;
}

void statistics_emit(Kernel *kernel, const Product *product, int64_t parts, bool carry)
{
    Emitter *emitter = kernel->emitter;
    const Group *reduction = product->group->column_sums;
    if (!reduction)
        return;
    Value *anchor = reduction->anchors->pdata[0];
    const Extent dims[] = {extent_of(parts), reduction->rows.count, extent_of(state_words(anchor))};
    Buffer *states = emitter_scratch(emitter, "partial", TYPE_F32, 3, dims);
    g_hash_table_insert(emitter->launches->partials, anchor, states);

    kernel_include(kernel, "reduce/reducers.hip");
    kernel_type(kernel, "Statistic", "hgc::%s<float>", reducer_type(anchor->reduce.reducer));
    kernel_flag(kernel, "carries_statistics", carry);
    kernel_extent(kernel, "statistics", reduction->rows.count);
    kernel_extent(kernel, "statistic_length", reduction->rows.length);
    kernel_function(kernel, "Statistic *partial_statistics(Index part)",
                    "reinterpret_cast<Statistic *>(%s) + part * statistics",
                    kernel_writes(kernel, states));
}
