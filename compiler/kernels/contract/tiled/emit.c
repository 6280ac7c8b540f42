/* What templates/contract/tiled.hip needs to know. */
#include "kernels/contract/address.h"
#include "kernels/contract/dequantised.h"
#include "kernels/contract/statistics.h"
#include "kernels/contract/tiled/schedule.h"

enum { LEAST_INTERLEAVED_RESULTS = 64 * 128 };
/* Every workgroup reads so small an operand. Were it not kept in the first cache, they would queue
 * for the same few lines of the second. */
enum { SMALL_OPERAND_BYTES = 32 << 10 };

static void add_operand(Kernel *kernel, const Product *product, const Tiles *tiles, int number)
{
    Arena *arena = kernel->emitter->arena;
    const Operand *operand = &product->operands[number];
    const char *name = operand_names[number];
    Loading loading = loading_of(product, operand);
    int transposed_block = loading_fit(&loading, operand, tiles);
    Body *body = body_new(kernel, loading.direct ? 1 : loading.vector, 1);
    Element place =
        place_of(product, operand, loading.vector, loading.along_lines, tiles, body_e(body));
    Access access = {0};
    Address address = {0};

    contract_operand(kernel, operand, name);
    kernel_flag(kernel, "packed", false);
    kernel_constant(kernel, "strip", 0);
    kernel_constant(kernel, "vector_width", loading.vector);
    kernel_flag(kernel, "along_lines", loading.along_lines);
    kernel_constant(kernel, "transpose_k", transposed_block);
    kernel_flag(kernel, "direct", loading.direct);
    if (loading.direct) {
        operand_access(product, operand, &place.point, &access);
        address = address_of(&access, &place);
        kernel_flag(kernel, "near",
                    address_reach(&address, operand->type) < INT32_MAX - VECTOR_BYTES);
        kernel_flag(
            kernel, "reread",
            extent_product(operand->value->dims, operand->value->rank).max >
                    buffer_span(access.buffer) ||
                (type_bytes(operand->type, buffer_span(access.buffer)) <= SMALL_OPERAND_BYTES));
    } else {
        kernel_type(kernel, "Wide", "%s", type_info[operand->value->arithmetic].hip);
    }
    kernel_close_struct(kernel);

    add_in_bounds(kernel, product, operand, name, tiles, &place, &access);
    if (loading.direct) {
        add_address(kernel, name, kernel_reads(kernel, access.buffer), &address);
        return;
    }
    body_line(body, "out[e] = %s;",
              body_operand(body, operand->value, operand_coords(product, operand, &place.point),
                           operand->type));
    body_split(
        body, arena_printf(arena, "Raw%s", name), arena_printf(arena, "fetch(%s, " PLACE ")", name),
        arena_printf(arena, "void evaluate(%s, " PLACE ", Vec<%s::Wide, %d> &out, const Raw%s &in)",
                     name, name, loading.vector, name));
}

static void add_window_operand(Kernel *kernel, const Product *product, const Tiles *tiles,
                               int number, int strip)
{
    const Operand *operand = &product->operands[number];
    const char *name = operand_names[number];
    Body *body = body_new(kernel, STRIP_VECTOR, strip);
    const Element place =
        block_of(product, operand, strip, STRIP_VECTOR, tiles, body_f(body), body_e(body));
    contract_operand(kernel, operand, name);
    kernel_flag(kernel, "packed", false);
    kernel_constant(kernel, "strip", strip);
    kernel_constant(kernel, "vector_width", STRIP_VECTOR);
    kernel_constant(kernel, "transpose_k", 0);
    kernel_type(kernel, "Wide", "%s", type_info[operand->value->arithmetic].hip);
    kernel_close_struct(kernel);
    add_in_bounds(kernel, product, operand, name, tiles, &place, &(Access){0});
    body_line(body, "out[f][e] = %s;",
              body_operand(body, operand->value, operand_coords(product, operand, &place.point),
                           operand->type));
    body_function(body,
                  arena_printf(kernel->emitter->arena,
                               "void evaluate(%s, " PLACE ", Vec<Vec<%s::Wide, %d>, %d> &out)",
                               name, name, STRIP_VECTOR, strip));
}

static void add_packed_operand(Kernel *kernel, const Product *product, const Tiles *tiles,
                               int number)
{
    const Operand *operand = &product->operands[number];
    const char *name = operand_names[number];
    const DataType scale = ir_base((Value *)operand->scales)->buffer->type;
    contract_operand(kernel, operand, name);
    kernel_flag(kernel, "packed", true);
    kernel_constant(kernel, "strip", 0);
    kernel_constant(kernel, "transpose_k", 0);
    kernel_type(kernel, "Scale", "%s", type_info[scale].hip);
    add_part_structs(kernel, name, type_info[scale].bits / 8);
    kernel_close_struct(kernel);
    add_parts(kernel, product, tiles, operand, name, SCALE_RUN, SCALE_RUN);
}

void emit_tiled(Emitter *emitter, const void *schedule)
{
    const TiledSchedule *s = schedule;
    const Product *product = &s->work->product;
    const Tiles *tiles = &s->wave_tiles.tiles;
    const Buffer *partial = contract_partial_sums(emitter, product, tiles);
    Kernel *kernel = contract_begin(emitter, product, tiles);
    kernel_include(kernel, "contract/tiled.hip");
    wave_tiles_describe(kernel, product, &s->wave_tiles);
    kernel_flag(kernel, "packed_order", s->work->packed);
    /* Fixing the order of instructions takes the compiler time, and pays only in a long loop. */
    kernel_flag(kernel, "fixed_order",
                emitter->target->family->product.interleaves && kernel->matrix_type &&
                    s->wave_tiles.teams == 1 && tiles->m * tiles->n >= LEAST_INTERLEAVED_RESULTS);

    for (int i = 0; i <= product->products; i++) {
        const int strip = i < 2 ? s->work->strip[i] : 0;
        if (strip)
            add_window_operand(kernel, product, tiles, i, strip);
        else
            (product->operands[i].scales ? add_packed_operand : add_operand)(kernel, product, tiles,
                                                                             i);
    }
    if (product->products == 1)
        kernel_type(kernel, "C", "B");
    statistics_emit(kernel, product,
                    ceil_div(statistics_length(product), tiles->m / s->wave_tiles.waves_m), false);
    contract_results(kernel, product, tiles, partial);
    kernel_grid(kernel, contract_work(kernel, product, tiles));
    kernel_finish(kernel, "contract_tiled");
    hint_at_excess(emitter, product, tiles, s->work->scalar_loads);
    contract_merge(emitter, product, tiles, partial);
}
