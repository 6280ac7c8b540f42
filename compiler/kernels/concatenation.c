#include "kernels/concatenation.h"

#include "graph/updates.h"

enum {
    SECTOR_BYTES = 32, /* each part's run fills whole ones, so no two kernels write to one */
    MOST_VISITS = 64
};

/* The buffer that the longest concatenation fills. */
typedef struct {
    const Concatenation *concatenation;
    bool channels_last;
    Buffer *buffer; /* made with the first part, whose layout it takes */
} Whole;

typedef struct {
    Whole *whole;               /* NULL if the value lies by itself */
    int64_t start;              /* along the axis */
    const Concatenation *parts; /* if it is itself one */
    Value *stored;              /* of a part, once selected */
} Home;

struct Homes {
    Ir *ir;
    Home *of; /* by lowered id */
};

/* The convolution or window whose kernel can have `value` as its epilogue, or NULL. */
static const Value *maker_of(const Value *value, int *visits)
{
    if (value->op == OP_CONV || (value->op == OP_REDUCE && value->reduce.window))
        return value;
    if (--*visits < 0 || !(value->op == OP_MAP || (value->op == OP_VIEW && value->view.inverse)))
        return NULL;
    const Value *maker = NULL;
    for (int i = 0; !maker && i < value->arg_count; i++)
        maker = maker_of(value->args[i], visits);
    return maker;
}

/* The same, if the part is free to lie anywhere. */
static const Value *maker_of_part(const Value *part)
{
    int visits = MOST_VISITS;
    return part->op == OP_MAP && !part->buffer ? maker_of(part, &visits) : NULL;
}

static bool is_plain_memory(const Buffer *buffer)
{
    const Tensor *tensor = buffer->tensor;
    return !tensor || !(tensor->is_state || tensor->tiling || tensor->ragged_offsets ||
                        tensor_updated_by(tensor));
}

/* A part that no such kernel makes costs a copy, and more than one would cost more launches. */
static bool can_start_whole(const Homes *homes, const Concatenation *c, bool *channels_last)
{
    const Value *value = c->value;
    if (value->op != OP_MAP || homes->of[value->id].whole || type_info[value->type].bits < 8 ||
        !extent_product(value->dims, value->rank).min ||
        (value->buffer && !is_plain_memory(value->buffer)))
        return false;
    int copies = 0;
    for (guint i = 0; i < c->parts->len; i++) {
        const Value *part = c->parts->pdata[i], *maker = maker_of_part(part);
        guint first;
        g_ptr_array_find(c->parts, part, &first);
        if (first < i || homes->of[part->id].whole || part->type != value->type ||
            !extent_is_fixed(part->dims[c->axis]) ||
            type_bytes(part->type,
                       extent_product(part->dims + c->axis, part->rank - c->axis).factor) %
                SECTOR_BYTES ||
            (c->axis == 1 && type_bytes(part->type, part->dims[1].factor) % (SECTOR_BYTES / 2)))
            return false;
        copies += !maker;
        *channels_last |= maker && maker->op == OP_CONV && maker->rank == value->rank;
    }
    return copies <= 1;
}

static void start_whole(Homes *homes, const Concatenation *c)
{
    Whole whole = {.concatenation = c};
    if (!can_start_whole(homes, c, &whole.channels_last))
        return;
    Home home = {ARENA_COPY(homes->ir->arena, Whole, &whole, 1), .parts = c};
    homes->of[c->value->id] = home;
    for (guint i = 0; i < c->parts->len; i++) {
        const Value *part = c->parts->pdata[i];
        homes->of[part->id] = (Home){home.whole, .start = home.start};
        home.start += part->dims[c->axis].factor;
    }
}

/* If its parts lie side by side already, it is a slice of their buffer. */
static void find_in_whole(Homes *homes, const Concatenation *c)
{
    const Home first = homes->of[((const Value *)c->parts->pdata[0])->id];
    int64_t next = first.start;
    for (guint i = 0; i < c->parts->len; i++) {
        const Value *part = c->parts->pdata[i];
        const Home *home = &homes->of[part->id];
        if (home->whole != first.whole || home->start != next || home->parts)
            return;
        next += part->dims[c->axis].factor;
    }
    if (c->axis == first.whole->concatenation->axis && !c->value->buffer &&
        c->value->type == first.whole->concatenation->value->type && !homes->of[c->value->id].whole)
        homes->of[c->value->id] = (Home){first.whole, first.start, .parts = c};
}

static int more_parts_first(const void *a, const void *b)
{
    return (int)(*(Concatenation *const *)b)->parts->len -
           (int)(*(Concatenation *const *)a)->parts->len;
}

Homes *homes_new(Ir *ir, const Ir *lowered)
{
    Homes homes = {ir, ARENA_NEW(ir->arena, Home, lowered->values->len)};
    g_autoptr(GPtrArray) all = g_ptr_array_copy(lowered->concatenations, NULL, NULL);
    g_ptr_array_sort(all, more_parts_first);
    for (guint i = 0; i < all->len && !ir->workspace_limited && !ir->options->no_fuse; i++) {
        const Concatenation *c = all->pdata[i];
        (homes.of[((const Value *)c->parts->pdata[0])->id].whole ? find_in_whole
                                                                 : start_whole)(&homes, c);
    }
    return ARENA_COPY(ir->arena, Homes, &homes, 1);
}

static Buffer *whole_buffer(Ir *ir, Whole *whole, const int *order)
{
    const Value *value = whole->concatenation->value;
    int channels_last[MAX_RANK];
    order_channels_last(value->rank, channels_last);
    if (!whole->buffer)
        whole->buffer = value->buffer
                            ? value->buffer
                            : buffer_new(ir->arena, value->name, value->type, value->rank,
                                         value->dims, whole->channels_last ? channels_last : order);
    return whole->buffer;
}

static void move_in(Ir *ir, const Home *home, Value *value)
{
    const Concatenation *all = home->whole->concatenation;
    Buffer *whole = whole_buffer(ir, home->whole, value->order);
    value->buffer = extent_equal(value->dims[all->axis], whole->dims[all->axis])
                        ? whole
                        : buffer_slice(ir->arena, whole, all->axis, home->start, value->dims);
    value->order = order_by_strides(ir->arena, value->rank, value->dims, whole->strides);
    value->spread = extent_product(value->dims, value->rank).typical;
}

Value *homes_settle(Homes *homes, const Value *lowered, Value *selected)
{
    Ir *ir = homes->ir;
    Home *home = &homes->of[lowered->id];
    if (!home->whole)
        return selected;
    if (!home->parts) {
        ir->node = home->whole->concatenation->value->node;
        home->stored = maker_of_part(lowered) && !selected->buffer
                           ? selected
                           : ir_copy(ir, selected, selected->type, NULL);
        move_in(ir, home, home->stored);
        return selected;
    }
    const GPtrArray *parts = home->parts->parts;
    Value **stored = ARENA_NEW(ir->arena, Value *, parts->len);
    for (guint i = 0; i < parts->len; i++)
        stored[i] = homes->of[((const Value *)parts->pdata[i])->id].stored;
    selected->buffer = NULL; /* so nothing computes it */
    Value *value = ir_value(ir, OP_STORED, lowered->type, lowered->rank, lowered->dims,
                            (int)parts->len, stored);
    value->name = lowered->name;
    move_in(ir, home, value);
    return value;
}
