/* The "tensors" of hipDNN's format and of its short form. */
#include "graph/number.h"
#include "import/json/reader.h"

#include <string.h>

enum { MAX_ALIGNMENT = 1 << 30, RAW_BYTE = TYPE_COUNT };

/* clang-format off */
const char *const tensor_keys[] = {
    "uid", "name", "dims", "strides", "layout", "data_type", "virtual", "value", "value_type",
    "is_runtime_pass_by_value", "alignment", "ragged_offset_tensor_uid", "ragged_offset",
    "ragged_offset_multiplier", "reordering_type", "state", "updates", NULL};

const Name value_type_names[] = {
    {"Float32Value", TYPE_F32}, {"Float64Value", TYPE_F64}, {"Float16Value", TYPE_F16},
    {"BFloat16Value", TYPE_BF16}, {"Int32Value", TYPE_I32}, {"Int64Value", TYPE_I64},
    {"BoolValue", TYPE_BOOL}, {"Float8Value", RAW_BYTE}, {"NONE", TYPE_UNSET}, {0}};

/* The node that reads the tensor as its scale decides later which axis counts blocks. */
const Name tiling_names[] = {{"NONE", TILING_NONE}, {"F8_128x4", TILING_BLOCKS_LAST}, {0}};
/* clang-format on */

static bool read_extents(Reader *reader, const Json *json, int64_t min, Extent **extents)
{
    if (!json)
        return true;
    if (!need_list(reader, json, MAX_RANK, "on rank"))
        return false;
    if (json->count)
        *extents = ARENA_NEW(reader->arena, Extent, json->count);
    for (int i = 0; i < json->count; i++)
        if (!read_extent(reader, &json->items[i], min, &(*extents)[i]))
            return false;
    return true;
}

bool read_shape(Reader *reader, Tensor *tensor, const Json *dims, const Json *strides)
{
    if (!read_extents(reader, dims, 0, &tensor->dims) ||
        !read_extents(reader, strides, -MAX_TENSOR_SIZE, &tensor->strides))
        return false;
    tensor->rank = tensor->dims ? dims->count : 0;
    bool is_empty = false;
    for (int i = 0; i < tensor->rank; i++)
        is_empty |= extent_is_empty(tensor->dims[i] = extent_as_dim(tensor->dims[i]));
    if (!tensor->strides)
        return true;
    if (tensor->dims && strides->count != dims->count)
        return diag_error(reader->diag, &strides->place,
                          "found %d strides; need %d, one for each dim", strides->count,
                          dims->count);
    tensor->rank = strides->count;
    for (int i = 0; i < tensor->rank; i++) {
        if (tensor->strides[i].factor > 0)
            continue;
        if (!is_empty && (!tensor->dims || !extent_is(tensor->dims[i], 1)))
            return wrong_value(reader, &strides->items[i], "a positive stride");
        tensor->strides[i] = extent_of(1);
    }
    return true;
}

/* A name such as "nhwc" has a letter for each dim; "channels_last" suits any rank. */
static bool read_layout(Reader *reader, Tensor *tensor, const Json *json)
{
    int layout = LAYOUT_UNSET;
    if (!json || !read_enum(reader, json, layout_names, &layout))
        return !json;
    if (tensor->strides)
        return diag_error(reader->diag, &json->place, "the tensor has \"strides\" too; keep one");
    int rank = strchr(json->text, '_') ? tensor->rank : (int)strlen(json->text);
    if (tensor->rank && tensor->rank != rank)
        return diag_error(reader->diag, &json->place,
                          "\"%s\" is for %d dims, and the tensor has %d", json->text, rank,
                          tensor->rank);
    tensor->rank = rank;
    tensor->layout = (Layout)layout;
    return true;
}

