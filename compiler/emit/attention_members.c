#include "emit/attention.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *const matrix_tags[MATRIX_COUNT] = {[OPERAND_Q] = "Queries",
                                                      [OPERAND_K] = "Keys",
                                                      [OPERAND_V] = "Values",
                                                      [OPERAND_DO] = "Gradients"};
static const char *const axis_names[ATTENTION_RANK] = {"b", "h", "i", "j"};

static IndexPool *pool_of(AttentionKernel to)
{
    return to.kernel->emitter->pool;
}

static Arena *arena_of(AttentionKernel to)
{
    return to.kernel->emitter->arena;
}

/* The variables b, h, i and j over `dims`, with j counting runs of the body's lanes. */
static const Index **variables(AttentionKernel to, const Extent *dims, const Body *body, int run)
{
    const Index **at = ARENA_NEW(arena_of(to), const Index *, ATTENTION_RANK);
    for (int i = 0; i < ATTENTION_RANK; i++)
        at[i] = index_variable(pool_of(to), axis_names[i], dims[i]);
    if (run > 1 && !extent_is(dims[ATTENTION_COLUMN], 1)) {
        const Extent runs = extent_div(dims[ATTENTION_COLUMN], extent_of(run));
        at[ATTENTION_COLUMN] =
            index_add(index_times(index_variable(pool_of(to), "j", runs), run), body_e(body));
    }
    return at;
}

static const char *evaluate(AttentionKernel to, Body *body, AttentionOperand operand, int run)
{
    const Value *value = to.attention->operands[operand];
    return body_value(body, value, variables(to, value->dims, body, run));
}

static void emit_tensor_map(AttentionKernel to, AttentionOperand matrix, int rows,
                            const Buffer *buffer, const Extent *strides, Extent start)
{
    const Symbol *symbols = to.kernel->emitter->ir->graph->symbols;
    const Extent *dims = to.attention->operands[matrix]->dims;
    TensorMap map = {.element_bytes = 2,
                     .rank = ATTENTION_RANK,
                     .byte_offset = 2 * start.factor,
                     .box = {64, rows, 1, 1},
                     .element_strides = {1, 1, 1, 1},
                     .swizzle_bytes = 128,
                     .l2_promotion_bytes = 128};
    for (int i = 0; i < ATTENTION_RANK; i++) {
        const int axis = ATTENTION_COLUMN - i;
        const bool broadcasts = strides[axis].factor == 0;
        map.dims[i] = size_of(arena_of(to), broadcasts ? extent_of(1) : dims[axis], symbols);
        map.byte_strides[i] = size_of(
            arena_of(to), broadcasts ? extent_of(16) : extent_scale(strides[axis], 2), symbols);
    }
    const int64_t group = attention_group(to.attention, matrix);
    const char *head = strides[ATTENTION_HEAD].factor == 0 ? "0"
                       : group == 1 ? "i32(h)"
                                    : arena_printf(arena_of(to), "i32(h / %" PRId64 ")", group);
    kernel_line(to.kernel, "HGC_FN const TensorMap *map(attention::%s) const { return %s; }",
                matrix_tags[matrix], kernel_tensor_map(to.kernel, buffer, &map, false));
    kernel_line(to.kernel,
                "HGC_FN Corner<4> corner(attention::%s, Index b, Index h, i32 i, i32 j) const",
                matrix_tags[matrix]);
    kernel_line(to.kernel, "{\n        return {{j, i, %s, %s}};\n    }", head,
                strides[ATTENTION_BATCH].factor == 0 ? "0" : "i32(b)");
}

