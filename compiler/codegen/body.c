/* Putting a body's statements together. */
#include "codegen/body_state.h"

#include "codegen/source.h"

#include <string.h>

static const char *const counter_names[COUNTER_COUNT] = {"e", "f"};

Body *body_new(Kernel *kernel, int e_count, int f_count)
{
    Arena *arena = kernel->emitter->arena;
    Body body = {.kernel = kernel,
                 .arena = arena,
                 .counts = {e_count, f_count},
                 .names = arena_table(arena, g_str_hash, g_str_equal),
                 .bound = arena_table(arena, NULL, NULL),
                 .elements = arena_table(arena, g_str_hash, g_str_equal),
                 .loaded = arena_table(arena, g_str_hash, g_str_equal),
                 .carried = arena_table(arena, g_str_hash, g_str_equal),
                 .inputs = arena_text(arena),
                 .loads = arena_text(arena),
                 .outputs = arena_text(arena),
                 .loop = arena_text(arena),
                 .stores = arena_text(arena)};
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        body.counters[counter] = index_variable(kernel->emitter->pool, counter_names[counter],
                                                extent_of(body.counts[counter]));
    return ARENA_COPY(arena, Body, &body, 1);
}

const Index *body_e(const Body *body)
{
    return body->counters[COUNTER_E];
}

const Index *body_f(const Body *body)
{
    return body->counters[COUNTER_F];
}

void body_unrolled(Body *body, const Index *variable)
{
    body->unrolled = variable;
}

void body_reuse(Body *body, const Body *earlier)
{
    body->earlier = earlier;
}

void body_load_early(Body *body, Body *earlier)
{
    body->loader = earlier;
}

void body_carry(Body *body, Body *const *before, int count)
{
    body->before = before;
    body->before_count = count;
}

void body_bind(Body *body, const Value *value, const char *text)
{
    g_hash_table_insert(body->bound, (void *)value, arena_printf(body->arena, "%s", text));
}

void body_hold(Body *body, const GPtrArray *values, const char *call)
{
    body->held = values;
    body->held_call = call;
}

const char *body_name(Body *body, const char *name, const char *suffix)
{
    const char *made = source_name(body->arena, body->names, name, suffix);
    g_hash_table_add(body->kernel->state->from_graph, (void *)made);
    return made;
}

void body_line(Body *body, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_string_append_vprintf(body->loop, format, args);
    va_end(args);
    g_string_append_c(body->loop, '\n');
}

void body_print_loop(const Body *body, GString *out, int counter)
{
    const char *name = counter_names[counter];
    g_string_append_printf(out, "#pragma unroll\nfor (Index %s = 0; %s < %d; %s++)", name, name,
                           body->counts[counter], name);
}

/* Adds `lines` to the kernel, with `prefix` before each loaded variable. */
static void add_lines(const Body *body, const GString *lines, const char *prefix)
{
    for (const char *c = lines->str; *c; c++)
        if (*c == LOADED[0])
            g_string_append(body->kernel->members, prefix);
        else
            g_string_append_c(body->kernel->members, *c);
}

static bool mentions(const GString *text, char variable)
{
    for (const char *c = strchr(text->str, variable); c; c = strchr(c + 1, variable))
        if ((c == text->str || !(g_ascii_isalnum(c[-1]) || c[-1] == '_')) &&
            !(g_ascii_isalnum(c[1]) || c[1] == '_'))
            return true;
    return false;
}

/* All that follows the loads. */
static void add_work(const Body *body, const char *prefix)
{
    Kernel *kernel = body->kernel;
    add_lines(body, body->outputs, prefix);
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        if (body->counts[counter] == 1 && mentions(body->loop, counter_names[counter][0]))
            kernel_line(kernel, "constexpr Index %s = 0;", counter_names[counter]);
    int loops = 0;
    for (int counter = COUNTER_COUNT; counter-- > 0;) {
        if (body->counts[counter] == 1 || !body->loop->len)
            continue;
        body_print_loop(body, kernel->members, counter);
        kernel_line(kernel, " {");
        loops++;
    }
    add_lines(body, body->loop, prefix);
    while (loops--)
        kernel_line(kernel, "}");
    add_lines(body, body->stores, prefix);
}

void body_function(Body *body, const char *signature)
{
    kernel_open_function(body->kernel, signature);
    add_lines(body, body->inputs, "");
    add_lines(body, body->loads, "");
    add_work(body, "");
    kernel_close_function(body->kernel);
}

void body_split(Body *body, const char *type, const char *load, const char *signature)
{
    Kernel *kernel = body->kernel;
    kernel_open_struct(kernel, type);
    add_lines(body, body->inputs, "");
    kernel_close_struct(kernel);

    kernel_open_function(kernel, arena_printf(body->arena, "%s %s", type, load));
    kernel_line(kernel, "%s in;", type);
    add_lines(body, body->loads, "in.");
    kernel_line(kernel, "return in;");
    kernel_close_function(kernel);

    kernel_open_function(kernel, signature);
    add_work(body, "in.");
    kernel_close_function(kernel);
}
