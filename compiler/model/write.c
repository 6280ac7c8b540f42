#include "model/write.h"

#include "target/card.h"

#include <string.h>

_Static_assert((int)TYPE_F64 == HGC_TYPE_DOUBLE && (int)TYPE_BIT == HGC_TYPE_BIT &&
                   TYPE_COUNT <= FORMAT_LAST_TYPE + 1,
               "DataType is hgc_type");
_Static_assert((int)ARG_TENSOR == FILE_ARG_TENSOR && (int)ARG_FAULT == FILE_ARG_FAULT,
               "an argument's kind is stored as it is");
_Static_assert(MAX_RANK == HGC_MAX_RANK && (int)TENSOR_MAP_RANK == FORMAT_MAP_RANK &&
                   WORKSPACE_ALIGNMENT == HGC_WORKSPACE_ALIGNMENT,
               "the compiler and the loader have the same limits");

typedef struct {
    Arena *arena;
    const ModelImage *image;
    const Model *model;
    Tables *tables;
    Diag *diag;
    GHashTable *numbers; /* of the codes and regions, within their plan */
    bool failed;
} Writer;

static uint32_t number_of(const Writer *writer, const void *item)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(writer->numbers, item));
}

static Range next_range(const Writer *writer, TableId table, int count)
{
    return (Range){tables_count(writer->tables, table), (uint32_t)count};
}

static void add_to_list(Writer *writer, uint32_t value)
{
    tables_add(writer->tables, TABLE_LISTS, &value);
}

static Slice add_source(Writer *writer, const char *text)
{
    if (!text || writer->model->stripped)
        return (Slice){0};
    return tables_add_blob(writer->tables, TABLE_SOURCES, text, strlen(text) + 1);
}

static SizeRef add_extent(Writer *writer, Extent extent)
{
    return tables_size(writer->tables, size_of(writer->arena, extent));
}

static Range add_extents(Writer *writer, const Extent *extents, int count)
{
    Range list = next_range(writer, TABLE_LISTS, count);
    for (int i = 0; i < count; i++)
        add_to_list(writer, add_extent(writer, extents[i]));
    return list;
}

static uint32_t role_of(const Tensor *tensor)
{
    if (!tensor_is_binding(tensor))
        return tensor->is_state ? HGC_STATE : 0;
    return tensor->kind == TENSOR_SCALAR ? HGC_SCALAR : tensor->producer ? HGC_OUTPUT : HGC_INPUT;
}

/* An output may share an input's buffer only if every target's plan allows it, since a caller's
 * bindings must work on any of them. */
static bool updates_in_place(const Model *model, const Tensor *tensor)
{
    for (int t = 0; t < model->target_count; t++) {
        const Plan *plan = model->targets[t].plan;
        if (!plan->updates || !plan->updates[tensor->number])
            return false;
    }
    return true;
}

static void add_tensor(Writer *writer, const Tensor *tensor)
{
    Tables *tables = writer->tables;
    FileTensor record = {
        .uid = tensor->uid,
        .weights = UINT64_MAX,
        .name = tables_text(tables, tensor->name ? tensor->name : ""),
        .type = tensor->type,
        .role = role_of(tensor),
        .alignment = (uint32_t)tensor->alignment,
        .real = tensor->value.real,
        .integer = tensor->value.integer,
        .ragged_multiplier = tensor->ragged_multiplier,
        .ragged_offsets =
            tensor->ragged_offsets ? (uint32_t)tensor->ragged_offsets->number : FORMAT_NONE,
        .kind = (uint8_t)tensor->kind,
        .tiling = (uint8_t)tensor->tiling,
        .is_virtual = tensor->is_virtual,
        .in_place = !tensor->updates && updates_in_place(writer->model, tensor),
    };
    const SharedState *state = g_hash_table_lookup(writer->image->states->by_tensor, tensor);
    if (state) {
        record.alignment = (uint32_t)state->alignment;
        record.weights = state->initial;
    }
    record.dims = add_extents(writer, tensor->dims, tensor->rank);
    record.strides = add_extents(writer, tensor->strides, tensor->rank).first;
    if (!tensor->is_virtual)
        record.bytes = tables_size(tables, tensor_size(writer->arena, tensor));
    tables_add(tables, TABLE_TENSORS, &record);
}

