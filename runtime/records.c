/* Checks a file's records, so that no reference that the loader follows is out of bounds. */
#include "error.h"
#include "format.h"

#include <string.h>

static bool has_text(const ModelFile *file, TextRef text)
{
    return text < file->count[TABLE_TEXT];
}

static bool has_sizes(const ModelFile *file, const SizeRef *sizes, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!file_has_size(file, sizes[i]))
            return false;
    return true;
}

static bool has_size_list(const ModelFile *file, Range list)
{
    return file_has_range(file, TABLE_LISTS, list) &&
           has_sizes(file, file->lists + list.first, list.count);
}

static bool is_power_of_two(uint32_t x)
{
    return x && !(x & (x - 1));
}

static bool check_formula(const ModelFile *file, uint32_t number)
{
    const FileFormula *formula = &file->formulas[number];
    if (formula->op == OP_SYMBOL)
        return formula->a < file->count[TABLE_SYMBOLS];
    SizeRef self = number | FORMULA_BIT;
    return formula->op >= OP_ADD && formula->op <= OP_GREATEST && formula->a < self &&
           formula->b < self && file_has_size(file, formula->a) && file_has_size(file, formula->b);
}

static bool check_symbol(const ModelFile *file, uint32_t number)
{
    const FileSymbol *symbol = &file->symbols[number];
    return has_text(file, symbol->name) && 0 <= symbol->min && symbol->min <= symbol->typical &&
           symbol->typical <= symbol->max;
}

static bool in_weights(const ModelFile *file, Slice slice)
{
    return slice.size <= file->weight_bytes && slice.offset <= file->weight_bytes - slice.size;
}

static bool check_tensor(const ModelFile *file, uint32_t number)
{
    const FileTensor *tensor = &file->tensors[number];
    if (!has_text(file, tensor->name) || tensor->type < HGC_TYPE_DOUBLE ||
        tensor->type > FORMAT_LAST_TYPE || tensor->role > HGC_STATE ||
        (tensor->role && !is_power_of_two(tensor->alignment)) || tensor->dims.count < 1 ||
        tensor->dims.count > HGC_MAX_RANK || !has_size_list(file, tensor->dims) ||
        !has_size_list(file, (Range){tensor->strides, tensor->dims.count}) ||
        !file_has_size(file, tensor->bytes))
        return false;
    bool is_stored = tensor->weights != UINT64_MAX;
    if (!is_stored && tensor->role != HGC_STATE)
        return true;
    if (tensor->bytes & FORMULA_BIT || file->constants[tensor->bytes] < 0)
        return false;
    Slice place = {tensor->weights, (uint64_t)file->constants[tensor->bytes]};
    return !is_stored || ((!tensor->role || tensor->role == HGC_STATE) && in_weights(file, place));
}

static bool check_code(const ModelFile *file, uint32_t number)
{
    const FileCode *code = &file->codes[number];
    return has_text(file, code->name) && code->object.size &&
           file_has_slice(file, TABLE_OBJECTS, code->object) && code->dynamic_lds <= INT32_MAX;
}

static bool check_map(const ModelFile *file, uint32_t number)
{
    const FileMap *map = &file->maps[number];
    return map->rank >= 1 && map->rank <= FORMAT_MAP_RANK && is_power_of_two(map->element_bytes) &&
           map->element_bytes <= 8 &&
           (map->element_bytes == 4 || !(map->flags & FORMAT_MAP_TF32)) &&
           has_sizes(file, map->dims, FORMAT_MAP_RANK) &&
           has_sizes(file, map->byte_strides, FORMAT_MAP_RANK);
}

static bool is_on_device(const ModelFile *file, uint32_t number)
{
    if (number >= file->count[TABLE_TENSORS])
        return false;
    const FileTensor *tensor = &file->tensors[number];
    return tensor->role ? tensor->role != HGC_SCALAR : tensor->weights != UINT64_MAX;
}

static bool is_scalar_of(const ModelFile *file, uint32_t number, uint32_t bytes)
{
    if (number >= file->count[TABLE_TENSORS])
        return false;
    const FileTensor *tensor = &file->tensors[number];
    return tensor->role == HGC_SCALAR && !(tensor->bytes & FORMULA_BIT) && bytes >= 1 &&
           bytes <= 8 && file->constants[tensor->bytes] == bytes;
}

static bool check_arg(const ModelFile *file, const FileArg *arg)
{
    if (!file_has_size(file, arg->value))
        return false;
    switch (arg->kind) {
    case FILE_ARG_TENSOR:
        return arg->size == 8 && is_on_device(file, arg->tensor);
    case FILE_ARG_WORKSPACE:
    case FILE_ARG_SIZE:
        return arg->size == 8 && arg->tensor == FORMAT_NONE;
    case FILE_ARG_SCALAR:
        return is_scalar_of(file, arg->tensor, arg->size);
    case FILE_ARG_MAP:
        return arg->size == FORMAT_MAP_BYTES && arg->map < file->count[TABLE_MAPS] &&
               (arg->tensor == FORMAT_NONE || is_on_device(file, arg->tensor));
    case FILE_ARG_FAULT:
        return arg->size == 8 && arg->tensor < file->count[TABLE_TENSORS];
    default:
        return false;
    }
}