static bool read_raw_byte(Reader *reader, Tensor *tensor, const Json *value)
{
    int64_t code = 0;
    if (!tensor->type)
        tensor->type = reader->check.io;
    if (!tensor->type || type_info[tensor->type].bits > 8)
        return diag_error(reader->diag, &value->place,
                          "a Float8Value is a raw byte, so the tensor needs an 8-bit data_type");
    int bits = reader->check.from_format_1 ? 8 : type_info[tensor->type].bits;
    if (!read_integer(reader, value, 0, (1 << bits) - 1, &code))
        return false;
    tensor->value = number_decoded((unsigned)code, tensor->type);
    return true;
}

void make_scalar(Reader *reader, Tensor *tensor, TensorKind kind)
{
    tensor->kind = kind;
    tensor->is_virtual = false;
    if (tensor->dims)
        return;
    tensor->rank = MAX(tensor->rank, 1);
    tensor->dims = ARENA_NEW(reader->arena, Extent, tensor->rank);
    for (int i = 0; i < tensor->rank; i++)
        tensor->dims[i] = extent_of(1);
}

Tensor *own_constant(Reader *reader, Tensor *tensor)
{
    if (tensor->kind != TENSOR_CONSTANT || tensor->type || reader->check.from_format_1 ||
        g_hash_table_add(reader->constants_read, tensor))
        return tensor;
    Tensor *copy = graph_add_tensor(reader->graph, "", NULL);
    int number = copy->number;
    *copy = *tensor;
    copy->number = number;
    return copy;
}

static bool read_value(Reader *reader, Tensor *tensor, const Json *json)
{
    const Json *value = json_get(json, "value");
    bool by_value = false;
    int type = TYPE_UNSET;
    if (!read_flag(reader, json_get(json, "is_runtime_pass_by_value"), &by_value) ||
        !read_enum(reader, json_get(json, "value_type"), value_type_names, &type))
        return false;
    if (value || by_value)
        make_scalar(reader, tensor, value ? TENSOR_CONSTANT : TENSOR_SCALAR);
    if (!value)
        return !type || by_value || reader->check.from_format_1 ||
               diag_error(reader->diag, &json_get(json, "value_type")->place,
                          "the tensor has no \"value\"; give one, or use \"data_type\"");
    if (type == RAW_BYTE)
        return read_raw_byte(reader, tensor, value);
    if (!tensor->type)
        tensor->type = (DataType)type;
    if (value->kind != JSON_BOOL)
        return read_number(reader, value, &tensor->value);
    tensor->value = number_of(value->count);
    return true;
}

bool read_alignment(Reader *reader, Tensor *tensor, const Json *json)
{
    int64_t alignment = tensor->alignment;
    if (!read_integer(reader, json, 1, MAX_ALIGNMENT, &alignment))
        return false;
    tensor->alignment = (int)alignment;
    return !(alignment & (alignment - 1)) || wrong_value(reader, json, "a power of two");
}

bool claim_uid(Reader *reader, Tensor *tensor, const Json *uid)
{
    if (!uid || !read_uid(reader, uid, &tensor->uid))
        return !uid;
    const Tensor *other = g_hash_table_lookup(reader->by_uid, &tensor->uid);
    if (other)
        return diag_error(reader->diag, &uid->place,
                          "duplicate uid %" PRId64 "; the tensor at line %d has it already",
                          tensor->uid, other->place->line);
    g_hash_table_insert(reader->by_uid, &tensor->uid, tensor);
    return true;
}

Tensor *tensor_by_uid(Reader *reader, const Json *uid)
{
    int64_t value = 0;
    if (!read_uid(reader, uid, &value))
        return NULL;
    Tensor *tensor = g_hash_table_lookup(reader->by_uid, &value);
    if (!tensor)
        diag_error(reader->diag, &uid->place, "no tensor has uid %" PRId64, value);
    return tensor;
}

