/* Recipes that only move elements. */
#include "tensors/recipe.h"

#include <stdlib.h>
#include <string.h>

static Hash key_named(const char *name)
{
    return hash_of((Hash){0}, name, strlen(name));
}

/* Axis d runs along axis `along[d]` of `x` by `step[d]`, or along none if that is -1. */
typedef struct {
    Recipe recipe;
    const Recipe *x;
    int along[MAX_RANK];
    int64_t step[MAX_RANK];
    int64_t start[MAX_RANK]; /* by the axes of `x` */
} View;

/* The least box of `x` that holds the view's box. */
static Box view_source(const View *view, const Box *box)
{
    Box source = {0};
    for (int a = 0; a < view->x->rank; a++) {
        source.start[a] = view->start[a];
        source.count[a] = 1;
    }
    for (int d = 0; d < view->recipe.rank; d++) {
        if (view->along[d] < 0)
            continue;
        int64_t reach = (box->count[d] - 1) * view->step[d];
        source.start[view->along[d]] += box->start[d] * view->step[d] + MIN(reach, 0);
        source.count[view->along[d]] = llabs(reach) + 1;
    }
    return source;
}

/* With steps of 1, `x` writes straight to the destination. */
static void read_through(const Recipe *recipe, const Box *box, const Strided *to)
{
    const View *view = (const View *)recipe;
    Box source = view_source(view, box);
    Strided moved = {.data = to->data};
    for (int d = 0; d < recipe->rank; d++)
        if (view->along[d] >= 0)
            moved.strides[view->along[d]] = to->strides[d];
    recipe_read(view->x, &source, &moved);
}

static int64_t stepped_needs(const Recipe *recipe, const Box *box)
{
    Box source = view_source((const View *)recipe, box);
    return box_elements(&source, recipe->rank);
}

/* Only a slice has other steps, and it keeps the axes in order. */
static void read_stepped(const Recipe *recipe, const Box *box, const Strided *to)
{
    const View *view = (const View *)recipe;
    Box source = view_source(view, box);
    g_autofree void *values = recipe_load(view->x, &source);
    Strided from = strided_row_major(values, source.count, recipe->rank);
    for (int d = 0; d < recipe->rank; d++) {
        if (view->step[d] < 0)
            from.data += (source.count[d] - 1) * from.strides[d] * recipe->bytes;
        from.strides[d] *= box->count[d] > 1 ? view->step[d] : 1;
    }
    strided_copy(to, &from, box->count, recipe->rank, recipe->bytes);
}

/* The same elements with the axes moved. Memory stays memory, so that it need not be copied. */
static const Recipe *move_axes(Arena *arena, const Recipe *x, const int *along, int rank)
{
    View view = {.recipe = *x, .x = x};
    const Strided *memory = recipe_memory(x);
    Strided moved = {.data = memory ? memory->data : NULL};
    Recipe *own = &view.recipe;
    *own = (Recipe){x->bytes,
                    rank,
                    .key = x->key,
                    .source = x->source,
                    .steps = x->steps + 1,
                    .read = read_through};
    for (int d = 0; d < rank; d++) {
        view.along[d] = along[d];
        view.step[d] = 1;
        own->dims[d] = along[d] < 0 ? 1 : x->dims[along[d]];
        own->outer = along[d] == x->outer ? d : own->outer;
        own->axes[d] = along[d] < 0 ? -1 : x->axes[along[d]];
        moved.strides[d] = memory && along[d] >= 0 ? memory->strides[along[d]] : 1;
    }
    if (!memory)
        return &ARENA_COPY(arena, View, &view, 1)->recipe;
    Recipe *direct = recipe_of_memory(arena, x->key, 8 * x->bytes, own->dims, rank, &moved);
    recipe_take_identity(direct, own);
    return direct;
}

const Recipe *recipe_transpose(Arena *arena, const Recipe *x, const int *permutation)
{
    return move_axes(arena, x, permutation, x->rank);
}

const Recipe *recipe_slice(Arena *arena, const Recipe *x, const int64_t *dims, const int64_t *start,
                           const int64_t *step)
{
    size_t size = sizeof(int64_t) * (size_t)x->rank;
    Hash key = hash_of(hash_of(hash_of(key_named("slice"), start, size), step, size), dims, size);
    View view = {.recipe = recipe_start(key, x->bytes, dims, x->rank), .x = x};
    recipe_add_operand(&view.recipe, x);
    view.recipe.outer = x->outer;
    bool stepped = false;
    for (int d = 0; d < x->rank; d++) {
        view.along[d] = d;
        view.start[d] = start[d];
        view.step[d] = step[d];
        stepped |= step[d] != 1;
    }
    view.recipe.needs = stepped ? stepped_needs : NULL;
    view.recipe.read = stepped ? read_stepped : read_through;
    return &ARENA_COPY(arena, View, &view, 1)->recipe;
}

typedef struct {
    Recipe recipe;
    const Recipe *x;
    Strided flat; /* the result's row-major strides */
} Reshape;

/* A box of `x` that is contiguous in row-major order, and holds all of `box`. `*skipped` is the
 * place in it of the first element of `box`. */
