#include "kernels/contract/address.h"

#include <inttypes.h>

Element place_of(const Product *product, const Operand *operand, int vector, bool along_lines,
                 const Tiles *tiles, const Index *e)
{
    const Index *zero = index_constant(product->pool, 0);
    return along_lines ? block_of(product, operand, vector, 1, tiles, e, zero)
                       : block_of(product, operand, 1, vector, tiles, zero, e);
}

Element block_of(const Product *product, const Operand *operand, int across, int down,
                 const Tiles *tiles, const Index *f, const Index *e)
{
    Extent terms = product_extent(product, K_DIM);
    Element place = {.lines_in_vector = across,
                     .line = product_variable(product, "line", operand->side, across),
                     .step = product_variable(product, "step", K_DIM, tiles->k),
                     .k = index_variable(product->pool, "k", extent_of(tiles->k / down))};
    const Index *line = index_times(place.line, across);
    const Index *k = index_add(index_times(place.step, tiles->k), index_times(place.k, down));
    if (!extent_divides(extent_of(tiles->k), terms))
        place.within_k = (Guard){k, terms};
    place.point = operand_point(product, operand, product_variable(product, "batch", BATCHES, 1),
                                index_add(line, f), index_add(k, e));
    return place;
}

void add_in_bounds(Kernel *kernel, const Product *product, const Operand *operand, const char *name,
                   const Tiles *tiles, const Element *place, const Access *access)
{
    g_autoptr(GString) text = g_string_new("");
    Extent lines = product_extent(product, operand->side);
    /* The loaders that pad a tile ask for no_line there. */
    const int side = operand->side == ROWS ? tiles->m : tiles->n;
    if (is_ragged(product, tiles, operand->side) || !is_power_of_two(side) ||
        product->piece->claimed_by)
        g_string_append_printf(
            text, " & (line < %s)",
            kernel_extent_text(kernel, extent_ceil_div(lines, extent_of(place->lines_in_vector))));
    conjoin(text, kernel, place->within_k.index != NULL, &place->within_k);
    conjoin(text, kernel, access->guard_count, access->guards);
    kernel_function(kernel,
                    arena_printf(kernel->emitter->arena, "bool in_bounds(%s, " PLACE ")", name),
                    "%s", conjunction(text));
}

static const Index *from_zero(const Index *index, int64_t *shift)
{
    *shift += index->low;
    return index_plus(index, -index->low);
}

Address address_of(const Access *access, const Element *place)
{
    const Index *uniform = index_rest(index_rest(access->offset, place->line), place->k);
    Address address = {0};
    address.lane = from_zero(index_add(access->offset, index_times(uniform, -1)), &address.shift);
    address.step = from_zero(index_part(uniform, place->step), &address.shift);
    address.origin = from_zero(index_rest(uniform, place->step), &address.shift);
    return address;
}

void add_address(Kernel *kernel, const char *name, const char *pointer, const Address *address)
{
    Arena *arena = kernel->emitter->arena;
    g_autoptr(GString) origin = g_string_new(pointer);
    if (address->origin->count)
        g_string_append_printf(origin, " + (%s)", kernel_index_text(kernel, address->origin));
    if (address->shift)
        g_string_append_printf(origin, " %c %" PRId64, address->shift < 0 ? '-' : '+',
                               ABS(address->shift));
    kernel_function(kernel, arena_printf(arena, "auto origin(%s, Index batch)", name), "%s",
                    origin->str);
    kernel_function(kernel,
                    arena_printf(arena, "Index step_offset(%s, Index batch, Index step)", name),
                    "%s", kernel_index_text(kernel, address->step));
    kernel_function(kernel, arena_printf(arena, "Index lane_offset(%s, " PLACE ")", name), "%s",
                    kernel_index_text(kernel, address->lane));
}

void add_part_structs(Kernel *kernel, const char *name, int scale_bytes)
{
    kernel_type(kernel, "Codes", "PartOf<%s, %d>", name, VECTOR_BYTES);
    kernel_type(kernel, "Scales", "PartOf<%s, %d>", name, scale_bytes);
}

static void add_part(Kernel *kernel, const Product *product, const Tiles *tiles,
                     const Operand *part, const char *name, int terms)
{
    const Element place =
        place_of(product, part, terms, false, tiles, index_constant(product->pool, 0));
    Access access;
    access_of(product->pool, part->value, operand_coords(product, part, &place.point), &access);
    const int bits = type_info[access.buffer->type].bits, common = (int)gcd(bits, 8);
    access.offset = index_times(index_div(access.offset, extent_of(8 / common)), bits / common);
    const Address address = address_of(&access, &place);
    add_in_bounds(kernel, product, part, name, tiles, &place, &access);
    add_address(
        kernel, name,
        arena_printf(kernel->emitter->arena, "bytes_at(%s)", kernel_reads(kernel, access.buffer)),
        &address);
}

void add_parts(Kernel *kernel, const Product *product, const Tiles *tiles, const Operand *operand,
               const char *name, int code_terms, int scale_terms)
{
    Arena *arena = kernel->emitter->arena;
    add_part(kernel, product, tiles, operand, arena_printf(arena, "%s::Codes", name), code_terms);
    /* Without scales, the template reads none, but still makes their source. */
    Operand scales = *operand;
    scales.value = operand->scales ? operand->scales : operand->value;
    add_part(kernel, product, tiles, &scales, arena_printf(arena, "%s::Scales", name), scale_terms);
}