static void read_tensor(Reader *reader, const Json *json)
{
    Tensor *tensor = graph_add_tensor(reader->graph, "", &json->place);
    tensor->state = FAULTY;
    if (!need_kind(reader, json, JSON_OBJECT))
        return;
    int tiling = TILING_NONE;
    bool good = check_keys(reader, json, tensor_keys);
    good &= read_text(reader, json_get(json, "name"), &tensor->name);
    good &= claim_uid(reader, tensor, json_get(json, "uid"));
    good &= read_flag(reader, json_get(json, "virtual"), &tensor->is_virtual);
    good &= read_flag(reader, json_get(json, "state"), &tensor->is_state);
    good &= read_alignment(reader, tensor, json_get(json, "alignment"));
    good &= read_enum(reader, json_get(json, "reordering_type"), tiling_names, &tiling);
    good &= read_integer(reader, json_get(json, "ragged_offset_multiplier"), 1, INT32_MAX,
                         &tensor->ragged_multiplier);
    good &= read_type(reader, json_get(json, "data_type"), &tensor->type);
    good &= read_shape(reader, tensor, json_get(json, "dims"), json_get(json, "strides")) &&
            read_layout(reader, tensor, json_get(json, "layout")) &&
            read_value(reader, tensor, json);
    if (good && !*tensor->name && !json_get(json, "uid"))
        good = diag_error(reader->diag, &json->place, "a tensor needs a \"name\" or a \"uid\"");
    tensor->tiling = (Tiling)tiling;
    tensor->state = good ? UNCHECKED : FAULTY;
    bool repeated = g_hash_table_contains(reader->by_name, tensor->name);
    g_hash_table_insert(reader->by_name, (void *)tensor->name, repeated ? NULL : tensor);
}

static void link_ragged_offsets(Reader *reader, Tensor *tensor, const Json *json)
{
    const Json *uid = json_get(json, "ragged_offset_tensor_uid");
    const Json *name = json_get(json, "ragged_offset");
    Tensor *named =
        name && name->kind == JSON_STRING ? g_hash_table_lookup(reader->by_name, name->text) : NULL;
    bool strict = !reader->check.from_format_1, good = true;
    tensor->ragged_offsets = uid ? tensor_by_uid(reader, uid) : named;
    if (uid && !tensor->ragged_offsets)
        good = false;
    else if (name && !uid && !named)
        good = wrong_value(reader, name, "the name of one declared tensor");
    else if (name && named != tensor->ragged_offsets && strict)
        good = diag_error(reader->diag, &name->place,
                          "disagrees with \"ragged_offset_tensor_uid\"; keep one");
    else if (!tensor->ragged_offsets && tensor->ragged_multiplier != 1 && strict)
        good = diag_error(reader->diag, &json_get(json, "ragged_offset_multiplier")->place,
                          "the tensor has no \"ragged_offset\" to multiply");
    if (!good)
        tensor->state = FAULTY;
}

static void link_state(Reader *reader, Tensor *tensor, const Json *name)
{
    if (!name)
        return;
    Tensor *state =
        name->kind == JSON_STRING ? g_hash_table_lookup(reader->by_name, name->text) : NULL;
    if (state && state != tensor && (state->is_state || state->state == FAULTY)) {
        tensor->updates = state;
        return;
    }
    wrong_value(reader, name, "the name of one other tensor, which has \"state\": true");
    tensor->state = FAULTY;
}

void read_tensors(Reader *reader, const Json *tensors)
{
    JSON_EACH (json, tensors)
        read_tensor(reader, json);
    for (int i = 0; i < tensors->count; i++) {
        link_ragged_offsets(reader, reader->graph->tensors[i], &tensors->items[i]);
        link_state(reader, reader->graph->tensors[i], json_get(&tensors->items[i], "updates"));
    }
}

void assign_uids(Reader *reader)
{
    int64_t next = 0;
    for (int i = 0; i < reader->graph->tensor_count; i++) {
        Tensor *tensor = reader->graph->tensors[i];
        if (g_hash_table_lookup(reader->by_uid, &tensor->uid) == tensor)
            continue;
        while (g_hash_table_contains(reader->by_uid, &next))
            next++;
        tensor->uid = next++;
        g_hash_table_insert(reader->by_uid, &tensor->uid, tensor);
    }
}
