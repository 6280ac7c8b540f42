/* Stores through indices. Where indices repeat, one thread alone stores, so the result needs no
 * atomics and never varies. To replace, each update but the last is flagged as shadowed. For the
 * other modes the indices are sorted, and a segmented scan combines each run of equal ones. */
#include "ir/order.h"
#include "lower/lookup.h"
#include "lower/stores.h"

/* Up to these sizes it is quicker to compare all pairs of a row's indices than to sort them. */
enum { LONGEST_COMPARED = 16384, MOST_COMPARISONS = 1 << 25 };

/* What is made of one tensor of indices. Each value is in memory, and has the rank of `x`, with
 * dims of 1 along the axes that share the indices. */
typedef struct {
    Value *places;   /* along the node's axis */
    Guard valid;     /* over the axes of `places`: that one is in range */
    Value *shadowed; /* whether a later update has the same place; NULL if none can */
    Value *sources;  /* if the places are sorted: the update that each belongs to */
} Targets;

/* The integer in `table` at `at`, whose coordinates along the table's axes of 1 do not count. */
static const Index *read_table(Ir *ir, const Value *table, Coords at, Extent limit)
{
    Access access;
    access_of(ir->pool, table, coords_axes(ir->pool, table->rank, table->dims), &access);
    return index_at(index_lookup(access.buffer, access.offset, limit), at);
}

static Value *with_axis(Ir *ir, Value *value, int axis, const Index *along, Value *table)
{
    const Index **map = coords_axes(ir->pool, value->rank, value->dims);
    map[axis] = along;
    return ir_make_view(ir, value->rank, value->dims, (View){.map = map}, 2,
                        (Value *[]){value, table});
}

/* The places as integers, with one value that is larger than the rest for all that are not valid.
 */
static Value *keys_of(Ir *ir, const Targets *given, Extent limit)
{
    Value *places = given->places;
    Value *wide = ir_cast(ir, places, limit.max < INT32_MAX ? TYPE_I32 : TYPE_I64);
    View view = {coords_axes(ir->pool, places->rank, places->dims), NULL, 1, &given->valid,
                 (double)limit.max};
    return ir_make_view(ir, places->rank, places->dims, view, 2, (Value *[]){wide, places});
}

static Value *equals_neighbour(Ir *ir, Value *keys, int axis, int by)
{
    return ir_map_in(ir, keys->arithmetic, PW_CMP_EQ, keys, shifted(ir, keys, axis, by, -1), NULL);
}

static Value *shadowed_by_comparing(Ir *ir, Value *places, int axis)
{
    const int rank = places->rank;
    Extent dims[MAX_IR_RANK];
    for (int i = 0; i <= rank; i++)
        dims[i] = places->dims[i < rank ? i : axis];
    Coords own = coords_axes(ir->pool, rank + 1, dims);
    const Index **other = coords_axes(ir->pool, rank, dims);
    other[axis] = own[rank];
    Value *same =
        ir_map_in(ir, places->arithmetic, PW_CMP_EQ, ir_view(ir, places, rank + 1, dims, own),
                  ir_view(ir, places, rank + 1, dims, other), NULL);
    Value *later = ir_integer_map(ir, PW_CMP_GT, ir_index(ir, own[rank], rank + 1, dims),
                                  ir_index(ir, own[axis], rank + 1, dims), NULL);
    Value *any = ir_reduce(ir, (Reduce){.reducer = REDUCER_MAX, .axes = UINT64_C(1) << rank},
                           ir_integer_map(ir, PW_LOGICAL_AND, same, later, NULL), NULL);
    return ir_copy(ir, ir_reshape(ir, any, rank, dims), TYPE_BOOL, NULL);
}

static Targets sorted_targets(Ir *ir, const Targets *given, int axis, Extent limit)
{
    Value *sorted[SORTED_COUNT];
    Along along = {.axis = axis, .key_bits = (int)g_bit_storage((gulong)limit.max)};
    ir_sort(ir, keys_of(ir, given, limit), along, given->places->dims[axis], sorted);
    Value *keys = ir_in_memory(ir, sorted[SORTED_ELEMENTS]);
    Access access;
    access_of(ir->pool, keys, coords_axes(ir->pool, keys->rank, keys->dims), &access);
    return (Targets){
        .places = keys,
        .valid = {index_out_of_range(access.buffer, access.offset, 0, limit, NULL), extent_of(1)},
        .shadowed = ir_copy(ir, equals_neighbour(ir, keys, axis, -1), TYPE_BOOL, NULL),
        .sources = ir_in_memory(ir, sorted[SORTED_PLACES])};
}

