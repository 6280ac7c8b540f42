/* A body's arithmetic: one statement for each map. */
#include "codegen/body_state.h"

#include "codegen/source.h"
#include "graph/number.h"
#include "ir/function.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *real_literal(Arena *arena, double value, bool single)
{
    if (single)
        value = (float)value;
    if (!isfinite(value)) {
        const char *text = isnan(value) ? "not_a_number()"
                           : value < 0  ? "(-infinity())"
                                        : "infinity()";
        return single ? text : arena_printf(arena, "double(%s)", text);
    }
    /* The shorter form, if it reads back the same. */
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    double back = g_ascii_strtod(g_ascii_formatd(digits, sizeof digits, "%.6g", value), NULL);
    if ((single ? (float)back : back) != value)
        g_ascii_formatd(digits, sizeof digits, single ? "%.9g" : "%.17g", value);
    return arena_printf(arena, signbit(value) ? "(%s%s%s)" : "%s%s%s", digits,
                        strpbrk(digits, ".e") ? "" : ".0", single ? "f" : "");
}

static const char *literal(Arena *arena, DataType type, Number number)
{
    if (type_is_float(type))
        return real_literal(arena, number.real, type == TYPE_F32);
    int64_t most = type == TYPE_I32 ? INT32_MAX : INT64_MAX;
    int64_t value = CLAMP(number.integer, -most - 1, most);
    const char *suffix = type == TYPE_I32 ? "" : "LL";
    if (value < -most)
        return arena_printf(arena, "(-%" PRId64 "%s - 1)", most, suffix);
    return arena_printf(arena, value < 0 ? "(%" PRId64 "%s)" : "%" PRId64 "%s", value, suffix);
}

/* An element being evaluated. */
typedef struct {
    const Value *value;
    Coords at;
    Access context;      /* the guards of the views above it */
    const Value *named;  /* the graph's tensor that it amounts to, if any */
    DataType rounded_to; /* what its reader is about to round it to, or TYPE_UNSET */
} Element;

static const char *evaluate(Body *body, Element element);

static const char *declare(Body *body, const Element *element, const char *text)
{
    const Value *named = element->named;
    const char *name = named ? body_name(body, named->name, "_")
                             : arena_printf(body->arena, "t%d", ++body->temporaries);
    const char *type = type_info[element->value->arithmetic].hip;
    if (named && named->node)
        body_line(body, "const %s %s = %s; // %s", type, name, text,
                  source_comment(body->arena, named->node->name));
    else
        body_line(body, "const %s %s = %s;", type, name, text);
    return name;
}

static const char *expand(Body *body, const char *pattern, const Value *value, const char **args)
{
    g_autoptr(GString) text = g_string_new("");
    for (const char *c = pattern; *c; c++) {
        if (*c != '$')
            g_string_append_c(text, *c);
        else if (g_ascii_isdigit(*++c))
            g_string_append(text, args[*c - '0']);
        else
            g_string_append(text, type_info[*c == 'A'   ? value->arithmetic
                                            : *c == 'T' ? value->type
                                                        : value->args[0]->type]
                                      .hip);
    }
    return arena_printf(body->arena, "%s", text->str);
}

/* Whether `value` is a multiplication that an addition takes in unrounded, as an fma. A node's
 * result never is: a value of its own stands for it. The C++ compilers fuse nothing across
 * statements, so a value has the same bits in every kernel that computes it. */
static bool is_fusable_product(const Value *value)
{
    return value->op == OP_MAP && value->function == PW_MUL && type_is_float(value->arithmetic) &&
           !value->buffer;
}

/* Rounding to a 16-bit float keeps the order of numbers, so it can as well follow a maximum. */
static bool commutes_with_rounding(const Element *element)
{
    int function = element->value->function;
    return type_info[element->rounded_to].bits == 16 && (function == PW_MAX || function == PW_MIN);
}

static const char *operand_text(Body *body, const Element *element, const Value *operand)
{
    DataType rounded_to = commutes_with_rounding(element) ? element->rounded_to : TYPE_UNSET;
    return evaluate(body, (Element){operand, element->at, element->context, NULL, rounded_to});
}

/* The fma for a sum or difference with a product in it, or NULL for any other map. */
static const char *fused_sum(Body *body, const Element *element)
{
    const Value *value = element->value;
    if (value->function != PW_ADD && value->function != PW_SUB)
        return NULL;
    int side = is_fusable_product(value->args[1]);
    const Value *product = value->args[side];
    if (!is_fusable_product(product))
        return NULL;
    const char *a = operand_text(body, element, product->args[0]);
    const char *b = operand_text(body, element, product->args[1]);
    const char *c = operand_text(body, element, value->args[!side]);
    const char *minus = value->function == PW_SUB ? "-" : "";
    return arena_printf(body->arena, "fma(%s%s, %s, %s%s)", side ? minus : "", a, b,
                        side ? "" : minus, c);
}

