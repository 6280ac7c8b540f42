/* A GELU that is spelt out, with its factors in any order:
 *
 *     x * 0.5 * (1 + erf(x / sqrt(2)))
 *     x * 0.5 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) */
#include "graph/passes/match.h"

#include <math.h>

enum { MOST_FACTORS = 4 };

/* A product, apart from how it is bracketed. */
typedef struct {
    double constant;
    int count; /* past MOST_FACTORS, nothing matches */
    Tensor *factors[MOST_FACTORS];
} Product;

static void add_factor(const Matcher *m, Product *p, Tensor *factor, int depth);

/* Returns false if the node is no product. */
static bool add_operands(const Matcher *m, Product *p, const Node *node, int depth)
{
    const bool divides = is_pointwise(m, node, PW_DIV), is_power = is_pointwise(m, node, PW_POW);
    if (depth > MOST_FACTORS || !(divides || is_power || is_pointwise(m, node, PW_MUL)))
        return false;
    Tensor *second = operand(node, 1);
    if ((divides || is_power) &&
        (second->kind != TENSOR_CONSTANT || (is_power && second->value.real != 3)))
        return false;
    for (int i = 0; i < (is_power ? 3 : 1); i++)
        add_factor(m, p, operand(node, 0), depth + 1);
    if (divides)
        p->constant /= second->value.real;
    else if (!is_power)
        add_factor(m, p, second, depth + 1);
    return true;
}

static void add_factor(const Matcher *m, Product *p, Tensor *factor, int depth)
{
    if (factor->kind == TENSOR_CONSTANT)
        p->constant *= factor->value.real;
    else if (!add_operands(m, p, private_producer(m, factor), depth) && p->count++ < MOST_FACTORS)
        p->factors[p->count - 1] = factor;
}

/* Within the rounding of a constant to the pattern's type. */
static bool is_near(const Matcher *m, double value, double wanted)
{
    return fabs(value - wanted) <= ldexp(wanted, -type_info[m->type].mantissa_bits);
}

/* If `tensor` is `constant` times some other to that power, the other. */
static const Tensor *base_of(const Matcher *m, Tensor *tensor, double constant, int power)
{
    Product p = {.constant = 1};
    add_factor(m, &p, tensor, 0);
    for (int i = 1; i < MIN(p.count, MOST_FACTORS); i++)
        if (p.factors[i] != p.factors[0])
            return NULL;
    return p.count == power && is_near(m, p.constant, constant) ? p.factors[0] : NULL;
}

static bool is_tanh_argument(const Matcher *m, Tensor *argument, const Tensor *x)
{
    const Tensor *cubic = base_of(m, argument, sqrt(2 / G_PI), 1);
    const Node *sum = cubic ? made_by(m, cubic, PW_ADD) : NULL;
    const int side = sum && operand(sum, 1) == x;
    return sum && operand(sum, side) == x && base_of(m, operand(sum, !side), 0.044715, 3) == x;
}

/* The GELU of x that `gate` is the last factor of, or PW_IDENTITY. */
static PointwiseMode gelu_with(const Matcher *m, const Tensor *gate, const Tensor *x)
{
    const Node *sum = made_by(m, gate, PW_ADD);
    const int side = sum && operand(sum, 1)->kind == TENSOR_CONSTANT;
    if (!sum || operand(sum, side)->kind != TENSOR_CONSTANT || operand(sum, side)->value.real != 1)
        return PW_IDENTITY;
    const Node *exact = made_by(m, operand(sum, !side), PW_ERF);
    const Node *near = made_by(m, operand(sum, !side), PW_TANH_FWD);
    if (exact && base_of(m, operand(exact, 0), 1 / G_SQRT2, 1) == x)
        return PW_GELU_FWD;
    return near && is_tanh_argument(m, operand(near, 0), x) ? PW_GELU_APPROX_TANH_FWD : PW_IDENTITY;
}

void recognise_gelus(Optimizer *optimizer)
{
    for (int n = 0, count = optimizer->graph->node_count; n < count; n++) {
        const Node *last = optimizer->graph->nodes[n];
        Matcher m;
        Product p = {.constant = 1};
        if (!matcher_for(optimizer, last, &m) || !add_operands(&m, &p, last, 0) || p.count != 2 ||
            p.constant != 0.5)
            continue;
        for (int side = 0; side < 2; side++) {
            const PointwiseMode mode = gelu_with(&m, p.factors[!side], p.factors[side]);
            if (mode == PW_IDENTITY)
                continue;
            const Composer composer = composer_for(optimizer, last);
            node_tensor(last, ROLE_OUT_0)->producer = NULL;
            compose_pointwise(&composer, mode, p.factors[side], NULL,
                              node_tensor(last, ROLE_OUT_0));
        }
    }
}
