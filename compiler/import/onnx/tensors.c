/* Initializers and constants. Raw data is used where it lies, as hgc packs elements as ONNX does.
 */
#include "import/onnx/build.h"
#include "tensors/codec.h"
#include "tensors/element.h"

/* By TensorProto.DataType. The later ones are newer than some copies of the schema. */
/* clang-format off */
static const ElementType element_types[] = {
    {"undefined", TYPE_UNSET, 0, 0}, {"float", TYPE_F32, 32, 0}, {"uint8", TYPE_U8, 8, 0},
    {"int8", TYPE_I8, 8, 0}, {"uint16", TYPE_U16, 16, 0}, {"int16", TYPE_I16, 16, 0},
    {"int32", TYPE_I32, 32, 0}, {"int64", TYPE_I64, 64, 0}, {"string", TYPE_UNSET, 0, 0},
    {"bool", TYPE_BOOL, 8, 0}, {"float16", TYPE_F16, 16, 0}, {"double", TYPE_F64, 64, 0},
    {"uint32", TYPE_U32, 32, 0}, {"uint64", TYPE_U64, 64, 0}, {"complex64", TYPE_UNSET, 0, 0},
    {"complex128", TYPE_UNSET, 0, 0}, {"bfloat16", TYPE_BF16, 16, 0},
    {"float8e4m3fn", TYPE_E4M3, 8, 0}, {"float8e4m3fnuz", TYPE_E4M3_FNUZ, 8, 0},
    {"float8e5m2", TYPE_E5M2, 8, 0}, {"float8e5m2fnuz", TYPE_E5M2_FNUZ, 8, 0},
    {"uint4", TYPE_U8, 4, 0}, {"int4", TYPE_I4, 4, 0}, {"float4e2m1", TYPE_E2M1, 4, 0},
    {"float8e8m0", TYPE_E8M0, 8, 0}, {"uint2", TYPE_U8, 2, 0}, {"int2", TYPE_I4, 2, -2}};
/* clang-format on */

const ElementType *element_type(const Call *c, int64_t number)
{
    require(c, number >= 0 && number < (int64_t)G_N_ELEMENTS(element_types),
            "the element type %" PRId64 " is not supported", number);
    const ElementType *element = &element_types[number];
    require(c, element->type, "the element type %s is not supported", element->name);
    return element;
}

static Shape read_dims(const Call *c, const int64_t *dims, size_t rank)
{
    Shape shape = {0};
    for (size_t i = 0; i < rank; i++)
        shape_append(c, &shape, extent_of(dims[i]));
    return shape;
}

/* The low bytes of each of a list of wider integers. */
static Span narrowed(const Call *c, const void *integers, size_t count, int wide, int narrow)
{
    uint8_t *bytes = arena_alloc(c->arena, count, narrow);
    for (int64_t i = 0; i < (int64_t)count; i++)
        code_store(bytes, narrow, i, code_load(integers, wide, i));
    return (Span){bytes, count * narrow};
}

static Span stored_bytes(const Call *c, const Onnx__TensorProto *proto, const ElementType *element,
                         int64_t size)
{
    const int bytes = (int)ceil_div(element->bits, 8);
    if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        return external_data(c, proto, size);
    if (proto->has_raw_data)
        return (Span){proto->raw_data.data, proto->raw_data.len};
    switch (element->type) {
    case TYPE_F32:
        return (Span){(const uint8_t *)proto->float_data, proto->n_float_data * bytes};
    case TYPE_F64:
        return (Span){(const uint8_t *)proto->double_data, proto->n_double_data * bytes};
    case TYPE_I64:
        return (Span){(const uint8_t *)proto->int64_data, proto->n_int64_data * bytes};
    case TYPE_U32:
    case TYPE_U64:
        return narrowed(c, proto->uint64_data, proto->n_uint64_data, sizeof(uint64_t), bytes);
    default:
        return narrowed(c, proto->int32_data, proto->n_int32_data, sizeof(int32_t), bytes);
    }
}

