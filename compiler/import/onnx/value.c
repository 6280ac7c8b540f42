/* Values, their tensors in the graph, and the elements of those that are known. */
#include "graph/number.h"
#include "import/onnx/build.h"
#include "tensors/codec.h"
#include "tensors/element.h"

enum { MOST_INTEGERS = 1 << 20 };

Value *value_new(const Call *c, DataType type, Shape shape)
{
    spend(c, (int64_t)(sizeof(Value) + shape.rank * sizeof(Extent)));
    int64_t count = 1;
    for (int i = 0; i < shape.rank; i++) {
        const Extent size = shape.dims[i];
        require(c, extent_length(size) <= MAX_EXTENT_LENGTH, "a size's formula is too long");
        require(c, extent_bounds(size).high >= 0, "dim %d would be negative: %s", i,
                size_text(&c->importer->check, size));
        count = saturating_mul(count, MAX(size.max, 1));
    }
    require(c, count <= MAX_TENSOR_SIZE / 8, "a tensor of %s is too large",
            shape_text(&c->importer->check, shape));
    Value *value = ARENA_NEW(c->arena, Value, 1);
    value->type = type;
    value->rank = shape.rank;
    value->dims = ARENA_COPY(c->arena, Extent, shape.dims, shape.rank);
    return value;
}

Value *value_copy(const Call *c, const Value *value)
{
    spend(c, sizeof(Value));
    return ARENA_COPY(c->arena, Value, value, 1);
}

Shape value_dims(const Value *value, int first, int end)
{
    Shape shape = {0};
    for (int i = first; i < end; i++)
        shape.dims[shape.rank++] = value->dims[i];
    return shape;
}

Shape value_shape(const Value *value)
{
    return value_dims(value, 0, value->rank);
}

void shape_append(const Call *c, Shape *shape, Extent size)
{
    require(c, shape->rank < MAX_RANK, "this takes a tensor of more than %d dims", MAX_RANK);
    shape->dims[shape->rank++] = size;
}

bool value_is_empty(const Value *value)
{
    for (int i = 0; i < value->rank; i++)
        if (extent_is(value->dims[i], 0))
            return true;
    return false;
}

Extent value_count(const Value *value)
{
    return value_is_empty(value) ? extent_of(0) : extent_product(value->dims, value->rank);
}

static uint64_t code_at(const Value *value, int64_t i)
{
    return element_code((Element){.bits = type_info[value->type].bits}, value->data, i);
}

double real_at(const Value *value, int64_t i)
{
    const double real = type_decode(value->type, code_at(value, i));
    return value->type == TYPE_BOOL ? real != 0 : real;
}

static Number number_at(const Value *value, int64_t i)
{
    Number number = number_of(real_at(value, i));
    if (type_is_integer64(value->type))
        number.integer = (int64_t)code_at(value, i);
    return number;
}

int64_t integer_at(const Value *value, int64_t i)
{
    return number_at(value, i).integer;
}

static Tensor *known_tensor(const Call *c, const Value *value)
{
    Graph *graph = c->importer->graph;
    Tensor *tensor = extent_is(value_count(value), 1)
                         ? graph_add_constant(graph, number_at(value, 0), c->place)
                         : graph_add_tensor(graph, value->name ? value->name : c->name, c->place);
    if (tensor->kind != TENSOR_CONSTANT) {
        tensor->kind = TENSOR_WEIGHTS;
        tensor->data = value->data;
    }
    tensor->type = value->type;
    if (value->rank) {
        tensor->rank = value->rank;
        tensor->dims = ARENA_COPY(c->arena, Extent, value->dims, value->rank);
    }
    if (!check_tensor(&c->importer->check, tensor))
        abandon(c);
    return tensor;
}

Tensor *value_tensor(const Call *c, Value *value)
{
    require(c, !value_is_empty(value), "an operand is %s, and here it needs elements",
            shown_dims(c, value));
    if (!value->tensor)
        value->tensor = value->places ? sizes_tensor(c, value) : known_tensor(c, value);
    return value->tensor;
}

static Value *known_code(const Call *c, DataType type, uint64_t code)
{
    Value *value = value_new(c, type, (Shape){0});
    value->data = ARENA_COPY(c->arena, uint64_t, &code, 1);
    return value;
}

Value *known_number(const Call *c, DataType type, double number)
{
    return known_code(c, type, type_encode(type, number));
}

Value *known_integer(const Call *c, int64_t integer)
{
    return known_code(c, TYPE_I64, (uint64_t)integer);
}

Value *known_vector(const Call *c, Integers integers)
{
    spend(c, integers.count * (int64_t)sizeof(int64_t));
    Value *value = value_new(c, TYPE_I64, SHAPE(extent_of(integers.count)));
    value->data = ARENA_COPY(c->arena, int64_t, integers.at, integers.count);
    return value;
}

bool value_is_known(const Call *c, Value *value)
{
    if (value->data || value_is_empty(value))
        return true;
    if (!value->tensor)
        return false;
    fold_on_demand(c, value->tensor);
    value->data = value->tensor->data;
    return value->data;
}

/* The name of an input that the tensor depends on, or NULL. */
static const char *source_of(const Call *c, const Tensor *tensor)
{
    while (tensor && tensor->producer) {
        const Node *node = tensor->producer;
        tensor = NULL;
        for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
            if (!port->is_output && g_hash_table_contains(c->importer->variable, port->tensor))
                tensor = port->tensor;
    }
    return tensor ? tensor->name : NULL;
}

Value *need_known(const Call *c, Value *value, const char *what)
{
    require(c, value, "%s is missing", what);
    if (value_is_known(c, value))
        return value;
    const char *source = source_of(c, value->tensor);
    if (source)
        reject(c,
               "%s must be known at build time, but depends on the values of the input \"%s\"; "
               "make that an initializer",
               what, shown(c, source));
    reject(c, "%s must be known at build time, but %s", what,
           value->places || g_hash_table_contains(c->importer->variable, value->tensor)
               ? "depends on a symbolic size; fix that with --dim NAME=N"
               : "takes too much work to compute");
}

bool is_known_to_be(const Value *value, double number)
{
    const int64_t count = value_count(value).max;
    for (int64_t i = 0; value->data && i < count; i++)
        if (real_at(value, i) != number)
            return false;
    return value->data;
}

static Value *need_one(const Call *c, Value *value, const char *what)
{
    require(c, extent_is(value_count(need_known(c, value, what)), 1), "%s is %s; need one element",
            what, shown_dims(c, value));
    return value;
}

double need_real(const Call *c, Value *value, const char *what)
{
    return real_at(need_one(c, value, what), 0);
}

int64_t need_integer(const Call *c, Value *value, const char *what)
{
    return integer_at(need_one(c, value, what), 0);
}

Integers need_integers(const Call *c, Value *value, const char *what)
{
    if (!value)
        return (Integers){0};
    const int64_t count = value_count(need_known(c, value, what)).max;
    require(c, count <= MOST_INTEGERS, "%s has too many elements", what);
    spend(c, count * (int64_t)sizeof(int64_t));
    int64_t *integers = ARENA_NEW(c->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        integers[i] = integer_at(value, i);
    return (Integers){(int)count, integers};
}