static void emit_matrix(AttentionKernel to, const Pass *pass, AttentionOperand matrix, bool own)
{
    const Attention *attention = to.attention;
    const int rows = own ? pass->own_tile : pass->walk_tile;
    const MatrixLayout layout = matrix_layout(pool_of(to), attention, matrix, rows);
    Extent strides[ATTENTION_RANK], start;
    if (pass_maps(pass, matrix, strides, &start)) {
        emit_tensor_map(to, matrix, rows, layout.buffer, strides, start);
        return;
    }
    const int64_t width = attention_width(attention, matrix);
    const Extent dims[] = {attention->batch, extent_of(attention->heads),
                           own ? pass->own_length : pass->walk_length, extent_of(width)};
    const Access access =
        matrix_access(pool_of(to), attention, matrix, variables(to, dims, NULL, 1));
    const bool near = layout.near && (pass->pack == 1 || !own);
    const char *base = kernel_reads(to.kernel, layout.buffer);
    const char *offset = kernel_index_text(to.kernel, access.offset);
    const char *pitch = kernel_extent_text(to.kernel, layout.pitch);
    kernel_line(to.kernel, "HGC_FN attention::Element<%s, %" PRId64 ", %d, %s, %s>",
                type_info[layout.buffer->type].hip, width, layout.alignment,
                layout.even ? "true" : "false", near ? "true" : "false");
    kernel_line(to.kernel, "element(attention::%s, Index b, Index h, Index i, Index j) const",
                matrix_tags[matrix]);
    kernel_line(to.kernel, "{\n        return {%s, Index(%s), Index(%s)};\n    }", base, offset,
                pitch);
}

void attention_emit_matrices(AttentionKernel to, const Pass *pass)
{
    for (const Stream *stream = pass->info->streams; stream < pass->info->streams + 2; stream++) {
        if (stream->dots)
            emit_matrix(to, pass, stream->own, true);
        emit_matrix(to, pass, stream->walked, false);
    }
}

static void emit_length(AttentionKernel to, AttentionOperand operand, const char *name,
                        Totals totals)
{
    const Value *value = to.attention->operands[operand];
    if (!value)
        return;
    Body *body = body_new(to.kernel, 1, 1);
    const Index **at = variables(to, value->dims, body, 1);
    if (totals.divisor) {
        at[0] = index_variable(pool_of(to), "b", to.attention->batch);
        const char *begin = body_value(body, value, at);
        const Index *next[] = {index_plus(at[0], 1), at[1], at[2], at[3]};
        body_line(body, "out = (i64(%s) - i64(%s)) * %" PRId64 " / %" PRId64 ";",
                  body_value(body, value, next), begin, totals.multiplier, totals.divisor);
    } else {
        body_line(body, "out = %s;", body_value(body, value, at));
    }
    body_function(body, arena_printf(arena_of(to), "void %s(Index b, i64 &out)", name));
}

void attention_emit_lengths(AttentionKernel to)
{
    emit_length(to, OPERAND_QUERY_LENGTH, "query_length", to.attention->query_totals);
    emit_length(to, OPERAND_KEY_LENGTH, "key_length", to.attention->key_totals);
}

void attention_emit_operand(AttentionKernel to, AttentionOperand operand, const char *name,
                            const char *indices)
{
    if (!to.attention->operands[operand])
        return;
    const char *type = operand == OPERAND_SEED || operand == OPERAND_OFFSET ? "i64"
                       : operand == OPERAND_BLOCK_MASK                      ? "i32"
                                                                            : "float";
    GString *signature = arena_text(arena_of(to));
    g_string_append_printf(signature, "void %s(", name);
    for (const char *index = indices; *index; index++)
        g_string_append_printf(signature, "Index %c, ", *index);
    g_string_append_printf(signature, "%s &out)", type);
    Body *body = body_new(to.kernel, 1, 1);
    body_line(body, "out = %s;", evaluate(to, body, operand, 1));
    body_function(body, signature->str);
}

void attention_emit_philox(AttentionKernel to)
{
    if (!to.attention->operands[OPERAND_SEED])
        return;
    kernel_line(to.kernel, "static constexpr i64 drop_threshold = %" PRId64 ";",
                to.attention->drop_threshold);
    attention_emit_operand(to, OPERAND_SEED, "seed", "");
    attention_emit_operand(to, OPERAND_OFFSET, "offset", "");
}

/* The scale, if scores may stay raw products: see templates/attention/scores.hip. Else 0. That
 * form's rounding grows with the scores, so it is not for float. */
static double raw_scale(const Attention *attention)
{
    const Value *scale = ir_base(attention->operands[OPERAND_SCALE]);
    if (scale->op != OP_CONSTANT || attention->operands[OPERAND_BIAS] || attention->alibi ||
        attention->operands[OPERAND_WEIGHT_SCALE] || attention->precision == TYPE_F32)
        return 0;
    return scale->number.real > 1e-30 && scale->number.real < 1e30 ? scale->number.real : 0;
}

