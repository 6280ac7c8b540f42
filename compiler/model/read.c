/* From a .hgc file back to a graph and its plans. The loader has checked what a launch needs; the
 * records that only tools read are checked here. A bad reference sets a flag in the Reader and
 * yields a harmless value, so the code needs no early returns. */
#include "base/file.h"
#include "format.h"
#include "model/formulas.h"
#include "model/model.h"
#include "target/card.h"
#include "tensors/weights.h"

#include <string.h>

typedef struct {
    Arena *arena;
    ModelFile file;
    const char *weights_name;
    GBytes *bytes;
    Graph *graph;
    Formulas *formulas;
    const Tensor **updates;
    bool malformed;
} Reader;

static bool require(Reader *reader, bool condition)
{
    reader->malformed |= !condition;
    return condition;
}

static int below(Reader *reader, uint32_t value, int limit)
{
    return require(reader, value < (uint32_t)limit) ? (int)value : 0;
}

/* Checks that `range` starts after the table's earlier ranges, and returns its length. Ranges that
 * overlapped would let a small file take quadratic time. */
static int claim(Reader *reader, TableId table, Range range, uint32_t *next)
{
    if (!require(reader, range.first >= *next && file_has_range(&reader->file, table, range)))
        return 0;
    *next = range.first + range.count;
    return (int)range.count;
}

static const char *text_or_null(Reader *reader, TextRef ref)
{
    if (ref == FORMAT_NONE || !require(reader, ref < reader->file.count[TABLE_TEXT]))
        return NULL;
    const char *text = reader->file.text + ref;
    return require(reader, g_utf8_validate(text, -1, NULL)) ? text : NULL;
}

static const char *text_at(Reader *reader, TextRef ref)
{
    const char *text = text_or_null(reader, ref);
    return text ? text : "";
}

static const char *source_at(Reader *reader, Slice slice)
{
    const ModelFile *file = &reader->file;
    if (!slice.size || !require(reader, file_has_slice(file, TABLE_SOURCES, slice) &&
                                            !file->sources[slice.offset + slice.size - 1]))
        return NULL;
    return file->sources + slice.offset;
}

static const Size *size_at(Reader *reader, SizeRef ref)
{
    if (!require(reader, reader->formulas && file_has_size(&reader->file, ref)))
        return size_constant(reader->arena, 1);
    return formulas_size(reader->formulas, ref);
}

static Extent *read_extents(Reader *reader, uint32_t first, int rank, bool are_dims)
{
    Extent *extents = ARENA_NEW(reader->arena, Extent, rank);
    for (int i = 0; i < rank; i++) {
        SizeRef ref = reader->file.lists[first + (uint32_t)i];
        if (!require(reader,
                     formulas_extent(reader->formulas, ref, &extents[i]) && extents[i].factor >= 0))
            extents[i] = extent_of(1);
        if (are_dims)
            extents[i] = extent_as_dim(extents[i]);
    }
    return extents;
}

static Tensor *tensor_at(Reader *reader, uint32_t number)
{
    const Graph *graph = reader->graph;
    return require(reader, number < (uint32_t)graph->tensor_count) ? graph->tensors[number] : NULL;
}

static Node *node_at(Reader *reader, uint32_t number)
{
    const Graph *graph = reader->graph;
    return require(reader, number < (uint32_t)graph->node_count) ? graph->nodes[number] : NULL;
}

/* Whether stored values are as large as the tensor's shape says. */
static bool has_its_bytes(const Reader *reader, const Tensor *tensor, const FileTensor *record)
{
    for (int d = 0; d < tensor->rank; d++)
        if (!extent_is_fixed(tensor->dims[d]) || !extent_is_fixed(tensor->strides[d]))
            return false;
    return !reader->malformed && weights_bytes(tensor) == reader->file.constants[record->bytes];
}