static void add_node(Writer *writer, const Node *node)
{
#define ROLE_NAME(constant, json) json,
    static const char *const role_names[] = {ROLES(ROLE_NAME)};
    FileNode record = {tables_text(writer->tables, node->name ? node->name : ""), node->kind,
                       node->kind == NODE_POINTWISE ? node->pointwise.mode : 0, node->compute,
                       next_range(writer, TABLE_PORTS, node->port_count)};
    tables_add(writer->tables, TABLE_NODES, &record);
    for (int p = 0; p < node->port_count; p++) {
        const Port *port = &node->ports[p];
        FilePort stored = {tables_text(writer->tables, role_names[port->role]),
                           (uint32_t)port->tensor->number, port->is_output};
        tables_add(writer->tables, TABLE_PORTS, &stored);
    }
}

static void add_states(Writer *writer, const Graph *graph)
{
    g_autoptr(GHashTable) updated_by = g_hash_table_new(NULL, NULL);
    for (int t = 0; t < graph->tensor_count; t++)
        if (graph->tensors[t]->updates)
            g_hash_table_insert(updated_by, graph->tensors[t]->updates, graph->tensors[t]);
    for (int t = 0; t < graph->tensor_count; t++) {
        const SharedState *state =
            g_hash_table_lookup(writer->image->states->by_tensor, graph->tensors[t]);
        const Tensor *next = g_hash_table_lookup(updated_by, graph->tensors[t]);
        if (state)
            tables_add(writer->tables, TABLE_STATES,
                       &(FileState){(uint32_t)t, (uint32_t)state->number,
                                    next ? (uint32_t)next->number : FORMAT_NONE});
    }
}

static void add_graph(Writer *writer, const Graph *graph)
{
    for (int s = 0; s < graph->symbol_count; s++) {
        const Symbol *symbol = &graph->symbols[s];
        FileSymbol record = {symbol->min, symbol->max, symbol->typical,
                             tables_text(writer->tables, symbol->name), 0};
        tables_add(writer->tables, TABLE_SYMBOLS, &record);
    }
    int bound = 0;
    for (int t = 0; t < graph->tensor_count; t++) {
        add_tensor(writer, graph->tensors[t]);
        bound += tensor_is_bound(graph->tensors[t]);
    }
    for (int n = 0; n < graph->node_count; n++)
        add_node(writer, graph->nodes[n]);
    add_states(writer, graph);
    for (int r = 0; r < graph->requirement_count; r++) {
        const Requirement *test = &graph->requirements[r];
        FileRequirement record = {.lesser = add_extent(writer, test->lesser)};
        record.greater = add_extent(writer, test->greater);
        record.text = tables_text(writer->tables, test->text);
        tables_add(writer->tables, TABLE_REQUIREMENTS, &record);
    }
    if (bound > FORMAT_MAX_BINDINGS)
        writer->failed =
            !diag_error(writer->diag, NULL, "the graph has %d inputs and outputs; the most is %d",
                        bound, FORMAT_MAX_BINDINGS);
}

/* Weights are stored when a kernel first reads them, so those that were folded away take no room.
 */
static uint32_t use_tensor(Writer *writer, const Tensor *tensor)
{
    if (tensor->updates)
        tensor = tensor->updates;
    FileTensor *record = tables_at(writer->tables, TABLE_TENSORS, (uint32_t)tensor->number);
    if (tensor->kind == TENSOR_WEIGHTS && record->weights == UINT64_MAX)
        record->weights = pieces_add(writer->image->pieces, tensor);
    return (uint32_t)tensor->number;
}

static uint32_t add_map(Writer *writer, const TensorMap *map)
{
    FileMap record = {.byte_offset = map->byte_offset,
                      .flags = (map->im2col ? FORMAT_MAP_IM2COL : 0) |
                               (map->rounds_to_tf32 ? FORMAT_MAP_TF32 : 0),
                      .element_bytes = (uint32_t)map->element_bytes,
                      .rank = (uint32_t)map->rank,
                      .swizzle_bytes = (uint32_t)map->swizzle_bytes,
                      .l2_promotion_bytes = (uint32_t)map->l2_promotion_bytes};
    for (int i = 0; i < map->rank; i++) {
        record.dims[i] = tables_size(writer->tables, map->dims[i]);
        record.byte_strides[i] = i ? tables_size(writer->tables, map->byte_strides[i]) : 0;
    }
    memcpy(record.box, map->box, sizeof record.box);
    memcpy(record.element_strides, map->element_strides, sizeof record.element_strides);
    memcpy(record.lower_corner, map->lower_corner, sizeof record.lower_corner);
    memcpy(record.upper_corner, map->upper_corner, sizeof record.upper_corner);
    return tables_add(writer->tables, TABLE_MAPS, &record);
}

