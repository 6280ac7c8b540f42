/* From a .hgc file back to its entries and their plans. */
#include "base/file.h"
#include "model/reader.h"
#include "target/card.h"

#include <string.h>

static const TensorMap *read_map(Reader *reader, const FileMap *record)
{
    TensorMap *map = ARENA_NEW(reader->arena, TensorMap, 1);
    *map = (TensorMap){.im2col = record->flags & FORMAT_MAP_IM2COL,
                       .rounds_to_tf32 = record->flags & FORMAT_MAP_TF32,
                       .element_bytes = (int)record->element_bytes,
                       .rank = (int)record->rank,
                       .byte_offset = record->byte_offset,
                       .swizzle_bytes = (int)record->swizzle_bytes,
                       .l2_promotion_bytes = (int)record->l2_promotion_bytes};
    for (int i = 0; i < map->rank; i++) {
        map->dims[i] = reader_size_at(reader, record->dims[i]);
        map->byte_strides[i] = reader_size_at(reader, record->byte_strides[i]);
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
        arg.value = reader_size_at(reader, record->value);
    else if (record->tensor != FORMAT_NONE)
        arg.tensor = reader_tensor_at(reader, record->tensor);
    else if (reader_require(reader, record->region < (uint32_t)plan->region_count))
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
        .family = reader_text_at(reader, record->family),
        .implementation = reader_text_at(reader, record->implementation),
        .node_count = reader_claim(reader, TABLE_LISTS, record->nodes, &next[TABLE_LISTS]),
        .dynamic_lds_bytes = reader_below(reader, record->dynamic_lds, INT_MAX),
        .arg_count = reader_claim(reader, TABLE_ARGS, record->args, &next[TABLE_ARGS]),
        .schedule = reader_text_or_null(reader, record->schedule),
        .hint = reader_text_or_null(reader, record->hint),
        .operations = record->operations,
        .bytes = record->bytes,
        .matrix_type = (DataType)reader_below(reader, record->matrix_type, TYPE_COUNT),
        .tuning_key = reader_text_or_null(reader, record->tuning_key),
    };
    for (int i = 0; i < LAUNCH_CONDITIONS; i++)
        if (record->when[i] || record->when_min[i] || record->when_max[i])
            launch->when[i] = (Condition){reader_size_at(reader, record->when[i]),
                                          record->when_min[i], record->when_max[i]};
    for (int i = 0; i < 3; i++) {
        launch->grid[i] = reader_size_at(reader, record->grid[i]);
        launch->block[i] = (int)record->block[i];
    }
    launch->nodes = ARENA_NEW(reader->arena, const Node *, launch->node_count);
    for (int n = 0; n < launch->node_count; n++)
        launch->nodes[n] =
            reader_node_at(reader, reader->file.lists[record->nodes.first + (uint32_t)n]);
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
    plan->code_count = reader_claim(reader, TABLE_CODES, codes, &next[TABLE_CODES]);
    plan->codes = ARENA_NEW(reader->arena, Code *, plan->code_count);
    GBytes **objects = ARENA_NEW(reader->arena, GBytes *, plan->code_count);
    const uint8_t *start = g_bytes_get_data(reader->bytes, NULL);
    for (int c = 0; c < plan->code_count; c++) {
        const FileCode *record = &reader->file.codes[codes.first + (uint32_t)c];
        Code code = {reader_text_at(reader, record->name),
                     reader_source_at(reader, record->source)};
        reader_require(reader, is_identifier(code.name) &&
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
    plan->region_count = reader_claim(reader, TABLE_REGIONS, regions, &next[TABLE_REGIONS]);
    plan->regions = ARENA_NEW(reader->arena, Region *, plan->region_count);
    for (int r = 0; r < plan->region_count; r++) {
        const FileRegion *record = &reader->file.regions[regions.first + (uint32_t)r];
        Region region = {reader_text_at(reader, record->name),
                         reader_size_at(reader, record->offset),
                         reader_size_at(reader, record->bytes),
                         reader_below(reader, record->first_launch, plan->launch_count),
                         reader_below(reader, record->last_launch, plan->launch_count)};
        plan->regions[r] = ARENA_COPY(reader->arena, Region, &region, 1);
    }
}

static void read_boundaries(Reader *reader, Plan *plan, Range boundaries, uint32_t *next)
{
    plan->boundary_count =
        reader_claim(reader, TABLE_BOUNDARIES, boundaries, &next[TABLE_BOUNDARIES]);
    plan->boundaries = ARENA_NEW(reader->arena, Boundary *, plan->boundary_count);
    for (int b = 0; b < plan->boundary_count; b++) {
        const FileBoundary *record = &reader->file.boundaries[boundaries.first + (uint32_t)b];
        Boundary boundary = {reader_node_at(reader, record->producer),
                             reader_node_at(reader, record->consumer),
                             reader_text_at(reader, record->reason)};
        plan->boundaries[b] = ARENA_COPY(reader->arena, Boundary, &boundary, 1);
    }
}

/* NULL for a chip that this hgc does not know. */
static const Target *read_card(Reader *reader, const FileTarget *record)
{
    const Target *chip = target_find(reader_text_at(reader, record->arch));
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
                   .workspace_bytes = reader_size_at(reader, record->workspace),
                   .launch_count = (int)record->launches.count,
                   .updates = reader->updates};
    GBytes **objects = read_codes(reader, plan, record->codes, next);
    read_regions(reader, plan, record->regions, next);
    read_boundaries(reader, plan, record->boundaries, next);
    plan->launches = ARENA_NEW(reader->arena, Launch *, plan->launch_count);
    for (int l = 0; l < plan->launch_count && !reader->malformed; l++)
        plan->launches[l] = read_launch(
            reader, plan, &reader->file.launches[record->launches.first + (uint32_t)l], next);
    return (ModelTarget){plan, objects, reader_text_at(reader, record->toolchain)};
}

static Model *read_header(Reader *reader, uint32_t *next)
{
    const FileHeader *header = reader->file.header;
    int dim_count = reader_claim(reader, TABLE_LISTS, header->dims_given, &next[TABLE_LISTS]);
    const char **dims = ARENA_NEW(reader->arena, const char *, dim_count + 1);
    for (int d = 0; d < dim_count; d++)
        dims[d] =
            reader_text_at(reader, reader->file.lists[header->dims_given.first + (uint32_t)d]);
    int count = (int)reader->file.count[TABLE_TARGETS];
    Model model = {
        .graph = reader->graph,
        .target_count = count,
        .targets = ARENA_NEW(reader->arena, ModelTarget, count),
        .graph_text = reader_source_at(reader, header->graph_text),
        .read_options = {.earlier_sdpa = header->flags & FILE_EARLIER_SDPA,
                         .cudnn_sdpa = header->flags & FILE_CUDNN_SDPA,
                         .from_format_1 = header->version == 1,
                         .dims = dims,
                         /* The JSON of an ONNX model has lost the names that were fixed. */
                         .dims_used = ARENA_NEW(reader->arena, bool, dim_count)},
        .options = reader_text_or_null(reader, header->options),
        .stripped = header->flags & FILE_STRIPPED,
        .arena = reader->arena,
        .file = reader->bytes,
        .weights_name = reader->weights_name,
        .records = ARENA_COPY(reader->arena, ModelFile, &reader->file, 1),
        .format_version = (int)header->version,
        .producer = reader_text_at(reader, header->producer),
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
        reader->weights_name = reader_text_at(reader, reader->file.external->name);
    uint32_t next[TABLE_COUNT] = {0};
    reader_read_graph(reader);
    Model *model = read_header(reader, next);
    for (int t = 0; t < model->target_count && !reader->malformed; t++) {
        const FileTarget *record = &reader->file.targets[t];
        model->targets[t] = read_target(reader, record, next);
        if (!reader->malformed && !model->targets[t].plan->target) {
            diag_fail(diag, STATUS_BAD_INPUT, "%s: it has code for %s, which needs a later hgc",
                      name, reader_text_at(reader, record->arch));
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