static void read_tensor(Reader *reader, int number)
{
    const FileTensor *record = &reader->file.tensors[number];
    int rank = (int)record->dims.count;
    Tensor *tensor = reader->graph->tensors[number];
    *tensor = (Tensor){
        .number = number,
        .uid = record->uid,
        .name = text_at(reader, record->name),
        .kind = (TensorKind)below(reader, record->kind, TENSOR_WEIGHTS + 1),
        .type = (DataType)below(reader, record->type, TYPE_COUNT),
        .rank = rank,
        .dims = read_extents(reader, record->dims.first, rank, true),
        .strides = read_extents(reader, record->strides, rank, false),
        .tiling = (Tiling)below(reader, record->tiling, TILING_BLOCKS_SECOND_LAST + 1),
        .alignment = below(reader, record->alignment, INT_MAX),
        .is_virtual = record->is_virtual,
        .value = {record->real, record->integer},
        .is_state = record->role == HGC_STATE,
        .ragged_multiplier = record->ragged_multiplier,
    };
    if (record->ragged_offsets != FORMAT_NONE)
        tensor->ragged_offsets = tensor_at(reader, record->ragged_offsets);
    require(reader, tensor->tiling == TILING_NONE || rank >= 2);
    if (record->weights == UINT64_MAX || !require(reader, has_its_bytes(reader, tensor, record)))
        return;
    if (!reader->weights_name)
        tensor->data = reader->file.weights + record->weights;
}

static void read_states(Reader *reader)
{
    const ModelFile *file = &reader->file;
    Tensor **tensors = reader->graph->tensors;
    for (uint64_t s = 0; s < file->count[TABLE_STATES]; s++) {
        const FileState *state = &file->states[s];
        if (state->next == FORMAT_NONE)
            continue;
        Tensor *old = tensors[state->tensor], *next = tensors[state->next];
        next->updates = old;
        require(reader, tensor_is_bound(next) && next->producer && next->type == old->type &&
                            tensor_dims_equal(next, old));
    }
    for (int t = 0; t < reader->graph->tensor_count; t++)
        require(reader, (tensor_is_bound(tensors[t]) && !tensors[t]->updates) ==
                            (file->tensors[t].role != 0));
}

static void read_requirements(Reader *reader)
{
    Graph *graph = reader->graph;
    graph->requirement_count = (int)reader->file.count[TABLE_REQUIREMENTS];
    graph->requirements = ARENA_NEW(reader->arena, Requirement, graph->requirement_count);
    for (int r = 0; r < graph->requirement_count; r++) {
        const FileRequirement *record = &reader->file.requirements[r];
        Requirement *test = &graph->requirements[r];
        test->text = text_at(reader, record->text);
        require(reader, formulas_extent(reader->formulas, record->lesser, &test->lesser) &&
                            formulas_extent(reader->formulas, record->greater, &test->greater));
    }
}

static Role role_named(Reader *reader, const char *name)
{
#define ROLE_NAME(constant, json) json,
    static const char *const names[] = {ROLES(ROLE_NAME)};
    uint32_t role = 0;
    while (role < ROLE_COUNT && strcmp(names[role], name) != 0)
        role++;
    return (Role)below(reader, role, ROLE_COUNT);
}

static Node *read_node(Reader *reader, int number, uint32_t *next_port)
{
    const FileNode *record = &reader->file.nodes[number];
    Node *node = ARENA_NEW(reader->arena, Node, 1);
    node->number = number;
    node->kind = (NodeKind)below(reader, record->kind, NODE_FIRST_COMPOSITE);
    node->name = text_at(reader, record->name);
    node->compute = (DataType)below(reader, record->compute, TYPE_COUNT);
    if (node->kind == NODE_POINTWISE)
        node->pointwise.mode = (PointwiseMode)below(reader, record->mode, PW_COUNT);
    node->port_count = claim(reader, TABLE_PORTS, record->ports, next_port);
    node->ports = ARENA_NEW(reader->arena, Port, node->port_count);
    for (int p = 0; p < node->port_count; p++) {
        const FilePort *port = &reader->file.ports[record->ports.first + (uint32_t)p];
        Tensor *tensor = tensor_at(reader, port->tensor);
        node->ports[p] =
            (Port){role_named(reader, text_at(reader, port->role)), port->is_output, tensor, NULL};
        if (tensor && port->is_output)
            tensor->producer = node;
        uint32_t old = hgc_updated_tensor(&reader->file, record, (uint32_t)p);
        if (tensor && old != FORMAT_NONE && tensor_is_bound(tensor) &&
            tensor_is_bound(reader->graph->tensors[old]))
            reader->updates[tensor->number] = reader->graph->tensors[old];
    }
    return node;
}