static void add_arg(Writer *writer, const Arg *arg)
{
    FileArg record = {arg->kind, (uint32_t)arg->offset, (uint32_t)arg->size, FORMAT_NONE,
                      0,         FORMAT_NONE,           FORMAT_NONE};
    if (arg->kind == ARG_SIZE) {
        record.value = tables_size(writer->tables, arg->value);
    } else if (arg->kind == ARG_FAULT) {
        record.tensor = (uint32_t)arg->tensor->number;
    } else if (arg->kind != ARG_WORKSPACE && arg->tensor) {
        record.tensor = use_tensor(writer, arg->tensor);
    } else {
        record.value = tables_size(writer->tables, arg->region->offset);
        record.region = number_of(writer, arg->region);
    }
    if (arg->kind == ARG_TENSOR_MAP)
        record.map = add_map(writer, arg->map);
    tables_add(writer->tables, TABLE_ARGS, &record);
}

static void add_launch(Writer *writer, const Target *target, const Launch *launch, Range codes)
{
    Tables *tables = writer->tables;
    FileLaunch record = {.code = number_of(writer, launch->code),
                         .dynamic_lds = (uint32_t)launch->dynamic_lds_bytes,
                         .args = next_range(writer, TABLE_ARGS, launch->arg_count),
                         .operations = launch->operations,
                         .bytes = launch->bytes,
                         .nodes = next_range(writer, TABLE_LISTS, launch->node_count),
                         .matrix_type = launch->matrix_type,
                         .flags =
                             target_has(target, FEATURE_DEPENDENT_LAUNCH) ? LAUNCH_DEPENDENT : 0};
    record.family = tables_text(tables, launch->family);
    record.implementation = tables_text(tables, launch->implementation);
    record.schedule = tables_text(tables, launch->schedule);
    record.hint = tables_text(tables, launch->hint);
    record.tuning_key = tables_text(tables, launch->tuning_key);
    _Static_assert((int)LAUNCH_CONDITIONS == FORMAT_CONDITIONS, "a file holds every condition");
    for (int i = 0; i < LAUNCH_CONDITIONS; i++) {
        if (!launch->when[i].value)
            continue;
        record.when[i] = tables_size(tables, launch->when[i].value);
        record.when_min[i] = launch->when[i].min;
        record.when_max[i] = launch->when[i].max;
    }
    for (int i = 0; i < 3; i++) {
        const Size *count = launch->grid[i] ? launch->grid[i] : size_constant(writer->arena, 1);
        record.grid[i] = tables_size(tables, count);
        record.block[i] = (uint32_t)launch->block[i];
    }
    for (int n = 0; n < launch->node_count; n++)
        add_to_list(writer, (uint32_t)launch->nodes[n]->number);
    for (int a = 0; a < launch->arg_count; a++) {
        const Arg *arg = &launch->args[a];
        add_arg(writer, arg);
        record.arg_bytes = MAX(record.arg_bytes, (uint32_t)(arg->offset + arg->size));
    }
    if (record.arg_bytes > FORMAT_MAX_ARG_BYTES || launch->arg_count > FORMAT_MAX_ARGS)
        writer->failed = !diag_error(writer->diag, NULL,
                                     "kernel %s has %d arguments of %u bytes; the most is %d of %d",
                                     launch->code->name, launch->arg_count, record.arg_bytes,
                                     FORMAT_MAX_ARGS, FORMAT_MAX_ARG_BYTES);
    FileCode *code = tables_at(tables, TABLE_CODES, codes.first + record.code);
    code->dynamic_lds = MAX(code->dynamic_lds, record.dynamic_lds);
    tables_add(tables, TABLE_LAUNCHES, &record);
}

