/* What a caller can ask about tensors, symbols and sizes. */
#include "error.h"
#include "loaded.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int compare_uids(const void *left, const void *right)
{
    int64_t a = (*(BoundTensor *const *)left)->tensor.uid;
    int64_t b = (*(BoundTensor *const *)right)->tensor.uid;
    return (a > b) - (a < b);
}

static size_t work_out_shape(const ModelFile *file, const FileTensor *record,
                             const int64_t *results, int64_t *dims, int64_t *strides)
{
    for (uint32_t i = 0; i < record->dims.count; i++) {
        dims[i] = file_size(file, results, file->lists[record->dims.first + i]);
        strides[i] = file_size(file, results, file->lists[record->strides + i]);
    }
    return is_empty(file, results, record) ? 0 : (size_t)file_size(file, results, record->bytes);
}

static void describe(hgc_graph *graph, uint32_t tensor, uint32_t slot, const int64_t *highs)
{
    const ModelFile *file = &graph->file;
    const FileTensor *record = &file->tensors[tensor];
    BoundTensor *bound = &graph->bound[slot];
    graph->slots[tensor] = slot;
    bound->record = record;
    bound->is_written = record->role == HGC_OUTPUT;
    bound->tensor = (hgc_tensor){
        .uid = record->uid,
        .name = file->text + record->name,
        .role = (hgc_role)record->role,
        .type = (hgc_type)record->type,
        .alignment = record->role == HGC_SCALAR ? 1 : record->alignment,
        .bytes = work_out_shape(file, record, highs, bound->dims, bound->strides),
        .rank = record->dims.count,
        .dims = bound->dims,
        .strides = bound->strides,
    };
}

static bool is_binding(const FileTensor *record)
{
    return record->role && record->role != HGC_STATE;
}

static hgc_status list_bound(hgc_graph *graph, const int64_t *highs, hgc_error *why)
{
    const ModelFile *file = &graph->file;
    uint32_t count = 0;
    for (uint32_t t = 0; t < file->count[TABLE_TENSORS]; t++) {
        if (is_binding(&file->tensors[t])) {
            graph->by_uid[count] = &graph->bound[count];
            describe(graph, t, count++, highs);
        }
    }
    for (uint32_t s = 0; s < file->count[TABLE_STATES]; s++) {
        describe(graph, file->states[s].tensor, count + s, highs);
        graph->bound[count + s].is_written = file->states[s].next != FORMAT_NONE;
    }
    for (size_t slot = 0; slot < graph->slot_count; slot++)
        if (graph->bound[slot].tensor.bytes >= INT64_MAX)
            return FAIL(why, HGC_BAD_FILE, "the file's sizes overflow");
    qsort((void *)graph->by_uid, count, sizeof(BoundTensor *), compare_uids);
    for (uint32_t i = 1; i < count; i++)
        if (graph->by_uid[i]->tensor.uid == graph->by_uid[i - 1]->tensor.uid)
            return FAIL(why, HGC_BAD_FILE, "the file repeats a uid");
    return HGC_OK;
}

static void ask_for_placeholder(LoadedModel *model, size_t alignment)
{
    if (alignment < FORMAT_ALIGNMENT)
        alignment = FORMAT_ALIGNMENT;
    if (alignment > model->placeholder_alignment)
        model->placeholder_alignment = alignment;
}

/* Virtual tensors count too, since a workspace that holds only empty ones has no bytes. */
static void find_empty_buffers(hgc_graph *graph, const int64_t *lows)
{
    const ModelFile *file = &graph->file;
    for (uint32_t t = 0; t < file->count[TABLE_TENSORS]; t++) {
        const FileTensor *record = &file->tensors[t];
        if (is_empty(file, lows, record))
            ask_for_placeholder(graph->model, record->role ? record->alignment : 0);
    }
}

static void link_updates(hgc_graph *graph)
{
    const ModelFile *file = &graph->file;
    for (const FileNode *node = file->nodes; node < file->nodes + file->count[TABLE_NODES];
         node++) {
        for (uint32_t p = 0; p < node->ports.count; p++) {
            uint32_t next = file->ports[node->ports.first + p].tensor;
            uint32_t old = hgc_updated_tensor(file, node, p);
            if (old == FORMAT_NONE || !is_binding(&file->tensors[old]) ||
                !is_binding(&file->tensors[next]))
                continue;
            graph->bound[graph->slots[next]].tensor.updates =
                &graph->bound[graph->slots[old]].tensor;
        }
    }
}

hgc_status hgc_index_tensors(hgc_graph *graph, hgc_error *why)
{
    const ModelFile *file = &graph->file;
    for (uint64_t t = 0; t < file->count[TABLE_TENSORS]; t++)
        graph->bound_count += is_binding(&file->tensors[t]);
    graph->slot_count = graph->bound_count + file->count[TABLE_STATES];
    if (graph->slot_count > FORMAT_MAX_BINDINGS)
        return FAIL(why, HGC_BAD_FILE, "the file has too many tensors");

    size_t symbol_count = file->count[TABLE_SYMBOLS];
    int64_t *lows = calloc(2 * result_count(graph), sizeof *lows);
    graph->symbols = calloc(symbol_count + 1, sizeof *graph->symbols);
    graph->bound = calloc(graph->slot_count + 1, sizeof *graph->bound);
    graph->by_uid = (BoundTensor **)calloc(graph->bound_count + 1, sizeof(BoundTensor *));
    graph->slots = calloc(file->count[TABLE_TENSORS] + 1, sizeof *graph->slots);
    if (!lows || !graph->symbols || !graph->bound || !graph->by_uid || !graph->slots) {
        free(lows);
        return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    }
    for (size_t s = 0; s < symbol_count; s++) {
        const FileSymbol *symbol = &file->symbols[s];
        graph->symbols[s] =
            (hgc_symbol){file->text + symbol->name, symbol->min, symbol->max, symbol->typical};
    }
    int64_t *highs = lows + result_count(graph);
    hgc_file_bounds(file, lows, highs);
    find_empty_buffers(graph, lows);
    hgc_status status = list_bound(graph, highs, why);
    free(lows);
    if (!status)
        link_updates(graph);
    return status;
}

