/* Finishing a kernel: its struct, its entry point and its launch. */
#include "codegen/kernel_state.h"
#include "codegen/launches.h"
#include "codegen/source.h"
#include "codegen/traffic.h"
#include "codegen/unit.h"
#include "graph/node_table.h"
#include "graph/updates.h"

#include <inttypes.h>

enum { MOST_ARGUMENT_BYTES = 4096, MOST_NAMED_NODES = 4 };

static const Parameter *parameter_at(const Kernel *kernel, guint i)
{
    return g_ptr_array_index(kernel->state->parameters, i);
}

/* Whether another of the kernel's arguments may be the same memory, with one of the two written.
 * Nothing else can: the loader refuses other overlaps, and regions that are alive in one launch lie
 * apart. */
static bool may_alias(const Kernel *kernel, const Parameter *own)
{
    for (guint i = 0; i < kernel->state->parameters->len; i++) {
        const Parameter *other = parameter_at(kernel, i);
        if (other == own || !other->buffer || !(own->written || other->written))
            continue;
        const Tensor *a = own->buffer->tensor, *b = other->buffer->tensor;
        if (buffer_whole(other->buffer) == buffer_whole(own->buffer) ||
            (a && b && (a == b || in_place_pair(a, b))))
            return true;
    }
    return false;
}

static void print_parameter(GString *out, const Kernel *kernel, const Parameter *parameter,
                            bool in_entry)
{
    switch (parameter->arg.kind) {
    case ARG_SCALAR:
        g_string_append_printf(out, "%s ", type_info[parameter->arg.tensor->type].hip);
        break;
    case ARG_SIZE:
        g_string_append(out, parameter->is_reciprocal ? "u64 " : in_entry ? "i64 " : "Index ");
        break;
    case ARG_FAULT:
        g_string_append(out, "u32 *");
        break;
    case ARG_TENSOR_MAP:
        g_string_append(out, in_entry ? "const __grid_constant__ TensorMap " : "const TensorMap *");
        break;
    default:
        g_string_append_printf(out, "%s%s *%s", parameter->written ? "" : "const ",
                               type_info[parameter->buffer->type].hip,
                               !in_entry || may_alias(kernel, parameter) ? ""
                               : parameter->written                      ? "__restrict__ "
                                                                         : "HGC_UNSHARED ");
    }
    g_string_append(out, parameter->name);
}

static const char *extents_comment(const Kernel *kernel, const Extent *extents, int count)
{
    Arena *arena = kernel->emitter->arena;
    g_autoptr(GString) list = g_string_new(""), text = g_string_new("");
    for (int i = 0; i < count; i++) {
        extent_print(g_string_truncate(text, 0), extents[i]);
        g_string_append_printf(list, "%s%s", i ? ", " : "", source_comment(arena, text->str));
    }
    return arena_printf(arena, "[%s]", list->str);
}

const char *kernel_buffer_text(const Kernel *kernel, const Buffer *buffer)
{
    Arena *arena = kernel->emitter->arena;
    return arena_printf(arena, "%s\"%s\" %s", buffer->tensor ? "" : "workspace for ",
                        source_comment(arena, buffer->name),
                        extents_comment(kernel, buffer->dims, buffer->rank));
}

static const char *parameter_comment(const Kernel *kernel, const Parameter *parameter)
{
    static const char *const comments[] = {[ARG_SCALAR] = "a scalar that is given at launch",
                                           [ARG_SIZE] = "a size that is known at launch",
                                           [ARG_FAULT] =
                                               "set if an index in that tensor is out of range"};
    const Buffer *buffer = parameter->buffer;
    if (parameter->formula)
        return source_comment(kernel->emitter->arena, parameter->formula);
    if (!buffer)
        return comments[parameter->arg.kind];
    return arena_printf(kernel->emitter->arena, "%s, strides %s",
                        kernel_buffer_text(kernel, buffer),
                        extents_comment(kernel, buffer->strides, buffer->rank));
}