/* Whether the map leaves its operand as it is, as far as the element's reader can tell. */
static bool changes_nothing(const Element *element)
{
    const Value *value = element->value;
    return value->function == PW_IDENTITY ||
           (value->function == FN_CAST && value->type == element->rounded_to &&
            value->args[0]->arithmetic == value->arithmetic);
}

static const char *evaluate_map(Body *body, const Element *element)
{
    const Value *value = element->value;
    if (changes_nothing(element)) {
        Element operand = *element;
        operand.value = value->args[0];
        return evaluate(body, operand);
    }
    const char *fused = fused_sum(body, element);
    if (fused)
        return declare(body, element, fused);

    const char *args[5];
    for (int i = 0; i < value->arg_count; i++)
        args[i] = operand_text(body, element, value->args[i]);
    const FunctionInfo *function = &function_info[value->function];
    const char *pattern = type_is_float(value->arithmetic) ? function->hip : function->on_integers;
    if (value->function == FN_CAST && value->type == value->arithmetic)
        pattern = "narrow<$T>($0)";
    else if (strchr(pattern, '('))
        kernel_include(body->kernel, "core/math.hip");
    return declare(body, element, expand(body, pattern, value, args));
}

static const char *evaluate_view(Body *body, const Element *element)
{
    const Value *value = element->value, *source = value->args[0];
    Element inner = {source, coords_at(value->view.map, source->rank, element->at),
                     element->context, .rounded_to = element->rounded_to};
    int before = inner.context.guard_count;
    guards_add(body->arena, &inner.context.guard_count, &inner.context.guards, &value->view,
               element->at);
    const char *text = evaluate(body, inner);
    if (inner.context.guard_count == before)
        return text;

    /* Else NVRTC converts under the condition, and again for each tap that needs the element. */
    if (body->unrolled && g_str_has_prefix(text, "widen("))
        text = declare(body, &inner, text);

    /* Elements that share a guard should share its test. */
    int count = inner.context.guard_count - before;
    Guard *guards = ARENA_COPY(body->arena, Guard, inner.context.guards + before, count);
    for (int i = 0; i < count; i++)
        for (int counter = 0; counter < COUNTER_COUNT; counter++)
            if (!guard_varies(&guards[i], body->counters[counter]))
                guards[i].index = index_replace(guards[i].index, body->counters[counter],
                                                index_constant(guards[i].index->pool, 0));
    Number number = number_of(value->view.fill);
    return declare(body, element,
                   arena_printf(body->arena, "%s ? %s : %s",
                                kernel_guards_text(body->kernel, count, guards), text,
                                literal(body->arena, value->arithmetic, number)));
}

static const char *widened(Body *body, DataType type, const char *text)
{
    return type == type_arithmetic(type) ? text : arena_printf(body->arena, "widen(%s)", text);
}

static const char *evaluate_anew(Body *body, const Element *element)
{
    const Emitter *emitter = body->kernel->emitter;
    const Value *value = element->value;
    guint held;
    if (body->held && g_ptr_array_find((GPtrArray *)body->held, value, &held))
        return arena_printf(
            body->arena, "%s(%u, %s)", body->held_call, held,
            kernel_offset_text(body->kernel,
                               buffer_offset(emitter->pool, value->buffer, element->at)));
    if (group_loads_value(emitter->fusion, emitter->group, value)) {
        Access access =
            element_access(emitter->pool, value->buffer, element->at, &element->context);
        const char *text = widened(body, value->buffer->type, body_load(body, &access));
        Guard row;
        if (!ragged_guard(value->buffer, element->at, &row))
            return text;
        return declare(body, element,
                       arena_printf(body->arena, "%s ? %s : 0",
                                    kernel_guards_text(body->kernel, 1, &row), text));
    }
    switch (value->op) {
    case OP_CONSTANT:
        return literal(body->arena, value->arithmetic, value->number);
    case OP_SCALAR:
        return widened(body, value->type, kernel_scalar(body->kernel, value->tensor));
    case OP_INDEX:
        return arena_printf(body->arena, "%s(%s)", type_info[value->arithmetic].hip,
                            kernel_index_text(body->kernel, index_at(value->index, element->at)));
    case OP_MAP:
        return evaluate_map(body, element);
    case OP_VIEW:
        return evaluate_view(body, element);
    default:
        g_error("a %s kernel uses a value of node %d that it has not bound",
                family_name(emitter->group->family), value->node->number);
    }
}

