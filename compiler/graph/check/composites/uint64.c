/* Registers hold a uint64 as the int64 with the same bits. That is right for moving it, for sums
 * and products, and for most bit operations. The other pointwise modes are made of signed ones
 * here. */
#include "graph/check/composites/composite.h"

static bool has_type(const Node *node, bool outputs, bool (*test)(const Tensor *))
{
    for (const Port *port = node->ports; port < node->ports + node->port_count; port++)
        if (port->is_output == outputs && port->role != ROLE_IN_2 && port->role != ROLE_INDICES &&
            test(port->tensor))
            return true;
    return false;
}

static bool is_uint64(const Tensor *tensor)
{
    return tensor->type == TYPE_U64;
}

static bool is_real(const Tensor *tensor)
{
    return type_is_float(tensor->type) &&
           !(tensor->is_untyped && tensor->value.real == (double)tensor->value.integer);
}

/* Whether a value of 2^63 or more would show in it as another than its int64 does. */
static bool is_narrow(const Tensor *tensor)
{
    return !type_is_integer64(tensor->type) && type_info[tensor->type].kind != CLASS_BOOLEAN;
}

static bool ignores_sign(const Node *node)
{
    /* clang-format off */
    static const bool modes[PW_COUNT] = {
        [PW_IDENTITY] = true, [PW_NEG] = true, [PW_ADD] = true, [PW_SUB] = true, [PW_MUL] = true,
        [PW_CMP_EQ] = true, [PW_CMP_NEQ] = true, [PW_LOGICAL_AND] = true, [PW_LOGICAL_OR] = true,
        [PW_LOGICAL_NOT] = true, [PW_BINARY_SELECT] = true, [PW_GEN_INDEX] = true};
    static const bool kinds[NODE_KIND_COUNT] = {
        [NODE_GATHER] = true, [NODE_RESHAPE] = true, [NODE_TRANSPOSE] = true, [NODE_SLICE] = true,
        [NODE_CONCATENATE] = true, [NODE_PAD] = true};
    /* clang-format on */
    if (node->kind == NODE_SCATTER || node->kind == NODE_INDEX_COPY)
        return node->along.mode == COMBINE_REPLACE;
    return node->kind == NODE_POINTWISE ? modes[node->pointwise.mode] : kinds[node->kind];
}

bool depends_on_uint64_sign(const Node *node)
{
    const PointwiseMode mode = node->kind == NODE_POINTWISE ? node->pointwise.mode : PW_IDENTITY;
    const bool reads = has_type(node, false, is_uint64);
    if ((!reads && !has_type(node, true, is_uint64)) || node->kind == NODE_CUSTOM ||
        mode == PW_BITCAST)
        return false;
    if (is_bit_operation(mode))
        return mode == PW_SHIFT_RIGHT && is_uint64(node_tensor(node, ROLE_IN_0));
    /* From int64 to uint64 and back, no step may be real. */
    return !ignores_sign(node) || has_type(node, false, is_real) ||
           has_type(node, true, is_narrow) ||
           (type_is_float(node->compute) && mode >= PW_ADD && mode <= PW_MUL);
}

static Tensor *signed_step(const Expansion *e, PointwiseMode mode, Tensor *a, Tensor *b)
{
    return step(e, mode, a, b, TYPE_I64);
}

/* With their top bits flipped, unsigned numbers compare as signed ones do. */
static Tensor *compare(const Expansion *e, PointwiseMode mode, Tensor *a, Tensor *b)
{
    return step(e, mode, step_by(e, PW_BIT_XOR, a, -0x1p63), step_by(e, PW_BIT_XOR, b, -0x1p63),
                TYPE_BOOL);
}

static Tensor *halved(const Expansion *e, Tensor *x)
{
    return signed_step(e, PW_BIT_AND, step_by(e, PW_SHIFT_RIGHT, x, 1),
                       step_size(e, extent_of(INT64_MAX)));
}

static Tensor *choose(const Expansion *e, Tensor *condition, Tensor *a, Tensor *b)
{
    return step_select(e, condition, a, b, step_result(e, a->type));
}

