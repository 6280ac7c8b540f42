/* A kernel's members and arguments. */
#include "codegen/kernel_state.h"

#include "codegen/source.h"

#include <inttypes.h>

Kernel *kernel_begin(Emitter *emitter, const char *part)
{
    Arena *arena = emitter->arena;
    KernelState state = {.part = part,
                         .parameters = arena_list(arena),
                         .includes = arena_list(arena),
                         .checks = arena_list(arena),
                         .names = arena_table(arena, g_str_hash, g_str_equal),
                         .from_graph = arena_table(arena, g_str_hash, g_str_equal)};
    Kernel kernel = {.emitter = emitter,
                     .members = arena_text(arena),
                     .state = ARENA_COPY(arena, KernelState, &state, 1)};
    return ARENA_COPY(arena, Kernel, &kernel, 1);
}

void kernel_include(Kernel *kernel, const char *path)
{
    if (!g_ptr_array_find_with_equal_func(kernel->state->includes, path, g_str_equal, NULL))
        g_ptr_array_add(kernel->state->includes, arena_printf(kernel->emitter->arena, "%s", path));
}

void kernel_reaches(Kernel *kernel, int64_t magnitude)
{
    /* Templates run a little past an extent, to the end of a tile. */
    kernel->wide |= magnitude >= INT32_MAX - (1 << 22);
}

void kernel_line(Kernel *kernel, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_string_append_vprintf(kernel->members, format, args);
    va_end(args);
    g_string_append_c(kernel->members, '\n');
}

void kernel_constant(Kernel *kernel, const char *name, int64_t value)
{
    kernel_line(kernel, "static constexpr %s %s = %" PRId64 ";",
                ABS(value) > INT32_MAX ? "i64" : "int", name, value);
}

void kernel_flag(Kernel *kernel, const char *name, bool value)
{
    kernel_line(kernel, "static constexpr bool %s = %s;", name, value ? "true" : "false");
}

void kernel_extent(Kernel *kernel, const char *name, Extent value)
{
    kernel_line(kernel, "%s Index %s = %s;", extent_is_fixed(value) ? "static constexpr" : "const",
                name, kernel_extent_text(kernel, value));
}

void kernel_type(Kernel *kernel, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *type = g_strdup_vprintf(format, args);
    va_end(args);
    kernel_line(kernel, "using %s = %s;", name, type);
}

void kernel_function(Kernel *kernel, const char *signature, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *result = g_strdup_vprintf(format, args);
    va_end(args);
    kernel_line(kernel, "HGC_FN %s const { return %s; }", signature, result);
}

void kernel_open_function(Kernel *kernel, const char *signature)
{
    kernel_line(kernel, "HGC_FN %s const", signature);
    kernel_line(kernel, "{");
}

void kernel_close_function(Kernel *kernel)
{
    kernel_line(kernel, "}");
}

void kernel_open_struct(Kernel *kernel, const char *name)
{
    kernel_line(kernel, "struct %s {", name);
}

void kernel_close_struct(Kernel *kernel)
{
    kernel_line(kernel, "};");
}

static Parameter *parameter(Kernel *kernel, ArgKind kind, const void *source, const char *name,
                            const char *suffix)
{
    KernelState *state = kernel->state;
    for (guint i = 0; source && i < state->parameters->len; i++) {
        Parameter *known = g_ptr_array_index(state->parameters, i);
        if (known->source == source && known->arg.kind == kind)
            return known;
    }
    Parameter *made = ARENA_NEW(kernel->emitter->arena, Parameter, 1);
    made->source = source;
    made->arg.kind = kind;
    made->name = source_name(kernel->emitter->arena, state->names, name, suffix);
    g_hash_table_add(state->from_graph, (void *)made->name);
    g_ptr_array_add(state->parameters, made);
    return made;
}

static void point_at(Kernel *kernel, Parameter *parameter, const Buffer *buffer, bool writes)
{
    parameter->buffer = buffer;
    parameter->written |= writes;
    parameter->arg.tensor = buffer->tensor;
    kernel_reaches(kernel, MAX(buffer_span(buffer), type_bytes(buffer->type, buffer_span(buffer))));
}

static const char *pointer(Kernel *kernel, const Buffer *buffer, bool writes)
{
    Parameter *made = parameter(kernel, buffer->tensor ? ARG_TENSOR : ARG_WORKSPACE, buffer,
                                buffer->name, "_ptr");
    made->arg.size = 8;
    point_at(kernel, made, buffer, writes);
    return made->name;
}

void kernel_discount_arguments(Kernel *kernel)
{
    kernel->state->discounted = (int)kernel->state->parameters->len;
}