static void read_graph(Reader *reader)
{
    const ModelFile *file = &reader->file;
    Graph *graph = reader->graph = ARENA_NEW(reader->arena, Graph, 1);
    graph->arena = reader->arena;
    graph->name = text_at(reader, file->header->graph_name);
    if (!require(reader, file->count[TABLE_SYMBOLS] <= MAX_SYMBOLS))
        return;
    graph->symbol_count = (int)file->count[TABLE_SYMBOLS];
    for (int s = 0; s < graph->symbol_count; s++) {
        const FileSymbol *symbol = &file->symbols[s];
        graph->symbols[s] =
            (Symbol){text_at(reader, symbol->name), symbol->min, symbol->max, symbol->typical};
    }
    if (!require(reader, (reader->formulas = formulas_read(reader->arena, file, graph->symbols))))
        return;

    graph->tensor_count = (int)file->count[TABLE_TENSORS];
    graph->tensors = ARENA_NEW(reader->arena, Tensor *, graph->tensor_count);
    for (int t = 0; t < graph->tensor_count; t++)
        graph->tensors[t] = ARENA_NEW(reader->arena, Tensor, 1);
    for (int t = 0; t < graph->tensor_count; t++)
        read_tensor(reader, t);

    graph->node_count = (int)file->count[TABLE_NODES];
    graph->nodes = ARENA_NEW(reader->arena, Node *, graph->node_count);
    reader->updates = ARENA_NEW(reader->arena, const Tensor *, graph->tensor_count);
    uint32_t next_port = 0;
    for (int n = 0; n < graph->node_count; n++)
        graph->nodes[n] = read_node(reader, n, &next_port);
    read_states(reader);
    read_requirements(reader);
}

static const TensorMap *read_map(Reader *reader, const FileMap *record)
{
    TensorMap *map = ARENA_NEW(reader->arena, TensorMap, 1);
    *map = (TensorMap){.im2col = record->im2col,
                       .element_bytes = (int)record->element_bytes,
                       .rank = (int)record->rank,
                       .byte_offset = record->byte_offset,
                       .swizzle_bytes = (int)record->swizzle_bytes,
                       .l2_promotion_bytes = (int)record->l2_promotion_bytes};
    for (int i = 0; i < map->rank; i++) {
        map->dims[i] = size_at(reader, record->dims[i]);
        map->byte_strides[i] = size_at(reader, record->byte_strides[i]);
    }
    memcpy(map->box, record->box, sizeof map->box);
    memcpy(map->element_strides, record->element_strides, sizeof map->element_strides);
    memcpy(map->lower_corner, record->lower_corner, sizeof map->lower_corner);
    memcpy(map->upper_corner, record->upper_corner, sizeof map->upper_corner);
    return map;
}

static Arg read_arg(Reader *reader, const Plan *plan, const FileArg *record)
{
    Arg arg = {.kind = (ArgKind)record->kind, (int)record->offset, (int)record->size};
    if (arg.kind == ARG_SIZE)
        arg.value = size_at(reader, record->value);
    else if (record->tensor != FORMAT_NONE)
        arg.tensor = tensor_at(reader, record->tensor);
    else if (require(reader, record->region < (uint32_t)plan->region_count))
        arg.region = plan->regions[record->region];
    if (arg.kind == ARG_TENSOR_MAP)
        arg.map = read_map(reader, &reader->file.maps[record->map]);
    return arg;
}

static Launch *read_launch(Reader *reader, const Plan *plan, const FileLaunch *record,
                           uint32_t *next)
{
    Launch *launch = ARENA_NEW(reader->arena, Launch, 1);
    *launch = (Launch){
        .code = plan->codes[record->code],
        .family = text_at(reader, record->family),
        .implementation = text_at(reader, record->implementation),
        .node_count = claim(reader, TABLE_LISTS, record->nodes, &next[TABLE_LISTS]),
        .dynamic_lds_bytes = below(reader, record->dynamic_lds, INT_MAX),
        .arg_count = claim(reader, TABLE_ARGS, record->args, &next[TABLE_ARGS]),
        .schedule = text_or_null(reader, record->schedule),
        .hint = text_or_null(reader, record->hint),
        .operations = record->operations,
        .bytes = record->bytes,
        .matrix_type = (DataType)below(reader, record->matrix_type, TYPE_COUNT),
        .tuning_key = text_or_null(reader, record->tuning_key),
    };
    for (int i = 0; i < LAUNCH_CONDITIONS; i++)
        if (record->when[i] || record->when_min[i] || record->when_max[i])
            launch->when[i] = (Condition){size_at(reader, record->when[i]), record->when_min[i],
                                          record->when_max[i]};
    for (int i = 0; i < 3; i++) {
        launch->grid[i] = size_at(reader, record->grid[i]);
        launch->block[i] = (int)record->block[i];
    }
    launch->nodes = ARENA_NEW(reader->arena, const Node *, launch->node_count);
    for (int n = 0; n < launch->node_count; n++)
        launch->nodes[n] = node_at(reader, reader->file.lists[record->nodes.first + (uint32_t)n]);
    launch->args = ARENA_NEW(reader->arena, Arg, launch->arg_count);
    for (int a = 0; a < launch->arg_count; a++)
        launch->args[a] =
            read_arg(reader, plan, &reader->file.args[record->args.first + (uint32_t)a]);
    return launch;
}

