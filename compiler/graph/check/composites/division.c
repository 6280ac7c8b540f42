/* Python's quotient and remainder, which round toward minus infinity. */
#include "graph/check/composites/composite.h"

#include "graph/number.h"

bool rule_broadcasts(Check *check)
{
    const Tensor *a = tensor_in(check, ROLE_A), *b = tensor_in(check, ROLE_B);
    const int rank = MAX(a->rank, b->rank);
    Shape shape = shape_padded(a, rank), other = shape_padded(b, rank);
    for (int axis = 0; axis < rank; axis++)
        if (extent_is(shape.dims[axis], 1))
            shape.dims[axis] = other.dims[axis];
    return need_broadcast(check, ROLE_B, shape) &&
           need_shape(check, ROLE_Y, shape,
                      tensor_elements(b).max > tensor_elements(a).max ? b : a);
}

static bool is_real(const Tensor *tensor)
{
    return tensor->is_untyped ? !number_is_integer(tensor->value) : type_is_float(tensor->type);
}

/* What each step is rounded to: the result's type, unless that cannot hold the steps' values. */
static DataType step_type(const Expansion *e, const Tensor *a, const Tensor *b)
{
    if (type_is_float(e->y->type) && !type_must_round(e->y->type))
        return e->y->type;
    if (is_real(a) || is_real(b) || type_is_float(e->y->type))
        return e->real;
    if (a->type == TYPE_U64 || b->type == TYPE_U64)
        return TYPE_U64;
    const DataType types[] = {a->type, b->type, e->y->type};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (type_arithmetic(types[i]) == TYPE_I64)
            return TYPE_I64;
    return TYPE_I32;
}

/* Whether truncating rounded a quotient up: its remainder's sign is then not the divisor's. */
static Tensor *was_rounded_up(const Expansion *e, Tensor *rest, Tensor *divisor)
{
    if (divisor->kind == TENSOR_CONSTANT)
        return step(e, divisor->value.real < 0 ? PW_CMP_GT : PW_CMP_LT, rest, step_number(e, 0),
                    TYPE_BOOL);
    Tensor *above = step(e, PW_CMP_GT, rest, step_number(e, 0), TYPE_BOOL);
    Tensor *below = step(e, PW_CMP_LT, rest, step_number(e, 0), TYPE_BOOL);
    Tensor *is_negative = step(e, PW_CMP_LT, divisor, step_number(e, 0), TYPE_BOOL);
    return step_select(e, is_negative, above, below, step_result(e, TYPE_BOOL));
}

void expand_remainder(const Expansion *e)
{
    Tensor *a = node_tensor(e->node, ROLE_A), *b = node_tensor(e->node, ROLE_B);
    const DataType type = step_type(e, a, b);
    Tensor *rest = step(e, PW_MOD, a, b, type), *raised = step(e, PW_ADD, rest, b, type);
    step_select(e, was_rounded_up(e, rest, b), raised, rest, e->y);
}

/* floor(a / b) would make 1 // 0.1 ten, so this divides the part of `a` that b goes into. */
static void real_floor_quotient(const Expansion *e, Tensor *a, Tensor *b, DataType type)
{
    Tensor *rest = step(e, PW_MOD, a, b, type);
    Tensor *near = step(e, PW_DIV, step(e, PW_SUB, a, rest, type), b, type);
    near = step(e, PW_SUB, near, was_rounded_up(e, rest, b), type);

    /* That is within a rounding of a whole number, and may lie just below it. */
    Tensor *whole = step(e, PW_FLOOR, near, NULL, type);
    Tensor *fraction = step(e, PW_SUB, near, whole, type);
    whole =
        step(e, PW_ADD, whole, step(e, PW_CMP_GT, fraction, step_number(e, 0.5), TYPE_BOOL), type);

    /* A zero takes the true quotient's sign, and a division by zero gives the true quotient. */
    Tensor *quotient = step(e, PW_DIV, a, b, type);
    Tensor *zero = step(e, PW_MUL, quotient, step_number(e, 0), type);
    step_select(e, b, step_select(e, near, whole, zero, step_result(e, type)), quotient, e->y);
}

void expand_floor_div(const Expansion *e)
{
    Tensor *a = node_tensor(e->node, ROLE_A), *b = node_tensor(e->node, ROLE_B);
    const DataType type = step_type(e, a, b);
    if (type_is_float(type)) {
        real_floor_quotient(e, a, b, type);
        return;
    }
    Tensor *quotient = step(e, PW_DIV, a, b, type);
    step_into(e, PW_SUB, quotient, was_rounded_up(e, step(e, PW_MOD, a, b, type), b), e->y);
}