const char *kernel_reads(Kernel *kernel, const Buffer *buffer)
{
    return pointer(kernel, buffer, false);
}

const char *kernel_writes(Kernel *kernel, const Buffer *buffer)
{
    return pointer(kernel, buffer, true);
}

const char *kernel_scalar(Kernel *kernel, const Tensor *tensor)
{
    Parameter *made = parameter(kernel, ARG_SCALAR, tensor, tensor->name, "_arg");
    made->arg = (Arg){ARG_SCALAR, .size = (int)type_bytes(tensor->type, 1), .tensor = tensor};
    return made->name;
}

const char *kernel_fault(Kernel *kernel, const Tensor *tensor)
{
    kernel_include(kernel, "core/lookup.hip");
    Parameter *made = parameter(kernel, ARG_FAULT, tensor, tensor->name, "_fault");
    made->arg = (Arg){ARG_FAULT, .size = 8, .tensor = tensor};
    return made->name;
}

const char *kernel_size(Kernel *kernel, const Size *size, const char *name)
{
    return size->kind == SIZE_CONSTANT ? kernel_extent_text(kernel, extent_of(size->value))
                                       : kernel_argument(kernel, size, name);
}

const char *kernel_argument(Kernel *kernel, const Size *size, const char *name)
{
    Parameter *made = parameter(kernel, ARG_SIZE, size, name, "_dim");
    made->arg = (Arg){ARG_SIZE, .size = 8, .value = size};
    kernel_reaches(kernel, size->max);
    return made->name;
}

const char *kernel_workgroups(Kernel *kernel)
{
    return kernel->grid[0] ? kernel_size(kernel, kernel->grid[0], "workgroups") : "1";
}

const char *kernel_variable(Kernel *kernel, Extent variable)
{
    Arena *arena = kernel->emitter->arena;
    const Symbol *symbols = kernel->emitter->ir->graph->symbols;
    const int symbol = extent_only_symbol(variable);
    Parameter *made = parameter(kernel, ARG_SIZE, variable.variables,
                                symbol < 0 ? "size" : symbols[symbol].name, "_dim");
    if (made->arg.value)
        return made->name;
    made->arg = (Arg){ARG_SIZE, .size = 8, .value = size_of(arena, variable)};
    if (symbol < 0) {
        GString *formula = arena_text(arena);
        extent_print(formula, variable);
        made->formula = formula->str;
    }
    return made->name;
}

const char *kernel_reciprocal(Kernel *kernel, Extent divisor)
{
    Arena *arena = kernel->emitter->arena;
    if (extent_is_fixed(divisor) || divisor.max > 1 << 30)
        return NULL;
    g_autoptr(GString) formula = g_string_new("2^62 over ");
    extent_print(formula, divisor);
    const char *key = g_intern_string(formula->str);
    Parameter *made = parameter(kernel, ARG_SIZE, key, "inverse", "_dim");
    if (!made->arg.value)
        made->arg =
            (Arg){ARG_SIZE, .size = 8,
                  .value = size_apply(arena, SIZE_CEIL_DIV, size_constant(arena, INT64_C(1) << 62),
                                      size_of(arena, divisor))};
    made->formula = key;
    made->is_reciprocal = true;
    return made->name;
}

const char *kernel_tensor_map(Kernel *kernel, const Buffer *buffer, const TensorMap *map,
                              bool writes)
{
    Parameter *made = parameter(kernel, ARG_TENSOR_MAP, NULL, buffer->name, "_tma");
    made->arg = (Arg){ARG_TENSOR_MAP, .size = 128,
                      .map = ARENA_COPY(kernel->emitter->arena, TensorMap, map, 1)};
    point_at(kernel, made, buffer, writes);
    return made->name;
}

const Size *kernel_tiles(Kernel *kernel, Extent extent, int64_t tile)
{
    Arena *arena = kernel->emitter->arena;
    return size_with(arena, SIZE_CEIL_DIV, size_of(arena, extent), tile);
}

void kernel_grid(Kernel *kernel, const Size *count)
{
    /* HIP wants fewer than 2^32 threads along x, whatever the workgroup's size. */
    const int64_t widest = INT64_C(1) << 21;
    Arena *arena = kernel->emitter->arena;
    kernel->grid[0] = count;
    if (count->max <= widest)
        return;
    int64_t width = round_up(ceil_div(count->max, ceil_div(count->max, widest)), 8);
    kernel->state->grid_width = width;
    kernel->grid[0] = size_with(arena, SIZE_LEAST, count, width);
    kernel->grid[1] = size_with(arena, SIZE_CEIL_DIV, count, width);
    kernel_reaches(kernel, count->max);
}
