#include "kernels/sort/items.h"

#include "ir/order.h"

#include <inttypes.h>

const ScheduleParameter held_items_parameter = {
    "held", 1, 32, .meaning = "the items that a thread holds", .power_of_two = true};

/* The narrowest type whose bits can serve as keys. */
static DataType key_type(const Group *group)
{
    const Value *x = group->domain;
    if (type_is_float(x->exact) != type_is_float(x->arithmetic))
        return x->arithmetic;
    if (type_is_float(x->exact) && type_info[x->exact].bits < 16)
        return TYPE_BF16;
    return type_arithmetic(x->exact) == x->arithmetic ? x->exact : x->arithmetic;
}

int key_bits(const Group *group)
{
    const int given = along_anchor(group)->along.key_bits;
    return given ? given : type_info[key_type(group)].bits;
}

int item_bytes(const Group *group)
{
    const int place_bits = (int)g_bit_storage((gulong)MAX(group->rows.length.max - 1, 0));
    const int bits = key_bits(group) + place_bits + 1;
    return bits <= 32 ? 4 : bits <= 64 ? 8 : 16;
}

Extent kept_places(const Group *group)
{
    const Value *anchor = along_anchor(group);
    return anchor->dims[anchor->along.axis];
}

const Buffer *items_scratch(Emitter *emitter, Extent length)
{
    const int bytes = item_bytes(emitter->group);
    const Extent dims[] = {emitter->group->rows.count, length, extent_of(MAX(bytes / 8, 1))};
    return emitter_scratch(emitter, "items", bytes == 4 ? TYPE_I32 : TYPE_I64, 3, dims);
}

static const char *keys_text(Arena *arena, const Group *group)
{
    const TypeInfo *type = &type_info[key_type(group)];
    if (type->kind == CLASS_FLOAT)
        return arena_printf(arena, "RealKeys<%s, u%d, %d>", type->hip, type->bits,
                            type->mantissa_bits);
    const bool is_signed = type->lowest < 0 && !along_anchor(group)->along.key_bits;
    return arena_printf(arena, "IntegerKeys<%s, %d, %s>", type_info[group->domain->arithmetic].hip,
                        key_bits(group),
                        is_signed ? arena_printf(arena, "i64(~0ull << %d)", type->bits - 1) : "0");
}

const Index **item_coords(const Emitter *emitter, Extent length)
{
    return along_coords(emitter->group,
                        index_variable(emitter->pool, "row", emitter->group->rows.count),
                        index_variable(emitter->pool, "at", length));
}

/* The item at `row` and `at` in a buffer of them. */
static const char *stored_item(Kernel *kernel, const Buffer *buffer, bool writes)
{
    const char *pointer = writes ? kernel_writes(kernel, buffer) : kernel_reads(kernel, buffer);
    return arena_printf(kernel->emitter->arena, "reinterpret_cast<%sItem *>(%s)[row * %s + at]",
                        writes ? "" : "const ", pointer,
                        kernel_extent_text(kernel, buffer->dims[1]));
}

Kernel *items_kernel_begin(Emitter *emitter, const char *part, const char *path, int threads,
                           const Buffer *source)
{
    static const char signature[] = "Item item(Index row, Index at)";
    const Group *group = emitter->group;
    const int bytes = item_bytes(group);
    Kernel *kernel = along_kernel_begin(emitter, part, path, threads);
    kernel_extent(kernel, "rows", group->rows.count);
    kernel_extent(kernel, "length", source ? source->dims[1] : group->rows.length);
    kernel_type(kernel, "Item", bytes == 4 ? "u32" : bytes == 8 ? "u64" : "WideItem");
    kernel_type(kernel, "Items", "hgc::Items<%s, Item, %s>", keys_text(emitter->arena, group),
                along_anchor(group)->along.descending ? "true" : "false");
    if (source) {
        kernel_function(kernel, signature, "%s", stored_item(kernel, source, false));
        return kernel;
    }
    Body *body = body_new(kernel, 1, 1);
    body_line(body, "return Items::pack(%s, u32(at));",
              body_value(body, group->domain, item_coords(emitter, group->rows.length)));
    body_function(body, signature);
    return kernel;
}

void items_kernel_put(Kernel *kernel, const Buffer *target)
{
    static const char *const fields[SORTED_COUNT] = {[SORTED_ELEMENTS] = "Items::number(item)",
                                                     [SORTED_PLACES] = "Items::place(item)"};
    const Group *group = kernel->emitter->group;
    Body *body = body_new(kernel, 1, 1);
    if (target) {
        body_line(body, "%s = item;", stored_item(kernel, target, true));
    } else {
        for (guint i = 0; i < group->values->len; i++) {
            const Value *value = g_ptr_array_index(group->values, i);
            if (value->op == OP_RESULT)
                body_bind(body, value, fields[value->result]);
        }
        body_epilogue(body, along_anchor(group), item_coords(kernel->emitter, kept_places(group)));
    }
    body_function(body, "void put(Index row, Index at, Item item)");
}
