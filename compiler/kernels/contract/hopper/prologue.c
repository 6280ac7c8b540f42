#include "kernels/contract/hopper/prologue.h"

#include "codegen/body.h"

enum { RUN = 8, MOST_LOADS = 6 };

static const GArray *loads_at(const Product *product, const Operand *operand, const Point *point)
{
    return group_loads(product->fusion, product->group, operand->value,
                       operand_coords(product, operand, point));
}

static const Value *value_in(const Group *group, const Buffer *buffer)
{
    const Value *found = NULL;
    for (guint v = 0; v < group->values->len; v++) {
        const Value *value = group->values->pdata[v];
        for (int i = 0; i < value->arg_count; i++) {
            if (value->args[i]->buffer != buffer)
                continue;
            if (found && found != value->args[i])
                return NULL; /* state, before and after a store */
            found = value->args[i];
        }
    }
    return found;
}

const Value *prologue_source(const Product *product, const Operand *operand)
{
    const Index *line = product_variable(product, "line", operand->side, 1);
    const Index *k = product_variable(product, "k", K_DIM, 1);
    const Point point =
        operand_point(product, operand, product_variable(product, "batch", BATCHES, 1), line, k);
    Access direct;
    if (type_info[operand->type].bits != 16 || operand->scales ||
        product_extent(product, K_DIM).factor % RUN || ir_base((Value *)operand->value)->buffer ||
        operand_access(product, operand, &point, &direct))
        return NULL;
    const GArray *loads = loads_at(product, operand, &point);
    const Access *large = NULL;
    int large_count = 0;
    for (guint i = 0; i < loads->len && loads->len <= MOST_LOADS; i++) {
        const Access *load = &g_array_index(loads, Access, i);
        if (index_reads_memory(load->offset) || load->buffer->ragged_offsets)
            return NULL;
        const Extent elements = extent_product(load->buffer->dims, load->buffer->rank);
        if (index_uses(load->offset, line) && index_uses(load->offset, k) &&
            8 * elements.typical > operand->value->spread) {
            large = load;
            large_count++;
        }
    }
    for (guint i = 0; large && i < loads->len; i++)
        large_count += g_array_index(loads, Access, i).buffer == large->buffer;
    return large_count == 2 && large->buffer->type == operand->type
               ? value_in(product->group, large->buffer)
               : NULL;
}

Access prologue_access(const Product *product, const Operand *operand, const Value *source,
                       const Point *point)
{
    const GArray *loads = loads_at(product, operand, point);
    guint i = 0;
    while (g_array_index(loads, Access, i).buffer != source->buffer)
        i++;
    return g_array_index(loads, Access, i);
}

void prologue_emit(Kernel *kernel, const Product *product, const Operand *operand,
                   const Value *source, const char *name)
{
    Arena *arena = kernel->emitter->arena;
    Body *body = body_new(kernel, RUN, 1);
    kernel_function(
        kernel, arena_printf(arena, "Index runs(%s)", name), "%s",
        kernel_extent_text(kernel, extent_div(product_extent(product, K_DIM), extent_of(RUN))));
    const Index *k = index_times(product_variable(product, "run", K_DIM, RUN), RUN);
    const Point point = operand_point(
        product, operand, product_variable(product, "batch", BATCHES, 1),
        product_variable(product, "line", operand->side, 1), index_add(k, body_e(body)));
    body_bind(body, source, "widen(raw[e])");
    body_line(body, "out[e] = %s;",
              body_operand(body, operand->value, operand_coords(product, operand, &point),
                           operand->type));
    const char *place = arena_printf(arena, "%s, Index batch, Index line, Index run", name);
    body_split(body, arena_printf(arena, "Small%s", name), arena_printf(arena, "fetch(%s)", place),
               arena_printf(arena,
                            "void evaluate(%s, const Vec<%s::Type, 8> &raw, Vec<float, 8> &out, "
                            "const Small%s &in)",
                            place, name, name));
}