/* Whether the element's text depends on what its reader will round it to. */
static bool passes_rounding_on(const Body *body, const Element *element)
{
    const Emitter *emitter = body->kernel->emitter;
    const Value *value = element->value;
    if (group_loads_value(emitter->fusion, emitter->group, value))
        return false;
    return value->op == OP_VIEW ||
           (value->op == OP_MAP && (changes_nothing(element) || commutes_with_rounding(element)));
}

/* Counts the operations that give `value` from loads and from what a whole row shares, up to
 * `most`. */
static int operations_for(const Body *body, const Value *value, int most)
{
    const Emitter *emitter = body->kernel->emitter;
    if ((value->op != OP_MAP && value->op != OP_VIEW) ||
        group_loads_value(emitter->fusion, emitter->group, value) ||
        g_hash_table_contains(body->bound, value))
        return 0;
    int count = value->op == OP_MAP ? value->function != PW_IDENTITY : value->view.guard_count > 0;
    for (int i = 0; i < value->arg_count && count < most; i++)
        if (value->args[i]->spread >= value->spread)
            count += operations_for(body, value->args[i], most - count);
    return count;
}

/* The element as an earlier body leaves it, or NULL if it is as well to compute it again. */
static const char *carried(Body *body, const Value *value, const char *key)
{
    enum { LEAST_OPERATIONS = 2 };
    for (int i = 0; i < body->before_count; i++) {
        Body *first = body->before[0], *source = body->before[i];
        const char *text = g_hash_table_lookup(source->elements, key);
        if (!text)
            continue;
        const char *member = g_hash_table_lookup(source->carried, key);
        if (member || operations_for(body, value, LEAST_OPERATIONS) < LEAST_OPERATIONS)
            return member;
        const char *name = body_name(first, value->name ? value->name : "value", "_kept");
        g_string_append_printf(first->inputs, "Vec<%s, %d> %s;\n", type_info[value->arithmetic].hip,
                               body->counts[COUNTER_E], name);
        member = arena_printf(body->arena, "in.%s[e]", name);
        body_line(source, "%s = %s;", member, text);
        g_hash_table_insert(source->carried, arena_printf(body->arena, "%s", key), (void *)member);
        return member;
    }
    return NULL;
}

static const char *evaluate(Body *body, Element element)
{
    const char *text = g_hash_table_lookup(body->bound, element.value);
    if (text)
        return text;
    const Value *value = element.value;
    if (!passes_rounding_on(body, &element))
        element.rounded_to = TYPE_UNSET;
    g_autofree char *place = element_key(value, element.at, &element.context);
    g_autofree char *key = g_strdup_printf("%s:%d", place, element.rounded_to);
    text = g_hash_table_lookup(body->elements, key);
    if (text)
        return text;
    if (element.value->name && !element.named)
        element.named = element.value;
    text = carried(body, value, key);
    if (!text)
        text = evaluate_anew(body, &element);
    g_hash_table_insert(body->elements, arena_printf(body->arena, "%s", key), (void *)text);
    return text;
}

const char *body_value(Body *body, const Value *value, Coords at)
{
    return evaluate(body, (Element){.value = value, .at = at});
}

const char *body_operand(Body *body, const Value *value, Coords at, DataType type)
{
    return evaluate(body, (Element){.value = value, .at = at, .rounded_to = type});
}

const char *body_factors(Body *body, const Value *value, Coords at)
{
    if (!is_fusable_product(value))
        return NULL;
    const char *first = body_value(body, value->args[0], at);
    return arena_printf(body->arena, "%s, %s", first, body_value(body, value->args[1], at));
}

void body_store(Body *body, const Store *store, Coords at)
{
    const Emitter *emitter = body->kernel->emitter;
    const Value *value = store->value, *source = value->op == OP_STORE ? value->args[0] : value;
    at = coords_at(store->at, value->rank, at);
    /* Storing rounds, so a cast to the stored type need not be done first. */
    while (source->op == OP_MAP && source->type == value->buffer->type &&
           (source->function == PW_IDENTITY || source->function == FN_CAST) &&
           !group_loads_value(emitter->fusion, emitter->group, source))
        source = source->args[0];
    const char *text = evaluate(body, (Element){source, at, .named = value->name ? value : NULL,
                                                .rounded_to = value->buffer->type});
    body_write_typed(body, value->buffer, at, text, source->arithmetic);
}

void body_epilogue(Body *body, const Value *root, Coords at)
{
    const GPtrArray *stores = body->kernel->emitter->group->stores;
    for (guint i = 0; i < stores->len; i++) {
        const Store *store = g_ptr_array_index(stores, i);
        if (store->root == root)
            body_store(body, store, at);
    }
}
