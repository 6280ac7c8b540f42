/* A report as JSON: schemas/plan.schema.json describes it. Keys may be added, but never changed. */
#include "tools/inspect/report.h"

#include <cJSON.h>
#include <inttypes.h>
#include <math.h>

enum { PLAN_FORMAT_VERSION = 1 };

typedef struct {
    const Report *report;
    cJSON *expressions;
    GHashTable *numbers; /* a Size -> its place in `expressions`, plus 1 */
} Writer;

static const char *const operators[] = {[SIZE_SYMBOL] = "symbol", [SIZE_ADD] = "add",
                                        [SIZE_MUL] = "mul",       [SIZE_CEIL_DIV] = "ceil_div",
                                        [SIZE_LEAST] = "min",     [SIZE_GREATEST] = "max"};

static const char *const arg_kinds[] = {
    [ARG_TENSOR] = "tensor", [ARG_WORKSPACE] = "workspace",   [ARG_SCALAR] = "scalar",
    [ARG_SIZE] = "value",    [ARG_TENSOR_MAP] = "tensor_map", [ARG_FAULT] = "fault"};

/* To an object under `key`, or to an array if that is NULL. Returns the item. */
static cJSON *put(cJSON *parent, const char *key, cJSON *item)
{
    if (key)
        cJSON_AddItemToObjectCS(parent, key, item);
    else
        cJSON_AddItemToArray(parent, item);
    return item;
}

/* cJSON's own numbers are doubles, which lose digits. */
static void put_integer(cJSON *parent, const char *key, int64_t value)
{
    g_autofree char *digits = g_strdup_printf("%" PRId64, value);
    put(parent, key, cJSON_CreateRaw(digits));
}

static void put_uid(cJSON *parent, const char *key, const Tensor *tensor)
{
    g_autofree char *digits = g_strdup_printf("%" PRId64, tensor->uid);
    put(parent, key, cJSON_CreateString(digits));
}

static void put_text(cJSON *parent, const char *key, const char *text)
{
    if (text)
        put(parent, key, cJSON_CreateString(text));
}

static void put_size(Writer *writer, cJSON *parent, const char *key, const Size *size);

/* Sizes share operands, so each is listed once, after its operands, and referred to by number. */
static int expression_number(Writer *writer, const Size *size)
{
    int known = GPOINTER_TO_INT(g_hash_table_lookup(writer->numbers, size));
    if (known)
        return known - 1;
    cJSON *json = cJSON_CreateObject();
    put_text(json, "op", operators[size->kind]);
    if (size->kind == SIZE_SYMBOL) {
        put_text(json, "name", writer->report->model->graph->symbols[size->value].name);
    } else {
        put_size(writer, json, "a", size->a);
        put_size(writer, json, "b", size->b);
    }
    put(writer->expressions, NULL, json);
    int number = (int)g_hash_table_size(writer->numbers);
    g_hash_table_insert(writer->numbers, (void *)size, GINT_TO_POINTER(number + 1));
    return number;
}

static void put_size(Writer *writer, cJSON *parent, const char *key, const Size *size)
{
    if (size->kind == SIZE_CONSTANT) {
        put_integer(parent, key, size->value);
        return;
    }
    cJSON *json = put(parent, key, cJSON_CreateObject());
    put_integer(json, "expression", expression_number(writer, size));
    put_integer(json, "typical", size->typical);
    put_integer(json, "max", size->max);
}

static void put_sizes(Writer *writer, cJSON *parent, const char *key, const Size *const *sizes,
                      int count)
{
    cJSON *list = put(parent, key, cJSON_CreateArray());
    for (int i = 0; i < count; i++)
        put_size(writer, list, NULL, sizes[i]);
}

static void put_extents(Writer *writer, cJSON *parent, const char *key, const Extent *extents,
                        int rank)
{
    const Report *report = writer->report;
    const Size *sizes[MAX_RANK];
    for (int d = 0; d < rank; d++)
        sizes[d] = size_of(report->arena, extents[d]);
    put_sizes(writer, parent, key, sizes, rank);
}

static void put_tensor(Writer *writer, cJSON *list, const Tensor *tensor)
{
    const Report *report = writer->report;
    cJSON *json = put(list, NULL, cJSON_CreateObject());
    put_uid(json, "uid", tensor);
    put_text(json, "name", tensor->name);
    put_text(json, "role", report_role(report, tensor));
    put_text(json, "data_type", type_info[tensor->type].json);
    put_extents(writer, json, "dims", tensor->dims, tensor->rank);
    put_extents(writer, json, "strides", tensor->strides, tensor->rank);
    if (tensor->tiling != TILING_NONE)
        put_text(json, "tiling", "F8_128x4");
    put_size(writer, json, "bytes", tensor_size(report->arena, tensor));
    put_integer(json, "alignment", tensor->alignment);
    if (tensor->ragged_offsets)
        put_uid(json, "ragged_offsets", tensor->ragged_offsets);
    if (model_stores(report->model, tensor))
        put_text(json, "data", report_weights_path(report, tensor));
}

