#include "kernels/contract/emit.h"

#include "codegen/kernel_state.h"
#include "codegen/source.h"

#define LOAD_INPUTS "load_inputs(Index batch, Index row, Index col)"
#define FINISH                                                                                     \
    "void finish(Index split, Index batch, Index row, Index col, "                                 \
    "const Vec<Vec<Sum, vector_width>, products> &sums, const Inputs &in)"

const char *const operand_names[3] = {"A", "B", "C"};

void contract_sizes(Kernel *kernel, const Product *product)
{
    kernel_extent(kernel, "batches", product_extent(product, BATCHES));
    kernel_extent(kernel, "rows", product_extent(product, ROWS));
    kernel_extent(kernel, "cols", product_extent(product, COLS));
    kernel_constant(kernel, "products", product->products);
    kernel_constant(kernel, "vector_width", product->vector);
    kernel_constant(kernel, "threads", kernel->threads);
    kernel_type(kernel, "Sum", "%s", type_info[product->contract->sum].hip);
}

/* The struct of templates/hardware/ that multiplies, in steps of that many terms. */
static const char *matrix_struct(const Product *product, DataType type, int step)
{
    const Target *target = product->target;
    if (product->contract->tf32)
        return "Tf32Mma";
    if (target_flushes(target, type))
        return "FlushingMma";
    const int k = target->family->matrix.instructions[type].k;
    const bool is_long = type_bytes(type, k) > target->family->matrix.k_bytes;
    return is_long && step >= k ? "LongMma" : "Mma";
}

Kernel *contract_kernel(Emitter *emitter, const Product *product, int threads, int step)
{
    Kernel *kernel = kernel_begin(emitter, NULL);
    kernel->threads = threads;
    kernel->hint = product->contract->hint;
    kernel->operations = 2.0 * product->products;
    for (Dimension d = 0; d < DIMENSION_COUNT; d++)
        kernel->operations *= (double)product_extent(product, d).typical;

    contract_sizes(kernel, product);
    DataType rows = product->operands[0].type, cols = product->operands[1].type;
    if (target_multiplies(product->target, rows)) {
        kernel->matrix_type = product_matrix_type(product);
        /* Narrower codes have the sums of fp8, which is all that their loop takes from this. */
        if (type_info[rows].bits < 8 || type_info[cols].bits < 8)
            rows = cols = TYPE_E4M3;
        kernel_type(kernel, "Matrix", "%s<%s, %s>", matrix_struct(product, rows, step),
                    type_info[rows].hip, type_info[cols].hip);
    } else {
        kernel_type(kernel, "Matrix", "PlainMma<%s>", type_info[rows].hip);
    }
    kernel_flag(kernel, "batches_first", batches_interleave(product));
    return kernel;
}

Kernel *contract_begin(Emitter *emitter, const Product *product, const Tiles *tiles)
{
    Kernel *kernel = contract_kernel(emitter, product, tiles->threads, tiles->k);
    kernel->resident = tiles->resident;
    kernel->lds_bytes = tiles->lds_bytes;
    kernel_constant(kernel, "tile_m", tiles->m);
    kernel_constant(kernel, "tile_n", tiles->n);
    kernel_constant(kernel, "tile_k", tiles->k);
    kernel_constant(kernel, "stages", tiles->stages);
    kernel_constant(kernel, "split_k", tiles->split_k);
    kernel_constant(kernel, "band", tiles->band);
    kernel_constant(kernel, "span_m", tiles->span_m);
    kernel_constant(kernel, "span_n", tiles->span_n);
    return kernel;
}

const Size *contract_work(Kernel *kernel, const Product *product, const Tiles *tiles)
{
    Arena *arena = kernel->emitter->arena;
    const Size *count = size_apply(
        arena, SIZE_MUL, kernel_tiles(kernel, product_extent(product, ROWS), tiles->span_m),
        kernel_tiles(kernel, product_extent(product, COLS), tiles->span_n));
    count = size_apply(
        arena, SIZE_MUL, count,
        kernel_tiles(kernel, extent_scale(product_extent(product, BATCHES), tiles->split_k), 1));
    kernel_reaches(kernel, saturating_mul(count->max, tiles->band));
    return count;
}