static Value *store_through(Ir *ir, Value *updates, Value *base, View view, int lookup_count,
                            Value *const *lookups, bool late)
{
    Value *args[] = {updates, base, lookups[0], lookups[lookup_count - 1]};
    Value *store =
        ir_value(ir, OP_STORE, base->type, updates->rank, updates->dims, 2 + lookup_count, args);
    store->late = late;
    store->buffer = buffer_new(ir->arena, base->buffer->name, base->type, store->rank, store->dims,
                               base->rank == store->rank ? base->order : NULL);
    store->buffer->tensor = base->buffer->tensor;
    store->buffer->scattering =
        ARENA_COPY(ir->arena, Scattering, &((Scattering){base->buffer, view}), 1);

    Value *stored = ir_value(ir, OP_STORED, base->type, base->rank, base->dims, 1, &store);
    stored->buffer = base->buffer;
    stored->order = base->order;
    stored->name = base->name;
    return stored;
}

/* The flags in the order of the updates, so that those need not be moved. */
static Value *shadowed_by_sorting(Ir *ir, const Targets *given, int axis, Extent limit)
{
    const Targets sorted = sorted_targets(ir, given, axis, limit);
    const Value *shape = sorted.places;
    Value *flags = ir_broadcast(ir, ir_integer(ir, 0), shape->rank, shape->dims);
    const Index **map = coords_axes(ir->pool, shape->rank, shape->dims);
    map[axis] = read_table(ir, sorted.sources, map, shape->dims[axis]);
    return store_through(ir, sorted.shadowed, ir_copy(ir, flags, TYPE_BOOL, NULL),
                         (View){.map = map}, 1, &sorted.sources, false);
}

/* The node's indices, with all of an index_copy's along its axis. */
static Targets given_targets(Ir *ir, int axis, const Tensor *y)
{
    Value *indices = lookup_operand(ir, ROLE_INDICES);
    const Tensor *source = ir_base(indices)->buffer->tensor;
    if (source && source->is_state && ir->stores->order && ir->stores->order->from_copies)
        indices = ir_copy(ir, indices, indices->type, NULL);
    Guard valid = lookup_check(ir, ROLE_INDICES, indices, 0, y->dims[axis])->guards[0];
    if (ir->node->kind == NODE_SCATTER)
        return (Targets){.places = indices, .valid = valid};
    Extent dims[MAX_RANK];
    for (int i = 0; i < y->rank; i++)
        dims[i] = i == axis ? extent_product(indices->dims, indices->rank) : extent_of(1);
    const Index *at[MAX_RANK];
    coords_unflatten(index_axis(ir->pool, axis, dims[axis]), NULL, indices->rank, indices->dims,
                     at);
    valid.index = index_at(valid.index, at);
    return (Targets){.places = ir_view(ir, indices, y->rank, dims, at), .valid = valid};
}

static Targets make_targets(Ir *ir, int axis, const Tensor *y)
{
    Targets given = given_targets(ir, axis, y);
    const Value *places = given.places;
    const Extent length = places->dims[axis], count = extent_product(places->dims, places->rank);
    if (length.max <= 1)
        return given;
    if (ir->node->along.mode != COMBINE_REPLACE)
        return sorted_targets(ir, &given, axis, y->dims[axis]);
    const bool compares = length.max <= LONGEST_COMPARED &&
                          saturating_mul(count.typical, length.typical) <= MOST_COMPARISONS;
    given.shadowed = compares ? shadowed_by_comparing(ir, given.places, axis)
                              : shadowed_by_sorting(ir, &given, axis, y->dims[axis]);
    return given;
}

/* The layers of a network store through the same indices, and share this work. */
static const Targets *targets_of_node(Ir *ir)
{
    const Node *node = ir->node;
    const Tensor *y = node_tensor(node, ROLE_Y);
    const int axis = node->along.axis;
    GString *key = arena_text(ir->arena);
    g_string_printf(key, "%d %d %d %d %d %d ", node_tensor(node, ROLE_INDICES)->number, node->kind,
                    node->along.mode == COMBINE_REPLACE, y->rank, axis,
                    ir->options->no_fuse ? node->number : 0);
    extent_print(key, y->dims[axis]);
    if (!g_hash_table_contains(ir->stores->targets, key->str)) {
        const Targets made = make_targets(ir, axis, y);
        g_hash_table_insert(ir->stores->targets, key->str,
                            ARENA_COPY(ir->arena, Targets, &made, 1));
    }
    return g_hash_table_lookup(ir->stores->targets, key->str);
}