const BoundTensor *hgc_bound_tensor(const hgc_graph *graph, int64_t uid)
{
    size_t low = 0, high = graph->bound_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const BoundTensor *bound = graph->by_uid[middle];
        if (bound->tensor.uid == uid)
            return bound;
        if (bound->tensor.uid < uid)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

size_t hgc_tensor_count(const hgc_graph *graph)
{
    return graph ? graph->bound_count : 0;
}

const hgc_tensor *hgc_tensor_at(const hgc_graph *graph, size_t index)
{
    return index < hgc_tensor_count(graph) ? &graph->bound[index].tensor : NULL;
}

const hgc_tensor *hgc_find_tensor(const hgc_graph *graph, const char *name)
{
    const hgc_tensor *found = NULL;
    for (size_t i = 0; name && i < hgc_tensor_count(graph); i++) {
        if (strcmp(graph->bound[i].tensor.name, name) != 0)
            continue;
        if (found)
            return NULL;
        found = &graph->bound[i].tensor;
    }
    return found;
}

const hgc_tensor *hgc_find_uid(const hgc_graph *graph, int64_t uid)
{
    const BoundTensor *bound = graph ? hgc_bound_tensor(graph, uid) : NULL;
    return bound ? &bound->tensor : NULL;
}

size_t hgc_symbol_count(const hgc_graph *graph)
{
    return graph ? graph->file.count[TABLE_SYMBOLS] : 0;
}

const hgc_symbol *hgc_symbol_at(const hgc_graph *graph, size_t index)
{
    return index < hgc_symbol_count(graph) ? &graph->symbols[index] : NULL;
}

static hgc_status check_requirements(const hgc_graph *graph, const int64_t *symbols,
                                     const int64_t *results, hgc_error *why)
{
    const ModelFile *file = &graph->file;
    for (uint64_t r = 0; r < file->count[TABLE_REQUIREMENTS]; r++) {
        const FileRequirement *test = &file->requirements[r];
        if (file_size(file, results, test->lesser) <= file_size(file, results, test->greater))
            continue;
        hgc_explain(why, "the graph requires %.200s, but has", file->text + test->text);
        for (size_t s = 0; s < hgc_symbol_count(graph); s++)
            hgc_explain_more(why, "%s %s=%" PRId64, s ? "," : "", graph->symbols[s].name,
                             symbols[s]);
        return HGC_BAD_SYMBOL;
    }
    return HGC_OK;
}

hgc_status hgc_evaluate(const hgc_graph *graph, const int64_t *symbols, size_t symbol_count,
                        int64_t *results, hgc_error *why)
{
    size_t count = hgc_symbol_count(graph);
    if (symbol_count > count)
        return FAIL(why, HGC_BAD_SYMBOL, "%zu values were given for %zu symbolic dimensions",
                    symbol_count, count);
    for (size_t s = 0; s < count; s++) {
        const hgc_symbol *symbol = &graph->symbols[s];
        if (!symbols || s >= symbol_count)
            return FAIL(why, HGC_BAD_SYMBOL, "dimension \"%s\" has no value", symbol->name);
        if (symbols[s] < symbol->min || symbols[s] > symbol->max)
            return FAIL(why, HGC_BAD_SYMBOL,
                        "dimension \"%s\" is %" PRId64 ", but the graph was built for %" PRId64
                        " to %" PRId64,
                        symbol->name, symbols[s], symbol->min, symbol->max);
    }
    if (!hgc_file_evaluate(&graph->file, symbols, results))
        return FAIL(why, HGC_BAD_SYMBOL, "a size overflows at these dimensions");
    return check_requirements(graph, symbols, results, why);
}

size_t hgc_workspace_size(const hgc_graph *graph)
{
    return graph ? graph->target->most_workspace : 0;
}

hgc_status hgc_workspace_size_at(const hgc_graph *graph, const int64_t *symbols,
                                 size_t symbol_count, size_t *bytes, hgc_error *why)
{
    if (!graph || !bytes)
        return FAIL(why, HGC_BAD_ARGUMENT, "`%s` is NULL", graph ? "bytes" : "graph");
    int64_t results[result_count(graph)];
    hgc_status status = hgc_evaluate(graph, symbols, symbol_count, results, why);
    if (!status)
        *bytes = (size_t)file_size(&graph->file, results, graph->target->workspace);
    return status;
}

hgc_status hgc_tensor_shape(const hgc_graph *graph, int64_t uid, const int64_t *symbols,
                            size_t symbol_count, hgc_shape *shape, hgc_error *why)
{
    if (!graph || !shape)
        return FAIL(why, HGC_BAD_ARGUMENT, "`%s` is NULL", graph ? "shape" : "graph");
    const BoundTensor *bound = hgc_bound_tensor(graph, uid);
    if (!bound)
        return FAIL(why, HGC_BAD_BINDING, "the graph has no input or output with uid %" PRId64,
                    uid);
    int64_t results[result_count(graph)];
    hgc_status status = hgc_evaluate(graph, symbols, symbol_count, results, why);
    if (status)
        return status;
    *shape = (hgc_shape){.rank = bound->tensor.rank};
    shape->bytes =
        work_out_shape(&graph->file, bound->record, results, shape->dims, shape->strides);
    return HGC_OK;
}