void contract_operand(Kernel *kernel, const Operand *operand, const char *name)
{
    const char *source = ir_base((Value *)operand->value)->name;
    kernel_line(kernel, "struct %s { // The operand that gives the %s, from \"%s\".", name,
                operand->side == ROWS ? "rows" : "columns",
                source_comment(kernel->emitter->arena, source ? source : ""));
    kernel_type(kernel, "Type", "%s", type_info[operand->type].hip);
}

void conjoin(GString *terms, Kernel *kernel, int count, const Guard *guards)
{
    for (int i = 0; i < count; i++)
        g_string_append_printf(terms, " & (%s)", kernel_guards_text(kernel, 1, &guards[i]));
}

const char *conjunction(const GString *terms)
{
    return terms->len ? terms->str + sizeof " & " - 1 : "true";
}

bool is_ragged(const Product *product, const Tiles *tiles, Dimension side)
{
    int length = side == ROWS ? tiles->span_m : tiles->span_n;
    return !extent_divides(extent_of(length), product_extent(product, side));
}

void contract_bind(Body *body, const Product *product, const char *element)
{
    for (int i = 0; i < product->products; i++) {
        g_autofree char *text = g_strdup_printf("sums[%d][%s]", i, element);
        body_bind(body, product_anchor(product, i), text);
    }
}

static void add_has_result(Kernel *kernel, const Product *product, const Tiles *tiles,
                           const Point *point)
{
    g_autoptr(GString) text = g_string_new("");
    if (!tiles || is_ragged(product, tiles, ROWS))
        g_string_append(text, " & (row < rows)");
    if (!tiles || is_ragged(product, tiles, COLS))
        g_string_append(text, " & (col < cols / vector_width)");
    for (int i = 0; i < product->piece->guard_count; i++) {
        Guard guard = product->piece->guards[i];
        guard.index = index_at(guard.index, point->at);
        conjoin(text, kernel, 1, &guard);
    }
    kernel_function(kernel, "bool has_result(Index batch, Index row, Index col)", "%s",
                    conjunction(text));
}

/* With split-K the epilogue is the merge kernel's, and this one only saves its sums. */
static void add_partial_finish(Kernel *kernel, const Buffer *partial)
{
    kernel_type(kernel, "Inputs", "Empty");
    kernel_function(kernel, "Inputs " LOAD_INPUTS, "{}");
    kernel_open_function(kernel, FINISH);
    kernel_line(kernel, "save_partial_sums(*this, %s, split, batch, row, col, sums);",
                kernel_writes(kernel, partial));
    kernel_close_function(kernel);
}

void contract_results(Kernel *kernel, const Product *product, const Tiles *tiles,
                      const Buffer *partial)
{
    Body *body = body_new(kernel, product->vector, 1);
    const Index *col =
        index_times(product_variable(product, "col", COLS, product->vector), product->vector);
    Point point = product_point(product, product_variable(product, "batch", BATCHES, 1),
                                product_variable(product, "row", ROWS, 1),
                                index_add(col, body_e(body)), NULL);
    add_has_result(kernel, product, tiles, &point);

    if (partial) {
        add_partial_finish(kernel, partial);
        return;
    }
    contract_bind(body, product, "e");
    body_epilogue(body, product_anchor(product, 0), result_coords(product, &point));
    if (!product->group->column_sums) {
        body_split(body, "Inputs", LOAD_INPUTS, FINISH);
        return;
    }
    const Store *store = product->group->stores->pdata[0];
    body_line(body, "stored[e] = %s;",
              body_value(body, store->value,
                         coords_at(store->at, store->value->rank, result_coords(product, &point))));
    body_split(body, "Inputs", LOAD_INPUTS,
               arena_printf(kernel->emitter->arena, "%.*s, Vec<float, vector_width> &stored)",
                            (int)sizeof FINISH - 2, FINISH));
}