static bool check_launch(const ModelFile *file, uint32_t number)
{
    const FileLaunch *launch = &file->launches[number];
    uint64_t threads = 1;
    for (int i = 0; i < 3; i++)
        if ((threads *= launch->block[i]) > 1024)
            return false;
    if (!threads || launch->flags > LAUNCH_DEPENDENT ||
        !has_sizes(file, launch->when, FORMAT_CONDITIONS) || !has_sizes(file, launch->grid, 3) ||
        launch->arg_bytes > FORMAT_MAX_ARG_BYTES || launch->args.count > FORMAT_MAX_ARGS ||
        !file_has_range(file, TABLE_ARGS, launch->args))
        return false;
    for (uint32_t i = 0; i < launch->args.count; i++) {
        const FileArg *arg = &file->args[launch->args.first + i];
        if (!check_arg(file, arg) || (uint64_t)arg->offset + arg->size > launch->arg_bytes)
            return false;
    }
    return true;
}

static bool check_target(const ModelFile *file, uint32_t number)
{
    const FileTarget *target = &file->targets[number];
    if (!has_text(file, target->arch) || !file_has_size(file, target->workspace) ||
        !file_has_range(file, TABLE_CODES, target->codes) ||
        !file_has_range(file, TABLE_LAUNCHES, target->launches))
        return false;
    /* Targets share no launches, which keeps this check linear. */
    if (number && target->launches.first < target[-1].launches.first + target[-1].launches.count)
        return false;
    for (uint32_t i = 0; i < target->launches.count; i++)
        if (file->launches[target->launches.first + i].code >= target->codes.count)
            return false;
    return true;
}

static bool check_port(const ModelFile *file, uint32_t number)
{
    const FilePort *port = &file->ports[number];
    return has_text(file, port->role) && port->tensor < file->count[TABLE_TENSORS];
}

static bool check_node(const ModelFile *file, uint32_t number)
{
    const FileNode *node = &file->nodes[number];
    /* Nodes share no ports, which keeps a walk over them linear. */
    return file_has_range(file, TABLE_PORTS, node->ports) &&
           (!number || node->ports.first >= node[-1].ports.first + node[-1].ports.count);
}

/* The records are in the order of their tensors, so none is listed twice. */
static bool check_state(const ModelFile *file, uint32_t number)
{
    const FileState *state = &file->states[number];
    uint64_t count = file->count[TABLE_TENSORS];
    return state->tensor < count && file->tensors[state->tensor].role == HGC_STATE &&
           (!number || state->tensor > state[-1].tensor) &&
           (state->next == FORMAT_NONE ||
            (state->next < count && !file->tensors[state->next].role));
}

static bool check_requirement(const ModelFile *file, uint32_t number)
{
    const FileRequirement *test = &file->requirements[number];
    return file_has_size(file, test->lesser) && file_has_size(file, test->greater) &&
           has_text(file, test->text);
}

/* Pieces do not overlap, and neither do entries, which keeps the work of loading them linear. */
static bool check_piece(const ModelFile *file, uint32_t number)
{
    const FilePiece *piece = &file->pieces[number];
    return has_text(file, piece->name) && in_weights(file, piece->place) &&
           (!number || piece->place.offset >= piece[-1].place.offset + piece[-1].place.size);
}

static bool check_entry(const ModelFile *file, uint32_t number)
{
    const Slice *entry = &file->entries[number];
    return file_has_slice(file, TABLE_PLANS, *entry) && entry->size >= sizeof(FileHeader) &&
           number + 1 < FORMAT_MAX_ENTRIES &&
           (!number || entry->offset >= entry[-1].offset + entry[-1].size);
}

/* The name cannot lead out of the model's folder. */
static bool check_external(const ModelFile *file, uint32_t number)
{
    const FileExternal *external = &file->external[number];
    return !number && !file->count[TABLE_WEIGHTS] && has_text(file, external->name) &&
           !strchr(file->text + external->name, '/');
}

static bool has_name(const ModelFile *file)
{
    return file->header->graph_name == FORMAT_NONE || has_text(file, file->header->graph_name);
}

static uint64_t count_state(const ModelFile *file)
{
    uint64_t count = 0;
    for (uint64_t t = 0; t < file->count[TABLE_TENSORS]; t++)
        count += file->tensors[t].role == HGC_STATE;
    return count;
}

hgc_status hgc_check_records(const ModelFile *file, hgc_error *why)
{
    static const struct {
        TableId table;
        const char *what;
        bool (*check)(const ModelFile *, uint32_t);
    } checks[] = {
        {TABLE_SYMBOLS, "symbol", check_symbol},
        {TABLE_FORMULAS, "formula", check_formula},
        {TABLE_TENSORS, "tensor", check_tensor},
        {TABLE_CODES, "kernel", check_code},
        {TABLE_MAPS, "tensor map", check_map},
        {TABLE_LAUNCHES, "launch", check_launch},
        {TABLE_TARGETS, "target", check_target},
        {TABLE_PORTS, "port", check_port},
        {TABLE_NODES, "node", check_node},
        {TABLE_STATES, "state", check_state},
        {TABLE_REQUIREMENTS, "requirement", check_requirement},
        {TABLE_PIECES, "piece of weights", check_piece},
        {TABLE_ENTRIES, "entry", check_entry},
        {TABLE_EXTERNAL, "weights file", check_external},
    };
    uint64_t text_bytes = file->count[TABLE_TEXT];
    if (!text_bytes || file->text[text_bytes - 1] || !file->count[TABLE_TARGETS] ||
        file->count[TABLE_FORMULAS] > FORMAT_MAX_FORMULAS || !has_name(file) ||
        count_state(file) != file->count[TABLE_STATES])
        return FAIL(why, HGC_BAD_FILE, "the file's tables are malformed");
    for (size_t c = 0; c < sizeof checks / sizeof *checks; c++)
        for (uint32_t i = 0; i < file->count[checks[c].table]; i++)
            if (!checks[c].check(file, i))
                return FAIL(why, HGC_BAD_FILE, "the file's %s %u is malformed", checks[c].what, i);
    return HGC_OK;
}
