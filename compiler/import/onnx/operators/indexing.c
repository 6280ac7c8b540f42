/* Operators that read or write at indices. */
#include "import/onnx/operators/operators.h"

static void gather(Call *c)
{
    Value *x = input(c, 0);
    const int axis = attribute_axis(c, 0, x->rank);
    set_output(c, 0, op_gather(c, x, axis, op_wrap_indices(c, input(c, 1), x->dims[axis])));
}

/* A position in several axes as one in their product. */
typedef struct {
    Value *place, *is_inside;
} Flat;

static void add_coordinate(const Call *c, Flat *flat, Value *index, Extent size, bool is_data)
{
    index = op_convert(c, index, TYPE_I64);
    if (is_data) {
        Value *inside = op_map(c, PW_LOGICAL_AND, op_scalar(c, PW_CMP_GE, index, 0),
                               op_map(c, PW_CMP_LT, index, size_scalar(c, size)));
        flat->is_inside =
            flat->is_inside ? op_map(c, PW_LOGICAL_AND, flat->is_inside, inside) : inside;
    }
    flat->place =
        flat->place ? op_add(c, op_mul(c, flat->place, size_scalar(c, size)), index) : index;
}

/* An index that is out of range must be a fault, and not reach into the next row. */
static Value *checked_place(const Call *c, const Flat *flat)
{
    return flat->is_inside ? op_keep(c, flat->is_inside, flat->place, -1) : flat->place;
}

static Value *element_places(const Call *c, const Value *x, int axis, Value *indices)
{
    require(c, indices->rank == x->rank, "the indices are %s; need as many dims as %s has",
            shown_dims(c, indices), shown_dims(c, x));
    Flat flat = {0};
    for (int i = 0; i < x->rank; i++) {
        require(c, i == axis || extent_at_most(indices->dims[i], x->dims[i]),
                "the indices are %s, which is larger than %s", shown_dims(c, indices),
                shown_dims(c, x));
        add_coordinate(c, &flat,
                       i == axis ? indices : op_positions(c, indices->dims[i], x->rank - 1 - i),
                       x->dims[i], i == axis);
    }
    return checked_place(c, &flat);
}

Value *take_along(const Call *c, Value *x, int axis, Value *indices)
{
    return op_gather(c, op_flatten(c, x, 0, x->rank), 0, element_places(c, x, axis, indices));
}

static void gather_elements(Call *c)
{
    Value *x = input(c, 0);
    const int axis = attribute_axis(c, 0, x->rank);
    set_output(c, 0, take_along(c, x, axis, op_wrap_indices(c, input(c, 1), x->dims[axis])));
}

/* For GatherND and ScatterND: places among the first `*depth` axes of x. */
static Value *tuple_places(const Call *c, const Value *x, Value *tuples, int64_t batch, int *depth)
{
    const int last = tuples->rank - 1;
    const int64_t length = fixed_size(c, tuples->dims[last], "the length of an index");
    require(c, batch >= 0 && batch <= last && length >= 1 && batch + length <= x->rank,
            "the indices are %s, which does not suit %s", shown_dims(c, tuples), shown_dims(c, x));
    *depth = (int)(batch + length);
    Flat flat = {0};
    for (int i = 0; i < *depth; i++) {
        require(c, i >= batch || extent_equal(tuples->dims[i], x->dims[i]),
                "the batch dims of %s and %s differ", shown_dims(c, tuples), shown_dims(c, x));
        Value *index = i < batch
                           ? op_positions(c, x->dims[i], last - 1 - i)
                           : op_wrap_indices(c, op_pick(c, tuples, last, i - batch), x->dims[i]);
        add_coordinate(c, &flat, index, x->dims[i], i >= batch);
    }
    return checked_place(c, &flat);
}

static void gather_nd(Call *c)
{
    Value *x = input(c, 0);
    int depth;
    Value *places = tuple_places(c, x, input_of_rank(c, 1, 1, MAX_RANK),
                                 attribute_integer(c, "batch_dims", 0), &depth);
    set_output(c, 0, op_gather(c, op_flatten(c, x, 0, depth), 0, places));
}

Value *op_scatter(const Call *c, NodeKind kind, Value *x, int axis, Value *indices, Value *updates,
                  CombineMode mode)
{
    if (value_is_empty(updates))
        return x;
    Draft draft = draft_node(c, kind, x->type);
    draft_integer(&draft, OPT_AXIS, axis);
    draft_integer(&draft, OPT_SCATTER_MODE, mode);
    draft_input(&draft, ROLE_X, x);
    draft_input(&draft, ROLE_INDICES, indices);
    draft_input(&draft, ROLE_UPDATES, updates);
    return draft_result(&draft, ROLE_Y, x->type);
}

static CombineMode combine_mode(const Call *c)
{
    return (CombineMode)attribute_choice(c, "reduction", "none add mul min max");
}