static void add_code(Writer *writer, const Code *code, GBytes *object)
{
    FileCode record = {.name = tables_text(writer->tables, code->name)};
    record.object = tables_add_blob(writer->tables, TABLE_OBJECTS, g_bytes_get_data(object, NULL),
                                    g_bytes_get_size(object));
    record.source = add_source(writer, code->source);
    tables_add(writer->tables, TABLE_CODES, &record);
}

static void add_region(Writer *writer, const Region *region)
{
    FileRegion record = {.name = tables_text(writer->tables, region->name),
                         .first_launch = (uint32_t)region->first_launch,
                         .last_launch = (uint32_t)region->last_launch};
    record.offset = tables_size(writer->tables, region->offset);
    record.bytes = tables_size(writer->tables, region->bytes);
    tables_add(writer->tables, TABLE_REGIONS, &record);
}

static void add_target(Writer *writer, const ModelTarget *target)
{
    Tables *tables = writer->tables;
    const Plan *plan = target->plan;
    FileTarget record = {.arch = tables_text(tables, plan->target->arch),
                         .workspace = tables_size(tables, plan->workspace_bytes),
                         .codes = next_range(writer, TABLE_CODES, plan->code_count),
                         .launches = next_range(writer, TABLE_LAUNCHES, plan->launch_count),
                         .regions = next_range(writer, TABLE_REGIONS, plan->region_count),
                         .boundaries = next_range(writer, TABLE_BOUNDARIES, plan->boundary_count)};
    record.toolchain = tables_text(tables, target->toolchain);
    if (plan->target != target_chip(plan->target))
        record.compute_units = (uint32_t)plan->target->compute_units;
    record.most_workspace = (uint64_t)tables_bound(tables, record.workspace);
    tables_add(tables, TABLE_TARGETS, &record);

    for (int c = 0; c < plan->code_count; c++) {
        g_hash_table_insert(writer->numbers, plan->codes[c], GINT_TO_POINTER(c));
        add_code(writer, plan->codes[c], target->objects[c]);
    }
    for (int r = 0; r < plan->region_count; r++) {
        g_hash_table_insert(writer->numbers, plan->regions[r], GINT_TO_POINTER(r));
        add_region(writer, plan->regions[r]);
    }
    for (int l = 0; l < plan->launch_count; l++)
        add_launch(writer, plan->target, plan->launches[l], record.codes);
    for (int b = 0; b < plan->boundary_count; b++) {
        const Boundary *boundary = plan->boundaries[b];
        FileBoundary stored = {(uint32_t)boundary->producer->number,
                               (uint32_t)boundary->consumer->number,
                               tables_text(tables, boundary->reason)};
        tables_add(tables, TABLE_BOUNDARIES, &stored);
    }
}

static FileHeader describe(Writer *writer, const Model *model)
{
    FileHeader header = {.flags = (model->stripped ? FILE_STRIPPED : 0) |
                                  (model->read_options.earlier_sdpa ? FILE_EARLIER_SDPA : 0) |
                                  (model->read_options.cudnn_sdpa ? FILE_CUDNN_SDPA : 0)};
    header.producer = tables_text(writer->tables, "hgc " HGC_VERSION);
    header.graph_name = tables_text(writer->tables, model->graph->name);
    header.options = tables_text(writer->tables, model->options);
    header.graph_text = add_source(writer, model->graph_text);
    header.dims_given = next_range(writer, TABLE_LISTS, 0);
    for (const char *const *dim = model->read_options.dims; dim && *dim; dim++) {
        add_to_list(writer, tables_text(writer->tables, *dim));
        header.dims_given.count++;
    }
    return header;
}

bool write_entry(Arena *arena, const ModelImage *image, const Model *model, Tables *tables,
                 FileHeader *header, Diag *diag)
{
    Writer writer = {arena, image, model, tables, diag, .numbers = arena_table(arena, NULL, NULL)};
    *header = describe(&writer, model);
    add_graph(&writer, model->graph);
    for (int t = 0; t < model->target_count; t++)
        add_target(&writer, &model->targets[t]);
    uint32_t formulas = tables_count(writer.tables, TABLE_FORMULAS);
    if (formulas > FORMAT_MAX_FORMULAS)
        writer.failed = !diag_error(diag, NULL,
                                    "%u sizes depend on the symbolic dimensions; the most is %d. "
                                    "Fix a dimension with --dim, or build fewer targets a file",
                                    formulas, FORMAT_MAX_FORMULAS);
    return !writer.failed;
}
