/* The members that address a matrix, read an operand or write a result. */
#include "kernels/attention/members.h"

#include <inttypes.h>
#include <string.h>

const char *const matrix_tags[MATRIX_COUNT] = {[OPERAND_Q] = "Queries",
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

/* The variables b, h, i and j over `dims`, with j counting runs of the body's elements. */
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

const char *attention_value(AttentionKernel to, Body *body, const Value *value, int run)
{
    return body_value(body, value, variables(to, value->dims, body, run));
}

const char *attention_operand(AttentionKernel to, Body *body, const Value *value, int run,
                              DataType type)
{
    return body_operand(body, value, variables(to, value->dims, body, run), type);
}

void attention_emit_element(AttentionKernel to, AttentionOperand matrix, MatrixLayout layout)
{
    const Attention *attention = to.attention;
    const int64_t width = attention_width(attention, matrix);
    const bool of_keys = matrix == OPERAND_K || matrix == OPERAND_V;
    const Extent dims[] = {attention->batch, extent_of(attention->heads),
                           of_keys ? attention->keys : attention->queries, extent_of(width)};
    const Access access =
        matrix_access(pool_of(to), attention, matrix, variables(to, dims, NULL, 1));
    const char *base = kernel_reads(to.kernel, layout.buffer);
    const char *offset = kernel_index_text(to.kernel, access.offset);
    const char *pitch = kernel_extent_text(to.kernel, layout.pitch);
    const char *signature = arena_printf(
        arena_of(to),
        "attention::Element<%s, %" PRId64 ", %d, %s, %s> "
        "element(attention::%s, Index b, Index h, Index i, Index j)",
        type_info[layout.buffer->type].hip, width, layout.alignment, layout.even ? "true" : "false",
        layout.near ? "true" : "false", matrix_tags[matrix]);
    kernel_function(to.kernel, signature, "{%s, Index(%s), Index(%s)}", base, offset, pitch);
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
    body_line(body, "out = %s;", attention_value(to, body, to.attention->operands[operand], 1));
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

static void emit_epilogue(AttentionKernel to, AttentionResult result, const char *name,
                          const char *column, int run)
{
    const Value *value = to.attention->results[result];
    if (!attention_needs(to, result))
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

void attention_emit_statistic(AttentionKernel to, AttentionResult result, const char *name)
{
    emit_epilogue(to, result, name, "", 1);
}

void attention_emit_partial(AttentionKernel to, const Buffer *buffer, const char *name, int run)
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