static void put_tensor_map(Writer *writer, cJSON *arg, const TensorMap *map)
{
    cJSON *json = put(arg, "map", cJSON_CreateObject());
    put_text(json, "mode", map->im2col ? "im2col" : "tiled");
    if (map->rounds_to_tf32)
        put_text(json, "rounds_to", "tf32");
    put_integer(json, "element_bytes", map->element_bytes);
    put_integer(json, "byte_offset", map->byte_offset);
    put_sizes(writer, json, "dims", map->dims, map->rank);
    put_sizes(writer, json, "byte_strides", map->byte_strides + 1, map->rank - 1);
    put(json, "box", cJSON_CreateIntArray(map->box, map->im2col ? 2 : map->rank));
    put(json, "element_strides", cJSON_CreateIntArray(map->element_strides, map->rank));
    if (map->im2col) {
        int spatial = MAX(map->rank - 2, 0);
        put(json, "lower_corner", cJSON_CreateIntArray(map->lower_corner, spatial));
        put(json, "upper_corner", cJSON_CreateIntArray(map->upper_corner, spatial));
    }
    put_integer(json, "swizzle_bytes", map->swizzle_bytes);
    put_integer(json, "l2_promotion_bytes", map->l2_promotion_bytes);
}

static void put_arg(Writer *writer, cJSON *list, const Arg *arg)
{
    cJSON *json = put(list, NULL, cJSON_CreateObject());
    put_text(json, "kind", arg_kinds[arg->kind]);
    put_integer(json, "offset", arg->offset);
    put_integer(json, "size", arg->size);
    if (arg->tensor)
        put_uid(json, "tensor", arg->tensor);
    if (arg->region)
        put_size(writer, json, "workspace_offset", arg->region->offset);
    if (arg->value)
        put_size(writer, json, "value", arg->value);
    if (arg->map)
        put_tensor_map(writer, json, arg->map);
}

static void put_launch(Writer *writer, cJSON *json, const Launch *launch)
{
    cJSON *holder = json;
    for (const Condition *when = launch->when; when < launch->when + LAUNCH_CONDITIONS; when++) {
        if (!when->value)
            continue;
        holder = put(holder, holder == json ? "when" : "and", cJSON_CreateObject());
        put_size(writer, holder, "value", when->value);
        put_integer(holder, "min", when->min);
        put_integer(holder, "max", when->max);
    }
    put_sizes(writer, json, "grid", launch->grid, 3);
    put(json, "block", cJSON_CreateIntArray(launch->block, 3));
    put_integer(json, "dynamic_lds_bytes", launch->dynamic_lds_bytes);
    cJSON *args = put(json, "args", cJSON_CreateArray());
    for (int a = 0; a < launch->arg_count; a++)
        put_arg(writer, args, &launch->args[a]);
}

static void put_costs(cJSON *json, const KernelReport *kernel)
{
    const Launch *launch = kernel->launch;
    const Resources *resources = &kernel->code->resources;
    put_integer(json, "lds_bytes", kernel->lds_bytes);
    put_integer(json, "vgprs", resources->vgprs);
    put_integer(json, "agprs", resources->agprs);
    put_integer(json, "sgprs", resources->sgprs);
    put_integer(json, "scratch_bytes", resources->scratch_bytes);
    put(json, "occupancy", cJSON_CreateNumber(kernel->occupancy));
    put(json, "operations", cJSON_CreateNumber(launch->operations));
    put(json, "bytes", cJSON_CreateNumber(launch->bytes));
    put(json, "lower_bound_us", cJSON_CreateNumber(kernel->floor_us));
    put_text(json, "bound_by", report_limit(kernel));
    if (launch->matrix_type != TYPE_UNSET)
        put_text(json, "matrix_type", type_info[launch->matrix_type].json);
    if (kernel->code->main_loop.total > 0) {
        cJSON *mix = put(json, "main_loop", cJSON_CreateObject());
        for (int kind = 0; kind < MIX_COUNT; kind++)
            put_integer(mix, mix_names[kind], kernel->code->main_loop.count[kind]);
    }
    if (kernel->matrix_use > 0)
        put(json, "estimated_matrix_use",
            cJSON_CreateNumber(round(1000 * kernel->matrix_use) / 1000));
}