/* Half the dividend is positive, and twice its quotient is at most 1 too small. */
static Tensor *quotient(const Expansion *e, Tensor *a, Tensor *b)
{
    Tensor *near = step_by(e, PW_SHIFT_LEFT, signed_step(e, PW_DIV, halved(e, a), b), 1);
    near = step_where(e, step_by(e, PW_CMP_GT, b, 0), near);
    Tensor *rest = signed_step(e, PW_SUB, a, signed_step(e, PW_MUL, near, b));
    return step_where(e, b, signed_step(e, PW_ADD, near, compare(e, PW_CMP_GE, rest, b)));
}

/* The lowest bit stays in the half, so that it is rounded as the whole would be. */
static Tensor *to_real(const Expansion *e, Tensor *x, DataType type)
{
    Tensor *half = signed_step(e, PW_BIT_OR, halved(e, x), step_by(e, PW_BIT_AND, x, 1));
    return choose(e, step_by(e, PW_CMP_LT, x, 0),
                  step_by(e, PW_MUL, step(e, PW_IDENTITY, half, NULL, type), 2),
                  step(e, PW_IDENTITY, x, NULL, type));
}

static Tensor *from_real(const Expansion *e, Tensor *x)
{
    x = step_by(e, PW_MAX, step(e, PW_IDENTITY, x, NULL, TYPE_F64), 0);
    Tensor *above = signed_step(e, PW_IDENTITY, step_by(e, PW_SUB, x, 0x1p63), NULL);
    return choose(e, step_by(e, PW_CMP_GE, x, 0x1p63), step_by(e, PW_BIT_XOR, above, -0x1p63),
                  signed_step(e, PW_IDENTITY, x, NULL));
}

/* NULL if the mode has no such steps. */
static Tensor *on_integers(const Expansion *e, PointwiseMode mode, Tensor *a, Tensor *b)
{
    if (mode >= PW_CMP_GT && mode <= PW_CMP_LE)
        return compare(e, mode, a, b);
    switch (mode) {
    case PW_IDENTITY:
    case PW_ABS:
        return a;
    case PW_MAX:
    case PW_MIN:
        return choose(e, compare(e, mode == PW_MAX ? PW_CMP_GT : PW_CMP_LT, a, b), a, b);
    case PW_DIV:
        return quotient(e, a, b);
    case PW_MOD:
        return step_where(e, b,
                          signed_step(e, PW_SUB, a, signed_step(e, PW_MUL, quotient(e, a, b), b)));
    case PW_SHIFT_RIGHT:
        return choose(e, b, signed_step(e, mode, halved(e, a), step_by(e, PW_SUB, b, 1)), a);
    default:
        return ignores_sign(e->node) && mode != PW_BINARY_SELECT ? signed_step(e, mode, a, b)
                                                                 : NULL;
    }
}

static void expand(const Expansion *e)
{
    const PointwiseMode mode = e->node->pointwise.mode;
    Tensor *a = node_tensor(e->node, ROLE_IN_0), *b = node_tensor(e->node, ROLE_IN_1);
    Tensor *y = node_tensor(e->node, ROLE_OUT_0), *result = NULL;
    if (!has_type(e->node, false, is_real))
        result = on_integers(e, mode, signed_step(e, PW_IDENTITY, a, NULL),
                             b ? signed_step(e, PW_IDENTITY, b, NULL) : NULL);
    else if (mode == PW_IDENTITY)
        result = from_real(e, a);
    if (!result || (type_is_float(y->type) && mode == PW_DIV)) {
        diag_error(e->composer.check->diag, e->node->place,
                   "this %s node cannot take or give uint64; convert with a cast node",
                   node_type_name(e->node));
        return;
    }
    if (result->type == TYPE_I64 && type_is_float(y->type))
        result = to_real(e, result, y->type == TYPE_F64 ? TYPE_F64 : TYPE_F32);
    else if (result->type == TYPE_I64 && is_narrow(y))
        result = choose(e, step_by(e, PW_CMP_GE, result, 0), result,
                        step_number(e, type_info[y->type].largest));
    step_into(e, PW_IDENTITY, result, NULL, y);
}

bool expand_uint64(Check *check)
{
    return check->node->kind == NODE_POINTWISE
               ? expand_with(check, expand)
               : diag_error(check->diag, check->node->place,
                            "this %s node cannot take or give uint64; convert with a cast node",
                            node_type_name(check->node));
}
