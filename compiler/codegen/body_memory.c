/* A body's loads and stores. */
#include "codegen/body_state.h"

enum { MOST_TAP_ELEMENTS = 100 };

/* How an access lies over the body's block. */
typedef struct {
    int along; /* the counter that one vector covers, or -1 */
    bool both; /* the other counter carries on where `along` ends */
    int loops[COUNTER_COUNT],
        loop_count; /* counters with an access for each value, outermost first */
    int alignment;
    Access first; /* that of the vector's first element */
} Shape;

/* Whether the whole block is contiguous in memory, with counter `inner` running faster. */
static bool is_contiguous(const Body *body, const Access *access, int inner)
{
    Extent step;
    return !access->guard_count && type_info[access->buffer->type].bits >= 8 &&
           access_run(access, body->counters[inner]) == RUN_CONTIGUOUS &&
           index_stride(access->offset, body->counters[!inner], &step) &&
           extent_is(step, body->counts[inner]);
}

static Shape shape_of(const Body *body, const Access *access)
{
    Shape shape = {.along = -1, .first = *access};
    for (int inner = 0; inner < COUNTER_COUNT; inner++) {
        if (!is_contiguous(body, access, inner))
            continue;
        const Index *zero = index_constant(access->offset->pool, 0);
        Access row = access_replace(access, body->counters[!inner], zero);
        return (Shape){inner, true, .alignment = access_alignment(&row, body->counters[inner]),
                       .first = access_replace(&row, body->counters[inner], zero)};
    }
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        const Index *variable = body->counters[counter];
        Run run = access_run(access, variable);
        if (run == RUN_CONTIGUOUS && shape.along < 0) {
            shape.along = counter;
            shape.alignment = access_alignment(access, variable);
        } else if (run != RUN_SAME) {
            shape.loops[1] = shape.loops[0];
            shape.loops[0] = counter;
            shape.loop_count++;
            continue;
        }
        shape.first = access_replace(&shape.first, variable, index_constant(variable->pool, 0));
    }
    return shape;
}

static int vector_length(const Body *body, const Shape *shape)
{
    return body->counts[shape->along] * (shape->both ? body->counts[!shape->along] : 1);
}

static const char *variable_type(const Body *body, const Shape *shape, const char *element)
{
    if (shape->along >= 0)
        element = arena_printf(body->arena, "Vec<%s, %d>", element, vector_length(body, shape));
    for (int i = shape->loop_count; i-- > 0;)
        element = arena_printf(body->arena, "Vec<%s, %d>", element, body->counts[shape->loops[i]]);
    return element;
}

static const char *subscript(const Body *body, const char *text, int counter)
{
    return counter < 0 ? text : arena_printf(body->arena, "%s[%c]", text, "ef"[counter]);
}

/* The vector's element at the counters' current values. */
static const char *element_of(const Body *body, const Shape *shape, const char *vector)
{
    if (!shape->both)
        return subscript(body, vector, shape->along);
    return arena_printf(body->arena, "%s[%d * %c + %c]", vector, body->counts[shape->along],
                        "ef"[!shape->along], "ef"[shape->along]);
}

/* Opens the access's loops in `out`, and returns the part of `name` that one iteration moves. */
static const char *open_loops(const Body *body, const Shape *shape, GString *out, const char *name)
{
    for (int i = 0; i < shape->loop_count; i++) {
        body_print_loop(body, out, shape->loops[i]);
        g_string_append_c(out, '\n');
        name = subscript(body, name, shape->loops[i]);
    }
    return name;
}

/* The offset of a load or a store. Where a variable is subtracted, only the whole sum is known not
 * to be negative, so the compiler must not move a part of it into the 64-bit address. */
static const char *address_offset_text(Body *body, const Index *offset)
{
    const char *text = kernel_offset_text(body->kernel, offset);
    for (int i = 0; i < offset->count; i++)
        if (offset->terms[i].times.factor < 0 && offset->terms[i].atom->kind != ATOM_ONE)
            return arena_printf(body->arena, "whole_offset(%s)", text);
    return text;
}

/* A load that its guards rule out reads the first element, so that it needs no branch. */
static const char *offset_text(Body *body, const Access *access)
{
    if (!access->guard_count)
        return address_offset_text(body, access->offset);
    const char *offset = kernel_offset_text(body->kernel, access->offset);
    return arena_printf(body->arena, "selected_offset(%s ? %s : no_offset<Index>)",
                        kernel_guards_text(body->kernel, access->guard_count, access->guards),
                        offset);
}

/* For a filter whose taps lie between the elements that `e` counts. One load covers them all, and
 * the compiler issues it once for the whole unrolled loop. Returns NULL if the access is not like
 * that. */
