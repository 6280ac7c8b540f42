#include "ir/attention.h"

#include "ir/access.h"

static bool varies_in_matrix(const Value *value)
{
    return value && !(extent_is(value->dims[ATTENTION_ROW], 1) &&
                      extent_is(value->dims[ATTENTION_COLUMN], 1));
}

bool attention_has_bias(const Attention *attention)
{
    bool found = attention->operands[OPERAND_BIAS] || attention->operands[OPERAND_ACTIVATION];
    for (const ScoreStep *step = attention->steps; step < attention->steps + attention->step_count;
         step++)
        found = found || varies_in_matrix(step->other) || varies_in_matrix(step->condition);
    return found;
}

int attention_saved_count(const Attention *attention)
{
    return attention->operands[OPERAND_BIAS] || attention->alibi ? 3 : 2;
}

Extent attention_ragged_row(const Buffer *buffer)
{
    /* The stride of an axis of one element means nothing. */
    if (!extent_is(buffer->dims[ATTENTION_ROW], 1))
        return buffer->strides[ATTENTION_ROW];
    return extent_product(buffer->dims + 1, buffer->rank - 1);
}

int attention_run_alignment(IndexPool *pool, const Value *matrix, int length)
{
    const Extent width = matrix->dims[ATTENTION_COLUMN];
    if (width.factor % length != 0)
        return 0;
    const Index **at = coords_axes(pool, ATTENTION_RANK, matrix->dims);
    const Index *lane = index_variable(pool, "e", extent_of(length));
    const Index *run = index_variable(pool, "run", extent_div(width, extent_of(length)));
    at[ATTENTION_COLUMN] = index_add(index_times(run, length), lane);
    Access access;
    access_of(pool, matrix, at, &access);
    return access_run(&access, lane) == RUN_CONTIGUOUS ? access_alignment(&access, lane) : 0;
}

int attention_arg_slots(Attention *attention, Value **slots[MAX_ATTENTION_ARGS])
{
    int count = 0;
    for (int i = 0; i < OPERAND_COUNT; i++)
        if (attention->operands[i])
            slots[count++] = &attention->operands[i];
    for (int i = 0; i < attention->step_count; i++) {
        if (attention->steps[i].other)
            slots[count++] = &attention->steps[i].other;
        if (attention->steps[i].condition)
            slots[count++] = &attention->steps[i].condition;
    }
    return count;
}

Value *attention_anchor(Ir *ir, Attention *attention)
{
    Value **slots[MAX_ATTENTION_ARGS], *args[MAX_ATTENTION_ARGS];
    const int count = attention_arg_slots(attention, slots);
    for (int i = 0; i < count; i++)
        args[i] = *slots[i];
    const Extent scores[] = {attention->batch, extent_of(attention->heads), attention->queries,
                             attention->keys};
    attention->anchor = ir_value(ir, OP_ATTENTION, TYPE_F32, ATTENTION_RANK, scores, count, args);
    attention->anchor->attention = attention;
    return attention->anchor;
}

Value *attention_result(Ir *ir, Attention *attention, AttentionResult result, const Extent *dims)
{
    attention->results[result] =
        ir_result(ir, attention->anchor, (int)result, TYPE_F32, ATTENTION_RANK, dims);
    return attention->results[result];
}
