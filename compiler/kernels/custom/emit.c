/* A custom op: the user's own kernel, and a struct that gives it the node's tensors and bytes. */
#include "base/embedded.h"
#include "codegen/kernel_state.h"
#include "kernels/custom/launch_size.h"
#include "kernels/implementation.h"

#include <string.h>

static const char *extents_text(Kernel *kernel, const Extent *extents, int count)
{
    GString *text = arena_text(kernel->emitter->arena);
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", kernel_extent_text(kernel, extents[i]));
    return text->str;
}

static void declare_tensor(Kernel *kernel, const char *role, int number, const Buffer *buffer,
                           bool written)
{
    bool fixed = extent_is_fixed(extent_product(buffer->dims, buffer->rank)) &&
                 extent_is_fixed(extent_product(buffer->strides, buffer->rank));
    kernel_line(kernel, "%s Shape<Index, %d> %s%d_shape = {{%s}, {%s}};",
                fixed ? "static constexpr" : "const", buffer->rank, role, number,
                extents_text(kernel, buffer->dims, buffer->rank),
                extents_text(kernel, buffer->strides, buffer->rank));
    kernel_line(kernel, "const Tensor<%s%s, Index, %d> %s%d = {{{%s}, {%s}}, %s};",
                written ? "" : "const ", type_info[buffer->type].hip, buffer->rank, role, number,
                extents_text(kernel, buffer->dims, buffer->rank),
                extents_text(kernel, buffer->strides, buffer->rank),
                written ? kernel_writes(kernel, buffer) : kernel_reads(kernel, buffer));
}

static const char *size_text(Kernel *kernel, const Size *size)
{
    Arena *arena = kernel->emitter->arena;
    if (size->kind == SIZE_CONSTANT)
        return arena_printf(arena, "Index(%s)", kernel_extent_text(kernel, extent_of(size->value)));
    return kernel_size(kernel, size, "size");
}

static void declare_data(Kernel *kernel, const CustomAttributes *custom)
{
    g_autoptr(GString) bytes = g_string_new("");
    for (size_t i = 0; i < custom->data_size; i++)
        g_string_append_printf(bytes, "%u, ", custom->data[i]);
    kernel_constant(kernel, "data_size", (int64_t)custom->data_size);
    kernel_line(kernel, "static HGC_FN constexpr u8 data(int i)");
    kernel_line(kernel, "{");
    kernel_line(kernel, "constexpr u8 bytes[] = {%s0};", bytes->str);
    kernel_line(kernel, "return bytes[i];");
    kernel_close_function(kernel);
}

/* The user's text in its wrapper. */
static const char *wrapped_source(Arena *arena, const char *source)
{
    GString *text = g_string_append(arena_text(arena), embedded_text("custom/wrapper.hip"));
    g_string_replace(text, "HGC_CUSTOM_SOURCE", source, 1);
    return text->str;
}

static void emit_custom(Emitter *emitter, const void *schedule G_GNUC_UNUSED)
{
    const Value *anchor = g_ptr_array_index(emitter->group->anchors, 0);
    const Node *node = anchor->node;
    const char *source = g_hash_table_lookup(emitter->ir->options->custom_ops, node->custom.id);
    Kernel *kernel = kernel_begin(emitter, NULL);
    const Size *workgroups = custom_launch(kernel, node, source);
    if (!workgroups)
        return;
    kernel->state->custom_source = wrapped_source(emitter->arena, source);
    kernel_include(kernel, "custom/tensor.hip");
    kernel_constant(kernel, "threads", kernel->threads);
    kernel_line(kernel, "const Index workgroups = %s;", size_text(kernel, workgroups));
    declare_data(kernel, &node->custom);
    for (int i = 0; i < anchor->arg_count; i++)
        declare_tensor(kernel, "input", i, anchor->args[i]->buffer, false);
    for (int i = 0, outputs = 0; i < node->port_count; i++)
        if (node->ports[i].is_output)
            declare_tensor(kernel, "output", outputs++,
                           emitter->ir->of_tensor[node->ports[i].tensor->number]->buffer, true);
    kernel_finish(kernel, "run_custom");
}

const Implementation custom_op = {
    .name = "custom op", .family = FAMILY_CUSTOM, .emit = emit_custom};