/* uint4, uint2 and int2 are stored as int4, so that they stay narrow. */
static Value *held_value(const Call *c, const Value *stored, const ElementType *element)
{
    Value *narrow =
        op_recode(c, stored->data, element->bits, element->lowest ? 0 : 8, value_shape(stored));
    narrow->name = stored->name;
    Value *value = narrow;
    if (!element->lowest) {
        value = op_map_to(c, PW_ADD, narrow, known_number(c, TYPE_I32, 8), element->type);
        value->centred = narrow;
    }
    value->held = element;
    return value;
}

Value *op_recode(const Call *c, const void *codes, int bits, int offset, Shape shape)
{
    Value *value = value_new(c, bits == 8 ? TYPE_I8 : TYPE_I4, shape);
    const int64_t count = value_count(value).max, size = type_bytes(value->type, count);
    const unsigned sign = 1U << (bits - 1);
    uint8_t *bytes = arena_alloc(c->arena, (size_t)size, 1);
    value->data = bytes;
    if (bits >= 4 && offset == (int)sign) {
        for (int64_t i = 0; i < size; i++)
            bytes[i] = ((const uint8_t *)codes)[i] ^ (bits == 8 ? 0x80 : 0x88);
        return value;
    }
    for (int64_t i = 0; i < count; i++) {
        const unsigned code = element_code((Element){.bits = bits}, codes, i);
        bytes[i / 2] |= ((offset ? code - offset : (code ^ sign) - sign) & 0xf) << i % 2 * 4;
    }
    return value;
}

Value *read_tensor_proto(const Call *c, const Onnx__TensorProto *proto)
{
    Value *value = g_hash_table_lookup(c->importer->constants, proto);
    if (value)
        return value;
    require(c, proto && !proto->segment, "a tensor is missing, or is in segments");
    const ElementType *element = element_type(c, proto->data_type);
    value = value_new(c, element->type, read_dims(c, proto->dims, proto->n_dims));
    value->name = proto->name && *proto->name ? valid_text(c->arena, proto->name) : c->name;
    const int64_t size = element_bytes((Element){.bits = element->bits}, value_count(value).max);
    const Span span = stored_bytes(c, proto, element, size);
    require(c, span.size == (size_t)size, "found %zu bytes of data; %s %s needs %" PRId64,
            span.size, element->name, shown_dims(c, value), size);
    value->data = size ? span.bytes : NULL;
    if (element->bits != type_info[element->type].bits)
        value = held_value(c, value, element);
    g_hash_table_insert(c->importer->constants, (void *)proto, value);
    return value;
}

Value *read_sparse_tensor(const Call *c, const Onnx__SparseTensorProto *proto)
{
    require(c, proto, "a sparse tensor is missing");
    const Value *values = read_tensor_proto(c, proto->values);
    const Value *indices = read_tensor_proto(c, proto->indices);
    Value *dense = value_new(c, values->type, read_dims(c, proto->dims, proto->n_dims));
    const int64_t count = value_count(values).max, size = value_count(dense).max;
    const int bytes = type_host_bytes(dense->type), width = indices->rank == 2 ? dense->rank : 1;
    require(c,
            type_info[dense->type].bits >= 8 && !values->held && indices->type == TYPE_I64 &&
                value_count(indices).max == count * width,
            "a sparse tensor needs elements of 8 bits or more, and an int64 index for each");
    spend(c, (size + count) * bytes);
    void *data = arena_alloc(c->arena, (size_t)size, bytes);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = 0;
        for (int axis = 0; axis < width; axis++) {
            const int64_t index = integer_at(indices, i * width + axis);
            const int64_t limit = indices->rank == 2 ? dense->dims[axis].max : size;
            require(c, index >= 0 && index < limit, "a sparse tensor's index is out of range");
            place = place * limit + index;
        }
        code_store(data, bytes, place, code_load(values->data, bytes, i));
    }
    dense->name = values->name;
    dense->data = data;
    return dense;
}