static void release_bytes(void *bytes)
{
    g_bytes_unref(bytes);
}

/* A kernel's name must be an identifier, because `hgc extract` uses it as a file name. */
static bool is_identifier(const char *name)
{
    return *name && !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_")];
}

static GBytes **read_codes(Reader *reader, Plan *plan, Range codes, uint32_t *next)
{
    plan->code_count = claim(reader, TABLE_CODES, codes, &next[TABLE_CODES]);
    plan->codes = ARENA_NEW(reader->arena, Code *, plan->code_count);
    GBytes **objects = ARENA_NEW(reader->arena, GBytes *, plan->code_count);
    const uint8_t *start = g_bytes_get_data(reader->bytes, NULL);
    for (int c = 0; c < plan->code_count; c++) {
        const FileCode *record = &reader->file.codes[codes.first + (uint32_t)c];
        Code code = {text_at(reader, record->name), source_at(reader, record->source)};
        require(reader, is_identifier(code.name) &&
                            !code.source == !!(reader->file.header->flags & FILE_STRIPPED));
        plan->codes[c] = ARENA_COPY(reader->arena, Code, &code, 1);
        size_t offset = (size_t)(reader->file.objects - start) + record->object.offset;
        objects[c] = arena_own(reader->arena,
                               g_bytes_new_from_bytes(reader->bytes, offset, record->object.size),
                               release_bytes);
    }
    return objects;
}

static void read_regions(Reader *reader, Plan *plan, Range regions, uint32_t *next)
{
    plan->region_count = claim(reader, TABLE_REGIONS, regions, &next[TABLE_REGIONS]);
    plan->regions = ARENA_NEW(reader->arena, Region *, plan->region_count);
    for (int r = 0; r < plan->region_count; r++) {
        const FileRegion *record = &reader->file.regions[regions.first + (uint32_t)r];
        Region region = {text_at(reader, record->name), size_at(reader, record->offset),
                         size_at(reader, record->bytes),
                         below(reader, record->first_launch, plan->launch_count),
                         below(reader, record->last_launch, plan->launch_count)};
        plan->regions[r] = ARENA_COPY(reader->arena, Region, &region, 1);
    }
}

static void read_boundaries(Reader *reader, Plan *plan, Range boundaries, uint32_t *next)
{
    plan->boundary_count = claim(reader, TABLE_BOUNDARIES, boundaries, &next[TABLE_BOUNDARIES]);
    plan->boundaries = ARENA_NEW(reader->arena, Boundary *, plan->boundary_count);
    for (int b = 0; b < plan->boundary_count; b++) {
        const FileBoundary *record = &reader->file.boundaries[boundaries.first + (uint32_t)b];
        Boundary boundary = {node_at(reader, record->producer), node_at(reader, record->consumer),
                             text_at(reader, record->reason)};
        plan->boundaries[b] = ARENA_COPY(reader->arena, Boundary, &boundary, 1);
    }
}

/* NULL for a chip that this hgc does not know. */
static const Target *read_card(Reader *reader, const FileTarget *record)
{
    const Target *chip = target_find(text_at(reader, record->arch));
    reader->malformed |= record->compute_units && !is_unit_count(record->compute_units);
    return chip && !reader->malformed ? target_card(chip, (int)record->compute_units) : chip;
}

/* `next` holds, for each table, the first record that no earlier range covers. */
static ModelTarget read_target(Reader *reader, const FileTarget *record, uint32_t *next)
{
    Plan *plan = ARENA_NEW(reader->arena, Plan, 1);
    *plan = (Plan){.arena = reader->arena,
                   .graph = reader->graph,
                   .target = read_card(reader, record),
                   .workspace_bytes = size_at(reader, record->workspace),
                   .launch_count = (int)record->launches.count,
                   .updates = reader->updates};
    GBytes **objects = read_codes(reader, plan, record->codes, next);
    read_regions(reader, plan, record->regions, next);
    read_boundaries(reader, plan, record->boundaries, next);
    plan->launches = ARENA_NEW(reader->arena, Launch *, plan->launch_count);
    for (int l = 0; l < plan->launch_count && !reader->malformed; l++)
        plan->launches[l] = read_launch(
            reader, plan, &reader->file.launches[record->launches.first + (uint32_t)l], next);
    return (ModelTarget){plan, objects, text_at(reader, record->toolchain)};
}

