/* What templates/contract/hopper.hip needs to know. */
#include "kernels/contract/emit.h"

#include "kernels/contract/hopper/prologue.h"
#include "kernels/contract/hopper/schedule.h"
#include "kernels/contract/hopper/tensor_map.h"
#include "kernels/contract/statistics.h"

static const char *list_text(Kernel *kernel, const char *type, const Index *const *indices,
                             int count)
{
    g_autoptr(GString) text = g_string_new("");
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "%s%s(%s)", i ? ", " : "", type,
                               kernel_index_text(kernel, indices[i]));
    return arena_printf(kernel->emitter->arena, "Vec<%s, %d>{{%s}}", type, count, text->str);
}

/* Closes the struct `name`, and adds its map and the functions that place its boxes. */
static void add_map(Kernel *kernel, const TmaPlan *tma, const TmaTensor *tensor, const char *name,
                    const int *lengths, int edge)
{
    static const char *const variables[2][2] = {{"row", "col"}, {"line", "step"}};
    Arena *arena = kernel->emitter->arena;
    const char *const *names = variables[tensor->operand != NULL];
    PlacedMap map = tma_map(tma, tensor, lengths, names);
    kernel_constant(kernel, "box", lengths[!tensor->operand]);
    kernel_flag(kernel, "transposed", tensor->transposed);
    kernel_flag(kernel, "im2col", tensor->im2col);
    kernel_close_struct(kernel);
    kernel_function(kernel, arena_printf(arena, "const TensorMap *tensor_map(%s)", name), "%s",
                    kernel_tensor_map(kernel, tensor->buffer, &map.map, tensor == &tma->out));
    if (edge) {
        map.map.box[1] = edge;
        kernel_function(kernel, arena_printf(arena, "const TensorMap *edge_map(%s)", name), "%s",
                        kernel_tensor_map(kernel, tensor->buffer, &map.map, false));
    }
    kernel_function(kernel,
                    arena_printf(arena, "auto box_coords(%s, Index batch, Index %s, Index %s)",
                                 name, names[0], names[1]),
                    "%s", list_text(kernel, "i32", map.corner, map.map.rank));
    if (tensor->im2col)
        kernel_function(kernel,
                        arena_printf(arena,
                                     "auto im2col_offsets(%s, Index batch, Index line, Index step)",
                                     name),
                        "%s", list_text(kernel, "u16", map.tap, map.map.rank - 2));
}

static void add_result_map(Kernel *kernel, const HopperSchedule *s, const TmaTensor *tensor,
                           const char *name)
{
    kernel_open_struct(kernel, name);
    kernel_type(kernel, "Type", "%s", type_info[tensor->buffer->type].hip);
    add_map(kernel, s->tma, tensor, name, (int[]){16, result_box(s)}, 0);
}

/* Those that a consumer lane can give to the epilogue's loads. */
static int spare_registers(const HopperSchedule *s)
{
    enum { MAIN_LOOP_REGISTERS = 64 };
    static const int at_launch[] = {[1] = 248, [2] = 168, [3] = 128};
    const int registers = raised_registers(s) ? raised_registers(s) : at_launch[consumer_count(s)];
    return MAX(registers - sum_registers(s) - MAIN_LOOP_REGISTERS, 0);
}

/* The epilogue for a lane's four neighbouring sums: columns `e` of rows `f`, which are 8 apart. */
static void add_tma_results(Kernel *kernel, const HopperSchedule *s)
{
    const TmaPlan *tma = s->tma;
    const Product *product = &tma->product;
    add_result_map(kernel, s, &tma->out, "Out");
    if (tma->addend.buffer)
        add_result_map(kernel, s, &tma->addend, "Addend");
    else
        kernel_type(kernel, "Addend", "Out");
    kernel_flag(kernel, "has_addend", tma->addend.buffer != NULL);
    kernel_flag(kernel, "extras_by_row", tma->extras_by_row);
    kernel_flag(kernel, "ragged_cols", is_ragged(product, &s->tiles, COLS));
    kernel_constant(kernel, "spare_registers", spare_registers(s));

    Body *body = body_new(kernel, 2, 2);
    const Index *row =
        index_add(product_variable(product, "row", ROWS, 1), index_times(body_f(body), 8));
    const Index *col =
        index_add(index_times(product_variable(product, "pair", COLS, 2), 2), body_e(body));
    Point point = product_point(product, product_variable(product, "batch", BATCHES, 1),
                                index_clamp(row, product_extent(product, ROWS)), col, NULL);
    const Value *value = tma->store->value;
    contract_bind(body, product, "2 * f + e");
    if (tma->addend.buffer)
        body_bind(body, tma->addend.value, "addend[2 * f + e]");
    body_line(body, "out[2 * f + e] = %s;",
              body_operand(body, value,
                           coords_at(tma->store->at, value->rank, result_coords(product, &point)),
                           value->buffer->type));
    body_split(
        body, "Extras", "load_extras(Index batch, Index row, Index pair)",
        "void compute(Index batch, Index row, Index pair, const Vec<Vec<Sum, 4>, products> &sums, "
        "const Vec<float, 4> &addend, Vec<float, 4> &out, const Extras &in)");
}