static Box reshape_source(const Reshape *own, const Box *box, int64_t *skipped)
{
    int64_t first = 0, last = 0;
    for (int d = 0; d < own->recipe.rank; d++) {
        first += box->start[d] * own->flat.strides[d];
        last += (box->start[d] + box->count[d] - 1) * own->flat.strides[d];
    }
    Strided inner = strided_row_major(NULL, own->x->dims, own->x->rank);
    Box source = recipe_whole(own->x);
    for (int a = 0; a < own->x->rank; a++) {
        source.start[a] = first / inner.strides[a];
        source.count[a] = last / inner.strides[a] - source.start[a] + 1;
        first %= inner.strides[a];
        last %= inner.strides[a];
        if (source.count[a] > 1)
            break;
    }
    *skipped = first;
    return source;
}

/* A box whose source is mostly of no use to it is cut further. */
static int64_t reshape_needs(const Recipe *recipe, const Box *box)
{
    enum { MOST_WASTE = 4, CHEAP_ELEMENTS = 4096 };
    const Reshape *own = (const Reshape *)recipe;
    int64_t skipped;
    Box source = reshape_source(own, box, &skipped);
    int64_t count = box_elements(&source, own->x->rank);
    bool wasteful = count > CHEAP_ELEMENTS && count / MOST_WASTE > box_elements(box, recipe->rank);
    return wasteful ? saturating_mul(count, RECIPE_ELEMENTS / CHEAP_ELEMENTS) : count;
}

static void read_reshaped(const Recipe *recipe, const Box *box, const Strided *to)
{
    const Reshape *own = (const Reshape *)recipe;
    int64_t skipped;
    Box source = reshape_source(own, box, &skipped);
    g_autofree char *values = recipe_load(own->x, &source);
    Strided from = own->flat;
    from.data = values + skipped * recipe->bytes;
    strided_copy(to, &from, box->count, recipe->rank, recipe->bytes);
}

/* Whether the dims are those of `x` but for 1s. If so, it says which axis of `x` each one is. */
static bool differs_only_in_ones(const Recipe *x, const int64_t *dims, int rank, int *along)
{
    for (int d = 0, from = 0; d <= rank; d++) {
        while (from < x->rank && x->dims[from] == 1)
            from++;
        if (d == rank)
            return from == x->rank;
        if (dims[d] != 1 && (from == x->rank || x->dims[from] != dims[d]))
            break;
        along[d] = dims[d] == 1 ? -1 : from++;
    }
    return false;
}

static bool is_row_major(const Recipe *x, const Strided *memory)
{
    Strided packed = strided_row_major(NULL, x->dims, x->rank);
    for (int d = 0; d < x->rank; d++)
        if (x->dims[d] != 1 && memory->strides[d] != packed.strides[d])
            return false;
    return true;
}

const Recipe *recipe_reshape(Arena *arena, const Recipe *x, const int64_t *dims, int rank)
{
    int along[MAX_RANK];
    if (differs_only_in_ones(x, dims, rank, along))
        return move_axes(arena, x, along, rank);
    const Strided *memory = recipe_memory(x);
    Reshape own = {recipe_start(key_named("reshape"), x->bytes, dims, rank), x,
                   strided_row_major(memory ? memory->data : NULL, dims, rank)};
    recipe_add_operand(&own.recipe, x);
    own.recipe.needs = reshape_needs;
    own.recipe.read = read_reshaped;
    if (!memory || !is_row_major(x, memory))
        return &ARENA_COPY(arena, Reshape, &own, 1)->recipe;
    Recipe *direct = recipe_of_memory(arena, x->key, 8 * x->bytes, dims, rank, &own.flat);
    recipe_take_identity(direct, &own.recipe);
    return direct;
}

typedef struct {
    Recipe recipe;
    const Recipe *const *parts;
    int count, axis;
} Concatenation;

static void read_parts(const Recipe *recipe, const Box *box, const Strided *to)
{
    const Concatenation *own = (const Concatenation *)recipe;
    int axis = own->axis;
    int64_t start = 0;
    for (int p = 0; p < own->count; start += own->parts[p++]->dims[axis]) {
        int64_t first = MAX(box->start[axis], start);
        int64_t end = MIN(box->start[axis] + box->count[axis], start + own->parts[p]->dims[axis]);
        if (first >= end)
            continue;
        Box part = *box;
        part.start[axis] = first - start;
        part.count[axis] = end - first;
        Strided place = *to;
        place.data += (first - box->start[axis]) * to->strides[axis] * recipe->bytes;
        recipe_read(own->parts[p], &part, &place);
    }
}

const Recipe *recipe_concatenate(Arena *arena, const Recipe *const *parts, int count, int axis)
{
    Box all = recipe_whole(parts[0]);
    for (int p = 1; p < count; p++)
        all.count[axis] += parts[p]->dims[axis];
    Hash key = hash_of(key_named("concatenate"), &axis, sizeof axis);
    Concatenation own = {recipe_start(key, parts[0]->bytes, all.count, parts[0]->rank),
                         ARENA_COPY(arena, const Recipe *, parts, count), count, axis};
    int most_steps = 0;
    for (int p = 0; p < count; p++) {
        recipe_add_operand(&own.recipe, parts[p]);
        most_steps = MAX(most_steps, parts[p]->steps);
    }
    /* Each element comes from only one part. */
    own.recipe.steps = most_steps + 1;
    own.recipe.outer = parts[0]->outer;
    own.recipe.read = read_parts;
    return &ARENA_COPY(arena, Concatenation, &own, 1)->recipe;
}