static Model *read_header(Reader *reader, uint32_t *next)
{
    const FileHeader *header = reader->file.header;
    int dim_count = claim(reader, TABLE_LISTS, header->dims_given, &next[TABLE_LISTS]);
    const char **dims = ARENA_NEW(reader->arena, const char *, dim_count + 1);
    for (int d = 0; d < dim_count; d++)
        dims[d] = text_at(reader, reader->file.lists[header->dims_given.first + (uint32_t)d]);
    int count = (int)reader->file.count[TABLE_TARGETS];
    Model model = {
        .graph = reader->graph,
        .target_count = count,
        .targets = ARENA_NEW(reader->arena, ModelTarget, count),
        .graph_text = source_at(reader, header->graph_text),
        .read_options = {.earlier_sdpa = header->flags & FILE_EARLIER_SDPA,
                         .cudnn_sdpa = header->flags & FILE_CUDNN_SDPA,
                         .from_format_1 = header->version == 1,
                         .dims = dims},
        .options = text_or_null(reader, header->options),
        .stripped = header->flags & FILE_STRIPPED,
        .arena = reader->arena,
        .file = reader->bytes,
        .weights_name = reader->weights_name,
        .records = ARENA_COPY(reader->arena, ModelFile, &reader->file, 1),
        .format_version = (int)header->version,
        .producer = text_at(reader, header->producer),
    };
    return ARENA_COPY(reader->arena, Model, &model, 1);
}

/* `status` and `why` are from opening `reader->file`. */
static Model *read_entry(Reader *reader, hgc_status status, const hgc_error *why, const char *name,
                         Diag *diag)
{
    arena_own(reader->arena, reader->file.header, free);
    if (status) {
        diag_fail(diag, status == HGC_OUT_OF_MEMORY ? STATUS_ENVIRONMENT : STATUS_BAD_INPUT,
                  "%s: %s", name, why->message);
        return NULL;
    }
    if (reader->file.count[TABLE_EXTERNAL])
        reader->weights_name = text_at(reader, reader->file.external->name);
    uint32_t next[TABLE_COUNT] = {0};
    read_graph(reader);
    Model *model = read_header(reader, next);
    for (int t = 0; t < model->target_count && !reader->malformed; t++) {
        const FileTarget *record = &reader->file.targets[t];
        model->targets[t] = read_target(reader, record, next);
        if (!reader->malformed && !model->targets[t].plan->target) {
            diag_fail(diag, STATUS_BAD_INPUT, "%s: it has code for %s, which needs a later hgc",
                      name, text_at(reader, record->arch));
            return NULL;
        }
    }
    if (reader->malformed)
        diag_fail(diag, STATUS_BAD_INPUT,
                  "%s: its description of the graph is malformed, or needs a later hgc", name);
    return reader->malformed ? NULL : model;
}

Model *model_read(GBytes *file, const char *name, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    Reader first = {.arena = arena, .bytes = arena_own(arena, g_bytes_ref(file), release_bytes)};
    hgc_error why;
    hgc_status status = hgc_file_open(&first.file, file_bytes_of(file), true, &why);
    Model *model = read_entry(&first, status, &why, name, diag), *last = model;
    for (uint32_t e = 0; last && e < first.file.count[TABLE_ENTRIES]; e++) {
        Reader reader = {.arena = arena, .bytes = file, .weights_name = first.weights_name};
        status = hgc_file_open_entry(&reader.file, &first.file, e, &why);
        last->next = read_entry(&reader, status, &why, name, diag);
        if ((last = last->next))
            last->entry = (int)e + 1;
    }
    if (last)
        arena = NULL;
    return last ? model : NULL;
}

Model *model_read_file(const char *path, Diag *diag)
{
    g_autoptr(GBytes) file = file_read(path, SIZE_MAX / 2, diag);
    return file ? model_read(file, file_label(path), diag) : NULL;
}

void model_free(Model *model)
{
    if (model)
        arena_free(model->arena);
}