static void put_kernel(Writer *writer, cJSON *list, const Target *target,
                       const KernelReport *kernel)
{
    const Launch *launch = kernel->launch;
    cJSON *json = put(list, NULL, cJSON_CreateObject());
    put_text(json, "name", launch->code->name);
    put_text(json, "family", launch->family);
    if (*launch->implementation)
        put_text(json, "implementation", launch->implementation);
    cJSON *nodes = put(json, "nodes", cJSON_CreateArray());
    for (int n = 0; n < launch->node_count; n++)
        put_text(nodes, NULL, launch->nodes[n]->name);
    put_text(json, "code_object", report_object_path(writer->report, target, launch->code));
    if (launch->code->source)
        put_text(json, "source", report_source_path(writer->report, target, launch->code));
    put_launch(writer, json, launch);
    put_costs(json, kernel);
    put_text(json, "schedule", launch->schedule);
    put_text(json, "hint", kernel->hint);
}

static void put_target(Writer *writer, cJSON *list, const TargetReport *target)
{
    const Plan *plan = target->plan;
    cJSON *json = put(list, NULL, cJSON_CreateObject());
    put_text(json, "arch", plan->target->arch);
    cJSON_AddNumberToObject(json, "compute_units", plan->target->compute_units);
    put_text(json, "toolchain", target->toolchain);
    put_size(writer, json, "workspace_bytes", plan->workspace_bytes);
    put(json, "lower_bound_us", cJSON_CreateNumber(target->floor_us));
    cJSON *kernels = put(json, "kernels", cJSON_CreateArray());
    for (int k = 0; k < plan->launch_count; k++)
        put_kernel(writer, kernels, plan->target, &target->kernels[k]);

    cJSON *regions = put(json, "workspace", cJSON_CreateArray());
    for (int r = 0; r < plan->region_count; r++) {
        const Region *region = plan->regions[r];
        cJSON *item = put(regions, NULL, cJSON_CreateObject());
        put_text(item, "name", region->name);
        put_size(writer, item, "offset", region->offset);
        put_size(writer, item, "bytes", region->bytes);
        put_integer(item, "first_kernel", region->first_launch);
        put_integer(item, "last_kernel", region->last_launch);
    }
    cJSON *boundaries = put(json, "not_fused", cJSON_CreateArray());
    for (int b = 0; b < plan->boundary_count; b++) {
        cJSON *item = put(boundaries, NULL, cJSON_CreateObject());
        put_text(item, "producer", plan->boundaries[b]->producer->name);
        put_text(item, "consumer", plan->boundaries[b]->consumer->name);
        put_text(item, "reason", plan->boundaries[b]->reason);
    }
}

static cJSON *plan_json(const Report *report)
{
    const Model *model = report->model;
    const Graph *graph = model->graph;
    cJSON *json = cJSON_CreateObject();
    put_integer(json, "format_version", PLAN_FORMAT_VERSION);
    put_text(json, "name", graph->name);
    put_text(json, "producer", model->producer);
    put_text(json, "options", model->options ? model->options : "");
    put(json, "stripped", cJSON_CreateBool(model->stripped));

    cJSON *symbols = put(json, "symbols", cJSON_CreateArray());
    for (int s = 0; s < graph->symbol_count; s++) {
        cJSON *item = put(symbols, NULL, cJSON_CreateObject());
        put_text(item, "name", graph->symbols[s].name);
        put_integer(item, "min", graph->symbols[s].min);
        put_integer(item, "max", graph->symbols[s].max);
        put_integer(item, "typical", graph->symbols[s].typical);
    }
    Writer writer = {report, put(json, "expressions", cJSON_CreateArray()),
                     arena_table(report->arena, NULL, NULL)};
    cJSON *tensors = put(json, "tensors", cJSON_CreateArray());
    for (int t = 0; t < graph->tensor_count; t++)
        if (report_role(report, graph->tensors[t]))
            put_tensor(&writer, tensors, graph->tensors[t]);
    cJSON *tests = graph->requirement_count ? put(json, "requirements", cJSON_CreateArray()) : NULL;
    for (int r = 0; r < graph->requirement_count; r++) {
        const Requirement *test = &graph->requirements[r];
        cJSON *item = put(tests, NULL, cJSON_CreateObject());
        put_text(item, "text", test->text);
        put_size(&writer, item, "lesser", size_of(report->arena, test->lesser));
        put_size(&writer, item, "greater", size_of(report->arena, test->greater));
    }
    cJSON *list = put(json, "targets", cJSON_CreateArray());
    for (int t = 0; t < report->target_count; t++)
        put_target(&writer, list, &report->targets[t]);
    return json;
}

void report_json(GString *out, const Report *const *reports, int count)
{
    cJSON *json = count > 1 ? cJSON_CreateArray() : plan_json(reports[0]);
    for (int i = 0; count > 1 && i < count; i++)
        put(json, NULL, plan_json(reports[i]));
    g_autofree char *text = cJSON_Print(json);
    g_string_append_printf(out, "%s\n", text);
    cJSON_Delete(json);
}