void scatter_prepare(Ir *ir, const Tensor *tensor)
{
    const GPtrArray *users = ir->stores->indexed[tensor->number];
    for (guint i = 0; users && i < users->len; i++) {
        ir->node = g_ptr_array_index(users, i);
        targets_of_node(ir);
    }
}

/* The node's updates, with one axis for all the indices. */
static Value *updates_of_node(Ir *ir, const Tensor *y, const Value *places)
{
    const Tensor *indices = node_tensor(ir->node, ROLE_INDICES);
    const int axis = ir->node->along.axis, added = indices->rank - 1;
    Value *updates = ir_operand(ir, ROLE_UPDATES);
    if (ir->node->kind == NODE_SCATTER)
        return ir_broadcast(ir, updates, indices->rank, indices->dims);
    Extent given[MAX_IR_RANK], flat[MAX_RANK];
    for (int i = 0; i < y->rank + added; i++)
        given[i] = i < axis           ? y->dims[i]
                   : i > axis + added ? y->dims[i - added]
                                      : indices->dims[i - axis];
    for (int i = 0; i < y->rank; i++)
        flat[i] = i == axis ? places->dims[axis] : y->dims[i];
    return ir_reshape(ir, ir_broadcast(ir, updates, y->rank + added, given), y->rank, flat);
}

static Scatter scatter_of_node(Ir *ir)
{
    const AxisAttributes *along = &ir->node->along;
    const Tensor *y = node_tensor(ir->node, ROLE_Y);
    const Targets *through = targets_of_node(ir);
    Value *updates = updates_of_node(ir, y, through->places);
    Coords own = coords_axes(ir->pool, y->rank, updates->dims);
    if (through->sources) {
        const Index *source = read_table(ir, through->sources, own, updates->dims[along->axis]);
        updates =
            ir_scan(ir, with_axis(ir, updates, along->axis, source, through->sources), along->axis,
                    along->mode,
                    shifted(ir, ir_integer_map(ir, PW_LOGICAL_NOT, through->shadowed, NULL, NULL),
                            along->axis, 1, 1));
    }

    const Index **map = ARENA_COPY(ir->arena, const Index *, own, y->rank);
    map[along->axis] = read_table(ir, through->places, own, y->dims[along->axis]);
    Guard *guards = ARENA_NEW(ir->arena, Guard, 2);
    guards[0] = (Guard){index_at(through->valid.index, own), through->valid.limit};
    if (through->shadowed)
        guards[1] = (Guard){read_table(ir, through->shadowed, own, extent_of(2)), extent_of(1)};
    const int count = through->shadowed ? 2 : 1;
    return (Scatter){ir->node, updates,
                     y,        {.map = map, .guard_count = count, .guards = guards},
                     count,    {through->places, through->shadowed}};
}

Value *scatter_into(Ir *ir, const Scatter *scatter, Value *base, bool late)
{
    const Tensor *shape = scatter->shape;
    const CombineMode mode = scatter->node->along.mode;
    View view = scatter->view;
    if (base->rank != shape->rank || !extents_equal(base->dims, shape->dims, shape->rank)) {
        const Index **map = ARENA_NEW(ir->arena, const Index *, base->rank);
        coords_unflatten(coords_flatten(ir->pool, view.map, shape->rank, shape->dims), NULL,
                         base->rank, base->dims, map);
        view.map = map;
    }
    Value *updates = scatter->updates;
    if (mode != COMBINE_REPLACE) {
        const View own = {view.map, NULL, 1, view.guards, 0};
        Value *old = ir_make_view(ir, updates->rank, updates->dims, own, 2,
                                  (Value *[]){base, scatter->lookups[0]});
        updates = ir_map(ir, combine_function(mode), old, updates, NULL);
    }
    if (!ir_needs_no_cast(updates, base->type))
        updates = ir_cast(ir, updates, base->type);
    return store_through(ir, updates, base, view, scatter->lookup_count, scatter->lookups, late);
}

void lower_scatter(Ir *ir)
{
    const Scatter scatter = scatter_of_node(ir);
    const Tensor *y = scatter.shape;
    Value *result = state_scatter(ir, &scatter);
    if (result) {
        ir->of_tensor[y->number] = result;
        return;
    }
    Value *copy = ir_named(ir, ir_operand(ir, ROLE_X), y->type, y->name);
    const bool is_output = !y->is_virtual && !y->updates && !y->ragged_offsets && !y->tiling;
    copy->order = declared_order(ir, y);
    if (is_output)
        copy->buffer = buffer_of_tensor(ir, y);
    ir_materialize(ir, copy);
    result = scatter_into(ir, &scatter, copy, false);
    if (is_output)
        ir->of_tensor[y->number] = result;
    else
        ir_define(ir, ROLE_Y, result);
}