static void print_struct(GString *out, const Kernel *kernel)
{
    g_string_append_printf(out, "struct Fused {\nusing Index = %s;\n\n",
                           kernel->wide ? "u64" : "u32");
    for (guint i = 0; i < kernel->state->parameters->len; i++) {
        print_parameter(out, kernel, parameter_at(kernel, i), false);
        g_string_append_printf(out, "; // %s\n",
                               parameter_comment(kernel, parameter_at(kernel, i)));
    }
    g_string_append_printf(out, "\nstatic constexpr Index grid_width = %" PRId64 ";\n%s};\n",
                           kernel->state->grid_width, kernel->members->str);
}

/* How the entry point hands one of its arguments to the struct. */
static void print_initialiser(GString *out, const Parameter *parameter)
{
    if (parameter->arg.kind == ARG_SIZE && !parameter->is_reciprocal)
        g_string_append_printf(out, "Fused::Index(%s)", parameter->name);
    else
        g_string_append_printf(out, "%s%s", parameter->arg.kind == ARG_TENSOR_MAP ? "&" : "",
                               parameter->name);
}

/* All of the entry point but its name, which goes between `head` and `tail`. */
static void print_entry(GString *head, GString *tail, const Kernel *kernel, const char *run)
{
    const GPtrArray *parameters = kernel->state->parameters;
    g_string_append_printf(head, "HGC_KERNEL(%d, %d) %s\n", kernel->threads, kernel->resident,
                           kernel->attributes ? kernel->attributes : "");
    g_string_append_c(tail, '(');
    for (guint i = 0; i < parameters->len; i++) {
        g_string_append(tail, i ? ",\n" : "\n");
        print_parameter(tail, kernel, parameter_at(kernel, i), true);
    }
    g_string_append(tail, ")\n{\n");
    if (kernel->lds_bytes)
        g_string_append_printf(tail, "HGC_LDS(lds, %d);\n", kernel->lds_bytes);
    if (!kernel->awaits_itself)
        g_string_append(tail, "await_inputs();\n");
    g_string_append(tail, "const Fused fused{");
    for (guint i = 0; i < parameters->len; i++) {
        g_string_append(tail, i ? ", " : "");
        print_initialiser(tail, parameter_at(kernel, i));
    }
    g_string_append_printf(tail, "};\n%s(fused, %s);\n", run,
                           kernel->lds_bytes ? "lds" : "nullptr");
    if (kernel->state->checks->len)
        g_string_append(tail, "fused.report_faults();\n");
    g_string_append(tail, "}\n");
}

/* The family and the first few nodes, as in "contract_conv_add_relu_fwd_k0". */
static const char *entry_name(const Kernel *kernel)
{
    const Emitter *emitter = kernel->emitter;
    const GPtrArray *nodes = emitter->group->nodes;
    g_autoptr(GString) name = g_string_new(family_name(emitter->group->family));
    if (kernel->state->part)
        g_string_append_printf(name, " %s", kernel->state->part);
    for (guint i = 0; i < MIN(nodes->len, MOST_NAMED_NODES); i++)
        g_string_append_printf(name, " %s", node_type_name(g_ptr_array_index(nodes, i)));
    /* The number keeps it apart from every name in the templates. */
    g_autofree char *suffix = g_strdup_printf("_k%u", emitter->launches->codes->len);
    return source_name(emitter->arena, emitter->launches->names, name->str, suffix);
}