static const char *load_all_taps(Body *body, const Access *access)
{
    const Index *counter = body->counters[COUNTER_E];
    Extent step;
    if (!body->unrolled || access->guard_count || type_info[access->buffer->type].bits < 8 ||
        !index_stride(access->offset, counter, &step) || !extent_is_fixed(step) ||
        step.factor < 2 || step.factor * body->counts[COUNTER_E] > MOST_TAP_ELEMENTS ||
        step.factor != body->unrolled->high + 1 ||
        index_uses(access->offset, body->counters[COUNTER_F]))
        return NULL;
    const Index *start = index_rest(index_rest(access->offset, counter), body->unrolled);
    const Index *inside = index_add(access->offset, index_times(start, -1));
    const Index *taps = index_rest(inside, counter);
    if (taps->low < 0) { /* a flipped filter counts down from its last tap */
        start = index_plus(start, taps->low);
        inside = index_plus(inside, -taps->low);
    }
    if (taps->high - taps->low != step.factor - 1 || index_uses(start, counter) ||
        !index_only_uses(taps, body->unrolled))
        return NULL;

    int count = (int)step.factor * body->counts[COUNTER_E];
    const char *name = body_name(body, access->buffer->name, "_in");
    g_string_append_printf(body->inputs, "Vec<%s, %d> %s;\n", type_info[access->buffer->type].hip,
                           count, name);
    g_string_append_printf(body->loads, LOADED "%s = hgc::load<%d, %d>(%s, %s);\n", name, count,
                           access_alignment(&(Access){access->buffer, .offset = start}, counter),
                           kernel_reads(body->kernel, access->buffer),
                           address_offset_text(body, start));
    return arena_printf(body->arena, LOADED "%s[%s]", name,
                        kernel_offset_text(body->kernel, inside));
}

static const char *load_vectors(Body *body, const Access *access)
{
    Shape shape = shape_of(body, access);
    const char *name = body_name(body, access->buffer->name, "_in");
    g_string_append_printf(body->inputs, "%s %s;\n",
                           variable_type(body, &shape, type_info[access->buffer->type].hip), name);
    name = open_loops(body, &shape, body->loads, arena_printf(body->arena, LOADED "%s", name));
    g_string_append_printf(body->loads, "%s = hgc::load", name);
    if (shape.along >= 0)
        g_string_append_printf(body->loads, "<%d, %d>", vector_length(body, &shape),
                               shape.alignment);
    g_string_append_printf(body->loads, "(%s, %s);\n", kernel_reads(body->kernel, access->buffer),
                           offset_text(body, &shape.first));
    return element_of(body, &shape, name);
}

const char *body_load(Body *body, const Access *access)
{
    if (body->loader)
        return arena_printf(body->arena, "in.%s", body_load(body->loader, access) + 1);
    char *key = arena_printf(body->arena, "%s %s", kernel_reads(body->kernel, access->buffer),
                             offset_text(body, access));
    const char *text = body->earlier ? g_hash_table_lookup(body->earlier->loaded, key) : NULL;
    if (text)
        return arena_printf(body->arena, "in.%s", text + 1);
    text = g_hash_table_lookup(body->loaded, key);
    if (!text)
        text = load_all_taps(body, access);
    if (!text)
        text = load_vectors(body, access);
    g_hash_table_insert(body->loaded, key, (void *)text);
    return text;
}

void body_write_typed(Body *body, const Buffer *buffer, Coords at, const char *text, DataType type)
{
    Access access = element_access(body->kernel->emitter->pool, buffer, at, &(Access){0});
    Shape shape = shape_of(body, &access);
    const char *element = type_info[buffer->type].hip,
               *name = body_name(body, buffer->name, "_out");

    /* 16-bit floats are rounded two at a time, once the vector is complete. */
    bool packs = shape.along >= 0 && type_info[buffer->type].bits == 16 &&
                 (type == TYPE_F32 || type == TYPE_UNSET);
    g_string_append_printf(body->outputs, "%s %s;\n",
                           variable_type(body, &shape, packs ? "float" : element), name);
    name = open_loops(body, &shape, body->stores, name);
    if (packs || type == buffer->type)
        body_line(body, "%s = %s;", element_of(body, &shape, name), text);
    else
        body_line(body, "%s = narrow<%s>(%s);", element_of(body, &shape, name), element, text);

    const char *pointer = kernel_writes(body->kernel, access.buffer);
    const char *offset = address_offset_text(body, shape.first.offset);
    if (access.guard_count)
        g_string_append_printf(
            body->stores, "if (%s) ",
            kernel_guards_text(body->kernel, access.guard_count, shape.first.guards));
    if (packs)
        name = arena_printf(body->arena, "narrow<%s>(%s)", element, name);
    if (shape.along >= 0)
        g_string_append_printf(body->stores, "hgc::store<%d>(%s, %s, %s);\n", shape.alignment,
                               pointer, offset, name);
    else
        g_string_append_printf(body->stores, "%s[%s] = %s;\n", pointer, offset, name);
}

void body_write(Body *body, const Buffer *buffer, Coords at, const char *text)
{
    body_write_typed(body, buffer, at, text, TYPE_UNSET);
}
