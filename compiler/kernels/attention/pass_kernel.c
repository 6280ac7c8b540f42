/* What the kernel of a pass holds, whichever main loop it runs on. */
#include "kernels/attention/kernel.h"

static void emit_products(Kernel *kernel, const PassTiling *tiling)
{
    const Pass *pass = tiling->pass;
    const Attention *attention = pass->attention;
    const bool padded =
        attention->operands[OPERAND_QUERY_LENGTH] || attention->operands[OPERAND_KEY_LENGTH];
    const int key_tile = pass->info->resident_keys ? tiling->resident_rows : tiling->step_rows;
    const DataType operand = attention->precision == TYPE_F32 ? TYPE_BF16 : attention->precision;
    kernel->matrix_type = pass_planes(pass) == 2 ? TYPE_F32 : operand;
    kernel_type(kernel, "Operand", "%s", type_info[operand].hip);
    kernel_type(kernel, "Matrix", "%s<Operand>",
                target_flushes(pass->ir->target, operand) ? "FlushingMma" : "Mma");
    kernel_constant(kernel, "planes", pass_planes(pass));
    kernel_flag(kernel, "whole_steps",
                !padded && pass->streamed_length.factor % tiling->step_rows == 0);
    kernel_flag(kernel, "one_step", pass->streamed_length.max <= tiling->step_rows);
    kernel_flag(kernel, "whole_key_tiles", attention->keys.factor % key_tile == 0);
}

AttentionKernel pass_begin(Emitter *emitter, const PassTiling *tiling, const char *template)
{
    const Pass *pass = tiling->pass;
    const AttentionKernel to =
        attention_begin(emitter, pass->attention, pass->splits > 1 ? "split" : pass->info->part);
    Kernel *kernel = to.kernel;
    kernel_include(kernel, emitter->target->family->matrix.attention_layer);
    kernel_include(kernel, template);
    emit_products(kernel, tiling);
    kernel_constant(kernel, "resident_rows", tiling->resident_rows);
    kernel_constant(kernel, "step_rows", tiling->step_rows);
    kernel_constant(kernel, "stages", tiling->stages);
    kernel_constant(kernel, "packed_heads", pass->packed_heads);
    kernel_constant(kernel, "streamed_heads", pass->streamed_heads);
    kernel_constant(kernel, "parts", tiling->parts);
    kernel_constant(kernel, "part_width", tiling->part_width);
    kernel_constant(kernel, "splits", pass->splits);
    return to;
}

const Size *pass_work_count(Kernel *kernel, const PassTiling *tiling)
{
    const Pass *pass = tiling->pass;
    const Size *tiles = kernel_tiles(
        kernel, extent_scale(pass->resident_length, pass->packed_heads), tiling->resident_rows);
    const int64_t head_groups = pass->attention->heads / pass->packed_heads / pass->streamed_heads;
    const Extent groups =
        extent_scale(pass->attention->batch, head_groups * tiling->parts * pass->splits);
    return size_apply(kernel->emitter->arena, SIZE_MUL, tiles, kernel_tiles(kernel, groups, 1));
}

static void emit_matrix(AttentionKernel to, const PassTiling *tiling, MatrixHook *hook,
                        AttentionOperand matrix, bool resident)
{
    const int rows = resident ? tiling->resident_rows : tiling->step_rows;
    MatrixLayout layout = matrix_layout(to.kernel->emitter->pool, to.attention, matrix, rows);
    layout.near = layout.near && (tiling->pass->packed_heads == 1 || !resident);
    attention_emit_element(to, matrix, layout);
    if (hook)
        hook(to, tiling->pass, matrix, layout.buffer, rows);
}

/* How many neighbouring keys a lane holds, if that divides their number. */
static int score_run(const Pass *pass)
{
    const int held = pass->ir->target->family->matrix.score_run;
    return pass->info->resident_keys ? 1 : (int)gcd(held, pass->attention->keys.factor);
}