/* Kernels that differ only in names are compiled once. */
static const Code *code_of(const Kernel *kernel, const char *run)
{
    const Emitter *emitter = kernel->emitter;
    g_autoptr(GString) head = g_string_new(""), tail = g_string_new("");
    print_struct(head, kernel);
    print_entry(head, tail, kernel, run);
    g_autofree char *both = g_strconcat(head->str, tail->str, NULL);
    g_autofree char *anonymous = source_anonymous(both, kernel->state->from_graph);
    g_autoptr(GString) key = g_string_new(kernel->state->custom_source);
    g_string_append(key, anonymous);
    for (guint i = 0; i < kernel->state->includes->len; i++)
        g_string_append(key, g_ptr_array_index(kernel->state->includes, i));

    Code *code = g_hash_table_lookup(emitter->launches->code_of_text, key->str);
    if (code)
        return code;
    code = ARENA_NEW(emitter->arena, Code, 1);
    code->name = entry_name(kernel);
    g_autofree char *generated = g_strconcat(head->str, code->name, tail->str, NULL);
    code->source = unit_source(kernel, generated);
    g_hash_table_insert(emitter->launches->code_of_text,
                        arena_printf(emitter->arena, "%s", key->str), code);
    g_ptr_array_add(emitter->launches->codes, code);
    return code;
}

static void add_arguments(Launch *launch, const Kernel *kernel)
{
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    launch->arg_count = (int)kernel->state->parameters->len;
    launch->args = ARENA_NEW(kernel->emitter->arena, Arg, launch->arg_count);
    int end = 0;
    for (int i = 0; i < launch->arg_count; i++) {
        const Buffer *buffer = parameter_at(kernel, (guint)i)->buffer;
        Arg *arg = &launch->args[i];
        *arg = parameter_at(kernel, (guint)i)->arg;
        arg->offset = (int)round_up(end, MIN(arg->size, 64));
        end = arg->offset + arg->size;
        if (buffer && !buffer->tensor)
            arg->region = launches_region(kernel->emitter, buffer_whole(buffer));
        if (buffer && i >= kernel->state->discounted)
            g_hash_table_add(counted, (void *)buffer);
    }
    launch->bytes = traffic_bytes(kernel->emitter->fusion, kernel->emitter->group, counted);
    if (end > MOST_ARGUMENT_BYTES)
        diag_error(kernel->emitter->ir->diag, launch->nodes[0]->place,
                   "its kernel would have %d bytes of arguments; at most %d fit", end,
                   MOST_ARGUMENT_BYTES);
}

static void check_grid(const Launch *launch, const Kernel *kernel)
{
    if (launch->grid[0]->max > (int64_t)(UINT32_MAX / (uint32_t)kernel->threads) ||
        launch->grid[1]->max > UINT16_MAX || launch->grid[2]->max > UINT16_MAX)
        diag_error(
            kernel->emitter->ir->diag, launch->nodes[0]->place,
            "its kernel would need more workgroups than one launch can have; use smaller tensors");
}

void kernel_finish(Kernel *kernel, const char *run)
{
    Emitter *emitter = kernel->emitter;
    kernel_print_checks(kernel);
    if (kernel->state->grid_width)
        kernel_reaches(kernel, saturating_mul(kernel->state->grid_width * kernel->threads,
                                              kernel->grid[1]->max));
    Launch *launch = ARENA_NEW(emitter->arena, Launch, 1);
    *launch = (Launch){.code = code_of(kernel, run),
                       .family = family_name(emitter->group->family),
                       .implementation = emitter->implementation,
                       .node_count = (int)emitter->group->nodes->len,
                       .nodes = (const Node **)emitter->group->nodes->pdata,
                       .block = {kernel->threads, 1, 1},
                       .dynamic_lds_bytes = target_is_amd(emitter->target) ? 0 : kernel->lds_bytes,
                       .hint = kernel->hint,
                       .operations = kernel->operations,
                       .matrix_type = kernel->matrix_type};
    for (int i = 0; i < 3; i++)
        launch->grid[i] = kernel->grid[i] ? kernel->grid[i] : size_constant(emitter->arena, 1);
    add_arguments(launch, kernel);
    check_grid(launch, kernel);
    g_ptr_array_add(emitter->launches->launches, launch);
}