static void scatter_elements(Call *c)
{
    Value *x = input(c, 0);
    const int axis = attribute_axis(c, 0, x->rank);
    set_output(c, 0,
               op_scatter(c, NODE_SCATTER, x, axis, op_wrap_indices(c, input(c, 1), x->dims[axis]),
                          input(c, 2), combine_mode(c)));
}

static void scatter_nd(Call *c)
{
    Value *x = input(c, 0);
    int depth;
    Value *places = tuple_places(c, x, input_of_rank(c, 1, 1, MAX_RANK), 0, &depth);
    Value *y = op_scatter(c, NODE_INDEX_COPY, op_flatten(c, x, 0, depth), 0,
                          op_flatten(c, places, 0, places->rank),
                          op_flatten(c, input(c, 2), 0, places->rank), combine_mode(c));
    set_output(c, 0, op_reshape(c, y, value_shape(x)));
}

static void tensor_scatter(Call *c)
{
    Value *cache = input_of_rank(c, 0, 2, MAX_RANK);
    Value *update = input_of_rank(c, 1, cache->rank, cache->rank);
    const int axis = attribute_axis(c, -2, cache->rank);
    Value *places = op_add(c, op_positions(c, update->dims[axis], cache->rank - 1 - axis),
                           op_along(c, optional_input(c, 2), 0, cache->rank));
    if (attribute_choice(c, "mode", "linear circular"))
        places = op_map(c, PW_MOD, places, size_scalar(c, cache->dims[axis]));
    set_output(c, 0,
               op_scatter(c, NODE_SCATTER, cache, axis, op_expand(c, places, value_shape(update)),
                          update, COMBINE_REPLACE));
}

static void reverse_sequence(Call *c)
{
    Value *x = input_of_rank(c, 0, 2, MAX_RANK);
    const int64_t time = attribute_integer(c, "time_axis", 0);
    require(c, (time == 0 || time == 1) && attribute_integer(c, "batch_axis", 1) == 1 - time,
            "time_axis and batch_axis must be 0 and 1, in either order");
    Value *steps = op_positions(c, x->dims[time], x->rank - 1 - (int)time);
    Value *lengths = op_along(c, input(c, 1), (int)(1 - time), x->rank);
    Value *mirrored = op_sub(c, op_scalar(c, PW_SUB, lengths, 1), steps);
    Value *places = op_select(c, op_map(c, PW_CMP_LT, steps, lengths), mirrored, steps);
    set_output(c, 0, take_along(c, x, (int)time, op_expand(c, places, value_shape(x))));
}

/* The row-major places of a known tensor's elements that are not 0. */
static Value *known_places(const Call *c, Value *x, const char *what)
{
    const int64_t count = value_count(need_known(c, x, what)).max;
    spend(c, saturating_mul(count, sizeof(int64_t)));
    int64_t *places = ARENA_NEW(c->arena, int64_t, count);
    int found = 0;
    for (int64_t i = 0; i < count; i++)
        if (real_at(x, i) != 0)
            places[found++] = i;
    return known_vector(c, (Integers){found, places});
}

static void compress(Call *c)
{
    Value *x = input(c, 0);
    x = attribute(c, "axis") ? x : op_flatten(c, x, 0, x->rank);
    Value *places = known_places(c, input(c, 1), "the condition, which gives the result's size,");
    set_output(c, 0, op_gather(c, x, attribute_axis(c, 0, x->rank), places));
}

static void non_zero(Call *c)
{
    Value *x = input_of_rank(c, 0, 1, MAX_RANK), *coordinates[MAX_RANK];
    Value *rest = known_places(c, x, "the input, whose values give the result's size,");
    for (int i = x->rank - 1; i >= 0; i--) {
        coordinates[i] = op_map(c, PW_MOD, rest, size_scalar(c, x->dims[i]));
        rest = op_map(c, PW_DIV, rest, size_scalar(c, x->dims[i]));
    }
    set_output(c, 0, op_stack(c, coordinates, x->rank, 0));
}

const Operator indexing_operators[] = {
    {"Gather", gather, 2, 2, "axis", 0, ""},
    {"GatherElements", gather_elements, 2, 2, "axis", 0, ""},
    {"GatherND", gather_nd, 2, 2, "batch_dims", 0, ""},
    {"Scatter", scatter_elements, 3, 3, "axis", 0, ""},
    {"ScatterElements", scatter_elements, 3, 3, "axis reduction", 0, ""},
    {"ScatterND", scatter_nd, 3, 3, "reduction", 0, ""},
    {"TensorScatter", tensor_scatter, 2, 3, "axis mode", 0, ""},
    {"ReverseSequence", reverse_sequence, 2, 2, "batch_axis time_axis", 0, ""},
    {"Compress", compress, 2, 2, "axis", 0, "Known condition"},
    {"NonZero", non_zero, 1, 1, "", 0, "Known input"},
    {0}};