static void add_steps(Kernel *kernel, const TmaPlan *tma)
{
    const Product *product = &tma->product;
    Extent run = product_run(product, K_DIM, tma->operands[0].run[1]);
    Extent runs = extent_div(product_extent(product, K_DIM), run);
    /* Every part of split-K needs a step; those past the end read zeros. */
    kernel_function(kernel, "Index steps()",
                    "greatest<Index>(%s * ceil_div(Index(%s), tile_k), split_k)",
                    kernel_extent_text(kernel, runs), kernel_extent_text(kernel, run));
}

void emit_hopper(Emitter *emitter, const void *schedule)
{
    const HopperSchedule *s = schedule;
    const Tiles *tiles = &s->tiles;
    const TmaPlan *tma = s->tma;
    const Product *product = &tma->product;
    const Buffer *partial = contract_partial_sums(emitter, product, tiles);
    Kernel *kernel = contract_begin(emitter, product, tiles);
    kernel_include(kernel, "contract/hopper.hip");
    kernel->awaits_itself = true;
    int cluster = s->cluster_sum ? tiles->split_k : multicast_count(s);
    int clusters = emitter->target->compute_units / cluster;
    if (cluster > 1)
        kernel->attributes = arena_printf(emitter->arena, "__cluster_dims__(%d, 1, 1)", cluster);
    kernel_constant(kernel, "warpgroups", s->warpgroups);
    kernel_flag(kernel, "ping_pong", s->ping_pong > 1);
    kernel_constant(kernel, "promoted_terms", MIN(promoted_terms(product), tiles->k));
    kernel_constant(kernel, "consumer_registers", raised_registers(s));
    kernel_constant(kernel, "cluster_m", tiles->span_m / tiles->m);
    kernel_constant(kernel, "cluster_n", tiles->span_n / tiles->n);
    kernel_constant(kernel, "clusters", clusters);
    kernel_flag(kernel, "cluster_sum", s->cluster_sum);
    kernel_constant(kernel, "store_slots", s->store_slots);
    kernel_constant(kernel, "stationary_steps", s->stationary ? (int)tma_steps(tma, tiles->k) : 0);
    kernel_constant(kernel, "result_lds_bytes", result_lds_bytes(s));
    kernel_constant(kernel, "result_barriers", result_barriers(s));
    add_steps(kernel, tma);

    for (int i = 0; i <= product->products; i++) {
        contract_operand(kernel, &product->operands[i], operand_names[i]);
        int box = operand_box(s, i);
        kernel_constant(kernel, "boxes", operand_lines(s, i) / box);
        kernel_constant(kernel, "edge", operand_edge(s, i));
        kernel_flag(kernel, "stationary", is_stationary(s, i));
        kernel_flag(kernel, "evaluated", tma->operands[i].value != NULL);
        add_map(kernel, tma, &tma->operands[i], operand_names[i], (int[]){box, tiles->k},
                operand_edge(s, i));
        if (tma->operands[i].value)
            prologue_emit(kernel, product, &product->operands[i], tma->operands[i].value,
                          operand_names[i]);
    }
    const Size *work = contract_work(kernel, product, tiles);
    statistics_emit(kernel, product, MIN(work->max, clusters) * cluster * 4 * consumer_count(s),
                    true);
    if (s->store_slots)
        add_tma_results(kernel, s);
    else
        contract_results(kernel, product, tiles, partial);

    kernel->grid[0] =
        s->cluster_sum ? work
                       : size_with(emitter->arena, SIZE_MUL,
                                   size_with(emitter->arena, SIZE_LEAST, work, clusters), cluster);
    kernel_finish(kernel, "contract_hopper");
    hint_at_excess(emitter, product, tiles, false);
    contract_merge(emitter, product, tiles, partial);
}
