/* The members that turn a product into a score, and those that hide or drop one. */
#include "kernels/attention/members.h"

#include <math.h>

static const char *operand_text(AttentionKernel to, Body *body, AttentionOperand operand, int run)
{
    return attention_value(to, body, to.attention->operands[operand], run);
}

/* The scale, if it may be folded into the argument of exp2 (raw_scores in
 * templates/attention/scalar.hip), and else 0. The rounding error of that form grows with the
 * scores, so it is not used for float, nor where a result shows the maximum apart from the sum. */
static double raw_scale(AttentionKernel to)
{
    const Attention *attention = to.attention;
    const Value *scale = ir_base(attention->operands[OPERAND_SCALE]);
    if (scale->op != OP_CONSTANT || attention->operands[OPERAND_BIAS] || attention->alibi ||
        attention->step_count || attention->product_type || attention->weight_type ||
        attention->precision == TYPE_F32 || attention_needs(to, RESULT_MAX) ||
        attention_needs(to, RESULT_SUM_EXP))
        return 0;
    return scale->number.real > 1e-30 && scale->number.real < 1e30 ? scale->number.real : 0;
}

static const char *over_runs(AttentionKernel to, const char *name, const char *last, int run)
{
    return arena_printf(to.kernel->emitter->arena,
                        "void %s(Index b, Index h, Index i, Index j, Vec<float, %d> &%s)", name,
                        run, last);
}

static void finish_score(AttentionKernel to, Body *body, int run)
{
    body_split(body, "ScoreInputs", "load_score(Index b, Index h, Index i, Index j)",
               over_runs(to, "score", "s, const ScoreInputs &in", run));
}

static void round_score(Body *body, DataType type)
{
    if (type && type != TYPE_F32)
        body_line(body, "s[e] = round_to<%s>(s[e]);", type_info[type].hip);
}

static void emit_step(AttentionKernel to, Body *body, const ScoreStep *step, int run)
{
    static const char *const signs[PW_COUNT] = {
        [PW_ADD] = "+", [PW_SUB] = "-", [PW_MUL] = "*", [PW_DIV] = "/"};
    const char *operands[2] = {"s[e]", "s[e]"};
    if (step->other)
        operands[1 - step->scores_at] = arena_printf(to.kernel->emitter->arena, "float(%s)",
                                                     attention_value(to, body, step->other, run));
    if (step->mode == PW_BINARY_SELECT)
        body_line(body, "s[e] = %s != 0 ? %s : %s;",
                  attention_value(to, body, step->condition, run), operands[0], operands[1]);
    else if (step->mode == PW_NEG)
        body_line(body, "s[e] = -s[e];");
    else if (step->mode != PW_IDENTITY)
        body_line(body, "s[e] = %s %s %s;", operands[0], signs[step->mode], operands[1]);
    round_score(body, step->type);
}

static void emit_score(AttentionKernel to, int run)
{
    const Attention *attention = to.attention;
    if (raw_scale(to) > 0) {
        char text[G_ASCII_DTOSTR_BUF_SIZE];
        kernel_line(to.kernel, "static constexpr float exponent_scale = %sf;",
                    g_ascii_formatd(text, sizeof text, "%.8e", raw_scale(to) * M_LOG2E));
    }
    Body *body = body_new(to.kernel, run, 1);
    round_score(body, attention->product_type);
    const char *scale = operand_text(to, body, OPERAND_SCALE, run);
    if (attention->operands[OPERAND_BIAS])
        body_line(body, "s[e] = fma(s[e], float(%s), float(%s));", scale,
                  operand_text(to, body, OPERAND_BIAS, run));
    else
        body_line(body, "s[e] *= %s;", scale);
    for (int i = 0; i < attention->step_count; i++)
        emit_step(to, body, &attention->steps[i], run);
    finish_score(to, body, run);
}

static void emit_activation(AttentionKernel to, int run)
{
    Body *body = body_new(to.kernel, run, 1);
    body_bind(body, to.attention->product, "s[e]");
    body_line(body, "s[e] = %s;",
              attention_operand(to, body, to.attention->operands[OPERAND_ACTIVATION], run,
                                to.attention->precision));
    finish_score(to, body, run);
}

void attention_emit_scores(AttentionKernel to, int run)
{
    const bool is_chain = to.attention->operands[OPERAND_ACTIVATION];
    kernel_constant(to.kernel, "score_run", run);
    kernel_flag(to.kernel, "has_softmax", !is_chain);
    (is_chain ? emit_activation : emit_score)(to, run);
    attention_emit_operand(to, OPERAND_BLOCK_MASK, "block_bits", "bhij");
    attention_emit_philox(to);
    if (!to.attention->operands[OPERAND_DROPOUT_MASK])
        return;
    Body *body = body_new(to.kernel, run, 1);
    body_line(body, "kept[e] = %s;", operand_text(to, body, OPERAND_DROPOUT_MASK, run));
    body_function(body, over_runs(to, "dropout_mask", "kept", run));
}
