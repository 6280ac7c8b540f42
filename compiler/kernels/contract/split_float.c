#include "kernels/contract/split_float.h"

#include <float.h>
#include <math.h>

/* The high part again, but 0 where it is not finite. Only the high parts' own product may meet an
 * infinity: a lower part can be 0, or have the other sign. */
typedef enum { HIGH, FINITE_HIGH, MIDDLE, LOW, KIND_COUNT } Kind;

/* The low part is scaled up and its partner down, since bfloat16's subnormals end 16 bits before
 * float's. Small products come first, so that they are added before the sums are large. */
static const struct {
    Kind kinds[2];
    int exponent; /* of the first operand's scale */
} segments[SEGMENTS] = {{{LOW, FINITE_HIGH}, 16},   {{FINITE_HIGH, LOW}, -16},
                        {{MIDDLE, MIDDLE}, 0},      {{MIDDLE, FINITE_HIGH}, 0},
                        {{FINITE_HIGH, MIDDLE}, 0}, {{HIGH, HIGH}, 0}};

bool draft_splits_floats(Draft *draft, const Value *a, const Value *b, double terms)
{
    /* The shares of the peak rates that the two ways reach, and the bytes that splitting moves. */
    const double float_share = 0.7, split_share = 0.6, bytes = 4 + 2 * 2 * SEGMENTS;
    const Target *target = draft->ir->target;
    Contract *contract = draft->contract;
    if (contract->types[0] != TYPE_F32 || contract->tf32 || draft->ir->workspace_limited ||
        !target_multiplies(target, TYPE_BF16) || target_flushes(target, TYPE_BF16))
        return false;
    const double plain = 2 * terms / (float_share * target_peak_rate(target, TYPE_F32));
    const double split =
        2 * terms * SEGMENTS / (split_share * target_peak_rate(target, TYPE_BF16)) +
        bytes * (double)(a->spread + b->spread) / (target->peak_terabytes * 1e12) +
        2e-6 * target->family->vendor->launch_microseconds;
    if (split > 0.85 * plain)
        return false;
    contract->types[0] = contract->types[1] = TYPE_BF16;
    contract->splits_floats = true;
    return true;
}

static Value *map(Ir *ir, int function, Value *a, Value *b, Value *c)
{
    return ir_map_in(ir, TYPE_F32, function, a, b, c);
}

static Value *number(Ir *ir, double value)
{
    return ir_constant(ir, TYPE_F32, (Number){.real = value});
}

static void find_parts(Ir *ir, Value *x, Value **parts)
{
    Value *is_finite =
        map(ir, PW_CMP_LE, map(ir, PW_ABS, x, NULL, NULL), number(ir, FLT_MAX), NULL);
    Value *finite = map(ir, PW_BINARY_SELECT, x, number(ir, 0), is_finite);
    parts[FINITE_HIGH] = map(ir, FN_HIGH_PART, finite, NULL, NULL);
    parts[HIGH] = map(ir, PW_BINARY_SELECT, parts[FINITE_HIGH], x, is_finite);
    Value *rest = map(ir, PW_SUB, finite, parts[FINITE_HIGH], NULL);
    parts[MIDDLE] = ir_cast(ir, rest, TYPE_BF16);
    parts[LOW] = map(ir, PW_SUB, rest, parts[MIDDLE], NULL);
}

Value *float_segments(Ir *ir, int operand, Value *value, int axis)
{
    Extent dims[MAX_IR_RANK];
    const Index *at[MAX_IR_RANK];
    for (int i = 0; i < value->rank; i++) {
        const int own = i + (i >= axis);
        dims[own] = value->dims[i];
        at[i] = index_axis(ir->pool, own, dims[own]);
    }
    dims[axis] = extent_of(SEGMENTS);
    const int rank = value->rank + 1;
    Value *parts[KIND_COUNT], *result = NULL;
    find_parts(ir, ir_view(ir, value, rank, dims, at), parts);
    Value *segment = ir_index(ir, index_axis(ir->pool, axis, dims[axis]), rank, dims),
          *scale = NULL;
    for (int s = 0; s < SEGMENTS; s++) {
        Value *here = ir_integer_map(ir, PW_CMP_EQ, segment, ir_integer(ir, s), NULL);
        Value *part = parts[segments[s].kinds[operand]];
        Value *own = number(ir, ldexp(1, operand ? -segments[s].exponent : segments[s].exponent));
        result = result ? map(ir, PW_BINARY_SELECT, part, result, here) : part;
        scale = scale ? map(ir, PW_BINARY_SELECT, own, scale, here) : own;
    }
    return ir_cast(ir, map(ir, PW_MUL, result, scale, NULL), TYPE_BF16);
}

Value *float_segments_joined(Ir *ir, int operand, Value *value, int axis)
{
    Extent *dims = ARENA_COPY(ir->arena, Extent, value->dims, value->rank);
    dims[axis] = extent_scale(dims[axis], SEGMENTS);
    int order[MAX_IR_RANK];
    order_channels_last(value->rank, order);
    Value *joined = ir_reshape(ir, float_segments(ir, operand, value, axis), value->rank, dims);
    return ir_copy(ir, joined, TYPE_BF16, order);
}