static const char *over_runs(AttentionKernel to, const char *name, const char *last, int run)
{
    return arena_printf(arena_of(to),
                        "void %s(Index b, Index h, Index i, Index j, Vec<float, %d> &%s)", name,
                        run, last);
}

static void emit_score(AttentionKernel to, int run)
{
    const Attention *attention = to.attention;
    if (raw_scale(attention) > 0) {
        char text[G_ASCII_DTOSTR_BUF_SIZE];
        kernel_line(to.kernel,
                    "static constexpr float exponent_scale = %sf; // the scale times log2(e)",
                    g_ascii_formatd(text, sizeof text, "%.8e", raw_scale(attention) * M_LOG2E));
        return;
    }
    Body *body = body_new(to.kernel, run, 1);
    const char *scale = evaluate(to, body, OPERAND_SCALE, run);
    const char *bias =
        attention->operands[OPERAND_BIAS] ? evaluate(to, body, OPERAND_BIAS, run) : NULL;
    if (!bias)
        body_line(body, "s[e] *= %s;", scale);
    else if (!attention->operands[OPERAND_KEEP])
        body_line(body, "s[e] = fma(s[e], float(%s), float(%s));", scale, bias);
    else
        body_line(body, "s[e] = %s ? fma(s[e], float(%s), float(%s)) : %s;",
                  evaluate(to, body, OPERAND_KEEP, run), scale, bias, bias);
    body_function(body, over_runs(to, "score", "s", run));
}

void attention_emit_scores(AttentionKernel to, int run)
{
    kernel_constant(to.kernel, "score_run", run);
    emit_score(to, run);
    attention_emit_operand(to, OPERAND_BLOCK_MASK, "block_bits", "bhij");
    attention_emit_philox(to);
    if (!to.attention->operands[OPERAND_DROPOUT_MASK])
        return;
    Body *body = body_new(to.kernel, run, 1);
    body_line(body, "kept[e] = %s;", evaluate(to, body, OPERAND_DROPOUT_MASK, run));
    body_function(body, over_runs(to, "dropout_mask", "kept", run));
}

void attention_emit_saved(AttentionKernel to)
{
    Body *body = body_new(to.kernel, 1, 1);
    body_line(body, "top = %s;", evaluate(to, body, OPERAND_STATS, 1));
    body_line(body, "delta = %s;", evaluate(to, body, OPERAND_DELTA, 1));
    body_function(body, "void saved(Index b, Index h, Index i, float &top, float &delta)");
}

static void emit_epilogue(AttentionKernel to, AttentionResult result, const char *name,
                          const char *column, int run)
{
    const Value *value = to.attention->results[result];
    if (!value || !group_needs(to.kernel->emitter->group, value))
        return;
    Body *body = body_new(to.kernel, run, 1);
    body_bind(body, value, "acc[e]");
    body_epilogue(body, value, variables(to, value->dims, body, run));
    body_function(body,
                  arena_printf(arena_of(to),
                               "void %s(Index b, Index h, Index i, %sconst Vec<float, %d> &acc)",
                               name, column, run));
}

void attention_emit_result(AttentionKernel to, AttentionResult result, const char *name, int run)
{
    emit_epilogue(to, result, name, "Index j, ", run);
}

void attention_emit_statistics(AttentionKernel to)
{
    emit_epilogue(to, RESULT_STATS, "write_stats", "", 1);
    emit_epilogue(to, RESULT_MAX, "write_max", "", 1);
    emit_epilogue(to, RESULT_SUM_EXP, "write_sum", "", 1);
    emit_epilogue(to, RESULT_PEAK, "write_peak", "", 1);
}

void attention_emit_share(AttentionKernel to, const Buffer *buffer, const char *name, int run)
{
    Body *body = body_new(to.kernel, run, 1);
    const Index *at[1 + ATTENTION_RANK] = {index_variable(pool_of(to), "split", buffer->dims[0])};
    memcpy((void *)(at + 1), (const void *)variables(to, buffer->dims + 1, body, run),
           ATTENTION_RANK * sizeof *at);
    body_write(body, buffer, at, "acc[e]");
    body_function(body, arena_printf(arena_of(to),
                                     "void %s(Index split, Index b, Index h, Index i, Index j, "
                                     "const Vec<float, %d> &acc)",
                                     name, run));
}