static void emit_backward_results(AttentionKernel to, const Pass *pass)
{
    const Stream *streams = pass->info->streams;
    const bool of_keys = pass->info->resident_keys;
    kernel_function(to.kernel, "const float *normalisers()", "%s",
                    kernel_reads(to.kernel, pass->normalisers));
    attention_emit_operand(to, OPERAND_DELTA, "delta", "bhi");
    attention_emit_operand(to, OPERAND_DROPOUT_SCALE, "dropout_scale", "");
    if (streams[0].accumulates)
        attention_emit_result(to, of_keys ? RESULT_DK : RESULT_DQ,
                              of_keys ? "write_dk" : "write_dq",
                              attention_result_run(to.attention, OPERAND_K));
    if (streams[1].accumulates)
        attention_emit_result(to, RESULT_DV, "write_dv",
                              attention_result_run(to.attention, OPERAND_V));
    if (pass_result_width(pass) == 0)
        attention_emit_result(to, RESULT_DBIAS, "write_dbias",
                              pass->kind == PASS_BIAS ? score_run(pass) : 1);
}

static void emit_results(AttentionKernel to, const Pass *pass)
{
    if (pass->kind != PASS_FORWARD) {
        emit_backward_results(to, pass);
    } else if (pass->splits > 1) {
        attention_emit_partial(to, pass->split_totals, "write_split_total", 2);
        attention_emit_partial(to, pass->split_values, "write_split_o",
                               attention_result_run(to.attention, OPERAND_V));
    } else {
        attention_emit_forward_results(to);
    }
}

/* The keys that a query sees between the bounds, on average over a sample of the queries. */
static double mean_visible_keys(const Attention *attention)
{
    enum { SAMPLES = 256 };
    const double queries = (double)attention->queries.typical;
    const double keys = (double)attention->keys.typical;
    double mean = 0;
    for (int n = 0; n < SAMPLES; n++) {
        const double diagonal =
            (n + 0.5) / SAMPLES * queries - 0.5 + (attention->bottom_right ? keys - queries : 0);
        const double begin =
            attention->left_bound < 0 ? 0 : diagonal + 1 - (double)attention->left_bound;
        const double end =
            attention->right_bound < 0 ? keys : diagonal + 1 + (double)attention->right_bound;
        mean += MAX(MIN(end, keys) - MAX(begin, 0), 0) / SAMPLES;
    }
    return mean;
}

/* A multiply-add counts as two. */
static double operations_of(const Pass *pass)
{
    const Attention *attention = pass->attention;
    double width = 0;
    for (int i = 0; i < PASS_STREAMS; i++) {
        const Stream *stream = &pass->info->streams[i];
        width += (stream->dots + stream->accumulates) *
                 (double)attention_width(attention, stream->streamed);
    }
    return 2 * (double)attention->batch.typical * (double)attention->heads *
           (double)attention->queries.typical * mean_visible_keys(attention) * width;
}

void pass_finish(AttentionKernel to, const PassTiling *tiling, MatrixHook *hook, const char *run)
{
    const Pass *pass = tiling->pass;
    for (int i = 0; i < PASS_STREAMS; i++) {
        const Stream *stream = &pass->info->streams[i];
        if (stream->dots)
            emit_matrix(to, tiling, hook, stream->resident, true);
        emit_matrix(to, tiling, hook, stream->streamed, false);
    }
    attention_emit_problem(to, pass->info->resident_keys, score_run(pass));
    emit_results(to, pass);

    Kernel *kernel = to.kernel;
    kernel->threads = tiling->threads;
    kernel->resident = tiling->occupancy;
    kernel->lds_bytes = tiling->lds_bytes;
    kernel->operations = operations_of(pass);
    if (pass_planes(pass) == 3)
        kernel->hint = "a float product takes six bfloat16 ones; 16-bit tensors, or "
                       "--allow-narrowing where intermediates are float, would take one";
    kernel_finish(kernel, run);
}
